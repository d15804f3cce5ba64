//===- Neighbours.cpp - The schedules one step from a given one -----------===//
//
// A step resizes one factor, or doubles one and halves another. Where no `?`
// absorbs the change, as in a row held on chip, the registers do.
//
//===----------------------------------------------------------------------===//

#include "Dialect/Fusion/Scheduling/Neighbours.h"

#include "Dialect/Fusion/Scheduling/Proposals.h"

using namespace mlir;
using namespace mlir::fusion;

/// A thread that holds more elements than this spills, and compiles slowly.
static constexpr int64_t kMaxElementsHeld = 256;

namespace {
/// The factor of one dimension and binding that may be resized. Among the
/// registers, that is the one outside the threads, and not the vector.
struct Knob {
  Binding binding;
  unsigned dim;
};
} // namespace

/// Sets `knob` to a function of its size, which is 1 if it is not there.
static void resize(Factors &factors, Knob knob,
                   function_ref<int64_t(int64_t)> getSize) {
  auto findAfter = [&](function_ref<bool(Binding)> isBefore) {
    return llvm::find_if(factors,
                         [&](const Factor &f) { return !isBefore(f.binding); });
  };
  Factor *end = factors.end();
  if (knob.binding == Binding::Registers)
    end = findAfter([](Binding other) { return other == Binding::Registers; });
  Factor *factor = std::find_if(factors.begin(), end, [&](const Factor &f) {
    return f.binding == knob.binding && f.dim == knob.dim;
  });
  if (factor == end) {
    if (knob.binding == Binding::Warps || knob.binding == Binding::Lanes)
      end = findAfter([](Binding other) { return other != Binding::Lanes; });
    else if (knob.binding == Binding::Grid)
      end = findAfter([](Binding other) { return other != Binding::Cluster; });
    factor = factors.insert(end, {knob.binding, knob.dim, 1});
  }
  if (factor->size != Factor::kRest &&
      (factor->size = getSize(factor->size)) == 1)
    factors.erase(factor);
}

static void resize(Schedule &schedule, Knob knob,
                   function_ref<int64_t(int64_t)> getSize) {
  if (knob.binding < Binding::Warps)
    return resize(schedule.outer, knob, getSize);
  for (Factors &layout : schedule.layouts)
    resize(layout, knob, getSize);
}

static int64_t twice(int64_t size) { return 2 * size; }
static int64_t half(int64_t size) { return (size + 1) / 2; }

/// Returns how many positions of `dim` the factors of fixed size cover.
static int64_t getCover(const Schedule &schedule, unsigned dim) {
  uint64_t cover = schedule.getTileSize(dim);
  for (const Factor &factor : schedule.outer)
    if (factor.dim == dim && factor.size != Factor::kRest)
      cover = llvm::SaturatingMultiply<uint64_t>(cover, factor.size);
  return static_cast<int64_t>(std::min<uint64_t>(cover, INT64_MAX));
}

/// Makes the registers of `next` cover what they must. Returns false if it
/// leaves half of a dimension's positions idle, and more than `old` did.
static bool refit(const KernelGraph &graph, const Schedule &old,
                  Schedule &next) {
  for (unsigned dim = 0; dim < next.dims.size(); ++dim) {
    int64_t needed =
        std::min(graph.getExtent(toSet(next.dims[dim].axes)).getRange().hi,
                 kMaxElements) +
        next.dims[dim].peel - 1;
    if (llvm::none_of(next.outer, [&](const Factor &factor) {
          return factor.dim == dim && factor.size == Factor::kRest;
        })) {
      resize(next, {Binding::Registers, dim}, [](int64_t) { return 1; });
      int64_t count = llvm::divideCeilSigned(needed, getCover(next, dim));
      resize(next, {Binding::Registers, dim}, [&](int64_t) { return count; });
    }
    if (int64_t cover = getCover(next, dim);
        cover >= 2 * needed && cover > getCover(old, dim))
      return false;
  }
  return true;
}

