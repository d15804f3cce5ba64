//===- Placement.cpp - Where a schedule puts each point of a kernel -------===//

#include "Dialect/Fusion/Kernel/Placement.h"

#include "Support/TensorCores.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::fusion;

/// The tags of the counters that stand for the thread and for factors.
static constexpr unsigned kThreadTag = 1 << 20, kFactorTag = kThreadTag + 1;
/// Each group of lanes reads one vector more than it holds.
static constexpr int64_t kMinRealignedLanes = 8;

Placement::Placement(const KernelGraph &graph, const Schedule &schedule)
    : graph(graph), schedule(schedule) {
  ExprContext &context = graph.getContext();
  thread = context.getCounter(kThreadTag,
                              context.getConstant(schedule.getNumThreads()));
  for (unsigned dim = 0; dim < schedule.dims.size(); ++dim)
    origins.push_back(getOrigin(dim));
  for (unsigned layout = 0; layout < schedule.layouts.size(); ++layout)
    layouts.push_back(placeLayout(layout));
}

/// Follows the access that runs along the dimension and has the most axes, the
/// widest elements and, since partial writes cost most, is a store.
Expr Placement::getOrigin(unsigned dim) const {
  Expr zero = graph.getContext().getConstant(0), origin = zero;
  const Dimension &dimension = schedule.dims[dim];
  if (dimension.peel == 1 || dimension.axes.empty())
    return zero;
  BitSet axes = toSet(dimension.axes);
  std::tuple<int, int64_t, bool> best;
  for (const Node &node : graph.getNodes()) {
    if (!node.isAccess() || node.getInputs().size() > node.operands.size() ||
        node.offset.getStride(graph.getAxis(dimension.axes.back())) != zero + 1)
      continue;
    std::tuple rank(llvm::popcount(node.axes),
                    getByteWidth(node.source.getType()),
                    node.kind == Node::Store);
    if (rank <= best)
      continue;
    best = rank;
    origin = node.offset.replace([&](const Atom &atom) {
      return atom.kind == Atom::Counter && axes & bit(atom.tag) ? zero : Expr();
    });
  }
  return origin.mod(dimension.peel);
}

/// Returns the grid factor that shrinks to what the device holds at once. Its
/// blocks loop until the kernel ends, so one more would double the time. But
/// what is kept has room for only so many turns.
const Factor *Placement::findElastic() const {
  if (!graph.getResidentClusters())
    return nullptr;
  const Factor *found = llvm::find_if(schedule.outer, [&](const Factor &f) {
    const Factor *loop = schedule.findOuter(Binding::Serial, f.dim);
    return f.binding == Binding::Grid && f.size != Factor::kRest && loop &&
           loop->size == Factor::kRest &&
           llvm::none_of(graph.getNodes(), [&](const Node &node) {
             return node.kept && node.axes & getAxes(bit(f.dim));
           });
  });
  return found == schedule.outer.end() ? nullptr : found;
}

Expr Placement::getOuterSize(const Factor &factor) const {
  ExprContext &context = graph.getContext();
  if (&factor == findElastic()) {
    Expr one = context.getConstant(1), others = one;
    for (const Factor &other : schedule.outer)
      if (other.binding == Binding::Grid && &other != &factor)
        others = others * getOuterSize(other);
    Expr room = graph.getResidentClusters().floorDiv(max(others, one));
    return max(min(room, context.getConstant(factor.size)), one);
  }
  if (factor.size != Factor::kRest)
    return context.getConstant(factor.size);
  BitSet axes = getAxes(bit(factor.dim));
  Expr size = (graph.getExtent(axes) + (schedule.dims[factor.dim].peel - 1))
                  .ceilDiv(schedule.getTileSize(factor.dim));
  for (const Factor &other : schedule.outer)
    if (other.dim == factor.dim && other.size != Factor::kRest)
      size = size.ceilDiv(getOuterSize(other));
  // A store that lacks these axes happens even if they are empty.
  bool isNeeded = factor.binding == Binding::Grid &&
                  llvm::any_of(graph.getNodes(), [&](const Node &node) {
                    return node.isSink() && !isSubset(axes, node.axes);
                  });
  return isNeeded ? max(size, context.getConstant(1)) : size;
}

