//===- Work.cpp - The instructions that a scheduled kernel executes -------===//

#include "Dialect/Fusion/Scheduling/Cost.h"

#include "Dialect/Fusion/Scheduling/Requests.h"
#include "Support/Banks.h"
#include "Support/TensorCores.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::fusion;

/// A level of a relay takes as much as so many exchanges between lanes.
static constexpr double kRelaySteps = 6;
/// An access also computes its address, and an index may divide.
static constexpr double kAccessInstructions = 2, kDivisionInstructions = 3;

template <typename... Ops>
static bool isAnyOf(const Node &node) {
  return (node.is<Ops>() || ...);
}

/// Returns about what one point of an elementwise op takes, in the default
/// mode.
static Work getComputeWork(const Node &node) {
  if (isAnyOf<arith::ConstantOp, arith::NegFOp, math::AbsFOp, arith::BitcastOp,
              arith::IndexCastOp, arith::TruncIOp>(node))
    return {};
  if (isAnyOf<math::ExpOp, math::Exp2Op, math::RsqrtOp>(node))
    return {3, 1};
  if (isAnyOf<arith::DivFOp, math::SqrtOp, math::LogOp>(node))
    return {5, 1};
  if (isAnyOf<math::TanhOp, math::ErfOp, math::Log1pOp, PhiloxOp>(node))
    return {12, node.is<PhiloxOp>() ? 0.0 : 1.0};
  if (isAnyOf<math::SinOp, math::CosOp, math::TanOp, math::PowFOp, math::AtanOp,
              math::Atan2Op, math::ExpM1Op, SpecialOp, arith::RemFOp>(node))
    return {24, 1};
  return {1, 0};
}

static double countDivisions(const Node &node) {
  double count = 0;
  for (Expr expr : node.getExprs())
    for (const Term &term : expr.getTerms())
      count +=
          static_cast<double>(llvm::count_if(term.atoms, [](const Atom *a) {
            return !a->isVariable() && !a->expr.isUniform();
          }));
  return count;
}

static double countCombinerOps(const Node &fold) {
  return fold.combiner.body
             ? static_cast<double>(fold.combiner.body->getOperations().size())
             : 1;
}

namespace {
class WorkCounter {
public:
  WorkCounter(const KernelSummary &summary, const Placement &placement,
              bool isByWarpgroups = false)
      : summary(summary), placement(placement),
        loops(placement.getBoundTo(Binding::Serial)),
        isByWarpgroups(isByWarpgroups) {}

  Work count(const Node &node, unsigned id) const;
  /// Counts the passing of `node` to a user in another layout.
  Work countConversion(const Node &node, unsigned id, const Node &user) const;

private:
  /// Returns how often the kernel computes what varies over `own`.
  double countRuns(BitSet own, unsigned layout = 0) const {
    BitSet all = bit(placement.getFactors(layout).size()) - 1;
    BitSet registers = placement.getBoundTo(Binding::Registers, layout);
    BitSet around = own & loops ? bit(llvm::Log2_64(own & loops) + 1) - 1 : 0;
    return countPoints(placement,
                       (all & ~loops & ~registers) | (own & registers) |
                           (around & loops),
                       layout);
  }
  /// The same for a node. What a loop computes, it computes again in its next
  /// pass.
  double countRuns(const Node &node, unsigned id, unsigned layout) const {
    BitSet own =
        placement.getFactorsOf(placement.getDims(node.getTileAxes()), layout) |
        (placement.getFactorsOf(placement.getDims(node.axes)) & loops);
    return countRuns(own, layout) *
           summary.countPasses(id, placement.getSchedule());
  }
  Work countFold(const Node &fold, BitSet own) const;

  const KernelSummary &summary;
  const Placement &placement;
  BitSet loops;
  bool isByWarpgroups;
};
} // namespace

