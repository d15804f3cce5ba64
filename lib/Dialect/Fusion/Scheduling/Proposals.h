//===- Proposals.h - The rules that propose schedules ---------------------===//
//
// All of them aim at the same things: 16-byte accesses on neighbouring lanes,
// about four of them in flight per thread, and blocks small enough that several
// share a multiprocessor. `Scheduler.cpp` ranks what they propose by its cost.
//
//===----------------------------------------------------------------------===//

#ifndef FUSION_DIALECT_FUSION_SCHEDULING_PROPOSALS_H
#define FUSION_DIALECT_FUSION_SCHEDULING_PROPOSALS_H

#include "Dialect/Fusion/Scheduling/Scheduler.h"
#include "Dialect/Fusion/Scheduling/Tiling.h"

namespace mlir::fusion {

inline constexpr int64_t kThreads = 256, kLoadsInFlight = 4;
/// The registers that a thread would like to give to a row, and the most it
/// will.
inline constexpr int64_t kUsualWords = 32, kMaxWords = 64;
/// The cache may serve a transpose with a shorter side well enough.
inline constexpr int64_t kMinCrossedRun = 16;

inline int64_t roundUpToPowerOfTwo(int64_t value) {
  return static_cast<int64_t>(llvm::PowerOf2Ceil(value));
}

/// Returns how often to repeat the large loads to have enough in flight.
int64_t getUnroll(const KernelSummary &summary, Tiling tiling);

/// Unrolls the parallel dimension `dim` while enough blocks remain to fill the
/// GPU.
void unrollParallel(Tiling &tiling, unsigned dim, int64_t most,
                    const Target &target);
/// Returns the longest dimension, other than `except`, that `accepts` accepts.
std::optional<unsigned>
findLongest(const KernelSummary &summary, unsigned except,
            function_ref<bool(const DimSummary &)> accepts);
/// Appends `tiling`, and before it ways to spread the folded `dim` over more
/// blocks if it has too few.
void appendSpread(SmallVectorImpl<Tiling> &tilings, Tiling tiling,
                  const KernelSummary &summary, unsigned dim,
                  const Target &target);

// Each of these offers what it prefers first.

/// For a kernel without folds.
Tiling schedulePointwise(const KernelSummary &summary, const Target &target,
                         int64_t maxVector = 16);
/// Returns the axes along which the costliest broadcast load repeats.
BitSet findRepeatedAxes(const KernelSummary &summary);
/// For a summary in which those are apart. A thread takes several points of
/// them, and loads what they share once.
SmallVector<Tiling> scheduleRepeats(const KernelSummary &summary, BitSet axes,
                                    const Target &target);
/// For a kernel whose inner dimension is folded.
SmallVector<Tiling> scheduleRows(const KernelSummary &summary,
                                 const Target &target);
/// For short rows that allow no wide access one by one.
std::optional<Candidate> scheduleSlabs(const KernelSummary &summary);
/// Returns `candidate` with each access as a slab that can be one, and whose
/// lanes would otherwise lie apart.
std::optional<Candidate> withSlabs(const KernelSummary &summary,
                                   Candidate candidate);
/// For a kernel that gathers along the innermost axis of a tensor.
std::optional<Candidate> scheduleLookups(const KernelSummary &summary,
                                         const Target &target);
/// For a kernel with other folded or sequential dimensions.
SmallVector<Tiling> scheduleColumns(const KernelSummary &summary,
                                    const Target &target);
/// For a kernel that scans a long dimension. Each block takes one tile of it.
SmallVector<Schedule, 0> scheduleRelays(const KernelSummary &summary,
                                        const Target &target);
/// Returns the dimension that the kernel sorts, if there is one.
std::optional<unsigned> findSorted(const KernelSummary &summary);

/// For a kernel that sorts `dim`.
SmallVector<Tiling> scheduleSort(const KernelSummary &summary, unsigned dim,
                                 const Target &target);

/// For a kernel with limited dimensions.
Tiling scheduleRagged(const KernelSummary &summary, const Target &target,
                      bool hasShortItems);
/// For a kernel whose folds must not depend on how many of them there are.
std::optional<Tiling> scheduleBatchInvariant(const KernelSummary &summary,
                                             bool maySplit);
/// For a kernel without folds whose tensors are contiguous along different
/// axes.
std::optional<Candidate> scheduleTranspose(const KernelSummary &summary,
                                           const Target &target);
/// Returns the two runs of axes that such a kernel has, or none.
SmallVector<DimSummary, 2> findCrossedRuns(const KernelSummary &summary);
/// For a kernel with tensors that are contiguous along a folded dimension, and
/// others along a parallel one.
std::optional<Candidate> scheduleFoldedTranspose(const KernelSummary &summary);

/// For a kernel with a sum of products that can be a `fusion.dot`. With
/// `isTuning`, there are also those that only a timing could prefer.
SmallVector<Candidate, 0> scheduleDots(const KernelGraph &graph,
                                       const Target &target,
                                       bool isTuning = false);
/// For a kernel that has dots already, because its entry is batch-invariant.
SmallVector<Candidate, 0> scheduleInvariantDots(const KernelGraph &graph,
                                                const Target &target);
/// For a kernel whose dots make a `Chain`.
SmallVector<Candidate, 0> scheduleChains(const KernelGraph &plain,
                                         const Target &target, bool isTuning);

} // namespace mlir::fusion

#endif // FUSION_DIALECT_FUSION_SCHEDULING_PROPOSALS_H
