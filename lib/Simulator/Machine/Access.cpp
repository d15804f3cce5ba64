//===- Access.cpp - A warp's request to memory ----------------------------===//
//
// Lanes are handled in groups that address the same buffer, which is nearly
// always all of them.
//
//===----------------------------------------------------------------------===//

#include "Simulator/Machine/Access.h"

#include "Simulator/Machine/AsyncProxy.h"
#include "Simulator/Machine/RaceCheck.h"
#include "Simulator/Machine/Scouts.h"

#include <algorithm>

using namespace fusion::sim;

/// Counts the distinct sectors that `lanes` address.
static unsigned countSectors(Mask lanes, const Row &addresses) {
  Row sectors;
  unsigned count = 0;
  bool isAscending = true;
  forEachLane(lanes, [&](unsigned lane) {
    uint64_t sector = addresses[lane] / kSectorBytes;
    if (count && sector == sectors[count - 1])
      return;
    isAscending &= !count || sector > sectors[count - 1];
    sectors[count++] = sector;
  });
  if (isAscending)
    return count;
  std::sort(sectors.begin(), sectors.begin() + count);
  return std::unique(sectors.begin(), sectors.begin() + count) -
         sectors.begin();
}

namespace {
struct BankPasses {
  unsigned total = 0, conflicts = 0;
};
} // namespace

/// Shared memory and L1 have 32 banks of 4 bytes. A pass serves one word from
/// each, to any number of lanes unless they are atomic, and wider accesses go
/// half or a quarter of a warp at a time.
static BankPasses countBankPasses(Mask lanes, const Row &addresses,
                                  const Access &access, Pattern pattern) {
  unsigned unit = std::max(access.bytes, 4u), groupLanes = 128 / unit,
           shift = std::countr_zero(unit);
  bool broadcasts = !access.reads || !access.writes;
  if (pattern == Pattern::Dense || (pattern == Pattern::Uniform && broadcasts))
    return {unit / 4};
  BankPasses counted;
  for (unsigned first = 0; first < kWarpSize; first += groupLanes) {
    std::array<Mask, kWarpSize> served = {};
    unsigned passes = 0;
    forEachLane(lanes & lowBits(groupLanes) << first, [&](unsigned lane) {
      Mask &rivals = served[addresses[lane] >> shift & (groupLanes - 1)];
      unsigned pass = 1;
      for (Mask rest = rivals; rest; rest &= rest - 1, ++pass)
        if (broadcasts && addresses[std::countr_zero(rest)] >> shift ==
                              addresses[lane] >> shift)
          return;
      rivals |= Mask(1) << lane;
      passes = std::max(passes, pass);
    });
    counted.total += passes;
    counted.conflicts += passes - (passes != 0);
  }
  return counted;
}

namespace {

class Request {
public:
  Request(Warp &warp, const Row &addresses, const Access &access,
          Located &located)
      : warp(warp), launch(warp.launch), addresses(addresses), access(access),
        located(located) {}

  /// Serves the first of `lanes` and others near it. Returns those served.
  Mask serve(Mask lanes);

private:
  Mask serveGlobal(Mask lanes);
  Mask serveShared(Mask lanes);
  Mask servePrivate(Mask lanes, uint64_t base, bool isParameter);
  Mask serveFrom(Mask lanes, Buffer &buffer, uint64_t base);
  void trackInitialization(Mask lanes, Buffer &buffer, uint64_t base) const;
  void checkOverlap(Mask lanes, const Buffer &buffer) const;
  std::string describe() const;
  [[noreturn]] void reportOutOfBounds(unsigned lane, std::string_view name,
                                      uint64_t base, uint64_t size) const;

  Warp &warp;
  Launch &launch;
  const Row &addresses;
  const Access &access;
  Located &located;
};

} // namespace

std::string Request::describe() const {
  return concat(!access.writes ? "read"
                : access.reads ? "atomic"
                               : "write",
                " of ", access.bytes, " bytes");
}

void Request::reportOutOfBounds(unsigned lane, std::string_view name,
                                uint64_t base, uint64_t size) const {
  warp.fault(access.getLane(lane), CUDA_ERROR_ILLEGAL_ADDRESS, "out-of-bounds ",
             describe(), " at offset ", int64_t(addresses[lane] - base), " of ",
             name, ", which has ", size, " bytes");
}

