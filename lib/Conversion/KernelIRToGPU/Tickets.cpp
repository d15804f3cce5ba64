//===- Tickets.cpp - Blocks that count themselves -------------------------===//

#include "Conversion/KernelIRToGPU/Tickets.h"

#include "Conversion/KernelIRToGPU/InlinePTX.h"
#include "Dialect/KernelIR/IR/Storage.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;
using namespace mlir::fusion;

/// Adds 1 to the i32 at `counter`, and returns what was there to all threads.
/// With `isFenced`, the block's stores come before, and its loads after.
static Value countBlock(ImplicitLocOpBuilder &builder, Value counter,
                        bool isFenced) {
  Location loc = builder.getLoc();
  Type i32 = builder.getI32Type();
  Value zero = arith::ConstantIntOp::create(builder, 0, 32),
        one = arith::ConstantIntOp::create(builder, 1, 32);
  Value word = kir::allocateShared(builder, loc, kir::Scope::Block, 1, i32);
  Value isFirst =
      arith::CmpIOp::create(builder, arith::CmpIPredicate::eq,
                            NVVM::ThreadIdXOp::create(builder, i32), zero);
  if (isFenced)
    kir::BarrierOp::create(builder, kir::Scope::Block);
  emitIf(builder, loc, isFirst, [&](OpBuilder &inside) {
    if (isFenced)
      NVVM::MembarOp::create(inside, loc, NVVM::MemScopeKind::GPU);
    Value before =
        LLVM::AtomicRMWOp::create(inside, loc, LLVM::AtomicBinOp::add, counter,
                                  one, LLVM::AtomicOrdering::monotonic);
    if (isFenced)
      NVVM::MembarOp::create(inside, loc, NVVM::MemScopeKind::GPU);
    kir::StoreOp::create(inside, loc, before, word, zero, 0, Value());
  });
  kir::BarrierOp::create(builder, kir::Scope::Block);
  return kir::LoadOp::create(builder, i32, word, zero, 0, Value(), false);
}

void fusion::expandTickets(kir::ArriveLastOp op, Value tickets) {
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  Type i32 = builder.getI32Type();
  Value counter = LLVM::GEPOp::create(builder, tickets.getType(), i32, tickets,
                                      op.getSlot());
  Value before = countBlock(builder, counter, /*isFenced=*/true);
  Value count = arith::AddIOp::create(
      builder, before, arith::ConstantIntOp::create(builder, 1, 32));
  op.replaceAllUsesWith(
      arith::CmpIOp::create(builder, arith::CmpIPredicate::eq, count,
                            NVVM::GridDimXOp::create(builder, i32))
          .getResult());
  op.erase();
}

void fusion::expandTickets(kir::TakeTicketOp op, Value tickets) {
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  op.replaceAllUsesWith(countBlock(builder, tickets, /*isFenced=*/false));
  op.erase();
}
