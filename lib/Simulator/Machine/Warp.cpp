//===- Warp.cpp - Thirty-two threads --------------------------------------===//
//
// The interpreter's loop, and the scheduling of divergent paths.
//
//===----------------------------------------------------------------------===//

#include "Simulator/Machine/Warp.h"

#include "Simulator/Machine/Launch.h"

#include <algorithm>

using namespace fusion::sim;

static constexpr Moment kTakenBranchLatency{12};

Warp::Warp(Block &block, unsigned index)
    : block(block), launch(block.launch), index(index),
      multiplies(*this, launch.kernel), timeline(launch.kernel.rows) {
  const Kernel &kernel = launch.kernel;
  // An undefined register is a NaN in every format, and a wild address.
  Row undefined;
  undefined.fill(0x7fff7fff7fff7fff);
  rows.assign(kernel.rows, undefined);
  for (auto [reg, value] : kernel.constants)
    (*this)[reg].fill(value);
  localMemory.assign(kernel.localBytes * kWarpSize, std::byte(0xff));
  loadBatches.resize(kernel.rows);
}

/// Returns the registers that ptxas gives a kernel with `setmaxnreg`.
static unsigned getInitialRegisters(const ptx::LaunchBounds &bounds) {
  if (bounds.maxRegisters)
    return alignTo(std::min(*bounds.maxRegisters, 256u), 8);
  std::optional<Extent> shape =
      bounds.requiredThreads ? bounds.requiredThreads : bounds.maxThreads;
  if (!shape || !bounds.minBlocksPerSM)
    return 0;
  uint64_t threads = std::max<uint64_t>(
      alignTo(getVolume(*shape), uint64_t(kWarpgroupWarps) * kWarpSize), 1);
  return std::min<uint64_t>(kRegistersPerSM / threads / *bounds.minBlocksPerSM,
                            256) /
         8 * 8;
}

void Warp::start() {
  live = lowBits(std::min(launch.blockThreads - getThread(0), kWarpSize));
  active = 0;
  paths = {{0, live}};
  aheadOfPreviousGrid = launch.config.overlapped.empty() ? 0 : live;
  instructionsRun = 0;
  order = {};
  copyGroups = {};
  pendingCopies.clear();
  bulkStores.clear();
  proxyFences.clear();
  multiplies.start();
  warpgroupSteps = 0;
  registers = getInitialRegisters(launch.kernel.bounds);
  timeline.start(block.cluster.origin);
  granulesTouched = 0;
  accessHash = previousAccessHash = 0;
  lastTry = {};
  for (auto [reg, read] : launch.kernel.specials)
    for (unsigned lane = 0; lane < kWarpSize; ++lane)
      (*this)[reg][lane] = read(*this, lane);
}

std::byte *Warp::getLocalMemory(unsigned lane) {
  return localMemory.data() + lane * launch.kernel.localBytes;
}

bool Warp::run() {
  bool ran = false;
  for (; selectPath(); ran = true)
    runPath();
  return ran;
}

/// Activates all runnable lanes at the lowest rank.
bool Warp::selectPath() {
  const std::vector<Instruction> &code = launch.kernel.code;
  uint32_t lowest = UINT32_MAX;
  for (const Path &path : paths)
    if (path.wait == Wait::None)
      lowest = std::min(lowest, code[path.pc].rank);
  rankLimit = UINT32_MAX;
  std::erase_if(paths, [&](const Path &path) {
    if (path.wait != Wait::None)
      return false;
    if (code[path.pc].rank != lowest) {
      rankLimit = std::min(rankLimit, code[path.pc].rank);
      return false;
    }
    nextPc = path.pc;
    active |= path.lanes;
    return true;
  });
  return active;
}

Mask Warp::getTrueLanes(Reg predicate) {
  const Row &row = (*this)[predicate];
  Mask lanes = 0;
#pragma GCC unroll 32
  for (unsigned lane = 0; lane < kWarpSize; ++lane)
    lanes |= Mask(row[lane] & 1) << lane;
  return lanes;
}

void Warp::runPath() {
  const Instruction *code = launch.kernel.code.data();
  const bool hasAsyncMultiplies = launch.kernel.hasAsyncMultiplies;
  while (active && code[nextPc].rank < rankLimit) {
    pc = nextPc++;
    const Instruction &instruction = code[pc];
    Mask lanes = active;
    if (instruction.guard)
      lanes &=
          getTrueLanes(*instruction.guard) ^ -Mask(instruction.guardNegated);
    Counters::Issued &issued = launch.issued[pc];
    ++instructionsRun;
    ++issued.warps;
    timeline.begin(instruction);
    if (!lanes)
      continue;
    issued.threads += lanes == kAllLanes ? kWarpSize : std::popcount(lanes);
    if (bytesInFlight)
      for (Reg source : instruction.sources)
        if (loadBatches[uint32_t(source)] == loadBatch)
          awaitLoads();
    if (hasAsyncMultiplies && !instruction.isAsyncMultiply)
      multiplies.checkAccess(instruction, lanes);
    instruction.action->run(*this, lanes);
    timeline.end(instruction);
  }
  if (active)
    paths.push_back({nextPc, active});
  active = 0;
}

