//===- Groups.cpp - Sums of products whose rows come in ragged groups -----===//
//
// In y[r] = x[r] * w[item(r)], the weights vary with the row, so the sum is no
// dot. With r = start[g] + q and item(r) = g, they no longer vary with q, and
// it is one. The rows before the first item and after the last are groups too.
//
//===----------------------------------------------------------------------===//

#include "Dialect/Fusion/Scheduling/Groups.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::fusion;

namespace {
/// Writes the bounds of each group into a graph.
class GroupWriter {
public:
  GroupWriter(KernelGraph &graph, const Node &search)
      : graph(graph), context(graph.getContext()), search(search),
        index(IndexType::get(search.loc.getContext())),
        count(graph.getSizes().getShape(search.source)[0]),
        group(graph.addAxis(count + 1)) {
    Ref first = load(group - 1), last = load(group),
        zero = add(context.getConstant(0)), rows = add(search.rows);
    last = apply<arith::SelectOp>(
        index, {graph.addMask(search.loc, count - group - 1), last, rows});
    Ref from = clamp(first, zero, rows), to = clamp(last, from, rows);
    start = context.getData(from.node);
    length = context.getData(apply<arith::SubIOp>(index, {to, from}).node);
  }

  KernelGraph &graph;
  ExprContext &context;
  const Node &search;
  Type index;
  Expr count, group, start, length;

private:
  template <typename Op>
  Ref apply(Type type, ArrayRef<Ref> operands) {
    return graph.add(Node::compute<Op>(search.loc, type, operands));
  }
  Ref clamp(Ref value, Ref least, Ref most) {
    return apply<arith::MinSIOp>(
        index, {apply<arith::MaxSIOp>(index, {value, least}), most});
  }
  Ref add(Expr value);
  Ref load(Expr position);
};
} // namespace

Ref GroupWriter::add(Expr value) {
  Node node(Node::Index, search.loc, index);
  node.offset = value;
  return graph.add(node);
}

Ref GroupWriter::load(Expr position) {
  Node node(Node::Load, search.loc, getElementTypeOrSelf(search.source));
  node.source = search.source;
  node.offset = position * graph.getSizes().getStrides(search.source)[0];
  node.conditions = {position, count - position - 1};
  return apply<arith::IndexCastOp>(index, graph.add(node));
}

std::optional<KernelGraph> fusion::visitByItems(const KernelGraph &graph) {
  auto isSearch = [](const Node &node) { return node.kind == Node::Search; };
  const Node *search = llvm::find_if(graph.getNodes(), isSearch);
  if (graph.getFolds().empty() ||
      llvm::count_if(graph.getNodes(), isSearch) != 1 ||
      !llvm::has_single_bit(search->axes) ||
      graph.getExtents().size() == KernelGraph::kMaxAxes)
    return std::nullopt;
  unsigned rows = llvm::countr_zero(search->axes);
  Expr row = graph.getAxis(rows);
  if (search->offset != row || search->rows != graph.getExtents()[rows] ||
      llvm::any_of(graph.getNodes(), [&](const Node &node) {
        return llvm::is_contained(node.over, rows) ||
               (node.isSink() && !(node.axes & bit(rows)));
      }))
    return std::nullopt;

  KernelGraph grouped(graph.getSizes());
  for (Expr extent : graph.getExtents())
    grouped.addAxis(extent);
  GroupWriter writer(grouped, *search);
  // Bad offsets make groups overlap, so a row is stored only by the one that a
  // search finds for it. That also raises the flag.
  Node owner = *search;
  owner.offset = writer.start + row;
  Expr stranger =
      graph.getContext().getData(grouped.add(owner).node) - writer.group;
  auto unchanged = [](const Atom &) { return Expr(); };
  graph.copyInto(
      grouped, llvm::BitVector(graph.getNodes().size(), true), unchanged,
      [&](KernelGraph &, unsigned id, Node node) -> SmallVector<Ref, 1> {
        if (node.kind == Node::Search) {
          node = Node(Node::Index, node.loc, writer.index);
          node.offset = writer.group;
          return {grouped.add(node)};
        }
        node.replace([&](const Atom &atom) {
          if (atom.kind == Atom::Data &&
              grouped[atom.tag].kind == Node::Index &&
              grouped[atom.tag].offset == writer.group)
            return writer.group;
          return atom.expr == row ? writer.start + row : Expr();
        });
        if (node.isSink() || (node.kind == Node::Load &&
                              grouped.getAxes(node.offset) & bit(rows)))
          node.conditions.push_back(writer.length - row - 1);
        if (node.isSink())
          node.conditions.append({stranger, stranger * -1});
        return KernelGraph::keep(grouped, id, node);
      });
  return grouped.transform(KernelGraph::keep);
}
