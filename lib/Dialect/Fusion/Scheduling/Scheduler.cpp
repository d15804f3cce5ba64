//===- Scheduler.cpp - Choosing a schedule for a kernel -------------------===//

#include "Dialect/Fusion/Scheduling/Scheduler.h"

#include "Dialect/Fusion/Scheduling/Hints.h"
#include "Dialect/Fusion/Scheduling/Joins.h"
#include "Dialect/Fusion/Scheduling/OnePass.h"
#include "Dialect/Fusion/Scheduling/Proposals.h"
#include "Dialect/Fusion/Scheduling/Requests.h"
#include "Dialect/Fusion/Scheduling/Variants.h"

using namespace mlir;
using namespace mlir::fusion;

/// Another unit slows a kernel once it takes this share of memory's time.
static constexpr double kStrained = 0.6;

namespace {
/// Keeps the cheapest legal candidate that it is offered.
class Ranking {
public:
  Ranking(const Target &target, ScheduleOptions options)
      : target(target), options(options) {}

  void offerAll(const KernelSummary &summary);
  void offerEach(ArrayRef<Candidate> candidates);
  /// Whether the best candidate so far reads something once for each phase.
  bool rereads() const { return !best || bestRereads; }

  std::optional<Candidate> best;

private:
  /// Returns whether it took the offer.
  bool offer(const KernelSummary &summary, const KernelGraph &graph,
             const Schedule &schedule);
  bool offer(const KernelSummary &summary,
             const std::optional<Candidate> &candidate) {
    return candidate && offer(summary, candidate->graph, candidate->schedule);
  }
  void offerKept(const KernelSummary &summary, const KernelGraph &graph,
                 const Schedule &schedule);
  void offerPointwise(const KernelSummary &summary);
  void offerFoldless(const KernelSummary &summary);
  bool isStrained() const;
  void offerRefinements(const KernelSummary &summary);

  const Target &target;
  ScheduleOptions options;
  bool bestRereads = false;
};
} // namespace

static bool isInvariant(const KernelGraph &graph) {
  // Integers add up to the same in any order.
  return graph.getSizes().isBatchInvariant() &&
         !llvm::all_of(graph.getFolds(), [&](unsigned id) {
           return graph[id].combiner.kind == CombinerKind::Add &&
                  graph[id].isPlainReduction() &&
                  graph[id].types[0].isInteger();
         });
}

/// Returns the large loads that are in a loop which several phases run.
static SmallVector<unsigned> findRereads(const KernelSummary &summary,
                                         const Schedule &schedule) {
  BitSet looped = getLoopedAxes(schedule);
  if (const DimSummary &inner = summary.dims[summary.inner]; inner.isFolded)
    looped &= toSet(inner.axes);
  return llvm::filter_to_vector(summary.largeAccesses, [&](unsigned id) {
    return summary.graph[id].axes & looped &&
           llvm::popcount(summary.phases[id]) > 1;
  });
}

bool Ranking::offer(const KernelSummary &summary, const KernelGraph &graph,
                    const Schedule &schedule) {
  Cost cost = estimateCost(summary, graph, schedule, target);
  // An earlier offer is the preferred one, and wins a near tie.
  auto getTime = [&](const Cost &of) {
    return summary.hasDots ? of.getTime(target.numSMs)
                           : of.getBlendedTime(target.numSMs);
  };
  if ((cost.launches > 1 && !options.maySplit) ||
      (best && getTime(cost) > 0.97 * getTime(best->cost)) ||
      checkSchedule(graph, schedule, target))
    return false;
  best = Candidate{graph, schedule, cost};
  bestRereads =
      !findRereads(summary, schedule).empty() && !graph.getFolds().empty() &&
      llvm::none_of(graph.getNodes(), [](const Node &n) { return n.kept; });
  return true;
}

/// Offers `schedule` with what it reads twice held in shared memory.
void Ranking::offerKept(const KernelSummary &summary, const KernelGraph &graph,
                        const Schedule &schedule) {
  SmallVector<unsigned> loads = findRereads(summary, schedule);
  if (loads.empty())
    return;
  KernelGraph kept = graph;
  for (unsigned id : loads)
    kept.edit(id).kept = true;
  offer(summary, kept, schedule);
}

