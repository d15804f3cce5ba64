//===- IndexEmitter.h - Index expressions as arithmetic -------------------===//

#ifndef FUSION_DIALECT_KERNELIR_DISTRIBUTE_INDEXEMITTER_H
#define FUSION_DIALECT_KERNELIR_DISTRIBUTE_INDEXEMITTER_H

#include "Dialect/KernelIR/Distribute/Narrowing.h"

#include "mlir/IR/Builders.h"

namespace mlir::fusion::kir {

/// The conditions that none of some expressions is negative, in their plainest
/// form. A mask that can never hold is just -1.
struct Mask {
  void add(Expr condition);
  void add(const Mask &other);
  /// Loosens this until it also holds wherever `other` does.
  void admit(const Mask &other);
  bool isAlways() const { return conditions.empty(); }
  bool isNever() const { return !isAlways() && conditions[0] == -1; }
  bool operator==(const Mask &) const = default;

  SmallVector<Expr, 2> conditions;
};

/// Keeps the nest of loops that is being emitted, and computes each expression
/// once, in the outermost loop that it can, in 32 bits if its range allows.
class IndexEmitter {
public:
  /// `getSize` gives the i64 parameter that holds a uniform expression.
  /// With a `narrowing`, indices get 32 bits wherever sizes can ensure that.
  IndexEmitter(ExprContext &context, function_ref<Value(Expr)> getSize,
               Narrowing *narrowing, Block &body, Location loc)
      : context(context), getSize(getSize), narrowing(narrowing), loc(loc) {
    enter(body);
  }

  /// The innermost open loop's depth; 0 outside all loops.
  unsigned getDepth() const { return levels.size() - 1; }
  /// Returns a builder after what has been emitted at `depth`, and before any
  /// loop that is open there.
  OpBuilder at(unsigned depth);
  OpBuilder atEnd() { return at(getDepth()); }
  /// Nothing is hoisted out of a branch, which most blocks may skip.
  void enter(Block &body, bool isBranch = false) {
    levels.emplace_back(body, isBranch || levels.empty() ? levels.size()
                                                         : getFloor());
  }
  /// The depth of the innermost open branch, or 0.
  unsigned getFloor() const { return levels.back().floor; }
  void leave() { levels.pop_back(); }

  /// Gives `variable` a value in the innermost loop.
  void bind(Expr variable, Value value);
  /// Returns the variable that stands for `value`, which has type `index`.
  Expr getVariable(Value value);

  /// Whether an i32 holds `expr`, wherever `mask` holds.
  bool isNarrow(Expr expr, const Mask &mask = {}) {
    return expr.getRange().fitsInt32() ||
           (narrowing && narrowing->assumeFits(expr, mask.conditions));
  }
  /// Returns `expr` as an i32 if that holds it, and otherwise as an i64.
  Value get(Expr expr) { return get(expr, !isNarrow(expr)); }
  Value get(Expr expr, bool isWide);
  /// Returns `outer + (inner ^ (inner / 8 & bits))`.
  Value getSwizzled(Expr outer, Expr inner, int64_t bits);
  /// Returns an i1, or null if the mask always holds.
  Value getPredicate(const Mask &mask);
  Value getConstant(TypedAttr value);

private:
  struct Level {
    Level(Block &block, unsigned floor) : block(&block), floor(floor) {}

    Block *block;
    unsigned floor;
    /// By expression and width. Widths 0 and 1 are the tests that it is zero
    /// and that it is not negative, and 31 is its value saturated to 32 bits.
    DenseMap<std::pair<Expr, unsigned>, Value> values;
    DenseMap<std::tuple<Expr, Expr, int64_t>, Value> swizzled;
    /// By dividend, divisor and step.
    DenseMap<std::tuple<Expr, Expr, Expr>, Expr> carries;
    /// By dividend and divisor, what `getCarry` adds its steps to.
    DenseMap<std::pair<Expr, Expr>, Value> remainders;
    DenseMap<Expr, unsigned> numWideTests;
    DenseMap<std::pair<Value, Value>, Value> conjunctions;
  };

  unsigned getDepth(Value value) const;
  unsigned getDepth(Expr expr) const;
  template <typename Op, typename... Args>
  Value create(ValueRange operands, Args... leading);
  Value resize(Value value, bool isWide, bool isSigned);
  Value emit(Expr expr, bool isWide);
  Value emitSum(Expr expr, bool isWide);
  Value saturate(Value wide);
  Value getTest(Expr condition, bool isEquality);

  // Divisions.cpp
  bool isWideDivision(const Atom &atom);
  Value divideByReciprocal(Value dividend, Expr divisor, bool isWide);
  Value emitDivision(const Atom &atom, bool isWide);
  static bool isCarry(const Atom &atom);
  Expr getCarry(Expr dividend, Expr divisor, Expr step);
  Expr shareDivision(const Atom &atom);
  Expr shareDivisions(Expr expr);

  ExprContext &context;
  function_ref<Value(Expr)> getSize;
  Narrowing *narrowing;
  Location loc;
  SmallVector<Level> levels;
  DenseMap<const Atom *, Value> bindings;
  /// By value, and by the branch that they are used in.
  DenseMap<std::pair<Value, Block *>, Expr> variables;
  DenseMap<Attribute, Value> constants;
  unsigned numCarries = 0;
};

template <typename Op, typename... Args>
Value IndexEmitter::create(ValueRange operands, Args... leading) {
  unsigned depth = 0;
  for (Value operand : operands)
    depth = std::max(depth, getDepth(operand));
  OpBuilder builder = at(depth);
  if constexpr (Op::template hasTrait<OpTrait::OneOperand>())
    return Op::create(builder, loc, leading..., operands[0]);
  else
    return Op::create(builder, loc, leading..., operands[0], operands[1]);
}

} // namespace mlir::fusion::kir

#endif // FUSION_DIALECT_KERNELIR_DISTRIBUTE_INDEXEMITTER_H
