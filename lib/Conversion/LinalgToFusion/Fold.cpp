//===- Fold.cpp - Steps that are an operator, and those run in order ------===//

#include "Conversion/LinalgToFusion/Fold.h"

#include "Dialect/Fusion/IR/Products.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::fusion;
using namespace mlir::fusion::from_linalg;

/// A step with more ops than this is not searched for an operator.
static constexpr unsigned kMaxVisits = 64;

Type from_linalg::getSumType(Type type) {
  return isa<FloatType>(type) && type.getIntOrFloatBitWidth() < 32
             ? Float32Type::get(type.getContext())
             : type;
}

static void buildCombiner(TensorOpBuilder &builder, Region &region,
                          ArrayRef<Type> types, CombinerBuilder combine) {
  OpBuilder::InsertionGuard guard(builder);
  Block *body = builder.createBlock(&region);
  std::array<Scalars, 2> sides;
  for (Scalars &side : sides)
    for (Type type : types)
      side.push_back({body->addArgument(type, builder.getLoc())});
  Nest inside(builder, {});
  auto results = llvm::map_to_vector(combine(inside, sides[0], sides[1]),
                                     [](Scalar one) { return one.value; });
  YieldOp::create(builder, results);
}

namespace {
/// The attributes and the combiner of a reduce or a scan.
struct Combination {
  std::optional<CombinerKind> kind = std::nullopt;
  ArrayRef<Attribute> identity = {};
  CombinerBuilder combine = nullptr;
  bool isOrdered = false, isRunning = false;
};
} // namespace

static Scalars combine(Nest &nest, ArrayRef<Scalar> elements, LoopSet over,
                       const Combination &how) {
  TensorOpBuilder &builder = nest.builder;
  LoopSet loops = over;
  for (Scalar element : elements)
    loops |= element.loops;
  LoopSet kept = how.isRunning ? loops : loops & ~over;
  SmallVector<Value> inputs;
  SmallVector<Type> scalars, results;
  for (Scalar element : elements) {
    inputs.push_back(nest.spread(element, loops));
    scalars.push_back(element.getType());
    results.push_back(
        builder.getTensorType(nest.getExtents(kept), element.getType()));
  }
  auto kind = how.kind ? CombinerKindAttr::get(builder.getContext(), *how.kind)
                       : nullptr;
  ArrayAttr identity = how.kind ? nullptr : builder.getArrayAttr(how.identity);
  SmallVector<int64_t> axes = Nest::getAxes(over, loops);
  Operation *op;
  if (how.isRunning)
    op = ScanOp::create(builder, results, kind, inputs, axes[0], how.isOrdered,
                        identity);
  else
    op = ReduceOp::create(builder, results, kind, inputs, axes, how.isOrdered,
                          identity);
  if (nest.isProduct && how.kind == CombinerKind::Add)
    op->setAttr(kProductAttr, builder.getUnitAttr());
  if (!how.kind)
    buildCombiner(builder, op->getRegion(0), scalars, how.combine);
  return llvm::map_to_vector<2>(
      op->getResults(), [&](Value result) { return nest.wrap(result, kept); });
}

Scalar from_linalg::reduce(Nest &nest, CombinerKind kind, Scalar element,
                           LoopSet over) {
  return over ? combine(nest, element, over, {kind})[0] : element;
}

Scalars from_linalg::reduce(Nest &nest, ArrayRef<Scalar> elements, LoopSet over,
                            ArrayRef<Attribute> identity,
                            CombinerBuilder builder) {
  return combine(nest, elements, over, {std::nullopt, identity, builder});
}

Scalar from_linalg::replay(Nest &nest, Value value,
                           DenseMap<Value, Scalar> &known) {
  if (Scalar scalar = known.lookup(value))
    return scalar;
  Operation *op = value.getDefiningOp();
  auto operands = llvm::map_to_vector(
      op->getOperands(), [&](Value v) { return replay(nest, v, known); });
  for (auto [result, scalar] :
       llvm::zip(op->getResults(), nest.apply(op, operands)))
    known[result] = scalar;
  return known[value];
}

//===----------------------------------------------------------------------===//
// Operators
//===----------------------------------------------------------------------===//

