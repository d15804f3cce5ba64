//===- FusionToTiles.cpp - Entries as host plans --------------------------===//

#include "Conversion/FusionToTiles/Control.h"
#include "Conversion/FusionToTiles/Faults.h"
#include "Conversion/FusionToTiles/Launch.h"
#include "Dialect/Fusion/Formation/Formation.h"
#include "Dialect/Fusion/IR/Pieces.h"
#include "Dialect/Fusion/Kernel/KernelPattern.h"
#include "Dialect/Fusion/Sizes/Entries.h"
#include "Dialect/KernelIR/IR/Storage.h"
#include "Support/Key.h"
#include "fusion/Conversion/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::fusion {
#define GEN_PASS_DEF_FUSIONTOTILESPASS
#include "fusion/Conversion/Passes.h.inc"
} // namespace mlir::fusion

using namespace mlir;
using namespace mlir::fusion;

namespace {
/// The symbols that all entries share.
struct Symbols {
  explicit Symbols(ModuleOp module)
      : host(module), kernels(createModule(module)) {}

  gpu::GPUModuleOp createModule(ModuleOp module) {
    OpBuilder builder(module.getContext());
    auto created =
        gpu::GPUModuleOp::create(builder, module.getLoc(), "kernels");
    host.insert(created, module.getBody()->begin());
    return created;
  }

  SymbolTable host, kernels;
};

/// A GPU function, and how to launch it for any kernel like the one that it was
/// written for.
struct Written {
  KernelPattern pattern;
  gpu::GPUFuncOp function;
  Launch::Requests requests;
  Expr numBlocks, residentClusters;
  StringAttr description;
};

class EntryLowering {
public:
  EntryLowering(func::FuncOp entry, SizeAnalysis &sizes, const Target &target,
                Symbols &symbols)
      : entry(entry), sizes(sizes), target(target), symbols(symbols),
        builder(entry), plan(createPlan()), faults(plan) {}

  /// Puts the plan before the entry, under the same name.
  LogicalResult run();

private:
  Value getHostValue(Value value);
  Value getIndex(Expr size) { return getHostValue(sizes.materialize(size)); }
  Value allocate(Location loc, Value like);
  Value createConstant(arith::ConstantOp constant);
  Value askDevice(Location loc);
  bool isAskedOfDevice(BlockArgument argument);
  func::FuncOp createPlan();
  void createTickets();
  LogicalResult lowerBlock(Block &block);
  LogicalResult lowerGuard(scf::IfOp guard);
  Value answer(const Request &request);
  LogicalResult mapResults(KernelOp kernel);
  FailureOr<KernelGraph> read(KernelOp kernel);
  gpu::GPUFuncOp createFunction(KernelOp kernel, const Schedule &schedule);
  LogicalResult lowerTail(KernelOp tail, const Placement &head, Launch &launch,
                          Block &body);
  FailureOr<Written> write(KernelOp kernel, const KernelPattern &pattern,
                           SmallVector<Value> &operands);
  std::optional<SmallVector<Value>> reuse(const Written &written,
                                          const KernelPattern &pattern);
  void emitLaunch(KernelOp kernel, const Written &written,
                  ArrayRef<Value> operands);
  LogicalResult lowerLaunch(KernelOp kernel);
  void lowerReturn(func::ReturnOp op);

  func::FuncOp entry;
  SizeAnalysis &sizes;
  const Target &target;
  Symbols &symbols;
  OpBuilder builder;
  IRMapping mapping;
  func::FuncOp plan;
  Faults faults;
  Value tickets;
  /// Sizes go ahead of this, where every guard's branches can use them.
  Operation *sizesEnd = nullptr;
  /// The same for the sizes that depend on the device, which is asked only
  /// about kernels that may run.
  DenseMap<Value, Operation *> lateEnds;
  /// The entry's values for those. A branch forgets the ones that it has added.
  SmallVector<Value> late;
  SmallVector<Operation *> markers;
  llvm::StringMap<Written> functions;
  unsigned numLaunches = 0, numTails = 0;
};
} // namespace

