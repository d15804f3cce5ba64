//===- Faults.cpp - The codes by which kernels say what went wrong --------===//

#include "Conversion/FusionToTiles/Faults.h"

using namespace mlir;
using namespace mlir::fusion;

Value Faults::addArgument(Type type, StringRef mark) {
  Builder builder(plan);
  (void)plan.insertArgument(plan.getNumArguments(), type,
                            builder.getDictionaryAttr(builder.getNamedAttr(
                                mark, builder.getUnitAttr())),
                            plan.getLoc());
  return plan.getArguments().back();
}

Value Faults::getFlag() {
  if (!flag) {
    Type i32 = IntegerType::get(plan.getContext(), 32);
    flag = addArgument(MemRefType::get({1}, i32), FusionDialect::kStatusAttr);
    firstCode = addArgument(i32, FusionDialect::kFirstFaultAttr);
  }
  return flag;
}

Value Faults::getCode(StringAttr message, Location loc) {
  getFlag();
  std::string text =
      message ? message.str() : "an index or an offset is out of range";
  if (std::string place = describePlace(loc); !place.empty())
    text += "," + place;
  OpBuilder builder = OpBuilder::atBlockBegin(&plan.front());
  arith::AddIOp &code = codes[builder.getStringAttr(text)];
  // `finish` replaces the second operand with the message's number.
  if (!code)
    code = arith::AddIOp::create(builder, loc, firstCode, firstCode);
  return code;
}

void Faults::finish() {
  if (codes.empty())
    return;
  SmallVector<Attribute> messages;
  for (auto [message, code] : llvm::reverse(codes)) {
    OpBuilder builder(code);
    code.getRhsMutable().assign(arith::ConstantIntOp::create(
        builder, code.getLoc(), std::ssize(messages), 32));
    messages.push_back(message);
  }
  plan->setAttr(FusionDialect::kFaultsAttr,
                ArrayAttr::get(plan.getContext(), messages));
}
