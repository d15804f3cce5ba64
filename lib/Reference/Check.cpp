//===- Check.cpp - Compares results with the reference's ------------------===//

#include "Reference/Check.h"
#include "Reference/Interpreter.h"
#include "Reference/Step.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::fusion;
using namespace mlir::fusion::reference;

/// An element that fewer runs leave finite has no tolerance to be trusted.
static constexpr unsigned kLeastFiniteTrials = 8;

static double getDistance(double a, double b) {
  if (a == b)
    return 0;
  if (std::isnan(a) || std::isnan(b))
    return std::isnan(a) == std::isnan(b) ? 0 : HUGE_VAL;
  return std::abs(a - b);
}

/// Calls `action` with each position at which two tensors differ, and how far
/// apart they are there. Floats are f64 here.
template <typename Action>
static void forEachDifference(const HostTensor &left, const HostTensor &right,
                              Action action) {
  if (left.data == right.data)
    return;
  bool holdsFloats = isFloat(left.type);
  for (int64_t i = 0, count = left.getNumElements(); i < count; ++i) {
    double distance = 0;
    if (holdsFloats) {
      distance = getDistance(getDouble(left, i), getDouble(right, i));
    } else {
      uint64_t x = getBits(left, i), y = getBits(right, i);
      bool isBelow = isSigned(left.type) ? int64_t(x) < int64_t(y) : x < y;
      distance = double(isBelow ? y - x : x - y);
    }
    if (distance > 0)
      action(i, distance);
  }
}

static std::string describeElement(const HostTensor &tensor, int64_t position) {
  uint64_t bits = getBits(tensor, position);
  if (isFloat(tensor.type))
    return llvm::formatv("{0}",
                         llvm::format("%.9g", std::bit_cast<double>(bits)));
  return isSigned(tensor.type) ? llvm::itostr(int64_t(bits))
                               : llvm::utostr(bits);
}

namespace {
/// One of the reference's results, and how far noise has moved each element.
struct Expectation {
  /// Whether `other` has a NaN or an infinity at a position where it differs.
  static bool isSpecial(const HostTensor &other, int64_t position) {
    return isFloat(other.type) && !std::isfinite(getDouble(other, position));
  }

  /// Returns the error of an element of `other` that is `distance` away. An
  /// infinity of the reference's counts as the largest finite value.
  double getError(const HostTensor &other, int64_t position,
                  double distance) const {
    if (!isFloat(type) || !std::isinf(getDouble(value, position)))
      return distance;
    const FloatFormat &format = FloatFormat::get(type);
    double edge = std::copysign(format.largest, getDouble(value, position));
    return std::abs(edge - getDouble(other, position)) +
           format.getSpacing(edge);
  }

  /// Widens the tolerances by the finite results of a noisy run.
  void allow(const HostTensor &noisy) {
    tolerances.resize(value.getNumElements());
    numSpecial.resize(value.getNumElements());
    forEachDifference(noisy, value, [&](int64_t position, double distance) {
      if (isSpecial(noisy, position))
        ++numSpecial[position];
      else
        tolerances[position] = std::max(
            tolerances[position], 2 * getError(noisy, position, distance));
    });
  }
  double getTolerance(int64_t position) const {
    return tolerances.empty() ? 0 : tolerances[position];
  }

  /// Whether rounding alone all but always makes this element NaN or infinite.
  bool isUnstable(int64_t position) const {
    return !numSpecial.empty() &&
           numSpecial[position] > kNoisyTrials - kLeastFiniteTrials;
  }

  ElementType type;
  HostTensor value;
  std::vector<double> tolerances = {};
  std::vector<uint8_t> numSpecial = {};
};

/// The elements of one result that no noise has yet accounted for.
class Comparison {
public:
  Comparison(const HostTensor &output, const Expectation &expectation);

  bool agrees() const {
    return mismatch.empty() && doubts.empty() && specials.empty();
  }
  bool hasDoubts() const { return !doubts.empty(); }
  std::vector<bool> getDoubtMask() const {
    std::vector<bool> mask(expectation.value.getNumElements());
    for (const Doubt &doubt : doubts)
      mask[doubt.position] = true;
    return mask;
  }

  /// Drops the doubts that the tolerances now cover.
  void settle() {
    llvm::erase_if(doubts, [&](const Doubt &doubt) {
      if (doubt.error <= expectation.getTolerance(doubt.position))
        return true;
      numUnstable += expectation.isUnstable(doubt.position);
      return expectation.isUnstable(doubt.position);
    });
  }

  std::string describe() const;

private:
  struct Doubt {
    int64_t position;
    double error;
  };

  std::string describeAt(int64_t position) const;