bool EntryLowering::isAskedOfDevice(BlockArgument argument) {
  return !!entry.getArgAttr(argument.getArgNumber(),
                            FusionDialect::kResidentClustersAttr);
}

/// The launch fills in which kernel this is about.
Value EntryLowering::askDevice(Location loc) {
  Value count = kir::ResidentClustersOp::create(
      builder, loc, SymbolRefAttr::get(builder.getContext(), "none"), 1);
  lateEnds[count] =
      markers.emplace_back(arith::ConstantIndexOp::create(builder, loc, 0));
  return count;
}

/// Sizes are copied when they are first needed, since lowering a kernel makes
/// more.
Value EntryLowering::getHostValue(Value value) {
  if (Value known = mapping.lookupOrNull(value))
    return known;
  Operation *op = value.getDefiningOp();
  if (!op) {
    mapping.map(late.emplace_back(value), askDevice(value.getLoc()));
    return mapping.lookup(value);
  }
  Operation *end = sizesEnd;
  for (Value operand : op->getOperands())
    end = lateEnds.lookup_or(getHostValue(operand), end);
  OpBuilder early(end);
  Location loc = op->getLoc();
  if (auto dim = dyn_cast<tensor::DimOp>(op)) {
    Expr size = sizes.getSize(value);
    mapping.map(value, isa<BlockArgument>(dim.getSource())
                           ? memref::DimOp::create(
                                 early, loc, mapping.lookup(dim.getSource()),
                                 mapping.lookup(dim.getIndex()))
                           : getIndex(size));
  } else if (auto stride = dyn_cast<StrideOp>(op)) {
    mapping.map(value, memref::ExtractStridedMetadataOp::create(
                           early, loc, mapping.lookup(stride.getSource()))
                           .getStrides()[stride.getDim()]);
  } else {
    early.clone(*op, mapping);
    if (end != sizesEnd)
      lateEnds[mapping.lookup(late.emplace_back(value))] = end;
  }
  return mapping.lookup(value);
}

Value EntryLowering::allocate(Location loc, Value like) {
  auto type = cast<MemRefType>(getHostType(like.getType()));
  SmallVector<Value> dynamic;
  for (auto [dim, size] : llvm::enumerate(sizes.getShape(like)))
    if (type.isDynamicDim(dim))
      dynamic.push_back(getIndex(size));
  return gpu::AllocOp::create(builder, loc, type, Type(), ValueRange(), dynamic,
                              ValueRange())
      .getMemref();
}

Value EntryLowering::createConstant(arith::ConstantOp constant) {
  auto type = cast<MemRefType>(getHostType(constant.getType()));
  auto elements = cast<DenseElementsAttr>(constant.getValue());
  if (elements.getElementType().isIndex())
    elements = elements.mapValues(type.getElementType(),
                                  [](const APInt &value) { return value; });
  OpBuilder detached(builder.getContext());
  auto global = memref::GlobalOp::create(
      detached, constant.getLoc(), "constant",
      detached.getStringAttr("private"), type, elements, true, nullptr);
  return memref::GetGlobalOp::create(
      builder, constant.getLoc(), type,
      symbols.host.insert(global, plan->getIterator()));
}

Value EntryLowering::answer(const Request &request) {
  switch (request.kind) {
  case Request::OfEntry:
    return getHostValue(request.value);
  case Request::FaultFlag:
    return faults.getFlag();
  case Request::FaultCode:
    return faults.getCode(request.message, request.place);
  case Request::Tickets:
    return tickets;
  case Request::TicketNumber:
    return arith::ConstantIntOp::create(builder, entry.getLoc(), numTails++,
                                        32);
  }
  llvm_unreachable("unknown request");
}

