//===- DotTest.cpp - What the check allows tensor cores, and no more ------===//

#include "Programs.h"

#include "Reference/Check.h"
#include "Reference/RandomInputs.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::fusion;
using namespace mlir::fusion::test;
using enum ElementType;

namespace {
/// How some hardware adds products.
struct Adder {
  int64_t group;
  int termBits, sumBits;
  /// After so many terms the sum moves to a total in f32.
  int64_t promotion = INT64_MAX;
  int operandBits = 23;
};

constexpr Adder kFloats = {1, 52, 23, 1}, kAmpere = {8, 24, 23},
                kTF32 = {4, 24, 23, INT64_MAX, 10}, kFp8 = {32, 13, 13, 128};
constexpr int64_t kSide = 8;
constexpr StringLiteral kStrict = "fusion.no_contraction",
                        kMayCut = "fusion.tf32";

class Dot : public ProgramTest {
protected:
  void draw(ElementType type, int64_t length, bool isPositive = false);
  /// With `isStored`, the right operand is an argument with all three axes.
  bool accepts(const Numbers &sums, StringRef attribute = "",
               bool isStored = false);
  /// Leaves out the last `missing` terms.
  Numbers multiply(Adder adder, int64_t missing = 0) const;

  std::vector<HostTensor> inputs;
  /// The type of the products.
  StringRef product = "f32";
};
} // namespace

void Dot::draw(ElementType type, int64_t length, bool isPositive) {
  inputs.clear();
  for (uint64_t seed : {1, 2}) {
    Numbers numbers = getNumbers(makeRandomTensor(type, {kSide, length}, seed));
    for (double &number : numbers)
      number = isPositive ? std::abs(number) : number;
    inputs.push_back(makeTensor(type, {kSide, length}, numbers));
  }
}

