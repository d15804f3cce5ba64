//===- StageCopies.cpp - Rings of tiles that copies fill turns early ------===//
//
// With three stages, one barrier in each turn is enough:
//
//   copy 0; copy 1
//   for t:  await t; barrier; copy t + 2; read t
//
// After the barrier all threads have copied turn t and have read turn t - 1,
// whose slot is the one that turn t + 2 takes. An overlapped or delayed dot
// may still be reading that one, so the copies then run one turn less far
// ahead.
//
// Where TMA can do the copies, BoxFiller.cpp emits them.
//
//===----------------------------------------------------------------------===//

#include "Dialect/KernelIR/IR/Layout.h"
#include "Dialect/KernelIR/IR/Storage.h"
#include "Dialect/KernelIR/Tiles/BoxFiller.h"
#include "Dialect/KernelIR/Tiles/DelayedDots.h"
#include "Support/Target.h"
#include "Support/TensorCores.h"
#include "fusion/Dialect/KernelIR/Transforms/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace mlir::fusion::kir {
#define GEN_PASS_DEF_STAGECOPIESPASS
#include "fusion/Dialect/KernelIR/Transforms/Passes.h.inc"
} // namespace mlir::fusion::kir

using namespace mlir;
using namespace mlir::fusion;
using namespace mlir::fusion::kir;

namespace {
class LoopStager {
public:
  explicit LoopStager(scf::ForOp loop);

  void run(const Target &target, int64_t clusterSize);

private:
  Ring *findRing(Value operand);
  bool overlapDots();
  SmallVector<DelayedDot> findDelayed();
  void delay(MutableArrayRef<DelayedDot> dots);
  Value emitRead(ImplicitLocOpBuilder &builder, ConvertOp convert, Value turn);
  void copyTurn(ImplicitLocOpBuilder &builder, Value turn);
  void fillByThreads(int64_t lead);
  void readRings(Value turn);

  scf::ForOp loop;
  SmallVector<Ring, 2> rings;
  /// The rings of one loop are as long as the shortest asks.
  int64_t stages = INT64_MAX;
};
} // namespace

/// Whether one tile in shared memory serves all users of `load`.
static bool isConvertedAlike(TileLoadOp load) {
  auto first = dyn_cast<ConvertOp>(*load->user_begin());
  return llvm::all_of(load->getUsers(), [&](Operation *user) {
    auto convert = dyn_cast<ConvertOp>(user);
    if (!first || !convert || convert.getShift() ||
        convert->getBlock() != load->getBlock())
      return false;
    Arrangement own(convert), other(first);
    return convert == first ||
           (own.getPanel() && own.getPanel() == other.getPanel() &&
            own.getOrder() == other.getOrder());
  });
}

LoopStager::LoopStager(scf::ForOp loop) : loop(loop) {
  for (auto load : loop.getOps<TileLoadOp>()) {
    if (load.getStages() == 1 || load->use_empty() || !isConvertedAlike(load) ||
        hasReplicas(load.getType()))
      continue;
    if (std::optional<EarlyLoad> early = EarlyLoad::find(load)) {
      auto convert = cast<ConvertOp>(*load->user_begin());
      rings.push_back({*early, convert, Arrangement(convert)});
      stages = std::min<int64_t>(stages, load.getStages());
    }
  }
}

Ring *LoopStager::findRing(Value operand) {
  auto convert = operand.getDefiningOp<ConvertOp>();
  Ring *found = llvm::find_if(rings, [&](Ring &ring) {
    return convert && convert.getSource() == ring.source.load;
  });
  return found == rings.end() ? nullptr : found;
}

Value LoopStager::emitRead(ImplicitLocOpBuilder &builder, ConvertOp convert,
                           Value turn) {
  Ring &ring = *findRing(convert);
  return TileLoadOp::create(
      builder, convert.getType(), ring.buffer,
      ring.arrangement.withResult(convert).emitResultOffsets(builder, turn,
                                                             stages));
}

