//===- KernelSummary.cpp - What a scheduler needs to know of a kernel -----===//

#include "Dialect/Fusion/Scheduling/KernelSummary.h"
#include "Dialect/Fusion/Scheduling/Spans.h"

#include <numeric>

using namespace mlir;
using namespace mlir::fusion;

/// A dynamic size is taken to be this, unless it is known to be below the
/// bound.
static constexpr int64_t kTypicalSize = 4096, kUsefulBound = 1 << 19;
/// A ragged tensor is taken to have this many items.
static constexpr int64_t kTypicalItems = 32;
/// So many columns of an item keep a block busy.
static constexpr int64_t kWideItem = 1024;
/// A piece is thin if another is so many times as large.
static constexpr int64_t kThinPiece = 32;
static constexpr int64_t kMaxUnrolledExtent = 4, kMaxUnrolledPoints = 8;

static int64_t guessAtom(const Atom &atom) {
  if (atom.kind != Atom::FloorDiv && atom.kind != Atom::Max &&
      atom.range.hi <= kUsefulBound)
    return std::max<int64_t>(atom.range.hi, 1);
  if (atom.kind == Atom::Size && atom.rhs)
    return atom.rhs.getConstant();
  if (atom.isVariable() || atom.kind == Atom::Mod)
    return kTypicalSize;
  int64_t lhs = guess(atom.lhs), rhs = guess(atom.rhs);
  if (atom.kind == Atom::FloorDiv)
    return std::max<int64_t>(lhs / rhs, 1);
  return atom.kind == Atom::Min ? std::min(lhs, rhs) : std::max(lhs, rhs);
}

int64_t fusion::guess(Expr size) {
  auto sum = static_cast<double>(size.getConstant());
  for (const Term &term : size.getTerms()) {
    auto product = static_cast<double>(term.coefficient);
    for (const Atom *atom : term.atoms)
      product *= static_cast<double>(guessAtom(*atom));
    sum += product;
  }
  return static_cast<int64_t>(
      std::clamp<double>(std::abs(sum), 1, kMaxElements));
}

int64_t fusion::estimate(Expr size) {
  int64_t most = size.getRange().hi;
  return most <= kUsefulBound ? std::max<int64_t>(most, 1) : guess(size);
}

bool fusion::isBounded(Expr size) {
  return size.asConstant() || size.getRange().hi <= kUsefulBound;
}

KernelSummary::KernelSummary(const KernelGraph &graph, bool isByRows,
                             BitSet apart)
    : graph(graph), isByRows(isByRows),
      hasDots(llvm::any_of(graph.getNodes(), std::mem_fn(&Node::isDot))) {
  findLimitedAxes();
  findLargeAccesses();
  findPhases();
  groupAxes(apart);
}

double KernelSummary::countElements(const Node &node) const {
  auto count = [&](BitSet axes) {
    double product = 1;
    for (unsigned axis : getMembers(axes))
      product *= static_cast<double>(estimate(graph.getExtents()[axis]));
    return product;
  };
  if (!(node.axes & limited))
    return count(node.axes);
  // Limited axes are taken to cover a tensor once.
  auto guessItems = [&](const Atom &size) {
    bool countsItems = llvm::any_of(graph.getNodes(), [&](const Node &search) {
      return search.kind == Node::Search &&
             graph.getSizes().getShape(search.source)[0].contains(size.expr);
    });
    return countsItems ? graph.getContext().getConstant(kTypicalItems) : Expr();
  };
  double stored = 1;
  for (Expr size :
       node.isAccess() ? graph.getSizes().getShape(node.source) : Shape())
    stored *= static_cast<double>(estimate(size.replace(guessItems)));
  return std::clamp(stored, count(node.axes & ~limited), count(node.axes));
}

double KernelSummary::getActiveShare() const {
  for (const Node &node : graph.getNodes())
    if (node.kind == Node::Store && node.axes & limited)
      return countElements(node) /
             static_cast<double>(estimate(graph.getExtent(node.axes)));
  return 1;
}

