//===- Tiling.cpp - A schedule, as a scheduler thinks of it ---------------===//

#include "Dialect/Fusion/Scheduling/Tiling.h"

#include "Dialect/Fusion/Scheduling/Spans.h"

#include <numeric>

using namespace mlir;
using namespace mlir::fusion;

static constexpr int64_t kSectorBytes = 32;
/// A realigned row fills a warp's vectors. Every thread pays for every such
/// load, even for the pieces of a concatenation that it does not read.
static constexpr int64_t kMinRealignedBytes = 512, kMaxRealigned = 4;
/// How many times as fast as its share of memory a multiprocessor's cache is.
static constexpr int64_t kCacheOverMemory = 10;
/// The most points that a thread takes of short axes, and of windows.
static constexpr int64_t kMaxSpan = 64, kMaxWindows = 200;

Tiling::Tiling(const KernelSummary &summary)
    : summary(&summary), shares(summary.dims.size()) {
  for (auto [dim, share] : llvm::zip(summary.dims, shares))
    if (dim.isUnrolled)
      share.unroll = dim.extent;
}

int64_t Tiling::getNumThreads() const {
  int64_t threads = 1;
  for (const Shares &share : shares)
    threads *= share.threads;
  return threads;
}

int64_t Tiling::countRegisters() const {
  int64_t registers = 1;
  for (const Shares &share : shares)
    registers *= share.vector * share.unroll;
  return registers;
}

int64_t Tiling::countTiles(unsigned dim) const {
  const Shares &share = shares[dim];
  return llvm::divideCeilSigned(summary->dims[dim].extent + share.peel - 1,
                                share.getTile() * share.cluster);
}

int64_t Tiling::countBlocks() const {
  uint64_t blocks = 1;
  for (auto [number, dim, share] : llvm::enumerate(summary->dims, shares))
    blocks = llvm::SaturatingMultiply<uint64_t>(
        blocks,
        share.cluster * (dim.isParallel() ? countTiles(number) : share.parts));
  return static_cast<int64_t>(std::min<uint64_t>(blocks, kMaxElements));
}

bool Tiling::splitsUnknownLength() const {
  return llvm::any_of(llvm::zip(summary->dims, shares), [](const auto &pair) {
    const auto &[dim, share] = pair;
    return !dim.isBounded && (share.parts > 1 || share.turnsPerPart > 0);
  });
}

/// Returns the large accesses that are contiguous along the inner dimension.
SmallVector<const Node *> Tiling::findAlongInner() const {
  ArrayRef<unsigned> axes = summary->dims[summary->inner].axes;
  SmallVector<const Node *> along;
  for (unsigned id : summary->largeAccesses)
    if (const Node &access = summary->graph[id];
        !axes.empty() && summary->getUnitAxis(access) == axes.back() &&
        isSubset(toSet(axes), access.axes))
      along.push_back(&access);
  return along;
}

static int64_t getWidest(ArrayRef<const Node *> accesses) {
  int64_t widest = 1;
  for (const Node *access : accesses)
    widest = std::max(widest, getByteWidth(access->source.getType()));
  return widest;
}

bool Tiling::mayPeel() const {
  const DimSummary &dim = summary->dims[summary->inner];
  return dim.extent >= (summary->isByRows ? kMinPeeledRow : kMinPeeledFold) &&
         !dim.isSequential &&
         llvm::count_if(summary->dims, [](const DimSummary &d) {
           return d.isFolded;
         }) <= (dim.isFolded ? 1 : 0);
}

/// Whether `condition` is `i * n + j < size`, where j < n.
static bool isEndOfChunks(const KernelGraph &graph, Expr condition) {
  SmallVector<unsigned> axes = getMembers(graph.getAxes(condition));
  return axes.size() == 2 &&
         (condition + graph.getAxis(axes[0]) * graph.getExtents()[axes[1]] +
          graph.getAxis(axes[1]))
             .isUniform();
}

std::optional<int64_t> Tiling::countMisaligned(ArrayRef<const Node *> accesses,
                                               Shares trial) const {
  Tiling tiling = *this;
  trial.threads = 32;
  tiling[summary->inner] = trial;
  Schedule schedule = tiling.getSchedule();
  Placement placement(summary->graph, schedule);
  int64_t count = 0;
  for (const Node *access : accesses) {
    // The end of a row that is cut into chunks cuts just one of its vectors.
    Node whole = *access;
    llvm::erase_if(whole.conditions, [&](Expr condition) {
      return isEndOfChunks(summary->graph, condition);
    });
    if (placement.isVectorized(whole))
      continue;
    if (!placement.canRealign(*access))
      return std::nullopt;
    ++count;
  }
  return count;
}

