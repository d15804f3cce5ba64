//===- Loops.cpp - Which loops run, and what happens in each --------------===//
//
// A task is a store, a flag, or the feeding of a reduction. At each level of
// the nest, the reductions that the tasks need, and whose own loops lie further
// in, become tasks too. Tasks then run in batches, each as soon as the
// reductions that it needs are done, and those in a batch share loops. So a
// streamed softmax is three loops, and a norm's gradient is one with its row
// sums inside.
//
//===----------------------------------------------------------------------===//

#include "Conversion/FusionToTiles/TileWriter.h"

#include "Dialect/Fusion/Kernel/IdlePoints.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::fusion;

/// How many bytes a thread may load before it needs them.
static constexpr int64_t kMaxBytesAhead = 256;

void fusion::writeTiles(const KernelGraph &graph, const Schedule &schedule,
                        Launch &launch, Block &body) {
  if (!graph.getNodes().empty())
    TileWriter(graph, schedule, launch, body).run();
}

TileWriter::TileWriter(const KernelGraph &graph, const Schedule &schedule,
                       Launch &launch, Block &body)
    : graph(graph), schedule(schedule), launch(launch),
      context(graph.getContext()), placement(graph, schedule),
      overTiles(placement.withPositions(getPositions())),
      registers(placement.getBoundTo(Binding::Registers)),
      numUses(graph.countUses()), levels(1) {
  levels[0].block = &body;
  for (unsigned factor : getMembers(placement.getBoundTo(Binding::Serial)))
    if (placement.getFactors()[factor].size != 1)
      loops |= bit(factor);
  findFactors();
  findHomes();
}

void TileWriter::findFactors() {
  for (auto [id, node] : llvm::enumerate(graph.getNodes())) {
    BitSet varying = 0, nearest = 0;
    for (unsigned input : node.getInputs()) {
      varying |= facts[input].factors;
      nearest |= graph[input].isReduction() ? bit(graph[input].foldNumber)
                                            : facts[input].nearestFolds;
    }
    BitSet over = placement.getFactorsOf(placement.getDims(toSet(node.over)));
    if (node.stage == FoldStage::Threads)
      over &= ~registers;
    if (node.kind == Node::Part)
      varying |= over & placement.getBoundTo(Binding::Grid);
    else if (node.kind == Node::Fold)
      varying = (varying | over |
                 (node.conditions.empty() ? 0 : getOwnFactors(node))) &
                ~(node.running ? 0
                               : placement.getFoldedFactors(node) &
                                     ~(node.isSoFar ? loops : 0));
    else if (node.kind != Node::Compute)
      varying |= getOwnFactors(node);
    if (node.reloaded && placement.canReload(id))
      varying |= loops;
    facts.push_back({varying, nearest});
  }
}

void TileWriter::findHomes() {
  SmallVector<
      SetVector<unsigned, SmallVector<unsigned, 1>, DenseSet<unsigned>, 2>>
      wanted(facts.size());
  for (const Node &user : graph.getNodes()) {
    // A convert can turn the lanes of only one side.
    bool isTurned = user.kind == Node::Store && getLaneTurn(user);
    for (unsigned input : user.getInputs())
      wanted[input].insert(isTurned ? 0 : user.layout);
    for (Ref operand :
         user.isDot ? placement.getTerms(user) : SmallVector<Ref, 2>()) {
      Facts &fact = facts[operand.node];
      (placement.usesTensorCores(user) ? fact.termLayouts : fact.dotLayouts) |=
          bit(user.layout);
      if (isZeroPadded(user))
        fact.zeroed |= placement.getDims(toSet(user.over));
    }
  }
  for (auto [node, layouts, found] : llvm::zip(graph.getNodes(), wanted, facts))
    found.home = layouts.size() == 1 && node.kind != Node::Fold ? layouts[0]
                                                                : node.layout;
}

