//===- BoxFiller.h - Rings that TMA fills ---------------------------------===//

#ifndef FUSION_DIALECT_KERNELIR_TILES_BOXFILLER_H
#define FUSION_DIALECT_KERNELIR_TILES_BOXFILLER_H

#include "Dialect/KernelIR/Tiles/Boxes.h"
#include "Dialect/KernelIR/Tiles/EarlyTurns.h"

#include "mlir/IR/ImplicitLocOpBuilder.h"

namespace mlir::fusion::kir {

/// The slots in shared memory through which a load's tiles pass.
struct Ring {
  EarlyLoad source;
  /// The first of the load's users, which all arrange it alike.
  ConvertOp convert;
  Arrangement arrangement;
  Value buffer = {};
};

class BoxFiller {
public:
  /// A turn's slots are still read for `lag` turns after it, which is 0 or 1.
  BoxFiller(scf::ForOp loop, MutableArrayRef<Ring> rings, int64_t stages,
            int64_t lag)
      : loop(loop), rings(rings), stages(stages), lag(lag) {}

  /// Returns whether TMA can fill all the rings. If so, one of the next two
  /// makes it.
  bool findBoxes(bool mayBeNested);
  void fillInTurn();
  void fillByProducer(int64_t clusterSize);
  /// Follows `fillByProducer` once the loop, which is now `current`, reads the
  /// rings. A warpgroup will only pass the slots on in turns where it is idle.
  void finishProducer(scf::ForOp current);

  /// Emits the number of the turn, unless that is the loop's own.
  Value emitTurn();

private:
  bool findNest(bool mayBeNested);
  Value write(ImplicitLocOpBuilder &builder, Expr expr) {
    return reader.write(builder, builder.getLoc(), expr);
  }
  Expr getEnd();
  /// Returns `expr` with the counters of the nest at `digits`.
  Expr at(Expr expr, ArrayRef<Expr> digits) const;
  bool isShared(const Ring &ring, const Box &box) const;
  Value initSignals(ImplicitLocOpBuilder &builder, int64_t arrivals);
  void copyBoxes(ImplicitLocOpBuilder &builder, Expr turn,
                 ArrayRef<Expr> digits);
  void copyIfDue(ImplicitLocOpBuilder &builder, Expr turn);
  void await(ImplicitLocOpBuilder &builder, Value signals, Expr turn,
             int64_t ahead = 0);
  void release(ImplicitLocOpBuilder &builder, Expr turn);
  void findSharers(int64_t clusterSize);
  void emitProducer(ImplicitLocOpBuilder &builder);

  scf::ForOp loop;
  MutableArrayRef<Ring> rings;
  int64_t stages, lag;
  ExprContext context;
  IndexReader reader{context};
  /// The loops that the turns are counted through, the outermost first.
  SmallVector<scf::ForOp, 1> nest;
  /// Their counters and extents, and the numbers of the turn and of the first.
  SmallVector<Expr, 1> counters, extents;
  Expr now, first;
  SmallVector<Box, 2> boxes;
  /// For each slot, a signal that it has been filled and one that it is free.
  Value full, empty;
  /// How many blocks fill their rings together, and which of them this is.
  int64_t sharers = 1;
  Expr rank;
  /// The barrier after the nest.
  Operation *exit = nullptr;
};

} // namespace mlir::fusion::kir

#endif // FUSION_DIALECT_KERNELIR_TILES_BOXFILLER_H
