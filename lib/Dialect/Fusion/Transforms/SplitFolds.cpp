//===- SplitFolds.cpp - Finishes folds that span the grid in a second kernel //

#include "Dialect/Fusion/Sizes/Entries.h"
#include "Dialect/Fusion/Transforms/FitClusters.h"
#include "Dialect/Fusion/Transforms/RewriteKernels.h"
#include "fusion/Dialect/Fusion/Transforms/Passes.h"

namespace mlir::fusion {
#define GEN_PASS_DEF_SPLITFOLDSPASS
#include "fusion/Dialect/Fusion/Transforms/Passes.h.inc"
} // namespace mlir::fusion

using namespace mlir;
using namespace mlir::fusion;

namespace {
class FoldSplitter {
public:
  FoldSplitter(KernelOp kernel, const KernelGraph &graph, const Target &target)
      : kernel(kernel), builder(kernel), graph(graph),
        context(graph.getContext()), target(target),
        schedule(kernel.getScheduleAttr().getValue()),
        placement(graph, schedule),
        lateSinks(findLateSinks(graph, placement, split)) {}

  LogicalResult run();

private:
  bool isSplit(const Node &node) const {
    return node.kind == Node::Fold && split & bit(node.foldNumber);
  }
  /// Returns the grid factors that `fold` spans.
  SmallVector<unsigned> getParts(const Node &fold) const {
    return getMembers(placement.getFoldedFactors(fold) &
                      placement.getBoundTo(Binding::Grid));
  }
  Shape getPartialShape(const Node &fold) const;
  SmallVector<Ref, 1> storePartials(KernelGraph &first, unsigned id, Node fold);
  KernelGraph buildFirst();
  KernelGraph buildSecond();
  std::optional<Candidate> inheritSchedule(KernelGraph second) const;
  KernelOp emit(const KernelGraph &part, const Schedule &chosen);

  KernelOp kernel;
  OpBuilder builder;
  const KernelGraph &graph;
  ExprContext &context;
  const Target &target;
  const Schedule &schedule;
  Placement placement;
  BitSet split = 0;
  SmallVector<unsigned> lateSinks;
  /// The tensors of partial results, by fold.
  DenseMap<unsigned, SmallVector<Value>> partials;
  DenseMap<Value, Value> written;
  /// The second kernel's axes, for the first one's grid factors and axes.
  DenseMap<unsigned, Expr> parts, renamed;
};
} // namespace

Shape FoldSplitter::getPartialShape(const Node &fold) const {
  Shape shape;
  for (unsigned factor : getParts(fold))
    shape.push_back(placement.getFactors()[factor].size);
  for (unsigned axis : getMembers(fold.axes))
    shape.push_back(graph.getExtents()[axis]);
  return shape;
}

SmallVector<Ref, 1> FoldSplitter::storePartials(KernelGraph &first, unsigned id,
                                                Node fold) {
  SmallVector<Expr> index;
  for (unsigned factor : getParts(graph[id])) {
    Node part(Node::Part, fold.loc, builder.getIndexType());
    part.over = {
        schedule.dims[placement.getFactors()[factor].dim].axes.front()};
    index.push_back(context.getData(first.add(part).node));
  }
  for (unsigned axis : getMembers(graph[id].axes))
    index.push_back(graph.getAxis(axis));
  Shape shape = getPartialShape(graph[id]);
  auto declared = llvm::map_to_vector(shape, [](Expr size) {
    return size.asConstant().value_or(ShapedType::kDynamic);
  });

  fold.partial = true;
  SmallVector<Ref, 1> results =
      fold.stage == FoldStage::Blocks
          ? SmallVector<Ref, 1>(ArrayRef(fold.operands))
          : KernelGraph::keep(first, id, fold);
  unsigned layout = 0;
  for (Ref result : results)
    layout = std::max(layout, first[result.node].layout);
  for (auto [result, type] : llvm::zip(results, fold.types)) {
    Node store(Node::Store, fold.loc, {}, result);
    store.layout = layout;
    store.source = graph.getSizes().createEmpty(
        builder, fold.loc, RankedTensorType::get(declared, type), shape);
    store.offset = context.linearize(index, context.getStrides(shape));
    if (llvm::is_contained(shape, context.getConstant(0)))
      store.conditions = {context.getConstant(-1)};
    partials[id].push_back(store.source);
    first.add(store);
  }
  return results;
}

KernelGraph FoldSplitter::buildFirst() {
  return graph.transform([&](KernelGraph &first, unsigned id, Node node) {
    if (llvm::is_contained(lateSinks, id))
      return SmallVector<Ref, 1>();
    return isSplit(node) ? storePartials(first, id, node)
                         : KernelGraph::keep(first, id, node);
  });
}

