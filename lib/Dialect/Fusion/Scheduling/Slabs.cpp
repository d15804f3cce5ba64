//===- Slabs.cpp - Schedules for short rows that move as one run ----------===//

#include "Dialect/Fusion/Scheduling/Proposals.h"
#include "Dialect/Fusion/Scheduling/Requests.h"
#include "Support/Banks.h"

using namespace mlir;
using namespace mlir::fusion;
using llvm::divideCeilSigned;

/// A longer row is peeled instead.
static constexpr int64_t kMaxSlabRow = 1536;

/// Returns `layout` with the rows of neighbouring lanes `spacing` apart, or
/// nothing if its warps and registers have too few rows to go between them.
static std::optional<Factors> spaceRows(Factors layout, int64_t spacing) {
  auto find = [&](Binding binding) {
    return llvm::find_if(layout, [&](const Factor &factor) {
      return factor.binding == binding && factor.dim == 0;
    });
  };
  for (Binding binding : {Binding::Warps, Binding::Registers}) {
    Factor *above = find(binding), *lanes = find(Binding::Lanes);
    if (above == layout.end() || lanes == layout.end() || spacing == 1)
      continue;
    int64_t size = std::min(above->size, spacing);
    above->size /= size;
    spacing /= size;
    layout.insert(lanes + 1, {binding, 0, size});
  }
  llvm::erase_if(layout, [](const Factor &factor) { return factor.size == 1; });
  return spacing == 1 ? std::optional(layout) : std::nullopt;
}

/// Returns the passes through the banks that an element of each slab needs,
/// whether or not the row starts on a word.
static int64_t countPasses(const KernelSummary &summary,
                           ArrayRef<Factor> layout, int64_t vector) {
  int64_t passes = 0;
  for (unsigned id : summary.largeAccesses) {
    int64_t bytes = getByteWidth(summary.graph[id].source.getType());
    for (int64_t start : {int64_t{0}, vector})
      passes +=
          countBankPasses(layout, 2, vector * bytes, [&](ArrayRef<int64_t> at) {
            return (at[0] * summary.dims[1].extent + at[1] + start) * bytes;
          });
  }
  return passes;
}

/// The rows of a slab cannot be padded, but a warp can take rows that start in
/// different banks. That may need twice the rows in a thread.
static Schedule avoidConflicts(const KernelSummary &summary, Tiling tiling) {
  Schedule best = tiling.getSchedule();
  if (!llvm::isPowerOf2_64(tiling[1].vector))
    return best;
  int64_t fewest = countPasses(summary, best.layouts[0], tiling[1].vector);
  for (int64_t spacing = 2; spacing <= 32; spacing *= 2) {
    if (!spaceRows(tiling.getLayout(1), spacing))
      tiling[0].unroll *= 2;
    std::optional<Factors> layout = spaceRows(tiling.getLayout(1), spacing);
    if (!layout || tiling.countRegisters() *
                           std::max<int64_t>(summary.countLiveWords(1), 2) >
                       kMaxWords)
      break;
    if (int64_t passes = countPasses(summary, *layout, tiling[1].vector);
        passes < fewest) {
      fewest = passes;
      best = tiling.getSchedule();
      best.layouts[0] = *layout;
    }
  }
  return best;
}

std::optional<Candidate> fusion::scheduleSlabs(const KernelSummary &summary) {
  const DimSummary &row = summary.dims[summary.inner];
  if (summary.dims.size() != 2 || summary.inner != 1 ||
      summary.dims[0].isFolded || summary.dims[0].isSequential ||
      !row.isBounded || row.extent > kMaxSlabRow ||
      summary.largeAccesses.empty())
    return std::nullopt;
  Tiling tiling(summary);
  tiling.vectorize();
  auto [narrowest, widest] = std::ranges::minmax(
      llvm::map_to_vector(summary.largeAccesses, [&](unsigned id) {
        return getByteWidth(summary.graph[id].source.getType());
      }));
  if ((tiling[1].vector * widest >= 16 && tiling[1].peel == 1) ||
      tiling.countTiles(0) < kThreads)
    return std::nullopt;
  // A slab's vectors are only as wide as its tensor's alignment.
  if (llvm::any_of(summary.largeAccesses,
                   [&](unsigned id) {
                     return summary.graph.getSizes().getAlignment(
                                summary.graph[id].source) < 16;
                   }) &&
      Tiling(tiling).realign())
    return std::nullopt;

  // A thread takes about 16 elements, and a tile is whole sectors of any row
  // length.
  if (tiling[1].peel > 1)
    tiling[1] = {};
  tiling[1].threads = std::min<int64_t>(
      roundUpToPowerOfTwo(divideCeilSigned(row.extent, 16)), 32);
  tiling[1].unroll = tiling.countTiles(1);
  // Threads that share a scan meet once for each run that they hold. An odd run
  // keeps them in different banks.
  if (llvm::any_of(summary.graph.getNodes(), std::mem_fn(&Node::running))) {
    int64_t threads = tiling[1].threads;
    while (threads * 16 < row.extent)
      threads *= 2;
    tiling[1] = {.vector = divideCeilSigned(row.extent, threads) | 1,
                 .threads = threads};
  }
  tiling[0].threads = kThreads / tiling[1].threads;
  // A long slab need only be whole vectors, since its ends matter less.
  while (tiling[0].getTile() * narrowest < (row.extent > 512 ? 16 : 32) ||
         tiling.countRegisters() < 12)
    tiling[0].unroll *= 2;
  if (tiling.countRegisters() * summary.countLiveWords(1) > kMaxWords)
    return std::nullopt;
  Candidate candidate{summary.graph, avoidConflicts(summary, tiling), {}};
  Placement placement(summary.graph, candidate.schedule);
  for (unsigned id : summary.largeAccesses) {
    if (!placement.getSlab(summary.graph[id]))
      return std::nullopt;
    candidate.graph.edit(id).slab = true;
  }
  return candidate;
}

std::optional<Candidate> fusion::withSlabs(const KernelSummary &summary,
                                           Candidate candidate) {
  Placement placement(summary.graph, candidate.schedule);
  bool isChanged = false;
  for (unsigned id : summary.largeAccesses) {
    Node &access = candidate.graph.edit(id);
    int64_t bytes = getByteWidth(access.source.getType());
    if (access.slab || access.kept || !access.over.empty() || access.combiner ||
        findRowLookup(summary.graph, access) ||
        summary.graph.getSizes().getAlignment(access.source) < 16 ||
        describeRequest(summary, placement, access).waste < 1.5)
      continue;
    std::optional<Slab> slab = placement.getSlab(access);
    access.slab = slab && slab->start.getKnownDivisor() * bytes % 16 == 0;
    isChanged |= access.slab;
  }
  return isChanged ? std::optional(candidate) : std::nullopt;
}
