//===- EntryLowering.h - The state of writing an entry as a plan ----------===//
//
//   FusionToTiles.cpp  sizes, buffers, guards and results on the host
//   Functions.cpp      a GPU function for each kind of kernel, and its launches
//
//===----------------------------------------------------------------------===//

#ifndef FUSION_CONVERSION_FUSIONTOTILES_ENTRYLOWERING_H
#define FUSION_CONVERSION_FUSIONTOTILES_ENTRYLOWERING_H

#include "Conversion/FusionToTiles/Faults.h"
#include "Conversion/FusionToTiles/Launch.h"
#include "Dialect/Fusion/Kernel/KernelPattern.h"
#include "Dialect/Fusion/Sizes/Entries.h"

namespace mlir::fusion::to_tiles {

/// The symbols that all entries share.
struct Symbols {
  explicit Symbols(ModuleOp module)
      : host(module), kernels(createModule(module)) {}

  gpu::GPUModuleOp createModule(ModuleOp module) {
    OpBuilder builder(module.getContext());
    auto created =
        gpu::GPUModuleOp::create(builder, module.getLoc(), "kernels");
    host.insert(created, module.getBody()->begin());
    return created;
  }

  SymbolTable host, kernels;
};

/// A GPU function, and how to launch it for any kernel like the one that it was
/// written for.
struct Written {
  KernelPattern pattern;
  gpu::GPUFuncOp function;
  Launch::Requests requests;
  Expr numBlocks, residentClusters;
  StringAttr description;
};

class EntryLowering {
public:
  EntryLowering(func::FuncOp entry, SizeAnalysis &sizes, const Target &target,
                Symbols &symbols)
      : entry(entry), sizes(sizes), target(target), symbols(symbols),
        builder(entry), plan(createPlan()), faults(plan) {}

  /// Puts the plan before the entry, under the same name.
  LogicalResult run();

private:
  // FusionToTiles.cpp
  Value getHostValue(Value value);
  Value getIndex(Expr size) { return getHostValue(sizes.materialize(size)); }
  Value allocate(Location loc, Value like);
  Value createConstant(arith::ConstantOp constant);
  Value askDevice(Location loc);
  bool isAskedOfDevice(BlockArgument argument);
  func::FuncOp createPlan();
  Value allocateZeros(Type integer, Expr count);
  void createTickets();
  LogicalResult lowerBlock(Block &block);
  LogicalResult lowerGuard(scf::IfOp guard);
  void lowerReturn(func::ReturnOp op);

  // Functions.cpp
  /// Returns the kernel that the last block of `kernel` is to run, or null.
  static KernelOp findTail(KernelOp kernel);
  Value answer(const Request &request);
  LogicalResult mapResults(KernelOp kernel);
  FailureOr<KernelGraph> read(KernelOp kernel);
  gpu::GPUFuncOp createFunction(KernelOp kernel, const Schedule &schedule);
  LogicalResult lowerTail(KernelOp tail, const Placement &head, Launch &launch,
                          Block &body);
  FailureOr<Written> write(KernelOp kernel, const KernelPattern &pattern,
                           SmallVector<Value> &operands);
  std::optional<SmallVector<Value>> reuse(const Written &written,
                                          const KernelPattern &pattern);
  void emitLaunch(KernelOp kernel, const Written &written,
                  ArrayRef<Value> operands);
  LogicalResult lowerLaunch(KernelOp kernel);

  func::FuncOp entry;
  SizeAnalysis &sizes;
  const Target &target;
  Symbols &symbols;
  OpBuilder builder;
  IRMapping mapping;
  func::FuncOp plan;
  Faults faults;
  Value tickets;
  /// Sizes go ahead of this, where every guard's branches can use them.
  Operation *sizesEnd = nullptr;
  /// The same for the sizes that depend on the device, which is asked only
  /// about kernels that may run.
  DenseMap<Value, Operation *> lateEnds;
  /// The entry's values for those. A branch forgets the ones that it has added.
  SmallVector<Value> late;
  SmallVector<Operation *> markers;
  llvm::StringMap<Written> functions;
  unsigned numLaunches = 0, numTails = 0;
};

} // namespace mlir::fusion::to_tiles

#endif // FUSION_CONVERSION_FUSIONTOTILES_ENTRYLOWERING_H
