//===- Simplify.h - Rewrites of whole-tensor arithmetic -------------------===//
//
// They run once, before the program is cut into kernels, so that a value has
// the same bits in every kernel that computes it.
//
//===----------------------------------------------------------------------===//

#ifndef FUSION_DIALECT_FUSION_TRANSFORMS_SIMPLIFY_H
#define FUSION_DIALECT_FUSION_TRANSFORMS_SIMPLIFY_H

#include "Dialect/Fusion/Sizes/SizeAnalysis.h"

namespace mlir::fusion {

/// Replaces each sum that has only one term which may not be zero by a lookup.
void lookUpOneHotSums(func::FuncOp entry, SizeAnalysis &sizes);

/// Makes the targets of an ordered or a large scatter fetch their updates.
void scatterByTargets(func::FuncOp entry, SizeAnalysis &sizes);

/// Builds each sort and top-k from sorts that fit on chip.
void expandSorts(func::FuncOp entry, SizeAnalysis &sizes);

/// Makes sums and products of narrow floats accumulate in f32, and gives atomic
/// scatters elements that the hardware can update.
void widenAccumulators(func::FuncOp entry, SizeAnalysis &sizes);

/// Returns the result of a scatter that adds narrow floats, as gathers of each
/// row's updates, or null if that would not pay.
Value gatherUpdates(ScatterOp op, SizeAnalysis &sizes);

/// Turns `a * b + c`, `a * b - c` and `c - a * b` into `math.fma`, unless `c`
/// may be meant to cancel the product.
void contractProducts(func::FuncOp entry);

/// Lets the pieces of a concatenated or padded result write themselves, where
/// one kernel for all would take a pass more.
void joinResultsInPlace(func::FuncOp entry, SizeAnalysis &sizes);

/// Moves reductions and pads ahead of the scans that feed them.
void moveScansLast(func::FuncOp entry, SizeAnalysis &sizes);

} // namespace mlir::fusion

#endif // FUSION_DIALECT_FUSION_TRANSFORMS_SIMPLIFY_H
