//===- DeviceProfile.h - The GPUs that can be simulated ---------*- C++ -*-===//
//
// The limits that a launch must respect, and the occupancy that follows.
//
//===----------------------------------------------------------------------===//

#ifndef FUSION_SIMULATOR_SUPPORT_DEVICEPROFILE_H
#define FUSION_SIMULATOR_SUPPORT_DEVICEPROFILE_H

#include <array>
#include <cstdint>
#include <string_view>

namespace fusion::sim {

constexpr unsigned kWarpSize = 32;
constexpr unsigned kWarpgroupWarps = 4;
constexpr unsigned kMaxBlockThreads = 1024;
constexpr std::array<unsigned, 3> kMaxBlock = {1024, 1024, 64},
                                  kMaxGrid = {INT32_MAX, 65535, 65535};
constexpr unsigned kRegistersPerSM = 65536;
/// What a block may use without opting in to more.
constexpr unsigned kDefaultSharedBytes = 48 << 10;
/// What the driver keeps for itself in each block's shared memory.
constexpr unsigned kReservedSharedBytes = 1024;
constexpr unsigned kPortableClusterSize = 8;

struct DeviceProfile {
  std::string_view key;
  std::string_view name;
  /// 90 for sm_90.
  unsigned arch;
  unsigned multiprocessors;
  unsigned threadsPerSM;
  unsigned blocksPerSM;
  unsigned sharedBytesPerSM;
  /// Zero if the device has no clusters.
  unsigned maxClusterSize;
  /// The SMs of each GPC. A cluster lies within one.
  std::array<uint8_t, 12> gpcs = {};
  /// The f64 results that an SM makes in a cycle.
  unsigned f64Lanes = 2;
  /// The nominal rate of dense 16-bit products with f32 sums, in TFLOP/s.
  unsigned tensorTeraflops;
  unsigned l2Bytes;
  uint64_t memoryBytes;
  unsigned clockKHz;
  unsigned memoryClockKHz;
  unsigned memoryBusBits;

  unsigned getMaxSharedBytesPerBlock() const {
    return sharedBytesPerSM - kReservedSharedBytes;
  }

  /// Returns the 16-bit operations of an SM's tensor cores in a cycle.
  double getTensorRate() const {
    return 1e9 * tensorTeraflops / clockKHz / multiprocessors;
  }

  /// Returns a resident block's share of L1, which has what shared memory
  /// leaves.
  uint64_t getL1BytesPerBlock(uint64_t blocks, uint64_t sharedBytes) const {
    constexpr unsigned kLeastL1Bytes = 28 << 10;
    return (sharedBytesPerSM + kLeastL1Bytes) / blocks - sharedBytes;
  }

  /// Returns how many blocks fit on one SM. `registers` is per thread, and zero
  /// if unknown.
  unsigned getResidentBlocks(unsigned threads, uint64_t sharedBytes,
                             unsigned registers) const;

  /// Returns how many SMs clusters of `size` blocks can occupy.
  unsigned getUsableSMs(unsigned size) const;

  /// Finds a profile by its key or by its architecture, such as `sm_90`.
  static const DeviceProfile *find(std::string_view name);
};

} // namespace fusion::sim

#endif // FUSION_SIMULATOR_SUPPORT_DEVICEPROFILE_H
