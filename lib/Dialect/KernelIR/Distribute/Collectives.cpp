//===- Collectives.cpp - Reductions and scans across threads --------------===//

#include "Dialect/KernelIR/Distribute/Distributor.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::fusion;
using namespace mlir::fusion::kir;

/// Returns the positions of the factors that `isChosen` accepts, as bits.
static uint64_t select(ArrayRef<Factor> layout,
                       function_ref<bool(const Factor &)> isChosen) {
  uint64_t chosen = 0;
  for (auto [position, factor] : llvm::enumerate(layout))
    chosen |= uint64_t{isChosen(factor)} << position;
  return chosen;
}

/// Creates a thread's part in `source`, which is a reduction or a scan. For a
/// scan, the prefixes follow the totals in the result.
template <typename ReductionOp, typename... Args>
static Tuple createReduction(OpBuilder builder, Operation *source,
                             Args... args) {
  Region &combiner = source->getRegion(0);
  auto scan = dyn_cast<ScanOp>(source);
  TypeRange types = scan ? TypeRange(combiner.getArguments())
                         : TypeRange(combiner.front().back().getOperands());
  auto op = ReductionOp::create(builder, source->getLoc(), types, args...,
                                scan ? scan.getIdentity() : nullptr);
  IRMapping mapping;
  combiner.cloneInto(&op.getCombiner(), mapping);
  return op.getResults();
}

void Distributor::foldLanes(Operation *op, Threads lanes, Tuple &values) {
  uint32_t bits = 0;
  for (auto [position, factor] : llvm::enumerate(lanes.layout))
    if (lanes.chosen >> position & 1)
      bits |= (factor.size - 1) * getThreadStride(lanes.layout, position);
  if (bits)
    values = createReduction<WarpReduceOp>(indices.atEnd(), op,
                                           ValueRange(values), bits);
}

/// Appends to `steps` the folding of `values` over `warps` or, if there are
/// none, over the digit `cluster`. Threads that differ only in `joined` hold
/// the same values already.
void Distributor::foldAcross(Operation *op, Threads warps, uint64_t joined,
                             Value cluster, Tuple &values, Steps &steps) {
  auto enumerate = [&](uint64_t chosen) {
    std::pair<Expr, uint32_t> number(context.getConstant(0), 1);
    for (auto [position, factor] : llvm::enumerate(warps.layout))
      if (chosen >> position & 1)
        number = {number.first * factor.size + getDigit(warps.layout, position),
                  number.second * factor.size};
    return number;
  };
  auto [member, numMembers] = enumerate(warps.chosen);
  if (cluster) {
    member = read(cluster);
    numMembers = member.getRange().hi + 1;
  }
  if (numMembers == 1)
    return;
  uint64_t threads = select(warps.layout, std::mem_fn(&Factor::isThreads));
  auto [group, numGroups] = enumerate(threads & ~warps.chosen & ~joined);
  Value writer = indices.getPredicate(
      at(ArrayRef<Expr>(getFirst({warps.layout, joined})), Point()));
  if (!writer)
    writer = indices.getConstant(indices.at(0).getBoolAttr(true));
  Value memberValue = indices.get(member.joinDigits()),
        groupValue = indices.get(group.joinDigits());
  steps.push_back(
      [=, this, &values, numMembers = numMembers, numGroups = numGroups] {
        values = createReduction<BlockReduceOp>(
            indices.atEnd(), op, cluster ? Scope::Cluster : Scope::Block,
            ValueRange(values), memberValue, numMembers, groupValue, numGroups,
            writer);
      });
}

void Distributor::distribute(ArrayRef<ReduceOp> reductions) {
  SmallVector<SmallVector<Tuple>> all;
  for (ReduceOp op : reductions)
    all.push_back(
        llvm::map_to_vector(getPoints(op.getType(0)), [&](const Point &point) {
          return get(op.getInputs(), point);
        }));
  for (Binding binding : {Binding::Lanes, Binding::Warps, Binding::Cluster}) {
    Steps steps;
    for (auto [reduction, tuples] : llvm::zip(reductions, all)) {
      ReduceOp op = reduction;
      Factors layout = getLayout(op.getInputs()[0].getType(), numThreads);
      uint64_t folded = select(layout, [&](const Factor &factor) {
        return factor.isThreads() && factor.dim != Factor::kReplicas &&
               !variesOverThreads(getPositionType(op.getType(0), factor.dim));
      });
      auto getFolded = [&](Binding which) {
        return folded & select(layout, [&](const Factor &f) {
                 return f.binding == which;
               });
      };
      Threads members{layout, getFolded(binding)};
      for (Tuple &tuple : tuples) {
        if (binding == Binding::Lanes)
          foldLanes(op, members, tuple);
        else if (binding == Binding::Warps)
          foldAcross(op, members, getFolded(Binding::Lanes), {}, tuple, steps);
        else
          foldAcross(op, members, folded, op.getCluster(), tuple, steps);
      }
    }
    for (const std::function<void()> &step : steps)
      step();
  }
  for (auto [op, tuples] : llvm::zip(reductions, all))
    set(op->getResults(), tuples);
}

