//===- XLAHandler.cpp - Runs program files inside XLA's executables -------===//
//
// XLA calls from threads of its own, so nothing here takes the GIL. Each call
// site in an executable owns its program, and frees it with the executable.
//
//===----------------------------------------------------------------------===//

#include "XLAHandler.h"

#include "XLAInterface.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallVector.h"

using namespace fusion;
using namespace fusion::python;

namespace {
/// XLA's CPU, where the simulator works, or its GPUs.
struct XLAPlatform {
  bool isHost;
  /// XLA numbers the type when it is registered.
  int64_t siteType = 0;
  std::map<int, Accelerator *> devices = {};
};

class CallSite {
public:
  explicit CallSite(std::string_view file) { require(program.load(file)); }

  void run(const xla::Call &call, const XLAPlatform &platform, int ordinal,
           FusionStream stream);

private:
  Program program;
  std::mutex mutex;
  std::map<int, Context> contexts;
};
} // namespace

void CallSite::run(const xla::Call &call, const XLAPlatform &platform,
                   int ordinal, FusionStream stream) {
  const FusionEntry &entry = *program.getEntry(0);
  auto found = platform.devices.find(ordinal);
  if (found == platform.devices.end())
    runtime::refuse("device ", ordinal, " is not one of JAX's local devices");
  if (!std::cmp_equal(call.arguments.count, entry.numArguments) ||
      !std::cmp_equal(call.results.count, entry.numResults))
    runtime::refuse("the call does not have the signature of its program");
  Accelerator &device = *found->second;
  std::scoped_lock lock(mutex);
  Context &context = contexts[ordinal];
  if (!context)
    require(context.create(program, device.device));

  llvm::SmallVector<Tensor, 8> tensors;
  auto describe = [&](const xla::Buffer &buffer, const FusionParameter &own) {
    // A program has complex numbers as pairs, and JAX's have static shapes.
    bool isComplex = own.rank == buffer.rank + 1;
    return tensors.emplace_back().view = {
               .data = buffer.data,
               .device = {platform.isHost ? kDLCUDAHost : kDLCUDA, ordinal},
               .ndim = static_cast<int32_t>(buffer.rank + isComplex),
               .dtype = own.dtype,
               .shape =
                   isComplex ? const_cast<int64_t *>(own.shape) : buffer.shape,
               .strides = nullptr,
               .byte_offset = 0};
  };
  for (size_t index = 0; index < entry.numArguments; ++index)
    require(context.bindArgument(
        index, describe(*call.arguments.items[index], entry.arguments[index])));
  for (size_t index = 0; index < entry.numResults; ++index)
    require(context.bindResult(
        index, describe(*call.results.items[index], entry.results[index])));
  if (platform.isHost)
    return device.runOnHostMemory(context, tensors);
  device.checkFaults(kEarlierCall);
  require(device.run(context, stream));
}

/// Answers XLA's question about a handler, if that is what `call` is.
static bool answerQuery(const xla::Call &call, int64_t stateType) {
  if (!call.extension || call.extension->kind != xla::kMetadataQuery)
    return false;
  xla::Metadata &metadata = *call.extension->metadata;
  metadata.version = {};
  metadata.traits = 0;
  metadata.stateType = stateType;
  return true;
}

template <typename Body>
static xla::Status *reportErrors(const xla::Call &call, Body body) {
  Error error = runtime::catchErrors(body);
  if (!error)
    return nullptr;
  xla::NewError created{{}, error.getMessage(), xla::kInternalError};
  return call.services->createError(&created);
}

template <XLAPlatform &Where>
static xla::Status *instantiateSite(xla::Call *call) {
  if (answerQuery(*call, Where.siteType))
    return nullptr;
  xla::State state{
      {}, call->execution, xla::kInstantiateStage, &Where.siteType, nullptr};
  xla::Status *error = reportErrors(*call, [&] {
    if (call->attributes.count != 1)
      runtime::refuse("a call's only attribute must be its program");
    auto *file = static_cast<xla::Text *>(call->attributes.values[0]);
    state.value = new CallSite({file->data, file->size});
  });
  return error ? error : call->services->setState(&state);
}

template <XLAPlatform &Where>
static xla::Status *executeSite(xla::Call *call) {
  if (answerQuery(*call, 0))
    return nullptr;
  xla::State state{
      {}, call->execution, xla::kInstantiateStage, &Where.siteType, nullptr};
  xla::Question<void *> stream{{}, call->execution};
  xla::Question<int32_t> ordinal{{}, call->execution};
  xla::Status *error = call->services->getState(&state);
  if (!error && !Where.isHost)
    error = call->services->getStream(&stream);
  if (!error && !Where.isHost)
    error = call->services->getOrdinal(&ordinal);
  return error ? error : reportErrors(*call, [&] {
    static_cast<CallSite *>(state.value)
        ->run(*call, Where, ordinal.answer,
              static_cast<FusionStream>(stream.answer));
  });
}

template <XLAPlatform &Where>
static std::pair<nb::dict, nb::dict>
describeHandler(Platform &platform, const std::vector<int> &ordinals) {
  static xla::StateType siteType{
      {}, [](void *site) { delete static_cast<CallSite *>(site); }};
  for (int ordinal : ordinals)
    Where.devices[ordinal] = &platform.open(ordinal);
  nb::dict type, stages;
  type["type_id"] = nb::capsule(&Where.siteType);
  type["type_info"] = nb::capsule(&siteType);
  auto *instantiate = reinterpret_cast<void *>(instantiateSite<Where>),
       *execute = reinterpret_cast<void *>(executeSite<Where>);
  stages["instantiate"] = nb::capsule(instantiate);
  stages["execute"] = nb::capsule(execute);
  return {type, stages};
}

static XLAPlatform xlaHost{true}, xlaGPUs{false};

std::pair<nb::dict, nb::dict>
python::makeXLAHandler(Platform &platform, const std::vector<int> &ordinals) {
  return platform.takesHostMemory()
             ? describeHandler<xlaHost>(platform, ordinals)
             : describeHandler<xlaGPUs>(platform, ordinals);
}
