//===- Runtime.cpp - The part of the CUDA runtime that CUB's sort calls ---===//
//
// NVIDIA's runtime library loads fatbins, which the simulator refuses. This one
// takes the same kernels as PTX, and passes each call on to the driver. The two
// APIs number their errors and attributes alike.
//
//===----------------------------------------------------------------------===//

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <map>
#include <utility>

namespace {
struct Configuration {
  dim3 grid, block;
  size_t sharedBytes = 0;
  cudaStream_t stream = nullptr;
};
} // namespace

static CUmodule module;
static Configuration pushed;
static size_t filledBytes;

/// Each kernel's name, by the address of its stub on the host.
static std::map<const void *, const char *> &getNames() {
  static std::map<const void *, const char *> names;
  return names;
}

/// Returns null for an unknown stub, which the driver then refuses.
static CUfunction findKernel(const void *stub) {
  CUfunction kernel = nullptr;
  if (auto found = getNames().find(stub); found != getNames().end())
    cuModuleGetFunction(&kernel, module, found->second);
  return kernel;
}

static cudaError_t convert(CUresult status) {
  return static_cast<cudaError_t>(status);
}

extern "C" {

int loadKernels(const char *ptx) { return cuModuleLoadData(&module, ptx); }

/// The simulator's report has only launches, so fills are counted here.
size_t takeFilledBytes() { return std::exchange(filledBytes, 0); }

//===----------------------------------------------------------------------===//
// What the code that nvcc generates calls
//===----------------------------------------------------------------------===//

void **__cudaRegisterFatBinary(void *) {
  static void *handle;
  return &handle;
}
void __cudaRegisterFatBinaryEnd(void **) {}
void __cudaUnregisterFatBinary(void **) {}
char __cudaInitModule(void **) { return 0; }
void __cudaRegisterVar(void **, char *, char *, const char *, int, size_t, int,
                       int) {}

void __cudaRegisterFunction(void **, const char *stub, char *, const char *name,
                            int, uint3 *, uint3 *, dim3 *, dim3 *, int *) {
  getNames()[stub] = name;
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t sharedBytes,
                                     cudaStream_t stream) {
  pushed = {grid, block, sharedBytes, stream};
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3 *grid, dim3 *block,
                                       size_t *sharedBytes, void *stream) {
  *grid = pushed.grid;
  *block = pushed.block;
  *sharedBytes = pushed.sharedBytes;
  *static_cast<cudaStream_t *>(stream) = pushed.stream;
  return cudaSuccess;
}

cudaError_t __cudaGetKernel(CUfunction *kernel, const void *stub) {
  *kernel = findKernel(stub);
  return *kernel ? cudaSuccess : cudaErrorInvalidDeviceFunction;
}

/// `<<<...>>>` drops this status, so it is kept for `cudaPeekAtLastError`.
static cudaError_t lastError;
cudaError_t __cudaLaunchKernel(CUfunction kernel, dim3 grid, dim3 block,
                               void **arguments, size_t sharedBytes,
                               cudaStream_t stream) {
  return lastError = convert(
             cuLaunchKernel(kernel, grid.x, grid.y, grid.z, block.x, block.y,
                            block.z, sharedBytes, stream, arguments, nullptr));
}

//===----------------------------------------------------------------------===//
// What CUB calls
//===----------------------------------------------------------------------===//

cudaError_t cudaPeekAtLastError() { return lastError; }
cudaError_t cudaGetLastError() { return std::exchange(lastError, cudaSuccess); }
cudaError_t cudaGetDevice(int *device) {
  return convert(cuCtxGetDevice(device));
}
cudaError_t cudaGetDeviceCount(int *count) {
  return convert(cuDeviceGetCount(count));
}

cudaError_t cudaDeviceGetAttribute(int *value, cudaDeviceAttr attribute,
                                   int device) {
  return convert(cuDeviceGetAttribute(
      value, static_cast<CUdevice_attribute>(attribute), device));
}

/// CUB reads only the architecture, by which it chooses its tiles.
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes *attributes,
                                  const void *stub) {
  *attributes = {};
  return convert(cuFuncGetAttribute(&attributes->ptxVersion,
                                    CU_FUNC_ATTRIBUTE_PTX_VERSION,
                                    findKernel(stub)));
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
    int *blocks, const void *stub, int threads, size_t sharedBytes, unsigned) {
  return convert(cuOccupancyMaxActiveBlocksPerMultiprocessor(
      blocks, findKernel(stub), threads, sharedBytes));
}

cudaError_t cudaMemsetAsync(void *memory, int value, size_t bytes,
                            cudaStream_t stream) {
  filledBytes += bytes;
  return convert(cuMemsetD8Async(reinterpret_cast<CUdeviceptr>(memory), value,
                                 bytes, stream));
}

// CUB names these, but a sort of whole keys on one device does not reach them.
cudaError_t cudaSetDevice(int) { return cudaErrorNotSupported; }
cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t *, const void *,
                                void **) {
  return cudaErrorNotSupported;
}
cudaError_t cudaMemcpyAsync(void *, const void *, size_t, cudaMemcpyKind,
                            cudaStream_t) {
  return cudaErrorNotSupported;
}

} // extern "C"
