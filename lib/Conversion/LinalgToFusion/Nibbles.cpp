//===- Nibbles.cpp - Numbers of 4 bits, and their scales, in bytes --------===//
//
// A value of 4 bits is held in the low half of a byte, whatever the high half
// is. So whatever only moves it needs no change, and a conversion reads just
// that half. An f8E8M0FNU, which is a power of two, is held as its bits.
//
//===----------------------------------------------------------------------===//

#include "Conversion/LinalgToFusion/ElementTypes.h"
#include "fusion/Dialect/Fusion/IR/Fusion.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fusion;
using namespace mlir::fusion::from_linalg;

static bool isNibble(Type type) {
  Type element = getElementTypeOrSelf(type);
  return element.isInteger(4) || isa<Float4E2M1FNType>(element);
}

static bool isHeldAsByte(Type type) {
  return isNibble(type) || isa<Float8E8M0FNUType>(getElementTypeOrSelf(type));
}

static Type getHeldType(Type type) {
  return isHeldAsByte(type)
             ? withElement(type, IntegerType::get(type.getContext(), 8))
             : type;
}

namespace {
/// Emits arithmetic on scalars or on tensors alike.
class ByteBuilder : public ImplicitLocOpBuilder {
public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;

  /// Applies `Op` to `x` and a number of its type.
  template <typename Op>
  Value apply(Value x, double number) {
    return Op::create(*this, x, like(x, number));
  }
  template <typename Op>
  Value cast(Value x, Type element) {
    Type type = withElement(x.getType(), element);
    return x.getType() == type ? x : Op::create(*this, type, x);
  }
  Value like(Value x, double number);
  Value convertFloat(Value x, Type element);
  Value extendSigned(Value x) {
    return apply<arith::ShRSIOp>(apply<arith::ShLIOp>(x, 4), 4);
  }
  Value extendUnsigned(Value x) { return apply<arith::AndIOp>(x, 15); }
  /// These convert between f32, or wider, and the bits of a `narrow` float.
  Value decode(Value bits, Type narrow);
  Value encodeFourBits(Value x);
  Value encodeExponent(Value x, arith::RoundingMode mode);
};
} // namespace

Value ByteBuilder::like(Value x, double number) {
  Type element = getElementTypeOrSelf(x);
  Value scalar = arith::ConstantOp::create(
      *this, isa<FloatType>(element)
                 ? TypedAttr(getFloatAttr(element, number))
                 : getIntegerAttr(element, static_cast<int64_t>(number)));
  if (!isa<TensorType>(x.getType()))
    return scalar;
  return tensor::SplatOp::create(*this, scalar,
                                 tensor::getMixedSizes(*this, getLoc(), x));
}

Value ByteBuilder::convertFloat(Value x, Type element) {
  return getElementTypeOrSelf(x).getIntOrFloatBitWidth() <
                 element.getIntOrFloatBitWidth()
             ? cast<arith::ExtFOp>(x, element)
             : cast<arith::TruncFOp>(x, element);
}

/// With its fields in f32's places, a 4-bit float is off only by the biases.
Value ByteBuilder::decode(Value bits, Type narrow) {
  Value word = cast<arith::ExtUIOp>(bits, getI32Type());
  if (isNibble(narrow)) {
    word = apply<arith::ShRSIOp>(apply<arith::ShLIOp>(word, 28), 6);
    word = apply<arith::AndIOp>(word, static_cast<int32_t>(0x81C00000));
    return apply<arith::MulFOp>(cast<arith::BitcastOp>(word, getF32Type()),
                                0x1p126);
  }
  // The least exponent is a subnormal of f32, and the greatest is NaN.
  Value isEnd =
      arith::CmpIOp::create(*this, arith::CmpIPredicate::uge,
                            apply<arith::SubIOp>(word, 1), like(word, 254));
  word = apply<arith::ShLIOp>(word, 23);
  word = arith::SelectOp::create(*this, isEnd,
                                 apply<arith::OrIOp>(word, 1 << 22), word);
  return cast<arith::BitcastOp>(word, getF32Type());
}

/// Counts the midpoints below `x`. A tie goes to the even count, and NaN to 6.
Value ByteBuilder::encodeFourBits(Value x) {
  using enum arith::CmpFPredicate;
  Value magnitude = math::AbsFOp::create(*this, x),
        sign = math::CopySignOp::create(*this, like(x, 1), x);
  auto count = [&](arith::CmpFPredicate predicate, Value value, double bound) {
    return cast<arith::ExtUIOp>(
        arith::CmpFOp::create(*this, predicate, value, like(value, bound)),
        getI8Type());
  };
  Value bits = apply<arith::ShLIOp>(count(OLT, sign, 0), 3);
  for (auto [below, midpoint] :
       llvm::enumerate(std::array{0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5.0}))
    bits = arith::AddIOp::create(
        *this, bits, count(below % 2 ? UGE : UGT, magnitude, midpoint));
  return bits;
}

