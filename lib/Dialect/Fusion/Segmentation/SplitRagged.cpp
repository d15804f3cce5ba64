//===- SplitRagged.cpp - Ragged reductions, in two stages -----------------===//
//
// The first stage reduces pieces of at most a part's rows, so that a long item
// is shared among blocks. Its result is ragged again, with a row for each piece
// of an item, and is short enough to be padded and reduced like any tensor.
//
// A sum that waits for another reduction only to shift its terms is shifted
// piece by piece instead, and both first stages then share one pass.
//
//===----------------------------------------------------------------------===//

#include "Dialect/Fusion/Scheduling/Statistics.h"
#include "Dialect/Fusion/Segmentation/Segmenter.h"
#include "Dialect/Fusion/Sizes/Entries.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::fusion;

using Values = SmallVector<Value>;

namespace {
/// Writes the two stages for the items and the shape of one reduction.
class Stages {
public:
  Stages(RaggedReduceOp op, SizeAnalysis &sizes)
      : builder(getNamedLoc(op), op), sizes(sizes), op(op),
        items(op.getItems()), shape(sizes.getShape(op.getInputs()[0])),
        parts(chooseParts(shape)), cut(sizes.materialize(parts.rows)),
        firstPieces(numberPieces()) {}

  Values split() {
    return join(reducePieces(op.getInputs(), op.getCombiner()),
                op.getCombiner());
  }
  Values splitExponentials(Value x);
  Value splitSquares(Value x, Value shift);

private:
  Value numberPieces();
  Value fill(Value like, ArrayRef<Expr> extents, double value);
  /// Returns `shape` for a tensor with a row for each item, or each piece.
  Shape getItemShape() const;
  Shape getPieceShape() const;
  Values reducePieces(ValueRange inputs, const Combiner &combiner);
  Value reducePieces(Value input, CombinerKind kind) {
    return reducePieces(input, Combiner{kind, nullptr, nullptr})[0];
  }
  Value subtractByPiece(Value x, Value values);
  Values join(ValueRange pieces, const Combiner &combiner);
  template <typename Op, typename... Args>
  Value apply(Args... args) {
    return Op::create(builder, args...);
  }

  ImplicitLocOpBuilder builder;
  SizeAnalysis &sizes;
  RaggedReduceOp op;
  Items items;
  Shape shape;
  Parts parts;
  Value cut, firstPieces;
};
} // namespace

static RankedTensorType withRows(Value like, ArrayRef<int64_t> leading) {
  SmallVector<int64_t> shape(leading);
  llvm::append_range(shape, getStaticShape(like).drop_front());
  return RankedTensorType::get(shape, getElementTypeOrSelf(like));
}

template <typename CombiningOp>
static Values setCombiner(CombiningOp op, const Combiner &combiner) {
  op.setKind(combiner.kind);
  op.setIdentityAttr(combiner.identity);
  if (IRMapping mapping; combiner.body)
    combiner.body->getParent()->cloneInto(&op.getBody(), mapping);
  return op.getResults();
}

Shape Stages::getItemShape() const {
  Shape perItem = shape;
  perItem[0] = sizes.getShape(items.offsets)[0] - 1;
  return perItem;
}

Shape Stages::getPieceShape() const {
  Shape perPiece = getItemShape();
  perPiece[0] = perPiece[0] + shape[0].floorDiv(parts.rows) + 2;
  return perPiece;
}

Value Stages::fill(Value like, ArrayRef<Expr> extents, double value) {
  auto type = cast<RankedTensorType>(like.getType());
  Values dynamic;
  for (auto [dim, size] : llvm::enumerate(extents))
    if (type.isDynamicDim(dim))
      dynamic.push_back(sizes.materialize(size));
  return apply<tensor::SplatOp>(
      apply<arith::ConstantOp>(FloatAttr::get(type.getElementType(), value)),
      type, ValueRange(dynamic));
}

/// Returns the offsets of the items among the pieces.
Value Stages::numberPieces() {
  auto type =
      RankedTensorType::get({ShapedType::kDynamic}, builder.getIndexType());
  Value count = sizes.materialize(sizes.getShape(items.offsets)[0]);
  auto splat = [&](Expr size) {
    return apply<tensor::SplatOp>(sizes.materialize(size), type,
                                  ValueRange(count));
  };
  Expr zero = sizes.getContext().getConstant(0);
  Value rows = apply<arith::IndexCastOp>(
      type,
      apply<tensor::CastOp>(type.clone(getElementTypeOrSelf(items.offsets)),
                            items.offsets));
  rows = apply<arith::MaxSIOp>(rows, splat(zero));
  rows = apply<arith::MinSIOp>(rows, splat(shape[0]));
  Value numbers = apply<arith::DivUIOp>(rows, splat(parts.rows));
  numbers =
      apply<arith::AddIOp>(numbers, apply<IotaOp>(type, 0, ValueRange(count)));
  return apply<arith::IndexCastOp>(
      type.clone(builder.getI64Type()),
      apply<arith::AddIOp>(numbers, splat(zero + 1)));
}