/// Serves the lanes that fall in `buffer`, which starts at `base` as they see
/// it. The first lane must be among them.
Mask Request::serveFrom(Mask lanes, Buffer &buffer, uint64_t base) {
  uint64_t limit =
      buffer.size < access.bytes ? 0 : buffer.size - access.bytes + 1;
  if (unsigned first = std::countr_zero(lanes);
      addresses[first] - base >= limit)
    reportOutOfBounds(first, buffer.name, base, buffer.size);
  if (located.pattern != Pattern::Scattered &&
      addresses.back() - base < limit) {
    std::byte *pointer = buffer.data + (addresses[0] - base);
    uint64_t stride = addresses[1] - addresses[0];
    for (std::byte *&into : located.pointers)
      into = std::exchange(pointer, pointer + stride);
  } else {
    located.pattern = Pattern::Scattered;
    forEachLane(lanes, [&](unsigned lane) {
      if (addresses[lane] - base < limit)
        located.pointers[lane] = buffer.data + (addresses[lane] - base);
      else
        lanes &= ~(Mask(1) << lane);
    });
  }
  if (access.leavesUndefined || !buffer.isKnownInitialized())
    trackInitialization(lanes, buffer, base);
  return lanes;
}

void Request::trackInitialization(Mask lanes, Buffer &buffer,
                                  uint64_t base) const {
  unsigned bytes = access.bytes;
  if (located.pattern == Pattern::Uniform)
    lanes = 1;
  // Then one lane in each sector can stand for the sector.
  if (located.pattern == Pattern::Dense && !access.reads &&
      (addresses[0] - base) % kSectorBytes == 0) {
    lanes = kAllLanes / lowBits(kSectorBytes / bytes);
    bytes = kSectorBytes;
  }
  if (access.reads && !access.mayBeUndefined &&
      launch.options.checks.uninitialized)
    forEachLane(lanes, [&](unsigned lane) {
      if (!buffer.isAccessInitialized(addresses[lane] - base, bytes))
        warp.fault(access.getLane(lane), CUDA_ERROR_LAUNCH_FAILED,
                   "uninitialized ", describe(), " at offset ",
                   addresses[lane] - base, " of ", buffer.name);
    });
  if (access.leavesUndefined)
    forEachLane(lanes, [&](unsigned lane) {
      buffer.setInitialized(addresses[lane] - base, bytes, false);
    });
  else if (access.writes)
    forEachLane(lanes, [&](unsigned lane) {
      buffer.initializeAccess(addresses[lane] - base, bytes);
    });
}

/// Checks an access against the kernels that this one may have started beside.
void Request::checkOverlap(Mask lanes, const Buffer &buffer) const {
  for (const Footprint &previous : launch.config.overlapped) {
    if (previous.address != buffer.address)
      continue;
    Mask users = access.issuer ? Mask(1) << *access.issuer : lanes;
    Mask early = previous.isAwaited ? users & warp.aheadOfPreviousGrid : users;
    if (early && (access.writes || previous.writes))
      warp.fault(
          access.getLane(std::countr_zero(early)), CUDA_ERROR_LAUNCH_FAILED,
          "race with the previous kernel: the ", describe(), " in ",
          buffer.name,
          previous.isAwaited
              ? " comes before griddepcontrol.wait"
              : " may overlap a kernel whose successor never waited for it");
    if (!access.isNonCoherent || !previous.writes)
      continue;
    forEachLane(lanes, [&](unsigned lane) {
      if (previous.writes->isWritten(addresses[lane] - buffer.address,
                                     access.bytes))
        warp.fault(access.getLane(lane), CUDA_ERROR_LAUNCH_FAILED,
                   "stale non-coherent load: the ", describe(), " in ",
                   buffer.name,
                   " may miss the previous kernel's write, since "
                   "griddepcontrol.wait does not order it");
    });
  }
}

