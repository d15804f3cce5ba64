//===- KernelIRToGPU.cpp - KernelIR in upstream dialects ------------------===//

#include "Conversion/KernelIRToGPU/Boxes.h"
#include "Conversion/KernelIRToGPU/GlobalAccess.h"
#include "Conversion/KernelIRToGPU/InlinePTX.h"
#include "Conversion/KernelIRToGPU/Mailbox.h"
#include "Conversion/KernelIRToGPU/Parameters.h"
#include "Conversion/KernelIRToGPU/Producer.h"
#include "Conversion/KernelIRToGPU/TensorCores.h"
#include "Conversion/KernelIRToGPU/Tickets.h"
#include "Dialect/KernelIR/IR/Layout.h"
#include "Dialect/KernelIR/IR/Storage.h"
#include "fusion/Conversion/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::fusion {
#define GEN_PASS_DEF_KERNELIRTOGPUPASS
#include "fusion/Conversion/Passes.h.inc"
} // namespace mlir::fusion

using namespace mlir;
using namespace mlir::fusion;

static constexpr unsigned kGlobal = 1, kShared = 3, kSharedCluster = 7;
static constexpr StringLiteral kSharedName = "shared_memory";

static Type getPointerType(OpBuilder &builder, unsigned space) {
  return LLVM::LLVMPointerType::get(builder.getContext(), space);
}

static Value getInt32(OpBuilder &builder, Location loc, int64_t value) {
  return arith::ConstantIntOp::create(builder, loc, value, 32);
}

static bool isKernelIR(Operation *op) {
  return isa_and_present<kir::KernelIRDialect>(op->getDialect());
}

/// Whether `op` is a shared buffer that one of `Users` uses.
template <typename... Users>
static bool isUsedBy(Operation *op) {
  return isa<kir::AllocOp>(op) &&
         llvm::any_of(op->getUsers(), llvm::IsaPred<Users...>);
}

/// Whether launches that use a buffer only like this may run in any order.
static bool isCommuting(Operation *user) {
  auto atomic = dyn_cast<kir::AtomicOp>(user);
  return isa<kir::ArriveLastOp>(user) ||
         (atomic && atomic.getKind() == kir::AtomicKind::UMax);
}

/// Swaps the halves where only the hardware will know, and swaps them back.
static void convertKeepPacked(kir::KeepPackedOp op) {
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  Type i32 = builder.getI32Type();
  Value word = LLVM::BitcastOp::create(builder, i32, op.getPair());
  word = LLVM::InlineAsmOp::create(
             builder, i32, word, "prmt.b32 $0, $1, 0, 0x1032;", "=r,r",
             /*has_side_effects=*/true, /*is_align_stack=*/false,
             LLVM::tailcallkind::TailCallKind::None, nullptr, nullptr)
             .getRes();
  SmallVector<Value> halves =
      kir::unpack(builder, op.getLoc(),
                  LLVM::BitcastOp::create(builder, op.getType(), word));
  op.replaceAllUsesWith(
      kir::pack(builder, op.getLoc(), {halves[1], halves[0]}));
}

static void convertAddresses(Value buffer, Value pointer) {
  for (Operation *user : llvm::make_early_inc_range(buffer.getUsers())) {
    if (!isa<memref::ExtractAlignedPointerAsIndexOp>(user))
      continue;
    ImplicitLocOpBuilder builder(user->getLoc(), user);
    user->replaceAllUsesWith(arith::IndexCastUIOp::create(
        builder, builder.getIndexType(),
        LLVM::PtrToIntOp::create(builder, builder.getI64Type(), pointer)));
    user->erase();
  }
}

namespace {
class KernelConverter {
public:
  explicit KernelConverter(gpu::GPUFuncOp kernel)
      : kernel(kernel), body(kernel.getBody().front()) {}

  /// Returns the bytes of shared memory that the kernel needs.
  FailureOr<int64_t> run();

