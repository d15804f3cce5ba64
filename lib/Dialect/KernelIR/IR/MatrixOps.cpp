//===- MatrixOps.cpp - Verifiers of tensor cores' ops, and of copies ------===//

#include "Dialect/KernelIR/IR/Layout.h"
#include "Dialect/KernelIR/IR/Storage.h"
#include "Support/TensorCores.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::fusion;
using namespace mlir::fusion::kir;

LogicalResult CopyOp::verify() {
  if (!llvm::is_contained({4U, 8U, 16U}, getBytes()) ||
      !isa<BlockArgument>(getBuffer()) || !getTarget().getDefiningOp<AllocOp>())
    return emitOpError("must copy 4, 8 or 16 bytes, from a parameter to a "
                       "'kernel_ir.alloc'");
  return success();
}

LogicalResult ProducerOp::verify() {
  if (!isa<gpu::GPUFuncOp>((*this)->getParentOp()) ||
      !llvm::hasSingleElement((*this)->getBlock()->getOps<ProducerOp>()) ||
      getNumThreads(*this) == 0 || getNumThreads(*this) % kWarpgroup != 0)
    return emitOpError("must be the only one, at the top of a kernel whose "
                       "'known_block_size' is a multiple of 128");
  auto check = [&](Operation *op) -> WalkResult {
    if (isa<scf::ForOp, ExpectBoxesOp, CopyBoxOp, AwaitSignalOp>(op) ||
        (isMemoryEffectFree(op) &&
         llvm::none_of(op->getResultTypes(), llvm::IsaPred<ShapedType>)))
      return success();
    return emitOpError("one thread alone cannot run '") << op->getName() << "'";
  };
  return failure(getBody()->walk(check).wasInterrupted());
}

LogicalResult CopyBoxOp::verify() {
  size_t rank = getBox().size();
  if (rank < 1 || rank > 5 || getSizes().size() != rank ||
      getStarts().size() != rank || getStrides().size() != rank - 1 ||
      llvm::any_of(getBox(), [](int64_t n) { return n < 1 || n > 256; }))
    return emitOpError("expected 1 to 5 axes, each with a size, a start and a "
                       "box of 1 to 256, and all but the first with a stride");
  auto alloc = getTarget().getDefiningOp<AllocOp>();
  Type element = getBuffer().getType().getElementType();
  if (!isa<BlockArgument>(getBuffer()) || !alloc || alloc.getSwizzle() < 32 ||
      !element.isIntOrIndexOrFloat() ||
      alloc.getSwizzle() != getBox()[0] * getStorageBytes(element))
    return emitOpError(
        "must copy from a parameter to a 'kernel_ir.alloc' whose "
        "swizzle, of 32 bytes or more, is a row of the box");
  return success();
}

LogicalResult LoadMatricesOp::verify() {
  if (!getBuffer().getDefiningOp<AllocOp>())
    return emitOpError("the buffer must be a 'kernel_ir.alloc'");
  return success();
}

static LogicalResult verifyTerms(Operation *op, Type term, TypeRange sums) {
  for (Type sum : sums)
    if (!isTensorTerm(term, sum))
      return op->emitOpError("tensor cores cannot add products of ")
             << term << " to " << sum;
  return success();
}

LogicalResult MmaOp::verify() {
  if (getLhs().size() != 4 || getRhs().size() != 2 || getSums().size() != 4)
    return emitOpError("expected fragments of 4, 2 and 4 registers");
  return verifyTerms(*this, getTerm(), getResultTypes());
}

LogicalResult WarpgroupMmaOp::verify() {
  if (!getLhs() != !getLhsOffset() || !getLhs() == getFragments().empty() ||
      getFragments().size() % 4 != 0 || (getLhsPanel() && !getLhs()))
    return emitOpError("the left operand must be a buffer, or fragments of 4");
  for (Value buffer : {getLhs() ? getLhs() : getRhs(), getRhs()})
    if (auto alloc = buffer.getDefiningOp<AllocOp>();
        !alloc || alloc.getSwizzle() < 32)
      return emitOpError("each buffer needs a swizzle of at least 32 bytes");
  size_t steps = getRhsSteps().size();
  size_t parts = steps ? countLhsSteps() / steps : 0;
  if (parts == 0 || countLhsSteps() != parts * steps || getSums().empty() ||
      getSums().size() % (4 * parts) != 0 || getSums().size() > 128 * parts)
    return emitOpError("each 64 rows need all of the steps, and a multiple of "
                       "4 sums up to 128");
  if ((getLhsPanel() || getRhsPanel()) &&
      !isa<Float16Type, BFloat16Type>(getTerm()))
    return emitOpError("only 16-bit terms can run across the sum");
  return verifyTerms(*this, getTerm(), getResultTypes());
}
