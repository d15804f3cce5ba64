//===- Layout.cpp - The layout attribute, and the types that carry it -----===//

#include "Dialect/KernelIR/IR/Layout.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::fusion;
using namespace mlir::fusion::kir;

#define GET_ATTRDEF_CLASSES
#include "fusion/Dialect/KernelIR/IR/KernelIRAttrs.cpp.inc"

void KernelIRDialect::registerAttributes() { addAttributes<LayoutAttr>(); }

Attribute LayoutAttr::parse(AsmParser &parser, Type) {
  SMLoc loc = parser.getCurrentLocation();
  Factors factors;
  if (parser.parseLess() || parseFactors(parser, factors) ||
      parser.parseGreater())
    return {};
  return parser.getChecked<LayoutAttr>(loc, parser.getContext(), factors);
}

void LayoutAttr::print(AsmPrinter &printer) const {
  printer << '<';
  printFactors(printer, getFactors());
  printer << '>';
}

LogicalResult LayoutAttr::verify(function_ref<InFlightDiagnostic()> error,
                                 ArrayRef<Factor> factors) {
  for (const Factor &factor : factors) {
    if (factor.binding < Binding::Warps || factor.size < 2 ||
        factor.size > 1024)
      return error() << "expected warps, lanes and registers, of sizes from 2 "
                        "to 1024";
    if (factor.dim == Factor::kReplicas && !factor.isThreads())
      return error() << "only threads can be replicas";
  }
  if (int64_t lanes = getProduct(factors, Binding::Lanes); lanes != 32)
    return error() << "a layout must have 32 lanes, found " << lanes;
  if (int64_t warps = getProduct(factors, Binding::Warps); warps > 32)
    return error() << "a layout has at most 32 warps, found " << warps;
  if (int64_t count = getProduct(factors, Binding::Registers); count > 16384)
    return error() << "a layout has at most 16384 registers, found " << count;
  return success();
}

LogicalResult
LayoutAttr::verifyEncoding(ArrayRef<int64_t> shape, Type,
                           function_ref<InFlightDiagnostic()> error) const {
  for (const Factor &factor : getFactors())
    if (factor.dim != Factor::kReplicas && factor.dim >= shape.size())
      return error() << "there is no dimension d" << factor.dim;
  for (auto [dim, size] : llvm::enumerate(shape))
    if (int64_t covered = getTileSize(getFactors(), dim); covered != size)
      return error() << "the factors of d" << dim << " multiply to " << covered
                     << ", expected " << size;
  if (llvm::all_equal(shape) && (shape.empty() || shape[0] == 1))
    return error() << "a tile of one element must be a scalar";
  return success();
}

ArrayRef<Factor> kir::getLayout(Type tile) {
  auto tensor = dyn_cast<RankedTensorType>(tile);
  auto layout =
      dyn_cast_or_null<LayoutAttr>(tensor ? tensor.getEncoding() : nullptr);
  return layout ? layout.getFactors() : ArrayRef<Factor>();
}

Factors kir::getLayout(Type tile, int64_t numThreads) {
  if (isa<RankedTensorType>(tile))
    return Factors(getLayout(tile));
  return {{Binding::Warps, Factor::kReplicas, numThreads / 32},
          {Binding::Lanes, Factor::kReplicas, 32}};
}

unsigned kir::getRank(Type tile) {
  auto tensor = dyn_cast<RankedTensorType>(tile);
  return tensor ? tensor.getRank() : 0;
}

Type kir::getTileType(Type element, ArrayRef<Factor> layout, unsigned rank) {
  auto factors = llvm::filter_to_vector(
      layout, [](const Factor &factor) { return factor.size > 1; });
  if (llvm::all_of(factors,
                   [](const Factor &f) { return f.dim == Factor::kReplicas; }))
    return element;
  SmallVector<int64_t> shape;
  for (unsigned dim = 0; dim < rank; ++dim)
    shape.push_back(getTileSize(factors, dim));
  return RankedTensorType::get(shape, element,
                               LayoutAttr::get(element.getContext(), factors));
}

Type kir::withElements(Type tile, Type element) {
  auto tensor = dyn_cast<RankedTensorType>(tile);
  return tensor ? RankedTensorType::get(tensor.getShape(), element,
                                        tensor.getEncoding())
                : element;
}

Type kir::dropFactors(Type tile, function_ref<bool(const Factor &)> isDropped) {
  Factors kept;
  for (const Factor &factor : getLayout(tile)) {
    if (factor.dim == Factor::kReplicas || !isDropped(factor))
      kept.push_back(factor);
    else if (factor.isThreads())
      kept.push_back({factor.binding, Factor::kReplicas, factor.size});
  }
  return getTileType(getElementTypeOrSelf(tile), kept, getRank(tile));
}

Type kir::getPositionType(Type tile, unsigned dim) {
  return dropFactors(withElements(tile, IndexType::get(tile.getContext())),
                     [&](const Factor &factor) { return factor.dim != dim; });
}

bool kir::hasRegisters(ArrayRef<Factor> layout, unsigned dim) {
  return llvm::any_of(layout, [&](const Factor &factor) {
    return factor.binding == Binding::Registers && factor.dim == dim;
  });
}

bool kir::canBroadcast(Type from, Type to) {
  ArrayRef<Factor> source = getLayout(from);
  auto lacks = [&](const Factor &factor) {
    return llvm::none_of(source, [&](const Factor &own) {
      return own.dim == factor.dim && own.isThreads() == factor.isThreads();
    });
  };
  return source.empty() || (getRank(from) == getRank(to) &&
                            getLayout(dropFactors(to, lacks)) == source);
}

bool kir::variesWithinWarpgroups(Type tile) {
  ArrayRef<Factor> layout = getLayout(tile);
  return llvm::any_of(llvm::seq(layout.size()), [&](size_t position) {
    return layout[position].isThreads() &&
           layout[position].dim != Factor::kReplicas &&
           getThreadStride(layout, position) % kWarpgroup != 0;
  });
}

bool kir::hasReplicas(Type tile) {
  return !isa<TensorType>(tile) ||
         llvm::any_of(getLayout(tile), [](const Factor &factor) {
           return factor.dim == Factor::kReplicas;
         });
}

bool kir::variesOverThreads(Type tile) {
  return llvm::any_of(getLayout(tile), [](const Factor &factor) {
    return factor.isThreads() && factor.dim != Factor::kReplicas;
  });
}

int64_t kir::getNumThreads(Operation *op) {
  auto kernel = isa<gpu::GPUFuncOp>(op) ? cast<gpu::GPUFuncOp>(op)
                                        : op->getParentOfType<gpu::GPUFuncOp>();
  DenseI32ArrayAttr size = kernel ? kernel.getKnownBlockSizeAttr() : nullptr;
  return size ? size[0] : 0;
}
