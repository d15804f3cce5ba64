//===- Segmenter.cpp - Merging anchors into kernels by bytes saved --------===//

#include "Dialect/Fusion/Segmentation/Segmenter.h"

#include "Dialect/Fusion/Segmentation/Plateaus.h"
#include "Dialect/Fusion/Segmentation/Trials.h"

#include <queue>

using namespace mlir;
using namespace mlir::fusion;

/// Each reader of a tensor is offered to this many of the readers after it.
static constexpr size_t kMaxSiblings = 4;
/// While the others idle, a multiprocessor can take this many times its share
/// of the bandwidth. A merge that saves traffic may count on that.
static constexpr int64_t kMaxBandwidthShares = 3;
/// Bytes are counted, and times only modelled. So a merge that saves traffic
/// wins unless it is slower by more than the model can be off.
static constexpr double kModelError = 1.25;
/// Not to store a huge plateau is worth this many times the time.
static constexpr double kMaxTimeForMemory = 4;
/// A kernel of this many nodes gains little from more, and each try costs more.
static constexpr size_t kLargeKernel = 384;
/// Two readers merge only if they share one part in this many of their tensors.
static constexpr double kMinSharedPart = 256;
/// How many of the kernels that are ready compete to run next.
static constexpr size_t kOrderWindow = 16;

namespace {
struct Group {
  /// A group that is not needed, or has been merged into a new one, is not.
  bool isKernel() const { return !!trial.takeGraph; }

  SmallVector<Operation *> anchors;
  Trial trial;
  /// The size of the tensors that it touches.
  double bytes = 0;
  /// The values that it loads or updates, and those that it stores.
  SetVector<Value> reads, writes;
  /// A position in some topological order.
  unsigned rank = 0;
};

struct Merge {
  double bytes;
  unsigned first, second;

  bool operator<(const Merge &other) const {
    return std::tie(bytes, other.first, other.second) <
           std::tie(other.bytes, first, second);
  }
};

class Segmenter {
public:
  Segmenter(const SetVector<Operation *> &anchors, SizeAnalysis &sizes,
            const Target &target, Trials &trials)
      : anchors(anchors), sizes(sizes), target(target), trials(trials) {}

  FailureOr<std::vector<Segment>> run();
  /// Returns the time of the kernels of `plateau` alone, or infinity.
  double time(const Plateau &plateau, bool isStored);

private:
  /// The group of an anchor that is not being segmented.
  static constexpr unsigned kOutside = ~0U;

  bool isFaster(const Cost &merged, const Cost &a, const Cost &b) const;
  void form(Group &group, ArrayRef<Value> results);
  std::pair<Operation *, StringRef> addAnchors(ArrayRef<Operation *> ops);
  void mergeGroups();
  bool isNeededOutside(Value value, ArrayRef<unsigned> ids) const;
  void connect(unsigned id);
  void offer(unsigned id);
  SetVector<unsigned> getNeighbours(unsigned id, bool isForward) const;
  bool findBetween(unsigned from, unsigned to,
                   SetVector<unsigned> &found) const;
  StringRef tryMerge(unsigned first, unsigned second);
  double getGrowth(unsigned id, const DenseMap<Value, unsigned> &readsLeft);
  SmallVector<unsigned> order();

  const SetVector<Operation *> &anchors;
  /// Those of them that are computed wherever they are needed, as a test.
  DenseSet<Operation *> dissolved;
  SizeAnalysis &sizes;
  const Target &target;
  Trials &trials;
  std::deque<Group> groups;
  DenseMap<Operation *, unsigned> groupOf;
  DenseMap<Value, SetVector<unsigned>> readers;
  std::priority_queue<Merge> merges;
  DenseMap<std::pair<unsigned, unsigned>, StringRef> refusals;
  /// The anchors that are read outside what is being segmented.
  DenseSet<Operation *> exported;
};
} // namespace

bool Segmenter::isFaster(const Cost &merged, const Cost &a,
                         const Cost &b) const {
  // Traffic that arithmetic would have hidden is not worth a slower kernel.
  bool savesBytes = a.memory + b.memory - merged.memory >
                    0.1 * (std::max(a.memory, a.arithmetic) +
                           std::max(b.memory, b.arithmetic));
  int64_t blocks = llvm::divideCeilSigned(
      target.numSMs,
      savesBytes && !merged.isOpenEnded ? kMaxBandwidthShares : 1);
  return merged.getTime(blocks) < (savesBytes ? kModelError : 1) *
                                      (a.getTime(blocks) + b.getTime(blocks));
}

