//===- Variants.h - A kernel, for some of its dynamic sizes ---------------===//
//
// A variant is the kernel with a fact about a dynamic size written into it: n
// becomes 8 * (n / 8), or an extent e becomes min(e, 4096). Under the guard
// these change nothing, but they tell the scheduler and the lowering what it
// ensures. Where a guard is on a product of sizes, only their guesses change.
//
//===----------------------------------------------------------------------===//

#ifndef FUSION_DIALECT_FUSION_SCHEDULING_VARIANTS_H
#define FUSION_DIALECT_FUSION_SCHEDULING_VARIANTS_H

#include "Dialect/Fusion/Kernel/KernelGraph.h"

namespace mlir::fusion {

/// A kernel that applies where `margin` is not negative.
struct Variant {
  Expr margin;
  KernelGraph graph;
};

/// Returns the variant in which rows are whole vectors, if that widens
/// accesses.
std::optional<Variant> assumeAligned(const KernelGraph &graph);

/// Returns variants for ranges of a dynamic fold's length, shortest first, and
/// then those for a few long folds.
SmallVector<Variant> assumeBounded(const KernelGraph &graph);

/// Whether a kernel without folds is small enough to get variants for the
/// lengths of its rows.
bool repaysRowVariants(const KernelGraph &graph);

/// Returns the variant that serves the row length which `estimate` guesses.
std::optional<KernelGraph> assumeTypical(const KernelGraph &graph);

} // namespace mlir::fusion

#endif // FUSION_DIALECT_FUSION_SCHEDULING_VARIANTS_H