Placement::Layout Placement::placeLayout(unsigned number) const {
  ExprContext &context = graph.getContext();
  Layout layout;
  int64_t laneStride = 32, warpStride = schedule.getNumThreads();
  for (const Factor &factor :
       llvm::concat<const Factor>(schedule.outer, schedule.layouts[number])) {
    PlacedFactor placed{factor.binding, factor.dim, getOuterSize(factor), {}};
    if (factor.binding == Binding::Lanes || factor.binding == Binding::Warps) {
      int64_t &stride =
          factor.binding == Binding::Lanes ? laneStride : warpStride;
      placed.threadStride = stride /= factor.size;
      placed.digit = thread.floorDiv(stride).mod(factor.size);
    } else {
      placed.digit = placed.size == 1
                         ? context.getConstant(0)
                         : context.getCounter(
                               kFactorTag + layout.factors.size(), placed.size);
    }
    layout.factors.push_back(placed);
  }

  layout.inTile.assign(schedule.dims.size(), context.getConstant(0));
  for (const PlacedFactor &factor :
       ArrayRef(layout.factors).drop_front(schedule.outer.size())) {
    Expr &position = layout.inTile[factor.dim];
    position = (position * factor.size + factor.digit).joinDigits();
  }
  placeAxes(layout);
  return layout;
}

void Placement::placeAxes(Layout &layout) const {
  ExprContext &context = graph.getContext();
  layout.positions.assign(schedule.dims.size(), context.getConstant(0));
  for (const PlacedFactor &factor :
       ArrayRef(layout.factors).take_front(schedule.outer.size()))
    layout.positions[factor.dim] =
        layout.positions[factor.dim] * factor.size + factor.digit;
  for (auto [dim, position] : llvm::enumerate(layout.positions))
    position = position * schedule.getTileSize(dim) + layout.inTile[dim];
  layout.axes.resize(graph.getExtents().size());
  // A peeled dimension's origin depends on the others, so it goes last.
  for (bool isPeeled : {false, true}) {
    for (auto [dim, position, origin] :
         llvm::enumerate(layout.positions, origins)) {
      if (isPeeled != (schedule.dims[dim].peel > 1))
        continue;
      position = position - origin.replace([&](const Atom &atom) {
        return atom.kind == Atom::Counter ? layout.axes[atom.tag] : Expr();
      });
      splitPosition(layout, dim);
    }
  }
}

void Placement::splitPosition(Layout &layout, unsigned dim) const {
  ArrayRef<unsigned> axes = schedule.dims[dim].axes;
  auto extents = llvm::map_to_vector(
      axes, [&](unsigned axis) { return graph.getExtents()[axis]; });
  for (auto [axis, index] :
       llvm::zip(axes, graph.getContext().delinearize(layout.positions[dim],
                                                      extents)))
    layout.axes[axis] = index;
}

Expr Placement::flatten(BitSet dims) const {
  Expr flat = graph.getContext().getConstant(0);
  for (unsigned dim : getMembers(dims))
    for (unsigned axis : schedule.dims[dim].axes)
      flat = flat * graph.getExtents()[axis] + graph.getAxis(axis);
  return flat;
}

BitSet Placement::getFactorsOf(BitSet dims, unsigned layout) const {
  BitSet factors = 0;
  for (auto [number, factor] : llvm::enumerate(getFactors(layout)))
    if (dims & bit(factor.dim))
      factors |= bit(number);
  return factors;
}

BitSet Placement::getBoundTo(Binding binding, unsigned layout) const {
  BitSet factors = 0;
  for (auto [number, factor] : llvm::enumerate(getFactors(layout)))
    if (factor.binding == binding)
      factors |= bit(number);
  return factors;
}

Expr Placement::getNumBlocks() const {
  Expr blocks = graph.getContext().getConstant(schedule.getClusterSize());
  for (unsigned factor : getMembers(getBoundTo(Binding::Grid)))
    blocks = blocks * getFactors()[factor].size;
  return blocks;
}

BitSet Placement::getDims(BitSet axes) const {
  BitSet dims = 0;
  for (auto [number, dim] : llvm::enumerate(schedule.dims))
    if (toSet(dim.axes) & axes)
      dims |= bit(number);
  return dims;
}

BitSet Placement::getDecidingDims(BitSet axes) const {
  for (unsigned dim : getMembers(getDims(axes)))
    axes |= graph.getAxes(origins[dim]);
  return getDims(axes);
}

BitSet Placement::getAxes(BitSet dims) const {
  BitSet axes = 0;
  for (unsigned dim : getMembers(dims))
    axes |= toSet(schedule.dims[dim].axes);
  return axes;
}

BitSet Placement::getFoldedFactors(const Node &fold, unsigned layout) const {
  BitSet factors = getFactorsOf(getDims(toSet(fold.over)), layout);
  if (fold.partial || fold.isSoFar)
    factors &= ~getBoundTo(Binding::Grid);
  if (fold.stage == FoldStage::Whole)
    return factors;
  if (fold.stage == FoldStage::Blocks)
    return factors & getBoundTo(Binding::Grid);
  BitSet registers = getBoundTo(Binding::Registers, layout);
  return factors &
         (fold.stage == FoldStage::Registers ? registers : ~registers);
}

