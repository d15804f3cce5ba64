//===- SplitControlFlow.cpp - Cuts an entry into pieces -------------------===//
//
// The entry's body is written anew. An op waits until a loop, a branch or the
// end of its block needs its result, so that each piece is as large as can be,
// and the update of a loop's state comes last, where it can be in place.
//
//===----------------------------------------------------------------------===//

#include "Conversion/LinalgToFusion/SplitControlFlow.h"

#include "Conversion/LinalgToFusion/Converter.h"
#include "Conversion/LinalgToFusion/PlanControl.h"
#include "Conversion/LinalgToFusion/Slice.h"
#include "Dialect/Fusion/IR/Pieces.h"

#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::fusion;
using namespace mlir::fusion::from_linalg;

namespace {
/// "Old" values are those of the body that is being replaced.
class Splitter {
public:
  Splitter(func::FuncOp entry, SymbolTable &symbols, const OpSet &control)
      : entry(entry), symbols(symbols), control(control),
        positions(findPositions(entry)), builder(entry.getContext()) {}

  void run();

private:
  bool isOnHost(Value old);
  Value computeOnHost(Value old, IRMapping &computed);
  Value findCarried(Value old);
  Value getHostValue(Value old, Value carrier);

  bool isReady(Value old) const;
  void addCaptures(Operation *op, SetVector<Value> &needs) const;
  SetVector<Value> findOutputs(const Slice &slice) const;
  void describePiece(func::FuncOp piece, ArrayRef<Value> inputs);
  SmallVector<Value> compute(ArrayRef<Value> wanted, ArrayRef<Value> kept,
                             ArrayRef<Value> homes, Location loc);

  SmallVector<Value> splitBlock(Block &block, ArrayRef<Value> yielded,
                                ArrayRef<Value> homes);
  SmallVector<Value> enter(Operation *op, Value decider,
                           SmallVector<Value> inits, Value &decision);
  void splitLoop(Operation *op);
  void splitBranch(scf::IfOp op);

  func::FuncOp entry;
  SymbolTable &symbols;
  const OpSet &control;
  const Positions positions;
  OpBuilder builder;
  /// What stands for an old value: its carrier, or a scalar of the host.
  IRMapping held;
  DenseMap<Value, bool> onHost;
  /// The ops of the current block that have no results, and no piece yet.
  SmallVector<Operation *> assertions;
  unsigned numPieces = 0;
};
} // namespace

/// Whether the plan can compute `old` without asking the device.
bool Splitter::isOnHost(Value old) {
  if (Value known = held.lookupOrNull(old))
    return known.getType().isIntOrIndex();
  if (auto known = onHost.find(old); known != onHost.end())
    return known->second;
  Operation *op = old.getDefiningOp();
  auto dim = dyn_cast<tensor::DimOp>(op);
  bool can =
      dim ? dim.getConstantIndex().has_value()
          : isa<arith::ArithDialect>(op->getDialect()) &&
                old.getType().isIntOrIndex() && op->getNumResults() == 1 &&
                !isa<arith::CeilDivUIOp, arith::MaxUIOp, arith::MinUIOp>(op) &&
                llvm::all_of(op->getOperands(),
                             [&](Value operand) { return isOnHost(operand); });
  return onHost[old] = can;
}

Value Splitter::computeOnHost(Value old, IRMapping &computed) {
  if (Value known = held.lookupOrNull(old))
    return known;
  if (Value known = computed.lookupOrNull(old))
    return known;
  Operation *op = old.getDefiningOp();
  for (Value operand : op->getOperands()) {
    Value source = operand;
    while (auto cast = source.getDefiningOp<tensor::CastOp>())
      source = cast.getSource();
    computed.map(operand, !isa<TensorType>(source.getType())
                              ? computeOnHost(source, computed)
                          : held.contains(source)
                              ? held.lookup(source)
                              : compute(source, {}, {}, op->getLoc())[0]);
  }
  return builder.clone(*op, computed)->getResult(0);
}

/// Returns an old value that has the same carrier, and needs less work.
Value Splitter::findCarried(Value old) {
  auto extract = old.getDefiningOp<tensor::ExtractOp>();
  return extract && extract.getIndices().empty() ? extract.getTensor() : old;
}

