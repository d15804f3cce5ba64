//===- BitFields.cpp - Small integers as floats, with no conversion -------===//
//
// A multiprocessor converts 16 numbers in a cycle, and each takes some shifts
// first. But bits that lie in a float's fraction are a number already:
//
//   (word & 0xF0) ^ bits(2^19)   is   2^19 + the word's second nibble
//
// So one logical instruction and one subtraction widen a quantized weight.
//
//===----------------------------------------------------------------------===//

#include "Conversion/MathToNVVM/Expansions.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <bit>

using namespace mlir;
using namespace mlir::fusion;

static constexpr int kFractionBits = 23, kWidestField = 8, kMaxDepth = 8;
static constexpr int kZero = -1;

namespace {
/// For each bit of a value, which bit of `root` it is, or `kZero`.
struct Bits {
  Value root;
  SmallVector<int, 32> from;
};

/// A number that is some neighbouring bits of `root`, plus `addend`.
struct Field {
  Value root;
  int first, count;
  bool isSigned;
  int64_t addend = 0;
};
} // namespace

/// Distribution leaves arithmetic on a register's position to be folded later.
static IntegerAttr evaluate(Value value, int depth = kMaxDepth) {
  IntegerAttr constant;
  Operation *op = value.getDefiningOp();
  if (matchPattern(value, m_Constant(&constant)) || depth == 0 ||
      !isa_and_present<arith::AddIOp, arith::SubIOp, arith::MulIOp,
                       arith::IndexCastOp, arith::ExtSIOp, arith::TruncIOp>(op))
    return constant;
  SmallVector<Attribute, 2> operands;
  for (Value operand : op->getOperands())
    if (!operands.emplace_back(evaluate(operand, depth - 1)))
      return {};
  SmallVector<OpFoldResult, 1> results;
  if (failed(op->fold(operands, results)) || results.empty())
    return {};
  auto same = dyn_cast<Value>(results[0]);
  return same ? evaluate(same, depth - 1)
              : dyn_cast<IntegerAttr>(cast<Attribute>(results[0]));
}

static Bits trace(Value value, int depth = kMaxDepth) {
  auto width = static_cast<int>(value.getType().getIntOrFloatBitWidth());
  Operation *op = value.getDefiningOp();
  bool isCast =
           isa_and_present<arith::ExtSIOp, arith::ExtUIOp, arith::TruncIOp>(op),
       isShift =
           isa_and_present<arith::ShLIOp, arith::ShRSIOp, arith::ShRUIOp>(op);
  IntegerAttr other = isShift || isa_and_present<arith::AndIOp>(op)
                          ? evaluate(op->getOperand(1))
                          : nullptr;
  if (depth == 0 || !(isCast || other) ||
      (isShift && other.getValue().uge(width)))
    return {value, llvm::to_vector<32>(llvm::seq(width))};
  auto [root, from] = trace(op->getOperand(0), depth - 1);
  if (isShift) {
    uint64_t distance = other.getValue().getZExtValue();
    if (isa<arith::ShLIOp>(op))
      from.insert(from.begin(), distance, kZero);
    else
      from.erase(from.begin(), from.begin() + distance);
  } else if (other) {
    for (auto [position, source] : llvm::enumerate(from))
      source = other.getValue()[position] ? source : kZero;
  }
  from.resize(width, isa<arith::ExtSIOp, arith::ShRSIOp>(op) ? int{from.back()}
                                                             : kZero);
  return {root, from};
}

/// Returns the field that `value` is, read as signed or not.
static std::optional<Field> findField(Value value, bool isSigned) {
  auto [root, from] = trace(value);
  auto width = static_cast<int>(from.size());
  int count = 1;
  while (count < width && from[count] == from[0] + count)
    ++count;
  int above = isSigned && from.back() != kZero ? from[count - 1] : kZero;
  if (from[0] == kZero || count < 2 || count > kWidestField ||
      root.getType().getIntOrFloatBitWidth() > 32 ||
      llvm::any_of(ArrayRef(from).drop_front(count),
                   [&](int source) { return source != above; }))
    return std::nullopt;
  return Field{root, from[0], count, above != kZero};
}

