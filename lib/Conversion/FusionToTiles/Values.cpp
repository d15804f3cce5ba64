//===- Values.cpp - Values, in the layouts where they are needed ----------===//

#include "Conversion/FusionToTiles/TileWriter.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/ADT/SetOperations.h"

using namespace mlir;
using namespace mlir::fusion;

BitSet TileWriter::getOwnFactors(const Node &node) const {
  return placement.getFactorsOf(placement.getDecidingDims(node.axes));
}

/// Returns the dimensions that have any of `varying` in the first layout.
static BitSet getTiledDims(const Schedule &schedule, BitSet varying) {
  BitSet dims = 0;
  for (unsigned number : getMembers(varying >> schedule.outer.size()))
    dims |= bit(schedule.layouts[0][number].dim);
  return dims;
}

Type TileWriter::getType(Type element, BitSet varying, unsigned layout) const {
  if (layout != 0)
    varying = placement.getFactorsOf(getTiledDims(schedule, varying), layout);
  Factors kept;
  for (auto [number, factor] : llvm::enumerate(schedule.layouts[layout])) {
    if (varying & bit(schedule.outer.size() + number))
      kept.push_back(factor);
    else if (factor.isThreads())
      kept.push_back({factor.binding, Factor::kReplicas, factor.size});
  }
  return kir::getTileType(element, kept, schedule.dims.size());
}

const Tiles &TileWriter::get(unsigned id) {
  std::map<unsigned, Tiles> &values = levels[getDepth(id)].values;
  if (auto found = values.find(id); found != values.end())
    return found->second;
  Tiles tiles = graph[id].kept && facts[id].factors & loops ? evaluateKept(id)
                                                            : evaluate(id);
  return values[id] = std::move(tiles);
}

/// Returns the layout that a tile in shared memory should follow. Threads read
/// each element of a dot's operand many times, so that comes first. Tensor
/// cores read a tile whichever way it runs.
unsigned TileWriter::chooseFollowed(unsigned id, unsigned from,
                                    unsigned to) const {
  if (facts[id].dotLayouts & bit(to))
    return to;
  return from == 0 && !(facts[id].termLayouts & bit(to)) ? to : from;
}

Value TileWriter::get(Ref ref, unsigned layout) {
  const Facts &fact = facts[ref.node];
  return convert(get(ref.node)[ref.result], fact.factors, fact.home, layout,
                 chooseFollowed(ref.node, fact.home, layout),
                 getDepth(ref.node));
}

Value TileWriter::get(Ref ref, unsigned layout, Type like, unsigned depth) {
  return broadcast(get(ref, layout), like, depth);
}

Value TileWriter::broadcast(Value tile, Type like, unsigned depth) {
  Type type = kir::withElements(like, getElementTypeOrSelf(tile));
  if (tile.getType() == type)
    return tile;
  Value &result = levels[depth].reshaped[{tile, type}];
  if (ImplicitLocOpBuilder builder = at(depth, tile.getLoc()); !result)
    result = kir::BroadcastOp::create(builder, type, tile);
  return result;
}

/// In shared memory, the tile runs as the layout `followed` does.
Value TileWriter::convert(Value tile, BitSet varying, unsigned from,
                          unsigned to, unsigned followed, unsigned depth,
                          Value shift) {
  if (from == to || !isa<TensorType>(tile.getType()))
    return tile;
  // What a thread has folded so far stands for all of its registers.
  varying = placement.getFactorsOf(getTiledDims(schedule, varying));
  Type element = getElementTypeOrSelf(tile),
       type = getType(element, varying, to);
  tile = broadcast(tile, getType(element, varying, from), depth);
  if (Value same = levels[depth].reshaped.lookup({tile, type}); same && !shift)
    return same;
  SetVector<int64_t> order;
  for (const Factor &factor :
       llvm::reverse(kir::getLayout(getType(element, varying, followed))))
    if (factor.dim != Factor::kReplicas)
      order.insert(factor.dim);
  ImplicitLocOpBuilder builder = at(depth, tile.getLoc());
  Value result = kir::ConvertOp::create(
      builder, type, tile, llvm::to_vector(llvm::reverse(order)), shift);
  if (!shift)
    levels[depth].reshaped[{tile, type}] = result;
  return result;
}

/// Takes a node's tiles from its own layout to its home. They are zeroed for a
/// dot first, while no thread is a replica of another.
Tiles TileWriter::bringHome(unsigned id, Tiles tiles, Value shift) {
  const Node &node = graph[id];
  const Facts &fact = facts[id];
  unsigned depth = getDepth(id);
  for (Value &tile : tiles) {
    if (Value mask =
            node.kind == Node::Load
                ? Value()
                : writeMask(overTiles.getBounds(fact.zeroed), tile.getType(),
                            node.layout, depth, node.loc)) {
      ImplicitLocOpBuilder builder = at(depth, node.loc);
      Value zero = arith::ConstantOp::create(
          builder, builder.getZeroAttr(getElementTypeOrSelf(tile)));
      zero = broadcast(zero, tile.getType(), depth);
      tile = arith::SelectOp::create(builder, mask, tile, zero);
    }
    tile = convert(tile, fact.factors, node.layout, fact.home,
                   chooseFollowed(id, node.layout, fact.home), depth, shift);
  }
  return tiles;
}