Work WorkCounter::countFold(const Node &fold, BitSet own) const {
  unsigned layout = fold.layout;
  BitSet folded = placement.getFoldedFactors(fold, layout),
         registers = placement.getBoundTo(Binding::Registers, layout);
  // A sorting network of 2^n takes n (n + 1) / 2 steps, each of which fetches,
  // compares and chooses every word.
  if (double n = std::log2(countPoints(placement, folded)); fold.isSort)
    return {n * (n + 1) * static_cast<double>(countWords(fold)) *
            countRuns(own | folded)};
  BitSet inputs =
      (fold.stage == FoldStage::Threads ? own & ~registers : own) | folded;
  if (summary.graph[fold.operands[0].node].turnAxes & toSet(fold.over))
    inputs &= ~(folded & registers);
  auto countJoined = [&](Binding binding) {
    return countPoints(placement,
                       folded & placement.getBoundTo(binding, layout), layout);
  };
  // Threads that share a scan meet for each run of neighbours that they hold.
  BitSet last = bit(placement.getFactors(layout).size() - 1),
         once = fold.running   ? folded & registers & last
                : fold.isSoFar ? folded & ~loops
                               : folded;
  double exchanges = (std::log2(countJoined(Binding::Lanes)) +
                      countJoined(Binding::Warps) - 1) *
                     countRuns(own & ~once, layout);
  // At each level of a relay, a line's threads write, wait and meet.
  if (std::optional<Relay> relay = placement.getRelay(fold))
    exchanges += static_cast<double>(relay->spans.size()) *
                 (kRelaySteps + countJoined(Binding::Warps)) *
                 countRuns(own & ~(folded & registers), layout);
  return {countCombinerOps(fold) * (fold.running ? 2 : 1) *
                  countRuns(inputs, layout) +
              (countCombinerOps(fold) + (fold.running ? 3 : 1)) * exchanges,
          0, 0,
          summary.hasDots
              ? 0
              : 4 * static_cast<double>(countWords(fold)) * exchanges};
}

Work WorkCounter::count(const Node &node, unsigned id) const {
  if (node.kind == Node::Fold) {
    // What merges the parts of a split is little, and in the second kernel.
    if (node.stage == FoldStage::Blocks)
      return {};
    BitSet own = placement.getOwnFactors(node);
    double passes = summary.countPasses(id, placement.getSchedule());
    if (!placement.usesTensorCores(node)) {
      Work once = countFold(node, own);
      return {passes * once.instructions, 0, 0, passes * once.localBytes};
    }
    // A lane's share of an `mma.sync` is 64 products of 16 bits.
    Type term = summary.graph.getType(placement.getTerms(node)[0]);
    double products =
        passes *
        countRuns(own | placement.getFoldedFactors(node, node.layout),
                  node.layout) *
        static_cast<double>(getByteWidth(term)) / 2;
    return {isByWarpgroups ? 0 : products / 64, 0, products};
  }
  Work each = node.kind == Node::Compute ? getComputeWork(node) : Work();
  if (node.isAccess()) {
    auto [width, lines, waste] = describeRequest(summary, placement, node);
    if (node.kind == Node::Store)
      each.sentBytes =
          waste * static_cast<double>(getByteWidth(node.source.getType()));
    each.instructions =
        (kAccessInstructions + kDivisionInstructions * countDivisions(node)) /
        width;
    if (node.stages == 1)
      each.localBytes = lines * kBankBytes / 32 / width;
    // A gather that is kept asks for its scattered lines only once.
    if (node.kept && findRowLookup(summary.graph, node)) {
      int passes = summary.countPasses(id, placement.getSchedule());
      each.localBytes =
          (each.localBytes +
           (passes - 1) * static_cast<double>(getByteWidth(node.types[0]))) /
          passes;
    }
  }
  double runs = countRuns(node, id, node.layout);
  return {each.instructions * runs, each.functions * runs, 0,
          each.localBytes * runs,
          each.sentBytes * std::min(runs, summary.countElements(node))};
}

