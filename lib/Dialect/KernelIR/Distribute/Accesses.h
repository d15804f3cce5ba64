//===- Accesses.h - A thread's elements, moved in the widest vectors ------===//

#ifndef FUSION_DIALECT_KERNELIR_DISTRIBUTE_ACCESSES_H
#define FUSION_DIALECT_KERNELIR_DISTRIBUTE_ACCESSES_H

#include "Dialect/KernelIR/Distribute/IndexEmitter.h"
#include "fusion/Dialect/KernelIR/IR/KernelIR.h"

namespace mlir::fusion::kir {

/// Where one element lies, and whether it is to be touched.
struct Address {
  Expr offset;
  Mask mask;

  bool operator==(const Address &) const = default;
};

/// Loads and stores one buffer. Elements at consecutive, aligned offsets go as
/// a vector, whichever registers they are in. If a mask may cut through a
/// vector, the threads where it does move its elements one by one.
class Accessor {
public:
  Accessor(IndexEmitter &indices, Location loc, Value buffer, Type type,
           int64_t alignment = 16);

  /// `vectors` receives the positions of the addresses that each access served.
  SmallVector<Value>
  load(ArrayRef<Address> addresses, bool isStreaming = false,
       SmallVectorImpl<SmallVector<unsigned>> *vectors = nullptr);
  /// Returns whole vectors, given that every `width` addresses are an aligned
  /// one.
  SmallVector<Value> loadVectors(ArrayRef<Address> addresses, int64_t width,
                                 bool isStreaming);
  /// Polls all of the words together, until none is zero.
  SmallVector<Value> await(ArrayRef<Address> addresses);
  /// `row` is the one that this lane names.
  ValueRange loadMatrices(Expr row, bool isTransposed);
  /// Starts to copy to the unmasked `places` in `target`.
  void copy(ArrayRef<Address> addresses, Accessor &target,
            ArrayRef<Address> places);
  /// Other threads may store to the same elements if `isAtomic`.
  void store(ArrayRef<Address> addresses, ArrayRef<Value> values,
             bool isAtomic = false);
  void combineAtomically(ArrayRef<Address> addresses, AtomicKind kind,
                         ArrayRef<Value> values, bool hasVectors);
  void updateAtomically(const Address &address,
                        function_ref<Value(OpBuilder &, Value old)> getNew);

private:
  /// Consecutive elements. Each has the positions of the addresses that name
  /// it.
  using Run = SmallVector<SmallVector<unsigned, 1>, 8>;
  /// An address as the operands of an access.
  struct Operands {
    Value offset;
    int64_t displacement;
    Value predicate;
  };
  /// The access to a whole run and, if a mask may cut it, those to its
  /// elements.
  struct RunOperands {
    Operands whole;
    SmallVector<Operands> elements;
    /// Holds wherever an element's predicate does.
    Value mayTouch;
  };

  SmallVector<Run> findRuns(ArrayRef<Address> addresses) const;
  SmallVector<Value> loadRuns(ArrayRef<Address> addresses, ArrayRef<Run> runs,
                              bool isStreaming);
  Operands getOperands(const Address &address);
  RunOperands getOperands(ArrayRef<Address> addresses, const Run &run);

  IndexEmitter &indices;
  Location loc;
  Value buffer;
  Type type;
  int64_t alignment, swizzle = 0;
};

} // namespace mlir::fusion::kir

#endif // FUSION_DIALECT_KERNELIR_DISTRIBUTE_ACCESSES_H
