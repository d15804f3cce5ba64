//===- Block.h - Blocks and clusters ----------------------------*- C++ -*-===//
//
// The threads that share memory and barriers. A launch without clusters has
// clusters of one block.
//
//===----------------------------------------------------------------------===//

#ifndef FUSION_SIMULATOR_MACHINE_BLOCK_H
#define FUSION_SIMULATOR_MACHINE_BLOCK_H

#include "Simulator/Machine/Buffer.h"
#include "Simulator/Machine/MemoryBarrier.h"
#include "Simulator/Machine/Shadow.h"
#include "Simulator/Machine/Warp.h"

namespace fusion::sim {

class Cluster;
struct Access;
using ptx::Extent;

/// One instruction's arrival at a block's barrier.
struct Arrival {
  enum Reduction : uint8_t { None, Count, All, Any };

  unsigned barrier = 0;
  /// How many threads take part, or zero for the whole block.
  unsigned threads = 0;
  bool waits = true;
  /// Whether all threads promise to arrive by this same instruction.
  bool isAligned = true;
  Reduction reduction = None;
  Reg result = {};
  /// The arriving lanes whose predicate is true.
  Mask votes = 0;
};

struct SharedVariable {
  /// The asynchronous reads in flight, and the instruction of the latest.
  struct Readers {
    uint32_t count = 0, pc = 0;
    /// Whether the whole block is known to be fenced from the latest writes.
    bool isFenced = false;
  };

  explicit SharedVariable(const Placement &placement)
      : buffer(placement.name, placement.address, placement.bytes),
        shadow(placement.bytes) {}

  Buffer buffer;
  Shadow shadow;
  /// For each 16 bytes, once there has been such a read.
  std::vector<Readers> readers;
};

class Block {
public:
  static constexpr unsigned kBarriers = 16;

  Block(Launch &launch, Cluster &cluster, unsigned rank);

  /// Makes this the block at `newIndex`, with nothing run yet.
  void start(Extent newIndex);
  bool hasExited() const { return liveThreads == 0; }

  void arrive(Warp &warp, Mask lanes, const Arrival &arrival);
  void noteExit(Warp &warp, Mask lanes);
  /// Checks that this block is running when another accesses its memory, and
  /// remembers the access to check that it finishes before this block does.
  void noteRemoteAccess(Warp &warp, unsigned lane, const Access &access);

  Launch &launch;
  Cluster &cluster;
  const unsigned rank;
  Extent index = {};
  uint64_t linearIndex = 0;
  std::deque<Warp> warps;
  std::deque<SharedVariable> shared;
  std::map<uint32_t, MemoryBarrier> memoryBarriers;
  /// The latest barrier of the whole block.
  Event lastBarrier = 0;
  /// What `setmaxnreg` has given up and not taken, summed over warps.
  unsigned spareRegisters = 0;
  /// What bulk copies add to the clock of reuse distances: see Reuse.h.
  uint32_t granulesCopied = 0;

private:
  struct Barrier {
    struct Waiter {
      Warp *warp;
      Mask lanes;
      Arrival arrival;
    };

    std::vector<Waiter> waiters;
    /// The lanes of each warp that have arrived.
    std::array<Mask, kMaxBlockThreads / kWarpSize> lanes = {};
    unsigned arrived = 0, votes = 0;
    /// The first arrival and its instruction.
    Arrival first;
    uint32_t pc = 0;
    Event event = 0;
    Moment lastArrival;
  };

  struct RemoteAccess {
    Stamp stamp;
    /// How many cluster barriers the thread had arrived at before.
    uint32_t arrivals;
  };

  void checkArrival(const Barrier &barrier, Warp &warp, Mask lanes,
                    const Arrival &arrival) const;
  bool isComplete(const Barrier &barrier) const;
  void release(Barrier &barrier);
  void countPath();
  void checkWarpgroups() const;
  void checkRemoteAccessesEnded(Warp &warp, unsigned lane);

  unsigned liveThreads = 0;
  /// The first thread to exit, and where.
  unsigned exitedThread = 0;
  uint32_t exitPc = 0;
  std::array<Barrier, kBarriers> barriers;
  /// Each remote thread's latest weak access.
  std::map<std::pair<uint32_t, unsigned>, RemoteAccess> remoteAccesses;
};

class Cluster {
public:
  /// How far one warp's lanes are through the cluster barrier.
  struct Progress {
    /// Those that have arrived in the current phase.
    Mask arrived = 0;
    /// Those that have arrived and not yet waited.
    Mask open = 0;
    /// How many phases the warp has waited for.
    uint32_t waits = 0;
  };

  explicit Cluster(Launch &launch);

  void start(uint64_t linearIndex);
  /// Runs until all threads have exited, or else some poll and the rest wait.
  /// Returns whether all have exited.
  bool run();
  /// Fails the launch, describing the threads that wait.
  [[noreturn]] void reportDeadlock(std::string_view reason);

  void arrive(Warp &warp, Mask lanes, bool releases);
  void wait(Warp &warp, Mask lanes);
  /// Ends the barrier's phase if every live thread has arrived.
  void advancePhase();
  Progress &getProgress(const Warp &warp);

  Launch &launch;
  Extent index = {};
  /// Where its warps' timelines start.
  Moment origin;
  std::deque<Block> blocks;

private:
  /// Every warp, in the order in which they take turns.
  std::vector<Warp *> schedule;
  std::vector<Progress> progress;
  uint32_t phase = 0;
  bool hasArrivals = false;
  Event arriving = 0, completed = 0;
  Moment lastArrival, completion;
};

} // namespace fusion::sim

#endif // FUSION_SIMULATOR_MACHINE_BLOCK_H
