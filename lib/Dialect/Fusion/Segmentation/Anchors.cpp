//===- Anchors.cpp - The values that may have to be stored ----------------===//

#include "Dialect/Fusion/Formation/InvariantProducts.h"
#include "Dialect/Fusion/Scheduling/KernelSummary.h"
#include "Dialect/Fusion/Segmentation/Segmenter.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/SmallBitVector.h"

using namespace mlir;
using namespace mlir::fusion;

/// A shared value is recomputed if that takes no more ops than this, and reads
/// no more than this many times its own size.
static constexpr unsigned kMaxRecomputedOps = 48, kMaxRecomputedTensors = 8;
static constexpr double kMaxRecomputedReads = 2.5;

/// Windows overlap if they take so many times the elements that there are.
static constexpr double kMinOverlap = 1.25;

double fusion::estimateBytes(Value value, SizeAnalysis &sizes) {
  return static_cast<double>(
      estimate(sizes.getContext().getProduct(sizes.getShape(value))) *
      getByteWidth(value.getType()));
}

/// Whether `op` computes elements, and not sizes or guards.
static bool computesData(Operation *op, SizeAnalysis &sizes) {
  if (op->getNumResults() == 0)
    return false;
  Value result = op->getResult(0);
  return !isStored(result) &&
         !(result.getType().isIndex() && sizes.getSize(result));
}

bool fusion::mustAnchor(Operation *op) {
  // Memory whose contents are unspecified needs no kernel before its update.
  bool hasContents = !isa<tensor::EmptyOp>(op);
  return isa<ReduceOp, RaggedReduceOp, ScanOp, SortWordsOp, BoundaryOp>(op) ||
         getUpdatedTensor(op) ||
         llvm::any_of(op->getUses(), [&](OpOperand &use) {
           Operation *user = use.getOwner();
           return isa<func::ReturnOp>(user) ||
                  (hasContents && use.getOperandNumber() == 1 &&
                   getUpdatedTensor(user));
         });
}

/// Returns the axes of `value` that no broadcast has added or stretched.
static llvm::SmallBitVector findOwnAxes(Value value) {
  ArrayRef<int64_t> shape = getStaticShape(value);
  llvm::SmallBitVector own(shape.size());
  if (auto broadcast = value.getDefiningOp<BroadcastOp>()) {
    llvm::SmallBitVector source = findOwnAxes(broadcast.getSource());
    for (auto [from, to] : llvm::enumerate(broadcast.getDims()))
      own[to] = source[from];
    return own;
  }
  for (auto [axis, size] : llvm::enumerate(shape))
    own[axis] = size != 1;
  return own;
}

bool fusion::multipliesAcross(Operation *product) {
  llvm::SmallBitVector left = findOwnAxes(product->getOperand(0)),
                       right = findOwnAxes(product->getOperand(1));
  return left.test(right) && right.test(left);
}

/// Adds the elementwise op whose result `value` only moves or widens, if any.
static void addComputedSource(Value value, DenseSet<Operation *> &anchors) {
  Operation *source = value.getDefiningOp();
  while (
      isa_and_present<BroadcastOp, PermuteOp, ReshapeOp, SliceOp, PadOp, FlipOp,
                      GatherOp, tensor::CastOp, arith::ExtFOp>(source))
    source = source->getOperand(0).getDefiningOp();
  if (source && source->hasTrait<OpTrait::Elementwise>() &&
      isa<FloatType>(getElementTypeOrSelf(source->getOperand(0))))
    anchors.insert(source);
}

/// Adds the elementwise ops that compute the operands of `product`, if each
/// operand has an axis that the other lacks. A block would compute them again
/// for every tile of that axis, so the segmenter must be able to store them.
static void addRepeatedOperands(Operation *product,
                                DenseSet<Operation *> &anchors) {
  auto isSum = [](Operation *user) {
    return isa<ReduceOp>(user) ||
           (isa<arith::ExtFOp>(user) &&
            llvm::any_of(user->getUsers(), llvm::IsaPred<ReduceOp>));
  };
  if (!isa<arith::MulFOp, arith::MulIOp>(product) ||
      llvm::none_of(product->getUsers(), isSum))
    return;
  if (multipliesAcross(product))
    for (Value operand : product->getOperands())
      addComputedSource(operand, anchors);
}

