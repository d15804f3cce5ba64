//===- ChainTiles.cpp - Schedules for a chain of dots ---------------------===//
//
// A block keeps a tile of rows and all their widths, and loops over the stream.
// The first layout holds the inner dots' sums, and each width of an outer dot
// has one for its own. Rows stay with the same threads in all of them, so on
// tensor cores one dot's sums are the next one's terms without moving.
//
//===----------------------------------------------------------------------===//

#include "Dialect/Fusion/Kernel/IdlePoints.h"
#include "Dialect/Fusion/Kernel/SharedMemory.h"
#include "Dialect/Fusion/Scheduling/Chain.h"
#include "Dialect/Fusion/Scheduling/FindDots.h"
#include "Dialect/Fusion/Scheduling/Masks.h"
#include "Dialect/Fusion/Scheduling/OnePass.h"
#include "Dialect/Fusion/Scheduling/Proposals.h"
#include "Dialect/Fusion/Scheduling/Terms.h"
#include "Support/TensorCores.h"

#include <numeric>

using namespace mlir;
using namespace mlir::fusion;

/// An axis this long fills tiles alone, and those before it then stay out of
/// them.
static constexpr int64_t kLongAxis = 256;
/// The registers that a thread has for its sums, and for terms made of them.
static constexpr int64_t kMaxSumWords = 192;
/// A part of a split stream takes at least this many turns.
static constexpr int64_t kMinTurnsOfPart = 4;
static constexpr unsigned kLongestRing = 4;
/// A band's edges waste a turn and a half. In a narrower one than this, that is
/// over a tenth unless the turns are short.
static constexpr int64_t kWideBand = 1920;

namespace {
/// A tile, and the grid of warps or threads over it.
struct BlockShape {
  int64_t rows, down, across, stream = 0;
};

class ChainScheduler {
public:
  ChainScheduler(const KernelGraph &graph, const Chain &chain,
                 const Target &target, bool isTuning);

  /// A stream is split only if there are too few blocks without that.
  void propose(SmallVectorImpl<Candidate> &candidates, bool isSplit);
  bool hasFewBlocks() const { return isGridSmall; }

private:
  /// A layout's two dimensions, and whether it is one of sums.
  using Role = std::tuple<unsigned, unsigned, bool>;

  unsigned addDims(BitSet axes, bool isOne);
  int64_t getExtent(unsigned dim) const {
    return estimate(graph.getExtent(toSet(dims[dim].axes)));
  }
  /// Returns the dimension of the width that `axes` have, if any.
  std::optional<unsigned> findWidth(BitSet axes) const;
  bool isOuter(const Node &dot) const {
    return toSet(dot.over) == chain.stream;
  }
  int64_t getNumThreads() const {
    return block.down * block.across * (usesTensorCores ? 32 : 1);
  }
  int64_t getTile(unsigned dim) const;
  bool hasNarrowBand() const;
  SmallVector<BlockShape> listBlocks() const;
  bool fitsRegisters(bool holdsTerms) const;
  Factors complete(Factors own) const;
  Factors getSumLayout(unsigned columns) const;
  Factors getRowLayout(unsigned outer, unsigned inner, int64_t vector) const;
  unsigned addLayout(Role role, const Factors &layout);
  unsigned placeSums(unsigned columns);
  unsigned placeAccess(const KernelGraph &placed, const Node *access,
                       unsigned along, unsigned width);
  Ref placeOperand(KernelGraph &placed, Ref operand, unsigned width);
  KernelGraph placeNodes();
  bool stageLoads(KernelGraph &placed) const;
  Factors getOuter(int64_t parts) const;
  int64_t countBlocks() const;

  const KernelGraph &graph;
  const Chain &chain;
  const Target &target;
  bool isTuning;
  KernelSummary summary;
  bool usesTensorCores = true, isGridSmall = false;
  /// The parallel ones up to `rows`, the loops up to `stream`, and the widths.
  SmallVector<Dimension, 2> dims;
  unsigned rows = 0, stream = 0;
  /// Widths are padded to a multiple of this.
  int64_t granule = 32;

  // The candidate that is being made.
  BlockShape block = {};
  Schedule schedule;
  SmallVector<Role> roles;
};
} // namespace

ChainScheduler::ChainScheduler(const KernelGraph &graph, const Chain &chain,
                               const Target &target, bool isTuning)
    : graph(graph), chain(chain), target(target), isTuning(isTuning),
      summary(graph) {
  for (unsigned axis : getMembers(chain.batch))
    dims.push_back({{axis}});
  rows = addDims(chain.rows, false);
  stream = addDims(chain.stream,
                   llvm::any_of(graph.getNodes(), std::mem_fn(&Node::isSoFar)));
  for (BitSet width : chain.widths)
    addDims(width, true);
  int64_t bytes = 4;
  for (const Node &dot : graph.getNodes()) {
    if (!dot.isDot)
      continue;
    auto terms = graph.findTensorTerms(dot);
    usesTensorCores &= terms && dot.conditions.empty();
    if (terms)
      bytes = std::min(bytes, getByteWidth(graph.getType(terms->front())));
  }
  if (usesTensorCores)
    granule = std::max(64 / bytes, granule);
}

