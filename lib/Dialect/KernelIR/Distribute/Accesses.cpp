//===- Accesses.cpp - A thread's elements, moved in the widest vectors ----===//

#include "Dialect/KernelIR/Distribute/Accesses.h"

#include "Dialect/KernelIR/IR/Storage.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/MapVector.h"

#include <numeric>

using namespace mlir;
using namespace mlir::fusion;
using namespace mlir::fusion::kir;

/// A displacement must fit the 32-bit byte offset of an instruction.
static constexpr int64_t kMaxDisplacement = 1 << 27;

Accessor::Accessor(IndexEmitter &indices, Location loc, Value buffer, Type type,
                   int64_t alignment)
    : indices(indices), loc(loc), buffer(buffer), type(type),
      alignment(alignment) {
  if (auto alloc = buffer.getDefiningOp<AllocOp>()) {
    this->alignment = std::min(alignment, alloc.getAlignment());
    swizzle = alloc.getSwizzle();
  }
}

SmallVector<Accessor::Run>
Accessor::findRuns(ArrayRef<Address> addresses) const {
  using Element = SmallVector<unsigned, 1>;
  // An offset that recurs under another mask starts another line of the same
  // base.
  llvm::MapVector<std::pair<Expr, unsigned>, std::map<int64_t, Element>> lines;
  for (auto [position, address] : llvm::enumerate(addresses)) {
    if (address.mask.isNever())
      continue;
    int64_t constant = address.offset.getConstant();
    for (std::pair key(address.offset - constant, 0U);; ++key.second) {
      Element &element = lines[key][constant];
      if (element.empty() || addresses[element[0]] == address) {
        element.push_back(position);
        break;
      }
    }
  }

  SmallVector<Run> runs;
  int64_t widest = std::max<int64_t>(
      std::min<int64_t>(alignment, 16) / getStorageBytes(type), 1);
  for (auto &[key, line] : lines) {
    Expr base = key.first;
    for (auto it = line.begin(); it != line.end();) {
      int64_t width = std::gcd((base + it->first).getKnownDivisor(), widest),
              found = 0;
      for (auto next = it; next != line.end() && found < width &&
                           next->first == it->first + found;
           ++next)
        ++found;
      Run &run = runs.emplace_back();
      for (uint64_t left = llvm::bit_floor<uint64_t>(found); left > 0; --left)
        run.push_back((it++)->second);
    }
  }
  return runs;
}

Accessor::Operands Accessor::getOperands(const Address &address) {
  int64_t displacement = address.offset.getConstant();
  if (swizzle > 16) {
    // Whole periods are added afterwards, so that a loop need not swizzle.
    int64_t bytes = getStorageBytes(type), period = 8 * swizzle / bytes;
    displacement -= llvm::mod(displacement, period);
    Expr outer = address.offset.getContext().get(llvm::filter_to_vector(
        address.offset.getTerms(),
        [&](const Term &term) { return term.coefficient % period == 0; }));
    return {indices.getSwizzled(outer, address.offset - outer - displacement,
                                (swizzle - 16) / bytes),
            displacement, indices.getPredicate(address.mask)};
  }
  if (displacement > kMaxDisplacement || displacement < -kMaxDisplacement)
    displacement = 0;
  Expr offset = address.offset - displacement;
  return {indices.get(offset, !indices.isNarrow(offset, address.mask)),
          displacement, indices.getPredicate(address.mask)};
}

Accessor::RunOperands Accessor::getOperands(ArrayRef<Address> addresses,
                                            const Run &run) {
  Address whole = addresses[run[0][0]];
  Mask any = whole.mask;
  bool isCut = false;
  for (const auto &element : run) {
    const Mask &mask = addresses[element[0]].mask;
    isCut |= mask != whole.mask;
    whole.mask.add(mask);
    any.admit(mask);
  }
  RunOperands operands{getOperands(whole), {}, {}};
  if (!isCut)
    return operands;
  for (const auto &element : run)
    operands.elements.push_back(getOperands(addresses[element[0]]));
  operands.mayTouch = indices.getPredicate(any);
  return operands;
}

/// Runs `piecewise` in the threads where a mask cuts a vector. The others get
/// `results`.
static ValueRange
emitIfCut(OpBuilder &builder, Location loc, Value isWhole, Value mayTouch,
          ValueRange results,
          function_ref<void(OpBuilder &, Location)> piecewise) {
  auto keep = [&](OpBuilder &inside, Location) {
    scf::YieldOp::create(inside, loc, results);
  };
  auto otherwise = [&](OpBuilder &inside, Location) {
    if (!mayTouch)
      return piecewise(inside, loc);
    scf::YieldOp::create(
        inside, loc,
        scf::IfOp::create(inside, loc, mayTouch, piecewise, keep).getResults());
  };
  return scf::IfOp::create(builder, loc, isWhole, keep, otherwise).getResults();
}

