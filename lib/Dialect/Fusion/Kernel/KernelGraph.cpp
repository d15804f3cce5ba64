//===- KernelGraph.cpp - Building, querying and rewriting kernel graphs ---===//

#include "Dialect/Fusion/Kernel/KernelGraph.h"

#include "Support/TensorCores.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace mlir::fusion;

BitSet fusion::toSet(ArrayRef<unsigned> members) {
  BitSet set = 0;
  for (unsigned member : members)
    set |= bit(member);
  return set;
}

SmallVector<unsigned> fusion::getMembers(BitSet set) {
  SmallVector<unsigned> members;
  for (; set; set &= set - 1)
    members.push_back(llvm::countr_zero(set));
  return members;
}

BitSet fusion::getLoopedAxes(const Schedule &schedule) {
  BitSet axes = 0;
  for (const Factor &factor : schedule.outer)
    if (factor.binding == Binding::Serial)
      axes |= toSet(schedule.dims[factor.dim].axes);
  return axes;
}

int64_t fusion::getByteWidth(Type type) {
  // A cast to a class is far cheaper than one to an interface.
  if (auto tensor = dyn_cast<RankedTensorType>(type))
    type = tensor.getElementType();
  else
    type = getElementTypeOrSelf(type);
  return type.isIndex() ? 8 : llvm::divideCeil(type.getIntOrFloatBitWidth(), 8);
}

Node Node::constant(Location loc, TypedAttr value) {
  return compute<arith::ConstantOp>(
      loc, value.getType(), {},
      DictionaryAttr::get(loc.getContext(), NamedAttribute("value", value)));
}

Node Node::compute(Operation *op, ArrayRef<Ref> operands) {
  Node node(Compute, op->getLoc(), {}, operands);
  for (Type type : op->getResultTypes())
    node.types.push_back(getSignlessElementType(type));
  node.name = op->getName();
  node.properties = op->getPropertiesAsAttribute();
  return node;
}

TypedAttr Node::getConstant() const {
  return is<arith::ConstantOp>()
             ? cast<DictionaryAttr>(properties).getAs<TypedAttr>("value")
             : nullptr;
}

Operation *Node::build(OpBuilder &builder, ValueRange values) const {
  OperationState state(loc, name.value(), values, types);
  state.propertiesAttr = properties;
  return builder.create(state);
}

SmallVector<Expr> Node::getExprs() const {
  SmallVector<Expr> exprs(conditions.begin(), conditions.end());
  if (offset)
    exprs.push_back(offset);
  return exprs;
}

void Node::replace(function_ref<Expr(const Atom &)> replacement) {
  if (offset)
    offset = offset.replace(replacement);
  for (Expr &condition : conditions)
    condition = condition.replace(replacement);
}

void Node::replaceInputs(function_ref<Ref(Ref)> replacement) {
  for (Ref &operand : operands)
    operand = replacement(operand);
  if (decay)
    decay = replacement(*decay);
  replace([&](const Atom &variable) {
    return variable.kind == Atom::Data ? variable.expr.getContext().getData(
                                             replacement({variable.tag}).node)
                                       : Expr();
  });
}

SmallVector<unsigned> Node::getInputs() const {
  SmallVector<unsigned> inputs;
  for (Ref operand : operands)
    inputs.push_back(operand.node);
  if (decay)
    inputs.push_back(decay->node);
  for (Expr expr : getExprs())
    for (const Atom *variable : expr.getVariables())
      if (variable->kind == Atom::Data)
        inputs.push_back(variable->tag);
  return inputs;
}

bool fusion::areInterleaved(const Node &a, const Node &b) {
  return a.isPlainLoad() && b.isPlainLoad() && a.source == b.source &&
         a.offset.getTerms() == b.offset.getTerms() &&
         a.conditions == b.conditions &&
         std::abs(a.offset.getConstant() - b.offset.getConstant()) <
             16 / getByteWidth(a.types[0]);
}

