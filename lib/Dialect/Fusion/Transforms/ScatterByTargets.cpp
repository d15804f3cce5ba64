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
// the bits of the updates in sequence.
//
//===----------------------------------------------------------------------===//

#include "Dialect/Fusion/Formation/Formation.h"
#include "Dialect/Fusion/Formation/Varying.h"
#include "Dialect/Fusion/Scheduling/KernelSummary.h"
#include "Dialect/Fusion/Transforms/Simplify.h"
#include "Dialect/Fusion/Transforms/TensorBuilder.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::fusion;

using enum arith::CmpIPredicate;
using Values = TensorBuilder::Values;

/// A step of a serial scatter waits for memory. So many of them take as long as
/// the launches of a table, or of a sort.
static constexpr int64_t kTableSteps = 32, kSortSteps = 256;
/// In the time of a step, a pass gets through this many elements of a tensor.
static constexpr int64_t kElementsPerStep = 1 << 17;
/// An assignment that needs no order gains only by not writing twice.
static constexpr int64_t kMinUnorderedElements = 1 << 22, kMinShared = 16;
/// An item that lies beside others in a sector costs so many times its bytes.
static constexpr int64_t kSectorWaste = 8;
/// An atomic sum of so many elements repays more launches. Rows this long fill
/// the GPU even if all have one target.
static constexpr int64_t kMinAtomicElements = 1 << 21, kLongRow = 1 << 15;
/// Comparing so many pairs of an item and a target takes no longer than a
/// launch.
static constexpr int64_t kMaxPairs = 1 << 23;
static constexpr int64_t kMaxTerms = int64_t{1} << 56;
static constexpr int64_t kIndexed = ShapedType::kDynamic;

namespace {
/// The row is the axes that updates and their targets have in common, and along
/// which no index varies. Without them, the updates are a list of items and the
/// destination is a table.
class Inverter {
public:
  Inverter(ScatterOp op, SizeAnalysis &sizes);

  /// Returns the result, or null if the scatter is better left as it is.
  Value run();

private:
  Expr multiply(ArrayRef<Expr> shape) {
    return b.sizes.getContext().getProduct(shape);
  }
  bool areItemsInnermost() {
    return llvm::is_contained(itemAxes, std::ssize(updates) - 1);
  }
  bool repaysOrder(int64_t steps);
  bool repaysCopy();
  bool canSort();
  bool isLargeAtomicSum();

  Value listRows(Value x, ArrayRef<int64_t> first, ArrayRef<int64_t> rest);
  Value listIndex(Value index);
  void listIndices();
  Value tabulate(CombinerKind kind, Value values, int64_t start);
  Value takeRows(Value listed, Value numbers);
  Value assign();

  void limitItems();
  Values sortTargets();
  Value findTargets(bool isChecked);
  Value findOffsets();
  Value sumInOrder(Value terms, Value offsets);
  Value add();
  Value addTransposed();

  ScatterOp op;
  TensorBuilder b;
  Shape updates, dest, table, row;
  /// Axes of the updates, and of the destination.
  SmallVector<int64_t> itemAxes, rowAxes, tableAxes, destRowAxes;
  /// How many items there are: none, if rows are empty.
  Expr count;
  /// For each axis of the table, each item's place along it.
  SmallVector<Value> indices;
};
} // namespace

static Shape pick(ArrayRef<Expr> shape, ArrayRef<int64_t> axes) {
  return llvm::map_to_vector<4>(axes, [&](int64_t a) { return shape[a]; });
}

static Shape prepend(Expr size, Shape shape) {
  shape.insert(shape.begin(), size);
  return shape;
}

static SmallVector<int64_t> join(ArrayRef<int64_t> a, ArrayRef<int64_t> b) {
  return llvm::to_vector(llvm::concat<const int64_t>(a, b));
}

Inverter::Inverter(ScatterOp op, SizeAnalysis &sizes)
    : op(op), b(op, sizes), updates(sizes.getShape(op.getUpdates())),
      dest(sizes.getShape(op)) {
  BitSet varying = 0;
  for (Value index : op.getIndices())
    varying |= findVaryingAxes(index);
  for (auto [axis, followed] : llvm::enumerate(op.getFollowed())) {
    bool isRow = followed != kIndexed && !(varying & bit(followed)) &&
                 dest[axis] == updates[followed];
    (isRow ? destRowAxes : tableAxes).push_back(static_cast<int64_t>(axis));
    if (isRow)
      rowAxes.push_back(followed);
  }
  for (int64_t axis : llvm::seq(std::ssize(updates)))
    if (!llvm::is_contained(rowAxes, axis))
      itemAxes.push_back(axis);
  table = pick(dest, tableAxes);
  row = pick(dest, destRowAxes);
  count = multiply(pick(updates, itemAxes));
  for (Expr size : row)
    count = count * min(size, b.getSize(1));
}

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

