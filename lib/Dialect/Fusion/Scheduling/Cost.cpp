//===- Cost.cpp - A model of a scheduled kernel's time --------------------===//

#include "Dialect/Fusion/Scheduling/Cost.h"

#include "Dialect/Fusion/Kernel/SharedMemory.h"
#include "Dialect/Fusion/Scheduling/Registers.h"
#include "Support/Banks.h"

using namespace mlir;
using namespace mlir::fusion;

/// The gap between two kernels, and the wait for the first loads of the second.
static constexpr double kLaunchMicroseconds = 1.9;
/// A turn of a loop waits this long for its loads, and so many threads of a
/// multiprocessor wait together.
static constexpr double kTurnMicroseconds = 0.35, kResidentThreads = 1024;
/// The wait of a block with tensor cores for its first tiles and its last
/// stores.
static constexpr double kEndsMicroseconds = 1;
/// A fold across a cluster: a block's barrier, and the wait for its slowest
/// peer.
static constexpr double kExchangeMicroseconds = 0.5;
/// What a multiprocessor does in a cycle, counted by threads.
static constexpr double kInstructionsPerCycle = 128, kFunctionsPerCycle = 16;
/// What a multiprocessor takes from the L2 cache in a cycle, and the most of a
/// tensor that stays in its own.
static constexpr double kCacheBytesPerCycle = 40, kLocalBytes = 64 << 10;
/// What it sends there in a cycle.
static constexpr double kSentBytesPerCycle = 15;
/// Times that overlap imperfectly combine as this norm.
static constexpr double kOverlap = 3;
/// Memory moves no fewer bytes at a time.
static constexpr double kFetchedBytes = 64;
/// A tensor this small stays in cache, where reading it again is far cheaper.
static constexpr double kCachedBytes = 1 << 20;
/// One this large is gone from the cache before a merged axis comes round
/// again.
static constexpr double kEvictedBytes = 32 << 20;
/// So many blocks with tensor cores share what one of them brings into the
/// cache.
static constexpr double kBlocksInStep = 8;
/// The guesses at sizes hide work that grows with their square, so it costs
/// this.
static constexpr double kQuadraticMicroseconds = 30;
/// How much cheaper a request is that only the L1 cache sees.
static constexpr double kCacheSpeedup = 4;
/// The threads that it takes to keep a multiprocessor's loads in flight.
static constexpr double kSaturatingThreads = 256;

double Cost::getTime(int64_t numBlocks) const {
  return std::max({memory, cache, arithmetic, latency,
                   block * static_cast<double>(numBlocks)}) +
         waits + kLaunchMicroseconds * launches;
}

double Cost::getBlendedTime(int64_t numBlocks) const {
  return std::pow(std::pow(std::max({memory, cache,
                                     block * static_cast<double>(numBlocks)}),
                           kOverlap) +
                      std::pow(std::max(arithmetic, latency), kOverlap),
                  1 / kOverlap) +
         waits + kLaunchMicroseconds * launches;
}

double fusion::countPoints(const Placement &placement, BitSet factors,
                           unsigned layout) {
  double count = 1;
  for (unsigned factor : getMembers(factors))
    count *=
        static_cast<double>(guess(placement.getFactors(layout)[factor].size));
  return count;
}

ArrayRef<unsigned> fusion::getLeadingAxes(const Dimension &dim,
                                          const Node &access) {
  ArrayRef<unsigned> axes = dim.axes;
  while (access.layout != 0 && axes.size() > 1 &&
         !(access.axes & bit(axes.back())))
    axes = axes.drop_back();
  return axes;
}

/// Returns how many neighbours along `dim` one request of a warp takes.
static int64_t getRequestRun(const Factors &layout, unsigned dim) {
  int64_t run = 1;
  for (const Factor &factor : llvm::reverse(layout)) {
    if (factor.dim != dim)
      continue;
    if (factor.binding != Binding::Lanes &&
        (factor.binding != Binding::Registers || &factor != &layout.back()))
      break;
    run *= factor.size;
  }
  return run;
}

