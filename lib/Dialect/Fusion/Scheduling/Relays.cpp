//===- Relays.cpp - Schedules for scans that span the grid ----------------===//
//
// A block waits for the totals of those before it while it holds its tile. So
// tiles are as large as registers allow, which keeps the waits few.
//
//===----------------------------------------------------------------------===//

#include "Dialect/Fusion/Scheduling/Proposals.h"

using namespace mlir;
using namespace mlir::fusion;

/// A shorter scan is as soon done by one block.
static constexpr int64_t kMinTiles = 4;
/// Only a guard or a batch gives so high a guess. Other sizes may well be
/// short.
static constexpr int64_t kMinGuess = 1 << 15;
/// Each word that is scanned has waits of its own.
static constexpr int64_t kMaxScannedWords = 2;
/// A tile of columns is so many lanes wide, and each lane holds so many.
static constexpr int64_t kColumnLanes = 16, kMaxColumns = 2;
/// With more words in a thread, too few blocks are resident to hide the waits.
static constexpr int64_t kHeldWords = 24;

SmallVector<Schedule, 0> fusion::scheduleRelays(const KernelSummary &summary,
                                                const Target &target) {
  const KernelGraph &graph = summary.graph;
  BitSet scanned = 0;
  int64_t words = 0;
  for (unsigned id : graph.getFolds()) {
    scanned |= graph[id].running ? toSet(graph[id].over) : 0;
    words += graph[id].running ? countWords(graph[id]) : 0;
  }
  std::optional<unsigned> dim =
      findLongest(summary, /*except=*/~0U, [&](const DimSummary &other) {
        return toSet(other.axes) & scanned;
      });
  if (!dim || words > kMaxScannedWords ||
      (!summary.dims[*dim].isBounded && summary.dims[*dim].extent < kMinGuess))
    return {};
  Tiling tiling(summary);
  tiling.vectorize();
  tiling.realign();
  if (tiling.countBlocks() >=
      kThreads * target.numSMs * (*dim == summary.inner ? 1 : 4))
    return {};
  if (Shares &row = tiling[summary.inner]; *dim != summary.inner) {
    row.vector = row.peel == 1 ? std::min(row.vector, kMaxColumns) : row.vector;
    row.threads = roundUpToPowerOfTwo(tiling.countTiles(summary.inner));
    if (!summary.dims[summary.inner].isFolded)
      row.threads = std::min(row.threads, kColumnLanes);
    if (row.threads > 2 * kColumnLanes)
      return {};
  }
  Shares &along = tiling[*dim];
  // Each line that a thread holds has its own waits.
  if (tiling.countRegisters() > 2 * kMaxColumns * along.vector)
    return {};
  along.threads = std::max<int64_t>(kThreads / tiling.getNumThreads(), 1);
  int64_t more =
      std::max<int64_t>(kHeldWords / words / tiling.countRegisters(), 1);
  (*dim == summary.inner ? along.unroll : along.vector) *= more;
  if (tiling.countTiles(*dim) < kMinTiles)
    return {};
  along.turnsPerPart = 1;
  SmallVector<Schedule, 0> schedules;
  auto add = [&] {
    Schedule &schedule = schedules.emplace_back(tiling.getSchedule());
    llvm::erase_if(schedule.outer, [](const Factor &factor) {
      return factor.binding == Binding::Serial && factor.size == 1;
    });
  };
  add();
  // Longer runs in a thread save exchanges.
  while (along.unroll % 2 == 0 && along.vector < 8 && along.peel == 1) {
    along.unroll /= 2;
    along.vector *= 2;
    add();
  }
  return schedules;
}
