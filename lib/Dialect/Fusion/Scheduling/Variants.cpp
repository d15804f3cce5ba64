//===- Variants.cpp - A kernel, for some of its dynamic sizes -------------===//

#include "Dialect/Fusion/Scheduling/Variants.h"

#include "Dialect/Fusion/Scheduling/Joins.h"
#include "Dialect/Fusion/Scheduling/Proposals.h"

using namespace mlir;
using namespace mlir::fusion;

/// The row lengths that get a variant: each holds rows down to a quarter of it.
static constexpr std::array<int64_t, 7> kRowBounds = {128,   512,   1536,  4096,
                                                      12288, 32768, 131072};

static constexpr std::array<int64_t, 2> kShortRowBounds = {8, 32};
static constexpr std::array<int64_t, 6> kColumnBounds = {8,    32,   128,
                                                         1024, 4096, 16384};
/// A kernel with so much code gets fewer variants.
static constexpr size_t kLargeKernel = 128, kManyFolds = 8;
static constexpr int64_t kFewAxes = 5, kFewAccesses = 10;
static constexpr std::array<int64_t, 2> kLargeChainBounds = {1024, 4096};
/// Elementwise rows are too short to peel, or a warp's work, or a block's.
static constexpr std::array<int64_t, 2> kPeeledBounds = {kMinPeeledRow - 1,
                                                         8192};
/// More sizes than this are seldom all whole vectors.
static constexpr size_t kMaxAlignedSizes = 8;
/// A sort pays for all of its tile, whatever is masked.
static constexpr std::array<int64_t, 5> kSortBounds = {16, 64, 256, 1024, 2048};
/// So few rows, if they are this long, are each spread over several blocks.
static constexpr int64_t kFewRows = 32, kLongRow = 1 << 15;
/// Up to so many rows or columns, if they are long, are cut into parts.
static constexpr int64_t kFewLongRows = 1024, kFewColumns = 1 << 15,
                         kLongColumn = 256;
/// More rows than this fill the GPU with a scan each, and are read only once.
static constexpr int64_t kFewScannedRows = 128;
/// One thread takes so short a column. So few of them need most of the lanes to
/// go down.
static constexpr int64_t kShortColumn = 32, kNarrowBound = 8;
/// So many columns fill the GPU with a thread each.
static constexpr int64_t kManyColumns = 1 << 20;
/// A scan of so few columns is cut into chunks, and one of so many is not
/// shared.
static constexpr int64_t kChunkedColumns = 2048, kThreadedColumns = 1 << 17;
/// The size of tensor that a variant is planned for.
static constexpr int64_t kTypicalElements = 1 << 25;

/// Returns `graph` with sizes replaced by `onSize`, and extents then by
/// `onExtent`.
static KernelGraph assume(const KernelGraph &graph,
                          function_ref<Expr(const Atom &)> onSize,
                          function_ref<Expr(unsigned, Expr)> onExtent) {
  KernelGraph variant(graph.getSizes());
  for (auto [axis, extent] : llvm::enumerate(graph.getExtents()))
    variant.addAxis(onExtent(axis, extent.replace(onSize)));
  graph.copyInto(
      variant, llvm::BitVector(graph.getNodes().size(), true),
      [&](const Atom &atom) {
        return atom.kind == Atom::Counter ? variant.getAxis(atom.tag)
                                          : onSize(atom);
      },
      KernelGraph::keep);
  return variant;
}

/// Whether the kernel is several layers in one, each variant of which would add
/// the code of all.
static bool isLargeChain(const KernelGraph &graph) {
  return graph.getNodes().size() > kLargeKernel &&
         graph.getFolds().size() >= kManyFolds &&
         !graph.getSizes().isBatchInvariant();
}

bool fusion::repaysRowVariants(const KernelGraph &graph) {
  return std::ssize(graph.getExtents()) <= kFewAxes &&
         llvm::count_if(graph.getNodes(), std::mem_fn(&Node::isAccess)) <=
             kFewAccesses;
}

