//===- Transpose.cpp - Schedules that change layout through shared memory -===//
//
// A thread holds a square of vectors. It reads the square's rows from one
// layout and writes its columns in the other, so every access, to global or to
// shared memory, is a whole vector.
//
//===----------------------------------------------------------------------===//

#include "Dialect/Fusion/Scheduling/Proposals.h"
#include "Dialect/Fusion/Scheduling/Spans.h"

using namespace mlir;
using namespace mlir::fusion;

static constexpr int64_t kTileThreads = 128, kMaxVector = 8;
/// The most elements that a thread loads for a square.
static constexpr int64_t kMaxLoaded = 192;
/// The side of a tile that has no vectors, and its elements.
static constexpr int64_t kNarrowSide = 64, kNarrowTile = 4096;
/// A fold of up to so many points is unrolled.
static constexpr int64_t kMaxUnrolledFold = 16;
/// A window may step along its run by so many elements.
static constexpr int64_t kMaxStep = 4;

namespace {
/// The dimensions of the tiling. Any that are unrolled follow.
enum : unsigned { kRest, kCross, kLead };

/// Accesses that are contiguous along the same axes.
struct Run {
  /// Adds the next axis, unless that is among `taken`.
  bool grow(const KernelGraph &graph, BitSet &taken);

  SmallVector<unsigned> accesses;
  DimSummary dim;
  /// The stride that the next axis must have.
  Expr length;
};

/// Values are computed along the leading run.
struct Crossing {
  Run lead, cross;
  BitSet rest;
};
} // namespace

bool Run::grow(const KernelGraph &graph, BitSet &taken) {
  const Node &access = graph[accesses[0]];
  for (unsigned axis : getMembers(access.axes & ~taken)) {
    if (access.offset.getStride(graph.getAxis(axis)) != length)
      continue;
    dim.axes.insert(dim.axes.begin(), axis);
    Expr extent = graph.getExtent(toSet(dim.axes));
    dim.extent = estimate(extent);
    dim.isBounded = isBounded(extent);
    length = length * graph.getExtents()[axis];
    taken |= bit(axis);
    return true;
  }
  return false;
}

/// Returns the axis along which `access` takes the shortest steps.
static std::optional<unsigned> findFastAxis(const KernelSummary &summary,
                                            const Node &access) {
  const KernelGraph &graph = summary.graph;
  BitSet axes = access.axes;
  for (const Atom *data : access.offset.getVariables())
    if (data->kind == Atom::Data)
      axes &= ~graph[data->tag].axes;
  if (std::optional<unsigned> unit = summary.getUnitAxis(access))
    return axes & bit(*unit) ? unit : std::nullopt;
  for (int64_t step = 2; step <= kMaxStep; ++step)
    for (unsigned axis : getMembers(axes))
      if (access.offset.getStride(graph.getAxis(axis)) == step)
        return axis;
  return std::nullopt;
}

static bool isScatter(const Node &access) {
  return access.kind == Node::Store &&
         (!access.over.empty() || access.combiner);
}

static bool isOwn(const DimSummary &dim) {
  return dim.isUnrolled || !dim.isParallel();
}

static bool hasStore(const KernelGraph &graph, const Run &run) {
  return llvm::any_of(
      run.accesses, [&](unsigned id) { return graph[id].kind == Node::Store; });
}

