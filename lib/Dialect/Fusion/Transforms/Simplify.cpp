//===- Simplify.cpp - Checks a program and brings it into one form --------===//

#include "Dialect/Fusion/Transforms/Simplify.h"

#include "Dialect/Fusion/Formation/Formation.h"
#include "Dialect/Fusion/IR/Pieces.h"
#include "Dialect/Fusion/Sizes/Entries.h"
#include "fusion/Dialect/Fusion/Transforms/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"

namespace mlir::fusion {
#define GEN_PASS_DEF_SIMPLIFYPASS
#include "fusion/Dialect/Fusion/Transforms/Passes.h.inc"
} // namespace mlir::fusion

using namespace mlir;
using namespace mlir::fusion;

/// A wider concatenation becomes a tree, so that kernels can end between
/// levels.
static constexpr size_t kMaxPieces = 16;
/// Calls that double at each level must not fill memory before they are
/// refused.
static constexpr size_t kMaxInlinedOps = 1000000, kMaxCallDepth = 64;

/// Replaces the calls in `entry` by their callees' bodies. Upstream's inliner
/// would also run its folders.
static LogicalResult inlineCalls(func::FuncOp entry, SymbolTable &symbols) {
  SmallVector<std::pair<func::CallOp, size_t>> calls;
  for (auto call : entry.getOps<func::CallOp>())
    calls.emplace_back(call, 0);
  for (size_t numOps = 0; !calls.empty();) {
    auto [call, depth] = calls.pop_back_val();
    auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
    if (callee.isExternal())
      return emitError(call.getLoc(), "'@")
             << call.getCallee() << "' has no body; define it here, or leave "
             << "the call to the host with 'fusion-opt --fusion-outline'";
    if (!callee.getBody().hasOneBlock())
      return emitError(call.getLoc(), "a called function must have one block");
    if (callee == entry || depth == kMaxCallDepth)
      return emitError(call.getLoc(),
                       "calls are recursive, or nested more than ")
             << kMaxCallDepth << " deep";
    OpBuilder builder(call);
    IRMapping mapping;
    mapping.map(callee.getArguments(), call.getOperands());
    for (Operation &op : callee.front().without_terminator()) {
      if (++numOps > kMaxInlinedOps)
        return emitError(call.getLoc(),
                         "calls bring in more than the limit of ")
               << kMaxInlinedOps << " ops";
      if (auto nested = dyn_cast<func::CallOp>(builder.clone(op, mapping)))
        calls.emplace_back(nested, depth + 1);
    }
    for (auto [result, value] :
         llvm::zip(call.getResults(), callee.front().back().getOperands()))
      result.replaceAllUsesWith(mapping.lookup(value));
    call.erase();
  }
  return success();
}

/// Returns scalars as tensors. An argument that is written in place is always
/// dense: the runtime stages any other through a copy.
static void normalizeSignature(func::FuncOp entry) {
  Operation *terminator = entry.front().getTerminator();
  OpBuilder builder(terminator);
  for (OpOperand &result : terminator->getOpOperands()) {
    Value value = result.get();
    if (value.getType().isIndex())
      value = arith::IndexCastOp::create(builder, value.getLoc(),
                                         builder.getI64Type(), value);
    if (!isa<RankedTensorType>(value.getType()))
      result.set(tensor::FromElementsOp::create(
          builder, value.getLoc(), RankedTensorType::get({}, value.getType()),
          value));
  }
  entry.setType(builder.getFunctionType(entry.getArgumentTypes(),
                                        terminator->getOperandTypes()));
  for (BlockArgument argument : entry.getArguments())
    if (findResultInPlaceOn(argument))
      entry.removeArgAttr(argument.getArgNumber(), FusionDialect::kStridesAttr);
}

static void dropFlags(Operation *op) {
  MLIRContext *context = op->getContext();
  if (auto fast = dyn_cast<arith::ArithFastMathInterface>(op)) {
    if (fast.getFastMathFlagsAttr())
      op->setAttr(
          fast.getFastMathAttrName(),
          arith::FastMathFlagsAttr::get(context, arith::FastMathFlags::none));
  } else if (auto wrap =
                 dyn_cast<arith::ArithIntegerOverflowFlagsInterface>(op)) {
    op->setAttr(wrap.getIntegerOverflowAttrName(),
                arith::IntegerOverflowFlagsAttr::get(
                    context, arith::IntegerOverflowFlags::none));
  }
}

