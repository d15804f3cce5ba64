//===- KernelGraph.h - A kernel's body, with its indices as expressions ---===//
//
// This is `fusion.kernel` in the form that analyses want: a value that is cheap
// to build, copy and throw away, with a node for each op. The segmenter tries
// many of them for each one that becomes IR.
//
//===----------------------------------------------------------------------===//

#ifndef FUSION_DIALECT_FUSION_KERNEL_KERNELGRAPH_H
#define FUSION_DIALECT_FUSION_KERNEL_KERNELGRAPH_H

#include "Dialect/Fusion/Sizes/SizeAnalysis.h"

#include "llvm/ADT/BitVector.h"

namespace mlir::fusion {

/// A set of up to 64 axes, dimensions, factors or folds, by number.
using BitSet = uint64_t;

constexpr BitSet bit(unsigned position) { return BitSet{1} << position; }
constexpr bool isSubset(BitSet part, BitSet whole) { return !(part & ~whole); }
BitSet toSet(ArrayRef<unsigned> members);
SmallVector<unsigned> getMembers(BitSet set);

/// Returns the axes of the dimensions that have a loop.
BitSet getLoopedAxes(const Schedule &schedule);

/// A result of a node.
struct Ref {
  unsigned node = 0;
  unsigned result = 0;

  bool operator==(const Ref &) const = default;
};

/// The fields are those of the op with the kind's name. In expressions, a
/// counter is the axis with its tag, and data is the node with its tag.
struct Node {
  /// `Uniform` is a scalar argument, and `Compute` any elementwise op.
  /// Tuning files depend on the order.
  enum Kind : uint8_t {
    Uniform,
    Compute,
    Index,
    Within,
    Part,
    Load,
    Fold,
    Store,
    Flag,
    Search
  };

  Node(Kind kind, Location loc, ArrayRef<Type> types = {},
       ArrayRef<Ref> operands = {})
      : kind(kind), loc(loc), types(types), operands(operands) {}

  /// Returns `op` on scalars.
  static Node compute(Operation *op, ArrayRef<Ref> operands);
  static Node constant(Location loc, TypedAttr value);
  template <typename Op>
  static Node compute(Location loc, Type type, ArrayRef<Ref> operands,
                      Attribute properties = {}) {
    Node node(Compute, loc, type, operands);
    node.name = OperationName(Op::getOperationName(), loc.getContext());
    node.properties = properties;
    return node;
  }

  template <typename Op>
  bool is() const {
    return kind == Compute && name->getTypeID() == TypeID::get<Op>();
  }
  bool isAccess() const { return kind == Load || kind == Store; }
  bool readsTensor() const { return kind == Load || kind == Search; }
  bool isSink() const { return kind == Store || kind == Flag; }
  /// Whether it is a load with no place of its own.
  bool isPlainLoad() const {
    return kind == Load && layout == 0 && !kept && !slab && !ahead &&
           stages == 1;
  }
  void dropHints() {
    streaming = realigned = interleaved = reloaded = packed = false;
  }
  /// Forgets all that a schedule said of it.
  void makePlain() {
    layout = 0;
    stages = 1;
    kept = slab = ahead = false;
    dropHints();
  }
  /// Whether the axes in `over` must be visited one after another.
  bool isSequential() const {
    return kind == Store ? mode == ScatterMode::Ordered : ordered;
  }
  /// Whether the value still varies along the axes in `over`.
  bool keepsAxes() const {
    return kind == Store || running || isSoFar || stage == FoldStage::Registers;
  }
  bool isReduction() const { return kind == Fold && !keepsAxes(); }
  /// Whether it is a reduction in free order, done whole.
  bool isPlainReduction() const {
    return isReduction() && !ordered && !partial && stage == FoldStage::Whole;
  }
  /// Returns the value of a constant, or null.
  TypedAttr getConstant() const;
  /// Returns the axes along which it varies within a tile.
  BitSet getTileAxes() const { return axes & ~turnAxes; }
  /// Returns the offset, if there is one, and the conditions.
  SmallVector<Expr> getExprs() const;
  /// Replaces variables in those.
  void replace(function_ref<Expr(const Atom &)> replacement);
  /// Replaces the nodes that it uses, in its expressions too.
  void replaceInputs(function_ref<Ref(Ref)> replacement);
  /// Returns the operands, the decay, and the nodes that the expressions use.
  SmallVector<unsigned> getInputs() const;
  /// Emits a `Compute` node on `values`.
  Operation *build(OpBuilder &builder, ValueRange values) const;

