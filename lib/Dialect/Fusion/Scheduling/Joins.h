//===- Joins.h - Axes that a kernel runs through as one -------------------===//
//
// A schedule can merge any axes, but must then divide a position to tell them
// apart. Where no index needs them apart, they can be one axis instead:
//
//   i < m, j < n    load x[i * n + j] if i < k
//   p < m * n       load x[p] if p < k * n
//
//===----------------------------------------------------------------------===//

#ifndef FUSION_DIALECT_FUSION_SCHEDULING_JOINS_H
#define FUSION_DIALECT_FUSION_SCHEDULING_JOINS_H

#include "Dialect/Fusion/Kernel/KernelGraph.h"

namespace mlir::fusion {

/// Returns `graph` with `axes`, which rise, as one in the place of the last.
std::optional<KernelGraph> joinAxes(const KernelGraph &graph,
                                    ArrayRef<unsigned> axes);

/// Returns `graph` with all neighbouring axes joined that can be.
KernelGraph joinNeighbours(KernelGraph graph);

} // namespace mlir::fusion

#endif // FUSION_DIALECT_FUSION_SCHEDULING_JOINS_H