SmallVector<BitSet> KernelGraph::findPasses(BitSet looped) const {
  auto endsPass = [&](const Node &node) {
    return node.isReduction() && toSet(node.over) & looped;
  };
  BitSet repeated = 0;
  for (const Node &node : llvm::make_filter_range(nodes, endsPass))
    repeated |= toSet(node.over) & looped;
  SmallVector<unsigned> depths(nodes.size());
  for (auto [id, node] : llvm::enumerate(nodes))
    for (unsigned input : node.getInputs())
      depths[id] = std::max(depths[id], depths[input] + endsPass(nodes[input]));
  // A pass is known by its depth, and by the pass that it lies in.
  std::map<std::pair<unsigned, unsigned>, unsigned> numbers;
  auto getPass = [&](unsigned depth, unsigned outer) {
    return bit(
        numbers
            .try_emplace({depth, outer}, std::min<size_t>(numbers.size(), 63))
            .first->second);
  };
  SmallVector<BitSet> passes(nodes.size());
  for (size_t id = nodes.size(); id-- > 0;) {
    if (endsPass(nodes[id]) && nodes[id].axes & repeated) {
      for (unsigned outer : getMembers(std::exchange(passes[id], 0)))
        passes[id] |= getPass(depths[id], outer);
    } else if (nodes[id].isSink() || endsPass(nodes[id])) {
      passes[id] = getPass(depths[id], ~0U);
    }
    for (unsigned input : nodes[id].getInputs())
      passes[input] |= passes[id];
  }
  return passes;
}

Expr KernelGraph::getExtent(BitSet axes) const {
  Expr product = getContext().getConstant(1);
  for (unsigned axis : getMembers(axes))
    product = product * extents[axis];
  return product;
}

BitSet KernelGraph::getAxes(Expr expr) const {
  BitSet axes = 0;
  for (const Atom *variable : expr.getVariables()) {
    if (variable->kind == Atom::Counter)
      axes |= bit(variable->tag);
    else if (variable->kind == Atom::Data)
      axes |= nodes[variable->tag].axes;
  }
  return axes;
}

double KernelGraph::getFloat(Ref value) const {
  const Node &node = nodes[value.node];
  if (node.is<arith::ExtFOp>())
    return getFloat(node.operands[0]);
  // The values of masks are the same in every type that has them.
  if (node.is<arith::TruncFOp>() && getByteWidth(node.types[0]) > 1)
    if (double wide = getFloat(node.operands[0]); wide == 0 || std::isinf(wide))
      return wide;
  auto constant = dyn_cast_or_null<FloatAttr>(node.getConstant());
  return constant ? constant.getValueAsDouble() : NAN;
}

bool KernelGraph::isAboveMinusInfinity(Ref value) const {
  const Node &node = nodes[value.node];
  auto isFinite = [&](Ref operand) { return std::isfinite(getFloat(operand)); };
  if (node.is<arith::MinimumFOp>())
    return isFinite(node.operands[1]) && isAboveMinusInfinity(node.operands[0]);
  return node.is<arith::MaximumFOp>() && llvm::any_of(node.operands, isFinite);
}

std::optional<unsigned> KernelGraph::findLimit(const Node &node,
                                               unsigned axis) const {
  for (Expr condition : node.conditions)
    if (condition.getConstant() == -1 && condition.getTerms().size() == 2)
      if (const Atom *count = (condition + getAxis(axis) + 1).asAtom();
          count && count->kind == Atom::Data &&
          !(nodes[count->tag].axes & bit(axis)))
        return count->tag;
  return std::nullopt;
}

std::optional<std::array<Ref, 2>>
KernelGraph::findTensorTerms(const Node &dot) const {
  Type sum = dot.types[0];
  if (!dot.isDot || (isa<FloatType>(sum) && !sizes->mayContract()))
    return std::nullopt;
  auto narrow = [&](Ref operand) {
    const Node &node = nodes[operand.node];
    return getType(operand) == sum &&
                   (node.is<arith::ExtFOp>() || node.is<arith::ExtSIOp>())
               ? node.operands[0]
               : operand;
  };
  for (auto terms :
       {std::array{narrow(dot.operands[0]), narrow(dot.operands[1])},
        std::array{dot.operands[0], dot.operands[1]}})
    if (Type term = getType(terms[0]); term == getType(terms[1]) &&
                                       isTensorTerm(term, sum) &&
                                       (!term.isF32() || sizes->allowsTF32()))
      return terms;
  return std::nullopt;
}

bool KernelGraph::canRunAhead(const Node &load,
                              const Schedule &schedule) const {
  return load.kind == Node::Load && !load.kept && !load.slab && !load.folds &&
         load.axes & getLoopedAxes(schedule);
}

unsigned KernelGraph::getStages() const {
  unsigned most = 1;
  for (const Node &node : nodes)
    most = std::max(most, node.stages);
  return most;
}

