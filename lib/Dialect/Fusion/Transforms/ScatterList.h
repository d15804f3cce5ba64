//===- ScatterList.h - A scatter, as a list of items and a table ----------===//

#ifndef FUSION_DIALECT_FUSION_TRANSFORMS_SCATTERLIST_H
#define FUSION_DIALECT_FUSION_TRANSFORMS_SCATTERLIST_H

#include "Dialect/Fusion/Transforms/TensorBuilder.h"

namespace mlir::fusion {

/// The row is the axes that updates and their targets have in common, and along
/// which no index varies. Without them, the updates are a list of items and the
/// destination is a table of targets.
class ScatterList {
public:
  static constexpr int64_t kIndexed = ShapedType::kDynamic;
  /// One block sorts so many items. A short list takes it no longer than a
  /// launch, and one thread may add all of it.
  static constexpr int64_t kFewItems = 4096, kShortList = 384;

  ScatterList(ScatterOp op, SizeAnalysis &sizes);

  Expr multiply(ArrayRef<Expr> shape) const {
    return b.sizes.getContext().getProduct(shape);
  }
  bool areItemsInnermost() const {
    return llvm::is_contained(itemAxes, std::ssize(updates) - 1);
  }
  /// Returns the shape of `size` rows.
  Shape getRows(Expr size) const;
  /// Returns the axes that indexing such rows by their numbers follows.
  SmallVector<int64_t> followRow() const;

  /// These put the items, or the targets, on one axis before those of the row.
  Value listUpdates() { return listRows(op.getUpdates(), itemAxes, rowAxes); }
  Value listDest() { return listRows(op.getDest(), tableAxes, destRowAxes); }
  /// Gives rows like those of `listDest` the destination's shape.
  Value unlist(Value rows);
  /// Repeats an element for each target along its row of the destination.
  Value spread(Value x) {
    return b.broadcast(b.reshape(x, table), dest, tableAxes);
  }
  /// Returns the rows of `listed` that have the given numbers, or zeros.
  Value takeRows(Value listed, Value numbers);

  /// Returns, for each axis of the table, the places of the first `size` items.
  SmallVector<Value> getIndices(Expr size);
  /// Returns their places in the flat table, or -1 for one that is out of
  /// range. `isChecked` raises the scatter's fault for that.
  Value findTargets(Expr size, bool isChecked);
  /// Combines a value for each of the first items into `start`, a table. It
  /// raises the scatter's fault for an index that is out of range.
  Value tabulate(CombinerKind kind, Value values, Value start);
  /// Makes the gather or scatter that defines `x` raise the scatter's fault.
  Value check(Value x);

  ScatterOp op;
  TensorBuilder b;
  Shape updates, dest, table, row;
  /// Axes of the updates, and of the destination.
  SmallVector<int64_t> itemAxes, rowAxes, tableAxes, destRowAxes;
  /// How many items there are: none, if rows are empty.
  Expr count;

private:
  Value listRows(Value x, ArrayRef<int64_t> first, ArrayRef<int64_t> rest);
  Value listIndex(Value index);

  SmallVector<Value> indices;
};

/// Returns the result of the first `count` items of a scatter that adds floats,
/// as a sum for each target of its run in the sorted list.
Value sumRuns(ScatterList &list, Expr count);

} // namespace mlir::fusion

#endif // FUSION_DIALECT_FUSION_TRANSFORMS_SCATTERLIST_H
