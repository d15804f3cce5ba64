//===- SpareMasks.cpp - Masks that are tested only at their edges ---------===//
//
// Under a causal mask, all turns but the last few lie wholly inside it:
//
//   s = dot q, k                   s = dot q, k
//   x = select mask, s, -inf   →   x = if inside { s } else { select ... }
//
//===----------------------------------------------------------------------===//

#include "Dialect/KernelIR/IR/Layout.h"
#include "Dialect/KernelIR/Tiles/Sweeps.h"
#include "fusion/Dialect/KernelIR/Transforms/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::fusion::kir {
#define GEN_PASS_DEF_SPAREMASKSPASS
#include "fusion/Dialect/KernelIR/Transforms/Passes.h.inc"
} // namespace mlir::fusion::kir

using namespace mlir;
using namespace mlir::fusion;
using namespace mlir::fusion::kir;

namespace {
class MaskSparer {
public:
  explicit MaskSparer(scf::ForOp loop) : loop(loop) {}

  void run();

private:
  /// Returns the mask on a dot's results that `operand` is, if it is one.
  WithinOp getMask(Value operand) const;
  void findMaskedOps();
  void findRun();
  Value emitIsInside(ImplicitLocOpBuilder &builder, IRMapping &inside);
  void remakeViews(Operation *test);
  void version();

  scf::ForOp loop;
  /// The ops that need a dot of the same turn, and those that also use a mask.
  DenseSet<Operation *> afterDots;
  SetVector<Operation *> masked;
  /// The ops from the first of those to the last that need one of them.
  SetVector<Operation *> versioned;
};
} // namespace

static bool usesAny(Operation *op, const auto &ops) {
  return llvm::any_of(op->getOperands(), [&](Value operand) {
    return operand.getDefiningOp() && ops.contains(operand.getDefiningOp());
  });
}

WithinOp MaskSparer::getMask(Value operand) const {
  while (auto broadcast = operand.getDefiningOp<BroadcastOp>())
    operand = broadcast.getSource();
  auto mask = operand.getDefiningOp<WithinOp>();
  return mask && mask->getParentOp() == loop && !afterDots.contains(mask) &&
                 isa<TensorType>(mask.getType())
             ? mask
             : nullptr;
}

void MaskSparer::findMaskedOps() {
  for (Operation &op : loop.getBody()->without_terminator()) {
    if (!usesAny(&op, afterDots)) {
      if (isa<DotOp>(op) && !cast<DotOp>(op).getInit())
        afterDots.insert(&op);
      continue;
    }
    afterDots.insert(&op);
    if (isa<arith::SelectOp, FoldOp>(op) &&
        llvm::any_of(op.getOperands(), [&](Value v) { return getMask(v); }))
      masked.insert(&op);
  }
}

/// Whether both branches can have a copy of `op`. One that passes through
/// shared memory would take twice as much, and sums in flight are awaited only
/// once.
static bool mayDuplicate(Operation *op) {
  auto convert = dyn_cast<ConvertOp>(op);
  return (isMemoryEffectFree(op) || isa<TileLoadOp>(op)) &&
         !isa<DotOp, ReduceOp, ScanOp, scf::ForOp, scf::IfOp>(op) &&
         (!convert || convert.isRenaming()) &&
         llvm::none_of(op->getOperands(), [](Value operand) {
           auto dot = operand.getDefiningOp<DotOp>();
           return dot && dot.getOverlapped();
         });
}

/// Takes as many of the first masked ops as can share a branch.
void MaskSparer::findRun() {
  versioned.clear();
  size_t count = 0;
  for (Operation *op = masked.front(); !masked.empty();
       op = op->getNextNode()) {
    bool isMasked = op == masked.front();
    bool isNeeded = isMasked || usesAny(op, versioned) ||
                    isa<scf::ForOp, scf::IfOp>(op) ||
                    (!isMemoryEffectFree(op) && !isa<TileLoadOp>(op));
    if (isNeeded && !mayDuplicate(op)) {
      if (isMasked)
        masked.erase(masked.begin());
      break;
    }
    if (isNeeded)
      versioned.insert(op);
    if (isMasked) {
      masked.erase(masked.begin());
      count = versioned.size();
    }
  }
  while (versioned.size() > count)
    versioned.pop_back();
}