/// Returns how many elements of its row `load` fetches for each that it takes.
/// A slab is fetched again for each tile along the row.
static double getLookupWaste(const KernelGraph &graph,
                             const Placement &placement, const Node &load,
                             const RowLookup &lookup) {
  BitSet along = load.axes & ~graph.getAxes(lookup.start);
  double share = static_cast<double>(estimate(lookup.length)) /
                 static_cast<double>(estimate(graph.getExtent(along)));
  if (!load.slab)
    return std::clamp(share, 1.0,
                      32.0 / static_cast<double>(getByteWidth(load.types[0])));
  BitSet outer = bit(placement.getSchedule().outer.size()) - 1;
  double tiles = countPoints(
      placement, placement.getFactorsOf(placement.getDims(along)) & outer);
  return share * (1 + (tiles - 1) / kCacheSpeedup);
}

/// Returns how many bytes are fetched for each one, of rows along `unit` whose
/// neighbours in memory wait for the next turn of an outer loop. By then, the
/// cache has dropped them.
static double getWasteInLoops(const KernelGraph &graph,
                              const Schedule &schedule, const Node &access,
                              unsigned unit) {
  Expr length = graph.getExtents()[unit];
  auto isLoop = [](const Factor &f) { return f.binding == Binding::Serial; };
  const Factor *loop = llvm::find_if(schedule.outer, isLoop);
  if (llvm::count_if(schedule.outer, isLoop) < 2 ||
      schedule.getTileSize(loop->dim) > 1 ||
      llvm::none_of(schedule.dims[loop->dim].axes, [&](unsigned axis) {
        return access.offset.getStride(graph.getAxis(axis)) == length;
      }))
    return 1;
  return kFetchedBytes /
         static_cast<double>(estimate(length) *
                             getByteWidth(access.source.getType()));
}

/// Returns how many bytes are fetched for each one that is used.
static double getWaste(const KernelSummary &summary, const Placement &placement,
                       const Node &access) {
  const Schedule &schedule = placement.getSchedule();
  std::optional<unsigned> unit = summary.getUnitAxis(access);
  if (!unit) {
    std::optional<RowLookup> lookup = findRowLookup(summary.graph, access);
    return lookup && summary.graph.getAxes(lookup->start)
               ? getLookupWaste(summary.graph, placement, access, *lookup)
               : 1;
  }
  auto bytes = static_cast<double>(getByteWidth(access.source.getType()));
  for (auto [number, dim] : llvm::enumerate(schedule.dims)) {
    if (dim.axes.empty() || getLeadingAxes(dim, access).back() != *unit)
      continue;
    if (double waste = getWasteInLoops(summary.graph, schedule, access, *unit);
        waste > 1)
      return waste;
    // Whole rows lie next to their neighbours.
    int64_t run = schedule.getTileSize(number);
    if (run >= estimate(summary.graph.getExtent(toSet(dim.axes))))
      return 1;
    auto getShare = [&](int64_t length) {
      return std::max(1.0, 32 / (bytes * static_cast<double>(length)));
    };
    // The block's other requests use the rest of a sector, from the L1 cache.
    double requested =
        getShare(getRequestRun(schedule.layouts[access.layout], number));
    return std::max(getShare(run), 1 + (requested - 1) / kCacheSpeedup);
  }
  return std::min(32 / bytes, static_cast<double>(
                                  estimate(summary.graph.getExtents()[*unit])));
}

/// Returns in how many tiles an element of `access` lies, because it lacks axes
/// that are merged with its own.
static double countMergedRepeats(const KernelGraph &graph,
                                 const Placement &placement,
                                 const Node &access) {
  const Schedule &schedule = placement.getSchedule();
  double repeats = 1;
  for (unsigned dim : getMembers(placement.getDims(access.axes))) {
    auto room = static_cast<double>(schedule.getTileSize(dim));
    for (unsigned axis : llvm::reverse(schedule.dims[dim].axes)) {
      auto extent = static_cast<double>(estimate(graph.getExtents()[axis]));
      repeats *= access.axes & bit(axis) ? 1 : std::max(extent / room, 1.0);
      room = std::max(room / extent, 1.0);
    }
  }
  return repeats;
}

namespace {
/// The bytes that a kernel moves, those that its blocks ask for, and those of
/// one block.
struct Traffic {
  double all = 0, requested = 0, block = 0;
};
} // namespace