  Kind kind;
  Location loc;
  SmallVector<Type, 1> types;
  SmallVector<Ref, 2> operands;

  std::optional<OperationName> name;
  Attribute properties;

  /// The scalar of `Uniform`, or the tensor of an access or a search.
  Value source;
  /// A search looks for `offset` among `rows`.
  Expr offset, rows;
  /// The mask: none of these is negative.
  SmallVector<Expr, 2> conditions;
  /// The layout in which it is computed. See `fusion.place`.
  unsigned layout = 0;
  bool kept = false, slab = false, ahead = false;
  unsigned stages = 1;
  bool streaming = false, realigned = false, interleaved = false,
       reloaded = false, packed = false;
  /// What is wrong if a flag or a search raises the fault flag.
  StringAttr message;

  SmallVector<unsigned, 2> over;
  Combiner combiner;
  /// Owns the combiner's body if no op does.
  std::shared_ptr<Region> ownedBody;
  ScatterMode mode = ScatterMode::Unique;
  FoldStage stage = FoldStage::Whole;
  bool running = false, ordered = false, partial = false;
  /// Whether a fold is a `fusion.dot` of its two operands.
  bool isDot = false;
  /// Whether a running fold is a `fusion.order` of its operands.
  bool isSort = false;
  /// Whether a fold is a `fusion.max_so_far`.
  bool isSoFar = false;
  std::optional<Ref> decay;

  // The graph fills in the rest.

  /// The axes along which the value varies.
  BitSet axes = 0;
  /// Those of them along which it varies only from turn to turn.
  BitSet turnAxes = 0;
  /// The axes along whose grid parts it varies.
  BitSet parts = 0;
  /// The folds that it needs, however indirectly, by `foldNumber`.
  BitSet folds = 0;
  unsigned foldNumber = 0;
};

class KernelGraph {
public:
  static constexpr unsigned kMaxAxes = 32;
  static constexpr unsigned kMaxFolds = 64;
  static constexpr unsigned kMaxNodes = 4096;

  explicit KernelGraph(SizeAnalysis &sizes) : sizes(&sizes) {}

  /// Reports an error, and fails, if the kernel is past a limit above or an
  /// extent depends on data.
  static FailureOr<KernelGraph> read(KernelOp kernel, SizeAnalysis &sizes);
  /// Creates the kernel, whose outputs are `getOutputs()`.
  KernelOp write(OpBuilder &builder, const Schedule *schedule = nullptr) const;
  /// Replaces the body of `kernel`, which has the same axes and outputs.
  void rewrite(KernelOp kernel) const;

  SizeAnalysis &getSizes() const { return *sizes; }
  ExprContext &getContext() const { return sizes->getContext(); }
  ArrayRef<Expr> getExtents() const { return extents; }
  Expr getAxis(unsigned axis) const {
    return getContext().getCounter(axis, extents[axis]);
  }
  /// Returns the product of the extents of `axes`.
  Expr getExtent(BitSet axes) const;
  BitSet getAxes(Expr expr) const;
  BitSet getAllAxes() const { return bit(extents.size()) - 1; }
  /// Returns how many clusters of the kernel the device holds at once, or null
  /// if the kernel does not ask.
  Expr getResidentClusters() const { return residentClusters; }
  void setResidentClusters(Expr count) { residentClusters = count; }

