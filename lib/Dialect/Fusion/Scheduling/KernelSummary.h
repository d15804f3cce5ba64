//===- KernelSummary.h - What a scheduler needs to know of a kernel -------===//

#ifndef FUSION_DIALECT_FUSION_SCHEDULING_KERNELSUMMARY_H
#define FUSION_DIALECT_FUSION_SCHEDULING_KERNELSUMMARY_H

#include "Dialect/Fusion/Kernel/Placement.h"

namespace mlir::fusion {

/// Returns a size, or a guess at it if only the call will tell.
int64_t guess(Expr size);
/// The same, except that a size with a low bound is taken to reach it.
int64_t estimate(Expr size);

/// Whether `estimate` is an upper bound of `size`, and not a guess.
bool isBounded(Expr size);

/// Returns the registers that one point of `node` takes.
int64_t countWords(const Node &node);

/// Axes that every fold and store treats alike, so that they can be merged.
struct DimSummary {
  /// Whether blocks can share it without a loop or a second kernel.
  bool isParallel() const { return !isFolded && !isSequential && !isLimited; }
  SmallVector<unsigned, 4> axes;
  int64_t extent = 1;
  /// Whether `extent` is an upper bound, and not a guess.
  bool isBounded = true;
  bool isFolded = false;
  /// Whether its points must be visited one after another.
  bool isSequential = false;
  /// Whether it is short and chooses between values, so that unrolling it makes
  /// the choices disappear.
  bool isUnrolled = false;
  /// Whether it is one axis, whose loop stops at a count that is loaded.
  bool isLimited = false;
};

struct KernelSummary {
  /// The axes in `apart` merge only with each other.
  explicit KernelSummary(const KernelGraph &graph, bool isByRows = false,
                         BitSet apart = 0);

  /// Returns how many elements `node` has, by `estimate`.
  double countElements(const Node &node) const;
  /// Returns the share of their turns that loops over limited axes take.
  double getActiveShare() const;
  /// Returns how many passes of a loop compute node `id` under `schedule`.
  int countPasses(unsigned id, const Schedule &schedule) const;
  /// Returns the axis along which `access` is contiguous.
  std::optional<unsigned> getUnitAxis(const Node &access) const;
  /// Returns the most registers per point of `dim` that live across a fold.
  int64_t countLiveWords(unsigned dim) const;
  /// The same in all, if a thread holds `countPoints` points of each node.
  int64_t countLiveWords(function_ref<int64_t(const Node &)> countPoints) const;

  const KernelGraph &graph;
  /// Whether the innermost axis is kept from merging with the others.
  bool isByRows;
  bool hasDots;
  /// The axes along which all work is masked by a count that is loaded.
  BitSet limited = 0;
  /// The accesses that make up nearly all of the traffic, the leading one
  /// first.
  SmallVector<unsigned> largeAccesses;
  /// Outermost first, as the leading access runs. There is always a parallel
  /// one, if need be without axes.
  SmallVector<DimSummary> dims;
  /// The dimension along which the leading access is contiguous.
  unsigned inner = 0;
  /// For each node, the phases that need it. A fold's or a sink's phase is its
  /// depth in folds, and a loop over a revisited axis runs once for each phase.
  SmallVector<BitSet> phases;
  /// The axes that are passed over again after a fold over them.
  BitSet revisited = 0;

private:
  /// What `findPasses` has said, by the looped axes.
  mutable std::map<BitSet, SmallVector<BitSet>> passes;

  void findLimitedAxes();
  void findLargeAccesses();
  void findPhases();
  SmallVector<unsigned> orderAxes() const;
  void groupAxes(BitSet apart);
};

} // namespace mlir::fusion

#endif // FUSION_DIALECT_FUSION_SCHEDULING_KERNELSUMMARY_H
