//===- Mailbox.cpp - Turns in which a cluster's blocks store to their peers ==//

#include "Conversion/KernelIRToGPU/Mailbox.h"

#include "Conversion/KernelIRToGPU/InlinePTX.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;
using namespace mlir::fusion;

static Value getInt32(ImplicitLocOpBuilder &builder, int64_t value) {
  return arith::ConstantIntOp::create(builder, value, 32);
}

static Value isFirstThread(ImplicitLocOpBuilder &builder) {
  Value thread = NVVM::ThreadIdXOp::create(builder, builder.getI32Type());
  return arith::CmpIOp::create(builder, arith::CmpIPredicate::eq, thread,
                               getInt32(builder, 0));
}

Mailbox::Mailbox(OpBuilder &start, kir::ExpectOp op, Value pointer) {
  Location loc = op.getLoc();
  ImplicitLocOpBuilder builder(loc, start);
  Type i32 = builder.getI32Type();
  Value zero = getInt32(builder, 0), one = getInt32(builder, 1);
  Value first = getSharedAddress(builder, pointer),
        isFirst = isFirstThread(builder);
  for (StringRef address : {"[$0]", "[$0+8]"})
    emitPTX(builder, loc, {}, {first}, isFirst,
            "mbarrier.init.shared::cta.b64 " + address + ", 1");
  emitPTX(builder, loc, {}, {}, Value(), "fence.mbarrier_init.release.cluster");
  // LLVM moves the count into a register, and folds it outside loops.
  Value count = LLVM::AllocaOp::create(
      builder, LLVM::LLVMPointerType::get(builder.getContext()), i32, one);
  LLVM::StoreOp::create(builder, zero, count);

  builder.setInsertionPoint(op);
  turn = LLVM::LoadOp::create(builder, i32, count);
  LLVM::StoreOp::create(builder, arith::AddIOp::create(builder, turn, one),
                        count);
  Value half = arith::AndIOp::create(builder, turn, one);
  barrier = arith::AddIOp::create(
      builder, first,
      arith::MulIOp::create(builder, half, getInt32(builder, kBytes / 2)));
  emitPTX(builder, loc, {}, {barrier}, isFirst,
          "mbarrier.arrive.expect_tx.relaxed.cta.shared::cta.b64 _, [$0], " +
              Twine(op.getBytes()));
}

void Mailbox::send(kir::StoreOp op, Value pointer) const {
  Location loc = op.getLoc();
  ImplicitLocOpBuilder builder(loc, op);
  emitIf(builder, loc, op.getPredicate(), [&](OpBuilder &at) {
    ImplicitLocOpBuilder inside(loc, at);
    auto inPeer = [&](Value address) {
      return emitPeerAddress(inside, address, op.getPeer());
    };
    Carrier carrier(op.getValue().getType());
    SmallVector<Value> operands = {inPeer(getSharedAddress(inside, pointer)),
                                   inPeer(barrier)};
    operands.append(carrier.split(inside, loc, op.getValue()));
    emitPTX(inside, loc, {}, operands, Value(),
            "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes" +
                carrier.getSuffix() + " [$0], " +
                nameRegisters(2, carrier.count) + ", [$1]");
  });
}

void Mailbox::await(kir::AwaitOp op) const {
  Location loc = op.getLoc();
  ImplicitLocOpBuilder builder(loc, op);
  Value one = getInt32(builder, 1);
  Value phase = arith::AndIOp::create(
      builder, arith::ShRUIOp::create(builder, turn, one), one);
  emitUntil(builder, loc, {barrier, phase},
            "mbarrier.try_wait.parity.relaxed.cluster."
            "shared::cta.b64 $0, [$1], $2");
  // A wait that acquired all memory would empty the L1 cache.
  emitPTX(builder, loc, {}, {}, Value(),
          "fence.acquire.sync_restrict::shared::cluster.cluster");
}