std::optional<Relay> Placement::getRelay(const Node &fold) const {
  BitSet own = fold.running ? getFoldedFactors(fold) : 0,
         grid = own & getBoundTo(Binding::Grid);
  if (!grid || countMostPoints(grid) <= 1)
    return std::nullopt;
  const PlacedFactor &blocks = getFactors()[llvm::countr_zero(grid)];
  Relay relay{
      blocks.digit,
      blocks.size,
      static_cast<int64_t>(countMostPoints(
          own & (getBoundTo(Binding::Warps) | getBoundTo(Binding::Lanes)))),
      {}};
  for (int64_t span = 1;
       relay.radix > 1 &&
       span < std::min<int64_t>(blocks.size.getRange().hi, INT32_MAX);
       span *= relay.radix)
    relay.spans.push_back(span);
  return relay;
}

/// Axes that `expr` runs through as one are placed as one. Splitting a position
/// among them would hide that planes of 14 x 14 hold whole vectors of 4.
Expr Placement::place(Expr expr, unsigned layout) const {
  ExprContext &context = graph.getContext();
  SmallVector<Expr> values = layouts[layout].axes;
  for (auto [dim, position] :
       llvm::zip(schedule.dims, layouts[layout].positions)) {
    if (dim.axes.size() < 2)
      continue;
    SmallVector<unsigned> ends;
    SmallVector<Expr> extents;
    std::optional<Expr> outer;
    for (unsigned axis : dim.axes) {
      Expr extent = graph.getExtents()[axis];
      std::optional<Expr> stride = expr.getStride(graph.getAxis(axis));
      if (outer && stride && stride->isUniform() &&
          *outer == *stride * extent) {
        values[ends.pop_back_val()] = context.getConstant(0);
        extent = extents.pop_back_val() * extent;
      }
      ends.push_back(axis);
      extents.push_back(extent);
      outer = stride;
    }
    if (ends.size() < dim.axes.size())
      for (auto [axis, index] :
           llvm::zip(ends, context.delinearize(position, extents)))
        values[axis] = index;
  }
  return expr
      .replace([&](const Atom &atom) {
        return atom.kind == Atom::Counter ? values[atom.tag] : Expr();
      })
      .joinDigits();
}

SmallVector<Expr> Placement::getBounds(BitSet dims, unsigned layout) const {
  SmallVector<Expr> bounds;
  for (unsigned dim : getMembers(dims)) {
    Expr position = layouts[layout].positions[dim];
    Expr extent = graph.getExtent(getAxes(bit(dim)));
    if (position.getRange().lo < 0)
      bounds.push_back(position);
    // With nothing but `?` to count them, the positions are the extent exactly.
    const Atom *counter = position.asAtom();
    if (!counter || counter->kind != Atom::Counter || counter->rhs != extent)
      bounds.push_back(extent - position - 1);
  }
  return bounds;
}

bool Placement::isVectorized(const Node &access) const {
  const PlacedFactor &last = getFactors(access.layout).back();
  if (last.binding != Binding::Registers || last.size == 1)
    return true;
  Expr offset = place(access.offset, access.layout);
  int64_t bytes = getByteWidth(access.source.getType());
  int64_t width = std::min(last.getFixedSize(), 16 / bytes);
  return offset.getStride(last.digit) == graph.getContext().getConstant(1) &&
         (offset - last.digit).getKnownDivisor() % width == 0 &&
         graph.getSizes().getAlignment(access.source) >= width * bytes &&
         llvm::none_of(access.conditions, [&](Expr condition) {
           return place(condition, access.layout)
               .asCondition()
               .contains(last.digit);
         });
}

bool Placement::canRealign(const Node &load) const {
  if (load.kind != Node::Load || load.axes != graph.getAllAxes() ||
      load.layout != 0 || load.slab || load.ahead ||
      schedule.layouts[0].size() < 2)
    return false;
  const Factor &vector = schedule.layouts[0].back(),
               &lanes = schedule.layouts[0].end()[-2];
  int64_t bytes = vector.size * getByteWidth(load.types[0]);
  if (vector.binding != Binding::Registers || (bytes != 8 && bytes != 16) ||
      lanes.binding != Binding::Lanes || lanes.dim != vector.dim ||
      lanes.size < kMinRealignedLanes)
    return false;
  for (auto [dim, origin] : llvm::enumerate(origins))
    if (dim != vector.dim && origin != 0)
      return false;
  BitSet axes = getAxes(bit(vector.dim));
  return axes &&
         !(graph.getAxes(load.offset - flatten(bit(vector.dim))) & axes) &&
         llvm::none_of(load.getInputs(), [&](unsigned input) {
           return graph[input].axes & axes;
         });
}