  const Expectation &expectation;
  HostTensor found;
  /// Why the tensors cannot be compared, if they cannot.
  std::string mismatch;
  std::vector<Doubt> doubts;
  /// Where there is a NaN or an infinity that the reference lacks.
  std::vector<int64_t> specials;
  size_t numDifferent = 0, numUnstable = 0;
  double largestError = 0;
};
} // namespace

Comparison::Comparison(const HostTensor &output, const Expectation &expectation)
    : expectation(expectation), found(widenFloats(output)) {
  const HostTensor &expected = expectation.value;
  if (output.type != expectation.type || output.shape != expected.shape) {
    mismatch = llvm::formatv(
        "is a {0}, expected {1}", describeType(output),
        describeType(HostTensor(expectation.type, expected.shape)));
    return;
  }
  forEachDifference(found, expected, [&](int64_t position, double distance) {
    if (Expectation::isSpecial(found, position))
      return specials.push_back(position);
    doubts.push_back(
        {position, expectation.getError(found, position, distance)});
    largestError = std::max(largestError, distance);
  });
  numDifferent = doubts.size();
}

std::string Comparison::describeAt(int64_t position) const {
  const HostTensor &expected = expectation.value;
  SmallVector<int64_t> indices =
      delinearize(position, computeSuffixProduct(expected.shape));
  return llvm::formatv("differs from the reference in {0} of {1} elements: "
                       "[{2}] is {3}, expected {4}",
                       doubts.size() + specials.size(),
                       expected.getNumElements(), llvm::iterator_range(indices),
                       describeElement(found, position),
                       describeElement(expected, position));
}

std::string Comparison::describe() const {
  int64_t count = expectation.value.getNumElements();
  if (!mismatch.empty())
    return mismatch;
  if (!specials.empty())
    return describeAt(specials.front());
  if (numDifferent == 0)
    return llvm::formatv("matches the reference in all {0} elements", count);
  if (doubts.empty())
    return llvm::formatv(
        "matches the reference: {0} of {1} elements differ, by at most {2}, "
        "all within tolerance{3}",
        numDifferent, count, llvm::format("%.3g", largestError),
        numUnstable ? llvm::formatv(" but {0} that one rounding can make NaN "
                                    "or infinite, which are not judged",
                                    numUnstable)
                          .str()
                    : "");
  const Doubt &worst = *std::ranges::max_element(doubts, {}, [&](Doubt doubt) {
    return doubt.error / expectation.getTolerance(doubt.position);
  });
  return llvm::formatv(
      "{0} within {1}", describeAt(worst.position),
      llvm::format("%.3g", expectation.getTolerance(worst.position)));
}

llvm::Expected<CheckResult>
mlir::fusion::checkResults(func::FuncOp entry, ArrayRef<HostTensor> inputs,
                           ArrayRef<HostTensor> outputs) {
  llvm::Expected<Interpreter> interpreter = Interpreter::create(entry, inputs);
  if (!interpreter)
    return interpreter.takeError();
  std::vector<HostTensor> results;
  if (llvm::Error error = interpreter->run(0).moveInto(results))
    return error;
  if (outputs.size() != results.size())
    return CheckResult{false, llvm::formatv("expected {0} results, found {1}\n",
                                            results.size(), outputs.size())};
  std::vector<Expectation> expectations;
  for (auto [result, type] : llvm::zip(results, entry.getResultTypes()))
    expectations.push_back({findElementType(type).value(), std::move(result)});
  std::vector<Comparison> comparisons;
  for (auto [output, expectation] : llvm::zip(outputs, expectations))
    comparisons.emplace_back(output, expectation);

  // Tolerances only grow with each run, so stopping as soon as every element is
  // within its own gives the verdict that all the runs would.
  for (unsigned trial = 1;
       trial <= kQuietTrial &&
       std::ranges::any_of(comparisons, &Comparison::hasDoubts);
       ++trial) {
    // An element that has passed needs its tolerance no more.
    auto wanted = llvm::map_to_vector(comparisons,
                                      std::mem_fn(&Comparison::getDoubtMask));
    std::vector<HostTensor> noisyResults;
    if (llvm::Error error =
            interpreter->run(trial, wanted).moveInto(noisyResults))
      return error;
    for (auto [expectation, noisy] : llvm::zip(expectations, noisyResults))
      expectation.allow(noisy);
    std::ranges::for_each(comparisons, &Comparison::settle);
  }

  CheckResult verdict;
  for (auto [number, comparison] : llvm::enumerate(comparisons)) {
    verdict.passed &= comparison.agrees();
    verdict.summary +=
        llvm::formatv("result {0} {1}\n", number, comparison.describe());
  }
  return verdict;
}
