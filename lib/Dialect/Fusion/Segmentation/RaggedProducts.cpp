//===- RaggedProducts.cpp - Each item's sum of outer products, as a dot ---===//
//
// The gradient of an expert's weights sums x[r, m] * dy[r, n] over its rows r.
// If each item has a slot as long as all rows, padded with zeros, that is a
// batched product. No slot is stored, and its loop stops where the item does.
//
//===----------------------------------------------------------------------===//

#include "Dialect/Fusion/IR/Origin.h"
#include "Dialect/Fusion/Scheduling/KernelSummary.h"
#include "Dialect/Fusion/Segmentation/Segmenter.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::fusion;

/// A smaller result of an item would leave most of a tile empty.
static constexpr int64_t kLeastElements = 32 * 32;

Value fusion::multiplyByItems(RaggedReduceOp sum, SizeAnalysis &sizes) {
  Value terms = sum.getInputs()[0];
  auto widen = terms.getDefiningOp<arith::ExtFOp>();
  auto product = (widen ? widen.getIn() : terms).getDefiningOp<arith::MulFOp>();
  Shape shape = sizes.getShape(terms);
  if (sum.getKind() != CombinerKind::Add || sum.getItems().getRank() != 1 ||
      !product || !multipliesAcross(product) || !sizes.mayContract() ||
      sizes.isBatchInvariant() ||
      estimate(sizes.getContext().getProduct(ArrayRef(shape).drop_front())) <
          kLeastElements)
    return {};
  ImplicitLocOpBuilder builder(getNamedLoc(sum), sum);
  SmallVector<int64_t> slots = {ShapedType::kDynamic, ShapedType::kDynamic};
  llvm::append_range(slots, getStaticShape(terms).drop_front());
  auto type = RankedTensorType::get(slots, getElementTypeOrSelf(product));
  Value zero = arith::ConstantOp::create(
            builder, builder.getZeroAttr(type.getElementType())),
        rows = sizes.materialize(shape[0]);
  auto padded = llvm::map_to_vector(product->getOperands(), [&](Value factor) {
    auto op = RaggedToPaddedOp::create(
        builder, type, factor, zero, sum.getOffsets(), sum.getLengths(), rows);
    op->setAttr(FusionDialect::kTruncateAttr, builder.getUnitAttr());
    return op.getResult();
  });
  Value all = arith::MulFOp::create(builder, padded[0], padded[1]);
  Type element = getElementTypeOrSelf(terms);
  if (widen)
    all = arith::ExtFOp::create(builder, type.clone(element), all);
  return ReduceOp::create(
             builder,
             RankedTensorType::get(ArrayRef(slots).drop_front(), element),
             sum.getKindAttr(), all, ArrayRef<int64_t>{1},
             /*ordered=*/false, /*identity=*/nullptr)
      .getResult(0);
}
