//===- Formation.cpp - The walk back from a kernel's results --------------===//

#include "Dialect/Fusion/Formation/KernelFormer.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::fusion;

// Where a kernel ends: it stays quick to compile, and its parameters fit.
static constexpr unsigned kMaxNodes = 1024, kMaxTensors = 96,
                          kMaxInstances = 16, kMaxFolds = 24,
                          kMaxIndexDepth = 3;

bool fusion::isStored(Value value) {
  auto constant = value.getDefiningOp<arith::ConstantOp>();
  return isa<RankedTensorType>(value.getType()) &&
         (isa<BlockArgument>(value) ||
          (constant && !isa<SplatElementsAttr>(constant.getValue())));
}

/// Whether `value` is in memory that nothing else will read, and that the
/// caller wants changed.
static bool isInPlace(Value value) {
  // The answer must not change as kernels take the place of the program's ops.
  auto isOwnUse = [](Operation *user) {
    return !isa<tensor::DimOp, KernelOp>(user) &&
           !isa<KernelOp>(user->getParentOp());
  };
  while (llvm::count_if(value.getUsers(), isOwnUse) == 1) {
    if (auto scatter = value.getDefiningOp<ScatterOp>())
      value = scatter.getDest();
    else if (auto update = value.getDefiningOp<UpdateSliceOp>())
      value = update.getDest();
    else if (auto empty = value.getDefiningOp<tensor::EmptyOp>())
      return empty->hasAttr(kInPlaceAttr);
    else
      return findResultInPlaceOn(value).has_value();
  }
  return false;
}

bool fusion::mayCollide(ScatterOp scatter) {
  for (auto [dim, size] : llvm::enumerate(getStaticShape(scatter.getUpdates())))
    if (size != 1 && !llvm::is_contained(scatter.getFollowed(), dim))
      return true;
  return false;
}

Value fusion::getUpdatedTensor(Operation *op) {
  if (auto update = dyn_cast<UpdateSliceOp>(op))
    return isInPlace(update.getDest()) ? update.getDest() : Value();
  auto scatter = dyn_cast<ScatterOp>(op);
  if (!scatter)
    return {};
  // With one update for each row, an element need only ask whether it is hit.
  return mayCollide(scatter) || isInPlace(scatter.getDest()) ? scatter.getDest()
                                                             : Value();
}

Demand Demand::at(ArrayRef<Expr> other, ArrayRef<Expr> conditions) const {
  Demand moved{SmallVector<Expr, 4>(other), mask};
  for (Expr raw : conditions)
    if (Expr condition = raw.asCondition();
        condition != 0 && !llvm::is_contained(moved.mask, condition))
      moved.mask.push_back(condition);
  return moved;
}

Ref KernelFormer::add(Node node) {
  ++numNodes;
  auto slot = static_cast<unsigned>(slots.size());
  if (node.isSink())
    sinks.push_back(slot);
  slots.push_back({std::move(node), {}});
  return {slot};
}

Ref KernelFormer::demand(Value value, const Demand &wanted) {
  Location loc = value.getLoc();
  Type type = getSignlessElementType(value.getType());
  bool isScalar = !isa<RankedTensorType>(value.getType());
  if (Expr size = value.getType().isIndex() ? sizes.getSize(value) : Expr())
    return index(loc, size, type);
  if (llvm::is_contained(sizes.getShape(value), context.getConstant(0)) ||
      llvm::is_contained(wanted.mask, context.getConstant(-1)))
    return zero(loc, type);
  Operation *op = value.getDefiningOp();
  if (!op && isScalar) {
    Node uniform(Node::Uniform, loc, type);
    uniform.source = value;
    return add(uniform);
  }
  auto slot = static_cast<unsigned>(slots.size());
  slots.emplace_back();
  // One element is in range whatever the mask says.
  Request request{slot, 0,
                  isScalar || wanted.index.empty() ? Demand() : wanted};
  if (isStored(value) || !isInside(op) || getUpdatedTensor(op)) {
    loads[value].push_back(request);
  } else {
    request.result = cast<OpResult>(value).getResultNumber();
    pending[op].push_back(request);
  }
  return {slot};
}

Demand KernelFormer::addAxes(Value value) {
  Demand all;
  for (Expr size : sizes.getShape(value))
    all.index.push_back(solver.addAxis(size));
  solver.addSpace(all.index, /*isResult=*/true);
  return all;
}

