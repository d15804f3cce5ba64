//===- Launch.cpp - One run of a kernel -----------------------------------===//
//
// Clusters run one after another. More become resident only while those already
// running wait for memory to change.
//
//===----------------------------------------------------------------------===//

#include "Simulator/Machine/Launch.h"

#include "Simulator/Machine/Scouts.h"

#include <algorithm>
#include <cfenv>
#include <cstring>
#include <list>
#include <numeric>

using namespace fusion::sim;

std::string Kernel::describeLine(uint32_t pc) const {
  const Instruction &instruction = code[pc];
  std::string text = concat("PTX line ", instruction.line);
  auto file = files.find(instruction.source.file);
  if (instruction.source.line && file != files.end())
    text += concat(" (", file->second, ":", instruction.source.line, ":",
                   instruction.source.column, ")");
  return text;
}

Launch::Launch(const Kernel &kernel, const LaunchConfig &config,
               const Options &options, GlobalMemory &memory)
    : kernel(kernel), config(config), options(options), memory(memory),
      blockThreads(getVolume(config.block)),
      blockWarps(divideCeil(blockThreads, kWarpSize)),
      blocksPerSM(options.profile->getResidentBlocks(
          blockThreads, kernel.staticSharedBytes + config.dynamicSharedBytes,
          0)),
      l1BytesPerBlock(options.profile->getL1BytesPerBlock(
          std::min(uint64_t(blocksPerSM),
                   divideCeil(getVolume(config.grid),
                              options.profile->multiprocessors)),
          kernel.staticSharedBytes + config.dynamicSharedBytes)),
      clusterGrid{config.grid[0] / config.cluster[0],
                  config.grid[1] / config.cluster[1],
                  config.grid[2] / config.cluster[2]},
      issued(kernel.code.size()), randomState(scramble(options.seed)) {}

TouchedBuffer *Launch::touch(uint64_t address) {
  if (lastTouched && lastTouched->buffer.contains(address, 1))
    return lastTouched;
  Buffer *buffer = memory.find(address);
  if (!buffer || (buffer->device >= 0 && buffer->device != config.device))
    return nullptr;
  return lastTouched =
             &touched.try_emplace(buffer->address, *buffer).first->second;
}

uint64_t Launch::getClusterOf(uint64_t block) const {
  Extent index = delinearize(block, config.grid);
  for (unsigned axis = 0; axis < 3; ++axis)
    index[axis] /= config.cluster[axis];
  return linearize(index, clusterGrid);
}

std::string Launch::describeThread(uint64_t block, unsigned thread,
                                   uint32_t pc) const {
  return concat("block ", toString(delinearize(block, config.grid)),
                ", thread ", toString(delinearize(thread, config.block)), ", ",
                kernel.describeLine(pc));
}

/// Returns the clusters that hold the chosen blocks, or none if all are chosen.
/// If the grid has none of those blocks, its last block stands for them.
std::vector<uint64_t> Launch::selectClusters() const {
  int64_t blocks = getVolume(config.grid);
  auto resolve = [&](int64_t index) {
    return std::clamp<int64_t>(index < 0 ? index + blocks : index, 0, blocks);
  };
  std::vector<uint64_t> clusters;
  if (std::ranges::count(options.whole, kernel.name))
    return clusters;
  if (uint64_t total = getVolume(clusterGrid);
      options.spread && options.spread < total) {
    for (uint64_t i = 0; i < options.spread; ++i)
      clusters.push_back(__uint128_t(2 * i + 1) * total / (2 * options.spread));
    return clusters;
  }
  for (const BlockRange &range : options.blocks) {
    int64_t first = resolve(range.first),
            end = resolve(range.end.value_or(blocks));
    if (end - first == blocks)
      return {};
    for (int64_t block = first; block < end; ++block)
      clusters.push_back(getClusterOf(block));
  }
  if (clusters.empty())
    clusters.push_back(getClusterOf(blocks - 1));
  std::ranges::sort(clusters);
  clusters.erase(std::unique(clusters.begin(), clusters.end()), clusters.end());
  return clusters;
}

