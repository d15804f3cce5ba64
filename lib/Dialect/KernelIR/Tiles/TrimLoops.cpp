//===- TrimLoops.cpp - Loops that skip what masks rule out ----------------===//

#include "Dialect/KernelIR/IR/IndexReader.h"
#include "Dialect/KernelIR/IR/Layout.h"
#include "Dialect/KernelIR/Tiles/Divergence.h"
#include "Dialect/KernelIR/Tiles/Sweeps.h"
#include "fusion/Dialect/KernelIR/Transforms/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace mlir::fusion::kir {
#define GEN_PASS_DEF_TRIMLOOPSPASS
#include "fusion/Dialect/KernelIR/Transforms/Passes.h.inc"
} // namespace mlir::fusion::kir

using namespace mlir;
using namespace mlir::fusion;
using namespace mlir::fusion::kir;

/// Adds the masks under which `value` has changed since it was `start`. Fails
/// if anything but folds changed it.
static LogicalResult traceAccumulator(Value value, Value start,
                                      SmallVectorImpl<Value> &masks) {
  while (value != start) {
    auto result = dyn_cast<OpResult>(value);
    Operation *op = result ? result.getOwner() : nullptr;
    if (auto fold = dyn_cast_or_null<FoldOp>(op);
        fold && !fold.getInits().empty()) {
      masks.push_back(fold.getMask());
      value = fold.getInits()[result.getResultNumber()];
    } else if (auto dot = dyn_cast_or_null<DotOp>(op); dot && dot.getInit()) {
      masks.push_back(dot.getMask());
      value = dot.getInit();
    } else if (auto inner = dyn_cast_or_null<scf::ForOp>(op)) {
      unsigned number = result.getResultNumber();
      if (failed(traceAccumulator(inner.getYieldedValues()[number],
                                  inner.getRegionIterArg(number), masks)))
        return failure();
      value = inner.getInitArgs()[number];
    } else {
      return failure();
    }
  }
  return success();
}

/// Whether `buffer` is shared memory that only `loop` uses.
static bool isScratch(Value buffer, scf::ForOp loop) {
  return buffer.getDefiningOp<AllocOp>() &&
         llvm::all_of(buffer.getUsers(),
                      [&](Operation *user) { return loop->isAncestor(user); });
}

static bool mayWrite(Operation *op) {
  if (isa<MemoryEffectOpInterface>(op))
    return hasEffect<MemoryEffects::Write>(op);
  return !isa<BarrierOp, IdleUnlessOp>(op) &&
         !op->hasTrait<OpTrait::HasRecursiveMemoryEffects>();
}

/// Returns the masks of all that outlasts a turn of `loop`. A null one stands
/// for work with no mask.
static SmallVector<Value> findMasks(scf::ForOp loop) {
  SmallVector<Value> masks;
  for (auto [result, yielded, start] :
       llvm::zip(loop.getResults(), loop.getYieldedValues(),
                 loop.getRegionIterArgs()))
    if (!result.use_empty() && failed(traceAccumulator(yielded, start, masks)))
      return {Value()};
  loop.getBody()->walk([&](Operation *op) {
    if (auto store = dyn_cast<TileStoreOp>(op)) {
      if (!isScratch(store.getBuffer(), loop))
        masks.push_back(store.getMask());
    } else if (auto flag = dyn_cast<FlagOp>(op)) {
      masks.push_back(flag.getMask());
    } else if (mayWrite(op)) {
      masks.emplace_back();
    }
  });
  return masks;
}

/// Returns the terms of `condition` by which a block starts later than the
/// first.
static Expr getHeadStart(Expr condition, const IndexReader &reader) {
  return condition.getContext().get(
      llvm::filter_to_vector(condition.getTerms(), [&](const Term &term) {
        const Atom &digit = *term.atoms[0];
        return term.coefficient < 0 && term.atoms.size() == 1 &&
               digit.kind == Atom::Counter &&
               digit.tag < IndexReader::kMaxTag &&
               reader.getValue(digit).getDefiningOp<BlockOp>();
      }));
}

/// Returns a count and a step, if `mask` is false once `loop` has covered the
/// count in such steps.
static std::optional<std::pair<Expr, int64_t>> findCount(scf::ForOp loop,
                                                         Value mask,
                                                         IndexReader &reader,
                                                         ExprContext &context) {
  DenseMap<Type, unsigned> tags;
  auto getPosition = [&](PositionOp op) {
    unsigned tag = tags.try_emplace(op.getType(), tags.size()).first->second;
    return context.getCounter(
        IndexReader::kMaxTag + tag,
        context.getConstant(getTileSize(getLayout(op.getType()), op.getDim())));
  };
  if (!reader.readExtent(loop))
    return std::nullopt;
  Expr turn = reader.read(loop.getInductionVar(), getPosition);
  for (Expr condition : reader.readMask(mask, getPosition)) {
    std::optional<Expr> stride = condition.getStride(turn);
    int64_t step = stride ? -stride->asConstant().value_or(0) : 0;
    for (const Atom *count : condition.getVariables()) {
      // Turns that follow from the sizes leave nothing to skip.
      bool isCount =
          count->kind == Atom::Data ||
          (count->kind == Atom::Size && reader.readExtent(loop).asConstant());
      if (step <= 0 || !isCount ||
          !loop.isDefinedOutsideOfLoop(reader.getValue(*count)))
        continue;
      Expr left = count->expr;
      if (reader.getValue(*count).getType().isIndex())
        left = left + getHeadStart(condition, reader);
      for (Expr tried : {left, count->expr})
        if ((condition - tried + turn * step).getRange().hi < 0)
          return std::pair(tried, step);
    }
  }
  return std::nullopt;
}

/// Lets `loop` run only while each mask may hold somewhere in the block.
static void trimToMasks(scf::ForOp loop) {
  auto [firsts, end] = emitBusyTurns(loop);
  ImplicitLocOpBuilder builder(loop.getLoc(), loop);
  Value most = loop.getUpperBound();
  if (firsts.empty() && end == most)
    return;
  if (!firsts.empty())
    loop.setLowerBound(TurnsOp::create(builder, firsts, 1, most));
  // The end is never before the first turn.
  firsts.push_back(end);
  loop.setUpperBound(TurnsOp::create(builder, firsts, 1, most));
}

static void trim(scf::ForOp loop) {
  if (loop.getUpperBound().getDefiningOp<TurnsOp>())
    return;
  if (!loop.getOps<IdleUnlessOp>().empty())
    return trimToMasks(loop);
  ExprContext context;
  IndexReader reader(context);
  SetVector<Expr> found;
  int64_t step = INT64_MAX;
  for (Value mask : findMasks(loop)) {
    auto count = mask ? findCount(loop, mask, reader, context) : std::nullopt;
    if (!count)
      return;
    found.insert(count->first);
    step = std::min(step, count->second);
  }
  OpBuilder builder(loop);
  auto counts = llvm::map_to_vector(found, [&](Expr count) {
    const Atom *loaded = count.asAtom();
    return loaded ? reader.getValue(*loaded)
                  : reader.write(builder, loop.getLoc(), count);
  });
  if (!counts.empty() && !findMeeting(loop, counts))
    loop.setUpperBound(TurnsOp::create(builder, loop.getLoc(), counts, step,
                                       loop.getUpperBound()));
}

namespace {
struct TrimLoopsPass : kir::impl::TrimLoopsPassBase<TrimLoopsPass> {
  void runOnOperation() override { getOperation().walk(trim); }
};
} // namespace
