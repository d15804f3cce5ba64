//===- CompleteSchedules.cpp - Makes the choices that schedules leave open ===//

#include "Dialect/Fusion/Kernel/Placement.h"
#include "Dialect/Fusion/Scheduling/Hints.h"
#include "Dialect/Fusion/Sizes/Entries.h"
#include "Dialect/Fusion/Transforms/RewriteKernels.h"
#include "fusion/Dialect/Fusion/Transforms/Passes.h"

namespace mlir::fusion {
#define GEN_PASS_DEF_COMPLETESCHEDULESPASS
#include "fusion/Dialect/Fusion/Transforms/Passes.h.inc"
} // namespace mlir::fusion

using namespace mlir;
using namespace mlir::fusion;

static LogicalResult completeEntry(func::FuncOp entry, SizeAnalysis &sizes,
                                   const Target &target) {
  auto isOpen = [](KernelOp kernel) {
    return kernel.getSchedule() && !kernel.getRegisters();
  };
  return rewriteKernels(entry, sizes, isOpen, [&](KernelOp kernel) {
    FailureOr<KernelGraph> graph = readScheduled(kernel, sizes, target);
    if (failed(graph))
      return failure();
    kernel.setRegisters(
        completeSchedule(*graph, kernel.getScheduleAttr().getValue(), target));
    graph->rewrite(kernel);
    return success();
  });
}

namespace {
struct CompleteSchedulesPass
    : fusion::impl::CompleteSchedulesPassBase<CompleteSchedulesPass> {
  using Base::Base;
  void runOnOperation() override {
    // Working out an entry's sizes takes longer than this look.
    WalkResult found =
        getOperation().walk<WalkOrder::PreOrder>([](KernelOp op) {
          return op.getRegisters() ? WalkResult::skip()
                                   : WalkResult::interrupt();
        });
    if (found.wasInterrupted() &&
        failed(forEachEntry(getOperation(), arch, completeEntry)))
      signalPassFailure();
  }
};
} // namespace
