//===- FitClusters.cpp - Clusters as the device allows them ---------------===//
//
// A cluster lies within one group of multiprocessors, and the groups differ
// from card to card of one model. So only the driver knows how many clusters
// fit, or whether any do.
//
//===----------------------------------------------------------------------===//

#include "Dialect/Fusion/Transforms/FitClusters.h"

#include "Dialect/Fusion/IR/Pieces.h"
#include "Dialect/Fusion/Sizes/Entries.h"
#include "Dialect/Fusion/Transforms/RewriteKernels.h"
#include "fusion/Dialect/Fusion/Transforms/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace mlir::fusion {
#define GEN_PASS_DEF_FITCLUSTERSPASS
#include "fusion/Dialect/Fusion/Transforms/Passes.h.inc"
} // namespace mlir::fusion

using namespace mlir;
using namespace mlir::fusion;

/// Returns the argument through which `kernel` learns of the device.
static Value askDevice(KernelOp kernel) {
  auto entry = kernel->getParentOfType<func::FuncOp>();
  Builder builder(kernel);
  StringRef name = FusionDialect::kResidentClustersAttr;
  unsigned position = entry.getNumArguments();
  (void)entry.insertArgument(position, builder.getIndexType(),
                             builder.getDictionaryAttr(builder.getNamedAttr(
                                 name, builder.getUnitAttr())),
                             kernel.getLoc());
  kernel->setAttr(name, builder.getI64IntegerAttr(position));
  // The plan asks the device, and ignores what the call of a piece passes.
  if (isPiece(entry))
    entry->getParentOp()->walk([&](func::CallOp call) {
      if (OpBuilder before(call); call.getCallee() == entry.getName())
        call.getOperandsMutable().append(
            {arith::ConstantIndexOp::create(before, call.getLoc(), 0)});
    });
  return entry.getArgument(position);
}

static void addAlternative(KernelOp kernel, const Candidate &candidate,
                           SizeAnalysis &sizes) {
  ImplicitLocOpBuilder builder(kernel.getLoc(), kernel);
  Value one = sizes.materialize(sizes.getContext().getConstant(1));
  Value fits = arith::CmpIOp::create(builder, arith::CmpIPredicate::sge,
                                     askDevice(kernel), one);
  auto guard = scf::IfOp::create(builder, kernel.getResultTypes(), fits,
                                 /*addThenBlock=*/true, /*addElseBlock=*/true);
  kernel->replaceAllUsesWith(guard);
  for (auto [result, output] :
       llvm::zip(guard.getResults(), kernel.getOutputs()))
    sizes.setShape(result, sizes.getShape(output));

  kernel->moveBefore(guard.thenBlock(), guard.thenBlock()->end());
  builder.setInsertionPointAfter(kernel);
  scf::YieldOp::create(builder, kernel.getResults());

  builder.setInsertionPointToEnd(guard.elseBlock());
  KernelOp other = candidate.graph.write(builder, &candidate.schedule);
  IRMapping written;
  written.map(other.getOutputs(), other.getResults());
  scf::YieldOp::create(
      builder, llvm::map_to_vector(kernel.getOutputs(), [&](Value output) {
        return written.lookupOrDefault(output);
      }));
}

static bool needsAlternative(KernelOp kernel) {
  ScheduleAttr schedule = kernel.getScheduleAttr();
  // Partial results tie a kernel to the grid that it has.
  return schedule && schedule.getValue().getClusterSize() > 1 &&
         !kernel->hasAttr(FusionDialect::kResidentClustersAttr) &&
         kernel.getOps<PartOp>().empty();
}

LogicalResult fusion::fitClusters(KernelOp kernel, SizeAnalysis &sizes,
                                  Target target, ScheduleOptions options) {
  if (!needsAlternative(kernel))
    return success();
  FailureOr<KernelGraph> graph = KernelGraph::read(kernel, sizes);
  if (failed(graph))
    return failure();
  // Multiprocessors come in pairs, on every device that has `wgmma`.
  if (target.hasWarpgroups &&
      kernel.getScheduleAttr().getValue().getClusterSize() == 2 &&
      graph->getStages() > 1)
    return success();
  target.maxCluster = 1;
  if (std::optional<Candidate> candidate =
          scheduleKernel(graph->getPlain(), target, options)) {
    prefetch(*candidate, target);
    addAlternative(kernel, *candidate, sizes);
  }
  return success();
}

static LogicalResult fitEntry(func::FuncOp entry, SizeAnalysis &sizes,
                              const Target &target) {
  return rewriteKernels(entry, sizes, needsAlternative, [&](KernelOp kernel) {
    return fitClusters(kernel, sizes, target);
  });
}

namespace {
struct FitClustersPass : fusion::impl::FitClustersPassBase<FitClustersPass> {
  using Base::Base;
  void runOnOperation() override {
    if (failed(forEachEntry(getOperation(), arch, fitEntry)))
      signalPassFailure();
  }
};
} // namespace
