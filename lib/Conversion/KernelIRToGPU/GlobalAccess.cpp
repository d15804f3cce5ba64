//===- GlobalAccess.cpp - Predicated accesses to global memory ------------===//

#include "Conversion/KernelIRToGPU/GlobalAccess.h"

#include "Conversion/KernelIRToGPU/InlinePTX.h"
#include "Dialect/KernelIR/IR/Storage.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;
using namespace mlir::fusion;

Value fusion::emitGlobalLoad(OpBuilder &builder, kir::LoadOp op, Value pointer,
                             bool isReadOnly) {
  Location loc = op.getLoc();
  Carrier carrier(op.getType());
  std::string zeros;
  for (int64_t word = 0; op.getPredicate() && word < carrier.count; ++word)
    zeros +=
        llvm::formatv("mov.b{0} ${1}, 0;\n\t", carrier.type.getWidth(), word);
  SmallVector<Value> registers =
      emitPTX(builder, loc, SmallVector<Type>(carrier.count, carrier.type),
              {pointer}, op.getPredicate(),
              Twine("ld.global") + (isReadOnly ? ".nc" : "") +
                  (op.getStreaming() ? ".L1::no_allocate" : "") +
                  carrier.getSuffix() + " " + nameRegisters(0, carrier.count) +
                  ", " + getAddress(op, carrier.count),
              !isReadOnly, zeros);
  Value words = kir::pack(builder, loc, registers);
  if (carrier.bytes == 1)
    words = arith::TruncIOp::create(builder, loc, builder.getI8Type(), words);
  return bitcast(builder, loc, words, op.getType());
}

Value fusion::emitPoll(OpBuilder &builder, kir::PollOp op, Value pointer) {
  return emitPTX(
      builder, op.getLoc(), op.getType(), {pointer}, op.getPredicate(),
      "ld.relaxed.gpu.global.b64 $0, " + getAddress(op, 1),
      /*touchesMemory=*/true, op.getPredicate() ? "mov.b64 $0, 0;\n\t" : "")[0];
}

void fusion::emitGlobalStore(OpBuilder &builder, kir::StoreOp op,
                             Value pointer) {
  emitStore(builder, op.getLoc(), "st.global", pointer, getAddress(op, 0),
            op.getValue(), op.getPredicate());
}

void fusion::makeCoherent(LLVM::InlineAsmOp access) {
  auto [before, after] = access.getAsmString().split(".nc.");
  if (after.empty())
    return;
  access.setAsmString((before + "." + after).str());
  access.setConstraints((access.getConstraints() + ",~{memory}").str());
}