KernelGraph KernelGraph::withStages(unsigned stages) const {
  KernelGraph staged = *this;
  for (Node &node : staged.nodes)
    node.stages = node.stages > 1 ? stages : 1;
  return staged;
}

SmallVector<Value> KernelGraph::getOutputs() const {
  SetVector<Value> outputs;
  for (const Node &node : nodes)
    if (node.kind == Node::Store)
      outputs.insert(node.source);
  return SmallVector<Value>(outputs.getArrayRef());
}

Expr KernelGraph::addAxis(Expr extent) {
  extents.push_back(extent);
  return getAxis(extents.size() - 1);
}

/// Drops conditions that always hold and those that others imply.
static void simplifyConditions(SmallVectorImpl<Expr> &conditions) {
  SmallVector<Expr, 2> kept;
  for (Expr raw : conditions) {
    Expr condition = raw.joinDigits().asCondition();
    Expr *twin = llvm::find_if(kept, [&](Expr other) {
      return other.getTerms() == condition.getTerms();
    });
    if (twin != kept.end())
      *twin = twin->getConstant() < condition.getConstant() ? *twin : condition;
    else if (condition != 0)
      kept.push_back(condition);
  }
  conditions = std::move(kept);
}

/// An ordered fold may start from any value, but adding -0 changes no float.
static bool ignoresIdentity(const Node &fold, TypedAttr identity) {
  if (!fold.ordered)
    return true;
  Block *body = fold.combiner.body;
  auto zero = dyn_cast<FloatAttr>(identity);
  return body && zero && zero.getValue().isNegZero() &&
         isa<arith::AddFOp>(body->front()) &&
         llvm::equal(body->front().getOperands(), body->getArguments()) &&
         llvm::equal(body->back().getOperands(), body->front().getResults());
}

/// Masks a reduction whose inputs are padded with its identity past a limit.
void KernelGraph::absorbPadding(Node &fold) const {
  if (fold.keepsAxes() || fold.isDot || fold.stage != FoldStage::Whole ||
      fold.over.size() != 1)
    return;
  const Node *mask = nullptr;
  for (auto [position, operand] : llvm::enumerate(fold.operands)) {
    const Node &select = nodes[operand.node];
    if (!select.is<arith::SelectOp>())
      return;
    const Node &condition = nodes[select.operands[0].node];
    const Node &padding = nodes[select.operands[2].node];
    TypedAttr identity = fold.combiner.getIdentity(position, select.types[0]);
    if ((mask && mask != &condition) || condition.kind != Node::Within ||
        !findLimit(condition, fold.over[0]) ||
        !ignoresIdentity(fold, identity) || !padding.is<arith::ConstantOp>() ||
        padding.properties != Node::constant(fold.loc, identity).properties)
      return;
    mask = &condition;
  }
  fold.conditions.append(mask->conditions);
  for (Ref &operand : fold.operands)
    operand = nodes[operand.node].operands[1];
}

/// Returns the mask that `node` is, if it asks whether a position equals an i64
/// that does not vary with it, as a one-hot encoding does. A thread's tests
/// then share their 64-bit work.
static std::optional<Node> findMask(KernelGraph &graph, const Node &node) {
  if (!node.is<arith::CmpIOp>() ||
      !graph.getType(node.operands[0]).isInteger(64) ||
      cast<DictionaryAttr>(node.properties).get("predicate") !=
          arith::CmpIPredicateAttr::get(node.loc.getContext(),
                                        arith::CmpIPredicate::eq))
    return std::nullopt;
  for (unsigned side : {0, 1}) {
    const Node &converted = graph[node.operands[side].node];
    Ref other = node.operands[1 - side];
    if (!converted.is<arith::IndexCastOp>() ||
        graph[converted.operands[0].node].kind != Node::Index ||
        !converted.axes || converted.axes & graph[other.node].axes)
      continue;
    Expr position = graph[converted.operands[0].node].offset;
    Ref target = graph.add(Node::compute<arith::IndexCastOp>(
        node.loc, IndexType::get(node.loc.getContext()), other));
    Expr difference = position - graph.getContext().getData(target.node);
    Node mask(Node::Within, node.loc, node.types);
    mask.conditions = {difference, difference * -1};
    return mask;
  }
  return std::nullopt;
}

