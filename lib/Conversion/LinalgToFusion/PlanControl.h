//===- PlanControl.h - The loops and branches that a plan runs ------------===//

#ifndef FUSION_CONVERSION_LINALGTOFUSION_PLANCONTROL_H
#define FUSION_CONVERSION_LINALGTOFUSION_PLANCONTROL_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::fusion::from_linalg {

using OpSet = DenseSet<Operation *>;

/// Returns the loops and branches of `entry` that cannot, or should not, become
/// straight code.
OpSet findPlanControl(func::FuncOp entry, SymbolTable &symbols);

/// Makes each `for` of `control` count from 0 by 1, and lets no loop carry what
/// it only passes on. Erases what is dead in `block`, from `control` too.
void preparePlanControl(Block &block, OpSet &control);

/// The state of either kind of loop.
struct LoopState {
  explicit LoopState(Operation *loop)
      : body(loop->getRegions().back().front()),
        inits(loop->getOperands().take_back(loop->getNumResults())),
        inside(body.getArguments().take_back(loop->getNumResults())),
        nexts(body.back().getOperands()), results(loop->getResults()) {}

  Block &body;
  ValueRange inits, inside, nexts, results;
};

} // namespace mlir::fusion::from_linalg

#endif // FUSION_CONVERSION_LINALGTOFUSION_PLANCONTROL_H
