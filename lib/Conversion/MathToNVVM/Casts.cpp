//===- Casts.cpp - Conversions that round once and saturate ---------------===//
//
// Going through f32 would round twice. So the first step rounds to odd: it cuts
// the extra bits off, and sets the last one if any were lost. The second step
// then sees a tie only where there is one.
//
//===----------------------------------------------------------------------===//

#include "Conversion/MathToNVVM/Expansions.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::fusion {

static double getLargest(Type type) {
  return APFloat::getLargest(cast<FloatType>(type).getFloatSemantics())
      .convertToDouble();
}

static Scalar makeOdd(Scalar truncated, Scalar isInexact) {
  Scalar bits = truncated.getBits();
  return select(isInexact, bits | 1, bits)
      .to<arith::BitcastOp>(truncated.getType());
}

/// Converts any float to f32, rounding to odd.
static Scalar convertToOddF32(Scalar x) {
  FormulaBuilder &builder = x.getEmitter();
  Type f32 = builder.getF32Type();
  if (!x.getType().isF64())
    return convertFloat(x, f32);
  Scalar truncated = builder.callIntrinsic("llvm.nvvm.d2f.rz", f32, x);
  return makeOdd(truncated, convertFloat(truncated, x.getType()).differs(x));
}

/// ptxas makes one instruction of this from either half of a register, and two
/// of a conversion from the upper half.
static Scalar extendBFloat(Scalar x) {
  FormulaBuilder &builder = x.getEmitter();
  auto pair = VectorType::get(2, x.getType());
  return builder.emit<vector::FromElementsOp>(pair, ValueRange{x.like(0), x})
      .to<LLVM::BitcastOp>(builder.getF32Type());
}

/// Returns the f16 that equals an fp8 value.
static Scalar extendFp8(Scalar x) {
  FormulaBuilder &builder = x.getEmitter();
  Type f16 = builder.getF16Type();
  Scalar bits = x.getBits().to<arith::ExtUIOp>(builder.getI16Type());
  if (isa<Float8E5M2Type>(x.getType()))
    return (bits << 8).to<arith::BitcastOp>(f16);
  if (builder.hasFp8Casts) {
    // Neighbours in a vector share the instruction.
    unsigned half = 0;
    auto cast = Value(x).getDefiningOp<arith::BitcastOp>();
    if (auto all =
            cast ? cast.getIn().getDefiningOp<vector::ToElementsOp>() : nullptr;
        all && all.getNumResults() % 2 == 0) {
      unsigned number = llvm::cast<OpResult>(cast.getIn()).getResultNumber();
      Value pairs = vector::BitCastOp::create(
          builder, VectorType::get(all.getNumResults() / 2, bits.getType()),
          all.getSource());
      bits =
          builder.wrap(vector::ExtractOp::create(builder, pairs, number / 2));
      half = number % 2;
    }
    Scalar pair = builder.callIntrinsic("llvm.nvvm.e4m3x2.to.f16x2.rn",
                                        VectorType::get(2, f16), bits);
    return builder.emit<LLVM::ExtractElementOp>(pair, bits.like(half));
  }
  // With its fields in f16's places, the value is only off by the two biases.
  Scalar magnitude = bits & 0x7F;
  Scalar moved = ((bits & 0x80) << 8) | (magnitude << 7);
  return select(magnitude.equals(0x7F), 0x7FFF, moved)
             .to<arith::BitcastOp>(f16) *
         256;
}

/// Returns, in an i32, the fp8 that an f32 saturates and rounds to.
static Scalar roundToFp8InSoftware(Scalar x, FloatType type) {
  const llvm::fltSemantics &semantics = type.getFloatSemantics();
  int droppedBits = 24 - APFloat::semanticsPrecision(semantics);
  int minExponent = APFloat::semanticsMinExponent(semantics);
  Scalar magnitude = abs(x).apply<arith::MinNumFOp>(getLargest(type));

  Scalar bits = magnitude.getBits();
  Scalar underHalf = bits + ((1 << (droppedBits - 1)) - 1);
  Scalar rounded = (underHalf + ((bits >> droppedBits) & 1)) >> droppedBits;
  Scalar normal = rounded - ((126 + minExponent) << (23 - droppedBits));

  // The sum's last place is the subnormals' spacing, so the addition rounds.
  Scalar sum = magnitude + std::ldexp(1.0, minExponent + droppedBits);
  Scalar subnormal = sum.getBits() & 0x7F;

  Scalar isSubnormal = magnitude < std::ldexp(1.0, minExponent);
  Scalar sign = (x.getBits() >> 24) & 0x80;
  return select(x.isNaN(), 0x7F, select(isSubnormal, subnormal, normal) | sign);
}

/// Returns, in an i16, what two f32 saturate and round to.
static Scalar roundPairToFp8(Scalar low, Scalar high, Type type) {
  FormulaBuilder &builder = low.getEmitter();
  return builder.callIntrinsic(isa<Float8E5M2Type>(type)
                                   ? "llvm.nvvm.ff.to.e5m2x2.rn"
                                   : "llvm.nvvm.ff.to.e4m3x2.rn",
                               builder.getI16Type(), {high, low});
}

