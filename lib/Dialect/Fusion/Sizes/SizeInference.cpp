//===- SizeInference.cpp - The walk over an entry, and its constraints ----===//

#include "Dialect/Fusion/Sizes/SizeInference.h"

#include "Dialect/Fusion/Sizes/ElementLimit.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::fusion;

FailureOr<std::unique_ptr<SizeAnalysis>> SizeAnalysis::run(func::FuncOp entry) {
  if (!entry.getBody().hasOneBlock())
    return entry.emitError("an entry must have one block");
  std::unique_ptr<SizeAnalysis> analysis(new SizeAnalysis(entry));
  if (failed(SizeInference(*analysis).run()))
    return failure();
  return analysis;
}

InFlightDiagnostic SizeInference::fail() {
  InFlightDiagnostic error = current->emitOpError();
  if (std::exchange(hasFailed, true))
    error.abandon();
  return error;
}

void SizeInference::learn(Expr variable, Expr value) {
  for (Expr &solution : analysis.solutions)
    if (solution)
      solution = solution.replace(variable, value);
  analysis.solutions[variable.asAtom()->tag] = value;
}

/// A solution may mention its own variable where applying it twice changes
/// nothing, as with n = 8 * (n floordiv 8) and n = max(n, 0).
void SizeInference::learnFrom(const Constraint &constraint) {
  Expr a = constraint.found, b = constraint.expected;
  auto isVariable = [](Expr e) {
    return e.asAtom() && e.asAtom()->isVariable();
  };
  if (constraint.relation == AtLeast && isVariable(a) && b == 0)
    return learn(a, max(a, b));
  if (constraint.relation != Equal)
    return;
  // Of two variables keep the older, unless only the other is known to be
  // small.
  if (!isVariable(a) || (isVariable(b) && b.asAtom()->age > a.asAtom()->age &&
                         a.getRange().lo >= 0))
    std::swap(a, b);
  if (isVariable(a) && b.replace(a, b) == b)
    learn(a, b);
}

void SizeInference::require(Expr found, Constraint::Relation relation,
                            Expr expected, const Twine &what) {
  found = analysis.resolve(found);
  expected = analysis.resolve(expected);
  SmallVector<Expr, 2> margins;
  if (relation != AtMost)
    margins.push_back(found - expected);
  if (relation != AtLeast)
    margins.push_back(expected - found);

  bool isKnown = true;
  for (Expr margin : margins) {
    if (margin.getRange().hi < 0 && found.asConstant() &&
        expected.asConstant()) {
      static constexpr std::array kWords = {"", "at least ", "at most "};
      fail() << what << " is " << found.getConstant() << ", expected "
             << kWords[relation] << expected.getConstant();
      return;
    }
    if (margin.getRange().hi < 0) {
      fail() << what << " is wrong, whatever the sizes of the arguments";
      return;
    }
    isKnown &= margin.isNonNegative() || !facts.insert(margin).second;
  }
  if (isKnown)
    return;
  Constraint constraint{relation, found, expected, current};
  if (!isa<cf::AssertOp>(current))
    analysis.unchecked.push_back(constraint);
  learnFrom(constraint);
}

void SizeInference::requireShape(ArrayRef<Expr> found, ArrayRef<Expr> expected,
                                 const Twine &what) {
  for (auto [dim, size, wanted] : llvm::enumerate(found, expected))
    if (size != wanted)
      require(size, Equal, wanted,
              "the size of " + what + " along axis " + Twine(dim));
}

/// Refuses a magnitude at which the arithmetic on sizes could wrap.
void SizeInference::requireSmall(double least, const Twine &what,
                                 int limitLog2) {
  if (least > std::ldexp(1, limitLog2))
    fail() << what << " is more than the limit of 2^" << limitLog2;
}

double SizeInference::getLeastMagnitude(Expr expr) {
  auto [lo, hi] = expr.getRange();
  return std::abs(static_cast<double>(std::clamp<int64_t>(0, lo, hi)));
}

Expr SizeInference::getSize(OpFoldResult index) {
  if (Expr size = analysis.getSize(index))
    return size;
  fail() << "needs a size that is computed only from the arguments' sizes and "
            "from integer arguments, by arithmetic on 'index'";
  return constant(1);
}

Shape SizeInference::getDeclaredShape(Value result, ValueRange dynamicSizes) {
  auto next = dynamicSizes.begin();
  return llvm::map_to_vector<4>(getStaticShape(result), [&](int64_t size) {
    return ShapedType::isStatic(size) ? constant(size) : getSize(*next++);
  });
}

Shape SizeInference::getCommonShape(ValueRange values) {
  std::optional<Shape> common;
  for (auto [position, value] : llvm::enumerate(values)) {
    if (!isa<RankedTensorType>(value.getType()))
      continue;
    if (common)
      requireShape(shapeOf(value), *common, "operand " + Twine(position));
    else
      common = shapeOf(value);
  }
  return common.value_or(Shape());
}

