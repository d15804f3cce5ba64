//===- Divisions.cpp - Quotients and remainders of indices ----------------===//
//
// A thread's elements lie a few steps from one position x, and a division in 64
// bits or by a dynamic size is dear. So only x is divided, and each element
// works out how often its step carries past the divisor, in two instructions:
//
//   (x + 5) / n    =  x / n + c              where c = (x mod n + 5) / n
//   (x + 5) mod n  =  x mod n + 5 - c * n
//
// A carry is itself a small step for the division by the next axis.
//
//===----------------------------------------------------------------------===//

#include "Dialect/KernelIR/Distribute/IndexEmitter.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::fusion;
using namespace mlir::fusion::kir;

static constexpr int64_t kMaxWideDividend = (int64_t{1} << 62) - 1;
/// Every step is less. Then a reciprocal in 31 bits gives a carry exactly.
static constexpr int64_t kStepBound = 1 << 15;
/// The tags of the counters that stand for carries.
static constexpr unsigned kCarryTag = 1 << 30;

bool IndexEmitter::isWideDivision(const Atom &atom) {
  Interval range = atom.lhs.getRange();
  return !((range.lo >= 0 && range.hi <= UINT32_MAX) || isNarrow(atom.lhs)) ||
         !isNarrow(max(atom.rhs, context.getConstant(1)));
}

/// Divides by a size that the host has inverted. The reciprocal is rounded
/// down, so the product falls short of the quotient by 1 at most.
Value IndexEmitter::divideByReciprocal(Value dividend, Expr divisor,
                                       bool isWide) {
  auto with = [&](Value lhs, Expr rhs) {
    return SmallVector<Value>{lhs, get(rhs, isWide)};
  };
  Expr scale = context.getConstant(isWide ? kMaxWideDividend : UINT32_MAX);
  Value scaled =
      isWide ? create<arith::ShLIOp>(with(dividend, context.getConstant(2)))
             : dividend;
  Value reciprocal = get(scale.floorDiv(divisor), isWide);
  OpBuilder builder = at(getDepth(dividend));
  Value guess = arith::MulUIExtendedOp::create(builder, loc, scaled, reciprocal)
                    .getHigh();
  Value rest = create<arith::SubIOp>(
      {dividend, create<arith::MulIOp>(with(guess, divisor))});
  Value isShort =
      create<arith::CmpIOp>(with(rest, divisor), arith::CmpIPredicate::uge);
  return create<arith::AddIOp>(
      {guess, create<arith::ExtUIOp>(isShort, guess.getType())});
}

Value IndexEmitter::emitDivision(const Atom &atom, bool isWide) {
  Expr divisor = max(atom.rhs, context.getConstant(1));
  bool isSigned = atom.lhs.getRange().lo < 0,
       isQuotient = atom.kind == Atom::FloorDiv,
       isWideInside = isWideDivision(atom);
  Value lhs = get(atom.lhs, isWideInside), result;
  auto with = [&](Expr rhs) {
    return SmallVector<Value>{lhs, get(rhs, isWideInside)};
  };
  int64_t constant = divisor.asConstant().value_or(0);
  auto finish = [&](Value quotient) {
    return isQuotient ? quotient
                      : create<arith::SubIOp>(
                            {lhs, create<arith::MulIOp>(
                                      {quotient, get(divisor, isWideInside)})});
  };
  // A position among several dynamic sizes has no bound, but no kernel could
  // count to 2^62.
  if (!isSigned && constant == 0)
    result = finish(divideByReciprocal(lhs, divisor, isWideInside));
  else if (!isSigned)
    result = isQuotient ? create<arith::DivUIOp>(with(divisor))
                        : create<arith::RemUIOp>(with(divisor));
  else if (llvm::isPowerOf2_64(constant))
    result = isQuotient ? create<arith::ShRSIOp>(with(
                              context.getConstant(llvm::Log2_64(constant))))
                        : create<arith::AndIOp>(with(divisor - 1));
  else
    result = finish(create<arith::FloorDivSIOp>(with(divisor)));
  return resize(result, isWide, isSigned);
}

