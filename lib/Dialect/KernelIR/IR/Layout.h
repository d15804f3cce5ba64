//===- Layout.h - Questions about the layouts of tiles --------------------===//

#ifndef FUSION_DIALECT_KERNELIR_IR_LAYOUT_H
#define FUSION_DIALECT_KERNELIR_IR_LAYOUT_H

#include "fusion/Dialect/KernelIR/IR/KernelIR.h"

namespace mlir::fusion::kir {

/// The threads of the four warps that do a `wgmma` together.
inline constexpr int64_t kWarpgroup = 128;

/// Returns the number of dimensions; 0 for a scalar.
unsigned getRank(Type tile);

/// Returns the layout of `tile`, in which a scalar's threads are all replicas.
Factors getLayout(Type tile, int64_t numThreads);

/// Returns `tile` without the factors that `isDropped` accepts. Threads among
/// them become replicas.
Type dropFactors(Type tile, function_ref<bool(const Factor &)> isDropped);

/// Returns the type of the positions along `dim` of `tile`.
Type getPositionType(Type tile, unsigned dim);

/// Whether `layout` has registers along `dim`.
bool hasRegisters(ArrayRef<Factor> layout, unsigned dim);

/// Whether repeating `from` gives a tile like `to`.
bool canBroadcast(Type from, Type to);

/// Whether threads differ in what they hold of `tile`.
bool variesOverThreads(Type tile);

/// Whether the threads of one warpgroup do.
bool variesWithinWarpgroups(Type tile);

/// Whether some threads hold the same elements of `tile`.
bool hasReplicas(Type tile);

/// Returns the size of a block of the kernel that holds `op`.
int64_t getNumThreads(Operation *op);

} // namespace mlir::fusion::kir

#endif // FUSION_DIALECT_KERNELIR_IR_LAYOUT_H
