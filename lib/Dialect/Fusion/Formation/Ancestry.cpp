//===- Ancestry.cpp - All that forming a kernel depends on ----------------===//

#include "Dialect/Fusion/Formation/Ancestry.h"

#include "Dialect/Fusion/Formation/Formation.h"
#include "Dialect/Fusion/Formation/InvariantProducts.h"
#include "Support/Key.h"

using namespace mlir;
using namespace mlir::fusion;

/// Formation stops where a kernel is full. This keeps a long chain of ops from
/// being walked to its start for each kernel that it is cut into.
static constexpr size_t kMaxValues = 512;

AncestryFinder::Facts AncestryFinder::getFacts(Value value) {
  if (auto known = facts.find(value); known != facts.end())
    return known->second;
  Expr size = value.getType().isIndex() ? sizes.getSize(value) : Expr();
  Operation *op = size || isStored(value) ? nullptr : value.getDefiningOp();
  bool isUpdate = op && getUpdatedTensor(op);
  std::string key;
  addToKey(key, value.getType(), size, sizes.getAlignment(value), isUpdate);
  addListToKey(key, sizes.getShape(value));
  addListToKey(key, sizes.getStrides(value));
  if (op) {
    addToKey(key, op->getName(), op->getAttrDictionary(), op->getNumOperands(),
             cast<OpResult>(value).getResultNumber());
    if (auto sum = dyn_cast<ReduceOp>(op))
      addToKey(
          key,
          findInvariantProduct(sum, sizes).value_or(InvariantProduct()).term);
    // A combiner of the user's own is like no other.
    if (!llvm::all_of(op->getRegions(), std::mem_fn(&Region::empty)))
      addToKey(key, op);
  }
  unsigned kind = kinds.try_emplace(key, kinds.size()).first->second;
  return facts[value] = {kind, op, isUpdate};
}

std::optional<Ancestry>
AncestryFinder::find(ArrayRef<Value> results,
                     function_ref<bool(Operation *)> isInside) {
  Ancestry found;
  auto &[key, values, inside] = found;
  llvm::SmallDenseMap<Value, unsigned, 128> numbers;
  auto reach = [&](Value value) {
    auto [known, isNew] = numbers.try_emplace(value, values.size());
    if (isNew)
      values.push_back(value);
    addToKey(key, known->second);
  };
  addToKey(key, results.size());
  llvm::for_each(results, reach);
  SmallVector<std::pair<Operation *, unsigned>, 64> computed;
  for (unsigned next = 0; next < values.size(); ++next) {
    if (values.size() > kMaxValues)
      return std::nullopt;
    Value value = values[next];
    auto [kind, op, isUpdate] = getFacts(value);
    bool isAccepted = op && isInside(op);
    addToKey(key, kind, isAccepted);
    if (isAccepted)
      inside.push_back(op);
    if (isAccepted && (!isUpdate || next < results.size())) {
      computed.emplace_back(op, next);
      llvm::for_each(op->getOperands(), reach);
    } else if (op && getElementTypeOrSelf(value).isIntOrIndex()) {
      // The search for an index's formula goes on past what is loaded.
      addToKey(key, value);
    }
  }
  // The walk takes ops in the program's order, and all results of one at once.
  llvm::sort(computed, [](const auto &a, const auto &b) {
    return a.first == b.first ? a.second < b.second
                              : a.first->isBeforeInBlock(b.first);
  });
  for (Operation *last = nullptr; auto [op, number] : computed)
    addToKey(key, number, op == std::exchange(last, op));
  return found;
}