/// Returns the one that is tiled, which comes last.
unsigned ChainScheduler::addDims(BitSet axes, bool isOne) {
  SmallVector<unsigned> tiled = getMembers(axes);
  auto getLength = [&](unsigned axis) {
    return std::pair(estimate(graph.getExtents()[axis]), axis);
  };
  unsigned longest = *std::ranges::max_element(tiled, {}, getLength);
  if (!isOne && getLength(longest).first >= kLongAxis) {
    for (unsigned axis : getMembers(axes & (bit(longest) - 1)))
      dims.push_back({{axis}});
    tiled = getMembers(axes & ~(bit(longest) - 1));
  }
  dims.emplace_back().axes.assign(tiled);
  return dims.size() - 1;
}

std::optional<unsigned> ChainScheduler::findWidth(BitSet axes) const {
  for (unsigned dim = stream + 1; dim < dims.size(); ++dim)
    if (toSet(dims[dim].axes) & axes)
      return dim;
  return std::nullopt;
}

int64_t ChainScheduler::getTile(unsigned dim) const {
  if (dim > stream)
    return llvm::divideCeilSigned(getExtent(dim), granule) * granule;
  return dim == rows ? block.rows : dim == stream ? block.stream : 1;
}

/// Whether masks leave each row a part of the stream that is not known to be
/// long, and both of whose ends move with the row.
bool ChainScheduler::hasNarrowBand() const {
  auto folds = llvm::filter_to_vector(
      graph.getFolds(), [&](unsigned id) { return isOuter(graph[id]); });
  Expr position = graph.getAxis(dims[stream].axes.back()), from, to;
  for (Expr condition : findLiveConditions(graph, folds))
    if (std::optional<Expr> step = condition.getStride(position);
        step && (*step == 1 || *step == -1) &&
        graph.getAxes(condition) & chain.rows)
      (*step == 1 ? from : to) = condition;
  return from && to && (from + to).asConstant().value_or(0) < kWideBand;
}

/// A warp of tensor cores takes 16 rows or, where each reads the whole stream
/// for itself, perhaps 32. With too few rows for that, warps share them.
SmallVector<BlockShape> ChainScheduler::listBlocks() const {
  SmallVector<BlockShape> shapes = {{64, 16, 16}, {32, 16, 16}, {8, 8, 16}},
                          blocks;
  if (usesTensorCores)
    shapes = {{128, 8, 1}, {64, 4, 1}, {32, 2, 2}, {16, 1, 4}};
  if (usesTensorCores && !target.hasWarpgroups)
    shapes.insert(shapes.begin(), {128, 4, 1});
  int64_t least = usesTensorCores ? 32 : 16, longest = 4 * least;
  if (usesTensorCores && target.hasWarpgroups && !isTuning && hasNarrowBand())
    longest /= 2;
  for (BlockShape shape : shapes)
    for (shape.stream = longest; shape.stream >= least; shape.stream /= 2)
      if ((shape.rows < 2 * getExtent(rows) ||
           shape.rows == shapes.back().rows) &&
          (shape.stream < 2 * getExtent(stream) || shape.stream == least))
        blocks.push_back(shape);
  return blocks;
}

/// An outer dot that runs a turn late holds two turns' terms, of half a
/// register each.
bool ChainScheduler::fitsRegisters(bool holdsTerms) const {
  int64_t words = 0;
  for (const Node &dot : graph.getNodes())
    if (dot.isDot)
      words += countWords(dot) * block.rows *
               (isOuter(dot) ? getTile(findWidth(dot.axes).value()) +
                                   (holdsTerms ? block.stream : 0)
                             : block.stream);
  return words <= kMaxSumWords * getNumThreads();
}

/// Puts in registers the dimensions that `own` lacks.
Factors ChainScheduler::complete(Factors own) const {
  Factors layout;
  for (unsigned dim = 0; dim < dims.size(); ++dim)
    layout.push_back(
        {Binding::Registers, dim, getTile(dim) / getTileSize(own, dim)});
  layout.append(own);
  llvm::erase_if(layout, [](const Factor &factor) { return factor.size == 1; });
  return layout;
}

