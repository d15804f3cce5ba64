//===- Lookups.cpp - Schedules for gathers along the innermost axis -------===//
//
// Each lane of such a gather asks for a sector of its own. So a block moves its
// rows to shared memory as a slab, and looks the elements up there.
//
//===----------------------------------------------------------------------===//

#include "Dialect/Fusion/Scheduling/Proposals.h"

using namespace mlir;
using namespace mlir::fusion;

/// A thread moves about so much of the slabs, and looks up at most so many.
static constexpr int64_t kBytesPerThread = 64, kMaxLookups = 16;
static constexpr int64_t kMaxThreads = 1024;
/// A block keeps its indices for up to so many tiles of rows, while each
/// multiprocessor still gets so many blocks.
static constexpr int64_t kMaxTurns = 8, kBlocksPerSM = 8;
/// A lane takes about so much of a run.
static constexpr int64_t kRunPerLane = 8;

/// Here each result folds a run of lookups that ends at a loaded count. A
/// thread takes several rows, which share its indices and its count.
static std::optional<Candidate> scheduleRuns(const KernelSummary &summary,
                                             ArrayRef<unsigned> loads,
                                             BitSet rowAxes, int64_t bytes,
                                             int64_t threads) {
  const KernelGraph &graph = summary.graph;
  auto findDim = [&](BitSet axes) -> unsigned {
    auto has = [&](const DimSummary &dim) { return toSet(dim.axes) == axes; };
    return llvm::find_if(summary.dims, has) - summary.dims.begin();
  };
  unsigned rows = findDim(rowAxes), run = findDim(summary.limited),
           results = findDim(graph.getAllAxes() & ~rowAxes & ~summary.limited);
  if (std::max({rows, run, results}) == summary.dims.size() ||
      !summary.dims[rows].isParallel() || !summary.dims[results].isParallel())
    return std::nullopt;
  int64_t length = estimate(findRowLookup(graph, graph[loads[0]])->length),
          count = summary.dims[results].extent, mean = length / count;
  Tiling tiling(summary);
  if (!summary.dims[run].isSequential)
    tiling[run].threads = std::clamp<int64_t>(
        llvm::bit_floor<uint64_t>(mean / kRunPerLane), 1, 32);
  tiling[run].unroll = mean < kRunPerLane / 2 ? 1 : 2;
  tiling[results].threads =
      std::min(threads / tiling[run].threads, roundUpToPowerOfTwo(count));
  tiling[rows].threads = threads / tiling.getNumThreads();
  auto hold = [&](Tiling tiled, int64_t room) {
    while (2 * tiled[rows].getTile() * bytes <= room &&
           tiled[rows].unroll < kMaxLookups)
      tiled[rows].unroll *= 2;
    int64_t tiles = tiled.countTiles(results),
            most = kMaxLookups / tiled[rows].unroll;
    tiled[results].unroll =
        llvm::divideCeilSigned(tiles, llvm::divideCeilSigned(tiles, most));
    Candidate candidate{graph, tiled.getSchedule(), {}};
    candidate.schedule.layouts[0] =
        tiled.getLayout(tiled[run].threads > 1 ? run : results);
    return candidate;
  };
  Candidate candidate = hold(tiling, 2 * kBytesPerThread * threads);
  // Runs that are bounded below the row are pieces of it, and may all be empty.
  if (summary.dims[run].extent < length)
    return candidate;
  Placement placement(graph, candidate.schedule);
  for (unsigned id : loads) {
    // With no slab, the rows of all resident blocks must fit the cache.
    if (!placement.getSlab(graph[id]))
      return hold(tiling, kBytesPerThread * threads);
    candidate.graph.edit(id).slab = true;
  }
  return candidate;
}

std::optional<Candidate> fusion::scheduleLookups(const KernelSummary &merged,
                                                 const Target &target) {
  const KernelGraph &graph = merged.graph;
  SmallVector<unsigned> loads;
  int64_t bytes = 0;
  BitSet rowAxes = 0, indexAxes = 0;
  for (unsigned id : merged.largeAccesses) {
    std::optional<RowLookup> lookup = findRowLookup(graph, graph[id]);
    if (!lookup || !isBounded(lookup->length) || merged.getUnitAxis(graph[id]))
      continue;
    loads.push_back(id);
    bytes += estimate(lookup->length) * getByteWidth(graph[id].types[0]);
    rowAxes |= graph.getAxes(lookup->start);
    indexAxes |= graph.getAxes(lookup->index);
  }
  if (!rowAxes || bytes > target.sharedBytes)
    return std::nullopt;
  KernelSummary summary(graph, /*isByRows=*/true);
  int64_t threads = std::clamp(roundUpToPowerOfTwo(bytes / kBytesPerThread),
                               kThreads, kMaxThreads);
  if (summary.limited)
    return scheduleRuns(summary, loads, rowAxes, bytes, threads);
  unsigned inner = summary.inner;
  if (toSet(summary.dims[inner].axes) & (rowAxes | ~indexAxes) ||
      llvm::any_of(summary.dims, std::mem_fn(&DimSummary::isSequential)))
    return std::nullopt;

  // Neighbouring lanes take neighbouring indices, the same in every row.
  Tiling tiling(summary);
  tiling.vectorize();
  if (tiling[inner].peel > 1)
    tiling[inner] = {};
  tiling[inner].threads = std::min(
      threads, roundUpToPowerOfTwo(llvm::divideCeilSigned(
                   summary.dims[inner].extent,
                   std::max<int64_t>(tiling[inner].vector, kMaxLookups / 4))));
  // The largest block has registers for the lookups and little else.
  int64_t numLoads = llvm::count_if(graph.getNodes(), [&](const Node &node) {
    return node.kind == Node::Load && node.axes & rowAxes &&
           node.axes & indexAxes;
  });
  int64_t held = kMaxLookups / (threads == kMaxThreads ? numLoads : 1);
  int64_t tiles = tiling.countTiles(inner),
          most = std::max<int64_t>(held / tiling.countRegisters(), 1);
  tiling[inner].unroll =
      llvm::divideCeilSigned(tiles, llvm::divideCeilSigned(tiles, most));

  std::optional<unsigned> rows;
  for (auto [number, dim] : llvm::enumerate(summary.dims))
    if (dim.isParallel() && !dim.isUnrolled && toSet(dim.axes) & rowAxes)
      rows = number;
  if (rows) {
    tiling[*rows].threads = threads / tiling[inner].threads;
    while (2 * tiling[*rows].getTile() * bytes <= kBytesPerThread * threads &&
           tiling.countRegisters() <= kMaxLookups &&
           tiling.countBlocks() >= kBlocksPerSM * target.numSMs)
      tiling[*rows].unroll *= 2;
  }
  if (tiling.getNumThreads() < threads)
    return std::nullopt;
  Candidate candidate{graph, tiling.getSchedule(), {}};
  Schedule &schedule = candidate.schedule;
  if (int64_t turns = tiling.countBlocks() / (kBlocksPerSM * target.numSMs);
      rows && !getLoopedAxes(schedule) &&
      !(toSet(summary.dims[*rows].axes) & indexAxes) &&
      std::min(turns, tiling.countTiles(*rows) / kMaxTurns) > 1)
    schedule.outer.push_back(
        {Binding::Serial, *rows, std::min(turns, kMaxTurns)});
  Placement placement(graph, schedule);
  for (unsigned id : loads) {
    if (!placement.getSlab(graph[id]))
      return std::nullopt;
    candidate.graph.edit(id).slab = true;
  }
  return candidate;
}
