//===- Sequences.cpp - A kernel as several, one after another -------------===//

#include "Dialect/Fusion/Scheduling/Sequences.h"

#include "Dialect/Fusion/Scheduling/OnePass.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::fusion;

using Graphs = SmallVector<KernelGraph, 0>;
using Refs = SmallVector<Ref, 1>;

/// A scan is cut into chunks until each multiprocessor has so many blocks.
static constexpr int64_t kBlocksPerSM = 16, kMoreForColumns = 8;
/// A block's chunk has at least so many elements, and so many for each total.
static constexpr int64_t kMinChunk = 4096, kMinChunkRows = 64;
/// A scan so long takes one block hundreds of launches' time.
static constexpr int64_t kMinRiskyScan = 1 << 17;
/// Each piece repeats the code of those before it, so only a small kernel is
/// cut again, and only so often.
static constexpr unsigned kMaxRecut = 96, kMaxCuts = 3;

namespace {
/// Tensors that hold the results of a node, at each point of some axes.
class Temporary {
public:
  Temporary(const KernelGraph &graph, const Node &node, BitSet axes,
            Block &block);

  void store(KernelGraph &graph, ArrayRef<Ref> values) const;
  Refs load(KernelGraph &graph, ArrayRef<Expr> conditions = {},
            Expr shift = {}) const;
  Expr getStride(Expr axis) const { return offset.getStride(axis).value(); }

private:
  Location loc;
  SmallVector<Value, 1> tensors;
  Expr offset;
};
} // namespace

Temporary::Temporary(const KernelGraph &graph, const Node &node, BitSet axes,
                     Block &block)
    : loc(node.loc) {
  Shape shape, index;
  SmallVector<int64_t> declared;
  // It is laid out as the kernel runs.
  KernelSummary summary(graph);
  std::rotate(summary.dims.begin() + summary.inner,
              summary.dims.begin() + summary.inner + 1, summary.dims.end());
  SmallVector<unsigned> order;
  for (const DimSummary &dim : summary.dims)
    order.append(dim.axes);
  for (unsigned axis : order) {
    if (!(axes & bit(axis)))
      continue;
    shape.push_back(graph.getExtents()[axis]);
    index.push_back(graph.getAxis(axis));
    declared.push_back(
        shape.back().asConstant().value_or(ShapedType::kDynamic));
  }
  ExprContext &context = graph.getContext();
  offset = context.linearize(index, context.getStrides(shape));
  OpBuilder builder(loc.getContext());
  builder.setInsertionPointToEnd(&block);
  for (Type type : node.types)
    tensors.push_back(graph.getSizes().createEmpty(
        builder, loc, RankedTensorType::get(declared, type), shape));
}

void Temporary::store(KernelGraph &graph, ArrayRef<Ref> values) const {
  for (auto [tensor, value] : llvm::zip(tensors, values)) {
    Node store(Node::Store, loc, {}, value);
    store.source = tensor;
    store.offset = offset;
    graph.add(store);
  }
}

Refs Temporary::load(KernelGraph &graph, ArrayRef<Expr> conditions,
                     Expr shift) const {
  return llvm::map_to_vector<1>(tensors, [&](Value tensor) {
    Node load(Node::Load, loc, getElementTypeOrSelf(tensor));
    load.source = tensor;
    load.offset = shift ? offset + shift : offset;
    load.conditions.assign(conditions);
    return graph.add(load);
  });
}

static KernelGraph dropUnusedAxes(const KernelGraph &graph) {
  BitSet used = 0;
  for (const Node &node : graph.getNodes())
    used |= node.axes | toSet(node.over);
  KernelGraph smaller(graph.getSizes());
  SmallVector<Expr> renamed(graph.getExtents().size());
  for (unsigned axis : getMembers(used))
    renamed[axis] = smaller.addAxis(graph.getExtents()[axis]);
  graph.copyInto(
      smaller, llvm::BitVector(graph.getNodes().size(), true),
      [&](const Atom &atom) {
        return atom.kind == Atom::Counter ? renamed[atom.tag] : Expr();
      },
      KernelGraph::keep);
  return smaller;
}