Ref KernelGraph::add(Node node) {
  if (std::optional<Node> mask = findMask(*this, node))
    node = std::move(*mask);
  if (node.kind == Node::Fold)
    absorbPadding(node);
  simplifyConditions(node.conditions);
  if (node.offset)
    node.offset = node.offset.joinDigits();
  if (node.kind == Node::Within && node.conditions.empty())
    return add(
        Node::constant(node.loc, BoolAttr::get(node.loc.getContext(), true)));

  auto id = static_cast<unsigned>(nodes.size());
  if ((node.kind != Node::Fold || node.isSort) && !node.isSink()) {
    auto getKey = [](const Node &n) {
      return std::tie(n.kind, n.types, n.operands, n.name, n.properties,
                      n.source, n.offset, n.rows, n.conditions, n.over,
                      n.layout, n.slab, n.kept, n.ahead, n.stages);
    };
    llvm::hash_code hash = llvm::hash_combine(node.kind, node.properties,
                                              node.source, node.offset);
    for (unsigned input : node.getInputs())
      hash = llvm::hash_combine(hash, input);
    for (auto [it, end] = valuesByHash.equal_range(hash); it != end; ++it)
      if (getKey(nodes[it->second]) == getKey(node))
        return {it->second};
    valuesByHash.emplace(hash, id);
  }

  node.axes = node.parts = node.folds = 0;
  for (Expr expr : node.getExprs())
    node.axes |= getAxes(expr);
  BitSet inTile = node.axes;
  for (unsigned position : node.getInputs()) {
    const Node &input = nodes[position];
    node.axes |= input.axes;
    inTile |= input.getTileAxes();
    node.parts |= input.parts;
    node.folds |= input.folds;
    if (input.kind == Node::Fold)
      node.folds |= bit(input.foldNumber);
  }
  BitSet over = toSet(node.over);
  if (node.kind == Node::Part || node.partial)
    node.parts |= over;
  if (node.stage == FoldStage::Blocks)
    node.parts &= ~over;
  node.axes = node.keepsAxes() ? node.axes | over : node.axes & ~over;
  node.turnAxes = node.axes & ~(node.isSoFar ? inTile & ~over : inTile | over);
  if (node.kind == Node::Fold) {
    assert(folds.size() < kMaxFolds && "callers keep to the limit");
    node.foldNumber = folds.size();
    folds.push_back(id);
  }
  nodes.push_back(std::move(node));
  return {id};
}

Ref KernelGraph::addMask(Location loc, ArrayRef<Expr> conditions) {
  Node mask(Node::Within, loc, IntegerType::get(loc.getContext(), 1));
  mask.conditions.assign(conditions);
  return add(std::move(mask));
}

Ref KernelGraph::moveTo(Ref value, unsigned layout) {
  llvm::BitVector moved(nodes.size());
  moved[value.node] = layout != 0;
  for (int id = moved.find_last(); id >= 0; id = moved.find_prev(id)) {
    const Node &node = nodes[id];
    moved[id] = node.axes && node.kind != Node::Fold && node.layout == 0 &&
                !node.kept && !node.slab;
    if (moved[id])
      for (unsigned input : node.getInputs())
        moved.set(input);
  }
  DenseMap<unsigned, unsigned> copies;
  auto getCopy = [&](Ref ref) {
    return Ref{copies.lookup_or(ref.node, ref.node), ref.result};
  };
  for (unsigned id : moved.set_bits()) {
    Node node = nodes[id];
    node.layout = layout;
    node.replaceInputs(getCopy);
    copies[id] = add(std::move(node)).node;
  }
  return getCopy(value);
}

SmallVector<unsigned> KernelGraph::countUses() const {
  SmallVector<unsigned> uses(nodes.size());
  for (const Node &node : nodes)
    for (unsigned input : node.getInputs())
      ++uses[input];
  return uses;
}

llvm::BitVector KernelGraph::findNeeded(ArrayRef<unsigned> roots) const {
  llvm::BitVector needed(nodes.size());
  for (unsigned root : roots)
    needed.set(root);
  for (int id = needed.find_last(); id >= 0; id = needed.find_prev(id))
    for (unsigned input : nodes[id].getInputs())
      needed.set(input);
  return needed;
}

SmallVector<Ref, 1> KernelGraph::keep(KernelGraph &graph, unsigned, Node node) {
  size_t numResults = node.types.size();
  unsigned id = graph.add(std::move(node)).node;
  SmallVector<Ref, 1> results;
  for (unsigned result = 0; result < numResults; ++result)
    results.push_back({id, result});
  return results;
}

