//===- TensorDots.cpp - Schedules that give a dot to tensor cores ---------===//

#include "Dialect/Fusion/Scheduling/DotScheduler.h"
#include "Support/TensorCores.h"

using namespace mlir;
using namespace mlir::fusion;

static constexpr int64_t kWarps = kThreads / 32;
/// The sides of a block's tile, and the registers that a thread has for sums.
static constexpr int64_t kLeastRows = 16, kLeastColumns = 8, kLongestSide = 256,
                         kMaxSums = 128;
/// A turn reads a line of the cache from each row, or else half of one.
static constexpr int64_t kLineBytes = 128;
/// The largest cluster that every GPU with clusters can launch.
static constexpr int64_t kPortableCluster = 8;
/// Each of these takes a register, and its own arithmetic for its address.
static constexpr int64_t kMaxScalarLoads = 48;

/// Returns the tiles that the dot can fill, the largest first.
SmallVector<DotScheduler::Block> DotScheduler::listBlocks(Type term) const {
  auto getLongest = [&](std::optional<unsigned> dim, int64_t least) {
    return std::clamp(roundUpToPowerOfTwo(getExtent(dim)), least, kLongestSide);
  };
  // Nothing promises that `wgmma` and `mma.sync` round alike.
  int64_t lowest = (isInvariant() && target.hasWarpgroups ? 4 : 1) * kLeastRows;
  int64_t tallest = getLongest(rows, lowest),
          widest = getLongest(columns, kLeastColumns),
          least = kWarps * kLeastRows * kLeastColumns;
  widest = std::max(widest, least / tallest);
  // Promoted sums are held twice, and so are those that are summed again.
  int64_t most = kThreads * kMaxSums / roundUpToPowerOfTwo(numDots);
  if (isPromoted(term) || llvm::any_of(graph.getFolds(), [&](unsigned id) {
        return graph[id].folds & bit(lead->foldNumber) &&
               graph[id].axes & getAxes(rows) &&
               graph[id].axes & getAxes(columns);
      }))
    most /= 2;
  SmallVector<Block> blocks;
  for (int64_t area = std::min(most, tallest * widest); area >= least;
       area /= 2) {
    for (int64_t height = lowest; height <= tallest; height *= 2)
      if (int64_t width = area / height;
          width >= kLeastColumns && width <= widest &&
          (width <= 2 * height || height == tallest) &&
          (height <= 2 * width || width == widest || height == lowest))
        blocks.push_back({height, width});
  }
  return blocks;
}

/// Blocks with few sums leave room for a second, whose loop hides their ends.
void DotScheduler::chooseStages(Block &block, Type term) const {
  int64_t perTerm = 0;
  DenseSet<unsigned> seen;
  for (const Node &dot : graph.getNodes())
    for (Ref operand : dot.isDot ? ArrayRef(dot.operands) : ArrayRef<Ref>())
      if (seen.insert(operand.node).second)
        perTerm += graph[operand.node].axes & getAxes(rows) ? block.rows
                                                            : block.columns;
  int64_t width = getByteWidth(term);
  bool isPaired =
      block.rows * block.columns * numDots * (isPromoted(term) ? 2 : 1) <=
      kThreads * kMaxSums / 2;
  for (int64_t line : {kLineBytes, kLineBytes / 2}) {
    if (line == kLineBytes && getExtent(depth) * width <= line / 2)
      continue;
    for (int64_t resident = isPaired ? 2 : 1; resident > 0; --resident) {
      block.depth = line / width;
      block.stages = std::clamp<int64_t>(
          (target.sharedBytes / resident - 2048) / (perTerm * line), 2,
          kMostStages);
      if (block.stages >= kLeastStages)
        return;
    }
  }
}

