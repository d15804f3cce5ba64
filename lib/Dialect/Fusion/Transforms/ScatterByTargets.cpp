//===- ScatterByTargets.cpp - Each element fetches its own updates --------===//
//
// An ordered scatter would take its updates one after another. But only those
// of one target need an order, so a table can tell each target which it has:
//
//   index    2 0 2 2 0        target   0    1  2
//   update   a b c d e        last     e    -  d       for an assignment
//                             all      b e  -  a c d   for a sum
//
// The second comes from a stable sort of the indices. Either way the result has
// the bits of the updates in sequence. A large scatter that needs no order is
// turned round too, where that saves passes over memory.
//
//===----------------------------------------------------------------------===//

#include "Dialect/Fusion/Formation/Formation.h"
#include "Dialect/Fusion/Scheduling/KernelSummary.h"
#include "Dialect/Fusion/Transforms/ScatterList.h"
#include "Dialect/Fusion/Transforms/Simplify.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::fusion;

using enum arith::CmpIPredicate;

/// A step of a serial scatter waits for memory. So many of them take as long as
/// the launches of a table, or of a sort.
static constexpr int64_t kTableSteps = 32, kSortSteps = 256;
/// In the time of a step, a pass gets through this many elements of a tensor.
static constexpr int64_t kElementsPerStep = 1 << 17;
/// An assignment that needs no order gains only by not writing twice.
static constexpr int64_t kMinUnorderedElements = 1 << 22, kMinShared = 16;
/// An item that lies beside others in a sector costs so many times its bytes.
static constexpr int64_t kSectorWaste = 8;
/// Comparing so many pairs of an item and a target is done in the launch that
/// would only have filled the table.
static constexpr int64_t kMaxPairs = 1 << 15;
/// An atomic sum of so many elements repays more launches.
static constexpr int64_t kMinAtomicElements = 1 << 21;
/// Atomics on so many elements stay in the cache.
static constexpr double kCachedElements = 6 << 20;
/// A sort takes as long as moving so many bytes: on chip, and otherwise, with
/// so many more for each item.
static constexpr double kOnChipBytes = 50e6, kSortBytes = 100e6,
                        kSortedItemBytes = 1800;
/// Where only the call tells the length of a row, it is sorted from some length
/// between these. A guess past the second is trusted.
static constexpr int64_t kLongRow = 1 << 11, kTrustedRow = 1 << 15;
static constexpr int64_t kMaxTerms = int64_t{1} << 56;

namespace {
class Inverter : ScatterList {
public:
  using ScatterList::ScatterList;

  /// Returns the result, or null if the scatter is better left as it is.
  Value run();

private:
  bool repaysOrder(int64_t steps);
  bool repaysCopy();
  bool canSort();
  bool isLargeAtomicSum();
  bool repaysSort(int64_t length);

  Value findLast();
  Value assign();
  Value addTransposed();
  Value addEitherWay(int64_t least);
  Value addInAnyOrder();
};
} // namespace

//===----------------------------------------------------------------------===//
// Choosing
//===----------------------------------------------------------------------===//

static bool isUpdatedInPlace(Value dest) {
  while (isa_and_present<ScatterOp, UpdateSliceOp>(dest.getDefiningOp()))
    dest = dest.getDefiningOp()->getOperand(1);
  return findResultInPlaceOn(dest).has_value();
}

/// In place, a serial scatter touches only its targets, and may have just one.
bool Inverter::repaysOrder(int64_t steps) {
  Expr serial = b.getSize(1);
  for (auto [axis, size] : llvm::enumerate(updates))
    if (!llvm::is_contained(op.getFollowed(), axis))
      serial = serial * size;
  if (!isUpdatedInPlace(op.getDest()))
    return estimate(serial) >= steps;
  return serial.getRange().lo >=
         steps + estimate(multiply(dest)) / kElementsPerStep;
}

bool Inverter::repaysCopy() {
  int64_t elements = estimate(multiply(dest)),
          least =
              kMinUnorderedElements / (areItemsInnermost() ? kSectorWaste : 1);
  return !isUpdatedInPlace(op.getDest()) &&
         !op.getDest().getDefiningOp<tensor::EmptyOp>() &&
         (elements >= least || !multiply(dest).asConstant()) &&
         estimate(multiply(row)) >= kMinShared &&
         4 * estimate(multiply(updates)) >= elements;
}

/// A list that is all serial, and past the limit of a sort, would never end
/// anyway. Each target has a slot as long as the list, which is never stored.
bool Inverter::canSort() {
  bool isAllSerial = tableAxes.size() == op.getIndices().size();
  Interval items = count.getRange();
  return (isAllSerial ? items.lo : items.hi) <= kMaxSorted &&
         multiply(dest).getRange().lo <=
             kMaxTerms / std::max<int64_t>(items.lo, 1);
}