  /// The nodes, each after its inputs.
  ArrayRef<Node> getNodes() const { return nodes; }
  const Node &operator[](unsigned node) const { return nodes[node]; }
  /// Gives access to `source` and to how it is moved, which nothing derives
  /// from.
  Node &edit(unsigned node) { return nodes[node]; }
  Type getType(Ref ref) const { return nodes[ref.node].types[ref.result]; }
  /// Returns the number that `value` is, or NaN if it is no constant float.
  double getFloat(Ref value) const;
  /// Whether a clamp keeps `value` from being -inf.
  bool isAboveMinusInfinity(Ref value) const;
  /// The nodes that are folds, by `foldNumber`.
  ArrayRef<unsigned> getFolds() const { return folds; }
  /// Returns the node whose value n masks `node` by `axis < n`, if there is
  /// one.
  std::optional<unsigned> findLimit(const Node &node, unsigned axis) const;
  /// Returns what tensor cores would multiply for `dot`, if its types suit
  /// them.
  std::optional<std::array<Ref, 2>> findTensorTerms(const Node &dot) const;
  /// Whether `load` is in a loop, and needs nothing from a fold.
  bool canRunAhead(const Node &load, const Schedule &schedule) const;
  /// Returns the most stages that any load has.
  unsigned getStages() const;
  /// Returns the graph with so many stages in each load that has several.
  KernelGraph withStages(unsigned stages) const;
  /// The tensors stored to, in order.
  SmallVector<Value> getOutputs() const;

  Expr addAxis(Expr extent);
  /// Appends `node`, or finds the value that it would repeat.
  Ref add(Node node);
  /// Returns the i1 that says whether none of `conditions` is negative.
  Ref addMask(Location loc, ArrayRef<Expr> conditions);
  /// Returns the number `value` in `type`.
  Ref convert(Ref value, Type type, bool isUnsigned = false);
  /// Returns `value` as computed in `layout`. That appends copies of it and of
  /// what it needs, back to folds and to nodes that have a place.
  Ref moveTo(Ref value, unsigned layout);

  /// Returns the passes of the loops over `looped` that need each node. A fold
  /// runs in one, after the folds that it waits for, unless it is inside
  /// another fold's loop.
  SmallVector<BitSet> findPasses(BitSet looped) const;
  /// Returns how often each node is an input.
  SmallVector<unsigned> countUses() const;
  /// Returns what the nodes in `roots` need, however indirectly, and them.
  llvm::BitVector findNeeded(ArrayRef<unsigned> roots) const;

  /// Makes the new form of node `id`, given a copy whose inputs are new.
  /// Returns a value for each result.
  using Rewrite =
      function_ref<SmallVector<Ref, 1>(KernelGraph &, unsigned id, Node)>;
  /// Appends the `chosen` nodes to `target`. `substitute` gives the new form of
  /// each axis and size, or null to keep it.
  void copyInto(KernelGraph &target, const llvm::BitVector &chosen,
                function_ref<Expr(const Atom &)> substitute,
                Rewrite rewrite) const;
  /// Returns a graph on the same axes, with every node passed through `rewrite`
  /// and whatever is then unused left out.
  KernelGraph transform(Rewrite rewrite) const;
  /// Returns the graph in which each key of `replacements` has given way to its
  /// value, which must not need the key. Nodes from `firstNew` on move up to
  /// where they are first needed.
  KernelGraph substitute(const DenseMap<unsigned, Ref> &replacements,
                         unsigned firstNew) const;
  /// Returns the graph as it was before scheduling: with no places or hints,
  /// and each dot as a product and a sum.
  KernelGraph getPlain() const;
  /// Appends `node` as it is; the rewrite that changes nothing.
  static SmallVector<Ref, 1> keep(KernelGraph &graph, unsigned, Node node);

private:
  void absorbPadding(Node &fold) const;

  SizeAnalysis *sizes;
  SmallVector<Expr> extents;
  Expr residentClusters;
  std::vector<Node> nodes;
  SmallVector<unsigned> folds;
  std::unordered_multimap<size_t, unsigned> valuesByHash;
};

/// Whether two loads take turns along a row, so that they can share vectors.
bool areInterleaved(const Node &a, const Node &b);

/// Returns the bytes that an element of `type` takes in memory.
int64_t getByteWidth(Type type);

} // namespace mlir::fusion

#endif // FUSION_DIALECT_FUSION_KERNEL_KERNELGRAPH_H
