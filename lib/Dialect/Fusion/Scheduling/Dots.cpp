//===- Dots.cpp - A dot's dimensions and operands; multiply-adds ----------===//

#include "Dialect/Fusion/Scheduling/DotScheduler.h"
#include "Dialect/Fusion/Scheduling/FindDots.h"
#include "Dialect/Fusion/Scheduling/Groups.h"
#include "Dialect/Fusion/Scheduling/OnePass.h"
#include "Dialect/Fusion/Scheduling/Terms.h"
#include "Support/Banks.h"

using namespace mlir;
using namespace mlir::fusion;

/// A block's threads stand in a square of this side.
static constexpr int64_t kSide = 16;
/// The rows and columns that a thread may accumulate. Each step of the sum
/// reads both from shared memory, so the largest reuses them most.
static constexpr std::array<std::pair<int64_t, int64_t>, 9> kThreadTiles = {
    {{8, 8}, {4, 8}, {8, 4}, {4, 4}, {2, 4}, {4, 2}, {2, 2}, {1, 4}, {4, 1}}};
/// A turn reads whole sectors of each operand, and no deeper than this.
static constexpr int64_t kSectorBytes = 32, kMaxDepth = 32;
/// So few rows need no sharing: every thread can hold them all.
static constexpr int64_t kMaxFewRows = 16;
/// A part of a split sum takes at least this many turns.
static constexpr int64_t kMinTurns = 4;
/// A ragged group's tiles go to at most this many blocks. Spare ones end at
/// once.
static constexpr double kMaxGroupParts = 16;

DotScheduler::DotScheduler(const KernelGraph &graph, const Target &target,
                           bool isTuning)
    : graph(graph), target(target), isTuning(isTuning), summary(graph) {
  auto countWork = [&](const Node *dot) {
    return summary.countElements(*dot) *
           static_cast<double>(estimate(graph.getExtent(toSet(dot->over))));
  };
  for (const Node &node : graph.getNodes())
    if (node.isDot && (!lead || countWork(&node) > countWork(lead)))
      lead = &node;
  numDots = llvm::count_if(graph.getNodes(), std::mem_fn(&Node::isDot));
  bytes = std::max<int64_t>(getByteWidth(lead->types[0]), 4);
  BitSet left = graph[lead->operands[0].node].axes,
         right = graph[lead->operands[1].node].axes;
  splitDims(left, right);
  auto find = [&](BitSet axes) {
    return findLongest(summary, summary.dims.size(),
                       [&](const DimSummary &dim) {
                         return toSet(dim.axes) & axes && !dim.isSequential;
                       });
  };
  rows = find(left & ~right & lead->axes);
  columns = find(right & ~left & lead->axes);
  depth = find(toSet(lead->over) & left & right);
  if (depth)
    orderDepth();
  // Neighbouring lanes take neighbouring columns, so those follow the stores.
  for (const Node &node : graph.getNodes())
    if (node.kind == Node::Store && rows &&
        summary.getUnitAxis(node) == summary.dims[*rows].axes.back()) {
      std::swap(rows, columns);
      break;
    }
}

/// The largest load may lack an axis of the sum, as packed weights lack the one
/// within a byte. The order then follows a load that has them all.
void DotScheduler::orderDepth() {
  SmallVector<unsigned, 4> &axes = summary.dims[depth.value()].axes;
  if (isInvariant() && toSet(axes) == toSet(lead->over))
    return axes.assign(lead->over);
  std::array loads = {findLoad(lead->operands[0]), findLoad(lead->operands[1])};
  auto hasAll = [&](const Node *load) {
    return load && isSubset(getAxes(depth), load->axes);
  };
  if (hasAll(loads[0]) == hasAll(loads[1]))
    return;
  Expr offset = loads[hasAll(loads[0]) ? 0 : 1]->offset;
  auto getStride = [&](unsigned axis) {
    std::optional<Expr> stride = offset.getStride(graph.getAxis(axis));
    return stride ? guess(*stride) : kMaxElements;
  };
  llvm::sort(axes, [&](unsigned a, unsigned b) {
    return std::pair(getStride(a), b) > std::pair(getStride(b), a);
  });
}

