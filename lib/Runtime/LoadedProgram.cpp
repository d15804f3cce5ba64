//===- LoadedProgram.cpp - What a device holds for one program ------------===//

#include "Runtime/LoadedProgram.h"

#include "Program/Describe.h"
#include "Runtime/Device.h"

using namespace fusion;
using namespace fusion::format;
using namespace fusion::runtime;

/// Lets this thread call the driver for a scope, whatever it was doing.
class LoadedProgram::Loading {
public:
  explicit Loading(const FusionDevice &device)
      : current(device.makeCurrent()), relaxed(device.driver) {}

private:
  CurrentContext current;
  RelaxedCapture relaxed;
};

/// Failures are ignored: the context may be ruined, or the driver shutting
/// down.
LoadedProgram::~LoadedProgram() {
  for (auto [part, module] : modules)
    if (module)
      device.driver.ModuleUnload(module);
  for (auto [part, address] : constants)
    if (address)
      device.driver.MemFree(address);
  for (const auto &[name, address] : weights)
    if (address)
      device.driver.MemFree(address);
  for (auto [entry, first] : firstFaults)
    if (first)
      device.faults.retire(first);
  for (CUevent event : ends)
    device.driver.EventDestroy(event);
}

CUdeviceptr LoadedProgram::getConstant(const ConstantT &constant) {
  std::scoped_lock lock(mutex);
  CUdeviceptr &address = constants[&constant];
  if (!address) {
    Loading loading(device);
    address = device.upload(constant.data, constant.data.size(), "a constant");
  }
  return address;
}

CUdeviceptr LoadedProgram::getWeight(const WeightT &weight,
                                     const Weights *file) {
  if (!file && weight.is_stored)
    fail(FusionErrorInvalidProgram, describeWeight(weight),
         " is missing: the program was loaded without a file of weights\n"
         "note: load it with fusionProgramOpen");
  std::scoped_lock lock(mutex);
  CUdeviceptr &address = weights[weight.name];
  if (!address) {
    Loading loading(device);
    address = device.upload(file ? file->find(weight) : std::span<uint8_t>(),
                            getBytes(weight), describeWeight(weight),
                            file ? file->getChecker(weight) : nullptr);
  }
  return address;
}

int32_t LoadedProgram::getFirstFault(const EntryT &entry) {
  std::scoped_lock lock(mutex);
  int32_t &first = firstFaults[&entry];
  if (!first)
    first = device.faults.add(entry.faults);
  return first;
}

//===----------------------------------------------------------------------===//
// Kernels
//===----------------------------------------------------------------------===//

CUmodule LoadedProgram::loadModule(const ModuleT &module,
                                   const std::string &arch) const {
  if (!module.cubin.empty() &&
      Arch::parse(arch).value_or(Arch()).isBinaryCompatibleWith(device.arch)) {
    CUmodule loaded = nullptr;
    CUresult result = device.driver.ModuleLoadDataEx(
        &loaded, module.cubin.data(), 0, nullptr, nullptr);
    if (result == CUDA_SUCCESS)
      return loaded;
    // A driver older than the assembler refuses its cubins, but not the PTX.
    if (Driver::classify(result) != FusionErrorDriver)
      device.driver.check(result, "load the program's cubin");
  }
  return device.loadPTX(module.ptx.c_str());
}

CUfunction LoadedProgram::loadKernel(const TargetT &target, uint32_t index) {
  const KernelT &kernel = target.kernels[index];
  const ModuleT &source = target.modules[kernel.module_index];
  CUmodule &module = modules[&source];
  if (!module)
    module = loadModule(source, target.arch);
  CUfunction &function = functions[&kernel];
  if (!function)
    device.driver.check(
        device.driver.ModuleGetFunction(&function, module, kernel.name.c_str()),
        "find kernel '", kernel.name, "'");
  return function;
}

