//===- Spread.cpp - Spreading a long fold over more blocks ----------------===//

#include "Dialect/Fusion/Scheduling/Proposals.h"

using namespace mlir;
using namespace mlir::fusion;
using llvm::divideCeilSigned;

/// A block must read this many rows for each row of partial results it writes,
/// and this many bytes for each byte.
static constexpr int64_t kRowsPerPart = 48, kBytesPerPartial = 24;
/// A part takes all its turns however few rows there are, even if they read
/// little.
static constexpr int64_t kMaxRowsPerPart = 1024;

/// A fixed number of parts bounds the work of adding them up. But a part with
/// no rows still writes its columns, so wide ones are as many as the rows need.
static constexpr int64_t kMaxIdleColumns = 512;

/// A shorter fold has few parts, however they are counted.
static constexpr int64_t kMinOpenEnded = 1 << 14;

/// Returns how much of the folded `dim` makes a part worth its partial results.
static int64_t countRowsPerPart(const KernelSummary &summary, unsigned dim) {
  const KernelGraph &graph = summary.graph;
  double read = 0, written = 0;
  for (unsigned id : summary.largeAccesses)
    if (graph[id].kind == Node::Load)
      read += summary.countElements(graph[id]) *
              static_cast<double>(getByteWidth(graph[id].source.getType()));
  for (unsigned id : graph.getFolds())
    if (graph[id].stage != FoldStage::Registers &&
        toSet(graph[id].over) & toSet(summary.dims[dim].axes))
      written += summary.countElements(graph[id]) * 4 *
                 static_cast<double>(countWords(graph[id]));
  auto extent = static_cast<double>(summary.dims[dim].extent);
  double share =
      read > 0 ? std::min(kBytesPerPartial * written / read, 1.0) : 0;
  return std::clamp<int64_t>(std::llround(share * extent), kRowsPerPart,
                             kMaxRowsPerPart);
}

/// Whether no part would repeat a large load that lacks `dim`.
static bool dividesLoads(const KernelSummary &summary, const DimSummary &dim) {
  return llvm::all_of(summary.largeAccesses, [&](unsigned id) {
    const Node &access = summary.graph[id];
    return access.kind == Node::Store || access.axes & toSet(dim.axes) ||
           summary.countElements(access) < static_cast<double>(dim.extent);
  });
}

/// Returns into how many parts, of at most `most`, to split `tiles` of a known
/// length, when each part is `blocks` blocks.
static int64_t countParts(int64_t tiles, int64_t minTurns, int64_t blocks,
                          int64_t most, bool hasWideResults,
                          const Target &target) {
  // Idle multiprocessors cost more than twice the partial results do.
  if (tiles / minTurns * blocks < target.numSMs / 2)
    minTurns = std::max<int64_t>(minTurns / 2, 2);
  // Blocks that run for the whole kernel should share the GPU evenly. If they
  // cannot fill it and their results are wide, take the fewest that need no
  // more turns.
  int64_t wanted = std::min(most, tiles / minTurns) * blocks;
  if (wanted > target.numSMs)
    wanted -= wanted % target.numSMs;
  else if (wanted > 0 && hasWideResults)
    wanted = blocks *
             divideCeilSigned(tiles, divideCeilSigned(tiles, wanted / blocks));
  return std::max<int64_t>(wanted / blocks, 2);
}

/// Whether a dimension of unknown length is best cut into a fixed number of
/// parts, and not into parts of a fixed length.
static bool suitsFixedParts(Tiling tiling, const KernelSummary &summary,
                            unsigned dim) {
  return dim == summary.inner
             ? tiling.countBlocks() == 1
             : summary.dims[summary.inner].isBounded &&
                   tiling[summary.inner].getTile() <= kMaxIdleColumns;
}

void fusion::appendSpread(SmallVectorImpl<Tiling> &tilings, Tiling tiling,
                          const KernelSummary &summary, unsigned dim,
                          const Target &target) {
  const DimSummary &folded = summary.dims[dim];
  int64_t blocks = tiling.countBlocks(), tiles = tiling.countTiles(dim);
  int64_t rows = countRowsPerPart(summary, dim);
  int64_t minTurns =
      std::max<int64_t>(divideCeilSigned(rows, tiling[dim].getTile()), 2);
  if (!dividesLoads(summary, folded) || blocks >= 2 * target.numSMs ||
      (folded.isBounded && tiles < 2 * minTurns))
    return tilings.push_back(tiling);

  // More blocks than can be resident would only add partial results.
  bool isHeavy =
      summary.countLiveWords(summary.inner) * tiling[summary.inner].vector >=
      kUsualWords;
  int64_t most = divideCeilSigned((isHeavy ? 2 : 4) * target.numSMs, blocks);
  Shares &split = tilings.emplace_back(tiling)[dim];
  // Parts of a fixed length suit any number of blocks.
  if (folded.isBounded &&
      llvm::all_of(summary.dims, [&](const DimSummary &other) {
        return other.isBounded || !other.isParallel() ||
               folded.extent < kMinOpenEnded;
      }))
    split.parts =
        countParts(tiles, minTurns, blocks, most, rows > kRowsPerPart, target);
  else if (!folded.isBounded && suitsFixedParts(tiling, summary, dim))
    split.parts = most;
  else
    split.turnsPerPart = std::max<int64_t>(minTurns, 8);

  // Eight blocks for each tile of columns are too few for any number of rows.
  if (folded.isBounded || dim == summary.inner)
    tilings.emplace_back(tiling)[dim].cluster =
        std::min({static_cast<int64_t>(
                      llvm::bit_floor<uint64_t>(std::min(most, tiles / 4) | 1)),
                  target.maxCluster, int64_t{8}});
  tilings.push_back(tiling);
}