void narrowFp8InPairs(FormulaBuilder &builder, vector::FromElementsOp op) {
  SmallVector<arith::TruncFOp> casts;
  for (Value element : op.getElements()) {
    auto bits = element.getDefiningOp<arith::BitcastOp>();
    auto cast = bits ? bits.getIn().getDefiningOp<arith::TruncFOp>() : nullptr;
    if (!cast || !isFp8(cast.getType()) || !cast.getIn().getType().isF32() ||
        cast.getRoundingmode() ||
        (!casts.empty() && cast.getType() != casts[0].getType()))
      return;
    casts.push_back(cast);
  }
  if (!builder.hasFp8Casts || casts.size() % 2 != 0)
    return;
  builder.setInsertionPoint(op);
  SmallVector<Value> pairs;
  for (size_t low = 0; low < casts.size(); low += 2)
    pairs.push_back(roundPairToFp8(builder.wrap(casts[low].getIn()),
                                   builder.wrap(casts[low + 1].getIn()),
                                   casts[low].getType()));
  op.replaceAllUsesWith(
      vector::BitCastOp::create(
          builder, op.getType(),
          vector::FromElementsOp::create(
              builder, VectorType::get(std::ssize(pairs), builder.getI16Type()),
              pairs))
          .getResult());
}

static Scalar narrowToFp8(Scalar x, FloatType type) {
  FormulaBuilder &builder = x.getEmitter();
  Scalar bits = builder.hasFp8Casts ? roundPairToFp8(x, x.like(0), type)
                                    : roundToFp8InSoftware(x, type);
  return bits.to<arith::TruncIOp>(builder.getI8Type())
      .to<arith::BitcastOp>(type);
}

Scalar convertFloat(Scalar x, Type type) {
  if (x.getType() == type)
    return x;
  if (isFp8(x.getType()))
    return convertFloat(extendFp8(x), type);
  if (isFp8(type))
    return narrowToFp8(convertToOddF32(x), cast<FloatType>(type));
  if (x.getType().isBF16())
    return convertFloat(extendBFloat(x), type);
  unsigned width = type.getIntOrFloatBitWidth();
  if (x.getWidth() == width)
    return convertFloat(convertToOddF32(x), type);
  // Unlike arith's, these ops have no folder that could merge two casts.
  return x.getWidth() < width ? x.to<LLVM::FPExtOp>(type)
                              : x.to<LLVM::FPTruncOp>(type);
}

/// Narrows in any direction. Neighbouring floats have neighbouring bits, so the
/// result is the nearest value, or one step from it.
static Scalar narrow(Scalar x, Type type, arith::RoundingMode mode) {
  using enum arith::RoundingMode;
  if (mode == to_nearest_even)
    return convertFloat(x, type);
  auto getMagnitude = [&](Scalar bits) {
    return abs(convertFloat(bits.to<arith::BitcastOp>(type), x.getType()));
  };
  Scalar magnitude = abs(x);
  if (isFp8(type))
    magnitude = magnitude.apply<arith::MinimumFOp>(getLargest(type));
  Scalar nearest = convertFloat(x, type).getBits();
  Scalar inner =
      select(getMagnitude(nearest) > magnitude, nearest - 1, nearest);
  Scalar outer = select(getMagnitude(inner) < magnitude, inner + 1, inner);

  Scalar bits = inner;
  if (mode == upward || mode == downward) {
    bits = select(mode == upward ? x > 0 : x < 0, outer, inner);
  } else if (mode == to_nearest_away) {
    Scalar isTie = (getMagnitude(outer) - magnitude)
                       .equals(magnitude - getMagnitude(inner));
    bits = select(isTie, outer, nearest);
  }
  return bits.to<arith::BitcastOp>(type);
}

template <typename Op>
static Scalar convertInteger(Scalar x, Type type) {
  constexpr bool isSigned = std::is_same_v<Op, arith::SIToFPOp>;
  FormulaBuilder &builder = x.getEmitter();
  Type f32 = builder.getF32Type();
  if (type.isF64())
    return x.to<Op>(type);
  // An integer that f32 must round is past the range of f16 and fp8.
  if (!type.isBF16() || x.getWidth() <= 24)
    return convertFloat(x.to<Op>(f32), type);
  Type i64 = builder.getI64Type();
  if (x.getWidth() < 64)
    x = isSigned ? x.to<arith::ExtSIOp>(i64) : x.to<arith::ExtUIOp>(i64);
  Scalar truncated = builder.callIntrinsic(
      isSigned ? "llvm.nvvm.ll2f.rz" : "llvm.nvvm.ull2f.rz", f32, x);
  Scalar kept = isSigned ? truncated.to<arith::FPToSIOp>(i64)
                         : truncated.to<arith::FPToUIOp>(i64);
  return convertFloat(makeOdd(truncated, kept.differs(x)), type);
}

static Scalar saturate(Scalar x, Type type, StringRef intrinsic) {
  FormulaBuilder &builder = x.getEmitter();
  return builder.callIntrinsic(intrinsic, type,
                               x.getType().isF64() ? x : convertToOddF32(x));
}

Value expandCast(FormulaBuilder &builder, Operation *op) {
  if (op->getNumOperands() != 1)
    return {};
  Scalar x = builder.wrap(op->getOperand(0));
  Type type = op->getResult(0).getType();
  return TypeSwitch<Operation *, Value>(op)
      .Case([&](arith::ExtFOp) { return convertFloat(x, type); })
      .Case([&](arith::TruncFOp op) {
        return narrow(x, type,
                      op.getRoundingmode().value_or(
                          arith::RoundingMode::to_nearest_even));
      })
      .Case<arith::SIToFPOp, arith::UIToFPOp>(
          [&](auto op) { return convertInteger<decltype(op)>(x, type); })
      .Case(
          [&](arith::FPToSIOp) { return saturate(x, type, "llvm.fptosi.sat"); })
      .Case(
          [&](arith::FPToUIOp) { return saturate(x, type, "llvm.fptoui.sat"); })
      .Default(Value());
}

} // namespace mlir::fusion