Mask Request::serveGlobal(Mask lanes) {
  if (launch.scouts)
    launch.scouts->admit(warp.block, lanes, access);
  unsigned first = std::countr_zero(lanes);
  TouchedBuffer *touched = launch.touch(addresses[first]);
  if (!touched) {
    Buffer *nearest = launch.memory.findNearest(addresses[first]);
    if (nearest && !nearest->contains(addresses[first], 1))
      reportOutOfBounds(first, nearest->name, nearest->address, nearest->size);
    warp.fault(access.getLane(first), CUDA_ERROR_ILLEGAL_ADDRESS,
               "out-of-bounds ", describe(), " at ", toHex(addresses[first]),
               ", which is in no live allocation of this device");
  }
  auto &[buffer, shadow, reuse, counters] = *touched;
  if (access.writes && buffer.isReadOnly)
    warp.fault(access.getLane(first), CUDA_ERROR_ILLEGAL_ADDRESS, describe(),
               " to ", buffer.name, ", which is constant");
  lanes = serveFrom(lanes, buffer, buffer.address);
  if (buffer.isReadOnly)
    return lanes;
  located.global |= lanes;
  if (launch.options.checks.globalRace) {
    checkRaces(warp, lanes, addresses, located.pattern, access, buffer.address,
               buffer, shadow, nullptr);
    checkOverlap(lanes, buffer);
  }

  unsigned sectors =
      located.pattern == Pattern::Scattered
          ? countSectors(lanes, addresses)
          : addresses.back() / kSectorBytes - addresses[0] / kSectorBytes + 1;
  auto count = [&](Traffic &traffic) {
    traffic.sectors += sectors;
    traffic.bytesByWidth[std::countr_zero(access.bytes)] +=
        uint64_t(access.bytes) * std::popcount(lanes);
  };
  if (access.reads)
    count(counters.read);
  if (access.writes)
    count(counters.written);
  warp.timeline.serveIn(
      reuse.track(warp, lanes, addresses, located.pattern, access, counters));
  if (access.isCounted)
    launch.counters.l1Passes +=
        countBankPasses(lanes, addresses, access, located.pattern).total;
  return lanes;
}

Block &fusion::sim::getOwner(Warp &warp, unsigned lane, uint64_t address) {
  std::deque<Block> &blocks = warp.block.cluster.blocks;
  unsigned field = uint32_t(address) >> kSharedRankShift;
  if (field > blocks.size())
    warp.fault(lane, CUDA_ERROR_ILLEGAL_ADDRESS,
               "out-of-bounds shared address ", toHex(uint32_t(address)),
               ", which is in none of the cluster's ", blocks.size(),
               " blocks");
  return field ? blocks[field - 1] : warp.block;
}

Mask Request::serveShared(Mask lanes) {
  unsigned first = std::countr_zero(lanes);
  Block &owner = getOwner(warp, access.getLane(first), addresses[first]);
  bool isRemote = &owner != &warp.block;
  if (isRemote && access.space == Space::Shared)
    warp.fault(access.getLane(first), CUDA_ERROR_ILLEGAL_ADDRESS,
               "out-of-bounds ", describe(),
               ": another block's shared memory needs .shared::cluster");
  uint64_t address = addresses[first] & lowBits(kSharedRankShift);
  auto getGap = [&](const SharedVariable &variable) {
    const Buffer &buffer = variable.buffer;
    return address < buffer.address
               ? buffer.address - address
               : address + 1 -
                     std::min(address + 1, buffer.address + buffer.size);
  };
  SharedVariable &variable =
      *std::ranges::min_element(owner.shared, {}, getGap);
  Buffer &buffer = variable.buffer;
  uint64_t base = addresses[first] - address + buffer.address;

  if (isRemote)
    owner.noteRemoteAccess(warp, access.getLane(first), access);
  lanes = serveFrom(lanes, buffer, base);
  if (isRemote)
    forEachLane(lanes, [&](unsigned lane) {
      owner.noteRemoteAccess(warp, access.getLane(lane), access);
    });
  if (launch.options.checks.sharedRace &&
      buffer.address != kReservedSharedAddress) {
    checkRaces(warp, lanes, addresses, located.pattern, access, base, buffer,
               variable.shadow, &owner);
    checkAsyncProxy(warp, lanes, addresses, access, base, variable, owner);
  }
  warp.timeline.serveIn(isRemote ? kPeerLatency : kSharedLatency);
  if (access.isCounted) {
    BankPasses passes =
        countBankPasses(lanes, addresses, access, located.pattern);
    ++launch.counters.sharedRequests;
    launch.counters.sharedWavefronts += passes.total;
    launch.counters.bankConflicts += passes.conflicts;
  }
  return lanes;
}

