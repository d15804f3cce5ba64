//===- SharedMemory.cpp - How much shared memory a schedule needs ---------===//

#include "Dialect/Fusion/Kernel/SharedMemory.h"

using namespace mlir;
using namespace mlir::fusion;

/// What aligning the buffers of tensor cores may leave unused, and their
/// signals.
static constexpr double kAlignmentBytes = 1024 + 256;

static double getBytes(const Node &node) {
  double bytes = 0;
  for (Type type : node.types)
    bytes += static_cast<double>(getByteWidth(type));
  return node.kind == Node::Store
             ? static_cast<double>(getByteWidth(node.source.getType()))
             : bytes;
}

/// Padding adds a quarter at most.
static double countTileBytes(const Placement &placement, const Node &node,
                             bool isPadded = true) {
  BitSet own =
      placement.getFactorsOf(placement.getDecidingDims(node.getTileAxes()));
  double points = placement.countMostPoints(
      own & ~(bit(placement.getSchedule().outer.size()) - 1));
  return getBytes(node) * (isPadded ? 1.25 * points + 16 : points);
}

/// Returns the most that keeping or folding `node` takes.
static double countOwnBytes(const Placement &placement, const Node &node) {
  if ((node.kind != Node::Fold || node.layout != 0) && !node.kept)
    return 0;
  const Schedule &schedule = placement.getSchedule();
  BitSet dims = placement.getDecidingDims(node.axes | toSet(node.over));
  BitSet own = placement.getFactorsOf(dims);
  if (node.kept) {
    // It waits in its users' layout, which may be any.
    int64_t most = 1;
    for (unsigned layout = 0; layout < schedule.layouts.size(); ++layout)
      most = std::max(most, placement.countRegisters(node.axes, layout));
    return getBytes(node) *
           placement.countMostPoints(placement.getLoops(node.axes)) *
           static_cast<double>(most * schedule.getNumThreads());
  }
  BitSet folded = placement.getFoldedFactors(node), sum = 0;
  double slots = 0;
  for (Binding binding : {Binding::Warps, Binding::Cluster}) {
    if (BitSet members = folded & placement.getBoundTo(binding)) {
      // Each thread that a fold does not join has slots of its own.
      sum = (own & placement.getBoundTo(Binding::Registers)) |
            placement.getBoundTo(Binding::Lanes) |
            placement.getBoundTo(Binding::Warps);
      // A cluster's exchange has two sets of them, and two barriers.
      slots += (binding == Binding::Cluster ? 2 : 1) *
               (placement.countMostPoints(
                    node.running ? sum : (sum & ~folded) | members) +
                4);
      // The members may share the work, and then exchange its results too.
      slots += placement.countMostPoints(sum & ~folded);
    }
  }
  double bytes = 0;
  for (Type type : node.types)
    bytes += static_cast<double>(std::max<int64_t>(getByteWidth(type), 4));
  // Each level of a relay folds once more.
  if (std::optional<Relay> relay = placement.getRelay(node))
    slots = slots * static_cast<double>(1 + relay->spans.size()) + 4;
  return bytes * slots;
}

bool fusion::areAlike(const Placement &placement, BitSet axes, unsigned from,
                      unsigned to) {
  // A second copy of a layout without vectors is there to have its lanes
  // turned.
  if (ArrayRef<Factors> layouts = placement.getSchedule().layouts;
      from != to && layouts[from] == layouts[to] &&
      layouts[from].back().isThreads())
    return false;
  return llvm::all_of(getMembers(placement.getDims(axes)), [&](unsigned dim) {
    auto list = [&](unsigned layout) {
      return llvm::map_to_vector(
          getMembers(placement.getFactorsOf(bit(dim), layout)),
          [&](unsigned number) {
            const PlacedFactor &factor = placement.getFactors(layout)[number];
            return std::pair(factor.size, factor.threadStride);
          });
    };
    return list(from) == list(to);
  });
}

/// A value takes a tile for each other layout in which it is used. A store that
/// has no vectors may take its value by way of the first layout.
double fusion::countSharedBytes(const KernelGraph &graph,
                                const Placement &placement) {
  const Schedule &schedule = placement.getSchedule();
  DenseSet<std::pair<unsigned, unsigned>> converted;
  double rings = 0, afterRings = 0, rest = 0;
  SmallVector<BitSet> passes;
  if (placement.usesTensorCores())
    passes = graph.findPasses(getLoopedAxes(schedule));
  // A barrier follows a loop with rings, and what comes later reuses them.
  bool reusesRings =
      llvm::has_single_bit(placement.getBoundTo(Binding::Serial));
  BitSet stagedFolds = 0;
  auto getPool = [&](const Node &node) -> double & {
    BitSet folds = node.folds | (node.isDot ? bit(node.foldNumber) : 0);
    return folds & stagedFolds && !placement.isInLoop(node) ? afterRings : rest;
  };
  auto addTerms = [&](const Node &dot) {
    for (Ref term : placement.getTerms(dot)) {
      const Node &node = graph[term.node];
      // Each pass has buffers of its own, and a ring serves all layouts.
      int count =
          placement.isInLoop(node) ? llvm::popcount(passes[term.node]) : 1;
      reusesRings &= !placement.isInLoop(node) || passes[term.node] == 1;
      if (!placement.staysInRegisters(node, dot) &&
          converted.insert({term.node, node.stages > 1 ? ~0U : ~dot.layout})
              .second)
        (node.stages > 1 ? rings : rest) +=
            count * node.stages *
            countTileBytes(placement, node, /*isPadded=*/false);
      if (node.stages > 1)
        stagedFolds |= bit(dot.foldNumber);
    }
  };
  for (const Node &user : graph.getNodes()) {
    rest += countOwnBytes(placement, user);
    bool isStore = user.kind == Node::Store;
    // Partial results are stored from the layout in which they are.
    if (user.stage == FoldStage::Blocks ||
        (isStore && !user.slab && user.layout != 0 &&
         areAlike(placement, graph[user.operands[0].node].getTileAxes(),
                  graph[user.operands[0].node].layout, user.layout) &&
         !schedule.layouts[user.layout].back().isThreads()))
      continue;
    if (user.slab && findRowLookup(graph, user)) {
      if (std::optional<Slab> slab = placement.getSlab(user))
        rest += getBytes(user) *
                static_cast<double>(slab->length.getRange().hi + 16);
    } else if (user.slab || (isStore && user.layout != 0)) {
      getPool(user.slab ? user : graph[user.operands[0].node]) +=
          countTileBytes(placement, user);
    }
    if (placement.usesTensorCores(user)) {
      addTerms(user);
      continue;
    }
    for (unsigned input : user.getInputs()) {
      const Node &node = graph[input];
      bool isStored = isStore && input == user.operands[0].node;
      // A vector goes straight to its store's layout.
      if (isStored && user.layout != 0 &&
          !schedule.layouts[user.layout].back().isThreads())
        continue;
      unsigned layout = isStored ? 0 : user.layout;
      if (!areAlike(placement, node.getTileAxes(), node.layout, layout) &&
          converted.insert({input, layout}).second)
        getPool(node) += countTileBytes(placement, node);
    }
  }
  return (placement.usesTensorCores() ? kAlignmentBytes : 0) + rings + rest +
         (reusesRings && afterRings <= rings ? 0 : afterRings);
}
