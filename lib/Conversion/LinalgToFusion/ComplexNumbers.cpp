//===- ComplexNumbers.cpp - Complex numbers as their two parts ------------===//
//
// Upstream's patterns turn arithmetic into that on parts. Then an op that only
// moves elements is done once for each part, and one that hands values to a
// region or a function hands over both.
//
//===----------------------------------------------------------------------===//

#include "Conversion/LinalgToFusion/ElementTypes.h"
#include "Conversion/LinalgToFusion/StandIns.h"

#include "mlir/Conversion/ComplexToStandard/ComplexToStandard.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/Transforms/DialectConversion.h"

using namespace mlir;
using namespace mlir::fusion;
using namespace mlir::fusion::from_linalg;

static bool isComplex(Type type) {
  return isa<ComplexType>(getElementTypeOrSelf(type));
}

static Type getPartType(Type type) {
  auto complex = dyn_cast<ComplexType>(getElementTypeOrSelf(type));
  return complex ? withElement(type, complex.getElementType()) : type;
}

static SmallVector<Type> getPartTypes(TypeRange types) {
  SmallVector<Type> parts;
  for (Type type : types)
    parts.append(isComplex(type) ? 2 : 1, getPartType(type));
  return parts;
}

/// Returns the type of `complex` with a last axis of `length` parts.
static RankedTensorType getPairsType(Type complex, int64_t length = 2) {
  SmallVector<int64_t> shape;
  if (auto tensor = dyn_cast<RankedTensorType>(complex))
    shape.assign(tensor.getShape().begin(), tensor.getShape().end());
  shape.push_back(length);
  return RankedTensorType::get(shape,
                               getElementTypeOrSelf(getPartType(complex)));
}

namespace {
class PartSplitter {
public:
  explicit PartSplitter(ModuleOp module)
      : symbols(module), builder(module.getLoc(), module.getContext()) {}

  LogicalResult run(func::FuncOp function);

private:
  SmallVector<Value> getParts(ValueRange values) const;
  void setParts(ValueRange values, ValueRange all);
  void splitPairs(Value value, Value pairs);
  SmallVector<Value> joinPairs(ValueRange values);
  void splitArguments(Block &block);
  LogicalResult splitRegions(Operation *op);
  LogicalResult split(Operation *op);
  LogicalResult splitConstant(Operation *op, Attribute value);
  LogicalResult splitStructured(linalg::LinalgOp op);
  void splitCall(func::CallOp op);
  LogicalResult handOver(Operation *op);
  LogicalResult repeat(Operation *op);

  SymbolTable symbols;
  ImplicitLocOpBuilder builder;
  DenseMap<Value, std::array<Value, 2>> parts;
};
} // namespace

SmallVector<Value> PartSplitter::getParts(ValueRange values) const {
  SmallVector<Value> all;
  for (Value value : values)
    if (isComplex(value.getType()))
      llvm::append_range(all, parts.at(value));
    else
      all.push_back(value);
  return all;
}

void PartSplitter::setParts(ValueRange values, ValueRange all) {
  auto next = all.begin();
  for (Value value : values)
    if (isComplex(value.getType()))
      parts[value] = {*next++, *next++};
    else
      value.replaceAllUsesWith(*next++);
}

void PartSplitter::splitPairs(Value value, Value pairs) {
  if (!isComplex(value.getType()))
    return value.replaceAllUsesWith(pairs);
  for (int64_t side : {0, 1}) {
    Value part = takeFromPairs(builder, pairs, side);
    parts[value][side] =
        isa<TensorType>(value.getType())
            ? part
            : tensor::ExtractOp::create(builder, part, ValueRange());
  }
}

SmallVector<Value> PartSplitter::joinPairs(ValueRange values) {
  return llvm::map_to_vector(values, [&](Value value) -> Value {
    auto type = dyn_cast<RankedTensorType>(value.getType());
    if (!isComplex(value.getType()))
      return value;
    if (!type)
      return tensor::FromElementsOp::create(builder, getParts(value));
    SmallVector<ReassociationIndices> groups;
    for (int64_t axis = 0; axis < type.getRank(); ++axis)
      groups.push_back({axis});
    if (!groups.empty())
      groups.back().push_back(type.getRank());
    auto columns = llvm::map_to_vector(getParts(value), [&](Value part) {
      auto sizes = tensor::getMixedSizes(builder, builder.getLoc(), part);
      sizes.push_back(builder.getIndexAttr(1));
      return Value(tensor::ExpandShapeOp::create(builder, getPairsType(type, 1),
                                                 part, groups, sizes));
    });
    return tensor::ConcatOp::create(builder, type.getRank(), columns);
  });
}

