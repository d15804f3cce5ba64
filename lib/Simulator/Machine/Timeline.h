//===- Timeline.h - When a warp alone would reach each step -----*- C++ -*-===//
//
// The warp issues in order and waits for operands. Since ptxas schedules each
// basic block, an instruction may start as soon as its operands and the block
// allow. Trips to memory are counted, so that they can be priced later.
//
//===----------------------------------------------------------------------===//

#ifndef FUSION_SIMULATOR_MACHINE_TIMELINE_H
#define FUSION_SIMULATOR_MACHINE_TIMELINE_H

#include "Simulator/Machine/Kernel.h"

#include <algorithm>

namespace fusion::sim {

/// The end of a chain of dependent steps.
struct Moment {
  /// What a trip counts as in `cycles`, to tell which chain is longer.
  static constexpr unsigned kTripCycles = 640;

  Moment operator+(Moment other) const {
    return {cycles + other.cycles, trips + other.trips, tensor + other.tensor};
  }
  bool operator<(Moment other) const { return cycles < other.cycles; }

  uint64_t cycles = 0;
  /// Round trips to L2 or DRAM.
  uint32_t trips = 0;
  /// The part of `cycles` in which a tensor core works on a `wgmma`.
  uint32_t tensor = 0;
};

constexpr Moment kTrip{Moment::kTripCycles, 1};
constexpr Moment kSharedLatency{29}, kL1Latency{35}, kL2Latency{280},
    kPeerLatency{200};

class Timeline {
public:
  explicit Timeline(unsigned rows) : ready(rows) {}

  /// `origin` must be later than anything before, so that no row is cleared.
  void start(Moment origin) {
    clock = boundary = origin;
    multiplied = {};
    issued = 0;
  }

  /// These come before and after an instruction's action.
  void begin(const Instruction &instruction) {
    const Cost &cost = instruction.cost;
    started = cost.motion >= Cost::Store ? clock : boundary;
    if (cost.motion == Cost::Load)
      started = std::max(started, stored[cost.isShared]);
    for (Reg source : instruction.sources)
      started = std::max(started, ready[uint32_t(source)]);
    service = {cost.latency};
    if (!cost.issue)
      return;
    clock = std::max(clock, started) + Moment{cost.issue};
    issued += cost.issue;
    if (cost.motion == Cost::Store)
      stored[cost.isShared] = clock;
    else if (cost.motion == Cost::Boundary)
      boundary = clock;
  }
  void end(const Instruction &instruction) {
    for (Reg result : instruction.results)
      ready[uint32_t(result)] = getCompletion();
  }

  /// Says that memory takes at least this long to serve the instruction.
  void serveIn(Moment latency) { service = std::max(service, latency); }
  /// Says that the warp's tensor core takes this long over the instruction,
  /// after those before it, while the warp goes on.
  void multiplyIn(uint32_t cycles) {
    started = multiplied =
        std::max(clock, multiplied) + Moment{cycles, 0, cycles};
  }
  bool hasMultiplied() const { return multiplied.cycles; }
  Moment getCompletion() const { return started + service; }

  Moment now() const { return clock; }
  void waitUntil(Moment moment) { clock = boundary = std::max(clock, moment); }
  void stall(Moment latency) { waitUntil(clock + latency); }
  /// Stalls before the instruction that has begun.
  void delay(Moment latency) {
    stall(latency);
    started = clock;
  }

  uint64_t getIssued() const { return issued; }

  struct Mark {
    Moment clock, started;
    uint64_t issued = 0;
  };
  /// These are for an instruction that has begun, and that ends a basic block.
  Mark mark() const { return {clock, started, issued}; }
  void rewind(const Mark &mark) {
    clock = boundary = mark.clock;
    started = mark.started;
    issued = mark.issued;
  }

private:
  /// By row.
  std::vector<Moment> ready;
  Moment clock, boundary;
  /// The last store to other memory, and to shared memory.
  std::array<Moment, 2> stored;
  Moment started, service, multiplied;
  uint64_t issued = 0;
};

} // namespace fusion::sim

#endif // FUSION_SIMULATOR_MACHINE_TIMELINE_H