/// Returns the kernel that only computes what `save` stores.
static KernelGraph withOtherStores(const KernelGraph &graph,
                                   KernelGraph::Rewrite save) {
  return graph.transform([&](KernelGraph &first, unsigned id, Node node) {
    return node.isSink() ? Refs() : save(first, id, std::move(node));
  });
}

//===----------------------------------------------------------------------===//
// After folds
//===----------------------------------------------------------------------===//

/// Returns a kernel for the last of the folds that `isSaved` accepts, and one
/// for the rest.
static Graphs cutAfterFolds(const KernelGraph &graph, Block &block,
                            function_ref<bool(unsigned)> isSaved) {
  std::map<unsigned, Temporary> saved;
  llvm::BitVector needed(graph.getNodes().size());
  for (auto [id, node] : llvm::enumerate(graph.getNodes()))
    needed[id] = node.isSink();
  for (int id = needed.find_last(); id >= 0; id = needed.find_prev(id)) {
    const Node &node = graph[id];
    if (node.kind == Node::Fold && isSaved(id))
      saved.try_emplace(id, graph, node, node.axes, block);
    else
      for (unsigned input : node.getInputs())
        needed.set(input);
  }
  if (saved.empty())
    return {};
  return {withOtherStores(graph,
                          [&](KernelGraph &first, unsigned id, Node node) {
                            Refs results = KernelGraph::keep(first, id, node);
                            if (saved.contains(id))
                              saved.at(id).store(first, results);
                            return results;
                          }),
          graph.transform([&](KernelGraph &rest, unsigned id, Node node) {
            return saved.contains(id) ? saved.at(id).load(rest)
                                      : KernelGraph::keep(rest, id, node);
          })};
}

//===----------------------------------------------------------------------===//
// Scans
//===----------------------------------------------------------------------===//

/// Returns the axes that all of the kernel's scans run along, the slowest
/// first, if they wait for no other and nothing else folds those.
static ArrayRef<unsigned> findScanned(const KernelGraph &graph) {
  ArrayRef<unsigned> scanned;
  BitSet scans = 0, others = 0;
  for (const Node &node : graph.getNodes()) {
    if (node.isSort || node.isSequential() ||
        (node.running &&
         (node.folds & scans || (scans && !scanned.equals(node.over)))))
      return {};
    if (node.running) {
      scans |= bit(node.foldNumber);
      scanned = node.over;
    } else if (node.kind == Node::Fold) {
      others |= toSet(node.over);
    }
  }
  return toSet(scanned) & others ? ArrayRef<unsigned>() : scanned;
}

/// Gives `scan` its identity to combine wherever `condition` is negative.
static void maskOperands(KernelGraph &graph, Node &scan, Expr condition) {
  for (auto [position, type] : llvm::enumerate(scan.types)) {
    Ref identity = graph.add(
        Node::constant(scan.loc, scan.combiner.getIdentity(position, type)));
    scan.operands[position] = graph.add(
        Node::compute<arith::SelectOp>(scan.loc, type,
                                       {graph.addMask(scan.loc, condition),
                                        scan.operands[position], identity}));
  }
}