/// In place, atomics may touch far less than a pass over the destination does.
bool Inverter::isLargeAtomicSum() {
  int64_t elements = estimate(multiply(updates));
  return op.getMode() == ScatterMode::Atomic &&
         op.getKind() == CombinerKind::Add &&
         isa<FloatType>(op.getType().getElementType()) &&
         !isUpdatedInPlace(op.getDest()) && elements >= kMinAtomicElements &&
         estimate(multiply(row)) >= kMinShared;
}

/// Compares a sort with what atomics would move beyond the updates and the
/// result, if rows had `length` elements.
bool Inverter::repaysSort(int64_t length) {
  bool isNarrow = getByteWidth(op.getType()) < 4;
  auto items = static_cast<double>(estimate(count)),
       width = static_cast<double>(length),
       twin = width * static_cast<double>(estimate(multiply(table)));
  // Narrow floats have ways of their own that take far fewer launches than the
  // sort of a long list, and its sums in pieces.
  if (isNarrow && count.getRange().lo > kFewItems && length < kTrustedRow)
    return false;
  // Outside the cache, an atomic reads and writes its f32.
  double perItem = width * (twin > kCachedElements ? 8 : isNarrow ? 4 : 1);
  if (!isBounded(count) && perItem < 2 * kSortedItemBytes)
    return false;
  double sort = items <= kShortList  ? 0
                : items <= kFewItems ? kOnChipBytes
                                     : kSortBytes + items * kSortedItemBytes;
  return items * perItem + (isNarrow ? 8 * twin : 0) >= sort;
}

/// Whether no view comes between `x` and the tensors that it is computed from,
/// as far as a few steps show.
static bool readsWholeRows(Value x, unsigned steps = 8) {
  Operation *op = x.getDefiningOp();
  if (isa_and_present<SliceOp, PadOp, GatherOp, PermuteOp, FlipOp>(op))
    return false;
  return !op || steps == 0 || !op->hasTrait<OpTrait::Elementwise>() ||
         llvm::all_of(op->getOperands(), [&](Value operand) {
           return readsWholeRows(operand, steps - 1);
         });
}

Value Inverter::addInAnyOrder() {
  if (areItemsInnermost()) {
    // Whole rows are looked up in shared memory, and short ones in the cache.
    if (count.getRange().hi <=
        (readsWholeRows(op.getUpdates()) ? kFewItems : kShortList))
      return sumRuns(*this, count);
    // Narrowing would saturate an infinity that no update touches.
    return estimate(multiply(updates)) >= estimate(multiply(dest)) &&
                   !isa<Float8E5M2Type>(op.getType().getElementType())
               ? addTransposed()
               : Value();
  }
  if (!canSort())
    return {};
  Expr length = multiply(row);
  bool isKnown = length.asConstant() || estimate(length) >= kTrustedRow;
  if ((isKnown || count.getRange().hi <= kFewItems) &&
      repaysSort(estimate(length)))
    return sumRuns(*this, count);
  if (isKnown || tableAxes.size() != 1 || tableAxes[0] != 0)
    return {};
  int64_t least = kLongRow;
  while (least < kTrustedRow && !repaysSort(least))
    least *= 2;
  return addEitherWay(least);
}

Value Inverter::run() {
  if (!mayCollide(op) || op.getType().getElementType().isUnsignedInteger() ||
      multiply(dest) == 0 || count == 0)
    return {};
  bool isOrdered = op.getMode() == ScatterMode::Ordered;
  if (!op.getCombiner())
    return (isOrdered && repaysOrder(kTableSteps)) || repaysCopy() ? assign()
                                                                   : Value();
  if (isLargeAtomicSum())
    return addInAnyOrder();
  // Sums of integers are atomic already.
  return isOrdered && op.getKind() == CombinerKind::Add && canSort() &&
                 repaysOrder(kSortSteps)
             ? sumRuns(*this, count)
             : Value();
}

//===----------------------------------------------------------------------===//
// Rewriting
//===----------------------------------------------------------------------===//