void KernelSummary::findLimitedAxes() {
  BitSet unlimited = 0;
  for (const Node &node : graph.getNodes()) {
    if (node.running || (node.isSequential() && node.isSink()))
      unlimited |= toSet(node.over);
    BitSet worked = node.isSink()      ? node.axes
                    : node.keepsAxes() ? 0
                                       : toSet(node.over);
    for (unsigned axis : getMembers(worked))
      (graph.findLimit(node, axis) ? limited : unlimited) |= bit(axis);
  }
  limited &= ~unlimited;
}

std::optional<unsigned> KernelSummary::getUnitAxis(const Node &access) const {
  for (unsigned axis : getMembers(access.axes))
    if (std::optional<Expr> stride =
            access.offset.getStride(graph.getAxis(axis)))
      if (*stride == 1 || *stride == -1)
        return axis;
  return std::nullopt;
}

void KernelSummary::findLargeAccesses() {
  // A product's operands may be contiguous along different axes. Which is the
  // larger depends on the batch, so that must not decide the order of its sum.
  auto leadsInvariantly = [&](const Node &node) {
    std::optional<unsigned> unit = getUnitAxis(node);
    return graph.getSizes().isBatchInvariant() && unit &&
           llvm::any_of(graph.getFolds(), [&](unsigned fold) {
             return llvm::is_contained(graph[fold].over, *unit);
           });
  };
  auto countStored = [&](const Node &node) {
    return estimate(
        graph.getContext().getProduct(graph.getSizes().getShape(node.source)));
  };
  auto getRank = [&](unsigned id) {
    const Node &node = graph[id];
    return std::tuple(leadsInvariantly(node), countElements(node),
                      getUnitAxis(node).has_value(), node.kind == Node::Store,
                      getByteWidth(node.source.getType()), countStored(node),
                      -static_cast<int>(id));
  };
  DenseMap<unsigned, decltype(getRank(0))> ranks;
  for (auto [id, node] : llvm::enumerate(graph.getNodes())) {
    if (node.isAccess()) {
      largeAccesses.push_back(id);
      ranks[id] = getRank(id);
    }
  }
  llvm::sort(largeAccesses,
             [&](unsigned a, unsigned b) { return ranks[a] > ranks[b]; });
  if (largeAccesses.empty())
    return;
  double most = countElements(graph[largeAccesses.front()]);
  llvm::erase_if(largeAccesses, [&](unsigned id) {
    return countElements(graph[id]) * 4 < most;
  });
  // A thin piece of a concatenation is masked off nearly everywhere.
  int64_t thickest = 0;
  for (unsigned id : largeAccesses)
    if (graph[id].kind == Node::Load && graph[id].getInputs().empty())
      thickest = std::max(thickest, countStored(graph[id]));
  llvm::erase_if(largeAccesses, [&](unsigned id) {
    const Node &load = graph[id];
    return load.kind == Node::Load && !load.conditions.empty() &&
           load.getInputs().empty() && !graph.getSizes().isBatchInvariant() &&
           countStored(load) < thickest / kThinPiece;
  });
}

void KernelSummary::findPhases() {
  ArrayRef<Node> nodes = graph.getNodes();
  auto endsPhase = [](const Node &node) {
    return node.kind == Node::Fold && !node.keepsAxes();
  };
  SmallVector<unsigned> depths(nodes.size());
  for (auto [id, node] : llvm::enumerate(nodes))
    for (unsigned input : node.getInputs())
      depths[id] =
          std::max(depths[id], depths[input] + endsPhase(nodes[input]));
  phases.resize(nodes.size());
  for (size_t id = nodes.size(); id-- > 0;) {
    if (nodes[id].isSink() || endsPhase(nodes[id]))
      phases[id] = bit(std::min(depths[id], 63U));
    for (unsigned input : nodes[id].getInputs())
      phases[input] |= phases[id];
    for (unsigned number : getMembers(nodes[id].folds))
      if (const Node &fold = nodes[graph.getFolds()[number]];
          !fold.isSoFar && !fold.partial && !fold.running)
        revisited |=
            toSet(fold.over) & (nodes[id].axes | toSet(nodes[id].over));
  }
}

