//===- FusionToTiles.cpp - Entries as host plans --------------------------===//

#include "Conversion/FusionToTiles/Control.h"
#include "Conversion/FusionToTiles/EntryLowering.h"
#include "Dialect/Fusion/IR/Pieces.h"
#include "Dialect/KernelIR/IR/Storage.h"
#include "fusion/Conversion/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::fusion {
#define GEN_PASS_DEF_FUSIONTOTILESPASS
#include "fusion/Conversion/Passes.h.inc"
} // namespace mlir::fusion

using namespace mlir;
using namespace mlir::fusion;
using namespace mlir::fusion::to_tiles;

bool EntryLowering::isAskedOfDevice(BlockArgument argument) {
  return !!entry.getArgAttr(argument.getArgNumber(),
                            FusionDialect::kResidentClustersAttr);
}

/// The launch fills in which kernel this is about.
Value EntryLowering::askDevice(Location loc) {
  Value count = kir::ResidentClustersOp::create(
      builder, loc, SymbolRefAttr::get(builder.getContext(), "none"), 1);
  lateEnds[count] =
      markers.emplace_back(arith::ConstantIndexOp::create(builder, loc, 0));
  return count;
}

/// Sizes are copied when they are first needed, since lowering a kernel makes
/// more.
Value EntryLowering::getHostValue(Value value) {
  if (Value known = mapping.lookupOrNull(value))
    return known;
  Operation *op = value.getDefiningOp();
  if (!op) {
    mapping.map(late.emplace_back(value), askDevice(value.getLoc()));
    return mapping.lookup(value);
  }
  Operation *end = sizesEnd;
  for (Value operand : op->getOperands())
    end = lateEnds.lookup_or(getHostValue(operand), end);
  OpBuilder early(end);
  Location loc = op->getLoc();
  if (auto dim = dyn_cast<tensor::DimOp>(op)) {
    Expr size = sizes.getSize(value);
    mapping.map(value, isa<BlockArgument>(dim.getSource())
                           ? memref::DimOp::create(
                                 early, loc, mapping.lookup(dim.getSource()),
                                 mapping.lookup(dim.getIndex()))
                           : getIndex(size));
  } else if (auto stride = dyn_cast<StrideOp>(op)) {
    mapping.map(value, memref::ExtractStridedMetadataOp::create(
                           early, loc, mapping.lookup(stride.getSource()))
                           .getStrides()[stride.getDim()]);
  } else {
    early.clone(*op, mapping);
    if (end != sizesEnd)
      lateEnds[mapping.lookup(late.emplace_back(value))] = end;
  }
  return mapping.lookup(value);
}

Value EntryLowering::allocate(Location loc, Value like) {
  auto type = cast<MemRefType>(getHostType(like.getType()));
  SmallVector<Value> dynamic;
  for (auto [dim, size] : llvm::enumerate(sizes.getShape(like)))
    if (type.isDynamicDim(dim))
      dynamic.push_back(getIndex(size));
  return gpu::AllocOp::create(builder, loc, type, Type(), ValueRange(), dynamic,
                              ValueRange())
      .getMemref();
}

Value EntryLowering::createConstant(arith::ConstantOp constant) {
  auto type = cast<MemRefType>(getHostType(constant.getType()));
  auto elements = cast<DenseElementsAttr>(constant.getValue());
  if (elements.getElementType().isIndex())
    elements = elements.mapValues(type.getElementType(),
                                  [](const APInt &value) { return value; });
  OpBuilder detached(builder.getContext());
  auto global = memref::GlobalOp::create(
      detached, constant.getLoc(), "constant",
      detached.getStringAttr("private"), type, elements, true, nullptr);
  return memref::GetGlobalOp::create(
      builder, constant.getLoc(), type,
      symbols.host.insert(global, plan->getIterator()));
}

/// Both branches write the same outputs, so the guard need yield nothing.
LogicalResult EntryLowering::lowerGuard(scf::IfOp guard) {
  auto lowered = scf::IfOp::create(builder, guard.getLoc(),
                                   getHostValue(guard.getCondition()), true);
  for (auto [from, to] :
       llvm::zip(guard->getRegions(), lowered->getRegions())) {
    OpBuilder::InsertionGuard restore(builder);
    builder.setInsertionPointToStart(&to.front());
    size_t numLate = late.size();
    if (!from.empty() && failed(lowerBlock(from.front())))
      return failure();
    while (late.size() > numLate)
      mapping.erase(late.pop_back_val());
  }
  for (auto [position, result] : llvm::enumerate(guard.getResults())) {
    Value buffer = getHostValue(guard.thenYield().getOperand(position));
    if (buffer != getHostValue(guard.elseYield().getOperand(position)))
      return guard.emitOpError(
          "must yield results of the same outputs from both branches");
    mapping.map(result, buffer);
  }
  return success();
}

