//===- Compiler.cpp - The pipeline ----------------------------------------===//

#include "fusion/Compiler/Compiler.h"

#include "Compiler/Explain.h"
#include "Conversion/LinalgToFusion/LinalgToFusion.h"
#include "Conversion/MathToNVVM/ExpandMath.h"
#include "Explain/Passes.h"
#include "Plan/ProgramWriter.h"
#include "Support/Target.h"
#include "Target/GPUToPTX.h"
#include "Target/Package.h"
#include "Tuning/Passes.h"
#include "fusion/Conversion/Passes.h"
#include "fusion/Dialect/Fusion/IR/Fusion.h"
#include "fusion/Dialect/Fusion/Transforms/Passes.h"
#include "fusion/Dialect/KernelIR/IR/KernelIR.h"
#include "fusion/Dialect/KernelIR/Transforms/Passes.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/ADT/StringExtras.h"

namespace mlir::fusion {
#define GEN_PASS_DEF_FUSIONTOKERNELIRPASS
#include "fusion/Conversion/Passes.h.inc"
} // namespace mlir::fusion

using namespace mlir;
using namespace mlir::fusion;

void fusion::registerDialects(DialectRegistry &registry) {
  registry.insert<FusionDialect, kir::KernelIRDialect, arith::ArithDialect,
                  cf::ControlFlowDialect, func::FuncDialect, gpu::GPUDialect,
                  math::MathDialect, memref::MemRefDialect, scf::SCFDialect,
                  tensor::TensorDialect, vector::VectorDialect>();
  registerLinalgDialects(registry);
  registerTosaDialects(registry);
  registerGPUToPTXDependencies(registry);
}

static void addTileWriting(OpPassManager &manager, const std::string &arch) {
  manager.addPass(createCompleteSchedulesPass({arch}));
  manager.addPass(createFusionToTilesPass({arch}));
}

static void addDistribution(OpPassManager &manager, const std::string &arch) {
  manager.addPass(kir::createTrimLoopsPass());
  manager.addPass(kir::createStageCopiesPass({arch}));
  manager.addPass(kir::createPipelineLoadsPass());
  manager.addPass(kir::createSpareMasksPass());
  manager.addPass(kir::createLowerConvertsPass());
  manager.addPass(kir::createDistributePass({arch}));
}

/// Appends the passes up to where the kernels are final.
static void buildKernelPipeline(OpPassManager &manager,
                                const CompileOptions &options, Stage from,
                                Stage to) {
  auto reaches = [&](Stage stage) { return from < stage && stage <= to; };
  if (reaches(Stage::Scheduled)) {
    manager.addPass(
        createConvertLinalgToFusionPass({options.math == MathMode::Fast}));
    manager.addPass(
        createSimplifyPass({options.batchInvariant,
                            options.math == MathMode::Strict, options.tf32}));
    manager.addPass(createSegmentPass({options.arch}));
    manager.addPass(createSchedulePass({options.arch}));
    if (!options.tuning.empty())
      manager.addPass(createApplyTuningPass(
          {options.arch, /*path=*/"", llvm::toHex(options.tuning)}));
    manager.addPass(createCompleteSchedulesPass({options.arch}));
  }
  if (reaches(Stage::Tiles)) {
    manager.addPass(createFitClustersPass({options.arch}));
    manager.addPass(createSplitFoldsPass({options.arch}));
  }
}

/// Appends the passes after those.
static void buildPlanPipeline(OpPassManager &manager,
                              const CompileOptions &options, Stage from,
                              Stage to) {
  auto reaches = [&](Stage stage) { return from < stage && stage <= to; };
  if (reaches(Stage::Tiles)) {
    manager.addPass(createWriteInPlacePass());
    addTileWriting(manager, options.arch);
  }
  if (reaches(Stage::KernelIR)) {
    // Entries and pieces often have kernels in common, which need go no
    // further.
    manager.addPass(kir::createMergeIdenticalKernelsPass());
    addDistribution(manager, options.arch);
    manager.addPass(kir::createMergeIdenticalKernelsPass());
    manager.addNestedPass<gpu::GPUModuleOp>(createCSEPass());
  }
  if (reaches(Stage::GPU)) {
    manager.addPass(kir::createExpandReductionsPass());
    manager.addPass(kir::createInsertBarriersPass());
    manager.addPass(kir::createAllocateSharedPass());
    manager.addPass(createExpandMathPass({options.math, options.arch}));
    manager.addPass(createKernelIRToGPUPass());
    manager.addPass(createShareLaunchesPass());
    manager.addPass(createOverlapLaunchesPass({options.arch}));
  }
  if (reaches(Stage::PTX))
    manager.addPass(createGPUToPTXPass({options.arch, options.lineInfo}));
}

static PlanPipeline getPlanPipeline(const CompileOptions &options) {
  return [options](OpPassManager &manager) {
    buildPlanPipeline(manager, options, Stage::Scheduled, Stage::GPU);
  };
}

void fusion::buildPipeline(OpPassManager &manager,
                           const CompileOptions &options, Stage from,
                           Stage to) {
  buildKernelPipeline(manager, options, from, to);
  if (from <= Stage::Scheduled && Stage::Scheduled < to)
    manager.addPass(createExplainPass(getPlanPipeline(options)));
  buildPlanPipeline(manager, options, from, to);
}