/// Returns the layout of the sums, and gives `tiling` the same tile. Warpgroups
/// take 64 rows each. Other warps take a part that is as square as can be.
Factors DotScheduler::getAccumulators(const Block &block,
                                      Tiling &tiling) const {
  int64_t down = std::min(block.rows / kLeastRows, kWarps);
  if (!target.hasWarpgroups || down < 4)
    while (down > 1 && block.rows / down < block.columns * down / kWarps &&
           block.columns * down / kWarps >= 2 * kLeastColumns)
      down /= 2;
  int64_t across = kWarps / down, tall = block.rows / down / kLeastRows,
          wide = block.columns / across / kLeastColumns;
  Accumulator sums{rows.value(), columns.value()};
  tiling[sums.rows] = {.threads = 8 * down, .unroll = 2 * tall};
  tiling[sums.columns] = {2, 4 * across, wide};
  tiling[depth.value()].unroll = block.depth;
  Factors layout = {{Binding::Registers, depth.value(), block.depth},
                    {Binding::Registers, sums.rows, tall},
                    {Binding::Warps, sums.columns, across},
                    {Binding::Warps, sums.rows, down},
                    {Binding::Registers, sums.columns, wide}};
  for (auto [number, dim] : llvm::enumerate(summary.dims))
    if (dim.isUnrolled)
      layout.insert(
          layout.begin(),
          {Binding::Registers, static_cast<unsigned>(number), dim.extent});
  llvm::erase_if(layout, [](const Factor &factor) { return factor.size == 1; });
  llvm::append_range(layout, sums.getFragment());
  return layout;
}

/// Returns the layout in which a thread holds `vector` neighbours of a row.
Factors DotScheduler::getRowLayout(Tiling tiling, int64_t vector) const {
  Shares &row = tiling[columns.value()], &down = tiling[rows.value()];
  vector = std::min(vector, row.getTile() * down.getTile() / kThreads);
  row = {.vector = vector, .threads = row.getTile() / vector};
  down = {.threads = kThreads / row.threads,
          .unroll = down.getTile() * row.threads / kThreads};
  return tiling.getLayout(columns.value());
}

/// A fragment's row fills a sector only with 32-bit elements. So narrower
/// results leave in a layout of whole vectors. If they need such a load too,
/// the sums go to that layout, or else the load comes from it to where they are
/// folded.
void DotScheduler::placeResults(Candidate &candidate,
                                const Tiling &tiling) const {
  const KernelGraph &placed = candidate.graph;
  Schedule schedule = candidate.schedule;
  unsigned layout = schedule.layouts.size();
  schedule.layouts.push_back(getRowLayout(tiling, 8));
  Placement placement(placed, schedule);
  llvm::BitVector gains(placed.getNodes().size());
  bool hasLoads = false, isFoldedAgain = false;
  for (auto [id, node] : llvm::enumerate(placed.getNodes())) {
    Node access = node;
    access.layout = layout;
    gains[id] = access.isAccess() &&
                getByteWidth(access.source.getType()) < 4 &&
                isSubset(lead->axes, access.axes) && access.over.empty() &&
                !access.combiner && !(access.axes & toSet(lead->over)) &&
                access.getInputs().size() == access.operands.size() &&
                placement.isVectorized(access);
    hasLoads |= node.kind == Node::Load && gains[id];
    isFoldedAgain |= node.kind == Node::Fold && node.folds &&
                     toSet(node.over) & (getAxes(rows) | getAxes(columns));
  }
  if (gains.none())
    return;
  bool movesSums = hasLoads && !isFoldedAgain;
  if (movesSums)
    schedule.layouts.back() = getRowLayout(tiling, 16 / bytes);
  candidate.graph =
      placed.transform([&](KernelGraph &copy, unsigned id, Node node) {
        if (gains[id] && node.kind == Node::Store) {
          node.layout = layout;
          node.operands[0] =
              copy.moveTo(node.operands[0], movesSums ? layout : 0);
        }
        SmallVector<Ref, 1> results = KernelGraph::keep(copy, id, node);
        if (gains[id] && node.kind == Node::Load && isFoldedAgain)
          results[0] = copy.moveTo(results[0], layout);
        return results;
      });
  candidate.schedule = schedule;
}

