//===- DotGrids.cpp - Which block takes which tile of a dot ---------------===//

#include "Dialect/Fusion/Scheduling/DotScheduler.h"
#include "Dialect/Fusion/Scheduling/Registers.h"

#include <ranges>

using namespace mlir;
using namespace mlir::fusion;

static constexpr int64_t kWidestBand = 16;

/// Blocks that run together should cover a square of the result, whose operands
/// the L2 cache can hold. So they go along a band that is a few tiles wide.
void DotScheduler::orderBlocks(Schedule &schedule, const Tiling &tiling) const {
  int64_t cluster = schedule.getClusterSize();
  for (auto [dim, other] : {std::pair(rows.value(), columns.value()),
                            {columns.value(), rows.value()}}) {
    int64_t count = tiling.countTiles(dim),
            band = kWidestBand /
                   (schedule.findOuter(Binding::Cluster, dim) ? 2 : 1);
    while (count % band != 0)
      --band;
    const Factor *own = schedule.findOuter(Binding::Grid, dim),
                 *across = schedule.findOuter(Binding::Grid, other);
    if (!own || !across || summary.dims[dim].isFolded ||
        band < kWidestBand / 4 || !graph.getExtent(getAxes(dim)).asConstant() ||
        std::min(count, tiling.countTiles(other)) < kWidestBand / cluster)
      continue;
    auto isTiled = [&](const Factor &factor) {
      return factor.binding == Binding::Grid &&
             (factor.dim == rows || factor.dim == columns);
    };
    llvm::erase_if(schedule.outer, isTiled);
    Factor *loops = llvm::find_if(schedule.outer, [](const Factor &factor) {
      return factor.binding != Binding::Grid;
    });
    schedule.outer.insert(loops, {{Binding::Grid, dim, Factor::kRest},
                                  {Binding::Grid, other, Factor::kRest},
                                  {Binding::Grid, dim, band}});
    return;
  }
}

/// Offers `whole` with a block for each multiprocessor, which takes tile after
/// tile. TMA then fetches the next while the results of one are stored.
void DotScheduler::appendPersistent(SmallVectorImpl<Candidate> &candidates,
                                    Candidate whole,
                                    const Tiling &tiling) const {
  int64_t tall = tiling.countTiles(rows.value()),
          wide = tiling.countTiles(columns.value()),
          cluster = whole.schedule.getClusterSize(),
          room = target.numSMs / cluster;
  if (!target.hasWarpgroups || summary.limited ||
      tiling.countBlocks() != tall * wide * cluster ||
      tall * wide <= 2 * room ||
      llvm::any_of(graph.getExtents(),
                   [](Expr e) { return !e.asConstant(); }) ||
      llvm::any_of(whole.graph.getNodes(), [](const Node &node) {
        return node.ahead || (node.kind == Node::Fold && !node.isDot);
      }))
    return;
  // Of the grids that need the fewest turns, the squarest shares the most.
  auto rank = [&](int64_t down) {
    int64_t across = std::min(room / down, wide);
    return std::pair(llvm::divideCeilSigned(tall, down) *
                         llvm::divideCeilSigned(wide, across),
                     down + across);
  };
  int64_t down = std::ranges::min(
      std::views::iota(int64_t{1}, std::min(tall, room) + 1), {}, rank);
  Factors &outer = whole.schedule.outer;
  llvm::erase_if(outer,
                 [](const Factor &f) { return f.binding == Binding::Grid; });
  outer.insert(outer.begin(),
               {{Binding::Serial, rows.value(), Factor::kRest},
                {Binding::Serial, columns.value(), Factor::kRest},
                {Binding::Grid, rows.value(), down},
                {Binding::Grid, columns.value(), std::min(room / down, wide)}});
  // The results now need room of their own, beside the rings.
  if (checkSchedule(whole.graph, whole.schedule, target))
    whole.graph = whole.graph.withStages(kLeastStages);
  candidates.push_back(std::move(whole));
}

/// Returns the dimension along which blocks should go in pairs, if any. Their
/// producers then read the larger operand's tiles from L2 once for both. Larger
/// clusters leave multiprocessors unused.
std::optional<unsigned>
DotScheduler::findPairedDim(const Candidate &candidate,
                            const Tiling &tiling) const {
  const auto &[placed, schedule, cost] = candidate;
  auto isBox = [&](const Node &load) {
    return load.stages > 1 && load.conditions.empty() &&
           load.getInputs().empty() &&
           llvm::all_of(summary.dims, [&](const DimSummary &dim) {
             return llvm::popcount(toSet(dim.axes) & load.axes) <= 1 ||
                    schedule.getTileSize(&dim - summary.dims.data()) == 1;
           });
  };
  if (!target.hasWarpgroups || target.maxCluster < 2 || summary.limited ||
      schedule.getClusterSize() > 1 || tiling.countBlocks() < target.numSMs ||
      llvm::any_of(placed.getNodes(),
                   [&](const Node &node) {
                     return node.kind == Node::Load &&
                            node.axes & getAxes(depth) && !isBox(node);
                   }) ||
      Target::countResidentBlocks(getRegisterBound(KernelSummary(placed),
                                                   Placement(placed, schedule),
                                                   target),
                                  kThreads) > 1)
    return std::nullopt;
  std::array dims = {rows.value(), columns.value()};
  if (schedule.getTileSize(dims[0]) > schedule.getTileSize(dims[1]))
    std::swap(dims[0], dims[1]);
  // An odd count leaves a block with nothing to store.
  for (unsigned dim : dims)
    if (int64_t count = tiling.countTiles(dim);
        summary.dims[dim].isParallel() && count % 2 == 0 &&
        graph.getExtent(getAxes(dim)).asConstant())
      return dim;
  return std::nullopt;
}

void DotScheduler::appendGrids(SmallVectorImpl<Candidate> &candidates,
                               Candidate placed, Tiling tiling) const {
  std::optional<unsigned> paired = findPairedDim(placed, tiling);
  for (int64_t cluster : {2, 1}) {
    if (paired)
      tiling[*paired].cluster = cluster;
    if (cluster == 2 ? !paired : paired && !isTuning)
      continue;
    placed.schedule.outer = tiling.getSchedule().outer;
    orderBlocks(placed.schedule, tiling);
    appendWithSplit(candidates, placed, tiling);
    if (isTuning)
      appendPersistent(candidates, placed, tiling);
  }
}
