//===- Control.cpp - Which op goes where; loops and branches --------------===//

#include "Dialect/KernelIR/Distribute/Distributor.h"

#include "Dialect/KernelIR/Distribute/SinkArithmetic.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::fusion;
using namespace mlir::fusion::kir;

Distributor::Distributor(ExprContext &context, IndexReader &reader, Block &body,
                         function_ref<Value(Expr)> getSize,
                         Narrowing *narrowing, const Target &target)
    : context(context), reader(reader), target(target),
      indices(context, getSize, narrowing, body, body.getParentOp()->getLoc()),
      numThreads(getNumThreads(body.getParentOp())),
      thread(context.getCounter(kThreadTag, context.getConstant(numThreads))) {
  depths[&body] = 0;
  for (Value parameter : body.getArguments())
    if (!parameter.getType().isIndex())
      fragments[parameter] = {{parameter}};
  ImplicitLocOpBuilder builder(body.getParentOp()->getLoc(), indices.atEnd());
  indices.bind(thread,
               arith::IndexCastUIOp::create(
                   builder, builder.getI32Type(),
                   gpu::ThreadIdOp::create(builder, gpu::Dimension::x)));
}

LogicalResult Distributor::run(Block &tiles) {
  if (failed(distribute(tiles)))
    return failure();
  OpBuilder builder = indices.atEnd();
  builder.clone(tiles.back());
  sinkArithmetic(*builder.getBlock(), pinned);
  return success();
}

/// Takes from `ops` the first, and those after it that `belongs` accepts.
template <typename Op>
static SmallVector<Op> takeGroup(ArrayRef<Operation *> &ops,
                                 function_ref<bool(Op, ArrayRef<Op>)> belongs) {
  SmallVector<Op> group;
  while (!ops.empty() && isa<Op>(ops[0]) &&
         (group.empty() || belongs(cast<Op>(ops[0]), group)))
    group.push_back(cast<Op>(ops.consume_front()));
  return group;
}

/// Loaded indices could be the offsets of the next load.
static bool sharesVectors(TileLoadOp load, ArrayRef<TileLoadOp> group) {
  TileLoadOp first = group[0];
  return load.getInterleaved() && first.getInterleaved() &&
         !load.getRealigned() && !first.getRealigned() &&
         load.getBuffer() == first.getBuffer() &&
         load.getType() == first.getType() &&
         !getElementTypeOrSelf(load.getType()).isIndex();
}

static bool isIndependent(ReduceOp op, ArrayRef<ReduceOp> group) {
  return llvm::none_of(op.getInputs(), [&](Value input) {
    while (auto broadcast = input.getDefiningOp<BroadcastOp>())
      input = broadcast.getSource();
    return llvm::is_contained(group, input.getDefiningOp()) ||
           isa_and_present<IndexOp, WithinOp>(input.getDefiningOp());
  });
}

/// Distributes all but the terminator.
LogicalResult Distributor::distribute(Block &block) {
  depths[&block] = indices.getDepth();
  auto all = llvm::filter_to_vector(
      llvm::make_pointer_range(block.without_terminator()),
      [&](Operation *op) { return !isSymbolic(*op); });
  for (ArrayRef<Operation *> ops = all; !ops.empty();) {
    awaitOperands(*ops[0]);
    if (isa<TileLoadOp>(ops[0]))
      distribute(takeGroup<TileLoadOp>(ops, sharesVectors));
    else if (isa<ReduceOp>(ops[0]))
      distribute(takeGroup<ReduceOp>(ops, isIndependent));
    else if (failed(distribute(*ops.consume_front())))
      return failure();
  }
  awaitOperands(block.back());
  return success();
}

LogicalResult Distributor::distribute(Operation &op) {
  return llvm::TypeSwitch<Operation *, LogicalResult>(&op)
      .Case<scf::ForOp, scf::IfOp, ProducerOp>(
          [&](auto own) { return distribute(own); })
      .Case([&](ConvertOp convert) -> LogicalResult {
        if (convert.passesSumsOn() &&
            llvm::all_of(convert->getUsers(), [&](Operation *dot) {
              return findOperands(cast<DotOp>(dot));
            }))
          return success();
        if (!convert.isRenaming())
          return convert.emitOpError("moves elements between threads; run "
                                     "'kernel-ir-lower-converts' first");
        distribute(convert);
        return success();
      })
      .Case([](IdleUnlessOp) { return success(); })
      .Case<BlockOp, TurnsOp, RepackOp, TileStoreOp, TileAwaitOp, TileCopyOp,
            StashOp, FetchOp, FlagOp, SearchOp, FoldOp, DotOp, ScanOp, SortOp>(
          [&](auto own) {
            distribute(own);
            return success();
          })
      .Default([&](Operation *) -> LogicalResult {
        auto isTile = llvm::IsaPred<TensorType>;
        if (op.getNumRegions() > 0 ||
            (!op.hasTrait<OpTrait::Elementwise>() &&
             (llvm::any_of(op.getOperandTypes(), isTile) ||
              llvm::any_of(op.getResultTypes(), isTile))))
          return op.emitOpError("cannot be distributed over threads");
        distributeElementwise(op);
        return success();
      });
}

