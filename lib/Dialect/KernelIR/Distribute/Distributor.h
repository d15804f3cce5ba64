//===- Distributor.h - One thread's share of a kernel on tiles ------------===//
//
// A thread holds a *fragment* of each tile: an SSA value for each point of the
// layout's register factors.
//
//   Control.cpp      which op goes where; loops and branches
//   Values.cpp       elementwise ops, indices and masks
//   Memory.cpp       loads and stores
//   Realign.cpp      loads whose vectors lie across aligned ones
//   Search.cpp       binary searches
//   Folds.cpp        folds and dots within a thread
//   TensorCores.cpp  dots within a warp
//   Warpgroups.cpp   dots within four warps
//   Collectives.cpp  reductions and scans across threads
//   Sort.cpp         sorting networks
//
//===----------------------------------------------------------------------===//

#ifndef FUSION_DIALECT_KERNELIR_DISTRIBUTE_DISTRIBUTOR_H
#define FUSION_DIALECT_KERNELIR_DISTRIBUTE_DISTRIBUTOR_H

#include "Dialect/KernelIR/Distribute/Accesses.h"
#include "Dialect/KernelIR/IR/IndexReader.h"
#include "Dialect/KernelIR/IR/Layout.h"
#include "Dialect/KernelIR/IR/Storage.h"
#include "Support/Target.h"

#include "llvm/ADT/MapVector.h"

namespace mlir::fusion::kir {

/// One of a thread's elements: for each dimension, its number among the
/// thread's registers along it. Missing entries are 0.
using Point = SmallVector<int64_t, 4>;
/// The values that a fold combines as one.
using Tuple = SmallVector<Value, 1>;

/// Returns the points of a tile, in the order of its registers.
SmallVector<Point> getPoints(Type tile);
/// Returns the point that is at `a` along some dimensions and `b` along the
/// rest.
Point operator+(Point a, const Point &b);

/// Returns the combination of `left` and `right` by a region. An empty tuple
/// stands for the identity, where it is known that nothing has been added.
Tuple combine(OpBuilder builder, Region &combiner, const Tuple &left,
              const Tuple &right);

class Distributor {
public:
  /// Emits at the end of `body`. `getSize` gives the parameter that holds a
  /// uniform expression, whose variables are those of `reader`.
  Distributor(ExprContext &context, IndexReader &reader, Block &body,
              function_ref<Value(Expr)> getSize, Narrowing *narrowing,
              const Target &target);

  /// Emits one thread's share of the ops in `tiles`.
  LogicalResult run(Block &tiles);

private:
  /// The tags of the counters that the reader does not make.
  enum Tag : unsigned {
    kThreadTag = IndexReader::kMaxTag,
    kBlockTag,
    kShiftTag,
    kAcrossTag,
    kAlongTag,
    kRegisterTag = 2 * IndexReader::kMaxTag,
    kSkewTag = 4 * IndexReader::kMaxTag
  };
  /// A value for each point of a tile.
  struct Fragment {
    SmallVector<Value> values;
    /// For a load, the values that came as one vector.
    SmallVector<SmallVector<unsigned>> vectors = {};
  };
  /// Some of the factors of a layout, by position.
  struct Threads {
    ArrayRef<Factor> layout;
    uint64_t chosen;
  };

  // Control.cpp
  LogicalResult distribute(Block &block);
  LogicalResult distribute(Operation &op);
  LogicalResult distribute(scf::ForOp loop);
  LogicalResult distribute(scf::IfOp branch);
  LogicalResult distribute(ProducerOp op);
  void distribute(BlockOp op);
  void distribute(TurnsOp op);
  SmallVector<Value> packCarried(ValueRange tiles, ValueRange inits);
  void mergeCarried(scf::ForOp loop);
  void unpackCarried(ValueRange tiles, ValueRange inits, ValueRange packed);

  // Values.cpp
  /// Whether `op` is read as an expression, and emitted only if need be.
  bool isSymbolic(Operation &op);
  Value get(Value tile, const Point &point);
  Tuple get(ValueRange tiles, const Point &point);
  SmallVector<Value> getAll(Value tile);
  void set(ValueRange tiles, ArrayRef<Tuple> tuples);
  Fragment materialize(Value tile);
  void distributeElementwise(Operation &op);
  void distribute(ConvertOp op);
  void distribute(RepackOp op);
  Tuple choose(const Mask &mask, const Tuple &inside, const Tuple &outside);

  Expr getDigit(ArrayRef<Factor> layout, size_t position) const;
  Expr getPosition(PositionOp op) const;
  /// Returns a condition that the digits of `threads` are all 0.
  Expr getFirst(Threads threads) const;
  /// These give expressions in the thread's number and the registers' digits.
  Expr read(Value tile);
  SmallVector<Expr, 2> readMask(Value mask);
  /// These give them at one point.
  Expr at(Expr expr, const Point &point);
  Mask at(ArrayRef<Expr> conditions, const Point &point);