/// Whether a large access along the inner dimension is no vector, so that
/// each lane's run keeps it from sharing lines with its neighbours.
static bool spreadsLanes(const KernelSummary &summary,
                         const Schedule &schedule) {
  Placement placement(summary.graph, schedule);
  BitSet inner = toSet(summary.dims[summary.inner].axes);
  return llvm::any_of(summary.largeAccesses, [&](unsigned id) {
    const Node &node = summary.graph[id];
    return node.axes & inner && !findRowLookup(summary.graph, node) &&
           describeRequest(summary, placement, node).waste > 2;
  });
}

/// Rows that start at different phases in different tensors can have wide
/// accesses only one by one.
void Ranking::offerPointwise(const KernelSummary &summary) {
  Tiling merged = schedulePointwise(summary, target);
  if (merged.isNarrow() && summary.dims[summary.inner].axes.size() > 1) {
    KernelGraph joined = joinNeighbours(summary.graph);
    KernelSummary byRows(joined, /*isByRows=*/true);
    // A row of unknown length suits this only if variants take the short ones.
    const DimSummary &row = byRows.dims[byRows.inner];
    bool mayBeShort = row.extent < kMinPeeledRow &&
                      !joined.getExtent(toSet(row.axes)).asConstant();
    if (Tiling tiling = schedulePointwise(byRows, target);
        !tiling.isNarrow() && !mayBeShort &&
        (row.isBounded || (!options.isPiece && repaysRowVariants(joined))) &&
        offer(byRows, joined, tiling.getSchedule()))
      return;
  }
  Schedule schedule = merged.getSchedule();
  offer(summary, summary.graph, schedule);
  if (spreadsLanes(summary, schedule))
    for (int64_t vector = merged[summary.inner].vector / 2;
         vector > 0 && isStrained(); vector /= 2)
      offer(summary, summary.graph,
            schedulePointwise(summary, target, vector).getSchedule());
}

/// Whether more than memory holds up the best candidate so far.
bool Ranking::isStrained() const {
  return best && std::max(best->cost.cache, best->cost.arithmetic) >
                     kStrained * best->cost.memory;
}

void Ranking::offerRefinements(const KernelSummary &summary) {
  if (summary.limited || isInvariant(summary.graph) || findSorted(summary))
    return;
  // A tile of several rows leaves fewer blocks, which only the cache's relief
  // repays.
  bool isRepeating =
      best && (best->cost.cache > kStrained * best->cost.memory ||
               (summary.graph.getFolds().empty() && isStrained()));
  if (BitSet axes = isRepeating ? findRepeatedAxes(summary) : 0) {
    KernelSummary apart(summary.graph, /*isByRows=*/false, axes);
    for (const Tiling &tiling : scheduleRepeats(apart, axes, target))
      offer(apart, summary.graph, tiling.getSchedule());
  }
  if (isStrained()) {
    Candidate plain = *best;
    KernelSummary own(plain.graph);
    offer(own, withSlabs(own, plain));
  }
}

void Ranking::offerFoldless(const KernelSummary &summary) {
  bool isShort =
      llvm::any_of(findCrossedRuns(summary), [](const DimSummary &run) {
        return run.extent < kMinCrossedRun;
      });
  if (isShort)
    offerPointwise(summary);
  if (!offer(summary, scheduleTranspose(summary, target)) && !isShort)
    offerPointwise(summary);
}

