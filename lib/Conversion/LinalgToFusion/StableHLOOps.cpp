//===- StableHLOOps.cpp - Converts scatter, dot_general and reduce --------===//

#include "Conversion/LinalgToFusion/Converter.h"
#include "Conversion/LinalgToFusion/StableHLO.h"
#include "Conversion/LinalgToFusion/StandIns.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Support/DebugStringHelper.h"

using namespace mlir;
using namespace mlir::fusion;
using namespace mlir::fusion::from_linalg;

using Axes = SmallVector<int64_t>;

/// Returns a field of an attribute such as `#stablehlo.dot<field = [0, 2]>`.
/// One that is left out is empty. The text is all that we can know of it.
static Axes getField(Attribute numbers, StringRef field) {
  std::string text = debugString(numbers);
  StringRef rest = StringRef(text).split((field + " = ").str()).second;
  rest = rest.consume_front("[") ? rest.split(']').first
                                 : rest.take_while(llvm::isDigit);
  Axes axes;
  for (StringRef word : llvm::split(rest, ','))
    if (!word.trim().empty() &&
        word.trim().getAsInteger(10, axes.emplace_back()))
      axes.back() = -1;
  return axes;
}

/// Returns the axes below `rank` that are in none of `lists`, or nothing if
/// those repeat an axis or name one out of range.
static std::optional<Axes> getOtherAxes(size_t rank, ArrayRef<Axes> lists) {
  Axes others = llvm::to_vector(llvm::seq<int64_t>(rank));
  for (const Axes &list : lists)
    for (int64_t axis : list) {
      auto *found = llvm::find(others, axis);
      if (found == others.end())
        return std::nullopt;
      others.erase(found);
    }
  return others;
}

/// It is no use to run StableHLO's passes on what they have already left.
static StringRef advise(Operation *op) {
  WalkResult walked = op->getParentOfType<ModuleOp>().walk(
      [](linalg::GenericOp) { return WalkResult::interrupt(); });
  if (!walked.wasInterrupted())
    return getAdvice(op->getName());
  return "StableHLO's passes have left this form of it; write it with other "
         "ops, or compute it outside the function that is compiled";
}

bool from_linalg::hasTensors(Operation *op, size_t numOperands,
                             size_t numResults) {
  auto areTensors = [](TypeRange types) {
    return llvm::all_of(types, llvm::IsaPred<RankedTensorType>);
  };
  return op->getNumOperands() == numOperands &&
         op->getNumResults() == numResults &&
         areTensors(op->getOperandTypes()) && areTensors(op->getResultTypes());
}

/// Whether the region of `op` combines two elements of each of its results.
static bool hasCombiner(Operation *op) {
  auto elements = llvm::map_to_vector(op->getResultTypes(), [](Type type) {
    return Type(cast<TensorType>(type).clone(ArrayRef<int64_t>()));
  });
  SmallVector<Type> arguments = elements;
  arguments.append(elements);
  return op->getNumRegions() == 1 &&
         isStableHLOBody(op->getRegion(0), arguments, elements);
}

//===----------------------------------------------------------------------===//
// Dots and reductions
//===----------------------------------------------------------------------===//

