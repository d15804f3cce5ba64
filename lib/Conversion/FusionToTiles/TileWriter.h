//===- TileWriter.h - The state of writing one kernel as tiles ------------===//
//
// There is one lowering for every schedule, and it chooses nothing. A value
// varies over some of the schedule's factors: those in its layout give its tile
// type, and those of loops say where it is computed.
//
//   Loops.cpp    which loops run, and what happens in each
//   Values.cpp   values, in the layouts where they are needed
//   Indices.cpp  sizes, offsets and masks
//   Memory.cpp   loads and stores
//   Folds.cpp    reductions, dots and scans
//   Checks.cpp   what raises the fault flag
//
//===----------------------------------------------------------------------===//

#ifndef FUSION_CONVERSION_FUSIONTOTILES_TILEWRITER_H
#define FUSION_CONVERSION_FUSIONTOTILES_TILEWRITER_H

#include "Conversion/FusionToTiles/Launch.h"
#include "Dialect/KernelIR/IR/Layout.h"
#include "Dialect/KernelIR/IR/Storage.h"

namespace mlir::fusion {

/// A tile for each of a node's results.
using Tiles = SmallVector<Value, 1>;

class TileWriter {
public:
  TileWriter(const KernelGraph &graph, const Schedule &schedule, Launch &launch,
             Block &body);

  void run();

private:
  /// The tags of the variables that are neither axes nor a placement's own.
  enum Tag : unsigned { kPositionTag = 1 << 21, kOtherTag = 1 << 22 };
  /// The kernel's body, or that of an open loop.
  struct Level {
    Block *block = nullptr;
    /// The serial factors that are open here.
    BitSet open = 0;
    /// Tells this opening of the loop from others.
    unsigned stamp = 0;
    /// Each node's value, in its home layout.
    std::map<unsigned, Tiles> values;
    /// What each fold or scan has accumulated so far.
    std::map<unsigned, Tiles> carried;
    /// Values as they have been broadcast or converted to a type.
    DenseMap<std::pair<Value, Type>, Value> reshaped;
  };
  /// The shared memory of a kept value, and the level under which it was
  /// filled.
  struct Stash {
    SmallVector<Value, 1> buffers;
    unsigned stamp;
  };
  /// What is known of a node before anything is written.
  struct Facts {
    /// The outer factors and those of the first layout over which it varies.
    BitSet factors = 0;
    /// The reductions that it uses other than through another.
    BitSet nearestFolds = 0;
    /// The layout in which it is held: that of its users, if they agree.
    unsigned home = 0;
    /// The layouts of the dots that read it by threads, and on tensor cores.
    BitSet dotLayouts = 0, termLayouts = 0;
    /// The dimensions past whose end it must be zero, for a dot.
    BitSet zeroed = 0;
  };

  // Loops.cpp
  void findFactors();
  void findHomes();
  void writeBlockDigits();
  /// Returns a builder after what has been written at `depth`, and before any
  /// loop that is open there.
  ImplicitLocOpBuilder at(unsigned depth, Location loc);
  unsigned getDepth() const { return levels.size() - 1; }
  /// Returns the depth of the innermost open loop that `id` varies in.
  unsigned getDepth(unsigned id) const;
  /// Returns the factors over which a store or a fold does its work.
  BitSet getDomain(unsigned id) const;
  bool isAvailable(unsigned id) const;
  BitSet findMissingFolds(ArrayRef<unsigned> ids) const;
  SmallVector<unsigned> findLoads(ArrayRef<unsigned> tasks) const;
  void startLoads(ArrayRef<unsigned> tasks, bool isLargeOnly);
  void runTasks(ArrayRef<unsigned> tasks);
  void runBatch(ArrayRef<unsigned> batch, ArrayRef<unsigned> tasks);
  /// Returns conditions without which `tasks` do nothing in a turn of `loop`.
  SmallVector<Expr> findLiveConditions(unsigned loop,
                                       ArrayRef<unsigned> tasks) const;
  void markIdleTurns(ArrayRef<Expr> live, Location loc);
  void runLoop(unsigned factor, ArrayRef<unsigned> tasks);
  /// Writes a loop of `turn`, which is a counter, around what `fill` writes.
  void writeLoop(Expr turn, Location loc, Level &level,
                 function_ref<void()> fill);