/// The cluster's blocks are neighbours, and later grid factors vary faster.
void TileWriter::writeBlockDigits() {
  SmallVector<Expr> digits;
  SmallVector<Value> extents;
  for (Binding binding : {Binding::Grid, Binding::Cluster}) {
    for (const PlacedFactor &factor : placement.getFactors()) {
      if (factor.binding != binding || factor.size == 1)
        continue;
      digits.push_back(factor.digit);
      extents.push_back(getSize(factor.size));
    }
  }
  Value ticket = startRelays();
  ImplicitLocOpBuilder builder = at(0, graph.getNodes().back().loc);
  if (!digits.empty())
    for (auto [digit, value] :
         llvm::zip(digits,
                   kir::BlockOp::create(builder, ValueRange(extents).getTypes(),
                                        extents, ticket)
                       .getDigits()))
      known[digit] = value;
}

void TileWriter::run() {
  writeBlockDigits();
  SmallVector<unsigned> sinks;
  for (auto [id, node] : llvm::enumerate(graph.getNodes()))
    if (node.isSink())
      sinks.push_back(id);
  runTasks(sinks);
  DenseSet<std::pair<Value, Expr>> checked;
  for (const Node &node : graph.getNodes())
    if (node.kind == Node::Search &&
        checked.insert({node.source, node.rows}).second)
      checkOffsets(node);
}

ImplicitLocOpBuilder TileWriter::at(unsigned depth, Location loc) {
  if (depth < getDepth())
    return {loc, levels[depth + 1].block->getParentOp()};
  return ImplicitLocOpBuilder::atBlockEnd(loc, levels[depth].block);
}

unsigned TileWriter::getDepth(unsigned id) const {
  unsigned depth = 0;
  while (!isSubset(facts[id].factors & loops, levels[depth].open))
    ++depth;
  return depth;
}

BitSet TileWriter::getDomain(unsigned id) const {
  return facts[id].factors |
         (graph[id].kind == Node::Fold ? placement.getFoldedFactors(graph[id])
                                       : 0);
}

bool TileWriter::isAvailable(unsigned id) const {
  return llvm::any_of(
      levels, [&](const Level &level) { return level.values.contains(id); });
}

/// Returns the reductions that `ids` still wait for, however indirectly.
BitSet TileWriter::findMissingFolds(ArrayRef<unsigned> ids) const {
  BitSet wanted = 0, missing = 0;
  for (unsigned id : ids)
    wanted |= facts[id].nearestFolds;
  for (size_t number = graph.getFolds().size(); number-- > 0;) {
    unsigned id = graph.getFolds()[number];
    if (wanted & bit(number) && !isAvailable(id)) {
      missing |= bit(number);
      wanted |= facts[id].nearestFolds;
    }
  }
  return missing;
}

/// Returns the loads that `tasks` still need.
SmallVector<unsigned> TileWriter::findLoads(ArrayRef<unsigned> tasks) const {
  llvm::BitVector needed(graph.getNodes().size());
  for (unsigned task : tasks)
    needed.set(task);
  SmallVector<unsigned> loads;
  for (int id = needed.find_last(); id >= 0; id = needed.find_prev(id)) {
    if (isAvailable(id) || (graph[id].kind != Node::Load && isStashed(id)))
      continue;
    for (unsigned input : graph[id].getInputs())
      needed.set(input);
    if (graph[id].kind == Node::Load)
      loads.push_back(id);
  }
  return loads;
}

/// Starts the loads that `tasks` need and that can start here, so that they are
/// in flight together. Those that go through shared memory wait for a barrier,
/// and so come last.
void TileWriter::startLoads(ArrayRef<unsigned> tasks, bool isLargeOnly) {
  SmallVector<unsigned> loads = findLoads(tasks);
  int most = 0;
  for (unsigned id : loads)
    most = std::max(most, llvm::popcount(graph[id].axes));
  llvm::erase_if(loads, [&](unsigned id) {
    return !isSubset(facts[id].factors & loops, levels.back().open) ||
           findMissingFolds(id);
  });
  llvm::sort(loads, [&](unsigned a, unsigned b) {
    return std::pair(graph[a].layout, a) < std::pair(graph[b].layout, b);
  });
  int64_t bytes = 0;
  for (unsigned id : loads) {
    if (isLargeOnly && llvm::popcount(graph[id].axes) < most)
      continue;
    Type tile =
        getType(graph[id].types[0], facts[id].factors, graph[id].layout);
    bytes += getByteWidth(graph[id].types[0]) *
             getProduct(kir::getLayout(tile), Binding::Registers);
    if (bytes <= kMaxBytesAhead)
      get(id);
  }
}

