//===- MultiplyQueue.cpp - A warp's wgmma operations in flight ------------===//
//
// Finds missing waits and missing fences.
//
//===----------------------------------------------------------------------===//

#include "Simulator/Machine/MultiplyQueue.h"

#include "Simulator/Machine/AsyncProxy.h"
#include "Simulator/Machine/Launch.h"

using namespace fusion::sim;

void MultiplyQueue::reportInFlight(unsigned lane, const Use &use) const {
  warp.fault(lane, CUDA_ERROR_LAUNCH_FAILED,
             "missing wgmma.wait_group: this instruction uses ",
             use.accumulators ? "an accumulator" : "a register of A",
             " of the wgmma at ", warp.launch.kernel.describeLine(use.issuePc),
             ", which is in flight");
}

void MultiplyQueue::checkAccess(const Instruction &instruction, Mask lanes) {
  if (instruction.kind == InstructionClass::Internal)
    return;
  // ptxas renames what is only moved, so the write that counts is the source's.
  bool isRenamed =
      instruction.kind == InstructionClass::Move && !instruction.cost.issue;
  std::pair<uint64_t, uint32_t> write(isRenamed ? 0 : epoch, warp.pc);
  for (Reg source : instruction.sources) {
    const Use &use = uses[uint32_t(source)];
    if (use.accumulators && isInFlight(use))
      reportInFlight(std::countr_zero(lanes), use);
    if (use.written > write.first)
      write = {use.written, use.writePc};
  }
  for (Reg result : instruction.results) {
    Use &use = uses[uint32_t(result)];
    if (isInFlight(use))
      reportInFlight(std::countr_zero(lanes), use);
    std::tie(use.written, use.writePc) = write;
  }
}

void MultiplyQueue::checkExit(Mask lanes) const {
  if (!pending.empty())
    warp.fault(std::countr_zero(lanes), CUDA_ERROR_LAUNCH_FAILED,
               "missing wgmma.wait_group: a thread exits while the wgmma at ",
               warp.launch.kernel.describeLine(pending.front().pc),
               " is in flight");
}

void MultiplyQueue::claim(Reg reg, uint32_t accumulators) {
  Use &use = uses[uint32_t(reg)];
  if (isInFlight(use) && !use.accumulators != !accumulators)
    reportInFlight(0, use);
  bool changesShape = use.issued == epoch && use.accumulators != accumulators;
  if (warp.launch.options.checks.wgmmaFence &&
      (use.written == epoch || changesShape))
    warp.fault(0, CUDA_ERROR_LAUNCH_FAILED,
               "missing wgmma.fence: none comes between this wgmma and the use "
               "of its registers at ",
               warp.launch.kernel.describeLine(changesShape ? use.issuePc
                                                            : use.writePc));
  use.group = committed + 1;
  use.issued = epoch;
  use.issuePc = warp.pc;
  use.accumulators = accumulators;
}

void MultiplyQueue::issue(std::span<const Reg> accumulators,
                          std::span<const Reg> factors,
                          std::vector<uint64_t> pieces) {
  if (epoch == firstEpoch && warp.launch.options.checks.wgmmaFence)
    warp.fault(0, CUDA_ERROR_LAUNCH_FAILED,
               "missing wgmma.fence: none comes before a warp's first wgmma");
  for (Reg reg : factors)
    claim(reg, 0);
  for (Reg reg : accumulators)
    claim(reg, accumulators.size());
  pending.push_back({committed + 1, warp.pc, std::move(pieces),
                     warp.timeline.getCompletion()});
}

void MultiplyQueue::wait(uint64_t keep) {
  completed = std::max(completed, committed - std::min(keep, committed));
  if (pending.empty() || pending.front().group > completed)
    return;
  ++warp.launch.counters.paths.multiplyWaits;
  for (; !pending.empty() && pending.front().group <= completed;
       pending.pop_front()) {
    // One lane stands for all, since they are ordered below.
    endAsyncRead(warp, pending.front().pieces, 0);
    warp.timeline.waitUntil(pending.front().completion);
  }
  // Any lane may now tell others that the warp has read its operands.
  Event event = publish(warp, kAllLanes);
  for (ThreadOrder &order : warp.order)
    order.known = event;
}
