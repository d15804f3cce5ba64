//===- TensorSchedules.cpp - Random schedules for tensor cores ------------===//

#include "RandomScheduler.h"

#include "Support/TensorCores.h"

using namespace mlir;
using namespace mlir::fusion;
using namespace mlir::fusion::generator;
using enum Binding;

/// Tensor cores make light work of idle points.
static constexpr double kSparePoints = 1 << 18;
static constexpr int64_t kMaxWarps = 16, kWarpsWithProducer = 8, kMaxSums = 128;

static void dropUnits(Factors &layout) {
  llvm::erase_if(layout, [](const Factor &factor) { return factor.size == 1; });
}

std::optional<RandomScheduler::Sides>
RandomScheduler::drawSides(const Node &dot) {
  BitSet left = graph[dot.operands[0].node].axes,
         right = graph[dot.operands[1].node].axes, over = toSet(dot.over);
  SmallVector<unsigned> found;
  for (BitSet axes :
       {left & ~right & ~over, right & ~left & ~over, left & right & over}) {
    SmallVector<unsigned> dims;
    for (auto [number, dim] : llvm::enumerate(schedule.dims))
      if (!dim.axes.empty() && isSubset(toSet(dim.axes), axes))
        dims.append(std::clamp<int64_t>(guessExtent(number), 1, 32), number);
    if (dims.empty())
      return std::nullopt;
    found.push_back(random.pick(dims));
  }
  if (random.percent(50))
    std::swap(found[0], found[1]);
  return Sides{found[0], found[1], found[2]};
}

Factors RandomScheduler::drawAccumulators(Sides sides, Type term,
                                          bool hasWarpgroups) {
  int64_t halfLines = random.pick({1, 1, 1, 2, 2, 2, 2, 3, 4});
  int64_t across = random.pick({1, 1, 1, 2, 2, 3, 4}),
          down = hasWarpgroups ? random.pick({4, 4, 4, 8, 8, 12})
                               : random.pick({1, 1, 2, 2, 3, 4});
  if (isForProducer) {
    down = hasWarpgroups ? random.pick({4, 8}) : random.pick({1, 2, 4});
    across = kWarpsWithProducer / down;
  }
  Factors layout = {
      {Registers, sides.depth, halfLines * 64 / getByteWidth(term)},
      {Registers, sides.rows, random.pick({1, 1, 1, 2, 2, 3})},
      {Warps, sides.columns, across}};
  random.shuffle(layout);
  layout.push_back({Warps, sides.rows, down});
  layout.push_back({Registers, sides.columns,
                    random.pick({1, 2, 2, 3, 4, 4, 5, 6, 8, 8, 12, 16, 32})});
  if (!hasWarpgroups && random.percent(60))
    random.shuffle(layout);
  dropUnits(layout);
  llvm::append_range(layout,
                     Accumulator{sides.rows, sides.columns}.getFragment());
  return layout;
}

/// Adds a layout of the first one's tile, and returns its number. Vectors and
/// lanes run along `inner`. Threads that neither it nor `outer` has room for go
/// along `absent`.
unsigned RandomScheduler::addLayout(unsigned inner, unsigned outer,
                                    unsigned absent, Type element) {
  SmallVector<int64_t> room = llvm::map_to_vector(
      llvm::seq<unsigned>(schedule.dims.size()),
      [&](unsigned dim) { return schedule.getTileSize(dim); });
  int64_t threads = schedule.getNumThreads();
  int64_t vector =
      (isTidy ? 16 : random.pick({16, 16, 8, 4, 2})) / getByteWidth(element);
  vector = std::gcd(std::max<int64_t>(vector, 1), room[inner]);
  while (vector > 1 && room[inner] * room[outer] % (vector * threads))
    vector /= 2;

  // The least significant factor comes first.
  Factors layout;
  auto take = [&](Binding binding, unsigned dim, int64_t most) {
    int64_t size = std::gcd(most, room[dim]);
    room[dim] /= size;
    layout.push_back({binding, dim, size});
    return size;
  };
  take(Registers, inner, vector);
  for (auto [binding, left] :
       {std::pair<Binding, int64_t>(Lanes, 32), {Warps, threads / 32}}) {
    if (random.percent(85))
      left /= take(binding, inner, left);
    for (unsigned dim : {outer, inner, absent})
      left /= take(binding, dim, left);
  }
  size_t numThreaded = layout.size();
  for (unsigned dim : {inner, outer, absent})
    take(Registers, dim, room[dim]);
  if (MutableArrayRef rest =
          MutableArrayRef(layout).drop_front(numThreaded - 3);
      random.percent(25))
    random.shuffle(rest);
  std::ranges::reverse(layout);
  dropUnits(layout);
  schedule.layouts.push_back(!isTidy && random.percent(15) ? redraw(layout)
                                                           : layout);
  return schedule.layouts.size() - 1;
}