Value Inverter::run() {
  if (!mayCollide(op) || op.getType().getElementType().isUnsignedInteger() ||
      multiply(dest) == 0 || count == 0)
    return {};
  bool isOrdered = op.getMode() == ScatterMode::Ordered;
  if (!op.getCombiner())
    return (isOrdered && repaysOrder(kTableSteps)) || repaysCopy() ? assign()
                                                                   : Value();
  if (isLargeAtomicSum()) {
    if (areItemsInnermost())
      // Narrowing would saturate an infinity that no update touches.
      return estimate(multiply(updates)) >= estimate(multiply(dest)) &&
                     !isa<Float8E5M2Type>(op.getType().getElementType())
                 ? addTransposed()
                 : Value();
    return estimate(multiply(row)) >= kLongRow && canSort() ? add() : Value();
  }
  // Sums of integers are atomic already.
  return isOrdered && op.getKind() == CombinerKind::Add && canSort() &&
                 repaysOrder(kSortSteps)
             ? add()
             : Value();
}

//===----------------------------------------------------------------------===//
// Lists and tables
//===----------------------------------------------------------------------===//

/// Returns `x` with the axes `first` as one, before those of the row.
Value Inverter::listRows(Value x, ArrayRef<int64_t> first,
                         ArrayRef<int64_t> rest) {
  return b.reshape(b.permute(b.adopt(x), join(first, rest)),
                   prepend(multiply(pick(b.getShape(x), first)), row));
}

Value Inverter::listIndex(Value index) {
  for (int64_t axis : rowAxes)
    index = b.take(index, axis, min(updates[axis], b.getSize(1)));
  index = b.reshape(index, {count});
  return getElementTypeOrSelf(index).isIndex()
             ? b.convert<arith::IndexCastOp>(index, b.getI64Type())
             : b.convert<arith::ExtSIOp>(index, b.getI64Type());
}

void Inverter::listIndices() {
  auto next = op.getIndices().begin();
  for (int64_t axis : tableAxes) {
    int64_t followed = op.getFollowed()[axis];
    indices.push_back(listIndex(
        followed == kIndexed ? b.adopt(*next++)
                             : b.iota(updates, followed, b.getI64Type())));
  }
}

/// This raises the scatter's fault for an index that is out of range.
Value Inverter::tabulate(CombinerKind kind, Value values, int64_t start) {
  Value empty =
      b.fill(table, b.getIntegerAttr(getElementTypeOrSelf(values), start));
  Value filled = b.scatter(values, empty, indices,
                           SmallVector<int64_t>(table.size(), kIndexed),
                           ScatterMode::Atomic, kind);
  filled.getDefiningOp()->setDiscardableAttrs(
      op->getDiscardableAttrDictionary());
  return filled;
}

/// Returns the rows of `listed` that have the given numbers.
Value Inverter::takeRows(Value listed, Value numbers) {
  auto followed = llvm::to_vector(llvm::seq(std::ssize(row) + 1));
  followed[0] = kIndexed;
  return b.gather(listed, b.broadcast(numbers, prepend(count, row), {0}),
                  followed);
}

Value Inverter::assign() {
  listIndices();
  Type number = b.getIntegerType(count.getRange().fitsInt32() ? 32 : 64);
  Value last = tabulate(CombinerKind::Max, b.iota({count}, 0, number), -1);
  Value isHit = b.compare(sge, last, b.fillLike(last, 0));
  auto fetch = [&](Value listed, Value numbers) {
    return b.gather(listed, b.broadcast(numbers, dest, tableAxes),
                    join({kIndexed}, destRowAxes));
  };
  Value kept = b.adopt(op.getDest());
  // Whole rows that are replaced need not be read.
  if (table.size() == 1 && tableAxes[0] + 1 < std::ssize(dest) &&
      isStored(op.getDest())) {
    Value own = b.iota(table, 0, b.getI64Type());
    kept = fetch(listRows(op.getDest(), tableAxes, destRowAxes),
                 b.select(isHit, b.fillLike(own, -1), own));
  }
  return b.select(b.broadcast(isHit, dest, tableAxes),
                  fetch(listRows(op.getUpdates(), itemAxes, rowAxes), last),
                  kept);
}