/// The passes leave a dot that names an algorithm, which is always of floats.
void Converter::convertDotGeneral(Operation *op) {
  auto numbers = getAttribute<Attribute>(op, "dot_dimension_numbers");
  auto isFloat = [](Type type) {
    return isa<FloatType>(getElementTypeOrSelf(type));
  };
  if (!numbers || !hasTensors(op, 2, 1) ||
      !llvm::all_of(op->getOperandTypes(), isFloat) ||
      !isFloat(op->getResult(0).getType()))
    return refuse(op, advise(op));
  Shape lhs = getShape(op->getOperand(0)), rhs = getShape(op->getOperand(1));
  Axes lhsBatch = getField(numbers, "lhs_batching_dimensions");
  Axes rhsBatch = getField(numbers, "rhs_batching_dimensions");
  Axes lhsSummed = getField(numbers, "lhs_contracting_dimensions");
  Axes rhsSummed = getField(numbers, "rhs_contracting_dimensions");
  std::optional<Axes> rows = getOtherAxes(lhs.size(), {lhsBatch, lhsSummed});
  std::optional<Axes> columns = getOtherAxes(rhs.size(), {rhsBatch, rhsSummed});
  size_t rank = getStaticShape(op->getResult(0)).size();
  if (!rows || !columns || lhsBatch.size() != rhsBatch.size() ||
      lhsSummed.size() != rhsSummed.size() ||
      rank != lhsBatch.size() + rows->size() + columns->size() ||
      rank + lhsSummed.size() > kMaxLoops)
    return refuse(op, "its dimension numbers must pair the axes of its "
                      "operands, and leave those of its result, in at most " +
                          Twine(kMaxLoops) + " loops");

  Shape extents;
  Axes lhsLoops(lhs.size()), rhsLoops(rhs.size());
  auto addLoops = [&](const Axes &left, const Axes &right) {
    for (auto [a, b] : llvm::zip_longest(left, right)) {
      if (a && b)
        builder.requireEqual(lhs[*a], rhs[*b], "paired sizes must agree");
      if (a)
        lhsLoops[*a] = extents.size();
      if (b)
        rhsLoops[*b] = extents.size();
      extents.push_back(a ? lhs[*a] : rhs[*b]);
    }
  };
  addLoops(lhsBatch, rhsBatch);
  addLoops(*rows, {});
  addLoops({}, *columns);
  addLoops(lhsSummed, rhsSummed);

  Scope scope(*this, extents);
  scope.isProduct = !rows->empty() || !columns->empty();
  Scalars point = scope.getIndices();
  Type type = getElementTypeOrSelf(op->getResult(0)), wide = getSumType(type);
  if (llvm::any_of(op->getOperandTypes(),
                   [](Type t) { return getElementTypeOrSelf(t).isF64(); }))
    wide = builder.getF64Type();
  auto read = [&](Value operand, const Axes &loops) {
    auto index =
        llvm::map_to_vector(loops, [&](int64_t loop) { return point[loop]; });
    return scope.convert(scope.read(getTensor(operand), index), wide);
  };
  Scalar left = read(op->getOperand(0), lhsLoops);
  Scalar product =
      scope.make<arith::MulFOp>(left, read(op->getOperand(1), rhsLoops));
  LoopSet kept = (1U << rank) - 1;
  Scalar sum =
      reduce(scope, CombinerKind::Add, product, scope.getLoops() & ~kept);
  setTensor(op->getResult(0), scope.spread(scope.convert(sum, type), kept));
}

/// The passes leave a reduction over no axis.
void Converter::convertEmptyReduce(Operation *op) {
  auto axes = getAttribute<DenseI64ArrayAttr>(op, "dimensions");
  size_t count = op->getNumResults();
  if (!axes || !axes.empty() || !count || !hasTensors(op, 2 * count, count) ||
      !hasCombiner(op))
    return refuse(op, advise(op));
  ValueRange inputs = op->getOperands().take_front(count);
  ValueRange starts = op->getOperands().take_back(count);
  Block &body = op->getRegion(0).front();
  if (!llvm::equal(inputs.getTypes(), op->getResultTypes()) ||
      !llvm::equal(starts.getTypes(), body.back().getOperandTypes()) ||
      failed(verifyCompatibleShapes(op->getResultTypes())))
    return refuse(op, "its inputs must have one shape, and its results' types");
  Scope scope(*this, getShape(inputs[0]));
  Scalars arguments = get(starts);
  for (Value input : inputs)
    arguments.push_back(scope.wrap(getTensor(input), scope.getLoops()));
  for (auto [result, scalar] :
       llvm::zip(op->getResults(), convertBlock(body, arguments)))
    setTensor(result, scope.finish(scalar));
}

//===----------------------------------------------------------------------===//
// Scatters
//===----------------------------------------------------------------------===//

namespace {
/// How the axes of a scatter's destination, indices and updates correspond.
struct ScatterAxes {
  static std::optional<ScatterAxes> read(Operation *op);

  /// The axes of the updates that span a window, and of the destination.
  Axes window, spanned;
  /// The other axes of the updates, and those of the indices that they follow.
  Axes items, rows;
  /// The axes of the destination that follow axes of the indices, and those.
  Axes batch, batchRows;
  /// The axis of the indices that lists a start, and the axes that it starts.
  int64_t list;
  Axes started;
};
} // namespace

std::optional<ScatterAxes> ScatterAxes::read(Operation *op) {
  auto numbers = getAttribute<Attribute>(op, "scatter_dimension_numbers");
  if (!numbers)
    return std::nullopt;
  ScatterAxes axes;
  axes.window = getField(numbers, "update_window_dims");
  axes.batch = getField(numbers, "input_batching_dims");
  axes.batchRows = getField(numbers, "scatter_indices_batching_dims");
  axes.started = getField(numbers, "scatter_dims_to_operand_dims");
  Axes list = getField(numbers, "index_vector_dim");
  axes.list = list.empty() ? 0 : list[0];
  size_t rank = getStaticShape(op->getOperand(0)).size();
  ArrayRef<int64_t> indices = getStaticShape(op->getOperand(1));
  // One past the last axis stands for a list of one.
  bool hasList = axes.list != std::ssize(indices);
  list = hasList ? Axes{axes.list} : Axes();
  auto spanned = getOtherAxes(
      rank, {getField(numbers, "inserted_window_dims"), axes.batch});
  auto items =
      getOtherAxes(getStaticShape(op->getOperand(2)).size(), axes.window);
  auto rows = getOtherAxes(indices.size(), list);
  if (!spanned || !items || !rows || spanned->size() != axes.window.size() ||
      items->size() != rows->size() ||
      axes.batch.size() != axes.batchRows.size() ||
      !getOtherAxes(indices.size(), {list, axes.batchRows}) ||
      !getOtherAxes(rank, {axes.started, axes.batch}) ||
      std::ssize(axes.started) != (hasList ? indices[axes.list] : 1))
    return std::nullopt;
  axes.spanned = *spanned;
  axes.items = *items;
  axes.rows = *rows;
  return axes;
}