bool Dot::accepts(const Numbers &sums, StringRef attribute, bool isStored) {
  ElementType type = inputs[0].type;
  int64_t length = inputs[0].shape[1];
  StringRef term = type == F32    ? "f32"
                   : type == F16  ? "f16"
                   : type == BF16 ? "bf16"
                                  : "f8E4M3FN";
  auto extend = [&](StringRef value, StringRef from, StringRef to) {
    return llvm::formatv("{0} {1} : tensor<8x8x{2}x{3}> to tensor<8x8x{2}x{4}>",
                         from == to ? "tensor.cast" : "arith.extf", value,
                         length, from, to)
        .str();
  };
  parse(llvm::formatv(
            R"(
    !matrix = tensor<8x{0}x{1}>
    !all = tensor<8x8x{0}x{1}>
    func.func @f(%a: !matrix, %b: {2}) -> tensor<8x8xf32> attributes {{{3}} {{
      %x = fusion.broadcast %a dims [0, 2] : !matrix to !all
      %y = fusion.broadcast %b dims {4} : {2} to !all
      %u = {5}
      %v = {6}
      %p = arith.mulf %u, %v : tensor<8x8x{0}x{7}>
      %t = {8}
      %s = fusion.reduce add %t dims [2] : tensor<8x8x{0}xf32> to tensor<8x8xf32>
      return %s : tensor<8x8xf32>
    })",
            length, term, isStored ? "!all" : "!matrix", attribute,
            isStored ? "[0, 1, 2]" : "[1, 2]", extend("%x", term, product),
            extend("%y", term, product), product, extend("%p", product, "f32"))
            .str());
  std::vector<HostTensor> given = inputs;
  if (isStored)
    given[1] = makeTensor(type, {kSide, kSide, length}, getNumbers(inputs[1]));
  return cantFail(checkResults(getEntry(), given,
                               makeTensor(F32, {kSide, kSide}, sums)))
      .passed;
}

static double cut(double value, double scale, int bits) {
  double unit = std::ldexp(1, std::ilogb(scale) - bits);
  return scale == 0 ? 0 : std::trunc(value / unit) * unit;
}

Numbers Dot::multiply(Adder adder, int64_t missing) const {
  Numbers a = getNumbers(inputs[0]), b = getNumbers(inputs[1]), sums;
  for (double &operand : llvm::concat<double>(a, b))
    operand = cut(operand, operand, adder.operandBits);
  int64_t length = inputs[0].shape[1];
  for (int64_t at = 0; at < kSide * kSide; ++at) {
    float total = 0;
    double sum = 0;
    for (int64_t start = 0; start < length; start += adder.group) {
      Numbers terms = {std::exchange(sum, 0)};
      for (int64_t k = start; k < start + adder.group && k < length - missing;
           ++k)
        terms.push_back(a[at / kSide * length + k] *
                        b[at % kSide * length + k]);
      double largest =
          std::ranges::max(terms, {}, [](double x) { return std::abs(x); });
      for (double term : terms)
        sum += cut(term, largest, adder.termBits);
      sum = cut(sum, sum, adder.sumBits);
      if ((start + adder.group) % adder.promotion == 0)
        total += float(std::exchange(sum, 0));
    }
    sums.push_back(total + sum);
  }
  return sums;
}

static Numbers scale(Numbers numbers, double factor) {
  for (double &number : numbers)
    number *= factor;
  return numbers;
}

TEST_F(Dot, ALongSumMayFallShortAsTensorCoresMakeIt) {
  draw(F16, 8192, /*isPositive=*/true);
  Numbers biased = multiply(kAmpere);
  EXPECT_TRUE(accepts(biased));
  EXPECT_TRUE(accepts(multiply(kFloats)));
  EXPECT_FALSE(accepts(scale(biased, 0.999)));
  EXPECT_FALSE(accepts(biased, kStrict));
  EXPECT_FALSE(accepts(biased, "", /*isStored=*/true));
}

TEST_F(Dot, ASumOfF32MayNotUnlessItAsksForTF32) {
  draw(F16, 8192, /*isPositive=*/true);
  Numbers biased = multiply(kAmpere);
  for (HostTensor &input : inputs)
    input = makeTensor(F32, input.shape, getNumbers(input));
  EXPECT_FALSE(accepts(biased));
  EXPECT_TRUE(accepts(biased, kMayCut));
}

TEST_F(Dot, OperandsLoseBitsOnlyWhereTheEntryAsksForTF32) {
  draw(F32, 256);
  Numbers coarse = multiply(kTF32);
  EXPECT_TRUE(accepts(coarse, kMayCut));
  EXPECT_TRUE(accepts(multiply(kFloats), kMayCut));
  EXPECT_FALSE(accepts(coarse));
  EXPECT_FALSE(accepts(coarse, (kMayCut + ", " + kStrict).str()));
  EXPECT_FALSE(accepts(coarse, kMayCut, /*isStored=*/true));
  Adder coarser = kTF32;
  --coarser.operandBits;
  EXPECT_FALSE(accepts(multiply(coarser), kMayCut));
}

/// One operand lies just above a step of TF32, and the other just below the
/// next. Noise in their scale tips one or the other, which undoes the error.
TEST_F(Dot, OperandsMayLoseBitsThatAnyNoiseWouldKeep) {
  parse(R"(
    !matrix = tensor<2x2xf32>
    !all = tensor<2x2x2xf32>
    func.func @f(%a: !matrix, %b: !matrix, %s: !matrix) -> !matrix attributes {fusion.tf32} {
      %scale = math.rsqrt %s : !matrix
      %scaled = arith.mulf %b, %scale : !matrix
      %x = fusion.broadcast %a dims [0, 2] : !matrix to !all
      %y = fusion.broadcast %scaled dims [1, 2] : !matrix to !all
      %p = arith.mulf %x, %y : !all
      %sums = fusion.reduce add %p dims [2] : !all to !matrix
      return %sums : !matrix
    })");
  auto repeat = [](double x, double y) {
    return makeTensor(F32, {2, 2}, {x, y, x, y});
  };
  inputs = {repeat(1, -1), repeat(1.5 + 0x3p-23, 1.5 + 0x1p-10 - 0x3p-23),
            repeat(1, 1)};
  auto passes = [&](double sum) {
    return cantFail(checkResults(getEntry(), inputs, repeat(sum, sum))).passed;
  };
  EXPECT_TRUE(passes(0));
  EXPECT_FALSE(passes(0x3p-11));
}

TEST_F(Dot, Fp8KeepsThirteenBitsForNoMoreThan128Terms) {
  for (bool isPositive : {false, true}) {
    draw(F8E4M3FN, 2048, isPositive);
    Numbers promoted = multiply(kFp8);
    EXPECT_TRUE(accepts(promoted));
    EXPECT_FALSE(accepts(promoted, kStrict));
    if (isPositive) {
      EXPECT_FALSE(accepts(multiply({32, 13, 13})));
    }
    for (HostTensor &input : inputs)
      input = makeTensor(BF16, input.shape, getNumbers(input));
    EXPECT_FALSE(accepts(promoted));
  }
}

TEST_F(Dot, AMissingTermAndAnErrorOfOnePercentFailInEveryType) {
  for (auto [type, adder] :
       {std::pair(BF16, kAmpere), {F32, kTF32}, {F8E4M3FN, kFp8}}) {
    for (bool isPositive : {false, true}) {
      SCOPED_TRACE(llvm::formatv("{0} {1}", int(type), isPositive).str());
      draw(type, 512, isPositive);
      EXPECT_TRUE(accepts(multiply(adder), kMayCut));
      EXPECT_FALSE(accepts(multiply(adder, /*missing=*/1), kMayCut));
      for (double factor : {0.99, 1.01})
        EXPECT_FALSE(accepts(scale(multiply(adder), factor), kMayCut));
    }
  }
}

TEST_F(Dot, ANarrowProductMayGoUnrounded) {
  product = "f16";
  inputs.assign(2, makeTensor(F16, {kSide, 2}, {300}));
  EXPECT_TRUE(accepts({HUGE_VAL}));
  EXPECT_TRUE(accepts({180000}));
  EXPECT_FALSE(accepts({180000}, kStrict));
}
