//===- Case.h - A random program, its inputs, and how to compile it -------===//

#ifndef FUSION_TEST_GENERATOR_CASE_H
#define FUSION_TEST_GENERATOR_CASE_H

#include "Runner/Runner.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::fusion::generator {

using ::fusion::ElementType;
using ::fusion::HostTensor;

struct Settings {
  std::string arch;
  bool hasStrictMath = false;
  /// Whether the program is converted to linalg and back before it is compiled.
  bool roundTrips = false;
  /// Whether the program's time is judged, and its values are not.
  bool isEstimated = false;
  /// Seeds the kernels' schedules. With 0 the compiler chooses them.
  uint64_t scheduleSeed = 0;
  /// Whether most of the schedules so drawn give their dots to tensor cores.
  bool favorsTensorCores = false;
  /// Whether they also suit a producer, if the target has warpgroups.
  bool favorsProducers = false;
  /// Seeds the order in which the simulator runs blocks and warps.
  uint32_t orderSeed = 0;
};

std::string getSimulatorOptions(const Settings &settings);

struct Case {
  func::FuncOp getEntry() const {
    return *module.get().getOps<func::FuncOp>().begin();
  }
  Case clone() const { return {module.get().clone(), inputs, settings}; }

  OwningOpRef<ModuleOp> module;
  std::vector<HostTensor> inputs;
  Settings settings;
};

/// Makes a valid program, and inputs that obey its rules on sizes.
Case generateCase(MLIRContext &context, uint64_t seed);

/// Makes such a program around a matrix product or a convolution.
Case generateDots(MLIRContext &context, uint64_t seed);

/// Makes a program that is large enough for its time to depend on how it is
/// fused. Its sizes are static, and its inputs are zeros.
Case generateChain(MLIRContext &context, uint64_t seed);

/// No tensor that such a program has to store has more elements than this.
inline constexpr int64_t kMaxStoredElements = 1 << 23;

/// Returns the case with a boundary after each op that a framework without
/// fusion would run as a kernel.
Case unfuse(const Case &test);

/// Fails if the simulator's estimate of the program's time is more than 1.2
/// times that of the unfused program.
llvm::Error checkEstimate(const Case &test, ::fusion::Runner &simulator);

/// Returns the least work that the schedules of `entry` give to tensor cores,
/// if no size is 0.
double countTensorFlops(func::FuncOp entry);

/// Fails if the launches in the simulator's `report` did less than that.
llvm::Error checkTensorFlops(double promised, const llvm::json::Object &report);

/// Removes the ops and arguments that no result needs.
void prune(Case &test);

/// Gives most kernels of `entry`, which is that of `test` once segmented, a
/// random legal schedule.
LogicalResult scheduleRandomly(func::FuncOp entry, const Case &test);

struct Failure {
  /// The stage that went wrong, and how.
  std::string kind;
  std::string details;
  /// The program as kernels with their random schedules, if it got so far.
  std::string kernels;
};

/// Compiles the case as its settings ask, and runs it on `simulator`. Ends the
/// process, with the name of the stage, if either fails.
::fusion::RunResult simulate(const Case &test, ::fusion::Runner &simulator);

/// The instructions whose use is counted, and how many cases had each.
inline constexpr std::array<StringLiteral, 6> kCountedInstructions = {
    "mma.sync",
    "wgmma.mma_async",
    "cp.async.commit_group",
    "cp.async.bulk.tensor",
    "setmaxnreg",
    "multicast::cluster"};
using Tally = std::array<uint64_t, kCountedInstructions.size()>;

/// Compiles, simulates and checks the case, in a child process
/// so that a crash or a hang is a failure like any other. One that passes is
/// added to `tally`.
std::optional<Failure> runCase(const Case &test, Tally *tally = nullptr);

/// Returns a small case for which `stillFails` holds, as it does for `test`.
Case shrink(Case test, function_ref<bool(const Case &)> stillFails);

} // namespace mlir::fusion::generator

#endif // FUSION_TEST_GENERATOR_CASE_H
