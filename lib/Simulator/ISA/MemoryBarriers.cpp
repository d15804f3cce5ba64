//===- MemoryBarriers.cpp - The mbarrier instruction ----------------------===//
//
// Arrivals release and successful waits acquire, unless they are relaxed.
// Between blocks, both need the cluster's scope, except to order a refill.
//
//===----------------------------------------------------------------------===//

#include "Simulator/ISA/MemoryModifiers.h"
#include "Simulator/Machine/Launch.h"

using namespace fusion::sim;

/// Appends `fn(warp, lane, address)` for each lane.
template <typename Fn>
static void emitOnBarrier(Decoder &d, Address barrier, Fn fn) {
  d.emit(kSync, [=](Warp &warp, Mask lanes) {
    Row addresses = barrier.evaluate(warp);
    forEachLane(lanes, [&](unsigned lane) { fn(warp, lane, addresses[lane]); });
  });
}

/// An arrival's token holds the phase, and above it the pending count.
static void decodeArrive(Decoder &d, Space space, bool drops,
                         Semantics semantics) {
  bool expectsBytes = d.take("expect_tx");
  d.take("noComplete");
  Reg token = d.result(kU64), one = d.builder.getConstant(1);
  Address address = d.address(space);
  Reg operand = expectsBytes || d.getOperandsLeft() ? d.source(kU32) : one;
  emitOnBarrier(d, address, [=](Warp &warp, unsigned lane, uint64_t at) {
    MemoryBarrier &barrier = MemoryBarrier::find(warp, lane, at, space);
    int64_t count = uint32_t(warp[operand][lane]),
            arrivals = expectsBytes ? 1 : count;
    warp[token][lane] = barrier.pending << 32 | barrier.phase;
    barrier.expected -= drops ? arrivals : 0;
    barrier.update(warp, lane, arrivals, expectsBytes ? -count : 0,
                   getReleasedBy(warp, lane, semantics));
  });
}

static void decodeWait(Decoder &d, Space space, Semantics semantics) {
  bool byParity = d.take("parity");
  Reg isDone = d.result(kPred);
  Address address = d.address(space);
  Reg awaited = d.source(byParity ? kU32 : kU64);
  // A hint of how long to suspend.
  if (d.getOperandsLeft())
    d.source(kU32);
  d.emit(kSync, [=](Warp &warp, Mask lanes) {
    Row addresses = address.evaluate(warp);
    warp.beginTry();
    warp.awaitLoads();
    forEachLane(lanes, [&](unsigned lane) {
      MemoryBarrier &barrier = MemoryBarrier::find(warp, lane, addresses[lane],
                                                   space, /*polls=*/true);
      // The hardware keeps only a phase's parity.
      warp[isDone][lane] = (barrier.phase ^ warp[awaited][lane]) & 1;
      if (warp[isDone][lane])
        barrier.notePassed(warp, lane, semantics);
      else
        warp.noteFailedTry();
    });
  });
}

static void decodeMemoryBarrier(Decoder &d) {
  std::string_view form =
      d.require("init inval arrive arrive_drop test_wait try_wait expect_tx "
                "complete_tx pending_count");
  d.require("b64");
  if (form == "pending_count")
    return d.compute(
        kSync, kU32, [](uint64_t token) { return token >> 32; }, kU64);
  Space space = d.takeSpace("shared shared::cta shared::cluster");
  bool orders = d.takeAny("relaxed acquire release") != "relaxed";
  Scope scope = takeScope(d, Scope::Block);
  if (form.starts_with("arrive"))
    return decodeArrive(d, space, form == "arrive_drop",
                        {scope, false, orders});
  if (form.ends_with("wait"))
    return decodeWait(d, space, {scope, orders, false});
  Address address = d.address(space);
  if (form == "inval")
    return emitOnBarrier(d, address,
                         [=](Warp &warp, unsigned lane, uint64_t at) {
                           MemoryBarrier::destroy(warp, lane, at, space);
                         });
  Reg count = d.source(kU32);
  if (form == "init")
    return emitOnBarrier(
        d, address, [=](Warp &warp, unsigned lane, uint64_t at) {
          MemoryBarrier::create(warp, lane, at, space, warp[count][lane]);
        });
  emitOnBarrier(d, address,
                [=, sign = int64_t(form == "expect_tx" ? -1 : 1)](
                    Warp &warp, unsigned lane, uint64_t at) {
                  MemoryBarrier::find(warp, lane, at, space)
                      .update(warp, lane, 0, sign * uint32_t(warp[count][lane]),
                              {});
                });
}

const Opcodes fusion::sim::kMemoryBarrierOpcodes = {
    {"mbarrier", decodeMemoryBarrier}};
