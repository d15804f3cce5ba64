//===- Terms.cpp - Operands of dots, in the form that tensor cores take ---===//

#include "Dialect/Fusion/Scheduling/Terms.h"

#include "Support/TensorCores.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::fusion;

/// Returns `value` where `conditions` hold and zero elsewhere, if the mask of a
/// load can say that.
static std::optional<Ref> maskLoad(KernelGraph &graph, Ref value,
                                   ArrayRef<Expr> conditions) {
  Node node = graph[value.node];
  if (node.kind == Node::Load) {
    llvm::append_range(node.conditions, conditions);
    return graph.add(node);
  }
  std::optional<Ref> source =
      node.is<arith::ExtFOp>() || node.is<arith::ExtSIOp>()
          ? maskLoad(graph, node.operands[0], conditions)
          : std::nullopt;
  if (!source)
    return std::nullopt;
  node.operands = {*source};
  return graph.add(node);
}

static bool isZero(const Node &node) {
  Attribute value = node.getConstant();
  return value && (matchPattern(value, m_PosZeroFloat()) ||
                   matchPattern(value, m_Zero()));
}

/// Leaves padding with zeros to the loads, so that it passes through no
/// register.
static KernelGraph absorbZeros(const KernelGraph &graph) {
  return graph.transform([](KernelGraph &copy, unsigned id, Node node) {
    if (node.is<arith::SelectOp>() &&
        copy[node.operands[0].node].kind == Node::Within &&
        isZero(copy[node.operands[2].node])) {
      SmallVector<Expr, 2> conditions = copy[node.operands[0].node].conditions;
      if (std::optional<Ref> masked =
              maskLoad(copy, node.operands[1], conditions))
        return SmallVector<Ref, 1>{*masked};
    }
    return KernelGraph::keep(copy, id, node);
  });
}

/// Returns what `operand` is exactly converted from, or else itself.
static Ref findSource(const KernelGraph &graph, Ref operand) {
  const Node &node = graph[operand.node];
  if ((node.is<arith::SIToFPOp>() || node.is<arith::UIToFPOp>()) &&
      graph.getType(node.operands[0]).isInteger(8))
    return node.operands[0];
  while (graph[operand.node].is<arith::ExtFOp>())
    operand = graph[operand.node].operands[0];
  return operand;
}

static bool fitsIn(Type source, FloatType type) {
  auto real = dyn_cast<FloatType>(source);
  return !real || APFloat::isRepresentableBy(real.getFloatSemantics(),
                                             type.getFloatSemantics());
}

/// Returns `operand`, without a narrowing and widening that change nothing.
static Ref skipRoundTrip(KernelGraph &graph, Ref operand) {
  if (!graph[operand.node].is<arith::ExtFOp>())
    return operand;
  Ref narrow = graph[operand.node].operands[0];
  if (!graph[narrow.node].is<arith::TruncFOp>())
    return operand;
  Ref wide = graph[narrow.node].operands[0], source = findSource(graph, wide);
  auto type = cast<FloatType>(graph.getType(narrow));
  if (!fitsIn(graph.getType(source), type))
    return operand;
  narrow = graph.convert(source, type, graph[wide.node].is<arith::UIToFPOp>());
  return graph.convert(narrow, graph.getType(operand));
}

KernelGraph fusion::prepareTerms(const KernelGraph &graph,
                                 const Target &target) {
  return absorbZeros(graph).transform(
      [&](KernelGraph &copy, unsigned id, Node node) {
        if (!node.isDot || !node.types[0].isF32())
          return KernelGraph::keep(copy, id, node);
        for (Ref &operand : node.operands)
          operand = skipRoundTrip(copy, operand);
        auto terms = copy.findTensorTerms(node);
        Type found = terms ? copy.getType(terms->front()) : node.types[0];
        if (!found.isF32() && (!isPromoted(found) || target.hasFp8Casts()))
          return KernelGraph::keep(copy, id, node);
        Builder types(node.loc.getContext());
        for (FloatType type : {types.getF16Type(), types.getBF16Type()}) {
          if (!llvm::all_of(node.operands, [&](Ref operand) {
                return fitsIn(copy.getType(findSource(copy, operand)), type);
              }))
            continue;
          for (Ref &operand : node.operands) {
            bool isUnsigned = copy[operand.node].is<arith::UIToFPOp>();
            operand = copy.convert(
                copy.convert(findSource(copy, operand), type, isUnsigned),
                node.types[0]);
          }
          break;
        }
        return KernelGraph::keep(copy, id, node);
      });
}