/// The sign is dropped, and what is too large is NaN.
Value ByteBuilder::encodeExponent(Value x, arith::RoundingMode mode) {
  using enum arith::RoundingMode;
  Value word = cast<arith::BitcastOp>(
      math::AbsFOp::create(*this, convertFloat(x, getF32Type())), getI32Type());
  int32_t carry = mode == upward                            ? (1 << 23) - 1
                  : mode == downward || mode == toward_zero ? 0
                                                            : 1 << 22;
  // f32's subnormals up to 2^-127 all become that.
  Value isLeast = arith::CmpIOp::create(*this, arith::CmpIPredicate::ule, word,
                                        like(word, 1 << 22));
  word = apply<arith::ShRUIOp>(apply<arith::AddIOp>(word, carry), 23);
  word = arith::SelectOp::create(*this, isLeast, like(word, 0),
                                 apply<arith::MinUIOp>(word, 255));
  return cast<arith::TruncIOp>(word, getI8Type());
}

/// Spells out a conversion with a scale, which counts only by its exponent.
static void expandScaling(Operation *op) {
  ByteBuilder builder(op->getLoc(), op);
  Type f32 = builder.getF32Type(),
       power = Float8E8M0FNUType::get(op->getContext()),
       wanted = getElementTypeOrSelf(op->getResult(0)),
       wide = wanted.isF64() || getElementTypeOrSelf(op->getOperand(0)).isF64()
                  ? builder.getF64Type()
                  : f32;
  Value scale = op->getOperand(1);
  if (getElementTypeOrSelf(scale) != power) {
    auto cut =
        arith::TruncFOp::create(builder, withElement(scale.getType(), power),
                                builder.convertFloat(scale, f32));
    cut.setRoundingmode(arith::RoundingMode::toward_zero);
    scale = cut;
  }
  Value x = builder.convertFloat(op->getOperand(0), wide);
  scale = builder.convertFloat(scale, wide);
  x = isa<arith::ScalingExtFOp>(op)
          ? Value(arith::MulFOp::create(builder, x, scale))
          : Value(arith::DivFOp::create(builder, x, scale));
  x = builder.convertFloat(x, wanted);
  if (auto narrow = x.getDefiningOp<arith::TruncFOp>();
      narrow && isa<arith::ScalingTruncFOp>(op))
    narrow.setRoundingmodeAttr(
        cast<arith::ScalingTruncFOp>(op).getRoundingmodeAttr());
  op->getResult(0).replaceAllUsesWith(x);
  op->erase();
}

/// Returns what replaces a conversion between floats, or null.
static Value convertReal(ByteBuilder &builder, Operation *op, Value x,
                         Type from, Type to) {
  auto narrow = dyn_cast<arith::TruncFOp>(op);
  auto mode = narrow && narrow.getRoundingmode()
                  ? *narrow.getRoundingmode()
                  : arith::RoundingMode::to_nearest_even;
  if (isHeldAsByte(from))
    x = builder.decode(x, from);
  if (!isHeldAsByte(to))
    return builder.convertFloat(x, to);
  if (!isNibble(to))
    return builder.encodeExponent(x, mode);
  if (mode != arith::RoundingMode::to_nearest_even)
    return {};
  return builder.encodeFourBits(
      from.isF64() ? x : builder.convertFloat(x, builder.getF32Type()));
}

