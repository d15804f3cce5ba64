//===- Requests.h - What a warp asks of memory in one instruction ---------===//

#ifndef FUSION_DIALECT_FUSION_SCHEDULING_REQUESTS_H
#define FUSION_DIALECT_FUSION_SCHEDULING_REQUESTS_H

#include "Dialect/Fusion/Scheduling/KernelSummary.h"

namespace mlir::fusion {

struct Request {
  /// The elements that each lane moves.
  double width = 1;
  /// The lines of the cache that the warp touches.
  double lines = 1;
  /// The bytes of the sectors that it touches, for each byte that it moves.
  double waste = 1;
};

/// Returns what is typical of `access`.
Request describeRequest(const KernelSummary &summary,
                        const Placement &placement, const Node &access);

} // namespace mlir::fusion

#endif // FUSION_DIALECT_FUSION_SCHEDULING_REQUESTS_H