/// If a large access takes every second or fourth element along the inner
/// dimension, returns how many points of it span an aligned vector; otherwise
/// 0. Unrolled axes or other loads take the elements between.
int64_t Tiling::getInterleavedVector() const {
  const KernelGraph &graph = summary->graph;
  const DimSummary &dim = summary->dims[summary->inner];
  int64_t vector = 0;
  for (unsigned id :
       dim.axes.empty() ? ArrayRef<unsigned>() : summary->largeAccesses) {
    const Node &access = graph[id];
    std::optional<Expr> stride =
        access.offset.getStride(graph.getAxis(dim.axes.back()));
    if (stride != 2 && stride != 4)
      continue;
    int64_t points =
        16 / (stride->getConstant() * getByteWidth(access.source.getType()));
    if (points > 0 && graph.getSizes().getAlignment(access.source) >= 16 &&
        graph.getExtents()[dim.axes.back()].getKnownDivisor() % points == 0)
      vector = vector ? std::min(vector, points) : points;
  }
  return vector;
}

/// Where a thread takes short axes whole, gives it as many points of the inner
/// dimension as make its span whole vectors. Returns whether that applies.
bool Tiling::vectorizeSpans() {
  const KernelGraph &graph = summary->graph;
  ArrayRef<unsigned> axes = summary->dims[summary->inner].axes;
  BitSet spanned = countRegisters() > 1 ? findSpannedAxes(*summary) : 0;
  if (!spanned || axes.empty())
    return false;
  SmallVector<const Node *> accesses, along = findAlongInner();
  for (const Node &node : graph.getNodes())
    if (node.isAccess() && node.axes & bit(axes.back()))
      accesses.push_back(&node);
  llvm::erase_if(along, [&](const Node *n) { return isSliding(graph, *n); });
  // The points of a window mostly repeat their neighbours' elements.
  bool isWindow = llvm::any_of(summary->dims, [](const DimSummary &dim) {
    return dim.isUnrolled && dim.isFolded;
  });
  int64_t row = graph.getExtents()[axes.back()].getKnownDivisor(),
          vector = 16 / getWidest(accesses);
  auto suits = [&] {
    return vector * countRegisters() <= (isWindow ? kMaxWindows : kMaxSpan) &&
           (along.empty() ? axes.size() == 1 || row % vector == 0
                          : countMisaligned(along, {.vector = vector}) == 0);
  };
  while (vector > 1 && !suits())
    vector /= 2;
  shares[summary->inner].vector = vector;
  return true;
}

void Tiling::vectorize(bool hasVectorAtomics) {
  if (llvm::any_of(summary->largeAccesses, [&](unsigned id) {
        const Node &access = summary->graph[id];
        if (access.mode != ScatterMode::Atomic)
          return access.mode == ScatterMode::Ordered;
        return access.combiner &&
               !(hasVectorAtomics &&
                 access.combiner.kind == CombinerKind::Add &&
                 getElementTypeOrSelf(access.source).isF32());
      }))
    return;
  if (vectorizeSpans())
    return;
  SmallVector<const Node *> along = findAlongInner();
  int64_t widest = getWidest(along), peel = kSectorBytes / widest;
  Shares &share = shares[summary->inner];
  if (int64_t vector = std::min(getInterleavedVector(), 16 / widest);
      vector > 0 && countMisaligned(along, {.vector = vector}) == 0) {
    share.vector = vector;
    return;
  }
  if (along.empty())
    return;
  share.vector = std::min<int64_t>(
      16 / widest, llvm::PowerOf2Ceil(summary->dims[summary->inner].extent));
  for (; share.vector > 1 &&
         countMisaligned(along, {.vector = share.vector}) != 0;
       share.vector /= 2) {
    if (mayPeel() &&
        countMisaligned(along, {.vector = share.vector, .peel = peel}) == 0) {
      share.peel = peel;
      return;
    }
  }
}

bool Tiling::isNarrow() const {
  SmallVector<const Node *> along = findAlongInner();
  return !along.empty() &&
         shares[summary->inner].vector * getWidest(along) <= 4 &&
         getInterleavedVector() == 0;
}

