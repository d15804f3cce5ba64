//===- Run.cpp - Compiles, simulates and checks one case ------------------===//

#include "Case.h"
#include "Random.h"

#include "Reference/Check.h"
#include "Support/Target.h"
#include "fusion/Compiler/Compiler.h"
#include "fusion/Conversion/Passes.h"
#include "fusion/Dialect/Fusion/IR/Fusion.h"
#include "fusion/Dialect/Fusion/Transforms/Passes.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Support/DebugStringHelper.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

using namespace mlir;
using namespace mlir::fusion;
using namespace mlir::fusion::generator;

/// A case that takes more seconds of CPU time is taken to hang.
static constexpr rlim_t kTimeLimit = 30;

/// What the child prints opens with the kernels that it scheduled, up to this.
static constexpr char kEndOfKernels = '\f';

/// Outlines all but some random ops, defines the entries in the host, and
/// converts the whole. A host may do what one program cannot, such as take a
/// size from data, and `module` is then left as it is.
static LogicalResult outlineAndRejoin(ModuleOp module, uint64_t seed) {
  OwningOpRef<ModuleOp> host = module.clone();
  Random random(seed);
  DenseSet<Operation *> kept;
  for (Operation &op : (*host->getOps<func::FuncOp>().begin()).getOps())
    if (random.percent(20))
      kept.insert(&op);
  OwningOpRef<ModuleOp> entries =
      outlineEntries(*host, {[&](Operation *op) { return kept.erase(op); }});
  for (auto entry : entries->getOps<func::FuncOp>())
    host->lookupSymbol<func::FuncOp>(entry.getName())
        .getBody()
        .takeBody(entry.getBody());
  if (failed(verify(*host)))
    return failure();
  PassManager manager(module.getContext());
  manager.addPass(createConvertLinalgToFusionPass());
  manager.addPass(createSimplifyPass());
  ScopedDiagnosticHandler silence(module.getContext(), [](Diagnostic &) {});
  if (succeeded(manager.run(*host)))
    module.getBodyRegion().takeBody(host->getBodyRegion());
  return success();
}

/// Linalg has no unsigned integers, so the entry gets casts from and to its
/// own. An odd `seed` comes back by way of outlining.
static LogicalResult roundTrip(ModuleOp module, uint64_t seed) {
  func::FuncOp entry = *module.getOps<func::FuncOp>().begin();
  FunctionType signature = entry.getFunctionType();
  PassManager there(module.getContext()), back(module.getContext());
  there.addPass(createFusionToLinalgPass());
  back.addPass(createConvertLinalgToFusionPass());
  if (failed(there.run(module)))
    return failure();
  OpBuilder builder(entry.getBody());
  for (auto [argument, type] :
       llvm::zip(entry.getArguments(), signature.getInputs())) {
    if (Type signless = argument.getType(); signless != type) {
      argument.setType(type);
      auto cast = tensor::BitcastOp::create(builder, entry.getLoc(), signless,
                                            argument);
      argument.replaceAllUsesExcept(cast, cast);
    }
  }
  builder.setInsertionPoint(&entry.front().back());
  for (auto [result, type] :
       llvm::zip(entry.front().back().getOpOperands(), signature.getResults()))
    if (result.get().getType() != type)
      result.set(tensor::BitcastOp::create(builder, entry.getLoc(), type,
                                           result.get()));
  entry.setType(signature);
  if (seed % 2 && failed(outlineAndRejoin(module, seed)))
    return failure();
  return back.run(module);
}

namespace {
struct Compiled {
  std::string program;
  double tensorFlops = 0;
};
} // namespace

static llvm::Expected<Compiled> compile(const Case &test) {
  const Settings &settings = test.settings;
  OwningOpRef<ModuleOp> module = test.module.get().clone();
  std::string message;
  ScopedDiagnosticHandler handler(module->getContext(), [&](Diagnostic &error) {
    message += error.str() + "\n";
  });
  if (settings.roundTrips && failed(roundTrip(*module, settings.orderSeed)))
    return llvm::createStringError(message);
  PassManager segmenter(module->getContext());
  segmenter.addPass(
      createSimplifyPass({/*batchInvariant=*/false, settings.hasStrictMath}));
  segmenter.addPass(createSegmentPass({settings.arch}));
  if (settings.scheduleSeed) {
    if (failed(segmenter.run(*module)) ||
        failed(scheduleRandomly(*module->getOps<func::FuncOp>().begin(), test)))
      return llvm::createStringError(message);
    std::string kernels = debugString(*module) + kEndOfKernels;
    llvm::errs() << kernels;
  }
  CompileOptions options;
  options.arch = settings.arch;
  options.addsSpecificTarget = false;
  options.math = settings.hasStrictMath ? MathMode::Strict : MathMode::Default;
  double tensorFlops = 0;
  if (settings.favorsTensorCores) {
    OwningOpRef<ModuleOp> scheduled = module->clone();
    if (failed(lower(*scheduled, options, Stage::Scheduled)))
      return llvm::createStringError(message);
    tensorFlops = countTensorFlops(*scheduled->getOps<func::FuncOp>().begin());
  }
  // The pipeline verifies nothing, so some cases go by way of their tiles'
  // text.
  if (settings.orderSeed % 4 == 0 &&
      (failed(lower(*module, options, Stage::Tiles)) ||
       !(module = parseSourceString<ModuleOp>(debugString(*module),
                                              module->getContext()))))
    return llvm::createStringError(message);
  FailureOr<std::string> program = compileProgram(*module, options);
  if (failed(program))
    return llvm::createStringError(message);
  return Compiled{*program, tensorFlops};
}