Value Splitter::getHostValue(Value old, Value carrier) {
  if (IRMapping computed; !carrier)
    return computeOnHost(old, computed);
  Value read =
      tensor::ExtractOp::create(builder, old.getLoc(), carrier, ValueRange());
  return read.getType() == old.getType()
             ? read
             : arith::IndexCastOp::create(builder, old.getLoc(), old.getType(),
                                          read);
}

/// Whether `old` has a dense carrier already.
bool Splitter::isReady(Value old) const {
  Value known = held.lookupOrNull(old);
  auto argument = dyn_cast<BlockArgument>(old);
  return known && isa<TensorType>(known.getType()) &&
         !(argument && argument.getOwner() == &func::FuncOp(entry).front() &&
           func::FuncOp(entry).getArgAttr(argument.getArgNumber(),
                                          FusionDialect::kStridesAttr));
}

/// Adds what must be in memory for the pieces in `op`.
void Splitter::addCaptures(Operation *op, SetVector<Value> &needs) const {
  SetVector<Value> reached;
  getUsedValuesDefinedAbove(op->getRegions(), reached);
  for (size_t next = 0; next < reached.size(); ++next) {
    Value value = reached[next];
    if (held.contains(value))
      continue;
    if (isRepeatable(value.getDefiningOp()))
      reached.insert_range(getUsedValues(value.getDefiningOp()));
    else
      needs.insert(value);
  }
}

/// Returns the values of `slice` that ops outside it need, and cannot repeat.
SetVector<Value> Splitter::findOutputs(const Slice &slice) const {
  SetVector<Value> outputs;
  // The ops whose uses of a value end with this slice.
  OpSet ended;
  auto isEnded = [&](Operation *user) {
    while (user && !ended.contains(user))
      user = user->getParentOp();
    return user != nullptr;
  };
  for (Operation *op : llvm::reverse(slice.ops)) {
    bool isRepeated = false;
    for (Value result : op->getResults()) {
      if (llvm::all_of(result.getUsers(), isEnded))
        continue;
      isRepeated = isRepeatable(op);
      if (!isRepeated)
        outputs.insert(result);
    }
    if (!isRepeated)
      ended.insert(op);
  }
  return outputs;
}

/// Names `piece`, and gives it what the entry says of itself and of `inputs`.
void Splitter::describePiece(func::FuncOp piece, ArrayRef<Value> inputs) {
  piece.setName((entry.getName() + "." + Twine(numPieces++)).str());
  for (NamedAttribute attribute : entry->getDiscardableAttrs())
    if (attribute.getName().strref().starts_with("fusion."))
      piece->setAttr(attribute.getName(), attribute.getValue());
  piece->setAttr(kPieceAttr, builder.getUnitAttr());
  for (auto [position, input] : llvm::enumerate(inputs)) {
    auto argument = dyn_cast<BlockArgument>(input);
    if (!argument || argument.getOwner() != &entry.front())
      continue;
    for (StringRef name : {FusionDialect::kNameAttr, FusionDialect::kAlignAttr,
                           FusionDialect::kStridesAttr})
      if (Attribute value = entry.getArgAttr(argument.getArgNumber(), name))
        piece.setArgAttr(position, name, value);
  }
  symbols.insert(piece, entry->getIterator());
}

/// Gives a piece of nothing but assertions a result to report them through.
static void addWitness(func::FuncOp piece) {
  Operation &done = piece.front().back();
  ImplicitLocOpBuilder builder(piece.getLoc(), &done);
  Value zero = arith::ConstantIntOp::create(builder, 0, 32);
  done.setOperands({tensor::FromElementsOp::create(
      builder, getCarrierType(zero.getType()), zero)});
  piece.setType(builder.getFunctionType(piece.getArgumentTypes(),
                                        done.getOperandTypes()));
}

