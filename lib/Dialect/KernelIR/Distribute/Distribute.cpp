//===- Distribute.cpp - From tiles to threads, and sizes to the host ------===//

#include "Dialect/KernelIR/Distribute/CheckKernel.h"
#include "Dialect/KernelIR/Distribute/Distributor.h"
#include "Support/ExprIR.h"
#include "fusion/Dialect/KernelIR/Transforms/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "llvm/ADT/MapVector.h"

namespace mlir::fusion::kir {
#define GEN_PASS_DEF_DISTRIBUTEPASS
#include "fusion/Dialect/KernelIR/Transforms/Passes.h.inc"
} // namespace mlir::fusion::kir

using namespace mlir;
using namespace mlir::fusion;
using namespace mlir::fusion::kir;

/// A kernel gets a narrow twin if that saves a thread so many operations on 64
/// bits, in all and for each byte that it moves.
static constexpr double kMinSaved = 24, kMinSavedPerByte = 0.6;
/// The twin of a kernel with more ops would take too long to compile.
static constexpr int64_t kMaxTwinOps = 2000;
/// A loop is taken to have so many turns, and a branch to be taken so seldom.
static constexpr double kTurns = 8;

namespace {
/// A kernel on its way from tiles to threads.
class Distribution {
public:
  explicit Distribution(gpu::GPUFuncOp kernel)
      : kernel(kernel), reader(context) {}

  LogicalResult run(const Target &target, Narrowing *narrowing = nullptr);
  /// Computes `size` before `launch`, which still has its first operands.
  Value emit(Expr size, gpu::LaunchFuncOp launch, DenseMap<Expr, Value> &known);
  /// Passes the sizes to `launch`, in place of its operands of type `index`.
  void passSizes(gpu::LaunchFuncOp launch);
  LogicalResult finish();

  gpu::GPUFuncOp kernel;
  ExprContext context;

private:
  IndexReader reader;
  llvm::MapVector<Expr, Value> sizes;
};

/// What a thread does, with `kTurns`.
struct Effort {
  double wideOps = 0, bytes = 0;
  /// Each op counts once here.
  int64_t numOps = 0;

  bool repays(double saved) const {
    return numOps <= kMaxTwinOps &&
           saved >= std::max(kMinSaved, kMinSavedPerByte * bytes);
  }
};
} // namespace

LogicalResult Distribution::run(const Target &target, Narrowing *narrowing) {
  Block &body = kernel.getBody().front();
  auto getSize = [&](Expr size) {
    Value &parameter = sizes[size];
    if (!parameter) {
      (void)kernel.insertArgument(kernel.getNumArguments(),
                                  IntegerType::get(kernel.getContext(), 64), {},
                                  kernel.getLoc());
      parameter = body.getArguments().back();
    }
    return parameter;
  };
  Block *tiles = body.splitBlock(body.begin());
  if (failed(Distributor(context, reader, body, getSize, narrowing, target)
                 .run(*tiles)))
    return failure();
  tiles->erase();
  return success();
}

Value Distribution::emit(Expr size, gpu::LaunchFuncOp launch,
                         DenseMap<Expr, Value> &known) {
  if (const Atom *atom = size.asAtom(); atom && atom->isVariable())
    return launch.getKernelOperand(
        cast<BlockArgument>(reader.getValue(*atom)).getArgNumber());
  if (Value value = known.lookup(size))
    return value;
  Value value = emitSize(
      size, launch.getLoc(),
      [&](Expr part) { return emit(part, launch, known); },
      [&] { return OpBuilder(launch); });
  return known[size] = value;
}

void Distribution::passSizes(gpu::LaunchFuncOp launch) {
  OpBuilder builder(launch);
  DenseMap<Expr, Value> known;
  auto operands =
      llvm::filter_to_vector(launch.getKernelOperands(),
                             [](Value v) { return !v.getType().isIndex(); });
  for (Expr size : sizes.keys())
    operands.push_back(
        toStorage(builder, launch.getLoc(), emit(size, launch, known)));
  launch.getKernelOperandsMutable().assign(operands);
}

LogicalResult Distribution::finish() {
  llvm::BitVector isSize;
  for (Type type : kernel.getArgumentTypes())
    isSize.push_back(type.isIndex());
  return kernel.eraseArguments(isSize);
}