static std::optional<CombinerKind> getKind(Operation *op) {
  using enum CombinerKind;
  auto is = [](CombinerKind kind) { return [=](auto) { return kind; }; };
  return llvm::TypeSwitch<Operation *, std::optional<CombinerKind>>(op)
      .Case<arith::AddFOp, arith::AddIOp, arith::SubFOp, arith::SubIOp,
            math::FmaOp>(is(Add))
      .Case<arith::MulFOp, arith::MulIOp>(is(Mul))
      .Case<arith::MaximumFOp, arith::MaxSIOp>(is(Max))
      .Case<arith::MinimumFOp, arith::MinSIOp>(is(Min))
      .Case<arith::MaxUIOp>(is(UMax))
      .Case<arith::MinUIOp>(is(UMin))
      .Case<arith::AndIOp>(is(And))
      .Case<arith::OrIOp>(is(Or))
      .Case<arith::XOrIOp>(is(Xor))
      .Default(std::nullopt);
}

static Scalar applyKind(Nest &nest, CombinerKind kind, Scalar lhs, Scalar rhs) {
  Block scratch;
  Value operand = scratch.addArgument(lhs.getType(), nest.builder.getLoc());
  OpBuilder builder(nest.builder.getContext());
  builder.setInsertionPointToEnd(&scratch);
  Combiner{kind, nullptr, {}}.build(builder, operand.getLoc(), operand,
                                    operand);
  return nest.apply(&scratch.front(), {lhs, rhs})[0];
}

static TypedAttr getIdentity(CombinerKind kind, Type type) {
  return Combiner{kind, nullptr, {}}.getIdentity(0, type);
}

namespace {
/// Writes a value of the step as `accumulator (kind) term`. For example,
/// `select(c, accumulator + a - b, accumulator)` has the term
/// `select(c, a + -b, 0)`.
struct TermFinder {
  /// Returns whether `value` has that form, and finds the kind.
  bool match(Value value);
  /// Returns the term, which is null for the accumulator itself.
  Scalar build(Value value);

  Nest &nest;
  Value accumulator;
  Type type = nullptr;
  std::optional<CombinerKind> kind = std::nullopt;
  unsigned visits = 0;
};
} // namespace

bool TermFinder::match(Value value) {
  Operation *op = value.getDefiningOp();
  if (!op || ++visits > kMaxVisits)
    return value == accumulator;
  if (auto select = dyn_cast<arith::SelectOp>(op))
    return nest.getCaptured(select.getCondition()) &&
           match(select.getTrueValue()) && match(select.getFalseValue());
  std::optional<CombinerKind> own = getKind(op);
  if (!own || own != kind.value_or(*own))
    return false;
  kind = own;
  unsigned carried = isa<math::FmaOp>(op) ? 2
                     : isa<arith::SubFOp, arith::SubIOp>(op)
                         ? 0
                         : !!nest.getCaptured(op->getOperand(0));
  return llvm::all_of(op->getOpOperands(), [&](OpOperand &operand) {
    return operand.getOperandNumber() == carried
               ? match(operand.get())
               : !!nest.getCaptured(operand.get());
  });
}

Scalar TermFinder::build(Value value) {
  Operation *op = value.getDefiningOp();
  if (!op)
    return {};
  if (auto select = dyn_cast<arith::SelectOp>(op)) {
    Scalar identity = nest.getConstant(getIdentity(*kind, type));
    Scalar then = build(select.getTrueValue());
    Scalar otherwise = build(select.getFalseValue());
    return nest.select(nest.getCaptured(select.getCondition()),
                       then ? then : identity,
                       otherwise ? otherwise : identity);
  }
  Scalar term, earlier;
  for (Value operand : op->getOperands()) {
    if (Scalar element = nest.getCaptured(operand)) {
      element = nest.convert(element, type);
      term = term ? nest.make<arith::MulFOp>(term, element) : element;
    } else {
      earlier = build(operand);
    }
  }
  if (isa<arith::SubFOp>(op))
    term = nest.make<arith::NegFOp>(term);
  else if (isa<arith::SubIOp>(op))
    term = nest.make<arith::SubIOp>(nest.getInteger(type, 0), term);
  return earlier ? applyKind(nest, *kind, earlier, term) : term;
}

