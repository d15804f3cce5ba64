//===- Launch.cpp - One GPU function and the call that launches it --------===//

#include "Conversion/FusionToTiles/Launch.h"

#include "Dialect/KernelIR/IR/Storage.h"

using namespace mlir;
using namespace mlir::fusion;

/// Sizes keep their type, by which distribution knows them.
static bool isPassedAsItIs(Type type) {
  return isa<MemRefType, IndexType>(type);
}

Value Launch::pass(const Request &request) {
  Value hostValue = host(request);
  BlockArgument &parameter = parameters[hostValue];
  if (!parameter) {
    Type type = hostValue.getType();
    (void)function.insertArgument(
        function.getNumArguments(),
        isPassedAsItIs(type) ? type : kir::getStorageType(type), {},
        hostValue.getLoc());
    parameter = function.getArguments().back();
  }
  requests.emplace_back(request, parameter.getArgNumber());
  return parameter;
}

Value Launch::getSize(const Atom &variable) {
  auto parameter =
      cast<BlockArgument>(getParameter(sizes.materialize(variable.expr)));
  function.setArgAttr(parameter.getArgNumber(),
                      kir::KernelIRDialect::kRangeAttr,
                      Builder(function).getDenseI64ArrayAttr(
                          {variable.range.lo, variable.range.hi}));
  return parameter;
}

Value fusion::toParameter(OpBuilder &host, Value value) {
  return isPassedAsItIs(value.getType())
             ? value
             : kir::toStorage(host, value.getLoc(), value);
}
