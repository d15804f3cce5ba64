//===- Launch.h - One GPU function and the call that launches it ----------===//

#ifndef FUSION_CONVERSION_FUSIONTOTILES_LAUNCH_H
#define FUSION_CONVERSION_FUSIONTOTILES_LAUNCH_H

#include "Dialect/Fusion/Kernel/Placement.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "llvm/ADT/MapVector.h"

namespace mlir::fusion {

/// Something that a kernel needs its launch to pass.
struct Request {
  enum Kind : uint8_t {
    OfEntry,
    FaultFlag,
    FaultCode,
    Tickets,
    TicketNumber,
    Zeros
  };

  Kind kind;
  /// For `OfEntry`, a tensor or a scalar.
  Value value = nullptr;
  /// For `FaultCode`.
  LocationAttr place = nullptr;
  StringAttr message = nullptr;
  /// For `Zeros`, how many words of 64 bits.
  Expr count = {};
};

/// Collects the parameters of a GPU function as its body asks for them.
class Launch {
public:
  /// Gives the value of the host function that answers a request.
  using Host = function_ref<Value(const Request &)>;
  /// Each request, and the number of the parameter that it was given.
  using Requests = SmallVector<std::pair<Request, unsigned>>;

  Launch(gpu::GPUFuncOp function, SizeAnalysis &sizes, Host host)
      : function(function), sizes(sizes), host(host) {}

  /// Returns the parameter that answers `request`. A scalar has its storage
  /// type.
  Value pass(const Request &request);
  Value getParameter(Value value) { return pass({Request::OfEntry, value}); }
  /// Returns the parameter that holds a size variable.
  Value getSize(const Atom &variable);
  bool isSameBuffer(Value a, Value b) const {
    return host({Request::OfEntry, a}) == host({Request::OfEntry, b});
  }

  const Requests &getRequests() const { return requests; }
  /// Returns the host's value for each parameter.
  SmallVector<Value> getOperands() const {
    return llvm::to_vector(parameters.keys());
  }

private:
  gpu::GPUFuncOp function;
  SizeAnalysis &sizes;
  Host host;
  llvm::MapVector<Value, BlockArgument> parameters;
  Requests requests;
};

/// Returns a value of the host function as a launch passes it.
Value toParameter(OpBuilder &host, Value value);

/// Emits at the end of `body` what a block does for `graph`.
void writeTiles(const KernelGraph &graph, const Schedule &schedule,
                Launch &launch, Block &body);

} // namespace mlir::fusion

#endif // FUSION_CONVERSION_FUSIONTOTILES_LAUNCH_H