/// Returns `graph` with the last of `slow` as a number of chunks and, next to
/// it, the `length` of one. Scans start anew at each point of `slow`.
static KernelGraph splitAxis(const KernelGraph &graph, ArrayRef<unsigned> slow,
                             Expr chunks, Expr length) {
  unsigned axis = slow.back();
  KernelGraph split(graph.getSizes());
  SmallVector<Expr> renamed;
  for (auto [number, extent] : llvm::enumerate(graph.getExtents())) {
    Expr start = number == axis ? split.addAxis(chunks) * length : extent * 0;
    renamed.push_back(start + split.addAxis(number == axis ? length : extent));
  }
  SmallVector<unsigned> ids;
  for (Node node : graph.getNodes()) {
    for (Ref &operand : node.operands)
      operand.node = ids[operand.node];
    node.replace([&](const Atom &atom) {
      return atom.kind == Atom::Data ? graph.getContext().getData(ids[atom.tag])
             : atom.kind == Atom::Counter ? renamed[atom.tag]
                                          : Expr();
    });
    Expr isInside = graph.getExtents()[axis] - renamed[axis] - 1;
    if (node.axes & bit(axis) && (node.kind == Node::Load || node.isSink()))
      node.conditions.push_back(isInside);
    // With no slower axis, what is past the end comes after all that is stored.
    if (node.running && slow.size() > 1) {
      maskOperands(split, node, isInside);
      node.over.erase(node.over.begin(), node.over.begin() + slow.size() - 1);
    }
    for (unsigned old : std::exchange(node.over, {})) {
      if (old == axis && !node.running)
        node.over.push_back(axis);
      node.over.push_back(old + (old >= axis));
    }
    ids.push_back(split.add(std::move(node)).node);
  }
  return split;
}

/// Appends the ops of the combiner of `scan`.
static Refs combine(KernelGraph &graph, const Node &scan, ArrayRef<Ref> left,
                    ArrayRef<Ref> right) {
  Block scratch;
  DenseMap<Value, Ref> refs;
  for (Ref ref : llvm::concat<const Ref>(left, right))
    refs[scratch.addArgument(graph.getType(ref), scan.loc)] = ref;
  auto getRef = [&](Value value) { return refs.at(value); };
  OpBuilder builder(scan.loc.getContext());
  builder.setInsertionPointToEnd(&scratch);
  SmallVector<Value> results = scan.combiner.build(
      builder, scan.loc, scratch.getArguments().take_front(left.size()),
      scratch.getArguments().drop_front(left.size()));
  for (Operation &op : scratch) {
    Ref node = graph.add(
        Node::compute(&op, llvm::map_to_vector(op.getOperands(), getRef)));
    for (OpResult value : op.getResults())
      refs[value] = {node.node, value.getResultNumber()};
  }
  return llvm::map_to_vector<1>(results, getRef);
}

/// Appends the total of each chunk. A region need not commute, so its total is
/// picked from the end of its scan.
static Refs addTotals(KernelGraph &graph, Node scan, ArrayRef<Ref> running) {
  scan.running = false;
  if (!scan.combiner.kind) {
    scan.operands.assign(running);
    scan.conditions.clear();
    for (unsigned axis : scan.over)
      scan.conditions.push_back(graph.getAxis(axis) - graph.getExtents()[axis] +
                                1);
  }
  return KernelGraph::keep(graph, 0, scan);
}

/// Appends the scan of the totals before each of the chunks along `slow`.
static Refs addPrefixes(KernelGraph &graph, Node scan, ArrayRef<unsigned> slow,
                        const Temporary &totals) {
  ExprContext &context = graph.getContext();
  SmallVector<Expr> index, extents, strides;
  for (unsigned axis : slow) {
    index.push_back(graph.getAxis(axis));
    extents.push_back(graph.getExtents()[axis]);
    strides.push_back(totals.getStride(index.back()));
  }
  Expr previous = context.linearize(index, context.getStrides(extents)) - 1;
  Expr shift =
      context.linearize(context.delinearize(previous, extents), strides) -
      context.linearize(index, strides);
  scan.operands.assign(totals.load(graph, previous, shift));
  maskOperands(graph, scan, previous);
  scan.over.assign(slow);
  scan.conditions.clear();
  return KernelGraph::keep(graph, 0, scan);
}