//===----------------------------------------------------------------------===//
// Sums
//===----------------------------------------------------------------------===//

void Inverter::limitItems() {
  if (count.getRange().hi <= kMaxSorted)
    return;
  Value found = b.sizes.materialize(count),
        most = b.sizes.materialize(b.getSize(kMaxSorted));
  OpBuilder top = b.sizes.getBuilderAfterSizes();
  cf::AssertOp::create(
      top, op.getLoc(),
      arith::CmpIOp::create(top, op.getLoc(), sle, found, most),
      describeOp(op));
}

/// Returns each item's place in the flat table, or -1 if it is out of range.
/// `isChecked` raises the scatter's fault for that.
Value Inverter::findTargets(bool isChecked) {
  Value places = b.reshape(b.iota({multiply(table)}, 0, b.getI64Type()), table);
  Value found = b.gather(b.apply<arith::AddIOp>(places, 1), indices,
                         SmallVector<int64_t>(table.size(), kIndexed));
  if (isChecked)
    found.getDefiningOp()->setDiscardableAttrs(
        op->getDiscardableAttrDictionary());
  return b.apply<arith::SubIOp>(found, 1);
}

/// Returns how many items come before each target, and before the end.
Value Inverter::findOffsets() {
  Expr size = multiply(table);
  // Pairs are also cheap if they are far fewer than the elements to move.
  if (int64_t items = std::max<int64_t>(count.getRange().hi, 1);
      size.getRange().hi <= kMaxPairs / items ||
      std::min(items, size.getRange().hi) <= multiply(row).getRange().lo / 8) {
    Shape pairs = {size + 1, count};
    Value isBefore =
        b.compare(ult, b.broadcast(findTargets(/*isChecked=*/true), pairs, {1}),
                  b.iota(pairs, 0, b.getI64Type()));
    return b.reduce(CombinerKind::Add, b.resizeElements(isBefore, 32), 1);
  }
  Value counts =
      tabulate(CombinerKind::Add, b.fill({count}, b.getI32IntegerAttr(1)), 0);
  return b.scan(CombinerKind::Add,
                b.pad(b.reshape(counts, {size}), 0, size + 1,
                      b.getI32IntegerAttr(0), /*before=*/1),
                0);
}

/// Returns the items' targets in rising order, and the items. A target that is
/// out of range comes last.
Values Inverter::sortTargets() {
  Expr size = multiply(table);
  Value targets = findTargets(/*isChecked=*/false);
  unsigned bits = 8;
  while (bits < 64 && size.getRange().hi >= (int64_t{1} << bits) - 1)
    bits *= 2;
  targets = b.resizeElements(targets, bits);
  auto sort = SortOp::create(b, targets.getType(),
                             b.getType({count}, b.getI32Type()), targets, 0,
                             /*descending=*/false, /*is_unsigned=*/true);
  return {b.resizeElements(b.define(sort.getValues(), {count}), 64),
          b.define(sort.getIndices(), {count})};
}

/// Sums, for each target, its run of `terms`. It starts from -0, which changes
/// no term.
Value Inverter::sumInOrder(Value terms, Value offsets) {
  Type type = getElementTypeOrSelf(terms);
  Expr size = multiply(table);
  TypedAttr zero = b.getFloatAttr(type, -0.0);
  Shape slots = prepend(size, prepend(count, row)), sums = prepend(size, row);
  Value padded =
      b.define(RaggedToPaddedOp::create(b, b.getType(slots, type), terms,
                                        arith::ConstantOp::create(b, zero),
                                        offsets, Value(), b.getDynamic(count)),
               slots);
  auto sum =
      ReduceOp::create(b, b.getType(sums, type), CombinerKindAttr(), padded,
                       int64_t{1}, /*ordered=*/true, b.getArrayAttr(zero));
  OpBuilder::InsertionGuard restore(b);
  Block *body =
      b.createBlock(&sum.getBody(), {}, {type, type}, {b.getLoc(), b.getLoc()});
  YieldOp::create(b, Value(arith::AddFOp::create(b, body->getArgument(0),
                                                 body->getArgument(1))));
  return b.define(sum.getResult(0), sums);
}

