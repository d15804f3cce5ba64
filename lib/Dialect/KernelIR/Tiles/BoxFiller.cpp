//===- BoxFiller.cpp - Rings that TMA fills -------------------------------===//
//
// One thread starts the copies, and each slot has a signal that it is full.
// That thread is one of the block's, and a barrier tells it that a slot is
// free:
//
//   copy 0; copy 1
//   for t:  barrier; copy t + 2; await full t; read t
//
// Or it is a producer, and a second signal tells it, so no warp waits for
// another. Blocks of a cluster that need the same box each copy a part to all.
//
//   producer  for t:  await empty t; copy t
//   block     for t:  await full t; read t; release t
//
// The turns are counted through all loops around, so the copies for a block's
// next tile start before it has finished this one.
//
//===----------------------------------------------------------------------===//

#include "Dialect/KernelIR/Tiles/BoxFiller.h"

#include "Dialect/KernelIR/IR/Layout.h"
#include "Dialect/KernelIR/IR/Storage.h"
#include "Dialect/KernelIR/Tiles/Divergence.h"
#include "Dialect/KernelIR/Tiles/WarpgroupTurns.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::fusion;
using namespace mlir::fusion::kir;

/// A swizzle repeats after so many rows.
static constexpr int64_t kSwizzleRows = 8;

static int64_t countRows(Ring ring) {
  return cast<ShapedType>(ring.convert.getType())
      .getDimSize(ring.arrangement.getOrder().front());
}

/// A signal's phase follows from the turn only if each run of the loop takes as
/// many.
bool BoxFiller::findNest(bool mayBeNested) {
  Operation *op = loop;
  for (; isa<scf::ForOp>(op); op = op->getParentOp())
    nest.insert(nest.begin(), cast<scf::ForOp>(op));
  for (scf::ForOp level : nest) {
    counters.push_back(reader.read(level.getInductionVar(), nullptr));
    extents.push_back(reader.readSize(level.getUpperBound()));
    if (!counters.back().asAtom() ||
        (nest.size() > 1 &&
         (!mayBeNested || !isZeroInteger(level.getLowerBound()) ||
          !extents.back() || extents.back().getRange().lo < 1)))
      return false;
  }
  first = reader.read(loop.getLowerBound(), nullptr);
  now = counters[0];
  for (auto [counter, extent] : llvm::drop_begin(llvm::zip(counters, extents)))
    now = now * extent + counter;
  return isa<gpu::GPUFuncOp>(op);
}

bool BoxFiller::findBoxes(bool mayBeNested) {
  return findNest(mayBeNested) && llvm::all_of(rings, [&](Ring &ring) {
           std::optional<Box> box =
               findBox(ring.source.load, ring.arrangement, reader, context);
           boxes.push_back(box.value_or(Box()));
           return box.has_value();
         });
}

Expr BoxFiller::getEnd() {
  return nest.size() > 1 ? context.getProduct(extents)
                         : reader.read(loop.getUpperBound(), nullptr);
}

Expr BoxFiller::at(Expr expr, ArrayRef<Expr> digits) const {
  return expr.replace([&](const Atom &variable) {
    const Expr *found = llvm::find(counters, variable.expr);
    return found == counters.end() ? Expr() : digits[found - counters.begin()];
  });
}

Value BoxFiller::emitTurn() {
  auto builder =
      ImplicitLocOpBuilder::atBlockBegin(loop.getLoc(), loop.getBody());
  return nest.size() > 1 ? write(builder, now) : Value();
}

Value BoxFiller::initSignals(ImplicitLocOpBuilder &builder, int64_t arrivals) {
  Value signals = allocateShared(builder, loop.getLoc(), Scope::Block, stages,
                                 builder.getI64Type());
  OpBuilder once =
      scf::IfOp::create(builder, ElectOp::create(builder)).getThenBodyBuilder();
  InitSignalsOp::create(once, loop.getLoc(), signals, arrivals);
  return signals;
}

bool BoxFiller::isShared(const Ring &ring, const Box &box) const {
  return sharers > 1 && countRows(ring) % (kSwizzleRows * sharers) == 0 &&
         llvm::none_of(box.starts,
                       [&](Expr start) { return start.contains(rank); });
}

