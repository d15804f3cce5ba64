//===- ScansLast.cpp - Ops that move ahead of the scans that feed them ----===//
//
// A kernel can compute a scan only in order and whole, so one that a reduction
// or a pad follows would have to be stored. Those can come first instead:
//
//   a sum of running sums along another axis is the running sum of the sums
//   a padded scan is the scan of a padded input, with the padding put back
//
// A scan that is stored all the same is narrowed before it is moved.
//
//===----------------------------------------------------------------------===//

#include "Dialect/Fusion/Transforms/Simplify.h"
#include "Dialect/Fusion/Transforms/TensorBuilder.h"

using namespace mlir;
using namespace mlir::fusion;

static constexpr unsigned kMaxMoves = 8;

/// Returns the scan that gives `x` and nothing else, if it has a kind and any
/// order.
static ScanOp findPlainScan(Value x) {
  auto scan = x.getDefiningOp<ScanOp>();
  return scan && scan->hasOneUse() && scan->getNumResults() == 1 &&
                 scan.getKind() && !scan.getOrdered()
             ? scan
             : nullptr;
}

static void swapWithScan(PadOp pad, SizeAnalysis &sizes) {
  ScanOp scan = findPlainScan(pad.getSource());
  if (!scan)
    return;
  auto dim = static_cast<int64_t>(scan.getDim());
  int64_t before = pad.getStaticLow()[dim];
  // What is cut off in front, or may be, would be missed.
  if (before < 0 || (before == 0 && pad.getStaticHigh()[dim] == 0) ||
      getElementTypeOrSelf(pad.getType()).isUnsignedInteger())
    return;
  TensorBuilder b(scan, sizes);
  b.setInsertionPoint(pad);
  Shape shape = b.getShape(pad);
  auto surround = [&](Value x, TypedAttr value) {
    Value padding = arith::ConstantOp::create(b, value);
    auto copy = cast<PadOp>(b.clone(*pad));
    copy.getSourceMutable().assign(x);
    copy.getValueMutable().assign(padding);
    copy.getResult().setType(pad.getType().clone(value.getType()));
    return b.adopt(b.define(copy, shape));
  };
  Value input = scan.getInputs()[0];
  Value sums = b.scan(*scan.getKind(),
                      surround(input, scan.getCombiner().getIdentity(
                                          0, getElementTypeOrSelf(input))),
                      dim);
  Value isInside = surround(b.fill(b.getShape(input), b.getBoolAttr(true)),
                            b.getBoolAttr(false));
  b.replace(pad,
            b.select(isInside, sums, b.broadcast(pad.getValue(), shape, {})));
}

static void swapWithScan(ReduceOp reduce, SizeAnalysis &sizes) {
  ScanOp scan = findPlainScan(reduce.getInputs()[0]);
  if (!scan || scan.getKind() != reduce.getKind() || reduce.getOrdered() ||
      reduce->getNumResults() != 1)
    return;
  // A narrower scan rounds each of its results.
  Type element = getElementTypeOrSelf(scan.getResult(0));
  auto dim = static_cast<int64_t>(scan.getDim());
  if (llvm::is_contained(reduce.getDims(), dim) ||
      scan.getCombiner().getAccumulatorType(0, element) != element)
    return;
  TensorBuilder b(scan, sizes);
  b.setInsertionPoint(reduce);
  auto first = cast<ReduceOp>(b.clone(*reduce));
  first.getInputsMutable().assign(scan.getInputs());
  dim -= llvm::count_if(reduce.getDims(), [&](int64_t d) { return d < dim; });
  Value sums = b.define(first.getResult(0), b.getShape(reduce.getResult(0)));
  // In one kernel, the reduction would have only as many blocks as the scan.
  sums = b.define(BoundaryOp::create(b, sums), b.getShape(sums));
  b.replace(reduce.getResult(0), b.scan(*scan.getKind(), b.adopt(sums), dim));
}

/// Returns the tensors whose elements `x` only moves, if it has one use.
static ValueRange getMoved(Value x) {
  Operation *op = x.getDefiningOp();
  if (!x.hasOneUse() ||
      !isa_and_present<PermuteOp, ReshapeOp, FlipOp, SliceOp, ConcatOp>(op))
    return {};
  return isa<ConcatOp>(op) ? op->getOperands() : op->getOperands().take_front();
}

static bool movesScan(Value x, unsigned movesLeft = kMaxMoves) {
  return movesLeft > 0 && llvm::any_of(getMoved(x), [&](Value source) {
           return source.getDefiningOp<ScanOp>() ||
                  movesScan(source, movesLeft - 1);
         });
}

/// Applies `narrow` to `x`, or to the scans that `x` only moves.
static Value narrowEarly(TensorBuilder &b, arith::TruncFOp narrow, Value x) {
  IRMapping operands;
  Operation *op = narrow;
  if (movesScan(x)) {
    op = x.getDefiningOp();
    for (Value source : getMoved(x))
      operands.map(source, narrowEarly(b, narrow, source));
  } else {
    operands.map(narrow.getIn(), x);
  }
  Value result = b.clone(*op, operands)->getResult(0);
  result.setType(cast<ShapedType>(x.getType())
                     .clone(getElementTypeOrSelf(narrow.getType())));
  return b.define(result, b.getShape(x));
}

void fusion::moveScansLast(func::FuncOp entry, SizeAnalysis &sizes) {
  for (auto reduce : llvm::to_vector(entry.getOps<ReduceOp>()))
    swapWithScan(reduce, sizes);
  for (auto pad : llvm::to_vector(entry.getOps<PadOp>()))
    swapWithScan(pad, sizes);
  for (auto narrow : llvm::to_vector(entry.getOps<arith::TruncFOp>())) {
    if (!movesScan(narrow.getIn()))
      continue;
    TensorBuilder b(narrow, sizes);
    b.replace(narrow, narrowEarly(b, narrow, narrow.getIn()));
  }
}
