//===- Placement.h - Where a schedule puts each point of a kernel ---------===//
//
// A schedule writes each axis in terms of the thread's number and a counter for
// each other factor. For rows of 1000 under
//
//   outer [grid(d0, ?)]  layout [warps(d1, 4), lanes(d1, 32), regs(d1, 8)]
//
// the offset `i * 1000 + j` becomes `1000 g + 8 t + r`, valid where `t < 125`.
//
//===----------------------------------------------------------------------===//

#ifndef FUSION_DIALECT_FUSION_KERNEL_PLACEMENT_H
#define FUSION_DIALECT_FUSION_KERNEL_PLACEMENT_H

#include "Dialect/Fusion/Kernel/KernelGraph.h"
#include "Support/Target.h"

namespace mlir::fusion {

/// A factor with its size worked out.
struct PlacedFactor {
  Binding binding;
  unsigned dim;
  Expr size;
  /// Which of its values a thread is at.
  Expr digit;
  /// For lanes and warps, the step in thread number for one in `digit`.
  int64_t threadStride = 0;

  int64_t getFixedSize() const { return size.asConstant().value(); }
};

/// Whole rows that lie end to end in a tensor.
struct Slab {
  /// The offset of a tile's first element, and that of the tensor's end.
  Expr start, end;
  /// The elements in a full tile, and the position of a thread's among them.
  Expr length, position;
};

/// How the blocks of a scan that spans the grid pass their totals on.
struct Relay {
  /// The number of the block's tile along the scan, and how many there are.
  Expr tile, tiles;
  /// The threads along the scan, each of which fetches one total at a level.
  int64_t radix;
  /// For each level, how many tiles one of its totals stands for.
  SmallVector<int64_t, 4> spans;
};

/// A load that takes the element at `index` of a row. The index is data, and
/// the load is masked unless it is within the row.
struct RowLookup {
  Expr start, index, length;
};

std::optional<RowLookup> findRowLookup(const KernelGraph &graph,
                                       const Node &load);

class Placement {
public:
  Placement(const KernelGraph &graph, const Schedule &schedule);

  const Schedule &getSchedule() const { return schedule; }
  Expr getThread() const { return thread; }
  /// Returns the outer factors and then those of `layout`.
  ArrayRef<PlacedFactor> getFactors(unsigned layout = 0) const {
    return layouts[layout].factors;
  }
  /// Returns the factors of `dims`.
  BitSet getFactorsOf(BitSet dims, unsigned layout = 0) const;
  BitSet getBoundTo(Binding binding, unsigned layout = 0) const;
  Expr getNumBlocks() const;

  /// Returns the dimensions that hold `axes`.
  BitSet getDims(BitSet axes) const;
  /// Returns the dimensions that decide where a thread is along `axes`. The
  /// origin of a peeled dimension depends on others.
  BitSet getDecidingDims(BitSet axes) const;
  /// Returns the axes that `dims` hold.
  BitSet getAxes(BitSet dims) const;
  /// Returns the factors, of its own layout, along the axes of `node`.
  BitSet getOwnFactors(const Node &node) const {
    return getFactorsOf(getDims(node.axes), node.layout);
  }
  bool isInLoop(const Node &node) const {
    return node.axes & getLoopedAxes(schedule);
  }
  /// Returns the serial factors over which a value on `axes` varies.
  BitSet getLoops(BitSet axes) const {
    return getFactorsOf(getDecidingDims(axes)) & getBoundTo(Binding::Serial);
  }
  /// Returns the most points that `factors` of the first layout have together.
  double countMostPoints(BitSet factors) const;
  /// Returns how many elements of a value on `axes` a thread holds in `layout`.
  int64_t countRegisters(BitSet axes, unsigned layout) const;
  /// Returns the factors, outer or of `layout`, that `fold` combines.
  BitSet getFoldedFactors(const Node &fold, unsigned layout = 0) const;

  /// Returns nothing unless `fold` is a scan that several blocks may share.
  std::optional<Relay> getRelay(const Node &fold) const;

  /// Returns the row-major position along `dims`, in terms of axes.
  Expr flatten(BitSet dims) const;
  /// Writes `expr` in terms of factors.
  Expr place(Expr expr, unsigned layout = 0) const;
  /// Returns the conditions for a point of `dims` to be within their extents.
  SmallVector<Expr> getBounds(BitSet dims, unsigned layout = 0) const;
  /// Whether `access` moves the last register factor of its layout as a vector.
  bool isVectorized(const Node &access) const;
  /// Whether neighbouring lanes hold neighbouring vectors of `load`, so that
  /// they can read aligned ones wherever those lie and pass the difference
  /// along.
  bool canRealign(const Node &load) const;
  /// Returns the slab that a tile of `access` is, or looks its elements up in.
  std::optional<Slab> getSlab(const Node &access) const;

  /// Whether load `id` may be repeated in each turn of the kernel's one loop,
  /// although it does not vary there.
  bool canReload(unsigned id) const;

  /// Whether `node` is a dot that runs on tensor cores.
  bool usesTensorCores(const Node &node) const;
  /// Whether any node is.
  bool usesTensorCores() const;
  /// Whether tensor cores take `term` of `dot` from the registers that hold it.
  bool staysInRegisters(const Node &term, const Node &dot) const;
  /// Whether load `id` can go to tensor cores without passing through
  /// registers.
  bool canStage(unsigned id) const;
  /// Returns the operands of `node` or, on tensor cores, its terms.
  SmallVector<Ref, 2> getTerms(const Node &node) const;

  /// Returns this placement with `positions`, by dimension, in place of a
  /// thread's positions within the tile in the first layout.
  Placement withPositions(ArrayRef<Expr> positions) const;

private:
  struct Layout {
    SmallVector<PlacedFactor> factors;
    /// By dimension, the position in the tile and in the whole; then by axis.
    SmallVector<Expr> inTile, positions, axes;
  };

  std::optional<Slab> getSlab(const Node &load, const RowLookup &lookup) const;
  Expr getOrigin(unsigned dim) const;
  const Factor *findElastic() const;
  Expr getOuterSize(const Factor &factor) const;
  Layout placeLayout(unsigned number) const;
  void placeAxes(Layout &layout) const;
  void splitPosition(Layout &layout, unsigned dim) const;

  const KernelGraph &graph;
  const Schedule &schedule;
  Expr thread;
  /// How far before 0 each dimension starts, in terms of axes.
  SmallVector<Expr> origins;
  SmallVector<Layout, 1> layouts;
};

/// Returns the sinks that need a reduction whose axes `schedule` spreads over
/// the grid, and so belong in a second kernel. `split` receives those folds.
SmallVector<unsigned> findLateSinks(const KernelGraph &graph,
                                    const Placement &placement, BitSet &split);

/// Returns why `schedule` cannot be honoured, or nothing if it can. It must be
/// valid as an attribute and name every axis.
std::optional<std::string> checkSchedule(const KernelGraph &graph,
                                         const Schedule &schedule,
                                         const Target &target);

/// Reads a kernel that has a schedule. Reports an error, and fails, if that
/// cannot be honoured.
FailureOr<KernelGraph> readScheduled(KernelOp kernel, SizeAnalysis &sizes,
                                     const Target &target);

/// Says in words what `schedule` does.
std::string describeSchedule(const KernelGraph &graph,
                             const Schedule &schedule);

} // namespace mlir::fusion

#endif // FUSION_DIALECT_FUSION_KERNEL_PLACEMENT_H
