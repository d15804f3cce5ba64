//===- Memory.cpp - Loads and stores of tiles -----------------------------===//

#include "Conversion/FusionToTiles/TileWriter.h"

#include "Dialect/Fusion/Kernel/SharedMemory.h"

using namespace mlir;
using namespace mlir::fusion;

static constexpr int64_t kSectorBytes = 32;

SmallVector<Expr> TileWriter::getStoringBlock(const Node &store) const {
  BitSet grid = placement.getBoundTo(Binding::Grid);
  BitSet parts = placement.getFactorsOf(placement.getDims(store.parts)) & grid;
  BitSet replicas = (grid | placement.getBoundTo(Binding::Cluster)) &
                    ~getOwnFactors(store) & ~parts;
  return llvm::map_to_vector(
      getMembers(store.kind == Node::Store ? replicas : 0),
      [&](unsigned factor) {
        return placement.getFactors()[factor].digit * -1;
      });
}

TileWriter::Addresses TileWriter::writeAddresses(const Node &access,
                                                 const Placement &how,
                                                 Type tile, unsigned depth) {
  SmallVector<Expr> conditions = place(how, access.conditions);
  conditions.append(how.getBounds(placement.getDecidingDims(access.axes)));
  conditions.append(getStoringBlock(access));
  return {writeIndex(place(how, access.offset), tile, access.layout, depth,
                     access.loc),
          writeMask(conditions, tile, access.layout, depth, access.loc)};
}

/// An access that has a layout of its own, and no vectors, can have its lanes
/// turned around the tile so that each warp starts at a sector's start. Returns
/// by how much, or null if that is no use.
Expr TileWriter::getLaneTurn(const Node &access) const {
  const Factor &last = schedule.layouts[access.layout].back();
  int64_t sector = kSectorBytes / getByteWidth(access.source.getType());
  if (access.layout == 0 || last.binding != Binding::Lanes || last.size == 1 ||
      schedule.getTileSize(last.dim) % sector != 0 ||
      access.getInputs().size() > access.operands.size())
    return {};
  SmallVector<Expr> at = getPositions();
  Expr start = (overTiles.place(access.offset) - at[last.dim]).joinDigits();
  // The turn must be the same all along the tile, or it would not permute it.
  if (start.getKnownDivisor() % sector == 0 || start.contains(at[last.dim]))
    return {};
  return start.mod(sector);
}

/// Returns the placement of `access` with its lanes turned, and `sign` times
/// the turn as a tile, which is null if there is none.
std::pair<Placement, Value>
TileWriter::turnLanes(const Node &access, int64_t sign, unsigned depth) {
  Expr turn = getLaneTurn(access);
  if (!turn)
    return {overTiles, {}};
  unsigned dim = schedule.layouts[access.layout].back().dim;
  SmallVector<Expr> turned = getPositions();
  turned[dim] = (turned[dim] - turn).mod(schedule.getTileSize(dim));
  Type tile = getType(IndexType::get(access.loc.getContext()),
                      getOwnFactors(access) & ~placement.getFactorsOf(bit(dim)),
                      access.layout);
  return {placement.withPositions(turned),
          writeIndex(turn * sign, tile, access.layout, depth, access.loc)};
}

TileWriter::SlabAddresses
TileWriter::writeSlabAddresses(const Node &access, Type tile, unsigned depth) {
  Slab slab = overTiles.getSlab(access).value();
  unsigned outside = depth;
  if (std::optional<RowLookup> lookup = findRowLookup(graph, access))
    while (outside > 0 &&
           isSubset(placement.getLoops(graph.getAxes(lookup->start)) & loops,
                    levels[outside - 1].open))
      --outside;
  Type element = getElementTypeOrSelf(tile);
  Location loc = access.loc;
  int64_t width = 16 / getByteWidth(element), most = slab.length.getRange().hi;
  Value &buffer = slabs[&access];
  if (ImplicitLocOpBuilder builder = at(0, loc); !buffer)
    buffer = kir::allocateShared(builder, loc, kir::Scope::Block,
                                 llvm::alignTo(most + 1, 16), element);
  auto [run, position] = makeFlatTile(
      element,
      width * llvm::divideCeilSigned(std::max<int64_t>(most, 1),
                                     width * schedule.getNumThreads()),
      width);
  SmallVector<Expr> conditions = getStoringBlock(access);
  conditions.push_back(slab.start + position);
  conditions.push_back(slab.length - position - 1);
  conditions.push_back(slab.end - slab.start - position - 1);
  Value mask = writeMask(conditions, run, 0, outside, loc);
  // What a load has masked off is zero, and may go in with its vector.
  Value isInBuffer =
      access.kind == Node::Load
          ? writeMask(position * -1 +
                          (width * llvm::divideCeilSigned(most, width) - 1),
                      run, 0, outside, loc)
          : mask;
  SmallVector<Expr> isWanted = place(overTiles, access.conditions);
  isWanted.append(overTiles.getBounds(placement.getDecidingDims(access.axes)));
  return {buffer,
          run,
          {writeIndex(slab.start + position, run, 0, outside, loc), mask},
          {known.at(position), isInBuffer},
          {writeIndex(slab.position, tile, 0, depth, loc),
           writeMask(isWanted, tile, 0, depth, loc)},
          outside};
}

/// A lane reads some elements of other warps, which must not be writing them.
bool TileWriter::isRealigned(const Node &load) const {
  return load.realigned && placement.canRealign(load) &&
         llvm::none_of(graph.getNodes(), [&](const Node &store) {
           return store.kind == Node::Store &&
                  launch.isSameBuffer(store.source, load.source);
         });
}

