//===- ElementRules.cpp - One element of each op, from its operands' ------===//

#include "Dialect/Fusion/Formation/IndexFormulas.h"
#include "Dialect/Fusion/Formation/KernelFormer.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::fusion;

/// A concatenation of more equal pieces than this is masked, not unrolled.
static constexpr size_t kMaxUnrolledPieces = 4;

static Type getScalarType(Value value) {
  return getSignlessElementType(value.getType());
}

static void addBounds(SmallVectorImpl<Expr> &bounds, Expr index, Expr size) {
  bounds.append({index, size - index - 1});
  // A remainder is taken to be under its divisor, which it is not if that is 0.
  if (llvm::any_of(index.getTerms(), [](const Term &term) {
        return llvm::any_of(term.atoms, [](const Atom *atom) {
          return atom->kind == Atom::Mod && atom->rhs.getRange().lo < 1;
        });
      }))
    bounds.push_back(size - 1);
}

//===----------------------------------------------------------------------===//
// Scalar nodes
//===----------------------------------------------------------------------===//

Ref KernelFormer::zero(Location loc, Type type) {
  return add(Node::constant(loc, Builder(loc.getContext()).getZeroAttr(type)));
}

Ref KernelFormer::index(Location loc, Expr value, Type type) {
  Node node(Node::Index, loc, IndexType::get(loc.getContext()));
  node.offset = value;
  const Atom *atom = value.asAtom();
  Ref result = atom && atom->kind == Atom::Data ? Ref{atom->tag} : add(node);
  return type.isIndex()
             ? result
             : add(Node::compute<arith::IndexCastOp>(loc, type, result));
}

Ref KernelFormer::within(Location loc, ArrayRef<Expr> conditions) {
  Node node(Node::Within, loc, IntegerType::get(loc.getContext(), 1));
  node.conditions.assign(conditions);
  return add(node);
}

Ref KernelFormer::select(Location loc, ArrayRef<Expr> conditions, Ref inside,
                         Ref outside, Type type) {
  if (Demand().at({}, conditions).mask.empty())
    return inside;
  return add(Node::compute<arith::SelectOp>(
      loc, type, {within(loc, conditions), inside, outside}));
}

Ref KernelFormer::combine(Location loc, const Combiner &combiner, Ref left,
                          Ref right, Type type) {
  Block scratch;
  DenseMap<Value, Ref> refs;
  for (Ref ref : {left, right})
    refs[scratch.addArgument(type, loc)] = ref;
  OpBuilder builder(loc.getContext());
  builder.setInsertionPointToEnd(&scratch);
  Value result = combiner.build(builder, loc, scratch.getArgument(0),
                                scratch.getArgument(1))[0];
  for (Operation &op : scratch) {
    Ref node = add(
        Node::compute(&op, llvm::map_to_vector(op.getOperands(), [&](Value v) {
          return refs[v];
        })));
    for (OpResult value : op.getResults())
      refs[value] = {node.node, value.getResultNumber()};
  }
  return refs[result];
}

//===----------------------------------------------------------------------===//
// Views
//===----------------------------------------------------------------------===//

/// Returns the demand for `source` at `index`, which has fewer axes than
/// `mask`. A condition on the others would tie the source to them. Its own
/// bounds are all that it needs, unless loaded values leave out part of
/// `index`.
Demand KernelFormer::narrow(Value source, ArrayRef<Expr> index,
                            ArrayRef<Expr> mask) {
  auto isData = [](const Atom *atom) { return atom->kind == Atom::Data; };
  auto isInIndex = [&](const Atom *atom) {
    return atom->kind == Atom::Counter ||
           (isData(atom) && llvm::any_of(index, [&](Expr entry) {
              return entry.contains(atom->expr);
            }));
  };
  auto isLoaded = [&](Expr condition) {
    ArrayRef<const Atom *> variables = solver.resolve(condition).getVariables();
    return llvm::any_of(variables, isData) &&
           llvm::any_of(variables, isInIndex) &&
           solver.isWithin(condition, index);
  };
  SmallVector<Expr> bounds = llvm::filter_to_vector(mask, isLoaded);
  if (bounds.size() < mask.size())
    for (auto [entry, size] : llvm::zip(index, sizes.getShape(source)))
      addBounds(bounds, entry, size);
  return Demand().at(index, bounds);
}

