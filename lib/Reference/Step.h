//===- Step.h - One float op, with its rounding and its noise -------------===//
//
// Two correct runs of a program can differ: sums are taken in other orders,
// multiply-adds are contracted, functions are approximated, and a last bit that
// differs can tip a later rounding. To learn how far such differences carry in
// one program on one input, we run it again with noise of that size added to
// each inexact result. Exact results get none, so integers, comparisons and
// copies of exact data must match in every bit.
//
//===----------------------------------------------------------------------===//

#ifndef FUSION_REFERENCE_STEP_H
#define FUSION_REFERENCE_STEP_H

#include "Reference/Functions.h"

namespace mlir::fusion::reference {

/// What a step does in a sum of products that tensor cores may take.
enum class DotStep : uint8_t {
  None,
  Product,
  TF32Product,
  /// Gives its first operand, a term. The second is the sum of the recent ones.
  Fp8Term,
  Sum
};

/// The trials from 1 to this one have noise.
inline constexpr unsigned kNoisyTrials = 32;
/// In this one, dots cut their operands and sums, and nothing has noise. Noise
/// is never small, so it may always tip some operand over a step of TF32.
inline constexpr unsigned kQuietTrial = kNoisyTrials + 1;

struct Step {
  /// Sets `apply` and `noise`. `trial` seeds the noise, and 0 is without any.
  void prepare(unsigned trial);

  const Function *function;
  const FloatFormat *format;
  Direction direction = Direction::Nearest;
  /// In a combiner whose order is free, the format that the program declares.
  const FloatFormat *accumulates = nullptr;
  DotStep inDot = DotStep::None;
  /// Steps with one number move equal values alike, and others do not.
  uint32_t number = 0;

  /// Returns the op's result. It runs for every element, so all that does not
  /// depend on the operands is worked out beforehand.
  double (*apply)(const Step &, double x, double y, double z) = nullptr;
  struct {
    const FloatFormat *declared, *working;
    /// By how many spacings a rounding to each of those may be off.
    double slack, workingSlack;
    double scale;
    uint64_t seed, argumentSeed;
  } noise = {};
};

} // namespace mlir::fusion::reference

#endif // FUSION_REFERENCE_STEP_H