Factors ChainScheduler::getSumLayout(unsigned columns) const {
  int64_t each = getTile(columns) / block.across;
  if (!usesTensorCores)
    return complete({{Binding::Warps, rows, block.down * block.across / 32},
                     {Binding::Lanes, rows, 32 / block.across},
                     {Binding::Registers, rows, block.rows / block.down},
                     {Binding::Lanes, columns, block.across},
                     {Binding::Registers, columns, std::gcd(each, 4)}});
  Factors own = {{Binding::Warps, columns, block.across},
                 {Binding::Warps, rows, block.down},
                 {Binding::Registers, columns, each / 8}};
  llvm::append_range(own, Accumulator{rows, columns}.getFragment());
  return complete(own);
}

/// Returns the layout in which lanes and vectors run along `inner`, or nothing
/// if the tile has too few such vectors for the threads.
Factors ChainScheduler::getRowLayout(unsigned outer, unsigned inner,
                                     int64_t vector) const {
  int64_t along = std::gcd(getTile(inner) / vector, getNumThreads()),
          across = getNumThreads() / along,
          lanes = std::min<int64_t>(along, 32);
  if (getTile(inner) % vector != 0 || getTile(outer) % across != 0)
    return {};
  return complete({{Binding::Warps, outer, across * lanes / 32},
                   {Binding::Warps, inner, along / lanes},
                   {Binding::Lanes, outer, 32 / lanes},
                   {Binding::Lanes, inner, lanes},
                   {Binding::Registers, inner, vector}});
}

/// Layouts are numbered by role, so one graph suits the schedules of all
/// blocks.
unsigned ChainScheduler::addLayout(Role role, const Factors &layout) {
  for (auto [number, known] : llvm::enumerate(roles))
    if (known == role && schedule.layouts[number] == layout)
      return number;
  roles.push_back(role);
  schedule.layouts.push_back(layout);
  return roles.size() - 1;
}

unsigned ChainScheduler::placeSums(unsigned columns) {
  return addLayout({rows, columns, true}, getSumLayout(columns));
}

/// Returns the layout with the widest vectors that `access` can move. It has
/// the dimensions `along` and `width`, and may be null.
unsigned ChainScheduler::placeAccess(const KernelGraph &placed,
                                     const Node *access, unsigned along,
                                     unsigned width) {
  unsigned outer = along, inner = width;
  if (access && summary.getUnitAxis(*access) == dims[along].axes.back())
    std::swap(outer, inner);
  Schedule trial = schedule;
  for (int64_t vector = access ? 16 / getByteWidth(access->source.getType())
                               : 1;
       vector > 1; vector /= 2) {
    trial.layouts = {getRowLayout(outer, inner, vector)};
    Node moved = *access;
    moved.layout = 0;
    if (!trial.layouts[0].empty() &&
        Placement(placed, trial).isVectorized(moved))
      return addLayout({outer, inner, false}, trial.layouts[0]);
  }
  return addLayout({outer, inner, false}, getRowLayout(outer, inner, 1));
}

Ref ChainScheduler::placeOperand(KernelGraph &placed, Ref operand,
                                 unsigned width) {
  const Node *largest = nullptr;
  llvm::BitVector needed = placed.findNeeded(operand.node);
  for (unsigned id : needed.set_bits())
    if (const Node &node = placed[id];
        node.kind == Node::Load && findWidth(node.axes) == width &&
        (!largest || llvm::popcount(node.axes) > llvm::popcount(largest->axes)))
      largest = &node;
  unsigned along = placed[operand.node].axes & chain.stream ? stream : rows;
  return placed.moveTo(operand, placeAccess(placed, largest, along, width));
}

/// Results are finished where their sums are, and leave in whole vectors.
KernelGraph ChainScheduler::placeNodes() {
  placeSums(stream);
  return graph.transform([&](KernelGraph &placed, unsigned id, Node node) {
    std::optional<unsigned> width = findWidth(node.axes | toSet(node.over));
    if (node.isDot) {
      for (Ref &operand : node.operands)
        if (findWidth(placed[operand.node].axes))
          operand = placeOperand(placed, operand, width.value());
      node.layout = placeSums(isOuter(node) ? width.value() : stream);
    } else if (node.kind == Node::Store && width && node.over.empty() &&
               !node.combiner && !(node.axes & chain.stream)) {
      unsigned sums = placeSums(*width),
               own = placeAccess(placed, &node, rows, *width);
      node.layout = schedule.layouts[own].back().isThreads() ? sums : own;
      node.replaceInputs([&](Ref input) {
        return placed.moveTo(input,
                             input == node.operands[0] ? sums : node.layout);
      });
    }
    return KernelGraph::keep(placed, id, node);
  });
}