/// The term has `type`, or if that is null, the type to accumulate in.
std::optional<Folder::Operator>
Folder::findOperator(const Accumulator &accumulator, Type type) {
  TermFinder finder{nest, accumulator.current};
  if (!finder.match(accumulator.next) || !finder.kind)
    return std::nullopt;
  finder.type = type ? type : accumulator.current.getType();
  if (finder.type.isIndex())
    finder.type = nest.builder.getI64Type();
  else if (!type && finder.kind <= CombinerKind::Mul)
    finder.type = getSumType(finder.type);
  return Operator{*finder.kind, finder.build(accumulator.next)};
}

TypedAttr Folder::findIdentity(Scalar element) {
  Type type = element.getType();
  std::optional<Operator> found = findOperator(accumulators[0], type);
  return found && found->term.value == element.value
             ? getIdentity(found->kind, type)
             : nullptr;
}

//===----------------------------------------------------------------------===//
// Reductions and scans
//===----------------------------------------------------------------------===//

SmallVector<Accumulator> Folder::getClosure(const Accumulator &accumulator,
                                            SetVector<Value> &elements) {
  SmallVector<Accumulator> closure;
  SetVector<Value> reached;
  reached.insert(accumulator.current);
  for (size_t next = 0; next < reached.size(); ++next) {
    Value value = reached[next];
    if (Operation *op = value.getDefiningOp()) {
      reached.insert_range(op->getOperands());
    } else if (nest.getCaptured(value)) {
      elements.insert(value);
    } else {
      closure.push_back(*llvm::find_if(
          accumulators, [&](auto &other) { return other.current == value; }));
      reached.insert(closure.back().next);
    }
  }
  return closure;
}

TypedAttr from_linalg::findConstant(Scalar scalar) {
  TypedAttr constant;
  matchPattern(scalar.value, m_Constant(&constant));
  return constant;
}

/// An ordered combiner takes its accumulators on the left and its elements on
/// the right, in slots of the same types. It starts from constants, so any
/// other start travels on the right, and a last slot says whether it is still
/// needed.
Scalar Folder::foldInOrder(ArrayRef<Accumulator> closure,
                           ArrayRef<Value> elements, bool isRunning) {
  TensorOpBuilder &builder = nest.builder;
  Scalars slots;
  SmallVector<Attribute> identity;
  SmallVector<unsigned> vacant;
  auto addSlot = [&](Scalar input, TypedAttr start) {
    slots.push_back(input);
    identity.push_back(start ? start : builder.getZeroAttr(input.getType()));
    return slots.size() - 1;
  };
  for (const Accumulator &accumulator : closure) {
    addSlot(accumulator.start, findConstant(accumulator.start));
    if (findConstant(accumulator.start))
      vacant.push_back(slots.size() - 1);
  }
  bool hasFlag = vacant.size() < closure.size();
  DenseMap<Value, unsigned> slotOf;
  for (Value element : elements) {
    Scalar input = nest.getCaptured(element);
    if (findConstant(input))
      continue;
    auto *slot = llvm::find_if(vacant, [&](unsigned number) {
      return slots[number].getType() == input.getType();
    });
    if (slot == vacant.end()) {
      slotOf[element] = addSlot(input, nullptr);
    } else {
      slots[slotOf[element] = *slot] = input;
      vacant.erase(slot);
    }
  }
  if (hasFlag)
    addSlot(nest.getInteger(builder.getI1Type(), 1), nullptr);

  auto step = [&](Nest &inside, ArrayRef<Scalar> left, ArrayRef<Scalar> right) {
    DenseMap<Value, Scalar> known;
    for (Value element : elements)
      known[element] = slotOf.contains(element)
                           ? right[slotOf[element]]
                           : Scalar{builder.getConstant(
                                 findConstant(nest.getCaptured(element)))};
    for (auto [slot, accumulator] : llvm::enumerate(closure))
      known[accumulator.current] =
          findConstant(accumulator.start)
              ? left[slot]
              : inside.select(left.back(), left[slot], right[slot]);
    Scalars results(right);
    for (auto [slot, accumulator] : llvm::enumerate(closure))
      results[slot] = replay(inside, accumulator.next, known);
    return results;
  };
  Scalars results =
      combine(nest, slots, closure[0].over,
              {std::nullopt, identity, step, /*isOrdered=*/true, isRunning});
  for (auto [slot, accumulator] : llvm::enumerate(closure)) {
    if (hasFlag && !isRunning)
      results[slot] =
          nest.select(results.back(), results[slot], accumulator.start);
    if (!isRunning)
      finals.try_emplace(accumulator.current, results[slot]);
    else if (accumulator.next.getDefiningOp())
      running.try_emplace(accumulator.next, results[slot]);
  }
  return results[0];
}

