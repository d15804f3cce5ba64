//===- Pointwise.cpp - Tilings for kernels without folds ------------------===//

#include "Dialect/Fusion/Scheduling/Proposals.h"

using namespace mlir;
using namespace mlir::fusion;
using llvm::divideCeilSigned;

Tiling fusion::schedulePointwise(const KernelSummary &summary,
                                 const Target &target, int64_t maxVector) {
  Tiling tiling(summary);
  tiling.vectorize(target.hasVectorAtomics());
  bool isRealigned = tiling.realign();
  if (tiling[summary.inner].vector > maxVector) {
    tiling[summary.inner] = {.vector = maxVector};
    isRealigned = false;
  }
  int64_t unroll = getUnroll(summary, tiling);
  // A row may be shorter than the guess, or than its bound.
  const DimSummary &inner = summary.dims[summary.inner];
  if (summary.isByRows &&
      !summary.graph.getExtent(toSet(inner.axes)).asConstant())
    unroll = std::min<int64_t>(unroll, 2);
  // Rows that are not merged fit tiles badly, unless those are a warp wide.
  if (int64_t warps = divideCeilSigned(tiling.countTiles(summary.inner), 32);
      summary.isByRows && (isRealigned || tiling[summary.inner].peel > 1) &&
      inner.isBounded && warps < 64 * unroll) {
    tiling[summary.inner].threads = 32;
    tiling[summary.inner].unroll =
        divideCeilSigned(warps, divideCeilSigned(warps, unroll));
    tiling.fill(kThreads, /*isInnerLast=*/true);
    return tiling;
  }
  // A thread that searches for its row should take as much of it as it can.
  if (Shares &row = tiling[summary.inner];
      summary.dims.size() > 1 &&
      llvm::any_of(summary.graph.getNodes(), [](const Node &node) {
        return node.kind == Node::Search;
      })) {
    int64_t vectors = tiling.countTiles(summary.inner);
    row.threads = std::min(
        roundUpToPowerOfTwo(vectors),
        std::clamp<int64_t>(roundUpToPowerOfTwo(vectors / unroll), 8, 32));
    row.unroll = std::min(unroll, tiling.countTiles(summary.inner));
  }
  if (summary.isByRows && !inner.isBounded) {
    tiling[summary.inner].threads = kThreads;
    tiling[summary.inner].unroll = unroll;
    return tiling;
  }
  tiling.fill(kThreads);
  unrollParallel(tiling, summary.inner, unroll, target);
  return tiling;
}