/// Folds the factor at `position` out of `totals`, and returns what comes
/// before each of them along it. The threads `below` are folded already.
SmallVector<Tuple> Distributor::scanFactor(ScanOp op, size_t position,
                                           uint64_t below,
                                           SmallVector<Tuple> &totals) {
  ArrayRef<Factor> layout = getLayout(op.getType(0));
  const Factor &factor = layout[position];
  SmallVector<Tuple> prefixes;
  if (!factor.isThreads()) {
    SmallVector<Tuple> folded(totals.size() / factor.size);
    for (auto [number, total] : llvm::enumerate(totals)) {
      Tuple &running = folded[number / factor.size];
      prefixes.push_back(running);
      running = combine(indices.atEnd(), op.getCombiner(), running, total);
    }
    totals = std::move(folded);
    return prefixes;
  }

  Steps steps;
  Threads members{layout, uint64_t{1} << position};
  for (Tuple &tuple : totals) {
    if (factor.binding == Binding::Lanes)
      foldLanes(op, members, tuple);
    else
      foldAcross(op, members, below, {}, tuple, steps);
  }
  for (const std::function<void()> &step : steps)
    step();
  for (Tuple &tuple : totals) {
    prefixes.emplace_back(ArrayRef(tuple).drop_front(op.getInputs().size()));
    tuple.truncate(op.getInputs().size());
  }
  return prefixes;
}

/// Going up the factors gives what precedes an element at each, and going down
/// adds those up. `elements` are whole lines, each after its `carried`.
void Distributor::scanTiles(ScanOp op, SmallVector<Tuple> &elements,
                            SmallVector<Tuple> &carried) {
  ArrayRef<Factor> layout = getLayout(op.getType(0));
  SmallVector<Tuple> totals = elements;
  SmallVector<SmallVector<Tuple>> levels;
  uint64_t below = 0;
  for (size_t position = layout.size(); position-- > 0;) {
    if (layout[position].dim != op.getDim())
      continue;
    SmallVector<Tuple> prefixes = scanFactor(op, position, below, totals);
    // The lowest level takes in the elements, which then need no registers.
    if (levels.empty())
      for (auto [prefix, element] : llvm::zip_equal(prefixes, elements))
        prefix = combine(indices.atEnd(), op.getCombiner(), prefix, element);
    levels.push_back(std::move(prefixes));
    below |= uint64_t{layout[position].isThreads()} << position;
  }
  if (levels.empty())
    levels.push_back(elements);
  elements = carried;
  for (SmallVector<Tuple> &level : llvm::reverse(levels)) {
    for (auto [number, tuple] : llvm::enumerate(level))
      tuple = combine(indices.atEnd(), op.getCombiner(),
                      elements[number * elements.size() / level.size()], tuple);
    elements = std::move(level);
  }
  for (auto [running, total] : llvm::zip(carried, totals))
    running = combine(indices.atEnd(), op.getCombiner(), running, total);
}

void Distributor::distribute(ScanOp op) {
  Type tile = op.getType(0);
  SmallVector<Expr, 2> conditions = readMask(op.getMask());
  Tuple identity = getIdentity(op.getIdentity());
  SmallVector<Point> along = getPoints(getPositionType(tile, op.getDim()));
  SmallVector<Tuple> elements, carried;
  std::map<Point, size_t> numbers;
  for (const Point &line : getPoints(dropFactors(
           tile, [&](const Factor &f) { return f.dim == op.getDim(); }))) {
    Tuple &running = carried.emplace_back(get(op.getInits(), line));
    if (op.getOrdered() && running.empty())
      running = identity;
    for (const Point &step : along) {
      Point point = Point(getRank(tile)) + line + step;
      numbers[point] = elements.size();
      Tuple input = get(op.getInputs(), point);
      Mask mask = at(conditions, point);
      if (op.getOrdered())
        running = choose(
            mask, combine(indices.atEnd(), op.getCombiner(), running, input),
            running);
      elements.push_back(op.getOrdered() ? running
                                         : choose(mask, input, identity));
    }
  }
  if (!op.getOrdered())
    scanTiles(op, elements, carried);
  set(op.getResults().take_front(op.getInputs().size()),
      llvm::map_to_vector(getPoints(tile), [&](const Point &point) {
        return elements[numbers.at(point)];
      }));
  set(op.getTotals(), carried);
}