std::optional<Variant> fusion::assumeAligned(const KernelGraph &graph) {
  KernelSummary summary(graph);
  // These wait for their arithmetic, however narrow the accesses.
  if (findSorted(summary) || isLargeChain(graph))
    return std::nullopt;
  // A size matters if it ends a row, or is a row's stride.
  SetVector<const Atom *> sizes;
  int64_t vector = 1;
  for (unsigned id : summary.largeAccesses) {
    std::optional<unsigned> unit = summary.getUnitAxis(graph[id]);
    if (!unit || summary.limited & bit(*unit))
      continue;
    int64_t wanted =
        std::min<int64_t>(16 / getByteWidth(graph[id].source.getType()), 8);
    // A variant changes the masks of a fold, and with them its order.
    bool isInvariant = graph.getSizes().isBatchInvariant();
    if (isInvariant)
      wanted = 8;
    SmallVector<Expr> lengths = {graph.getExtents()[*unit]};
    if (isa<BlockArgument>(graph[id].source) && !isInvariant)
      llvm::append_range(
          lengths,
          llvm::filter_to_vector(graph.getSizes().getStrides(graph[id].source),
                                 [](Expr stride) { return stride.asAtom(); }));
    for (Expr length : lengths) {
      if (length.getKnownDivisor() % wanted == 0)
        continue;
      vector = std::max(vector, wanted);
      sizes.insert_range(length.getVariables());
    }
  }
  if (sizes.empty() || sizes.size() > kMaxAlignedSizes)
    return std::nullopt;
  Expr margin = graph.getContext().getConstant(0);
  for (const Atom *size : sizes)
    margin = margin - size->expr.mod(vector);
  auto round = [&](const Atom &size) {
    return sizes.contains(&size) ? size.expr.floorDiv(vector) * vector : Expr();
  };
  return Variant{margin, assume(graph, round,
                                [](unsigned, Expr extent) { return extent; })};
}

/// Returns the variant in which `axis` is no longer than `most`.
static Variant assumeAtMost(const KernelGraph &graph, unsigned axis,
                            int64_t most) {
  Expr extent = graph.getExtents()[axis],
       bound = graph.getContext().getConstant(most);
  return {bound - extent, assume(
                              graph,
                              [&](const Atom &size) {
                                return size.expr == extent ? min(extent, bound)
                                                           : Expr();
                              },
                              [&](unsigned other, Expr old) {
                                return other == axis ? min(old, bound) : old;
                              })};
}

/// Returns the axes among `axes` that only the call gives an extent.
static SmallVector<unsigned> findDynamic(const KernelGraph &graph,
                                         ArrayRef<unsigned> axes) {
  return llvm::filter_to_vector(axes, [&](unsigned axis) {
    return !graph.getExtents()[axis].asConstant();
  });
}

/// Returns the product of the other extents.
static int64_t countStatic(const KernelGraph &graph, ArrayRef<unsigned> axes) {
  return estimate(
      graph.getExtent(toSet(axes) & ~toSet(findDynamic(graph, axes))));
}

/// Returns `graph` with another guess at the product of `axes`. It serves the
/// same sizes.
static KernelGraph assumeAbout(const KernelGraph &graph,
                               ArrayRef<unsigned> axes, int64_t product) {
  ExprContext &context = graph.getContext();
  DenseMap<const Atom *, Expr> guessed;
  int64_t left = std::max<int64_t>(product / countStatic(graph, axes), 1);
  for (unsigned axis : llvm::reverse(axes))
    for (const Atom *size : graph.getExtents()[axis].getVariables())
      if (size->range.lo == 0 && !guessed.contains(size))
        guessed[size] =
            context.getSize(size->tag, {0, kMaxElements},
                            context.getConstant(std::exchange(left, 1)));
  return assume(
      graph, [&](const Atom &size) { return guessed.lookup(&size); },
      [](unsigned, Expr extent) { return extent; });
}

namespace {
/// Lists the variants of a kernel, in the order of their guards.
class VariantLister {
public:
  explicit VariantLister(const KernelGraph &graph);

  void addLengths();
  void addFewResults();

  SmallVector<Variant> variants;

private:
  void addBounds(ArrayRef<unsigned> axes, ArrayRef<int64_t> bounds,
                 int64_t leastRoom);
  void addRowLengths();
  void addColumnLengths();
  void addRunLengths();
  void addScannedColumns();
  void addAbout(Expr margin, int64_t results);
  Expr getExtent(ArrayRef<unsigned> axes) const {
    return graph.getExtent(toSet(axes));
  }

  const KernelGraph &graph;
  KernelSummary summary;
  const DimSummary &inner;
  /// Outermost first.
  SmallVector<unsigned> folded, kept;
  /// Whether it is small, and folds one tensor, and not a product, in any
  /// order.
  bool isPlain;
};
} // namespace

