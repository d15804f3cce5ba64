//===- Block.cpp - A block's barriers and lifetime ------------------------===//
//
// The sixteen barriers, and the checks that threads reach them together and
// that shared memory outlives its users.
//
//===----------------------------------------------------------------------===//

#include "Simulator/Machine/Block.h"

#include "Simulator/Machine/RaceCheck.h"
#include "Simulator/Machine/Synchronization.h"

#include <algorithm>

using namespace fusion::sim;

Block::Block(Launch &launch, Cluster &cluster, unsigned rank)
    : launch(launch), cluster(cluster), rank(rank) {
  for (unsigned i = 0; i * kWarpSize < launch.blockThreads; ++i)
    warps.emplace_back(*this, i);
  for (const Placement &variable : launch.kernel.sharedVariables)
    shared.emplace_back(variable);
  shared.emplace_back(Placement{"dynamic shared memory", kDynamicSharedAddress,
                                launch.config.dynamicSharedBytes});
}

void Block::start(Extent newIndex) {
  index = newIndex;
  linearIndex = linearize(index, launch.config.grid);
  liveThreads = launch.blockThreads;
  lastBarrier = 0;
  spareRegisters = granulesCopied = 0;
  memoryBarriers.clear();
  remoteAccesses.clear();
  for (Barrier &barrier : barriers)
    if (barrier.arrived)
      barrier = {};
  for (auto &[buffer, shadow, readers] : shared) {
    buffer.setInitialized(0, buffer.size,
                          buffer.address == kReservedSharedAddress);
    shadow.clear();
  }
  for (Warp &warp : warps)
    warp.start();
}

static bool needsEveryThread(const Arrival &arrival) {
  return arrival.isAligned && arrival.threads == 0;
}

void Block::checkArrival(const Barrier &barrier, Warp &warp, Mask lanes,
                         const Arrival &arrival) const {
  auto fault = [&](const auto &...parts) {
    warp.fault(std::countr_zero(lanes), CUDA_ERROR_LAUNCH_FAILED,
               "divergent barrier: ", parts...);
  };
  if (needsEveryThread(arrival) && liveThreads != launch.blockThreads &&
      launch.options.checks.earlyExit)
    fault("thread ", exitedThread, " exited at ",
          launch.kernel.describeLine(exitPc), " without reaching this barrier");
  if (!barrier.arrived)
    return;
  if (arrival.threads != barrier.first.threads)
    fault("this arrival expects ", arrival.threads, " threads, but the one at ",
          launch.kernel.describeLine(barrier.pc), " expects ",
          barrier.first.threads);
  if (barrier.pc != warp.pc &&
      (needsEveryThread(arrival) || needsEveryThread(barrier.first)))
    fault("other threads of the block wait at ",
          launch.kernel.describeLine(barrier.pc));
}

void Block::arrive(Warp &warp, Mask lanes, const Arrival &arrival) {
  Barrier &barrier = barriers[arrival.barrier];
  checkArrival(barrier, warp, lanes, arrival);
  if (!barrier.arrived) {
    barrier.first = arrival;
    barrier.pc = warp.pc;
  }
  barrier.arrived += std::popcount(lanes);
  barrier.votes += std::popcount(arrival.votes);
  barrier.lanes[warp.index] |= lanes;
  barrier.lastArrival = std::max(barrier.lastArrival, warp.timeline.now());
  // The whole block is recorded at once, on release.
  barrier.event = launch.ordering.join(
      barrier.event,
      arrival.threads ? publish(warp, lanes) : joinKnown(warp, lanes));
  if (arrival.waits) {
    warp.suspend(lanes, Wait::BlockBarrier);
    barrier.waiters.push_back({&warp, lanes, arrival});
  }
  if (isComplete(barrier))
    release(barrier);
}

bool Block::isComplete(const Barrier &barrier) const {
  if (!barrier.first.threads)
    return barrier.arrived >= liveThreads;
  // A warp counts in full once all of its live lanes have arrived.
  unsigned arrivedWarps = std::ranges::count_if(warps, [&](const Warp &warp) {
    return barrier.lanes[warp.index] &&
           !(warp.live & ~barrier.lanes[warp.index]);
  });
  return arrivedWarps * kWarpSize >= barrier.first.threads;
}