/// Returns the knobs of each dimension, the innermost first.
static SmallVector<Knob> findKnobs(const KernelGraph &graph,
                                   const Schedule &schedule) {
  BitSet folded = 0;
  for (unsigned id : graph.getFolds())
    folded |= toSet(graph[id].over);
  SmallVector<Knob> knobs;
  for (unsigned dim = schedule.dims.size(); dim-- > 0;) {
    for (Binding binding : {Binding::Warps, Binding::Registers, Binding::Lanes})
      knobs.push_back({binding, dim});
    if (!(toSet(schedule.dims[dim].axes) & folded))
      continue;
    knobs.push_back({Binding::Cluster, dim});
    if (schedule.findOuter(Binding::Serial, dim))
      knobs.append({{Binding::Grid, dim}, {Binding::Serial, dim}});
  }
  return knobs;
}

/// Threads may move between dimensions, or be traded for registers within one.
static bool mayTrade(Knob a, Knob b) {
  return a.binding >= Binding::Warps && b.binding >= Binding::Warps &&
         (a.dim == b.dim
              ? a.binding != b.binding
              : a.binding == b.binding && a.binding != Binding::Registers);
}

/// The layouts of a dot's operands must change together with that of its sums.
static std::vector<Setting> findDotNeighbours(const KernelGraph &graph,
                                              const Setting &setting,
                                              const Target &target) {
  static constexpr unsigned kMostStages = 8;
  std::vector<Setting> neighbours;
  bool usesTensorCores = Placement(graph, setting.schedule).usesTensorCores();
  auto offer = [&](const Schedule &schedule, unsigned stages) {
    Setting next{schedule,
                 setting.stages > 1 ? std::clamp(stages, 2U, kMostStages) : 1};
    if (next != setting && !llvm::is_contained(neighbours, next) &&
        schedule.layouts.size() == setting.schedule.layouts.size() &&
        !checkSchedule(graph.withStages(next.stages), schedule, target) &&
        Placement(graph, schedule).usesTensorCores() == usesTensorCores)
      neighbours.push_back(next);
  };
  offer(setting.schedule, setting.stages + 1);
  offer(setting.schedule, setting.stages - 1);
  for (const Candidate &other :
       scheduleDots(graph.getPlain(), target, /*isTuning=*/true))
    if (other.graph.getExtents() == graph.getExtents())
      offer(other.schedule, other.graph.getStages());
  return neighbours;
}

std::vector<Setting> fusion::findNeighbours(const KernelGraph &graph,
                                            const Setting &setting,
                                            const Target &target) {
  const Schedule &schedule = setting.schedule;
  if (schedule.layouts.size() > 1 &&
      llvm::any_of(graph.getNodes(), std::mem_fn(&Node::isDot)))
    return findDotNeighbours(graph, setting, target);
  MLIRContext *context = graph[0].loc.getContext();
  // The verifier's reasons are of no interest.
  ScopedDiagnosticHandler silence(context, [](Diagnostic &) {});
  auto getError = [&] { return emitError(graph[0].loc); };
  auto countHeld = [](const Schedule &of) {
    return getProduct(of.layouts.front(), Binding::Registers);
  };
  std::vector<Setting> neighbours;
  auto offer = [&](ArrayRef<Knob> doubled, ArrayRef<Knob> halved) {
    Schedule next = schedule;
    for (Knob knob : doubled)
      resize(next, knob, twice);
    for (Knob knob : halved)
      resize(next, knob, half);
    if (refit(graph, schedule, next) && next != schedule &&
        !llvm::is_contained(neighbours, Setting{next}) &&
        countHeld(next) <= std::max(countHeld(schedule), kMaxElementsHeld) &&
        succeeded(ScheduleAttr::verify(getError, next)) &&
        !checkSchedule(graph, next, target))
      neighbours.push_back({next});
  };
  SmallVector<Knob> knobs = findKnobs(graph, schedule);
  for (Knob knob : knobs) {
    offer(knob, {});
    offer({}, knob);
  }
  for (Knob doubled : knobs)
    for (Knob halved : knobs)
      if (mayTrade(doubled, halved))
        offer(doubled, halved);
  return neighbours;
}