/// Serves one lane from its local memory or from the kernel's parameters.
Mask Request::servePrivate(Mask lanes, uint64_t base, bool isParameter) {
  unsigned lane = std::countr_zero(lanes);
  uint64_t offset = addresses[lane] - base;
  uint64_t size =
      isParameter ? launch.kernel.parameterBytes : launch.kernel.localBytes;
  if (offset >= size || access.bytes > size - offset)
    reportOutOfBounds(lane, isParameter ? "the parameters" : "local memory",
                      base, size);
  if (isParameter && access.writes)
    warp.fault(access.getLane(lane), CUDA_ERROR_ILLEGAL_ADDRESS, describe(),
               " to a kernel parameter");
  std::byte *start =
      isParameter ? const_cast<std::byte *>(launch.config.parameters.data())
                  : warp.getLocalMemory(lane);
  located.pointers[lane] = start + offset;
  // The last lane stands for the request. A call's parameters are registers.
  if (!isParameter && access.space != Space::Param &&
      std::has_single_bit(lanes)) {
    launch.counters.l1Passes += divideCeil(access.bytes, 4);
    warp.timeline.serveIn(kL1Latency);
  }
  return Mask(1) << lane;
}

Mask Request::serve(Mask lanes) {
  uint64_t address = addresses[std::countr_zero(lanes)];
  auto isIn = [&](uint64_t window) { return address - window < kWindowBytes; };
  switch (access.space) {
  case Space::Shared:
  case Space::SharedCluster:
    return serveShared(lanes);
  case Space::Local:
    return servePrivate(lanes, 0, false);
  case Space::Param:
    // The parameters of a call live in local memory.
    return isIn(kParamWindow) ? servePrivate(lanes, kParamWindow, true)
                              : servePrivate(lanes, 0, false);
  case Space::Generic:
    if (isIn(kSharedWindow))
      return serveShared(lanes);
    if (isIn(kLocalWindow))
      return servePrivate(lanes, kLocalWindow, false);
    if (isIn(kParamWindow))
      return servePrivate(lanes, kParamWindow, true);
    [[fallthrough]];
  default:
    return serveGlobal(lanes);
  }
}

static Pattern classify(Mask lanes, const Row &addresses, uint64_t bytes) {
  if (lanes != kAllLanes)
    return Pattern::Scattered;
  uint64_t stride = addresses[1] - addresses[0], deviations = 0;
  for (unsigned lane = 1; lane < kWarpSize; ++lane)
    deviations |= (addresses[lane] - addresses[lane - 1]) ^ stride;
  if (deviations)
    return Pattern::Scattered;
  return stride == bytes ? Pattern::Dense
         : stride == 0   ? Pattern::Uniform
                         : Pattern::Scattered;
}

Located fusion::sim::locate(Warp &warp, Mask lanes, const Row &addresses,
                            const Access &access) {
  Located located;
  located.pattern = classify(lanes, addresses, access.bytes);
  forEachLane(
      located.pattern == Pattern::Scattered ? lanes : 1, [&](unsigned lane) {
        if (addresses[lane] & (access.bytes - 1))
          warp.fault(access.getLane(lane), CUDA_ERROR_MISALIGNED_ADDRESS,
                     "misaligned access of ", access.bytes, " bytes at ",
                     toHex(addresses[lane]));
      });
  if (lanes)
    warp.noteAccess(addresses[std::countr_zero(lanes)],
                    access.reads && access.isObserved &&
                        access.semantics.scope != Scope::Weak);
  Request request(warp, addresses, access, located);
  while (lanes)
    lanes &= ~request.serve(lanes);
  return located;
}

std::vector<std::byte *>
fusion::sim::locateAll(Warp &warp, std::span<const uint64_t> addresses,
                       const Access &access) {
  std::vector<std::byte *> pointers(addresses.size());
  for (size_t first = 0; first < addresses.size(); first += kWarpSize) {
    size_t count = std::min<size_t>(kWarpSize, addresses.size() - first);
    Row row;
    std::copy_n(&addresses[first], count, row.begin());
    std::copy_n(locate(warp, lowBits(count), row, access).pointers.begin(),
                count, &pointers[first]);
  }
  return pointers;
}