void Ranking::offerAll(const KernelSummary &summary) {
  SmallVector<Tiling> tilings;
  const DimSummary &inner = summary.dims[summary.inner];
  std::optional<unsigned> sorted = findSorted(summary);
  if (!sorted && !isInvariant(summary.graph) &&
      offer(summary, scheduleLookups(summary, target)) && summary.limited)
    return;
  if (sorted) {
    tilings = scheduleSort(summary, *sorted, target);
  } else if (summary.limited) {
    tilings.push_back(scheduleRagged(summary, target, options.hasShortItems));
  } else if (isInvariant(summary.graph)) {
    if (std::optional<Tiling> tiling =
            scheduleBatchInvariant(summary, options.maySplit))
      tilings.push_back(*tiling);
  } else if (inner.isFolded && !inner.isSequential) {
    if (!offer(summary, scheduleSlabs(summary)))
      tilings = scheduleRows(summary, target);
  } else if (llvm::any_of(summary.dims, [](const DimSummary &dim) {
               return (dim.isFolded || dim.isSequential) && !dim.isUnrolled;
             })) {
    tilings = scheduleColumns(summary, target);
  } else {
    offerFoldless(summary);
  }
  for (const Tiling &tiling : tilings) {
    Schedule schedule = tiling.getSchedule();
    // A split is for lengths far past the guess that costs rest on.
    if (offer(summary, summary.graph, schedule) && tiling.splitsUnknownLength())
      return;
    offerKept(summary, summary.graph, schedule);
  }
  if (!tilings.empty() && !summary.limited && !isInvariant(summary.graph)) {
    if (std::optional<Candidate> candidate = scheduleFoldedTranspose(summary)) {
      offer(summary, candidate);
      offerKept(summary, candidate->graph, candidate->schedule);
    }
    offer(summary, scheduleTranspose(summary, target));
    for (const Schedule &schedule : scheduleRelays(summary, target))
      offer(summary, summary.graph, schedule);
  }
  offerRefinements(summary);
  if (best || (isInvariant(summary.graph) &&
               summary.graph.getFolds().size() > 1 && options.maySplit))
    return;
  // A thread for each parallel point needs no resources at all.
  Tiling plain(summary);
  plain.fill(128);
  offer(summary, summary.graph, plain.getSchedule());
}

void Ranking::offerEach(ArrayRef<Candidate> candidates) {
  for (const Candidate &candidate : candidates)
    offer(KernelSummary(candidate.graph), candidate);
}

static bool isOneFoldAlone(const KernelGraph &graph) {
  return graph.getFolds().size() == 1 &&
         llvm::all_of(graph.getNodes(), [&](const Node &node) {
           return node.kind == Node::Store
                      ? node.operands[0].node == graph.getFolds().front()
                      : !node.folds;
         });
}

std::optional<Candidate> fusion::scheduleKernel(const KernelGraph &graph,
                                                const Target &target,
                                                ScheduleOptions options) {
  Ranking ranking(target, options);
  if (llvm::any_of(graph.getNodes(), std::mem_fn(&Node::isDot))) {
    if (isInvariant(graph) &&
        llvm::any_of(graph.getNodes(), [&](const Node &node) {
          return node.isDot && graph.findTensorTerms(node);
        })) {
      ranking.offerEach(scheduleInvariantDots(graph, target));
      // What shares a kernel with a dot must not take it off tensor cores.
      if (ranking.best || !isOneFoldAlone(graph))
        return ranking.best;
    }
    return scheduleKernel(graph.getPlain(), target, options);
  }
  ranking.offerAll(KernelSummary(graph));
  if (!isInvariant(graph))
    ranking.offerEach(scheduleDots(graph, target));
  bool isSpread = ranking.best && ranking.best->schedule.getClusterSize() > 1;
  if ((ranking.rereads() || isSpread) && !isInvariant(graph)) {
    if (std::optional<KernelGraph> combined =
            deriveOnePass(graph, Shifter::Thread)) {
      // If nothing need be held any more, streaming beats a cluster.
      KernelSummary summary(*combined);
      Ranking single(target, options);
      single.offerAll(summary);
      if (single.best && !single.rereads() && ranking.best &&
          single.best->cost.getTime(target.numSMs) <=
              1.03 * ranking.best->cost.getTime(target.numSMs) &&
          summary.countLiveWords(summary.inner) == 0)
        return single.best;
      ranking.offerAll(summary);
    }
  }
  return ranking.best;
}

void fusion::prefetch(Candidate &candidate, const Target &target) {
  const Schedule &schedule = candidate.schedule;
  Placement placement(candidate.graph, schedule);
  // In a loop that only reduces, other warps have loads in flight soon enough.
  if (llvm::none_of(candidate.graph.getNodes(), [&](const Node &node) {
        return (node.kind == Node::Store || node.running) &&
               placement.isInLoop(node);
      }))
    return;
  KernelGraph graph = candidate.graph;
  for (auto [id, node] : llvm::enumerate(candidate.graph.getNodes()))
    graph.edit(id).ahead |=
        node.isPlainLoad() && node.getInputs().empty() &&
        placement.isInLoop(node) &&
        (placement.isVectorized(node) || !placement.canRealign(node));
  auto countBlocks = [&](KernelGraph trial) {
    return Target::countResidentBlocks(
        completeSchedule(trial, schedule, target), schedule.getNumThreads());
  };
  if (countBlocks(graph) == countBlocks(candidate.graph))
    candidate.graph = std::move(graph);
}