Ref KernelFormer::element(BroadcastOp op, const Demand &wanted) {
  SmallVector<Expr> index;
  for (auto [size, dim] :
       llvm::zip(sizes.getShape(op.getSource()), op.getDims()))
    index.push_back(size == 1 ? context.getConstant(0) : wanted.index[dim]);
  return demand(op.getSource(), narrow(op.getSource(), index, wanted.mask));
}

Ref KernelFormer::element(ReshapeOp op, const Demand &wanted) {
  Shape source = sizes.getShape(op.getSource());
  Expr position =
      context.linearize(wanted.index, context.getStrides(sizes.getShape(op)));
  for (Expr stride : context.getStrides(source))
    solver.refine(position, stride);
  // Leading axes of one element take no division.
  ArrayRef<Expr> proper =
      ArrayRef<Expr>(source).drop_while([](Expr size) { return size == 1; });
  SmallVector<Expr> index(source.size() - proper.size(), position);
  if (!proper.empty())
    index.append(context.delinearize(solver.resolve(position), proper));
  for (auto [entry, size] : llvm::zip(index, source))
    if (size == 1)
      entry = context.getConstant(0);
  // Sizes that only the call makes equal say nothing of one axis if another is
  // empty: 64 x 0 may become 1000 x 0.
  SmallVector<Expr> bounds;
  if (context.getProduct(source) != context.getProduct(sizes.getShape(op)))
    for (auto [entry, size] : llvm::zip(index, source))
      if (!solver.isWithin(position, entry))
        addBounds(bounds, entry, size);
  return demand(op.getSource(), wanted.at(index, bounds));
}

Ref KernelFormer::element(PermuteOp op, const Demand &wanted) {
  Demand source = wanted;
  for (auto [entry, dim] : llvm::zip(wanted.index, op.getDims()))
    source.index[dim] = entry;
  return demand(op.getSource(), source);
}

Ref KernelFormer::element(FlipOp op, const Demand &wanted) {
  Shape shape = sizes.getShape(op);
  Demand source = wanted;
  for (int64_t dim : op.getDims())
    source.index[dim] = shape[dim] - wanted.index[dim] - 1;
  return demand(op.getSource(), source);
}

Ref KernelFormer::element(PadOp op, const Demand &wanted) {
  SmallVector<Expr> index, bounds;
  for (auto [entry, size, low, high] :
       llvm::zip(wanted.index, sizes.getShape(op.getSource()), op.getMixedLow(),
                 op.getMixedHigh())) {
    index.push_back(entry - sizes.getSize(low));
    if (sizes.getSize(low).getRange().hi > 0)
      bounds.push_back(index.back());
    if (sizes.getSize(high).getRange().hi > 0)
      bounds.push_back(size - index.back() - 1);
  }
  return select(op.getLoc(), bounds,
                demand(op.getSource(), wanted.at(index, bounds)),
                demand(op.getValue(), {}), getScalarType(op.getResult()));
}