  /// The bytes to which that must be aligned.
  int64_t alignment = 16;
  TensorMaps maps;

private:
  void convertParameters();
  int64_t planSharedMemory();
  Value getPointer(Operation *user, Value buffer, Value offset,
                   uint64_t displacement = 0);
  template <typename AccessOp>
  Value getPointer(AccessOp op) {
    return getPointer(op, op.getBuffer(), op.getOffset(), op.getDisplacement());
  }
  void convert(kir::LoadOp op);
  void convert(kir::StoreOp op);
  void convert(kir::BarrierOp op);
  void convertMatrixOp(Operation *op);
  void convertBoxOp(Operation *op);

  gpu::GPUFuncOp kernel;
  Block &body;
  DenseMap<Value, Value> pointers;
  /// The attribute that says how a buffer is used, unless it is simply written.
  DenseMap<Value, StringRef> roleOf;
  /// By the result of `kernel_ir.expect`.
  DenseMap<Value, Mailbox> mailboxes;
  /// The end of what must come before a peer learns that this block has
  /// started.
  Operation *prologueEnd = nullptr;
  /// The number of each copy's tensor map.
  DenseMap<Operation *, unsigned> mapOf;
  kir::ProducerOp producer;
  bool hasSharedAccess = false;
  /// Whether threads write a buffer that `wgmma` reads, and whether they read
  /// one that TMA writes.
  bool feedsWarpgroups = false, readsBoxes = false;
};
} // namespace

/// Adds the new parameters after the old ones, which go when nothing uses them.
void KernelConverter::convertParameters() {
  OpBuilder builder(kernel);
  for (BlockArgument old : SmallVector<BlockArgument>(body.getArguments())) {
    if (!isa<MemRefType>(old.getType())) {
      old.replaceAllUsesWith(body.addArgument(old.getType(), old.getLoc()));
      continue;
    }
    pointers[old] =
        body.addArgument(getPointerType(builder, kGlobal), old.getLoc());
    convertAddresses(old, pointers[old]);
    if (llvm::all_of(old.getUsers(),
                     llvm::IsaPred<kir::LoadOp, kir::CopyOp, kir::CopyBoxOp>))
      roleOf[old] = kReadOnlyAttr;
    else if (llvm::all_of(old.getUsers(), isCommuting))
      roleOf[old] = kCommutesAttr;
  }
}

/// What has no offset comes first, the most strictly aligned first of all.
int64_t KernelConverter::planSharedMemory() {
  std::multimap<int64_t, std::pair<Value, int64_t>, std::greater<>> byAlignment;
  SmallVector<kir::AllocOp> placed;
  kernel.walk([&](kir::ExpectOp expect) {
    byAlignment.emplace(llvm::MinAlign(Mailbox::kBytes, 16),
                        std::pair(expect, Mailbox::kBytes));
  });
  kernel.walk([&](kir::AllocOp alloc) {
    if (alloc.getOffset())
      placed.push_back(alloc);
    else
      byAlignment.emplace(alloc.getAlignment(),
                          std::pair(alloc, alloc.getBytes()));
  });
  SmallVector<std::pair<Value, int64_t>> offsets;
  int64_t size = 0;
  for (auto [owner, bytes] : llvm::make_second_range(byAlignment))
    offsets.emplace_back(owner, std::exchange(size, size + bytes));
  kernel.walk([&](kir::AllocOp alloc) {
    alignment = std::max(alignment, alloc.getAlignment());
  });
  auto origin = static_cast<int64_t>(llvm::alignTo(size, alignment));
  for (kir::AllocOp alloc : placed) {
    offsets.emplace_back(alloc, origin + alloc.getOffsetAttr().getInt());
    size = std::max(size, offsets.back().second + alloc.getBytes());
  }
  if (offsets.empty())
    return 0;
  OpBuilder builder(prologueEnd);
  Type pointer = getPointerType(builder, kShared);
  Value base =
      LLVM::AddressOfOp::create(builder, kernel.getLoc(), pointer, kSharedName);
  for (auto [owner, offset] : offsets) {
    Value start = LLVM::GEPOp::create(
        builder, owner.getLoc(), pointer, builder.getI8Type(), base,
        ArrayRef<LLVM::GEPArg>{static_cast<int32_t>(offset)});
    if (auto expect = owner.getDefiningOp<kir::ExpectOp>())
      mailboxes.try_emplace(owner, builder, expect, start);
    else
      pointers[owner] = start;
  }
  return size;
}

