//===- ExprDivision.cpp - Quotients, remainders and conditions ------------===//

#include "Support/Expr.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <numeric>

using namespace mlir;
using namespace mlir::fusion;

namespace {
struct Division {
  Expr quotient, remainder;
};
} // namespace

static bool isOlder(const Atom *a, const Atom *b) { return a->age < b->age; }

static std::optional<Term> divideTerm(const Term &term, const Term &divisor) {
  if (divisor.coefficient <= 0 || term.coefficient % divisor.coefficient != 0 ||
      !std::ranges::includes(term.atoms, divisor.atoms, isOlder))
    return std::nullopt;
  Term quotient{term.coefficient / divisor.coefficient, {}};
  std::ranges::set_difference(term.atoms, divisor.atoms,
                              std::back_inserter(quotient.atoms), isOlder);
  return quotient;
}

/// Returns `expr` as one term, if it is one.
static std::optional<Term> asTerm(Expr expr) {
  if (expr.getTerms().empty())
    return Term{expr.getConstant(), {}};
  if (expr.getTerms().size() == 1 && expr.getConstant() == 0)
    return expr.getTerms()[0];
  return std::nullopt;
}

/// Takes the visible multiples of `divisor` out of `dividend`.
static Division takeMultiples(Expr dividend, Expr divisor) {
  ExprContext &context = dividend.getContext();
  if (std::optional<Term> single = asTerm(divisor)) {
    SmallVector<Term> quotient;
    for (const Term &term : dividend.getTerms())
      if (std::optional<Term> part = divideTerm(term, *single))
        quotient.push_back(*part);
    int64_t constant = single->atoms.empty() && single->coefficient > 0
                           ? llvm::divideFloorSigned(dividend.getConstant(),
                                                     single->coefficient)
                           : 0;
    Expr taken = context.get(quotient, constant);
    return {taken, dividend - taken * divisor};
  }

  // Long division by a sum, for as long as each step removes terms.
  const Term &lead =
      *llvm::max_element(divisor.getTerms(), [](const Term &a, const Term &b) {
        return a.atoms.size() < b.atoms.size();
      });
  for (const Term &term : dividend.getTerms()) {
    std::optional<Term> part = divideTerm(term, lead);
    if (!part)
      continue;
    Expr taken = context.get({*part});
    Expr rest = dividend - taken * divisor;
    if (rest.getTerms().size() >= dividend.getTerms().size())
      continue;
    Division further = takeMultiples(rest, divisor);
    return {taken + further.quotient, further.remainder};
  }
  return {context.getConstant(0), dividend};
}

static bool isBelow(Expr value, Expr bound) {
  return value.isNonNegative() && (bound - value - 1).isNonNegative();
}

/// Returns the factors that `divisor` shares with terms of `dividend`.
static SmallVector<Expr> getCommonFactors(Expr dividend, Expr divisor) {
  SmallVector<Expr> factors;
  std::optional<Term> single = asTerm(divisor);
  if (!single) {
    single = Term{divisor.getConstant(), {}};
    for (const Term &term : divisor.getTerms())
      single->coefficient =
          term.coefficient == INT64_MIN || single->coefficient == INT64_MIN
              ? 1
              : std::gcd(single->coefficient, term.coefficient);
  }
  if (single->coefficient <= 0)
    return factors;
  for (const Term &term : dividend.getTerms()) {
    Term common{
        std::gcd(term.coefficient % single->coefficient, single->coefficient),
        {}};
    std::ranges::set_intersection(term.atoms, single->atoms,
                                  std::back_inserter(common.atoms), isOlder);
    Expr factor = dividend.getContext().get({common});
    if (factor != 1 && factor != divisor &&
        !llvm::is_contained(factors, factor))
      factors.push_back(factor);
  }
  return factors;
}

static Division makeAtoms(Expr dividend, Expr divisor) {
  ExprContext &context = dividend.getContext();
  Interval range = dividend.getRange(), by = divisor.getRange();
  by = {std::max<int64_t>(by.lo, 1), std::max<int64_t>(by.hi, 1)};
  auto divideBound = [](int64_t bound, int64_t value) {
    bool isOpen = bound == INT64_MIN || bound == INT64_MAX;
    return isOpen ? bound : llvm::divideFloorSigned(bound, value);
  };
  Interval quotient{divideBound(range.lo, range.lo < 0 ? by.lo : by.hi),
                    divideBound(range.hi, range.hi < 0 ? by.hi : by.lo)};
  if (quotient.lo == quotient.hi)
    return {context.getConstant(quotient.lo), dividend - divisor * quotient.lo};
  Interval remainder{0,
                     range.lo >= 0 ? std::min(range.hi, by.hi - 1) : by.hi - 1};
  return {context.getAtom(Atom::FloorDiv, 0, dividend, divisor, quotient),
          context.getAtom(Atom::Mod, 0, dividend, divisor, remainder)};
}

