//===- ScatterList.cpp - A scatter, as a list of items and a table --------===//

#include "Dialect/Fusion/Transforms/ScatterList.h"
#include "Dialect/Fusion/Formation/Varying.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::fusion;

static Shape pick(ArrayRef<Expr> shape, ArrayRef<int64_t> axes) {
  return llvm::map_to_vector<4>(axes, [&](int64_t a) { return shape[a]; });
}

static SmallVector<int64_t> join(ArrayRef<int64_t> a, ArrayRef<int64_t> b) {
  return llvm::to_vector(llvm::concat<const int64_t>(a, b));
}

ScatterList::ScatterList(ScatterOp op, SizeAnalysis &sizes)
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
    count = b.keepIf(count, size);
}

Shape ScatterList::getRows(Expr size) const {
  Shape shape = row;
  shape.insert(shape.begin(), size);
  return shape;
}

SmallVector<int64_t> ScatterList::followRow() const {
  auto followed = llvm::to_vector(llvm::seq(std::ssize(row) + 1));
  followed[0] = kIndexed;
  return followed;
}

Value ScatterList::listRows(Value x, ArrayRef<int64_t> first,
                            ArrayRef<int64_t> rest) {
  return b.reshape(b.permute(b.adopt(x), join(first, rest)),
                   getRows(multiply(pick(b.getShape(x), first))));
}

Value ScatterList::unlist(Value rows) {
  SmallVector<int64_t> order = join(tableAxes, destRowAxes);
  return b.permute(b.reshape(rows, pick(dest, order)),
                   invertPermutationVector(order));
}

Value ScatterList::takeRows(Value listed, Value numbers) {
  return b.gather(listed,
                  b.broadcast(numbers, getRows(b.getShape(numbers)[0]), {0}),
                  followRow());
}

Value ScatterList::listIndex(Value index) {
  // Where rows are empty, no item's index is asked for.
  Expr one = b.getSize(1);
  for (int64_t axis : rowAxes)
    index = b.pad(b.take(index, axis, min(updates[axis], one)), axis, one,
                  b.getZeroAttr(getElementTypeOrSelf(index)));
  index = b.reshape(index, {multiply(pick(updates, itemAxes))});
  return getElementTypeOrSelf(index).isIndex()
             ? b.convert<arith::IndexCastOp>(index, b.getI64Type())
             : b.convert<arith::ExtSIOp>(index, b.getI64Type());
}

SmallVector<Value> ScatterList::getIndices(Expr size) {
  auto next = op.getIndices().begin();
  for (int64_t axis : ArrayRef(tableAxes).drop_front(indices.size())) {
    int64_t followed = op.getFollowed()[axis];
    indices.push_back(listIndex(
        followed == kIndexed ? b.adopt(*next++)
                             : b.iota(updates, followed, b.getI64Type())));
  }
  return llvm::map_to_vector(
      indices, [&](Value index) { return b.take(index, 0, size); });
}

Value ScatterList::check(Value x) {
  x.getDefiningOp()->setDiscardableAttrs(op->getDiscardableAttrDictionary());
  return x;
}

Value ScatterList::findTargets(Expr size, bool isChecked) {
  Value places = b.reshape(b.iota({multiply(table)}, 0, b.getI64Type()), table);
  Value found = b.gather(b.apply<arith::AddIOp>(places, 1), getIndices(size),
                         SmallVector<int64_t>(table.size(), kIndexed));
  return b.apply<arith::SubIOp>(isChecked ? check(found) : found, 1);
}

Value ScatterList::tabulate(CombinerKind kind, Value values, Value start) {
  return check(b.scatter(values, start, getIndices(b.getShape(values)[0]),
                         SmallVector<int64_t>(table.size(), kIndexed),
                         ScatterMode::Atomic, kind));
}
