//===- Divergence.h - Whether threads may leave a loop apart --------------===//

#ifndef FUSION_DIALECT_KERNELIR_TILES_DIVERGENCE_H
#define FUSION_DIALECT_KERNELIR_TILES_DIVERGENCE_H

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::fusion::kir {

/// Whether any of `values` may differ between the blocks of a cluster.
/// What has been in shared memory or round a loop is taken to.
bool variesOverCluster(ValueRange values);

/// Returns an op of `loop` at which threads or blocks that differ in `counts`
/// wait for one another, or null. If there is one, the loop cannot stop at
/// those counts.
Operation *findMeeting(scf::ForOp loop, ValueRange counts);

} // namespace mlir::fusion::kir

#endif // FUSION_DIALECT_KERNELIR_TILES_DIVERGENCE_H