/// Whether `op` computes or gathers elements that several windows share. Each
/// window would do that again.
static bool isWindowed(Operation *op, SizeAnalysis &sizes) {
  if (!isa<GatherOp>(op) &&
      (!op->hasTrait<OpTrait::Elementwise>() || isa<arith::ExtFOp>(op)))
    return false;
  Value shared = op->getResult(0);
  if (shared.hasOneUse() && isa<arith::ExtFOp>(*shared.user_begin()))
    shared = shared.user_begin()->getResult(0);
  double taken = 0;
  // Slices that start alike are computed at the same index, and so only once.
  DenseSet<Attribute> starts;
  for (Operation *user : shared.getUsers())
    if (auto window = dyn_cast<SliceOp>(user);
        window && starts.insert(window.getStaticOffsetsAttr()).second)
      taken += estimateBytes(window, sizes);
  return taken > kMinOverlap * estimateBytes(shared, sizes);
}

/// Returns the ops that more than one of `anchors` would compute.
static DenseSet<Operation *> findShared(ArrayRef<Operation *> ops,
                                        const DenseSet<Operation *> &anchors) {
  DenseSet<Operation *> shared;
  DenseMap<Operation *, Operation *> owners;
  for (Operation *op : llvm::reverse(ops)) {
    bool isAnchor = anchors.contains(op);
    Operation *owner = isAnchor ? op : owners.lookup(op);
    for (Value operand : op->getOperands()) {
      Operation *source = operand.getDefiningOp();
      if (source && owner &&
          (owners.try_emplace(source, owner).first->second != owner ||
           (!isAnchor && shared.contains(op))))
        shared.insert(source);
    }
  }
  return shared;
}

namespace {
/// What it takes to compute a value from stored ones.
struct Cone {
  SetVector<Value, SmallVector<Value, 2>, DenseSet<Value>, 8> tensors;
  /// An overestimate, since an op on two paths counts twice.
  unsigned numOps = 0;
};
} // namespace

SetVector<Operation *> fusion::findAnchors(func::FuncOp entry,
                                           SizeAnalysis &sizes) {
  SmallVector<Operation *> ops;
  DenseSet<Operation *> required;
  for (Operation &op : entry.front()) {
    if (!computesData(&op, sizes))
      continue;
    ops.push_back(&op);
    if (mustAnchor(&op) || isWindowed(&op, sizes))
      required.insert(&op);
    addRepeatedOperands(&op, required);
    if (auto sum = dyn_cast<ReduceOp>(op))
      if (auto product = findInvariantProduct(sum, sizes))
        for (Value operand : product->multiply->getOperands())
          addComputedSource(operand, required);
    // A scan may have few blocks, which would be left with all the work.
    if (isa<ScanOp>(op))
      for (Value input : op.getOperands())
        addComputedSource(input, required);
    // If a scan must be stored, its narrow form is the one to store.
    if (isa<arith::TruncFOp>(op) && op.getOperand(0).hasOneUse() &&
        op.getOperand(0).getDefiningOp<ScanOp>())
      required.insert(&op);
  }

  DenseSet<Operation *> shared = findShared(ops, required);
  SetVector<Operation *> anchors;
  DenseMap<Operation *, Cone> cones;
  for (Operation *op : ops) {
    Cone cone{{}, op->getNumOperands() > 0};
    for (Value operand : op->getOperands()) {
      auto known = cones.find(operand.getDefiningOp());
      if (known != cones.end()) {
        cone.numOps =
            std::min(cone.numOps + known->second.numOps, kMaxRecomputedOps + 1);
        if (cone.tensors.size() <= kMaxRecomputedTensors)
          cone.tensors.insert_range(known->second.tensors);
      } else if (isa<RankedTensorType>(operand.getType())) {
        cone.tensors.insert(operand);
      }
    }
    auto isCostly = [&] {
      double reads = 0;
      for (Value tensor : cone.tensors)
        reads += estimateBytes(tensor, sizes);
      // A view that picks a part of a tensor reads only that part.
      return cone.numOps > kMaxRecomputedOps ||
             cone.tensors.size() > kMaxRecomputedTensors ||
             (cone.tensors.size() > 1 &&
              reads >
                  kMaxRecomputedReads * estimateBytes(op->getResult(0), sizes));
    };
    bool branches = !llvm::all_equal(op->getUsers());
    if (required.contains(op) ||
        (branches && shared.contains(op) && isCostly()))
      anchors.insert(op);
    else
      cones[op] = std::move(cone);
  }
  return anchors;
}
