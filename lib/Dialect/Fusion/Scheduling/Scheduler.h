//===- Scheduler.h - Choosing a schedule for a kernel ---------------------===//

#ifndef FUSION_DIALECT_FUSION_SCHEDULING_SCHEDULER_H
#define FUSION_DIALECT_FUSION_SCHEDULING_SCHEDULER_H

#include "Dialect/Fusion/Scheduling/Cost.h"

namespace mlir::fusion {

/// A kernel, perhaps rewritten to suit its schedule.
struct Candidate {
  KernelGraph graph;
  Schedule schedule;
  Cost cost;
};

struct ScheduleOptions {
  /// Without this, the candidate is a single launch.
  bool maySplit = true;
  /// Whether a guard ensures that `getLongItemsMargin` is negative.
  bool hasShortItems = false;
  /// Whether it is a piece of a kernel that was cut, and so gets no variants.
  bool isPiece = false;
};

/// Returns the best candidate that the rules find. A kernel with one fold or
/// ordered store always has one.
std::optional<Candidate> scheduleKernel(const KernelGraph &graph,
                                        const Target &target,
                                        ScheduleOptions options = {});

/// For a kernel over the pieces of a ragged tensor, returns a size that is
/// negative if the average item is too short for a block to share.
Expr getLongItemsMargin(const KernelSummary &summary);

/// Lets the loads of a loop that also stores or scans run ahead, if registers
/// allow.
void prefetch(Candidate &candidate, const Target &target);

} // namespace mlir::fusion

#endif // FUSION_DIALECT_FUSION_SCHEDULING_SCHEDULER_H
