//===- InlinePTX.cpp - Instructions that LLVM cannot predicate ------------===//

#include "Conversion/KernelIRToGPU/InlinePTX.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::fusion;

Carrier::Carrier(Type data)
    : bytes(kir::getStorageBytes(data)), count(std::max<int64_t>(bytes / 4, 1)),
      type(IntegerType::get(data.getContext(), bytes < 4 ? 16 : 32)) {}

std::string Carrier::getSuffix() const {
  return count > 1    ? llvm::formatv(".v{0}.b32", count).str()
         : bytes == 1 ? ".u8"
                      : llvm::formatv(".b{0}", 8 * bytes).str();
}

std::string fusion::nameRegisters(int64_t first, int64_t count) {
  auto names = llvm::map_range(llvm::seq(first, first + count), [](int64_t n) {
    return "$" + std::to_string(n);
  });
  return count > 1 ? "{" + llvm::join(names, ", ") + "}" : *names.begin();
}

SmallVector<Value> Carrier::split(OpBuilder &builder, Location loc,
                                  Value data) const {
  if (bytes == 1)
    return {arith::ExtUIOp::create(
        builder, loc, type, bitcast(builder, loc, data, builder.getI8Type()))};
  return kir::unpack(
      builder, loc,
      bitcast(builder, loc, data, kir::getPackedType(type, count)));
}

Value fusion::emitPeerAddress(ImplicitLocOpBuilder &builder, Value address,
                              Value peer) {
  return emitPTX(builder, builder.getLoc(), builder.getI32Type(),
                 {address, peer}, Value(),
                 "mapa.shared::cluster.u32 $0, $1, $2",
                 /*touchesMemory=*/false)[0];
}

Value fusion::bitcast(OpBuilder &builder, Location loc, Value value,
                      Type type) {
  return value.getType() == type
             ? value
             : LLVM::BitcastOp::create(builder, loc, type, value);
}

static StringRef getConstraint(Type type) {
  if (!type.isIntOrFloat())
    return "l";
  switch (type.getIntOrFloatBitWidth()) {
  case 1:
    return "b";
  case 16:
    return "h";
  case 32:
    return type.isF32() ? "f" : "r";
  default:
    return type.isF64() ? "d" : "l";
  }
}

/// The operands in `tied` share their registers with the results.
static SmallVector<Value> emitAssembly(OpBuilder &builder, Location loc,
                                       ArrayRef<Type> results,
                                       SmallVector<Value> operands,
                                       ValueRange tied, const Twine &text,
                                       bool touchesMemory) {
  SmallVector<std::string> constraints;
  for (Type type : results)
    constraints.push_back(("=" + getConstraint(type)).str());
  for (Value operand : operands)
    constraints.push_back(getConstraint(operand.getType()).str());
  for (auto [number, value] : llvm::enumerate(tied)) {
    operands.push_back(value);
    constraints.push_back(std::to_string(number));
  }
  if (touchesMemory)
    constraints.emplace_back("~{memory}");
  SmallVector<Type, 1> type(results);
  if (results.size() > 1)
    type = {LLVM::LLVMStructType::getLiteral(builder.getContext(), results)};
  auto call = LLVM::InlineAsmOp::create(
      builder, loc, type, operands, text.str(), llvm::join(constraints, ","),
      /*has_side_effects=*/true,
      /*is_align_stack=*/false, LLVM::tailcallkind::TailCallKind::None, nullptr,
      nullptr);
  if (results.size() < 2)
    return call.getResults();
  return llvm::map_to_vector(llvm::seq(std::ssize(results)),
                             [&](int64_t position) -> Value {
                               return LLVM::ExtractValueOp::create(
                                   builder, loc, call.getRes(), position);
                             });
}

SmallVector<Value> fusion::emitPTX(OpBuilder &builder, Location loc,
                                   ArrayRef<Type> results,
                                   SmallVector<Value> operands, Value predicate,
                                   const Twine &instruction, bool touchesMemory,
                                   std::string setup) {
  if (predicate) {
    setup += llvm::formatv("@${0} ", results.size() + operands.size());
    operands.push_back(predicate);
  }
  return emitAssembly(builder, loc, results, operands, {},
                      setup + instruction + ";", touchesMemory);
}

SmallVector<Value> fusion::emitUpdate(OpBuilder &builder, Location loc,
                                      ValueRange updated, ValueRange operands,
                                      const Twine &text, bool touchesMemory) {
  return emitAssembly(builder, loc, llvm::to_vector(updated.getTypes()),
                      operands, updated, text, touchesMemory);
}

void fusion::emitStore(OpBuilder &builder, Location loc, StringRef opcode,
                       Value pointer, StringRef address, Value data,
                       Value predicate) {
  Carrier carrier(data.getType());
  SmallVector<Value> operands = {pointer};
  operands.append(carrier.split(builder, loc, data));
  emitPTX(builder, loc, {}, operands, predicate,
          opcode + carrier.getSuffix() + " " + address + ", " +
              nameRegisters(1, carrier.count));
}

void fusion::emitUntil(OpBuilder &builder, Location loc,
                       ArrayRef<Value> operands, StringRef instruction) {
  auto poll = [&](OpBuilder &inside, Location, ValueRange) {
    Value isDone = emitPTX(inside, loc, inside.getI1Type(),
                           llvm::to_vector(operands), Value(), instruction)[0];
    Value yes = arith::ConstantIntOp::create(inside, loc, 1, 1);
    scf::ConditionOp::create(
        inside, loc, arith::XOrIOp::create(inside, loc, isDone, yes), {});
  };
  scf::WhileOp::create(builder, loc, TypeRange(), ValueRange(), poll,
                       [&](OpBuilder &inside, Location, ValueRange) {
                         scf::YieldOp::create(inside, loc);
                       });
}

void fusion::emitProxyFence(OpBuilder &builder, Location loc) {
  emitPTX(builder, loc, {}, {}, {}, "fence.proxy.async.shared::cta");
}

Value fusion::getSharedAddress(ImplicitLocOpBuilder &builder, Value pointer) {
  return LLVM::PtrToIntOp::create(builder, builder.getI32Type(), pointer);
}

void fusion::emitIf(OpBuilder builder, Location loc, Value predicate,
                    function_ref<void(OpBuilder &)> emit) {
  if (predicate)
    builder = scf::IfOp::create(builder, loc, predicate).getThenBodyBuilder();
  emit(builder);
}
