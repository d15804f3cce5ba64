# The interpreter: everything but the driver API.
add_library(FusionSimulator OBJECT
  ISA/Approximate.cpp
  ISA/Async.cpp
  ISA/Barrier.cpp
  ISA/Bitwise.cpp
  ISA/BulkCopy.cpp
  ISA/Compare.cpp
  ISA/Control.cpp
  ISA/Convert.cpp
  ISA/Costs.cpp
  ISA/Decoder.cpp
  ISA/Float.cpp
  ISA/Fragments.cpp
  ISA/Integer.cpp
  ISA/KernelBuilder.cpp
  ISA/Matrix.cpp
  ISA/MatrixDescriptor.cpp
  ISA/MatrixMultiply.cpp
  ISA/Memory.cpp
  ISA/MemoryBarriers.cpp
  ISA/Module.cpp
  ISA/Move.cpp
  ISA/Ranking.cpp
  ISA/SpecialRegisters.cpp
  ISA/TensorCore.cpp
  ISA/WarpLevel.cpp
  ISA/Warpgroup.cpp
  Machine/Access.cpp
  Machine/AsyncProxy.cpp
  Machine/Block.cpp
  Machine/Buffer.cpp
  Machine/BulkQueue.cpp
  Machine/BulkTransfer.cpp
  Machine/Clocks.cpp
  Machine/Cluster.cpp
  Machine/Launch.cpp
  Machine/MemoryBarrier.cpp
  Machine/MultiplyQueue.cpp
  Machine/Ordering.cpp
  Machine/RaceCheck.cpp
  Machine/Reuse.cpp
  Machine/Scouts.cpp
  Machine/Synchronization.cpp
  Machine/Warp.cpp
  PTX/Lexer.cpp
  PTX/OperandParser.cpp
  PTX/Parser.cpp
  PTX/Type.cpp
  Support/DeviceProfile.cpp
  Support/FloatFormat.cpp
  Support/Options.cpp
)

add_library(fusion_sim SHARED
  Driver/Allocations.cpp
  Driver/Capture.cpp
  Driver/Contexts.cpp
  Driver/Copies.cpp
  Driver/Devices.cpp
  Driver/Driver.cpp
  Driver/Errors.cpp
  Driver/Functions.cpp
  Driver/Launches.cpp
  Driver/Modules.cpp
  Driver/Pools.cpp
  Driver/ProcAddress.cpp
  Driver/StreamOrder.cpp
  Driver/Streams.cpp
  Driver/TensorMaps.cpp
  Report/Analysis.cpp
  Report/Assembler.cpp
  Report/JSON.cpp
  Report/Table.cpp
  Timing/Caches.cpp
  Timing/Demand.cpp
  Timing/Estimate.cpp
)

# An interpreter is useless unoptimized, so this is optimized in every build.
# Contraction would fuse roundings that the instructions keep apart.
# No wide vector crosses a call, so their ABI does not matter.
target_compile_options(FusionSimulator PRIVATE -O2 -ffp-contract=off -fno-math-errno -Wno-psabi)
set_target_properties(FusionSimulator PROPERTIES
  CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
# Most of the time to compile a file goes to the standard headers.
set_target_properties(FusionSimulator fusion_sim PROPERTIES
  UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 16)
target_link_libraries(FusionSimulator PUBLIC FusionCUDAHeaders)

# -Bsymbolic keeps its calls to itself from reaching a real driver in the same
# process. It is never unloaded, because threads keep state in it.
target_link_libraries(fusion_sim PRIVATE FusionSimulator)
target_link_options(fusion_sim PRIVATE LINKER:-Bsymbolic LINKER:-z,nodelete
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/Exports.map)
