//===- Rows.cpp - Tilings for kernels that fold their inner dimension -----===//

#include "Dialect/Fusion/Scheduling/Proposals.h"

using namespace mlir;
using namespace mlir::fusion;
using llvm::divideCeilSigned;

/// So many threads fill any GPU.
static constexpr int64_t kManyThreads = 1 << 17;

/// Spreads a row over lanes, warps and a cluster so that it stays in registers.
/// `words` is what one vector of it takes.
static bool holdRow(Shares &row, int64_t vectors, int64_t words,
                    int64_t maxWords, bool isFew, const Target &target) {
  int64_t most = std::max<int64_t>(maxWords / words, 1);
  int64_t usual =
      isFew ? 1 : std::min(most, std::max<int64_t>(kUsualWords / words, 2));
  if (vectors <= 32 * usual) {
    // 48 vectors fill 16 lanes three times, but 32 lanes only one and a half.
    row.threads = std::min<int64_t>(roundUpToPowerOfTwo(vectors), 32);
    for (int64_t lanes : {16, 8})
      if (!isFew && vectors % row.threads != 0 && vectors % lanes == 0 &&
          vectors / lanes <= std::max<int64_t>(most, 3))
        row.threads = lanes;
  } else {
    int64_t warps = divideCeilSigned(vectors, 32 * usual),
            usualWarps = isFew ? 16 : 8;
    if (isFew)
      warps = roundUpToPowerOfTwo(warps);
    if (warps > usualWarps) {
      warps = std::max(
          usualWarps,
          divideCeilSigned(vectors,
                           32 * (isFew ? std::min<int64_t>(most, 2) : most)));
      row.cluster =
          std::min(roundUpToPowerOfTwo(divideCeilSigned(warps, usualWarps)),
                   target.maxCluster);
      warps = std::min<int64_t>(divideCeilSigned(warps, row.cluster), 16);
      // Masked elements cost as many instructions as others, so fit the row
      // closely.
      auto getTile = [&](int64_t count) {
        return llvm::alignTo(divideCeilSigned(vectors, 32 * row.cluster),
                             count);
      };
      for (int64_t more = warps + 1; !isFew && more <= 10; ++more)
        if (getTile(more) * 16 < getTile(warps) * 15)
          warps = more;
    }
    row.threads = 32 * warps;
  }
  row.unroll = divideCeilSigned(vectors, row.threads * row.cluster);
  return row.unroll <= std::max<int64_t>(most, row.threads < 32 ? 3 : 1);
}

/// A short row that is read element by element would cost a shuffle for each.
/// The cache serves loads that skip along it, but such stores would not merge.
static void takeFewerLanes(Shares &row, const KernelSummary &summary) {
  constexpr int64_t kElements = 8;
  int64_t extent = summary.dims[summary.inner].extent;
  if (row.vector > 1 || extent > 8 * kElements ||
      llvm::any_of(summary.graph.getNodes(), [&](const Node &node) {
        return node.kind == Node::Store &&
               node.axes & toSet(summary.dims[summary.inner].axes);
      }))
    return;
  row.threads = roundUpToPowerOfTwo(divideCeilSigned(extent, kElements));
  row.unroll = divideCeilSigned(extent, row.threads);
}

/// Where few parts of `column` repay their partial results, a larger cluster
/// puts more multiprocessors to work on each. A turn then takes more rows.
static void appendWiderClusters(SmallVectorImpl<Tiling> &tilings, Tiling tiling,
                                unsigned inner, unsigned column,
                                const Target &target) {
  Shares &row = tiling[inner], &rows = tiling[column];
  while (rows.parts > 1 && 2 * tiling.countBlocks() <= target.numSMs &&
         2 * row.cluster <= target.maxCluster) {
    if (row.unroll % 2 == 0) {
      row.unroll /= 2;
      rows.unroll *= 2;
    } else if (row.threads % 64 == 0) {
      row.threads /= 2;
      rows.threads *= 2;
    } else {
      return;
    }
    row.cluster *= 2;
    tilings.push_back(tiling);
    if (tiling.getNumThreads() <= kThreads) {
      tilings.push_back(tiling);
      tilings.back()[column].threads *= 2;
    }
  }
}

