//===- WarpgroupTurns.cpp - The turns in which a warpgroup's rows have work ==//
//
// A band of 1,024 keys crosses 18 turns of 64 for a block of 128 queries, but
// only 17 for each half of it:
//
//   rows 0 to 63      # # # ... # # .
//   rows 64 to 127    . # # ... # # #
//
//===----------------------------------------------------------------------===//

#include "Dialect/KernelIR/Tiles/WarpgroupTurns.h"

#include "Dialect/KernelIR/IR/Layout.h"
#include "Dialect/KernelIR/Tiles/Divergence.h"
#include "Dialect/KernelIR/Tiles/Sweeps.h"
#include "Support/TensorCores.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::fusion;
using namespace mlir::fusion::kir;

/// Returns the rows of the first warpgroup, if every tile of `loop` that has
/// rows gives each warp one run of them.
static std::optional<Band> findRows(scf::ForOp loop) {
  auto dots = loop.getOps<DotOp>();
  if (dots.empty() || !(*dots.begin()).suitsTensorCores())
    return std::nullopt;
  ArrayRef<Factor> sums = getLayout((*dots.begin()).getType());
  unsigned dim = Accumulator::find(sums).value().rows;
  int64_t threads = getNumThreads(loop);
  auto isShared = [&](Type tile) {
    ArrayRef<Factor> layout = getLayout(tile);
    const Factor *first = llvm::find_if(
        layout, [&](const Factor &factor) { return factor.dim == dim; });
    return first != layout.end() &&
           (first->binding != Binding::Warps || first->size != threads / 32);
  };
  auto check = [&](Operation *op) {
    return WalkResult(failure(llvm::any_of(op->getResultTypes(), isShared)));
  };
  if (loop.walk(check).wasInterrupted())
    return std::nullopt;
  return Band{dim, 0, getTileSize(sums, dim) * kWarpgroup / threads};
}

std::optional<std::pair<Value, Value>>
kir::emitWarpgroupTurns(scf::ForOp loop) {
  int64_t groups = getNumThreads(loop) / kWarpgroup;
  auto turns = loop.getUpperBound().getDefiningOp<TurnsOp>();
  std::optional<Band> rows = findRows(loop);
  if (groups < 2 || !turns || !rows || loop.getOps<IdleUnlessOp>().empty())
    return std::nullopt;
  ImplicitLocOpBuilder builder(loop.getLoc(), loop);
  Type tile = getTileType(builder.getIndexType(),
                          {{Binding::Warps, 0, groups},
                           {Binding::Warps, Factor::kReplicas, 4},
                           {Binding::Lanes, Factor::kReplicas, 32}},
                          1);
  auto group = PositionOp::create(builder, tile);
  if (findMeeting(loop, group.getResult())) {
    group.erase();
    return std::nullopt;
  }
  std::array<Value, 2> bounds;
  for (int64_t number = 0; number < groups; ++number) {
    BusyTurns busy =
        emitBusyTurns(loop, Band{rows->dim, number * rows->count, rows->count});
    Value first = loop.getLowerBound();
    for (Value other : busy.firsts)
      first = arith::MaxSIOp::create(builder, first, other);
    first = arith::MinSIOp::create(builder, first, turns);
    Value isFromHere = WithinOp::create(
        builder, withElements(tile, builder.getI1Type()), group.getResult(),
        AffineMap::get(1, 0, builder.getAffineDimExpr(0) - number));
    for (auto [bound, own] : llvm::zip(bounds, std::array{first, busy.end})) {
      Value all = BroadcastOp::create(builder, tile, own);
      bound = bound ? arith::SelectOp::create(builder, isFromHere, all, bound)
                    : all;
    }
  }
  Value first = TurnsOp::create(builder, bounds[0], 1, turns.getMost());
  return std::pair(first, TurnsOp::create(builder, bounds, 1, turns.getMost()));
}