SmallVector<DelayedDot> LoopStager::findDelayed() {
  SmallVector<DelayedDot> found;
  for (auto dot : loop.getOps<DotOp>())
    if (std::optional<DelayedDot> late = DelayedDot::find(dot);
        late && findRing(late->getColumns()))
      found.push_back(*late);
  return found;
}

void LoopStager::delay(MutableArrayRef<DelayedDot> dots) {
  // They start when the turn's other dots are done.
  Operation *anchor = nullptr;
  for (auto dot : loop.getOps<DotOp>())
    if (!dot.getInit())
      anchor = dot;
  DenseSet<Ring *> cleared;
  for (DelayedDot &dot : anchor ? dots : MutableArrayRef<DelayedDot>()) {
    auto convert = dot.getColumns().getDefiningOp<ConvertOp>();
    if (Ring &ring = *findRing(convert); cleared.insert(&ring).second) {
      ImplicitLocOpBuilder builder(convert.getLoc(), loop);
      Type tile = ring.source.load.getType();
      Value zero = arith::ConstantOp::create(
          builder, builder.getZeroAttr(getElementTypeOrSelf(tile)));
      Value turn = emitLaterTurn(builder, loop.getLowerBound(), stages - 1);
      TileStoreOp::create(
          builder, BroadcastOp::create(builder, tile, zero), ring.buffer,
          ring.arrangement.emitSourceOffsets(builder, turn, stages));
    }
    loop = dot.delay(anchor, [&](ImplicitLocOpBuilder &builder, Value turn) {
      return emitRead(builder, convert,
                      emitLaterTurn(builder, turn, stages - 1));
    });
  }
}

/// Marks the dots that `wgmma` can go on with into the next turn.
bool LoopStager::overlapDots() {
  bool isAny = false;
  for (auto dot : loop.getOps<DotOp>()) {
    ArrayRef<Factor> layout = getLayout(dot.getType());
    if (dot.suitsTensorCores() && dot.mayOverlap() && findRing(dot.getLhs()) &&
        findRing(dot.getRhs()) &&
        !isPromoted(getElementTypeOrSelf(dot.getLhs())) &&
        Accumulator::find(layout).value().getWarpgroupColumns(layout)) {
      dot.setOverlapped(true);
      isAny = true;
    }
  }
  return isAny;
}

void LoopStager::copyTurn(ImplicitLocOpBuilder &builder, Value turn) {
  for (Ring &ring : rings) {
    TileLoadOp load = ring.source.load;
    builder.setLoc(load.getLoc());
    auto [offsets, mask] = ring.source.emitAddresses(builder, turn);
    TileCopyOp::create(
        builder, load.getBuffer(), offsets, ring.buffer,
        ring.arrangement.emitSourceOffsets(builder, turn, stages), mask,
        load.getAlignment());
  }
  CommitCopiesOp::create(builder);
}

static void awaitCopies(ImplicitLocOpBuilder &builder, int64_t pending) {
  AwaitCopiesOp::create(builder, pending);
  BarrierOp::create(builder, Scope::Block);
}

void LoopStager::fillByThreads(int64_t lead) {
  ImplicitLocOpBuilder builder(loop.getLoc(), loop);
  for (int64_t turn = 0; turn < lead; ++turn)
    copyTurn(builder, emitLaterTurn(builder, loop.getLowerBound(), turn));
  builder.setInsertionPointToStart(loop.getBody());
  awaitCopies(builder, lead - 1);
  copyTurn(builder, emitLaterTurn(builder, loop.getInductionVar(), lead));
  // The last copies write only zeros, but must land before the ring is reused.
  builder.setInsertionPointAfter(loop);
  awaitCopies(builder, 0);
}

void LoopStager::readRings(Value turn) {
  for (Ring &ring : rings) {
    auto converts = llvm::to_vector(ring.source.load->getUsers());
    for (Operation *convert : converts) {
      ImplicitLocOpBuilder builder(convert->getLoc(), convert);
      if (!convert->use_empty())
        convert->getResult(0).replaceAllUsesWith(
            emitRead(builder, cast<ConvertOp>(convert), turn));
    }
    for (Operation *convert : converts)
      convert->erase();
  }
  for (Ring &ring : rings)
    ring.source.erase();
}