/// Threads that share a scan meet for each run that they hold, so longer runs
/// may repay accesses that skip.
static void appendScanRuns(SmallVectorImpl<Tiling> &tilings, unsigned inner) {
  for (size_t number = 0, end = tilings.size(); number < end; ++number) {
    Tiling tiling = tilings[number];
    for (Shares &row = tiling[inner];
         row.unroll % 2 == 0 && row.vector < 8 && row.peel == 1;) {
      row.unroll /= 2;
      row.vector *= 2;
      tilings.push_back(tiling);
    }
  }
}

/// Spreads the row thinly, and has each thread go down `column` alone.
static void appendOwnColumns(SmallVectorImpl<Tiling> &tilings, Tiling tiling,
                             const KernelSummary &summary, unsigned column) {
  Shares &row = tiling[summary.inner];
  row = {.vector = row.peel == 1 ? row.vector : 1};
  while (row.vector > 4 &&
         tiling.countBlocks() * tiling.countTiles(summary.inner) < kManyThreads)
    row.vector /= 2;
  int64_t vectors = tiling.countTiles(summary.inner);
  if (vectors > 2 * kThreads)
    return;
  row.threads = vectors <= 32 ? roundUpToPowerOfTwo(vectors)
                              : 32 * divideCeilSigned(vectors, 32);
  tiling[column].unroll = std::clamp<int64_t>(
      kUsualWords / tiling.countRegisters(), 1,
      std::min(2 * kLoadsInFlight, summary.dims[column].extent));
  tiling.fill(kThreads / 2);
  tilings.push_back(tiling);
}

SmallVector<Tiling> fusion::scheduleRows(const KernelSummary &summary,
                                         const Target &target) {
  unsigned inner = summary.inner;
  const DimSummary &row = summary.dims[inner];
  Tiling base(summary);
  base.vectorize(target.hasVectorAtomics());
  base.realign();
  // Folds over the rows too, as in a norm's gradient, accumulate in a loop.
  std::optional<unsigned> column =
      findLongest(summary, inner, [](const DimSummary &dim) {
        return dim.isFolded && !dim.isSequential;
      });
  int64_t numRows = column ? summary.dims[*column].extent * base.countBlocks()
                           : base.countBlocks();
  int64_t live = summary.countLiveWords(inner);
  SmallVector<Tiling> tilings;

  Tiling held = base;
  int64_t words =
      std::max<int64_t>(live + (column ? 1 : 0), 1) * base.countRegisters();
  if (row.isBounded &&
      holdRow(held[inner], base.countTiles(inner), words,
              column ? 3 * kMaxWords / 2 : kMaxWords,
              numRows < target.numSMs && !column, target) &&
      (live > 0 || held[inner].cluster == 1)) {
    if (column) {
      while (held.getNumThreads() * 2 <= kThreads &&
             held.countTiles(*column) > 1)
        held[*column].threads *= 2;
      held.fill(kThreads);
      if (held[inner].unroll == 1 &&
          held.countTiles(*column) > 16 * target.numSMs)
        held[*column].unroll = 2;
      appendSpread(tilings, held, summary, *column, target);
      appendWiderClusters(tilings, tilings.front(), inner, *column, target);
    } else {
      if (numRows >= kThreads * target.numSMs)
        takeFewerLanes(held[inner], summary);
      held.fill(kThreads / 2);
      if (std::optional<unsigned> rows =
              findLongest(summary, inner, [](const DimSummary &dim) {
                return !dim.isSequential;
              }))
        unrollParallel(held, *rows,
                       std::min(getUnroll(summary, held),
                                kUsualWords / (words * held[inner].unroll)),
                       target);
      tilings.push_back(held);
    }
  }

  // A row that is needed again may be kept in shared memory. That leaves room
  // for few blocks, so they must be large.
  Tiling streamed = base;
  streamed[inner].threads = std::clamp<int64_t>(
      roundUpToPowerOfTwo(base.countTiles(inner) / kLoadsInFlight), 32,
      live > 0 && row.isBounded && base.countRegisters() * live <= 8
          ? 2 * kThreads
          : kThreads);
  streamed[inner].unroll = getUnroll(summary, streamed);
  appendSpread(tilings, streamed, summary, inner, target);
  if (llvm::any_of(summary.graph.getNodes(), std::mem_fn(&Node::running)))
    appendScanRuns(tilings, inner);
  if (column && row.isBounded)
    appendOwnColumns(tilings, base, summary, *column);
  return tilings;
}