static ::fusion::RunResult run(const Case &test, StringRef program,
                               ::fusion::Runner &simulator) {
  return llvm::ExitOnError("simulator: ")(
      simulator.run(program, "", test.inputs,
                    {.placeAwkwardly = !test.settings.isEstimated}));
}

::fusion::RunResult generator::simulate(const Case &test,
                                        ::fusion::Runner &simulator) {
  return run(test, llvm::ExitOnError("compiler: ")(compile(test)).program,
             simulator);
}

/// Runs in the child, which it ends at the first error. If there is none, it
/// prints the counted instructions that the program has.
static void runStages(const Case &test) {
  using llvm::ExitOnError;
  ::fusion::Runner simulator = ExitOnError("simulator: ")(
      ::fusion::Runner::openSimulator(getSimulatorOptions(test.settings)));
  if (test.settings.isEstimated)
    return ExitOnError("slow: ")(checkEstimate(test, simulator));
  auto [program, tensorFlops] = ExitOnError("compiler: ")(compile(test));
  ::fusion::RunResult result = run(test, program, simulator);
  if (func::FuncOp entry = test.getEntry(); test.settings.hasStrictMath)
    entry->setAttr(FusionDialect::kNoContractionAttr,
                   UnitAttr::get(entry.getContext()));
  CheckResult verdict = ExitOnError("reference: ")(
      checkResults(test.getEntry(), test.inputs, result.outputs));
  if (!verdict.passed)
    ExitOnError("wrong result\n")(llvm::createStringError(verdict.summary));
  ExitOnError("slow: ")(checkTensorFlops(tensorFlops, result.report));
  for (StringRef instruction : kCountedInstructions)
    if (StringRef(program).contains(instruction))
      llvm::errs() << instruction << '\n';
}

/// Names the oldest of the simulator's devices that runs code for `arch`.
static std::string chooseDevice(StringRef arch) {
  unsigned version = Target::get(arch).value().version;
  for (unsigned device : {80, 87, 90, 110})
    if (version <= device)
      return "sm_" + std::to_string(device);
  return "sm_120";
}

std::string generator::getSimulatorOptions(const Settings &settings) {
  // A prime count of blocks seldom falls in step with the grid's rows.
  if (settings.isEstimated)
    return llvm::formatv("device={0} checks=none blocks=spread:7",
                         chooseDevice(settings.arch));
  return llvm::formatv("device={0} seed={1}", chooseDevice(settings.arch),
                       settings.orderSeed);
}

/// Returns what tells one fault from another: how the first line of `details`
/// begins, without its numbers and names.
static std::string classify(StringRef details) {
  std::string kind;
  for (char letter : details.split('\n').first.take_front(200))
    if (!llvm::isDigit(letter))
      kind += letter;
  return kind;
}

std::optional<Failure> generator::runCase(const Case &test, Tally *tally) {
  std::array<int, 2> ends{};
  llvm::outs().flush();
  pid_t child = pipe(ends.data()) == 0 ? fork() : -1;
  if (child < 0)
    llvm::report_fatal_error("cannot start a process");
  if (child == 0) {
    dup2(ends[1], STDERR_FILENO);
    rlimit time = {kTimeLimit, kTimeLimit}, none = {0, 0};
    setrlimit(RLIMIT_CPU, &time);
    setrlimit(RLIMIT_CORE, &none);
    runStages(test);
    _exit(0);
  }
  close(ends[1]);
  SmallString<0> details;
  llvm::cantFail(llvm::sys::fs::readNativeFileToEOF(ends[0], details));
  close(ends[0]);
  int status = 0;
  waitpid(child, &status, 0);
  if (status == 0) {
    for (size_t i = 0; tally && i < tally->size(); ++i)
      (*tally)[i] += details.str().contains(kCountedInstructions[i]);
    return std::nullopt;
  }
  if (WIFSIGNALED(status))
    details.append({"ended by a signal: ", strsignal(WTERMSIG(status)), "\n"});
  size_t end = details.find(kEndOfKernels) + 1;
  StringRef message = details.substr(end);
  return Failure{classify(message), message.str(),
                 details.substr(0, end).rtrim(kEndOfKernels).str()};
}
