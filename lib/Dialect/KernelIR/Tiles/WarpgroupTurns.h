//===- WarpgroupTurns.h - The turns in which a warpgroup's rows have work -===//

#ifndef FUSION_DIALECT_KERNELIR_TILES_WARPGROUPTURNS_H
#define FUSION_DIALECT_KERNELIR_TILES_WARPGROUPTURNS_H

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::fusion::kir {

/// Emits bounds within those of `loop`, which has been trimmed to its masks,
/// that differ from warpgroup to warpgroup. Returns nothing unless those have
/// rows of their own, and never wait for one another in it.
std::optional<std::pair<Value, Value>> emitWarpgroupTurns(scf::ForOp loop);

} // namespace mlir::fusion::kir

#endif // FUSION_DIALECT_KERNELIR_TILES_WARPGROUPTURNS_H
