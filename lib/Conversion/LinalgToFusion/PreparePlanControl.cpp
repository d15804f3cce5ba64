//===- PreparePlanControl.cpp - One form for the loops that stay ----------===//

#include "Conversion/LinalgToFusion/PlanControl.h"
#include "fusion/Dialect/Fusion/IR/Fusion.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::fusion;
using namespace mlir::fusion::from_linalg;

/// Makes `loop` count its turns from 0. Its pieces then compute the induction
/// variable themselves, and so know what it is a multiple of.
static void countTurns(scf::ForOp loop) {
  ImplicitLocOpBuilder builder(loop.getLoc(), loop);
  Type index = builder.getIndexType(), type = loop.getStep().getType();
  auto widen = [&](Value value) -> Value {
    if (type == index)
      return value;
    if (loop.getUnsignedCmp())
      return builder.createOrFold<arith::IndexCastUIOp>(index, value);
    return builder.createOrFold<arith::IndexCastOp>(index, value);
  };
  Value from = widen(loop.getLowerBound()), to = widen(loop.getUpperBound()),
        step = widen(loop.getStep());
  loop.setUpperBound(builder.createOrFold<arith::CeilDivSIOp>(
      builder.createOrFold<arith::SubIOp>(to, from), step));
  loop.setLowerBound(arith::ConstantIndexOp::create(builder, 0));
  loop.setStep(arith::ConstantIndexOp::create(builder, 1));

  Value turn = loop.getInductionVar();
  auto uses = llvm::to_vector(llvm::make_pointer_range(turn.getUses()));
  turn.setType(index);
  builder.setInsertionPointToStart(loop.getBody());
  Value counter = builder.createOrFold<arith::AddIOp>(
      builder.createOrFold<arith::MulIOp>(turn, step), from);
  if (type != index)
    counter = arith::IndexCastOp::create(builder, type, counter);
  for (OpOperand *use : uses)
    use->set(counter);
}

/// Lets the users of what a loop only passes on have it from before the loop.
static void bypassInvariants(Operation *loop) {
  LoopState state(loop);
  for (auto [init, inside, next, result] :
       llvm::zip(state.inits, state.inside, state.nexts, state.results)) {
    if (next != inside)
      continue;
    inside.replaceAllUsesWith(init);
    result.replaceAllUsesWith(init);
  }
}

void from_linalg::preparePlanControl(Block &block, OpSet &control) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block))) {
    auto dim = dyn_cast<tensor::DimOp>(op);
    if (std::optional<int64_t> axis =
            dim ? dim.getConstantIndex() : std::nullopt) {
      ArrayRef<int64_t> shape = getStaticShape(dim.getSource());
      if (OpBuilder builder(dim); static_cast<size_t>(*axis) < shape.size() &&
                                  ShapedType::isStatic(shape[*axis]))
        dim.replaceAllUsesWith(
            arith::ConstantIndexOp::create(builder, op.getLoc(), shape[*axis])
                .getResult());
    }
    if (isOpTriviallyDead(&op)) {
      op.walk([&](Operation *gone) { control.erase(gone); });
      op.erase();
    } else if (control.contains(&op)) {
      for (Region &region : op.getRegions())
        for (Block &inner : region)
          preparePlanControl(inner, control);
      if (auto loop = dyn_cast<scf::ForOp>(op))
        countTurns(loop);
      if (!isa<scf::IfOp>(op))
        bypassInvariants(&op);
    }
  }
}
