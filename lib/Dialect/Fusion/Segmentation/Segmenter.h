//===- Segmenter.h - Deciding where kernels begin and end -----------------===//
//
// An anchor is an op whose result may have to be stored: a result of the entry,
// a reduction, a scan, a scatter, a boundary, a costly value with several
// users, or an operand of a matrix product. Every other op is computed again
// wherever it is needed. A segment is a set of anchors that share a kernel.
//
//===----------------------------------------------------------------------===//

#ifndef FUSION_DIALECT_FUSION_SEGMENTATION_SEGMENTER_H
#define FUSION_DIALECT_FUSION_SEGMENTATION_SEGMENTER_H

#include "Dialect/Fusion/Formation/Formation.h"
#include "Support/Target.h"

#include "llvm/ADT/SetVector.h"

namespace mlir::fusion {

/// Makes each ragged reduction one over pieces and one over their results, and
/// puts in memory the offsets that will be searched.
LogicalResult splitRaggedReductions(ModuleOp module);

/// Gives each value that may be stored the layout of what it is computed from.
void layOutTemporaries(func::FuncOp entry, SizeAnalysis &sizes);

/// Whether `op` is an anchor whatever it costs to compute it again.
bool mustAnchor(Operation *op);

/// Whether each operand of `product` has an axis that the other lacks.
bool multipliesAcross(Operation *product);

/// Emits `sum` as a batched product, if it is of outer products and gains by
/// that. Returns null otherwise.
Value multiplyByItems(RaggedReduceOp sum, SizeAnalysis &sizes);

/// Returns the ops that must start as anchors, in program order.
SetVector<Operation *> findAnchors(func::FuncOp entry, SizeAnalysis &sizes);

/// Returns the size of `value` in memory, by `estimate`.
double estimateBytes(Value value, SizeAnalysis &sizes);

struct Segment {
  /// Its loads and stores name the program's values.
  KernelGraph graph;
  /// For each value that it loads from another segment, why they are not one.
  SmallVector<std::pair<Value, StringRef>> boundaries;
};

/// Returns the kernels of `entry`, in an order that keeps few tensors alive.
FailureOr<std::vector<Segment>> segment(func::FuncOp entry, SizeAnalysis &sizes,
                                        const Target &target);

/// Returns why the tensor of the access at `loc` is in memory, if the segmenter
/// put it there. The reason rides on the location, which passes keep.
StringRef getBoundaryReason(Location loc);

} // namespace mlir::fusion

#endif // FUSION_DIALECT_FUSION_SEGMENTATION_SEGMENTER_H
