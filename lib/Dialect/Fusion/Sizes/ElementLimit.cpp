//===- ElementLimit.cpp - How many elements a tensor may have -------------===//

#include "Dialect/Fusion/Sizes/ElementLimit.h"
#include "Dialect/Fusion/Sizes/SizeAnalysis.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::fusion;

/// A position among this many terms still leaves room in 64 bits.
static constexpr int kMaxTermsLog2 = 56;
/// The most ops from a broadcast to the sum: a widening, a padding of items,
/// the product, its own widening and the sum.
static constexpr unsigned kMaxSteps = 5;

static bool isTermOp(Operation *op) {
  return isa_and_present<BroadcastOp, RaggedBroadcastOp, RaggedToPaddedOp,
                         arith::ExtFOp, arith::ExtSIOp, arith::MulFOp,
                         arith::MulIOp>(op);
}

static bool isOnlySummed(Operation *op, unsigned steps) {
  return steps > 0 && isTermOp(op) && !op->use_empty() &&
         llvm::all_of(op->getUsers(), [&](Operation *user) {
           return isa<ReduceOp, RaggedReduceOp>(user) ||
                  isOnlySummed(user, steps - 1);
         });
}

int fusion::getElementLimitLog2(Value value) {
  return isOnlySummed(value.getDefiningOp(), kMaxSteps)
             ? kMaxTermsLog2
             : llvm::Log2_64(kMaxElements);
}
