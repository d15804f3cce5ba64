//===- IndexRules.cpp - Arithmetic on indices, as sizes -------------------===//

#include "Dialect/Fusion/Sizes/SizeInference.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::fusion;

Expr SizeInference::inferDivision(Expr lhs, Expr rhs) {
  bool isUnsigned =
      isa<arith::DivUIOp, arith::RemUIOp, arith::CeilDivUIOp>(current);
  if (rhs.getRange().hi < 1 || (isUnsigned && lhs.getRange().hi < 0))
    return {};
  require(rhs, AtLeast, constant(1), "the divisor");
  if (isUnsigned)
    require(lhs, AtLeast, constant(0), "the dividend");
  if (isa<arith::FloorDivSIOp>(current))
    return lhs.floorDiv(rhs);
  if (isa<arith::CeilDivSIOp, arith::CeilDivUIOp>(current))
    return lhs.ceilDiv(rhs);
  // The rest round towards zero.
  Expr above = max(lhs, constant(0)), below = max(lhs * -1, constant(0));
  if (isa<arith::DivSIOp, arith::DivUIOp>(current))
    return above.floorDiv(rhs) - below.floorDiv(rhs);
  return above.mod(rhs) - below.mod(rhs);
}

/// Returns the current op's `index` result as a size, or null.
Expr SizeInference::inferSize() {
  if (std::optional<int64_t> value = getConstantIntValue(current->getResult(0)))
    return constant(*value);
  if (auto dim = dyn_cast<tensor::DimOp>(current)) {
    Shape shape = shapeOf(dim.getSource());
    std::optional<int64_t> axis = getSize(dim.getIndex()).asConstant();
    if (axis && *axis >= 0 && *axis < std::ssize(shape))
      return shape[*axis];
    fail() << "needs a constant axis below " << shape.size();
    return {};
  }
  if (auto stride = dyn_cast<StrideOp>(current))
    return analysis.getStrides(stride.getSource())[stride.getDim()];
  if (isa<arith::IndexCastOp, arith::IndexCastUIOp>(current)) {
    Value source = current->getOperand(0);
    unsigned bits = source.getType().getIntOrFloatBitWidth();
    if (!isa<BlockArgument>(source) || bits == 1)
      return {};
    if (isa<arith::IndexCastOp>(current) || bits == 64)
      return analysis.getVariable({Source::Signed, source, 0},
                                  {llvm::minIntN(bits), llvm::maxIntN(bits)});
    return analysis.getVariable({Source::Unsigned, source, 0},
                                {0, llvm::maxIntN(bits + 1)});
  }

  if (current->getNumOperands() != 2)
    return {};
  Expr lhs = analysis.getSize(current->getOperand(0));
  Expr rhs = analysis.getSize(current->getOperand(1));
  if (!lhs || !rhs)
    return {};
  return llvm::TypeSwitch<Operation *, Expr>(current)
      .Case([&](arith::AddIOp) { return lhs + rhs; })
      .Case([&](arith::SubIOp) { return lhs - rhs; })
      .Case([&](arith::MulIOp) {
        // A polynomial is not allowed to grow without bound.
        auto getWeight = [](Expr expr) {
          size_t weight = 1;
          for (const Term &term : expr.getTerms())
            weight += term.atoms.size();
          return weight;
        };
        return getWeight(lhs) * getWeight(rhs) <= 1024 ? lhs * rhs : Expr();
      })
      .Case([&](arith::MinSIOp) { return min(lhs, rhs); })
      .Case([&](arith::MaxSIOp) { return max(lhs, rhs); })
      .Case<arith::FloorDivSIOp, arith::CeilDivSIOp, arith::CeilDivUIOp,
            arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp>(
          [&](auto) { return inferDivision(lhs, rhs); })
      .Default(Expr());
}
