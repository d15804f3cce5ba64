//===- Scouts.cpp - What neighbouring blocks share ------------------------===//
//
// Scouts have a launch of their own, so no other counter sees them. They are
// the same clusters whatever sample ran.
//
//===----------------------------------------------------------------------===//

#include "Simulator/Machine/Scouts.h"

using namespace fusion::sim;

/// What the scouts on one SM may read, which is a tile of each of three
/// operands, and the instructions that a warp of each may run, in all.
static constexpr unsigned kScoutedBytes = 96 << 10, kScoutedInstructions = 4096;
static constexpr unsigned kScoutedWaves = 3;

static bool needsScouts(const Launch &launch) {
  const Counters &counters = launch.counters;
  double scale = double(getVolume(launch.clusterGrid)) / counters.clustersRun,
         l2Bytes = launch.options.profile->l2Bytes, touched = 0;
  bool isShared = false;
  for (const BufferCounters &buffer : counters.buffers) {
    const Coverage &read = buffer.read.coverage;
    double bytes = std::min<double>(
        buffer.size, scale * kGranuleBytes *
                         (read.granules + buffer.written.coverage.granules));
    touched += bytes;
    isShared |=
        bytes > l2Bytes / 64 &&
        (scale * read.usedBytes > 1.25 * double(buffer.size) ||
         double(read.usedBytes) > 1.25 * kGranuleBytes * double(read.distinct));
  }
  return isShared && touched > l2Bytes / 2;
}

Scouts::Scouts(const Launch &finished)
    : options(finished.options.with("checks=none")),
      launch(finished.kernel, finished.config, options, finished.memory) {
  options.watchdog = kScoutedInstructions / launch.blocksPerSM;
  launch.scouts = this;
}

void Scouts::admit(const Block &block, Mask lanes, const Access &access) {
  int64_t &left = bytesLeft[block.rank];
  left -= int64_t(access.bytes) * std::popcount(lanes);
  if (access.writes || left < 0)
    throw Failure{};
}

/// Returns whether any of the block's warps ran.
bool Scouts::takeTurn(Block &block) {
  bool ran = false;
  try {
    if (bytesLeft[block.rank] >= 0)
      for (Warp &warp : block.warps)
        ran |= warp.run();
  } catch (const Failure &) {
    bytesLeft[block.rank] = -1;
    return true;
  }
  return ran;
}

void Scouts::run(Cluster &cluster) {
  bytesLeft.assign(cluster.blocks.size(), kScoutedBytes / launch.blocksPerSM);
  for (uint64_t seen = launch.changes - 1;
       std::exchange(seen, launch.changes) != launch.changes;) {
    for (Block &block : cluster.blocks)
      for (Warp &warp : block.warps)
        warp.retry(Wait::Polling);
    for (bool ran = true; std::exchange(ran, false);)
      for (Block &block : cluster.blocks)
        ran |= takeTurn(block);
  }
}

void Scouts::survey(Launch &finished) {
  if (!needsScouts(finished))
    return;
  uint64_t total = getVolume(finished.clusterGrid),
           wave =
               divideCeil(uint64_t(finished.options.profile->multiprocessors) *
                              finished.blocksPerSM,
                          getVolume(finished.config.cluster)),
           count = std::min(total, kScoutedWaves * wave);
  // Grids tend to change what they read at simple fractions of their length.
  auto first = uint64_t(0.382 * double(total - count));
  Scouts scouts(finished);
  Cluster cluster(scouts.launch);
  for (uint64_t i = 0; i < count; ++i) {
    scouts.hasPredecessors = count == total || i >= wave;
    cluster.start(first + i);
    scouts.run(cluster);
  }

  finished.counters.scouts = count;
  const auto &touched = scouts.launch.getTouched();
  for (BufferCounters &buffer : finished.counters.buffers)
    if (auto found = touched.find(buffer.address); found != touched.end()) {
      buffer.sharing = found->second.counters.sharing;
      buffer.sharing.coverage = found->second.counters.read.coverage;
    }
}
