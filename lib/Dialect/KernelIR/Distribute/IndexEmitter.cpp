//===- IndexEmitter.cpp - Index expressions as arithmetic -----------------===//

#include "Dialect/KernelIR/Distribute/IndexEmitter.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::fusion;
using namespace mlir::fusion::kir;

/// The tags of data variables that stand for emitted values.
static constexpr unsigned kValueTag = 1 << 20;

void Mask::add(Expr condition) {
  condition = condition.asCondition();
  if (condition == 0 || isNever())
    return;
  if (condition == -1)
    conditions.clear();
  Expr *twin = llvm::find_if(conditions, [&](Expr other) {
    return other.getTerms() == condition.getTerms();
  });
  if (twin == conditions.end())
    conditions.push_back(condition);
  else if (condition.getConstant() < twin->getConstant())
    *twin = condition;
}

void Mask::add(const Mask &other) {
  for (Expr condition : other.conditions)
    add(condition);
}

void Mask::admit(const Mask &other) {
  if (isNever())
    *this = other;
  if (other.isNever())
    return;
  for (Expr condition : std::exchange(conditions, {}))
    for (Expr twin : other.conditions)
      if (twin.getTerms() == condition.getTerms())
        conditions.push_back(
            twin.getConstant() > condition.getConstant() ? twin : condition);
}

OpBuilder IndexEmitter::at(unsigned depth) {
  OpBuilder builder(loc.getContext());
  if (depth < getDepth())
    builder.setInsertionPoint(levels[depth + 1].block->getParentOp());
  else
    builder.setInsertionPointToEnd(levels[depth].block);
  return builder;
}

unsigned IndexEmitter::getDepth(Value value) const {
  unsigned depth = getDepth();
  while (depth > getFloor() && levels[depth].block != value.getParentBlock())
    --depth;
  return depth;
}

unsigned IndexEmitter::getDepth(Expr expr) const {
  unsigned depth = getFloor();
  for (const Atom *variable : expr.getVariables())
    if (variable->kind != Atom::Size)
      depth = std::max(depth, getDepth(bindings.at(variable)));
  return depth;
}

void IndexEmitter::bind(Expr variable, Value value) {
  bindings[variable.asAtom()] = value;
}

Expr IndexEmitter::getVariable(Value value) {
  Expr &variable = variables[{value, levels[getFloor()].block}];
  if (!variable) {
    variable = context.getData(kValueTag + variables.size());
    bind(variable, create<arith::IndexCastOp>(value, at(0).getI64Type()));
  }
  return variable;
}

Value IndexEmitter::getConstant(TypedAttr value) {
  Value &constant = constants[value];
  if (!constant) {
    OpBuilder builder = at(0);
    constant = arith::ConstantOp::create(builder, loc, value);
  }
  return constant;
}

Value IndexEmitter::resize(Value value, bool isWide, bool isSigned) {
  Type type = at(0).getIntegerType(isWide ? 64 : 32);
  if (value.getType() == type)
    return value;
  if (!isWide)
    return create<arith::TruncIOp>(value, type);
  return isSigned ? create<arith::ExtSIOp>(value, type)
                  : create<arith::ExtUIOp>(value, type);
}

Value IndexEmitter::get(Expr expr, bool isWide) {
  unsigned width = isWide ? 64 : 32;
  if (std::optional<int64_t> constant = expr.asConstant())
    return getConstant(IntegerAttr::get(at(0).getIntegerType(width),
                                        APInt(64, *constant).trunc(width)));
  unsigned depth = getDepth(expr);
  if (Value known = levels[depth].values.lookup({expr, width}))
    return known;
  Value value = emit(expr, isWide);
  return levels[depth].values[{expr, width}] = value;
}

Value IndexEmitter::getSwizzled(Expr outer, Expr inner, int64_t bits) {
  auto &known = levels[std::max(getDepth(outer), getDepth(inner))].swizzled;
  if (Value value = known.lookup({outer, inner, bits}))
    return value;
  auto getNarrow = [&](int64_t n) {
    return get(context.getConstant(n), false);
  };
  Value value;
  if (outer == 0) {
    value = get(inner, false);
    Value row = create<arith::ShRUIOp>({value, getNarrow(3)});
    value = create<arith::XOrIOp>(
        {value, create<arith::AndIOp>({row, getNarrow(bits)})});
  } else {
    value = create<arith::AddIOp>(
        {getSwizzled(context.getConstant(0), inner, bits), get(outer, false)});
  }
  return known[{outer, inner, bits}] = value;
}

/// Returns `term` without the factors that the host knows.
static Expr getVaryingPart(ExprContext &context, Term term) {
  term.coefficient = 1;
  llvm::erase_if(term.atoms, [](const Atom *a) { return a->expr.isUniform(); });
  return context.get({term});
}

