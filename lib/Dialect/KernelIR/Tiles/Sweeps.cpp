//===- Sweeps.cpp - In which turns of a loop a condition holds ------------===//
//
// The causal mask 128 b + row - 64 t - column is at most 128 b + 127 - 64 t, by
// the ranges of the positions alone. Where each row has a bound of its own, the
// threads compute theirs and reduce them.
//
//===----------------------------------------------------------------------===//

#include "Dialect/KernelIR/Tiles/Sweeps.h"

#include "Dialect/KernelIR/IR/Layout.h"
#include "Support/ExprIR.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::fusion;
using namespace mlir::fusion::kir;

/// Returns the last op before `loop` that threads reach together. From there on
/// some may wait for turns that others have yet to finish.
static Operation *findParting(scf::ForOp loop) {
  auto first = loop.getLowerBound().getDefiningOp<TurnsOp>();
  return first && llvm::any_of(first.getCounts().getTypes(), variesOverThreads)
             ? first.getOperation()
             : loop;
}

namespace {
class SweepFinder {
public:
  SweepFinder(scf::ForOp loop, WithinOp mask, Extreme extreme,
              std::optional<Band> band)
      : loop(loop), mask(mask), band(band), isMost(extreme == Extreme::Most),
        builder(mask.getLoc(), findParting(loop)) {}

  SmallVector<Sweep> run();

private:
  static bool isPosition(const Atom *variable) {
    return variable->tag >= IndexReader::kMaxTag;
  }
  /// Returns the type of a variable's values.
  Type getType(const Atom &variable) const {
    return isPosition(&variable)
               ? getPositionType(mask->getResult(0).getType(),
                                 variable.tag - IndexReader::kMaxTag)
               : reader.getValue(variable).getType();
  }
  Value emitTile(Expr expr);
  void emitCombiner(Operation *op);
  Value emitIsInBand(Type tile);
  Value emitReduced(Value tile);
  Value emitBound(Expr expr);

  scf::ForOp loop;
  WithinOp mask;
  std::optional<Band> band;
  bool isMost;
  ImplicitLocOpBuilder builder;
  ExprContext context;
  IndexReader reader{context};
};
} // namespace

Value SweepFinder::emitTile(Expr expr) {
  auto getValue = [&](const Atom &atom) -> Value {
    if (atom.isVariable() && isPosition(&atom))
      return PositionOp::create(builder, getType(atom));
    return atom.isVariable()
               ? reader.getValue(atom)
               : reader.write(builder, builder.getLoc(), atom.expr);
  };
  auto [inputs, map] =
      toAffineMap(builder.getContext(), expr, getValue, [](Expr) { return 0; });
  Type tile = dropFactors(mask.getType(), [&, &inputs = inputs](Factor factor) {
    return llvm::all_of(inputs, [&](Value input) {
      return getTileSize(getLayout(input.getType()), factor.dim) == 1;
    });
  });
  return IndexOp::create(builder, withElements(tile, builder.getIndexType()),
                         inputs, map);
}

void SweepFinder::emitCombiner(Operation *op) {
  OpBuilder::InsertionGuard restore(builder);
  Type i64 = builder.getI64Type();
  ValueRange sides = builder
                         .createBlock(&op->getRegion(0), {}, {i64, i64},
                                      {op->getLoc(), op->getLoc()})
                         ->getArguments();
  YieldOp::create(builder, isMost
                               ? Value(arith::MaxSIOp::create(builder, sides))
                               : Value(arith::MinSIOp::create(builder, sides)));
}

/// Returns null if all of `tile` counts.
Value SweepFinder::emitIsInBand(Type tile) {
  if (!band || getTileSize(getLayout(tile), band->dim) == 1)
    return {};
  Value position =
      PositionOp::create(builder, getPositionType(tile, band->dim));
  AffineExpr own = builder.getAffineDimExpr(0) - band->first;
  return WithinOp::create(
      builder, withElements(tile, builder.getI1Type()), position,
      AffineMap::get(1, 0, {own, band->count - 1 - own}, builder.getContext()));
}

