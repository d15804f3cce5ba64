//===- ShapeRules.cpp - The size rule of each op --------------------------===//

#include "Dialect/Fusion/Sizes/SizeInference.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::fusion;

void SizeInference::visit(BroadcastOp op) {
  Shape source = shapeOf(op.getSource()), shape;
  auto next = op.getSizes().begin();
  for (auto [dim, size] : llvm::enumerate(op.getType().getShape())) {
    if (std::optional<unsigned> sourceDim = op.getSourceDim(dim))
      shape.push_back(source[*sourceDim]);
    else
      shape.push_back(ShapedType::isStatic(size) ? constant(size)
                                                 : getSize(*next++));
  }
  define(op, shape);
}

void SizeInference::visit(ReshapeOp op) {
  Expr count = context.getProduct(shapeOf(op.getSource()));
  Shape shape;
  if (op.getSizes().size() == op.getType().getNumDynamicDims()) {
    shape = getDeclaredShape(op, op.getSizes());
  } else {
    ArrayRef<int64_t> declared = op.getType().getShape();
    for (int64_t size : declared)
      shape.push_back(constant(ShapedType::isStatic(size) ? size : 1));
    shape[llvm::find(declared, ShapedType::kDynamic) - declared.begin()] =
        count.floorDiv(context.getProduct(shape));
  }
  define(op, shape);
  require(count, Equal, context.getProduct(shape), "the number of elements");
}

void SizeInference::visit(PermuteOp op) {
  Shape source = shapeOf(op.getSource());
  define(op, Shape(applyPermutation(ArrayRef(source), op.getDims())));
}

template <typename WindowOp>
void SizeInference::requireWindow(WindowOp op, ArrayRef<Expr> whole,
                                  ArrayRef<Expr> window) {
  for (auto [dim, mixed] : llvm::enumerate(op.getMixedOffsets())) {
    Expr offset = analysis.getSize(mixed);
    requireSmall((offset ? getLeastMagnitude(offset) : 0) +
                     (getLeastMagnitude(window[dim]) - 1) *
                         static_cast<double>(op.getStride(dim)),
                 "the end of the window along axis " + Twine(dim));
    if (!offset)
      continue;
    Expr span = (window[dim] - 1) * op.getStride(dim) + 1;
    require(offset, AtLeast, constant(0),
            "the offset along axis " + Twine(dim));
    require(offset + span, AtMost, whole[dim],
            "the end of the window along axis " + Twine(dim));
  }
}

void SizeInference::visit(SliceOp op) {
  define(op, getDeclaredShape(op, op.getSizes()));
  requireWindow(op, shapeOf(op.getSource()), shapeOf(op));
}

void SizeInference::visit(UpdateSliceOp op) {
  define(op, shapeOf(op.getDest()));
  requireWindow(op, shapeOf(op), shapeOf(op.getUpdate()));
}

void SizeInference::visit(PadOp op) {
  Shape shape = shapeOf(op.getSource());
  for (auto [size, low, high] :
       llvm::zip(shape, op.getMixedLow(), op.getMixedHigh())) {
    for (Expr amount : {getSize(low), getSize(high)}) {
      requireSmall(getLeastMagnitude(amount), "an amount");
      size = size + amount;
    }
  }
  define(op, shape);
}

void SizeInference::visit(ConcatOp op) {
  Shape shape = shapeOf(op.getInputs()[0]);
  Expr total = constant(0);
  for (auto [position, input] : llvm::enumerate(op.getInputs())) {
    Shape piece = shapeOf(input);
    total = total + std::exchange(piece[op.getDim()], shape[op.getDim()]);
    // This keeps a long sum as one atom.
    if (total.getRange().lo >= 0)
      total = max(total, constant(0));
    requireShape(piece, shape, "operand " + Twine(position));
  }
  shape[op.getDim()] = total;
  define(op, shape);
}

void SizeInference::requireFollowed(Value table, ArrayRef<Expr> items,
                                    ArrayRef<int64_t> followed) {
  for (auto [size, dim] : llvm::zip(shapeOf(table), followed))
    if (ShapedType::isStatic(dim))
      require(items[dim], AtMost, size,
              "the size of the indices along axis " + Twine(dim));
}

void SizeInference::visit(GatherOp op) {
  define(op, getCommonShape(op.getIndices()));
  requireFollowed(op.getSource(), shapeOf(op), op.getFollowed());
}

void SizeInference::visit(ScatterOp op) {
  Shape items = shapeOf(op.getUpdates());
  requireShape(getCommonShape(op.getIndices()), items, "the indices");
  requireFollowed(op.getDest(), items, op.getFollowed());
  define(op, shapeOf(op.getDest()));
}

void SizeInference::visit(ReduceOp op) {
  Shape shape = getCommonShape(op.getInputs());
  for (int64_t dim : llvm::reverse(op.getDims()))
    shape.erase(shape.begin() + dim);
  for (Value result : op.getResults())
    define(result, shape);
}