/// Takes each `tensor.dim` from the arguments, so that it keeps no tensor
/// alive.
static void rootSizes(func::FuncOp entry, SizeAnalysis &sizes) {
  for (auto dim : llvm::to_vector(entry.getOps<tensor::DimOp>()))
    if (!isa<BlockArgument>(dim.getSource()))
      dim.replaceAllUsesWith(sizes.materialize(sizes.getSize(dim.getResult())));
}

static void narrowConcat(ConcatOp op) {
  OpBuilder builder(op);
  SmallVector<int64_t> shape(op.getType().getShape());
  shape[op.getDim()] = ShapedType::kDynamic;
  while (op.getInputs().size() > kMaxPieces) {
    SmallVector<Value> groups;
    for (ValueRange left = op.getInputs(); !left.empty();) {
      ValueRange group = left.take_front(kMaxPieces);
      groups.push_back(ConcatOp::create(
          builder, op.getLoc(), op.getType().clone(shape), group, op.getDim()));
      left = left.drop_front(group.size());
    }
    op.getInputsMutable().assign(groups);
  }
}

/// Where updates commute exactly, atomics give the ordered result.
static void relaxScatter(ScatterOp op) {
  std::optional<CombinerKind> kind = op.getKind();
  if (op.getMode() == ScatterMode::Ordered && kind &&
      (op.getType().getElementType().isInteger() || kind == CombinerKind::Max ||
       kind == CombinerKind::Min))
    op.setMode(ScatterMode::Atomic);
}

/// This erases values that `sizes` knows, so what follows needs a new analysis.
static LogicalResult prune(func::FuncOp entry, SizeAnalysis &sizes) {
  recordConstraints(entry, sizes);
  rootSizes(entry, sizes);
  entry.walk(dropFlags);
  eraseDeadOps(entry);
  IRRewriter rewriter(entry.getContext());
  DominanceInfo dominance;
  // Two kernels must not come to share the tensor that they overwrite.
  if (getKernels(entry).empty())
    eliminateCommonSubExpressions(rewriter, dominance, entry);
  return success();
}

static LogicalResult simplify(func::FuncOp entry, SizeAnalysis &sizes) {
  llvm::for_each(entry.getOps<ScatterOp>(), relaxScatter);
  lookUpOneHotSums(entry, sizes);
  moveScansLast(entry, sizes);
  eraseDeadOps(entry);
  joinResultsInPlace(entry, sizes);
  scatterByTargets(entry, sizes);
  expandSorts(entry, sizes);
  widenAccumulators(entry, sizes);
  if (sizes.mayContract())
    contractProducts(entry);
  llvm::for_each(entry.getOps<ConcatOp>(), narrowConcat);
  eraseDeadOps(entry);
  return success();
}

/// Leaves in `module` only entries that we can compile, with no calls.
static LogicalResult prepare(ModuleOp module) {
  SymbolTable symbols(module);
  SmallVector<func::FuncOp> entries;
  DenseSet<func::FuncOp> helpers;
  for (Operation &op : module.getOps()) {
    auto function = dyn_cast<func::FuncOp>(op);
    if (!function)
      return emitError(op.getLoc(),
                       "a program holds only 'func.func' ops, found '")
             << op.getName() << "'";
    if (function.isPublic())
      entries.append(getPieces(function, symbols));
    else
      helpers.insert(function);
  }
  if (helpers.size() == module.getBody()->getOperations().size())
    return emitError(module.getLoc(), "the program has no public 'func.func'");
  for (func::FuncOp entry : entries)
    if (failed(inlineCalls(entry, symbols)) || failed(checkSupported(entry)))
      return failure();
  for (func::FuncOp entry : entries)
    helpers.erase(entry);
  for (func::FuncOp helper : helpers)
    helper.erase();
  llvm::for_each(entries, normalizeSignature);
  return success();
}

namespace {
struct SimplifyPass : fusion::impl::SimplifyPassBase<SimplifyPass> {
  using Base::Base;
  void runOnOperation() override {
    auto unit = UnitAttr::get(&getContext());
    for (auto entry : getOperation().getOps<func::FuncOp>()) {
      if (batchInvariant)
        entry->setAttr(FusionDialect::kBatchInvariantAttr, unit);
      if (noContraction)
        entry->setAttr(FusionDialect::kNoContractionAttr, unit);
      if (tf32)
        entry->setAttr(FusionDialect::kTF32Attr, unit);
    }
    if (failed(prepare(getOperation())) ||
        failed(forEachEntry(getOperation(), prune)) ||
        failed(forEachEntry(getOperation(), simplify)))
      signalPassFailure();
  }
};
} // namespace