SmallVector<Value> Accessor::loadVectors(ArrayRef<Address> addresses,
                                         int64_t width, bool isStreaming) {
  SmallVector<Run> runs(addresses.size() / width);
  for (unsigned position = 0; position < addresses.size(); ++position)
    runs[position / width].push_back({position});
  return loadRuns(addresses, runs, isStreaming);
}

SmallVector<Value> Accessor::loadRuns(ArrayRef<Address> addresses,
                                      ArrayRef<Run> runs, bool isStreaming) {
  Type stored = getStorageType(type);
  auto emitLoad = [&](OpBuilder &builder, Type data,
                      const Operands &at) -> Value {
    return LoadOp::create(builder, loc, data, buffer, at.offset,
                          at.displacement, at.predicate, isStreaming);
  };
  // Every vector is on its way before any thread turns to the ends of a row.
  SmallVector<std::pair<RunOperands, Value>> loads;
  for (const Run &run : runs) {
    RunOperands operands = getOperands(addresses, run);
    OpBuilder builder = indices.atEnd();
    loads.emplace_back(operands,
                       emitLoad(builder, getPackedType(stored, std::ssize(run)),
                                operands.whole));
  }

  SmallVector<Value> packed;
  OpBuilder builder = indices.atEnd();
  for (const auto &load : loads) {
    auto [operands, data] = load;
    if (!operands.elements.empty()) {
      auto gather = [&](OpBuilder &inside, Location) {
        auto elements =
            llvm::map_to_vector(load.first.elements, [&](const Operands &at) {
              return emitLoad(inside, stored, at);
            });
        scf::YieldOp::create(inside, loc, pack(inside, loc, elements));
      };
      data = emitIfCut(builder, loc, operands.whole.predicate,
                       operands.mayTouch, load.second, gather)[0];
    }
    packed.push_back(data);
  }
  return packed;
}

SmallVector<Value>
Accessor::load(ArrayRef<Address> addresses, bool isStreaming,
               SmallVectorImpl<SmallVector<unsigned>> *vectors) {
  SmallVector<Run> runs = findRuns(addresses);
  SmallVector<Value> packed = loadRuns(addresses, runs, isStreaming);
  SmallVector<Value> values(addresses.size());
  OpBuilder builder = indices.atEnd();
  for (auto [run, data] : llvm::zip_equal(runs, packed)) {
    if (vectors)
      vectors->push_back(llvm::map_to_vector(
          run, [](const auto &element) { return element[0]; }));
    for (auto [element, value] :
         llvm::zip(run, kir::unpack(builder, loc, data))) {
      Value converted = fromStorage(builder, loc, value, type);
      for (unsigned position : element)
        values[position] = converted;
    }
  }
  for (Value &value : values)
    if (!value)
      value = indices.getConstant(builder.getZeroAttr(type));
  return values;
}

SmallVector<Value> Accessor::await(ArrayRef<Address> addresses) {
  auto places = llvm::map_to_vector(
      addresses, [&](const Address &address) { return getOperands(address); });
  OpBuilder builder = indices.atEnd();
  Value zero = indices.getConstant(builder.getZeroAttr(type)),
        no = indices.getConstant(builder.getBoolAttr(false));
  auto poll = [&](OpBuilder &inside, Location, ValueRange) {
    SmallVector<Value> words;
    Value waits = no;
    for (const Operands &at : places) {
      words.push_back(PollOp::create(inside, loc, type, buffer, at.offset,
                                     at.displacement, at.predicate));
      Value isMissing = arith::CmpIOp::create(
          inside, loc, arith::CmpIPredicate::eq, words.back(), zero);
      if (at.predicate)
        isMissing = arith::AndIOp::create(inside, loc, isMissing, at.predicate);
      waits = arith::OrIOp::create(inside, loc, waits, isMissing);
    }
    scf::ConditionOp::create(inside, loc, waits, words);
  };
  return scf::WhileOp::create(builder, loc,
                              SmallVector<Type>(places.size(), type), {}, poll,
                              [&](OpBuilder &inside, Location, ValueRange) {
                                scf::YieldOp::create(inside, loc);
                              })
      .getResults();
}

