//===- TensorBuilder.cpp - Tensor ops whose shapes are expressions --------===//

#include "Dialect/Fusion/Transforms/TensorBuilder.h"
#include "Dialect/Fusion/IR/Origin.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::fusion;

TensorBuilder::TensorBuilder(Operation *op, SizeAnalysis &sizes)
    : ImplicitLocOpBuilder(getNamedLoc(op), op), sizes(sizes) {}

RankedTensorType TensorBuilder::getType(ArrayRef<Expr> shape,
                                        Type element) const {
  auto declare = [](Expr size) {
    return size.asConstant().value_or(ShapedType::kDynamic);
  };
  return RankedTensorType::get(llvm::map_to_vector(shape, declare), element);
}

SmallVector<Value> TensorBuilder::getDynamic(ArrayRef<Expr> shape) {
  return sizes.materializeDynamic(getType(shape, getI1Type()).getShape(),
                                  shape);
}

Value TensorBuilder::define(Value x, ArrayRef<Expr> shape) {
  sizes.setShape(x, shape);
  return x;
}

Value TensorBuilder::adopt(Value x) {
  Shape shape = getShape(x);
  Type type = getType(shape, getElementTypeOrSelf(x));
  return type == x.getType()
             ? x
             : define(tensor::CastOp::create(*this, type, x), shape);
}

void TensorBuilder::replace(Value old, Value x) {
  if (old.getType() != x.getType())
    x = define(tensor::CastOp::create(*this, old.getType(), x), getShape(x));
  old.replaceAllUsesWith(x);
}

Value TensorBuilder::resizeElements(Value x, unsigned bits) {
  return bits > getElementTypeOrSelf(x).getIntOrFloatBitWidth()
             ? convert<arith::ExtUIOp>(x, getIntegerType(bits))
             : convert<arith::TruncIOp>(x, getIntegerType(bits));
}

Value TensorBuilder::compare(arith::CmpIPredicate predicate, Value x, Value y) {
  return define(arith::CmpIOp::create(*this, predicate, x, y), getShape(x));
}

Value TensorBuilder::select(Value condition, Value x, Value y) {
  return define(arith::SelectOp::create(*this, condition, x, y), getShape(x));
}

Value TensorBuilder::fill(ArrayRef<Expr> shape, TypedAttr value) {
  return broadcast(arith::ConstantOp::create(*this, value), shape, {});
}

Value TensorBuilder::fillLike(Value x, int64_t value) {
  Type element = getElementTypeOrSelf(x);
  APInt bits = APInt(64, value).trunc(element.getIntOrFloatBitWidth());
  return fill(getShape(x), IntegerAttr::get(element, bits));
}

Value TensorBuilder::iota(ArrayRef<Expr> shape, int64_t dim, Type element) {
  return define(
      IotaOp::create(*this, getType(shape, element), dim, getDynamic(shape)),
      shape);
}

Value TensorBuilder::empty(ArrayRef<Expr> shape, Type element) {
  return sizes.createEmpty(*this, getLoc(), getType(shape, element), shape);
}

Value TensorBuilder::store(Value x) {
  return define(BoundaryOp::create(*this, x), getShape(x));
}

Value TensorBuilder::broadcast(Value x, ArrayRef<Expr> shape,
                               ArrayRef<int64_t> dims) {
  Shape added;
  for (auto [dim, size] : llvm::enumerate(shape))
    if (!llvm::is_contained(dims, dim))
      added.push_back(size);
  return define(BroadcastOp::create(*this,
                                    getType(shape, getElementTypeOrSelf(x)), x,
                                    dims, getDynamic(added)),
                shape);
}

Value TensorBuilder::reshape(Value x, ArrayRef<Expr> shape) {
  if (llvm::equal(getShape(x), shape))
    return x;
  return define(ReshapeOp::create(*this,
                                  getType(shape, getElementTypeOrSelf(x)), x,
                                  getDynamic(shape)),
                shape);
}

Value TensorBuilder::permute(Value x, ArrayRef<int64_t> dims) {
  if (llvm::is_sorted(dims))
    return x;
  SmallVector<Expr> shape = applyPermutation(ArrayRef<Expr>(getShape(x)), dims);
  return define(PermuteOp::create(
                    *this, getType(shape, getElementTypeOrSelf(x)), x, dims),
                shape);
}

Value TensorBuilder::take(Value x, int64_t dim, Expr size) {
  Shape shape = getShape(x);
  if (std::exchange(shape[dim], size) == size)
    return x;
  return define(SliceOp::create(*this, getType(shape, getElementTypeOrSelf(x)),
                                x, ValueRange(),
                                SmallVector<int64_t>(shape.size()), nullptr,
                                getDynamic(shape)),
                shape);
}