/// Divides what is left when the visible multiples have been taken out.
static Division divideRest(Expr rest, Expr divisor) {
  if (rest == 0 || isBelow(rest, divisor))
    return {rest.getContext().getConstant(0), rest};

  // (8a + b) / 64 is a / 8 when b < 8.
  for (Expr factor : getCommonFactors(rest, divisor)) {
    auto [high, low] = takeMultiples(rest, factor);
    if (low != 0 && !isBelow(low, factor))
      continue;
    Expr smaller = divisor.divideExactly(factor).value();
    return {high.floorDiv(smaller), high.mod(smaller) * factor + low};
  }

  Division atoms = makeAtoms(rest, divisor);
  const Atom *inner = rest.asAtom();
  if (!inner || atoms.quotient.asConstant())
    return atoms;
  if (inner->kind == Atom::FloorDiv && inner->rhs.getRange().hi < INT32_MAX &&
      divisor.getRange().hi < INT32_MAX)
    return {inner->lhs.floorDiv(inner->rhs * divisor), atoms.remainder};
  if (inner->kind == Atom::Mod)
    if (std::optional<Expr> digits = inner->rhs.divideExactly(divisor))
      return {inner->lhs.floorDiv(divisor).mod(*digits),
              inner->lhs.mod(divisor)};
  return atoms;
}

std::pair<Expr, Expr> ExprContext::divide(Expr dividend, Expr divisor) {
  // A divisor of 0 belongs to an empty tensor, whose indices are never used.
  if (divisor.getRange().hi <= 1)
    return {dividend, getConstant(0)};
  std::pair key(dividend.getStorage(), divisor.getStorage());
  if (auto known = divisions.find(key); known != divisions.end())
    return known->second;
  auto [taken, rest] = takeMultiples(dividend, divisor);
  auto [quotient, remainder] = divideRest(rest, divisor);
  return divisions[key] = {taken + quotient, remainder};
}

Expr Expr::floorDiv(Expr divisor) const {
  return getContext().divide(*this, divisor).first;
}

Expr Expr::mod(Expr divisor) const {
  return getContext().divide(*this, divisor).second;
}

Expr Expr::ceilDiv(Expr divisor) const {
  return (*this + divisor - 1).floorDiv(divisor);
}

Expr Expr::floorDiv(int64_t divisor) const {
  return floorDiv(getContext().getConstant(divisor));
}

Expr Expr::ceilDiv(int64_t divisor) const {
  return ceilDiv(getContext().getConstant(divisor));
}

Expr Expr::mod(int64_t divisor) const {
  return mod(getContext().getConstant(divisor));
}

std::optional<Expr> Expr::divideExactly(Expr divisor) const {
  if (divisor == 0)
    return std::nullopt;
  auto [quotient, remainder] = takeMultiples(*this, divisor);
  return remainder == 0 ? std::optional(quotient) : std::nullopt;
}

Expr Expr::asCondition() const {
  if (isNonNegative())
    return getContext().getConstant(0);
  if ((*this * -1 - 1).isNonNegative())
    return getContext().getConstant(-1);
  // A quotient by a positive number has the same sign, and may lose terms.
  SmallVector<int64_t> tried = {1};
  for (const Term &term : getTerms()) {
    if (term.coefficient == INT64_MIN ||
        llvm::is_contained(tried, std::abs(term.coefficient)))
      continue;
    int64_t divisor = tried.emplace_back(std::abs(term.coefficient));
    auto [quotient, rest] =
        takeMultiples(*this, getContext().getConstant(divisor));
    Interval range = rest.getRange();
    if (range.lo == INT64_MIN || range.hi == INT64_MAX)
      continue;
    int64_t carry = llvm::divideFloorSigned(range.lo, divisor);
    if (carry == llvm::divideFloorSigned(range.hi, divisor))
      return (quotient + carry).asCondition();
  }
  return *this;
}
