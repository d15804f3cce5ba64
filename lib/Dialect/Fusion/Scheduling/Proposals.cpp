//===- Proposals.cpp - What the rules that propose schedules share --------===//

#include "Dialect/Fusion/Scheduling/Proposals.h"

using namespace mlir;
using namespace mlir::fusion;
using llvm::divideCeilSigned;

int64_t fusion::getUnroll(const KernelSummary &summary, Tiling tiling) {
  int64_t bytes = 0;
  for (unsigned id : summary.largeAccesses)
    if (const Node &access = summary.graph[id]; access.kind == Node::Load)
      bytes += getByteWidth(access.source.getType()) * tiling.countRegisters();
  int64_t unroll =
      std::min(divideCeilSigned(16 * kLoadsInFlight, bytes > 0 ? bytes : 16),
               2 * kLoadsInFlight);
  // Code grows with every copy of the body.
  int64_t copies =
      llvm::count_if(summary.graph.getNodes(),
                     [&](const Node &node) {
                       return !summary.limited ||
                              node.axes &
                                  toSet(summary.dims[summary.inner].axes);
                     }) *
      tiling.countRegisters();
  return std::clamp<int64_t>(2048 / std::max<int64_t>(copies, 1), 1, unroll);
}

void fusion::unrollParallel(Tiling &tiling, unsigned dim, int64_t most,
                            const Target &target) {
  while (tiling[dim].unroll * 2 <= most && tiling.countTiles(dim) > 1 &&
         tiling.countBlocks() >= 16 * target.numSMs)
    tiling[dim].unroll *= 2;
}

std::optional<unsigned>
fusion::findLongest(const KernelSummary &summary, unsigned except,
                    function_ref<bool(const DimSummary &)> accepts) {
  std::optional<unsigned> longest;
  for (auto [number, dim] : llvm::enumerate(summary.dims))
    if (number != except && !dim.isUnrolled && accepts(dim) &&
        (!longest || dim.extent > summary.dims[*longest].extent))
      longest = number;
  return longest;
}