Scalar Folder::fold(const Accumulator &accumulator, bool isRunning) {
  SetVector<Value> elements;
  SmallVector<Accumulator> closure = getClosure(accumulator, elements);
  if (!accumulator.over || llvm::any_of(closure, [&](auto &other) {
        return other.over != accumulator.over;
      })) {
    nest.builder.fail() << "accumulators that depend on one another must be "
                           "reduced along the same loops; split the op in two";
    return accumulator.start;
  }
  if (isRunning && !llvm::has_single_bit(accumulator.over)) {
    nest.builder.fail() << "the running value of an accumulator can be used "
                           "only if it is reduced along one loop; collapse the "
                           "loops first";
    return accumulator.start;
  }
  if (std::optional<Operator> found = findOperator(accumulator, nullptr)) {
    Type type = found->term.getType();
    Scalar total = combine(nest, found->term, accumulator.over,
                           {.kind = found->kind, .isRunning = isRunning})[0];
    if (findConstant(accumulator.start) != getIdentity(found->kind, type) &&
        (type.isInteger() ||
         findConstant(accumulator.start) !=
             getIdentity(found->kind, accumulator.start.getType())))
      total = applyKind(nest, found->kind,
                        nest.convert(accumulator.start, type), total);
    return nest.convert(total, accumulator.start.getType());
  }
  if (Scalar chosen =
          isRunning ? Scalar() : foldSelection(nest, closure, assumesNoNaN))
    return chosen;
  return foldInOrder(closure, elements.getArrayRef(), isRunning);
}

Scalar Folder::getFinal(unsigned number) {
  Scalar known = finals.lookup(accumulators[number].current);
  return known ? known : fold(accumulators[number], /*isRunning=*/false);
}

/// Returns an accumulator before each point.
Scalar Folder::shift(const Accumulator &accumulator) {
  Scalar after = accumulator.next.getDefiningOp()
                     ? replayRunning(accumulator.next)
                     : fold(accumulator, /*isRunning=*/true);
  if (nest.builder.hasFailed())
    return after;
  LoopSet loops = after.loops | accumulator.over;
  Shape low(llvm::popcount(loops), nest.builder.getSize(0)), high = low;
  int64_t axis = Nest::getAxes(accumulator.over, loops)[0];
  low[axis] = nest.builder.getSize(1);
  high[axis] = nest.builder.getSize(-1);
  Value shifted =
      nest.builder.pad(nest.spread(after, loops),
                       nest.builder.getZero(after.getType()), low, high);
  Scalar isFirst =
      nest.compare(arith::CmpIPredicate::eq,
                   nest.getIndex(llvm::countr_zero(accumulator.over)),
                   nest.getSize(nest.builder.getSize(0)));
  return nest.select(isFirst, accumulator.start, nest.wrap(shifted, loops));
}

Scalar Folder::replayRunning(Value value) {
  if (Scalar known = running.lookup_or(value, nest.getCaptured(value)))
    return known;
  Operation *op = value.getDefiningOp();
  for (const Accumulator &accumulator : accumulators) {
    if (value != (op ? accumulator.next : accumulator.current))
      continue;
    Scalar scalar =
        op ? fold(accumulator, /*isRunning=*/true) : shift(accumulator);
    return running[value] = scalar;
  }
  auto operands = llvm::map_to_vector(
      op->getOperands(), [&](Value operand) { return replayRunning(operand); });
  return nest.apply(op, operands)[cast<OpResult>(value).getResultNumber()];
}

Scalar Folder::getRunning(Scalar scalar) {
  return scalar.isCarried ? replayRunning(scalar.value) : scalar;
}

//===----------------------------------------------------------------------===//
// Scatters
//===----------------------------------------------------------------------===//