bool DotScheduler::fillsVector(const Placement &placement, const Node &load) {
  if (placement.isVectorized(load))
    return true;
  const PlacedFactor &last = placement.getFactors(load.layout).back();
  auto at = [&](Expr expr, int64_t digit) {
    return placement.place(expr, load.layout)
        .replace(last.digit, expr.getContext().getConstant(digit));
  };
  int64_t size = last.getFixedSize();
  Expr first = at(load.offset, 0);
  int64_t run =
      (at(load.offset, size - 1) - first).asConstant().value_or(size) + 1;
  return run > 0 && run < size && first.getKnownDivisor() % run == 0 &&
         llvm::all_of(
             load.conditions,
             [&](Expr condition) {
               return at(condition, 0) == at(condition, size - 1);
             });
}

/// Axes can stay merged only if the same operands have them.
void DotScheduler::splitDims(BitSet left, BitSet right) {
  for (const DimSummary &dim : std::exchange(summary.dims, {})) {
    for (BitSet kind :
         {left & right, ~left & ~right, left & ~right, right & ~left}) {
      DimSummary part = dim;
      llvm::erase_if(part.axes, [&](unsigned a) { return !(kind & bit(a)); });
      Expr extent = graph.getExtent(toSet(part.axes));
      part.extent = estimate(extent);
      part.isBounded = isBounded(extent);
      // Ragged groups each need blocks of their own, and a batch shares
      // nothing.
      part.isUnrolled &=
          !summary.limited && (part.isFolded || kind != (left & right));
      if (!part.axes.empty())
        summary.dims.push_back(part);
    }
  }
  summary.inner = summary.dims.size() - 1;
}

const Node *DotScheduler::findLoad(Ref value) const {
  const Node *largest = nullptr;
  llvm::BitVector needed = graph.findNeeded(value.node);
  for (unsigned id : needed.set_bits())
    if (graph[id].kind == Node::Load &&
        (!largest ||
         summary.countElements(graph[id]) > summary.countElements(*largest)))
      largest = &graph[id];
  return largest;
}

/// Returns the tiling in which a thread accumulates so many rows and columns.
std::optional<Tiling> DotScheduler::tile(int64_t numRows,
                                         int64_t numColumns) const {
  Tiling tiling(summary);
  for (auto [dim, count] :
       {std::pair(rows.value(), numRows), {columns.value(), numColumns}}) {
    if (count > 1 && count * kSide >= 2 * summary.dims[dim].extent &&
        numRows * numColumns > 4)
      return std::nullopt;
    int64_t vector = std::min(count, 16 / bytes);
    tiling[dim] = {
        .vector = vector, .threads = kSide, .unroll = count / vector};
  }
  if (tiling.countRegisters() * numDots * bytes / 4 > kMaxWords)
    return std::nullopt;

  // A thread should load a vector of the smaller operand, and must load some.
  int64_t smaller = kSide * std::min(numRows, numColumns);
  int64_t steps = kThreads * (16 / bytes) / smaller;
  for (Ref operand : lead->operands)
    if (const Node *load = findLoad(operand))
      steps = std::max(steps, kSectorBytes / getByteWidth(load->types[0]));
  steps = std::min({steps, kMaxDepth,
                    static_cast<int64_t>(llvm::bit_floor<uint64_t>(
                        1024 / tiling.countRegisters())),
                    roundUpToPowerOfTwo(summary.dims[depth.value()].extent)});
  tiling[depth.value()].unroll = std::max(steps, kThreads / smaller);
  return tiling;
}

