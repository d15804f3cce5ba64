//===- IdlePoints.cpp - Where a fold has nothing to add -------------------===//
//
// A mask puts 0 or -inf in a value, and arithmetic passes those on:
//
//   x = select(j <= i, s, -inf)      -inf unless j <= i
//   p = exp(x - max(m, lowest))      0 unless j <= i
//   p * v                            0 unless j <= i
//
// A finite mask proves nothing, since in a wholly masked row it has weight.
//
//===----------------------------------------------------------------------===//

#include "Dialect/Fusion/Kernel/IdlePoints.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace mlir::fusion;

namespace {
using Conditions = SetVector<Expr>;

/// Where one of its conditions fails, a value is known.
struct Known {
  /// For an i1, zero is false.
  Conditions zero, minusInfinity;
  /// It is no greater than in some other turn.
  Conditions stale = {};
};

class Propagation {
public:
  explicit Propagation(const KernelGraph &graph) : graph(graph) {
    auto isLoaded = [](const Atom *a) { return a->kind == Atom::Data; };
    for (const Node &node : graph.getNodes())
      for (Expr condition : node.conditions)
        if (node.kind == Node::Load &&
            llvm::none_of(condition.getVariables(), isLoaded))
          padding.insert(condition);
    for (const Node &node : graph.getNodes())
      known.push_back(visit(node));
  }

  Conditions findLive(const Node &fold) const;

private:
  Known visit(const Node &node) const;
  Known visitSelect(const Node &node) const;
  Known visitProduct(const Node &node) const;
  const Known &get(const Node &node, unsigned operand) const {
    return known[node.operands[operand].node];
  }
  /// Returns NaN for what is no constant float.
  double getConstant(const Node &node, unsigned operand) const {
    return graph.getFloat(node.operands[operand]);
  }

  /// A zero that pads a tensor is no mask: times infinity, it must give NaN.
  Conditions withoutPadding(Conditions zero) const {
    zero.set_subtract(padding);
    return zero;
  }

  const KernelGraph &graph;
  /// The bounds of loads, other than those that are loaded themselves.
  Conditions padding;
  std::vector<Known> known;
};
} // namespace

static Conditions unite(Conditions left, const Conditions &right) {
  left.set_union(right);
  return left;
}

static Conditions intersect(Conditions left, const Conditions &right) {
  left.remove_if([&](Expr condition) { return !right.contains(condition); });
  return left;
}

Known Propagation::visitSelect(const Node &node) const {
  auto choose = [&](double value, Conditions Known::*which) {
    if (getConstant(node, 2) == value)
      return unite(get(node, 0).zero, get(node, 1).*which);
    return getConstant(node, 1) == value
               ? get(node, 2).*which
               : intersect(get(node, 1).*which, get(node, 2).*which);
  };
  if (graph[node.operands[2].node].getConstant() ==
      BoolAttr::get(node.loc.getContext(), false))
    return {unite(get(node, 0).zero, get(node, 1).zero), {}};
  return {withoutPadding(choose(0, &Known::zero)),
          choose(-INFINITY, &Known::minusInfinity)};
}

Known Propagation::visitProduct(const Node &node) const {
  Known result{unite(get(node, 0).zero, get(node, 1).zero), {}};
  for (unsigned side : {0, 1})
    if (getConstant(node, 1 - side) > 0)
      result.minusInfinity = get(node, side).minusInfinity;
  return result;
}

Known Propagation::visit(const Node &node) const {
  if (node.kind == Node::Within)
    return {Conditions(llvm::from_range, node.conditions), {}};
  if (node.kind == Node::Load)
    return {withoutPadding({llvm::from_range, node.conditions}), {}};
  // In an idle turn, a maximum so far has nothing new for a fold.
  if (node.isSoFar)
    return {{}, {}, get(node, 0).minusInfinity};
  if (node.is<arith::SelectOp>())
    return visitSelect(node);
  if (node.is<arith::MulFOp>() || node.is<arith::AndIOp>())
    return visitProduct(node);
  if (node.is<arith::ExtFOp>())
    return get(node, 0);
  if (node.is<arith::TruncFOp>())
    return getByteWidth(node.types[0]) > 1 ? get(node, 0) : Known();
  if (node.is<arith::NegFOp>() || node.is<arith::UIToFPOp>())
    return {get(node, 0).zero, {}};
  // A sum of weights that may be 0 would make NaN of them.
  if (node.is<arith::DivFOp>() && getConstant(node, 1) > 0)
    return get(node, 0);
  if (node.is<math::ExpOp>() || node.is<math::Exp2Op>())
    return {get(node, 0).minusInfinity, {}};
  if (node.is<arith::AddFOp>())
    return {intersect(get(node, 0).zero, get(node, 1).zero),
            unite(get(node, 0).minusInfinity, get(node, 1).minusInfinity)};
  if (node.is<math::FmaOp>())
    return {
        {},
        unite(visitProduct(node).minusInfinity, get(node, 2).minusInfinity)};
  if (node.is<arith::SubFOp>() && graph.isAboveMinusInfinity(node.operands[1]))
    return {{}, get(node, 0).minusInfinity};
  return {};
}

Conditions Propagation::findLive(const Node &fold) const {
  Conditions live(llvm::from_range, fold.conditions);
  if (fold.combiner.kind == CombinerKind::Max)
    return unite(unite(live, get(fold, 0).minusInfinity), get(fold, 0).stale);
  if (fold.combiner.kind == CombinerKind::Add ||
      fold.combiner.kind == CombinerKind::Or)
    for (Ref operand : fold.operands)
      live.set_union(known[operand.node].zero);
  return live;
}

SmallVector<Expr> fusion::findLiveConditions(const KernelGraph &graph,
                                             ArrayRef<unsigned> folds) {
  Propagation propagation(graph);
  Conditions live = propagation.findLive(graph[folds.front()]);
  for (unsigned id : folds.drop_front())
    live = intersect(live, propagation.findLive(graph[id]));
  return SmallVector<Expr>(live.getArrayRef());
}
