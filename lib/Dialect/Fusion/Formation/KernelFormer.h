//===- KernelFormer.h - The state of forming one kernel -------------------===//
//
// Formation walks back from the results, asking each op for its element at some
// index, under some mask. `Formation.cpp` holds the walk, and
// `ElementRules.cpp` and `RaggedRules.cpp` what each op answers.
//
//===----------------------------------------------------------------------===//

#ifndef FUSION_DIALECT_FUSION_FORMATION_KERNELFORMER_H
#define FUSION_DIALECT_FUSION_FORMATION_KERNELFORMER_H

#include "Dialect/Fusion/Formation/AxisSolver.h"
#include "Dialect/Fusion/Formation/Formation.h"
#include "Dialect/Fusion/Formation/InvariantProducts.h"

#include "llvm/ADT/MapVector.h"

namespace mlir::fusion {

/// An element that is wanted. Where a condition of the mask is negative, the
/// index may be out of range and the value does not matter.
struct Demand {
  SmallVector<Expr, 4> index;
  SmallVector<Expr, 2> mask;

  Demand at(ArrayRef<Expr> other, ArrayRef<Expr> conditions = {}) const;
  bool operator==(const Demand &) const = default;
};

class KernelFormer {
public:
  /// With `guide`, results that have its rows are visited item by item.
  KernelFormer(SizeAnalysis &sizes, function_ref<bool(Operation *)> isInside,
               RaggedBroadcastOp guide = nullptr)
      : sizes(sizes), context(sizes.getContext()), isInside(isInside),
        solver(context), guide(guide) {}

  Formation run(ArrayRef<Value> results);
  /// Returns a broadcast for each of whose rows `run` has repeated a reduction.
  RaggedBroadcastOp getRepeatingBroadcast() const { return repeating; }

private:
  using Refs = SmallVector<Ref, 1>;

  /// Until the axes are settled, a `Ref` or a data variable names a slot. It
  /// comes to hold a node, or to stand for another slot.
  struct Slot {
    std::optional<Node> node;
    Ref alias;
  };
  struct Request {
    unsigned slot, result;
    Demand demand;
  };
  struct IsLater {
    bool operator()(Operation *a, Operation *b) const {
      return b->isBeforeInBlock(a);
    }
  };
  /// An index that may be out of range, with the conditions that it is not.
  struct Lookup {
    SmallVector<Expr, 4> index;
    SmallVector<Expr> bounds;
  };

  /// The rows of an item, clamped so that they exist whatever the offsets hold.
  struct Span {
    Expr start, count;
    SmallVector<Expr, 3> lengths;
  };
  /// Axes for the parts that rows are cut into, the items in a part, and the
  /// rows that the two have in common.
  struct Pieces {
    Items items;
    Expr rows, cut, part, turn, step;
    /// The item's number plus 1, and the masks of `turn` and `step`.
    Expr number, hasTurn, hasStep;
    /// The piece's number, and the row at `step`.
    Expr piece, row;
  };

  // The walk.
  Ref demand(Value value, const Demand &wanted);
  Ref add(Node node);
  Demand addAxes(Value value);
  void addResult(Value result);
  void addStore(Value tensor, Ref value, const Demand &where, Node store);
  SmallVector<Demand> settle(Value value, MutableArrayRef<Request> requests);
  void answer(Value value, MutableArrayRef<Request> requests,
              function_ref<Refs(const Demand &)> instantiate);
  bool shouldCut(Operation *op, ArrayRef<Request> requests);
  Ref load(Value tensor, const Demand &wanted);
  Ref resolve(Ref ref) const;
  std::optional<KernelGraph> finish();

  // The rules.
  Refs instantiate(Operation *op, const Demand &wanted);
  Demand narrow(Value source, ArrayRef<Expr> index, ArrayRef<Expr> mask);
  Ref element(BroadcastOp op, const Demand &wanted);
  Ref element(ReshapeOp op, const Demand &wanted);
  Ref element(PermuteOp op, const Demand &wanted);
  Ref element(FlipOp op, const Demand &wanted);
  Ref element(SliceOp op, const Demand &wanted);
  Ref element(UpdateSliceOp op, const Demand &wanted);
  Ref element(PadOp op, const Demand &wanted);
  Ref element(ConcatOp op, const Demand &wanted);
  Ref element(IotaOp op, const Demand &wanted);
  Ref element(RandomOp op, const Demand &wanted);
  Ref element(GatherOp op, const Demand &wanted);
  Ref element(ScatterOp op, const Demand &wanted);
  Ref addFold(const Combiner &combiner, const Demand &source, Node node);
  Ref dot(InvariantProduct product, const Combiner &combiner,
          const Demand &source, Node node);
  Refs elements(ReduceOp op, const Demand &wanted);
  Refs elements(ScanOp op, const Demand &wanted);
  Refs elements(SortWordsOp op, const Demand &wanted);
  void addUpdate(Operation *op);

