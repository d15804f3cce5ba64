//===- ThreadOps.cpp - Verifiers of what one thread does ------------------===//

#include "Dialect/KernelIR/IR/Storage.h"
#include "Dialect/KernelIR/IR/Verification.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

using namespace mlir;
using namespace mlir::fusion::kir;

int64_t AllocOp::getBytes() {
  return getType().getNumElements() *
         getStorageBytes(getType().getElementType());
}

int64_t AllocOp::getAlignment() {
  return getSwizzle() ? int64_t{8} * getSwizzle()
                      : static_cast<int64_t>(llvm::MinAlign(getBytes(), 16));
}

LogicalResult AllocOp::verify() {
  if (getSwizzle() &&
      (!llvm::is_contained({16U, 32U, 64U, 128U}, getSwizzle()) ||
       getBytes() % getAlignment() != 0))
    return emitOpError("a swizzle is of 16, 32, 64 or 128 bytes, and the "
                       "buffer a multiple of eight times that");
  if (!gpu::GPUDialect::hasWorkgroupMemoryAddressSpace(getType()))
    return emitOpError("must be in the workgroup address space, found ")
           << getType();
  if (getOffset().value_or(0) % getAlignment() != 0)
    return emitOpError("the offset must be a multiple of ") << getAlignment();
  return success();
}

LogicalResult fusion::kir::verifyAccess(Operation *op, MemRefType buffer,
                                        Type data) {
  Type element = buffer.getElementType();
  if (!element.isIntOrIndexOrFloat() ||
      getStorageBytes(element) != getStorageBytes(getElementTypeOrSelf(data)))
    return op->emitOpError()
           << data << " is not made of elements as wide as " << element;
  int64_t bytes = getStorageBytes(data);
  if (bytes > 16 || !llvm::isPowerOf2_64(bytes))
    return op->emitOpError("must move 1, 2, 4, 8 or 16 bytes, found ") << bytes;
  return success();
}

LogicalResult LoadOp::verify() {
  return verifyAccess(*this, getBuffer().getType(), getType());
}

LogicalResult PollOp::verify() {
  if (getBuffer().getType().getMemorySpace())
    return emitOpError("the buffer must be in global memory");
  return verifyAccess(*this, getBuffer().getType(), getType());
}

static LogicalResult verifyTurn(Operation *op, Value turn) {
  if (!turn.getDefiningOp<ExpectOp>())
    return op->emitOpError("a turn must be the result of 'kernel_ir.expect'");
  return success();
}

LogicalResult StoreOp::verify() {
  auto alloc = getBuffer().getDefiningOp<AllocOp>();
  Scope least = getSignal() ? Scope::Block : Scope::Cluster;
  if (getPeer() && (!alloc || alloc.getScope() < least))
    return emitOpError("only a buffer of ")
           << stringifyScope(least) << " scope has peers";
  if (getSignal() && (!getPeer() || getStorageBytes(getValue().getType()) < 4))
    return emitOpError("a signal needs a peer, and at least 4 bytes");
  if (getSignal() && failed(verifyTurn(*this, getSignal())))
    return failure();
  return verifyAccess(*this, getBuffer().getType(), getValue().getType());
}

LogicalResult AwaitOp::verify() { return verifyTurn(*this, getTurn()); }

static LogicalResult verifyAtomic(Operation *op, TypedValue<MemRefType> buffer,
                                  Type data) {
  if (buffer.getDefiningOp<AllocOp>())
    return op->emitOpError("the buffer must be in global memory");
  return verifyAccess(op, buffer.getType(), data);
}

LogicalResult AtomicOp::verify() {
  Type type = getValue().getType(), element = getElementTypeOrSelf(type);
  if (getKind() != AtomicKind::Assign) {
    if (isa<FloatType>(element) && getKind() != AtomicKind::Add)
      return emitOpError("a float can only be added");
    if (getStorageBytes(element) < 4 || (type != element && !element.isF32()))
      return emitOpError() << type << " can only be assigned";
  }
  return verifyAtomic(*this, getBuffer(), type);
}

LogicalResult AtomicUpdateOp::verifyRegions() {
  Block &body = *getBody();
  if (body.getNumArguments() != 1 || !isa<YieldOp>(body.back()) ||
      !llvm::equal(body.back().getOperandTypes(), body.getArgumentTypes()) ||
      !body.getArgumentTypes()[0].isIntOrFloat() ||
      getStorageBytes(body.getArgumentTypes()[0]) < 2)
    return emitOpError(
        "the body must take and yield one element of at least 16 bits");
  return verifyAtomic(*this, getBuffer(), body.getArgumentTypes()[0]);
}

LogicalResult fusion::kir::verifyCombiner(Operation *op, ArrayRef<Type> once,
                                          ArrayAttr identity) {
  auto twice = llvm::to_vector(llvm::concat<const Type>(once, once));
  Block &body = op->getRegion(0).front();
  if (!llvm::equal(body.getArgumentTypes(), twice) || body.empty() ||
      !isa<YieldOp>(body.back()) ||
      !llvm::equal(body.back().getOperandTypes(), once))
    return op->emitOpError("the combiner must take (")
           << twice << ") and yield (" << once << ")";
  if (identity && !llvm::equal(identity, once, [](Attribute value, Type type) {
        return isa<IntegerAttr, FloatAttr>(value) &&
               cast<TypedAttr>(value).getType() == type;
      }))
    return op->emitOpError("expected an identity of (") << once << ")";
  return success();
}

template <typename ReductionOp>
static LogicalResult verifyReduction(ReductionOp op) {
  auto once = llvm::to_vector(op.getValues().getTypes());
  if (failed(verifyCombiner(op, once, op.getPrefixAttr())))
    return failure();
  auto expected =
      op.getPrefix() ? llvm::to_vector(llvm::concat<Type>(once, once)) : once;
  if (!llvm::equal(op.getResultTypes(), expected))
    return op.emitOpError("expected results of (") << expected << ")";
  return success();
}

LogicalResult WarpReduceOp::verifyRegions() { return verifyReduction(*this); }
LogicalResult BlockReduceOp::verifyRegions() { return verifyReduction(*this); }