/// A global access takes its displacement as an immediate operand.
Value KernelConverter::getPointer(Operation *user, Value buffer, Value offset,
                                  uint64_t displacement) {
  OpBuilder builder(user);
  Value base = pointers.at(buffer);
  Type element = kir::getStorageType(getElementTypeOrSelf(buffer));
  auto advance = [&](Value from, LLVM::GEPArg count) -> Value {
    return LLVM::GEPOp::create(builder, user->getLoc(), base.getType(), element,
                               from, ArrayRef(count));
  };
  Value pointer = advance(base, offset);
  return isa<BlockArgument>(base) || displacement == 0
             ? pointer
             : advance(pointer, static_cast<int32_t>(displacement));
}

void KernelConverter::convert(kir::LoadOp op) {
  OpBuilder builder(op);
  Location loc = op.getLoc();
  Value pointer = getPointer(op);
  auto load = [&](OpBuilder &at) -> Value {
    return LLVM::LoadOp::create(at, loc, op.getType(), pointer,
                                kir::getStorageBytes(op.getType()));
  };
  Value value;
  if (isa<BlockArgument>(op.getBuffer())) {
    value = emitGlobalLoad(builder, op, pointer,
                           roleOf.lookup(op.getBuffer()) == kReadOnlyAttr);
  } else if (!op.getPredicate()) {
    value = load(builder);
  } else {
    Value zero = arith::ConstantOp::create(builder, loc,
                                           builder.getZeroAttr(op.getType()));
    value = scf::IfOp::create(
                builder, loc, op.getPredicate(),
                [&](OpBuilder &at, Location) {
                  scf::YieldOp::create(at, loc, load(at));
                },
                [&](OpBuilder &at, Location) {
                  scf::YieldOp::create(at, loc, zero);
                })
                .getResult(0);
  }
  op.replaceAllUsesWith(value);
}

void KernelConverter::convert(kir::StoreOp op) {
  OpBuilder builder(op);
  Location loc = op.getLoc();
  Value pointer = getPointer(op);
  if (isa<BlockArgument>(op.getBuffer()))
    return emitGlobalStore(builder, op, pointer);
  if (op.getSignal())
    return mailboxes.at(op.getSignal()).send(op, pointer);
  emitIf(builder, loc, op.getPredicate(), [&](OpBuilder &inside) {
    if (op.getPeer())
      pointer = NVVM::MapaOp::create(inside, loc,
                                     getPointerType(inside, kSharedCluster),
                                     pointer, op.getPeer());
    LLVM::StoreOp::create(inside, loc, op.getValue(), pointer,
                          kir::getStorageBytes(op.getValue().getType()));
  });
}

void KernelConverter::convert(kir::BarrierOp op) {
  OpBuilder builder(op);
  Location loc = op.getLoc();
  // `wgmma` sees other writes to shared memory only through this fence.
  if (op.getScope() >= kir::Scope::Block && feedsWarpgroups)
    emitProxyFence(builder, loc);
  if (op.getScope() == kir::Scope::Block && producer)
    emitBarrierOf(builder, loc, kir::getNumThreads(op));
  else if (op.getScope() == kir::Scope::Block)
    gpu::BarrierOp::create(builder, loc);
  if (op.getScope() != kir::Scope::Cluster)
    return;
  // With nothing to publish, a barrier need only know that the peers have
  // started. Each says so at once, and the wait is then usually over.
  OpBuilder start(prologueEnd);
  if (!hasSharedAccess && op->getBlock() == &body)
    NVVM::ClusterArriveRelaxedOp::create(start, loc, nullptr);
  else
    NVVM::ClusterArriveOp::create(builder, loc, nullptr);
  NVVM::ClusterWaitOp::create(builder, loc, nullptr);
  hasSharedAccess = true;
}

