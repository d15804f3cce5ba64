//===- AllocateShared.cpp - Offsets for shared buffers, by liveness -------===//

#include "fusion/Dialect/KernelIR/IR/KernelIR.h"
#include "fusion/Dialect/KernelIR/Transforms/Passes.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

#include <map>

namespace mlir::fusion::kir {
#define GEN_PASS_DEF_ALLOCATESHAREDPASS
#include "fusion/Dialect/KernelIR/Transforms/Passes.h.inc"
} // namespace mlir::fusion::kir

using namespace mlir;
using namespace mlir::fusion;
using namespace mlir::fusion::kir;

namespace {
struct Buffer {
  AllocOp op;
  /// How many barriers lie before its first use, and before its last.
  unsigned first = UINT_MAX, last = 0;
  int64_t offset = 0;
};
} // namespace

/// Only barriers outside all loops and branches count, since no others are sure
/// to lie between two uses.
static SmallVector<Buffer> findBuffers(gpu::GPUFuncOp kernel) {
  Block &body = kernel.getBody().front();
  DenseMap<Operation *, unsigned> barriersBefore;
  unsigned barriers = 0;
  for (Operation &op : body) {
    auto barrier = dyn_cast<BarrierOp>(op);
    barriersBefore[&op] = barriers +=
        isa<ArriveLastOp, TakeTicketOp>(op) ||
        (barrier && barrier.getScope() == Scope::Block);
  }
  SmallVector<Buffer> buffers;
  kernel.walk([&](AllocOp alloc) {
    Buffer &buffer = buffers.emplace_back(Buffer{alloc});
    for (Operation *user : alloc->getUsers()) {
      Operation *top = body.findAncestorOpInBlock(*user);
      // A peer's stores do not wait for this block's barriers, and any op but
      // an access may pass the buffer on.
      auto store = dyn_cast<StoreOp>(user);
      bool isKnown =
          top &&
          (store
               ? !store.getPeer()
               : isa<LoadOp, LoadMatricesOp, CopyOp, CopyBoxOp, WarpgroupMmaOp>(
                     user));
      // TMA's writes are not ordered after earlier ones by a barrier alone.
      bool isOrdered = isKnown && !isa<CopyBoxOp>(user);
      buffer.first =
          std::min(buffer.first, isOrdered ? barriersBefore.at(top) : 0);
      buffer.last =
          std::max(buffer.last, isKnown ? barriersBefore.at(top) : barriers);
    }
  });
  return buffers;
}

/// Puts each buffer in the first gap that holds it. The most strictly aligned
/// go first, which leaves nothing to pad.
static void allocate(gpu::GPUFuncOp kernel) {
  SmallVector<Buffer> placed;
  std::multimap<int64_t, Buffer, std::greater<>> byAlignment;
  for (Buffer &buffer : findBuffers(kernel))
    byAlignment.emplace(buffer.op.getAlignment(), buffer);
  for (Buffer &buffer : llvm::make_second_range(byAlignment)) {
    for (Buffer &other : placed)
      if (other.first <= buffer.last && buffer.first <= other.last &&
          other.offset < buffer.offset + buffer.op.getBytes())
        buffer.offset =
            std::max(buffer.offset, other.offset + other.op.getBytes());
    buffer.op.setOffset(buffer.offset);
    placed.insert(llvm::upper_bound(placed, buffer,
                                    [](const Buffer &a, const Buffer &b) {
                                      return a.offset < b.offset;
                                    }),
                  buffer);
  }
}

namespace {
struct AllocateSharedPass
    : kir::impl::AllocateSharedPassBase<AllocateSharedPass> {
  void runOnOperation() override { getOperation().walk(allocate); }
};
} // namespace