void Block::release(Barrier &barrier) {
  Event event = barrier.event;
  if (!barrier.first.threads) {
    lastBarrier = event = launch.ordering.recordBlock(linearIndex, event);
    alignReuseClocks(*this);
    ++launch.counters.paths.barriers;
  }
  Moment released = barrier.lastArrival + Moment{22 + 2 * warps.size()};
  for (const auto &[warp, lanes, arrival] : barrier.waiters) {
    uint64_t result = arrival.reduction == Arrival::Count ? barrier.votes
                      : arrival.reduction == Arrival::All
                          ? barrier.votes == barrier.arrived
                          : barrier.votes != 0;
    for (unsigned lane = 0; lane < kWarpSize; ++lane) {
      if (!(lanes >> lane & 1))
        continue;
      warp->order[lane].known = event;
      if (arrival.reduction != Arrival::None)
        (*warp)[arrival.result][lane] = result;
    }
    warp->timeline.waitUntil(released);
    warp->resume(lanes, Wait::BlockBarrier);
  }
  barrier = {};
}

void Block::noteExit(Warp &warp, Mask lanes) {
  unsigned lane = std::countr_zero(lanes);
  if (liveThreads == launch.blockThreads) {
    exitedThread = warp.getThread(lane);
    exitPc = warp.pc;
  }
  liveThreads -= std::popcount(lanes);
  for (Barrier &barrier : barriers) {
    if (!barrier.arrived)
      continue;
    if (needsEveryThread(barrier.first) && launch.options.checks.earlyExit)
      warp.fault(lane, CUDA_ERROR_LAUNCH_FAILED,
                 "divergent barrier: a thread exits while others wait at ",
                 launch.kernel.describeLine(barrier.pc));
    if (isComplete(barrier))
      release(barrier);
  }
  if (hasExited()) {
    checkRemoteAccessesEnded(warp, lane);
    checkWarpgroups();
    countPath();
  }
  cluster.advancePhase();
}

void Block::checkWarpgroups() const {
  for (const Warp &warp : warps)
    if (const Warp &first = warps[warp.index - warp.index % kWarpgroupWarps];
        warp.warpgroupSteps != first.warpgroupSteps)
      warp.fault(0, CUDA_ERROR_ILLEGAL_INSTRUCTION,
                 "divergent warpgroup: warps ", first.index, " and ",
                 warp.index,
                 " did not execute the same wgmma and setmaxnreg instructions");
}

void Block::countPath() {
  Paths &paths = launch.counters.paths;
  paths.last = {};
  double issued = 0, squares = 0;
  for (const Warp &warp : warps) {
    paths.last = std::max(paths.last, warp.timeline.now());
    paths.multipliers += warp.timeline.hasMultiplied();
    double own = warp.timeline.getIssued();
    issued += own;
    squares += own * own;
  }
  if (issued > 0) {
    paths.warpIssue += squares / issued;
    paths.busyWarps += issued * issued / squares;
  }
  paths.last.cycles -= cluster.origin.cycles;
  paths.cycles += paths.last.cycles;
  paths.trips += paths.last.trips;
  paths.tensor += paths.last.tensor;
  paths.longest = std::max(paths.longest, paths.last);
}

void Block::noteRemoteAccess(Warp &warp, unsigned lane, const Access &access) {
  if (hasExited())
    warp.fault(lane, CUDA_ERROR_LAUNCH_FAILED,
               "access to the shared memory of an exited block: rank ", rank,
               " of the cluster has exited");
  const Cluster::Progress &progress = cluster.getProgress(warp);
  if (progress.waits == 0)
    warp.fault(
        lane, CUDA_ERROR_LAUNCH_FAILED,
        "access to the shared memory of a block that may not have started: "
        "no cluster barrier precedes this access to rank ",
        rank);
  // The owner may be polling for a strong access, which orders it by itself.
  // An asynchronous one is left to its mbarrier.
  if (access.semantics.scope != Scope::Weak || access.isAsync)
    return;
  Stamp stamp = getStamp(warp, lane, access);
  remoteAccesses[{stamp.block, stamp.getThread()}] = {
      stamp, progress.waits + (progress.open >> lane & 1)};
}

void Block::checkRemoteAccessesEnded(Warp &warp, unsigned lane) {
  auto report = [&](const Stamp &access) {
    warp.fault(
        lane, CUDA_ERROR_LAUNCH_FAILED,
        "access to the shared memory of an exited block: nothing keeps this "
        "block alive for the access by ",
        launch.describeAccess(access));
  };
  for (const auto &[address, barrier] : memoryBarriers)
    for (const Stamp &store : {barrier.arrivingStore, barrier.unawaitedStore})
      if (store.time)
        report(store);
  if (remoteAccesses.empty())
    return;
  uint32_t waits = 0;
  Event known = 0;
  for (Warp &member : warps) {
    waits = std::max(waits, cluster.getProgress(member).waits);
    known = launch.ordering.join(known, joinKnown(member, kAllLanes));
  }
  for (const auto &[thread, access] : remoteAccesses)
    if (waits <= access.arrivals &&
        !launch.ordering.standsFor(known, access.stamp, {int8_t(rank)}))
      report(access.stamp);
}
