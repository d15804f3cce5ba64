//===- Memory.cpp - Loads and stores of fragments -------------------------===//

#include "Dialect/KernelIR/Distribute/Distributor.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

#include <numeric>

using namespace mlir;
using namespace mlir::fusion;
using namespace mlir::fusion::kir;

SmallVector<Address> Distributor::getAddresses(Type tile, Expr offset,
                                               ArrayRef<Expr> conditions) {
  return llvm::map_to_vector(getPoints(tile), [&](const Point &point) {
    return Address{at(offset, point), at(conditions, point)};
  });
}

/// Loads that are given together move in the vectors that they share.
void Distributor::distribute(ArrayRef<TileLoadOp> loads) {
  TileLoadOp first = loads[0];
  if (loads.size() == 1 && isReadByTensorCores(first))
    return;
  if (first.getRealigned() && canRealign(first)) {
    Fragment fragment = {loadRealigned(first)};
    fragments[first] = fragment;
    return;
  }
  SmallVector<Address> addresses;
  for (TileLoadOp load : loads)
    addresses.append(getAddresses(load.getType(), read(load.getOffsets()),
                                  readMask(load.getMask())));
  SmallVector<SmallVector<unsigned>> vectors;
  SmallVector<Value> values =
      Accessor(indices, first.getLoc(), get(first.getBuffer(), {}),
               getElementTypeOrSelf(first.getType()),
               static_cast<int64_t>(first.getAlignment()))
          .load(addresses, first.getStreaming(),
                loads.size() == 1 ? &vectors : nullptr);
  size_t count = values.size() / loads.size();
  for (size_t number = 0; number < loads.size(); ++number)
    fragments[TileLoadOp(loads[number])] = {
        SmallVector<Value>(ArrayRef(values).slice(number * count, count)),
        vectors};
}

void Distributor::distribute(TileStoreOp op) {
  Type tile = op.getValue().getType();
  SmallVector<Value> values = getAll(op.getValue());
  Factors layout = getLayout(tile, numThreads);
  Threads replicas{layout, 0};
  for (auto [position, factor] : llvm::enumerate(layout))
    replicas.chosen |= uint64_t{factor.dim == Factor::kReplicas} << position;
  SmallVector<Expr, 2> conditions = readMask(op.getMask());
  conditions.push_back(getFirst(replicas));
  SmallVector<Address> addresses =
      getAddresses(tile, read(op.getOffsets()), conditions);

  Accessor memory(indices, op.getLoc(), get(op.getBuffer(), {}),
                  getElementTypeOrSelf(tile),
                  static_cast<int64_t>(op.getAlignment()));
  Region &combiner = op.getCombiner();
  bool isAtomic = op.getMode() == StoreMode::Atomic;
  auto update = [&](ArrayRef<Address> where, MutableArrayRef<Value> updates) {
    if (!combiner.empty())
      for (auto [old, value] : llvm::zip(memory.load(where), updates))
        value = combine(indices.atEnd(), combiner, {old}, {value})[0];
    memory.store(where, updates, isAtomic);
  };
  if (std::optional<AtomicKind> kind = op.getKind())
    return memory.combineAtomically(addresses, *kind, values,
                                    target.hasVectorAtomics());
  if (isAtomic ? combiner.empty() : op.getMode() == StoreMode::Unique)
    return update(addresses, values);
  for (size_t slot = 0; slot < values.size(); ++slot) {
    if (!isAtomic)
      update(addresses[slot], values[slot]);
    else
      memory.updateAtomically(addresses[slot], [&](OpBuilder &at, Value old) {
        return combine(at, combiner, {old}, {values[slot]})[0];
      });
  }
}

void Distributor::distribute(TileAwaitOp op) {
  Fragment fragment = {
      Accessor(indices, op.getLoc(), get(op.getBuffer(), {}),
               getElementTypeOrSelf(op.getType()))
          .await(getAddresses(op.getType(), read(op.getOffsets()),
                              readMask(op.getMask())))};
  fragments[op] = fragment;
}

void Distributor::distribute(TileCopyOp op) {
  Type tile = op.getOffsets().getType(),
       element = op.getTarget().getType().getElementType();
  Accessor shared(indices, op.getLoc(), get(op.getTarget(), {}), element);
  Accessor(indices, op.getLoc(), get(op.getBuffer(), {}), element,
           static_cast<int64_t>(op.getAlignment()))
      .copy(getAddresses(tile, read(op.getOffsets()), readMask(op.getMask())),
            shared, getAddresses(tile, read(op.getTargetOffsets()), {}));
}

/// Neighbouring threads have neighbouring vectors, so no banks conflict.
SmallVector<Address> Distributor::getSlots(Type tile, Value slot) {
  int64_t count = getProduct(getLayout(tile), Binding::Registers);
  int64_t width =
      std::gcd(count, 16 / getStorageBytes(getElementTypeOrSelf(tile)));
  Expr first = at(read(slot), {}) * (count * numThreads) + thread * width;
  SmallVector<Address> addresses;
  for (int64_t number = 0; number < count; ++number)
    addresses.push_back(
        {first + number / width * (numThreads * width) + number % width, {}});
  return addresses;
}

void Distributor::distribute(StashOp op) {
  Value tile = op.getValue();
  SmallVector<Value> values = getAll(tile);
  Accessor(indices, op.getLoc(), get(op.getBuffer(), {}),
           getElementTypeOrSelf(tile))
      .store(getSlots(tile.getType(), op.getSlot()), values);
}

void Distributor::distribute(FetchOp op) {
  Fragment fragment = {Accessor(indices, op.getLoc(), get(op.getBuffer(), {}),
                                getElementTypeOrSelf(op.getType()))
                           .load(getSlots(op.getType(), op.getSlot()))};
  fragments[op] = fragment;
}

void Distributor::distribute(FlagOp op) {
  SmallVector<Expr, 2> conditions = readMask(op.getMask());
  OpBuilder builder = indices.atEnd();
  Tuple no = {indices.getConstant(builder.getBoolAttr(false))};
  Value any = no[0];
  for (const Point &point : getPoints(op.getCondition().getType())) {
    Value holds = get(op.getCondition(), point);
    holds = choose(at(conditions, point), {holds}, no)[0];
    any = builder.createOrFold<arith::OrIOp>(op.getLoc(), holds, any);
  }
  AtomicOp::create(builder, op.getLoc(), AtomicKind::UMax,
                   get(op.getCode(), {}), get(op.getBuffer(), {}),
                   indices.get(context.getConstant(0)), 0, any);
}
