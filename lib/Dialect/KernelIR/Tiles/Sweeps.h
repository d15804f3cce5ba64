//===- Sweeps.h - In which turns of a loop a condition holds --------------===//

#ifndef FUSION_DIALECT_KERNELIR_TILES_SWEEPS_H
#define FUSION_DIALECT_KERNELIR_TILES_SWEEPS_H

#include "Dialect/KernelIR/IR/IndexReader.h"

namespace mlir::fusion::kir {

/// A condition of a mask, which moves by `step` in each turn of a loop and
/// otherwise depends only on what is known before it.
struct Sweep {
  /// Which of the mask's conditions it is.
  unsigned number;
  /// A bound on it in turn 0, which is the same in all threads.
  Value start;
  int64_t step;
};

enum class Extreme : uint8_t { Least, Most };

/// Some of a tile's positions along one dimension.
struct Band {
  unsigned dim;
  int64_t first, count;
};

/// Emits, before `loop`, the least or the most that each such condition of
/// `mask` is anywhere in the block, or in a `band` of it.
SmallVector<Sweep> emitSweeps(scf::ForOp loop, WithinOp mask, Extreme extreme,
                              std::optional<Band> band = std::nullopt);

/// A loop has no work before the greatest of `firsts`, or from `end` on.
struct BusyTurns {
  SmallVector<Value> firsts;
  Value end;
};

/// Emits, before `loop`, what its `kernel_ir.tile.idle_unless` say of the
/// block, or of a `band` of it.
BusyTurns emitBusyTurns(scf::ForOp loop,
                        std::optional<Band> band = std::nullopt);

} // namespace mlir::fusion::kir

#endif // FUSION_DIALECT_KERNELIR_TILES_SWEEPS_H