LogicalResult EntryLowering::mapResults(KernelOp kernel) {
  for (auto [result, output] :
       llvm::zip(kernel.getResults(), kernel.getOutputs())) {
    if (isStored(output) && !findResultInPlaceOn(output))
      return kernel.emitOpError("cannot overwrite a constant, or an argument "
                                "on which no result is in place");
    mapping.map(result, getHostValue(output));
  }
  return success();
}

FailureOr<KernelGraph> EntryLowering::read(KernelOp kernel) {
  if (!kernel.getSchedule())
    return kernel.emitOpError("has no schedule; run 'fusion-schedule' first");
  FailureOr<KernelGraph> graph = readScheduled(kernel, sizes, target);
  if (failed(graph))
    return failure();
  const Schedule &schedule = kernel.getScheduleAttr().getValue();
  BitSet split = 0;
  findLateSinks(*graph, Placement(*graph, schedule), split);
  if (split)
    return kernel.emitOpError(
        "folds over the grid; run 'fusion-split-folds' first");
  return graph;
}

/// Returns "_linear_gelu" for a kernel whose arithmetic has locations of those
/// names.
static std::string listOpNames(KernelOp kernel) {
  llvm::SetVector<StringRef> names;
  kernel.getBody()->walk([&](Operation *op) {
    if (auto named = op->getLoc()->findInstanceOf<NameLoc>();
        named && op->getNumOperands() && !op->hasTrait<OpTrait::IsTerminator>())
      names.insert(named.getName().strref().trim('_'));
  });
  std::string text;
  for (StringRef name : names)
    if (text.size() + name.size() < 64)
      text += "_" + name.str();
  return text;
}

gpu::GPUFuncOp EntryLowering::createFunction(KernelOp kernel,
                                             const Schedule &schedule) {
  std::string name = entry.getSymName().take_front(64).str();
  if (entry->hasAttr("fusion.descriptive_names"))
    name += listOpNames(kernel);
  // The name goes into PTX, so it keeps only what an identifier may hold.
  std::ranges::replace_if(name, [](char c) { return !llvm::isAlnum(c); }, '_');
  name = (name.empty() || !llvm::isAlpha(name[0]) ? "kernel" : "") + name +
         "_" + std::to_string(numLaunches++);
  OpBuilder detached(builder.getContext());
  auto function = gpu::GPUFuncOp::create(detached, kernel.getLoc(), name,
                                         detached.getFunctionType({}, {}));
  function->setAttr(gpu::GPUDialect::getKernelFuncAttrName(),
                    detached.getUnitAttr());
  function.setKnownBlockSizeAttr(detached.getDenseI32ArrayAttr(
      {static_cast<int32_t>(schedule.getNumThreads()), 1, 1}));
  symbols.kernels.insert(function);
  return function;
}

static void boundRegisters(Operation *function, KernelOp kernel) {
  if (std::optional<uint32_t> registers = kernel.getRegisters())
    kir::limitResidentBlocks(
        function,
        Target::countResidentBlocks(
            *registers, kernel.getScheduleAttr().getValue().getNumThreads()));
}

LogicalResult EntryLowering::lowerTail(KernelOp tail, const Placement &head,
                                       Launch &launch, Block &body) {
  FailureOr<KernelGraph> graph = read(tail);
  if (failed(graph))
    return failure();
  const Schedule &schedule = tail.getScheduleAttr().getValue();
  auto isCluster = [](const PlacedFactor &factor) {
    return factor.binding == Binding::Cluster && factor.size != 1;
  };
  Placement placement(*graph, schedule);
  if (placement.getNumBlocks() != 1 ||
      placement.getThread() != head.getThread() ||
      llvm::any_of(head.getFactors(), isCluster) ||
      head.getNumBlocks().getRange().lo < 1)
    return tail.emitOpError(
        "a tail must be one block of the size of the kernel before it, whose "
        "grid must never be empty and must have no clusters");
  Location loc = tail.getLoc();
  OpBuilder inside = OpBuilder::atBlockEnd(&body);
  Value all = launch.pass({Request::Tickets});
  Value isLast = kir::ArriveLastOp::create(
      inside, loc, all, launch.pass({Request::TicketNumber}));
  Block &branch =
      *scf::IfOp::create(inside, loc, TypeRange(), isLast, true, false)
           .thenBlock();
  writeTiles(*graph, schedule, launch, branch);
  boundRegisters(body.getParentOp(), tail);
  inside.setInsertionPointToEnd(&branch);
  scf::YieldOp::create(inside, loc);
  return success();
}

