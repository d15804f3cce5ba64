//===- TileOps.cpp - Verifiers of what one block does ---------------------===//

#include "Dialect/KernelIR/IR/Layout.h"
#include "Dialect/KernelIR/IR/Storage.h"
#include "Dialect/KernelIR/IR/Verification.h"
#include "Support/TensorCores.h"

#include "Support/ExprIR.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

#include <set>

using namespace mlir;
using namespace mlir::fusion;
using namespace mlir::fusion::kir;

static LogicalResult verifyBroadcast(Operation *op, Type from, Type to) {
  if (!canBroadcast(from, to))
    return op->emitOpError() << from << " cannot be broadcast to " << to;
  return success();
}

static LogicalResult verifyMask(Operation *op, Value mask) {
  if (mask && !mask.getDefiningOp<WithinOp>())
    return op->emitOpError("the mask must be a 'kernel_ir.tile.within'");
  return success();
}

static LogicalResult verifyMask(Operation *op, Value mask, Type tile) {
  return failure(failed(verifyMask(op, mask)) ||
                 (mask && failed(verifyBroadcast(op, mask.getType(), tile))));
}

static LogicalResult verifyGlobal(Operation *op, Value buffer) {
  if (buffer.getDefiningOp<AllocOp>())
    return op->emitOpError("the buffer must be in global memory");
  return success();
}

/// Distribution copies a combiner as it is.
static LogicalResult verifyScalarCombiner(Operation *op, ArrayRef<Type> types,
                                          ArrayAttr identity = {}) {
  auto check = [](Operation *inner) -> WalkResult {
    if (isTileOp(inner) ||
        llvm::any_of(inner->getResultTypes(), llvm::IsaPred<TensorType>))
      return inner->emitOpError("works on tiles, so no combiner may hold it");
    return success();
  };
  return failure(failed(verifyCombiner(op, types, identity)) ||
                 op->getRegion(0).walk(check).wasInterrupted());
}

/// Returns the dimensions along which `tile` is longer than 1.
static SmallVector<int64_t> getLongDims(Type tile) {
  return llvm::filter_to_vector(
      llvm::seq<int64_t>(getRank(tile)),
      [&](int64_t dim) { return getTileSize(getLayout(tile), dim) > 1; });
}

//===----------------------------------------------------------------------===//
// Indices and layouts
//===----------------------------------------------------------------------===//

unsigned PositionOp::getDim() { return getLongDims(getType()).front(); }

LogicalResult PositionOp::verify() {
  if (getLongDims(getType()).size() != 1)
    return emitOpError("must be longer than 1 along one dimension, found ")
           << getType();
  return success();
}

template <typename ExpressionOp>
static LogicalResult verifyExpressions(ExpressionOp op) {
  if (failed(verifyMap(op, op.getMap(), op.getInputs())))
    return failure();
  for (auto [position, input] : llvm::enumerate(op.getInputs())) {
    if (position >= op.getMap().getNumDims() && !input.getType().isIndex())
      return op.emitOpError("a symbol must be a scalar");
    if (failed(verifyBroadcast(op, input.getType(), op.getType())))
      return failure();
  }
  return success();
}

LogicalResult IndexOp::verify() {
  if (getMap().getNumResults() != 1)
    return emitOpError("expected 1 expression, found ")
           << getMap().getNumResults();
  return verifyExpressions(*this);
}

LogicalResult WithinOp::verify() { return verifyExpressions(*this); }

LogicalResult IdleUnlessOp::verify() {
  if (!isa<scf::ForOp>((*this)->getParentOp()))
    return emitOpError("must stand in a loop");
  return verifyMask(*this, getMask());
}

LogicalResult BroadcastOp::verify() {
  return verifyBroadcast(*this, getSource().getType(), getType());
}

/// Returns, for each bit or larger digit of a thread's number, the step that it
/// makes in the tile.
static auto getThreadSteps(Type tile) {
  std::set<std::tuple<int64_t, int64_t, unsigned, int64_t>> steps;
  ArrayRef<Factor> layout = getLayout(tile);
  for (auto [position, factor] : llvm::enumerate(layout)) {
    if (!factor.isThreads() || factor.dim == Factor::kReplicas)
      continue;
    int64_t stride = getThreadStride(layout, position),
            step = getTileSize(layout.drop_front(position + 1), factor.dim);
    for (int64_t left = factor.size; left > 1; stride *= 2, step *= 2) {
      int64_t size = left % 2 == 0 ? 2 : left;
      steps.emplace(stride, size, factor.dim, step);
      left /= size;
    }
  }
  return steps;
}

