//===- Boxes.h - Copies by TMA, and their tensor maps ---------------------===//

#ifndef FUSION_CONVERSION_KERNELIRTOGPU_BOXES_H
#define FUSION_CONVERSION_KERNELIRTOGPU_BOXES_H

#include "fusion/Dialect/KernelIR/IR/KernelIR.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace mlir::fusion {

/// The tensor maps that a kernel takes after its other parameters.
class TensorMaps {
public:
  /// Returns the number of the map that `op` needs. Reports an error, and
  /// fails, if the host cannot know its sizes.
  FailureOr<unsigned> add(kir::CopyBoxOp op);
  size_t size() const { return maps.size(); }
  /// Marks the kernel's last parameters as the maps.
  void markParameters(gpu::GPUFuncOp kernel) const;
  /// Appends the maps to the operands of `launch`, whose buffers are pointers.
  void pass(gpu::LaunchFuncOp launch, SymbolTable &symbols) const;

private:
  struct Number {
    bool operator==(const Number &) const = default;

    /// A constant, or which of the kernel's parameters holds it.
    int64_t value;
    bool isParameter;
  };
  struct Map {
    bool operator==(const Map &) const = default;

    /// The buffer, the sizes and the strides.
    SmallVector<Number> operands;
    DenseI64ArrayAttr box;
    int64_t elementBytes;
  };

  SmallVector<Map> maps;
};

void convertElect(kir::ElectOp op);
/// `signals` points to the first signal.
void convertInitSignals(kir::InitSignalsOp op, Value signals);
/// `followsReads` says that threads may have read the slot by ordinary loads.
void convertExpectBoxes(kir::ExpectBoxesOp op, Value signals,
                        bool followsReads);
void convertCopyBox(kir::CopyBoxOp op, Value map, Value target, Value signals);
void convertAwaitSignal(kir::AwaitSignalOp op, Value signals);
void convertRelease(kir::ReleaseOp op, Value signals);

} // namespace mlir::fusion

#endif // FUSION_CONVERSION_KERNELIRTOGPU_BOXES_H
