//===- RewriteKernels.h - Rewrites kernels that are alike only once -------===//

#ifndef FUSION_DIALECT_FUSION_TRANSFORMS_REWRITEKERNELS_H
#define FUSION_DIALECT_FUSION_TRANSFORMS_REWRITEKERNELS_H

#include "Dialect/Fusion/Sizes/SizeAnalysis.h"

namespace mlir::fusion {

/// Has the effect of calling `rewrite` on each kernel of `entry` that `applies`
/// to, until one fails. But where a kernel, or a guard around some, is like an
/// earlier one, what that became is copied.
///
/// `rewrite` may change its kernel, or replace it by ops in its place. What it
/// does may depend only on the `KernelPattern`, and on whether the kernel is
/// one of `marked`.
LogicalResult rewriteKernels(func::FuncOp entry, SizeAnalysis &sizes,
                             function_ref<bool(KernelOp)> applies,
                             function_ref<LogicalResult(KernelOp)> rewrite,
                             const DenseSet<Operation *> &marked = {});

} // namespace mlir::fusion

#endif // FUSION_DIALECT_FUSION_TRANSFORMS_REWRITEKERNELS_H
