//===- Reuse.h - Which accesses a cache could serve -------------*- C++ -*-===//
//
// Warps run one after another here, but side by side on a GPU. So each has a
// clock of the granules that it has touched, a barrier aligns the clocks, and
// the distance between two accesses is the difference for every warp of the
// block. A bulk copy serves them all, and so counts once.
//
//===----------------------------------------------------------------------===//

#ifndef FUSION_SIMULATOR_MACHINE_REUSE_H
#define FUSION_SIMULATOR_MACHINE_REUSE_H

#include "Simulator/Machine/Access.h"
#include "Simulator/Machine/Buffer.h"
#include "Simulator/Machine/Counters.h"

namespace fusion::sim {

/// Who last touched each granule of a global buffer.
class ReuseTracker {
public:
  explicit ReuseTracker(uint64_t bytes)
      : granules((bytes / kGranuleBytes + 2) * sizeof(Granule)) {}

  /// Counts a request, and returns how long it would take to serve.
  Moment track(Warp &warp, Mask lanes, const Row &addresses, Pattern pattern,
               const Access &access, BufferCounters &counters);

private:
  /// The arrays have an element for reading, and one for writing.
  struct Granule {
    /// The block's linear index plus one.
    uint32_t block;
    uint32_t clock;
    /// A bit for each two bytes that the block has used.
    std::array<uint32_t, 2> used;
    /// Whether any block has.
    std::array<bool, 2> isTouched;
    uint8_t warp;
  };
  class Visit;

  LazyBytes granules;
  /// The origin of the last cluster to read, and to write, with its address.
  std::array<std::pair<const void *, uint64_t>, 2> lastCluster = {};
};

void alignReuseClocks(Block &block);

} // namespace fusion::sim

#endif // FUSION_SIMULATOR_MACHINE_REUSE_H
