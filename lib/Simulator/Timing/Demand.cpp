//===- Demand.cpp - What a launch asks of the device ----------------------===//
//
// Scales the counters to the grid, and turns them into cycles.
//
//===----------------------------------------------------------------------===//

#include "Simulator/Timing/Demand.h"

#include <cmath>

using namespace fusion::sim;

static constexpr Field<Demand> kDemandFields[] = {
    {"blocks", &Demand::blocks, true},
    {"sms", &Demand::multiprocessors, true},
    {"blocks_per_sm", &Demand::blocksPerSM, true},
    {"dram_read", &Demand::dramRead},
    {"dram_written", &Demand::dramWritten},
    {"l2_read", &Demand::l2Read},
    {"l2_written", &Demand::l2Written},
    {"atomics", &Demand::atomics},
    {"atomic_depth", &Demand::atomicDepth},
    {"issue", &Demand::issue},
    {"mufu", &Demand::mufu},
    {"shared", &Demand::shared},
    {"tensor", &Demand::tensor},
    {"narrow_tensor", &Demand::narrowTensor},
    {"path_cycles", &Demand::pathCycles},
    {"path_trips", &Demand::pathTrips},
    {"warp_issue", &Demand::warpIssue},
    {"longest_cycles", &Demand::longestCycles},
    {"last_cycles", &Demand::lastCycles},
    {"parts", &Demand::parts, true},
};

std::string Demand::toString() const {
  std::string text(device->key);
  for (const Field<Demand> &field : kDemandFields)
    text += concat(",", field.name, ":", formatReal(this->*field.member));
  return text;
}

Demand Demand::parse(std::string_view text) {
  std::string_view key = takeUntil(text, ',');
  Demand demand{DeviceProfile::find(key)};
  if (!demand.device)
    fail(CUDA_ERROR_INVALID_VALUE, "a demand must start with a device, found '",
         key, "'");
  setFields<Demand>(demand, kDemandFields, "part of a demand", text);
  return demand;
}

/// In a cycle, an SM issues four warp instructions, of which two can go to the
/// integer unit. It feeds 16 lanes to the MUFU, and makes one pass through
/// shared memory or L1.
static void countCycles(const Counters &counters, double scale,
                        Demand &demand) {
  const MachineInstructions &machine = counters.machine;
  demand.issue =
      scale *
      std::max({machine.issue / 4.0, machine.alu / 2.0,
                double(machine.f64) * kWarpSize / demand.device->f64Lanes});
  demand.mufu = scale * 2 * machine.mufu;
  demand.shared = scale * (counters.sharedWavefronts + counters.l1Passes +
                           machine.shuffles);
}

static void countTensorCycles(const Counters &counters, double scale,
                              Demand &demand) {
  const DeviceProfile &device = *demand.device;
  double perCycle = device.getTensorRate();
  demand.tensor = scale * (counters.mmaWork + counters.wgmmaWork) / perCycle;
  if (device.arch >= 90 && device.arch < 120)
    demand.narrowTensor = scale * counters.mmaWork / perCycle;
}

/// Warps drift apart at the waits between two barriers. A `wgmma` keeps those
/// of a warpgroup together.
static double countParts(const Paths &paths, double blocks) {
  double waits = paths.trips / blocks, most = paths.busyWarps / blocks;
  if (paths.multipliers) {
    waits = std::max(waits, double(paths.multiplyWaits) / paths.multipliers);
    most = paths.multipliers / blocks / kWarpgroupWarps;
  }
  return std::max(std::min(waits / (paths.barriers / blocks + 1), most), 1.0);
}

static void countPaths(const Counters &counters, Demand &demand) {
  const Paths &paths = counters.paths;
  double blocks = counters.blocksRun, mean = paths.cycles / blocks;
  demand.pathTrips = paths.trips / blocks;
  demand.pathCycles =
      (paths.cycles - paths.trips * Moment::kTripCycles) / blocks;
  demand.warpIssue = std::max<double>(paths.warpIssue, paths.tensor) / blocks;
  demand.longestCycles = std::max(paths.longest.cycles - mean, 0.0);
  demand.lastCycles = std::max(paths.last.cycles - mean, 0.0);
  demand.parts = countParts(paths, blocks);
}

/// ptxas says how many bytes of spills the code has, but not where, so each
/// counts as often as the mean instruction runs. Their stores reach L2.
static void addSpills(const Counters &counters, const Resources &resources,
                      double l1BytesPerThread, double scale, Demand &demand) {
  double warps = scale * counters.machine.issue /
                 std::max<uint64_t>(counters.machine.codeSize, 1);
  double words =
      warps * (resources.spillLoadBytes + resources.spillStoreBytes) / 4;
  demand.issue += words / 4;
  demand.shared += words;
  demand.l2Written += warps * kWarpSize * resources.spillStoreBytes;
  if (resources.stackBytes > l1BytesPerThread / 2)
    demand.l2Read += warps * kWarpSize * resources.spillLoadBytes;
}

Demand Demand::count(const Counters &counters, const DeviceProfile &device,
                     const Residency &residency, const Resources &resources) {
  Demand demand{&device};
  demand.blocks = residency.blocks;
  demand.multiprocessors = device.getUsableSMs(residency.clusterSize);
  demand.blocksPerSM =
      std::clamp<double>(residency.blocksPerSM, 1,
                         std::ceil(demand.blocks / demand.multiprocessors));
  double scale = demand.blocks / counters.blocksRun;
  double l1Bytes =
      device.getL1BytesPerBlock(demand.blocksPerSM, residency.sharedBytes);
  countCycles(counters, scale, demand);
  countTensorCycles(counters, scale, demand);
  countPaths(counters, demand);
  countCacheMisses(counters, l1Bytes, demand);
  addSpills(counters, resources, l1Bytes / kWarpSize / residency.blockWarps,
            scale, demand);
  return demand;
}