/// What is read as an expression, or takes no registers, or goes to tensor
/// cores cannot be the result of a branch. It is made again after `test`.
void MaskSparer::remakeViews(Operation *test) {
  OpBuilder builder(loop.getContext());
  for (Operation *op : llvm::to_vector(llvm::reverse(versioned))) {
    auto isOutside = [&](OpOperand &use) {
      return !versioned.contains(use.getOwner());
    };
    if (!isa<ConvertOp, BroadcastOp, IndexOp, WithinOp>(op) ||
        llvm::none_of(op->getUses(), isOutside))
      continue;
    builder.setInsertionPointAfter(test);
    op->replaceUsesWithIf(builder.clone(*op)->getResults(), isOutside);
    if (op->use_empty()) {
      versioned.remove(op);
      op->erase();
    }
  }
}

/// Also maps each mask to what is left of it in a turn that is inside.
Value MaskSparer::emitIsInside(ImplicitLocOpBuilder &builder,
                               IRMapping &inside) {
  SmallVector<Value> inputs = {loop.getInductionVar()};
  SmallVector<AffineExpr> conditions;
  for (Operation *op : versioned) {
    for (Value operand : op->getOperands()) {
      WithinOp mask = getMask(operand);
      if (!mask || inside.contains(operand))
        continue;
      SmallVector<int64_t> spared;
      for (const Sweep &sweep : emitSweeps(loop, mask, Extreme::Least)) {
        spared.push_back(sweep.number);
        conditions.push_back(builder.getAffineDimExpr(inputs.size()) +
                             builder.getAffineDimExpr(0) * sweep.step);
        inputs.push_back(sweep.start);
      }
      inside.map(operand,
                 WithinOp::create(builder, operand.getType(), mask.getInputs(),
                                  mask.getMap().dropResults(spared)));
    }
  }
  if (conditions.empty())
    return {};
  return WithinOp::create(
      builder, builder.getI1Type(), inputs,
      AffineMap::get(inputs.size(), 0, conditions, builder.getContext()));
}

void MaskSparer::version() {
  ImplicitLocOpBuilder builder(versioned.front()->getLoc(), loop.getContext());
  builder.setInsertionPointAfter(versioned.back());
  IRMapping inside, atEdge;
  Value isInside = emitIsInside(builder, inside);
  if (!isInside)
    return;
  remakeViews(isInside.getDefiningOp());
  builder.setInsertionPointAfterValue(isInside);
  SmallVector<Value> results;
  for (Operation *op : versioned)
    for (Value result : op->getResults())
      if (llvm::any_of(result.getUsers(), [&](Operation *user) {
            return !versioned.contains(user);
          }))
        results.push_back(result);
  auto branch = scf::IfOp::create(builder, ValueRange(results).getTypes(),
                                  isInside, /*withElseRegion=*/true);
  for (auto [block, mapping] : {std::pair(branch.thenBlock(), &inside),
                                {branch.elseBlock(), &atEdge}}) {
    builder.setInsertionPointToEnd(block);
    for (Operation *op : versioned)
      builder.clone(*op, *mapping);
    scf::YieldOp::create(
        builder, llvm::map_to_vector(results, [&, m = mapping](Value v) {
          return m->lookup(v);
        }));
  }
  for (auto [old, result] : llvm::zip(results, branch.getResults()))
    old.replaceAllUsesWith(result);
  for (Operation *op : llvm::reverse(versioned))
    op->erase();
}

void MaskSparer::run() {
  // Threads that leave a loop apart could not agree on a turn's kind.
  for (scf::ForOp around = loop; around;
       around = around->getParentOfType<scf::ForOp>())
    if (auto turns = around.getUpperBound().getDefiningOp<TurnsOp>();
        turns &&
        llvm::any_of(turns.getCounts().getTypes(), variesWithinWarpgroups))
      return;
  findMaskedOps();
  while (!masked.empty()) {
    findRun();
    if (!versioned.empty())
      version();
  }
}

namespace {
struct SpareMasksPass : kir::impl::SpareMasksPassBase<SpareMasksPass> {
  void runOnOperation() override {
    getOperation().walk([](scf::ForOp loop) { MaskSparer(loop).run(); });
  }
};
} // namespace