/// Returns kernels for the total of each chunk, for what comes before each, and
/// for the scan of each from there. The axes `slow` count the chunks.
static Graphs cutScans(const KernelGraph &graph, ArrayRef<unsigned> slow,
                       Block &block) {
  std::map<unsigned, Temporary> totals, prefixes;
  for (unsigned id : graph.getFolds())
    if (const Node &scan = graph[id]; scan.running)
      for (auto *saved : {&totals, &prefixes})
        saved->try_emplace(id, graph, scan,
                           (scan.axes | toSet(slow)) & ~toSet(scan.over),
                           block);
  return {withOtherStores(graph,
                          [&](KernelGraph &first, unsigned id, Node node) {
                            Refs results = KernelGraph::keep(first, id, node);
                            if (node.running)
                              totals.at(id).store(
                                  first, addTotals(first, node, results));
                            return results;
                          }),
          withOtherStores(graph,
                          [&](KernelGraph &second, unsigned id, Node node) {
                            if (!node.running)
                              return KernelGraph::keep(second, id, node);
                            Refs before =
                                addPrefixes(second, node, slow, totals.at(id));
                            prefixes.at(id).store(second, before);
                            return before;
                          }),
          graph.transform([&](KernelGraph &last, unsigned id, Node node) {
            Refs results = KernelGraph::keep(last, id, node);
            return node.running ? combine(last, node,
                                          prefixes.at(id).load(last), results)
                                : results;
          })};
}

/// Whether each block loops through a scan that is known to be long, while the
/// call may give only one. A guess at their number then risks far more than a
/// cut can cost.
static bool mayRunAlone(const Candidate &whole) {
  const KernelGraph &graph = whole.graph;
  BitSet looped = toSet(findScanned(graph)) & getLoopedAxes(whole.schedule);
  return graph.getExtent(looped).asConstant().value_or(0) >= kMinRiskyScan &&
         !Placement(graph, whole.schedule).getNumBlocks().asConstant();
}

/// Cuts the longest of the axes `scanned`. A dynamic length gets its chunks at
/// the launch.
static Graphs cutIntoChunks(const Candidate &whole, const KernelGraph &graph,
                            ArrayRef<unsigned> scanned, const Target &target,
                            Block &block) {
  const unsigned *longest =
      std::ranges::max_element(scanned, {}, [&](unsigned axis) {
        return estimate(graph.getExtents()[axis]);
      });
  unsigned axis = *longest;
  SmallVector<unsigned> slow(scanned.begin(), longest + 1);
  Placement placement(whole.graph, whole.schedule);
  int64_t blocks = guess(placement.getNumBlocks()), across = 1;
  for (auto [number, dim] : llvm::enumerate(whole.schedule.dims))
    if (!llvm::is_contained(dim.axes, axis))
      across *= whole.schedule.getTileSize(number);
  int64_t least = std::max<int64_t>(
      kMinChunk / static_cast<int64_t>(llvm::PowerOf2Ceil(across)),
      kMinChunkRows);
  Expr extent = graph.getExtents()[axis];
  if (blocks >= 4 * target.numSMs || estimate(extent) < 4 * least)
    return {};
  ExprContext &context = graph.getContext();
  blocks = mayRunAlone(whole) ? 1 : blocks;
  int64_t most = kBlocksPerSM * target.numSMs / blocks;
  // Many columns get more chunks, so that each can be one thread's.
  if (across > 1)
    most *= std::clamp<int64_t>(blocks / 2, 1, kMoreForColumns);
  Expr length =
      max(extent.ceilDiv(least * most), context.getConstant(1)) * least;
  Expr chunks = min(extent.ceilDiv(length), context.getConstant(most));
  KernelGraph split = splitAxis(graph, slow, chunks, length);
  for (unsigned &other : slow)
    other += other > axis;
  return cutScans(split, slow, block);
}

//===----------------------------------------------------------------------===//
// Choosing
//===----------------------------------------------------------------------===//

