//===- ElementTypes.h - Types that kernels hold as other types ------------===//

#ifndef FUSION_CONVERSION_LINALGTOFUSION_ELEMENTTYPES_H
#define FUSION_CONVERSION_LINALGTOFUSION_ELEMENTTYPES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/ImplicitLocOpBuilder.h"

namespace mlir::fusion::from_linalg {

/// Computes complex numbers as their two parts. In an entry's signature, those
/// lie along a last axis of 2.
LogicalResult splitComplexNumbers(ModuleOp module);

/// Holds numbers of 4 bits, and scales that are only an exponent, in bytes. In
/// an entry's signature, two of the former share one.
LogicalResult widenNibbles(ModuleOp module);

// What those two share.

/// Whether `accepts` accepts the elements of some value in `module`.
bool holdsElements(ModuleOp module, function_ref<bool(Type)> accepts);

/// Returns a tensor type like `type`, or the scalar `element`.
Type withElement(Type type, Type element);

/// Returns the elements of `pairs` at `position` along its last axis.
Value takeFromPairs(ImplicitLocOpBuilder &builder, Value pairs,
                    int64_t position);

/// Makes the type of `function` that of its body.
void updateType(Operation *function);

} // namespace mlir::fusion::from_linalg

#endif // FUSION_CONVERSION_LINALGTOFUSION_ELEMENTTYPES_H