/// Fills in `group` as the kernel that stores `results`, if there is one.
void Segmenter::form(Group &group, ArrayRef<Value> results) {
  SmallPtrSet<Operation *, 8> own(llvm::from_range, group.anchors);
  group.trial = trials.run(results, [&](Operation *op) {
    return own.contains(op) ||
           (!groupOf.contains(op) &&
            (!anchors.contains(op) || dissolved.contains(op)));
  });
  if (!group.isKernel())
    return;
  group.reads = {group.trial.loads.begin(), group.trial.loads.end()};
  group.writes = {results.begin(), results.end()};
  for (Operation *anchor : group.anchors)
    if (Value updated = getUpdatedTensor(anchor))
      group.reads.insert(updated);
  group.bytes = 0;
  for (Value value : llvm::concat<const Value>(group.reads, group.writes))
    group.bytes += estimateBytes(value, sizes);
}

/// Makes a group of each of `ops`, and of what a kernel has no room for.
/// Returns an op that cannot be made a kernel, if there is one, and why.
std::pair<Operation *, StringRef>
Segmenter::addAnchors(ArrayRef<Operation *> ops) {
  // Users first, so that a cut is made before the kernels above it are formed.
  auto isEarlier = [](Operation *a, Operation *b) {
    return a->isBeforeInBlock(b);
  };
  std::priority_queue<Operation *, SmallVector<Operation *>,
                      decltype(isEarlier)>
      waiting;
  auto add = [&](Operation *op) {
    if (groupOf.try_emplace(op, 0).second)
      waiting.push(op);
  };
  llvm::for_each(ops, add);
  while (!waiting.empty()) {
    Operation *op = waiting.top();
    waiting.pop();
    Group &group = groups.emplace_front();
    group.anchors = {op};
    auto results =
        llvm::filter_to_vector(SmallVector<Value>(op->getResults()),
                               [](Value value) { return !value.use_empty(); });
    while (!group.isKernel()) {
      form(group, results);
      ArrayRef<Operation *> cuts = group.trial.cuts;
      if (!group.isKernel() && (cuts.empty() || cuts[0] == op))
        return {op, group.trial.obstacle};
      llvm::for_each(cuts, add);
    }
  }
  // An anchor is not needed if all that is asked of it is empty or masked off.
  for (unsigned id = groups.size(); id-- > 0;) {
    groups[id].rank = id;
    if (llvm::any_of(groups[id].writes,
                     [&](Value v) { return isNeededOutside(v, id); }))
      connect(id);
    else
      groups[id].trial = {};
  }
  return {};
}

bool Segmenter::isNeededOutside(Value value, ArrayRef<unsigned> ids) const {
  auto found = readers.find(value);
  return llvm::any_of(value.getUsers(), llvm::IsaPred<func::ReturnOp>) ||
         exported.contains(value.getDefiningOp()) ||
         (found != readers.end() &&
          llvm::any_of(found->second, [&](unsigned reader) {
            return !llvm::is_contained(ids, reader);
          }));
}

void Segmenter::connect(unsigned id) {
  for (Operation *anchor : groups[id].anchors)
    groupOf[anchor] = id;
  for (Value value : groups[id].reads)
    readers[value].insert(id);
}

SetVector<unsigned> Segmenter::getNeighbours(unsigned id,
                                             bool isForward) const {
  SetVector<unsigned> found;
  for (Value value : isForward ? groups[id].writes : groups[id].reads) {
    if (auto users = readers.find(value); isForward && users != readers.end())
      found.insert_range(users->second);
    else if (unsigned source =
                 groupOf.lookup_or(value.getDefiningOp(), kOutside);
             !isForward && source != kOutside)
      found.insert(source);
  }
  return found;
}

