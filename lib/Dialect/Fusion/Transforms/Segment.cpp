//===- Segment.cpp - Replaces an entry's tensor ops by kernels ------------===//

#include "Dialect/Fusion/Segmentation/Segmenter.h"
#include "Dialect/Fusion/Sizes/Entries.h"
#include "fusion/Dialect/Fusion/Transforms/Passes.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::fusion {
#define GEN_PASS_DEF_SEGMENTPASS
#include "fusion/Dialect/Fusion/Transforms/Passes.h.inc"
} // namespace mlir::fusion

using namespace mlir;
using namespace mlir::fusion;

/// Whether `reader` is done before `update` starts, because all that it leads
/// to is an earlier update which `update` waits for.
static bool isDoneBefore(Operation *reader, Operation *update) {
  bool passesMemory = false;
  for (; reader != update && reader->hasOneUse();
       reader = *reader->user_begin())
    passesMemory |= !!getUpdatedTensor(reader);
  return reader == update && passesMemory;
}

/// Whether updating `tensor` where it lies would spoil it for another use.
static bool isShared(Value tensor, Operation *update) {
  // Others compute a value again, and then need not wait for its copy.
  bool isInMemory =
      isStored(tensor) || getUpdatedTensor(tensor.getDefiningOp());
  return llvm::count_if(tensor.getUsers(), [&](Operation *user) {
           return !isa<tensor::DimOp>(user) &&
                  !(isInMemory && isa<GatherOp>(user) &&
                    isDoneBefore(user, update));
         }) > 1;
}

/// Puts a copy before each use that needs memory of its own and would not have
/// it.
static void insertCopies(func::FuncOp entry, SizeAnalysis &sizes) {
  auto copy = [&](OpOperand &use) {
    OpBuilder builder(use.getOwner());
    Value copied =
        BoundaryOp::create(builder, use.getOwner()->getLoc(), use.get());
    sizes.setShape(copied, sizes.getShape(use.get()));
    use.set(copied);
  };
  for (Operation &op : entry.front()) {
    Value updated = getUpdatedTensor(&op);
    if (!updated)
      continue;
    if (isShared(updated, &op) ||
        (isStored(updated) && !findResultInPlaceOn(updated)))
      copy(op.getOpOperand(1));
  }
  for (OpOperand &result : entry.front().getTerminator()->getOpOperands())
    if (isStored(result.get()) &&
        findResultInPlaceOn(result.get()) != result.getOperandNumber())
      copy(result);
}

/// The type and the shape with which a tensor is allocated.
using Form = std::pair<RankedTensorType, Shape>;
using Forms = DenseMap<Value, Form>;

static Form getForm(Value value, SizeAnalysis &sizes) {
  return {
      RankedTensorType::get(getStaticShape(value), getElementTypeOrSelf(value)),
      sizes.getShape(value)};
}

/// Kernels address a tensor by a flat offset, so one that is updated and then
/// only reshaped for the caller can have that shape from the start. Returns the
/// form of each such tensor, by its value before the updates.
static Forms skipReturnedReshapes(func::FuncOp entry, SizeAnalysis &sizes) {
  Forms forms;
  for (OpOperand &result : entry.front().getTerminator()->getOpOperands()) {
    Value last = result.get();
    while (last.hasOneUse() &&
           isa_and_present<ReshapeOp, tensor::CastOp>(last.getDefiningOp()))
      last = last.getDefiningOp()->getOperand(0);
    Value first = last;
    while (!isStored(first) && first.hasOneUse() &&
           getUpdatedTensor(first.getDefiningOp()))
      first = getUpdatedTensor(first.getDefiningOp());
    if (last == result.get() || first == last || isStored(first) ||
        !first.hasOneUse())
      continue;
    Value reshaped = result.get();
    forms[first] = getForm(reshaped, sizes);
    result.set(last);
    while (reshaped != last) {
      Operation *op = reshaped.getDefiningOp();
      reshaped = op->getOperand(0);
      op->erase();
    }
  }
  return forms;
}

static constexpr StringLiteral kReasonKey = "fusion.boundary";