VariantLister::VariantLister(const KernelGraph &graph)
    : graph(graph), summary(graph), inner(summary.dims[summary.inner]) {
  for (const DimSummary &dim : summary.dims)
    if (!dim.isUnrolled)
      (dim.isFolded ? folded : kept).append(dim.axes);
  auto hasAllAxes = [&](unsigned id) {
    return isSubset(toSet(folded) | toSet(kept), graph[id].axes);
  };
  isPlain = !folded.empty() && graph.getNodes().size() <= kLargeKernel &&
            !summary.limited && !graph.getSizes().isBatchInvariant() &&
            !findSorted(summary) && !summary.largeAccesses.empty() &&
            hasAllAxes(summary.largeAccesses[0]) &&
            llvm::none_of(summary.dims, std::mem_fn(&DimSummary::isSequential));
}

/// Adds a variant for each bound on the product of `axes` that leaves their
/// dynamic part `leastRoom` or more.
void VariantLister::addBounds(ArrayRef<unsigned> axes, ArrayRef<int64_t> bounds,
                              int64_t leastRoom) {
  SmallVector<unsigned> dynamic = findDynamic(graph, axes);
  if (dynamic.empty())
    return;
  std::optional<KernelGraph> joined = graph;
  int64_t others = countStatic(graph, axes);
  unsigned axis = dynamic[0];
  if (dynamic.size() > 1) {
    joined =
        isPlain && llvm::is_sorted(axes) ? joinAxes(graph, axes) : std::nullopt;
    axis = axes.back() + 1 - axes.size();
    others = 1;
  }
  int64_t step = getExtent(dynamic).getKnownDivisor();
  for (int64_t bound : bounds)
    if (joined &&
        bound >= others * std::max(leastRoom, step > 1 ? 4 * step : 1) &&
        bound < getExtent(axes).getRange().hi)
      variants.push_back(assumeAtMost(*joined, axis, bound / others));
}

void VariantLister::addRowLengths() {
  if (inner.isBounded)
    return;
  if (isPlain)
    addBounds(inner.axes, kShortRowBounds, 8);
  // Short rows come in great numbers.
  for (Variant &variant : variants) {
    KernelGraph &bounded = variant.graph;
    if (bounded.getExtents().size() == graph.getExtents().size())
      bounded =
          assumeAbout(bounded, kept, kTypicalElements / kShortRowBounds.back());
  }
  // A row that is read once gains from a bound only if it is short.
  bool isInvariant = graph.getSizes().isBatchInvariant(),
       isHeld = summary.countLiveWords(summary.inner) > 0;
  // The largest cluster is slow to loop over rows that fill little of it.
  bool isLooped = folded.size() > inner.axes.size();
  size_t numBounds = isInvariant ? kRowBounds.size()
                     : isHeld    ? kRowBounds.size() - isLooped
                                 : 3;
  if (isLargeChain(graph))
    addBounds(inner.axes, kLargeChainBounds, 8);
  else
    addBounds(inner.axes, ArrayRef(kRowBounds).take_front(numBounds), 8);
}

void VariantLister::addColumnLengths() {
  if (getExtent(folded).getRange().hi <= kShortColumn ||
      findDynamic(graph, folded).empty())
    return;
  size_t first = variants.size();
  if (summary.revisited)
    addBounds(folded, kColumnBounds, 4);
  if (first == variants.size() &&
      2 * countStatic(graph, folded) <= kShortColumn)
    variants.push_back(
        {max(getExtent(folded) * -1 + kShortColumn,
             min(getExtent(folded) * -1 + kLongColumn,
                 getExtent(kept) - kManyColumns)),
         assumeAbout(assumeAbout(graph, kept, kTypicalElements / 8), folded,
                     8)});
}

/// Without folds, a length matters if it is the side of a transpose, or that of
/// rows which have wide accesses only one by one.
void VariantLister::addRunLengths() {
  SmallVector<DimSummary, 2> runs = findCrossedRuns(summary);
  for (const DimSummary &run : runs)
    addBounds(run.axes, kMinCrossedRun - 1, 2);
  Tiling merged(summary);
  merged.vectorize();
  merged.realign();
  if (runs.empty() && inner.axes.size() > 1 && merged.isNarrow())
    addBounds(inner.axes.back(), kPeeledBounds, 1);
  // Short rows come in great numbers.
  if (runs.empty() && !variants.empty() &&
      variants[0].graph.getExtents().size() == graph.getExtents().size())
    variants[0].graph =
        assumeAbout(variants[0].graph, ArrayRef(inner.axes).drop_back(),
                    kTypicalElements / kPeeledBounds[0]);
}