static Traffic countTraffic(const KernelSummary &summary,
                            const KernelGraph &graph,
                            const Placement &placement) {
  BitSet serial = placement.getBoundTo(Binding::Serial);
  BitSet blocks = placement.getBoundTo(Binding::Grid) |
                  placement.getBoundTo(Binding::Cluster);
  bool isInStep = placement.usesTensorCores();
  Traffic traffic;
  for (auto [id, node] : llvm::enumerate(graph.getNodes())) {
    if (!node.isAccess())
      continue;
    BitSet own = placement.getOwnFactors(node);
    auto width = static_cast<double>(getByteWidth(node.source.getType()));
    double bytes = summary.countElements(node) * width;
    double stored = std::min(
        bytes,
        width * static_cast<double>(estimate(graph.getContext().getProduct(
                    graph.getSizes().getShape(node.source)))));
    double moved = bytes * getWaste(summary, placement, node);
    if (node.kind == Node::Load && !node.kept)
      moved *= summary.countPasses(id, placement.getSchedule());
    double repeats =
        node.kind == Node::Load ? countPoints(placement, blocks & ~own) : 1;
    double asked = repeats * countMergedRepeats(graph, placement, node);
    traffic.requested += stored <= kLocalBytes ? stored : moved * asked;
    if (stored > kEvictedBytes)
      repeats = asked;
    // Blocks with tensor cores go through their operands in step.
    if (isInStep)
      repeats =
          stored > kEvictedBytes ? std::max(repeats / kBlocksInStep, 1.0) : 1;
    traffic.all += stored < kCachedBytes
                       ? stored + (moved * repeats - stored) / 16
                       : moved * (1 + (repeats - 1) / 2);
    double threads =
        countPoints(placement,
                    own & (placement.getBoundTo(Binding::Lanes, node.layout) |
                           placement.getBoundTo(Binding::Warps, node.layout)),
                    node.layout);
    if (own & serial)
      traffic.block += moved / countPoints(placement, blocks & own) *
                       std::max(1.0, kSaturatingThreads / threads);
  }
  return traffic;
}

/// Counts the exchanges across a cluster that the turns of loops repeat. Folds
/// of one phase share theirs.
static double countExchanges(const KernelSummary &summary,
                             const Placement &placement) {
  BitSet phases = 0, loops = 0;
  for (unsigned id : summary.graph.getFolds()) {
    const Node &fold = summary.graph[id];
    BitSet around = placement.getFactorsOf(placement.getDims(fold.axes)) &
                    placement.getBoundTo(Binding::Serial);
    if (around && placement.getFoldedFactors(fold) &
                      placement.getBoundTo(Binding::Cluster)) {
      phases |= summary.phases[id];
      loops |= around;
    }
  }
  return llvm::popcount(phases) * countPoints(placement, loops);
}

/// Counts the turns that a block takes, in all passes of its loops.
static double countTurns(const KernelSummary &summary,
                         const Placement &placement) {
  double most = 0;
  BitSet phases = 0;
  for (auto [id, node] : llvm::enumerate(summary.graph.getNodes())) {
    BitSet loops = placement.getFactorsOf(placement.getDims(node.axes)) &
                   placement.getBoundTo(Binding::Serial);
    if (node.kind != Node::Load || !loops || summary.limited)
      continue;
    most = std::max(most, countPoints(placement, loops));
    if (node.axes & summary.revisited & getLoopedAxes(placement.getSchedule()))
      phases |= summary.phases[id];
  }
  return most * std::max(llvm::popcount(phases), 1);
}

/// Few blocks with tensor cores are resident, but each has loads in flight
/// while it works. It stands idle only at its start and its end.
static double estimateTensorLatency(const KernelSummary &summary,
                                    const Placement &placement,
                                    const Target &target, double turns,
                                    double blocks, double busy) {
  const KernelGraph &graph = summary.graph;
  double resident =
      std::clamp(std::min(std::floor(static_cast<double>(target.sharedBytes) /
                                     countSharedBytes(graph, placement)),
                          static_cast<double>(Target::countResidentBlocks(
                              getRegisterBound(summary, placement, target),
                              placement.getSchedule().getNumThreads()))),
                 1.0, blocks);
  double inFlight = 16;
  for (const Node &node : graph.getNodes())
    if (node.kind == Node::Load && node.layout != 0 && placement.isInLoop(node))
      inFlight = std::min(inFlight, node.stages > 1 ? node.stages - 1.0
                                    : node.ahead    ? 1
                                                    : 0.5);
  double waits = kTurnMicroseconds * turns * blocks / resident / inFlight;
  // What a block saves by taking several tiles is left for the tuner to find.
  double tiles = 1;
  for (const Node &node : graph.getNodes())
    if (node.kind == Node::Store && !summary.limited)
      tiles = std::max(tiles,
                       countPoints(placement, placement.getLoops(node.axes)));
  return std::max(busy, waits) + std::min(busy, waits) / (4 * resident) +
         kEndsMicroseconds * std::max(blocks / resident / resident, 1.0) *
             tiles;
}

