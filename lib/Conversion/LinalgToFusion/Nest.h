//===- Nest.h - Scalar code in a loop nest, as ops on tensors -------------===//
//
// The body of a structured op is run once, on whole tensors. Each of its
// scalars becomes a tensor over just the loops that it varies with. What
// depends on an accumulator cannot be computed so. It is recorded as the nest's
// step, from which Fold.h derives reductions.
//
//===----------------------------------------------------------------------===//

#ifndef FUSION_CONVERSION_LINALGTOFUSION_NEST_H
#define FUSION_CONVERSION_LINALGTOFUSION_NEST_H

#include "Conversion/LinalgToFusion/TensorOpBuilder.h"

namespace mlir::fusion::from_linalg {

/// A bit for each loop, the outermost being bit 0.
using LoopSet = uint32_t;

/// The most loops in a nest, which is Fusion's limit on rank.
inline constexpr size_t kMaxLoops = 12;

/// A scalar at every point of a nest.
struct Scalar {
  /// A tensor with an axis for each of `loops`, or a scalar if there is none.
  Value value;
  LoopSet loops = 0;
  Formula formula = {};
  /// Whether it depends on an accumulator. `value` is then in the step.
  bool isCarried = false;

  explicit operator bool() const { return !!value; }
  Type getType() const { return getElementTypeOrSelf(value); }
};

using Scalars = SmallVector<Scalar, 2>;

class Nest {
public:
  Nest(TensorOpBuilder &builder, ArrayRef<Expr> extents);

  size_t getNumLoops() const { return extents.size(); }
  LoopSet getLoops() const { return (1U << extents.size()) - 1; }
  /// Returns the loops that run exactly once.
  LoopSet getUnitLoops() const;
  Shape getExtents(LoopSet loops) const;
  Expr getCounter(unsigned loop);
  /// Returns the axes that `some` have in a tensor over `all`.
  static SmallVector<int64_t> getAxes(LoopSet some, LoopSet all);

  Scalar getIndex(unsigned loop);
  Scalars getIndices();
  Scalar getConstant(TypedAttr value);
  Scalar getInteger(Type type, int64_t value);
  Scalar getSize(Expr size);

  /// Applies an elementwise op.
  Scalars apply(OperationName name, ArrayRef<NamedAttribute> attributes,
                TypeRange types, ArrayRef<Scalar> operands);
  /// Applies an op like `model`, which may be on scalars or on tensors.
  Scalars apply(Operation *model, ArrayRef<Scalar> operands);
  /// Applies an op whose result has the type of its last operand.
  template <typename Op, typename... Operands>
  Scalar make(Operands... operands) {
    std::array all = {operands...};
    return apply(getName<Op>(), {}, all.back().getType(), all)[0];
  }
  Scalar select(Scalar condition, Scalar then, Scalar otherwise) {
    return make<arith::SelectOp>(condition, then, otherwise);
  }
  Scalar compare(arith::CmpIPredicate predicate, Scalar lhs, Scalar rhs);
  Scalar compare(arith::CmpFPredicate predicate, Scalar lhs, Scalar rhs);
  Scalar negate(Scalar condition);
  /// Returns the conjunction of two conditions, either of which may be null.
  Scalar conjoin(Scalar lhs, Scalar rhs);
  /// Converts between float types, or between signed integer types.
  Scalar convert(Scalar scalar, Type type);

  /// Returns a tensor with an axis for each of `loops`, which include those of
  /// `scalar`.
  Value spread(Scalar scalar, LoopSet loops);
  /// The inverse of `spread`.
  Scalar wrap(Value tensor, LoopSet loops);

  /// Reads an element. If there is a `guard`, the index may be out of range
  /// where that is false.
  Scalar read(Value table, ArrayRef<Scalar> index, Scalar guard = {});
  /// Returns `scalar`, and raises the fault flag with `message` wherever it
  /// is used and `condition` is false.
  Scalar check(Scalar scalar, Scalar condition, StringAttr message);

  /// Returns a new argument of the step.
  Scalar addAccumulator(Type type);
  /// Returns `scalar` as a value of the step.
  Value capture(Scalar scalar);
  /// Returns what an argument of the step stands for. It is null for an
  /// accumulator, and for the result of an op.
  Scalar getCaptured(Value value) const { return captured.lookup(value); }

  TensorOpBuilder &builder;
  /// Whether its sum is that of a matrix product or a convolution.
  bool isProduct = false;

private:
  template <typename Op>
  OperationName getName() {
    return {Op::getOperationName(), builder.getContext()};
  }
  Scalars record(OperationState &state, ArrayRef<Scalar> operands);

  Shape extents;
  Block step;
  DenseMap<Value, Scalar> captured;
  DenseMap<std::pair<Value, LoopSet>, Value> arguments;
};

} // namespace mlir::fusion::from_linalg

#endif // FUSION_CONVERSION_LINALGTOFUSION_NEST_H
