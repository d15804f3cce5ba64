//===- Device.h - A primary context and the code loaded into it -----------===//

#ifndef FUSION_RUNTIME_DEVICE_H
#define FUSION_RUNTIME_DEVICE_H

#include "Runtime/Faults.h"
#include "Runtime/LoadedProgram.h"

#include <atomic>
#include <memory>

/// Destroying a program calls no driver function, since a garbage collector may
/// do it in the middle of a capture. The device unloads its code later.
struct FusionDevice {
  FusionDevice(const char *library, int ordinal);
  ~FusionDevice();
  FusionDevice(const FusionDevice &) = delete;
  FusionDevice &operator=(const FusionDevice &) = delete;

  fusion::runtime::CurrentContext makeCurrent() const {
    return {driver, context};
  }
  int getAttribute(CUdevice_attribute attribute) const;

  /// Returns the one record of `program`, which lasts as long as it does.
  fusion::runtime::LoadedProgram &
  getLoaded(const std::shared_ptr<const fusion::format::ProgramT> &program);

  /// Unloads the programs that are gone and whose work is known to have ended,
  /// without waiting. `stream` must not be capturing.
  void unloadIdle(CUstream stream);
  /// Waits for the device if any program is gone, and unloads them all.
  void unloadGone();
  void trim();

  /// Returns the kernel of StridedCopy.cpp, loading it on first use.
  CUfunction getStridedCopy();
  /// Returns the pool of scratch memory, making it on first use.
  CUmemoryPool getPool();

  /// These two need the relaxed capture mode.
  CUmodule loadPTX(const char *ptx) const;
  /// Returns new memory that holds `data` or, if that is empty, `bytes` zeros.
  /// `inspect` sees each piece of `data` on its way, and may refuse it.
  CUdeviceptr upload(std::span<const uint8_t> data, size_t bytes,
                     std::string_view what,
                     const fusion::runtime::Inspector &inspect = nullptr) const;
  /// Enqueues the same for memory that exists.
  CUresult write(CUdeviceptr address, std::span<const uint8_t> data,
                 size_t bytes, CUstream stream) const;

  /// Returns a handle whose end calls no driver function.
  std::shared_ptr<CUgraphExec_st> instantiate(CUgraph graph);

  bool isCapturing(CUstream stream) const;
  /// Makes the graph that `stream` is capturing, and all that is made from it,
  /// share `object` until their last launch has ended.
  void lendToGraph(CUstream stream, std::shared_ptr<const void> object) const;

  /// Waits for `stream`, then reads and clears `faultFlag`.
  int32_t takeFault(CUstream stream);

  const fusion::runtime::Driver driver;
  const int ordinal;
  /// 90 for sm_90.
  int arch = 0;
  CUdeviceptr faultFlag = 0;
  fusion::runtime::FaultTable faults;

private:
  void open();
  void close() noexcept;
  void destroyUnusedGraphs();

  CUdevice device = 0;
  CUcontext context = nullptr;
  /// Uploads constants without touching a stream that may be capturing.
  CUstream uploadStream = nullptr;

  std::mutex mutex;
  std::map<std::weak_ptr<const fusion::format::ProgramT>,
           fusion::runtime::LoadedProgram, std::owner_less<>>
      programs;
  std::map<CUgraphExec, std::weak_ptr<CUgraphExec_st>> graphs;
  CUmodule stridedCopyModule = nullptr;
  CUfunction stridedCopy = nullptr;
  std::atomic<CUmemoryPool> pool = nullptr;
};

#endif // FUSION_RUNTIME_DEVICE_H
