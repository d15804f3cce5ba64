//===- GlobalAccess.h - Predicated accesses to global memory --------------===//
//
// These are inline PTX. LLVM has no predicated access: it would branch around
// each, and then sink a load next to its use, leaving one in flight at a time.
//
//===----------------------------------------------------------------------===//

#ifndef FUSION_CONVERSION_KERNELIRTOGPU_GLOBALACCESS_H
#define FUSION_CONVERSION_KERNELIRTOGPU_GLOBALACCESS_H

#include "fusion/Dialect/KernelIR/IR/KernelIR.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace mlir::fusion {

/// `pointer` has the op's offset but not its displacement. A read-only load may
/// use the cache that is not coherent.
Value emitGlobalLoad(OpBuilder &builder, kir::LoadOp op, Value pointer,
                     bool isReadOnly);
Value emitPoll(OpBuilder &builder, kir::PollOp op, Value pointer);

void emitGlobalStore(OpBuilder &builder, kir::StoreOp op, Value pointer);
void emitGlobalAtomic(OpBuilder &builder, kir::AtomicOp op, Value pointer);
void emitGlobalUpdate(OpBuilder &builder, kir::AtomicUpdateOp op,
                      Value pointer);

/// Takes an access that was emitted as read-only off the cache that is not
/// coherent. It leaves any other as it is.
void makeCoherent(LLVM::InlineAsmOp access);

} // namespace mlir::fusion

#endif // FUSION_CONVERSION_KERNELIRTOGPU_GLOBALACCESS_H