/// The segmenter has cut whatever needs it at the sizes that it knows.
static Graphs cut(const KernelGraph &graph,
                  const std::optional<Candidate> &whole, const Target &target,
                  Block &block) {
  ArrayRef<Expr> extents = graph.getExtents();
  ArrayRef<unsigned> scanned = findScanned(graph);
  if (graph.getFolds().empty() ||
      graph.getFolds().size() > KernelGraph::kMaxFolds / 2 ||
      extents.size() == KernelGraph::kMaxAxes ||
      graph.getSizes().isBatchInvariant() ||
      llvm::any_of(extents, [](Expr e) { return e.getRange().hi <= 0; }) ||
      (scanned.empty() &&
       llvm::all_of(extents, std::mem_fn(&Expr::asConstant))))
    return {};
  KernelSummary summary(graph);
  if (summary.limited || summary.largeAccesses.empty() ||
      graph[summary.largeAccesses[0]].axes != graph.getAllAxes())
    return {};
  if (!scanned.empty())
    return whole ? cutIntoChunks(*whole, graph, scanned, target, block)
                 : Graphs();
  BitSet looped = whole ? getLoopedAxes(whole->schedule) : graph.getAllAxes();
  BitSet stored = 0, phases = 0;
  for (auto [id, node] : llvm::enumerate(graph.getNodes())) {
    stored |= node.isSink() ? node.axes : 0;
    phases |= node.isReduction() ? summary.phases[id] : 0;
  }
  // Of a kernel that is all folds, the last two phases may be one pass.
  BitSet again = summary.revisited & looped;
  bool isJoined = !again || deriveOnePass(graph, Shifter::Thread);
  BitSet early = stored & again ? phases : phases >> (isJoined ? 2 : 1);
  if (again)
    return cutAfterFolds(graph, block, [&](unsigned id) {
      return graph[id].isReduction() && toSet(graph[id].over) & again &&
             summary.phases[id] & early;
    });
  // A scan can be cut into chunks once no other fold shares its axis.
  return cutAfterFolds(graph, block, [&](unsigned id) {
    const Node &scan = graph[id];
    return scan.running && !scan.isSort &&
           llvm::any_of(graph.getFolds(), [&](unsigned user) {
             return graph[user].folds & bit(scan.foldNumber) &&
                    toSet(graph[user].over) & toSet(scan.over) & looped;
           });
  });
}

static void append(Sequence &sequence, Candidate candidate) {
  Cost &sum = sequence.cost;
  for (double Cost::*term : {&Cost::memory, &Cost::arithmetic, &Cost::cache,
                             &Cost::block, &Cost::waits, &Cost::latency})
    sum.*term += candidate.cost.*term;
  sum.launches =
      candidate.cost.launches + (sequence.kernels.empty() ? 0 : sum.launches);
  sum.isOpenEnded |= candidate.cost.isOpenEnded;
  sum.mayBeQuadratic |= candidate.cost.mayBeQuadratic;
  sequence.kernels.push_back(std::move(candidate));
}

static std::optional<Sequence> scheduleCut(const KernelGraph &graph,
                                           const Target &target,
                                           ScheduleOptions options,
                                           unsigned cutsLeft) {
  std::optional<Candidate> whole = scheduleKernel(graph, target, options);
  Sequence pieces{{}, std::make_unique<Block>(), {}};
  Graphs graphs =
      cutsLeft > 0 ? cut(graph, whole, target, *pieces.temporaries) : Graphs();
  options.isPiece = true;
  for (const KernelGraph &piece : graphs) {
    // Either of two may be a chain, or a scan.
    bool isChain = graphs.size() == 2 && graph.getNodes().size() <= kMaxRecut;
    std::optional<Sequence> inner = scheduleCut(
        dropUnusedAxes(piece), target, options, isChain ? cutsLeft - 1 : 0);
    if (!inner) {
      pieces.kernels.clear();
      break;
    }
    Block &temporaries = *pieces.temporaries;
    temporaries.getOperations().splice(temporaries.end(),
                                       inner->temporaries->getOperations());
    for (Candidate &candidate : inner->kernels)
      append(pieces, std::move(candidate));
  }
  if (!pieces.kernels.empty() &&
      (!whole || mayRunAlone(*whole) ||
       pieces.cost.getTime(target.numSMs) < whole->cost.getTime(target.numSMs)))
    return pieces;
  if (!whole)
    return std::nullopt;
  Sequence single{{}, std::make_unique<Block>(), {}};
  append(single, std::move(*whole));
  return single;
}

std::optional<Sequence> fusion::scheduleSequence(const KernelGraph &graph,
                                                 const Target &target,
                                                 ScheduleOptions options) {
  return scheduleCut(graph, target, options, kMaxCuts);
}