/// The old arguments stay, last, until nothing uses them.
void PartSplitter::splitArguments(Block &block) {
  if (llvm::none_of(block.getArgumentTypes(), isComplex))
    return;
  SmallVector<Value> old(block.getArguments()), all;
  for (Type type : getPartTypes(block.getArgumentTypes()))
    all.push_back(block.insertArgument(all.size(), type, builder.getLoc()));
  setParts(old, all);
  for (Value argument : old)
    if (!isComplex(argument.getType()))
      block.eraseArgument(cast<BlockArgument>(argument).getArgNumber());
}

/// Leaves nothing complex in the regions of `op`.
LogicalResult PartSplitter::splitRegions(Operation *op) {
  for (Region &region : op->getRegions()) {
    for (Block &block : region) {
      SmallVector<Operation *> replaced;
      for (Operation *inner :
           llvm::to_vector(llvm::make_pointer_range(block))) {
        bool isSplit = llvm::any_of(inner->getOperandTypes(), isComplex) ||
                       llvm::any_of(inner->getResultTypes(), isComplex);
        if (failed(isSplit ? split(inner) : splitRegions(inner)))
          return failure();
        if (isSplit)
          replaced.push_back(inner);
      }
      auto forget = [&](Value value) { return parts.erase(value); };
      for (Operation *old : llvm::reverse(replaced)) {
        llvm::for_each(old->getResults(), forget);
        old->erase();
      }
      block.eraseArguments(forget);
    }
  }
  return success();
}

LogicalResult PartSplitter::splitConstant(Operation *op, Attribute value) {
  Value result = op->getResult(0);
  auto make = [&](Attribute part) {
    return arith::ConstantOp::create(builder, cast<TypedAttr>(part));
  };
  if (auto both = dyn_cast<ArrayAttr>(value)) {
    parts[result] = {make(both[0]), make(both[1])};
  } else if (auto resource = dyn_cast<DenseResourceElementsAttr>(value)) {
    splitPairs(result,
               make(DenseResourceElementsAttr::get(
                   getPairsType(result.getType()), resource.getRawHandle())));
  } else if (auto dense = dyn_cast<DenseElementsAttr>(value)) {
    auto type = cast<ShapedType>(getPartType(dense.getType()));
    ArrayRef<char> bytes = dense.getRawData();
    if (dense.isSplat())
      parts[result] = {make(DenseElementsAttr::getFromRawBuffer(
                           type, bytes.take_front(bytes.size() / 2))),
                       make(DenseElementsAttr::getFromRawBuffer(
                           type, bytes.drop_front(bytes.size() / 2)))};
    else
      splitPairs(result, make(DenseElementsAttr::getFromRawBuffer(
                             getPairsType(result.getType()), bytes)));
  } else {
    return builder.emitError("write the constant as 'dense'");
  }
  return success();
}

LogicalResult PartSplitter::splitStructured(linalg::LinalgOp op) {
  SmallVector<AffineMap> maps;
  for (OpOperand &operand : op->getOpOperands())
    maps.append(isComplex(operand.get().getType()) ? 2 : 1,
                op.getMatchingIndexingMap(&operand));
  auto generic = linalg::GenericOp::create(
      builder, getPartTypes(op->getResultTypes()), getParts(op.getDpsInputs()),
      getParts(op.getDpsInits()), maps, op.getIteratorTypesArray());
  setParts(op->getResults(), generic.getResults());
  // A `linalg.map` has no argument for its result.
  Block &body = *op.getBlock();
  for (Value operand : op->getOperands().drop_front(body.getNumArguments()))
    body.addArgument(getElementTypeOrSelf(operand), op.getLoc());
  generic.getRegion().takeBody(op->getRegion(0));
  splitArguments(body);
  return splitRegions(generic);
}

void PartSplitter::splitCall(func::CallOp op) {
  auto types = llvm::map_to_vector(op.getResultTypes(), [](Type type) -> Type {
    return isComplex(type) ? getPairsType(type) : type;
  });
  auto call = func::CallOp::create(builder, op.getCallee(), types,
                                   joinPairs(op.getOperands()));
  for (auto [result, pairs] : llvm::zip(op.getResults(), call.getResults()))
    splitPairs(result, pairs);
}

LogicalResult PartSplitter::handOver(Operation *op) {
  OperationState state(op->getLoc(), op->getName(), getParts(op->getOperands()),
                       getPartTypes(op->getResultTypes()), op->getAttrs());
  for (Region &region : op->getRegions())
    state.addRegion()->takeBody(region);
  Operation *copy = builder.create(state);
  setParts(op->getResults(), copy->getResults());
  for (Region &region : copy->getRegions())
    for (Block &block : region)
      splitArguments(block);
  return splitRegions(copy);
}