/// Lifts the limits that these exceed. Each goes to the device's maximum, so
/// that setting it again cannot disturb a launch on another thread. Returns the
/// driver's answer on large clusters.
CUresult LoadedProgram::liftLimits(CUfunction function, int64_t sharedBytes,
                                   int64_t cluster) const {
  const Driver &driver = device.driver;
  if (sharedBytes > 0) {
    int staticBytes = 0;
    driver.check(driver.FuncGetAttribute(&staticBytes,
                                         CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES,
                                         function),
                 "query a kernel");
    int limit = device.getAttribute(
        CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
    driver.check(driver.FuncSetAttribute(
                     function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                     limit - staticBytes),
                 "raise a kernel's shared memory limit");
  }
  constexpr int kPortableClusterSize = 8;
  if (cluster <= kPortableClusterSize)
    return CUDA_SUCCESS;
  return driver.FuncSetAttribute(
      function, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1);
}

/// Whether `result` says that the device will never run such a launch. Any
/// other failure might pass, and must not decide which kernels run.
static bool isRefusal(CUresult result) {
  return result == CUDA_ERROR_INVALID_CLUSTER_SIZE ||
         result == CUDA_ERROR_INVALID_VALUE ||
         result == CUDA_ERROR_NOT_SUPPORTED ||
         result == CUDA_ERROR_NOT_PERMITTED ||
         result == CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES;
}

CUfunction LoadedProgram::getFunction(const TargetT &target,
                                      const EntryT &entry,
                                      const LaunchT &launch) {
  auto getBound = [&](ValueId id) {
    return getLiteral(entry.values[id]).value_or(INT64_MAX);
  };
  std::scoped_lock lock(mutex);
  Loading loading(device);
  CUfunction function = loadKernel(target, launch.kernel);
  // A launch that does need large clusters will be refused in its turn.
  if (CUresult result = liftLimits(function, getBound(launch.shared_bytes),
                                   getBound(launch.cluster));
      !isRefusal(result))
    device.driver.check(result, "allow a kernel large clusters");
  return function;
}

int LoadedProgram::askDriver(const TargetT &target, LaunchShape shape) {
  Loading loading(device);
  CUfunction function = nullptr;
  try {
    function = loadKernel(target, shape.kernel);
  } catch (const UnsupportedPTX &) {
    return 0;
  }
  CUlaunchAttribute cluster = {};
  cluster.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
  cluster.value.clusterDim = {static_cast<unsigned>(shape.cluster), 1, 1};
  CUlaunchConfig config = {.gridDimX = cluster.value.clusterDim.x,
                           .gridDimY = 1,
                           .gridDimZ = 1,
                           .blockDimX = static_cast<unsigned>(shape.block),
                           .blockDimY = 1,
                           .blockDimZ = 1,
                           .sharedMemBytes =
                               static_cast<unsigned>(shape.sharedBytes),
                           .hStream = nullptr,
                           .attrs = &cluster,
                           .numAttrs = 1};
  int count = 0;
  CUresult result = liftLimits(function, shape.sharedBytes, shape.cluster);
  if (result == CUDA_SUCCESS)
    result =
        device.driver.OccupancyMaxActiveClusters(&count, function, &config);
  if (isRefusal(result))
    return 0;
  device.driver.check(result, "count the resident clusters of kernel '",
                      target.kernels[shape.kernel].name, "'");
  return count;
}

int LoadedProgram::countResidentClusters(const TargetT &target,
                                         LaunchShape shape) {
  if (shape.block < 1 || shape.cluster < 1 || shape.sharedBytes < 0 ||
      std::max({shape.block, shape.cluster, shape.sharedBytes}) > INT32_MAX)
    return 0;
  std::scoped_lock lock(mutex);
  auto known = residentClusters.find(shape);
  if (known == residentClusters.end())
    known = residentClusters.emplace(shape, askDriver(target, shape)).first;
  return known->second;
}

//===----------------------------------------------------------------------===//
// Work in flight
//===----------------------------------------------------------------------===//

bool LoadedProgram::noteStream(StreamKey stream) {
  std::scoped_lock lock(mutex);
  return streams.insert(stream).second;
}

bool LoadedProgram::hasEnded(CUstream stream) {
  const Driver &driver = device.driver;
  std::scoped_lock lock(mutex);
  if (streams.contains(getKey(stream))) {
    ends.reserve(ends.size() + 1);
    CUevent event = nullptr;
    driver.check(driver.EventCreate(&event, CU_EVENT_DISABLE_TIMING),
                 "create an event");
    ends.push_back(event);
    driver.check(driver.EventRecord(event, stream), "record an event");
    streams.erase(getKey(stream));
  }
  return streams.empty() && std::ranges::all_of(ends, [&](CUevent event) {
           CUresult result = driver.EventQuery(event);
           if (result != CUDA_ERROR_NOT_READY)
             driver.check(result, "query an event");
           return result == CUDA_SUCCESS;
         });
}