Values Stages::reducePieces(ValueRange inputs, const Combiner &combiner) {
  auto types = llvm::map_to_vector(inputs, [](Value input) -> Type {
    return withRows(input, ShapedType::kDynamic);
  });
  return setCombiner(RaggedReduceOp::create(builder, types, CombinerKindAttr(),
                                            inputs, items.offsets,
                                            items.lengths, cut, ArrayAttr()),
                     combiner);
}

Value Stages::subtractByPiece(Value x, Value values) {
  Values rows;
  if (ShapedType::isDynamic(getStaticShape(x)[0]))
    rows.push_back(sizes.materialize(shape[0]));
  return apply<arith::SubFOp>(
      x, apply<RaggedBroadcastOp>(x.getType(), values, items.offsets,
                                  items.lengths, cut, ValueRange(rows)));
}

Values Stages::join(ValueRange pieces, const Combiner &combiner) {
  Values padded;
  SmallVector<Type> types;
  for (auto [position, values] : llvm::enumerate(pieces)) {
    Value identity = apply<arith::ConstantOp>(
        combiner.getIdentity(position, getElementTypeOrSelf(values)));
    padded.push_back(RaggedToPaddedOp::create(
        builder, withRows(values, {ShapedType::kDynamic, ShapedType::kDynamic}),
        values, identity, firstPieces, Value(), sizes.materialize(parts.most)));
    // An item has no more pieces than there are parts.
    padded.back().getDefiningOp()->setAttr(FusionDialect::kTruncateAttr,
                                           builder.getUnitAttr());
    types.push_back(values.getType());
  }
  return setCombiner(ReduceOp::create(builder, types, CombinerKindAttr(),
                                      padded, builder.getDenseI64ArrayAttr({1}),
                                      UnitAttr(), ArrayAttr()),
                     combiner);
}

/// Returns the maximum of `x`, and the sum of the exponentials that it shifts.
/// As when written plainly, that is 0 for an empty item, and NaN if the maximum
/// is infinite.
Values Stages::splitExponentials(Value x) {
  using enum arith::CmpFPredicate;
  Value maximum = reducePieces(x, CombinerKind::Max);
  Value sum = reducePieces(apply<math::ExpOp>(subtractByPiece(x, maximum)),
                           CombinerKind::Add);
  // A piece that is all -inf sums to NaN, but must not spoil the others.
  Value isNaN = apply<arith::CmpFOp>(UNO, sum, sum);
  sum = apply<arith::SelectOp>(isNaN, fill(sum, getPieceShape(), 1), sum);
  Statistic merge = Statistic::getExponentials(
      op.getLoc(), getElementTypeOrSelf(x), /*hasRate=*/false, {0});
  Values joined = join({maximum, sum}, merge.combiner);
  Value isEmpty =
      apply<arith::CmpFOp>(OEQ, joined[1], fill(joined[1], getItemShape(), 0));
  Value checked = apply<arith::AddFOp>(
      joined[1], apply<arith::SubFOp>(joined[0], joined[0]));
  return {joined[0], apply<arith::SelectOp>(isEmpty, joined[1], checked)};
}

/// Returns the sum of the squares of `x` less its item's `shift`.
Value Stages::splitSquares(Value x, Value shift) {
  Value count = reducePieces(fill(x, shape, 1), CombinerKind::Add);
  Value total = reducePieces(x, CombinerKind::Add);
  Value mean = apply<arith::DivFOp>(
      total, apply<arith::MaximumFOp>(count, fill(count, getPieceShape(), 1)));
  Value deviation = subtractByPiece(x, mean);
  Value squares = reducePieces(apply<arith::MulFOp>(deviation, deviation),
                               CombinerKind::Add);
  Statistic merge = Statistic::getMoments(op.getLoc(), getElementTypeOrSelf(x));
  Values joined = join({count, mean, squares}, merge.combiner);
  Value gap = apply<arith::SubFOp>(
      joined[1], apply<tensor::CastOp>(joined[1].getType(), shift));
  Value sum =
      apply<math::FmaOp>(apply<arith::MulFOp>(joined[0], gap), gap, joined[2]);
  Value isEmpty = apply<arith::CmpFOp>(arith::CmpFPredicate::OEQ, joined[0],
                                       fill(sum, getItemShape(), 0));
  return apply<arith::SelectOp>(isEmpty, joined[0], sum);
}

