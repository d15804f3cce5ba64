//===- RunSums.cpp - Each target sums its run of the sorted updates -------===//
//
// A stable sort of the indices gives each target a run of items:
//
//   index    2 0 2 2 0        order     1 4 0 2 3
//   item     0 1 2 3 4        offsets   0 2 2 5
//
// One thread adds a run in order. Where any order will do, long runs are done
// beforehand, in pieces, so that skewed indices leave no thread much to do.
//
//===----------------------------------------------------------------------===//

#include "Dialect/Fusion/IR/Origin.h"
#include "Dialect/Fusion/Scheduling/KernelSummary.h"
#include "Dialect/Fusion/Transforms/ScatterList.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"

using namespace mlir;
using namespace mlir::fusion;

using enum arith::CmpIPredicate;

/// A sort merges the tiles of up to so many items, in two launches.
static constexpr int64_t kMergedItems = 1 << 16;
/// Comparing so many pairs takes no longer than counting by atomics.
static constexpr int64_t kMaxPairs = 1 << 21;
/// A comparison costs at most this share of moving an element. A row of unknown
/// length is trusted to repay so many for each item or target.
static constexpr int64_t kPairsPerElement = 8, kGuessedPairs = 512;
/// A run is long past so many items. While a thread adds one, the GPU gets
/// through so many elements, so a large scatter can allow more.
static constexpr int64_t kLongRun = 64, kElementsPerItem = 1 << 19;
/// Rows this long keep the GPU busy even if all have one target.
static constexpr int64_t kWideRow = 1 << 15;

namespace {
class RunSummer {
public:
  RunSummer(ScatterList &list, Expr count)
      : list(list), b(list.b), count(count), size(list.multiply(list.table)),
        element(list.op.getType().getElementType()),
        wide(list.op.getCombiner().getAccumulatorType(0, element)),
        isOrdered(list.op.getMode() == ScatterMode::Ordered) {}

  Value run();

private:
  /// A long run has the slot of the first multiple of the cut after its start.
  struct Run {
    Value start, end, isLong, slot;
  };
  /// At each cut, the run of the item before it. The cut `isWithin` that run if
  /// it is long and goes on.
  struct Cuts {
    Value slot, place, target, isWithin, isFirst;
    Run run;
  };

  Value look(Value table, Value places) {
    return b.gather(table, places, {ScatterList::kIndexed});
  }
  Value takeWide(Value listed, Value numbers) {
    return b.convert<arith::ExtFOp>(list.takeRows(listed, numbers), wide);
  }
  void limitItems();
  Value findKeys(Expr items, unsigned leastBits, bool isChecked);
  Value findOffsets();
  Value findOrder();
  Value addOldValues(Value terms);
  Value sum(Value terms, Value starts, Value lengths, Expr most, bool isSerial);
  Value sumEach(Value terms, Value lengths);
  Run findRuns(Value targets, int64_t cut);
  Cuts findCuts(Expr number, int64_t cut);
  Value sumPieces(Value terms, Expr numSlots, int64_t cut);
  Value sumLongRuns(Value terms, Expr numSlots, int64_t cut);
  Expr countSlots(int64_t cut);
  Value sumInAnyOrder(Value terms);

  ScatterList &list;
  TensorBuilder &b;
  /// How many items and targets there are.
  Expr count, size;
  Type element, wide;
  bool isOrdered;
  Value offsets, order;
};
} // namespace

//===----------------------------------------------------------------------===//
// Sorting
//===----------------------------------------------------------------------===//

void RunSummer::limitItems() {
  if (count.getRange().hi <= kMaxSorted)
    return;
  Value found = b.sizes.materialize(count),
        most = b.sizes.materialize(b.getSize(kMaxSorted));
  OpBuilder top = b.sizes.getBuilderAfterSizes();
  Location loc = list.op.getLoc();
  cf::AssertOp::create(top, loc,
                       arith::CmpIOp::create(top, loc, sle, found, most),
                       describeOp(list.op));
}