/// Returns the kernel that the last block of `kernel` is to run, if there is
/// one.
static KernelOp findTail(KernelOp kernel) {
  auto next = dyn_cast_or_null<KernelOp>(kernel->getNextNode());
  return next && next.getTail() && !kernel.getTail() ? next : nullptr;
}

FailureOr<Written> EntryLowering::write(KernelOp kernel,
                                        const KernelPattern &pattern,
                                        SmallVector<Value> &operands) {
  FailureOr<KernelGraph> graph = read(kernel);
  if (failed(graph))
    return failure();
  const Schedule &schedule = kernel.getScheduleAttr().getValue();
  gpu::GPUFuncOp function = createFunction(kernel, schedule);
  auto host = [&](const Request &request) { return answer(request); };
  Launch launch(function, sizes, host);
  Block &body = function.getBody().front();
  writeTiles(*graph, schedule, launch, body);
  boundRegisters(function, kernel);
  Placement placement(*graph, schedule);
  if (KernelOp tail = findTail(kernel);
      tail && failed(lowerTail(tail, placement, launch, body)))
    return failure();
  OpBuilder inside = OpBuilder::atBlockEnd(&body);
  gpu::ReturnOp::create(inside, kernel.getLoc());
  operands = launch.getOperands();
  // What a tail loads lies in the outputs of its head, which the pattern knows.
  Launch::Requests requests = launch.getRequests();
  for (Request &request : llvm::make_first_range(requests))
    if (request.value && request.value.getDefiningOp() == kernel)
      request.value =
          kernel.getOutputs()[cast<OpResult>(request.value).getResultNumber()];
  return Written{pattern,
                 function,
                 std::move(requests),
                 placement.getNumBlocks(),
                 graph->getResidentClusters(),
                 builder.getStringAttr(describeSchedule(*graph, schedule))};
}

/// Returns the operands with which `written` serves the kernel of `pattern`,
/// unless one parameter would have to hold two faults' codes.
std::optional<SmallVector<Value>>
EntryLowering::reuse(const Written &written, const KernelPattern &pattern) {
  IRMapping own;
  own.map(written.pattern.getTensors(), pattern.getTensors());
  ArrayRef<Location> places = written.pattern.getPlaces();
  SmallVector<Value> operands(
      gpu::GPUFuncOp(written.function).getNumArguments());
  // Only a code can fail, so a ticket is drawn last.
  for (bool isCode : {true, false})
    for (auto [request, number] : written.requests) {
      if (isCode != (request.kind == Request::FaultCode))
        continue;
      if (isCode)
        request.place =
            pattern.getPlaces()[llvm::find(places, Location(request.place)) -
                                places.begin()];
      request.value = own.lookupOrDefault(request.value);
      Value operand = answer(request);
      if (Value other = std::exchange(operands[number], operand);
          other && other != operand)
        return std::nullopt;
    }
  return operands;
}

void EntryLowering::emitLaunch(KernelOp kernel, const Written &written,
                               ArrayRef<Value> operands) {
  const Schedule &schedule = kernel.getScheduleAttr().getValue();
  ExprContext &context = sizes.getContext();
  Value one = getIndex(context.getConstant(1));
  auto getRow = [&](Expr size) {
    return gpu::KernelDim3{getIndex(size), one, one};
  };
  std::optional<gpu::KernelDim3> cluster;
  if (schedule.getClusterSize() > 1)
    cluster = getRow(context.getConstant(schedule.getClusterSize()));
  auto passed = llvm::map_to_vector(
      operands, [&](Value value) { return toParameter(builder, value); });
  gpu::KernelDim3 grid = getRow(written.numBlocks);
  auto call = gpu::LaunchFuncOp::create(
      builder, kernel.getLoc(), written.function, grid,
      getRow(context.getConstant(schedule.getNumThreads())), Value(), passed,
      Type(), ValueRange(), cluster);
  call->setAttr("fusion.schedule", written.description);
  if (Expr count = written.residentClusters) {
    auto query = getIndex(count).getDefiningOp<kir::ResidentClustersOp>();
    query.setKernelAttr(call.getKernel());
    query.setSize(schedule.getClusterSize());
  }
}

