//===- Caches.cpp - The bytes that pass L1 and L2 -------------------------===//
//
// A block's returns to its own data have known distances. So has what
// neighbouring blocks share, if scouts ran. The rest is inferred, in the same
// way whether a sample ran or the whole grid. A launch starts with empty
// caches, and all that it writes reaches DRAM.
//
//===----------------------------------------------------------------------===//

#include "Simulator/Timing/Demand.h"

#include <cmath>

using namespace fusion::sim;

/// Returns the share of reuses that miss, given the bytes touched in between.
/// The ramp is that of a GH200's L2, in gpu-benches' gpu-l2-cache.
static double getMissShare(double distance, double capacity) {
  constexpr double kFirstMiss = 0.67, kLastHit = 1.05;
  return std::clamp(
      (distance / capacity - kFirstMiss) / (kLastHit - kFirstMiss), 0.0, 1.0);
}

namespace {

/// The reads or the writes of one buffer, in bytes, for the whole grid.
struct Flow {
  /// What the blocks use, summed over them.
  double used;
  /// The share of blocks that move through the buffer once, in the grid's
  /// order.
  double inPlace;
  double footprint;
  /// The shares of `used` that another block has used, by how many clusters
  /// earlier it is, and the share for which scouts saw no such block.
  std::vector<std::pair<uint32_t, double>> near = {};
  double far = 1;
};

class Caches {
public:
  Caches(const Counters &counters, double l1BytesPerBlock, Demand &demand);

  void addBuffer(const BufferCounters &buffer);

private:
  Flow getFlow(const Coverage &coverage, uint64_t size) const;
  Flow getReads(const BufferCounters &buffer) const;
  void addToReach(const Flow &flow);
  double getNearMisses(const Flow &flow) const;
  double getDramBytes(const Flow &flow) const;
  void addRevisits(const Revisits &revisits, double unshared);

  Demand &demand;
  const double l1BytesPerBlock, scale, resident;
  const uint64_t clustersRun, scouts;
  /// The clusters of the grid, and of a wave.
  const double clusters;
  const size_t wave;
  /// The footprint of the launch.
  double streamed = 0;
  /// The footprint of each number of consecutive clusters.
  std::vector<double> reach;
  /// The resident blocks, where those that share their data count as one.
  double rivals;
};

} // namespace

Caches::Caches(const Counters &counters, double l1BytesPerBlock, Demand &demand)
    : demand(demand), l1BytesPerBlock(l1BytesPerBlock),
      scale(demand.blocks / counters.blocksRun),
      resident(
          std::min(demand.blocks, demand.multiprocessors * demand.blocksPerSM)),
      clustersRun(counters.clustersRun), scouts(counters.scouts),
      clusters(scale * clustersRun),
      wave(std::max(std::lround(clusters * resident / demand.blocks), 1L)),
      reach(scouts ? std::max<size_t>(scouts, wave) + 1 : 0), rivals(resident) {
  double apart = 0;
  for (const BufferCounters &buffer : counters.buffers)
    for (const Flow &flow :
         {getReads(buffer), getFlow(buffer.written.coverage, buffer.size)}) {
      streamed += flow.footprint;
      apart += std::max(flow.used, flow.footprint);
      addToReach(flow);
    }
  if (scouts)
    rivals = reach[wave] / (apart / demand.blocks);
}

Flow Caches::getFlow(const Coverage &coverage, uint64_t size) const {
  if (!coverage.clusters)
    return {};
  double came = coverage.clusters,
         touched = scale * coverage.granules * kGranuleBytes;
  // Clusters that did not run would have added as much as later ones did.
  double added = came > 1
                     ? (coverage.distinct - coverage.firstGranules) / (came - 1)
                     : coverage.distinct;
  double reached =
      kGranuleBytes * (coverage.distinct + (scale - 1) * came * added);
  // Where blocks have different jobs, one that ran on a piece of this buffer
  // also stands for some that did not run on others.
  constexpr double kLeastPieces = 16;
  double piece = coverage.usedBytes / came, room = alignTo(size, kGranuleBytes);
  if (coverage.clusters < clustersRun && room >= kLeastPieces * piece)
    room += (scale - 1) * piece;
  return {std::min(scale * coverage.usedBytes, touched),
          coverage.clustersInPlace / came, std::min(reached, room)};
}

Flow Caches::getReads(const BufferCounters &buffer) const {
  Flow flow = getFlow(buffer.read.coverage, buffer.size);
  const auto &[seen, granules, byLag] = buffer.sharing;
  if (!granules || !seen.granules)
    return flow;
  for (auto [lag, count] : byLag)
    flow.far -= flow.near.emplace_back(lag, double(count) / granules).second;
  flow.inPlace =
      std::min(flow.inPlace, double(seen.clustersInPlace) / seen.clusters);
  // The grid reads at least what the scouts' clusters do, and at most as much
  // again for each such run of clusters. A small sample can suggest any figure.
  double most = std::max(flow.used, flow.footprint) * seen.distinct /
                seen.granules,
         least = std::min<double>(most * scouts / clusters, buffer.size);
  flow.footprint = std::max(std::min(flow.footprint, most), least);
  return flow;
}