Value SweepFinder::emitReduced(Value tile) {
  Value isInBand = emitIsInBand(tile.getType());
  Type i64 = builder.getI64Type();
  tile = arith::IndexCastOp::create(builder, withElements(tile.getType(), i64),
                                    tile);
  auto fold = FoldOp::create(
      builder, dropFactors(tile.getType(), std::not_fn(&Factor::isThreads)),
      tile, ValueRange(), isInBand,
      builder.getI64ArrayAttr(isMost ? INT64_MIN : INT64_MAX), false, false);
  emitCombiner(fold);
  Value result = fold.getResult(0);
  if (result.getType() != i64) {
    auto reduce = ReduceOp::create(builder, i64, result, Value());
    emitCombiner(reduce);
    result = reduce.getResult(0);
  }
  return arith::IndexCastOp::create(builder, builder.getIndexType(), result);
}

Value SweepFinder::emitBound(Expr expr) {
  Expr known = context.getConstant(0), varying = known;
  for (const Term &term : expr.getTerms()) {
    Expr part = context.get(term);
    if (llvm::all_of(part.getVariables(), isPosition))
      known = known + part;
    else if (llvm::any_of(part.getVariables(), [&](const Atom *variable) {
               return isa<TensorType>(getType(*variable));
             }))
      varying = varying + part;
  }
  Interval range =
      known
          .replace([&](const Atom &position) {
            return band && position.tag == IndexReader::kMaxTag + band->dim
                       ? context.getCounter(2 * IndexReader::kMaxTag,
                                            context.getConstant(band->count)) +
                             band->first
                       : Expr();
          })
          .getRange();
  expr = expr - known - varying + (isMost ? range.hi : range.lo);
  if (varying != 0)
    expr = expr + reader.read(emitReduced(emitTile(varying)), nullptr);
  return reader.write(builder, builder.getLoc(), expr);
}

SmallVector<Sweep> SweepFinder::run() {
  auto getPosition = [&](PositionOp op) {
    return context.getCounter(
        IndexReader::kMaxTag + op.getDim(),
        context.getConstant(getTileSize(getLayout(op.getType()), op.getDim())));
  };
  SmallVector<Sweep> sweeps;
  if (!reader.readExtent(loop))
    return sweeps;
  Expr turn = reader.read(loop.getInductionVar(), getPosition);
  auto isKnown = [&](const Atom *variable) {
    return isPosition(variable) ||
           loop.isDefinedOutsideOfLoop(reader.getValue(*variable));
  };
  for (auto [number, condition] :
       llvm::enumerate(reader.readMask(mask, getPosition))) {
    std::optional<Expr> step =
        turn.asAtom() ? condition.getStride(turn) : std::nullopt;
    if (!step || !step->asConstant())
      continue;
    if (Expr start = condition - *step * turn;
        llvm::all_of(start.getVariables(), isKnown))
      sweeps.push_back({static_cast<unsigned>(number), emitBound(start),
                        step->getConstant()});
  }
  return sweeps;
}

SmallVector<Sweep> kir::emitSweeps(scf::ForOp loop, WithinOp mask,
                                   Extreme extreme, std::optional<Band> band) {
  return SweepFinder(loop, mask, extreme, band).run();
}

BusyTurns kir::emitBusyTurns(scf::ForOp loop, std::optional<Band> band) {
  ImplicitLocOpBuilder builder(loop.getLoc(), loop);
  AffineExpr start = builder.getAffineDimExpr(0);
  BusyTurns busy{{}, loop.getUpperBound()};
  for (auto mark : loop.getOps<IdleUnlessOp>()) {
    for (const Sweep &sweep :
         emitSweeps(loop, mark.getMask().getDefiningOp<WithinOp>(),
                    Extreme::Most, band)) {
      auto apply = [&](AffineExpr expr) -> Value {
        return IndexOp::create(builder, builder.getIndexType(), sweep.start,
                               AffineMap::get(1, 0, expr));
      };
      if (sweep.step > 0) {
        busy.firsts.push_back(apply(-start.floorDiv(sweep.step)));
      } else if (sweep.step < 0) {
        busy.end = arith::MinSIOp::create(
            builder, busy.end, apply(start.floorDiv(-sweep.step) + 1));
      } else {
        Value holds =
            WithinOp::create(builder, builder.getI1Type(), sweep.start,
                             AffineMap::get(1, 0, start));
        busy.end = arith::SelectOp::create(builder, holds, busy.end,
                                           loop.getLowerBound());
      }
    }
  }
  return busy;
}
