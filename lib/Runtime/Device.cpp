//===- Device.cpp - A primary context and the code loaded into it ---------===//

#include "Runtime/Device.h"

#include "Runtime/StridedCopy.h"

using namespace fusion;
using namespace fusion::format;
using namespace fusion::runtime;

FusionDevice::FusionDevice(const char *library, int ordinal)
    : driver(library), ordinal(ordinal) {
  if (CUresult result = driver.DeviceGet(&device, ordinal))
    fail(FusionErrorNoDevice, "cannot find CUDA device ", ordinal, ": ",
         driver.describe(result));
  arch = 10 * getAttribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
         getAttribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  driver.check(driver.DevicePrimaryCtxRetain(&context, device),
               "retain the primary context");
  try {
    open();
  } catch (...) {
    close();
    throw;
  }
}

FusionDevice::~FusionDevice() { close(); }

void FusionDevice::open() {
  CurrentContext current = makeCurrent();
  RelaxedCapture relaxed(driver);
  driver.check(driver.StreamCreate(&uploadStream, CU_STREAM_NON_BLOCKING),
               "create a stream");
  faultFlag = upload(std::array<uint8_t, sizeof(int32_t)>(), sizeof(int32_t),
                     "the fault flag");
}

/// Failures are ignored: the context may be ruined, or the driver shutting
/// down.
void FusionDevice::close() noexcept {
  bool isPushed = driver.CtxPushCurrent(context) == CUDA_SUCCESS;
  if (faultFlag && isPushed)
    driver.CtxSynchronize();
  for (const auto &[graph, handle] : graphs)
    driver.GraphExecDestroy(graph);
  programs.clear();
  if (stridedCopyModule)
    driver.ModuleUnload(stridedCopyModule);
  if (pool)
    driver.MemPoolDestroy(pool);
  if (faultFlag)
    driver.MemFree(faultFlag);
  if (uploadStream)
    driver.StreamDestroy(uploadStream);
  if (isPushed)
    driver.CtxPopCurrent(&context);
  driver.DevicePrimaryCtxRelease(device);
}

int FusionDevice::getAttribute(CUdevice_attribute attribute) const {
  int value = 0;
  driver.check(driver.DeviceGetAttribute(&value, attribute, device),
               "query the device");
  return value;
}

