//===- InvariantProducts.cpp - The sums that are dots in any batch --------===//
//
// Tensor cores round otherwise than threads do. So in a batch-invariant entry
// neither the cost model nor the kernel's axes may choose between them.
//
//===----------------------------------------------------------------------===//

#include "Dialect/Fusion/Formation/KernelFormer.h"
#include "Dialect/Fusion/IR/Products.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::fusion;

/// A shorter sum would not fill a turn, and a longer one needs to be split.
static constexpr int64_t kShortest = 64, kLongest = 1 << 16;

/// Returns the type of the elements that `value` only moves or widens.
static Type findSourceType(Value value) {
  while (isa_and_present<BroadcastOp, PermuteOp, ReshapeOp, SliceOp, FlipOp,
                         GatherOp, tensor::CastOp, arith::ExtFOp>(
             value.getDefiningOp()) ||
         (value.getDefiningOp<PadOp>() &&
          matchPattern(value.getDefiningOp()->getOperand(1), m_AnyZeroFloat())))
    value = value.getDefiningOp()->getOperand(0);
  Operation *op = value.getDefiningOp();
  return getElementTypeOrSelf(
      isa_and_present<arith::SIToFPOp, arith::UIToFPOp>(op) ? op->getOperand(0)
                                                            : value);
}

static bool holds(FloatType term, Type source) {
  auto real = dyn_cast<FloatType>(source);
  return real ? APFloat::isRepresentableBy(real.getFloatSemantics(),
                                           term.getFloatSemantics())
              : source.getIntOrFloatBitWidth() <= 8;
}

std::optional<InvariantProduct>
fusion::findInvariantProduct(ReduceOp sum, SizeAnalysis &sizes) {
  if (!sum->hasAttr(kProductAttr) || !sizes.isBatchInvariant() ||
      !sizes.mayContract() || sum.getKind() != CombinerKind::Add ||
      sum.getOrdered() || !getElementTypeOrSelf(sum.getResult(0)).isF32())
    return std::nullopt;
  Value terms = sum.getInputs()[0];
  Expr length = sizes.getContext().getConstant(1);
  for (int64_t dim : sum.getDims())
    length = length * sizes.getShape(terms)[dim];
  if (length.getRange().hi < kShortest || length.getRange().lo > kLongest)
    return std::nullopt;
  if (auto widen = terms.getDefiningOp<arith::ExtFOp>();
      widen && terms.hasOneUse() &&
      getElementTypeOrSelf(widen.getIn()).getIntOrFloatBitWidth() == 16)
    terms = widen.getIn();
  auto multiply = terms.getDefiningOp<arith::MulFOp>();
  if (!multiply || !terms.hasOneUse())
    return std::nullopt;
  Builder types(sum);
  for (FloatType term :
       {types.getF16Type(), types.getBF16Type(), types.getF32Type()}) {
    Type own = getElementTypeOrSelf(terms);
    if ((own == term || own.isF32()) && (!term.isF32() || sizes.allowsTF32()) &&
        llvm::all_of(multiply->getOperands(), [&](Value operand) {
          return own == term || holds(term, findSourceType(operand));
        }))
      return InvariantProduct{multiply, term};
  }
  return std::nullopt;
}

/// The operands pass through the terms' type, as the kernel may find them
/// stored wide. They return to their own, or the products would be rounded.
Ref KernelFormer::dot(InvariantProduct product, const Combiner &combiner,
                      const Demand &source, Node node) {
  node.isDot = true;
  node.types = {Float32Type::get(product.term.getContext())};
  for (Value operand : product.multiply->getOperands()) {
    Ref value = demand(operand, source);
    if (Type own = getElementTypeOrSelf(operand); own != product.term) {
      value =
          add(Node::compute<arith::TruncFOp>(node.loc, product.term, value));
      value = add(Node::compute<arith::ExtFOp>(node.loc, own, value));
    }
    node.operands.push_back(value);
  }
  return addFold(combiner, source, std::move(node));
}