/// Returns the layout in which `operand`, which has the dimension `own`, is
/// computed: no thread is a replica, and lanes run along its memory.
/// `termBytes` is 0 unless it is for tensor cores.
Factors DotScheduler::getLoadLayout(Tiling tiling, Ref operand, unsigned own,
                                    int64_t termBytes) const {
  Schedule trial = tiling.getSchedule();
  for (unsigned dim : {rows.value(), columns.value()})
    tiling[dim] = {.unroll = tiling[dim].getTile()};
  const Node *load = findLoad(operand);
  std::optional<unsigned> unit =
      load ? summary.getUnitAxis(*load) : std::nullopt;
  unsigned inner = own, outer = depth.value();
  if (unit && llvm::is_contained(summary.dims[outer].axes, *unit))
    std::swap(inner, outer);
  int64_t length = tiling[inner].getTile(), height = tiling[outer].getTile();
  // Only 16-bit terms can lie across the sum, so a thread transposes others.
  if (int64_t run = termBytes == 0 || termBytes == 2 ? 1 : 16 / termBytes;
      run > 1 && inner == own && length * height >= run * kThreads) {
    int64_t along = height / run, across = kThreads / along,
            vector = std::min(length / across, run);
    tiling[outer] = {run, along};
    tiling[inner] = {vector, across, length / across / vector};
    return tiling.getLayout(outer);
  }
  for (int64_t vector =
           std::min({length * height / kThreads, length,
                     load ? 16 / getByteWidth(load->types[0]) : 1});
       ; vector /= 2) {
    int64_t along = std::min(length / vector, kThreads);
    // Lanes that each store several vectors must stay within one row of banks.
    if (vector * termBytes > 16)
      along = std::max(std::min(along, kBankBytes / vector / termBytes),
                       kThreads / height);
    int64_t across = kThreads / along;
    tiling[inner] = {vector, along, length / vector / along};
    tiling[outer] = {1, across, height / across};
    trial.layouts[0] = tiling.getLayout(inner);
    if (vector == 1 || fillsVector(Placement(graph, trial), *load))
      return trial.layouts[0];
  }
}

/// Puts the operands of every dot that is shaped like the lead in layouts of
/// their own, from which they reach the threads through shared memory.
Candidate DotScheduler::place(const Tiling &tiling, const Factors &first,
                              int64_t termBytes) const {
  Schedule schedule = tiling.getSchedule();
  schedule.layouts[0] = first;
  auto has = [&](const Node &node, std::optional<unsigned> dim) {
    return (node.axes & getAxes(dim)) != 0;
  };
  auto chooseLayout = [&](Ref operand) -> unsigned {
    const Node &node = graph[operand.node];
    if (!has(node, depth) || has(node, rows) == has(node, columns))
      return 0;
    Factors layout = getLoadLayout(
        tiling, operand, (has(node, rows) ? rows : columns).value(), termBytes);
    if (!llvm::is_contained(schedule.layouts, layout))
      schedule.layouts.push_back(layout);
    return llvm::find(schedule.layouts, layout) - schedule.layouts.begin();
  };
  KernelGraph placed =
      graph.transform([&](KernelGraph &copy, unsigned id, Node node) {
        for (size_t side = 0; node.isDot && side < 2; ++side)
          node.operands[side] = copy.moveTo(
              node.operands[side], chooseLayout(graph[id].operands[side]));
        return KernelGraph::keep(copy, id, node);
      });
  for (auto [id, node] : llvm::enumerate(placed.getNodes()))
    placed.edit(id).ahead = node.layout != 0 && has(node, depth) &&
                            placed.canRunAhead(node, schedule);
  return Candidate{placed, schedule, {}};
}

/// The other operand then streams past as it would in a plain reduction, and is
/// read once.
void DotScheduler::proposeFewRows(
    unsigned few, SmallVectorImpl<Candidate> &candidates) const {
  const DimSummary &dim = summary.dims[few];
  if (!dim.isBounded || dim.extent > kMaxFewRows || !dim.isParallel() ||
      summary.limited)
    return;
  KernelSummary unrolled = summary;
  unrolled.dims[few].isUnrolled = true;
  unrolled.inner = depth.value();
  // Spare threads need a parallel dimension, if only one without axes.
  if (llvm::all_of(unrolled.dims, [](const DimSummary &other) {
        return !other.isParallel() || other.isUnrolled;
      }))
    unrolled.dims.emplace_back();
  for (Ref operand : lead->operands)
    if (const Node *load = findLoad(operand);
        load && !(load->axes & toSet(dim.axes)))
      for (unsigned other : {rows.value(), columns.value()})
        if (summary.getUnitAxis(*load) == summary.dims[other].axes.back())
          unrolled.inner = other;
  for (const Tiling &tiling : unrolled.inner == depth
                                  ? scheduleRows(unrolled, target)
                                  : scheduleColumns(unrolled, target))
    if (tiling.countRegisters() <= 1024)
      candidates.push_back({graph, tiling.getSchedule(), {}});
}