void TileWriter::runTasks(ArrayRef<unsigned> tasks) {
  SmallVector<unsigned> waiting(tasks);
  BitSet local = 0;
  for (unsigned number : getMembers(findMissingFolds(tasks))) {
    unsigned id = graph.getFolds()[number];
    if (isSubset(facts[id].factors & loops, levels.back().open)) {
      waiting.push_back(id);
      local |= bit(number);
    }
  }
  // The sums of tensor cores leave no registers for what is needed after them.
  if (llvm::none_of(getMembers(local), [&](unsigned number) {
        return placement.usesTensorCores(graph[graph.getFolds()[number]]);
      }))
    startLoads(tasks, /*isLargeOnly=*/true);
  while (!waiting.empty()) {
    SmallVector<unsigned> batch, later;
    for (unsigned id : waiting)
      (findMissingFolds(id) & local ? later : batch).push_back(id);
    runBatch(batch, tasks);
    waiting = std::move(later);
    if (!waiting.empty())
      repack();
  }
}

/// Runs `batch`, and finishes its reductions unless they are among `tasks`,
/// which belong to a level further out.
void TileWriter::runBatch(ArrayRef<unsigned> batch, ArrayRef<unsigned> tasks) {
  Level &level = levels.back();
  SmallVector<unsigned> here;
  std::map<unsigned, SmallVector<unsigned>> byLoop;
  for (unsigned id : batch) {
    BitSet closed = getDomain(id) & loops & ~level.open;
    (closed ? byLoop[llvm::countr_zero(closed)] : here).push_back(id);
  }

  startLoads(here, /*isLargeOnly=*/false);
  for (unsigned id : here) {
    if (graph[id].kind != Node::Fold) {
      for (unsigned input : graph[id].getInputs())
        get(input);
      continue;
    }
    Tiles &carried = level.carried[id];
    carried = foldRegisters(id, carried, getDepth());
  }
  for (unsigned id : here) {
    if (graph[id].kind == Node::Store)
      store(id);
    else if (graph[id].kind == Node::Flag)
      flag(id);
  }
  for (auto &[factor, inside] : byLoop) {
    // A flag would keep dots from skipping turns, so it has a loop of its own.
    auto isFlag = [&](unsigned id) {
      return graph[id].kind == Node::Flag && !graph[id].folds;
    };
    auto flags = llvm::filter_to_vector(inside, isFlag),
         others = llvm::filter_to_vector(inside, std::not_fn(isFlag));
    bool isApart = !flags.empty() && !others.empty() &&
                   !findLiveConditions(factor, others).empty();
    runLoop(factor, isApart ? others : inside);
    if (isApart)
      runLoop(factor, flags);
  }

  for (unsigned id : batch)
    if (!llvm::is_contained(tasks, id))
      level.values[id] =
          foldThreads(id, level.carried.extract(id).mapped(), getDepth());
}

static SmallVector<Value> flatten(const std::map<unsigned, Tiles> &carried) {
  SmallVector<Value> values;
  for (const Tiles &tiles : llvm::make_second_range(carried))
    values.append(tiles);
  return values;
}

static void assign(std::map<unsigned, Tiles> &carried, ValueRange values) {
  auto next = values.begin();
  for (Tiles &tiles : llvm::make_second_range(carried))
    for (Value &tile : tiles)
      tile = *next++;
}