void KernelConverter::convertMatrixOp(Operation *op) {
  ImplicitLocOpBuilder builder(op->getLoc(), op);
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](kir::CopyOp copy) {
        Value source = getPointer(copy);
        convertCopy(copy, source,
                    getPointer(op, copy.getTarget(), copy.getTargetOffset(),
                               copy.getTargetDisplacement()));
      })
      .Case([&](kir::CommitCopiesOp) {
        NVVM::CpAsyncCommitGroupOp::create(builder);
      })
      .Case([&](kir::AwaitCopiesOp await) {
        NVVM::CpAsyncWaitGroupOp::create(builder, await.getPending());
      })
      .Case([&](kir::LoadMatricesOp load) {
        convertLoadMatrices(load, getPointer(load));
      })
      .Case([](kir::MmaOp product) { convertMma(product); })
      .Case([&](kir::WarpgroupMmaOp product) {
        Value lhs = product.getLhs() ? getPointer(op, product.getLhs(),
                                                  product.getLhsOffset())
                                     : Value();
        convertWarpgroupMma(
            product, lhs,
            getPointer(op, product.getRhs(), product.getRhsOffset()));
      })
      .Case([](kir::WarpgroupWaitOp wait) { convertWarpgroupWait(wait); })
      .Default([&](Operation *) { convertBoxOp(op); });
}

void KernelConverter::convertBoxOp(Operation *op) {
  llvm::TypeSwitch<Operation *>(op)
      .Case([](kir::ElectOp elect) { convertElect(elect); })
      .Case([&](kir::InitSignalsOp init) {
        convertInitSignals(init, pointers.at(init.getSignals()));
      })
      .Case([&](kir::ExpectBoxesOp expect) {
        convertExpectBoxes(expect, pointers.at(expect.getSignals()),
                           readsBoxes);
      })
      .Case([&](kir::CopyBoxOp copy) {
        OpBuilder builder(op);
        Value offset = arith::IndexCastOp::create(builder, op->getLoc(),
                                                  builder.getI32Type(),
                                                  copy.getTargetOffset());
        convertCopyBox(copy,
                       body.getArguments().take_back(maps.size())[mapOf.at(op)],
                       getPointer(op, copy.getTarget(), offset),
                       pointers.at(copy.getSignals()));
      })
      .Case([&](kir::AwaitSignalOp await) {
        convertAwaitSignal(await, pointers.at(await.getSignals()));
      })
      .Case([&](kir::ReleaseOp release) {
        convertRelease(release, pointers.at(release.getSignals()));
      });
}

