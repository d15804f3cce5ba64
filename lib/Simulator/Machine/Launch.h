//===- Launch.h - One run of a kernel ---------------------------*- C++ -*-===//
//
// Owns the state that a grid shares, and decides which clusters run when.
//
//===----------------------------------------------------------------------===//

#ifndef FUSION_SIMULATOR_MACHINE_LAUNCH_H
#define FUSION_SIMULATOR_MACHINE_LAUNCH_H

#include "Simulator/Machine/Block.h"
#include "Simulator/Machine/Counters.h"
#include "Simulator/Machine/Reuse.h"
#include "Simulator/Machine/Synchronization.h"
#include "Simulator/Support/Options.h"

#include <utility>

namespace fusion::sim {

inline uint64_t getVolume(const Extent &shape) {
  return uint64_t(shape[0]) * shape[1] * shape[2];
}

inline uint64_t linearize(const Extent &index, const Extent &shape) {
  return (uint64_t(index[2]) * shape[1] + index[1]) * shape[0] + index[0];
}

inline Extent delinearize(uint64_t linear, const Extent &shape) {
  if (linear < shape[0])
    return {unsigned(linear), 0, 0};
  return {unsigned(linear % shape[0]), unsigned(linear / shape[0] % shape[1]),
          unsigned(linear / shape[0] / shape[1])};
}

inline std::string toString(const Extent &extent) {
  return concat("(", extent[0], ", ", extent[1], ", ", extent[2], ")");
}

/// A buffer that was touched by a kernel which may still be running.
struct Footprint {
  uint64_t address;
  /// Null if the kernel only read the buffer.
  std::shared_ptr<const Shadow> writes;
  /// Whether `griddepcontrol.wait` outlasts that kernel. It does not if a
  /// kernel in between never waited.
  bool isAwaited = true;
};

/// A launch's arguments, which the driver has validated.
struct LaunchConfig {
  Extent grid = {1, 1, 1}, block = {1, 1, 1}, cluster = {1, 1, 1};
  bool hasClusters = false;
  bool isCooperative = false;
  unsigned dynamicSharedBytes = 0;
  std::vector<std::byte> parameters;
  int device = 0;
  /// What earlier kernels touched, if this one may start before they end.
  std::vector<Footprint> overlapped;
  /// Where a cooperative launch keeps its grid barrier.
  uint64_t gridWorkspace = 0;
};

/// A global buffer that the launch has touched.
struct TouchedBuffer {
  explicit TouchedBuffer(Buffer &buffer)
      : buffer(buffer), shadow(buffer.size), reuse(buffer.size),
        counters{buffer.address, buffer.size, {}, {}} {}

  Buffer &buffer;
  Shadow shadow;
  ReuseTracker reuse;
  BufferCounters counters;
};

class Scouts;

class Launch {
public:
  Launch(const Kernel &kernel, const LaunchConfig &config,
         const Options &options, GlobalMemory &memory);

  /// Runs the chosen blocks, and throws the first fault.
  Counters run();
  /// Returns the global buffers that it touched, by their addresses.
  const std::map<uint64_t, TouchedBuffer> &getTouched() const {
    return touched;
  }
  /// Returns what a kernel that starts before this one ends may overlap.
  std::vector<Footprint> takeFootprints();

  /// Returns the global buffer that holds `address`, or null.
  TouchedBuffer *touch(uint64_t address);
  uint64_t getClusterOf(uint64_t block) const;
  /// Returns the narrowest scope that includes two blocks.
  Scope getCommonScope(uint64_t a, uint64_t b) const {
    if (a == b)
      return Scope::Block;
    return config.hasClusters && getClusterOf(a) == getClusterOf(b)
               ? Scope::Cluster
               : Scope::Device;
  }
  uint64_t drawRandom() { return scramble(++randomState); }

  std::string describeThread(uint64_t block, unsigned thread,
                             uint32_t pc) const;
  std::string describeAccess(const Stamp &access) const {
    return describeThread(access.getBlock(), access.getThread(),
                          access.getPc());
  }

  const Kernel &kernel;
  const LaunchConfig &config;
  const Options &options;
  GlobalMemory &memory;
  const unsigned blockThreads, blockWarps;
  /// How many blocks an SM holds, if registers are no limit.
  const unsigned blocksPerSM;
  const uint64_t l1BytesPerBlock;
  /// The grid, counted in clusters.
  const Extent clusterGrid;

  Ordering ordering;
  std::unordered_map<const void *, Released> released;
  Counters counters;
  /// One for each instruction.
  std::vector<Counters::Issued> issued;
  /// Counts what could end a polling loop, such as a flag that changes.
  uint64_t changes = 0;
  /// Whether some thread waited for the previous kernel, and whether some
  /// thread let the next one start before it had.
  bool hasWaited = false, releasedEarly = false;
  /// Null unless its blocks run only as scouts.
  Scouts *scouts = nullptr;

private:
  std::vector<uint64_t> selectClusters() const;
  void runClusters(uint64_t count,
                   const std::function<uint64_t(uint64_t)> &getCluster);
  void assumeSkippedWrites();
  void sumCounters();

  std::map<uint64_t, TouchedBuffer> touched;
  TouchedBuffer *lastTouched = nullptr;
  uint64_t randomState;
};

} // namespace fusion::sim

#endif // FUSION_SIMULATOR_MACHINE_LAUNCH_H
