//===- fusion-run.cpp - Runs a program on tensors from files --------------===//

#include "Inputs.h"
#include "Outputs.h"
#include "Tuner.h"

#include "Conversion/MathToNVVM/ExpandMath.h"
#include "Dialect/Fusion/IR/Pieces.h"
#include "Dialect/Fusion/IR/Weights.h"
#include "Program/Describe.h"
#include "Reference/Check.h"
#include "Reference/RandomInputs.h"
#include "Support/Target.h"
#include "Support/Text.h"
#include "Tuning/TuningFile.h"
#include "fusion/Compiler/Compiler.h"
#include "fusion/Conversion/Passes.h"
#include "fusion/Dialect/Fusion/IR/Fusion.h"

#include "mlir/Parser/Parser.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/Signals.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/WithColor.h"

namespace cl = llvm::cl;
namespace compiler = mlir::fusion;
namespace format = fusion::format;
using fusion::HostTensor;
using fusion::Runner;
using llvm::createStringError;
using llvm::Expected;

namespace {
enum class DeviceKind : uint8_t { Auto, CUDA, Simulator };

cl::OptionCategory category("fusion-run options");
cl::opt<std::string> inputPath(cl::Positional, cl::Required, cl::cat(category),
                               cl::desc("<IN.mlir or program file>"));
cl::opt<std::string> entryName("entry", cl::value_desc("name"),
                               cl::cat(category),
                               cl::desc("The entry, if there are several"));
cl::opt<DeviceKind> deviceKind(
    "device", cl::desc("Where to run"), cl::cat(category),
    cl::values(clEnumValN(DeviceKind::Auto, "auto", "A GPU if there is one"),
               clEnumValN(DeviceKind::CUDA, "cuda", "A GPU"),
               clEnumValN(DeviceKind::Simulator, "sim", "The simulator")));
cl::list<std::string> inputFlags(
    "input", cl::value_desc("[argument=]file[:tensor]"), cl::cat(category),
    cl::desc("A .npy or .safetensors file, or a number; random by default"));
cl::list<std::string> outputFlags(
    "output", cl::value_desc("[result=]file"), cl::cat(category),
    cl::desc("A .npy or .safetensors file, or - for standard output"));
cl::alias outputAlias("o", cl::aliasopt(outputFlags));
cl::opt<std::string> weightsPath(
    "weights", cl::value_desc("file"), cl::cat(category),
    cl::desc("A program file's weights; its name and .safetensors by default"));
cl::opt<bool> convert("convert", cl::cat(category),
                      cl::desc("Convert inputs to the element types expected"));
cl::list<std::string> sizeFlags(
    "size", cl::value_desc("count or argument=shape"), cl::cat(category),
    cl::desc("The dynamic sizes of random inputs: 1000, or x=8x4096"));
cl::opt<uint64_t> seed("seed", cl::desc("The seed of random inputs"),
                       cl::cat(category));
cl::opt<bool> check("check", cl::cat(category),
                    cl::desc("Compare the results with the CPU reference"));
cl::opt<bool> bench("bench", cl::cat(category),
                    cl::desc("Time the entry beside a copy of as many bytes"));
cl::opt<std::string> reportPath("report", cl::value_desc("file"),
                                cl::cat(category),
                                cl::desc("Describe each launch in JSON"));
cl::opt<bool> describe("describe", cl::cat(category),
                       cl::desc("Print what the program contains, and stop"));
cl::opt<std::string> simulatorOptions(
    "sim", cl::value_desc("key=value ..."), cl::cat(category),
    cl::desc("Simulator options: device, seed, blocks, checks, ptxas"));
cl::opt<bool> counters("counters", cl::cat(category),
                       cl::desc("Print the simulator's table of counters"));
cl::opt<std::string>
    arch("arch", cl::value_desc("sm_90"), cl::cat(category),
         cl::desc("What to compile for; the device by default"));
cl::opt<compiler::MathMode> math("math", cl::desc("How exact float math is"),
                                 cl::cat(category),
                                 cl::init(compiler::MathMode::Default),
                                 compiler::getMathModeNames());
cl::opt<bool> batchInvariant("batch-invariant", cl::cat(category),
                             cl::desc("Give a row the same bits in any batch"));
cl::opt<bool> tf32("tf32", cl::cat(category),
                   cl::desc("Let dots of f32 cut their operands to TF32"));
cl::opt<std::string> tuningPath("tuning", cl::value_desc("file"),
                                cl::cat(category),
                                cl::desc("Use the schedules in a tuning file"));
cl::opt<std::string> tunePath("tune", cl::value_desc("file"), cl::cat(category),
                              cl::desc("Search for faster schedules, add them "
                                       "to a tuning file, and use them"));
cl::opt<unsigned> tuneCandidates(
    "tune-candidates", cl::value_desc("count"), cl::init(40), cl::cat(category),
    cl::desc("The most schedules to try for each kernel; 40 by default"));

/// The file on the command line: a program, or the source of one.
class Subject {
public:
  llvm::Error load();