void BoxFiller::copyBoxes(ImplicitLocOpBuilder &builder, Expr turn,
                          ArrayRef<Expr> digits) {
  auto writeAll = [&](ArrayRef<Expr> exprs) {
    return llvm::map_to_vector(exprs,
                               [&](Expr e) { return write(builder, e); });
  };
  Value slot = write(builder, turn.mod(stages));
  int64_t bytes = 0;
  for (Ring &ring : rings)
    bytes += ring.buffer.getDefiningOp<AllocOp>().getBytes() / stages;
  ExpectBoxesOp::create(builder, full, slot, bytes);
  for (auto [ring, box] : llvm::zip(rings, boxes)) {
    builder.setLoc(ring.convert.getLoc());
    int64_t size = ring.arrangement.getSize(),
            panel = ring.arrangement.getPanel(), rows = countRows(ring),
            blocks = isShared(ring, box) ? sharers : 1;
    Expr row = blocks > 1 ? rank * (rows / blocks) : context.getConstant(0);
    SmallVector<int64_t> sides = {panel, rows / blocks};
    sides.resize(box.sizes.size(), 1);
    auto sizes = writeAll(box.sizes), strides = writeAll(box.strides);
    for (int64_t column = 0; column * rows < size; column += panel) {
      auto starts = llvm::map_to_vector(
          box.starts, [&](Expr start) { return at(start, digits); });
      starts[0] = starts[0] + column;
      starts[1] = starts[1] + row;
      auto corner = writeAll(starts);
      CopyBoxOp::create(
          builder, ring.source.load.getBuffer(), sizes, strides, sides, corner,
          ring.buffer,
          write(builder, turn.mod(stages) * size + column * rows + row * panel),
          full, slot, blocks);
    }
  }
}

/// Waits for the slot of `turn`, in the phase of the turn that is `ahead`.
void BoxFiller::await(ImplicitLocOpBuilder &builder, Value signals, Expr turn,
                      int64_t ahead) {
  Value slot = write(builder, turn.mod(stages));
  // This is plainly not negative, and so is cheaper to divide.
  Expr passed = turn + ahead + 2 * stages - first.mod(2 * stages);
  AwaitSignalOp::create(builder, signals, slot,
                        write(builder, passed.floorDiv(stages).mod(2)));
}

//===----------------------------------------------------------------------===//
// By a thread of the block
//===----------------------------------------------------------------------===//

void BoxFiller::copyIfDue(ImplicitLocOpBuilder &builder, Expr turn) {
  OpBuilder::InsertionGuard restore(builder);
  Value number = write(builder, turn);
  Value isDue = arith::CmpIOp::create(builder, arith::CmpIPredicate::slt,
                                      number, write(builder, getEnd()));
  isDue = arith::AndIOp::create(builder, isDue, ElectOp::create(builder));
  builder.setInsertionPointToStart(
      scf::IfOp::create(builder, isDue).thenBlock());
  SmallVector<Expr> digits = {turn};
  if (nest.size() > 1)
    digits = context.delinearize(turn, extents);
  copyBoxes(builder, turn, digits);
}

void BoxFiller::fillInTurn() {
  int64_t lead = stages - 1 - lag;
  ImplicitLocOpBuilder builder(loop.getLoc(), nest.front());
  full = initSignals(builder, 1);
  for (int64_t turn = 0; turn < lead; ++turn)
    copyIfDue(builder, first + turn);
  // The first turn's barrier also tells the other threads of the signals.
  builder.setInsertionPointToStart(loop.getBody());
  BarrierOp::create(builder, Scope::Block);
  copyIfDue(builder, now + lead);
  await(builder, full, now);
  builder.setInsertionPointAfter(nest.front());
  BarrierOp::create(builder, Scope::Block);
}

//===----------------------------------------------------------------------===//
// By a producer
//===----------------------------------------------------------------------===//

/// With a lag, the first turn releases the slot before its own.
void BoxFiller::release(ImplicitLocOpBuilder &builder, Expr turn) {
  ReleaseOp::create(builder, empty,
                    write(builder, (turn + stages - lag).mod(stages)), sharers);
}