StringRef fusion::getBoundaryReason(Location loc) {
  auto fused = dyn_cast<FusedLocWith<DictionaryAttr>>(loc);
  auto reason =
      fused ? fused.getMetadata().getAs<StringAttr>(kReasonKey) : nullptr;
  return reason ? reason.getValue() : "";
}

/// Notes on each access to another segment's tensor why the two are apart.
static void noteBoundaries(Builder &builder, Segment &segment) {
  DenseMap<Value, StringRef> reasons(segment.boundaries.begin(),
                                     segment.boundaries.end());
  for (unsigned id = 0; id < segment.graph.getNodes().size(); ++id) {
    Node &node = segment.graph.edit(id);
    StringRef reason = reasons.lookup(
        node.kind == Node::Store ? getUpdatedTensor(node.source.getDefiningOp())
                                 : node.source);
    if (!reason.empty())
      node.loc = builder.getFusedLoc(
          node.loc, builder.getDictionaryAttr(builder.getNamedAttr(
                        kReasonKey, builder.getStringAttr(reason))));
  }
}

/// Creates the kernel of `graph`. `stored` maps the program's values to the
/// tensors that hold them.
static void emitKernel(OpBuilder &builder, KernelGraph &graph,
                       IRMapping &stored, const Forms &forms) {
  SizeAnalysis &sizes = graph.getSizes();
  auto allocate = [&](Value value) {
    auto [type, shape] =
        forms.contains(value) ? forms.at(value) : getForm(value, sizes);
    return sizes.createEmpty(builder, value.getLoc(), type, shape);
  };
  SmallVector<Value> values = graph.getOutputs();
  for (unsigned id = 0; id < graph.getNodes().size(); ++id) {
    Node &node = graph.edit(id);
    Value value = node.source;
    if (node.readsTensor()) {
      node.source = stored.lookupOrDefault(value);
    } else if (node.kind == Node::Store) {
      Value updated = getUpdatedTensor(value.getDefiningOp());
      if (forms.contains(updated) && !stored.contains(updated))
        stored.map(updated, allocate(updated));
      node.source = updated ? stored.lookupOrDefault(updated) : allocate(value);
    }
  }
  stored.map(values, graph.write(builder).getResults());
}

/// An entry that is written as kernels must hold no other work on tensors.
static LogicalResult checkAllKernels(func::FuncOp entry) {
  for (Operation &op : entry.front())
    for (Value result : op.getResults())
      if (isa<ShapedType>(result.getType()) && !isStored(result) &&
          !isa<KernelOp, scf::IfOp, tensor::EmptyOp>(op))
        return op.emitOpError("cannot share an entry with 'fusion.kernel' ops");
  return success();
}

static LogicalResult segmentEntry(func::FuncOp entry, SizeAnalysis &sizes,
                                  const Target &target) {
  if (!getKernels(entry).empty())
    return checkAllKernels(entry);
  if (failed(checkSupported(entry)))
    return failure();
  recordConstraints(entry, sizes);
  insertCopies(entry, sizes);
  layOutTemporaries(entry, sizes);
  Forms forms = skipReturnedReshapes(entry, sizes);
  FailureOr<std::vector<Segment>> segments = segment(entry, sizes, target);
  if (failed(segments))
    return failure();

  Operation *terminator = entry.front().getTerminator();
  OpBuilder builder(terminator);
  IRMapping stored;
  for (Segment &segment : *segments) {
    noteBoundaries(builder, segment);
    emitKernel(builder, segment.graph, stored, forms);
  }
  for (OpOperand &result : terminator->getOpOperands())
    result.set(stored.lookupOrDefault(result.get()));
  eraseDeadOps(entry);
  return success();
}

namespace {
struct SegmentPass : fusion::impl::SegmentPassBase<SegmentPass> {
  using Base::Base;
  void runOnOperation() override {
    if (failed(splitRaggedReductions(getOperation())) ||
        failed(forEachEntry(getOperation(), arch, segmentEntry)))
      signalPassFailure();
  }
};
} // namespace