/// Most such layouts follow the operand's memory.
unsigned RandomScheduler::addOperandLayout(Sides sides, Ref operand) {
  BitSet axes = graph[operand.node].axes;
  unsigned own = sides.rows, other = sides.columns;
  if (!(axes & toSet(schedule.dims[own].axes)))
    std::swap(own, other);
  Type element = graph.getType(operand);
  bool runsAlongDepth = false;
  llvm::BitVector needed = graph.findNeeded(operand.node);
  for (unsigned id : needed.set_bits()) {
    const Node &load = graph[id];
    if (load.kind != Node::Load || load.axes != axes)
      continue;
    Expr last = graph.getAxis(schedule.dims[sides.depth].axes.back());
    runsAlongDepth =
        load.offset.getStride(last) == graph.getContext().getConstant(1);
    element = load.types[0];
  }
  return runsAlongDepth == (isTidy || random.percent(75))
             ? addLayout(sides.depth, own, other, element)
             : addLayout(own, sides.depth, other, element);
}

void RandomScheduler::drawTensorOuter(Sides sides) {
  if (isTidy) {
    for (unsigned dim : llvm::seq<unsigned>(schedule.dims.size()))
      if (dim != sides.depth)
        schedule.outer.push_back(
            {isForProducer && random.percent(20) ? Serial : Grid, dim,
             Factor::kRest});
    if (isForProducer && random.percent(60))
      schedule.outer.push_back({Cluster,
                                random.pick({sides.rows, sides.columns}),
                                random.pick({2, 2, 2, 2, 3, 4})});
    if (random.percent(20))
      schedule.outer.push_back({random.pick({Grid, Grid, Cluster}), sides.depth,
                                random.between(2, 3)});
    random.shuffle(schedule.outer);
    schedule.outer.push_back({Serial, sides.depth, Factor::kRest});
  } else {
    drawOuter();
  }
  // Blocks may go along bands of tiles.
  if (const Factor *grid = schedule.findOuter(Grid, sides.rows);
      grid && grid->size == Factor::kRest && random.percent(25))
    schedule.outer.push_back({Grid, sides.rows, random.between(2, 3)});
}

KernelGraph RandomScheduler::drawTensorPlaces(Sides sides) {
  BitSet depth = toSet(schedule.dims[sides.depth].axes);
  unsigned results = 0;
  if (random.percent(50))
    results = addLayout(sides.columns, sides.rows, sides.depth,
                        Float16Type::get(graph[0].loc.getContext()));
  DenseMap<unsigned, unsigned> layouts;
  auto findLayout = [&](Ref operand) {
    if (!layouts.contains(operand.node) || random.percent(10))
      layouts[operand.node] = addOperandLayout(sides, operand);
    return layouts[operand.node];
  };
  return graph.transform([&](KernelGraph &copy, unsigned id, Node node) {
    if (node.isDot && toSet(node.over) & depth)
      for (auto [placed, plain] : llvm::zip(node.operands, graph[id].operands))
        placed = copy.moveTo(placed, findLayout(plain));
    if (node.kind == Node::Store && node.over.empty() && !node.combiner &&
        node.getInputs().size() == 1 && random.percent(80))
      node.layout = results;
    SmallVector<Ref, 1> values = KernelGraph::keep(copy, id, node);
    if (node.kind == Node::Load && !(graph[id].axes & depth) &&
        random.percent(30))
      values[0] = copy.moveTo(values[0], results);
    return values;
  });
}

std::optional<KernelGraph>
RandomScheduler::drawForTensorCores(const Target &target) {
  const Node &dot = graph[random.pick(graph.getFolds())];
  auto terms = graph.findTensorTerms(dot);
  if (!terms)
    return std::nullopt;
  schedule = {};
  isTidy = isForProducer || random.percent(target.hasWarpgroups ? 60 : 30);
  drawDims();
  std::optional<Sides> sides = drawSides(dot);
  if (!sides)
    return std::nullopt;
  schedule.layouts = {
      drawAccumulators(*sides, graph.getType(terms->front()),
                       random.percent(target.hasWarpgroups ? 92 : 30))};
  int64_t threads = schedule.getNumThreads();
  if (threads > 32 * kMaxWarps ||
      schedule.getTileSize(sides->rows) * schedule.getTileSize(sides->columns) >
          kMaxSums * threads)
    return std::nullopt;
  drawTensorOuter(*sides);
  KernelGraph placed = drawTensorPlaces(*sides);
  if (!isWorthTrying(kSparePoints * (isForProducer ? 32 : 1)))
    return std::nullopt;

  if (!isTidy)
    drawHints(placed);
  Placement placement(placed, schedule);
  if (!placement.usesTensorCores())
    return std::nullopt;
  int64_t share = isTidy ? 100 : random.pick({0, 50, 100}),
          usual = random.between(2, 5);
  for (unsigned id = 0; id < placed.getNodes().size(); ++id) {
    Node &load = placed.edit(id);
    if (placed.canRunAhead(load, schedule) && placement.canStage(id) &&
        random.percent(share)) {
      load.ahead = false;
      load.stages = random.percent(85) ? usual : random.between(2, 6);
    }
  }
  return placed;
}
