//===- fusion-compile.cpp - Compiles a program ahead of time --------------===//

#include "Compiler/Explain.h"
#include "Conversion/MathToNVVM/ExpandMath.h"
#include "Support/OutputFiles.h"
#include "Support/Text.h"
#include "Target/GPUToPTX.h"
#include "Target/Package.h"
#include "Tuning/TuningFile.h"
#include "fusion/Compiler/Compiler.h"

#include "mlir/Parser/Parser.h"
#include "mlir/Support/FileUtilities.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/WithColor.h"

using namespace mlir;
using namespace mlir::fusion;
using ::fusion::OutputFiles;
namespace cl = llvm::cl;

static cl::OptionCategory category("fusion-compile options");
static cl::opt<std::string> input(cl::Positional, cl::Required,
                                  cl::desc("IN.mlir"), cl::cat(category));
static cl::opt<std::string>
    output("o", cl::Required, cl::value_desc("FILE"),
           cl::desc("Where to write; - is standard output"), cl::cat(category));
static cl::list<std::string>
    archs("arch", cl::CommaSeparated, cl::value_desc("sm_90,..."),
          cl::desc("The GPU architectures; sm_90 by default"),
          cl::cat(category));
static cl::opt<std::string> ptxas(
    "cubin", cl::ValueOptional, cl::value_desc("PTXAS"),
    cl::desc("Add machine code, made by this ptxas or the one on the PATH"),
    cl::cat(category));
/// A program file is the one output that is no stage's text; `Source` stands
/// for it.
static cl::opt<Stage>
    stage("emit", cl::init(Stage::Source), cl::desc("What to write"),
          cl::cat(category),
          cl::values(clEnumValN(Stage::Source, "program",
                                "A program file (the default)"),
                     clEnumValN(Stage::PTX, "ptx", "One PTX module"),
                     clEnumValN(Stage::GPU, "gpu", "Upstream dialects"),
                     clEnumValN(Stage::KernelIR, "kernel-ir",
                                "What each thread does"),
                     clEnumValN(Stage::Tiles, "tiles", "What one block does"),
                     clEnumValN(Stage::Scheduled, "scheduled",
                                "Kernels and their schedules")));
static cl::opt<MathMode> mathMode("math", cl::init(MathMode::Default),
                                  getMathModeNames(),
                                  cl::desc("How exact the arithmetic is"),
                                  cl::cat(category));
static cl::opt<bool>
    batchInvariant("batch-invariant",
                   cl::desc("Give a row the same bits in any batch"),
                   cl::cat(category));
static cl::opt<bool>
    tf32("tf32", cl::desc("Let dots of f32 cut their operands to TF32"),
         cl::cat(category));
static cl::opt<bool> lineInfo("line-info",
                              cl::desc("Name source lines in the PTX"),
                              cl::cat(category));
static cl::opt<std::string>
    tuningPath("tuning", cl::value_desc("FILE"),
               cl::desc("Use the schedules that fusion-run --tune chose"),
               cl::cat(category));
static cl::opt<bool>
    explainText("explain",
                cl::desc("Describe each kernel, and why it ends where it does"),
                cl::cat(category));
static cl::opt<std::string>
    explainGraph("explain-graph", cl::value_desc("FILE.dot"),
                 cl::desc("Draw the kernels for Graphviz"), cl::cat(category));

static FailureOr<std::string> compileForEachArch(ModuleOp module,
                                                 CompileOptions options) {
  std::vector<std::string> files;
  options.addsSpecificTarget = !llvm::is_contained(archs, "sm_90a");
  for (const std::string &arch : archs) {
    options.arch = arch;
    FailureOr<std::string> file =
        compileProgram(*OwningOpRef<ModuleOp>(module.clone()), options);
    if (failed(file))
      return failure();
    files.push_back(std::move(*file));
  }
  llvm::Expected<std::string> file = mergePrograms(files);
  if (file && ptxas.getNumOccurrences())
    file = addCubins(*file, ptxas.empty() ? StringRef("ptxas") : ptxas);
  if (!file)
    return emitError(UnknownLoc::get(module.getContext()),
                     llvm::toString(file.takeError()));
  return std::move(*file);
}

static FailureOr<std::string> compile(ModuleOp module,
                                      const CompileOptions &options) {
  if (stage == Stage::Source)
    return compileForEachArch(module, options);
  if (failed(lower(module, options, stage)))
    return failure();
  if (stage == Stage::PTX)
    return getPTX(module);
  std::string text;
  llvm::raw_string_ostream os(text);
  module.print(os);
  return text;
}

static int refuse(const Twine &message) {
  llvm::WithColor::error() << message << '\n';
  return 1;
}

static int refuse(llvm::Error error) {
  return refuse(llvm::toString(std::move(error)));
}

/// Returns the exit status.
static int writeOutputs(ModuleOp module, const CompileOptions &options) {
  OutputFiles files;
  for (const std::string &path :
       {input.getValue(), tuningPath.getValue(), ptxas.getValue()})
    files.protect(path);
  llvm::Expected<raw_ostream &> os = files.open(output);
  if (!os)
    return refuse(os.takeError());
  llvm::Expected<raw_ostream &> graph =
      explainGraph.empty() ? llvm::nulls() : files.open(explainGraph);
  if (!graph)
    return refuse(graph.takeError());

  if (explainText || !explainGraph.empty()) {
    FailureOr<std::vector<Explanation>> entries = explain(module, options);
    if (failed(entries))
      return 1;
    if (explainText)
      printText(*entries,
                files.usesStandardOutput() ? llvm::errs() : llvm::outs());
    printGraphviz(*entries, *graph);
  }
  FailureOr<std::string> result = compile(module, options);
  if (failed(result))
    return 1;
  *os << *result;
  llvm::Error error = files.commit();
  return error ? refuse(std::move(error)) : 0;
}

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  cl::HideUnrelatedOptions(category);
  cl::ParseCommandLineOptions(argc, argv,
                              "Compiles a tensor program for a GPU\n");

  if (archs.empty())
    archs.push_back(CompileOptions().arch);
  if (stage != Stage::Source && (archs.size() > 1 || ptxas.getNumOccurrences()))
    return refuse(
        "only a program file can hold cubins or several architectures");

  std::string message;
  std::unique_ptr<llvm::MemoryBuffer> file = openInputFile(input, &message);
  if (!file)
    return refuse(message);
  DialectRegistry registry;
  registerDialects(registry);
  registerStandInDialects(registry);
  MLIRContext context(registry);
  context.printOpOnDiagnostic(false);
  llvm::SourceMgr sources;
  SourceMgrDiagnosticHandler handler(sources, &context);
  sources.AddNewSourceBuffer(::fusion::decodeText(std::move(file)), {});
  OwningOpRef<ModuleOp> module = parseSourceFile<ModuleOp>(sources, &context);
  if (!module)
    return 1;
  CompileOptions options{archs.front(), mathMode, lineInfo, batchInvariant};
  options.tf32 = tf32;
  if (tuningPath.getNumOccurrences())
    if (llvm::Error error =
            TuningFile::read(tuningPath).moveInto(options.tuning))
      return refuse(std::move(error));
  return writeOutputs(*module, options);
}