/// Four more warps would crowd out a second block. They could not be at a
/// cluster's exchanges either.
static bool mayHaveProducer(gpu::GPUFuncOp kernel) {
  auto resident = kernel->getAttrOfType<IntegerAttr>(kResidentBlocksAttr);
  auto check = [](Operation *op) {
    auto reduce = dyn_cast<ReduceOp>(op);
    return WalkResult(
        failure(isa<ProducerOp>(op) || (reduce && reduce.getCluster())));
  };
  return resident && resident.getInt() == 1 &&
         getNumThreads(kernel) == 2 * kWarpgroup &&
         !kernel.walk(check).wasInterrupted();
}

void LoopStager::run(const Target &target, int64_t clusterSize) {
  if (rings.empty())
    return;
  auto kernel = loop->getParentOfType<gpu::GPUFuncOp>();
  ImplicitLocOpBuilder builder(loop.getLoc(), kernel.getBody());
  for (Ring &ring : rings)
    ring.buffer = allocateShared(builder, ring.convert.getLoc(), Scope::Block,
                                 stages * ring.arrangement.getSize(),
                                 getElementTypeOrSelf(ring.convert.getType()),
                                 ring.arrangement.getSwizzle());
  bool mayLag = target.hasWarpgroups && stages > 2;
  SmallVector<DelayedDot> delayed;
  if (mayLag)
    delayed = findDelayed();
  int64_t lag = mayLag && (overlapDots() || !delayed.empty()) ? 1 : 0;
  BoxFiller boxes(loop, rings, stages, lag);
  bool hasBoxes = target.hasWarpgroups && boxes.findBoxes(delayed.empty()),
       hasProducer = hasBoxes && mayHaveProducer(kernel);
  if (hasProducer)
    boxes.fillByProducer(clusterSize);
  else if (hasBoxes)
    boxes.fillInTurn();
  else
    fillByThreads(stages - 1 - lag);
  Value turn = hasBoxes ? boxes.emitTurn() : Value();
  delay(delayed);
  readRings(turn ? turn : loop.getInductionVar());
  if (hasProducer)
    boxes.finishProducer(loop);
}

/// Returns the size of each kernel's clusters, or 1 if its launches differ.
static DenseMap<Operation *, int64_t> findClusterSizes(ModuleOp module) {
  SymbolTableCollection symbols;
  DenseMap<Operation *, int64_t> sizes;
  module.walk([&](gpu::LaunchFuncOp launch) {
    int64_t size =
        launch.hasClusterSize()
            ? getConstantIntValue(launch.getClusterSizeX()).value_or(1)
            : 1;
    Operation *kernel =
        symbols.lookupNearestSymbolFrom(launch, launch.getKernel());
    if (sizes.try_emplace(kernel, size).first->second != size)
      sizes[kernel] = 1;
  });
  return sizes;
}

namespace {
struct StageCopiesPass : kir::impl::StageCopiesPassBase<StageCopiesPass> {
  using Base::Base;
  void runOnOperation() override {
    std::optional<Target> target = Target::get(arch);
    if (!target) {
      emitError(UnknownLoc::get(&getContext()), Target::describeUnknown(arch));
      return signalPassFailure();
    }
    SmallVector<scf::ForOp> loops;
    getOperation().walk([&](scf::ForOp loop) { loops.push_back(loop); });
    DenseMap<Operation *, int64_t> clusters = findClusterSizes(getOperation());
    for (scf::ForOp loop : loops)
      LoopStager(loop).run(
          *target,
          clusters.lookup_or(loop->getParentOfType<gpu::GPUFuncOp>(), 1));
    getOperation().walk([](IdleUnlessOp mark) { mark.erase(); });
  }
};
} // namespace