/// A cluster adds what none of those before it in the run has used.
void Caches::addToReach(const Flow &flow) {
  double each = std::max(flow.used, flow.footprint) / clusters, share = 1,
         bytes = 0;
  auto near = flow.near.begin();
  for (size_t count = 1; count < reach.size(); ++count) {
    for (; near != flow.near.end() && near->first < count; ++near)
      share -= near->second;
    bytes += share * each;
    reach[count] += std::min(bytes, flow.footprint);
  }
}

/// Returns the share of uses that miss though a neighbour had the data. At
/// first the blocks of a wave keep in step, and a use is a whole wave late only
/// if its neighbour was in the one before. They drift as in a random walk,
/// until their starts are evenly spaced, as they are in gpu-benches'
/// gpu-l2-cache.
double Caches::getNearMisses(const Flow &flow) const {
  constexpr double kWavesToDriftApart = 256;
  double waves = demand.blocks / resident, capacity = demand.device->l2Bytes,
         drift = std::min(std::sqrt((waves - 1) / kWavesToDriftApart), 1.0),
         misses = 0;
  for (auto [lag, share] : flow.near) {
    double late = lag >= wave ? 1 : double(lag) / wave * (1 - 1 / waves),
           behind =
               std::lerp(std::max(reach[wave], reach[lag]), reach[lag], drift);
    misses += share * std::lerp(getMissShare(drift * reach[lag], capacity),
                                getMissShare(behind, capacity), late);
  }
  return misses;
}

/// Blocks that use different bytes of a granule are taken to be neighbours.
/// Other uses that scouts did not see are taken to be spread evenly over the
/// launch, unless the blocks move through the buffer in order or all start
/// together.
double Caches::getDramBytes(const Flow &flow) const {
  if (!(flow.used > flow.footprint) ||
      (demand.blocks <= resident && flow.near.empty()))
    return flow.footprint;
  double far = std::max(flow.far * flow.used, flow.footprint),
         distance = std::lerp(flow.footprint, streamed, flow.footprint / far);
  return flow.footprint +
         std::min(flow.used * getNearMisses(flow), flow.used - far) +
         (far - flow.footprint) * (1 - flow.inPlace) *
             getMissShare(distance, demand.device->l2Bytes);
}

void Caches::addBuffer(const BufferCounters &buffer) {
  Flow read = getReads(buffer),
       written = getFlow(buffer.written.coverage, buffer.size);
  demand.dramRead += getDramBytes(read);
  demand.dramWritten += getDramBytes(written);
  // The rest of a granule that is partly written must be fetched.
  if (!read.footprint)
    demand.dramRead += std::max(written.footprint - written.used, 0.0);

  // Each SM keeps a small buffer that its blocks share, such as weights.
  double fetched = scale * buffer.read.coverage.sectors * kSectorBytes;
  if (!written.footprint &&
      read.footprint <= l1BytesPerBlock * demand.blocksPerSM / 4)
    fetched = std::min(fetched, read.footprint * demand.multiprocessors);
  demand.l2Read += fetched;
  demand.l2Written += scale * buffer.written.sectors * kSectorBytes;

  for (const Revisits &revisits : buffer.revisits)
    addRevisits(revisits, read.far + getNearMisses(read));

  if (!buffer.atomicPasses)
    return;
  double passes = scale * buffer.atomicPasses;
  demand.atomics += passes;
  demand.atomicDepth =
      std::max(demand.atomicDepth, passes * kGranuleBytes / written.footprint *
                                       buffer.written.coverage.granules /
                                       buffer.written.coverage.sectors);
}

/// Blocks that shared a first read share its repeats, all but `unshared`.
void Caches::addRevisits(const Revisits &revisits, double unshared) {
  double distance =
      revisits.distances /
      std::max<uint64_t>(revisits.readGranules + revisits.writtenGranules, 1);
  demand.l2Read += scale * revisits.readSectors * kSectorBytes *
                   getMissShare(distance, l1BytesPerBlock);
  double missed = scale * kGranuleBytes *
                  getMissShare(distance * rivals, demand.device->l2Bytes);
  demand.dramRead += missed * unshared * revisits.readGranules;
  demand.dramWritten += missed * revisits.writtenGranules;
}

void fusion::sim::countCacheMisses(const Counters &counters,
                                   double l1BytesPerBlock, Demand &demand) {
  Caches caches(counters, l1BytesPerBlock, demand);
  for (const BufferCounters &buffer : counters.buffers)
    caches.addBuffer(buffer);
  demand.l2Read += demand.blocks / counters.blocksRun *
                   counters.uncachedSectors * kSectorBytes;
}
