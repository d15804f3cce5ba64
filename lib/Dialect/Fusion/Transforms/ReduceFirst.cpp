//===- ReduceFirst.cpp - Reductions ahead of the scans that feed them -----===//
//
// A sum of running sums along another axis is the running sum of the sums. It
// has the same terms in another order, and leaves far less to scan.
//
//===----------------------------------------------------------------------===//

#include "Dialect/Fusion/Transforms/Simplify.h"
#include "Dialect/Fusion/Transforms/TensorBuilder.h"

using namespace mlir;
using namespace mlir::fusion;

static void swapWithScan(ReduceOp reduce, SizeAnalysis &sizes) {
  auto scan = reduce.getInputs()[0].getDefiningOp<ScanOp>();
  if (!scan || !scan->hasOneUse() || !scan.getKind() ||
      scan.getKind() != reduce.getKind() || scan.getOrdered() ||
      reduce.getOrdered() || scan->getNumResults() != 1 ||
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

void fusion::reduceBeforeScans(func::FuncOp entry, SizeAnalysis &sizes) {
  for (auto reduce : llvm::to_vector(entry.getOps<ReduceOp>()))
    swapWithScan(reduce, sizes);
}