LogicalResult Distributor::distribute(ProducerOp op) {
  OpBuilder builder = indices.atEnd();
  Operation *copy = builder.cloneWithoutRegions(*op);
  DenseMap<Value, Fragment> outside = fragments;
  indices.enter(copy->getRegion(0).emplaceBlock(), /*isBranch=*/true);
  if (!op.getBody()->empty() && failed(distribute(*op.getBody())))
    return failure();
  indices.leave();
  fragments = std::move(outside);
  return success();
}

void Distributor::distribute(BlockOp op) {
  Expr rest = context.getCounter(kBlockTag, context.getConstant(INT32_MAX));
  ImplicitLocOpBuilder builder(op.getLoc(), indices.at(0));
  indices.bind(rest,
               op.getTicket()
                   ? get(op.getTicket(), {})
                   : arith::IndexCastUIOp::create(
                         builder, builder.getI32Type(),
                         gpu::BlockIdOp::create(builder, gpu::Dimension::x)));
  auto digits =
      llvm::map_to_vector(op.getDigits(), [&](Value v) { return read(v); });
  for (Expr counter : llvm::reverse(digits)) {
    // No digit exceeds the grid, which has fewer than 2^31 blocks.
    Expr size = min(counter.asAtom()->rhs, context.getConstant(INT32_MAX));
    indices.bind(counter,
                 indices.get(counter == digits[0] ? rest : rest.mod(size)));
    rest = rest.floorDiv(size);
  }
}

/// Returns the i64 that lane 0 has. If it `isNarrow`, its high half is zero.
static Value emitFromFirstLane(ImplicitLocOpBuilder &builder, Value wide,
                               bool isNarrow) {
  auto shuffleLow = [&](Value value) -> Value {
    value = arith::TruncIOp::create(builder, builder.getI32Type(), value);
    value = gpu::ShuffleOp::create(builder, value, 0, 32, gpu::ShuffleMode::IDX)
                .getShuffleResult();
    return arith::ExtUIOp::create(builder, wide.getType(), value);
  };
  Value low = shuffleLow(wide);
  if (isNarrow)
    return low;
  Value half = arith::ConstantIntOp::create(builder, 32, 64),
        high = shuffleLow(arith::ShRUIOp::create(builder, wide, half));
  return arith::OrIOp::create(builder, low,
                              arith::ShLIOp::create(builder, high, half));
}

void Distributor::distribute(TurnsOp op) {
  auto step = static_cast<int64_t>(op.getStep());
  auto getWide = [&](int64_t number) {
    return indices.get(context.getConstant(number), /*isWide=*/true);
  };
  Value most = getWide(0),
        end =
            indices.get(max(read(op.getMost()), context.getConstant(0)) * step,
                        /*isWide=*/true);
  ImplicitLocOpBuilder builder(op.getLoc(), indices.atEnd());
  for (Value tile : op.getCounts())
    for (Value count : getAll(tile))
      most = arith::MaxSIOp::create(builder, most,
                                    toStorage(builder, op.getLoc(), count));
  most = arith::MinSIOp::create(builder, most, end);
  most = arith::AddIOp::create(builder, most, getWide(step - 1));
  most = arith::DivUIOp::create(builder, most, getWide(step));
  // The shuffle shows `ptxas` that no warp diverges around a `wgmma`.
  if (TypeRange counts = op.getCounts().getTypes();
      llvm::any_of(counts, variesOverThreads) &&
      llvm::none_of(counts, variesWithinWarpgroups))
    most = emitFromFirstLane(builder, most, read(op).getRange().fitsInt32());
  indices.bind(read(op), most);
  fragments[op] = {{fromStorage(builder, op.getLoc(), most, op.getType())}};
}

/// Returns the groups of values in which a loop carries a tile. A load goes as
/// the vectors in which it came, which are given, so that nothing waits for
/// them.
static SmallVector<SmallVector<unsigned>>
getCarriedGroups(SmallVector<SmallVector<unsigned>> groups, size_t count) {
  llvm::BitVector isGrouped(count);
  for (ArrayRef<unsigned> group : groups)
    for (unsigned slot : group)
      isGrouped.set(slot);
  for (unsigned slot = 0; slot < count; ++slot)
    if (!isGrouped[slot])
      groups.push_back({slot});
  return groups;
}

SmallVector<Value> Distributor::packCarried(ValueRange tiles,
                                            ValueRange inits) {
  SmallVector<Value> packed;
  for (auto [tile, init] : llvm::zip(tiles, inits)) {
    SmallVector<Value> values = getAll(tile);
    OpBuilder builder = indices.atEnd();
    Location loc = tile.getLoc();
    for (ArrayRef<unsigned> group :
         getCarriedGroups(fragments.lookup(init).vectors, values.size())) {
      auto elements = llvm::map_to_vector(group, [&](unsigned slot) {
        return group.size() == 1 ? values[slot]
                                 : toStorage(builder, loc, values[slot]);
      });
      auto parts = elements[0].getDefiningOp<vector::ToElementsOp>();
      packed.push_back(parts && llvm::equal(parts.getResults(), elements)
                           ? parts.getSource()
                           : pack(builder, loc, elements));
    }
  }
  return packed;
}