bool IndexEmitter::isCarry(const Atom &atom) {
  return atom.kind == Atom::Counter && atom.tag >= kCarryTag;
}

/// Returns a variable for `(dividend mod divisor + step) / divisor`. A divisor
/// that is longer than any step loses its excess, and so does the remainder.
Expr IndexEmitter::getCarry(Expr dividend, Expr divisor, Expr step) {
  Level &outer = levels[getDepth(dividend)],
        &inner = levels[std::max(getDepth(dividend), getDepth(step))];
  if (Expr known = inner.carries.lookup({dividend, divisor, step}))
    return known;
  Expr cut = min(divisor, context.getConstant(kStepBound));
  Value twice = outer.remainders.lookup({dividend, divisor});
  if (!twice) {
    Value rest = get(dividend.mod(divisor) + cut - divisor);
    if (cut != divisor)
      rest = create<arith::MaxSIOp>(
          {rest, get(context.getConstant(0), rest.getType().isInteger(64))});
    rest = resize(rest, /*isWide=*/false, /*isSigned=*/false);
    twice = outer.remainders[{dividend, divisor}] =
        create<arith::AddIOp>({rest, rest});
  }
  twice = create<arith::AddIOp>({twice, get(step * 2, false)});
  Value reciprocal =
      get(context.getConstant(int64_t{1} << 31).ceilDiv(cut), false);
  OpBuilder builder = at(getDepth(twice));
  int64_t most = llvm::divideCeilSigned(
      step.getRange().hi, std::max<int64_t>(cut.getRange().lo, 1));
  Expr carry = context.getCounter(kCarryTag + numCarries++,
                                  context.getConstant(most + 1));
  bind(carry, arith::MulUIExtendedOp::create(builder, loc, twice, reciprocal)
                  .getHigh());
  return inner.carries[{dividend, divisor, step}] = carry;
}

Expr IndexEmitter::shareDivision(const Atom &atom) {
  if (atom.isVariable() || atom.expr.isUniform() || !atom.rhs.isUniform())
    return atom.expr;
  if (std::optional<int64_t> constant = atom.rhs.asConstant();
      constant && (llvm::isPowerOf2_64(*constant) || !isWideDivision(atom)))
    return atom.expr;
  Expr start = context.getConstant(0),
       step = start + llvm::mod(atom.lhs.getConstant(), kStepBound);
  start = atom.lhs - step;
  for (const Term &term : atom.lhs.getTerms()) {
    if (term.coefficient != 1 || term.atoms.size() != 1 ||
        term.atoms[0]->kind != Atom::FloorDiv)
      continue;
    Expr quotient = shareDivision(*term.atoms[0]),
         carried = context.get(
             llvm::filter_to_vector(quotient.getTerms(), [](const Term &part) {
               return isCarry(*part.atoms[0]);
             }));
    start = start - term.atoms[0]->expr + quotient - carried;
    step = step + carried;
  }
  // A signed division is dearer still.
  if (step == 0 || step.getRange().hi >= kStepBound ||
      (start.getRange().lo < 0 && atom.lhs.getRange().lo >= 0))
    return atom.expr;
  Expr divisor = max(atom.rhs, context.getConstant(1)),
       carry = getCarry(start, divisor, step);
  return atom.kind == Atom::FloorDiv
             ? start.floorDiv(divisor) + carry
             : start.mod(divisor) + step - carry * divisor;
}

/// Returns `expr` in terms of carries, wherever that saves a division.
Expr IndexEmitter::shareDivisions(Expr expr) {
  Expr sum = expr;
  for (const Term &term : expr.getTerms()) {
    auto factors = llvm::map_to_vector(
        term.atoms, [&](const Atom *atom) { return shareDivision(*atom); });
    if (!llvm::equal(factors,
                     llvm::map_range(term.atoms, std::mem_fn(&Atom::expr))))
      sum = sum - context.get({term}) +
            context.getProduct(factors) * term.coefficient;
  }
  return sum;
}