Value TileWriter::writeLoad(const Node &load, Type tile, Addresses where,
                            unsigned depth) {
  ImplicitLocOpBuilder builder = at(depth, load.loc);
  return kir::TileLoadOp::create(
      builder, tile, launch.getParameter(load.source), where.offsets,
      where.mask, graph.getSizes().getAlignment(load.source), load.ahead,
      load.streaming, load.interleaved, isRealigned(load), load.stages);
}

/// Writes load `id` and, next to it, those still to come that take the elements
/// between its own.
Tiles TileWriter::loadInterleaved(unsigned id) {
  SmallVector<unsigned> loads = {id};
  for (auto [other, node] : llvm::enumerate(graph.getNodes()))
    if (other != id && node.interleaved && areInterleaved(graph[id], node) &&
        facts[other].factors == facts[id].factors && !isAvailable(other) &&
        !isRealigned(node))
      loads.push_back(other);
  unsigned depth = getDepth(id);
  Type tile = getType(graph[id].types[0], facts[id].factors, 0);
  auto loaded = llvm::map_to_vector(loads, [&](unsigned load) {
    return writeLoad(graph[load], tile,
                     writeAddresses(graph[load], overTiles, tile, depth),
                     depth);
  });
  for (auto [other, value] : llvm::drop_begin(llvm::zip(loads, loaded)))
    levels[depth].values[other] = bringHome(other, {value});
  return bringHome(id, {loaded[0]});
}

Tiles TileWriter::load(unsigned id) {
  const Node &node = graph[id];
  unsigned depth = getDepth(id);
  Type tile = getType(node.types[0], facts[id].factors, node.layout);
  auto loadBy = [&](const Placement &how, Value shift = {}) {
    return bringHome(
        id,
        {writeLoad(node, tile, writeAddresses(node, how, tile, depth), depth)},
        shift);
  };
  if (isRealigned(node)) {
    // Its lanes reach outside the tile, so nothing may rest on a bound there.
    SmallVector<Expr> loose = getPositions();
    unsigned dim = schedule.layouts[0].back().dim;
    loose[dim] = context.getData(kPositionTag + dim);
    return loadBy(placement.withPositions(loose));
  }
  if (node.interleaved && node.isPlainLoad())
    return loadInterleaved(id);
  if (node.slab) {
    SlabAddresses slab = writeSlabAddresses(node, tile, depth);
    Value run = writeLoad(node, slab.run, slab.global, slab.depth);
    ImplicitLocOpBuilder builder = at(slab.depth, node.loc);
    kir::TileStoreOp::create(builder, run, slab.buffer, slab.shared.offsets,
                             slab.shared.mask);
    if (slab.depth < depth)
      kir::BarrierOp::create(builder, kir::Scope::Block);
    builder = at(depth, node.loc);
    return bringHome(
        id, {kir::TileLoadOp::create(builder, tile, slab.buffer,
                                     slab.rows.offsets, slab.rows.mask)});
  }
  if (areAlike(placement, node.getTileAxes(), node.layout, facts[id].home) ||
      facts[id].dotLayouts || facts[id].termLayouts)
    return loadBy(overTiles);
  auto [turned, shift] = turnLanes(node, 1, depth);
  return loadBy(turned, shift);
}

static void setCombiner(kir::TileStoreOp op, const Node &store) {
  Type element = getElementTypeOrSelf(op.getValue());
  op.setMode(kir::symbolizeStoreMode(stringifyScatterMode(store.mode)).value());
  if (!store.combiner)
    return;
  if (store.mode == ScatterMode::Atomic &&
      store.combiner.hasAtomicInstruction(element))
    op.setKind(kir::symbolizeAtomicKind(
        stringifyCombinerKind(store.combiner.kind.value())));
  else
    writeCombiner(op, store.combiner, element);
}

void TileWriter::store(unsigned id) {
  const Node &node = graph[id];
  unsigned depth = getDepth();
  Value buffer = launch.getParameter(node.source);
  // Loads see a tensor as it was before the kernel.
  for (auto [other, load] : llvm::enumerate(graph.getNodes()))
    if (load.kind == Node::Load && launch.getParameter(load.source) == buffer &&
        isSubset(facts[other].factors & loops, levels.back().open) &&
        !findMissingFolds(other))
      get(other);

  Type element = graph.getType(node.operands[0]);
  BitSet own = getOwnFactors(node);
  Type tile = getType(element, own, node.layout);
  auto [turned, shift] = turnLanes(node, -1, depth);
  unsigned from = shift ? 0 : node.layout;
  Value value = get(node.operands[0], from, getType(element, own, from), depth);
  value = convert(value, own, from, node.layout, node.layout, depth, shift);
  ImplicitLocOpBuilder builder = at(depth, node.loc);
  Addresses where;
  if (node.slab) {
    SlabAddresses slab = writeSlabAddresses(node, tile, depth);
    kir::TileStoreOp::create(builder, value, slab.buffer, slab.rows.offsets,
                             slab.rows.mask);
    value = kir::TileLoadOp::create(builder, slab.run, slab.buffer,
                                    slab.shared.offsets, slab.shared.mask);
    where = slab.global;
  } else {
    where = writeAddresses(node, turned, tile, depth);
  }
  auto op = kir::TileStoreOp::create(builder, value, buffer, where.offsets,
                                     where.mask);
  op.setAlignment(graph.getSizes().getAlignment(node.source));
  setCombiner(op, node);
}
