//===- ScheduleCheck.cpp - Which schedules a kernel can have --------------===//

#include "Dialect/Fusion/Kernel/SharedMemory.h"

using namespace mlir;
using namespace mlir::fusion;

SmallVector<unsigned> fusion::findLateSinks(const KernelGraph &graph,
                                            const Placement &placement,
                                            BitSet &split) {
  split = 0;
  for (auto [number, id] : llvm::enumerate(graph.getFolds()))
    if (!graph[id].running && placement.getFoldedFactors(graph[id]) &
                                  placement.getBoundTo(Binding::Grid))
      split |= bit(number);
  SmallVector<unsigned> late;
  for (auto [id, node] : llvm::enumerate(graph.getNodes()))
    if (node.isSink() && node.folds & split)
      late.push_back(id);
  return late;
}

static constexpr int64_t kMinRadix = 8, kMaxHeld = 1024, kMaxTerms = 16384;

namespace {
using Reason = std::optional<std::string>;

class ScheduleChecker {
public:
  ScheduleChecker(const KernelGraph &graph, const Schedule &schedule,
                  const Target &target)
      : graph(graph), schedule(schedule), target(target),
        placement(graph, schedule) {}

  Reason check();

private:
  bool isWholeDims(BitSet axes) const {
    return placement.getAxes(placement.getDims(axes)) == axes;
  }
  Reason checkLaunch();
  Reason checkOrder(const Node &node);
  Reason checkRelay(const Node &scan);
  Reason checkTurns(const Node &fold);
  Reason checkFold(const Node &fold);
  Reason checkPlace(const Node &node);
  Reason checkStages();
  Reason checkRegisters();
  Reason checkAccess(const Node &access);
  Reason checkSplit();

  const KernelGraph &graph;
  const Schedule &schedule;
  const Target &target;
  Placement placement;
};
} // namespace

Reason ScheduleChecker::checkLaunch() {
  if (schedule.getClusterSize() > target.maxCluster)
    return llvm::formatv(
        "a cluster has at most {0} blocks on sm_{1}, found {2}",
        target.maxCluster, target.version, schedule.getClusterSize());
  if (llvm::popcount(placement.getBoundTo(Binding::Cluster)) > 1)
    return "only one dimension can be spread over a cluster";
  // Counted in floating point, since an expression's coefficients wrap.
  auto blocks = static_cast<double>(schedule.getClusterSize());
  for (unsigned factor : getMembers(placement.getBoundTo(Binding::Grid)))
    blocks *= static_cast<double>(std::max<int64_t>(
        placement.getFactors()[factor].size.getRange().lo, 0));
  if (blocks > INT32_MAX)
    return "the grid has more than 2^31 - 1 blocks";
  for (auto [number, dim] : llvm::enumerate(schedule.dims)) {
    bool hasRest = llvm::any_of(schedule.outer, [&, number = number](Factor f) {
      return f.dim == number && f.size == Factor::kRest;
    });
    Expr extent = graph.getExtent(toSet(dim.axes));
    double needed = static_cast<double>(extent.getRange().hi) +
                    static_cast<double>(dim.peel - 1);
    if (!hasRest &&
        placement.countMostPoints(placement.getFactorsOf(bit(number))) < needed)
      return llvm::formatv("the factors of d{0} do not cover it", number);
  }
  return std::nullopt;
}

/// Checks a node that must see the points of its axes in row-major order.
Reason ScheduleChecker::checkOrder(const Node &node) {
  if (node.over.empty())
    return std::nullopt;
  BitSet dims = placement.getDims(toSet(node.over));
  if (!llvm::equal(schedule.dims[llvm::countr_zero(dims)].axes, node.over))
    return "the axes of a scan, an ordered fold or an ordered store must be "
           "one dimension, in their order";
  if (unsigned dim = llvm::countr_zero(dims);
      node.isSort &&
      (!llvm::isPowerOf2_64(schedule.getTileSize(dim)) ||
       schedule.dims[dim].peel > 1 ||
       placement.getFactorsOf(dims) & (bit(schedule.outer.size()) - 1)))
    return "a sorted dimension must lie within a tile whose size is a power of "
           "two, and have no peel";
  BitSet own = placement.getFactorsOf(dims),
         alone = placement.getBoundTo(Binding::Serial) |
                 placement.getBoundTo(Binding::Registers);
  if (node.isSequential() && own & ~alone)
    return "ordered axes can be bound only to loops and registers";
  if (own & placement.getBoundTo(Binding::Cluster))
    return "a scanned axis cannot be spread over a cluster";
  return own & placement.getBoundTo(Binding::Grid) ? checkRelay(node)
                                                   : std::nullopt;
}

