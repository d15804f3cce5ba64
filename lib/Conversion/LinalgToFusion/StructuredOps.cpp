//===- StructuredOps.cpp - Converts the linalg and affine dialects --------===//
//
// Every named op has indexing maps and a body, so it is converted as a
// `linalg.generic` is. Iterator types are not needed: a result is reduced over
// the loops that its map lacks.
//
//===----------------------------------------------------------------------===//

#include "Conversion/LinalgToFusion/Converter.h"
#include "Conversion/LinalgToFusion/LinalgToFusion.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::fusion;
using namespace mlir::fusion::from_linalg;

void fusion::registerLinalgDialects(DialectRegistry &registry) {
  registry.insert<affine::AffineDialect, linalg::LinalgDialect>();
}

//===----------------------------------------------------------------------===//
// Affine expressions
//===----------------------------------------------------------------------===//

static Scalar getRemainder(Nest &nest, Scalar lhs, Scalar rhs) {
  return nest.make<arith::SubIOp>(
      lhs,
      nest.make<arith::MulIOp>(nest.make<arith::FloorDivSIOp>(lhs, rhs), rhs));
}

Scalar Converter::evaluate(AffineExpr expr, ArrayRef<Scalar> inputs,
                           unsigned numDims) {
  if (auto dim = dyn_cast<AffineDimExpr>(expr))
    return inputs[dim.getPosition()];
  if (auto symbol = dyn_cast<AffineSymbolExpr>(expr))
    return inputs[numDims + symbol.getPosition()];
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return nest->getInteger(builder.getIndexType(), constant.getValue());
  auto binary = cast<AffineBinaryOpExpr>(expr);
  Scalar lhs = evaluate(binary.getLHS(), inputs, numDims);
  Scalar rhs = evaluate(binary.getRHS(), inputs, numDims);
  switch (expr.getKind()) {
  case AffineExprKind::Add:
    return nest->make<arith::AddIOp>(lhs, rhs);
  case AffineExprKind::Mul:
    return nest->make<arith::MulIOp>(lhs, rhs);
  case AffineExprKind::FloorDiv:
    return nest->make<arith::FloorDivSIOp>(lhs, rhs);
  case AffineExprKind::CeilDiv:
    return nest->make<arith::CeilDivSIOp>(lhs, rhs);
  default:
    return getRemainder(*nest, lhs, rhs);
  }
}

Scalars Converter::evaluate(AffineMap map, ArrayRef<Scalar> inputs) {
  return llvm::map_to_vector<2>(map.getResults(), [&](AffineExpr expr) {
    return evaluate(expr, inputs, map.getNumDims());
  });
}

bool Converter::convertAffineOp(Operation *op) {
  Scalars results;
  if (isa<affine::AffineApplyOp, affine::AffineMinOp, affine::AffineMaxOp>(
          op)) {
    results = evaluate(op->getAttrOfType<AffineMapAttr>("map").getValue(),
                       get(op->getOperands()));
    for (Scalar other : llvm::drop_begin(results))
      results[0] = isa<affine::AffineMinOp>(op)
                       ? nest->make<arith::MinSIOp>(results[0], other)
                       : nest->make<arith::MaxSIOp>(results[0], other);
  } else if (auto join = dyn_cast<affine::AffineLinearizeIndexOp>(op)) {
    results = get(join.getMultiIndex());
    for (auto [digit, base] : llvm::drop_begin(
             llvm::zip(get(join.getMultiIndex()), join.getPaddedBasis())))
      results[0] = nest->make<arith::AddIOp>(
          nest->make<arith::MulIOp>(results[0], get(base)), digit);
  } else if (auto split = dyn_cast<affine::AffineDelinearizeIndexOp>(op)) {
    SmallVector<OpFoldResult> basis = split.getPaddedBasis();
    results.assign(basis.size(), get(split.getLinearIndex()));
    for (size_t dim = basis.size(); dim-- > 1;) {
      results[dim - 1] =
          nest->make<arith::FloorDivSIOp>(results[dim], get(basis[dim]));
      results[dim] = getRemainder(*nest, results[dim], get(basis[dim]));
    }
  }
  set(op->getResults(), results);
  return !results.empty();
}

//===----------------------------------------------------------------------===//
// Ops with indexing maps
//===----------------------------------------------------------------------===//