/// Returns the carriers of `wanted`, from a new piece if need be, which also
/// computes `kept`. Each of `homes` that is not null is an old value that the
/// matching one of `wanted` is to replace.
SmallVector<Value> Splitter::compute(ArrayRef<Value> wanted,
                                     ArrayRef<Value> kept,
                                     ArrayRef<Value> homes, Location loc) {
  SetVector<Value> results(llvm::from_range, kept);
  for (Value value : wanted)
    if (!isReady(value))
      results.insert(value);

  IRMapping carriers;
  if (!results.empty() || !assertions.empty()) {
    Slice slice(
        results.getArrayRef(), std::exchange(assertions, {}),
        [&](Value value) { return held.contains(value); }, positions);
    results.insert_range(findOutputs(slice));
    DenseSet<Value> yielded(llvm::from_range, wanted);
    llvm::MapVector<Value, Value> places;
    for (auto [value, home] : llvm::zip(wanted, homes))
      if (home && results.contains(value) && !yielded.contains(home) &&
          places.try_emplace(value, home).second)
        slice.inputs.insert(home);

    func::FuncOp piece =
        slice.outline(loc, results.getArrayRef(), [&](Value input) {
          return held.lookup(input).getType();
        });
    if (results.empty())
      addWitness(piece);
    describePiece(piece, slice.inputs.getArrayRef());
    for (auto [value, home] : places)
      piece.setResultAttr(
          llvm::find(results, value) - results.begin(),
          FusionDialect::kInPlaceAttr,
          builder.getI64IntegerAttr(llvm::find(slice.inputs, home) -
                                    slice.inputs.begin()));
    auto call = func::CallOp::create(
        builder, loc, piece,
        llvm::map_to_vector(slice.inputs,
                            [&](Value input) { return held.lookup(input); }));
    carriers.map(results, call.getResults());
  }
  // What is repeated or passed through here may be wanted in another block too.
  for (Value result : results)
    if (!held.contains(result) && !isRepeatable(result.getDefiningOp()))
      held.map(result, carriers.lookup(result));
  return llvm::map_to_vector(wanted, [&](Value value) {
    return (carriers.contains(value) ? carriers : held).lookup(value);
  });
}

/// Returns the carriers of `yielded`.
SmallVector<Value> Splitter::splitBlock(Block &block, ArrayRef<Value> yielded,
                                        ArrayRef<Value> homes) {
  SmallVector<Value> free(homes);
  for (Operation &op : block.without_terminator()) {
    if (!control.contains(&op)) {
      if (op.getNumResults() == 0)
        assertions.push_back(&op);
      continue;
    }
    if (auto branch = dyn_cast<scf::IfOp>(op)) {
      splitBranch(branch);
      continue;
    }
    splitLoop(&op);
    // An inner loop takes over the memory that it starts from.
    for (Value init : LoopState(&op).inits)
      llvm::replace(free, init, Value());
  }
  return compute(yielded, {}, free, block.back().getLoc());
}

/// Computes all that `op` needs. Returns the carriers of `inits`, and gives the
/// host's value of `decider`, if there is one, in `decision`.
SmallVector<Value> Splitter::enter(Operation *op, Value decider,
                                   SmallVector<Value> inits, Value &decision) {
  SetVector<Value> captures;
  addCaptures(op, captures);
  bool isRead = decider && !isOnHost(decider);
  if (isRead)
    inits.push_back(findCarried(decider));
  SmallVector<Value> carriers =
      compute(inits, captures.getArrayRef(), {}, op->getLoc());
  if (decider)
    decision =
        getHostValue(decider, isRead ? carriers.pop_back_val() : Value());
  return carriers;
}

