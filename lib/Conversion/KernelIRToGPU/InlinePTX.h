//===- InlinePTX.h - Instructions that LLVM cannot predicate --------------===//

#ifndef FUSION_CONVERSION_KERNELIRTOGPU_INLINEPTX_H
#define FUSION_CONVERSION_KERNELIRTOGPU_INLINEPTX_H

#include "Dialect/KernelIR/IR/Storage.h"

#include "llvm/Support/FormatVariadic.h"

namespace mlir::fusion {

/// Emits `setup` and then `instruction`, under `predicate` if there is one.
/// `$0` is the first result, and the operands follow the results.
SmallVector<Value> emitPTX(OpBuilder &builder, Location loc,
                           ArrayRef<Type> results, SmallVector<Value> operands,
                           Value predicate, const Twine &instruction,
                           bool touchesMemory = true, std::string setup = "");

/// Emits `text`, which changes `updated` in place. They are `$0` and on, and
/// the operands follow them. Returns their new values.
SmallVector<Value> emitUpdate(OpBuilder &builder, Location loc,
                              ValueRange updated, ValueRange operands,
                              const Twine &text, bool touchesMemory = true);

/// Names `count` operands from `first` on, as a vector if there are several.
std::string nameRegisters(int64_t first, int64_t count);

/// The registers that carry some data: up to four words, or one half-word.
struct Carrier {
  explicit Carrier(Type data);

  /// Returns the end of an instruction's name, such as ".v4.b32".
  std::string getSuffix() const;
  /// Returns the registers that hold `data`.
  SmallVector<Value> split(OpBuilder &builder, Location loc, Value data) const;

  int64_t bytes, count;
  IntegerType type;
};

/// Names the element of `op` that is `further` past its first.
template <typename AccessOp>
std::string getAddress(AccessOp op, int64_t operand, int64_t further = 0) {
  int64_t bytes =
      (op.getDisplacementAttr().getInt() + further) *
      kir::getStorageBytes(op.getBuffer().getType().getElementType());
  return bytes ? llvm::formatv("[${0}+{1}]", operand, bytes).str()
               : llvm::formatv("[${0}]", operand).str();
}

/// Stores `data` with an instruction like "st.global", whose `$0` is `pointer`.
void emitStore(OpBuilder &builder, Location loc, StringRef opcode,
               Value pointer, StringRef address, Value data, Value predicate);

/// Repeats `instruction` until it sets `$0`, a predicate.
void emitUntil(OpBuilder &builder, Location loc, ArrayRef<Value> operands,
               StringRef instruction);

/// Orders ordinary accesses to shared memory and those of TMA and `wgmma`.
void emitProxyFence(OpBuilder &builder, Location loc);

/// Returns a pointer to shared memory in the 32 bits that instructions take.
Value getSharedAddress(ImplicitLocOpBuilder &builder, Value pointer);

/// Returns such an address as it is in the cluster's block `peer`.
Value emitPeerAddress(ImplicitLocOpBuilder &builder, Value address, Value peer);

Value bitcast(OpBuilder &builder, Location loc, Value value, Type type);

/// Runs `emit` where `predicate` holds, or everywhere if it is null.
void emitIf(OpBuilder builder, Location loc, Value predicate,
            function_ref<void(OpBuilder &)> emit);

} // namespace mlir::fusion

#endif // FUSION_CONVERSION_KERNELIRTOGPU_INLINEPTX_H