/// Rewrites an elementwise op, whose first operand was of `from` and is held in
/// bytes by now.
static LogicalResult widenArithmetic(Operation *op, Type from) {
  ByteBuilder builder(op->getLoc(), op);
  Type to = getElementTypeOrSelf(op->getResult(0));
  Value x = op->getNumOperands() ? op->getOperand(0) : Value(), result;
  if (isa<arith::ExtFOp, arith::TruncFOp>(op)) {
    result = convertReal(builder, op, x, from, to);
  } else if (isa<arith::BitcastOp>(op) &&
             getHeldType(from) == getHeldType(to)) {
    result = x;
  } else if (isa<arith::TruncIOp>(op) && isNibble(to)) {
    result = builder.cast<arith::TruncIOp>(x, builder.getI8Type());
  } else if (isa<arith::ExtSIOp>(op) && isNibble(from)) {
    result = builder.cast<arith::ExtSIOp>(builder.extendSigned(x), to);
  } else if (isa<arith::ExtUIOp>(op) && isNibble(from)) {
    result = builder.cast<arith::ExtUIOp>(builder.extendUnsigned(x), to);
  } else if (isa<arith::SIToFPOp>(op) && !isHeldAsByte(to)) {
    result = builder.cast<arith::SIToFPOp>(builder.extendSigned(x), to);
  } else if (isa<arith::UIToFPOp>(op) && !isHeldAsByte(to)) {
    result = builder.cast<arith::UIToFPOp>(builder.extendUnsigned(x), to);
  } else if (isa<arith::FPToSIOp>(op) && !isHeldAsByte(from)) {
    x = builder.cast<arith::FPToSIOp>(x, builder.getI8Type());
    result =
        builder.apply<arith::MaxSIOp>(builder.apply<arith::MinSIOp>(x, 7), -8);
  } else if (isa<arith::FPToUIOp>(op) && !isHeldAsByte(from)) {
    result = builder.apply<arith::MinUIOp>(
        builder.cast<arith::FPToUIOp>(x, builder.getI8Type()), 15);
  } else if (isa<arith::SelectOp, arith::AddIOp, arith::SubIOp, arith::MulIOp,
                 arith::AndIOp, arith::OrIOp, arith::XOrIOp>(op)) {
    // The low half of these depends on no high half.
    op->getResult(0).setType(getHeldType(op->getResult(0).getType()));
    return success();
  }
  if (!result)
    return builder.emitError("the op '")
           << op->getName() << "' is not supported from " << from << " to "
           << to << ": convert to a wider type first";
  op->getResult(0).replaceAllUsesWith(result);
  op->erase();
  return success();
}

/// The elements of a structured op meet only in its body.
static bool onlyMoves(Operation *op) {
  return isa<arith::ConstantOp, BroadcastOp, ReshapeOp, PermuteOp, FlipOp,
             SliceOp, UpdateSliceOp, PadOp, ConcatOp, GatherOp, BoundaryOp,
             RaggedBroadcastOp, RaggedToPaddedOp, PaddedToRaggedOp>(op) ||
         op->getNumResults() == 0 ||
         llvm::is_contained({"builtin", "func", "linalg", "scf", "tensor"},
                            op->getName().getDialectNamespace());
}

static Attribute getBytes(Attribute value, Type held) {
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(value))
    return DenseResourceElementsAttr::get(cast<ShapedType>(held),
                                          resource.getRawHandle());
  Type i8 = getElementTypeOrSelf(held);
  if (auto reals = dyn_cast<DenseFPElementsAttr>(value))
    return reals.mapValues(
        i8, [](const APFloat &x) { return x.bitcastToAPInt().zext(8); });
  if (auto integers = dyn_cast<DenseIntElementsAttr>(value))
    return integers.mapValues(i8, [](const APInt &x) { return x.zext(8); });
  if (auto real = dyn_cast<FloatAttr>(value))
    return IntegerAttr::get(i8, real.getValue().bitcastToAPInt().zext(8));
  auto integer = dyn_cast<IntegerAttr>(value);
  return integer ? IntegerAttr::get(i8, integer.getValue().zext(8)) : value;
}

//===----------------------------------------------------------------------===//
// Signatures
//===----------------------------------------------------------------------===//

static SmallVector<ReassociationIndices> joinLastAxes(int64_t rank) {
  SmallVector<ReassociationIndices> groups;
  for (int64_t axis = 0; axis < rank; ++axis)
    groups.push_back({axis});
  groups.back().push_back(rank);
  return groups;
}

/// Returns the type of the bytes that hold `nibbles` two each, with an axis for
/// those two if they `areApart`.
static RankedTensorType getPackedType(Type nibbles, bool areApart = false) {
  auto type = cast<RankedTensorType>(getHeldType(nibbles));
  SmallVector<int64_t> shape(type.getShape());
  shape.back() /= ShapedType::isDynamic(shape.back()) ? 1 : 2;
  shape.append(areApart, 2);
  return type.clone(shape);
}

