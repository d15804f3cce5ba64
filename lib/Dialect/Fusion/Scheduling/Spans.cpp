//===- Spans.cpp - Axes too short to share among threads ------------------===//

#include "Dialect/Fusion/Scheduling/Spans.h"

using namespace mlir;
using namespace mlir::fusion;

static constexpr int64_t kMaxNarrow = 15, kMaxWindow = 49;
/// Fewer elements than this leave most threads idle, and are quick anyway.
static constexpr double kMinElements = 1 << 18;

static BitSet findAxesOfStride(const KernelGraph &graph, const Node &access,
                               int64_t stride) {
  BitSet axes = 0;
  for (unsigned axis : getMembers(access.axes))
    if (access.offset.getStride(graph.getAxis(axis)) == stride)
      axes |= bit(axis);
  return axes;
}

bool fusion::isSliding(const KernelGraph &graph, const Node &access) {
  return llvm::popcount(findAxesOfStride(graph, access, 1)) > 1;
}

/// Returns the folded axes, if they are a small window along the rows of
/// `lead`. Short rows that lie end to end are slabs instead.
static BitSet findWindow(const KernelGraph &graph, const Node &lead,
                         BitSet folded) {
  std::optional<int64_t> points = graph.getExtent(folded).asConstant();
  BitSet along = findAxesOfStride(graph, lead, 1) & folded;
  if (!along || !points || *points < 2 || *points > kMaxWindow)
    return 0;
  int64_t width = graph.getExtent(along).getConstant();
  for (int64_t step = 1; step <= width - (width == *points); ++step)
    if (findAxesOfStride(graph, lead, step) & ~folded)
      return folded;
  return 0;
}

/// Returns the narrow axis along which `access` runs, if the next one would
/// otherwise get no vectors: it is one of `wanted`, or the narrow one chooses.
static BitSet findNarrow(const KernelSummary &summary, const Node &access,
                         BitSet wanted, BitSet choosing) {
  std::optional<unsigned> unit = summary.getUnitAxis(access);
  int64_t width =
      unit ? summary.graph.getExtents()[*unit].asConstant().value_or(0) : 0;
  if (width < 2 || width > kMaxNarrow)
    return 0;
  BitSet next = findAxesOfStride(summary.graph, access, width);
  bool isVector = width * getByteWidth(access.source.getType()) % 16 == 0;
  return next & wanted && !isVector ? bit(*unit)
         : next                     ? bit(*unit) & choosing
                                    : 0;
}

/// Whether spans of `access` along a folded axis may start anywhere. They would
/// be stored element by element, each in a sector of its own.
static bool splitsSectors(const KernelGraph &graph, const Node &access,
                          BitSet narrow, BitSet folded) {
  Expr start = access.offset;
  for (unsigned axis : getMembers(narrow | folded))
    start = start.replace(graph.getAxis(axis), start * 0);
  return access.kind == Node::Store && access.axes & folded &&
         findAxesOfStride(graph, access, 1) == narrow &&
         start.getKnownDivisor() * getByteWidth(access.source.getType()) % 16 !=
             0;
}

BitSet fusion::findSpannedAxes(const KernelSummary &summary) {
  const KernelGraph &graph = summary.graph;
  if (summary.limited || summary.largeAccesses.empty())
    return 0;
  const Node &lead = graph[summary.largeAccesses[0]];
  if (lead.axes != graph.getAllAxes() ||
      summary.countElements(lead) < kMinElements)
    return 0;
  BitSet folded = 0, choosing = 0, contiguous = 0;
  for (const Node &node : graph.getNodes()) {
    if (node.isSequential() || node.isSort ||
        (node.kind == Node::Store && !node.over.empty()))
      return 0;
    folded |= toSet(node.over);
    if (node.kind == Node::Within && llvm::has_single_bit(node.axes))
      choosing |= node.axes;
  }
  if (folded && graph.getSizes().isBatchInvariant())
    return 0;
  if (BitSet window = summary.revisited ? 0 : findWindow(graph, lead, folded))
    return window;
  for (unsigned id : summary.largeAccesses)
    contiguous |= findAxesOfStride(graph, graph[id], 1);
  for (unsigned id : summary.largeAccesses)
    if (BitSet narrow = ~folded & findNarrow(summary, graph[id],
                                             folded | contiguous, choosing))
      return llvm::any_of(summary.largeAccesses,
                          [&](unsigned other) {
                            return splitsSectors(graph, graph[other], narrow,
                                                 folded);
                          })
                 ? 0
                 : narrow;
  return 0;
}