/// As in XLA, a window that does not lie wholly in the destination is dropped.
void Converter::convertWindowScatter(Operation *op) {
  std::optional<ScatterAxes> axes;
  if (hasTensors(op, 3, 1) && hasCombiner(op))
    axes = ScatterAxes::read(op);
  if (!axes || op->getOperand(0).getType() != op->getResult(0).getType() ||
      getElementTypeOrSelf(op->getOperand(2)) !=
          getElementTypeOrSelf(op->getOperand(0)) ||
      !getElementTypeOrSelf(op->getOperand(1)).isInteger())
    return refuse(op, "expected one destination, integer indices, updates of "
                      "the destination's type, and dimension numbers that "
                      "cover their axes");
  Value dest = op->getOperand(0), indices = op->getOperand(1);
  Shape shape = getShape(dest), updates = getShape(op->getOperand(2));
  Scope scope(*this, updates);
  Scalars point = scope.getIndices();
  Scalar zero = scope.getSize(builder.getSize(0));
  Scalars row(getShape(indices).size()), index(shape.size(), zero);
  for (auto [item, axis] : llvm::zip(axes->items, axes->rows)) {
    builder.requireEqual(getShape(indices)[axis], updates[item],
                         "each update must have its indices");
    row[axis] = point[item];
  }
  for (auto [axis, followed] : llvm::zip(axes->batch, axes->batchRows))
    index[axis] = row[followed];
  Shape window(shape.size(), builder.getSize(1));
  for (auto [loop, axis] : llvm::zip(axes->window, axes->spanned)) {
    index[axis] = point[loop];
    window[axis] = updates[loop];
  }
  for (auto [column, axis] : llvm::enumerate(axes->started)) {
    if (axes->list < std::ssize(row))
      row[axes->list] = scope.getSize(builder.getSize(column));
    Scalar start = scope.read(getTensor(indices), row);
    start = getElementTypeOrSelf(indices).isUnsignedInteger()
                ? scope.apply(
                      OperationName(arith::IndexCastUIOp::getOperationName(),
                                    op->getContext()),
                      {}, builder.getIndexType(), start)[0]
                : scope.convert(start, builder.getIndexType());
    if (window[axis] != 1)
      start =
          scope.select(scope.compare(arith::CmpIPredicate::ule, start,
                                     scope.getSize(shape[axis] - window[axis])),
                       scope.make<arith::AddIOp>(start, index[axis]),
                       scope.getSize(shape[axis]));
    index[axis] = start;
  }

  Scalar item = scope.wrap(getTensor(op->getOperand(2)), scope.getLoops());
  Scalar old = scope.addAccumulator(item.getType());
  Scalar next = convertBlock(op->getRegion(0).front(), {old, item})[0];
  if (dropCarriedAssertions())
    refuse(op, "an assertion in its region must not depend on the old element");
  if (builder.hasFailed())
    return;
  // A scatter needs an axis, so a scalar is given one.
  Value table = getTensor(dest);
  if (index.empty()) {
    table = builder.reshape(table, builder.getSize(1));
    index.push_back(zero);
  }
  auto isUnique = getAttribute<BoolAttr>(op, "unique_indices");
  Accumulator target{old.value, scope.capture(next), {}, 0};
  table = Folder(scope, target, assumesNoNaN)
              .scatter(table, index, scope.getLoops(), /*mask=*/{},
                       isUnique && isUnique.getValue(), /*isChecked=*/false);
  setTensor(op->getResult(0), builder.reshape(table, shape));
}

void Converter::convertStableHLOOp(Operation *op) {
  StringRef name = op->getName().stripDialect();
  if (nest != &top)
    refuse(op, advise(op));
  else if (name == "dot_general")
    convertDotGeneral(op);
  else if (name == "reduce")
    convertEmptyReduce(op);
  else if (name == "scatter")
    convertWindowScatter(op);
  else if (name == "sort")
    convertSort(op);
  else if (name == "select_and_scatter")
    convertSelectAndScatter(op);
  else
    refuse(op, advise(op));
}