namespace {
struct FusionToKernelIRPass
    : fusion::impl::FusionToKernelIRPassBase<FusionToKernelIRPass> {
  using Base::Base;
  void runOnOperation() override {
    OpPassManager manager(ModuleOp::getOperationName());
    addTileWriting(manager, arch);
    addDistribution(manager, arch);
    if (failed(runPipeline(manager, getOperation())))
      signalPassFailure();
  }
};

struct PipelineOptions : PassPipelineOptions<PipelineOptions> {
  Option<std::string> arch{*this, "arch",
                           llvm::cl::desc("The GPU architecture"),
                           llvm::cl::init(CompileOptions().arch)};
  Option<MathMode> math{*this, "math",
                        llvm::cl::desc("How exact the arithmetic is"),
                        llvm::cl::init(MathMode::Default), getMathModeNames()};
  Option<bool> lineInfo{*this, "line-info",
                        llvm::cl::desc("Name source lines in the PTX")};
  Option<bool> batchInvariant{
      *this, "batch-invariant",
      llvm::cl::desc("Give a row the same bits in any batch")};
  Option<bool> tf32{
      *this, "tf32",
      llvm::cl::desc("Let dots of f32 cut their operands to TF32")};
};
} // namespace

void fusion::registerPasses() {
  registerFusionPasses();
  registerFusionConversionPasses();
  kir::registerKernelIRPasses();
  registerFusionTuningPasses();
  registerFusionExplainPasses();
  // A crash reproducer names each pass of the pipeline.
  registerCSEPass();
  PassPipelineRegistration<PipelineOptions>(
      "fusion-to-ptx", "Compiles a tensor program to PTX and a host plan",
      [](OpPassManager &manager, const PipelineOptions &options) {
        buildPipeline(manager,
                      {options.arch, options.math, options.lineInfo,
                       options.batchInvariant, /*tuning=*/"", options.tf32});
      });
}

/// Scheduling leaves a scheduled program as it is, so that counts as source.
static Stage findStage(ModuleOp module) {
  if (!module->hasAttr(gpu::GPUDialect::getContainerModuleAttrName()))
    return Stage::Source;
  if (!module.getOps<gpu::BinaryOp>().empty())
    return Stage::PTX;
  Stage stage = Stage::GPU;
  module.walk([&](Operation *op) {
    if (isa_and_present<kir::KernelIRDialect>(op->getDialect()))
      stage =
          std::min(stage, kir::isTileOp(op) ? Stage::Tiles : Stage::KernelIR);
  });
  return stage;
}

/// Verifying after each pass would take about as long as the passes.
static LogicalResult run(ModuleOp module,
                         function_ref<void(PassManager &)> build) {
  MLIRContext *context = module.getContext();
  PassManager manager(context);
  manager.enableVerifier(false);
  build(manager);
  return manager.run(module);
}

LogicalResult fusion::lower(ModuleOp module, const CompileOptions &options,
                            Stage stage) {
  Stage from = findStage(module);
  if (from > stage)
    return emitError(module.getLoc(), "the program is already past that stage");
  return run(module, [&](PassManager &manager) {
    buildPipeline(manager, options, from, stage);
  });
}

FailureOr<std::string> fusion::compileProgram(ModuleOp module,
                                              const CompileOptions &options) {
  return compileProgram(module, options, [](PassManager &) {});
}

static FailureOr<std::string>
compileTarget(ModuleOp module, const CompileOptions &options,
              function_ref<void(PassManager &)> configure) {
  if (failed(run(module, [&](PassManager &manager) {
        configure(manager);
        buildPipeline(manager, options, findStage(module), Stage::GPU);
        manager.addPass(createGPUToPTXPass(
            {options.arch, options.lineInfo, /*split=*/true}));
      })))
    return failure();
  return writeProgram(module, options.arch);
}

FailureOr<std::string>
fusion::compileProgram(ModuleOp module, const CompileOptions &options,
                       function_ref<void(PassManager &)> configure) {
  CompileOptions specific = options;
  if (std::optional<Target> target = Target::get(options.arch))
    specific.arch = Target::chooseFor(target->version);
  OwningOpRef<ModuleOp> copy;
  if (options.addsSpecificTarget && specific.arch == options.arch + "a" &&
      findStage(module) <= Stage::Tiles)
    copy = module.clone();
  FailureOr<std::string> file = compileTarget(module, options, configure);
  auto usesTensorCores = [](gpu::BinaryOp binary) {
    return getPTX(binary).getValue().contains("\tmma.sync.");
  };
  if (failed(file) || !copy ||
      llvm::none_of(module.getOps<gpu::BinaryOp>(), usesTensorCores))
    return file;
  FailureOr<std::string> faster =
      compileTarget(*copy, specific, [](PassManager &) {});
  if (failed(faster))
    return failure();
  llvm::Expected<std::string> both = mergePrograms({*file, *faster});
  if (!both)
    return emitError(module.getLoc(), llvm::toString(both.takeError()));
  return std::move(*both);
}

FailureOr<std::vector<Explanation>>
fusion::explain(ModuleOp module, const CompileOptions &options) {
  OwningOpRef<ModuleOp> copy = module.clone();
  if (failed(lower(*copy, options, Stage::Scheduled)) ||
      failed(run(*copy, [&](PassManager &manager) {
        buildKernelPipeline(manager, options, Stage::Scheduled, Stage::GPU);
      })))
    return failure();
  return explainKernels(*copy, getPlanPipeline(options));
}
