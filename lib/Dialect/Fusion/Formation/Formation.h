//===- Formation.h - From tensor ops to the graph of one kernel -----------===//

#ifndef FUSION_DIALECT_FUSION_FORMATION_FORMATION_H
#define FUSION_DIALECT_FUSION_FORMATION_FORMATION_H

#include "Dialect/Fusion/Kernel/KernelGraph.h"

namespace mlir::fusion {

/// On a `tensor.empty`, says that each of its updates is a store of its own.
inline constexpr StringLiteral kInPlaceAttr = "fusion.in_place";

struct Formation {
  /// Loads and stores name the program's values, scalars too, as their tensors.
  std::optional<KernelGraph> graph;
  /// Why there is no graph.
  StringRef obstacle;
  /// If the obstacle is size, the ops that should be computed beforehand.
  SmallVector<Operation *> cuts;
};

/// Forms the kernel that stores `results`. It computes the ops that `isInside`
/// accepts, and loads the results of the others. Ancestry.h lists what it
/// reads.
Formation formKernel(SizeAnalysis &sizes, ArrayRef<Value> results,
                     function_ref<bool(Operation *)> isInside);

/// Returns the tensor that `op` changes where it lies, touching only the
/// updated elements, or null if `op` is computed element by element like any
/// other.
Value getUpdatedTensor(Operation *op);

/// Whether two updates of `scatter` can name one element.
bool mayCollide(ScatterOp scatter);

/// How the rows of a ragged tensor are divided among blocks.
struct Parts {
  /// The rows in a part, and a bound on the number of parts.
  Expr rows, most;
};
Parts chooseParts(ArrayRef<Expr> shape);

/// Whether `value` is in memory before any kernel runs.
bool isStored(Value value);

} // namespace mlir::fusion

#endif // FUSION_DIALECT_FUSION_FORMATION_FORMATION_H