static void replace(RaggedReduceOp op, ValueRange values) {
  for (auto [result, value] : llvm::zip(op.getResults(), values)) {
    OpBuilder builder(op.getContext());
    builder.setInsertionPointAfterValue(value);
    result.replaceAllUsesWith(
        tensor::CastOp::create(builder, op.getLoc(), result.getType(), value));
  }
}

/// Whether a few elementwise steps lead to `shift` from the items' sums of `x`.
/// Moments turn an infinite x into NaN, which is right only beside its own
/// mean.
static bool isMean(Value shift, Value x, Items items, unsigned steps = 4) {
  if (auto sum = shift.getDefiningOp<RaggedReduceOp>())
    return sum.getKind() == CombinerKind::Add && sum.getInputs()[0] == x &&
           sum.getItems() == items;
  Operation *op = shift.getDefiningOp();
  return op && steps > 0 &&
         (op->hasTrait<OpTrait::Elementwise>() || isa<tensor::CastOp>(op)) &&
         llvm::any_of(op->getOperands(), [&](Value operand) {
           return isMean(operand, x, items, steps - 1);
         });
}

/// Splits `sum` if it is of exp(x - max(x)) or of (x - mean(x))^2, item by
/// item.
static bool splitShifted(RaggedReduceOp sum, SizeAnalysis &sizes) {
  Value term = sum.getInputs()[0];
  Type type = getElementTypeOrSelf(term);
  auto square = term.getDefiningOp<arith::MulFOp>();
  if (sum.getKind() != CombinerKind::Add || !(type.isF32() || type.isF64()) ||
      !(term.getDefiningOp<math::ExpOp>() ||
        (square && square.getLhs() == square.getRhs())))
    return false;
  auto difference =
      term.getDefiningOp()->getOperand(0).getDefiningOp<arith::SubFOp>();
  auto shift = difference
                   ? difference.getRhs().getDefiningOp<RaggedBroadcastOp>()
                   : nullptr;
  if (!shift || shift.getCut() || shift.getItems() != sum.getItems())
    return false;
  Value x = difference.getLhs();
  if (square) {
    if (!isMean(shift.getSource(), x, sum.getItems()))
      return false;
    replace(sum, Stages(sum, sizes).splitSquares(x, shift.getSource()));
    return true;
  }
  auto maximum = shift.getSource().getDefiningOp<RaggedReduceOp>();
  if (!maximum || maximum.getKind() != CombinerKind::Max ||
      maximum.getInputs()[0] != x || maximum.getItems() != sum.getItems())
    return false;
  Values both = Stages(maximum, sizes).splitExponentials(x);
  replace(maximum, both[0]);
  replace(sum, both[1]);
  return true;
}

static bool searchesOffsets(Operation &op) {
  return isa<PaddedToRaggedOp, RaggedBroadcastOp, RaggedReduceOp>(op);
}

static void storeOffsets(func::FuncOp entry, SizeAnalysis &sizes) {
  DenseMap<Value, Value> copies;
  auto store = [&](auto op) {
    Value offsets = op.getOffsets();
    if (isStored(offsets) || offsets.getDefiningOp<BoundaryOp>())
      return;
    Value &copy = copies[offsets];
    if (OpBuilder builder(op); !copy) {
      copy = BoundaryOp::create(builder, op.getLoc(), offsets);
      sizes.setShape(copy, sizes.getShape(offsets));
    }
    op.getOffsetsMutable().assign(copy);
  };
  for (Operation &op : entry.front())
    llvm::TypeSwitch<Operation *>(&op)
        .Case<PaddedToRaggedOp, RaggedBroadcastOp, RaggedReduceOp>(store);
}

LogicalResult fusion::splitRaggedReductions(ModuleOp module) {
  for (auto entry : module.getOps<func::FuncOp>()) {
    if (llvm::none_of(entry.getOps(), searchesOffsets))
      continue;
    FailureOr<std::unique_ptr<SizeAnalysis>> sizes = SizeAnalysis::run(entry);
    if (failed(sizes))
      return failure();
    recordConstraints(entry, **sizes);
    storeOffsets(entry, **sizes);
    // Users first, so that a sum still sees the maximum that it waits for.
    auto reductions = llvm::to_vector(entry.getOps<RaggedReduceOp>());
    for (RaggedReduceOp op : llvm::reverse(reductions)) {
      if (op.getCut() || op->use_empty() || splitShifted(op, **sizes))
        continue;
      Value dot = multiplyByItems(op, **sizes);
      replace(op, dot ? Values{dot} : Stages(op, **sizes).split());
    }
    eraseDeadOps(entry);
    IRRewriter rewriter(entry.getContext());
    DominanceInfo dominance;
    eliminateCommonSubExpressions(rewriter, dominance, entry);
  }
  return success();
}
