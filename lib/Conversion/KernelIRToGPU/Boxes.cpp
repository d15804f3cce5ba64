//===- Boxes.cpp - Copies by TMA, and their tensor maps -------------------===//

#include "Conversion/KernelIRToGPU/Boxes.h"

#include "Conversion/KernelIRToGPU/InlinePTX.h"
#include "Conversion/KernelIRToGPU/Parameters.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;
using namespace mlir::fusion;

static constexpr int64_t kMapBytes = 128, kMapAlignment = 64;

FailureOr<unsigned> TensorMaps::add(kir::CopyBoxOp op) {
  Map map{{},
          op.getBoxAttr(),
          kir::getStorageBytes(op.getBuffer().getType().getElementType())};
  // The buffer, the sizes and the strides are the first operands.
  for (Value value : op->getOperands().take_front(2 * op.getBox().size())) {
    while (isa_and_present<arith::IndexCastOp, arith::TruncIOp>(
        value.getDefiningOp()))
      value = value.getDefiningOp()->getOperand(0);
    auto parameter = dyn_cast<BlockArgument>(value);
    if (std::optional<int64_t> constant = getConstantIntValue(value))
      map.operands.push_back({*constant, false});
    else if (parameter &&
             isa<gpu::GPUFuncOp>(parameter.getOwner()->getParentOp()))
      map.operands.push_back({parameter.getArgNumber(), true});
    else
      return op.emitOpError(
          "each size and stride must be a constant or a parameter");
  }
  if (!llvm::is_contained(maps, map))
    maps.push_back(map);
  return llvm::find(maps, map) - maps.begin();
}

void TensorMaps::markParameters(gpu::GPUFuncOp kernel) const {
  Builder builder(kernel);
  Type bytes = LLVM::LLVMArrayType::get(builder.getI8Type(), kMapBytes);
  for (unsigned position = kernel.getNumArguments() - maps.size();
       position < kernel.getNumArguments(); ++position)
    kernel.setArgAttrs(
        position, {{"llvm.byval", TypeAttr::get(bytes)},
                   {"llvm.align", builder.getI64IntegerAttr(kMapAlignment)},
                   {kReadOnlyAttr, builder.getUnitAttr()}});
}

void TensorMaps::pass(gpu::LaunchFuncOp launch, SymbolTable &symbols) const {
  ImplicitLocOpBuilder builder(launch.getLoc(), launch);
  for (const Map &map : maps) {
    auto operands =
        llvm::map_to_vector(map.operands, [&](Number number) -> Value {
          if (number.isParameter)
            return launch.getKernelOperand(number.value);
          return arith::ConstantIntOp::create(builder, number.value, 64);
        });
    std::string name = (kTensorMap + Twine(map.box.size()) + "d").str();
    auto call =
        callRuntime(builder, symbols, name,
                    LLVM::LLVMPointerType::get(builder.getContext()), operands);
    call->setAttr(kBoxAttr, map.box);
    call->setAttr(kElementBytesAttr,
                  builder.getI64IntegerAttr(map.elementBytes));
    launch.getKernelOperandsMutable().append(call.getResults());
  }
}

void fusion::convertElect(kir::ElectOp op) {
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  Value isInFirstWarp = arith::CmpIOp::create(
      builder, arith::CmpIPredicate::ult,
      NVVM::ThreadIdXOp::create(builder, builder.getI32Type()),
      arith::ConstantIntOp::create(builder, 32, 32));
  op->replaceAllUsesWith(arith::AndIOp::create(
      builder, isInFirstWarp,
      NVVM::ElectSyncOp::create(builder, op.getType(), Value())));
}

static Value narrow(ImplicitLocOpBuilder &builder, Value index) {
  return arith::IndexCastOp::create(builder, builder.getI32Type(), index);
}

