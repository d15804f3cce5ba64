//===- Trials.h - What a kernel would read and cost -----------------------===//
//
// The segmenter tries many kernels for each one that it keeps, and each layer
// of a model asks for the same ones. Those are formed and scheduled once.
//
//===----------------------------------------------------------------------===//

#ifndef FUSION_DIALECT_FUSION_SEGMENTATION_TRIALS_H
#define FUSION_DIALECT_FUSION_SEGMENTATION_TRIALS_H

#include "Dialect/Fusion/Formation/Ancestry.h"
#include "Dialect/Fusion/Scheduling/Cost.h"

#include "llvm/ADT/FunctionExtras.h"

namespace mlir::fusion {

struct Trial {
  /// Why there is no such kernel. If that is its size, `cuts` has the ops that
  /// should be computed beforehand.
  StringRef obstacle;
  SmallVector<Operation *> cuts;

  Cost cost;
  size_t numNodes = 0;
  /// The tensors that it loads.
  SmallVector<Value> loads;
  /// Returns the kernel. It is null if there is none.
  llvm::unique_function<KernelGraph()> takeGraph;
};

/// The entry must not change until every graph has been taken.
class Trials {
public:
  Trials(SizeAnalysis &sizes, const Target &target)
      : sizes(sizes), target(target), ancestries(sizes) {}

  /// Tries the kernel that `formKernel` would form.
  Trial run(ArrayRef<Value> results, function_ref<bool(Operation *)> isInside);

private:
  /// A trial, with positions in its ancestry for its values.
  struct Outcome {
    StringRef obstacle;
    SmallVector<unsigned> cuts, loads;
    Cost cost;
    size_t numNodes;
  };

  std::optional<Cost> estimateCost(const KernelGraph &graph);
  Trial form(ArrayRef<Value> results, function_ref<bool(Operation *)> isInside);
  Trial repeat(const Outcome &outcome, Ancestry ancestry,
               ArrayRef<Value> results);

  SizeAnalysis &sizes;
  const Target &target;
  AncestryFinder ancestries;
  llvm::StringMap<Outcome> outcomes;
  llvm::StringMap<std::optional<Cost>> costsByStructure;
};

} // namespace mlir::fusion

#endif // FUSION_DIALECT_FUSION_SEGMENTATION_TRIALS_H
