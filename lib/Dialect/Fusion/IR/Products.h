//===- Products.h - Sums that the user wrote as matrix products -----------===//

#ifndef FUSION_DIALECT_FUSION_IR_PRODUCTS_H
#define FUSION_DIALECT_FUSION_IR_PRODUCTS_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/StringRef.h"

namespace mlir::fusion {

/// Says that a `fusion.reduce` is the sum of a matrix product or a convolution.
/// Its shapes cannot: with one row it looks like any other sum of products.
inline constexpr StringLiteral kProductAttr = "fusion.product";

} // namespace mlir::fusion

#endif // FUSION_DIALECT_FUSION_IR_PRODUCTS_H