Value TensorBuilder::pad(Value x, int64_t dim, Expr size, TypedAttr value,
                         int64_t before) {
  Shape shape = getShape(x);
  Expr after = size - std::exchange(shape[dim], size) - before;
  if (after == 0 && before == 0)
    return x;
  SmallVector<int64_t> low(shape.size()), high(shape.size());
  low[dim] = before;
  high[dim] = after.asConstant().value_or(ShapedType::kDynamic);
  Value padding = arith::ConstantOp::create(*this, value);
  return define(PadOp::create(*this, getType(shape, value.getType()), x,
                              padding, ValueRange(), low, getDynamic(after),
                              high),
                shape);
}

Value TensorBuilder::split(Value x, int64_t dim, Expr length, TypedAttr value) {
  Shape shape = getShape(x);
  Expr count = shape[dim] = shape[dim].ceilDiv(length);
  shape.insert(shape.begin() + dim + 1, length);
  return reshape(pad(x, dim, count * length, value), shape);
}

Value TensorBuilder::merge(Value x, int64_t dim) {
  Shape shape = getShape(x);
  shape[dim] = shape[dim] * shape[dim + 1];
  shape.erase(shape.begin() + dim + 1);
  return reshape(x, shape);
}

Value TensorBuilder::gather(Value x, ValueRange indices,
                            ArrayRef<int64_t> followed) {
  Shape shape = getShape(indices[0]);
  auto op = GatherOp::create(*this, getType(shape, getElementTypeOrSelf(x)), x,
                             indices, followed);
  op->setAttr(FusionDialect::kUncheckedAttr, getUnitAttr());
  return define(op, shape);
}

Value TensorBuilder::scatter(Value updates, Value dest, ValueRange indices,
                             ArrayRef<int64_t> followed, ScatterMode mode,
                             std::optional<CombinerKind> kind) {
  auto op = ScatterOp::create(*this, dest.getType(),
                              kind ? CombinerKindAttr::get(getContext(), *kind)
                                   : nullptr,
                              updates, dest, indices, followed, mode);
  op->setAttr(FusionDialect::kUncheckedAttr, getUnitAttr());
  return define(op, getShape(dest));
}

Value TensorBuilder::reduce(CombinerKind kind, Value x, int64_t dim) {
  Shape shape = getShape(x);
  shape.erase(shape.begin() + dim);
  return define(ReduceOp::create(*this, getType(shape, getElementTypeOrSelf(x)),
                                 CombinerKindAttr::get(getContext(), kind), x,
                                 dim, /*ordered=*/false, /*identity=*/nullptr)
                    .getResult(0),
                shape);
}

Value TensorBuilder::scan(CombinerKind kind, Value x, int64_t dim) {
  return define(ScanOp::create(*this, x.getType(),
                               CombinerKindAttr::get(getContext(), kind), x,
                               dim, /*ordered=*/false, /*identity=*/nullptr)
                    .getResult(0),
                getShape(x));
}

Expr TensorBuilder::isAtMost(Expr size, int64_t most) {
  return min(getSize(most + 1).floorDiv(max(size + 1, getSize(1))), getSize(1));
}

Expr TensorBuilder::isOver(Expr size, int64_t most) {
  return min(max(size, getSize(0)).floorDiv(most + 1), getSize(1));
}

Expr TensorBuilder::keepIf(Expr size, Expr test) {
  // A product would become two axes, which no variant bounds.
  return test.getRange().lo > 0
             ? size
             : min(size, min(test, getSize(1)) * kMaxElements);
}

std::pair<Expr, Expr> TensorBuilder::divide(Expr size, int64_t most) {
  if (size.getRange().hi <= most || most >= kMaxElements)
    return {size, getSize(0)};
  if (size.getRange().lo > most)
    return {getSize(0), size};
  return {min(size, isAtMost(size, most) * most),
          keepIf(size, isOver(size, most))};
}

std::pair<TensorBuilder::Values, TensorBuilder::Values>
TensorBuilder::route(Expr size, int64_t most, const Values &inputs) {
  Expr rows = getShape(inputs[0])[0];
  auto takeIf = [&](Expr test) {
    return llvm::map_to_vector<2>(
        inputs, [&](Value x) { return take(x, 0, rows * test); });
  };
  return {takeIf(isAtMost(size, most)), takeIf(isOver(size, most))};
}

TensorBuilder::Values
TensorBuilder::branch(Expr size, int64_t most, const Values &inputs,
                      function_ref<Values(Values)> small,
                      function_ref<Values(Values)> large) {
  if (size.getRange().hi <= most || size.getRange().lo > most)
    return size.getRange().hi <= most ? small(inputs) : large(inputs);
  Expr rows = getShape(inputs[0])[0];
  auto [ifSmall, ifLarge] = route(size, most, inputs);
  Values results = small(ifSmall), others = large(ifLarge);
  for (auto [x, other] : llvm::zip(results, others)) {
    Shape shape = getShape(x);
    shape[0] = shape[0] + getShape(other)[0];
    Value both =
        ConcatOp::create(*this, getType(shape, getElementTypeOrSelf(x)),
                         ValueRange{x, other}, 0);
    x = take(define(both, shape), 0, rows);
  }
  return results;
}