int KernelSummary::countPasses(unsigned id, const Schedule &schedule) const {
  BitSet looped = getLoopedAxes(schedule);
  if (!(graph[id].axes & revisited & looped))
    return 1;
  auto [known, isNew] = passes.try_emplace(looped);
  if (isNew)
    known->second = graph.findPasses(looped);
  return llvm::popcount(known->second[id]);
}

int64_t fusion::countWords(const Node &node) {
  int64_t words = 0;
  for (Type type : node.types)
    words += llvm::divideCeilSigned(getByteWidth(type), 4);
  return words;
}

int64_t KernelSummary::countLiveWords(unsigned dim) const {
  BitSet axes = toSet(dims[dim].axes);
  return countLiveWords(
      [&](const Node &node) { return node.axes & axes ? 1 : 0; });
}

int64_t KernelSummary::countLiveWords(
    function_ref<int64_t(const Node &)> countPoints) const {
  ArrayRef<Node> nodes = graph.getNodes();
  // A value is made in the first phase that needs it.
  SmallVector<int> lastUse(nodes.size());
  for (auto [id, node] : llvm::enumerate(nodes))
    for (unsigned input : node.getInputs())
      lastUse[input] = std::max(lastUse[input], llvm::countr_zero(phases[id]));
  std::array<int64_t, 65> live{};
  int64_t accumulators = 0;
  for (auto [id, node] : llvm::enumerate(nodes)) {
    if (node.kind == Node::Index || node.kind == Node::Within)
      continue;
    int64_t words = countWords(node) * countPoints(node);
    if (node.kind == Node::Fold && !node.keepsAxes())
      accumulators += words;
    else
      for (int phase = llvm::countr_zero(phases[id]); phase < lastUse[id];
           ++phase)
        live[phase] += words;
  }
  return *llvm::max_element(live) + accumulators;
}

/// Sorts `axes` by falling stride in the first of `accesses` that has them.
static void sortAxes(MutableArrayRef<unsigned> axes,
                     ArrayRef<unsigned> accesses,
                     const KernelSummary &summary) {
  const KernelGraph &graph = summary.graph;
  auto getKey = [&](unsigned axis) {
    Expr variable = graph.getAxis(axis);
    for (auto [rank, id] : llvm::enumerate(accesses)) {
      if (!(graph[id].axes & bit(axis)))
        continue;
      std::optional<Expr> stride = graph[id].offset.getStride(variable);
      if (stride && *stride != 0)
        return std::pair(
            rank, estimate(stride->getRange().hi < 0 ? *stride * -1 : *stride));
      // A gather stays within the axis that it indexes.
      for (const Atom *data : graph[id].offset.getVariables())
        if (data->kind == Atom::Data && !(summary.limited & bit(axis)) &&
            graph[data->tag].axes & bit(axis) &&
            graph[id].offset.getStride(data->expr) == 1 &&
            !summary.getUnitAxis(graph[id]))
          return std::pair(rank, int64_t{1});
      // What goes through a division or a gather of rows keeps the results'
      // order.
      return std::pair(rank, kMaxElements);
    }
    return std::pair(accesses.size(), kMaxElements);
  };
  llvm::sort(axes, [&](unsigned a, unsigned b) {
    return std::pair(getKey(a), b) > std::pair(getKey(b), a);
  });
}

SmallVector<unsigned> KernelSummary::orderAxes() const {
  SmallVector<unsigned> order = getMembers(graph.getAllAxes());
  sortAxes(order, largeAccesses, *this);
  return order;
}

/// Which load is the largest depends on the batch. So a fold's terms follow the
/// first load that has the most of its axes.
static void sortInvariantly(DimSummary &dim, const KernelSummary &summary) {
  const KernelGraph &graph = summary.graph;
  auto loads = llvm::filter_to_vector(
      llvm::seq<unsigned>(graph.getNodes().size()),
      [&](unsigned id) { return graph[id].kind == Node::Load; });
  auto countAxes = [&, axes = toSet(dim.axes)](unsigned id) {
    return llvm::popcount(graph[id].axes & axes);
  };
  llvm::sort(loads, [&](unsigned a, unsigned b) {
    return std::pair(countAxes(a), b) > std::pair(countAxes(b), a);
  });
  sortAxes(dim.axes, loads, summary);
}