/// Where the results are folded, each tile of them can still have its own
/// block.
void DotScheduler::appendSpreadResults(SmallVectorImpl<Candidate> &candidates,
                                       Candidate whole,
                                       const Tiling &tiling) const {
  Factors &outer = whole.schedule.outer;
  for (unsigned dim : {rows.value(), columns.value()}) {
    if (const Factor *loop = whole.schedule.findOuter(Binding::Serial, dim)) {
      outer.erase(loop);
      outer.insert(outer.begin(), {Binding::Grid, dim, Factor::kRest});
      orderBlocks(whole.schedule, tiling);
      candidates.push_back(whole);
      return;
    }
  }
}

/// Few tiles leave multiprocessors idle, unless the sum is split over them. The
/// rows of a ragged group always are, so that its weights leave DRAM once.
void DotScheduler::appendWithSplit(SmallVectorImpl<Candidate> &candidates,
                                   Candidate whole, Tiling tiling) const {
  auto split = [&](unsigned dim, int64_t parts) {
    tiling[dim].parts = parts;
    whole.schedule.outer = tiling.getSchedule().outer;
    candidates.push_back(whole);
  };
  if (summary.limited) {
    unsigned dim = (summary.limited & getAxes(rows) ? rows : columns).value();
    double tiles =
        static_cast<double>(tiling.countTiles(dim)) * summary.getActiveShare();
    return split(dim, std::lround(std::clamp(2 * tiles, 1.0, kMaxGroupParts)));
  }
  candidates.push_back(whole);
  if (isInvariant())
    return;
  // The cost of a split leaves out folds that would move to its second kernel.
  if (llvm::any_of(graph.getFolds(), [&](unsigned id) {
        return graph[id].folds & bit(lead->foldNumber);
      }))
    return appendSpreadResults(candidates, whole, tiling);
  int64_t blocks = tiling.countBlocks(),
          most = tiling.countTiles(depth.value()) / kMinTurns;
  for (int64_t resident : {1, 2})
    if (int64_t parts = std::min(resident * target.numSMs / blocks, most);
        parts > tiling[depth.value()].parts)
      split(depth.value(), parts);
}

SmallVector<Candidate, 0> DotScheduler::proposeMultiplyAdds() const {
  SmallVector<Candidate, 0> candidates;
  if (!isTileable())
    return candidates;
  for (unsigned dim : {rows.value(), columns.value()})
    proposeFewRows(dim, candidates);
  for (auto [numRows, numColumns] : kThreadTiles) {
    std::optional<Tiling> tiling = tile(numRows, numColumns);
    if (tiling && tiling->countRegisters() <= 1024)
      appendWithSplit(candidates,
                      place(*tiling, tiling->getLayout(columns.value())),
                      *tiling);
  }
  return candidates;
}

static void proposeTiles(const KernelGraph &dots, const Target &target,
                         bool isTuning,
                         SmallVectorImpl<Candidate> &candidates) {
  KernelGraph narrowed = prepareTerms(dots, target);
  candidates.append(
      DotScheduler(narrowed, target, isTuning).proposeTensorCores());
  candidates.append(DotScheduler(dots, target).proposeMultiplyAdds());
}

SmallVector<Candidate, 0> fusion::scheduleDots(const KernelGraph &graph,
                                               const Target &target,
                                               bool isTuning) {
  SmallVector<Candidate, 0> candidates =
      scheduleChains(graph, target, isTuning);
  if (!candidates.empty() &&
      llvm::any_of(candidates[0].graph.getNodes(), [](const Node &node) {
        return node.isDot && node.layout != 0;
      }))
    return candidates;
  std::optional<KernelGraph> dots = findDots(graph);
  if (std::optional<KernelGraph> grouped =
          dots ? std::nullopt : visitByItems(graph))
    dots = findDots(*grouped);
  if (!dots)
    return candidates;
  proposeTiles(*dots, target, isTuning, candidates);
  if (std::optional<KernelGraph> derived =
          deriveOnePass(*dots, Shifter::Thread);
      derived && llvm::any_of(derived->getNodes(), std::mem_fn(&Node::isDot)))
    proposeTiles(*derived, target, isTuning, candidates);
  return candidates;
}