  /// Compiles the source, if there is one, for `deviceArch` or for --arch.
  llvm::Error compile(const std::string &deviceArch);

  /// Tunes `entry`, and compiles the source again with what was chosen.
  llvm::Error tune(mlir::func::FuncOp entry, llvm::ArrayRef<HostTensor> inputs,
                   Runner &runner);

  /// Returns the source of `entry`, or null if there is none.
  mlir::func::FuncOp findSource(const format::EntryT &entry);

  std::string programFile;
  format::ProgramT program;

private:
  llvm::Error compileSource();

  compiler::CompileOptions options;
  llvm::SourceMgr sources;
  mlir::MLIRContext context;
  mlir::SourceMgrDiagnosticHandler handler{sources, &context};
  mlir::OwningOpRef<mlir::ModuleOp> source;
};
} // namespace

/// The error for a failure that a diagnostic has explained.
static llvm::Error alreadyReported() { return createStringError(""); }

llvm::Error Subject::load() {
  auto buffer = llvm::MemoryBuffer::getFileOrSTDIN(inputPath);
  if (!buffer)
    return createStringError("cannot read '" + inputPath +
                             "': " + buffer.getError().message());
  if (format::isProgramFile((*buffer)->getBuffer())) {
    programFile = (*buffer)->getBuffer();
    for (const cl::Option *option : std::initializer_list<const cl::Option *>{
             &check, &arch, &math, &batchInvariant, &tf32, &tuningPath,
             &tunePath})
      if (option->getNumOccurrences())
        return createStringError("--" + option->ArgStr +
                                 " needs the source, but '" + inputPath +
                                 "' is a compiled program");
    return llvm::Error::success();
  }
  if (weightsPath.getNumOccurrences())
    return createStringError("--weights is for a program file; in a source, "
                             "weights are arguments, which --input gives");
  mlir::DialectRegistry registry;
  compiler::registerDialects(registry);
  compiler::registerStandInDialects(registry);
  context.appendDialectRegistry(registry);
  context.printOpOnDiagnostic(false);
  sources.AddNewSourceBuffer(fusion::decodeText(std::move(*buffer)), {});
  source = mlir::parseSourceFile<mlir::ModuleOp>(sources, &context);
  if (!source)
    return alreadyReported();
  llvm::for_each(source->getOps<mlir::func::FuncOp>(), compiler::exposeWeights);
  if ((*source)->hasAttr(mlir::gpu::GPUDialect::getContainerModuleAttrName()))
    return llvm::Error::success();
  // The reference and the random inputs need Fusion ops.
  mlir::PassManager manager(&context);
  manager.addPass(compiler::createConvertLinalgToFusionPass(
      {math == compiler::MathMode::Fast}));
  return succeeded(manager.run(*source)) ? llvm::Error::success()
                                         : alreadyReported();
}

llvm::Error Subject::compileSource() {
  mlir::OwningOpRef<mlir::ModuleOp> copy = source->clone();
  mlir::FailureOr<std::string> file = compiler::compileProgram(*copy, options);
  if (failed(file))
    return alreadyReported();
  programFile = std::move(*file);
  return llvm::Error::success();
}

