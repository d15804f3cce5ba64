//===- Demand.h - What a launch asks of the device --------------*- C++ -*-===//
//
// All that the time estimate needs of a launch, for the whole grid even if only
// a sample ran. It does not depend on the timing constants.
//
//===----------------------------------------------------------------------===//

#ifndef FUSION_SIMULATOR_TIMING_DEMAND_H
#define FUSION_SIMULATOR_TIMING_DEMAND_H

#include "Simulator/Machine/Counters.h"
#include "Simulator/Report/Assembler.h"
#include "Simulator/Support/Words.h"

namespace fusion::sim {

/// How a grid lies on the device.
struct Residency {
  uint64_t blocks;
  unsigned clusterSize, blockWarps;
  /// The most that fit.
  unsigned blocksPerSM;
  uint64_t sharedBytes;
};

struct Demand {
  static Demand count(const Counters &counters, const DeviceProfile &device,
                      const Residency &residency, const Resources &resources);
  /// Reads what `toString` wrote.
  static Demand parse(std::string_view text);
  std::string toString() const;

  const DeviceProfile *device = nullptr;
  double blocks = 1;
  /// The SMs that its clusters can use, and the blocks that each holds.
  double multiprocessors = 1;
  double blocksPerSM = 1;
  /// Bytes.
  double dramRead = 0;
  double dramWritten = 0;
  double l2Read = 0;
  double l2Written = 0;
  /// Updates of a sector: all, and those that one sector must take in turn.
  double atomics = 0;
  double atomicDepth = 0;
  /// Cycles of one SM that each of its units would need for the whole grid.
  double issue = 0;
  double mufu = 0;
  double shared = 0;
  /// The same for tensor cores at their nominal rate: all their work, and the
  /// part that `mma.sync` asks for on a device that has wider instructions.
  double tensor = 0;
  double narrowTensor = 0;
  /// The mean block's longest chain: its cycles in the SM, and its trips.
  double pathCycles = 0;
  double pathTrips = 0;
  /// The part of those cycles in which a typical busy warp issues, or its
  /// tensor core works, if that is more.
  double warpIssue = 0;
  /// By how much the longest block's chain, and the last block's, exceed it.
  double longestCycles = 0;
  double lastCycles = 0;
  /// How many parts of a block drift apart, and so hide each other's waits.
  double parts = 1;
};

/// Sets the bytes that pass L1 and L2, given the rest of `demand`.
void countCacheMisses(const Counters &counters, double l1BytesPerBlock,
                      Demand &demand);

} // namespace fusion::sim

#endif // FUSION_SIMULATOR_TIMING_DEMAND_H
