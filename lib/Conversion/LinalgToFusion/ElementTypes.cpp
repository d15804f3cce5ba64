//===- ElementTypes.cpp - Types that kernels hold as other types ----------===//

#include "Conversion/LinalgToFusion/ElementTypes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fusion;

bool from_linalg::holdsElements(ModuleOp module,
                                function_ref<bool(Type)> accepts) {
  auto isHeld = [&](Type type) { return accepts(getElementTypeOrSelf(type)); };
  auto check = [&](Block *block) {
    return WalkResult(failure(llvm::any_of(block->getArgumentTypes(), isHeld) ||
                              llvm::any_of(*block, [&](Operation &op) {
                                return llvm::any_of(op.getResultTypes(),
                                                    isHeld);
                              })));
  };
  return module.walk(check).wasInterrupted();
}

Type from_linalg::withElement(Type type, Type element) {
  auto shaped = dyn_cast<ShapedType>(type);
  return shaped ? shaped.clone(element) : element;
}

Value from_linalg::takeFromPairs(ImplicitLocOpBuilder &builder, Value pairs,
                                 int64_t position) {
  auto type = cast<RankedTensorType>(pairs.getType());
  OpFoldResult one = builder.getIndexAttr(1);
  SmallVector<OpFoldResult> offsets(type.getRank(), builder.getIndexAttr(0)),
      strides(type.getRank(), one),
      sizes = tensor::getMixedSizes(builder, builder.getLoc(), pairs);
  offsets.back() = builder.getIndexAttr(position);
  sizes.back() = one;
  return tensor::ExtractSliceOp::create(builder,
                                        type.clone(type.getShape().drop_back()),
                                        pairs, offsets, sizes, strides);
}

void from_linalg::updateType(Operation *function) {
  auto typed = cast<func::FuncOp>(function);
  typed.setFunctionType(
      FunctionType::get(typed.getContext(), typed.front().getArgumentTypes(),
                        typed.front().getTerminator()->getOperandTypes()));
}