/// A zero point may have been added or subtracted, if that cannot wrap.
static std::optional<Field> findShiftedField(Value value, bool isSigned) {
  Operation *op = value.getDefiningOp();
  IntegerAttr point = isa_and_present<arith::AddIOp, arith::SubIOp>(op)
                          ? evaluate(op->getOperand(1))
                          : nullptr;
  if (point && isSigned && point.getValue().isSignedIntN(kWidestField + 1)) {
    if (std::optional<Field> field = findField(op->getOperand(0), true)) {
      field->addend = point.getInt() * (isa<arith::SubIOp>(op) ? -1 : 1);
      int64_t size = int64_t{1} << field->count,
              least = field->addend - (field->isSigned ? size / 2 : 0);
      unsigned width = value.getType().getIntOrFloatBitWidth();
      if (llvm::isIntN(width, least) && llvm::isIntN(width, least + size - 1))
        return field;
    }
  }
  return findField(value, isSigned);
}

/// Returns the register that holds `field`, and moves that to its place there.
static Value getWord(ImplicitLocOpBuilder &builder, Field &field) {
  Type i32 = builder.getI32Type();
  auto parts = field.root.getDefiningOp<vector::ToElementsOp>();
  int64_t width = field.root.getType().getIntOrFloatBitWidth(),
          total = parts ? width * parts.getNumResults() : 0;
  if (!parts || width < 8 || total % 32 != 0)
    return width == 32 ? field.root
                       : arith::ExtUIOp::create(builder, i32, field.root);
  int64_t first = width * cast<OpResult>(field.root).getResultNumber();
  field.first += static_cast<int>(first % 32);
  Value words = vector::BitCastOp::create(
      builder, VectorType::get(total / 32, i32), parts.getSource());
  return vector::ExtractOp::create(builder, words, first / 32);
}

static Value emitFloat(ImplicitLocOpBuilder &builder, Field field) {
  auto getInt32 = [&](int64_t number) -> Value {
    return arith::ConstantIntOp::create(builder, number, 32);
  };
  Value word = getWord(builder, field);
  // All of a word's upper fields share this shift.
  if (int distance = 32 - kFractionBits;
      field.first + field.count > kFractionBits) {
    word = arith::ShRUIOp::create(builder, word, getInt32(distance));
    field.first -= distance;
  }
  // With its sign flipped, a signed field counts up from its least value.
  float base = std::ldexp(1.0F, kFractionBits - field.first);
  int32_t sign = field.isSigned ? 1 << (field.count - 1) : 0;
  // Given two instructions with a constant each, `ptxas` would keep both.
  Value mask = getInt32(((1 << field.count) - 1) << field.first),
        flipped = getInt32(std::bit_cast<int32_t>(base) | sign << field.first);
  word = LLVM::InlineAsmOp::create(
             builder, word.getType(), ValueRange{word, mask, flipped},
             "lop3.b32 $0, $1, $2, $3, 0x6A;", "=r,r,r,r",
             /*has_side_effects=*/false, /*is_align_stack=*/false,
             LLVM::tailcallkind::TailCallKind::None, nullptr, nullptr)
             .getRes();
  Value bias = arith::ConstantOp::create(
      builder,
      builder.getF32FloatAttr(base + static_cast<float>(sign - field.addend)));
  return arith::SubFOp::create(
      builder, arith::BitcastOp::create(builder, bias.getType(), word), bias);
}

void fusion::convertBitFields(Operation *kernel) {
  kernel->walk([](Operation *op) {
    if (!isa<arith::SIToFPOp, arith::UIToFPOp>(op))
      return;
    Type type = op->getResult(0).getType();
    std::optional<Field> field =
        isa<Float32Type, Float16Type, BFloat16Type>(type)
            ? findShiftedField(op->getOperand(0), isa<arith::SIToFPOp>(op))
            : std::nullopt;
    if (!field)
      return;
    ImplicitLocOpBuilder builder(op->getLoc(), op);
    Value real = emitFloat(builder, *field);
    op->getResult(0).replaceAllUsesWith(
        type.isF32() ? real : arith::TruncFOp::create(builder, type, real));
    op->erase();
  });
}
