//===- TensorBuilder.h - Tensor ops whose shapes are expressions ----------===//

#ifndef FUSION_DIALECT_FUSION_TRANSFORMS_TENSORBUILDER_H
#define FUSION_DIALECT_FUSION_TRANSFORMS_TENSORBUILDER_H

#include "Dialect/Fusion/Sizes/SizeAnalysis.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace mlir::fusion {

/// Writes the ops that stand in for one op. It tells `sizes` each new shape,
/// and a type is static wherever a size is known, so equal shapes have equal
/// types.
class TensorBuilder : public ImplicitLocOpBuilder {
public:
  using Values = SmallVector<Value, 2>;

  TensorBuilder(Operation *op, SizeAnalysis &sizes);

  Expr getSize(int64_t size) { return sizes.getContext().getConstant(size); }
  Shape getShape(Value x) { return sizes.getShape(x); }
  RankedTensorType getType(ArrayRef<Expr> shape, Type element) const;
  /// Returns the sizes that are not known, as values.
  SmallVector<Value> getDynamic(ArrayRef<Expr> shape);
  /// Records that `x` has `shape`, and returns it.
  Value define(Value x, ArrayRef<Expr> shape);
  /// Returns a tensor of the program with the type that its shape has here.
  Value adopt(Value x);
  /// Makes `x` take the place of `old`, in the type of that.
  void replace(Value old, Value x);

  /// Applies an elementwise op. A number has the type of `x`.
  template <typename Op>
  Value apply(Value x, Value y) {
    return define(Op::create(*this, x, y), getShape(x));
  }
  template <typename Op>
  Value apply(Value x, int64_t y) {
    return apply<Op>(x, fillLike(x, y));
  }
  /// Applies a cast, unless `x` has such elements.
  template <typename Op>
  Value convert(Value x, Type element) {
    Shape shape = getShape(x);
    return getElementTypeOrSelf(x) == element
               ? x
               : define(Op::create(*this, getType(shape, element), x), shape);
  }
  /// Extends or truncates unsigned integers.
  Value resizeElements(Value x, unsigned bits);
  Value compare(arith::CmpIPredicate predicate, Value x, Value y);
  Value select(Value condition, Value x, Value y);

  Value fill(ArrayRef<Expr> shape, TypedAttr value);
  Value fillLike(Value x, int64_t value);
  Value iota(ArrayRef<Expr> shape, int64_t dim, Type element);
  Value empty(ArrayRef<Expr> shape, Type element);
  /// Returns `x` from memory, so that no user computes it again.
  Value store(Value x);
  Value broadcast(Value x, ArrayRef<Expr> shape, ArrayRef<int64_t> dims);
  Value reshape(Value x, ArrayRef<Expr> shape);
  Value permute(Value x, ArrayRef<int64_t> dims);
  /// Returns the first `size` along `dim`.
  Value take(Value x, int64_t dim, Expr size);
  /// Returns `x` with `before` more in front along `dim`, and `size` in all.
  Value pad(Value x, int64_t dim, Expr size, TypedAttr value,
            int64_t before = 0);
  /// Pads `dim` to whole chunks of `length`, and makes it two axes.
  Value split(Value x, int64_t dim, Expr length, TypedAttr value);
  /// Makes `dim` and the next one axis.
  Value merge(Value x, int64_t dim);
  /// An index that is out of range raises no fault in these.
  Value gather(Value x, ValueRange indices, ArrayRef<int64_t> followed);
  Value scatter(Value updates, Value dest, ValueRange indices,
                ArrayRef<int64_t> followed, ScatterMode mode,
                std::optional<CombinerKind> kind = {});
  Value reduce(CombinerKind kind, Value x, int64_t dim);
  Value scan(CombinerKind kind, Value x, int64_t dim);

  /// These are 1 if that holds of `size`, and otherwise 0.
  Expr isAtMost(Expr size, int64_t most);
  Expr isOver(Expr size, int64_t most);
  /// Returns `size`, or 0 if `test` is 0. Neither may be negative.
  Expr keepIf(Expr size, Expr test);
  /// Returns `size` and 0 if it is at most `most`, and otherwise 0 and `size`.
  /// What has no elements is not launched.
  std::pair<Expr, Expr> divide(Expr size, int64_t most);
  /// Returns the inputs twice. The first have no rows if `size` is over `most`,
  /// and the second have none otherwise.
  std::pair<Values, Values> route(Expr size, int64_t most,
                                  const Values &inputs);
  /// Returns `small(inputs)` where `size` is at most `most`, and otherwise
  /// `large(inputs)`. Both must keep the first axis, and give equal shapes. If
  /// only the call will tell, both are written, and one of them gets no rows.
  Values branch(Expr size, int64_t most, const Values &inputs,
                function_ref<Values(Values)> small,
                function_ref<Values(Values)> large);

  SizeAnalysis &sizes;
};

} // namespace mlir::fusion

#endif // FUSION_DIALECT_FUSION_TRANSFORMS_TENSORBUILDER_H