/// At the end of an iteration, returns whether it polled and touched the same
/// addresses as the one before.
bool Warp::isSpinning() {
  uint64_t hash = std::exchange(accessHash, 0);
  return std::exchange(hasPolled, false) &&
         std::exchange(previousAccessHash, hash) == hash;
}

void Warp::beginTry() {
  constexpr unsigned kLongestSpin = 8;
  if (lastTry.failedAt && lastTry.pc == pc &&
      instructionsRun - lastTry.failedAt <= kLongestSpin)
    timeline.rewind(lastTry.mark);
  lastTry = {pc, 0, timeline.mark()};
}

void Warp::jump(Mask lanes, uint32_t target) {
  const std::vector<Instruction> &code = launch.kernel.code;
  bool isLoop = code[target].rank <= code[pc].rank || target <= pc;
  if (isLoop && instructionsRun > launch.options.watchdog)
    fault(std::countr_zero(lanes), CUDA_ERROR_LAUNCH_TIMEOUT,
          "timeout: a warp is still looping after ", launch.options.watchdog,
          " instructions");
  if (code[pc].cost.issue)
    timeline.stall(kTakenBranchLatency);
  Wait wait = isLoop && isSpinning() ? Wait::Polling : Wait::None;
  if (lanes == active && wait == Wait::None) {
    nextPc = target;
    return;
  }
  active &= ~lanes;
  paths.push_back({target, lanes, wait});
  rankLimit = 0;
}

void Warp::exit(Mask lanes) {
  multiplies.checkExit(lanes);
  for (const auto &[lane, queue] : bulkStores)
    if (lanes >> lane & 1)
      queue.checkExit(*this, lane);
  active &= ~lanes;
  live &= ~lanes;
  if (!live)
    awaitLoads();
  retry(Wait::Collective);
  retry(Wait::WarpBarrier);
  block.noteExit(*this, lanes);
}

void Warp::suspend(Mask lanes, Wait reason) {
  active &= ~lanes;
  paths.push_back({pc, lanes, reason});
}

void Warp::resume(Mask lanes, Wait reason) {
  for (size_t i = 0, count = paths.size(); i < count; ++i) {
    Path &path = paths[i];
    Path resumed{path.pc + 1, path.lanes & lanes};
    if (path.wait != reason || !resumed.lanes)
      continue;
    rankLimit = 0;
    if (path.lanes &= ~lanes)
      paths.push_back(resumed);
    else
      path = resumed;
  }
}

void Warp::retry(Wait reason) {
  for (Path &path : paths)
    if (path.wait == reason) {
      path.wait = Wait::None;
      rankLimit = 0;
    }
}

Mask Warp::gather(Mask lanes, const Row &members, Wait reason) {
  Mask common = kAllLanes;
  for (uint64_t mask : members)
    common &= mask;
  if (lanes == kAllLanes && common == kAllLanes) {
    awaitedLanes.fill(kAllLanes);
    return lanes;
  }

  Mask awaited = 0;
  forEachLane(lanes, [&](unsigned lane) {
    awaited |= awaitedLanes[lane] = members[lane];
    if (!(members[lane] >> lane & 1))
      fault(lane, CUDA_ERROR_ILLEGAL_INSTRUCTION,
            "divergent warp instruction: lane ", lane,
            " is not in its own member mask ", toHex(Mask(members[lane])));
  });
  if (!(awaited & live & ~lanes))
    return lanes;

  Mask present = lanes, ready = 0;
  for (const Path &path : paths)
    if (path.wait == reason && (path.pc == pc || reason == Wait::WarpBarrier))
      present |= path.lanes;
  forEachLane(present, [&](unsigned lane) {
    ready |= Mask(!(awaitedLanes[lane] & live & ~present)) << lane;
  });
  resume(ready, reason);
  if (lanes & ~ready)
    suspend(lanes & ~ready, reason);
  return ready;
}

void Warp::noteLoad(const std::vector<Reg> &results, uint64_t bytes) {
  for (Reg result : results)
    loadBatches[uint32_t(result)] = loadBatch;
  bytesInFlight += bytes;
}

void Warp::awaitLoads() {
  if (!bytesInFlight)
    return;
  Counters &counters = launch.counters;
  ++counters.loadWaits;
  counters.bytesAwaited += bytesInFlight;
  counters.peakBytesAwaited =
      std::max(counters.peakBytesAwaited, bytesInFlight);
  bytesInFlight = 0;
  ++loadBatch;
}

std::string Warp::describe(unsigned lane) const {
  return concat("\n  in kernel '", launch.kernel.name, "', ",
                launch.describeThread(block.linearIndex, getThread(lane), pc));
}
