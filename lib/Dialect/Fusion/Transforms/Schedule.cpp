//===- Schedule.cpp - Gives kernels schedules, under guards if need be ----===//

#include "Dialect/Fusion/Scheduling/Hints.h"
#include "Dialect/Fusion/Scheduling/Joins.h"
#include "Dialect/Fusion/Scheduling/Sequences.h"
#include "Dialect/Fusion/Scheduling/Variants.h"
#include "Dialect/Fusion/Segmentation/Segmenter.h"
#include "Dialect/Fusion/Sizes/Entries.h"
#include "Dialect/Fusion/Transforms/RewriteKernels.h"
#include "fusion/Dialect/Fusion/Transforms/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Transforms/RegionUtils.h"

namespace mlir::fusion {
#define GEN_PASS_DEF_SCHEDULEPASS
#include "fusion/Dialect/Fusion/Transforms/Passes.h.inc"
} // namespace mlir::fusion

using namespace mlir;
using namespace mlir::fusion;

/// This many independent kernels, of at most so many bytes each, are a crowd.
static constexpr size_t kMinCrowd = 8;
static constexpr double kMaxCrowdedBytes = 16 << 20;

namespace {
class KernelScheduler {
public:
  KernelScheduler(KernelOp kernel, SizeAnalysis &sizes, const Target &target)
      : builder(kernel), loc(kernel.getLoc()), sizes(sizes), target(target) {}

  /// Emits `graph` with a schedule, or returns nothing if it has none.
  std::optional<ValueRange> emit(const KernelGraph &graph) {
    std::optional<Variant> aligned = assumeAligned(graph);
    if (!aligned)
      return emitBounded(graph);
    return emitGuard(
        aligned->margin, [&] { return emitBounded(aligned->graph); },
        [&] { return emitBounded(graph); });
  }

private:
  using Emitter = function_ref<std::optional<ValueRange>()>;

  std::optional<ValueRange> emitBounded(const KernelGraph &graph) {
    // A division by a dynamic size costs more than all else in a copy.
    bool isJoined = graph.getFolds().empty() &&
                    !graph.getExtent(graph.getAllAxes() & ~bit(0)).asConstant();
    KernelGraph general = isJoined ? joinNeighbours(graph) : graph;
    return emitFirstOf(assumeBounded(general), general);
  }

  std::optional<ValueRange> emitFirstOf(ArrayRef<Variant> variants,
                                        const KernelGraph &general) {
    if (variants.empty())
      return emitBest(general);
    return emitGuard(
        variants[0].margin, [&] { return emitBest(variants[0].graph); },
        [&] { return emitFirstOf(variants.drop_front(), general); });
  }

  std::optional<ValueRange> emitBest(const KernelGraph &graph) {
    Expr margin = getLongItemsMargin(KernelSummary(graph));
    if (margin.asCondition().asConstant())
      return emitBest(graph, {});
    return emitGuard(
        margin, [&] { return emitBest(graph, {}); },
        [&] {
          std::optional<ValueRange> results =
              emitBest(graph, {.hasShortItems = true});
          return results ? results : emitBest(graph, {});
        });
  }

  std::optional<ValueRange> emitBest(const KernelGraph &graph,
                                     ScheduleOptions options) {
    std::optional<Sequence> sequence = scheduleSequence(graph, target, options);
    if (!sequence)
      return std::nullopt;
    builder.getBlock()->getOperations().splice(
        builder.getInsertionPoint(), sequence->temporaries->getOperations());
    IRMapping filled;
    KernelOp kernel;
    for (Candidate &candidate : sequence->kernels) {
      kernel = emit(candidate, filled);
      filled.map(kernel.getOutputs(), kernel.getResults());
    }
    return kernel.getResults();
  }

  KernelOp emit(Candidate &candidate, const IRMapping &filled) {
    prefetch(candidate, target);
    auto &[placed, schedule, cost] = candidate;
    for (auto [id, node] : llvm::enumerate(placed.getNodes()))
      if (node.kind == Node::Load)
        placed.edit(id).source = filled.lookupOrDefault(node.source);
    int64_t registers = completeSchedule(placed, schedule, target);
    KernelOp kernel = placed.write(builder, &schedule);
    kernel.setRegisters(registers);
    return kernel;
  }