  // The rules for ragged ops.
  Ref element(RaggedToPaddedOp op, const Demand &wanted);
  Ref element(PaddedToRaggedOp op, const Demand &wanted);
  Ref element(RaggedBroadcastOp op, const Demand &wanted);
  Refs elements(RaggedReduceOp op, const Demand &wanted);
  std::optional<Demand> addPieceAxes(Value result);
  Expr shareRowAxis(Expr extent, const Demand &wanted, Node &fold);
  template <typename Op>
  Expr compute(Location loc, Expr left, Expr right);
  Expr clamp(Location loc, Expr value, Expr least, Expr most);
  Expr countItems(Items items) { return sizes.getShape(items.offsets)[0] - 1; }
  Expr search(Location loc, Value offsets, Expr row, Expr rows);
  Expr findItem(Location loc, Value offsets, Expr row, Expr rows);
  Span getSpan(Location loc, Items items, Expr item, Expr rows);
  void flagUnlessFits(const Span &span, ArrayRef<Expr> slot);
  Pieces addPieces(Location loc, Items items, Expr rows, Expr cut, Expr steps);
  Pieces *findReduced(Items items, Expr rows, Value cut);
  const Pieces &getReduced(RaggedReduceOp op);
  const Pieces &getVisit();
  void addLimits(SmallVectorImpl<Expr> &mask, ArrayRef<Expr> exprs);

  Ref zero(Location loc, Type type);
  Ref index(Location loc, Expr value, Type type);
  Ref within(Location loc, ArrayRef<Expr> conditions);
  Ref select(Location loc, ArrayRef<Expr> conditions, Ref inside, Ref outside,
             Type type);
  Ref combine(Location loc, const Combiner &combiner, Ref left, Ref right,
              Type type);
  Refs fold(ValueRange inputs, const Combiner &combiner, const Demand &source,
            Node node);
  /// Names `value`, an index that is computed from `exprs`, as a variable.
  Expr addData(Ref value, ArrayRef<Expr> exprs);
  Expr getData(Value indices, const Demand &wanted);
  Expr getOffset(OpFoldResult offset);
  Lookup lookUp(Value table, ValueRange indices, ArrayRef<int64_t> followed,
                const Demand &item);
  template <typename WindowOp>
  Lookup lookUpWindow(WindowOp op, Value whole, const Demand &item);
  /// `format` has a place for the name of the current op.
  StringAttr describeFault(const char *format) const;
  void flagUnless(ArrayRef<Expr> bounds, ArrayRef<Expr> mask,
                  const char *format = "an index of the {0} is out of range");
  Ref read(Location loc, Value table, const Lookup &lookup, const Demand &item);

  SizeAnalysis &sizes;
  ExprContext &context;
  function_ref<bool(Operation *)> isInside;
  AxisSolver solver;
  std::vector<Slot> slots;
  SmallVector<unsigned> sinks;
  std::map<Operation *, SmallVector<Request, 1>, IsLater> pending;
  llvm::MapVector<Value, SmallVector<Request, 1>> loads;
  unsigned numNodes = 0, numFolds = 0;
  Formation formation;
  /// The op whose rule is running.
  Operation *current = nullptr;

  RaggedBroadcastOp guide, repeating;
  /// Those that results are visited by, and those of reductions.
  std::optional<Pieces> visit;
  std::deque<Pieces> reduced;
  /// What is known already, so that equal questions get equal variables.
  SmallVector<std::tuple<Value, Expr, Expr, Expr>> searches;
  SmallVector<std::tuple<Items, Expr, Expr, Span>> spans;
  SmallVector<std::pair<Expr, RaggedBroadcastOp>> broadcastItems;
};

/// Where only the first k of a sorted axis are wanted, the walk gives them an
/// axis of their own. Returns `graph` with the sorted axis in its place, under
/// a mask, or nothing if some value needs the two apart.
std::optional<KernelGraph> joinSortedAxes(KernelGraph graph);

} // namespace mlir::fusion

#endif // FUSION_DIALECT_FUSION_FORMATION_KERNELFORMER_H