/// Returns the targets of the first `items`, in the narrowest type that will
/// do. As an unsigned number, one that is out of range is the greatest.
Value RunSummer::findKeys(Expr items, unsigned leastBits, bool isChecked) {
  unsigned bits = leastBits;
  while (bits < 64 && size.getRange().hi >= (int64_t{1} << bits) - 1)
    bits *= 2;
  return b.resizeElements(list.findTargets(items, isChecked), bits);
}

/// Returns how many items come before each target, and before the end. Few are
/// compared with every target, and many are counted by atomics.
Value RunSummer::findOffsets() {
  Expr row = list.multiply(list.row);
  int64_t targets = std::max<int64_t>(size.getRange().hi, 1),
          cheap = row.asConstant() ? row.getConstant() / kPairsPerElement
                                   : kGuessedPairs,
          most = targets <= cheap ? kMaxElements
                                  : std::max(kMaxPairs / targets, cheap);
  auto [few, many] = b.divide(count, most);
  Value before = b.fill({size + 1}, b.getI32IntegerAttr(0));
  if (few != 0) {
    Shape pairs = {size + 1, few};
    Value keys = findKeys(few, 32, /*isChecked=*/true);
    Value isBefore = b.compare(ult, b.broadcast(keys, pairs, {1}),
                               b.iota(pairs, 0, getElementTypeOrSelf(keys)));
    before = b.reduce(CombinerKind::Add, b.resizeElements(isBefore, 32), 1);
  }
  if (many != 0) {
    Shape table = list.table;
    table[0] = table[0] * min(many, b.getSize(1));
    Value counts =
        list.tabulate(CombinerKind::Add, b.fill({many}, b.getI32IntegerAttr(1)),
                      b.fill(table, b.getI32IntegerAttr(0)));
    Expr counted = list.multiply(table);
    counts = b.pad(b.reshape(counts, {counted}), 0,
                   counted + min(many, b.getSize(1)), b.getI32IntegerAttr(0),
                   /*before=*/1);
    Value running = b.scan(CombinerKind::Add, counts, 0);
    before = b.apply<arith::AddIOp>(
        before, b.pad(running, 0, size + 1, b.getI32IntegerAttr(0)));
  }
  return b.store(before);
}

/// Returns the items by rising target. A sort that knows a bound on its list is
/// far faster than one that does not.
Value RunSummer::findOrder() {
  Type i32 = b.getI32Type();
  auto sort = [&](Expr items) {
    Value keys = findKeys(items, 8, /*isChecked=*/false);
    auto op = SortOp::create(b, keys.getType(), b.getType({items}, i32), keys,
                             0, /*descending=*/false, /*is_unsigned=*/true);
    b.define(op.getValues(), {items});
    return b.define(op.getIndices(), {items});
  };
  auto [few, more] = b.divide(count, ScatterList::kFewItems);
  auto [some, many] = b.divide(more, kMergedItems);
  auto lengths = llvm::filter_to_vector(std::array{few, some, many},
                                        [](Expr items) { return items != 0; });
  if (lengths.size() == 1)
    return sort(count);
  Value sorted = b.empty({count}, i32);
  for (Expr items : lengths)
    sorted = b.scatter(sort(items), sorted, b.iota({items}, 0, i32),
                       {ScatterList::kIndexed}, ScatterMode::Unique);
  return sorted;
}

//===----------------------------------------------------------------------===//
// Summing
//===----------------------------------------------------------------------===//

/// Adds each target's old value to its first term.
Value RunSummer::addOldValues(Value terms) {
  Value targets = look(list.findTargets(count, /*isChecked=*/false), order);
  Value before = b.take(
      b.pad(targets, 0, count + 1, b.getI64IntegerAttr(-1), 1), 0, count);
  Value isFirst = b.compare(ne, targets, before);
  Value old = takeWide(list.listDest(),
                       b.select(isFirst, targets, b.fillLike(targets, -1)));
  return b.select(b.broadcast(isFirst, b.getShape(terms), {0}),
                  b.apply<arith::AddFOp>(old, terms), terms);
}