static void addEffort(Block &block, double times, Effort &effort) {
  for (Operation &op : block) {
    ++effort.numOps;
    auto addAccess = [&](Value buffer, Value data) {
      if (isa<BlockArgument>(buffer))
        effort.bytes +=
            times * static_cast<double>(getStorageBytes(data.getType()));
    };
    if (auto load = dyn_cast<LoadOp>(op))
      addAccess(load.getBuffer(), load);
    else if (auto store = dyn_cast<StoreOp>(op))
      addAccess(store.getBuffer(), store.getValue());
    else if (op.getNumOperands() == 2 &&
             op.getOperand(0).getType().isInteger(64))
      effort.wideOps += times;
    for (Region &region : op.getRegions())
      for (Block &inner : region)
        addEffort(inner, isa<scf::ForOp>(op) ? times * kTurns : times / kTurns,
                  effort);
  }
}

static Effort countEffort(gpu::GPUFuncOp kernel) {
  Effort effort;
  addEffort(kernel.front(), 1, effort);
  return effort;
}

/// Launches `narrow` in place of `launch` where `margin` is not negative.
static void launchTwin(gpu::LaunchFuncOp launch, Distribution &narrow,
                       Expr margin) {
  DenseMap<Expr, Value> known;
  Value room = narrow.emit(margin, launch, known);
  ImplicitLocOpBuilder builder(launch.getLoc(), launch);
  Value fits =
      arith::CmpIOp::create(builder, arith::CmpIPredicate::sge, room,
                            arith::ConstantIndexOp::create(builder, 0));
  auto choice = scf::IfOp::create(builder, fits, /*withElseRegion=*/true);
  auto twin =
      cast<gpu::LaunchFuncOp>(choice.getThenBodyBuilder().clone(*launch));
  twin.setKernelAttr(SymbolRefAttr::get(launch.getKernelModuleName(),
                                        SymbolRefAttr::get(narrow.kernel)));
  narrow.passSizes(twin);
  launch->moveBefore(choice.elseYield());
}

static LogicalResult distribute(gpu::GPUFuncOp kernel,
                                ArrayRef<gpu::LaunchFuncOp> launches,
                                SymbolTable &symbols, const Target &target) {
  if (failed(checkKernel(kernel, launches, target)))
    return failure();
  // The plan asks the driver how many clusters of this very kernel fit.
  OwningOpRef<gpu::GPUFuncOp> copy;
  if (!launches.empty() &&
      llvm::none_of(
          launches,
          [](gpu::LaunchFuncOp launch) { return launch.hasClusterSize(); }) &&
      llvm::any_of(kernel.getArgumentTypes(), std::mem_fn(&Type::isIndex)))
    copy = kernel.clone();
  Distribution wide(kernel);
  if (failed(wide.run(target)))
    return failure();
  if (Effort effort = copy ? countEffort(kernel) : Effort();
      effort.repays(effort.wideOps)) {
    Distribution narrow(*copy);
    Narrowing narrowing;
    if (failed(narrow.run(target, &narrowing)))
      return failure();
    if (effort.repays(effort.wideOps - countEffort(*copy).wideOps)) {
      copy->setName((kernel.getName() + "_32").str());
      symbols.insert(copy.release(), kernel->getIterator());
      for (gpu::LaunchFuncOp launch : launches)
        launchTwin(launch, narrow, narrowing.getMargin(narrow.context));
      if (failed(narrow.finish()))
        return failure();
    }
  }
  for (gpu::LaunchFuncOp launch : launches)
    wide.passSizes(launch);
  return wide.finish();
}

static bool hasTiles(gpu::GPUFuncOp kernel) {
  auto find = [](Operation *op) { return WalkResult(failure(isTileOp(op))); };
  return kernel.walk(find).wasInterrupted();
}

namespace {
struct DistributePass : kir::impl::DistributePassBase<DistributePass> {
  using Base::Base;
  void runOnOperation() override {
    std::optional<Target> target = Target::get(arch);
    if (!target) {
      emitError(UnknownLoc::get(&getContext()), Target::describeUnknown(arch));
      return signalPassFailure();
    }
    SymbolTableCollection symbols;
    DenseMap<Operation *, SmallVector<gpu::LaunchFuncOp>> launches;
    getOperation().walk([&](gpu::LaunchFuncOp launch) {
      launches[symbols.lookupNearestSymbolFrom(launch, launch.getKernel())]
          .push_back(launch);
    });
    for (auto module : getOperation().getOps<gpu::GPUModuleOp>())
      for (auto kernel : module.getOps<gpu::GPUFuncOp>())
        if (hasTiles(kernel) &&
            failed(distribute(kernel, launches.lookup(kernel),
                              symbols.getSymbolTable(module), *target)))
          return signalPassFailure();
  }
};
} // namespace