ValueRange Accessor::loadMatrices(Expr row, bool isTransposed) {
  Operands at = getOperands(Address{row, {}});
  OpBuilder builder = indices.atEnd();
  return LoadMatricesOp::create(builder, loc, buffer, at.offset,
                                at.displacement, isTransposed)
      .getResults();
}

void Accessor::copy(ArrayRef<Address> addresses, Accessor &target,
                    ArrayRef<Address> places) {
  llvm::BitVector isLeft(addresses.size(), true);
  for (const Run &run : findRuns(addresses)) {
    const Address &from = addresses[run[0][0]], &to = places[run[0][0]];
    int64_t bytes = std::ssize(run) * getStorageBytes(type);
    if (bytes < 4 || bytes > target.alignment ||
        to.offset.getKnownDivisor() % std::ssize(run) != 0 ||
        !llvm::all_of(llvm::enumerate(run), [&](auto element) {
          unsigned position = element.value()[0];
          return addresses[position].mask == from.mask &&
                 places[position].offset ==
                     to.offset + static_cast<int64_t>(element.index());
        }))
      continue;
    Operands source = getOperands(from), place = target.getOperands(to);
    OpBuilder builder = indices.atEnd();
    CopyOp::create(builder, loc, bytes, buffer, source.offset,
                   source.displacement, target.buffer, place.offset,
                   place.displacement, source.predicate);
    for (const auto &element : run)
      isLeft.reset(element[0]);
  }
  auto getLeft = [&](ArrayRef<Address> all) {
    return llvm::map_to_vector(
        isLeft.set_bits(), [&](unsigned position) { return all[position]; });
  };
  target.store(getLeft(places), load(getLeft(addresses)));
}

void Accessor::store(ArrayRef<Address> addresses, ArrayRef<Value> values,
                     bool isAtomic) {
  auto emitStore = [&](OpBuilder &builder, Value data, const Operands &at) {
    if (isAtomic)
      AtomicOp::create(builder, loc, AtomicKind::Assign, data, buffer,
                       at.offset, at.displacement, at.predicate);
    else
      StoreOp::create(builder, loc, data, buffer, at.offset, at.displacement,
                      at.predicate);
  };
  for (const Run &run : findRuns(addresses)) {
    RunOperands operands = getOperands(addresses, run);
    OpBuilder builder = indices.atEnd();
    auto elements = llvm::map_to_vector(run, [&](const auto &element) {
      return toStorage(builder, loc, values[element.back()]);
    });
    Value data = pack(builder, loc, elements);
    emitStore(builder, data, operands.whole);
    if (operands.elements.empty())
      continue;
    auto scatter = [&](OpBuilder &inside, Location) {
      for (auto [element, at] :
           llvm::zip(unpack(inside, loc, data), operands.elements))
        emitStore(inside, element, at);
      scf::YieldOp::create(inside, loc);
    };
    emitIfCut(builder, loc, operands.whole.predicate, operands.mayTouch, {},
              scatter);
  }
}

void Accessor::updateAtomically(
    const Address &address, function_ref<Value(OpBuilder &, Value)> getNew) {
  if (address.mask.isNever())
    return;
  Operands at = getOperands(address);
  OpBuilder builder = indices.atEnd();
  auto update = AtomicUpdateOp::create(builder, loc, buffer, at.offset,
                                       at.displacement, at.predicate);
  Value stored =
      builder.createBlock(&update.getRegion(), {}, getStorageType(type), loc)
          ->getArgument(0);
  Value old = fromStorage(builder, loc, stored, type);
  YieldOp::create(builder, loc, toStorage(builder, loc, getNew(builder, old)));
}

void Accessor::combineAtomically(ArrayRef<Address> addresses, AtomicKind kind,
                                 ArrayRef<Value> values, bool hasVectors) {
  auto emit = [&](ArrayRef<unsigned> positions) {
    Operands at = getOperands(addresses[positions[0]]);
    OpBuilder builder = indices.atEnd();
    Value data = pack(
        builder, loc,
        llvm::map_to_vector(positions, [&](unsigned p) { return values[p]; }));
    AtomicOp::create(builder, loc, kind, data, buffer, at.offset,
                     at.displacement, at.predicate);
  };
  for (const Run &run : findRuns(addresses)) {
    SmallVector<unsigned> positions;
    for (const auto &element : run)
      positions.append(element);
    if (hasVectors && type.isF32() && positions.size() == run.size() &&
        llvm::all_of(positions, [&](unsigned position) {
          return addresses[position].mask == addresses[positions[0]].mask;
        }))
      emit(positions);
    else
      llvm::for_each(positions, emit);
  }
}