FailureOr<int64_t> KernelConverter::run() {
  unsigned numParameters = body.getNumArguments();
  WalkResult boxes = kernel.walk([&](kir::CopyBoxOp op) -> WalkResult {
    FailureOr<unsigned> number = maps.add(op);
    mapOf[op] = number.value_or(0);
    return LogicalResult(number);
  });
  if (boxes.wasInterrupted())
    return failure();
  convertParameters();
  for (size_t number = 0; number < maps.size(); ++number)
    body.addArgument(LLVM::LLVMPointerType::get(kernel.getContext()),
                     kernel.getLoc());
  WalkResult arrivals = kernel.walk([&](Operation *any) {
    return llvm::TypeSwitch<Operation *, WalkResult>(any)
        .Case<kir::ArriveLastOp, kir::TakeTicketOp>([&](auto op) -> WalkResult {
          if (!pointers.contains(op.getTickets()))
            return op.emitOpError("the tickets must be a parameter");
          expandTickets(op, pointers.at(op.getTickets()));
          return success();
        })
        .Default(WalkResult::advance());
  });
  if (arrivals.wasInterrupted())
    return failure();
  for (auto op : body.getOps<kir::ProducerOp>())
    passInputs(producer = op);
  OpBuilder start = OpBuilder::atBlockBegin(&body);
  prologueEnd = getInt32(start, kernel.getLoc(), 0).getDefiningOp();
  int64_t sharedBytes = planSharedMemory();
  if (sharedBytes > INT32_MAX)
    return kernel.emitOpError("needs ")
           << sharedBytes << " bytes of shared memory, which no GPU has";

  SmallVector<Operation *> ops;
  kernel.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (isKernelIR(op))
      ops.push_back(op);
    feedsWarpgroups |= isUsedBy<kir::WarpgroupMmaOp>(op) &&
                       isUsedBy<kir::StoreOp, kir::CopyOp>(op);
    readsBoxes |= isUsedBy<kir::CopyBoxOp>(op) &&
                  isUsedBy<kir::LoadOp, kir::LoadMatricesOp>(op);
  });
  for (Operation *op : ops) {
    if (isa<kir::WarpReduceOp, kir::BlockReduceOp>(op))
      return op->emitOpError(
          "must be expanded; run 'kernel-ir-expand-reductions' first");
    if (kir::isTileOp(op))
      return op->emitOpError(
          "works on tiles; run 'kernel-ir-distribute' first");
    if (auto barrier = dyn_cast<kir::BarrierOp>(op);
        barrier && barrier.getScope() == kir::Scope::Cluster && producer)
      return op->emitOpError("would wait for the producers of the cluster");
    for (Value operand : op->getOperands()) {
      if (isa<MemRefType>(operand.getType()) && !pointers.contains(operand))
        return op->emitOpError(
            "the buffer must be a parameter or a 'kernel_ir.alloc'");
      auto alloc = operand.getDefiningOp<kir::AllocOp>();
      hasSharedAccess |= alloc && alloc.getScope() == kir::Scope::Cluster;
    }
    llvm::TypeSwitch<Operation *>(op)
        .Case<kir::LoadOp, kir::StoreOp, kir::BarrierOp>(
            [&](auto typed) { convert(typed); })
        .Case([](kir::KeepPackedOp keep) { convertKeepPacked(keep); })
        .Case([&](kir::PollOp poll) {
          Value pointer = getPointer(poll);
          OpBuilder builder(poll);
          poll.replaceAllUsesWith(emitPoll(builder, poll, pointer));
        })
        .Case([&](kir::AtomicOp atomic) {
          OpBuilder builder(atomic);
          emitGlobalAtomic(builder, atomic, getPointer(atomic));
        })
        .Case([&](kir::AtomicUpdateOp update) {
          OpBuilder builder(update);
          emitGlobalUpdate(builder, update, getPointer(update));
        })
        .Case([&](kir::AwaitOp await) {
          mailboxes.at(await.getTurn()).await(await);
        })
        .Default([&](Operation *other) { convertMatrixOp(other); });
  }
  if (producer)
    splitRoles(producer, prologueEnd);
  prologueEnd->erase();
  for (auto &[turn, mailbox] : mailboxes)
    turn.replaceAllUsesWith(mailbox.getTurn());
  for (auto [buffer, pointer] : pointers)
    if (!llvm::all_of(buffer.getUsers(), isKernelIR))
      return kernel.emitOpError("uses a buffer other than through KernelIR");
  for (Operation *op : llvm::reverse(ops))
    op->erase();
  auto roles =
      llvm::map_to_vector(body.getArguments().take_front(numParameters),
                          [&](Value old) { return roleOf.lookup(old); });
  body.eraseArguments(0, numParameters);
  kernel.setFunctionType(
      FunctionType::get(kernel.getContext(), body.getArgumentTypes(), {}));
  for (auto [position, role] : llvm::enumerate(roles))
    if (!role.empty())
      kernel.setArgAttr(position, role, UnitAttr::get(kernel.getContext()));
  maps.markParameters(kernel);
  return sharedBytes;
}

namespace {
/// What the launches of a kernel must add.
struct Needs {
  int64_t sharedBytes = 0;
  /// The size of a block, if it has grown.
  std::optional<int64_t> threads;
  TensorMaps maps;
};
} // namespace