void KernelFormer::addStore(Value tensor, Ref value, const Demand &where,
                            Node store) {
  store.operands = {value};
  store.source = tensor;
  store.offset = context.linearize(where.index, sizes.getStrides(tensor));
  store.conditions = where.mask;
  add(std::move(store));
}

void KernelFormer::addResult(Value result) {
  current = result.getDefiningOp();
  if (getUpdatedTensor(current))
    return addUpdate(current);
  Shape shape = sizes.getShape(result);
  Expr zero = context.getConstant(0);
  Demand all;
  if (llvm::is_contained(shape, zero)) {
    // An empty tensor needs no axes, however long its others are.
    all = {SmallVector<Expr, 4>(shape.size(), zero), {zero - 1}};
    solver.addSpace({}, /*isResult=*/true);
  } else {
    std::optional<Demand> pieces = addPieceAxes(result);
    all = pieces ? *pieces : addAxes(result);
  }
  Node store(Node::Store, result.getLoc());
  addStore(result, demand(result, all), all, store);
}

/// Unifies the axes of the requests for `value` and brings them up to date.
/// Returns the demands that differ.
SmallVector<Demand> KernelFormer::settle(Value value,
                                         MutableArrayRef<Request> requests) {
  if (llvm::any_of(requests, [&](const Request &request) {
        return request.demand.index != requests.front().demand.index;
      })) {
    SmallVector<Expr> strides = context.getStrides(sizes.getShape(value)), seen;
    for (const Request &request : requests) {
      Expr offset = context.linearize(request.demand.index, strides);
      for (Expr other : seen)
        solver.unify(other, offset);
      if (seen.size() < kMaxInstances && llvm::none_of(seen, [&](Expr other) {
            return solver.resolve(other) == solver.resolve(offset);
          }))
        seen.push_back(offset);
    }
  }
  SmallVector<Demand> distinct;
  for (Request &request : requests) {
    auto &[index, mask] = request.demand;
    for (Expr &expr : llvm::concat<Expr>(index, mask))
      expr = solver.resolve(expr);
    if (!mask.empty())
      request.demand = Demand().at(index, mask);
    if (!llvm::is_contained(distinct, request.demand))
      distinct.push_back(request.demand);
  }
  return distinct;
}

void KernelFormer::answer(Value value, MutableArrayRef<Request> requests,
                          function_ref<Refs(const Demand &)> instantiate) {
  for (const Demand &wanted : settle(value, requests)) {
    Refs results = instantiate(wanted);
    for (const Request &request : requests)
      if (request.demand == wanted)
        slots[request.slot].alias = results[request.result];
  }
}

static bool isDeeperThan(Expr expr, unsigned depth) {
  for (const Term &term : expr.getTerms())
    for (const Atom *atom : term.atoms)
      if (!atom->isVariable() && !atom->expr.isUniform() &&
          (depth == 0 || isDeeperThan(atom->lhs, depth - 1)))
        return true;
  return false;
}

bool KernelFormer::shouldCut(Operation *op, ArrayRef<Request> requests) {
  auto isLeaf = [&](Value value) {
    Operation *source = value.getDefiningOp();
    return !source || source->getNumOperands() == 0 || !isInside(source) ||
           (value.getType().isIndex() && sizes.getSize(value));
  };
  // Storing a view of a stored tensor would save nothing.
  if (llvm::all_of(op->getOperands(), isLeaf) &&
      (op->getNumOperands() == 0 ||
       isa<BroadcastOp, tensor::SplatOp, IotaOp>(op)))
    return false;
  auto isDeep = [](Expr expr) { return isDeeperThan(expr, kMaxIndexDepth); };
  SmallVector<const Demand *> distinct;
  for (const Request &request : requests) {
    const Demand &wanted = request.demand;
    if (llvm::any_of(wanted.index, isDeep) ||
        wanted.mask.size() > 4 * kMaxInstances)
      return true;
    if (llvm::none_of(distinct, [&](const Demand *d) { return *d == wanted; }))
      distinct.push_back(&wanted);
  }
  // What is widened is better stored narrow, if it is not stored already.
  bool widens = isa<arith::ExtFOp, arith::ExtSIOp, arith::ExtUIOp>(op);
  return (distinct.size() > kMaxInstances && !widens) ||
         numNodes + distinct.size() * op->getNumOperands() + pending.size() >
             kMaxNodes ||
         loads.size() + pending.size() + sinks.size() > kMaxTensors;
}

