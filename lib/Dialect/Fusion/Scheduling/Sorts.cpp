//===- Sorts.cpp - Tilings for kernels that sort --------------------------===//

#include "Dialect/Fusion/Scheduling/Proposals.h"

using namespace mlir;
using namespace mlir::fusion;

/// Steps between a thread's own elements are the cheapest, but every element
/// adds to the code.
static constexpr int64_t kElements = 8, kMostThreads = 1024;

std::optional<unsigned> fusion::findSorted(const KernelSummary &summary) {
  for (const Node &node : summary.graph.getNodes())
    for (auto [number, dim] : llvm::enumerate(summary.dims))
      if (node.isSort && toSet(node.over) & toSet(dim.axes))
        return number;
  return std::nullopt;
}

SmallVector<Tiling> fusion::scheduleSort(const KernelSummary &summary,
                                         unsigned dim, const Target &target) {
  const KernelGraph &graph = summary.graph;
  int64_t tile = roundUpToPowerOfTwo(summary.dims[dim].extent);
  // The order of a sum would follow the tiling, which follows the batch.
  if (!summary.dims[dim].isBounded || tile > kElements * kMostThreads ||
      (graph.getSizes().isBatchInvariant() &&
       !llvm::all_of(graph.getFolds(),
                     [&](unsigned id) { return graph[id].isSort; })))
    return {};
  Tiling tiling(summary);
  if (dim == summary.inner)
    tiling.vectorize();
  Shares &row = tiling[dim];
  int64_t vector = row.peel == 1 ? row.vector : 1;
  row = {.threads = tile};
  bool isFew = tiling.countBlocks() < target.numSMs;
  int64_t elements = std::min(isFew ? kElements / 2 : kElements, tile);
  row.threads = std::min(tile / elements, kMostThreads);
  row.vector = std::min(vector, elements);
  row.unroll = tile / row.getTile();
  // Columns are sorted eight at a time, so that their sectors are whole, or as
  // many as shared memory holds.
  int64_t threads = dim == summary.inner
                        ? kThreads / 2
                        : std::clamp(8 * row.threads, kThreads, kMostThreads);
  auto fill = [&] {
    Tiling filled = tiling;
    filled.fill(threads);
    return filled;
  };
  while (threads > row.threads &&
         checkSchedule(graph, fill().getSchedule(), target))
    threads /= 2;
  return {fill()};
}