  /// A variant that has no schedule is left out.
  std::optional<ValueRange> emitGuard(Expr margin, Emitter special,
                                      Emitter general) {
    std::array<std::unique_ptr<Block>, 2> blocks;
    ValueRange results;
    for (auto [block, emitter] :
         llvm::zip(blocks, std::array{special, general})) {
      OpBuilder::InsertionGuard guard(builder);
      block = std::make_unique<Block>();
      builder.setInsertionPointToEnd(block.get());
      std::optional<ValueRange> values = emitter();
      if (!values) {
        block.reset();
        break;
      }
      scf::YieldOp::create(builder, loc, results = *values);
    }
    if (!blocks[1])
      return blocks[0] ? std::nullopt : general();
    Value zero = sizes.materialize(sizes.getContext().getConstant(0));
    Value holds = arith::CmpIOp::create(builder, loc, arith::CmpIPredicate::sge,
                                        sizes.materialize(margin), zero);
    auto choice = scf::IfOp::create(builder, loc, results.getTypes(), holds,
                                    false, false);
    for (auto [region, block] : llvm::zip(choice->getRegions(), blocks))
      region.push_back(block.release());
    for (auto [result, value] : llvm::zip(choice.getResults(), results))
      sizes.setShape(result, sizes.getShape(value));
    return choice.getResults();
  }

  OpBuilder builder;
  Location loc;
  SizeAnalysis &sizes;
  const Target &target;
};
} // namespace

/// Returns the kernels that gain more by sharing a launch than by clusters,
/// which cannot share one. Kernels at one depth do not wait for each other.
static DenseSet<Operation *> findCrowds(func::FuncOp entry,
                                        SizeAnalysis &sizes) {
  DenseMap<Operation *, unsigned> depths;
  DenseMap<unsigned, SmallVector<Operation *>> small;
  for (Operation &op : entry.front()) {
    SetVector<Value> used(llvm::from_range, op.getOperands());
    getUsedValuesDefinedAbove(op.getRegions(), used);
    unsigned depth = 0;
    for (Value value : used)
      depth = std::max(depth, depths.lookup(value.getDefiningOp()));
    depths[&op] = depth + isa<KernelOp>(op);
    if (!isa<KernelOp>(op))
      continue;
    double bytes = 0;
    for (Value value : used)
      bytes += estimateBytes(value, sizes);
    if (bytes <= kMaxCrowdedBytes)
      small[depth].push_back(&op);
  }
  DenseSet<Operation *> crowded;
  for (ArrayRef<Operation *> kernels : llvm::make_second_range(small))
    if (kernels.size() >= kMinCrowd)
      crowded.insert_range(kernels);
  return crowded;
}

/// Emits a scheduled form of `kernel` before it. Returns the result that holds
/// each tensor that it writes.
static FailureOr<DenseMap<Value, Value>> emitScheduled(KernelOp kernel,
                                                       SizeAnalysis &sizes,
                                                       const Target &target,
                                                       bool isCrowded) {
  FailureOr<KernelGraph> graph = KernelGraph::read(kernel, sizes);
  if (failed(graph))
    return failure();
  DenseMap<Value, Value> written;
  if (llvm::none_of(graph->getNodes(), [](const Node &node) {
        return node.kind == Node::Store &&
               !llvm::is_contained(node.conditions, -1);
      }))
    return written;
  std::optional<ValueRange> results;
  if (isCrowded) {
    Target unclustered = target;
    unclustered.maxCluster = 1;
    results = KernelScheduler(kernel, sizes, unclustered).emit(*graph);
  }
  if (!results)
    results = KernelScheduler(kernel, sizes, target).emit(*graph);
  if (!results)
    return emitError(kernel.getLoc(),
                     "no schedule suits all of the kernel's folds");
  for (auto [output, result] : llvm::zip(graph->getOutputs(), *results))
    written[output] = result;
  return written;
}

static LogicalResult scheduleEntry(func::FuncOp entry, SizeAnalysis &sizes,
                                   const Target &target) {
  DenseSet<Operation *> crowded;
  if (!sizes.isBatchInvariant())
    crowded = findCrowds(entry, sizes);
  auto schedule = [&](KernelOp kernel) -> LogicalResult {
    if (kernel.getSchedule())
      return readScheduled(kernel, sizes, target);
    auto written =
        emitScheduled(kernel, sizes, target, crowded.contains(kernel));
    if (succeeded(written))
      replaceKernel(kernel, *written);
    return written;
  };
  if (failed(rewriteKernels(
          entry, sizes, [](KernelOp) { return true; }, schedule, crowded)))
    return failure();
  eraseDeadOps(entry);
  return success();
}

namespace {
struct SchedulePass : fusion::impl::SchedulePassBase<SchedulePass> {
  using Base::Base;
  void runOnOperation() override {
    if (failed(forEachEntry(getOperation(), arch, scheduleEntry)))
      signalPassFailure();
  }
};
} // namespace