Ref KernelFormer::element(ConcatOp op, const Demand &wanted) {
  auto lengths = llvm::map_to_vector(op.getInputs(), [&](Value input) {
    return sizes.getShape(input)[op.getDim()];
  });
  // If an axis of its own counts equal pieces, every piece can be computed
  // without a mask. Unrolling that axis then leaves one of each.
  Expr position = wanted.index[op.getDim()], piece;
  if (lengths.size() <= kMaxUnrolledPieces && llvm::all_equal(lengths) &&
      lengths[0].getRange().lo > 0) {
    solver.refine(position, lengths[0]);
    position = solver.resolve(position);
    const Atom *counter = position.floorDiv(lengths[0]).asAtom();
    if (counter && counter->kind == Atom::Counter &&
        counter->rhs == std::ssize(lengths))
      piece = counter->expr;
  }

  Ref result;
  Expr start = context.getConstant(0);
  for (auto [number, input, length] :
       llvm::enumerate(op.getInputs(), lengths)) {
    SmallVector<Expr, 4> index = wanted.index, bounds;
    index[op.getDim()] = piece ? position.mod(length) : position - start;
    if (!piece && number > 0)
      bounds.push_back(position - start);
    if (!piece && number + 1 < lengths.size())
      bounds.push_back(start + length - position - 1);
    Ref value = demand(input, wanted.at(index, bounds));
    Expr isReached =
        piece ? piece - static_cast<int64_t>(number) : position - start;
    result = number == 0 ? value
                         : select(op.getLoc(), isReached, value, result,
                                  getScalarType(op.getResult()));
    start = start + length;
    // This keeps a long sum as one atom.
    if (start.getRange().lo >= 0)
      start = max(start, context.getConstant(0));
  }
  return result;
}

//===----------------------------------------------------------------------===//
// Indices that depend on data
//===----------------------------------------------------------------------===//

Expr KernelFormer::addData(Ref value, ArrayRef<Expr> exprs) {
  Expr data = context.getData(value.node);
  solver.addData(data, exprs);
  return data;
}

Expr KernelFormer::getData(Value indices, const Demand &wanted) {
  Location loc = indices.getLoc();
  Type type = IndexType::get(loc.getContext());
  Ref value = demand(indices, wanted);
  // Data is a node with one `index` result.
  value = add(getScalarType(indices).isIndex()
                  ? Node::compute<arith::OrIOp>(loc, type, {value, value})
                  : Node::compute<arith::IndexCastOp>(loc, type, value));
  return addData(value, llvm::to_vector(llvm::concat<const Expr>(wanted.index,
                                                                 wanted.mask)));
}

Expr KernelFormer::getOffset(OpFoldResult offset) {
  Expr size = sizes.getSize(offset);
  return size ? size : getData(cast<Value>(offset), {});
}

KernelFormer::Lookup KernelFormer::lookUp(Value table, ValueRange indices,
                                          ArrayRef<int64_t> followed,
                                          const Demand &item) {
  auto getEntry = [&](Value entries) {
    Expr formula = isa<GatherOp>(current)
                       ? findIndexFormula(entries, item.index, sizes, solver)
                       : Expr();
    return formula ? formula : getData(entries, item);
  };
  Lookup lookup;
  auto next = indices.begin();
  for (auto [size, dim] : llvm::zip(sizes.getShape(table), followed)) {
    bool isData = ShapedType::isDynamic(dim);
    lookup.index.push_back(isData ? getEntry(*next++) : item.index[dim]);
    if (isData)
      addBounds(lookup.bounds, lookup.index.back(), size);
  }
  return lookup;
}

template <typename WindowOp>
KernelFormer::Lookup KernelFormer::lookUpWindow(WindowOp op, Value whole,
                                                const Demand &item) {
  Lookup lookup;
  Shape shape = sizes.getShape(whole);
  for (auto [dim, offset] : llvm::enumerate(op.getMixedOffsets())) {
    lookup.index.push_back(getOffset(offset) +
                           item.index[dim] * op.getStride(dim));
    if (!sizes.getSize(offset))
      addBounds(lookup.bounds, lookup.index.back(), shape[dim]);
  }
  return lookup;
}

StringAttr KernelFormer::describeFault(const char *format) const {
  if (auto own =
          current->getAttrOfType<StringAttr>(FusionDialect::kMessageAttr))
    return own;
  return StringAttr::get(current->getContext(),
                         llvm::formatv(format, getUserName(current)));
}

