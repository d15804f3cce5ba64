//===- FoldedTranspose.cpp - Schedules that both fold and change layout ---===//
//
// A block takes as many rows as fill a sector of the tensors that run across
// them. Values are computed along the rows, and the crossing accesses move in a
// second layout, through shared memory.
//
//===----------------------------------------------------------------------===//

#include "Dialect/Fusion/Scheduling/Proposals.h"

using namespace mlir;
using namespace mlir::fusion;

static constexpr int64_t kSectorBytes = 32, kMaxWarps = 16;
/// The elements that a thread takes in each turn of a loop.
static constexpr int64_t kStreamedElements = 32;

namespace {
/// The two dimensions that large accesses run along.
struct Crossing {
  unsigned row, across;
  /// The accesses that run across the rows, and the bytes of their narrowest
  /// element.
  SmallVector<unsigned> accesses;
  int64_t bytes;
};
} // namespace

static std::optional<Crossing> findCrossing(const KernelSummary &summary) {
  std::map<unsigned, SmallVector<unsigned>> byDim;
  for (unsigned id : summary.largeAccesses)
    for (auto [number, dim] : llvm::enumerate(summary.dims))
      if (!dim.axes.empty() &&
          summary.getUnitAxis(summary.graph[id]) == dim.axes.back())
        byDim[number].push_back(id);
  if (byDim.size() != 2)
    return std::nullopt;
  unsigned row = byDim.begin()->first, across = byDim.rbegin()->first;
  if (!summary.dims[row].isFolded)
    std::swap(row, across);
  const DimSummary &folded = summary.dims[row], &other = summary.dims[across];
  if (!folded.isFolded || folded.isSequential || folded.isUnrolled ||
      !other.isParallel() || other.isUnrolled)
    return std::nullopt;
  Crossing crossing{row, across, {}, kSectorBytes};
  for (unsigned id : byDim[across]) {
    const Node &access = summary.graph[id];
    if (!(access.axes & toSet(folded.axes)))
      continue;
    crossing.accesses.push_back(id);
    crossing.bytes =
        std::min(crossing.bytes, getByteWidth(access.source.getType()));
  }
  return crossing.accesses.empty() ? std::nullopt : std::optional(crossing);
}

/// Returns the widest vector along `dim`, with no peel.
static int64_t getVector(KernelSummary summary, unsigned dim) {
  summary.inner = dim;
  Tiling trial(summary);
  trial.vectorize();
  return trial[dim].peel == 1 ? trial[dim].vector : 1;
}

/// Adds to `tiling` the layout with the same tile that runs across the rows.
static std::optional<Candidate> addCrossingLayout(const KernelSummary &summary,
                                                  const Crossing &crossing,
                                                  Tiling tiling) {
  Candidate candidate{summary.graph, tiling.getSchedule(), {}};
  int64_t threads = tiling.getNumThreads();
  Shares &row = tiling[crossing.row], &across = tiling[crossing.across];
  int64_t length = row.getTile(), rows = across.getTile();
  int64_t vector = std::min(getVector(summary, crossing.across), rows);
  while (vector > 1 && length % (threads * vector / rows) != 0)
    vector /= 2;
  across = {.vector = vector, .threads = rows / vector};
  row = {.threads = threads / across.threads};
  if (length % row.threads != 0)
    return std::nullopt;
  row.unroll = length / row.threads;
  candidate.schedule.layouts.push_back(tiling.getLayout(crossing.across));
  for (unsigned id : crossing.accesses)
    candidate.graph.edit(id).layout = 1;
  return candidate;
}

/// Makes the axis along which a large access runs the last of its parallel
/// dimension, unless another runs along that one.
static void turnToAccesses(KernelSummary &summary) {
  BitSet units = 0;
  for (unsigned id : summary.largeAccesses)
    if (std::optional<unsigned> unit = summary.getUnitAxis(summary.graph[id]))
      units |= bit(*unit);
  for (DimSummary &dim : summary.dims)
    if (dim.isParallel() && llvm::has_single_bit(units & toSet(dim.axes))) {
      auto unit =
          static_cast<unsigned>(llvm::countr_zero(units & toSet(dim.axes)));
      llvm::erase(dim.axes, unit);
      dim.axes.push_back(unit);
    }
}

std::optional<Candidate>
fusion::scheduleFoldedTranspose(const KernelSummary &original) {
  KernelSummary summary = original;
  turnToAccesses(summary);
  std::optional<Crossing> crossing = findCrossing(summary);
  if (!crossing)
    return std::nullopt;
  KernelSummary byRows = summary;
  byRows.inner = crossing->row;
  Tiling tiling(byRows);
  Shares &row = tiling[crossing->row], &across = tiling[crossing->across];
  row.vector = getVector(summary, crossing->row);
  row.threads = std::clamp<int64_t>(static_cast<int64_t>(llvm::PowerOf2Ceil(
                                        tiling.countTiles(crossing->row))),
                                    8, 32);
  // Neighbouring rows in one thread make whole words of shared memory.
  int64_t rows = kSectorBytes / crossing->bytes;
  int64_t needed = tiling.countTiles(crossing->row);
  int64_t words = needed * row.vector *
                  std::max<int64_t>(summary.countLiveWords(crossing->row), 1);
  across.vector = std::max<int64_t>(4 / crossing->bytes, 1);
  while (across.vector > 1 && across.vector * words > kMaxWords &&
         rows / across.vector < kMaxWarps)
    across.vector /= 2;
  across.threads = rows / across.vector;
  bool fits = summary.dims[crossing->row].isBounded &&
              across.vector * words <= kMaxWords;
  row.unroll =
      fits ? needed
           : std::clamp<int64_t>(
                 kStreamedElements / (row.vector * across.vector), 1, needed);
  return addCrossingLayout(byRows, *crossing, tiling);
}
