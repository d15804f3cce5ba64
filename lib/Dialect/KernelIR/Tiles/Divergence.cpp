//===- Divergence.cpp - Whether threads may leave a loop apart ------------===//

#include "Dialect/KernelIR/Tiles/Divergence.h"

#include "Dialect/KernelIR/IR/Layout.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::fusion;
using namespace mlir::fusion::kir;

static bool isShared(Value buffer) { return buffer.getDefiningOp<AllocOp>(); }

/// Whether threads wait for one another at `op`.
static bool isCollective(Operation *op) {
  return llvm::TypeSwitch<Operation *, bool>(op)
      .Case<ReduceOp, BarrierOp, TileCopyOp>([](auto) { return true; })
      .Case([](ConvertOp convert) { return !convert.isRenaming(); })
      .Case([](DotOp dot) { return dot.suitsTensorCores(); })
      .Case<ScanOp, SortOp>([](auto scan) {
        return variesOverThreads(
            getPositionType(scan.getType(0), scan.getDim()));
      })
      .Case([](TileLoadOp load) {
        return load.getRealigned() || isShared(load.getBuffer());
      })
      .Case([](TileStoreOp store) { return isShared(store.getBuffer()); })
      .Default(false);
}

/// Whether the warpgroups of a block wait for one another at `op`.
static bool joinsWarpgroups(Operation *op) {
  auto countWarps = [](Type tile) {
    int64_t count = 1;
    for (const Factor &factor : getLayout(tile))
      if (factor.binding == Binding::Warps && factor.dim != Factor::kReplicas)
        count *= factor.size;
    return count;
  };
  return llvm::TypeSwitch<Operation *, bool>(op)
      .Case<DotOp, TileLoadOp>([](auto) { return false; })
      .Case([](ConvertOp convert) {
        return !convert.isRenaming() && !convert.passesSumsOn();
      })
      .Case([&](ReduceOp reduce) {
        return reduce.getCluster() ||
               countWarps(reduce.getInputs()[0].getType()) !=
                   countWarps(reduce.getType(0));
      })
      .Default(isCollective);
}

bool kir::variesOverCluster(ValueRange values) {
  SetVector<Value> needed(llvm::from_range, values);
  for (size_t next = 0; next < needed.size(); ++next) {
    Value value = needed[next];
    Operation *op = value.getDefiningOp();
    if (!op) {
      auto loop = dyn_cast<scf::ForOp>(value.getParentBlock()->getParentOp());
      if (loop && value != loop.getInductionVar())
        return true;
      continue;
    }
    if (isa<AllocOp, scf::ForOp>(op) ||
        (isa<BlockOp>(op) && value == op->getResults().back()))
      return true;
    if (auto reduce = dyn_cast<ReduceOp>(op); !reduce || !reduce.getCluster())
      needed.insert_range(op->getOperands());
  }
  return false;
}

/// Whether `op` reads shared memory that was filled before `loop`, and that a
/// barrier has published.
static bool readsPublished(Operation *op, scf::ForOp loop) {
  auto load = dyn_cast<TileLoadOp>(op);
  return load && isShared(load.getBuffer()) &&
         llvm::all_of(load.getBuffer().getUsers(), [&](Operation *user) {
           return isa<TileLoadOp>(user) ||
                  (!loop->isAncestor(user) &&
                   isa_and_present<BarrierOp>(user->getNextNode()));
         });
}

Operation *kir::findMeeting(scf::ForOp loop, ValueRange counts) {
  bool threadsDiffer = llvm::any_of(counts.getTypes(), variesOverThreads);
  auto meets = llvm::any_of(counts.getTypes(), variesWithinWarpgroups)
                   ? isCollective
                   : joinsWarpgroups;
  Operation *found = nullptr;
  loop.walk([&](Operation *op) {
    auto reduce = dyn_cast<ReduceOp>(op);
    if ((threadsDiffer && meets(op) && !readsPublished(op, loop)) ||
        (reduce && reduce.getCluster() && variesOverCluster(counts)))
      found = op;
    return WalkResult(failure(found));
  });
  return found;
}