/// Shared memory is taken to be written and read in whole vectors.
Work WorkCounter::countConversion(const Node &node, unsigned id,
                                  const Node &user) const {
  double read = countRuns(node, id, user.layout);
  auto width = static_cast<double>(getByteWidth(node.types[0]));
  double written = countRuns(node, id, node.layout);
  if (user.stage == FoldStage::Blocks ||
      (placement.usesTensorCores(user) &&
       placement.staysInRegisters(node, user)))
    return {};
  if (!placement.usesTensorCores(user))
    return {width * (written + read) / 16, 0, 0, width * (written + read)};
  // A warp reads it once for all its lanes.
  unsigned layout = user.layout;
  BitSet own = placement.getFactorsOf(placement.getDims(node.axes), layout),
         lanes = placement.getBoundTo(Binding::Lanes, layout) & ~own;
  double sharers = countPoints(placement, lanes, layout);
  // It does so in each turn of the dot, even if it is the same in all.
  read = countRuns(own | (placement.getOwnFactors(user) & loops), layout) *
         summary.countPasses(id, placement.getSchedule()) / sharers;
  // Each `wgmma` reads the columns again, for 64 rows.
  if (isByWarpgroups && sharers == 8)
    read *=
        countPoints(placement,
                    placement.getOwnFactors(user) &
                        placement.getBoundTo(Binding::Registers, layout) & ~own,
                    layout) /
        8;
  double moved = (node.stages > 1 ? 0 : written) + (isByWarpgroups ? 0 : read);
  return {width * moved / 16, 0, 0, width * (written + read)};
}

Work fusion::countWork(const KernelSummary &summary, const KernelGraph &graph,
                       const Placement &placement, const Target &target) {
  Work total;
  // A loop that stops at a loaded count has a size that says nothing, except
  // around a dot, where such loops cover the result once.
  if (summary.limited &&
      llvm::none_of(graph.getNodes(), std::mem_fn(&Node::isDot))) {
    // Every block still does the folds that have no part in such a loop.
    for (unsigned id : graph.getFolds())
      if (const Node &fold = graph[id];
          !((fold.axes | toSet(fold.over)) & summary.limited))
        total.instructions +=
            WorkCounter(summary, placement).count(fold, id).instructions;
    return total;
  }
  double share = summary.getActiveShare();
  ArrayRef<Factor> first = placement.getSchedule().layouts[0];
  std::optional<Accumulator> sums = Accumulator::find(first);
  bool isByWarpgroups =
      target.hasWarpgroups && sums && sums->getWarpgroupColumns(first);
  auto add = [&](const Work &work) {
    total.instructions += share * work.instructions;
    total.functions += share * work.functions;
    total.products += share * work.products *
                      target.getTensorProductsPerCycle(false) /
                      target.getTensorProductsPerCycle(isByWarpgroups);
    total.localBytes += share * work.localBytes;
    total.sentBytes += share * work.sentBytes;
  };
  WorkCounter counter(summary, placement, isByWarpgroups);
  DenseSet<std::pair<unsigned, unsigned>> converted;
  for (auto [id, node] : llvm::enumerate(graph.getNodes())) {
    add(counter.count(node, id));
    if (placement.getSchedule().layouts.size() == 1)
      continue;
    SmallVector<unsigned> inputs = node.getInputs();
    if (placement.usesTensorCores(node))
      inputs = llvm::map_to_vector(placement.getTerms(node),
                                   std::mem_fn(&Ref::node));
    for (unsigned input : inputs)
      if (graph[input].layout != node.layout && graph[input].axes &&
          converted.insert({input, node.layout}).second)
        add(counter.countConversion(graph[input], input, node));
  }
  return total;
}

double fusion::countEvaluations(const KernelSummary &summary,
                                const Placement &placement, unsigned id) {
  double each = getComputeWork(summary.graph[id]).instructions;
  return each == 0 ? 0
                   : WorkCounter(summary, placement)
                             .count(summary.graph[id], id)
                             .instructions /
                         each;
}