KernelGraph FoldSplitter::buildSecond() {
  llvm::BitVector needed(graph.getNodes().size());
  BitSet axes = 0;
  for (unsigned sink : lateSinks)
    needed.set(sink);
  for (int id = needed.find_last(); id >= 0; id = needed.find_prev(id)) {
    axes |= graph[id].axes;
    if (isSplit(graph[id]))
      continue;
    axes |= toSet(graph[id].over);
    for (unsigned input : graph[id].getInputs())
      needed.set(input);
  }

  KernelGraph second(graph.getSizes());
  for (unsigned id : needed.set_bits())
    for (unsigned factor :
         isSplit(graph[id]) ? getParts(graph[id]) : SmallVector<unsigned>())
      if (!parts.contains(factor))
        parts[factor] = second.addAxis(placement.getFactors()[factor].size);
  for (unsigned axis : getMembers(axes))
    renamed[axis] = second.addAxis(graph.getExtents()[axis]);

  auto rename = [&](const Atom &atom) {
    return atom.kind == Atom::Counter ? renamed.lookup(atom.tag) : Expr();
  };
  graph.copyInto(
      second, needed, rename, [&](KernelGraph &, unsigned id, Node node) {
        node.makePlain();
        if (isSplit(node)) {
          SmallVector<Expr> index;
          node.over.clear();
          node.conditions.clear();
          node.operands.clear();
          node.stage = FoldStage::Whole;
          node.isDot = false;
          for (unsigned factor : getParts(graph[id])) {
            index.push_back(parts[factor]);
            node.over.push_back(parts[factor].asAtom()->tag);
          }
          for (unsigned axis : getMembers(graph[id].axes))
            index.push_back(renamed[axis]);
          for (auto [tensor, type] : llvm::zip(partials[id], node.types)) {
            Node load(Node::Load, node.loc, type);
            load.source = written[tensor];
            load.offset = context.linearize(
                index, context.getStrides(getPartialShape(graph[id])));
            node.operands.push_back(second.add(load));
          }
        }
        return KernelGraph::keep(second, id, node);
      });
  return second;
}

/// Gives `second` the schedule of the whole kernel, with innermost loops over
/// the parts. That suits what the scheduler would only take in two launches,
/// such as the maxima of both the rows and the columns of a sum.
std::optional<Candidate>
FoldSplitter::inheritSchedule(KernelGraph second) const {
  Schedule kept;
  kept.layouts = {schedule.layouts[0]};
  for (const Dimension &dim : schedule.dims) {
    Dimension &left = kept.dims.emplace_back();
    for (unsigned axis : dim.axes)
      if (Expr counter = renamed.lookup(axis))
        left.axes.push_back(counter.asAtom()->tag);
  }
  for (Factor factor : schedule.outer)
    if (!kept.dims[factor.dim].axes.empty())
      kept.outer.push_back(factor);
  // The parts are the first axes.
  for (unsigned axis = 0; axis < parts.size(); ++axis) {
    kept.outer.push_back({Binding::Serial,
                          static_cast<unsigned>(kept.dims.size()),
                          Factor::kRest});
    kept.dims.push_back({{axis}});
  }
  if (checkSchedule(second, kept, target))
    return std::nullopt;
  return Candidate{std::move(second), kept, {}};
}

KernelOp FoldSplitter::emit(const KernelGraph &part, const Schedule &chosen) {
  KernelOp emitted = part.write(builder, &chosen);
  for (auto [output, result] :
       llvm::zip(emitted.getOutputs(), emitted.getResults()))
    written[output] = result;
  return emitted;
}

/// Pads a one-block schedule with idle warps to `threads`, if it can be.
static bool makeTail(const KernelGraph &graph, Schedule &schedule,
                     int64_t threads) {
  if (Placement(graph, schedule).getNumBlocks() != 1 ||
      threads % schedule.getNumThreads() != 0)
    return false;
  if (int64_t warps = threads / schedule.getNumThreads(); warps > 1) {
    auto idle = static_cast<unsigned>(schedule.dims.size());
    schedule.dims.emplace_back();
    for (Factors &layout : schedule.layouts)
      layout.insert(layout.begin(), {Binding::Warps, idle, warps});
  }
  return true;
}

LogicalResult FoldSplitter::run() {
  if (!split)
    return success();
  KernelGraph first = buildFirst();
  // A peel follows some access, and the one that suited it may be a late store.
  Schedule unpeeled = schedule;
  for (Dimension &dim : unpeeled.dims)
    dim.peel = 1;
  if (unpeeled != schedule && checkSchedule(first, schedule, target)) {
    kernel.setScheduleAttr(ScheduleAttr::get(kernel.getContext(), unpeeled));
    return FoldSplitter(kernel, graph, target).run();
  }
  emit(first, schedule).setRegistersAttr(kernel.getRegistersAttr());
  KernelGraph rest = buildSecond();
  std::optional<Candidate> candidate =
      scheduleKernel(rest, target, {.maySplit = false});
  if (!candidate)
    candidate = inheritSchedule(rest);
  if (!candidate)
    return emitError(kernel.getLoc(),
                     "the schedule cannot be honoured: no schedule suits "
                     "what follows the fold that is spread over the grid");
  Schedule padded = candidate->schedule;
  bool isTail = schedule.getClusterSize() == 1 &&
                placement.getNumBlocks().getRange().lo > 0 &&
                makeTail(candidate->graph, padded, schedule.getNumThreads()) &&
                !checkSchedule(candidate->graph, padded, target);
  KernelOp second =
      emit(candidate->graph, isTail ? padded : candidate->schedule);
  second.setTail(isTail);
  replaceKernel(kernel, written);
  return fitClusters(second, graph.getSizes(), target, {.maySplit = false});
}

static LogicalResult splitFolds(func::FuncOp entry, SizeAnalysis &sizes,
                                const Target &target) {
  auto maySplit = [](KernelOp kernel) {
    return kernel.getSchedule() &&
           llvm::any_of(kernel.getOps(), llvm::IsaPred<FoldOp, DotOp>);
  };
  auto split = [&](KernelOp kernel) {
    FailureOr<KernelGraph> graph = KernelGraph::read(kernel, sizes);
    return failed(graph) ? failure()
                         : FoldSplitter(kernel, *graph, target).run();
  };
  if (failed(rewriteKernels(entry, sizes, maySplit, split)))
    return failure();
  eraseDeadOps(entry);
  return success();
}

namespace {
struct SplitFoldsPass : fusion::impl::SplitFoldsPassBase<SplitFoldsPass> {
  using Base::Base;
  void runOnOperation() override {
    if (failed(forEachEntry(getOperation(), arch, splitFolds)))
      signalPassFailure();
  }
};
} // namespace
