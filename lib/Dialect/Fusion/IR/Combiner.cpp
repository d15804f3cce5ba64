//===- Combiner.cpp - How reductions, scans and scatters join values ------===//

#include "Dialect/Fusion/IR/Verification.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::fusion;

/// Returns upstream's name for `kind` on `type`, if it applies to that type.
static std::optional<arith::AtomicRMWKind> getArithKind(CombinerKind kind,
                                                        Type type) {
  using enum arith::AtomicRMWKind;
  // In the order of `CombinerKind`.
  static constexpr std::array kFloat = {addf, mulf, maximumf, minimumf};
  static constexpr std::array kInteger = {addi, muli, maxs, mins, maxu,
                                          minu, andi, ori,  xori};
  auto position = static_cast<size_t>(kind);
  if (type.isSignlessInteger())
    return kInteger[position];
  if (isa<FloatType>(type) && position < kFloat.size())
    return kFloat[position];
  return std::nullopt;
}

TypedAttr Combiner::getIdentity(unsigned position, Type type) const {
  if (!kind)
    return cast<TypedAttr>(identity[position]);
  OpBuilder builder(type.getContext());
  auto real = dyn_cast<FloatType>(type);
  bool isFinite = real && !APFloat::semanticsHasInf(real.getFloatSemantics());
  return arith::getIdentityValueAttr(getArithKind(*kind, type).value(), type,
                                     builder, builder.getUnknownLoc(),
                                     isFinite);
}

/// Whether the result at `position` is one arithmetic op on its own arguments,
/// and nothing else in `body` sees any of the three.
static bool isSumOrProduct(Block &body, unsigned position) {
  Value left = body.getArgument(position),
        right = body.getArgument(body.getNumArguments() / 2 + position);
  Operation *step = body.back().getOperand(position).getDefiningOp();
  return isa_and_present<arith::AddFOp, arith::SubFOp, arith::MulFOp>(step) &&
         step->hasOneUse() &&
         llvm::all_of(std::array{left, right}, [&](Value side) {
           return side.hasOneUse() && *side.user_begin() == step;
         });
}

Type Combiner::getAccumulatorType(unsigned position, Type type) const {
  bool isNarrow = isa<FloatType>(type) && type.getIntOrFloatBitWidth() < 32;
  bool rounds = body ? isSumOrProduct(*body, position)
                     : kind == CombinerKind::Add || kind == CombinerKind::Mul;
  return isNarrow && rounds ? Float32Type::get(type.getContext()) : type;
}

bool Combiner::canBeAtomic(Type type) const {
  return !*this || type.isIndex() || type.getIntOrFloatBitWidth() >= 16;
}

bool Combiner::hasAtomicInstruction(Type type) const {
  if (!*this)
    return true;
  if (type.isInteger(32) || type.isInteger(64))
    return kind && kind != CombinerKind::Mul;
  return kind == CombinerKind::Add && (type.isF32() || type.isF64());
}

SmallVector<Value> Combiner::build(OpBuilder &builder, Location loc,
                                   ValueRange left, ValueRange right) const {
  if (kind)
    return {arith::getReductionOp(
        getArithKind(*kind, getElementTypeOrSelf(left[0])).value(), builder,
        loc, left[0], right[0])};
  if (!body)
    return right;
  IRMapping mapping;
  mapping.map(body->getArguments().take_front(left.size()), left);
  mapping.map(body->getArguments().drop_front(left.size()), right);
  for (Operation &op : body->without_terminator())
    builder.clone(op, mapping);
  return llvm::map_to_vector(body->back().getOperands(), [&](Value value) {
    return mapping.lookup(value);
  });
}

static LogicalResult verifyCombinerBody(Operation *op, Block &body,
                                        ArrayRef<Type> elements) {
  SmallVector<Type> arguments(elements);
  arguments.append(elements.begin(), elements.end());
  if (!llvm::equal(body.getArgumentTypes(), arguments))
    return op->emitOpError("the combiner must take (")
           << arguments << "), found (" << body.getArgumentTypes() << ")";
  if (body.empty() || !isa<YieldOp>(body.back()) ||
      !llvm::equal(body.back().getOperandTypes(), elements))
    return op->emitOpError("the combiner must yield (") << elements << ")";
  for (Operation &nested : body) {
    if (!isa<YieldOp, arith::ConstantOp>(nested) &&
        !nested.hasTrait<OpTrait::Elementwise>())
      return nested.emitOpError("is not elementwise, so not allowed in a "
                                "combiner");
    if (llvm::any_of(nested.getResultTypes(), llvm::IsaPred<ShapedType>))
      return nested.emitOpError("must be scalar in a combiner");
    for (Value operand : nested.getOperands())
      if (operand.getParentBlock() != &body)
        return nested.emitOpError("uses a value from outside its combiner");
  }
  return success();
}

static bool isIdentityFor(ArrayAttr identity, ArrayRef<Type> elements) {
  return identity &&
         llvm::equal(identity, elements, [](Attribute value, Type type) {
           return isa<IntegerAttr, FloatAttr>(value) &&
                  cast<TypedAttr>(value).getType() == type;
         });
}

LogicalResult fusion::verifyCombiner(Operation *op, const Combiner &combiner,
                                     TypeRange types, bool hasIdentity) {
  auto elements = llvm::map_to_vector(
      types, [](Type type) { return getElementTypeOrSelf(type); });
  if (elements.empty())
    return op->emitOpError("expected an input");
  if (combiner.kind) {
    if (combiner.body || combiner.identity)
      return op->emitOpError("a built-in combiner takes no region or identity");
    if (elements.size() != 1 || !getArithKind(*combiner.kind, elements[0]))
      return op->emitOpError("'") << stringifyCombinerKind(*combiner.kind)
                                  << "' cannot combine (" << elements << ")";
    return success();
  }
  if (!combiner.body)
    return hasIdentity ? op->emitOpError("expected a kind or a region")
                       : success();
  if (hasIdentity && !isIdentityFor(combiner.identity, elements))
    return op->emitOpError("expected an identity of (") << elements << ")";
  return verifyCombinerBody(op, *combiner.body, elements);
}

static Block *getBlock(Region &region) {
  return region.empty() ? nullptr : &region.front();
}

Combiner ReduceOp::getCombiner() {
  return {getKind(), getBlock(getBody()), getIdentityAttr()};
}

Combiner ScanOp::getCombiner() {
  return {getKind(), getBlock(getBody()), getIdentityAttr()};
}

Combiner RaggedReduceOp::getCombiner() {
  return {getKind(), getBlock(getBody()), getIdentityAttr()};
}

Combiner FoldOp::getCombiner() {
  return {getKind(), getBlock(getBody()), getIdentityAttr()};
}

Combiner ScatterOp::getCombiner() {
  return {getKind(), getBlock(getBody()), nullptr};
}

Combiner StoreOp::getCombiner() {
  return {getKind(), getBlock(getBody()), nullptr};
}
