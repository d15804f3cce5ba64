//===- Narrowing.cpp - The sizes at which indices fit 32 bits -------------===//

#include "Dialect/KernelIR/Distribute/Narrowing.h"

#include "llvm/ADT/STLExtras.h"

using namespace mlir;
using namespace mlir::fusion;
using namespace mlir::fusion::kir;

/// A range this small is as good a bound as any size.
static constexpr int64_t kSmallRange = 1 << 12;

/// No size or stride of a tensor is larger.
static constexpr int64_t kMaxSize = int64_t{1} << 44;

namespace {
/// An expression lies from -`below` to `above`. Both are sums of products of
/// sizes, in which nothing is negative.
struct Reach {
  Expr below, above;
};
} // namespace

/// Whether the numbers in `bound` fit 32 bits. Otherwise it would hardly ever
/// hold, and a product of it could wrap.
static bool isModest(Expr bound) {
  return llvm::isInt<32>(bound.getConstant()) &&
         llvm::all_of(bound.getTerms(), [](const Term &term) {
           return llvm::isInt<32>(term.coefficient);
         });
}

static std::optional<Reach> findReach(Expr expr, ArrayRef<Expr> conditions);

/// Returns the most that the magnitude of `atom` can be, or null.
static Expr findMost(const Atom &atom, ArrayRef<Expr> conditions) {
  ExprContext &context = atom.expr.getContext();
  // Unlike a tensor's sizes, any number may be passed, and its bound could
  // wrap.
  if (atom.expr.isUniform() &&
      llvm::any_of(atom.expr.getVariables(), [](const Atom *size) {
        return size->range.lo < -kMaxSize || size->range.hi > kMaxSize;
      }))
    return {};
  if (atom.expr.isUniform())
    return atom.range.lo >= 0 ? atom.expr
                              : context.getAtom(Atom::Max, 0, atom.expr,
                                                atom.expr * -1, {0, INT64_MAX});
  if (atom.range.lo >= 0 && atom.range.hi <= kSmallRange &&
      (!atom.rhs || atom.rhs.asConstant()))
    return context.getConstant(atom.range.hi);
  auto getAbove = [&](Expr expr) {
    std::optional<Reach> reach = findReach(expr, conditions);
    return reach ? reach->above : Expr();
  };
  if (atom.kind == Atom::Counter)
    return getAbove(atom.rhs);
  if (atom.kind == Atom::Data) {
    const Expr *end = llvm::find_if(conditions, [&](Expr condition) {
      return (condition + atom.expr).isUniform();
    });
    return end != conditions.end() && llvm::is_contained(conditions, atom.expr)
               ? getAbove(*end + atom.expr)
               : Expr();
  }
  if (!atom.rhs.isUniform())
    return {};
  Expr divisor = max(atom.rhs, context.getConstant(1));
  if (atom.kind == Atom::Mod)
    return getAbove(divisor);
  std::optional<Reach> dividend = findReach(atom.lhs, conditions);
  if (!dividend)
    return {};
  // A thread's elements differ in the constant, and should share a bound.
  Expr most = dividend->above + dividend->below;
  most = most - most.getConstant() +
         static_cast<int64_t>(llvm::PowerOf2Ceil(most.getConstant()));
  return getAbove(most.floorDiv(divisor) + (atom.range.lo < 0));
}

static std::optional<Reach> findReach(Expr expr, ArrayRef<Expr> conditions) {
  ExprContext &context = expr.getContext();
  int64_t constant = expr.getConstant();
  if (!isModest(expr))
    return std::nullopt;
  Reach reach{context.getConstant(std::max<int64_t>(-constant, 0)),
              context.getConstant(std::max<int64_t>(constant, 0))};
  for (const Term &term : expr.getTerms()) {
    Expr most = context.getConstant(std::abs(term.coefficient));
    bool hasAnySign = false;
    for (const Atom *atom : term.atoms) {
      Expr factor = findMost(*atom, conditions);
      if (!factor || !isModest(factor) || !isModest(most = most * factor))
        return std::nullopt;
      hasAnySign |= atom->range.lo < 0 && atom->kind != Atom::Data;
    }
    if (hasAnySign || term.coefficient < 0)
      reach.below = reach.below + most;
    if (hasAnySign || term.coefficient > 0)
      reach.above = reach.above + most;
  }
  return reach;
}

bool Narrowing::assumeFits(Expr expr, ArrayRef<Expr> conditions) {
  std::optional<Reach> reach = findReach(expr, conditions);
  if (!reach || !isModest(reach->below) || !isModest(reach->above))
    return false;
  ExprContext &context = expr.getContext();
  for (Expr bound : {reach->below, reach->above}) {
    SmallVector<Term> terms(bound.getTerms());
    for (Term &term : terms)
      term.coefficient = 1;
    Expr &known = bounds.insert({context.get(terms), bound}).first->second;
    for (auto [term, old, own] :
         llvm::zip_equal(terms, known.getTerms(), bound.getTerms()))
      term.coefficient = std::max(old.coefficient, own.coefficient);
    known =
        context.get(terms, std::max(known.getConstant(), bound.getConstant()));
  }
  return true;
}

Expr Narrowing::getMargin(ExprContext &context) const {
  Expr most = context.getConstant(0);
  for (Expr bound : llvm::make_second_range(bounds))
    most = max(most, bound);
  return most * -1 + INT32_MAX;
}