Shape Converter::getExtents(Operation *untyped) {
  auto op = cast<linalg::LinalgOp>(untyped);
  Shape extents(op.getNumLoops());
  for (auto [operand, map] :
       llvm::zip(op->getOperands(), op.getIndexingMapsArray())) {
    for (auto [size, expr] : llvm::zip(getShape(operand), map.getResults())) {
      auto dim = dyn_cast<AffineDimExpr>(expr);
      if (!dim)
        continue;
      Expr &extent = extents[dim.getPosition()];
      if (extent)
        builder.requireEqual(size, extent,
                             "the operands of " + describeOp(op) +
                                 " must agree on the size of loop " +
                                 Twine(dim.getPosition()));
      if (!extent || size.asConstant())
        extent = size;
    }
  }
  return extents;
}

namespace {
/// Where a result of a structured op goes.
struct Output {
  Output(Nest &nest, AffineMap map);

  /// Whether the map only orders loops and adds axes of size 1.
  bool isView(ArrayRef<Expr> shape) const;
  Value arrange(Nest &nest, Scalar element, ArrayRef<Expr> shape) const;

  AffineMap map;
  /// The loops that the map uses, and the others that run more than once.
  LoopSet kept = 0, over = 0;
  /// Whether points that differ in `kept` go to different elements.
  bool isDistinct = true;
  Scalars index;
  Scalar current;
};
} // namespace

Output::Output(Nest &nest, AffineMap map) : map(map) {
  for (AffineExpr expr : map.getResults()) {
    LoopSet own = 0;
    expr.walk([&](AffineExpr part) {
      if (auto dim = dyn_cast<AffineDimExpr>(part))
        own |= 1U << dim.getPosition();
    });
    kept |= own;
  }
  over = nest.getLoops() & ~kept & ~nest.getUnitLoops();
}

bool Output::isView(ArrayRef<Expr> shape) const {
  return map.isProjectedPermutation(/*allowZeroInResults=*/true) &&
         llvm::all_of(llvm::zip(map.getResults(), shape), [](auto entry) {
           return isa<AffineDimExpr>(std::get<0>(entry)) ||
                  std::get<1>(entry) == 1;
         });
}

Value Output::arrange(Nest &nest, Scalar element, ArrayRef<Expr> shape) const {
  SmallVector<int64_t> order, dims;
  for (auto [position, expr] : llvm::enumerate(map.getResults())) {
    auto dim = dyn_cast<AffineDimExpr>(expr);
    if (dim && element.loops >> dim.getPosition() & 1) {
      order.push_back(Nest::getAxes(1U << dim.getPosition(), element.loops)[0]);
      dims.push_back(position);
    }
  }
  return nest.builder.broadcast(nest.builder.permute(element.value, order),
                                dims, shape);
}

/// Returns whether each of `loops` can be told from one entry of `index`.
static bool isInjective(Nest &nest, ArrayRef<Scalar> index, LoopSet loops) {
  for (Scalar entry : index) {
    Expr exact = entry.formula.getExact();
    if (!exact || !llvm::has_single_bit(entry.loops))
      continue;
    std::optional<Expr> stride =
        exact.getStride(nest.getCounter(llvm::countr_zero(entry.loops)));
    if (stride && stride->asConstant().value_or(0) != 0)
      loops &= ~entry.loops;
  }
  return !(loops & ~nest.getUnitLoops());
}

/// Drops the loops of `scalar` that are not in `loops`, which run once.
static Scalar squeeze(Nest &nest, Scalar scalar, LoopSet loops) {
  if (!(scalar.loops & ~loops))
    return scalar;
  loops &= scalar.loops;
  return nest.wrap(nest.builder.reshape(scalar.value, nest.getExtents(loops)),
                   loops);
}

/// An op without loops is scalar code, which may be in the body of another.
void Converter::convertSinglePoint(Operation *untyped) {
  auto op = cast<linalg::LinalgOp>(untyped);
  Scalars arguments;
  for (OpOperand *operand : op.getOpOperandsMatchingBBargs())
    arguments.push_back(get(operand->get()));
  set(op->getResults(), convertBlock(*op.getBlock(), arguments));
}

/// Whether `op` multiplies two inputs, and one lacks a loop of the other.
static bool isProduct(linalg::LinalgOp op) {
  if (linalg::isaConvolutionOpInterface(op))
    return true;
  if (!linalg::isaContractionOpInterface(op))
    return false;
  auto loops = linalg::inferContractionDims(op);
  return succeeded(loops) && !(loops->m.empty() && loops->n.empty());
}