static std::optional<Crossing> findCrossing(const KernelSummary &summary) {
  const KernelGraph &graph = summary.graph;
  // A thread takes these alone.
  BitSet own = 0;
  for (const DimSummary &dim : summary.dims)
    own |= isOwn(dim) ? toSet(dim.axes) : 0;
  if (llvm::count_if(summary.dims, std::not_fn(isOwn)) != 1 ||
      (own && findSpannedAxes(summary)))
    return std::nullopt;
  std::optional<unsigned> along, across;
  Crossing crossing;
  auto &[lead, cross, rest] = crossing;
  for (unsigned id : summary.largeAccesses) {
    std::optional<unsigned> fast = findFastAxis(summary, graph[id]);
    if (!along && !fast)
      return std::nullopt;
    if (fast == along || !along) {
      along = fast;
      lead.accesses.push_back(id);
    } else if (fast && fast == across.value_or(*fast) &&
               graph[id].axes & bit(*along)) {
      across = fast;
      cross.accesses.push_back(id);
    }
  }
  if (!across || own & (bit(*along) | bit(*across)))
    return std::nullopt;

  // A smaller load that fills the tile costs as much as a large one.
  for (auto [id, load] : llvm::enumerate(graph.getNodes()))
    if (load.kind == Node::Load &&
        !llvm::is_contained(summary.largeAccesses, id) &&
        isSubset(bit(*along) | bit(*across), load.axes))
      if (std::optional<unsigned> fast = findFastAxis(summary, load);
          fast == along || fast == across)
        (fast == along ? lead : cross).accesses.push_back(id);

  BitSet taken = own;
  for (auto [run, axis] : {std::pair(&lead, *along), {&cross, *across}}) {
    run->length =
        graph[run->accesses[0]].offset.getStride(graph.getAxis(axis)).value();
    BitSet others = ~bit(axis);
    run->grow(graph, others);
    taken |= bit(axis);
  }
  // Both runs may go on along the same axis. One that is short comes first.
  while (cross.dim.extent < std::min(lead.dim.extent, kNarrowSide)
             ? cross.grow(graph, taken) || lead.grow(graph, taken)
             : lead.grow(graph, taken) || cross.grow(graph, taken)) {
  }
  rest = graph.getAllAxes() & ~taken;
  // The fewer accesses change layout, which a scatter cannot.
  auto scatters = [&](const Run &run) {
    return llvm::any_of(run.accesses,
                        [&](unsigned id) { return isScatter(graph[id]); });
  };
  // Folds need their loads in each pass, and narrow stores a layout anyway.
  bool isLeadStored = llvm::all_of(lead.accesses, [&](unsigned id) {
    return graph[id].kind == Node::Store;
  });
  if (scatters(cross) ||
      (!scatters(lead) &&
       (cross.accesses.size() > lead.accesses.size() + 1 || isLeadStored)))
    std::swap(lead, cross);
  return crossing;
}

SmallVector<DimSummary, 2>
fusion::findCrossedRuns(const KernelSummary &summary) {
  if (std::optional<Crossing> crossing = findCrossing(summary))
    return {crossing->lead.dim, crossing->cross.dim};
  return {};
}

/// Returns the layout that runs along `inner`, in vectors of up to `vector`.
/// `tile` gives each dimension's size as its unroll.
static Factors getNarrowLayout(Tiling tile, size_t numDims, unsigned inner,
                               int64_t vector) {
  unsigned outer = kLead + kCross - inner;
  vector = std::min({vector, tile[inner].unroll,
                     tile[inner].unroll * tile[outer].unroll / kThreads});
  int64_t length = tile[inner].unroll / vector,
          lanes = std::min<int64_t>(length, 32),
          rows = tile[outer].unroll / (32 / lanes),
          warps = std::min(rows, kThreads / 32), others = kThreads / 32 / warps;
  Factors layout;
  for (unsigned dim = 0; dim < numDims; ++dim)
    if (dim != inner && dim != outer)
      layout.push_back({Binding::Registers, dim, tile[dim].unroll});
  layout.append({{Binding::Registers, outer, rows / warps},
                 {Binding::Warps, outer, warps},
                 {Binding::Registers, inner, length / lanes / others},
                 {Binding::Warps, inner, others},
                 {Binding::Lanes, outer, 32 / lanes},
                 {Binding::Lanes, inner, lanes},
                 {Binding::Registers, inner, vector}});
  llvm::erase_if(layout, [](const Factor &factor) { return factor.size == 1; });
  return layout;
}

/// Narrow accesses need a whole warp side by side, or a whole run.
static Schedule scheduleNarrow(const KernelSummary &tiled, Tiling vectors,
                               int64_t leadBytes, int64_t elements) {
  Tiling tile(tiled);
  int64_t &lead = tile[kLead].unroll, &cross = tile[kCross].unroll;
  int64_t leadRun = roundUpToPowerOfTwo(tiled.dims[kLead].extent),
          crossRun = roundUpToPowerOfTwo(tiled.dims[kCross].extent);
  cross = std::min(crossRun, kNarrowSide);
  lead = std::min(leadRun, std::max<int64_t>(elements / cross, 32));
  cross = std::max(std::min(crossRun, elements / lead), kThreads / lead);
  // A misaligned run touches one sector more than it fills, so it should be
  // long.
  if (leadBytes <= 2 && lead == kNarrowSide && tiled.dims[kLead].extent >= 128)
    lead *= 2;
  while (2 * tile.countRegisters() <= elements && tile.countTiles(kRest) > 1)
    tile[kRest].unroll *= 2;
  Schedule schedule = tile.getSchedule();
  schedule.layouts.clear();
  for (unsigned inner : {kLead, kCross, kLead})
    schedule.layouts.push_back(
        getNarrowLayout(tile, tiled.dims.size(), inner, vectors[inner].vector));
  return schedule;
}