/// Blocks can fill rings together only if they take the same turns.
void BoxFiller::findSharers(int64_t clusterSize) {
  auto blocks = nest.front()->getBlock()->getOps<BlockOp>();
  if (blocks.empty() || (*blocks.begin()).getDigits().empty() ||
      !isConstantIntValue((*blocks.begin()).getExtents().back(), clusterSize) ||
      variesOverCluster({loop.getLowerBound(), loop.getUpperBound()}))
    return;
  sharers = clusterSize;
  rank = reader.read((*blocks.begin()).getDigits().back(), nullptr);
  if (llvm::none_of(llvm::zip(rings, boxes), [&](auto both) {
        return isShared(std::get<0>(both), std::get<1>(both));
      }))
    sharers = 1;
}

void BoxFiller::emitProducer(ImplicitLocOpBuilder &builder) {
  OpBuilder::InsertionGuard restore(builder);
  auto producer = ProducerOp::create(builder, sharers > 1);
  Block *body = builder.createBlock(&producer.getRegion());
  SmallVector<Expr> digits;
  for (scf::ForOp level : nest) {
    auto copy = scf::ForOp::create(builder, level.getLowerBound(),
                                   level.getUpperBound(), level.getStep());
    digits.push_back(reader.read(copy.getInductionVar(), nullptr));
    builder.setInsertionPointToStart(copy.getBody());
  }
  // A new signal passes a wait for the phase before its first.
  Expr turn = at(now, digits);
  await(builder, empty, turn, stages + lag);
  copyBoxes(builder, turn, digits);
  // The block must last until its peers' last releases have come.
  builder.setInsertionPointToEnd(body);
  for (int64_t later = 0; sharers > 1 && later < stages - lag; ++later)
    await(builder, empty, getEnd() + later, stages + lag);
}

/// Starts the producer as early as its arithmetic can be, so that the first
/// boxes travel while the block loads what else it needs.
static void hoist(ProducerOp producer, Operation *setup) {
  Block *body = producer->getBlock();
  Operation *top = &*llvm::find_if_not(*body, llvm::IsaPred<AllocOp>);
  SetVector<Value> inputs;
  getUsedValuesDefinedAbove(producer.getRegion(), inputs);
  inputs.remove_if(
      [](Value input) { return isa<MemRefType>(input.getType()); });
  IRRewriter rewriter(producer);
  if (!top->isBeforeInBlock(setup))
    return;
  Operation *mark =
      arith::ConstantIndexOp::create(rewriter, producer.getLoc(), 0);
  mark->moveBefore(top);
  if (succeeded(moveValueDefinitions(rewriter, inputs.getArrayRef(), mark)))
    body->getOperations().splice(mark->getIterator(), body->getOperations(),
                                 setup->getIterator(),
                                 std::next(producer->getIterator()));
  mark->erase();
}

void BoxFiller::fillByProducer(int64_t clusterSize) {
  findSharers(clusterSize);
  ImplicitLocOpBuilder builder(loop.getLoc(), nest.front());
  full = initSignals(builder, 1);
  empty = initSignals(builder, sharers * getNumThreads(loop) / 32);
  emitProducer(builder);
  hoist(cast<ProducerOp>(nest.front()->getPrevNode()), full.getDefiningOp());
  builder.setInsertionPointToStart(loop.getBody());
  await(builder, full, now);
  builder.setInsertionPoint(loop.getBody()->getTerminator());
  release(builder, now);
  builder.setInsertionPointAfter(nest.front());
  exit = BarrierOp::create(builder, Scope::Block);
}

void BoxFiller::finishProducer(scf::ForOp current) {
  // What the block has stored so far would otherwise need one in each turn.
  ImplicitLocOpBuilder builder(current.getLoc(),
                               nest.size() > 1 ? nest.front() : current);
  BarrierOp::create(builder, Scope::Block);
  auto own = nest.size() > 1 ? std::nullopt : emitWarpgroupTurns(current);
  if (!own)
    return;
  auto passOn = [&](Value from, Value to) {
    auto idle = scf::ForOp::create(builder, from, to, current.getStep());
    builder.setInsertionPointToStart(idle.getBody());
    Expr turn = reader.read(idle.getInductionVar(), nullptr);
    await(builder, full, turn);
    release(builder, turn);
  };
  Value end = current.getUpperBound();
  // A delayed dot follows the last turn of its own warpgroup.
  for (Operation *op = current->getNextNode(); op != exit;
       op = op->getNextNode())
    op->replaceUsesOfWith(end, own->second);
  passOn(current.getLowerBound(), own->first);
  builder.setInsertionPoint(exit);
  passOn(own->second, end);
  current.setLowerBound(own->first);
  current.setUpperBound(own->second);
}
