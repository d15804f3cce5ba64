//===- SharedMemory.h - How much shared memory a schedule needs -----------===//

#ifndef FUSION_DIALECT_FUSION_KERNEL_SHAREDMEMORY_H
#define FUSION_DIALECT_FUSION_KERNEL_SHAREDMEMORY_H

#include "Dialect/Fusion/Kernel/Placement.h"

namespace mlir::fusion {

/// Returns the most that a block takes.
double countSharedBytes(const KernelGraph &graph, const Placement &placement);

/// Whether each thread has the same points along `axes` in both layouts. Such a
/// value is given no shared memory.
bool areAlike(const Placement &placement, BitSet axes, unsigned from,
              unsigned to);

} // namespace mlir::fusion

#endif // FUSION_DIALECT_FUSION_KERNEL_SHAREDMEMORY_H
