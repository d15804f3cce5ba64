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
  unsigned inner = summary.inner;
  if (toSet(summary.dims[inner].axes) & (rowAxes | ~indexAxes) ||
      llvm::any_of(summary.dims, std::mem_fn(&DimSummary::isSequential)))
    return std::nullopt;

  // Neighbouring lanes take neighbouring indices, the same in every row.
  Tiling tiling(summary);
  tiling.vectorize();
  if (tiling[inner].peel > 1)
    tiling[inner] = {};
  int64_t threads = std::clamp(roundUpToPowerOfTwo(bytes / kBytesPerThread),
                               kThreads, kMaxThreads);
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