static Value getSignal(ImplicitLocOpBuilder &builder, Value signals,
                       Value slot) {
  return getSharedAddress(builder,
                          LLVM::GEPOp::create(builder, signals.getType(),
                                              builder.getI64Type(), signals,
                                              narrow(builder, slot)));
}

void fusion::convertInitSignals(kir::InitSignalsOp op, Value signals) {
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  Value first = getSharedAddress(builder, signals);
  for (int64_t slot = 0; slot < op.getSignals().getType().getNumElements();
       ++slot)
    emitPTX(builder, op.getLoc(), {}, {first}, {},
            "mbarrier.init.shared::cta.b64 [$0+" + Twine(8 * slot) + "], " +
                Twine(op.getArrivals()));
  emitProxyFence(builder, op.getLoc());
}

void fusion::convertExpectBoxes(kir::ExpectBoxesOp op, Value signals,
                                bool followsReads) {
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  if (followsReads)
    emitProxyFence(builder, op.getLoc());
  emitPTX(builder, op.getLoc(), {}, {getSignal(builder, signals, op.getSlot())},
          {},
          "mbarrier.arrive.expect_tx.shared::cta.b64 _, [$0], " +
              Twine(op.getBytes()));
}

/// An address in the block's shared memory is also one in its cluster's.
void fusion::convertCopyBox(kir::CopyBoxOp op, Value map, Value target,
                            Value signals) {
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  SmallVector<Value> operands = {getSharedAddress(builder, target), map,
                                 getSignal(builder, signals, op.getSlot())};
  for (Value start : op.getStarts())
    operands.push_back(narrow(builder, start));
  int64_t rank = std::ssize(op.getBox());
  bool isMulticast = op.getBlocks() > 1;
  if (isMulticast)
    operands.push_back(
        arith::ConstantIntOp::create(builder, (1 << op.getBlocks()) - 1, 16));
  emitPTX(builder, op.getLoc(), {}, operands, {},
          llvm::formatv("cp.async.bulk.tensor.{0}d.shared::cluster.global."
                        "mbarrier::complete_tx::bytes{1} [$0], [$1, {2}], "
                        "[$2]{3}",
                        rank, isMulticast ? ".multicast::cluster" : "",
                        rank == 1 ? "{$3}" : nameRegisters(3, rank),
                        isMulticast ? ", " + nameRegisters(3 + rank, 1) : ""));
}

void fusion::convertAwaitSignal(kir::AwaitSignalOp op, Value signals) {
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  Value signal = getSignal(builder, signals, op.getSlot());
  emitUntil(builder, op.getLoc(), {signal, narrow(builder, op.getParity())},
            "mbarrier.try_wait.parity.shared::cta.b64 $0, [$1], $2");
}

/// Lane n arrives in block n. A wider scope would wait for all earlier writes,
/// and there are only reads to order.
void fusion::convertRelease(kir::ReleaseOp op, Value signals) {
  Location loc = op.getLoc();
  ImplicitLocOpBuilder builder(loc, op);
  auto getInt32 = [&](int64_t number) -> Value {
    return arith::ConstantIntOp::create(builder, number, 32);
  };
  // A lane that still waited for the slot could miss its phase.
  NVVM::SyncWarpOp::create(builder, getInt32(-1));
  Value signal = getSignal(builder, signals, op.getSlot());
  Value thread = NVVM::ThreadIdXOp::create(builder, builder.getI32Type());
  Value lane = arith::AndIOp::create(builder, thread, getInt32(31)),
        blocks = getInt32(op.getBlocks());
  Value arrives =
      arith::CmpIOp::create(builder, arith::CmpIPredicate::ult, lane, blocks);
  if (op.getBlocks() > 1)
    signal = emitPeerAddress(builder, signal,
                             arith::RemUIOp::create(builder, lane, blocks));
  emitPTX(builder, loc, {}, {signal}, arrives,
          llvm::formatv("mbarrier.arrive.shared::{0}.b64 _, [$0]",
                        op.getBlocks() > 1 ? "cluster" : "cta"));
}