void VariantLister::addLengths() {
  if (std::optional<unsigned> sorted = findSorted(summary))
    addBounds(summary.dims[*sorted].axes, kSortBounds, 1);
  else if (inner.isFolded && !inner.isSequential && !inner.isLimited)
    addRowLengths();
  else if (graph.getFolds().empty() && !summary.limited &&
           repaysRowVariants(graph))
    addRunLengths();
}

/// Adds a variant that is planned for so many results.
void VariantLister::addAbout(Expr margin, int64_t results) {
  if (margin.getRange().hi >= 0)
    variants.push_back(
        {margin, assumeAbout(assumeAbout(graph, kept, results), folded,
                             kTypicalElements / results)});
}

/// Few columns are cut into chunks, more share blocks, and many get a thread
/// each.
void VariantLister::addScannedColumns() {
  Expr columns = getExtent(kept);
  int64_t guessed = estimate(columns);
  // The general kernel may be planned for one of these already.
  if (guessed > kChunkedColumns || estimate(getExtent(folded)) < kLongRow)
    addAbout(min(columns * -1 + kChunkedColumns,
                 getExtent(folded) - kChunkedColumns),
             kChunkedColumns / 8);
  if (columns.asConstant())
    return;
  if (guessed < kChunkedColumns || guessed >= kThreadedColumns)
    addAbout(columns * -1 + kThreadedColumns, 2 * kChunkedColumns);
  if (guessed < kThreadedColumns)
    addAbout(columns - kThreadedColumns, kThreadedColumns);
}

/// With few results, the folds themselves must be spread over the GPU.
void VariantLister::addFewResults() {
  SmallVector<unsigned> dynamic = findDynamic(graph, kept);
  bool isScan = llvm::any_of(graph.getNodes(), std::mem_fn(&Node::running)),
       isSplit = isScan || summary.revisited;
  // A cluster can take each of a few such rows.
  if (inner.isFolded && !inner.isSequential && !summary.limited &&
      !graph.getSizes().isBatchInvariant() && !findSorted(summary) &&
      (inner.isBounded
           ? inner.extent >= kLongRow &&
                 (!isPlain || inner.extent <= kRowBounds.back())
           : !isPlain && summary.countLiveWords(summary.inner) == 0)) {
    SmallVector<unsigned> rows =
        getMembers(graph.getAllAxes() & ~toSet(inner.axes));
    return addBounds(rows, kFewRows, 1);
  }
  if (!isPlain)
    return;
  if (!inner.isFolded) {
    addColumnLengths();
    if (getExtent(folded).getRange().hi > kShortColumn && !isSplit)
      addBounds(kept, kNarrowBound, 2);
    if (isScan && !summary.revisited)
      return addScannedColumns();
  }
  int64_t few = !inner.isFolded                ? kFewColumns
                : isScan && !summary.revisited ? kFewScannedRows
                                               : kFewLongRows,
          longFold = inner.isFolded ? kLongRow / 2 : kLongColumn;
  Expr isFew = getExtent(kept) * -1 + few,
       isLong = getExtent(folded) - longFold;
  // The general kernel may be planned for such sizes already.
  bool isGeneral = estimate(getExtent(kept)) <= few &&
                   (!isSplit || (dynamic.empty() &&
                                 estimate(getExtent(folded)) >= 16 * longFold));
  if (isGeneral || isFew.getRange().hi < 0 || isLong.getRange().hi < 0 ||
      (dynamic.empty() && findDynamic(graph, folded).empty()))
    return;
  addAbout(min(isFew, isLong), inner.isFolded ? kFewLongRows / 256 : few / 32);
}

SmallVector<Variant> fusion::assumeBounded(const KernelGraph &graph) {
  if (llvm::all_of(graph.getExtents(), std::mem_fn(&Expr::asConstant)))
    return {};
  VariantLister lister(graph);
  lister.addLengths();
  lister.addFewResults();
  return std::move(lister.variants);
}

std::optional<KernelGraph> fusion::assumeTypical(const KernelGraph &graph) {
  if (llvm::all_of(graph.getExtents(), std::mem_fn(&Expr::asConstant)))
    return std::nullopt;
  VariantLister lister(graph);
  if (!graph.getFolds().empty())
    lister.addLengths();
  for (Variant &variant : lister.variants)
    if (llvm::all_of_zip(variant.graph.getExtents(), graph.getExtents(),
                         [](Expr bounded, Expr any) {
                           return estimate(bounded) >= estimate(any);
                         }))
      return std::move(variant.graph);
  return std::nullopt;
}
