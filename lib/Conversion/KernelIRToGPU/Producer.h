//===- Producer.h - The warps that only copy boxes ------------------------===//

#ifndef FUSION_CONVERSION_KERNELIRTOGPU_PRODUCER_H
#define FUSION_CONVERSION_KERNELIRTOGPU_PRODUCER_H

#include "fusion/Dialect/KernelIR/IR/KernelIR.h"

namespace mlir::fusion {

/// Makes the producer's body read from shared memory what the block computed.
void passInputs(kir::ProducerOp op);

/// Emits a barrier for the kernel's first `threads`, and for no producer.
void emitBarrierOf(OpBuilder &builder, Location loc, int64_t threads);

/// Adds a warpgroup to the kernel for the producer's body, and keeps it from
/// the ops after `prologueEnd`.
void splitRoles(kir::ProducerOp op, Operation *prologueEnd);

} // namespace mlir::fusion

#endif // FUSION_CONVERSION_KERNELIRTOGPU_PRODUCER_H