void KernelFormer::flagUnless(ArrayRef<Expr> bounds, ArrayRef<Expr> mask,
                              const char *format) {
  if (Demand().at({}, bounds).mask.empty() ||
      current->hasAttr(FusionDialect::kUncheckedAttr))
    return;
  Location loc = current->getLoc();
  Type type = IntegerType::get(loc.getContext(), 1);
  Node flag(Node::Flag, loc, {},
            select(loc, bounds, zero(loc, type), within(loc, {}), type));
  flag.message = describeFault(format);
  flag.conditions.assign(mask);
  addLimits(flag.conditions,
            llvm::to_vector(llvm::concat<const Expr>(bounds, mask)));
  add(std::move(flag));
}

Ref KernelFormer::read(Location loc, Value table, const Lookup &lookup,
                       const Demand &item) {
  flagUnless(lookup.bounds, item.mask);
  return select(loc, lookup.bounds,
                demand(table, item.at(lookup.index, lookup.bounds)),
                zero(loc, getScalarType(table)), getScalarType(table));
}

Ref KernelFormer::element(GatherOp op, const Demand &wanted) {
  return read(op.getLoc(), op.getSource(),
              lookUp(op.getSource(), op.getIndices(), op.getFollowed(), wanted),
              wanted);
}

Ref KernelFormer::element(SliceOp op, const Demand &wanted) {
  return read(op.getLoc(), op.getSource(),
              lookUpWindow(op, op.getSource(), wanted), wanted);
}

Ref KernelFormer::element(UpdateSliceOp op, const Demand &wanted) {
  SmallVector<Expr> index, inside, fits, isOccupied;
  for (auto [dim, mixed, size, whole] :
       llvm::enumerate(op.getMixedOffsets(), sizes.getShape(op.getUpdate()),
                       sizes.getShape(op))) {
    int64_t stride = op.getStride(dim);
    Expr offset = getOffset(mixed), distance = wanted.index[dim] - offset;
    Expr span = (size - 1) * stride + 1;
    index.push_back(distance.floorDiv(stride));
    addBounds(inside, distance, span);
    inside.push_back(distance.mod(stride) * -1);
    isOccupied.push_back(size - 1);
    if (!sizes.getSize(mixed))
      addBounds(fits, offset, whole - span + 1);
  }
  flagUnless(fits, isOccupied);
  return select(op.getLoc(), inside,
                demand(op.getUpdate(), wanted.at(index, inside)),
                demand(op.getDest(), wanted), getScalarType(op.getResult()));
}

/// Handles a scatter with one update for each row.
Ref KernelFormer::element(ScatterOp op, const Demand &wanted) {
  Shape items = sizes.getShape(op.getUpdates()), whole = sizes.getShape(op);
  SmallVector<Expr> index(items.size(), context.getConstant(0)), isHit;
  for (auto [entry, size, dim] :
       llvm::zip(wanted.index, whole, op.getFollowed())) {
    if (ShapedType::isDynamic(dim))
      continue;
    index[dim] = entry;
    if (items[dim] != size)
      isHit.push_back(items[dim] - entry - 1);
  }
  Demand item = wanted.at(index, isHit);
  Lookup target = lookUp(op.getDest(), op.getIndices(), op.getFollowed(), item);
  flagUnless(target.bounds, item.mask);
  for (auto [entry, hit] : llvm::zip(wanted.index, target.index))
    isHit.append({entry - hit, hit - entry});
  Ref old = demand(op.getDest(), wanted);
  Ref updated =
      combine(op.getLoc(), op.getCombiner(), old, demand(op.getUpdates(), item),
              getScalarType(op.getResult()));
  return select(op.getLoc(), isHit, updated, old,
                getScalarType(op.getResult()));
}