/// Sums runs of at most `most` terms. It starts from -0, which changes no term.
Value RunSummer::sum(Value terms, Value starts, Value lengths, Expr most,
                     bool isSerial) {
  TypedAttr zero = b.getFloatAttr(wide, -0.0);
  Shape sums = list.getRows(b.getShape(starts)[0] - 1), slots = sums;
  slots.insert(slots.begin() + 1, most);
  Value padded =
      b.define(RaggedToPaddedOp::create(b, b.getType(slots, wide), terms,
                                        arith::ConstantOp::create(b, zero),
                                        starts, lengths, b.getDynamic(most)),
               slots);
  auto sum = ReduceOp::create(b, b.getType(sums, wide), CombinerKindAttr(),
                              padded, int64_t{1},
                              /*ordered=*/isSerial, b.getArrayAttr(zero));
  OpBuilder::InsertionGuard restore(b);
  Block *body =
      b.createBlock(&sum.getBody(), {}, {wide, wide}, {b.getLoc(), b.getLoc()});
  YieldOp::create(b, Value(arith::AddFOp::create(b, body->getArgument(0),
                                                 body->getArgument(1))));
  return b.define(sum.getResult(0), sums);
}

/// Sums each target's run. Most are short, so a thread takes all of one, unless
/// its items lie side by side.
Value RunSummer::sumEach(Value terms, Value lengths) {
  return sum(terms, offsets, lengths, count,
             /*isSerial=*/isOrdered || !list.areItemsInnermost());
}

/// A target that is out of range has no long run.
RunSummer::Run RunSummer::findRuns(Value targets, int64_t cut) {
  Value start = look(offsets, targets),
        end = look(offsets, b.apply<arith::AddIOp>(targets, 1));
  return {start, end, b.compare(sgt, end, b.apply<arith::AddIOp>(start, cut)),
          b.apply<arith::DivUIOp>(start, cut)};
}

/// Returns what lies across each of the first `number` multiples of `cut`.
RunSummer::Cuts RunSummer::findCuts(Expr number, int64_t cut) {
  Cuts cuts;
  cuts.slot = b.iota({number}, 0, b.getI32Type());
  cuts.place =
      b.apply<arith::MulIOp>(b.apply<arith::AddIOp>(cuts.slot, 1), cut);
  cuts.target = look(list.findTargets(count, /*isChecked=*/false),
                     look(order, b.apply<arith::SubIOp>(cuts.place, 1)));
  cuts.run = findRuns(cuts.target, cut);
  cuts.isWithin = b.apply<arith::AndIOp>(
      cuts.run.isLong, b.compare(slt, cuts.place, cuts.run.end));
  cuts.isFirst = b.apply<arith::AndIOp>(
      cuts.isWithin, b.compare(eq, cuts.run.slot, cuts.slot));
  return cuts;
}

/// A long run has a piece from each cut within it, and the first reaches back
/// to its start:
///
///   target   0 1 1 | 1 1 1 | 1 2 2 | 3
///   piece    - 0 0 | 0 0 0 | 1 - - | -
Value RunSummer::sumPieces(Value terms, Expr numSlots, int64_t cut) {
  Cuts cuts = findCuts(numSlots + 1, cut);
  Value start = b.select(cuts.isFirst, cuts.run.start, cuts.place);
  Value end = b.apply<arith::MinSIOp>(cuts.run.end,
                                      b.apply<arith::AddIOp>(cuts.place, cut));
  Value lengths =
      b.apply<arith::SubIOp>(b.select(cuts.isWithin, end, start), start);
  // The last start is past the list.
  return sum(b.pad(terms, 0, count + cut, b.getZeroAttr(wide)), start,
             b.take(lengths, 0, numSlots), b.getSize(2 * cut),
             /*isSerial=*/false);
}