bool Placement::canReload(unsigned id) const {
  const Node &load = graph[id];
  if (!load.isPlainLoad() || isInLoop(load) ||
      !llvm::has_single_bit(getBoundTo(Binding::Serial)))
    return false;
  // Whatever needs it outside the loop must be plain arithmetic.
  DenseSet<unsigned> outside = {id};
  for (auto [user, node] : llvm::enumerate(graph.getNodes())) {
    if (isInLoop(node) || llvm::none_of(node.getInputs(), [&](unsigned input) {
          return outside.contains(input);
        }))
      continue;
    if (node.kind != Node::Compute)
      return false;
    outside.insert(user);
  }
  return true;
}

bool Placement::usesTensorCores(const Node &node) const {
  if (!node.isDot || node.layout >= schedule.layouts.size())
    return false;
  const Factors &layout = schedule.layouts[node.layout];
  std::optional<Accumulator> sums = Accumulator::find(layout);
  auto terms = sums ? graph.findTensorTerms(node) : std::nullopt;
  if (!sums || !terms || !node.conditions.empty())
    return false;
  // Of the dimensions in the tile, each term has the sum's and one more.
  BitSet tiled = 0, over = toSet(node.over), summed = getDims(over), owned = 0;
  int64_t depth = 1;
  for (const Factor &factor : layout) {
    tiled |= factor.size > 1 ? bit(factor.dim) : 0;
    if (summed & bit(factor.dim) && factor.isThreads())
      return false;
    depth *= summed & bit(factor.dim) ? factor.size : 1;
  }
  for (Ref ref : *terms) {
    const Node &term = graph[ref.node];
    BitSet own = getDims(term.axes) & tiled & ~summed;
    if (term.layout == node.layout || term.kept || term.types.size() != 1 ||
        !isSubset(over, term.axes) || !llvm::has_single_bit(own))
      return false;
    owned |= own;
  }
  return llvm::has_single_bit(summed & tiled) &&
         isTensorDepth(graph.getType(terms->front()), depth) &&
         owned == (bit(sums->rows) | bit(sums->columns));
}

bool Placement::usesTensorCores() const {
  return llvm::any_of(graph.getFolds(),
                      [&](unsigned id) { return usesTensorCores(graph[id]); });
}

bool Placement::staysInRegisters(const Node &term, const Node &dot) const {
  const Factors &from = schedule.layouts[term.layout],
                &to = schedule.layouts[dot.layout];
  std::optional<Accumulator> sums = Accumulator::find(from);
  auto isAlongRows = [&](const Factor &f) { return f.dim == sums->rows; };
  return sums && getByteWidth(term.types[0]) == 2 &&
         getDims(toSet(dot.over)) & bit(sums->columns) &&
         Accumulator::find(to).value().rows == sums->rows &&
         llvm::equal(llvm::make_filter_range(from, isAlongRows),
                     llvm::make_filter_range(to, isAlongRows)) &&
         llvm::none_of(from, [&](const Factor &factor) {
           return factor.binding == Binding::Warps && !isAlongRows(factor);
         });
}

double Placement::countMostPoints(BitSet factors) const {
  double product = 1;
  for (unsigned factor : getMembers(factors))
    product *= static_cast<double>(getFactors()[factor].size.getRange().hi);
  return product;
}

int64_t Placement::countRegisters(BitSet axes, unsigned layout) const {
  BitSet dims = getDecidingDims(axes);
  return getProduct(llvm::filter_to_vector(
                        schedule.layouts[layout],
                        [&](const Factor &f) { return dims & bit(f.dim); }),
                    Binding::Registers);
}

bool Placement::canStage(unsigned id) const {
  const Node &load = graph[id];
  BitSet dims = getDecidingDims(load.axes);
  if (llvm::any_of(schedule.layouts[load.layout], [&](const Factor &factor) {
        return factor.isThreads() && !(dims & bit(factor.dim));
      }))
    return false;
  // Its users are dots, or extend it for dots alone.
  DenseSet<unsigned> forms = {id};
  for (auto [user, node] : llvm::enumerate(graph.getNodes())) {
    if (llvm::none_of(node.getInputs(),
                      [&](unsigned input) { return forms.contains(input); }))
      continue;
    if (node.is<arith::ExtFOp>() || node.is<arith::ExtSIOp>())
      forms.insert(user);
    else if (!usesTensorCores(node) ||
             !llvm::is_contained(getTerms(node), Ref{id}))
      return false;
  }
  return true;
}

SmallVector<Ref, 2> Placement::getTerms(const Node &node) const {
  if (usesTensorCores(node))
    return llvm::to_vector<2>(graph.findTensorTerms(node).value());
  return node.operands;
}

Placement Placement::withPositions(ArrayRef<Expr> positions) const {
  Placement moved = *this;
  moved.layouts[0].inTile.assign(positions);
  moved.placeAxes(moved.layouts[0]);
  return moved;
}
