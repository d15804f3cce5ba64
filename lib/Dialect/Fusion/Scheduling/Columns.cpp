//===- Columns.cpp - Tilings for kernels that fold an outer dimension -----===//

#include "Dialect/Fusion/Scheduling/Proposals.h"

using namespace mlir;
using namespace mlir::fusion;

/// A fold this short, such as a pooling window, is one thread's work.
static constexpr int64_t kMaxWindow = 32;
/// One this long may be, if the cost model agrees.
static constexpr int64_t kMaxOwnColumn = 256;

/// A block keeps this much of its columns, so that three share a
/// multiprocessor.
static constexpr int64_t kKeptBytes = 64 << 10, kPortableCluster = 8;

/// Halves the columns of `tiling`. Fails if a row of the tile would have under
/// `least` bytes.
static bool narrow(Tiling &tiling, const KernelSummary &summary,
                   unsigned folded, int64_t least) {
  Shares &row = tiling[summary.inner];
  const Node &lead = summary.graph[summary.largeAccesses[0]];
  if (row.threads % 2 != 0 ||
      row.getTile() * getByteWidth(lead.source.getType()) < 2 * least)
    return false;
  // Threads meet once for each column that they hold, so those go first.
  if (row.vector > 4 && row.peel == 1) {
    row.vector /= 2;
    tiling[folded].unroll *= tiling[folded].vector == 1 ? 2 : 1;
    return true;
  }
  row.threads /= 2;
  tiling[folded].threads *= 2;
  return true;
}

/// Returns `tiling` with columns so few, and a cluster so large, that what is
/// needed again can wait in shared memory.
static std::optional<Tiling> shareColumns(Tiling tiling,
                                          const KernelSummary &summary,
                                          unsigned folded,
                                          const Target &target) {
  int64_t bytes = 0;
  for (unsigned id : summary.largeAccesses)
    if (llvm::popcount(summary.phases[id]) > 1)
      bytes += getByteWidth(summary.graph[id].source.getType());
  auto countBlocks = [&] {
    return roundUpToPowerOfTwo(llvm::divideCeilSigned(
        bytes * tiling.countTiles(folded) * tiling.countRegisters() *
            tiling.getNumThreads(),
        kKeptBytes));
  };
  // Rows of a line cost nothing, and shorter ones less than a larger cluster.
  int64_t most = std::min(target.maxCluster, kPortableCluster);
  for (auto [least, cluster] : {std::pair<int64_t, int64_t>(128, 1),
                                {64, std::min<int64_t>(most, 2)},
                                {32, most}})
    while (countBlocks() > cluster && narrow(tiling, summary, folded, least)) {
    }
  if (bytes == 0 || countBlocks() > most)
    return std::nullopt;
  tiling[folded].cluster = countBlocks();
  return tiling;
}

/// Gives each thread columns of its own, in shorter vectors if that is what it
/// takes to fill the GPU.
static std::optional<Tiling> scanByThreads(Tiling tiling,
                                           const KernelSummary &summary,
                                           unsigned scanned,
                                           const Target &target) {
  int64_t bytes = 0, numLoads = 0;
  for (unsigned id : summary.largeAccesses) {
    if (const Node &load = summary.graph[id]; load.kind == Node::Load) {
      bytes = std::max(bytes, getByteWidth(load.source.getType()));
      ++numLoads;
    }
  }
  // A sector that two rows share would leave the cache between their turns.
  ArrayRef<unsigned> axes = summary.dims[summary.inner].axes;
  if (axes.empty())
    return std::nullopt;
  if (int64_t length =
          bytes * estimate(summary.graph.getExtents()[axes.back()]);
      length < 512 && length % 32 != 0)
    return std::nullopt;
  Shares &row = tiling[summary.inner];
  while (tiling.countBlocks() < 4 * kThreads * target.numSMs &&
         row.vector > 1 && row.vector * bytes > 4 && row.peel == 1)
    row.vector /= 2;
  if (numLoads == 0 || tiling.countBlocks() < kThreads * target.numSMs)
    return std::nullopt;
  tiling[scanned].unroll = std::clamp<int64_t>(
      kUsualWords / (numLoads * tiling.countRegisters()), 2, 16);
  tiling.fill(kThreads / 2);
  return tiling;
}

