//===- Warp.h - Thirty-two threads ------------------------------*- C++ -*-===//
//
// A warp runs each instruction for all of its converged lanes at once. Lanes
// that diverge form paths, which merge again when they reach the same
// instruction.
//
//===----------------------------------------------------------------------===//

#ifndef FUSION_SIMULATOR_MACHINE_WARP_H
#define FUSION_SIMULATOR_MACHINE_WARP_H

#include "Simulator/Machine/BulkQueue.h"
#include "Simulator/Machine/MultiplyQueue.h"
#include "Simulator/Machine/Ordering.h"
#include "Simulator/Machine/Timeline.h"
#include "Simulator/Support/Failure.h"

#include <algorithm>
#include <deque>
#include <functional>
#include <utility>

namespace fusion::sim {

class Block;
class Launch;

/// Why a path cannot run.
enum class Wait : uint8_t {
  None,
  /// For other lanes to reach the same warp-level instruction.
  Collective,
  /// For other lanes to reach any `bar.warp.sync`.
  WarpBarrier,
  BlockBarrier,
  ClusterBarrier,
  /// For other warps to give up registers.
  Registers,
  /// In a loop that reads the same flags again, until others have had a turn.
  Polling,
};

struct Path {
  uint32_t pc;
  Mask lanes;
  Wait wait = Wait::None;
};

/// Events by the scope within which they may be acquired.
using ScopedEvents = std::array<Event, 4>;

/// What one thread has synchronized with.
struct ThreadOrder {
  /// Everything that is ordered before the thread.
  Event known = 0;
  /// What its last fences released, which a later strong write passes on.
  ScopedEvents released = {};
  /// What its strong reads saw released, which a later fence acquires.
  ScopedEvents observed = {};
  /// What it knew when it last released to the cluster barrier.
  std::optional<Event> knownAtArrival;
};

/// An asynchronous copy that some lanes have started.
struct PendingCopy {
  Mask lanes;
  /// How many groups each lane had committed before.
  std::array<uint32_t, kWarpSize> group;
  std::function<void(Warp &, Mask)> complete;
  Moment arrival;
};

/// A `fence.proxy.async`, with an event for all that came before it.
struct ProxyFence {
  Event event;
  Mask lanes;
};

class Warp {
public:
  Warp(Block &block, unsigned index);

  /// Puts the warp at the kernel's start, in whichever block `block` now is.
  void start();
  /// Runs until every lane has exited or waits. Returns whether any ran.
  bool run();

  Row &operator[](Reg reg) { return rows[uint32_t(reg)]; }
  unsigned getThread(unsigned lane) const { return index * kWarpSize + lane; }
  std::byte *getLocalMemory(unsigned lane);
  Mask getTrueLanes(Reg predicate);
  /// Returns the member mask with which `lane` last gathered.
  Mask getAwaitedLanes(unsigned lane) const { return awaitedLanes[lane]; }
  const std::vector<Path> &getPaths() const { return paths; }

  // Control flow. `lanes` are among those that execute the current instruction.

  void jump(Mask lanes, uint32_t target);
  void exit(Mask lanes);
  /// Stops `lanes` at the current instruction.
  void suspend(Mask lanes, Wait reason);
  /// Lets those of `lanes` that wait for `reason` go on to the next
  /// instruction.
  void resume(Mask lanes, Wait reason);
  /// Lets every path that waits for `reason` execute its instruction again.
  void retry(Wait reason);
  /// Makes each of `lanes` wait for the live lanes in its `members`. Returns
  /// the lanes, of this path or others, that can now execute together.
  Mask gather(Mask lanes, const Row &members, Wait reason);

  /// Notes an access, so that a loop which only polls can be recognized.
  void noteAccess(uint64_t address, bool isPoll) {
    accessHash = accessHash * 31 + address + 1;
    hasPolled |= isPoll;
  }
  /// These surround a wait that may fail. How often it does so here depends on
  /// the order of warps, so a try that follows at once takes its place in time.
  void beginTry();
  void noteFailedTry() { lastTry.failedAt = instructionsRun; }
  /// Notes that `bytes` are on their way from global memory to `results`.
  void noteLoad(const std::vector<Reg> &results, uint64_t bytes);
  /// Notes that the warp needs the loads it has issued.
  void awaitLoads();
  /// Notes something that the other warps of its warpgroup must do too.
  void noteWarpgroupStep(uint64_t step) {
    warpgroupSteps = scramble(warpgroupSteps + step + 1);
  }

  /// Fails the launch, blaming `lane` at the current instruction.
  template <typename... Parts>
  [[noreturn, gnu::cold, gnu::noinline]] void
  fault(unsigned lane, CUresult code, const Parts &...parts) const {
    fail(code, concat(parts...), describe(lane));
  }

  Block &block;
  Launch &launch;
  const unsigned index;
  /// The instruction being executed.
  uint32_t pc = 0;
  /// The lanes that exist and have not exited.
  Mask live = 0;
  /// The lanes of a dependent launch that have yet to wait for the grid before.
  Mask aheadOfPreviousGrid = 0;
  uint64_t instructionsRun = 0;
  std::array<ThreadOrder, kWarpSize> order;
  std::array<uint32_t, kWarpSize> copyGroups;
  std::deque<PendingCopy> pendingCopies;
  /// By lane, for those that have used one.
  std::map<unsigned, BulkQueue> bulkStores;
  std::vector<ProxyFence> proxyFences;
  MultiplyQueue multiplies;
  /// A hash of the steps noted.
  uint64_t warpgroupSteps = 0;
  /// How many each thread has, or zero if the kernel does not say.
  unsigned registers = 0;
  Timeline timeline;
  /// The clock of reuse distances: see Reuse.h.
  uint32_t granulesTouched = 0;

private:
  bool selectPath();
  void runPath();
  bool isSpinning();
  std::string describe(unsigned lane) const;

  std::vector<Row> rows;
  std::vector<std::byte> localMemory;

  /// The running path, and the rank at which another path takes over.
  Mask active = 0;
  uint32_t nextPc = 0, rankLimit = 0;
  /// Every other path.
  std::vector<Path> paths;
  std::array<Mask, kWarpSize> awaitedLanes;

  uint64_t accessHash = 0, previousAccessHash = 0;
  bool hasPolled = false;
  struct Try {
    uint32_t pc = 0;
    /// What `instructionsRun` was, or zero if it passed.
    uint64_t failedAt = 0;
    Timeline::Mark mark;
  } lastTry;

  /// For each row, the batch of loads that last wrote it.
  std::vector<uint32_t> loadBatches;
  uint32_t loadBatch = 1;
  uint64_t bytesInFlight = 0;
};

} // namespace fusion::sim

#endif // FUSION_SIMULATOR_MACHINE_WARP_H
