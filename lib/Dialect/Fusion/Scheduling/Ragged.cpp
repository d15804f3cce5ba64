//===- Ragged.cpp - Tilings for loops that stop at a loaded count ---------===//
//
// There is a limited dimension for the rows of an item, and in a kernel over
// pieces another, outside it, for the items in a part. A block's threads share
// the rows of a long item, or take a short one each.
//
//===----------------------------------------------------------------------===//

#include "Dialect/Fusion/Scheduling/Proposals.h"

using namespace mlir;
using namespace mlir::fusion;

static constexpr int64_t kColumnLanes = 16, kLongItemRows = 24;

static SmallVector<unsigned> getLimitedDims(const KernelSummary &summary) {
  return llvm::filter_to_vector(
      llvm::seq<unsigned>(summary.dims.size()),
      [&](unsigned dim) { return summary.dims[dim].isLimited; });
}

Expr fusion::getLongItemsMargin(const KernelSummary &summary) {
  const KernelGraph &graph = summary.graph;
  SmallVector<unsigned> limited = getLimitedDims(summary);
  const Node *search = llvm::find_if(graph.getNodes(), [](const Node &node) {
    return node.kind == Node::Search;
  });
  if (limited.size() < 2 || search == graph.getNodes().end())
    return graph.getContext().getConstant(0);
  return search->rows -
         (graph.getSizes().getShape(search->source)[0] - 1) * kLongItemRows;
}

Tiling fusion::scheduleRagged(const KernelSummary &summary,
                              const Target &target, bool hasShortItems) {
  SmallVector<unsigned> limited = getLimitedDims(summary);
  const DimSummary &inner = summary.dims[summary.inner];
  Tiling tiling(summary);
  tiling.vectorize();
  Shares &columns = tiling[summary.inner], &rows = tiling[limited.back()];
  if (!inner.isLimited && !inner.isSequential) {
    // Folded columns must all be in the tile, or their loop would be outermost.
    int64_t vectors = tiling.countTiles(summary.inner);
    columns.threads =
        std::min(static_cast<int64_t>(llvm::PowerOf2Ceil(vectors)),
                 inner.isFolded ? kThreads : kColumnLanes);
    if (inner.isFolded && inner.isBounded)
      columns.unroll = std::min<int64_t>(tiling.countTiles(summary.inner), 4);
  }
  // One thread takes all of an ordered item, and those are often short.
  if (summary.dims[limited.back()].isSequential && inner.isParallel()) {
    int64_t wanted = getUnroll(summary, tiling);
    columns.threads = std::min(
        roundUpToPowerOfTwo(tiling.countTiles(summary.inner) * columns.threads),
        kThreads / 2);
    unrollParallel(tiling, summary.inner,
                   columns.vector > 2 ? wanted / 2 : wanted, target);
    // Single elements must share the work on their item, whatever the guess.
    if (!inner.isBounded && columns.vector == 1)
      columns.unroll = wanted;
  }
  rows.unroll = getUnroll(summary, tiling);

  auto spread = [&](unsigned dim, int64_t threads) {
    while (tiling.getNumThreads() * 2 <= threads &&
           tiling.countTiles(dim) > 1 && !summary.dims[dim].isSequential)
      tiling[dim].threads *= 2;
  };
  if (limited.size() == 1) {
    spread(limited[0], tiling.countBlocks() < 2 * target.numSMs ? kThreads
                       : inner.isLimited                        ? 8
                                                                : 1);
  } else if (hasShortItems || getLongItemsMargin(summary).getRange().hi < 0) {
    // Threads at different items part ways, and could not fold columns.
    spread(limited.back(), 4);
    if (!inner.isFolded || inner.isLimited)
      spread(limited.front(), kThreads);
    else if (tiling.countBlocks() < target.numSMs)
      spread(limited.back(), kThreads);
  } else {
    spread(limited.back(), kThreads);
  }
  tiling.fill(limited.size() == 1 ? kThreads : 32);
  return tiling;
}