SmallVector<Tiling> fusion::scheduleColumns(const KernelSummary &summary,
                                            const Target &target) {
  unsigned inner = summary.inner;
  Tiling tiling(summary);
  tiling.vectorize(target.hasVectorAtomics());
  tiling.realign();
  std::optional<unsigned> folded =
      findLongest(summary, inner, [](const DimSummary &dim) {
        return dim.isFolded && !dim.isSequential;
      });
  if (!folded) {
    tiling.fill(tiling.countBlocks() < kThreads * target.numSMs ? 64
                                                                : kThreads);
    return {tiling};
  }

  // Threads that share a scan meet for every element, so one takes a column if
  // there are enough of those, and otherwise some neighbouring rows.
  int64_t numScans =
      llvm::count_if(summary.graph.getNodes(), [&](const Node &node) {
        return node.running &&
               toSet(node.over) & toSet(summary.dims[*folded].axes);
      });
  bool isScanned = numScans > 0;
  if (isScanned && summary.dims[inner].isParallel() && !summary.revisited &&
      summary.dims[*folded].extent > kMaxWindow)
    if (std::optional<Tiling> alone =
            scanByThreads(tiling, summary, *folded, target))
      return {*alone};

  SmallVector<Tiling> tilings;
  // With columns enough, each can be one thread's. That is the first choice for
  // short ones.
  std::optional<Tiling> alone;
  const DimSummary &column = summary.dims[*folded];
  if (summary.dims[inner].isParallel() &&
      column.extent <= (column.isBounded ? kMaxOwnColumn : kMaxWindow) &&
      tiling.countBlocks() >= 4 * kThreads * target.numSMs) {
    alone = tiling;
    alone->fill(kThreads);
    bool fits = column.isBounded &&
                column.extent * tiling.countRegisters() <= 2 * kMaxWords;
    (*alone)[*folded].unroll =
        fits ? column.extent : getUnroll(summary, tiling);
    unrollParallel(*alone, inner, getUnroll(summary, *alone), target);
    if (column.extent <= kMaxWindow)
      tilings.push_back(std::exchange(alone, std::nullopt).value());
  }

  // Each thread reads all the others' totals of the columns that it scans.
  for (Shares &row = tiling[inner]; row.vector > 2 && row.peel == 1 &&
                                    numScans > 1 && numScans * row.vector > 8;)
    row.vector /= 2;
  ArrayRef<unsigned> across = summary.dims[inner].axes;
  bool hasLongRows = !across.empty() &&
                     estimate(summary.graph.getExtents()[across.back()]) >= 16;
  // Lanes first cover 256 bytes of a row; the other threads go down the
  // columns.
  if (!summary.dims[inner].isSequential)
    tiling[inner].threads =
        std::min<int64_t>(roundUpToPowerOfTwo(tiling.countTiles(inner)),
                          tiling[inner].vector > 2 || !hasLongRows ? 16 : 32);
  if (isScanned && summary.dims[*folded].extent > kMaxWindow)
    tiling[*folded].vector = std::clamp<int64_t>(
        kUsualWords / (numScans * tiling.countRegisters()), 1, kLoadsInFlight);
  int64_t unroll = tiling[*folded].vector > 1 ? 1 : getUnroll(summary, tiling);
  // A guess that columns are short saves little if they are few, and may be far
  // off.
  bool mayBeLong =
      !summary.dims[*folded].isBounded && tiling.countBlocks() < target.numSMs;
  while (tiling.getNumThreads() < kThreads &&
         (mayBeLong || tiling.countTiles(*folded) > 2 * unroll))
    tiling[*folded].threads *= 2;
  tiling.fill(kThreads);
  int64_t tiles = tiling.countTiles(*folded);
  bool fits =
      summary.dims[*folded].isBounded && tiles <= 2 * unroll &&
      tiles * tiling.countRegisters() * summary.countLiveWords(*folded) <=
          kMaxWords;
  tiling[*folded].unroll = fits        ? tiles
                           : mayBeLong ? unroll
                                       : std::min(tiles, unroll);
  bool isLooped = tiling.countTiles(*folded) > 1 &&
                  summary.dims[inner].isParallel() &&
                  !summary.largeAccesses.empty();
  if (isLooped && !isScanned && summary.dims[*folded].isBounded &&
      summary.revisited & toSet(summary.dims[*folded].axes))
    if (std::optional<Tiling> shared =
            shareColumns(tiling, summary, *folded, target))
      tilings.push_back(*shared);
  // Blocks cannot share a scan, so there are more only if they are narrower.
  if (isLooped && isScanned) {
    Tiling narrower = tiling;
    while (narrower.countBlocks() < target.numSMs &&
           narrow(narrower, summary, *folded, 32))
      if (2 * narrower.countBlocks() >= target.numSMs)
        tilings.push_back(narrower);
  }
  appendSpread(tilings, tiling, summary, *folded, target);
  if (alone)
    tilings.push_back(*alone);
  return tilings;
}