void KernelFormer::addUpdate(Operation *op) {
  Value updates = op->getOperand(0), result = op->getResult(0);
  Demand item = addAxes(updates);
  Node store(Node::Store, op->getLoc());
  Lookup target;
  auto scatter = dyn_cast<ScatterOp>(op);
  if (scatter) {
    target = lookUp(result, scatter.getIndices(), scatter.getFollowed(), item);
    store.combiner = scatter.getCombiner();
    for (auto [dim, axis] : llvm::enumerate(item.index))
      if (axis != 0 && !llvm::is_contained(scatter.getFollowed(), dim))
        store.over.push_back(axis.asAtom()->tag);
    store.mode = store.over.empty() ? ScatterMode::Unique : scatter.getMode();
    if (store.mode == ScatterMode::Atomic &&
        !store.combiner.canBeAtomic(getScalarType(result)))
      store.mode = ScatterMode::Ordered;
  } else {
    target = lookUpWindow(cast<UpdateSliceOp>(op), result, item);
  }
  flagUnless(target.bounds, {});
  Demand kept = op->hasAttr(FusionDialect::kUncheckedAttr)
                    ? item.at(item.index, target.bounds)
                    : item;
  addStore(result, demand(updates, kept), item.at(target.index, target.bounds),
           store);
}

//===----------------------------------------------------------------------===//
// Generators and folds
//===----------------------------------------------------------------------===//

Ref KernelFormer::element(IotaOp op, const Demand &wanted) {
  return index(op.getLoc(), wanted.index[op.getDim()],
               getScalarType(op.getResult()));
}

Ref KernelFormer::element(RandomOp op, const Demand &wanted) {
  Location loc = op.getLoc();
  Type i64 = getScalarType(op.getSeed()), i32 = getScalarType(op.getResult());
  Expr position =
      context.linearize(wanted.index, context.getStrides(sizes.getShape(op)));
  Ref counter = add(Node::compute<arith::AddIOp>(
      loc, i64,
      {demand(op.getOffset(), {}), index(loc, position.floorDiv(4), i64)}));
  return add(Node::compute<PhiloxOp>(
      loc, i32,
      {demand(op.getSeed(), {}), counter, index(loc, position.mod(4), i32)}));
}

Ref KernelFormer::addFold(const Combiner &combiner, const Demand &source,
                          Node node) {
  ++numFolds;
  solver.addSpace(
      llvm::to_vector(llvm::concat<const Expr>(source.index, source.mask)),
      /*isResult=*/false);
  node.combiner = combiner;
  return add(std::move(node));
}

KernelFormer::Refs KernelFormer::fold(ValueRange inputs,
                                      const Combiner &combiner,
                                      const Demand &source, Node node) {
  for (Value input : inputs) {
    node.types.push_back(getScalarType(input));
    node.operands.push_back(demand(input, source));
  }
  unsigned slot = addFold(combiner, source, std::move(node)).node;
  return llvm::map_to_vector<1>(
      llvm::seq<unsigned>(inputs.size()),
      [&](unsigned result) { return Ref{slot, result}; });
}

KernelFormer::Refs KernelFormer::elements(ReduceOp op, const Demand &wanted) {
  Node node(Node::Fold, op.getLoc());
  node.ordered = op.getOrdered();
  Shape shape = sizes.getShape(op.getInputs()[0]);
  if (llvm::any_of(op.getDims(), [&](int64_t dim) { return shape[dim] == 0; }))
    return llvm::map_to_vector<1>(op.getResults(), [&](OpResult result) {
      return add(Node::constant(
          op.getLoc(), op.getCombiner().getIdentity(result.getResultNumber(),
                                                    getScalarType(result))));
    });
  Demand source = wanted;
  for (int64_t dim : op.getDims()) {
    Expr axis = op.getDims().size() == 1
                    ? shareRowAxis(shape[dim], wanted, node)
                    : Expr();
    axis = axis ? axis : solver.addAxis(shape[dim]);
    source.index.insert(source.index.begin() + dim, axis);
    if (axis != 0)
      node.over.push_back(axis.asAtom()->tag);
  }
  for (auto [item, broadcast] : broadcastItems)
    if (llvm::is_contained(wanted.index, item))
      repeating = broadcast;
  source = source.at(source.index, node.conditions);
  if (std::optional<InvariantProduct> product = findInvariantProduct(op, sizes))
    return {dot(*product, op.getCombiner(), source, node)};
  return fold(op.getInputs(), op.getCombiner(), source, node);
}

