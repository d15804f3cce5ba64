//===- Functions.cpp - GPU functions, and their launches ------------------===//

#include "Conversion/FusionToTiles/EntryLowering.h"
#include "Dialect/Fusion/Formation/Formation.h"
#include "Dialect/KernelIR/IR/Storage.h"
#include "Support/Key.h"

using namespace mlir;
using namespace mlir::fusion;
using namespace mlir::fusion::to_tiles;

KernelOp EntryLowering::findTail(KernelOp kernel) {
  auto next = dyn_cast_or_null<KernelOp>(kernel->getNextNode());
  return next && next.getTail() && !kernel.getTail() ? next : nullptr;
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
  case Request::Zeros:
    return allocateZeros(builder.getI64Type(), request.count);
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

/// Returns how many blocks to launch: none, if an axis of every sink is empty.
/// A dimension that fits one tile has no grid factor that would say so.
static Expr countLaunched(const KernelGraph &graph,
                          const Placement &placement) {
  Expr blocks = placement.getNumBlocks();
  BitSet axes = graph.getAllAxes();
  for (const Node &node : graph.getNodes())
    if (node.isSink() || node.kind == Node::Search)
      axes &= node.isSink() ? node.axes : 0;
  for (const Factor &factor : placement.getSchedule().outer)
    if (factor.binding == Binding::Grid && factor.size == Factor::kRest)
      axes &= ~placement.getAxes(bit(factor.dim));
  for (unsigned axis : getMembers(axes))
    if (Expr extent = graph.getExtents()[axis]; extent.getRange().lo < 1)
      blocks = blocks * min(extent, graph.getContext().getConstant(1));
  return blocks;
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
                 findTail(kernel) ? placement.getNumBlocks()
                                  : countLaunched(*graph, placement),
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