void Splitter::splitLoop(Operation *op) {
  auto counted = dyn_cast<scf::ForOp>(op);
  LoopState state(op);
  SmallVector<Value> inits, inside, nexts, results;
  for (unsigned i = 0; i < op->getNumResults(); ++i) {
    bool isTest = !counted && i == 0;
    if (!isTest && state.inside[i].use_empty() && state.results[i].use_empty())
      continue;
    inits.push_back(state.inits[i]);
    inside.push_back(state.inside[i]);
    nexts.push_back(state.nexts[i]);
    results.push_back(state.results[i]);
  }
  Value count;
  inits = enter(op, counted ? counted.getUpperBound() : Value(), inits, count);

  Location loc = op->getLoc();
  Operation *loop = nullptr;
  if (counted) {
    Value zero = arith::ConstantIndexOp::create(builder, loc, 0),
          one = arith::ConstantIndexOp::create(builder, loc, 1);
    auto created = scf::ForOp::create(builder, loc, zero, count, one, inits,
                                      [](auto &&...) {});
    held.map(counted.getInductionVar(), created.getInductionVar());
    loop = created;
  } else {
    auto test = [](OpBuilder &before, Location place, ValueRange all) {
      scf::ConditionOp::create(
          before, place,
          tensor::ExtractOp::create(before, place, all[0], ValueRange()), all);
    };
    loop = scf::WhileOp::create(builder, loc, ValueRange(inits).getTypes(),
                                inits, test, [](auto &&...) {});
  }
  OpBuilder::InsertionGuard restore(builder);
  Block &body = loop->getRegions().back().front();
  builder.setInsertionPointToEnd(&body);
  held.map(inside, body.getArguments().take_back(inside.size()));
  scf::YieldOp::create(builder, loc, splitBlock(state.body, nexts, inside));
  held.map(results, loop->getResults());
}

void Splitter::splitBranch(scf::IfOp op) {
  Value condition;
  enter(op, op.getCondition(), {}, condition);
  auto branch = scf::IfOp::create(
      builder, op.getLoc(),
      llvm::map_to_vector(
          op.getResultTypes(),
          [](Type type) -> Type { return getCarrierType(type); }),
      condition, /*addThenBlock=*/true, !op.getElseRegion().empty());
  for (auto [from, to] : llvm::zip(op->getRegions(), branch->getRegions())) {
    if (from.empty())
      continue;
    OpBuilder::InsertionGuard restore(builder);
    builder.setInsertionPointToEnd(&to.front());
    SmallVector<Value> yielded = from.front().back().getOperands();
    scf::YieldOp::create(builder, op.getLoc(),
                         splitBlock(from.front(), yielded, {}));
  }
  held.map(op.getResults(), branch.getResults());
}

void Splitter::run() {
  Region region;
  Block &body = region.emplaceBlock();
  for (BlockArgument old : entry.getArguments()) {
    held.map(old, body.addArgument(old.getType(), old.getLoc()));
    // The runtime stages any other layout through a copy.
    if (findResultInPlaceOn(old))
      entry.removeArgAttr(old.getArgNumber(), FusionDialect::kStridesAttr);
  }
  SmallVector<Value> returned = entry.front().back().getOperands();
  SmallVector<Value> homes(returned.size());
  for (BlockArgument old : entry.getArguments())
    if (std::optional<unsigned> result = findResultInPlaceOn(old))
      homes[*result] = old;

  builder.setInsertionPointToEnd(&body);
  auto done =
      func::ReturnOp::create(builder, entry.front().back().getLoc(),
                             splitBlock(entry.front(), returned, homes));
  entry.setType(
      builder.getFunctionType(body.getArgumentTypes(), done.getOperandTypes()));
  entry.getBody().takeBody(region);
  entry->setAttr(kControlAttr, builder.getUnitAttr());
}

/// Others are left for the conversion to refuse, or hold guards of kernels.
static bool canSplit(func::FuncOp entry) {
  auto isValue = [](Type type) {
    return isa<RankedTensorType>(type) || type.isIntOrIndexOrFloat();
  };
  bool hasControl = false;
  WalkResult walked = entry.walk([&](Operation *op) {
    hasControl |= isa<scf::ForOp, scf::IfOp, scf::WhileOp>(op);
    return WalkResult(success(!isa<KernelOp>(op) &&
                              llvm::all_of(op->getResultTypes(), isValue)));
  });
  return hasControl && !walked.wasInterrupted() &&
         entry.getBody().hasOneBlock() &&
         llvm::all_of(entry.getArgumentTypes(), isValue);
}

void from_linalg::splitControlFlow(ModuleOp module, SymbolTable &symbols) {
  for (auto entry : llvm::to_vector(module.getOps<func::FuncOp>())) {
    if (!entry.isPublic() || isControl(entry) || !canSplit(entry))
      continue;
    OpSet control = findPlanControl(entry, symbols);
    if (control.empty())
      continue;
    preparePlanControl(entry.front(), control);
    Splitter(entry, symbols, control).run();
  }
}