/// Returns a table of each target's last item, or -1.
Value Inverter::findLast() {
  Type number = b.getIntegerType(count.getRange().fitsInt32() ? 32 : 64);
  TypedAttr none = b.getIntegerAttr(number, -1);
  Expr size = multiply(table);
  // With no target, there would be no pair to raise the fault.
  if (size.getRange().lo < 1 ||
      count.getRange().hi > kMaxPairs / size.getRange().hi)
    return tabulate(CombinerKind::Max, b.iota({count}, 0, number),
                    b.fill(table, none));
  Shape pairs = {size, count};
  Value targets = findTargets(count, /*isChecked=*/true);
  Value isHit = b.compare(eq, b.broadcast(targets, pairs, {1}),
                          b.iota(pairs, 0, b.getI64Type()));
  Value items = b.select(isHit, b.iota(pairs, 1, number), b.fill(pairs, none));
  return b.store(b.reshape(b.reduce(CombinerKind::Max, items, 1), table));
}

Value Inverter::assign() {
  Value last = findLast();
  Value isHit = b.compare(sge, last, b.fillLike(last, 0));
  SmallVector<int64_t> followed = {kIndexed};
  followed.append(destRowAxes);
  auto fetch = [&](Value listed, Value numbers) {
    return b.gather(listed, b.broadcast(numbers, dest, tableAxes), followed);
  };
  Value kept = b.adopt(op.getDest());
  // Whole rows that are replaced need not be read.
  if (table.size() == 1 && tableAxes[0] + 1 < std::ssize(dest) &&
      isStored(op.getDest())) {
    Value own = b.iota(table, 0, b.getI64Type());
    kept = fetch(listDest(), b.select(isHit, b.fillLike(own, -1), own));
  }
  return b.select(b.broadcast(isHit, dest, tableAxes),
                  fetch(listUpdates(), last), kept);
}

/// Where items lie side by side, each atomic update would take a sector for one
/// element. So they go to a wide twin of the destination that has its rows
/// last.
Value Inverter::addTransposed() {
  Type element = op.getType().getElementType(),
       wide = op.getCombiner().getAccumulatorType(0, element);
  Value terms = b.convert<arith::ExtFOp>(listUpdates(), wide);
  // Rows of whole vectors allow atomics on vectors.
  TypedAttr zero = b.getFloatAttr(wide, -0.0);
  Shape twin = table;
  twin.append(row);
  if (!row.back().asConstant())
    twin.back() = row.back().ceilDiv(4) * 4;
  terms = b.pad(terms, std::ssize(row), twin.back(), zero);
  SmallVector<int64_t> followed(table.size(), kIndexed);
  llvm::append_range(followed, llvm::seq<int64_t>(1, std::ssize(row) + 1));
  Value sums = check(b.scatter(
      terms, b.fill(twin, zero),
      llvm::map_to_vector(getIndices(count),
                          [&](Value index) {
                            return b.broadcast(index, b.getShape(terms), {0});
                          }),
      followed, ScatterMode::Atomic, CombinerKind::Add));
  sums = unlist(b.take(sums, std::ssize(twin) - 1, row.back()));
  return b.convert<arith::TruncFOp>(
      b.apply<arith::AddFOp>(
          b.convert<arith::ExtFOp>(b.adopt(op.getDest()), wide), sums),
      element);
}

/// Sorts the list if rows turn out to have `least` elements, and otherwise
/// keeps the atomics. The table is the destination's first axis.
Value Inverter::addEitherWay(int64_t least) {
  Expr isShort = b.isAtMost(multiply(row), least - 1),
       isLong = b.isOver(multiply(row), least - 1),
       left = b.keepIf(count, isShort);
  auto scatter = [&](Value rows, Value into, Value places, ScatterMode mode,
                     std::optional<CombinerKind> kind) {
    return check(b.scatter(rows, into,
                           b.broadcast(places, b.getShape(rows), {0}),
                           followRow(), mode, kind));
  };
  auto put = [&](Value rows, Value into) {
    return scatter(rows, into, b.iota({b.getShape(rows)[0]}, 0, b.getI64Type()),
                   ScatterMode::Unique, {});
  };
  auto addLeft = [&](Value into) {
    return scatter(b.take(listUpdates(), 0, left), into, getIndices(left)[0],
                   ScatterMode::Atomic, CombinerKind::Add);
  };
  Value sums =
      put(b.take(sumRuns(*this, b.keepIf(count, isLong)), 0, table[0] * isLong),
          b.empty(dest, op.getType().getElementType()));
  Value old = b.take(listDest(), 0, table[0] * isShort);
  // A wide twin must have no rows unless it is needed.
  return getByteWidth(op.getType()) < 4 ? put(addLeft(old), sums)
                                        : addLeft(put(old, sums));
}

void fusion::scatterByTargets(func::FuncOp entry, SizeAnalysis &sizes) {
  for (auto op : llvm::to_vector(entry.getOps<ScatterOp>())) {
    if (Value result = Inverter(op, sizes).run()) {
      TensorBuilder(op, sizes).replace(op, result);
      op.erase();
    }
  }
}