/// Whether each of any number of blocks repeats a fold of any length.
static bool mayBeQuadratic(const KernelGraph &graph,
                           const Placement &placement) {
  BitSet open = 0;
  for (unsigned factor : getMembers(placement.getBoundTo(Binding::Grid)))
    if (!isBounded(placement.getFactors()[factor].size))
      open |= bit(factor);
  return llvm::any_of(graph.getFolds(), [&](unsigned id) {
    BitSet over = toSet(graph[id].over),
           lacked = open & ~placement.getFactorsOf(
                               placement.getDims(graph[id].axes | over));
    // A count of the terms is cheap.
    return lacked && graph[graph[id].operands[0].node].axes &&
           !isBounded(graph.getExtent(over));
  });
}

Cost fusion::estimateCost(const KernelSummary &summary,
                          const KernelGraph &graph, const Schedule &schedule,
                          const Target &target) {
  Placement placement(graph, schedule);
  BitSet grid = placement.getBoundTo(Binding::Grid);
  Cost cost;
  cost.isOpenEnded =
      placement.getNumBlocks().asConstant() &&
      llvm::any_of(getMembers(getLoopedAxes(schedule)), [&](unsigned axis) {
        return !isBounded(graph.getExtents()[axis]);
      });
  Traffic traffic = countTraffic(summary, graph, placement);
  for (unsigned id : graph.getFolds()) {
    // A relay's words are cleared first. Partial results are written, and read
    // by a second kernel.
    if (placement.getRelay(graph[id])) {
      cost.waits += kLaunchMicroseconds;
    } else if (BitSet parts = placement.getFoldedFactors(graph[id]) & grid) {
      cost.launches = 2;
      traffic.all +=
          8 * summary.countElements(graph[id]) * countPoints(placement, parts);
    }
  }
  Work work = countWork(summary, graph, placement, target);
  cost.memory = traffic.all / target.getBytesPerMicrosecond();
  cost.cache =
      traffic.requested / target.getRatePerMicrosecond(kCacheBytesPerCycle);
  if (!summary.hasDots)
    cost.cache +=
        work.sentBytes / target.getRatePerMicrosecond(kSentBytesPerCycle);
  cost.waits += kExchangeMicroseconds * countExchanges(summary, placement);
  cost.mayBeQuadratic =
      !summary.limited && !summary.hasDots && mayBeQuadratic(graph, placement);
  if (cost.mayBeQuadratic)
    cost.waits += kQuadraticMicroseconds;
  cost.block = traffic.block / target.getBytesPerMicrosecond();
  double blocks =
      countPoints(placement, grid | placement.getBoundTo(Binding::Cluster));
  // The busiest multiprocessor decides.
  auto numSMs = static_cast<double>(target.numSMs);
  cost.arithmetic =
      std::ceil(blocks / numSMs) * numSMs / blocks *
      std::max({work.instructions / kInstructionsPerCycle,
                work.functions / kFunctionsPerCycle,
                work.products / target.getTensorProductsPerCycle(false),
                work.localBytes / kBankBytes}) /
      target.getRatePerMicrosecond(1);
  // Only other blocks can do their arithmetic while one waits.
  double resident =
      std::min(kResidentThreads / static_cast<double>(schedule.getNumThreads()),
               std::ceil(blocks / numSMs));
  double turns = countTurns(summary, placement);
  if (placement.usesTensorCores()) {
    cost.latency = estimateTensorLatency(summary, placement, target, turns,
                                         std::ceil(blocks / numSMs),
                                         std::max(cost.arithmetic, cost.cache));
  } else if (turns > 0) {
    cost.latency =
        kTurnMicroseconds * turns * std::ceil(blocks / numSMs) / resident +
        cost.arithmetic / resident;
  }
  return cost;
}