/// Gives the stream as many stages as fit. Small blocks leave room for a
/// second, if they can. Returns whether any number fits.
bool ChainScheduler::stageLoads(KernelGraph &placed) const {
  Placement placement(placed, schedule);
  bool hasRoom = fitsRegisters(/*holdsTerms=*/true);
  for (unsigned id = 0; id < placed.getNodes().size(); ++id) {
    Node &load = placed.edit(id);
    if (!placed.canRunAhead(load, schedule) ||
        (load.layout == 0 && (load.axes & toSet(dims[rows].axes) || !hasRoom)))
      continue;
    const Factor &vector = schedule.layouts[load.layout].back();
    if (usesTensorCores && getByteWidth(load.types[0]) == 2 &&
        !vector.isThreads() && placement.isVectorized(load) &&
        placement.canStage(id))
      load.stages = 2;
    else
      load.ahead = true;
  }
  for (int64_t resident = getNumThreads() < kThreads ? 2 : 1; resident > 0;
       --resident) {
    for (unsigned stages = hasRoom ? kLongestRing : 2; stages > 1; --stages) {
      KernelGraph staged = placed.withStages(stages);
      if (countSharedBytes(staged, Placement(staged, schedule)) *
              static_cast<double>(resident) <=
          static_cast<double>(target.sharedBytes)) {
        placed = std::move(staged);
        return true;
      }
    }
  }
  return false;
}

/// The blocks that read one stream are neighbours, and its parts interleave.
Factors ChainScheduler::getOuter(int64_t parts) const {
  Factors outer;
  for (unsigned dim = 0; dim <= stream; ++dim)
    outer.push_back(
        {dim <= rows ? Binding::Grid : Binding::Serial, dim, Factor::kRest});
  if (parts > 1)
    outer.push_back({Binding::Grid, stream, parts});
  return outer;
}

int64_t ChainScheduler::countBlocks() const {
  int64_t blocks = 1;
  for (unsigned dim = 0; dim <= rows && blocks < INT32_MAX; ++dim)
    blocks *= std::min<int64_t>(
        llvm::divideCeilSigned(getExtent(dim), getTile(dim)), INT32_MAX);
  return blocks;
}

void ChainScheduler::propose(SmallVectorImpl<Candidate> &candidates,
                             bool isSplit) {
  SmallVector<BlockShape> taken;
  for (BlockShape next : listBlocks()) {
    block = next;
    // Shorter turns only pay if longer ones do not fit.
    auto numLonger = llvm::count_if(taken, [&](const BlockShape &other) {
      return other.rows == block.rows && other.down == block.down;
    });
    // `wgmma` reads the rows anew in each turn, so the shortest cost too much.
    bool mayCrowd =
        usesTensorCores && target.hasWarpgroups && block.stream <= 64;
    if (numLonger > 1 || !fitsRegisters(/*holdsTerms=*/!mayCrowd))
      continue;
    SetVector<int64_t> splits;
    for (int64_t resident : {1, 2})
      if (int64_t parts =
              std::min(resident * target.numSMs / countBlocks(),
                       getExtent(stream) / block.stream / kMinTurnsOfPart);
          parts > 1)
        splits.insert(parts);
    isGridSmall |= !splits.empty();
    if (!isSplit)
      splits = {llvm::from_range, std::array<int64_t, 1>{1}};
    if (splits.empty())
      continue;
    schedule = {dims, getOuter(splits[0]), {}};
    roles.clear();
    KernelGraph placed = placeNodes();
    if (!stageLoads(placed) || checkSchedule(placed, schedule, target))
      continue;
    taken.push_back(block);
    for (int64_t parts : splits) {
      schedule.outer = getOuter(parts);
      candidates.push_back({placed, schedule, {}});
    }
  }
}

SmallVector<Candidate, 0> fusion::scheduleChains(const KernelGraph &plain,
                                                 const Target &target,
                                                 bool isTuning) {
  SmallVector<Candidate, 0> candidates;
  if (plain.getFolds().size() < 2)
    return candidates;
  std::optional<KernelGraph> split = splitGroups(plain);
  const KernelGraph &grouped = split ? *split : plain;
  std::optional<KernelGraph> dots = findDots(grouped);
  if (!dots || !Chain::find(*dots))
    return candidates;
  for (Shifter shifter : {Shifter::Tile, Shifter::Parts}) {
    std::optional<KernelGraph> graph = dots;
    if (std::optional<KernelGraph> derived = deriveOnePass(grouped, shifter))
      graph = findDots(*derived);
    std::optional<Chain> chain = graph ? Chain::find(*graph) : std::nullopt;
    if (!chain)
      break;
    graph = shareLoads(prepareTerms(exposeMasks(*graph, chain->stream), target),
                       *chain);
    chain = Chain::find(*graph);
    if (!chain)
      break;
    ChainScheduler scheduler(*graph, *chain, target, isTuning);
    scheduler.propose(candidates, shifter == Shifter::Parts);
    if (!scheduler.hasFewBlocks())
      break;
  }
  return candidates;
}
