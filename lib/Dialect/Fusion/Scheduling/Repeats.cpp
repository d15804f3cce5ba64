//===- Repeats.cpp - Tilings that load a broadcast row only once ----------===//
//
// A kernel that scales the columns of bf16 by two statistics in f32 asks the
// cache for four times what it asks of memory, if a thread's elements all lie
// in one row. So a thread takes the same columns of several rows.
//
//===----------------------------------------------------------------------===//

#include "Dialect/Fusion/Scheduling/Proposals.h"

using namespace mlir;
using namespace mlir::fusion;

/// Fewer rows save too little.
static constexpr int64_t kMinRows = 2, kMaxRows = 16;

BitSet fusion::findRepeatedAxes(const KernelSummary &summary) {
  const KernelGraph &graph = summary.graph;
  // Both operands of a product repeat, and dots serve that.
  if (summary.largeAccesses.empty() ||
      graph[summary.largeAccesses[0]].axes != graph.getAllAxes())
    return 0;
  ArrayRef<unsigned> inner = summary.dims[summary.inner].axes;
  BitSet parallel = 0;
  for (const DimSummary &dim : summary.dims)
    parallel |= dim.isParallel() && !dim.isUnrolled ? toSet(dim.axes) : 0;
  std::map<BitSet, int64_t> bytes;
  for (const Node &load : graph.getNodes())
    if (BitSet lacked = parallel & ~load.axes;
        load.kind == Node::Load && !inner.empty() &&
        load.axes & bit(inner.back()) &&
        estimate(graph.getExtent(lacked)) >= kMinRows)
      bytes[lacked] += getByteWidth(load.types[0]);
  return bytes.empty() ? 0
                       : llvm::max_element(bytes, llvm::less_second())->first;
}

SmallVector<Tiling> fusion::scheduleRepeats(const KernelSummary &summary,
                                            BitSet axes, const Target &target) {
  std::optional<unsigned> rows =
      findLongest(summary, summary.inner, [&](const DimSummary &dim) {
        return dim.isParallel() && toSet(dim.axes) & axes;
      });
  if (!rows ||
      llvm::any_of(summary.dims, std::mem_fn(&DimSummary::isSequential)))
    return {};
  unsigned inner = summary.inner;
  bool hasFolds = !summary.graph.getFolds().empty();
  // Rows of unknown length may fill little of a tile.
  if (!hasFolds && !summary.dims[inner].isBounded)
    return {};
  // A gather along the rows has all of one row in the cache, and not of many.
  if (!hasFolds && llvm::any_of(summary.largeAccesses, [&](unsigned id) {
        return findRowLookup(summary.graph, summary.graph[id]);
      }))
    return {};
  SmallVector<Tiling> tilings;
  if (hasFolds) {
    tilings = summary.dims[inner].isFolded ? scheduleRows(summary, target)
                                           : scheduleColumns(summary, target);
  } else {
    Tiling &tiling = tilings.emplace_back(summary);
    tiling.vectorize(target.hasVectorAtomics());
    // A peel would start each row at another column.
    if (tiling[inner].peel > 1)
      tiling[inner] = {};
    tiling[inner].threads =
        std::min(roundUpToPowerOfTwo(tiling.countTiles(inner)), kThreads / 2);
    tiling.fill(kThreads);
    tiling[inner].unroll =
        tiling[inner].vector == 1 && tiling.countTiles(inner) >= 8 ? 2 : 1;
  }
  llvm::erase_if(tilings,
                 [&](Tiling &tiling) { return tiling[inner].peel > 1; });
  for (Tiling &tiling : tilings) {
    int64_t most = (hasFolds ? 2 : 1) * kUsualWords;
    for (Shares &share = tiling[*rows];
         share.unroll < kMaxRows && tiling.countTiles(*rows) > 1;
         share.unroll *= 2) {
      if (2 * tiling.countRegisters() <= most ||
          (share.unroll < kLoadsInFlight && !hasFolds))
        continue;
      // The rows take the place of the turns that a loop had unrolled.
      auto dims = llvm::seq<unsigned>(summary.dims.size());
      auto looped = llvm::find_if(dims, [&](unsigned dim) {
        return summary.dims[dim].isFolded && tiling.countTiles(dim) > 1 &&
               tiling[dim].unroll % 2 == 0;
      });
      if (looped == dims.end())
        break;
      tiling[*looped].unroll /= 2;
    }
  }
  return tilings;
}
