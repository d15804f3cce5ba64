//===- Cost.h - A model of a scheduled kernel's time ----------------------===//
//
// A kernel takes as long as the busiest of memory, the L2 cache, shared memory,
// instruction issue, special functions and tensor cores, on as much of the GPU
// as its blocks reach. The scheduler ranks its candidates by this, and the
// segmenter its merges. It is good for nothing but choosing.
//
//===----------------------------------------------------------------------===//

#ifndef FUSION_DIALECT_FUSION_SCHEDULING_COST_H
#define FUSION_DIALECT_FUSION_SCHEDULING_COST_H

#include "Dialect/Fusion/Scheduling/KernelSummary.h"

namespace mlir::fusion {

/// All times are in microseconds.
struct Cost {
  double memory = 0, arithmetic = 0;
  /// What blocks ask of the L2 cache, which includes all that they read again.
  double cache = 0;
  /// The traffic of one block at the rate of the whole GPU, weighted by how few
  /// threads carry it.
  double block = 0;
  /// The waits for a cluster's peers in a loop, which nothing else hides.
  double waits = 0;
  /// The turns of a block's loops, each of which waits for its loads, over the
  /// waves of blocks that the grid needs.
  double latency = 0;
  unsigned launches = 1;
  /// Whether a fixed number of blocks loop over a size that has no bound.
  bool isOpenEnded = false;
  /// Whether any number of blocks each repeat a fold of any length.
  bool mayBeQuadratic = false;

  /// Returns the time on a GPU whose memory `numBlocks` blocks saturate.
  double getTime(int64_t numBlocks) const;
  /// The same, if the units overlap imperfectly. This tells schedules apart
  /// that are all bound by memory.
  double getBlendedTime(int64_t numBlocks) const;
};

Cost estimateCost(const KernelSummary &summary, const KernelGraph &graph,
                  const Schedule &schedule, const Target &target);

/// What all threads of a kernel execute together.
struct Work {
  double instructions = 0;
  /// Those that go to the special function unit.
  double functions = 0;
  /// The multiply-adds of 16 bits that `mma.sync` does in the time that the
  /// tensor cores take.
  double products = 0;
  /// What passes through the L1 cache or shared memory, which have one port.
  double localBytes = 0;
  /// What stores send to the L2 cache, in sectors that nothing merges before.
  double sentBytes = 0;
};

/// Counts a value each time that it is computed: by every thread that needs it,
/// in every turn of the loops around it, and in each pass over them.
Work countWork(const KernelSummary &summary, const KernelGraph &graph,
               const Placement &placement, const Target &target);

/// Returns how often `countWork` counts the elementwise node `id`, or 0 if that
/// takes no instruction.
double countEvaluations(const KernelSummary &summary,
                        const Placement &placement, unsigned id);

/// Returns the axes of `dim`. A dot's operand repeats its elements along any
/// last ones that it lacks, as packed weights do, and those are left out.
ArrayRef<unsigned> getLeadingAxes(const Dimension &dim, const Node &access);

/// Returns how many points `factors` of `layout` have together, by `guess`.
double countPoints(const Placement &placement, BitSet factors,
                   unsigned layout = 0);

} // namespace mlir::fusion

#endif // FUSION_DIALECT_FUSION_SCHEDULING_COST_H
