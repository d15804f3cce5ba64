//===- DotScheduler.h - Schedules that tile a sum of products -------------===//
//
// A block takes a tile of rows and columns, and loops over the depth. In each
// turn its threads compute the two operands' tiles together, each element once
// and in a layout that suits its loads. Threads or tensor cores then take from
// shared memory the rows and columns that meet in their accumulators.
//
//   Dots.cpp        the dimensions and the operands; fused multiply-adds
//   TensorDots.cpp  tensor cores
//   DotGrids.cpp    which block takes which tile
//
//===----------------------------------------------------------------------===//

#ifndef FUSION_DIALECT_FUSION_SCHEDULING_DOTSCHEDULER_H
#define FUSION_DIALECT_FUSION_SCHEDULING_DOTSCHEDULER_H

#include "Dialect/Fusion/Scheduling/Proposals.h"

namespace mlir::fusion {

class DotScheduler {
public:
  /// With `isTuning`, it also proposes what only a timing could prefer.
  DotScheduler(const KernelGraph &graph, const Target &target,
               bool isTuning = false);

  SmallVector<Candidate, 0> proposeMultiplyAdds() const;
  SmallVector<Candidate, 0> proposeTensorCores() const;

private:
  static constexpr int64_t kLeastStages = 3, kMostStages = 4;

  /// What a block takes in a turn, and how many turns shared memory holds.
  struct Block {
    int64_t rows, columns, depth = 0, stages = 0;
  };

  // Dots.cpp
  void splitDims(BitSet left, BitSet right);
  void orderDepth();
  /// Whether one access serves the vector of the load's layout, in which an
  /// element may recur.
  static bool fillsVector(const Placement &placement, const Node &load);
  /// Whether the bits of the sums must not depend on the tiles.
  bool isInvariant() const {
    return graph.getSizes().isBatchInvariant() &&
           isa<FloatType>(lead->types[0]);
  }
  bool isTileable() const {
    return rows && columns && depth &&
           (!isInvariant() || getAxes(depth) == toSet(lead->over)) &&
           isSubset(summary.limited, getAxes(rows) | getAxes(columns));
  }
  BitSet getAxes(std::optional<unsigned> dim) const {
    return toSet(summary.dims[dim.value()].axes);
  }
  int64_t getExtent(std::optional<unsigned> dim) const {
    return summary.dims[dim.value()].extent;
  }
  /// Returns the largest load that `value` needs, if it needs one.
  const Node *findLoad(Ref value) const;
  std::optional<Tiling> tile(int64_t numRows, int64_t numColumns) const;
  Factors getLoadLayout(Tiling tiling, Ref operand, unsigned own,
                        int64_t termBytes) const;
  Candidate place(const Tiling &tiling, const Factors &first,
                  int64_t termBytes = 0) const;
  void appendSpreadResults(SmallVectorImpl<Candidate> &candidates,
                           Candidate whole, const Tiling &tiling) const;
  void appendWithSplit(SmallVectorImpl<Candidate> &candidates, Candidate whole,
                       Tiling tiling) const;
  void proposeFewRows(unsigned few,
                      SmallVectorImpl<Candidate> &candidates) const;

  // TensorDots.cpp
  SmallVector<Block> listBlocks(Type term) const;
  void chooseStages(Block &block, Type term) const;
  Factors getAccumulators(const Block &block, Tiling &tiling) const;
  Factors getRowLayout(Tiling tiling, int64_t vector) const;
  void placeResults(Candidate &candidate, const Tiling &tiling) const;
  static int64_t countScalarLoads(const Candidate &candidate);
  void stageLoads(Candidate &candidate, int64_t stages) const;
  std::optional<std::pair<Candidate, Tiling>> placeBlock(Block block,
                                                         Type term) const;

  // DotGrids.cpp
  void appendPersistent(SmallVectorImpl<Candidate> &candidates, Candidate whole,
                        const Tiling &tiling) const;
  void orderBlocks(Schedule &schedule, const Tiling &tiling) const;
  std::optional<unsigned> findPairedDim(const Candidate &candidate,
                                        const Tiling &tiling) const;
  void appendGrids(SmallVectorImpl<Candidate> &candidates, Candidate placed,
                   Tiling tiling) const;

  const KernelGraph &graph;
  const Target &target;
  bool isTuning;
  KernelSummary summary;
  /// The dot with the most work, and the bytes of its sums.
  const Node *lead = nullptr;
  int64_t bytes = 0, numDots = 0;
  /// The dimensions that only one operand has, and the one that is summed.
  std::optional<unsigned> rows, columns, depth;
};

} // namespace mlir::fusion

#endif // FUSION_DIALECT_FUSION_SCHEDULING_DOTSCHEDULER_H
