//===- Reuse.cpp - Which accesses a cache could serve ---------------------===//
//
// Only counts. Whether a distance fits a cache depends on how many blocks are
// resident, which is known once ptxas has run.
//
//===----------------------------------------------------------------------===//

#include "Simulator/Machine/Reuse.h"

#include "Simulator/Machine/Launch.h"
#include "Simulator/Machine/Scouts.h"

using namespace fusion::sim;

static unsigned countSectors(uint32_t used) {
  return (uint16_t(used) != 0) + (used >> 16 != 0);
}

static uint32_t fillSectors(uint32_t used) {
  return (uint16_t(used) ? 0xffff : 0) | (used >> 16 ? 0xffff0000 : 0);
}

/// One request's way through the granules.
class ReuseTracker::Visit {
public:
  Visit(Warp &warp, const Access &access, BufferCounters &counters)
      : warp(warp), access(access), buffer(counters),
        counters(warp.launch.counters),
        clock(warp.granulesTouched * warp.launch.blockWarps +
              warp.block.granulesCopied),
        usesL1(!access.bypassesL1 && access.semantics.scope == Scope::Weak) {}

  /// `bytes` is what the lanes asked for, counting repeats.
  void touch(Granule &granule, uint32_t used, unsigned bytes);

  bool leavesL1 = false;

private:
  void cover(Granule &granule, uint32_t used, bool writes) const;
  Revisits &getRevisits(uint64_t distance) const;
  /// Counts a scout's first read of a granule.
  void countSharing(const Granule &granule, uint32_t used) const;

  Warp &warp;
  const Access &access;
  BufferCounters &buffer;
  Counters &counters;
  const uint32_t clock;
  const bool usesL1;
};

void ReuseTracker::Visit::cover(Granule &granule, uint32_t used,
                                bool writes) const {
  Coverage &coverage = (writes ? buffer.written : buffer.read).coverage;
  uint32_t &before = granule.used[writes];
  // What the block itself wrote is not fetched.
  bool comes = !before && (writes || !granule.used[1]);
  coverage.granules += comes;
  coverage.sectors += countSectors(used & ~fillSectors(before));
  coverage.usedBytes += uint64_t(2) * std::popcount(used & ~before);
  if (comes && !std::exchange(granule.isTouched[writes], true)) {
    ++coverage.distinct;
    coverage.firstGranules += coverage.clusters == 1;
  }
  before |= used;
}

Revisits &ReuseTracker::Visit::getRevisits(uint64_t distance) const {
  unsigned octave = std::bit_width(distance / 1024);
  if (buffer.revisits.size() <= octave)
    buffer.revisits.resize(octave + 1);
  return buffer.revisits[octave];
}

void ReuseTracker::Visit::countSharing(const Granule &granule,
                                       uint32_t used) const {
  const Launch &launch = warp.launch;
  ++buffer.sharing.granules;
  if (granule.used[0] & used)
    ++buffer.sharing.byLag[launch.getClusterOf(warp.block.linearIndex) -
                           launch.getClusterOf(granule.block - 1)];
}

void ReuseTracker::Visit::touch(Granule &granule, uint32_t used,
                                unsigned bytes) {
  uint32_t block = warp.block.linearIndex + 1;
  bool isNear = false;
  if (granule.block != block) {
    if (warp.launch.scouts && warp.launch.scouts->isPastFirstWave())
      countSharing(granule, used);
    granule.block = block;
    granule.used = {};
  } else {
    uint64_t distance =
        uint64_t(std::abs(int32_t(clock - granule.clock))) * kGranuleBytes;
    isNear = distance <= warp.launch.l1BytesPerBlock;
    bool rewrites = access.writes && granule.used[1];
    Revisits &revisits = getRevisits(distance);
    revisits.distances += double(distance) * (access.reads + rewrites);
    revisits.readGranules += access.reads;
    revisits.writtenGranules += rewrites;
    if (access.reads)
      (usesL1 ? revisits.readSectors : counters.uncachedSectors) +=
          countSectors(used & fillSectors(granule.used[0]));
  }
  leavesL1 |= !usesL1 || !isNear || used & ~fillSectors(granule.used[0]);
  (access.issuer ? warp.block.granulesCopied : warp.granulesTouched) +=
      !isNear || granule.warp != warp.index;
  granule.clock = clock;
  granule.warp = warp.index;
  if (access.reads)
    cover(granule, used, false);
  if (access.writes)
    cover(granule, used, true);
  if (access.reads && access.writes)
    buffer.atomicPasses +=
        countSectors(used) * divideCeil(bytes / 2, std::popcount(used));
}

/// Counts a cluster's first request to a buffer.
static void noteArrival(const Warp &warp, double place, Coverage &coverage) {
  double blocks = getVolume(warp.launch.config.grid);
  ++coverage.clusters;
  coverage.clustersInPlace +=
      std::abs(place - warp.block.linearIndex / blocks) < 0.05 + 1 / blocks;
}

/// A small buffer is in L2 for all but the first blocks of a large grid.
static Moment getLatencyPastL1(const Launch &launch, uint64_t size) {
  const DeviceProfile &device = *launch.options.profile;
  return size <= device.l2Bytes / 64 && getVolume(launch.config.grid) >
                                            uint64_t(4) * device.multiprocessors
             ? kL2Latency
             : kTrip;
}

Moment ReuseTracker::track(Warp &warp, Mask lanes, const Row &addresses,
                           Pattern pattern, const Access &access,
                           BufferCounters &counters) {
  const Cluster &cluster = warp.block.cluster;
  const uint64_t first = addresses[std::countr_zero(lanes)];
  std::pair<const void *, uint64_t> current(&cluster, cluster.origin.cycles);
  for (bool writes : {false, true})
    if ((writes ? access.writes : access.reads) &&
        std::exchange(lastCluster[writes], current) != current)
      noteArrival(warp, double(first - counters.address) / counters.size,
                  (writes ? counters.written : counters.read).coverage);

  // Pieces that follow each other within a granule touch it once.
  Visit visit(warp, access, counters);
  uint64_t open = first / kGranuleBytes;
  uint32_t used = 0;
  unsigned asked = 0;
  auto close = [&] {
    visit.touch(reinterpret_cast<Granule *>(
                    granules.data())[open - counters.address / kGranuleBytes],
                std::exchange(used, 0), std::exchange(asked, 0));
  };
  auto add = [&](uint64_t address, unsigned bytes) {
    if (address / kGranuleBytes != open)
      close();
    open = address / kGranuleBytes;
    used |= lowBits(divideCeil(bytes, 2)) << address % kGranuleBytes / 2;
    asked += bytes;
  };
  if (pattern == Pattern::Dense)
    for (uint64_t at = first, end = addresses.back() + access.bytes;
         at < end;) {
      uint64_t next = std::min(end, alignTo(at + 1, kGranuleBytes));
      add(at, next - at);
      at = next;
    }
  else
    forEachLane(pattern == Pattern::Uniform && !access.writes ? 1 : lanes,
                [&](unsigned lane) { add(addresses[lane], access.bytes); });
  close();
  return visit.leavesL1 ? getLatencyPastL1(warp.launch, counters.size)
                        : kL1Latency;
}

void fusion::sim::alignReuseClocks(Block &block) {
  uint64_t total = 0;
  for (const Warp &warp : block.warps)
    total += warp.granulesTouched;
  for (Warp &warp : block.warps)
    warp.granulesTouched = total / block.launch.blockWarps;
}
