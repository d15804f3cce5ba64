//===- Registers.cpp - What a schedule asks of a thread's registers -------===//

#include "Dialect/Fusion/Scheduling/Registers.h"

#include "Support/TensorCores.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::fusion;

/// Registers are handed out in eights.
static constexpr int64_t kGranule = 8;
/// Addresses and temporaries take about the first. No bound is under the
/// second.
static constexpr int64_t kOverhead = 32, kLeastBound = 96;
/// The bound of a kernel that holds its rows packed, or needs one more resident
/// block.
static constexpr int64_t kTightBound = 80;
/// The least bound of a loop with many accumulators, and what the addresses of
/// a cluster's peers add to it.
static constexpr int64_t kCrowdedBound = 128, kPeerWords = 24;
/// What a warp holds of its operands for tensor cores, and the largest bound.
static constexpr int64_t kFragmentWords = 24, kLargestBound = 248;
static constexpr int64_t kMaxWordsInFlight = 64, kCrowdedWords = 32;

static int64_t countPoints(const Placement &placement, const Node &node) {
  if (node.stage == FoldStage::Blocks)
    return 0;
  BitSet own = placement.getFactorsOf(placement.getDims(node.getTileAxes()),
                                      node.layout) &
               placement.getBoundTo(Binding::Registers, node.layout);
  if (node.stage == FoldStage::Registers)
    own &= ~placement.getFoldedFactors(node);
  int64_t points = 1;
  for (unsigned factor : getMembers(own))
    points *= placement.getFactors(node.layout)[factor].getFixedSize();
  return points;
}

static int64_t countAccumulators(const KernelGraph &graph,
                                 const Placement &placement) {
  int64_t words = 0;
  for (unsigned id : graph.getFolds())
    if (!graph[id].keepsAxes())
      words += countWords(graph[id]) * countPoints(placement, graph[id]);
  return words;
}

bool fusion::shouldReload(const KernelGraph &graph, const Placement &placement,
                          unsigned id) {
  return graph[id].kind == Node::Load &&
         countPoints(placement, graph[id]) >= 16 &&
         countAccumulators(graph, placement) >= kCrowdedWords &&
         placement.canReload(id);
}

/// Counts the words that wait, outside a loop, for its turns.
static int64_t countInvariants(const KernelGraph &graph,
                               const Placement &placement) {
  DenseSet<unsigned> reloaded, held;
  for (auto [id, node] : llvm::enumerate(graph.getNodes())) {
    if (node.reloaded)
      reloaded.insert(id);
    for (unsigned input : node.getInputs()) {
      if (reloaded.contains(input))
        reloaded.insert(id);
      else if (placement.isInLoop(node) && !placement.isInLoop(graph[input]) &&
               graph[input].axes)
        held.insert(input);
    }
  }
  int64_t words = 0;
  for (unsigned id : held)
    words += countWords(graph[id]) * countPoints(placement, graph[id]);
  return words;
}

/// Counts the words that wait for a reduction, with those of `packed` in pairs.
static int64_t countHeld(const KernelSummary &summary,
                         const Placement &placement,
                         ArrayRef<unsigned> packed) {
  return summary.countLiveWords([&](const Node &node) -> int64_t {
    if (node.kind == Node::Fold && !node.keepsAxes())
      return 0;
    bool isPacked =
        llvm::is_contained(packed, &node - summary.graph.getNodes().data());
    return countPoints(placement, node) / (isPacked ? 2 : 1);
  });
}

SmallVector<unsigned> fusion::findPacked(const KernelSummary &summary,
                                         const Placement &placement) {
  const KernelGraph &graph = summary.graph;
  SmallVector<unsigned> packed;
  if (graph.getFolds().empty() || placement.getBoundTo(Binding::Serial))
    return packed;
  for (auto [id, node] : llvm::enumerate(graph.getNodes()))
    if (node.is<arith::ExtFOp>() &&
        getByteWidth(graph.getType(node.operands[0])) == 2 &&
        llvm::popcount(summary.phases[id]) > 1 &&
        countPoints(placement, node) % 2 == 0)
      packed.push_back(id);
  if (kOverhead + countHeld(summary, placement, {}) <= kTightBound ||
      kOverhead + countHeld(summary, placement, packed) + kGranule >
          kTightBound)
    packed.clear();
  return packed;
}

/// The loop needs the most, since the results then take the sums' registers,
/// unless they wait for another fold.
static int64_t getTensorBound(const KernelSummary &summary,
                              const Placement &placement) {
  const KernelGraph &graph = summary.graph;
  int64_t words =
      kOverhead + kFragmentWords + countAccumulators(graph, placement);
  for (const Node &node : graph.getNodes()) {
    if (const Factor &last =
            placement.getSchedule().layouts[node.layout].back();
        node.ahead)
      words += countPoints(placement, node) *
               (last.isThreads() ? 4 : getByteWidth(node.types[0])) / 4;
    if (placement.usesTensorCores(node) &&
        isPromoted(graph.getType(placement.getTerms(node)[0])))
      words += countPoints(placement, node);
    else if (node.kind == Node::Fold && !node.isDot)
      words += kCrowdedWords;
  }
  return std::clamp(words / kGranule * kGranule, kCrowdedBound, kLargestBound);
}

int64_t fusion::getRegisterBound(const KernelSummary &summary,
                                 const Placement &placement,
                                 const Target &target) {
  const KernelGraph &graph = summary.graph;
  const Schedule &schedule = placement.getSchedule();
  if (placement.usesTensorCores())
    return getTensorBound(summary, placement);
  auto packed =
      llvm::filter_to_vector(llvm::seq<unsigned>(graph.getNodes().size()),
                             [&](unsigned id) { return graph[id].packed; });
  int64_t loading = 0, ahead = 0;
  for (const Node &node : graph.getNodes())
    if (node.kind == Node::Load &&
        (packed.empty() || node.axes == graph.getAllAxes()))
      (node.ahead ? ahead : loading) +=
          getByteWidth(node.types[0]) * countPoints(placement, node) / 4;
  int64_t words = kOverhead + countAccumulators(graph, placement) +
                  countInvariants(graph, placement) + ahead +
                  std::max({countHeld(summary, placement, packed),
                            std::min(loading + ahead, kMaxWordsInFlight),
                            std::ssize(graph.getNodes()) / 4});
  if (placement.getBoundTo(Binding::Serial) &&
      countAccumulators(graph, placement) >= kCrowdedWords)
    words = std::max(words + (schedule.getClusterSize() > 1 ? kPeerWords : 0),
                     kCrowdedBound);
  // Blocks that loop for the whole kernel should all be resident at once.
  auto holdsGrid = [&](int64_t bound) {
    return placement.getNumBlocks().getRange().hi <=
           target.numSMs *
               Target::countResidentBlocks(bound, schedule.getNumThreads());
  };
  // Other blocks must work while one waits for a relay.
  bool waits = llvm::any_of(graph.getFolds(), [&](unsigned id) {
    return placement.getRelay(graph[id]);
  });
  bool isTight = !packed.empty() || waits ||
                 (placement.getBoundTo(Binding::Serial) &&
                  !holdsGrid(kLeastBound) && holdsGrid(kTightBound));
  return std::max(words / kGranule * kGranule,
                  isTight ? kTightBound : kLeastBound);
}
