//===- ExpandMath.cpp - Gives scalar ops their numerics -------------------===//
//
// One walk over each kernel replaces ops by expansions, which are final and are
// not visited again. A second walk turns the fp8 values that are left into i8.
//
//===----------------------------------------------------------------------===//

#include "Conversion/MathToNVVM/ExpandMath.h"

#include "Conversion/MathToNVVM/Expansions.h"
#include "Support/Target.h"
#include "fusion/Dialect/Fusion/IR/Fusion.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace mlir::fusion {
#define GEN_PASS_DEF_EXPANDMATHPASS
#include "fusion/Conversion/Passes.h.inc"
} // namespace mlir::fusion

using namespace mlir;
using namespace mlir::fusion;

static bool isScalarOp(Operation *op) {
  return isa_and_present<arith::ArithDialect, math::MathDialect>(
             op->getDialect()) ||
         isa<SpecialOp, PhiloxOp>(op);
}

static LogicalResult checkSupported(Operation *op) {
  if (isa<arith::ScalingExtFOp, arith::ScalingTruncFOp>(op))
    return op->emitOpError("is not supported; write the cast and the scaling "
                           "as separate ops");
  for (Type type :
       llvm::concat<Type>(op->getOperandTypes(), op->getResultTypes())) {
    if (isa<FloatType>(type) && !isFp8(type) &&
        !isa<Float16Type, BFloat16Type, Float32Type, Float64Type>(type))
      return op->emitOpError("needs f64, f32, f16, bf16, f8E4M3FN or f8E5M2, "
                             "but has type ")
             << type;
    if (type.isInteger() && type.getIntOrFloatBitWidth() > 64)
      return op->emitOpError("needs at most 64 bits, but has type ") << type;
    // Vectors only carry data to and from memory.
    if (isa<ShapedType>(type) &&
        !isa<arith::ConstantOp, arith::SelectOp, arith::BitcastOp,
             arith::ExtUIOp, arith::TruncIOp>(op))
      return op->emitOpError("needs scalars, but has type ") << type;
  }
  return success();
}

/// Removes the flags that would let LLVM change a result or make it poison.
static void dropFlags(Operation *op) {
  MLIRContext *context = op->getContext();
  if (auto flagged = dyn_cast<arith::ArithFastMathInterface>(op)) {
    op->setAttr(
        flagged.getFastMathAttrName(),
        arith::FastMathFlagsAttr::get(context, arith::FastMathFlags::none));
  } else if (auto flagged =
                 dyn_cast<arith::ArithIntegerOverflowFlagsInterface>(op)) {
    op->setAttr(flagged.getIntegerOverflowAttrName(),
                arith::IntegerOverflowFlagsAttr::get(context, {}));
  } else if (auto shift = dyn_cast<arith::ShRSIOp>(op)) {
    shift.setIsExact(false);
  } else if (auto shift = dyn_cast<arith::ShRUIOp>(op)) {
    shift.setIsExact(false);
  }
}

/// Returns the replacements for the results of `op`, or none if it stays.
static SmallVector<Value, 2> expand(FormulaBuilder &builder, Operation *op) {
  if (auto both = dyn_cast<math::SincosOp>(op)) {
    SmallVector<Value, 2> results;
    for (Operation *part :
         {math::SinOp::create(builder, both.getOperand()).getOperation(),
          math::CosOp::create(builder, both.getOperand()).getOperation()}) {
      results.push_back(expandFloatOp(builder, part));
      part->erase();
    }
    return results;
  }
  // LLVM may turn a 128-bit product in a loop into a division that NVPTX lacks.
  if (isa<arith::MulUIExtendedOp, arith::MulSIExtendedOp>(op) &&
      op->getResult(0).getType().isInteger(64))
    return {
        arith::MulIOp::create(builder, op->getOperand(0), op->getOperand(1)),
        builder.callIntrinsic(isa<arith::MulUIExtendedOp>(op)
                                  ? "llvm.nvvm.mulhi.ull"
                                  : "llvm.nvvm.mulhi.ll",
                              builder.getI64Type(), op->getOperands())};
  for (auto *family : {expandCast, expandIntegerOp, expandFloatOp})
    if (Value result = family(builder, op))
      return {result};
  return {};
}

static LogicalResult expandOps(gpu::GPUFuncOp kernel, FormulaBuilder &builder) {
  // Erasing late keeps the addresses in the builder's tables unique.
  SmallVector<Operation *> replaced;
  WalkResult result = kernel.walk([&](Operation *op) {
    if (!isScalarOp(op))
      return WalkResult::advance();
    if (failed(checkSupported(op)))
      return WalkResult::interrupt();
    dropFlags(op);
    builder.setInsertionPoint(op);
    builder.setLoc(op->getLoc());
    SmallVector<Value, 2> values = expand(builder, op);
    if (!values.empty()) {
      op->replaceAllUsesWith(values);
      replaced.push_back(op);
    }
    return WalkResult::advance();
  });
  for (Operation *op : replaced)
    op->erase();
  return failure(result.wasInterrupted());
}

/// Makes `value` hold i8 if it holds fp8, and returns whether it did.
static bool retype(Value value) {
  if (!isFp8(getElementTypeOrSelf(value)))
    return false;
  Type i8 = IntegerType::get(value.getContext(), 8);
  auto shaped = dyn_cast<ShapedType>(value.getType());
  value.setType(shaped ? shaped.clone(i8) : i8);
  return true;
}

static TypedAttr getBits(TypedAttr constant, Type type) {
  if (auto dense = dyn_cast<DenseElementsAttr>(constant))
    return dense.bitcast(getElementTypeOrSelf(type));
  return IntegerAttr::get(
      type, cast<FloatAttr>(constant).getValue().bitcastToAPInt());
}

/// After expansion, fp8 values are only moved about, which i8 does as well.
/// Bitcasts become identities, which the conversion to LLVM folds.
static void replaceFp8ByBytes(gpu::GPUFuncOp kernel) {
  kernel.walk([&](Block *block) {
    if (block != &kernel.front())
      llvm::for_each(block->getArguments(), retype);
    for (Operation &op : *block) {
      for (Value result : op.getResults()) {
        auto constant = dyn_cast<arith::ConstantOp>(op);
        if (retype(result) && constant)
          constant.setValueAttr(getBits(constant.getValue(), result.getType()));
      }
    }
  });
}

llvm::cl::ValuesClass mlir::fusion::getMathModeNames() {
  return llvm::cl::values(
      clEnumValN(MathMode::Default, "default", "short forms, within a few ulp"),
      clEnumValN(MathMode::Strict, "strict", "IEEE 754 and libdevice"),
      clEnumValN(MathMode::Fast, "fast", "bare approximate instructions"));
}

namespace {
struct ExpandMathPass : fusion::impl::ExpandMathPassBase<ExpandMathPass> {
  using Base::Base;

  void runOnOperation() override {
    std::optional<Target> target = Target::get(arch, /*oldest=*/0);
    if (!target) {
      getOperation().emitError(Target::describeUnknown(arch, /*oldest=*/0));
      return signalPassFailure();
    }
    getOperation().walk<WalkOrder::PreOrder>([&](gpu::GPUFuncOp kernel) {
      convertBitFields(kernel);
      FormulaBuilder builder(kernel, mode, target->hasFp8Casts());
      kernel.walk(
          [&](vector::FromElementsOp op) { narrowFp8InPairs(builder, op); });
      if (failed(expandOps(kernel, builder)))
        signalPassFailure();
      else
        replaceFp8ByBytes(kernel);
      return WalkResult::skip();
    });
  }
};
} // namespace