llvm::Error Subject::tune(mlir::func::FuncOp entry,
                          llvm::ArrayRef<HostTensor> inputs, Runner &runner) {
  if (!entry)
    return createStringError("--tune needs tensor IR, but '" + inputPath +
                             "' is already lowered to the GPU dialect");
  if (compiler::isControl(entry))
    return createStringError("--tune cannot tune an entry that loops or "
                             "branches at run time");
  // A first run refuses inputs that do not suit the entry.
  if (llvm::Error error =
          runner.run(programFile, entry.getName(), inputs).takeError())
    return error;
  if (llvm::Error error =
          fusion::tune(entry, inputs, runner,
                       {options, tunePath, tuneCandidates}, llvm::errs()))
    return error;
  if (llvm::Error error =
          compiler::TuningFile::read(tunePath, /*mayBeAbsent=*/true)
              .moveInto(options.tuning))
    return error;
  return compileSource();
}

llvm::Error Subject::compile(const std::string &deviceArch) {
  if (source) {
    options.arch = arch.empty() ? deviceArch : arch;
    options.addsSpecificTarget = false;
    options.math = math;
    options.batchInvariant = batchInvariant;
    options.tf32 = tf32;
    if (tuningPath.getNumOccurrences())
      if (llvm::Error error =
              compiler::TuningFile::read(tuningPath).moveInto(options.tuning))
        return error;
    if (llvm::Error error = compileSource())
      return error;
  }
  std::string error;
  std::optional<format::ProgramT> parsed =
      format::parseProgram(programFile, error);
  if (!parsed)
    return createStringError("cannot load '" + inputPath + "': " + error);
  program = std::move(*parsed);
  return llvm::Error::success();
}

mlir::func::FuncOp Subject::findSource(const format::EntryT &entry) {
  if (!source ||
      (*source)->hasAttr(mlir::gpu::GPUDialect::getContainerModuleAttrName()))
    return nullptr;
  return source->lookupSymbol<mlir::func::FuncOp>(entry.name);
}

static Expected<Runner> openDevice() {
  if (deviceKind != DeviceKind::Simulator) {
    Expected<Runner> gpu = Runner::openGPU();
    if (gpu || deviceKind == DeviceKind::CUDA)
      return gpu;
    llvm::WithColor::note()
        << "simulating, as there is no GPU: " << llvm::toString(gpu.takeError())
        << "\n";
  }
  return Runner::openSimulator(simulatorOptions);
}

static Expected<fusion::Inputs> getInputs(const format::EntryT &entry,
                                          mlir::func::FuncOp source) {
  if (!inputFlags.empty() && !sizeFlags.empty())
    return createStringError(
        "--size is for random inputs, but --input is given");
  if (!inputFlags.empty())
    return fusion::readInputs(entry, inputFlags, convert);
  Expected<fusion::Sizes> sizes = fusion::chooseSizes(entry, sizeFlags);
  if (!sizes)
    return sizes.takeError();
  std::vector<HostTensor> inputs;
  if (source) {
    if (llvm::Error error = compiler::makeRandomInputs(source, sizes->fallback,
                                                       seed, sizes->shapes)
                                .moveInto(inputs))
      return error;
    return fusion::Inputs{std::move(inputs)};
  }
  for (auto [argument, shape] : llvm::zip_equal(entry.arguments, sizes->shapes))
    inputs.push_back(fusion::expandAlongZeroStrides(
        compiler::makeRandomTensor(getElementType(argument), shape,
                                   seed + inputs.size()),
        getLiterals(entry, argument.strides)));
  return fusion::Inputs{std::move(inputs)};
}

