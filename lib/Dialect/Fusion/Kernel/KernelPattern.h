//===- KernelPattern.h - Kernels, apart from their tensors and places -----===//
//
// Each layer of a model has the same kernels on other tensors. What has been
// made for one of them serves for the rest.
//
//===----------------------------------------------------------------------===//

#ifndef FUSION_DIALECT_FUSION_KERNEL_KERNELPATTERN_H
#define FUSION_DIALECT_FUSION_KERNEL_KERNELPATTERN_H

#include "Dialect/Fusion/Sizes/SizeAnalysis.h"

namespace mlir::fusion {

class KernelPattern {
public:
  /// Each of `ops` is a kernel, or a guard around some.
  KernelPattern(ArrayRef<Operation *> ops, SizeAnalysis &sizes);

  /// Equal for ops of one entry that differ only in their locations, and in
  /// which tensors of one kind they access.
  StringRef getKey() const { return key; }
  /// Returns the tensors from outside, and the locations. Those of two patterns
  /// with one key answer to each other.
  ArrayRef<Value> getTensors() const { return tensors; }
  ArrayRef<Location> getPlaces() const { return places; }

private:
  void addOp(Operation *op, SizeAnalysis &sizes);
  void addOutside(Value value, SizeAnalysis &sizes);

  std::string key;
  /// Values, blocks and locations, in the order in which they are met.
  DenseMap<const void *, size_t> numbers;
  SmallVector<Value> tensors;
  SmallVector<Location> places;
};

} // namespace mlir::fusion

#endif // FUSION_DIALECT_FUSION_KERNEL_KERNELPATTERN_H