void KernelGraph::copyInto(KernelGraph &target, const llvm::BitVector &chosen,
                           function_ref<Expr(const Atom &)> substitute,
                           Rewrite rewrite) const {
  std::vector<SmallVector<Ref, 1>> copies(nodes.size());
  auto translate = [&](const Atom &variable) {
    if (variable.kind != Atom::Data)
      return substitute(variable);
    return getContext().getData(copies[variable.tag].front().node);
  };
  for (unsigned id : chosen.set_bits()) {
    Node node = nodes[id];
    // A rewrite that replaces a node outright need not choose its inputs.
    if (llvm::all_of(node.getInputs(),
                     [&](unsigned in) { return chosen[in]; })) {
      for (Ref &operand : node.operands)
        operand = copies[operand.node][operand.result];
      if (node.decay)
        node.decay = copies[node.decay->node][node.decay->result];
      node.replace(translate);
      for (unsigned &axis : node.over)
        if (Expr renamed = substitute(*getAxis(axis).asAtom()))
          axis = renamed.asAtom()->tag;
    }
    copies[id] = rewrite(target, id, std::move(node));
  }
}

KernelGraph KernelGraph::transform(Rewrite rewrite) const {
  auto unchanged = [](const Atom &) { return Expr(); };
  KernelGraph rewritten(*sizes), pruned(*sizes);
  rewritten.extents = pruned.extents = extents;
  pruned.residentClusters = residentClusters;
  copyInto(rewritten, llvm::BitVector(nodes.size(), true), unchanged, rewrite);
  SmallVector<unsigned> sinks;
  for (auto [id, node] : llvm::enumerate(rewritten.nodes))
    if (node.isSink())
      sinks.push_back(id);
  rewritten.copyInto(pruned, rewritten.findNeeded(sinks), unchanged, keep);
  return pruned;
}

KernelGraph KernelGraph::substitute(const DenseMap<unsigned, Ref> &replacements,
                                    unsigned firstNew) const {
  KernelGraph result(*sizes);
  result.extents = extents;
  result.residentClusters = residentClusters;
  SmallVector<std::optional<unsigned>> ids(nodes.size());
  std::function<Ref(Ref)> move = [&](Ref ref) -> Ref {
    if (auto other = replacements.find(ref.node); other != replacements.end()) {
      // New nodes keep their order, which a tuning file's fingerprint reflects.
      llvm::BitVector cone(nodes.size());
      cone.set(other->second.node);
      for (int id = cone.find_last(); std::cmp_greater_equal(id, firstNew);
           id = cone.find_prev(id))
        for (unsigned input : nodes[id].getInputs())
          cone.set(input);
      for (unsigned id : cone.reset(0, firstNew).set_bits())
        move({id});
      return move(other->second);
    }
    if (!ids[ref.node]) {
      Node node = nodes[ref.node];
      node.replaceInputs(move);
      ids[ref.node] = result.add(std::move(node)).node;
    }
    return {ids[ref.node].value(), ref.result};
  };
  for (unsigned id = 0; id < firstNew; ++id)
    move({id});
  return result.transform(keep);
}

static Node makeProduct(const Node &dot, Type type) {
  OpBuilder builder(dot.loc.getContext());
  Block scratch;
  Value operand = scratch.addArgument(type, dot.loc);
  builder.setInsertionPointToEnd(&scratch);
  Combiner{CombinerKind::Mul, nullptr, {}}.build(builder, dot.loc, operand,
                                                 operand);
  return Node::compute(&scratch.back(), dot.operands);
}

Ref KernelGraph::convert(Ref value, Type type, bool isUnsigned) {
  if (getType(value) == type)
    return value;
  Location loc = nodes[value.node].loc;
  Block scratch;
  OpBuilder builder(loc.getContext());
  builder.setInsertionPointToEnd(&scratch);
  convertScalarToDtype(builder, loc, scratch.addArgument(getType(value), loc),
                       type, isUnsigned);
  return add(Node::compute(&scratch.back(), value));
}

KernelGraph KernelGraph::getPlain() const {
  return transform([](KernelGraph &plain, unsigned id, Node node) {
    node.makePlain();
    if (std::exchange(node.isDot, false)) {
      Ref product =
          plain.add(makeProduct(node, plain.getType(node.operands[0])));
      node.operands = {plain.convert(product, node.types[0])};
    }
    return keep(plain, id, node);
  });
}