void Distributor::unpackCarried(ValueRange tiles, ValueRange inits,
                                ValueRange packed) {
  OpBuilder builder = indices.atEnd();
  auto next = packed.begin();
  for (auto [tile, init] : llvm::zip(tiles, inits)) {
    SmallVector<Value> values(getPoints(tile.getType()).size());
    for (ArrayRef<unsigned> group :
         getCarriedGroups(fragments.lookup(init).vectors, values.size()))
      for (auto [slot, stored] :
           llvm::zip(group, unpack(builder, tile.getLoc(), *next++)))
        values[slot] = fromStorage(builder, tile.getLoc(), stored,
                                   getElementTypeOrSelf(tile));
    fragments[tile] = {values};
  }
}

/// A loaded element that recurs in a tile, as packed numbers' bytes do, need be
/// carried only in its vector.
void Distributor::mergeCarried(scf::ForOp loop) {
  for (auto [init, tile, next] :
       llvm::zip(loop.getInitArgs(), loop.getRegionIterArgs(),
                 loop.getYieldedValues())) {
    Fragment first = fragments.lookup(init);
    if (first.vectors.empty())
      continue;
    SmallVector<Value> carried = getAll(tile), yielded = getAll(next);
    DenseMap<std::pair<Value, Value>, Value> known;
    for (ArrayRef<unsigned> group :
         getCarriedGroups(first.vectors, carried.size()))
      for (unsigned slot : group)
        if (auto [found, isNew] = known.try_emplace(
                {first.values[slot], yielded[slot]}, carried[slot]);
            !isNew)
          carried[slot].replaceAllUsesWith(found->second);
  }
}

LogicalResult Distributor::distribute(scf::ForOp loop) {
  Expr extent = reader.readExtent(loop);
  if (!extent)
    return loop.emitOpError("must count from 0 to a size in steps of 1");
  bool isWide = !indices.isNarrow(extent);
  Value start = indices.get(read(loop.getLowerBound()), isWide),
        step = indices.get(context.getConstant(1), isWide),
        end = indices.get(at(read(loop.getUpperBound()), {}), isWide);
  ValueRange inits = loop.getInitArgs();
  SmallVector<Value> carried = packCarried(inits, inits);
  OpBuilder builder = indices.atEnd();
  auto copy =
      scf::ForOp::create(builder, loop.getLoc(), start, end, step, carried,
                         [](OpBuilder &, Location, Value, ValueRange) {});
  indices.enter(*copy.getBody());
  indices.bind(read(loop.getInductionVar()), copy.getInductionVar());
  unpackCarried(loop.getRegionIterArgs(), inits, copy.getRegionIterArgs());
  if (failed(distribute(*loop.getBody())))
    return failure();
  carried = packCarried(loop.getYieldedValues(), inits);
  builder = indices.atEnd();
  scf::YieldOp::create(builder, loop.getLoc(), carried);
  mergeCarried(loop);
  indices.leave();
  sinkArithmetic(*copy.getBody(), pinned);
  unpackCarried(loop.getResults(), inits, finishOverlapped(copy));
  return success();
}

LogicalResult Distributor::distribute(scf::IfOp branch) {
  Value condition = get(branch.getCondition(), {});
  SmallVector<Type> types;
  for (Type tile : branch.getResultTypes())
    types.append(getPoints(tile).size(), getElementTypeOrSelf(tile));
  OpBuilder builder = indices.atEnd();
  auto copy = scf::IfOp::create(builder, branch.getLoc(), types, condition,
                                true, branch.elseBlock() != nullptr);
  for (auto [tiles, region] :
       llvm::zip(branch->getRegions(), copy->getRegions())) {
    if (tiles.empty())
      continue;
    // What is materialized inside is of no use after.
    DenseMap<Value, Fragment> outside = fragments;
    indices.enter(region.front(), /*isBranch=*/true);
    if (failed(distribute(tiles.front())))
      return failure();
    SmallVector<Value> yielded;
    for (Value tile : tiles.front().back().getOperands())
      for (const Point &point : getPoints(tile.getType()))
        yielded.push_back(get(tile, point));
    builder = indices.atEnd();
    scf::YieldOp::create(builder, branch.getLoc(), yielded);
    sinkArithmetic(region.front(), pinned);
    indices.leave();
    fragments = std::move(outside);
  }
  ValueRange results = copy.getResults();
  for (Value tile : branch.getResults()) {
    size_t count = getPoints(tile.getType()).size();
    fragments[tile] = {SmallVector<Value>(results.take_front(count))};
    results = results.drop_front(count);
  }
  return success();
}