bool ConvertOp::isRenaming() {
  return !getShift() &&
         getThreadSteps(getSource().getType()) == getThreadSteps(getType());
}

/// Whether `tile` is in shared memory, or will be.
static bool passesSharedMemory(Value tile) {
  if (auto load = tile.getDefiningOp<TileLoadOp>())
    return load.getBuffer().getDefiningOp<AllocOp>();
  auto convert = tile.getDefiningOp<ConvertOp>();
  return convert && !convert.getShift() && !convert.isRenaming();
}

bool ConvertOp::passesSumsOn() {
  Type source = getSource().getType();
  std::optional<Accumulator> sums = Accumulator::find(getLayout(source));
  if (!sums || getShift() || hasReplicas(source) || (*this)->use_empty() ||
      getStorageBytes(getElementTypeOrSelf(source)) != 2)
    return false;
  return llvm::all_of((*this)->getUses(), [&](OpOperand &use) {
    auto dot = dyn_cast<DotOp>(use.getOwner());
    unsigned side = use.getOperandNumber();
    return dot && side < 2 && dot.suitsTensorCores() &&
           Accumulator::find(getLayout(dot.getType()))->rows == sums->rows &&
           getPositionType(source, sums->rows) ==
               getPositionType(dot.getType(), sums->rows) &&
           getProduct(getLayout(source), Binding::Warps) * 8 ==
               getTileSize(
                   llvm::filter_to_vector(getLayout(source),
                                          std::mem_fn(&Factor::isThreads)),
                   sums->rows) &&
           passesSharedMemory(dot->getOperand(1 - side));
  });
}