LogicalResult EntryLowering::lowerLaunch(KernelOp kernel) {
  SmallVector<Operation *, 2> kernels = {kernel};
  if (KernelOp tail = findTail(kernel))
    kernels.push_back(tail);
  for (Operation *each : kernels)
    if (failed(mapResults(cast<KernelOp>(each))))
      return failure();
  KernelPattern pattern(kernels, sizes);
  // Tensors that share a buffer share a parameter.
  std::string key = pattern.getKey().str();
  DenseMap<Value, unsigned> buffers;
  for (Value tensor : pattern.getTensors())
    addToKey(key, buffers.try_emplace(getHostValue(tensor), buffers.size())
                      .first->second);

  if (auto known = functions.find(key); known != functions.end())
    if (std::optional<SmallVector<Value>> operands =
            reuse(known->second, pattern)) {
      ++numLaunches;
      emitLaunch(kernel, known->second, *operands);
      return success();
    }
  SmallVector<Value> operands;
  FailureOr<Written> written = write(kernel, pattern, operands);
  if (failed(written))
    return failure();
  emitLaunch(kernel, *written, operands);
  functions.insert_or_assign(key, std::move(*written));
  return success();
}

/// Both branches write the same outputs, so the guard need yield nothing.
LogicalResult EntryLowering::lowerGuard(scf::IfOp guard) {
  auto lowered = scf::IfOp::create(builder, guard.getLoc(),
                                   getHostValue(guard.getCondition()), true);
  for (auto [from, to] :
       llvm::zip(guard->getRegions(), lowered->getRegions())) {
    OpBuilder::InsertionGuard restore(builder);
    builder.setInsertionPointToStart(&to.front());
    size_t numLate = late.size();
    if (!from.empty() && failed(lowerBlock(from.front())))
      return failure();
    while (late.size() > numLate)
      mapping.erase(late.pop_back_val());
  }
  for (auto [position, result] : llvm::enumerate(guard.getResults())) {
    Value buffer = getHostValue(guard.thenYield().getOperand(position));
    if (buffer != getHostValue(guard.elseYield().getOperand(position)))
      return guard.emitOpError(
          "must yield results of the same outputs from both branches");
    mapping.map(result, buffer);
  }
  return success();
}

void EntryLowering::lowerReturn(func::ReturnOp op) {
  Location loc = op.getLoc();
  auto copy = [&](Value from, Value to) {
    gpu::MemcpyOp::create(builder, loc, Type(), ValueRange(), to, from);
    return to;
  };
  auto getHome = [&](unsigned position) -> Value {
    auto home = entry.getResultAttrOfType<IntegerAttr>(
        position, FusionDialect::kInPlaceAttr);
    return home ? mapping.lookup(
                      Value(entry.getArgument(home.getValue().getZExtValue())))
                : Value();
  };
  // First every result gets memory that no other copy will overwrite.
  SmallVector<Value> results;
  DenseSet<Value> taken;
  for (auto [position, value] : llvm::enumerate(op.getOperands())) {
    Value buffer = getHostValue(value), home = getHome(position);
    bool isSafe = buffer == home || (buffer.getDefiningOp<gpu::AllocOp>() &&
                                     (home || taken.insert(buffer).second));
    results.push_back(isSafe ? buffer : copy(buffer, allocate(loc, value)));
  }
  for (auto [position, result] : llvm::enumerate(results))
    if (Value home = getHome(position); home && home != result)
      result = copy(result, home);
  func::ReturnOp::create(builder, loc, results);
}