/// What `level` carries goes round the loop, and ends as its results.
void TileWriter::writeLoop(Expr turn, Location loc, Level &level,
                           function_ref<void()> fill) {
  Value start = getSize(context.getConstant(0)),
        step = getSize(context.getConstant(1)),
        end = getSize(turn.asAtom()->rhs);
  ImplicitLocOpBuilder builder = at(getDepth(), loc);
  auto loop =
      scf::ForOp::create(builder, start, end, step, flatten(level.carried),
                         [](OpBuilder &, Location, Value, ValueRange) {});
  assign(level.carried, loop.getRegionIterArgs());
  level.block = loop.getBody();
  levels.push_back(std::move(level));
  known[turn] = loop.getInductionVar();
  fill();
  level = std::move(levels.back());
  builder.setInsertionPointToEnd(level.block);
  scf::YieldOp::create(builder, flatten(level.carried));
  levels.pop_back();
  assign(level.carried, loop.getResults());
}

/// Only loops around dots are worth the search for their first and last turns.
SmallVector<Expr>
TileWriter::findLiveConditions(unsigned loop, ArrayRef<unsigned> tasks) const {
  SmallVector<unsigned> folds(tasks);
  BitSet used = 0, open = levels.back().open | bit(loop);
  for (unsigned id : tasks) {
    if (!graph[id].isReduction() ||
        !(placement.getFoldedFactors(graph[id]) & bit(loop)))
      return {};
    used |= graph[id].folds | bit(graph[id].foldNumber);
  }
  bool hasDots = false;
  for (unsigned number : getMembers(used)) {
    unsigned id = graph.getFolds()[number];
    if (graph[id].running)
      return {};
    hasDots |= graph[id].isDot && getDomain(id) & bit(loop);
    if (graph[id].isSoFar && getDomain(id) & bit(loop))
      folds.push_back(id);
  }
  if (!hasDots || !graph.getSizes().mayContract())
    return {};
  auto isUnknown = [&](const Atom *variable) {
    return variable->kind == Atom::Data &&
           (graph[variable->tag].folds ||
            facts[variable->tag].factors & bit(loop));
  };
  return llvm::filter_to_vector(
      fusion::findLiveConditions(graph, folds), [&](Expr condition) {
        return isSubset(placement.getLoops(graph.getAxes(condition)) & loops,
                        open) &&
               llvm::none_of(condition.getVariables(), isUnknown);
      });
}

void TileWriter::markIdleTurns(ArrayRef<Expr> live, Location loc) {
  for (Expr condition : live) {
    BitSet dims = placement.getDecidingDims(graph.getAxes(condition));
    Type tile = getType(IndexType::get(loc.getContext()),
                        placement.getFactorsOf(dims), 0);
    if (Value mask =
            writeMask(place(overTiles, condition), tile, 0, getDepth(), loc)) {
      ImplicitLocOpBuilder builder = at(getDepth(), loc);
      kir::IdleUnlessOp::create(builder, mask);
    }
  }
}

void TileWriter::runLoop(unsigned number, ArrayRef<unsigned> tasks) {
  Level &outer = levels.back();
  Level inner;
  inner.open = outer.open | bit(number);
  inner.stamp = ++numStamps;
  BitSet used = 0;
  for (unsigned id : tasks) {
    used |= graph[id].folds;
    if (graph[id].kind == Node::Fold)
      inner.carried[id] = outer.carried.contains(id)
                              ? outer.carried[id]
                              : getIdentity(id, getDepth());
  }
  for (unsigned fold : getMembers(used))
    if (unsigned id = graph.getFolds()[fold];
        (graph[id].running || graph[id].isSoFar) &&
        placement.getFoldedFactors(graph[id]) & bit(number))
      inner.carried[id] = getIdentity(id, getDepth());
  SmallVector<Expr> live = findLiveConditions(number, tasks);
  Location loc = graph[tasks[0]].loc;
  writeLoop(placement.getFactors()[number].digit, loc, inner, [&] {
    markIdleTurns(live, loc);
    runTasks(tasks);
  });
  for (auto &[id, tiles] : inner.carried)
    if (graph[id].isReduction())
      outer.carried[id] = std::move(tiles);
}