KernelFormer::Refs KernelFormer::elements(ScanOp op, const Demand &wanted) {
  Node node(Node::Fold, op.getLoc());
  node.running = true;
  node.ordered = op.getOrdered();
  // The position must be whole axes in row-major order, and theirs alone.
  Expr position = wanted.index[op.getDim()], stride = context.getConstant(1);
  SmallVector<Expr, 2> others = wanted.mask;
  llvm::append_range(others, wanted.index);
  others.erase(others.begin() + wanted.mask.size() + op.getDim());
  while (position != 0) {
    ArrayRef<const Atom *> variables = position.getVariables();
    const auto *axis = llvm::find_if(variables, [&](const Atom *variable) {
      return variable->kind == Atom::Counter &&
             position.getStride(variable->expr) == stride &&
             llvm::none_of(others, [&](Expr other) {
               return other.contains(variable->expr) ||
                      llvm::any_of(other.getVariables(), [](const Atom *atom) {
                        return atom->kind == Atom::Data;
                      });
             });
    });
    if (axis == variables.end())
      break;
    node.over.insert(node.over.begin(), (*axis)->tag);
    position = position - (*axis)->expr * stride;
    stride = stride * (*axis)->rhs;
  }
  if (position != 0)
    formation.obstacle = "the scan would be read out of order";
  return fold(op.getInputs(), op.getCombiner(), wanted, node);
}

KernelFormer::Refs KernelFormer::instantiate(Operation *op,
                                             const Demand &wanted) {
  current = op;
  Location loc = op->getLoc();
  Type type = getScalarType(op->getResult(0));
  return llvm::TypeSwitch<Operation *, Refs>(op)
      .Case<BroadcastOp, ReshapeOp, PermuteOp, FlipOp, SliceOp, UpdateSliceOp,
            PadOp, ConcatOp, IotaOp, RandomOp, GatherOp, ScatterOp,
            RaggedToPaddedOp, PaddedToRaggedOp, RaggedBroadcastOp>(
          [&](auto typed) { return Refs{element(typed, wanted)}; })
      .Case<ReduceOp, ScanOp, SortWordsOp, RaggedReduceOp>(
          [&](auto typed) { return elements(typed, wanted); })
      .Case<BoundaryOp, tensor::CastOp, tensor::SplatOp,
            tensor::FromElementsOp>(
          [&](auto) { return Refs{demand(op->getOperand(0), wanted)}; })
      .Case([&](tensor::BitcastOp bitcast) {
        Ref source = demand(bitcast.getSource(), wanted);
        return Refs{
            getScalarType(bitcast.getSource()) == type
                ? source
                : add(Node::compute<arith::BitcastOp>(loc, type, source))};
      })
      .Case([&](tensor::ExtractOp extract) {
        Lookup lookup;
        for (auto [entry, size] : llvm::zip(
                 extract.getIndices(), sizes.getShape(extract.getTensor()))) {
          lookup.index.push_back(getOffset(entry));
          addBounds(lookup.bounds, lookup.index.back(), size);
        }
        return Refs{read(loc, extract.getTensor(), lookup, wanted)};
      })
      .Case([&](tensor::EmptyOp) { return Refs{zero(loc, type)}; })
      .Case([&](arith::ConstantOp constant) {
        auto splat = dyn_cast<SplatElementsAttr>(constant.getValue());
        return Refs{
            add(Node::constant(loc, splat ? splat.getSplatValue<TypedAttr>()
                                          : constant.getValue()))};
      })
      .Default([&](Operation *) {
        auto operands =
            llvm::map_to_vector(op->getOperands(), [&](Value operand) {
              return demand(operand, wanted);
            });
        unsigned slot = add(Node::compute(op, operands)).node;
        return llvm::map_to_vector<1>(op->getResults(), [&](OpResult result) {
          return Ref{slot, result.getResultNumber()};
        });
      });
}