void Launch::runClusters(uint64_t count,
                         const std::function<uint64_t(uint64_t)> &getCluster) {
  constexpr unsigned kDeadlockRounds = 2048;
  uint64_t capacity = uint64_t(options.profile->multiprocessors) * blocksPerSM /
                      getVolume(config.cluster);
  std::list<Cluster> resident, spare;
  uint64_t started = 0;
  for (unsigned idleRounds = 0; started < count || !resident.empty();) {
    uint64_t wanted = resident.empty() ? 1
                      : idleRounds     ? std::min(2 * resident.size(), capacity)
                                       : 0;
    for (; resident.size() < wanted && started < count; ++changes) {
      if (spare.empty())
        spare.emplace_back(*this);
      resident.splice(resident.end(), spare, spare.begin());
      resident.back().start(getCluster(started++));
      idleRounds = 0;
    }
    uint64_t changesBefore = changes;
    for (auto next = resident.begin(); next != resident.end();)
      if (auto cluster = next++; cluster->run()) {
        spare.splice(spare.begin(), resident, cluster);
        ++changes;
      }
    idleRounds = changes == changesBefore ? idleRounds + 1 : 0;
    if (idleRounds == kDeadlockRounds)
      resident.front().reportDeadlock(
          "threads poll memory that no resident thread changes");
  }
}

/// Nothing tells what skipped blocks would have written, so every buffer that
/// the kernel wrote or was passed counts as initialized.
void Launch::assumeSkippedWrites() {
  for (size_t offset = 0; offset + 8 <= config.parameters.size(); offset += 8) {
    uint64_t address;
    std::memcpy(&address, &config.parameters[offset], 8);
    if (Buffer *buffer = memory.find(address))
      buffer->setInitialized(0, buffer->size, true);
  }
  for (auto &[address, entry] : touched)
    if (entry.counters.written.sectors)
      entry.buffer.setInitialized(0, entry.buffer.size, true);
}

void Launch::sumCounters() {
  for (const auto &[address, entry] : touched)
    counters.buffers.push_back(entry.counters);
  for (size_t pc = 0; pc < issued.size(); ++pc) {
    const Instruction &instruction = kernel.code[pc];
    if (instruction.kind == InstructionClass::Internal || !issued[pc].warps)
      continue;
    counters.instructions[unsigned(instruction.kind)].warps += issued[pc].warps;
    counters.instructions[unsigned(instruction.kind)].threads +=
        issued[pc].threads;
    counters.warpsByLine[instruction.line] += issued[pc].warps;
    counters.machine.add(instruction.cost, issued[pc].warps,
                         issued[pc].threads);
  }
}

namespace {
/// Keeps the caller's rounding and flush-to-zero modes out of the kernel.
struct DefaultFloatEnvironment {
  DefaultFloatEnvironment() {
    std::fegetenv(&saved);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatEnvironment() { std::fesetenv(&saved); }

  std::fenv_t saved;
};
} // namespace

Counters Launch::run() {
  DefaultFloatEnvironment environment;
  std::vector<uint64_t> chosen = selectClusters();
  uint64_t total = getVolume(clusterGrid),
           count = chosen.empty() ? total : chosen.size();
  // A stride that is coprime with the count permutes it without a table.
  uint64_t first = 0, stride = 1;
  if (options.seed) {
    first = drawRandom() % count;
    for (stride = drawRandom() % count; std::gcd(stride, count) != 1;)
      ++stride;
  }
  runClusters(count, [&](uint64_t position) {
    uint64_t index = (first + __uint128_t(position) * stride) % count;
    return chosen.empty() ? index : chosen[index];
  });
  if (count != total)
    assumeSkippedWrites();
  counters.clustersRun = count;
  counters.blocksRun = count * getVolume(config.cluster);
  sumCounters();
  Scouts::survey(*this);
  return std::move(counters);
}

std::vector<Footprint> Launch::takeFootprints() {
  std::vector<Footprint> footprints;
  for (Footprint earlier : config.overlapped) {
    earlier.isAwaited &= hasWaited;
    if (releasedEarly || !earlier.isAwaited)
      footprints.push_back(std::move(earlier));
  }
  for (auto &[address, entry] : touched)
    footprints.push_back(
        {address, entry.counters.written.sectors
                      ? std::make_shared<Shadow>(std::move(entry.shadow))
                      : nullptr});
  return footprints;
}
