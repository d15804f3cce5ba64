//===- TensorFlops.cpp - Checks that tensor cores get what is theirs ------===//
//
// A dot that the lowering cannot give to tensor cores becomes multiply-adds,
// which are as right and far slower.
//
//===----------------------------------------------------------------------===//

#include "Case.h"

#include "Dialect/Fusion/Kernel/Placement.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::fusion;
using namespace mlir::fusion::generator;

/// An axis that data may cut short counts as one point.
static double countTerms(const KernelGraph &graph, const Node &dot) {
  double terms = 1;
  for (unsigned axis : getMembers(dot.axes | toSet(dot.over)))
    if (llvm::none_of(graph.getNodes(), [&](const Node &node) {
          return graph.findLimit(node, axis).has_value();
        }))
      terms *=
          double(std::max<int64_t>(graph.getExtents()[axis].getRange().lo, 1));
  return terms;
}

/// Each branch of a guard holds the same kernels in another variant.
static double countFlops(Region &region, SizeAnalysis &sizes) {
  double flops = 0;
  for (auto guard : region.getOps<scf::IfOp>())
    flops += std::min(countFlops(guard.getThenRegion(), sizes),
                      countFlops(guard.getElseRegion(), sizes));
  for (KernelOp kernel : region.getOps<KernelOp>()) {
    KernelGraph graph = KernelGraph::read(kernel, sizes).value();
    Schedule schedule = kernel.getScheduleAttr().getValue();
    Placement placement(graph, schedule);
    // What follows a fold over the grid gets a schedule of its own.
    BitSet split = 0;
    findLateSinks(graph, placement, split);
    for (const Node &node : graph.getNodes())
      if (placement.usesTensorCores(node) &&
          !(node.folds & split & ~bit(node.foldNumber)))
        flops += 2 * countTerms(graph, node);
  }
  return flops;
}

double generator::countTensorFlops(func::FuncOp entry) {
  return countFlops(entry.getBody(), *SizeAnalysis::run(entry).value());
}

llvm::Error generator::checkTensorFlops(double promised,
                                        const llvm::json::Object &report) {
  double found = 0;
  for (const llvm::json::Value &launch : *report.getArray("kernels"))
    found += launch.getAsObject()->getNumber("tensor_flops").value();
  if (found >= promised)
    return llvm::Error::success();
  return llvm::createStringError(llvm::formatv(
      "the schedules give tensor cores {0:f0} operations, and they did {1:f0}",
      promised, found));
}
