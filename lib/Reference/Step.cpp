//===- Step.cpp - One float op, with its rounding and its noise -----------===//

#include "Reference/Step.h"

#include <algorithm>
#include <bit>
#include <cmath>

using namespace mlir::fusion::reference;

/// Returns by how many of its spacings a rounding to `format` may be off. The
/// wide formats are divided, and their square roots taken, approximately.
static double getRoundingSlack(const FloatFormat &format) {
  if (format.width <= 16)
    return 1;
  return format.width == 32 ? 4 : 64;
}

/// Returns the format in which a GPU evaluates functions on `format`.
static const FloatFormat &getWorkingFormat(const FloatFormat &format) {
  return FloatFormat::get(format.width == 64 ? fusion::ElementType::F64
                                             : fusion::ElementType::F32);
}

static uint64_t mix(uint64_t bits) {
  bits = (bits ^ bits >> 32) * 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 29) * 0xbf58476d1ce4e5b9;
  return bits ^ bits >> 32;
}

/// Moves `value` up or down by 1/2 to 3/4 of `error`, keeping its sign. The
/// check allows twice what it sees, which is then one `error` and never two.
/// Equal values move alike, because their real errors would not cancel either.
static double disturb(double value, double error, uint64_t seed) {
  uint64_t random = mix(seed + std::bit_cast<uint64_t>(value));
  // A branch on the random sign would be mispredicted half of the time.
  auto share = std::bit_cast<double>((~random & uint64_t{1} << 63) |
                                     std::bit_cast<uint64_t>(0.5) |
                                     (random & 0xffff) << 35);
  return std::copysign(value + share * error, value);
}

/// Returns whether `rounded`, which came from `value`, may have lost any bits.
/// A double that is no longer than a float is taken to have lost none.
static bool isInexact(const FloatFormat &format, double value, double rounded) {
  if (format.width < 64)
    return value != rounded;
  return std::countr_zero(std::bit_cast<uint64_t>(value)) < 29;
}

static double applyExact(const Step &step, double x, double y, double z) {
  return step.function->evaluate({x, y, z, *step.format});
}

static double applyRounded(const Step &step, double x, double y, double z) {
  return step.format->round(applyExact(step, x, y, z), step.direction);
}

template <Accuracy Kind>
static double applyNoisy(const Step &step, double x, double y, double z) {
  const auto &[declared, working, slack, workingSlack, scale, seed,
               argumentSeed] = step.noise;
  // Reducing an argument rounds it, and the function's slope magnifies that.
  // 0 and 1 stay, since they are exact and end many functions' domains.
  if (Kind == Accuracy::Approximate && std::isfinite(x) && x != 0 &&
      std::abs(x) != 1) {
    const FloatFormat &format = getWorkingFormat(*step.format);
    x = disturb(x, getRoundingSlack(format) * format.getSpacing(x),
                argumentSeed);
  }

  double value = applyExact(step, x, y, z);
  double rounded = step.format->round(value, step.direction);
  if (value == 0 || !std::isfinite(rounded))
    return rounded;
  // How far from `rounded` a correct program's result may lie.
  double error = slack * declared->getSpacing(rounded);
  if (Kind == Accuracy::Approximate) {
    // Hardware approximations flush subnormal results.
    if (std::abs(value) < working->leastNormal)
      error = std::max(error, working->leastNormal);
    error = std::max(error, 8 * workingSlack * working->getSpacing(rounded));
  } else if (!step.accumulates && !isInexact(*declared, value, rounded)) {
    return rounded;
  }
  // Weights that meet in one narrow number need not if a scale moves past it.
  uint64_t source =
      declared->width <= 16 ? mix(std::bit_cast<uint64_t>(value)) : 0;
  double noisy = disturb(rounded, scale * error, seed + source);
  return std::abs(noisy) > declared->largest ? declared->round(noisy) : noisy;
}

/// Cuts `value` toward zero, to a multiple of `steps` spacings of f32 at
/// `scale`.
static double cut(double value, double scale, double steps) {
  static const FloatFormat &f32 = FloatFormat::get(fusion::ElementType::F32);
  double unit = steps * f32.getSpacing(scale);
  return std::isfinite(unit) ? std::trunc(value / unit) * unit : value;
}

static double multiplyExactly(const Step &, double x, double y, double) {
  return x * y;
}

static double multiplyTF32(const Step &, double x, double y, double) {
  return cut(x, x, 0x1p13) * cut(y, y, 0x1p13);
}

/// Adds as the coarsest tensor cores would if each product were a group of its
/// own. They cut every term at one bit more than f32 has, and then their sum.
static double addCutting(const Step &, double x, double y, double) {
  double larger = std::max(std::abs(x), std::abs(y));
  double sum = cut(x, larger, 0.5) + cut(y, larger, 0.5);
  return cut(sum, sum, 1);
}

static double keepTerm(const Step &, double term, double, double) {
  return term;
}

/// Tensor cores cut a product of fp8 at 13 bits of the sum of up to 128 before
/// it, which twice `recent` stands for. The noise stands for what it costs the
/// others of its group, and for other groupings.
static double cutFp8Term(const Step &step, double term, double recent, double) {
  if (!std::isfinite(term))
    return term;
  double kept = cut(term, 2 * recent, 0x1p10);
  uint64_t seed = step.noise.seed + mix(std::bit_cast<uint64_t>(recent));
  return kept - term + disturb(term, 0x1p-9 * std::abs(term), seed);
}

void Step::prepare(unsigned trial) {
  const FloatFormat &declared = accumulates ? *accumulates : *format;
  const FloatFormat &working = getWorkingFormat(declared);
  uint64_t seed = uint64_t{trial} << 32 | number;
  // A step that is exact in this order need not be in another, and the error
  // of the other order adds to that of this one.
  double scale = accumulates && declared.width <= 16 ? 2 : 1;
  noise = {&declared,
           &working,
           getRoundingSlack(declared),
           getRoundingSlack(working),
           scale,
           mix(seed),
           mix(~seed)};
  bool isQuiet = trial == 0 || trial == kQuietTrial;
  apply = function->accuracy == Accuracy::Exact ? applyExact
          : isQuiet                             ? applyRounded
          : function->accuracy == Accuracy::Rounded
              ? applyNoisy<Accuracy::Rounded>
              : applyNoisy<Accuracy::Approximate>;
  // A dot need not go to tensor cores, so about half of the runs do without.
  if (inDot == DotStep::Fp8Term)
    apply = isQuiet ? keepTerm : cutFp8Term;
  else if (inDot != DotStep::None && (isQuiet ? trial != 0 : noise.seed % 2))
    apply = inDot == DotStep::Sum           ? addCutting
            : inDot == DotStep::TF32Product ? multiplyTF32
                                            : multiplyExactly;
}
