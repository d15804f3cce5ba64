//===- RewriteKernels.cpp - Rewrites kernels that are alike only once -----===//

#include "Dialect/Fusion/Transforms/RewriteKernels.h"

#include "Dialect/Fusion/Kernel/KernelPattern.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::fusion;

namespace {
/// What an op of the entry has become, as a model for those like it.
struct Precedent {
  /// Does to `op`, whose pattern is `own`, what was done to the model.
  void repeat(Operation *op, const KernelPattern &own,
              SizeAnalysis &sizes) const;

  KernelPattern pattern;
  /// The ops that make tensors. Those that make sizes serve the copies too.
  SmallVector<Operation *> ops;
  SmallVector<Value> results;
  bool isUnchanged = false;
};
} // namespace

static bool makesTensors(Operation &op) {
  return llvm::any_of(op.getResultTypes(), llvm::IsaPred<RankedTensorType>);
}

/// Gives `op` and all in it the places `to` for the places `from`.
static void movePlaces(Operation *op, ArrayRef<Location> from,
                       ArrayRef<Location> to) {
  if (from == to)
    return;
  DenseMap<Attribute, Attribute> moved;
  for (auto [old, place] : llvm::zip_equal(from, to))
    moved[LocationAttr(old)] = LocationAttr(place);
  AttrTypeReplacer replacer;
  replacer.addReplacement(
      [&](Attribute place) -> std::optional<std::pair<Attribute, WalkResult>> {
        if (Attribute other = moved.lookup(place))
          return std::pair(other, WalkResult::skip());
        return std::nullopt;
      });
  replacer.recursivelyReplaceElementsIn(op, /*replaceAttrs=*/false,
                                        /*replaceLocs=*/true);
}

void Precedent::repeat(Operation *op, const KernelPattern &own,
                       SizeAnalysis &sizes) const {
  if (isUnchanged)
    return;
  OpBuilder builder(op);
  IRMapping mapping;
  mapping.map(pattern.getTensors(), own.getTensors());
  for (Operation *model : ops) {
    Operation *copy = builder.insert(model->clone(mapping));
    movePlaces(copy, pattern.getPlaces(), own.getPlaces());
    model->walk<WalkOrder::PreOrder>([&](Operation *inside) {
      for (Value result : inside->getResults())
        if (isa<RankedTensorType>(result.getType()))
          sizes.setShape(mapping.lookup(result), sizes.getShape(result));
      return isa<KernelOp>(inside) ? WalkResult::skip() : WalkResult::advance();
    });
  }
  for (auto [result, model] : llvm::zip_equal(op->getResults(), results))
    result.replaceAllUsesWith(mapping.lookup(model));
  op->erase();
}

/// Rewrites `kernels`, which are in `op`, and records what became of that.
static LogicalResult
setPrecedent(Precedent &precedent, Operation *op, ArrayRef<KernelOp> kernels,
             SizeAnalysis &sizes,
             function_ref<LogicalResult(KernelOp)> rewrite) {
  // Two marks fence in the new ops, and the second follows the results.
  ImplicitLocOpBuilder builder(op->getLoc(), op);
  OwningOpRef<UnrealizedConversionCastOp> begin =
      UnrealizedConversionCastOp::create(builder, TypeRange(), ValueRange());
  builder.setInsertionPointAfter(op);
  OwningOpRef<UnrealizedConversionCastOp> end =
      UnrealizedConversionCastOp::create(builder, TypeRange(),
                                         op->getResults());
  for (KernelOp kernel : kernels)
    if (failed(rewrite(kernel)))
      return failure();
  for (Operation *made = (*begin)->getNextNode(); made != *end;
       made = made->getNextNode())
    if (makesTensors(*made))
      precedent.ops.push_back(made);
  precedent.results = end->getInputs();
  precedent.isUnchanged =
      precedent.ops.size() == 1 &&
      llvm::equal(precedent.ops[0]->getResults(), precedent.results) &&
      KernelPattern(precedent.ops, sizes).getKey() ==
          precedent.pattern.getKey();
  return success();
}

LogicalResult
fusion::rewriteKernels(func::FuncOp entry, SizeAnalysis &sizes,
                       function_ref<bool(KernelOp)> applies,
                       function_ref<LogicalResult(KernelOp)> rewrite,
                       const DenseSet<Operation *> &marked) {
  // By whether they are marked, and then by their keys.
  std::array<llvm::StringMap<Precedent>, 2> precedents;
  for (Operation *op :
       llvm::to_vector(llvm::make_pointer_range(entry.front()))) {
    SmallVector<KernelOp> kernels;
    op->walk<WalkOrder::PreOrder>([&](KernelOp kernel) {
      if (applies(kernel))
        kernels.push_back(kernel);
      return WalkResult::skip();
    });
    if (kernels.empty())
      continue;
    KernelPattern pattern(op, sizes);
    llvm::StringMap<Precedent> &peers = precedents[marked.contains(op)];
    if (auto known = peers.find(pattern.getKey()); known != peers.end()) {
      known->second.repeat(op, pattern, sizes);
      continue;
    }
    Precedent &precedent =
        peers.try_emplace(pattern.getKey(), Precedent{pattern, {}, {}})
            .first->second;
    if (failed(setPrecedent(precedent, op, kernels, sizes, rewrite)))
      return failure();
  }
  return success();
}