  // Memory.cpp
  SmallVector<Address> getAddresses(Type tile, Expr offset,
                                    ArrayRef<Expr> conditions);
  SmallVector<Address> getSlots(Type tile, Value slot);
  void distribute(ArrayRef<TileLoadOp> loads);
  void distribute(TileStoreOp op);
  void distribute(TileAwaitOp op);
  void distribute(TileCopyOp op);
  void distribute(StashOp op);
  void distribute(FetchOp op);
  void distribute(FlagOp op);

  // Realign.cpp
  bool canRealign(TileLoadOp load);
  Expr getSkew(TileLoadOp load, int64_t width);
  SmallVector<Value> loadRealigned(TileLoadOp load);

  // Search.cpp
  void distribute(SearchOp op);

  // Folds.cpp
  Tuple getIdentity(ArrayAttr identity);
  /// Adds the elements at `row` to `total`, where `conditions` hold.
  Tuple foldRow(Tuple total, ArrayRef<Point> row, ArrayRef<Expr> conditions,
                const Tuple &identity,
                function_ref<Tuple(ArrayRef<Point>)> foldChain,
                function_ref<Tuple(const Tuple &, const Tuple &)> join);
  void distribute(FoldOp op);
  Value addProduct(DotOp op, Value total, const Point &point);
  void distributeOuterProduct(DotOp op, ArrayRef<Point> summed);
  void distribute(DotOp op);

  // TensorCores.cpp
  /// An operand of a dot, which tensor cores read from its buffer or, if it has
  /// no load, from the registers of `held`.
  struct Operand {
    TileLoadOp load;
    Value held;
    /// The dimension that it shares with the sums.
    unsigned dim;
    int64_t bytes, depth;
  };
  /// An operand as the matrices in which a warp reads it.
  struct Matrices {
    /// For each load along the sum, the row that a lane names.
    SmallVector<Expr> rows;
    bool isTransposed = false;
  };
  /// Returns the operands with the rows and with the columns, if tensor cores
  /// can do `op`.
  std::optional<std::array<Operand, 2>> findOperands(DotOp op);
  /// Returns the offset at `across` from the start of a fragment of `size`
  /// positions, and at `along` in the sum.
  Expr getOffset(Operand operand, int64_t size, Expr across, Expr along);
  std::optional<Matrices> findMatrices(Operand operand, int64_t size);
  SmallVector<Value> getHeldWords(Operand rows);
  SmallVector<Value> loadMatrices(Operand operand, int64_t size);
  /// Returns the sums with which tensor cores start.
  SmallVector<Value> getFirstSums(DotOp op, ArrayRef<Point> points);
  void setSums(DotOp op, ArrayRef<Point> points, ValueRange sums);
  void multiplyMatrices(DotOp op, Operand rows, Operand columns);
  bool isReadByTensorCores(TileLoadOp load);

  // Warpgroups.cpp
  /// An operand as `kernel_ir.warpgroup_mma` takes it.
  struct Panels {
    Expr start;
    SmallVector<int64_t> steps;
    IntegerAttr panel;
  };
  std::optional<Panels> findPanels(Operand operand, int64_t size);
  /// Returns whether it could.
  bool multiplyPanels(DotOp op, Operand rows, Operand columns);
  /// Waits for the dots from registers whose sums `user` needs, or whose slot
  /// it releases.
  void awaitOperands(Operation &user);
  /// Returns the results of `loop`, when no tensor core is working on them.
  SmallVector<Value> finishOverlapped(scf::ForOp loop);

  // Collectives.cpp
  /// Steps that emit nothing else, so that those of several folds stand side by
  /// side and share a barrier.
  using Steps = SmallVector<std::function<void()>>;
  void foldLanes(Operation *op, Threads lanes, Tuple &values);
  void foldAcross(Operation *op, Threads warps, uint64_t joined, Value cluster,
                  Tuple &values, Steps &steps);
  void distribute(ArrayRef<ReduceOp> reductions);
  SmallVector<Tuple> scanFactor(ScanOp op, size_t position, uint64_t below,
                                SmallVector<Tuple> &totals);
  void scanTiles(ScanOp op, SmallVector<Tuple> &elements,
                 SmallVector<Tuple> &carried);
  void distribute(ScanOp op);

  // Sort.cpp
  class Network;
  void distribute(SortOp op);

  ExprContext &context;
  IndexReader &reader;
  const Target &target;
  IndexEmitter indices;
  int64_t numThreads;
  Expr thread;
  DenseMap<Value, Fragment> fragments;
  /// The overlapped dots from registers that nothing has waited for yet.
  llvm::MapVector<Value, WarpgroupMmaOp> inFlight;
  /// The depth at which each block of tile ops is emitted.
  DenseMap<Block *, unsigned> depths;
  /// The ops whose order `sinkArithmetic` must keep.
  DenseSet<Operation *> pinned;
  unsigned numSkews = 0;
};

} // namespace mlir::fusion::kir

#endif // FUSION_DIALECT_KERNELIR_DISTRIBUTE_DISTRIBUTOR_H