Value Inverter::add() {
  limitItems();
  listIndices();
  Type element = op.getType().getElementType(),
       wide = op.getCombiner().getAccumulatorType(0, element);
  Value offsets = findOffsets();
  offsets = b.define(BoundaryOp::create(b, offsets), b.getShape(offsets));
  Values sorted = sortTargets();
  bool isOrdered = op.getMode() == ScatterMode::Ordered;
  Value terms = b.convert<arith::ExtFOp>(
      takeRows(listRows(op.getUpdates(), itemAxes, rowAxes), sorted[1]), wide);
  if (isOrdered) {
    // The first term of a target has its old value added.
    Value targets = sorted[0];
    Value before = b.take(
        b.pad(targets, 0, count + 1, b.getI64IntegerAttr(-1), 1), 0, count);
    Value isFirst = b.compare(ne, targets, before);
    Value old = b.convert<arith::ExtFOp>(
        takeRows(listRows(op.getDest(), tableAxes, destRowAxes),
                 b.select(isFirst, targets, b.fillLike(targets, -1))),
        wide);
    terms = b.select(b.broadcast(isFirst, b.getShape(terms), {0}),
                     b.apply<arith::AddFOp>(old, terms), terms);
  }

  SmallVector<int64_t> order = join(tableAxes, destRowAxes);
  Value sums =
      b.permute(b.reshape(sumInOrder(terms, offsets), pick(dest, order)),
                invertPermutationVector(order));
  Value kept = b.adopt(op.getDest());
  if (!isOrdered)
    sums = b.apply<arith::AddFOp>(b.convert<arith::ExtFOp>(kept, wide), sums);
  Expr size = multiply(table);
  Value ends = b.gather(
      offsets, b.apply<arith::AddIOp>(b.iota({size}, 0, b.getI64Type()), 1),
      {kIndexed});
  Value isHit = b.reshape(b.compare(ne, b.take(offsets, 0, size), ends), table);
  return b.select(b.broadcast(isHit, dest, tableAxes),
                  b.convert<arith::TruncFOp>(sums, element), kept);
}

/// Where items lie side by side, each atomic update would take a sector for one
/// element. So they go to a wide twin of the destination that has its rows
/// last.
Value Inverter::addTransposed() {
  listIndices();
  Type element = op.getType().getElementType(),
       wide = op.getCombiner().getAccumulatorType(0, element);
  SmallVector<int64_t> order = join(tableAxes, destRowAxes);
  Value terms = b.convert<arith::ExtFOp>(
      listRows(op.getUpdates(), itemAxes, rowAxes), wide);
  // Rows of whole vectors allow atomics on vectors.
  TypedAttr zero = b.getFloatAttr(wide, -0.0);
  Shape twin = pick(dest, order);
  if (!row.back().asConstant())
    twin.back() = row.back().ceilDiv(4) * 4;
  terms = b.pad(terms, std::ssize(row), twin.back(), zero);
  SmallVector<int64_t> followed(table.size(), kIndexed);
  llvm::append_range(followed, llvm::seq<int64_t>(1, std::ssize(row) + 1));
  Value sums = b.scatter(
      terms, b.fill(twin, zero),
      llvm::map_to_vector(indices,
                          [&](Value index) {
                            return b.broadcast(index, b.getShape(terms), {0});
                          }),
      followed, ScatterMode::Atomic, CombinerKind::Add);
  sums.getDefiningOp()->setDiscardableAttrs(op->getDiscardableAttrDictionary());
  sums = b.take(sums, std::ssize(twin) - 1, row.back());
  return b.convert<arith::TruncFOp>(
      b.apply<arith::AddFOp>(
          b.convert<arith::ExtFOp>(b.adopt(op.getDest()), wide),
          b.permute(sums, invertPermutationVector(order))),
      element);
}

void fusion::scatterByTargets(func::FuncOp entry, SizeAnalysis &sizes) {
  for (auto op : llvm::to_vector(entry.getOps<ScatterOp>())) {
    if (Value result = Inverter(op, sizes).run()) {
      TensorBuilder(op, sizes).replace(op, result);
      op.erase();
    }
  }
}