Reason ScheduleChecker::checkRelay(const Node &scan) {
  if (placement.getBoundTo(Binding::Serial) |
      placement.getBoundTo(Binding::Cluster))
    return "a scan can span the grid only in a kernel without loops or "
           "clusters";
  if (!scan.combiner.kind || scan.types.size() != 1 ||
      !scan.types[0].isIntOrFloat())
    return "a scan that spans the grid must have a kind, and one integer or "
           "float";
  if (std::optional<Relay> relay = placement.getRelay(scan);
      relay && relay->radix < kMinRadix)
    return llvm::formatv(
        "a scan that spans the grid needs {0} threads along it, found {1}",
        kMinRadix, relay->radix);
  return std::nullopt;
}

/// Checks a fold that relies on the order of a loop's turns.
Reason ScheduleChecker::checkTurns(const Node &fold) {
  BitSet dims = placement.getDims(toSet(fold.over));
  if (!llvm::has_single_bit(dims) ||
      placement.getFoldedFactors(fold) &
          (placement.getBoundTo(Binding::Grid) |
           placement.getBoundTo(Binding::Cluster)))
    return "a maximum so far and a sum that decays must run along one "
           "dimension, and only a partial one can be spread over blocks";
  if (fold.decay && graph[fold.decay->node].getTileAxes() & toSet(fold.over))
    return "a decay must be the same all over a turn";
  return std::nullopt;
}

Reason ScheduleChecker::checkFold(const Node &fold) {
  BitSet over = toSet(fold.over), free = fold.axes & ~over;
  if (Reason reason = fold.isSoFar || fold.decay ? checkTurns(fold) : Reason())
    return reason;
  if (fold.stage == FoldStage::Blocks && !placement.getFoldedFactors(fold))
    return "a fold in blocks needs a grid factor";
  if (fold.layout != 0 &&
      placement.getFoldedFactors(fold, fold.layout) &
          (placement.getBoundTo(Binding::Warps, fold.layout) |
           placement.getBoundTo(Binding::Lanes, fold.layout) |
           placement.getBoundTo(Binding::Cluster)))
    return "only in the first layout can threads share a sum";
  if (!isWholeDims(over))
    return "a folded axis is merged with one that is not folded";
  for (unsigned dim : getMembers(placement.getDims(over)))
    if (llvm::popcount(placement.getFactorsOf(bit(dim)) &
                       placement.getBoundTo(Binding::Grid)) > 1)
      return "a folded dimension has two grid factors";
  if (placement.getDecidingDims(free) & placement.getDims(over))
    return "a peeled dimension's origin moves along a folded axis";
  if (placement.getDecidingDims(free | over) != placement.getDims(free | over))
    return "a peeled dimension's origin moves along an axis that a fold lacks";
  if (placement.getFoldedFactors(fold) & placement.getBoundTo(Binding::Grid) &&
      !isWholeDims(free))
    return "a fold over the grid lacks an axis of a dimension that it depends "
           "on";
  BitSet loops =
      placement.getFoldedFactors(fold) & placement.getBoundTo(Binding::Serial);
  BitSet around = placement.getLoops(free);
  if (loops && around > (loops & -loops))
    return "a loop over a folded axis is outside a loop over an axis that the "
           "fold keeps";
  return fold.running || fold.ordered ? checkOrder(fold) : std::nullopt;
}

Reason ScheduleChecker::checkPlace(const Node &node) {
  if (node.layout >= schedule.layouts.size())
    return llvm::formatv("there is no layout {0}", node.layout);
  if (node.kept && llvm::popcount(placement.getLoops(node.axes)) != 1)
    return "a kept value must be in exactly one loop";
  if ((node.ahead || node.stages > 1) && !graph.canRunAhead(node, schedule))
    return "only a load in a loop can run ahead, and not a slab, one that is "
           "kept, or one that needs an index from a fold";
  if (node.stages > 1 && !placement.canStage(&node - graph.getNodes().data()))
    return "a load with stages must be used only by tensor cores, and no two "
           "threads may hold the same part of it";
  return std::nullopt;
}

