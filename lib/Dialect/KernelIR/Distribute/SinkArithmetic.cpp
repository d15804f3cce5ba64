//===- SinkArithmetic.cpp - Computing each value where it is needed -------===//

#include "Dialect/KernelIR/Distribute/SinkArithmetic.h"

#include "fusion/Dialect/KernelIR/IR/KernelIR.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace mlir::fusion;
using namespace mlir::fusion::kir;

/// Returns the buffer of the whole block that `op` reads, if it reads one.
static Value getSharedSource(Operation &op) {
  auto alloc = isa<LoadOp, LoadMatricesOp>(op)
                   ? op.getOperand(0).getDefiningOp<AllocOp>()
                   : nullptr;
  return alloc && alloc.getScope() == Scope::Block ? alloc : Value();
}

/// An accumulator's update stays, or its inputs would last to the loop's end.
static bool maySink(Operation &op) {
  return op.getNumRegions() == 0 && !op.use_empty() &&
         (isMemoryEffectFree(&op) || getSharedSource(op)) &&
         llvm::none_of(op.getUsers(), [&](Operation *user) {
           return user == &op.getBlock()->back() &&
                  user->hasTrait<OpTrait::IsTerminator>();
         });
}

namespace {
/// The ops of one block that have yet to find their place.
struct Waiting {
  /// Moves `op` to just before the anchor, if it is waiting.
  void place(Operation *op) {
    if (!ops.contains(op))
      return;
    if (Value buffer = getSharedSource(*op); buffer && !readsSingly)
      placeReads(buffer);
    if (!ops.erase(op))
      return;
    placeInputs(op);
    op->moveBefore(anchor);
  }
  void placeReads(Value buffer) {
    for (Operation *read : std::exchange(reads[buffer], {}))
      place(read);
  }
  /// Places what `user` needs, and the reads that it would overwrite.
  void placeInputs(Operation *user) {
    user->walk([&](Operation *op) {
      for (Value operand : op->getOperands())
        place(operand.getDefiningOp());
      if (auto store = dyn_cast<StoreOp>(op))
        placeReads(store.getBuffer());
      if (isa<BarrierOp, ReleaseOp>(op))
        for (Value buffer : llvm::to_vector(reads.keys()))
          placeReads(buffer);
    });
  }

  DenseSet<Operation *> ops;
  llvm::MapVector<Value, SmallVector<Operation *>> reads;
  Operation *anchor = nullptr;
  /// Without this, the reads of a buffer go together, and so overlap.
  bool readsSingly = false;
};
} // namespace

void kir::sinkArithmetic(Block &block, const DenseSet<Operation *> &pinned) {
  Waiting waiting;
  for (Operation &op : block) {
    if (!maySink(op) || pinned.contains(&op)) {
      waiting.anchor = &op;
      waiting.readsSingly = pinned.contains(&op);
      waiting.placeInputs(&op);
      // What comes before a wait for products is meant to overlap them.
      if (isa<WarpgroupWaitOp>(op))
        for (Operation *earlier : llvm::to_vector(llvm::make_pointer_range(
                 llvm::make_range(block.begin(), op.getIterator()))))
          waiting.place(earlier);
      continue;
    }
    waiting.ops.insert(&op);
    if (Value buffer = getSharedSource(op))
      waiting.reads[buffer].push_back(&op);
  }
}
