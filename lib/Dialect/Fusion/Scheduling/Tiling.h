//===- Tiling.h - A schedule, as a scheduler thinks of it -----------------===//

#ifndef FUSION_DIALECT_FUSION_SCHEDULING_TILING_H
#define FUSION_DIALECT_FUSION_SCHEDULING_TILING_H

#include "Dialect/Fusion/Scheduling/KernelSummary.h"

namespace mlir::fusion {

/// On a shorter row, the narrow accesses at its ends cost more than peeling
/// saves. A kernel with folds has the first bound, since it can move slabs.
inline constexpr int64_t kMinPeeledFold = 1024, kMinPeeledRow = 256;

/// The shares of one dimension, from the least significant to the most.
struct Shares {
  int64_t vector = 1, threads = 1, unroll = 1, cluster = 1;
  /// For a folded dimension, into how many parts the grid splits it, or how
  /// many turns of the loop make a part.
  int64_t parts = 1, turnsPerPart = 0;
  int64_t peel = 1;

  int64_t getTile() const { return vector * threads * unroll; }
};

/// Says how much of each dimension goes where. What the shares leave of a
/// dimension goes to the grid or, if it is folded, to a loop.
class Tiling {
public:
  explicit Tiling(const KernelSummary &summary);

  Shares &operator[](unsigned dim) { return shares[dim]; }
  int64_t getNumThreads() const;
  /// Returns how many blocks there are, by `estimate`.
  int64_t countBlocks() const;
  /// Returns how many tiles `dim` needs, by `estimate`.
  int64_t countTiles(unsigned dim) const;
  /// Returns how many elements a thread holds.
  int64_t countRegisters() const;

  /// Whether the grid splits a folded dimension that has no bound.
  bool splitsUnknownLength() const;

  /// Gives the inner dimension the widest vector that the large accesses along
  /// it allow, peeling it if that is the only way.
  void vectorize(bool hasVectorAtomics = false);
  /// Whether that left the large accesses with 4 bytes or fewer.
  bool isNarrow() const;
  /// If so, widens them all the same, where the stores can be aligned and the
  /// loads realigned. Returns whether it did.
  bool realign();
  /// Hands threads to the parallel dimensions, inner ones first unless
  /// `isInnerLast`, until the block has `threads` or they run out. It ends up
  /// with at least a warp.
  void fill(int64_t threads, bool isInnerLast = false);

  /// Returns the layout in which `inner` runs along lanes and vectors.
  Factors getLayout(unsigned inner) const;
  Schedule getSchedule() const;

private:
  SmallVector<const Node *> findAlongInner() const;
  int64_t getInterleavedVector() const;
  bool vectorizeSpans();
  bool mayPeel() const;
  /// Returns how many of `accesses` are not vectors under `trial`, or nothing
  /// if one of those cannot be realigned either.
  std::optional<int64_t> countMisaligned(ArrayRef<const Node *> accesses,
                                         Shares trial) const;
  Factors getLoops() const;

  const KernelSummary *summary;
  SmallVector<Shares> shares;
};

} // namespace mlir::fusion

#endif // FUSION_DIALECT_FUSION_SCHEDULING_TILING_H
