//===- BatchInvariant.cpp - Tilings whose folds do not depend on the batch ===//
//
// The order in which a fold combines its elements follows from the shares of
// its dimension. Here those depend on that dimension's extent, and on nothing
// that changes with the number of rows, their alignment or what else is in the
// kernel. So there is no peeling, no cluster, and one vector width.
//
//===----------------------------------------------------------------------===//

#include "Dialect/Fusion/Scheduling/Proposals.h"

using namespace mlir;
using namespace mlir::fusion;

static constexpr int64_t kVector = 4, kUnroll = 8, kMaxThreads = 512,
                         kColumnLanes = 16;
/// A fold is split over the grid if each of this many parts gets several turns.
static constexpr int64_t kParts = 128, kTurnsPerPart = 4;

static int64_t countThreads(int64_t steps, int64_t most) {
  return std::min(static_cast<int64_t>(llvm::PowerOf2Ceil(steps)), most);
}

std::optional<Tiling>
fusion::scheduleBatchInvariant(const KernelSummary &summary, bool maySplit) {
  const KernelGraph &graph = summary.graph;
  BitSet scanned = 0;
  for (unsigned id : graph.getFolds()) {
    BitSet over = toSet(graph[id].over);
    scanned |= graph[id].running ? over : 0;

    // Only one dimension can have the threads that its folds would have alone.
    if (maySplit && over != toSet(graph[graph.getFolds().front()].over))
      return std::nullopt;
    // One fold must not cut the axes of another into two dimensions.
    if (graph.getFolds().size() > 1 &&
        llvm::count_if(summary.dims, [&](const DimSummary &dim) {
          return toSet(dim.axes) & over;
        }) > 1)
      return std::nullopt;
  }

  Tiling tiling(summary);
  const DimSummary &inner = summary.dims[summary.inner];
  // A single row's partial results look like a row, and those of several do
  // not.
  bool hasRows = inner.isFolded && maySplit,
       hasColumns = inner.isParallel() && maySplit;
  if (hasColumns) {
    tiling.vectorize();
    tiling[summary.inner].threads = kColumnLanes;
  }
  for (auto [number, dim] : llvm::enumerate(summary.dims)) {
    if (!dim.isFolded || dim.isSequential || dim.isUnrolled)
      continue;
    Shares &share = tiling[number];
    if (hasRows && number == summary.inner) {
      share.vector = kVector;
      int64_t vectors = tiling.countTiles(number);
      share.threads = std::max(countThreads(vectors, 32),
                               countThreads(vectors / kUnroll, kMaxThreads));
    } else if (hasColumns) {
      share.threads =
          countThreads(dim.extent / kUnroll + 1,
                       std::max<int64_t>(256 / tiling.getNumThreads(), 1));
    }
    if (number == summary.inner || !hasRows)
      share.unroll = std::min(tiling.countTiles(number),
                              hasColumns ? kUnroll / 2 : kUnroll);
    if (maySplit && !(scanned & toSet(dim.axes)) &&
        tiling.countTiles(number) >= kParts * kTurnsPerPart)
      share.parts = kParts;
  }
  tiling.fill(hasColumns ? 32 : 128);
  return tiling;
}