LogicalResult ConvertOp::verify() {
  auto from = dyn_cast<RankedTensorType>(getSource().getType()),
       to = dyn_cast<RankedTensorType>(getType());
  if (!from || !to || from.dropEncoding() != to.dropEncoding())
    return emitOpError("the source and the result must differ only in layout");
  SmallVector<int64_t> dims = getLongDims(getType());
  if (!std::ranges::is_permutation(getOrder(), dims))
    return emitOpError(
        "the order must name each dimension that is longer than 1, once");
  if (!getShift())
    return success();
  Type shift = getShift().getType();
  if (llvm::is_contained(getLongDims(shift), getOrder().back()))
    return emitOpError("the shift must be the same all along d")
           << getOrder().back();
  return canBroadcast(shift, to) ? success()
                                 : verifyBroadcast(*this, shift, from);
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

LogicalResult TileAwaitOp::verify() {
  if (getBuffer().getType().getMemorySpace())
    return emitOpError("the buffer must be in global memory");
  return verifyMask(*this, getMask());
}

LogicalResult TileLoadOp::verify() {
  Type element = getElementTypeOrSelf(getType());
  if (failed(verifyMask(*this, getMask())) ||
      failed(verifyAccess(*this, getBuffer().getType(), element)))
    return failure();
  if (!getRealigned())
    return success();
  ArrayRef<Factor> layout = getLayout(getType());
  if (layout.size() < 2 || layout.back().binding != Binding::Registers ||
      layout.end()[-2].binding != Binding::Lanes ||
      layout.end()[-2].dim != layout.back().dim ||
      !llvm::is_contained({8, 16},
                          layout.back().size * getStorageBytes(element)))
    return emitOpError("to be realigned, its layout must end in lanes and 8 or "
                       "16 bytes of registers, along one dimension");
  return success();
}

LogicalResult TileCopyOp::verify() {
  if (!isa<BlockArgument>(getBuffer()) || !getTarget().getDefiningOp<AllocOp>())
    return emitOpError("must copy from a parameter to a 'kernel_ir.alloc'");
  if (hasReplicas(getOffsets().getType()))
    return emitOpError("no thread may be a replica");
  return failure(failed(verifyMask(*this, getMask())) ||
                 failed(verifyAccess(*this, getBuffer().getType(),
                                     getTarget().getType().getElementType())));
}

static LogicalResult verifyAtomic(TileStoreOp op, Type element) {
  if (std::optional<AtomicKind> kind = op.getKind();
      kind && !element.isInteger(32) && !element.isInteger(64) &&
      !(kind == AtomicKind::Add && (element.isF32() || element.isF64())))
    return op.emitOpError("has no atomic '")
           << stringifyAtomicKind(*kind) << "' of " << element;
  if (!op.getCombiner().empty() && getStorageBytes(element) < 2)
    return op.emitOpError("can combine atomically only 16 bits or more, found ")
           << element;
  return verifyGlobal(op, op.getBuffer());
}

LogicalResult TileStoreOp::verifyRegions() {
  Type element = getElementTypeOrSelf(getValue());
  if (getKind() && (getMode() != StoreMode::Atomic || !getCombiner().empty()))
    return emitOpError("only an atomic store has a kind, and then no combiner");
  return failure(
      failed(verifyMask(*this, getMask())) ||
      failed(verifyAccess(*this, getBuffer().getType(), element)) ||
      (getMode() == StoreMode::Atomic &&
       failed(verifyAtomic(*this, element))) ||
      (!getCombiner().empty() && failed(verifyScalarCombiner(*this, element))));
}

static LogicalResult verifySlots(Operation *op, Value buffer, Value tile) {
  auto alloc = buffer.getDefiningOp<AllocOp>();
  if (!alloc)
    return op->emitOpError("the buffer must be a 'kernel_ir.alloc'");
  return verifyAccess(op, alloc.getType(), getElementTypeOrSelf(tile));
}

LogicalResult StashOp::verify() {
  return verifySlots(*this, getBuffer(), getValue());
}

LogicalResult FetchOp::verify() {
  return verifySlots(*this, getBuffer(), getResult());
}

LogicalResult FlagOp::verify() {
  return failure(failed(verifyMask(*this, getMask())) ||
                 failed(verifyGlobal(*this, getBuffer())));
}

//===----------------------------------------------------------------------===//
// Folds
//===----------------------------------------------------------------------===//

/// Checks that `tiles` are laid out as `model`, with the elements of `inputs`.
static LogicalResult verifyTuple(Operation *op, StringRef what,
                                 ValueRange tiles, Type model,
                                 TypeRange inputs) {
  auto expected = llvm::map_to_vector(inputs, [&](Type input) {
    return withElements(model, getElementTypeOrSelf(input));
  });
  if (!llvm::equal(tiles.getTypes(), expected))
    return op->emitOpError("expected ") << what << " of (" << expected << ")";
  return success();
}

/// Checks the inputs and the combiner, and that the first results are the
/// inputs less some of the factors that `mayFold` accepts.
static LogicalResult
verifyCombining(Operation *op, TypeRange inputs, ArrayAttr identity,
                function_ref<bool(const Factor &)> mayFold) {
  if (inputs.empty() || op->getNumResults() < inputs.size())
    return op->emitOpError("expected inputs, and a result for each");
  Type from = inputs[0], to = op->getResult(0).getType();
  if (!canBroadcast(to, from) || !canBroadcast(dropFactors(from, mayFold), to))
    return op->emitOpError() << "cannot turn " << from << " into " << to;
  auto elements = llvm::map_to_vector(
      inputs, [](Type tile) { return getElementTypeOrSelf(tile); });
  return failure(failed(verifyTuple(op, "inputs",
                                    op->getOperands().take_front(inputs.size()),
                                    from, inputs)) ||
                 failed(verifyScalarCombiner(op, elements, identity)));
}

LogicalResult FoldOp::verifyRegions() {
  TypeRange inputs(getInputs());
  if (failed(verifyCombining(*this, inputs, getIdentity(),
                             std::not_fn(&Factor::isThreads))))
    return failure();
  Type result = getResult(0).getType();
  return failure(
      failed(verifyTuple(*this, "results", getResults(), result, inputs)) ||
      (!getInits().empty() &&
       failed(verifyTuple(*this, "inits", getInits(), result, inputs))) ||
      failed(getImplied() ? verifyMask(*this, getMask())
                          : verifyMask(*this, getMask(), inputs[0])));
}

bool DotOp::suitsTensorCores() {
  Type term = getElementTypeOrSelf(getLhs());
  std::optional<Accumulator> sums = Accumulator::find(getLayout(getType()));
  if (!sums || getMask() || getRounded() || term.isF32() != getTf32() ||
      !isTensorTerm(term, getElementTypeOrSelf(getType())) ||
      getLongDims(getType()).size() != 2)
    return false;
  SmallVector<Type, 2> owned;
  for (Type operand : {getLhs().getType(), getRhs().getType()}) {
    unsigned own = hasRegisters(getLayout(operand), sums->rows) ? sums->rows
                                                                : sums->columns;
    Type summed =
        dropFactors(operand, [&](const Factor &f) { return f.dim == own; });
    owned.push_back(getPositionType(operand, own));
    if (owned.back() != getPositionType(getType(), own) ||
        getLongDims(summed).size() != 1 || variesOverThreads(summed) ||
        hasRegisters(getLayout(getType()), getLongDims(summed)[0]) ||
        !isTensorDepth(term, getProduct(getLayout(summed), Binding::Registers)))
      return false;
  }
  return owned[0] != owned[1];
}

bool DotOp::mayOverlap() {
  auto loop = dyn_cast<scf::ForOp>((*this)->getParentOp());
  auto carried = dyn_cast_or_null<BlockArgument>(Value(getInit()));
  OpOperand *yielded =
      loop && carried ? loop.getTiedLoopYieldedValue(carried) : nullptr;
  return yielded && yielded->get() == getResult() && carried.hasOneUse() &&
         getResult().hasOneUse();
}

LogicalResult DotOp::verify() {
  Type element = getElementTypeOrSelf(getType());
  if (Type term = getElementTypeOrSelf(getLhs()); isTensorTerm(term, element))
    element = term;
  if (getOverlapped() && !mayOverlap() &&
      (!getResult().hasOneUse() ||
       (*this)->user_begin()->getBlock() != (*this)->getBlock() ||
       (*this)->user_begin()->hasTrait<OpTrait::IsTerminator>()))
    return emitOpError("to be overlapped, its sums must have one use in its "
                       "block, or go round a loop and have no other use there");
  if (getElementTypeOrSelf(getLhs()) != element ||
      getElementTypeOrSelf(getRhs()) != element ||
      (getInit() && getInit().getType() != getType()))
    return emitOpError("expected operands of ")
           << element << ", and an init of the result's type";
  auto isSummed = [&](const Factor &factor) {
    return !factor.isThreads() &&
           !hasRegisters(getLayout(getType()), factor.dim);
  };
  auto getSummed = [&](Value tile) {
    return llvm::filter_to_vector(getLayout(tile.getType()), isSummed);
  };
  for (Value operand : getOperands()) {
    if (!llvm::all_of(getSummed(operand), [&](const Factor &factor) {
          return getPositionType(operand.getType(), factor.dim) ==
                     getPositionType(getLhs().getType(), factor.dim) &&
                 getPositionType(operand.getType(), factor.dim) ==
                     getPositionType(getRhs().getType(), factor.dim);
        }))
      return emitOpError("the operands differ in the registers that it sums");
    if (failed(verifyBroadcast(*this, dropFactors(operand.getType(), isSummed),
                               getType())))
      return failure();
  }
  return verifyMask(*this, getMask());
}

LogicalResult ReduceOp::verifyRegions() {
  TypeRange inputs(getInputs());
  if (failed(verifyCombining(*this, inputs, {},
                             std::mem_fn(&Factor::isThreads))) ||
      failed(verifyTuple(*this, "results", getResults(), getResult(0).getType(),
                         inputs)))
    return failure();
  if (!getCluster())
    return success();
  auto block = getCluster().getDefiningOp<BlockOp>();
  if (!block || block.getDigits().back() != getCluster() ||
      !getConstantIntValue(block.getExtents().back()))
    return emitOpError("the cluster must be the last digit of a "
                       "'kernel_ir.tile.block', of constant extent");
  return success();
}

LogicalResult ScanOp::verifyRegions() {
  TypeRange inputs(getInputs());
  if (failed(verifyCombining(*this, inputs, getIdentity(),
                             [](const Factor &) { return false; })))
    return failure();
  if (getOrdered() && variesOverThreads(getPositionType(inputs[0], getDim())))
    return emitOpError("an ordered scan must run along registers alone");
  Type total = dropFactors(
      inputs[0], [&](const Factor &factor) { return factor.dim == getDim(); });
  TypeRange carried = getInits().empty() ? TypeRange() : inputs;
  return failure(
      failed(verifyTuple(*this, "results",
                         getResults().take_front(inputs.size()), inputs[0],
                         inputs)) ||
      failed(verifyTuple(*this, "inits", getInits(), total, carried)) ||
      failed(verifyTuple(*this, "totals", getTotals(), total, carried)) ||
      failed(verifyMask(*this, getMask(), inputs[0])));
}

LogicalResult SortOp::verify() {
  if (getInputs().empty() || getInputs().size() > 2 ||
      !llvm::all_equal(getResultTypes()))
    return emitOpError("expected one or two inputs, of one type");
  if (int64_t size = getTileSize(getLayout(getType(0)), getDim());
      !llvm::isPowerOf2_64(size))
    return emitOpError("expected a power of two along dimension ")
           << getDim() << ", found " << size;
  return verifyMask(*this, getMask(), getType(0));
}
