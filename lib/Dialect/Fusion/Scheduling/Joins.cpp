//===- Joins.cpp - Axes that a kernel runs through as one -----------------===//

#include "Dialect/Fusion/Scheduling/Joins.h"

using namespace mlir;
using namespace mlir::fusion;

/// Writes a bound on `outer` alone as one on the position along both axes.
static Expr widenBound(Expr condition, Expr outer, Expr inner) {
  std::optional<Expr> sign = condition.getStride(outer);
  if ((sign != 1 && sign != -1) || !(condition - *sign * outer).isUniform())
    return condition;
  Expr rest = condition - *sign * outer, rows = outer.asAtom()->rhs,
       length = inner.asAtom()->rhs;
  // A bound far outside the axis would overflow.
  if (!llvm::isInt<20>(rest.getRange().lo) ||
      !llvm::isInt<20>(rest.getRange().hi))
    rest = max(min(rest, rows), rows * -1);
  Expr position = outer * length + inner;
  return sign == 1 ? position + rest * length
                   : (rest + 1) * length - position - 1;
}

static bool treatsAsOne(const KernelGraph &graph, const Node &node,
                        unsigned outer, unsigned inner) {
  BitSet both = bit(outer) | bit(inner);
  if (llvm::has_single_bit(toSet(node.over) & both) ||
      (node.isSink() && llvm::has_single_bit(node.axes & both)))
    return false;
  if ((node.running || node.isSequential()) && toSet(node.over) & both &&
      std::ranges::search(node.over, std::array{outer, inner}).empty())
    return false;
  return llvm::all_of(node.getExprs(), [&](Expr expr) {
    std::optional<Expr> step = expr.getStride(graph.getAxis(inner));
    return step && expr.getStride(graph.getAxis(outer)) ==
                       *step * graph.getExtents()[inner];
  });
}

static std::optional<KernelGraph> joinPair(const KernelGraph &graph,
                                           unsigned outer, unsigned inner) {
  KernelGraph joined(graph.getSizes());
  SmallVector<Expr> renamed;
  for (auto [axis, extent] : llvm::enumerate(graph.getExtents()))
    renamed.push_back(axis == outer ? extent * 0
                      : axis == inner
                          ? joined.addAxis(graph.getExtents()[outer] * extent)
                          : joined.addAxis(extent));
  for (Node node : graph.getNodes()) {
    for (Expr &condition : node.conditions)
      condition =
          widenBound(condition, graph.getAxis(outer), graph.getAxis(inner));
    if (!treatsAsOne(graph, node, outer, inner))
      return std::nullopt;
    node.replace([&](const Atom &atom) {
      return atom.kind == Atom::Counter ? renamed[atom.tag] : Expr();
    });
    for (unsigned axis : std::exchange(node.over, {}))
      if (axis != outer)
        node.over.push_back(renamed[axis].asAtom()->tag);
    // Nodes that were apart stay so, and keep their numbers.
    if (size_t id = joined.getNodes().size(); joined.add(node).node != id)
      return std::nullopt;
  }
  return joined;
}

std::optional<KernelGraph> fusion::joinAxes(const KernelGraph &graph,
                                            ArrayRef<unsigned> axes) {
  std::optional<KernelGraph> joined = graph;
  for (unsigned done = 0; joined && done + 1 < axes.size(); ++done)
    joined = joinPair(*joined, axes[done] - done, axes[done + 1] - done);
  return joined;
}

KernelGraph fusion::joinNeighbours(KernelGraph graph) {
  for (size_t axis = graph.getExtents().size(); axis-- > 1;)
    if (std::optional<KernelGraph> joined = joinPair(graph, axis - 1, axis))
      graph = std::move(*joined);
  return graph;
}