void SizeInference::visitSort(Value input, uint64_t dim, Value count) {
  Shape shape = shapeOf(input);
  if (!isa<SortWordsOp>(current))
    require(shape[dim], AtMost, constant(kMaxSorted), "the sorted size");
  if (!isa<SortOp>(current)) {
    Expr k = count ? getSize(count)
                   : constant(getStaticShape(current->getResult(0))[dim]);
    require(k, AtMost, shape[dim], "k");
    shape[dim] = k;
  }
  for (Value result : current->getResults())
    define(result, shape);
}

Expr SizeInference::countItems(Items items) {
  require(shapeOf(items.offsets)[0], AtLeast, constant(1),
          "the number of offsets");
  if (items.lengths)
    require(shapeOf(items.offsets)[0], Equal, shapeOf(items.lengths)[0] + 1,
            "the number of offsets");
  return shapeOf(items.offsets)[0] - 1;
}

/// Returns the number of items or, if they are cut, of pieces.
Expr SizeInference::countValues(Items items, Expr rows, Value cut) {
  Expr count = countItems(items);
  if (!cut)
    return count;
  require(getSize(cut), AtLeast, constant(1), "the cut");
  return hasFailed ? count : count + rows.floorDiv(getSize(cut)) + 2;
}

/// Returns the source's shape, with the rows for its first `leading` axes.
template <typename RaggedOp>
Shape SizeInference::getRaggedShape(RaggedOp op, int64_t leading) {
  Shape shape = shapeOf(op.getSource());
  shape.erase(shape.begin() + 1, shape.begin() + leading);
  shape[0] = op.getSizes().empty() ? constant(op.getType().getDimSize(0))
                                   : getSize(op.getSizes()[0]);
  return shape;
}

void SizeInference::visit(RaggedToPaddedOp op) {
  Expr count = countItems(op.getItems());
  Shape shape = shapeOf(op.getSource());
  shape.insert(shape.begin(), op.getItems().getRank(), count);
  // The sizes are taken from the last, since that of the slots may be missing.
  ValueRange given = op.getSizes();
  for (int64_t dim = op.getItems().getRank(); dim >= 0; --dim) {
    if (!op.getType().isDynamicDim(dim)) {
      shape[dim] = constant(op.getType().getDimSize(dim));
    } else if (!given.empty()) {
      shape[dim] = getSize(given.back());
      given = given.drop_back();
    }
  }
  require(shape[0], AtLeast, count, "the number of slots");
  define(op, shape);
}

void SizeInference::visit(PaddedToRaggedOp op) {
  Expr count = countItems(op.getItems());
  require(shapeOf(op.getSource())[0], AtLeast, count, "the number of slots");
  define(op, getRaggedShape(op, op.getItems().getRank() + 1));
}

void SizeInference::visit(RaggedBroadcastOp op) {
  define(op, getRaggedShape(op, 1));
  Expr count = countValues(op.getItems(), shapeOf(op)[0], op.getCut());
  require(shapeOf(op.getSource())[0], Equal, count, "the number of items");
}

void SizeInference::visit(RaggedReduceOp op) {
  Shape shape = getCommonShape(op.getInputs());
  shape[0] = countValues(op.getItems(), shape[0], op.getCut());
  for (Value result : op.getResults())
    define(result, shape);
}

void SizeInference::visit(KernelOp op) {
  for (auto [result, output] : llvm::zip(op.getResults(), op.getOutputs()))
    define(result, shapeOf(output));
}

/// The branches of a guard hold the same kernel under different schedules.
void SizeInference::visit(scf::IfOp op) {
  for (Region &region : op->getRegions())
    if (!region.empty())
      visitBlock(region.front());
  for (auto [result, value] :
       llvm::zip(op.getResults(), op.thenYield().getOperands()))
    analysis.shapes[result] = shapeOf(value);
}

void SizeInference::visit(cf::AssertOp op) {
  using enum arith::CmpIPredicate;
  auto compare = op.getArg().getDefiningOp<arith::CmpIOp>();
  if (!compare || !llvm::is_contained({eq, sge, sle}, compare.getPredicate())) {
    fail() << "must test an 'eq', 'sge' or 'sle' comparison of two sizes";
    return;
  }
  arith::CmpIPredicate predicate = compare.getPredicate();
  require(getSize(compare.getLhs()),
          predicate == eq    ? Equal
          : predicate == sge ? AtLeast
                             : AtMost,
          getSize(compare.getRhs()), "the size");
}

void SizeInference::visit(func::ReturnOp op) {
  for (BlockArgument argument : analysis.entry.getArguments())
    if (std::optional<unsigned> result = findResultInPlaceOn(argument))
      requireShape(shapeOf(op.getOperand(*result)), shapeOf(argument),
                   "result " + Twine(*result));
}