/// Returns how many elements a thread loads one by one in a turn.
int64_t DotScheduler::countScalarLoads(const Candidate &candidate) {
  Placement placement(candidate.graph, candidate.schedule);
  int64_t count = 0;
  for (const Node &load : candidate.graph.getNodes())
    if (load.kind == Node::Load && load.layout != 0 &&
        (candidate.schedule.layouts[load.layout].back().isThreads() ||
         !fillsVector(placement, load)))
      count += placement.countRegisters(load.axes, load.layout);
  return count;
}

/// Gives stages to the loads that can be copied in vectors of 4 bytes or more.
void DotScheduler::stageLoads(Candidate &candidate, int64_t stages) const {
  Placement placement(candidate.graph, candidate.schedule);
  for (unsigned id = 0; id < candidate.graph.getNodes().size(); ++id) {
    Node &load = candidate.graph.edit(id);
    // Scales that change with the turn must not keep it waiting either.
    if (load.layout == 0 && !(load.axes & getAxes(depth)) &&
        !isSubset(getAxes(rows) | getAxes(columns), load.axes))
      load.ahead = load.axes & getLoopedAxes(candidate.schedule) &
                       ~getAxes(rows) & ~getAxes(columns) &&
                   candidate.graph.canRunAhead(load, candidate.schedule);
    if (!load.ahead || load.layout == 0)
      continue;
    const Factor &vector = candidate.schedule.layouts[load.layout].back();
    int64_t width = getByteWidth(load.types[0]);
    if (placement.isVectorized(load) && !vector.isThreads() &&
        vector.size * width >= 4 && (width == 2 || vector.dim == depth) &&
        placement.canStage(id)) {
      load.ahead = false;
      load.stages = stages;
    }
  }
}

/// Returns the candidate for `block`, and its tiling, if the loads of a turn
/// are few enough.
std::optional<std::pair<Candidate, Tiling>>
DotScheduler::placeBlock(Block block, Type term) const {
  for (; isTensorDepth(term, block.depth) &&
         std::min(block.rows, block.columns) * block.depth >= kThreads;
       block.depth /= 2) {
    Tiling tiling(summary);
    Factors first = getAccumulators(block, tiling);
    // A fold over the results needs whole rows of them at once.
    if (int64_t count = tiling.countTiles(columns.value());
        summary.dims[columns.value()].isFolded &&
        count <= std::min(target.maxCluster, kPortableCluster))
      tiling[columns.value()].cluster = count;
    Candidate candidate = place(tiling, first, getByteWidth(term));
    if (countScalarLoads(candidate) > kMaxScalarLoads)
      continue;
    stageLoads(candidate, block.stages);
    placeResults(candidate, tiling);
    return std::pair(candidate, tiling);
  }
  return std::nullopt;
}

SmallVector<Candidate, 0> DotScheduler::proposeTensorCores() const {
  SmallVector<Candidate, 0> candidates;
  auto terms = graph.findTensorTerms(*lead);
  // A scan would pass through every lane and warp of a fragment's layout.
  if (!terms || !isTileable() ||
      llvm::any_of(graph.getNodes(), std::mem_fn(&Node::running)))
    return candidates;
  Type term = graph.getType(terms->front());
  int64_t largest = 0;
  for (Block block : listBlocks(term)) {
    // Smaller tiles could not share out the work any better.
    int64_t area = block.rows * block.columns;
    if (2 * area < largest && summary.countElements(*lead) >
                                  static_cast<double>(8 * target.numSMs * area))
      break;
    chooseStages(block, term);
    // What waits in registers is only a turn ahead, so longer turns may pay.
    for (int64_t longest = 4 * block.depth; block.depth <= longest;
         block.depth *= 2) {
      auto placed = placeBlock(block, term);
      if (!placed)
        break;
      appendGrids(candidates, placed->first, placed->second);
      largest = std::max(largest, area);
      if (getByteWidth(term) != 2 || block.rows > 2 * kLeastRows ||
          block.depth * block.columns >= kThreads * kMaxSums / 2 ||
          2 * block.depth > getExtent(depth) ||
          llvm::none_of(placed->first.graph.getNodes(), [&](const Node &node) {
            return node.ahead && node.axes & getAxes(columns);
          }))
        break;
    }
  }
  return candidates;
}