  // Values.cpp
  /// Returns the factors of the first layout that decide `node`.
  BitSet getOwnFactors(const Node &node) const;
  /// Returns the tile in `layout` that varies as `varying` do in the first.
  Type getType(Type element, BitSet varying, unsigned layout) const;
  const Tiles &get(unsigned id);
  /// Returns a value in `layout`, and then broadcast to `like`.
  Value get(Ref ref, unsigned layout);
  Value get(Ref ref, unsigned layout, Type like, unsigned depth);
  Value broadcast(Value tile, Type like, unsigned depth);
  Value convert(Value tile, BitSet varying, unsigned from, unsigned to,
                unsigned followed, unsigned depth, Value shift = {});
  unsigned chooseFollowed(unsigned id, unsigned from, unsigned to) const;
  Tiles evaluate(unsigned id);
  Tiles bringHome(unsigned id, Tiles tiles, Value shift = {});
  bool isStashed(unsigned id) const;
  Tiles evaluateKept(unsigned id);
  void repack();

  // Indices.cpp
  SmallVector<Expr> getPositions() const;
  /// Writes `expr` in terms of outer factors and positions in the tile.
  Expr place(const Placement &how, Expr expr) const;
  SmallVector<Expr> place(const Placement &how, ArrayRef<Expr> exprs) const;
  Value getSize(Expr size);
  Value getVariable(const Atom &atom, unsigned layout);
  /// Each returns a tile like `like`. A mask that always holds is null.
  Value writeIndex(Expr placed, Type like, unsigned layout, unsigned depth,
                   Location loc);
  Value writeMask(ArrayRef<Expr> placed, Type like, unsigned layout,
                  unsigned depth, Location loc);
  /// Returns a tile of `count` elements for each thread, in runs of `width`,
  /// and the variable for a position in it.
  std::pair<Type, Expr> makeFlatTile(Type element, int64_t count,
                                     int64_t width);

  // Memory.cpp
  struct Addresses {
    Value offsets, mask;
  };
  Addresses writeAddresses(const Node &access, const Placement &how, Type tile,
                           unsigned depth);
  /// Returns the conditions that a block is the one replica to store.
  SmallVector<Expr> getStoringBlock(const Node &store) const;
  Expr getLaneTurn(const Node &access) const;
  std::pair<Placement, Value> turnLanes(const Node &access, int64_t sign,
                                        unsigned depth);
  /// The addresses of a slab's run in global and in shared memory, and of its
  /// rows in shared memory.
  struct SlabAddresses {
    Value buffer;
    Type run;
    Addresses global, shared, rows;
    /// Where the run moves: outside the loops that only look into it.
    unsigned depth;
  };
  SlabAddresses writeSlabAddresses(const Node &access, Type tile,
                                   unsigned depth);
  bool isRealigned(const Node &load) const;
  Value writeLoad(const Node &load, Type tile, Addresses where, unsigned depth);
  Tiles loadInterleaved(unsigned id);
  Tiles load(unsigned id);
  void store(unsigned id);

  // Checks.cpp
  void raiseFlag(const Node &node, Value condition, Value mask);
  void flag(unsigned id);
  void checkOffsets(const Node &search);

  // Folds.cpp
  /// Returns the factors over which what `id` carries through a loop varies.
  BitSet getCarriedFactors(unsigned id) const;
  Tiles getIdentity(unsigned id, unsigned depth);
  bool isZeroPadded(const Node &dot) const;
  const Node *findProduct(const Node &fold) const;
  Value writeDot(unsigned id, const Node &product, Value sums, unsigned depth);
  Value writeFoldMask(unsigned id, unsigned depth);
  Tiles foldRegisters(unsigned id, ValueRange carried, unsigned depth);
  Tiles foldThreads(unsigned id, const Tiles &folded, unsigned depth);
  Tiles maxSoFar(unsigned id);
  Tiles scan(unsigned id);

  // Relays.cpp
  /// Returns the block's ticket, or null if no scan spans the grid.
  Value startRelays();
  /// Given the `total` of the block's tile of scan `id`, returns that of all
  /// tiles before it.
  Value relay(unsigned id, Value total);

  const KernelGraph &graph;
  const Schedule &schedule;
  Launch &launch;
  ExprContext &context;
  /// The second has a variable for each position in the tile, where the first
  /// has threads and registers.
  Placement placement, overTiles;
  /// The register factors, and the serial ones that need a loop.
  BitSet registers, loops = 0;
  SmallVector<Facts> facts;
  SmallVector<unsigned> numUses;
  std::deque<Level> levels;
  unsigned numStamps = 0;
  /// The values of sizes and of counters.
  DenseMap<Expr, Value> known;
  DenseMap<Type, Value> positions;
  DenseMap<unsigned, Stash> stashes;
  /// For each scan that spans the grid, where its blocks leave their totals.
  DenseMap<unsigned, Value> relays;
  /// A slab has one buffer, however many loops repeat it.
  DenseMap<const Node *, Value> slabs;
};

/// Gives `op` a region that applies `combiner` to two tuples of `types`.
void writeCombiner(Operation *op, const Combiner &combiner, TypeRange types);

} // namespace mlir::fusion

#endif // FUSION_CONVERSION_FUSIONTOTILES_TILEWRITER_H
