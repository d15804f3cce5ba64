//===- FindPlanControl.cpp - Which loops and branches stay ----------------===//

#include "Conversion/LinalgToFusion/Converter.h"
#include "Conversion/LinalgToFusion/PlanControl.h"
#include "Conversion/LinalgToFusion/Slice.h"
#include "Conversion/LinalgToFusion/SplitControlFlow.h"

#include "mlir/Dialect/Linalg/IR/LinalgInterfaces.h"

using namespace mlir;
using namespace mlir::fusion;
using namespace mlir::fusion::from_linalg;

/// Up to here, straight code saves more in launches than it costs.
static constexpr int64_t kMaxStraightOps = 256;

namespace {
/// What the regions of an op hold.
struct Contents {
  explicit Contents(Operation *root);

  int64_t numOps = 0;
  bool hasTensors = false, hasFusion = false, isHeavy = false;
};
} // namespace

Contents::Contents(Operation *root) {
  root->walk([&](Operation *op) {
    auto loop = dyn_cast<scf::ForOp>(op);
    std::optional<APInt> turns =
        loop ? loop.getStaticTripCount() : std::nullopt;
    if (op != root && turns && !isUpdateNest(loop))
      numOps += static_cast<int64_t>(turns->getLimitedValue(kMaxTurns) *
                                     loop.getBody()->getOperations().size());
    ++numOps;
    hasTensors |= llvm::any_of(op->getResultTypes(), llvm::IsaPred<TensorType>);
    hasFusion |= isa_and_present<FusionDialect>(op->getDialect());
    auto structured = dyn_cast<linalg::LinalgOp>(op);
    isHeavy |= isa<func::CallOp>(op) ||
               (structured && structured.getNumReductionLoops() > 0);
  });
}

/// Whether `value` plainly has the shape of `source`.
static bool hasShapeOf(Value value, Value source) {
  SetVector<Value> alike;
  alike.insert(value);
  for (size_t next = 0; next < alike.size() && !alike.contains(source);
       ++next) {
    auto result = dyn_cast<OpResult>(alike[next]);
    Operation *op = result ? result.getOwner() : nullptr;
    if (auto filler = dyn_cast_if_present<DestinationStyleOpInterface>(op))
      alike.insert(filler.getTiedOpOperand(result)->get());
    else if (auto update = dyn_cast_if_present<UpdateSliceOp>(op))
      alike.insert(update.getDest());
    else if (op && op->hasTrait<OpTrait::Elementwise>())
      alike.insert_range(op->getOperands());
  }
  return alike.contains(source);
}

static bool isUnrolled(scf::ForOp loop) {
  std::optional<APInt> turns = loop.getStaticTripCount();
  if (!turns || turns->ugt(kMaxTurns))
    return false;
  // At run time the state must keep its shape.
  for (auto [state, next] :
       llvm::zip(loop.getRegionIterArgs(), loop.getYieldedValues()))
    if (!ShapedType::isStaticShape(getStaticShape(state)) &&
        !hasShapeOf(next, state))
      return true;
  Contents body(loop);
  return !body.hasFusion &&
         turns->getZExtValue() * body.numOps <= kMaxStraightOps;
}

/// Whether `op`, taken alone, can become straight code.
static bool canConvert(Operation *op, SymbolTable &symbols,
                       const Positions &positions) {
  auto isInput = [](Value value) {
    return isa<BlockArgument>(value) || !isRepeatable(value.getDefiningOp());
  };
  // Any other scalar may come from data, and so cannot be a size.
  auto getType = [](Value input) -> Type {
    bool isOnHost = scf::getForInductionVarOwner(input) ||
                    (isa<BlockArgument>(input) &&
                     isa<func::FuncOp>(input.getParentBlock()->getParentOp()));
    return isOnHost ? input.getType() : getCarrierType(input.getType());
  };
  OwningOpRef<func::FuncOp> trial =
      Slice({}, {op}, isInput, positions)
          .outline(op->getLoc(), SmallVector<Value>(op->getResults()), getType);
  ScopedDiagnosticHandler silence(op->getContext(), [](Diagnostic &) {});
  Region converted;
  return succeeded(
      Converter(*trial, converted.emplaceBlock(), symbols, false).run());
}

/// Whether both sides of `branch` are cheap, and can be computed whichever is
/// taken.
static bool isSpeculated(scf::IfOp branch, SymbolTable &symbols,
                         const Positions &positions) {
  Contents sides(branch);
  return !sides.hasTensors || (!sides.hasFusion && !sides.isHeavy &&
                               sides.numOps <= kMaxStraightOps &&
                               canConvert(branch, symbols, positions));
}

/// Adds the loops and branches in `block` that run at run time, and returns
/// whether there are any.
static bool findControl(Block &block, SymbolTable &symbols,
                        const Positions &positions, OpSet &control) {
  bool hasAny = false;
  for (Operation &op : block) {
    auto loop = dyn_cast<scf::ForOp>(op);
    auto branch = dyn_cast<scf::IfOp>(op);
    bool isNest = loop && isUpdateNest(loop);
    if (isNest ? canConvert(loop, symbols, positions)
               : !isa<scf::ForOp, scf::IfOp, scf::WhileOp>(op))
      continue;
    bool holdsAny = false;
    for (Region &region : op.getRegions())
      for (Block &inner : region)
        holdsAny |= findControl(inner, symbols, positions, control);
    if (holdsAny || isNest ||
        !(loop ? isUnrolled(loop)
               : branch && isSpeculated(branch, symbols, positions))) {
      control.insert(&op);
      hasAny = true;
    }
  }
  return hasAny;
}

OpSet from_linalg::findPlanControl(func::FuncOp entry, SymbolTable &symbols) {
  OpSet control;
  findControl(entry.front(), symbols, findPositions(entry), control);
  return control;
}