bool Tiling::realign() {
  const DimSummary &dim = summary->dims[summary->inner];
  SmallVector<const Node *> along = findAlongInner();
  int64_t widest = getWidest(along);
  if (!isNarrow() || dim.isSequential || findSpannedAxes(*summary) ||
      dim.extent * widest < kMinRealignedBytes ||
      llvm::any_of(
          summary->largeAccesses,
          [&](unsigned id) {
            return summary->graph[id].mode != ScatterMode::Unique;
          }))
    return false;
  // Smaller tensors are read element by element. The longer a lane's vector,
  // the more lines of the cache each such request touches.
  int64_t large = 0, small = 0;
  for (auto [id, node] : llvm::enumerate(summary->graph.getNodes()))
    if (node.isAccess() && summary->getUnitAxis(node) == dim.axes.back())
      (llvm::is_contained(summary->largeAccesses, id) ? large : small) +=
          getByteWidth(node.source.getType());
  int64_t bytes =
      16 / widest * small > kCacheOverMemory * large && widest < 4 ? 8 : 16;
  for (int64_t peel : {int64_t{1}, kSectorBytes / widest}) {
    Shares trial{.vector = bytes / widest, .peel = peel};
    if (std::optional<int64_t> count = countMisaligned(along, trial);
        count && *count <= kMaxRealigned && (peel == 1 || mayPeel())) {
      shares[summary->inner] = trial;
      return true;
    }
  }
  return false;
}

void Tiling::fill(int64_t threads, bool isInnerLast) {
  SmallVector<unsigned> order = {summary->inner};
  for (size_t dim = shares.size(); dim-- > 0;)
    if (dim != summary->inner)
      order.push_back(dim);
  if (isInnerLast)
    std::rotate(order.begin(), order.begin() + 1, order.end());
  llvm::erase_if(order, [&](unsigned dim) {
    return !summary->dims[dim].isParallel() || summary->dims[dim].isUnrolled;
  });
  for (unsigned dim : order)
    while (getNumThreads() * 2 <= threads && countTiles(dim) > 1)
      shares[dim].threads *= 2;
  while (getNumThreads() < 32)
    shares[order.back()].threads *= 2;
}

Factors Tiling::getLayout(unsigned inner) const {
  SmallVector<unsigned> order =
      getMembers((bit(shares.size()) - 1) & ~bit(inner));
  order.push_back(inner);
  // The innermost dimensions take the lanes.
  SmallVector<int64_t> lanes(shares.size());
  int64_t lanesLeft = 32;
  for (unsigned dim : llvm::reverse(order))
    lanesLeft /= lanes[dim] = std::gcd(shares[dim].threads, lanesLeft);

  Factors layout;
  auto append = [&](Binding binding, function_ref<int64_t(unsigned)> getSize) {
    for (unsigned dim : order)
      if (int64_t size = getSize(dim); size > 1)
        layout.push_back({binding, dim, size});
  };
  append(Binding::Registers, [&](unsigned dim) { return shares[dim].unroll; });
  append(Binding::Warps,
         [&](unsigned dim) { return shares[dim].threads / lanes[dim]; });
  append(Binding::Lanes, [&](unsigned dim) { return lanes[dim]; });
  append(Binding::Registers, [&](unsigned dim) { return shares[dim].vector; });
  return layout;
}

/// Returns the loops, each after those over the axes that its folds keep.
Factors Tiling::getLoops() const {
  const KernelGraph &graph = summary->graph;
  SmallVector<unsigned> left;
  BitSet leftAxes = 0;
  for (auto [number, dim] : llvm::enumerate(summary->dims)) {
    if (!dim.isParallel() &&
        (!dim.isBounded || countTiles(number) > shares[number].parts)) {
      left.push_back(number);
      leftAxes |= toSet(dim.axes);
    }
  }
  Factors loops;
  while (!left.empty()) {
    unsigned *next = llvm::find_if(left, [&](unsigned dim) {
      return llvm::none_of(graph.getFolds(), [&](unsigned id) {
        BitSet over = toSet(graph[id].over);
        return over & toSet(summary->dims[dim].axes) &&
               graph[id].axes & ~over & leftAxes;
      });
    });
    // There may be no such order, and then the schedule is rejected.
    next = next == left.end() ? left.begin() : next;
    int64_t turns = shares[*next].turnsPerPart;
    loops.push_back({Binding::Serial, *next, turns ? turns : Factor::kRest});
    leftAxes &= ~toSet(summary->dims[*next].axes);
    left.erase(next);
  }
  return loops;
}

Schedule Tiling::getSchedule() const {
  Schedule schedule;
  Factors loops = getLoops(), inside;
  for (auto [position, dim, share] : llvm::enumerate(summary->dims, shares)) {
    auto number = static_cast<unsigned>(position);
    schedule.dims.push_back({dim.axes, share.peel});
    if (dim.isParallel() ? !dim.isBounded || countTiles(number) > 1
                         : share.turnsPerPart > 0)
      schedule.outer.push_back({Binding::Grid, number, Factor::kRest});
    // A fixed number of parts interleave, so that all blocks sweep together.
    if (share.parts > 1)
      inside.push_back({Binding::Grid, number, share.parts});
    if (share.cluster > 1)
      inside.push_back({Binding::Cluster, number, share.cluster});
  }
  schedule.outer.append(loops);
  schedule.outer.append(inside);
  schedule.layouts.push_back(getLayout(summary->inner));
  return schedule;
}