void Converter::convertLinalgOp(Operation *untyped) {
  auto op = cast<linalg::LinalgOp>(untyped);
  if (op.getNumLoops() > kMaxLoops)
    return refuse(op, "it has " + Twine(op.getNumLoops()) +
                          " loops, more than the limit of " + Twine(kMaxLoops));
  Scope scope(*this, getExtents(op));
  scope.isProduct = isProduct(op);
  Scalars point = scope.getIndices();
  auto read = [&](OpOperand &operand, ArrayRef<Scalar> index) {
    return index.empty() ? get(operand.get())
                         : scope.read(getTensor(operand.get()), index, guard);
  };
  std::vector<Output> outputs;
  SmallVector<Accumulator> accumulators;
  DenseMap<OpOperand *, Scalar> seen;
  for (OpOperand &init : op.getDpsInitsMutable()) {
    Output &output =
        outputs.emplace_back(scope, op.getMatchingIndexingMap(&init));
    output.index = evaluate(output.map, point);
    output.isDistinct = isInjective(scope, output.index, output.kept);
    Scalar start = read(init, output.index);
    seen[&init] = output.over || !output.isDistinct
                      ? output.current = scope.addAccumulator(start.getType())
                      : start;
    if (output.current)
      accumulators.push_back({output.current.value, nullptr, start,
                              output.isDistinct ? output.over : 0});
  }
  Scalars arguments;
  for (OpOperand *operand : op.getOpOperandsMatchingBBargs())
    arguments.push_back(
        seen.contains(operand)
            ? seen[operand]
            : read(*operand,
                   evaluate(op.getMatchingIndexingMap(operand), point)));

  Scalars results = convertBlock(*op.getBlock(), arguments);
  if (builder.hasFailed())
    return;
  Accumulator *next = accumulators.begin();
  for (auto [output, result] : llvm::zip(outputs, results))
    if (output.current)
      (next++)->next = scope.capture(result);
  Folder folder(scope, accumulators, assumesNoNaN);
  SmallVector<LoopSet> over;
  unsigned number = 0;
  for (auto [output, result] : llvm::zip(outputs, results)) {
    if (output.isDistinct) {
      result =
          output.current ? folder.getFinal(number) : folder.getRunning(result);
      over.push_back(output.over);
    } else if (accumulators.size() > 1) {
      conditions.clear();
      return refuse(op, "a result that several points update through its map "
                        "must be the only one reduced; split the op in two");
    } else {
      result = {builder.getZero(result.getType())};
      over.push_back(0);
    }
    number += !!output.current;
  }
  replayAssertions(folder);
  attachAssertions(results, over);

  for (auto [output, result, init, value] :
       llvm::zip(outputs, results, op.getDpsInits(), op->getResults())) {
    Shape shape = getShape(init);
    if (!output.isDistinct) {
      setTensor(value, folder.scatter(getTensor(init), output.index,
                                      scope.getLoops(), guard, false));
      continue;
    }
    result = squeeze(scope, result, output.kept);
    if (output.isView(shape)) {
      setTensor(value, output.arrange(scope, result, shape));
      continue;
    }
    Accumulator target{scope.addAccumulator(result.getType()).value,
                       scope.capture(result),
                       {},
                       0};
    setTensor(value, Folder(scope, target, assumesNoNaN)
                         .scatter(getTensor(init), output.index, output.kept,
                                  guard, /*isUnique=*/true));
  }
}

//===----------------------------------------------------------------------===//
// Other ops
//===----------------------------------------------------------------------===//

void Converter::convertSoftmax(Value result, Value input, unsigned dim) {
  Scope scope(*this, getShape(input));
  Scalar given = scope.wrap(getTensor(input), scope.getLoops());
  Scalar x = scope.convert(given, getSumType(given.getType()));
  Scalar term = scope.make<math::ExpOp>(scope.make<arith::SubFOp>(
      x, reduce(scope, CombinerKind::Max, x, 1U << dim)));
  Scalar share = scope.make<arith::DivFOp>(
      term, reduce(scope, CombinerKind::Add, term, 1U << dim));
  setTensor(result, scope.finish(scope.convert(share, given.getType())));
}

template <typename RelayoutOp>
void Converter::convertRelayout(RelayoutOp op, Value padding) {
  constexpr bool isPack = std::is_same_v<RelayoutOp, linalg::PackOp>;
  Shape packed = getShape(isPack ? op.getDest() : op.getSource());
  Shape plain = getShape(isPack ? op.getSource() : op.getDest());
  ArrayRef<int64_t> tiled = op.getInnerDimsPos(), outer = op.getOuterDimsPerm();
  // Each tile follows its own axis; `order` says where these are when packed.
  SmallVector<int64_t> order;
  Shape padded, zeros(plain.size(), builder.getSize(0)), high;
  for (auto [dim, size] : llvm::enumerate(plain)) {
    order.push_back(outer.empty() ? dim
                                  : llvm::find(outer, dim) - outer.begin());
    padded.push_back(packed[order.back()]);
    if (const int64_t *tile = llvm::find(tiled, dim); tile != tiled.end()) {
      order.push_back(plain.size() + (tile - tiled.begin()));
      padded.back() = padded.back() * packed[order.back()];
    }
    high.push_back(padded.back() - size);
  }
  Value source = getTensor(op.getSource());
  if (!isPack)
    return setTensor(
        op.getResult(),
        builder.slice(builder.reshape(builder.permute(source, order), padded),
                      zeros, SmallVector<int64_t>(plain.size(), 1), plain));
  if (padding)
    source = builder.pad(source, get(padding).value, zeros, high);
  setTensor(
      op.getResult(),
      builder.permute(
          builder.reshape(source, applyPermutation(ArrayRef(packed), order)),
          invertPermutationVector(order)));
}

