//===- Ancestry.h - All that forming a kernel depends on ------------------===//
//
// Each layer of a model asks for the same kernels on other values. Finding out
// that it does is many times quicker than forming one. A rule that looks at
// anything more must add it here.
//
//===----------------------------------------------------------------------===//

#ifndef FUSION_DIALECT_FUSION_FORMATION_ANCESTRY_H
#define FUSION_DIALECT_FUSION_FORMATION_ANCESTRY_H

#include "Dialect/Fusion/Sizes/SizeAnalysis.h"

namespace mlir::fusion {

struct Ancestry {
  /// Equal for kernels that `formKernel` forms alike, value for value.
  std::string key;
  /// The results, and all that they are computed from in the kernel.
  SmallVector<Value, 0> values;
  /// The ops of those that `isInside` accepts.
  SmallVector<Operation *, 0> inside;
};

/// The entry must not change while this is in use.
class AncestryFinder {
public:
  explicit AncestryFinder(SizeAnalysis &sizes) : sizes(sizes) {}

  /// Takes what `formKernel` does. Returns nothing for a very large kernel.
  std::optional<Ancestry> find(ArrayRef<Value> results,
                               function_ref<bool(Operation *)> isInside);

private:
  struct Facts {
    /// Equal for values that differ only in their operands and locations.
    unsigned kind;
    /// Its op, unless it is a size or is in memory already.
    Operation *op;
    bool isUpdate;
  };
  Facts getFacts(Value value);

  SizeAnalysis &sizes;
  DenseMap<Value, Facts> facts;
  llvm::StringMap<unsigned> kinds;
};

} // namespace mlir::fusion

#endif // FUSION_DIALECT_FUSION_FORMATION_ANCESTRY_H