void SizeInference::define(Value result, const Shape &shape) {
  Shape &defined = analysis.shapes[result] = shape;
  double count = 1;
  for (auto [dim, size, declared] :
       llvm::enumerate(defined, getStaticShape(result))) {
    auto check = [&](Expr found, Constraint::Relation relation,
                     int64_t expected) {
      require(found, relation, constant(expected),
              "the size of the result along axis " + Twine(dim));
    };
    if (ShapedType::isStatic(declared)) {
      if (size != declared)
        check(std::exchange(size, constant(declared)), Equal, declared);
    } else if (size.getRange().lo < 0 &&
               !isa<tensor::EmptyOp, KernelOp>(current)) {
      check(size, AtLeast, 0);
    }
    count *= std::max(getLeastMagnitude(size), 1.0);
  }
  if (count > kMaxElements)
    requireSmall(count, "the number of elements", getElementLimitLog2(result));
}

/// A batch of fixed rows is planned for as if it had this many elements. Too
/// high a guess costs a launch or two, and too low a one most of the GPU.
static constexpr int64_t kBatchElements = 1 << 25;
/// It has at least so many rows, unless that makes more elements than the
/// second. There are never fewer than the third.
static constexpr int64_t kUsualBatch = 4096, kHugeElements = 1 << 28,
                         kMinBatch = 16;

/// `most` is how many rows a tensor has room for.
static int64_t guessBatch(int64_t most) {
  return std::max(most / (kMaxElements / kBatchElements),
                  std::clamp(most / (kMaxElements / kHugeElements), kMinBatch,
                             kUsualBatch));
}

void SizeInference::visitArgument(BlockArgument argument) {
  if (argument.getType().isIndex())
    analysis.sizes[argument] = analysis.getVariable(
        {Source::Signed, argument, 0},
        analysis.entry.getArgAttr(argument.getArgNumber(),
                                  FusionDialect::kResidentClustersAttr)
            ? Interval{0, INT32_MAX}
            : Interval());
  ArrayRef<int64_t> declared = getStaticShape(argument);
  int64_t most = kMaxElements;
  for (int64_t size : declared)
    most /= std::max<int64_t>(size, 1);
  bool isBatch =
      declared.size() > 1 && ShapedType::isStaticShape(declared.drop_front());
  auto describe = [&](Source::Kind kind, ArrayRef<int64_t> entries) {
    Shape exprs;
    for (auto [dim, entry] : llvm::enumerate(entries))
      exprs.push_back(ShapedType::isStatic(entry)
                          ? constant(entry)
                          : analysis.getVariable(
                                {kind, argument, static_cast<unsigned>(dim)},
                                {0, kind == Source::Dim ? most : kMaxElements},
                                kind == Source::Dim && isBatch
                                    ? constant(guessBatch(most))
                                    : Expr()));
    return exprs;
  };
  analysis.shapes[argument] = describe(Source::Dim, declared);
  if (auto strides = analysis.entry.getArgAttrOfType<DenseI64ArrayAttr>(
          argument.getArgNumber(), FusionDialect::kStridesAttr))
    analysis.strides[argument] = describe(Source::Stride, strides);
}

void SizeInference::visitBlock(Block &block) {
  for (Operation &op : block) {
    if (hasFailed)
      return;
    current = &op;
    llvm::TypeSwitch<Operation *>(&op)
        .Case<BroadcastOp, ReshapeOp, PermuteOp, SliceOp, UpdateSliceOp, PadOp,
              ConcatOp, GatherOp, ScatterOp, ReduceOp, RaggedToPaddedOp,
              PaddedToRaggedOp, RaggedBroadcastOp, RaggedReduceOp, KernelOp,
              scf::IfOp, cf::AssertOp, func::ReturnOp>(
            [&](auto typed) { visit(typed); })
        .Case(
            [&](SortOp sort) { visitSort(sort.getInput(), sort.getDim(), {}); })
        .Case<TopKOp, SortWordsOp>([&](auto typed) {
          visitSort(op.getOperand(0), typed.getDim(), typed.getCount());
        })
        .Case<IotaOp, RandomOp>([&](auto typed) {
          define(typed, getDeclaredShape(typed, typed.getSizes()));
        })
        .Case<tensor::EmptyOp, tensor::SplatOp>([&](auto typed) {
          define(typed, getDeclaredShape(typed, typed.getDynamicSizes()));
        })
        .Default([&](Operation *) { visitOther(); });
  }
}

/// Handles sizes, constants, and ops whose results have their operands' shape.
void SizeInference::visitOther() {
  for (Value result : current->getResults()) {
    if (result.getType().isIndex()) {
      if (Expr size = inferSize())
        analysis.sizes[result] = size;
    } else if (isa<arith::ConstantOp, tensor::FromElementsOp>(current)) {
      define(result, getDeclaredShape(result, {}));
    } else if (isa<RankedTensorType>(result.getType())) {
      Shape shape = getCommonShape(current->getOperands());
      if (shape.size() == getStaticShape(result).size())
        define(result, shape);
      else
        fail() << "is not supported";
    }
  }
}
