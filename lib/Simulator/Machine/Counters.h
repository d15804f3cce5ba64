//===- Counters.h - What a launch did ---------------------------*- C++ -*-===//
//
// The raw counts behind the report.
//
//===----------------------------------------------------------------------===//

#ifndef FUSION_SIMULATOR_MACHINE_COUNTERS_H
#define FUSION_SIMULATOR_MACHINE_COUNTERS_H

#include "Simulator/Machine/Timeline.h"

namespace fusion::sim {

constexpr unsigned kSectorBytes = 32;
/// What one pass through the banks of shared memory moves.
constexpr unsigned kWavefrontBytes = 128;
/// What moves between L2 and DRAM.
constexpr unsigned kGranuleBytes = 64;

/// Where in a buffer the blocks went.
struct Coverage {
  /// Sums over blocks: the granules and sectors that each touched, and the
  /// bytes of them that it used.
  uint64_t granules = 0, sectors = 0, usedBytes = 0;
  /// The granules that any block touched, and those that the first cluster did.
  uint64_t distinct = 0, firstGranules = 0;
  /// The clusters that came, and those that came to the place in the buffer
  /// that they have in the grid.
  uint64_t clusters = 0, clustersInPlace = 0;
};

/// The reads or the writes of one buffer.
struct Traffic {
  uint64_t sectors = 0;
  /// The bytes that threads asked for, by the logarithm of bytes per thread.
  std::array<uint64_t, 6> bytesByWidth = {};
  Coverage coverage;
};

/// Returns by blocks to what they had touched, at about one distance.
struct Revisits {
  /// The sum, over `readGranules` and `writtenGranules`, of the bytes that the
  /// block touched in between.
  double distances = 0;
  uint64_t readGranules = 0, writtenGranules = 0;
  /// Those that the block had read, and L1 may still hold.
  uint64_t readSectors = 0;
};

/// What scouts read of a buffer: see Scouts.h.
struct Sharing {
  Coverage coverage;
  /// The granules that those after the first wave read, and the ones among them
  /// that another block had read, by how many clusters earlier it was.
  uint64_t granules = 0;
  std::map<uint32_t, uint64_t> byLag;
};

struct BufferCounters {
  uint64_t address = 0, size = 0;
  Traffic read, written;
  /// Updates of one sector by atomics, of which each takes a turn in L2.
  uint64_t atomicPasses = 0;
  /// By the logarithm of the distance.
  std::vector<Revisits> revisits = {};
  Sharing sharing = {};
};

/// The longest chain of dependent steps in each block.
struct Paths {
  Moment longest, last;
  /// Sums over blocks of their moments' parts.
  uint64_t cycles = 0, trips = 0, tensor = 0;
  uint64_t barriers = 0;
  /// The warps that ran a `wgmma`, and how often they waited for one.
  uint64_t multipliers = 0, multiplyWaits = 0;
  /// Sums over blocks: the instructions of the warp that a typical instruction
  /// is in, and how many such warps would issue all. An idle warp adds nothing.
  double warpIssue = 0, busyWarps = 0;
};

/// Warp instructions as ptxas would make them: see Cost.
struct MachineInstructions {
  /// An instruction whose guard is always false only issues.
  void add(const Cost &cost, uint64_t warps, uint64_t threads) {
    issue += cost.issue * warps;
    codeSize += cost.issue;
    warps = std::min(warps, threads);
    alu += cost.alu * warps;
    mufu += cost.mufu * warps;
    f64 += cost.f64 * warps;
    shuffles += cost.shuffles * warps;
  }

  uint64_t issue = 0, alu = 0, mufu = 0, f64 = 0, shuffles = 0;
  /// How many there are in the code that ran, each counted once.
  uint64_t codeSize = 0;
};

struct Counters {
  struct Issued {
    uint64_t warps = 0, threads = 0;
  };

  /// Leaves out the simulator's own steps.
  Issued getTotal() const {
    Issued total;
    for (unsigned kind = 0; kind < unsigned(InstructionClass::Internal);
         ++kind) {
      total.warps += instructions[kind].warps;
      total.threads += instructions[kind].threads;
    }
    return total;
  }

  std::vector<BufferCounters> buffers;
  /// How many warp instructions each PTX line issued.
  std::map<unsigned, uint64_t> warpsByLine;
  std::array<Issued, kInstructionClasses> instructions = {};
  uint64_t sharedRequests = 0;
  /// Passes through the banks, and how many of them conflicts caused.
  uint64_t sharedWavefronts = 0, bankConflicts = 0;
  /// How often a warp needed a global load's result, the bytes that it had
  /// asked for since the previous time in total, and the most at one time.
  uint64_t loadWaits = 0, bytesAwaited = 0, peakBytesAwaited = 0;
  /// Two for each product that a tensor core adds, of any type.
  uint64_t tensorFlops = 0;
  uint64_t blocksRun = 0, clustersRun = 0;

  // What only the time estimate needs.

  MachineInstructions machine;
  Paths paths;
  /// The 16-bit operations that would take as long as those of `mma.sync`, and
  /// of `wgmma`.
  uint64_t mmaWork = 0, wgmmaWork = 0;
  /// How many clusters ran as scouts.
  uint64_t scouts = 0;
  /// Cycles of L1 that global and local accesses take.
  uint64_t l1Passes = 0;
  /// Sectors that blocks read past L1, having touched them before.
  uint64_t uncachedSectors = 0;
};

} // namespace fusion::sim

#endif // FUSION_SIMULATOR_MACHINE_COUNTERS_H