/// Returns a row for each slot, with the result of the long run that has it.
Value RunSummer::sumLongRuns(Value terms, Expr numSlots, int64_t cut) {
  Value pieces = b.store(sumPieces(terms, numSlots, cut));
  // Cuts that two kernels shared would be stored, by a launch of their own.
  Cuts cuts = findCuts(numSlots + 1, cut);
  // The first slot of a run takes all its pieces, and the others take none.
  Value after =
      b.apply<arith::DivUIOp>(b.apply<arith::SubIOp>(cuts.run.end, 1), cut);
  Value isLater = b.apply<arith::XOrIOp>(cuts.isWithin, cuts.isFirst);
  Value sums = sum(pieces, b.select(isLater, after, cuts.slot), {}, numSlots,
                   /*isSerial=*/false);
  cuts = findCuts(numSlots, cut);
  Value old = takeWide(list.listDest(), b.select(cuts.isFirst, cuts.target,
                                                 b.fillLike(cuts.target, -1)));
  return b.store(
      b.convert<arith::TruncFOp>(b.apply<arith::AddFOp>(old, sums), element));
}

/// There are none where even the longest run would take little time.
Expr RunSummer::countSlots(int64_t cut) {
  Expr row = list.multiply(list.row),
       items =
           b.divide(count, std::max(3 * cut, ScatterList::kShortList)).second,
       cuts = max(items - 1, b.getSize(0)).floorDiv(cut);
  // A block has few of such rows, however many there are.
  if (list.areItemsInnermost())
    return cuts;
  // A guess at the row will do if the list is not long.
  if (count.getRange().hi <= ScatterList::kFewItems &&
      estimate(row) >= kWideRow)
    return b.getSize(0);
  return cuts * b.isAtMost(row, kWideRow - 1);
}

Value RunSummer::sumInAnyOrder(Value terms) {
  auto addToDest = [&](Value sums) {
    Value old = b.convert<arith::ExtFOp>(b.adopt(list.op.getDest()), wide);
    return b.convert<arith::TruncFOp>(
        b.apply<arith::AddFOp>(old, list.unlist(sums)), element);
  };
  // Where items lie side by side, long runs cost a second pass over the rows.
  int64_t elements = list.multiply(list.updates).getRange().lo,
          cut = std::clamp(list.areItemsInnermost()
                               ? 3 * estimate(count) / estimate(size)
                               : elements / kElementsPerItem,
                           kLongRun, kMaxSorted / 4);
  Expr numSlots = countSlots(cut);
  if (numSlots == 0)
    return addToDest(sumEach(terms, {}));
  Run run = findRuns(b.iota({size}, 0, b.getI64Type()), cut);
  Value isLong =
      b.pad(b.take(run.isLong, 0, size * min(numSlots, b.getSize(1))), 0, size,
            b.getBoolAttr(false));
  Value lengths =
      b.apply<arith::SubIOp>(b.select(isLong, run.start, run.end), run.start);
  Value done =
      list.takeRows(sumLongRuns(terms, numSlots, cut),
                    b.select(isLong, run.slot, b.fillLike(run.slot, -1)));
  return b.select(list.spread(isLong), list.unlist(done),
                  addToDest(sumEach(terms, lengths)));
}

Value RunSummer::run() {
  limitItems();
  offsets = findOffsets();
  order = findOrder();
  Value terms = takeWide(list.listUpdates(), order);
  Value sums = isOrdered
                   ? b.convert<arith::TruncFOp>(
                         list.unlist(sumEach(addOldValues(terms), {})), element)
                   : sumInAnyOrder(terms);
  // Narrowing would saturate an infinity that no update touches.
  if (!isOrdered && !isa<Float8E5M2Type>(element))
    return sums;
  Run run = findRuns(b.iota({size}, 0, b.getI64Type()), 1);
  return b.select(list.spread(b.compare(ne, run.start, run.end)), sums,
                  b.adopt(list.op.getDest()));
}

Value fusion::sumRuns(ScatterList &list, Expr count) {
  return RunSummer(list, count).run();
}
