//===- Expansions.h - What each scalar op becomes -------------------------===//

#ifndef FUSION_CONVERSION_MATHTONVVM_EXPANSIONS_H
#define FUSION_CONVERSION_MATHTONVVM_EXPANSIONS_H

#include "Conversion/MathToNVVM/FormulaBuilder.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace mlir::fusion {

// Each of these returns the replacement for `op`, or null if the op is of
// another family or upstream already lowers it correctly.
Value expandIntegerOp(FormulaBuilder &builder, Operation *op);
Value expandCast(FormulaBuilder &builder, Operation *op);
Value expandFloatOp(FormulaBuilder &builder, Operation *op);

/// Returns `base` to a positive power, by squaring.
Scalar raise(Scalar base, uint64_t exponent);

inline bool isFp8(Type type) {
  return isa<Float8E4M3FNType, Float8E5M2Type>(type);
}

/// Converts between float types with one rounding, to nearest. An fp8 result
/// saturates. An fp8 value is only ever touched by `arith.bitcast`.
Scalar convertFloat(Scalar x, Type type);

/// The short forms of f32 functions, for the default and fast modes.
namespace approximate {
Scalar divide(Scalar a, Scalar b);
Scalar sqrt(Scalar x);
Scalar rsqrt(Scalar x);
Scalar exp(Scalar x);
Scalar exp2(Scalar x);
Scalar log(Scalar x);
Scalar log1p(Scalar x);
Scalar tanh(Scalar x);
Scalar erf(Scalar x);
} // namespace approximate

/// Rewrites the conversions to floats of integers that are a few bits of a
/// word.
void convertBitFields(Operation *kernel);

/// If `op` packs values that were just narrowed to fp8, gives its users a
/// vector that takes half the instructions.
void narrowFp8InPairs(FormulaBuilder &builder, vector::FromElementsOp op);

} // namespace mlir::fusion

#endif // FUSION_CONVERSION_MATHTONVVM_EXPANSIONS_H
