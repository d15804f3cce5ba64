//===- Faults.h - The codes by which kernels say what went wrong ----------===//

#ifndef FUSION_CONVERSION_FUSIONTOTILES_FAULTS_H
#define FUSION_CONVERSION_FUSIONTOTILES_FAULTS_H

#include "Dialect/Fusion/Sizes/SizeAnalysis.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/ADT/MapVector.h"

namespace mlir::fusion {

/// The faults of one plan. A code is a launch's argument, so kernels that
/// differ only in their lines stay identical. The flag keeps the highest code,
/// which is that of the earliest launch: later faults may only follow
/// from it.
class Faults {
public:
  explicit Faults(func::FuncOp plan) : plan(plan) {}

  /// Returns the plan's argument that is the fault flag.
  Value getFlag();
  /// Returns a value of the plan: the code for a flag or a search at `loc`,
  /// whose `message` may be null.
  Value getCode(StringAttr message, Location loc);
  /// Numbers the faults, and lists their messages on the plan.
  void finish();

private:
  Value addArgument(Type type, StringRef mark);

  func::FuncOp plan;
  Value flag, firstCode;
  llvm::MapVector<Attribute, arith::AddIOp> codes;
};

} // namespace mlir::fusion

#endif // FUSION_CONVERSION_FUSIONTOTILES_FAULTS_H