LogicalResult EntryLowering::lowerBlock(Block &block) {
  // Sizes that lowering adds are copied on demand, so go by what is here now.
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block))) {
    bool isTensor =
        op->getNumResults() > 0 && isa<TensorType>(op->getResult(0).getType());
    if (auto kernel = dyn_cast<KernelOp>(op)) {
      auto head = dyn_cast_or_null<KernelOp>(op->getPrevNode());
      if ((!head || !findTail(head)) && failed(lowerLaunch(kernel)))
        return failure();
    } else if (auto guard = dyn_cast<scf::IfOp>(op)) {
      if (failed(lowerGuard(guard)))
        return failure();
    } else if (auto check = dyn_cast<cf::AssertOp>(op)) {
      cf::AssertOp::create(builder, op->getLoc(), getHostValue(check.getArg()),
                           check.getMsg());
    } else if (auto done = dyn_cast<func::ReturnOp>(op)) {
      lowerReturn(done);
    } else if (isa<tensor::EmptyOp>(op)) {
      mapping.map(op->getResult(0), allocate(op->getLoc(), op->getResult(0)));
    } else if (auto constant = dyn_cast<arith::ConstantOp>(op);
               constant && isTensor) {
      mapping.map(constant.getResult(), createConstant(constant));
    } else if (isTensor) {
      return op->emitOpError("is not in a kernel; run 'fusion-segment' first");
    }
  }
  return success();
}

func::FuncOp EntryLowering::createPlan() {
  func::FuncOp created = createPlanLike(builder, entry);
  llvm::BitVector asked;
  for (BlockArgument argument : entry.getArguments())
    asked.push_back(isAskedOfDevice(argument));
  for (auto [argument, copy] :
       llvm::zip(entry.getArguments(), created.getArguments()))
    if (!isAskedOfDevice(argument))
      mapping.map(argument, copy);
  (void)created.eraseArguments(asked);
  return created;
}

/// One fill clears the tickets of all the entry's tails.
void EntryLowering::createTickets() {
  int64_t count = llvm::count_if(
      getKernels(entry), [](KernelOp kernel) { return kernel.getTail(); });
  if (count == 0)
    return;
  Location loc = entry.getLoc();
  tickets = gpu::AllocOp::create(
                builder, loc, MemRefType::get({count}, builder.getI32Type()),
                Type(), ValueRange(), ValueRange(), ValueRange())
                .getMemref();
  gpu::MemsetOp::create(builder, loc, Type(), ValueRange(), tickets,
                        arith::ConstantIntOp::create(builder, loc, 0, 32));
}

LogicalResult EntryLowering::run() {
  createTickets();
  sizesEnd = markers.emplace_back(
      arith::ConstantIndexOp::create(builder, entry.getLoc(), 0));
  LogicalResult result = lowerBlock(entry.front());
  for (Operation *marker : markers)
    marker->erase();
  faults.finish();
  return result;
}

namespace {
struct FusionToTilesPass
    : fusion::impl::FusionToTilesPassBase<FusionToTilesPass> {
  using Base::Base;
  void runOnOperation() override {
    ModuleOp module = getOperation();
    auto entries = llvm::to_vector(module.getOps<func::FuncOp>());
    Symbols symbols(module);
    module->setAttr(gpu::GPUDialect::getContainerModuleAttrName(),
                    UnitAttr::get(&getContext()));
    if (failed(forEachEntry(
            module, arch,
            [&](func::FuncOp entry, SizeAnalysis &sizes, const Target &target) {
              return EntryLowering(entry, sizes, target, symbols).run();
            })))
      return signalPassFailure();
    for (func::FuncOp entry : entries)
      if (isControl(entry) && failed(lowerControl(entry, symbols.host)))
        return signalPassFailure();
    for (func::FuncOp entry : entries)
      entry.erase();
  }
};
} // namespace
