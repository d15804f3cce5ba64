//===- InvariantDots.cpp - Dots whose sums do not depend on the batch -----===//
//
// A tensor core adds one step of terms after another, whatever the tile. So a
// sum has the same bits as long as one instruction does it, in the order of its
// axes and with no split. A single row is padded until it is a matrix.
//
//===----------------------------------------------------------------------===//

#include "Dialect/Fusion/Scheduling/DotScheduler.h"
#include "Dialect/Fusion/Scheduling/Terms.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::fusion;

/// The columns of the narrowest instruction.
static constexpr int64_t kPadded = 8;

/// Returns the axes that only one side of `dot` has.
static BitSet getOwnAxes(const KernelGraph &graph, const Node &dot,
                         unsigned side) {
  return graph[dot.operands[side].node].axes &
         ~graph[dot.operands[1 - side].node].axes;
}

/// Whether all folds are dots of one shape, and their sums lead only to stores.
static bool hasOnlyLikeDots(const KernelGraph &graph) {
  const Node &first = graph[graph.getFolds().front()];
  return llvm::all_of(graph.getNodes(), [&](const Node &node) {
    if (node.kind != Node::Fold)
      return !node.folds || (node.kind != Node::Flag && !node.readsTensor());
    return node.isDot && !node.folds && node.over == first.over &&
           llvm::all_of(std::array{0U, 1U}, [&](unsigned side) {
             return !(getOwnAxes(graph, node, side) & toSet(node.over)) &&
                    getOwnAxes(graph, node, side) ==
                        getOwnAxes(graph, first, side);
           });
  });
}

/// Gives that side of the dots an axis, of which only the first point counts.
static KernelGraph pad(KernelGraph graph, unsigned side) {
  Expr isFirst = graph.addAxis(graph.getContext().getConstant(kPadded)) * -1;
  return graph.transform([&](KernelGraph &copy, unsigned id, Node node) {
    if (node.isDot) {
      Ref &operand = node.operands[side];
      Ref term = copy.findTensorTerms(node).value_or(
          std::array{operand, operand})[side];
      Type type = copy.getType(term);
      Ref mask = copy.addMask(node.loc, isFirst),
          zero = copy.add(Node::constant(node.loc, FloatAttr::get(type, 0)));
      term = copy.add(
          Node::compute<arith::SelectOp>(node.loc, type, {mask, term, zero}));
      operand = copy.convert(term, copy.getType(operand));
    }
    if (node.kind == Node::Store && graph[id].folds)
      node.conditions.push_back(isFirst);
    return KernelGraph::keep(copy, id, node);
  });
}

SmallVector<Candidate, 0>
fusion::scheduleInvariantDots(const KernelGraph &graph, const Target &target) {
  if (!hasOnlyLikeDots(graph) ||
      graph.getExtents().size() + 2 > KernelGraph::kMaxAxes)
    return {};
  KernelGraph dots = prepareTerms(graph, target);
  for (unsigned side : {0, 1})
    if (!getOwnAxes(dots, dots[dots.getFolds().front()], side))
      dots = prepareTerms(pad(dots, side), target);
  SmallVector<Candidate, 0> candidates =
      DotScheduler(dots, target).proposeTensorCores();
  llvm::erase_if(candidates, [](const Candidate &candidate) {
    Placement placement(candidate.graph, candidate.schedule);
    return !llvm::all_of(candidate.graph.getFolds(), [&](unsigned id) {
      return placement.usesTensorCores(candidate.graph[id]);
    });
  });
  return candidates;
}