/// Whether `node` chooses zero only where the load that it would otherwise
/// choose gives zero too.
static bool repeatsMask(const KernelGraph &graph, const Node &node) {
  if (!node.is<arith::SelectOp>())
    return false;
  const Node &mask = graph[node.operands[0].node],
             *load = &graph[node.operands[1].node];
  while (load->is<arith::ExtFOp>())
    load = &graph[load->operands[0].node];
  TypedAttr other = graph[node.operands[2].node].getConstant();
  return mask.kind == Node::Within && load->kind == Node::Load && other &&
         other == Builder(other.getContext()).getZeroAttr(other.getType()) &&
         llvm::set_is_subset(mask.conditions, DenseSet<Expr>(llvm::from_range,
                                                             load->conditions));
}

Tiles TileWriter::evaluate(unsigned id) {
  const Node &node = graph[id];
  unsigned depth = getDepth(id), layout = node.layout;
  if (node.kind == Node::Load)
    return load(id);
  if (node.kind == Node::Fold) {
    assert(node.keepsAxes() && "a reduction is finished before it is needed");
    return node.running   ? scan(id)
           : node.isSoFar ? maxSoFar(id)
                          : foldRegisters(id, {}, depth);
  }
  Type tile = getType(node.types[0], facts[id].factors, layout);
  auto operands = llvm::map_to_vector(
      node.operands, [&](Ref ref) { return get(ref, layout, tile, depth); });
  if (repeatsMask(graph, node))
    return bringHome(id, {operands[1]});
  ImplicitLocOpBuilder builder = at(depth, node.loc);
  Value result;
  switch (node.kind) {
  case Node::Uniform:
    return {kir::fromStorage(builder, node.loc,
                             launch.getParameter(node.source), tile)};
  case Node::Part:
  case Node::Index:
    result = writeIndex(
        place(overTiles, node.offset ? node.offset : context.getData(id)), tile,
        layout, depth, node.loc);
    break;
  case Node::Within:
    result = writeMask(place(overTiles, node.conditions), tile, layout, depth,
                       node.loc);
    if (!result)
      result =
          broadcast(arith::ConstantIntOp::create(builder, 1, 1), tile, depth);
    break;
  case Node::Search: {
    Value keys = writeIndex(place(overTiles, node.offset), tile, layout, depth,
                            node.loc);
    Value length = getSize(graph.getSizes().getShape(node.source)[0]),
          stride = getSize(graph.getSizes().getStrides(node.source)[0]);
    result = kir::SearchOp::create(builder, launch.getParameter(node.source),
                                   keys, length, stride);
    break;
  }
  default:
    Operation *op = node.build(builder, operands);
    for (OpResult own : op->getResults())
      own.setType(kir::withElements(tile, own.getType()));
    return bringHome(id, op->getResults());
  }
  return bringHome(id, {result});
}

/// Whether an earlier loop has left the value for the one that is open.
bool TileWriter::isStashed(unsigned id) const {
  auto stash = stashes.find(id);
  return stash != stashes.end() &&
         llvm::any_of(levels, [&](const Level &level) {
           return level.stamp == stash->second.stamp &&
                  !(level.open & facts[id].factors & loops);
         });
}

/// The first loop to need a kept value leaves it in a slot for each turn, where
/// later loops find it.
Tiles TileWriter::evaluateKept(unsigned id) {
  const Node &node = graph[id];
  unsigned depth = getDepth(id), around = levels[depth - 1].stamp;
  const PlacedFactor &loop =
      placement.getFactors()[llvm::countr_zero(facts[id].factors & loops)];
  auto types = llvm::map_to_vector(node.types, [&](Type element) {
    return getType(element, facts[id].factors, facts[id].home);
  });
  if (!stashes.contains(id)) {
    ImplicitLocOpBuilder builder = at(0, node.loc);
    int64_t count = std::max<int64_t>(loop.size.getRange().hi, 1) *
                    getProduct(kir::getLayout(types[0]), Binding::Registers) *
                    schedule.getNumThreads();
    stashes[id] = {llvm::map_to_vector<1>(node.types,
                                          [&](Type element) {
                                            return kir::allocateShared(
                                                builder, node.loc,
                                                kir::Scope::Thread, count,
                                                element);
                                          }),
                   ~0U};
  }
  bool isFilled = std::exchange(stashes[id].stamp, around) == around;
  Tiles tiles = isFilled ? Tiles(types.size()) : evaluate(id);
  ImplicitLocOpBuilder builder = at(depth, node.loc);
  for (auto [tile, type, buffer] :
       llvm::zip(tiles, types, stashes[id].buffers)) {
    if (isFilled)
      tile = kir::FetchOp::create(builder, type, buffer, known.at(loop.digit));
    else
      kir::StashOp::create(builder, tile, buffer, known.at(loop.digit));
  }
  return tiles;
}

/// Forgets the widened form of each packed value.
void TileWriter::repack() {
  std::map<unsigned, Tiles> &values = levels[0].values;
  for (auto [id, node] : llvm::enumerate(graph.getNodes())) {
    if (!node.packed || !node.is<arith::ExtFOp>() ||
        getByteWidth(graph.getType(node.operands[0])) != 2 || !values.erase(id))
      continue;
    Value &narrow = values.at(node.operands[0].node)[node.operands[0].result];
    ImplicitLocOpBuilder builder = at(0, node.loc);
    narrow = kir::RepackOp::create(builder, narrow);
  }
}
