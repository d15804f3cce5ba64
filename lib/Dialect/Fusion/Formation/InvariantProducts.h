//===- InvariantProducts.h - The sums that are dots in any batch ----------===//

#ifndef FUSION_DIALECT_FUSION_FORMATION_INVARIANTPRODUCTS_H
#define FUSION_DIALECT_FUSION_FORMATION_INVARIANTPRODUCTS_H

#include "Dialect/Fusion/Sizes/SizeAnalysis.h"

namespace mlir::fusion {

struct InvariantProduct {
  Operation *multiply;
  /// A type of tensor cores that holds both of its operands.
  Type term;
};

/// Returns what `sum` adds up, if its entry is batch-invariant and tensor cores
/// are to do it. That follows from the program and the length of the sum alone.
std::optional<InvariantProduct> findInvariantProduct(ReduceOp sum,
                                                     SizeAnalysis &sizes);

} // namespace mlir::fusion

#endif // FUSION_DIALECT_FUSION_FORMATION_INVARIANTPRODUCTS_H