bool FusionDevice::isCapturing(CUstream stream) const {
  // The legacy stream cannot capture, and asking would disturb those that do.
  if (!stream || stream == CU_STREAM_LEGACY)
    return false;
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  driver.check(driver.StreamIsCapturing(stream, &status), "query the stream");
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

void FusionDevice::lendToGraph(CUstream stream,
                               std::shared_ptr<const void> object) const {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  CUgraph graph = nullptr;
  driver.check(driver.StreamGetCaptureInfo(stream, &status, nullptr, &graph,
                                           nullptr, nullptr),
               "query the capture");
  if (status != CU_STREAM_CAPTURE_STATUS_ACTIVE)
    return;
  using Share = std::shared_ptr<const void>;
  auto share = std::make_unique<Share>(std::move(object));
  auto destroy = [](void *share) { delete static_cast<Share *>(share); };
  RelaxedCapture relaxed(driver);
  CUuserObject handle = nullptr;
  driver.check(driver.UserObjectCreate(&handle, share.get(), destroy, 1,
                                       CU_USER_OBJECT_NO_DESTRUCTOR_SYNC),
               "create a user object");
  std::ignore = share.release();
  // If the graph will not take the share, nothing ever frees it, which is safe.
  driver.GraphRetainUserObject(graph, handle, 1, CU_GRAPH_USER_OBJECT_MOVE);
}

int32_t FusionDevice::takeFault(CUstream stream) {
  CurrentContext current = makeCurrent();
  if (isCapturing(stream))
    refuse("cannot read the fault flag while the stream is capturing");
  int32_t flag = 0;
  driver.check(driver.MemcpyDtoHAsync(&flag, faultFlag, sizeof flag, stream),
               "read the fault flag");
  driver.check(driver.StreamSynchronize(stream), "wait for the stream");
  if (flag)
    driver.check(driver.MemsetD32Async(faultFlag, 0, 1, stream),
                 "clear the fault flag");
  return flag;
}

//===----------------------------------------------------------------------===//
// Loading
//===----------------------------------------------------------------------===//

CUresult FusionDevice::write(CUdeviceptr address, std::span<const uint8_t> data,
                             size_t bytes, CUstream stream) const {
  return bytes == 0 ? CUDA_SUCCESS
         : data.empty()
             ? driver.MemsetD8Async(address, 0, bytes, stream)
             : driver.MemcpyHtoDAsync(address, data.data(), bytes, stream);
}

/// A piece of this size is still in the processor's cache when the driver
/// copies it, so inspecting it costs no second read.
static constexpr size_t kInspectedBytes = 256 << 10;

CUdeviceptr FusionDevice::upload(std::span<const uint8_t> data, size_t bytes,
                                 std::string_view what,
                                 const Inspector &inspect) const {
  if (bytes == 0)
    return 0;
  CUdeviceptr address = 0;
  driver.check(driver.MemAlloc(&address, bytes), "allocate ", bytes,
               " bytes for ", what);
  try {
    size_t step = inspect ? kInspectedBytes : bytes;
    for (size_t done = 0; done < bytes; done += step) {
      std::span piece = data.subspan(done, std::min(step, data.size() - done));
      if (inspect)
        inspect(piece);
      driver.check(write(address + done, piece, std::min(step, bytes - done),
                         uploadStream),
                   "upload ", what);
    }
    driver.check(driver.StreamSynchronize(uploadStream), "upload ", what);
  } catch (...) {
    driver.StreamSynchronize(uploadStream);
    driver.MemFree(address);
    throw;
  }
  return address;
}

std::shared_ptr<CUgraphExec_st> FusionDevice::instantiate(CUgraph graph) {
  destroyUnusedGraphs();
  CUgraphExec executable = nullptr;
  driver.check(driver.GraphInstantiateWithFlags(&executable, graph, 0),
               "instantiate a graph");
  std::shared_ptr<CUgraphExec_st> handle(executable, [](CUgraphExec) {});
  std::scoped_lock lock(mutex);
  graphs[executable] = handle;
  return handle;
}

CUmodule FusionDevice::loadPTX(const char *ptx) const {
  std::array<char, 4096> log = {};
  std::array options = {CU_JIT_ERROR_LOG_BUFFER,
                        CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  std::array<void *, 2> values = {log.data(), toPointer(log.size() - 1)};
  CUmodule module = nullptr;
  CUresult result = driver.ModuleLoadDataEx(&module, ptx, options.size(),
                                            options.data(), values.data());
  if (result == CUDA_SUCCESS)
    return module;
  std::string message =
      concat("cannot load the program's PTX: ", driver.describe(result),
             log[0] ? "\nnote: " : "", log.data());
  if (result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION)
    throw UnsupportedPTX{{Driver::classify(result), message}};
  fail(Driver::classify(result), message);
}

LoadedProgram &
FusionDevice::getLoaded(const std::shared_ptr<const ProgramT> &program) {
  std::scoped_lock lock(mutex);
  return programs.try_emplace(program, *this).first->second;
}

CUfunction FusionDevice::getStridedCopy() {
  std::scoped_lock lock(mutex);
  if (stridedCopy)
    return stridedCopy;
  RelaxedCapture relaxed(driver);
  if (!stridedCopyModule)
    stridedCopyModule = loadPTX(kStridedCopyPTX);
  driver.check(driver.ModuleGetFunction(&stridedCopy, stridedCopyModule,
                                        kStridedCopyName),
               "find the copy kernel");
  return stridedCopy;
}

/// The default pool gives its memory back whenever anything synchronizes, and
/// its settings are the host's.
CUmemoryPool FusionDevice::getPool() {
  if (pool)
    return pool;
  std::scoped_lock lock(mutex);
  if (pool)
    return pool;
  RelaxedCapture relaxed(driver);
  CUmemPoolProps properties = {};
  properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  properties.location.id = ordinal;
  CUmemoryPool created = nullptr;
  driver.check(driver.MemPoolCreate(&created, &properties),
               "create a memory pool");
  cuuint64_t keep = UINT64_MAX;
  CUresult result = driver.MemPoolSetAttribute(
      created, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &keep);
  if (result != CUDA_SUCCESS)
    driver.MemPoolDestroy(created);
  driver.check(result, "make a memory pool keep its memory");
  return pool = created;
}

//===----------------------------------------------------------------------===//
// Unloading
//===----------------------------------------------------------------------===//

/// The driver lets launches that are under way finish.
void FusionDevice::destroyUnusedGraphs() {
  std::scoped_lock lock(mutex);
  std::erase_if(graphs, [&](const auto &graph) {
    if (!graph.second.expired())
      return false;
    CurrentContext current = makeCurrent();
    driver.GraphExecDestroy(graph.first);
    return true;
  });
}

void FusionDevice::unloadIdle(CUstream stream) {
  RelaxedCapture relaxed(driver);
  destroyUnusedGraphs();
  std::scoped_lock lock(mutex);
  for (auto it = programs.begin(); it != programs.end();)
    it = it->first.expired() && it->second.hasEnded(stream) ? programs.erase(it)
                                                            : std::next(it);
}

void FusionDevice::unloadGone() {
  std::scoped_lock lock(mutex);
  // Programs that die during the wait may have enqueued more work since.
  std::vector<decltype(programs)::iterator> dead;
  for (auto it = programs.begin(); it != programs.end(); ++it)
    if (it->first.expired())
      dead.push_back(it);
  if (dead.empty())
    return;
  CurrentContext current = makeCurrent();
  driver.check(driver.CtxSynchronize(), "wait for the device");
  for (auto it : dead)
    programs.erase(it);
}

void FusionDevice::trim() {
  destroyUnusedGraphs();
  unloadGone();
  if (!pool)
    return;
  CurrentContext current = makeCurrent();
  RelaxedCapture relaxed(driver);
  driver.check(driver.MemPoolTrimTo(pool, 0), "trim the memory pool");
}
