//===- Names.cpp - What an explanation calls tensors and sizes ------------===//

#include "Explain/Names.h"

#include "Dialect/Fusion/IR/Origin.h"
#include "Dialect/Fusion/Sizes/Entries.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::fusion;

std::string fusion::sanitize(StringRef text) {
  std::string clean = text.str();
  std::ranges::replace_if(
      clean, [](unsigned char c) { return c < ' ' || c == 0x7F; }, '?');
  return clean;
}

static std::string chooseName(Attribute given, const Twine &otherwise) {
  auto name = dyn_cast_or_null<StringAttr>(given);
  return name ? sanitize(name) : otherwise.str();
}

Names::Names(func::FuncOp entry, SizeAnalysis &sizes) {
  for (auto [number, argument] : llvm::enumerate(entry.getArguments())) {
    std::string name =
        chooseName(entry.getArgAttr(number, FusionDialect::kNameAttr),
                   "arg" + Twine(number));
    if (entry.getArgAttr(number, FusionDialect::kResidentClustersAttr))
      name = "resident_clusters";
    if (argument.getType().isIndex())
      nameSize(sizes.getSize(argument), name);
    if (!isa<TensorType>(argument.getType()))
      continue;
    nameTensor(argument, name);
    for (auto [axis, size] : llvm::enumerate(sizes.getShape(argument)))
      nameSize(size, name + ".size(" + Twine(axis) + ")");
    for (auto [axis, stride] : llvm::enumerate(sizes.getStrides(argument)))
      nameSize(stride, name + ".stride(" + Twine(axis) + ")");
  }
  for (auto [number, result] :
       llvm::enumerate(entry.front().getTerminator()->getOperands()))
    nameTensor(result,
               chooseName(entry.getResultAttr(number, FusionDialect::kNameAttr),
                          "result" + Twine(number)));
}

void Names::nameTensor(Value value, const std::string &name) {
  if (tensorNumbers.try_emplace(findMemory(value), tensors.size()).second)
    tensors.push_back(name);
}

void Names::nameSize(Expr size, const Twine &name) {
  if (size && size.asAtom() && size.asAtom()->isVariable())
    variables.try_emplace(size.asAtom(), name.str());
}

unsigned Names::findTensor(Value value) {
  Value memory = findMemory(value);
  if (!tensorNumbers.contains(memory))
    nameTensor(memory, memory.getDefiningOp<arith::ConstantOp>()
                           ? sanitize(describeOp(memory.getDefiningOp()))
                           : "temporary " + std::to_string(numTemporaries++));
  return tensorNumbers.lookup(memory);
}

std::string Names::print(const Atom &atom) const {
  if (atom.isVariable())
    return variables.lookup_or(&atom, "?");
  static constexpr std::array kFunctions = {"div", "mod", "min", "max"};
  return llvm::formatv("{0}({1}, {2})", kFunctions[atom.kind - Atom::FloorDiv],
                       print(atom.lhs), print(atom.rhs));
}

std::string Names::printSum(Expr size, int64_t sign) const {
  SmallVector<std::string> terms;
  for (const Term &term : size.getTerms()) {
    SmallVector<std::string> factors;
    if (term.coefficient * sign > 1)
      factors.push_back(std::to_string(term.coefficient * sign));
    for (const Atom *atom : term.atoms)
      factors.push_back(print(*atom));
    if (term.coefficient * sign > 0)
      terms.push_back(llvm::join(factors, " * "));
  }
  if (size.getConstant() * sign > 0)
    terms.push_back(std::to_string(size.getConstant() * sign));
  return terms.empty() ? "0" : llvm::join(terms, " + ");
}

std::string Names::printNonNegative(Expr size) const {
  return printSum(size, -1) +
         (size.getRange().hi == 0 && printSum(size, 1) == "0" ? " == "
                                                              : " <= ") +
         printSum(size, 1);
}

std::string Names::print(Expr size) const {
  std::string negative = printSum(size, -1);
  return printSum(size, 1) + (negative == "0" ? "" : " - (" + negative + ")");
}
