//===- KernelPattern.cpp - Kernels, apart from their tensors and places ---===//

#include "Dialect/Fusion/Kernel/KernelPattern.h"

#include "Support/Key.h"

using namespace mlir;
using namespace mlir::fusion;

KernelPattern::KernelPattern(ArrayRef<Operation *> ops, SizeAnalysis &sizes) {
  numbers.reserve(256);
  for (Operation *root : ops)
    root->walk<WalkOrder::PreOrder>([&](Operation *op) { addOp(op, sizes); });
  numbers = DenseMap<const void *, size_t>();
}

/// Adds all that a pass may ask about a value from outside the kernel.
void KernelPattern::addOutside(Value value, SizeAnalysis &sizes) {
  if (!isa<RankedTensorType>(value.getType())) {
    Expr size = value.getType().isIndex() ? sizes.getSize(value) : Expr();
    return size ? addToKey(key, size) : addToKey(key, value);
  }
  tensors.push_back(value);
  addToKey(key, value.getType(), isa<BlockArgument>(value),
           sizes.getAlignment(value));
  addListToKey(key, sizes.getShape(value));
  addListToKey(key, sizes.getStrides(value));
}

void KernelPattern::addOp(Operation *op, SizeAnalysis &sizes) {
  auto addNumber = [&](const void *thing) {
    auto [known, isNew] = numbers.try_emplace(thing, numbers.size());
    addToKey(key, known->second);
    return isNew;
  };
  auto define = [&](ValueRange values) {
    addToKey(key, values.size());
    for (Value value : values) {
      addNumber(value.getAsOpaquePointer());
      addToKey(key, value.getType());
    }
  };
  addToKey(key, op->getName(), op->getAttrDictionary(), op->getNumOperands());
  addNumber(op->getBlock());
  if (addNumber(op->getLoc().getAsOpaquePointer()))
    places.push_back(op->getLoc());
  for (Value operand : op->getOperands())
    if (addNumber(operand.getAsOpaquePointer()))
      addOutside(operand, sizes);
  define(op->getResults());
  for (Region &region : op->getRegions())
    for (Block &block : region) {
      addNumber(&block);
      define(block.getArguments());
    }
}
