//===- Tickets.h - Blocks that count themselves ---------------------------===//

#ifndef FUSION_CONVERSION_KERNELIRTOGPU_TICKETS_H
#define FUSION_CONVERSION_KERNELIRTOGPU_TICKETS_H

#include "fusion/Dialect/KernelIR/IR/KernelIR.h"

namespace mlir::fusion {

/// Each rewrites its op with a shared word, through which one thread tells the
/// rest. `tickets` is the pointer to the op's buffer.
void expandTickets(kir::ArriveLastOp op, Value tickets);
void expandTickets(kir::TakeTicketOp op, Value tickets);

} // namespace mlir::fusion

#endif // FUSION_CONVERSION_KERNELIRTOGPU_TICKETS_H