Ref KernelFormer::load(Value tensor, const Demand &wanted) {
  Node node(Node::Load, tensor.getLoc(),
            getSignlessElementType(tensor.getType()));
  node.source = tensor;
  node.offset = context.linearize(wanted.index, sizes.getStrides(tensor));
  node.conditions = wanted.mask;
  // The offset lacks an axis of stride 0, which may still leave the tensor
  // empty.
  for (auto [size, stride] :
       llvm::zip(sizes.getShape(tensor), sizes.getStrides(tensor)))
    if (stride == 0)
      node.conditions.push_back(size - 1);
  return add(node);
}

Ref KernelFormer::resolve(Ref ref) const {
  while (!slots[ref.node].node)
    ref = slots[ref.node].alias;
  return ref;
}

/// Moves the nodes, inputs first, into a graph on the final axes.
std::optional<KernelGraph> KernelFormer::finish() {
  std::optional<AxisSolver::Axes> axes = solver.finish();
  if (!axes || axes->size() > KernelGraph::kMaxAxes)
    return std::nullopt;
  KernelGraph graph(sizes);
  DenseMap<const Atom *, Expr> renamed;
  for (const Atom *axis : *axes)
    renamed[axis] = graph.addAxis(axis->rhs);

  SmallVector<std::optional<unsigned>> ids(slots.size());
  std::function<Ref(Ref)> move = [&](Ref ref) -> Ref {
    ref = resolve(ref);
    if (ids[ref.node])
      return {*ids[ref.node], ref.result};
    Node node = std::move(*slots[ref.node].node);
    for (Ref &operand : node.operands)
      operand = move(operand);
    auto translate = [&](Expr expr) {
      return solver.resolve(expr).replace([&](const Atom &atom) {
        return atom.kind == Atom::Data ? context.getData(move({atom.tag}).node)
                                       : renamed.lookup(&atom);
      });
    };
    if (node.offset)
      node.offset = translate(node.offset);
    for (Expr &condition : node.conditions)
      condition = translate(condition);
    for (unsigned tag : std::exchange(node.over, {}))
      for (const Atom *axis : solver.expand(tag))
        node.over.push_back(renamed[axis].asAtom()->tag);
    ids[ref.node] = graph.add(std::move(node)).node;
    return {*ids[ref.node], ref.result};
  };
  for (unsigned sink : sinks)
    move({sink});
  return joinSortedAxes(std::move(graph));
}

Formation KernelFormer::run(ArrayRef<Value> results) {
  // Growing the vector copies every node in it.
  slots.reserve(128);
  for (Value result : results)
    addResult(result);
  while (!pending.empty() && formation.obstacle.empty()) {
    auto entry = pending.extract(pending.begin());
    Operation *op = entry.key();
    MutableArrayRef<Request> requests = entry.mapped();
    settle(op->getResult(0), requests);
    if (shouldCut(op, requests))
      formation.cuts.push_back(op);
    else
      answer(op->getResult(0), requests,
             [&](const Demand &wanted) { return instantiate(op, wanted); });
    if (numFolds > kMaxFolds)
      formation.obstacle = "the kernel would have too many reductions";
  }
  if (!formation.cuts.empty())
    formation.obstacle = "the kernel would be too large";
  if (!formation.obstacle.empty())
    return formation;

  for (auto &[tensor, requests] : loads)
    answer(tensor, requests, [&, tensor = tensor](const Demand &wanted) {
      return Refs{load(tensor, wanted)};
    });
  formation.graph = finish();
  if (!formation.graph)
    formation.obstacle = "their results have different axes";
  return std::move(formation);
}

Formation fusion::formKernel(SizeAnalysis &sizes, ArrayRef<Value> results,
                             function_ref<bool(Operation *)> isInside) {
  KernelFormer former(sizes, isInside);
  Formation formation = former.run(results);
  RaggedBroadcastOp guide = former.getRepeatingBroadcast();
  if (!guide || !formation.graph)
    return formation;
  KernelFormer byItems(sizes, isInside, guide);
  formation = byItems.run(results);
  if (!formation.graph || byItems.getRepeatingBroadcast()) {
    formation = {};
    formation.obstacle = "an item's reduction would be repeated for its rows";
  }
  return formation;
}