/// The region of such an op, if it has one, gives an element.
LogicalResult PartSplitter::repeat(Operation *op) {
  if (failed(splitRegions(op)))
    return failure();
  builder.setInsertionPoint(op);
  Value result = op->getResult(0);
  for (unsigned side : {0, 1}) {
    IRMapping mapping;
    for (Value operand : op->getOperands())
      if (isComplex(operand.getType()))
        mapping.map(operand, parts.at(operand)[side]);
    Operation *copy = builder.clone(*op, mapping);
    copy->getResult(0).setType(getPartType(result.getType()));
    for (Region &region : copy->getRegions())
      region.front().back().eraseOperand(1 - side);
    if (!isComplex(result.getType())) {
      result.replaceAllUsesWith(copy->getResult(0));
      break;
    }
    parts[result][side] = copy->getResult(0);
  }
  return success();
}

LogicalResult PartSplitter::split(Operation *op) {
  builder.setInsertionPoint(op);
  builder.setLoc(op->getLoc());
  if (Attribute value; matchPattern(op, m_Constant(&value)))
    return splitConstant(op, value);
  if (auto structured = dyn_cast<linalg::LinalgOp>(op))
    return splitStructured(structured);
  if (isa<complex::CreateOp>(op)) {
    setParts(op->getResults(), op->getOperands());
  } else if (isa<complex::ReOp, complex::ImOp>(op)) {
    setParts(op->getResults(),
             parts.at(op->getOperand(0))[isa<complex::ImOp>(op)]);
  } else if (auto call = dyn_cast<func::CallOp>(op);
             call &&
             symbols.lookup<func::FuncOp>(call.getCallee()).isPublic()) {
    splitCall(call);
  } else if (auto function = dyn_cast<func::FuncOp>(op->getParentOp());
             isa<func::ReturnOp>(op) && function.isPublic()) {
    func::ReturnOp::create(builder, joinPairs(op->getOperands()));
  } else if (isa<func::CallOp, func::ReturnOp, linalg::YieldOp, tensor::YieldOp,
                 scf::ForOp, scf::WhileOp, scf::IfOp, scf::ExecuteRegionOp,
                 scf::YieldOp, scf::ConditionOp>(op)) {
    return handOver(op);
  } else if (op->getNumResults() == 1 &&
             (isa_and_present<tensor::TensorDialect>(op->getDialect()) ||
              isa<arith::SelectOp, linalg::PackOp, linalg::UnPackOp>(op))) {
    return repeat(op);
  } else {
    return builder.emitError("the op '")
           << op->getName() << "' is not supported on complex numbers: "
           << (hasNoKernel(op->getName()) ? getAdvice(op->getName())
                                          : getAdvice("complex"));
  }
  return success();
}

LogicalResult PartSplitter::run(func::FuncOp function) {
  Block &body = function.front();
  builder.setInsertionPointToStart(&body);
  builder.setLoc(function.getLoc());
  if (function.isPrivate()) {
    function.removeArgAttrsAttr();
    function.removeResAttrsAttr();
    splitArguments(body);
  }
  for (BlockArgument old : SmallVector<BlockArgument>(body.getArguments()))
    if (function.isPublic() && isComplex(old.getType()))
      splitPairs(old, body.insertArgument(old.getArgNumber(),
                                          getPairsType(old.getType()),
                                          old.getLoc()));
  if (failed(splitRegions(function)))
    return failure();
  updateType(function);
  return success();
}

/// Upstream's folders would take (x + y) - y for x.
static LogicalResult lowerArithmetic(ModuleOp module) {
  SmallVector<Operation *> ops;
  module.walk([&](Operation *op) {
    if (isa_and_present<complex::ComplexDialect>(op->getDialect()))
      ops.push_back(op);
  });
  if (ops.empty())
    return success();
  RewritePatternSet patterns(module.getContext());
  populateComplexToStandardConversionPatterns(patterns);
  ConversionTarget target(*module.getContext());
  target.markUnknownOpDynamicallyLegal([](Operation *op) {
    return !isa_and_present<complex::ComplexDialect>(op->getDialect()) ||
           isa<complex::CreateOp, complex::ReOp, complex::ImOp,
               complex::ConstantOp, complex::BitcastOp>(op);
  });
  ConversionConfig config;
  config.foldingMode = DialectConversionFoldingMode::Never;
  return applyPartialConversion(ops, target, std::move(patterns), config);
}

LogicalResult from_linalg::splitComplexNumbers(ModuleOp module) {
  if (!holdsElements(module, llvm::IsaPred<ComplexType>))
    return success();
  // The conversion says what is wrong with these.
  auto functions = llvm::to_vector(module.getOps<func::FuncOp>());
  auto isRefused = [](Operation *op) {
    return WalkResult(failure(
        llvm::any_of(op->getOperandTypes(),
                     llvm::IsaPred<UnrankedTensorType, BaseMemRefType>) ||
        op->getNumSuccessors() > 0));
  };
  if (module.walk(isRefused).wasInterrupted())
    return success();
  if (failed(lowerArithmetic(module)))
    return failure();
  PartSplitter splitter(module);
  for (func::FuncOp function : functions) {
    if (!function.isExternal() && failed(splitter.run(function)))
      return failure();
  }
  return success();
}
