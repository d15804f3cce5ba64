//===- Sequences.h - A kernel as several, one after another ---------------===//
//
// A kernel that needs an axis again after a fold has at most a cluster for each
// row, and a scan that cannot be a relay has one block. With few rows, it is
// cut where its blocks would have to meet.
//
//===----------------------------------------------------------------------===//

#ifndef FUSION_DIALECT_FUSION_SCHEDULING_SEQUENCES_H
#define FUSION_DIALECT_FUSION_SCHEDULING_SEQUENCES_H

#include "Dialect/Fusion/Scheduling/Scheduler.h"

namespace mlir::fusion {

/// The last kernel has all the stores and flags of the one that was cut.
struct Sequence {
  SmallVector<Candidate, 0> kernels;
  /// A `tensor.empty` for each value that passes between them. Loads name it
  /// too, and not the result of the kernel that fills it.
  std::unique_ptr<Block> temporaries;
  Cost cost;
};

/// Returns the best candidate for `graph`, or its pieces if they are faster.
std::optional<Sequence> scheduleSequence(const KernelGraph &graph,
                                         const Target &target,
                                         ScheduleOptions options = {});

} // namespace mlir::fusion

#endif // FUSION_DIALECT_FUSION_SCHEDULING_SEQUENCES_H