std::optional<Candidate> fusion::scheduleTranspose(const KernelSummary &summary,
                                                   const Target &target) {
  const KernelGraph &graph = summary.graph;
  std::optional<Crossing> crossing = findCrossing(summary);
  if (!crossing)
    return std::nullopt;
  const auto &[lead, cross, rest] = *crossing;
  KernelSummary tiled = summary;
  tiled.dims = {DimSummary(), cross.dim, lead.dim};
  tiled.dims[kRest].axes.assign(getMembers(rest));
  tiled.dims[kRest].extent = estimate(graph.getExtent(rest));
  tiled.dims[kRest].isBounded = !rest;
  llvm::copy_if(summary.dims, std::back_inserter(tiled.dims), isOwn);
  int64_t points = 1;
  for (DimSummary &dim : llvm::drop_begin(tiled.dims, kLead + 1)) {
    dim.isUnrolled |= dim.isBounded && !dim.isSequential &&
                      points * dim.extent <= kMaxUnrolledFold;
    points *= dim.isUnrolled ? dim.extent : 1;
  }

  Tiling tiling(tiled);
  for (unsigned dim : {kCross, kLead}) {
    KernelSummary along = tiled;
    along.inner = dim;
    along.largeAccesses = dim == kCross ? cross.accesses : lead.accesses;
    Tiling trial(along);
    trial.vectorize(target.hasVectorAtomics());
    tiling[dim].vector =
        trial[dim].peel == 1 ? std::min(trial[dim].vector, kMaxVector) : 1;
  }
  auto numLoads = std::max<int64_t>(
      llvm::count_if(summary.largeAccesses,
                     [&](unsigned id) { return graph[id].kind == Node::Load; }),
      1);
  bool hasVectors =
      tiling[kCross].vector * tiling[kLead].vector >= 16 &&
      std::min(lead.dim.extent, cross.dim.extent) >= kMinCrossedRun;
  Candidate candidate{graph, {}, {}};
  bool hasFolds = !graph.getFolds().empty();
  if (hasVectors) {
    for (unsigned dim : {kCross, kLead})
      while (numLoads * tiling.countRegisters() >
                 (hasFolds ? kMaxWords : kMaxLoaded) &&
             tiling[dim].vector > 2 && (dim == kCross || hasFolds))
        tiling[dim].vector /= 2;
    tiling[kLead].threads = tiling.countTiles(kLead) % 8 == 4 ? 4 : 8;
    tiling[kCross].threads =
        std::min(kTileThreads / tiling[kLead].threads,
                 roundUpToPowerOfTwo(tiling.countTiles(kCross)));
    tiling[kLead].threads = kTileThreads / tiling[kCross].threads;
    candidate.schedule = tiling.getSchedule();
    candidate.schedule.layouts = {tiling.getLayout(kLead),
                                  tiling.getLayout(kCross)};
  } else {
    bool isCrowded = numLoads > 3 || tiled.dims.size() > 3;
    candidate.schedule = scheduleNarrow(
        tiled, tiling, getByteWidth(graph[lead.accesses[0]].source.getType()),
        kNarrowTile / (isCrowded ? 4 : 1));
    // A few accesses along the leading run go through shared memory too, which
    // lets the lowering align them to sectors.
    for (unsigned id : lead.accesses)
      if (tiling[kLead].vector == 1 && !isScatter(graph[id]) &&
          lead.dim.extent >= 32 &&
          (graph[id].kind == Node::Store ||
           (!isCrowded && lead.dim.isBounded && hasStore(graph, lead))))
        candidate.graph.edit(id).layout = 2;
  }
  // Blocks that update the same columns run together, and keep them in cache.
  if (isScatter(graph[lead.accesses[0]]))
    std::ranges::reverse(candidate.schedule.outer);
  for (unsigned id : cross.accesses)
    candidate.graph.edit(id).layout = 1;
  return candidate;
}