/// Fails if the run met a fault, or if --check finds its results wrong.
static llvm::Error judge(mlir::func::FuncOp source,
                         llvm::ArrayRef<HostTensor> inputs,
                         const fusion::RunResult &run, llvm::raw_ostream &os) {
  if (run.fault)
    return createStringError(*run.fault);
  if (!check)
    return llvm::Error::success();
  if (!source)
    return createStringError("--check needs tensor IR, but '" + inputPath +
                             "' is already lowered to the GPU dialect");
  auto unit = mlir::UnitAttr::get(source.getContext());
  if (math == compiler::MathMode::Strict)
    source->setAttr(compiler::FusionDialect::kNoContractionAttr, unit);
  if (tf32)
    source->setAttr(compiler::FusionDialect::kTF32Attr, unit);
  auto result = compiler::checkResults(source, inputs, run.outputs);
  if (!result)
    return result.takeError();
  if (!result->passed)
    return createStringError("the results differ from the reference\n" +
                             llvm::StringRef(result->summary).rtrim());
  os << result->summary << "check passed\n";
  return llvm::Error::success();
}

static llvm::Error runEntry(Subject &subject, Runner &runner) {
  std::string failure;
  const format::EntryT *entry =
      findEntry(subject.program.targets.front(), entryName, failure);
  if (!entry)
    return createStringError(failure);
  mlir::func::FuncOp source = subject.findSource(*entry);
  Expected<fusion::Inputs> inputs = getInputs(*entry, source);
  if (!inputs)
    return inputs.takeError();
  fusion::OutputFiles files;
  files.protect(inputPath);
  files.protect(tuningPath);
  if (!entry->weights.empty())
    files.protect(weightsPath.getNumOccurrences()
                      ? weightsPath.getValue()
                      : inputPath + std::string(format::kWeightsSuffix));
  fusion::Outputs outputs(*entry, *inputs, files);
  if (tunePath.getNumOccurrences())
    if (llvm::Error error = files.reserve(tunePath))
      return error;
  if (llvm::Error error = outputs.open(outputFlags, reportPath))
    return error;
  if (tunePath.getNumOccurrences())
    if (llvm::Error error = subject.tune(source, inputs->tensors, runner))
      return error;

  Expected<fusion::RunResult> result = runner.run(
      subject.programFile, entry->name, inputs->tensors,
      {.benchmark = bench,
       .programPath = entry->weights.empty() ? nullptr : inputPath.c_str(),
       .weightsPath =
           weightsPath.getNumOccurrences() ? weightsPath.c_str() : nullptr});
  if (!result)
    return result.takeError();
  llvm::raw_ostream &os =
      files.usesStandardOutput() ? llvm::errs() : llvm::outs();
  printSummary(*entry, *result, os);
  if (counters)
    os << result->table;
  llvm::Error verdict = judge(source, inputs->tensors, *result, os);
  llvm::Error written = outputs.write(*result, /*hasFailed=*/bool(verdict));
  return llvm::joinErrors(std::move(verdict), std::move(written));
}

static llvm::Error run() {
  if (tunePath.getNumOccurrences() &&
      (tuningPath.getNumOccurrences() || describe))
    return createStringError(
        "--tune cannot be combined with --tuning or --describe");
  if (tunePath.getNumOccurrences() && (tunePath.empty() || tunePath == "-"))
    return createStringError("--tune needs the name of a file");
  Subject subject;
  if (llvm::Error error = subject.load())
    return error;
  if (describe) {
    if (llvm::Error error = subject.compile(compiler::CompileOptions().arch))
      return error;
    llvm::outs() << describeProgram(subject.program);
    return llvm::Error::success();
  }
  Expected<Runner> runner = openDevice();
  if (!runner)
    return runner.takeError();
  if (llvm::Error error =
          subject.compile(compiler::Target::chooseFor(runner->getArch())))
    return error;
  return runEntry(subject, *runner);
}

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  std::set_new_handler([] {
    llvm::errs() << "error: out of host memory\n";
    llvm::sys::RunInterruptHandlers(); // Removes the temporary files.
    std::_Exit(1);
  });
  cl::HideUnrelatedOptions(category);
  cl::ParseCommandLineOptions(argc, argv, "Runs a tensor program\n");

  llvm::Error error = run();
  llvm::outs().flush();
  if (!error && llvm::outs().has_error())
    error = createStringError("cannot write to standard output: " +
                              llvm::outs().error().message());
  llvm::outs().clear_error();
  if (!error)
    return 0;
  if (std::string message = llvm::toString(std::move(error)); !message.empty())
    llvm::WithColor::error() << message << "\n";
  return 1;
}