static void convertLaunch(gpu::LaunchFuncOp launch, const Needs &needs,
                          SymbolTable &symbols) {
  ImplicitLocOpBuilder builder(launch.getLoc(), launch);
  for (OpOperand &operand : launch.getKernelOperandsMutable()) {
    if (!isa<MemRefType>(operand.get().getType()))
      continue;
    Value address = arith::IndexCastOp::create(
        builder, builder.getI64Type(),
        memref::ExtractAlignedPointerAsIndexOp::create(builder, operand.get()));
    operand.set(LLVM::IntToPtrOp::create(
        builder, getPointerType(builder, kGlobal), address));
  }
  if (needs.sharedBytes > 0)
    launch.getDynamicSharedMemorySizeMutable().assign(
        getInt32(builder, launch.getLoc(), needs.sharedBytes));
  if (needs.threads)
    launch.getBlockSizeXMutable().assign(arith::ConstantOp::create(
        builder, builder.getIntegerAttr(launch.getBlockSizeX().getType(),
                                        *needs.threads)));
  needs.maps.pass(launch, symbols);
}

/// Asks the runtime, through a function that a plan may call.
static LogicalResult convertQuery(kir::ResidentClustersOp query,
                                  int64_t sharedBytes, SymbolTable &symbols) {
  static constexpr StringLiteral kName = "fusion.resident_clusters";
  auto kernel = dyn_cast_or_null<gpu::GPUFuncOp>(
      SymbolTable::lookupSymbolIn(symbols.getOp(), query.getKernel()));
  if (!kernel || !kernel.getKnownBlockSize())
    return query.emitOpError("must name a kernel whose block size is known");
  ImplicitLocOpBuilder builder(query.getLoc(), query);
  SmallVector<Value> operands;
  for (int64_t number : {int64_t{kernel.getKnownBlockSize()->front()},
                         int64_t{query.getSize()}, sharedBytes})
    operands.push_back(arith::ConstantIndexOp::create(builder, number));
  auto call = callRuntime(builder, symbols, kName, query.getType(), operands);
  call->setAttr("fusion.kernel", query.getKernel());
  query->replaceAllUsesWith(call);
  query.erase();
  return success();
}

static void declareSharedMemory(gpu::GPUModuleOp module, int64_t alignment) {
  OpBuilder builder = OpBuilder::atBlockBegin(module.getBody());
  LLVM::GlobalOp::create(builder, module.getLoc(),
                         LLVM::LLVMArrayType::get(builder.getI8Type(), 0),
                         /*isConstant=*/false, LLVM::Linkage::External,
                         kSharedName, Attribute(), alignment, kShared);
}

namespace {
struct KernelIRToGPUPass
    : fusion::impl::KernelIRToGPUPassBase<KernelIRToGPUPass> {
  void runOnOperation() override {
    DenseMap<Attribute, Needs> needs;
    for (auto module : getOperation().getOps<gpu::GPUModuleOp>()) {
      bool usesShared = false;
      int64_t alignment = 0;
      for (auto kernel : module.getOps<gpu::GPUFuncOp>()) {
        int64_t threads = kir::getNumThreads(kernel);
        KernelConverter converter(kernel);
        FailureOr<int64_t> bytes = converter.run();
        alignment = std::max(alignment, converter.alignment);
        if (failed(bytes))
          return signalPassFailure();
        auto name = SymbolRefAttr::get(module.getNameAttr(),
                                       SymbolRefAttr::get(kernel));
        needs[name] = {*bytes, std::nullopt, converter.maps};
        if (kir::getNumThreads(kernel) != threads)
          needs[name].threads = kir::getNumThreads(kernel);
        usesShared |= *bytes > 0;
      }
      if (usesShared)
        declareSharedMemory(module, alignment);
    }
    SymbolTable symbols(getOperation());
    getOperation().walk([&](gpu::LaunchFuncOp launch) {
      convertLaunch(launch, needs[launch.getKernel()], symbols);
    });
    getOperation().walk([&](kir::ResidentClustersOp query) {
      if (failed(convertQuery(query, needs[query.getKernel()].sharedBytes,
                              symbols)))
        signalPassFailure();
    });
  }
};
} // namespace