/// Sums and products wrap, so narrow ones give the low bits of wide ones.
Value IndexEmitter::emit(Expr expr, bool isWide) {
  if (expr.isUniform())
    return resize(getSize(expr), isWide, true);
  if (isWide && expr.getRange().fitsInt32())
    return resize(get(expr, false), true, expr.getRange().lo < 0);
  if (Expr shared = shareDivisions(expr); shared != expr)
    return get(shared, isWide);
  if (const Atom *atom = expr.asAtom())
    return atom->isVariable() ? resize(bindings.at(atom), isWide, false)
                              : emitDivision(*atom, isWide);
  // The host adds up the coefficients of i * n + i * 3.
  Expr varying = getVaryingPart(context, expr.getTerms()[0]);
  if (expr.getConstant() != 0 ||
      llvm::any_of(expr.getTerms().drop_front(), [&](const Term &term) {
        return getVaryingPart(context, term) != varying;
      }))
    return emitSum(expr, isWide);
  Expr first = varying.getTerms()[0].atoms[0]->expr;
  Value factor = get(first, isWide);
  return create<arith::MulIOp>(
      {factor, get(expr.divideExactly(first).value(), isWide)});
}

Value IndexEmitter::emitSum(Expr expr, bool isWide) {
  // What is added last: the constant, the innermost loop's terms, the latest
  // carry's, the terms that 32 bits hold, or those like any one.
  Expr last = context.getConstant(expr.getConstant());
  auto tryTerms = [&](function_ref<bool(Expr)> isChosen) {
    if (last != 0 && last != expr)
      return;
    last = context.get(
        llvm::filter_to_vector(expr.getTerms(), [&](const Term &term) {
          return isChosen(context.get({term}));
        }));
  };
  tryTerms([&](Expr term) { return getDepth(term) == getDepth(expr); });
  const Atom *latest = nullptr;
  for (const Atom *variable : expr.getVariables())
    if (isCarry(*variable) && (!latest || variable->age > latest->age))
      latest = variable;
  if (latest)
    tryTerms([&](Expr term) { return term.contains(latest->expr); });
  tryTerms([&](Expr term) { return !term.isUniform(); });
  tryTerms([&](Expr term) { return isWide && term.getRange().fitsInt32(); });
  tryTerms([&](Expr term) {
    return getVaryingPart(context, term.getTerms()[0]) ==
           getVaryingPart(context, expr.getTerms().back());
  });
  Value first = get(expr - last, isWide);
  return create<arith::AddIOp>({first, get(last, isWide)});
}

/// Narrows an i64, so that it compares with any 31-bit constant as before. Only
/// the bits from 30 up are clamped: LLVM would undo a clamp of the whole.
Value IndexEmitter::saturate(Value wide) {
  auto with = [&](Value lhs, int64_t rhs) {
    return SmallVector<Value>{
        lhs, get(context.getConstant(rhs), lhs.getType().isInteger(64))};
  };
  Value high = create<arith::ShRSIOp>(with(wide, 30));
  high =
      create<arith::MinSIOp>(with(create<arith::MaxSIOp>(with(high, -2)), 1));
  high = create<arith::ShLIOp>(with(resize(high, false, true), 30));
  Value low =
      create<arith::AndIOp>(with(resize(wide, false, true), (1 << 30) - 1));
  return create<arith::OrIOp>({high, low});
}

/// The elements of a thread differ in the constant alone, so it stands apart.
Value IndexEmitter::getTest(Expr condition, bool isEquality) {
  using enum arith::CmpIPredicate;
  std::pair key(condition, isEquality ? 0U : 1U);
  unsigned depth = getDepth(condition);
  if (Value known = levels[depth].values.lookup(key))
    return known;
  Expr varying = condition - condition.getConstant(),
       bound = varying - condition;
  bool isFlipped = llvm::all_of(
      varying.getTerms(), [](const Term &t) { return t.coefficient < 0; });
  if (isFlipped) {
    varying = varying * -1;
    bound = bound * -1;
  }
  bool isWide = !isNarrow(bound) || !isNarrow(varying);
  Value lhs = get(varying, isWide);
  // Narrowing to 32 bits pays once a few tests share it.
  if (isWide && llvm::isInt<31>(bound.getConstant()) &&
      ++levels[depth].numWideTests[varying] > 2) {
    Value &narrow = levels[depth].values[{varying, 31}];
    lhs = narrow = narrow ? narrow : saturate(lhs);
    isWide = false;
  }
  Value test =
      create<arith::CmpIOp>({lhs, get(bound, isWide)}, isEquality  ? eq
                                                       : isFlipped ? sle
                                                                   : sge);
  return levels[depth].values[key] = test;
}

Value IndexEmitter::getPredicate(const Mask &mask) {
  if (mask.isNever())
    return getConstant(at(0).getBoolAttr(false));
  Value all;
  for (auto [position, condition] : llvm::enumerate(mask.conditions)) {
    const Expr *opposite = llvm::find(mask.conditions, condition * -1);
    if (opposite < &mask.conditions[position])
      continue;
    Value test = getTest(condition, opposite != mask.conditions.end());
    if (all) {
      Value &both = levels[std::max(getDepth(all), getDepth(test))]
                        .conjunctions[{all, test}];
      test = both = both ? both : create<arith::AndIOp>({all, test});
    }
    all = test;
  }
  return all;
}