/// TOSA broadcasts a dynamic size n as `n == 1 ? copies of x : x`. That is one
/// read, which is free where n is known to be the result's size.
bool Converter::convertDynamicBroadcast(scf::IfOp op) {
  if (op.getNumResults() != 1 || nest != &top || guard)
    return false;
  Value source = op.elseYield().getOperand(0);
  auto copy = op.thenYield().getOperand(0).getDefiningOp<linalg::GenericOp>();
  if (!copy || copy->getBlock() != op.thenBlock() ||
      !op.elseBlock()->without_terminator().empty() ||
      copy.getNumOperands() != 2 || copy.getOperand(0) != source ||
      copy.getBlock()->front().getOperands() !=
          ValueRange(copy.getBlock()->getArguments().take_front()) ||
      !isa<linalg::YieldOp>(copy.getBlock()->front()) ||
      !copy.getIndexingMapsArray()[1].isIdentity() ||
      !llvm::all_of(
          op.thenBlock()->without_terminator(), [&](Operation &other) {
            return &other == copy ||
                   isa<arith::ConstantOp, tensor::DimOp, tensor::EmptyOp>(
                       other);
          }))
    return false;
  AffineMap map = copy.getIndexingMapsArray()[0];
  SmallVector<unsigned> zeros;
  if (map.getNumResults() != map.getNumDims() ||
      !map.isMinorIdentityWithBroadcasting(&zeros) || zeros.size() != 1)
    return false;
  Shape own = getShape(source);
  Expr size = own[zeros[0]], one = builder.getSize(1);
  Scalar test = get(op.getCondition());
  if (builder.resolve(test.formula.getExact()) != getEqualityMargin(size, one))
    return false;

  for (Operation &other : op.thenBlock()->without_terminator())
    if (&other != copy && !builder.hasFailed())
      convertOp(&other);
  if (builder.hasFailed())
    return true;
  Expr wanted = getShape(copy.getOperand(1))[zeros[0]];
  builder.require(max(getEqualityMargin(size, wanted), test.formula.expr),
                  "a size that is broadcast must be 1 or the result's");
  own[zeros[0]] = wanted;
  Scope scope(*this, own);
  Scalars index = scope.getIndices();
  index[zeros[0]] =
      scope.select(test, scope.getSize(builder.getSize(0)), index[zeros[0]]);
  setTensor(op.getResult(0),
            scope.finish(scope.read(getTensor(source), index)));
  return true;
}

bool Converter::convertStructuredOp(Operation *op) {
  StringRef name = op->getName().getStringRef();
  if (auto index = dyn_cast<linalg::IndexOp>(op)) {
    set(index.getResult(), nest->getIndex(index.getDim()));
    return true;
  }
  if (isa_and_present<affine::AffineDialect>(op->getDialect()))
    return convertAffineOp(op);
  if (isa<linalg::LinalgOp>(op) &&
      llvm::all_of(op->getOperands(), [](Value operand) {
        return getStaticShape(operand).empty();
      }))
    convertSinglePoint(op);
  else if (nest != &top &&
           (name.starts_with("linalg.") || name.starts_with("tm_tensor.")))
    refuse(op, "move it out of the region that holds it");
  else if (isa<linalg::LinalgOp>(op))
    convertLinalgOp(op);
  else if (auto softmax = dyn_cast<linalg::SoftmaxOp>(op);
           softmax && isa<FloatType>(getElementTypeOrSelf(softmax.getInput())))
    convertSoftmax(op->getResult(0), softmax.getInput(),
                   softmax.getDimension());
  else if (auto pack = dyn_cast<linalg::PackOp>(op))
    convertRelayout(pack, pack.getPaddingValue());
  else if (auto unpack = dyn_cast<linalg::UnPackOp>(op))
    convertRelayout(unpack, nullptr);
  else if (name == "tm_tensor.scan")
    convertScan(op);
  else if (name == "tm_tensor.scatter")
    convertScatter(op);
  else if (name == "tm_tensor.sort")
    convertSort(op);
  else
    return false;
  return true;
}
