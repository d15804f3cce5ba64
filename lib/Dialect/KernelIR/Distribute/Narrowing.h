//===- Narrowing.h - The sizes at which indices fit 32 bits ---------------===//
//
// With a dynamic size, nearly every index may need 64 bits, and nearly none
// does. So a kernel may take some to fit, and keep a bound on each in terms of
// sizes. The host then launches it only if all of those are small enough.
//
//===----------------------------------------------------------------------===//

#ifndef FUSION_DIALECT_KERNELIR_DISTRIBUTE_NARROWING_H
#define FUSION_DIALECT_KERNELIR_DISTRIBUTE_NARROWING_H

#include "Support/Expr.h"

#include "llvm/ADT/MapVector.h"

namespace mlir::fusion::kir {

class Narrowing {
public:
  /// Takes `expr` to fit an i32 wherever none of `conditions` is negative.
  /// Returns false if sizes cannot ensure that.
  bool assumeFits(Expr expr, ArrayRef<Expr> conditions = {});

  /// Returns an expression of sizes. Unless it is negative, all that was
  /// assumed holds.
  Expr getMargin(ExprContext &context) const;

private:
  /// Bounds that differ only in their coefficients are joined. The key is the
  /// bound with each coefficient 1.
  llvm::MapVector<Expr, Expr> bounds;
};

} // namespace mlir::fusion::kir

#endif // FUSION_DIALECT_KERNELIR_DISTRIBUTE_NARROWING_H