/// The terms of a dot on tensor cores are never in one thread.
Reason ScheduleChecker::checkRegisters() {
  if (llvm::all_of(schedule.layouts, [](const Factors &layout) {
        return getProduct(layout, Binding::Registers) <= kMaxHeld;
      }))
    return std::nullopt;
  for (const Node &node : graph.getNodes()) {
    BitSet over = node.stage == FoldStage::Blocks ? 0 : toSet(node.over);
    if (placement.usesTensorCores(node) &&
        placement.countRegisters(node.axes | std::exchange(over, 0),
                                 node.layout) > kMaxTerms)
      return llvm::formatv("a turn has over {0} terms for a thread", kMaxTerms);
    // A store may take its value by way of the first layout.
    for (unsigned layout :
         {node.kind == Node::Store ? 0 : node.layout, node.layout})
      if (int64_t count = placement.countRegisters(node.axes | over, layout);
          count > kMaxHeld)
        return llvm::formatv("a thread holds at most {0} elements, found {1}",
                             kMaxHeld, count);
  }
  return std::nullopt;
}

/// What a thread has folded so far has no meaning in another layout.
Reason ScheduleChecker::checkStages() {
  llvm::BitVector isPartial(graph.getNodes().size());
  for (auto [id, node] : llvm::enumerate(graph.getNodes())) {
    isPartial[id] = node.kind == Node::Fold
                        ? node.stage == FoldStage::Registers
                        : llvm::any_of(node.getInputs(), [&](unsigned input) {
                            return isPartial.test(input);
                          });
    if (isPartial[id] && node.layout != 0 && node.kind != Node::Store)
      return "what needs a fold over registers must use the first layout";
  }
  return std::nullopt;
}

Reason ScheduleChecker::checkAccess(const Node &access) {
  bool isScatter = !access.over.empty() || access.combiner;
  if (access.kind == Node::Store && access.layout != 0 && isScatter)
    return "a scatter must use the first layout";
  if (access.slab &&
      (isScatter || access.parts || access.kept || !placement.getSlab(access)))
    return "a slab must be whole, unmasked rows that lie end to end, or a "
           "gather within such rows";
  if (access.kind == Node::Load)
    return std::nullopt;
  if (placement.getAxes(placement.getDecidingDims(access.axes)) != access.axes)
    return "a store lacks an axis of a dimension that it depends on";
  if (!access.isSequential())
    return std::nullopt;
  // The updates of one element would pass from thread to thread.
  if (BitSet over = toSet(access.over);
      placement.getDecidingDims(access.axes & ~over) & placement.getDims(over))
    return "a peeled dimension's origin moves along an ordered axis";
  return checkOrder(access);
}

Reason ScheduleChecker::checkSplit() {
  BitSet split = 0;
  findLateSinks(graph, placement, split);
  for (unsigned number : getMembers(split)) {
    BitSet over = toSet(graph[graph.getFolds()[number]].over);
    for (const Node &node : graph.getNodes())
      if (node.folds & bit(number) &&
          ((node.axes | toSet(node.over)) & over ||
           (node.kind == Node::Fold && split & bit(node.foldNumber))))
        return "a fold that is spread over the grid is needed in the same pass";
  }
  return std::nullopt;
}

Reason ScheduleChecker::check() {
  if (Reason reason = checkLaunch())
    return reason;
  if (Reason reason = schedule.layouts.size() > 1 ? checkStages() : Reason())
    return reason;
  for (const Node &node : graph.getNodes()) {
    if (Reason reason = checkPlace(node))
      return reason;
    if (Reason reason = node.kind == Node::Fold ? checkFold(node)
                        : node.isAccess()       ? checkAccess(node)
                                                : std::nullopt)
      return reason;
  }
  if (Reason reason = checkRegisters())
    return reason;
  if (double shared = countSharedBytes(graph, placement);
      shared > static_cast<double>(target.sharedBytes))
    return llvm::formatv("it needs up to {0:f0} bytes of shared memory, and "
                         "sm_{1} has {2}",
                         shared, target.version, target.sharedBytes);
  return checkSplit();
}

Reason fusion::checkSchedule(const KernelGraph &graph, const Schedule &schedule,
                             const Target &target) {
  auto numPeeled = llvm::count_if(
      schedule.dims, [](const Dimension &dim) { return dim.peel > 1; });
  if (numPeeled > (schedule.layouts.size() == 1 ? 1 : 0))
    return "only one dimension can be peeled, and only under one layout";
  return ScheduleChecker(graph, schedule, target).check();
}

FailureOr<KernelGraph> fusion::readScheduled(KernelOp kernel,
                                             SizeAnalysis &sizes,
                                             const Target &target) {
  FailureOr<KernelGraph> graph = KernelGraph::read(kernel, sizes);
  if (failed(graph))
    return failure();
  if (Reason reason =
          checkSchedule(*graph, kernel.getScheduleAttr().getValue(), target))
    return emitError(kernel.getLoc(), "the schedule cannot be honoured: ")
           << *reason;
  return graph;
}
