//===- Producer.cpp - The warps that only copy boxes ----------------------===//
//
//   if in the last warpgroup:          else:
//     give up registers                  take them
//                                        ...; store the producer's inputs
//     meet                               meet
//     one thread: load them; body        ...
//
//===----------------------------------------------------------------------===//

#include "Conversion/KernelIRToGPU/Producer.h"

#include "Conversion/KernelIRToGPU/InlinePTX.h"
#include "Dialect/KernelIR/IR/Layout.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::fusion;

/// The registers of a multiprocessor, the steps in which threads get them, and
/// the least and the most that one can have.
static constexpr int64_t kRegisters = 65536, kGranule = 8, kLeast = 24,
                         kMost = 248;
/// The numbers of the block's own barrier, and of that where the roles meet.
static constexpr int64_t kBlockBarrier = 0, kStartBarrier = 1;

static Value getInt32(OpBuilder &builder, Location loc, int64_t value) {
  return arith::ConstantIntOp::create(builder, loc, value, 32);
}

static Value getThread(ImplicitLocOpBuilder &builder) {
  return NVVM::ThreadIdXOp::create(builder, builder.getI32Type());
}

void fusion::passInputs(kir::ProducerOp op) {
  Location loc = op.getLoc();
  ImplicitLocOpBuilder before(loc, op), inside(loc, op.getRegion());
  SetVector<Value> inputs;
  getUsedValuesDefinedAbove(op.getRegion(), inputs);
  Value zero = getInt32(before, loc, 0);
  Value isFirst = arith::CmpIOp::create(before, arith::CmpIPredicate::eq,
                                        getThread(before), zero);
  for (Value input : inputs) {
    if (isa<BlockArgument>(input) || isa<MemRefType>(input.getType()))
      continue;
    Value own;
    if (matchPattern(input, m_Constant())) {
      own = inside.clone(*input.getDefiningOp())->getResult(0);
    } else {
      Value stored = kir::toStorage(before, loc, input);
      Value word = kir::allocateShared(before, loc, kir::Scope::Block, 1,
                                       stored.getType());
      kir::StoreOp::create(before, stored, word, zero, 0, isFirst);
      own = kir::LoadOp::create(inside, stored.getType(), word,
                                getInt32(inside, loc, 0), 0, Value(), false);
      own = kir::fromStorage(inside, loc, own, input.getType());
    }
    replaceAllUsesInRegionWith(input, own, op.getRegion());
  }
}

static void emitBarrier(OpBuilder &builder, Location loc, int64_t number,
                        int64_t threads) {
  Value id = getInt32(builder, loc, number);
  NVVM::BarrierOp::create(builder, loc, TypeRange(), id,
                          getInt32(builder, loc, threads), {}, Value());
}

void fusion::emitBarrierOf(OpBuilder &builder, Location loc, int64_t threads) {
  emitBarrier(builder, loc, kBlockBarrier, threads);
}

/// Peers need to see only the signals, so the cluster's barrier is relaxed.
static void emitMeeting(ImplicitLocOpBuilder &builder, kir::ProducerOp op,
                        int64_t threads) {
  emitBarrier(builder, op.getLoc(), kStartBarrier, threads);
  if (!op.getInCluster())
    return;
  NVVM::FenceMbarrierInitOp::create(builder);
  NVVM::ClusterArriveRelaxedOp::create(builder, nullptr);
  NVVM::ClusterWaitOp::create(builder, nullptr);
}

/// `ptxas` starts all threads with as many registers as let one block fit.
static void tradeRegisters(scf::IfOp roles, int64_t threads) {
  int64_t all = threads + kir::kWarpgroup,
          each = kRegisters / all / kGranule * kGranule,
          own = (each * all - kLeast * kir::kWarpgroup) / threads / kGranule *
                kGranule;
  if (each > kMost)
    return;
  auto builder = OpBuilder::atBlockBegin(roles.thenBlock());
  NVVM::SetMaxRegisterOp::create(builder, roles.getLoc(), kLeast,
                                 NVVM::SetMaxRegisterAction::decrease);
  builder.setInsertionPointToStart(roles.elseBlock());
  NVVM::SetMaxRegisterOp::create(builder, roles.getLoc(), own,
                                 NVVM::SetMaxRegisterAction::increase);
}

void fusion::splitRoles(kir::ProducerOp op, Operation *prologueEnd) {
  Location loc = op.getLoc();
  auto kernel = cast<gpu::GPUFuncOp>(op->getParentOp());
  int64_t threads = kir::getNumThreads(op), all = threads + kir::kWarpgroup;
  ImplicitLocOpBuilder builder(loc, op);
  emitMeeting(builder, op, all);
  kernel.setKnownBlockSizeAttr(
      builder.getDenseI32ArrayAttr({static_cast<int32_t>(all), 1, 1}));
  kir::limitResidentBlocks(kernel, 1);

  // The shuffle shows `ptxas` that no warp has both roles.
  builder.setInsertionPoint(prologueEnd);
  Value thread = getThread(builder);
  thread = gpu::ShuffleOp::create(builder, thread, 0, 32, gpu::ShuffleMode::IDX)
               .getShuffleResult();
  Value last = getInt32(builder, loc, threads);
  auto roles = scf::IfOp::create(
      builder,
      arith::CmpIOp::create(builder, arith::CmpIPredicate::uge, thread, last),
      /*withElseRegion=*/true);
  Block &body = kernel.front();
  roles.elseBlock()->getOperations().splice(
      roles.elseBlock()->begin(), body.getOperations(),
      prologueEnd->getIterator(), body.back().getIterator());

  builder.setInsertionPointToStart(roles.thenBlock());
  emitMeeting(builder, op, all);
  Value isFirstWarp =
      arith::CmpIOp::create(builder, arith::CmpIPredicate::eq, thread, last);
  Value isChosen = arith::AndIOp::create(
      builder, isFirstWarp,
      NVVM::ElectSyncOp::create(builder, builder.getI1Type(), Value()));
  Block *chosen = scf::IfOp::create(builder, isChosen).thenBlock();
  chosen->getOperations().splice(chosen->begin(),
                                 op.getBody()->getOperations());
  tradeRegisters(roles, threads);
}