void KernelSummary::groupAxes(BitSet apart) {
  BitSet folded = 0, sequential = 0, choosing = 0, inOrder = 0;
  for (const Node &node : graph.getNodes()) {
    BitSet over = toSet(node.over);
    folded |= node.kind == Node::Fold ? over : 0;
    sequential |= node.isSequential() ? over : 0;
    inOrder |= node.isSequential() || node.running ? over : 0;
    if (node.kind == Node::Within && llvm::has_single_bit(node.axes))
      choosing |= node.axes;
  }
  // An unrolled axis could take a dot off tensor cores, and so change its bits.
  if (graph.getSizes().isBatchInvariant() &&
      llvm::any_of(graph.getNodes(), [](const Node &node) {
        return node.isDot && isa<FloatType>(node.types[0]);
      }))
    choosing = 0;
  SmallVector<unsigned> order = orderAxes();
  BitSet alone = limited | (isByRows ? bit(order.back()) : 0);
  // Where items are wide, a block takes one, and works out its rows only once.
  BitSet items = 0;
  for (unsigned id : graph.getFolds())
    for (unsigned axis : getMembers(toSet(graph[id].over) & limited & inOrder))
      if (std::optional<unsigned> limit = graph.findLimit(graph[id], axis))
        items |= graph[*limit].axes;
  if (estimate(graph.getExtent(graph.getAllAxes() & ~folded & ~items)) <
      kWideItem)
    items = 0;
  auto areAlike = [&](unsigned a, unsigned b) {
    auto separates = [&](BitSet set) {
      return llvm::has_single_bit(set & (bit(a) | bit(b)));
    };
    return !(alone & (bit(a) | bit(b))) && !separates(items) &&
           !separates(apart) &&
           llvm::none_of(graph.getNodes(), [&](const Node &node) {
             return (node.kind == Node::Fold || node.kind == Node::Store ||
                     (node.kind == Node::Search && !(inOrder & bit(a)))) &&
                    (separates(node.axes) ||
                     ((node.kind == Node::Fold || node.isSequential()) &&
                      separates(toSet(node.over))));
           });
  };

  BitSet spanned = findSpannedAxes(*this);
  int64_t numUnrolled = estimate(graph.getExtent(spanned));
  for (unsigned axis : order) {
    Expr extent = graph.getExtents()[axis];
    int64_t size = estimate(extent);
    bool isUnrolled = choosing & ~inOrder & ~limited & ~spanned & bit(axis) &&
                      extent == size && size <= kMaxUnrolledExtent &&
                      numUnrolled * size <= kMaxUnrolledPoints;
    numUnrolled *= isUnrolled ? size : 1;
    isUnrolled |= (spanned & bit(axis)) != 0;
    auto *dim = llvm::find_if(dims, [&](const DimSummary &other) {
      return !isUnrolled && !other.isUnrolled && areAlike(axis, other.axes[0]);
    });
    if (dim == dims.end())
      dim = &dims.emplace_back();
    dim->axes.push_back(axis);
    dim->extent =
        std::min<__int128>(__int128{dim->extent} * size, kMaxElements);
    dim->isBounded &= isBounded(extent);
    dim->isFolded = folded & bit(axis);
    dim->isSequential = sequential & bit(axis);
    dim->isUnrolled = isUnrolled;
    dim->isLimited = limited & bit(axis);
    if (!isUnrolled)
      inner = dim - dims.begin();
  }
  for (DimSummary &dim : dims)
    if (dim.isFolded && graph.getSizes().isBatchInvariant())
      sortInvariantly(dim, *this);
  for (const Node &node : graph.getNodes())
    for (DimSummary &dim : dims)
      if ((node.isSequential() || node.running) &&
          toSet(dim.axes) == toSet(node.over))
        dim.axes.assign(node.over);

  if (llvm::all_of(dims, [](const DimSummary &dim) {
        return !dim.isParallel() || dim.isUnrolled;
      })) {
    bool hasInner = !dims.empty() && !dims[inner].isUnrolled;
    dims.insert(dims.begin(), DimSummary());
    inner = hasInner ? inner + 1 : 0;
  }
}