/// Queues the merges of group `id` with older ones that share a tensor with it.
void Segmenter::offer(unsigned id) {
  llvm::MapVector<unsigned, double> shared;
  for (Value value : groups[id].reads) {
    double bytes = estimateBytes(value, sizes);
    ArrayRef<unsigned> all = readers[value].getArrayRef();
    if (unsigned source = groupOf.lookup_or(value.getDefiningOp(), kOutside);
        source != kOutside)
      shared[source] += all.size() == 1 ? 2 * bytes : bytes;
    size_t own = llvm::find(all, id) - all.begin();
    for (unsigned other : all.drop_front(own - std::min(own, kMaxSiblings))
                              .take_front(2 * kMaxSiblings + 1))
      shared[other] += bytes;
  }
  for (Value value : groups[id].writes)
    for (unsigned reader : readers[value])
      shared[reader] +=
          estimateBytes(value, sizes) * (readers[value].size() == 1 ? 2 : 1);
  for (auto [other, bytes] : shared)
    if (other != id)
      merges.push({bytes, std::min(id, other), std::max(id, other)});
}

/// Collects the groups that `from` leads to, or that lead to it, and that rank
/// short of `to`. Returns whether `to` can be reached through one of them.
bool Segmenter::findBetween(unsigned from, unsigned to,
                            SetVector<unsigned> &found) const {
  bool isForward = groups[from].rank < groups[to].rank;
  for (size_t next = 0; next <= found.size(); ++next) {
    for (unsigned id :
         getNeighbours(next == 0 ? from : found[next - 1], isForward)) {
      if (id == to && next > 0)
        return true;
      if (id != to && (groups[id].rank < groups[to].rank) == isForward)
        found.insert(id);
    }
  }
  return false;
}

/// Merges two groups, or returns why not.
StringRef Segmenter::tryMerge(unsigned first, unsigned second) {
  if (groups[first].rank > groups[second].rank)
    std::swap(first, second);
  Group &a = groups[first], &b = groups[second];
  for (Value value : a.writes) {
    if (!b.reads.contains(value))
      continue;
    if (value.getDefiningOp<BoundaryOp>())
      return "the program asks for a boundary";
    if (getUpdatedTensor(value.getDefiningOp()) ||
        llvm::any_of(b.anchors, [&](Operation *op) {
          return getUpdatedTensor(op) == value;
        }))
      return "a scatter updates it in memory";
  }
  if (a.trial.numNodes + b.trial.numNodes > kLargeKernel)
    return "the kernel would be too large";
  // Kernels that share next to nothing can share a launch without being one.
  double shared = 0, least = std::min(a.bytes, b.bytes);
  for (Value value : b.reads)
    shared += a.writes.contains(value)  ? least
              : a.reads.contains(value) ? estimateBytes(value, sizes)
                                        : 0;
  if (shared * kMinSharedPart < least)
    return "they share too little";
  SetVector<unsigned> after, before;
  if (findBetween(first, second, after) || findBetween(second, first, before))
    return "another kernel must run between them";

  Group merged;
  merged.anchors =
      llvm::to_vector(llvm::concat<Operation *>(a.anchors, b.anchors));
  SmallVector<Value> results;
  for (Value value : llvm::concat<const Value>(b.writes, a.writes))
    if (isNeededOutside(value, {first, second}))
      results.push_back(value);
  form(merged, results);
  if (!merged.isKernel())
    return merged.trial.obstacle;
  // A value that they recompute may have become an anchor since they were
  // formed, and the search for cycles knew nothing of that.
  if (llvm::any_of(merged.reads, [&](Value value) {
        return !a.reads.contains(value) && !b.reads.contains(value);
      }))
    return "the kernel would be too large";
  if (!isFaster(merged.trial.cost, a.trial.cost, b.trial.cost))
    return "one kernel would repeat too much work, or use too few blocks";

  // What leads to the pair now ranks before it, and what follows it after.
  auto id = static_cast<unsigned>(groups.size());
  SmallVector<unsigned> ranks = {a.rank, b.rank}, moved;
  for (const SetVector<unsigned> *side : {&before, &after}) {
    SmallVector<unsigned> sorted(side->getArrayRef());
    llvm::sort(sorted, [&](unsigned x, unsigned y) {
      return groups[x].rank < groups[y].rank;
    });
    for (unsigned other : sorted)
      ranks.push_back(groups[other].rank);
    moved.append(sorted);
    if (side == &before)
      moved.append({id, id});
  }
  groups.push_back(std::move(merged));
  llvm::sort(ranks);
  for (auto [other, rank] : llvm::zip_equal(moved, ranks))
    groups[other].rank = rank;
  for (unsigned old : {first, second}) {
    for (Value value : groups[old].reads)
      readers[value].remove(old);
    groups[old] = Group();
  }
  connect(id);
  offer(id);
  return {};
}