void EntryLowering::lowerReturn(func::ReturnOp op) {
  Location loc = op.getLoc();
  auto copy = [&](Value from, Value to) {
    gpu::MemcpyOp::create(builder, loc, Type(), ValueRange(), to, from);
    return to;
  };
  auto getHome = [&](unsigned position) -> Value {
    auto home = entry.getResultAttrOfType<IntegerAttr>(
        position, FusionDialect::kInPlaceAttr);
    return home ? mapping.lookup(
                      Value(entry.getArgument(home.getValue().getZExtValue())))
                : Value();
  };
  // First every result gets memory that no other copy will overwrite.
  SmallVector<Value> results;
  DenseSet<Value> taken;
  for (auto [position, value] : llvm::enumerate(op.getOperands())) {
    Value buffer = getHostValue(value), home = getHome(position);
    bool isSafe = buffer == home || (buffer.getDefiningOp<gpu::AllocOp>() &&
                                     (home || taken.insert(buffer).second));
    results.push_back(isSafe ? buffer : copy(buffer, allocate(loc, value)));
  }
  for (auto [position, result] : llvm::enumerate(results))
    if (Value home = getHome(position); home && home != result)
      result = copy(result, home);
  func::ReturnOp::create(builder, loc, results);
}

LogicalResult EntryLowering::lowerBlock(Block &block) {
  // Sizes that lowering adds are copied on demand, so go by what is here now.
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block))) {
    bool isTensor =
        op->getNumResults() > 0 && isa<TensorType>(op->getResult(0).getType());
    if (auto kernel = dyn_cast<KernelOp>(op)) {
      auto head = dyn_cast_or_null<KernelOp>(op->getPrevNode());
      if ((!head || !findTail(head)) && failed(lowerLaunch(kernel)))
        return failure();
    } else if (auto guard = dyn_cast<scf::IfOp>(op)) {
      if (failed(lowerGuard(guard)))
        return failure();
    } else if (auto check = dyn_cast<cf::AssertOp>(op)) {
      cf::AssertOp::create(builder, op->getLoc(), getHostValue(check.getArg()),
                           check.getMsg());
    } else if (auto done = dyn_cast<func::ReturnOp>(op)) {
      lowerReturn(done);
    } else if (isa<tensor::EmptyOp>(op)) {
      mapping.map(op->getResult(0), allocate(op->getLoc(), op->getResult(0)));
    } else if (auto constant = dyn_cast<arith::ConstantOp>(op);
               constant && isTensor) {
      mapping.map(constant.getResult(), createConstant(constant));
    } else if (isTensor) {
      return op->emitOpError("is not in a kernel; run 'fusion-segment' first");
    }
  }
  return success();
}

func::FuncOp EntryLowering::createPlan() {
  func::FuncOp created = createPlanLike(builder, entry);
  llvm::BitVector asked;
  for (BlockArgument argument : entry.getArguments())
    asked.push_back(isAskedOfDevice(argument));
  for (auto [argument, copy] :
       llvm::zip(entry.getArguments(), created.getArguments()))
    if (!isAskedOfDevice(argument))
      mapping.map(argument, copy);
  (void)created.eraseArguments(asked);
  return created;
}

Value EntryLowering::allocateZeros(Type integer, Expr count) {
  Location loc = entry.getLoc();
  SmallVector<Value, 1> dynamic;
  if (!count.asConstant())
    dynamic.push_back(getIndex(count));
  auto type = MemRefType::get(count.asConstant().value_or(ShapedType::kDynamic),
                              integer);
  Value buffer = gpu::AllocOp::create(builder, loc, type, Type(), ValueRange(),
                                      dynamic, ValueRange())
                     .getMemref();
  gpu::MemsetOp::create(builder, loc, Type(), ValueRange(), buffer,
                        arith::ConstantIntOp::create(builder, loc, integer, 0));
  return buffer;
}

/// One fill clears the tickets of all the entry's tails.
void EntryLowering::createTickets() {
  int64_t count = llvm::count_if(
      getKernels(entry), [](KernelOp kernel) { return kernel.getTail(); });
  if (count > 0)
    tickets = allocateZeros(builder.getI32Type(),
                            sizes.getContext().getConstant(count));
}

LogicalResult EntryLowering::run() {
  createTickets();
  sizesEnd = markers.emplace_back(
      arith::ConstantIndexOp::create(builder, entry.getLoc(), 0));
  LogicalResult result = lowerBlock(entry.front());
  for (Operation *marker : markers)
    marker->erase();
  faults.finish();
  return result;
}

namespace {
struct FusionToTilesPass
    : fusion::impl::FusionToTilesPassBase<FusionToTilesPass> {
  using Base::Base;
  void runOnOperation() override {
    ModuleOp module = getOperation();
    auto entries = llvm::to_vector(module.getOps<func::FuncOp>());
    Symbols symbols(module);
    module->setAttr(gpu::GPUDialect::getContainerModuleAttrName(),
                    UnitAttr::get(&getContext()));
    if (failed(forEachEntry(
            module, arch,
            [&](func::FuncOp entry, SizeAnalysis &sizes, const Target &target) {
              return EntryLowering(entry, sizes, target, symbols).run();
            })))
      return signalPassFailure();
    for (func::FuncOp entry : entries)
      if (isControl(entry) && failed(lowerControl(entry, symbols.host)))
        return signalPassFailure();
    for (func::FuncOp entry : entries)
      entry.erase();
  }
};
} // namespace