/// Returns the loop that each entry of `index` is, or `kDynamic`. At least one
/// is the latter, as a scatter must have an index tensor.
static SmallVector<int64_t> findFollowed(Nest &nest, ArrayRef<Scalar> index,
                                         ArrayRef<Expr> shape, LoopSet loops) {
  SmallVector<int64_t> followed(index.size(), ShapedType::kDynamic);
  for (auto [dim, entry] : llvm::enumerate(index)) {
    Expr exact = entry.formula.getExact();
    const Atom *counter = exact ? exact.asAtom() : nullptr;
    if (!counter || counter->kind != Atom::Counter ||
        (nest.builder.isSpeculating &&
         !nest.builder.isKnown(shape[dim] - counter->rhs)))
      continue;
    int64_t axis = Nest::getAxes(1U << counter->tag, loops)[0];
    if (!llvm::is_contained(followed, axis))
      followed[dim] = axis;
  }
  if (!llvm::is_contained(followed, ShapedType::kDynamic))
    followed[0] = ShapedType::kDynamic;
  return followed;
}

Value Folder::scatter(Value dest, ArrayRef<Scalar> index, LoopSet loops,
                      Scalar mask, bool isUnique, bool isChecked) {
  TensorOpBuilder &builder = nest.builder;
  const Accumulator &target = accumulators[0];
  Type type = target.current.getType();
  SetVector<Value> elements;
  getClosure(target, elements);
  DenseMap<Value, Scalar> known;
  for (Value element : elements)
    known[element] = nest.getCaptured(element);
  auto varying = llvm::filter_to_vector(
      elements, [&](Value element) { return !findConstant(known[element]); });

  Scalar update = nest.getCaptured(target.next);
  std::optional<Operator> found =
      update || type.isIndex() ? std::nullopt : findOperator(target, type);
  bool hasRegion = false;
  if (found) {
    update = found->term;
  } else if (!update && isUnique && isChecked) {
    known[target.current] = nest.read(dest, index, mask);
    update = replay(nest, target.next, known);
  } else if (!update) {
    if (varying.size() > 1 ||
        (!varying.empty() && varying[0].getType() != type)) {
      builder.fail() << "an element that is updated more than once must be "
                        "combined with a single value of its own type; compute "
                        "that value first";
      return dest;
    }
    update =
        varying.empty() ? Scalar{builder.getZero(type)} : known[varying[0]];
    hasRegion = true;
  }

  // An update that is masked off goes to one more element, which is dropped.
  Shape shape = builder.getShape(dest);
  Shape zeros(shape.size(), builder.getSize(0)), extra = zeros;
  SmallVector<int64_t> followed = findFollowed(nest, index, shape, loops);
  SmallVector<Value> indices;
  for (auto [dim, given] : llvm::enumerate(index)) {
    if (ShapedType::isStatic(followed[dim]))
      continue;
    Scalar entry = nest.convert(given, builder.getIndexType());
    if (mask) {
      entry = nest.select(mask, entry, nest.getSize(shape[dim]));
      extra[dim] = builder.getSize(1);
    }
    indices.push_back(nest.spread(entry, loops));
  }
  dest = builder.pad(dest, builder.getZero(type), zeros, extra);
  auto op = ScatterOp::create(
      builder, dest.getType(),
      found ? CombinerKindAttr::get(builder.getContext(), found->kind)
            : nullptr,
      nest.spread(update, loops), dest, indices, followed,
      // Front ends also call unique an assignment that any update may win.
      !isUnique || mask    ? ScatterMode::Ordered
      : found || hasRegion ? ScatterMode::Unique
                           : ScatterMode::Atomic);
  if (!isChecked)
    op->setAttr(FusionDialect::kUncheckedAttr, builder.getUnitAttr());
  if (hasRegion)
    buildCombiner(
        builder, op.getBody(), type,
        [&](Nest &inside, ArrayRef<Scalar> old, ArrayRef<Scalar> now) {
          for (Value element : elements) {
            TypedAttr constant = findConstant(known[element]);
            known[element] =
                constant ? Scalar{builder.getConstant(constant)} : now[0];
          }
          known[target.current] = old[0];
          return Scalars{replay(inside, target.next, known)};
        });
  return builder.slice(builder.define(op, builder.getShape(dest)), zeros,
                       SmallVector<int64_t>(shape.size(), 1), shape);
}