/// Returns by how much running group `id` next would grow the live tensors.
double Segmenter::getGrowth(unsigned id,
                            const DenseMap<Value, unsigned> &readsLeft) {
  double growth = 0;
  for (Value value : groups[id].writes)
    if (!getUpdatedTensor(value.getDefiningOp()))
      growth += estimateBytes(value, sizes);
  for (Value value : groups[id].reads)
    if (!isStored(value) && readsLeft.lookup(value) == 1)
      growth -= estimateBytes(value, sizes);
  return growth;
}

SmallVector<unsigned> Segmenter::order() {
  SmallVector<unsigned> waits(groups.size()), ready, ordered;
  DenseMap<Value, unsigned> readsLeft;
  for (auto [id, group] : llvm::enumerate(groups)) {
    if (!group.isKernel())
      continue;
    waits[id] = getNeighbours(id, /*isForward=*/false).size();
    if (waits[id] == 0)
      ready.push_back(id);
    for (Value value : group.reads)
      ++readsLeft[value];
  }
  llvm::sort(ready, [&](unsigned a, unsigned b) {
    return groups[a].rank > groups[b].rank;
  });
  while (!ready.empty()) {
    // Of equals the newest goes first, which finishes one chain before the
    // next.
    auto next = std::min_element(
        ready.rbegin(), ready.rbegin() + std::min(ready.size(), kOrderWindow),
        [&](unsigned a, unsigned b) {
          return getGrowth(a, readsLeft) < getGrowth(b, readsLeft);
        });
    ordered.push_back(*next);
    ready.erase(std::next(next).base());
    for (Value value : groups[ordered.back()].reads)
      --readsLeft[value];
    for (unsigned id : getNeighbours(ordered.back(), /*isForward=*/true))
      if (--waits[id] == 0)
        ready.push_back(id);
  }
  return ordered;
}

void Segmenter::mergeGroups() {
  for (auto [id, group] : llvm::enumerate(groups))
    if (group.isKernel())
      offer(id);
  while (!merges.empty()) {
    auto [bytes, first, second] = merges.top();
    merges.pop();
    if (groups[first].isKernel() && groups[second].isKernel() &&
        !refusals.contains({first, second}))
      if (StringRef reason = tryMerge(first, second); !reason.empty())
        refusals[{first, second}] = reason;
  }
}

double Segmenter::time(const Plateau &plateau, bool isStored) {
  SmallVector<Operation *> ops(plateau.consumers.getArrayRef());
  if (isStored)
    llvm::append_range(ops, plateau.top);
  else
    dissolved.insert_range(plateau.top);
  exported.insert_range(plateau.consumers);
  if (addAnchors(ops).first)
    return INFINITY;
  mergeGroups();
  double total = 0;
  for (const Group &group : groups)
    total += group.isKernel() ? group.trial.cost.getTime(target.numSMs) : 0;
  return total;
}

FailureOr<std::vector<Segment>> Segmenter::run() {
  if (auto [op, obstacle] = addAnchors(anchors.getArrayRef()); op)
    return op->emitOpError("cannot be made a kernel: ") << obstacle;
  mergeGroups();
  SmallVector<unsigned> ordered = order();
  std::vector<Segment> segments;
  // Growing the vector copies every graph in it.
  segments.reserve(ordered.size());
  for (unsigned id : ordered) {
    Segment &segment =
        segments.emplace_back(Segment{groups[id].trial.takeGraph(), {}});
    for (Value value : groups[id].reads)
      if (auto source = groupOf.find(value.getDefiningOp());
          source != groupOf.end())
        segment.boundaries.emplace_back(
            value, refusals.lookup(std::minmax(id, source->second)));
  }
  return segments;
}

FailureOr<std::vector<Segment>>
fusion::segment(func::FuncOp entry, SizeAnalysis &sizes, const Target &target) {
  SetVector<Operation *> anchors = findAnchors(entry, sizes);
  Trials trials(sizes, target);
  for (const Plateau &plateau : findPlateaus(anchors, sizes)) {
    auto time = [&](bool isStored) {
      return Segmenter(anchors, sizes, target, trials).time(plateau, isStored);
    };
    if (time(false) <
        (plateau.isHuge ? kMaxTimeForMemory : kModelError) * time(true))
      anchors.set_subtract(plateau.top);
  }
  return Segmenter(anchors, sizes, target, trials).run();
}