static void unpackArgument(BlockArgument argument, Type nibbles) {
  ByteBuilder builder(argument.getLoc(), argument.getContext());
  builder.setInsertionPointToStart(argument.getOwner());
  SmallVector<OpOperand *> uses(llvm::make_pointer_range(argument.getUses()));
  RankedTensorType packed = getPackedType(nibbles);
  argument.setType(packed);
  Value pairs = tensor::GenerateOp::create(
      builder, getPackedType(nibbles, /*areApart=*/true),
      decomposeMixedValues(
          tensor::getMixedSizes(builder, builder.getLoc(), argument))
          .second,
      [&](OpBuilder &at, Location loc, ValueRange index) {
        ByteBuilder inside(loc, at);
        Value byte =
            tensor::ExtractOp::create(inside, argument, index.drop_back());
        Value shift = inside.apply<arith::MulIOp>(
            inside.cast<arith::IndexCastOp>(index.back(), byte.getType()), 4);
        tensor::YieldOp::create(inside,
                                arith::ShRUIOp::create(inside, byte, shift));
      });
  Value all = tensor::CollapseShapeOp::create(builder, pairs,
                                              joinLastAxes(packed.getRank()));
  for (OpOperand *use : uses)
    use->set(all);
}

static void packResult(OpOperand &result, Type nibbles) {
  ByteBuilder builder(result.getOwner()->getLoc(), result.getOwner());
  auto sizes = tensor::getMixedSizes(builder, builder.getLoc(), result.get());
  auto rank = std::ssize(sizes);
  RankedTensorType type = getPackedType(nibbles, /*areApart=*/true);
  sizes.back() = type.isDynamicDim(rank - 1)
                     ? OpFoldResult(builder.apply<arith::DivUIOp>(
                           cast<Value>(sizes.back()), 2))
                     : builder.getIndexAttr(type.getDimSize(rank - 1));
  sizes.push_back(builder.getIndexAttr(2));
  Value pairs = tensor::ExpandShapeOp::create(builder, type, result.get(),
                                              joinLastAxes(rank), sizes);
  Value low = builder.extendUnsigned(takeFromPairs(builder, pairs, 0)),
        high =
            builder.apply<arith::ShLIOp>(takeFromPairs(builder, pairs, 1), 4);
  result.set(arith::OrIOp::create(builder, low, high));
}

static LogicalResult packSignature(func::FuncOp entry) {
  FunctionType old = entry.getFunctionType();
  for (Type type :
       llvm::concat<const Type>(old.getInputs(), old.getResults())) {
    auto tensor = dyn_cast<RankedTensorType>(type);
    if (isNibble(type) &&
        (!tensor || tensor.getRank() == 0 || tensor.getShape().back() % 2 != 0))
      return emitError(entry.getLoc(), "two elements of ")
             << type << " share a byte, so it needs a last axis of even size";
    if (isNibble(type) && !entry.symbolKnownUseEmpty(entry->getParentOp()))
      return emitError(entry.getLoc(), "an entry that passes ")
             << type
             << " cannot be called; move its body to a private function";
  }
  for (auto [argument, type] : llvm::zip(entry.getArguments(), old.getInputs()))
    if (isNibble(type))
      unpackArgument(argument, type);
  for (auto [result, type] :
       llvm::zip(entry.front().back().getOpOperands(), old.getResults()))
    if (isNibble(type))
      packResult(result, type);
  return success();
}

LogicalResult from_linalg::widenNibbles(ModuleOp module) {
  module.walk([](Operation *op) {
    if (isa<arith::ScalingExtFOp, arith::ScalingTruncFOp>(op))
      expandScaling(op);
  });
  if (!holdsElements(module, isHeldAsByte))
    return success();
  SmallVector<std::pair<Operation *, Type>> arithmetic;
  SmallVector<Value> moved;
  module.walk<WalkOrder::PreOrder>([&](Operation *op) {
    for (Region &region : op->getRegions())
      for (Block &block : region)
        llvm::append_range(moved, block.getArguments());
    if (llvm::none_of(op->getOperandTypes(), isHeldAsByte) &&
        llvm::none_of(op->getResultTypes(), isHeldAsByte))
      return;
    if (auto constant = dyn_cast<arith::ConstantOp>(op))
      constant.setValueAttr(cast<TypedAttr>(
          getBytes(constant.getValue(), getHeldType(constant.getType()))));
    if (!onlyMoves(op))
      arithmetic.emplace_back(op, getElementTypeOrSelf(op->getNumOperands()
                                                           ? op->getOperand(0)
                                                           : op->getResult(0)));
    else
      llvm::append_range(moved, op->getResults());
  });
  for (Value value : moved)
    value.setType(getHeldType(value.getType()));
  for (auto [op, from] : arithmetic)
    if (failed(widenArithmetic(op, from)))
      return failure();
  for (auto function : module.getOps<func::FuncOp>()) {
    if (!function.getBody().hasOneBlock())
      continue;
    if (function.isPublic() && failed(packSignature(function)))
      return failure();
    updateType(function);
  }
  return success();
}
