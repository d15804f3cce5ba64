//===- LinalgToFusion.cpp - The pass, and which functions need it ---------===//

#include "Conversion/LinalgToFusion/LinalgToFusion.h"

#include "Conversion/LinalgToFusion/Converter.h"
#include "Conversion/LinalgToFusion/ElementTypes.h"
#include "Conversion/LinalgToFusion/SplitControlFlow.h"
#include "Conversion/LinalgToFusion/StableHLO.h"
#include "Dialect/Fusion/IR/Pieces.h"
#include "fusion/Conversion/Passes.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"

namespace mlir::fusion {
#define GEN_PASS_DEF_CONVERTLINALGTOFUSIONPASS
#include "fusion/Conversion/Passes.h.inc"
} // namespace mlir::fusion

using namespace mlir;
using namespace mlir::fusion;

/// Whether a Fusion program could hold `op` as it is.
static bool isNative(Operation *op) {
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return !isa<DenseResourceElementsAttr>(constant.getValue());
  if (auto elements = dyn_cast<tensor::FromElementsOp>(op))
    return elements.getType().getRank() == 0;
  return isa_and_present<FusionDialect, arith::ArithDialect, math::MathDialect,
                         func::FuncDialect>(op->getDialect()) ||
         isa<tensor::DimOp, tensor::CastOp, tensor::BitcastOp, tensor::SplatOp,
             tensor::ExtractOp, cf::AssertOp>(op);
}

/// Whether `entry` or a function that it calls is not written in Fusion.
static bool needsConversion(func::FuncOp entry, SymbolTable &symbols) {
  SetVector<func::FuncOp> reached;
  reached.insert(entry);
  bool isForeign = false, hasFusion = false, hasKernel = false, asserts = false;
  DenseSet<Value> data;
  auto isData = [&](Value value) { return data.contains(value); };
  for (size_t next = 0; next < reached.size(); ++next)
    func::FuncOp(reached[next]).walk([&](Operation *op) {
      bool usesData =
          !isa<tensor::DimOp>(op) && llvm::any_of(op->getOperands(), isData);
      if (usesData || isa<tensor::ExtractOp>(op))
        data.insert_range(op->getResults());
      // Fusion's own assertions are about sizes.
      isForeign |= !isNative(op) || (usesData && isa<cf::AssertOp>(op));
      hasFusion |= isa_and_present<FusionDialect>(op->getDialect());
      hasKernel |= isa<KernelOp>(op);
      asserts |= isa<cf::AssertOp>(op);
      if (auto call = dyn_cast<func::CallOp>(op))
        if (auto callee = symbols.lookup<func::FuncOp>(call.getCallee()))
          reached.insert(callee);
    });
  return !hasKernel && (isForeign || (asserts && !hasFusion));
}

static bool holdsTosa(func::FuncOp function) {
  return function
      .walk([](Operation *op) {
        return op->getName().getDialectNamespace() == "tosa" &&
                       op->isRegistered()
                   ? WalkResult::interrupt()
                   : WalkResult::advance();
      })
      .wasInterrupted();
}

static void eraseUnused(Block &body) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(body)))
    if (op.getNumResults() > 0 && op.use_empty())
      op.erase();
}

/// Erases the private functions and globals that no entry reaches any more.
static void eraseUnreached(ModuleOp module, SymbolTable &symbols) {
  SetVector<Operation *> reached;
  for (Operation &op : module.getOps())
    if (auto symbol = dyn_cast<SymbolOpInterface>(op);
        !symbol || !symbol.isPrivate())
      reached.insert(&op);
  for (size_t next = 0; next < reached.size(); ++next)
    reached[next]->walk([&](Operation *op) {
      op->getAttrDictionary().walk([&](FlatSymbolRefAttr name) {
        if (Operation *used = symbols.lookup(name.getAttr()))
          reached.insert(used);
      });
    });
  for (Operation &op : llvm::make_early_inc_range(module.getOps()))
    if (!reached.contains(&op))
      symbols.erase(&op);
}

namespace {
struct ConvertLinalgToFusion
    : fusion::impl::ConvertLinalgToFusionPassBase<ConvertLinalgToFusion> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    Base::getDependentDialects(registry);
    registry.insert<scf::SCFDialect>();
    registerTosaDependencies(registry);
  }

  LogicalResult lowerTosa(func::FuncOp function) {
    OpPassManager manager(func::FuncOp::getOperationName());
    buildTosaToLinalg(manager);
    ScopedDiagnosticHandler advise(
        &getContext(), [](Diagnostic &error) {
          if (error.getSeverity() == DiagnosticSeverity::Error)
            error.attachNote()
                << "MLIR cannot lower this form of TOSA to linalg; "
                   "write it in linalg, or leave it to the host with "
                   "'fusion-outline'";
          return failure();
        });
    return runPipeline(manager, function);
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    SymbolTable symbols(module);
    for (auto function : module.getOps<func::FuncOp>()) {
      if ((holdsTosa(function) && failed(lowerTosa(function))) ||
          failed(from_linalg::lowerStableHLOControlFlow(function)))
        return signalPassFailure();
      if (function.isPublic())
        from_linalg::adoptJAXSignature(function);
    }

    if (!module->hasAttr("gpu.container_module")) {
      if (failed(from_linalg::normalizeControlFlow(module, symbols)) ||
          failed(from_linalg::splitComplexNumbers(module)) ||
          failed(from_linalg::widenNibbles(module)))
        return signalPassFailure();
      from_linalg::splitControlFlow(module, symbols);
    }

    // One entry may call another, so no body changes until all are converted.
    SmallVector<std::pair<func::FuncOp, std::unique_ptr<Region>>> bodies;
    for (auto entry : module.getOps<func::FuncOp>()) {
      if (!(entry.isPublic() || isPiece(entry)) || isControl(entry) ||
          !needsConversion(entry, symbols))
        continue;
      Block &body = bodies.emplace_back(entry, std::make_unique<Region>())
                        .second->emplaceBlock();
      if (failed(from_linalg::Converter(entry, body, symbols, fastMath).run()))
        return signalPassFailure();
      eraseUnused(body);
      if (fastMath) {
        from_linalg::narrowDoubles(body);
        eraseUnused(body);
      }
    }
    if (bodies.empty())
      return;
    for (auto &[entry, body] : bodies)
      entry.getBody().takeBody(*body);
    eraseUnreached(module, symbols);
  }
};
} // namespace
