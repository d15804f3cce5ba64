//===- Dots.cpp - Random programs around a sum of products ----------------===//
//
// Axes are letters, as in an einsum: m rows, n columns, k and j summed, b a
// batch. A convolution has windows y and x, and taps r and s.
//
//===----------------------------------------------------------------------===//

#include "Draft.h"

#include <map>

using namespace mlir;
using namespace mlir::fusion;
using namespace mlir::fusion::generator;

/// Checking takes time in proportion to the products.
static constexpr int64_t kMaxProducts = 400000;

namespace {
struct Named {
  Value value;
  std::string axes;
};

class DotWriter {
public:
  DotWriter(Draft &draft, bool isPlain)
      : draft(draft), b(draft.b), random(draft.random),
        f32(b.getOpBuilder().getF32Type()), isPlain(isPlain),
        oddPercent(isPlain ? 0 : random.pick({0, 30, 30, 100})),
        dynamicPercent(random.pick({0, 0, 0, 30, isPlain ? 0 : 100})) {}

  /// Fills in the program and its inputs.
  void write(Case &test);

private:
  struct Axis {
    int64_t length = 1;
    bool isDynamic = false;
    /// Is set by the first argument that has the axis.
    std::optional<Size> size = {};
  };

  void setAxis(char name, int64_t length) {
    axes[name] = {length, random.percent(dynamicPercent)};
  }
  void pickLengths(StringRef names, int64_t others);
  Extents getExtents(StringRef names);
  Named addArgument(Type element, std::string names,
                    std::optional<std::pair<int64_t, int64_t>> range = {});
  Value spread(const Named &x, StringRef names);
  Named reduce(CombinerKind kind, const Named &x, StringRef names);
  Value addSpread(const Named &like, std::string names);

  void pickTypes();
  Value activate(Value x);
  Named gatherRows(Type element, const std::string &names, char own);
  Named repeatForGroups(Type element);
  Named addWindows(Type element);
  Named addOperand(Type element, std::string names, char own);
  Named addPrologue(Named x, char own);
  Named contract(const Named &left, const Named &right, StringRef summed);
  Named addProduct();
  Named addFold(const Named &x);
  Named addEpilogue(Named x);

  Draft &draft;
  EntryBuilder &b;
  Random &random;
  Type f32;
  /// Whether the operands are aligned matrices that can be copied as they are.
  bool isPlain;
  int64_t oddPercent, dynamicPercent;
  std::map<char, Axis> axes;
  /// The types of the two operands in memory, and that of their products.
  Type leftType, rightType, productType;
};
} // namespace

static std::string without(std::string names, StringRef dropped) {
  llvm::erase_if(names, [&](char name) { return dropped.contains(name); });
  return names;
}

static Numbers findAll(StringRef some, StringRef all) {
  return llvm::map_to_vector(
      some, [&](char name) { return int64_t(all.find(name)); });
}

void DotWriter::pickLengths(StringRef names, int64_t others) {
  for (int64_t products = INT64_MAX; products > kMaxProducts;) {
    products = others;
    for (char name : names) {
      if (random.percent(oddPercent))
        setAxis(name, random.pick({1, 3, 7, 17, 20, 33, 36, 50, 65, 72, 100,
                                   129, 200, 257}));
      else if (name == 'k')
        setAxis(name, random.pick({16, 32, 64, 96, 128, 160, 192, 256, 320, 384,
                                   512, 1024}));
      else
        setAxis(name, random.pick({8, 16, 24, 32, 48, 64, 64, 96, 128, 256}));
      products *= axes[name].length;
    }
  }
}

Extents DotWriter::getExtents(StringRef names) {
  Extents extents;
  for (char name : names) {
    const Axis &axis = axes.at(name);
    extents.shape.push_back(axis.length);
    extents.sizes.push_back(
        axis.size.value_or(axis.isDynamic ? Size(Value()) : axis.length));
  }
  return extents;
}

Named DotWriter::addArgument(Type element, std::string names,
                             std::optional<std::pair<int64_t, int64_t>> range) {
  Value value = draft.addArgument(element, getExtents(names), range).value;
  for (auto [name, size] : llvm::zip_equal(names, b.getShape(value)))
    axes[name].size = axes[name].size.value_or(size);
  return {value, std::move(names)};
}

/// Permutes and broadcasts `x` to the axes `names`.
Value DotWriter::spread(const Named &x, StringRef names) {
  std::string own = without(names.str(), without(names.str(), x.axes));
  Value value =
      own == x.axes ? x.value : b.permute(x.value, findAll(own, x.axes));
  return own == names
             ? value
             : b.broadcast(value, getExtents(names).sizes, findAll(own, names));
}

Named DotWriter::reduce(CombinerKind kind, const Named &x, StringRef names) {
  Numbers dims = findAll(names, x.axes);
  llvm::sort(dims);
  return {b.reduce(kind, x.value, dims), without(x.axes, names)};
}

/// Adds an argument with the axes `names`, and gives it the type and the axes
/// of `like`.
Value DotWriter::addSpread(const Named &like, std::string names) {
  Type type = getElementTypeOrSelf(like.value);
  Type stored = isa<FloatType>(type) && random.percent(60)
                    ? b.getOpBuilder().getBF16Type()
                    : type;
  Named x = addArgument(stored, std::move(names));
  return spread({b.convert(x.value, type), x.axes}, like.axes);
}

void DotWriter::pickTypes() {
  Builder &types = b.getOpBuilder();
  Type bf16 = types.getBF16Type(), f16 = types.getF16Type(),
       e4m3 = types.getType<Float8E4M3FNType>(),
       e5m2 = types.getType<Float8E5M2Type>(), i8 = types.getI8Type();
  std::array choices = {bf16, bf16, bf16, f16, f16, e4m3,
                        e4m3, e5m2, i8,   i8,  f32, f32};
  leftType = random.pick(choices);
  rightType = isPlain || random.percent(65) ? leftType : random.pick(choices);
  productType = f32;
  if (leftType == i8 && rightType == i8)
    productType = random.percent(85) ? types.getI32Type() : f32;
  for (Type narrow : {bf16, f16})
    if (leftType == narrow && rightType != f32 && random.percent(25))
      productType = narrow;
}

Value DotWriter::activate(Value x) {
  switch (random.below(3)) {
  case 0:
    return b.apply<arith::MaximumFOp>({x, 0});
  case 1:
    return b.apply<math::TanhOp>({b.multiply(x, 0.125)});
  default:
    return b.multiply(x, b.add(b.apply<math::ErfOp>({b.multiply(x, 0.7)}), 1));
  }
}

/// Looks the axis `own` up in a table of another length.
Named DotWriter::gatherRows(Type element, const std::string &names, char own) {
  std::string stored = names;
  stored[names.find(own)] = char(llvm::toUpper(own));
  int64_t length = random.pick({5, 16, 40, 128});
  setAxis(llvm::toUpper(own), length);
  Named table = addArgument(element, stored);
  Named rows =
      addArgument(b.getOpBuilder().getIntegerType(random.pick({32, 64})), {own},
                  {{0, length - 1}});
  auto indices =
      llvm::to_vector_of<EntryBuilder::Index>(llvm::seq(std::ssize(names)));
  indices[names.find(own)] = spread(rows, names);
  return {b.gather(table.value, indices), names};
}

/// Gives each row the weights of its group.
Named DotWriter::repeatForGroups(Type element) {
  int64_t count = random.between(1, 5), rows = axes['m'].length;
  axes['g'] = {count};
  Named weights = addArgument(element, random.pick({"gnk", "gkn"}));
  Numbers offsets = {0, rows};
  while (std::ssize(offsets) <= count)
    offsets.push_back(random.between(0, rows));
  llvm::sort(offsets);
  Value table = draft.addTable(count + 1, offsets);
  SmallVector<Value> sizes;
  Numbers shape(getStaticShape(weights.value));
  shape[0] = axes['m'].isDynamic ? ShapedType::kDynamic : rows;
  if (axes['m'].isDynamic)
    sizes.push_back(std::get<Value>(axes['m'].size.value()));
  weights.axes[0] = 'm';
  return {RaggedBroadcastOp::create(
              b.getOpBuilder(), RankedTensorType::get(shape, element),
              weights.value, table, Value(), Value(), sizes),
          weights.axes};
}

/// Adds padded images, and returns their windows.
Named DotWriter::addWindows(Type element) {
  StringRef names = "myxrsk";
  struct Slide {
    char image, window, tap;
    int64_t stride, dilation, padding;
  };
  SmallVector<Slide> slides;
  for (StringRef own : {"Yyr", "Xxs"}) {
    Slide slide{own[0],
                own[1],
                own[2],
                random.pick({1, 1, 1, 2, 3}),
                random.pick({1, 1, 1, 2}),
                0};
    int64_t length = (axes[slide.window].length - 1) * slide.stride +
                     (axes[slide.tap].length - 1) * slide.dilation + 1;
    slide.padding = std::min(random.between(0, 2), (length - 1) / 2);
    axes[slide.image] = {length - 2 * slide.padding};
    slides.push_back(slide);
  }
  Named images = addArgument(element, random.percent(75) ? "mYXk" : "mkYX");
  Sizes shape = getExtents(names).sizes,
        padding = {0, slides[0].padding, slides[1].padding, 0};
  Type type = b.getOpBuilder().getIntegerType(random.pick({32, 64}));
  auto step = [&](char name, int64_t distance) {
    return b.multiply(b.iota(shape, int64_t(names.find(name)), type),
                      int(distance));
  };
  SmallVector<EntryBuilder::Index> indices = {0};
  for (const Slide &slide : slides) {
    Value start = step(slide.window, slide.stride);
    indices.push_back(b.add(start, step(slide.tap, slide.dilation)));
  }
  indices.push_back(std::ssize(names) - 1);
  return {b.gather(b.pad(spread(images, "mYXk"), 0, padding, padding), indices),
          names.str()};
}

/// The axes lie in any order. `own` is one that the other operand lacks.
Named DotWriter::addOperand(Type element, std::string names, char own) {
  if (random.percent(isPlain ? 30 : 50))
    random.shuffle(names);
  if (isPlain)
    return addArgument(element, names);
  return addPrologue(random.percent(15) ? gatherRows(element, names, own)
                                        : addArgument(element, names),
                     own);
}

Named DotWriter::addPrologue(Named x, char own) {
  if (!random.percent(30) || !isa<FloatType>(productType))
    return x;
  Type term = getElementTypeOrSelf(x.value);
  if (!isa<FloatType>(term))
    term = isa<FloatType>(leftType) ? leftType : b.getOpBuilder().getBF16Type();
  x.value = b.convert(x.value, f32);
  if (int64_t choice = random.below(5); choice == 0)
    x.value = activate(x.value);
  else if (choice == 1)
    x.value = b.rmsNorm(x.value, findAll("k", x.axes), nullptr, 0.01);
  else
    x.value = b.multiply(x.value, addSpread(x, {random.pick({own, own, 'k'})}));
  return {b.convert(x.value, term), x.axes};
}

Named DotWriter::contract(const Named &left, const Named &right,
                          StringRef summed) {
  std::string all = without(left.axes, summed);
  all += without(without(right.axes, all), summed) + summed.str();
  if (random.percent(20))
    random.shuffle(all);
  auto widen = [&](const Named &x) {
    return random.percent(70)
               ? spread({b.convert(x.value, productType), x.axes}, all)
               : b.convert(spread(x, all), productType);
  };
  Value first = widen(left), product = b.multiply(first, widen(right));
  if (isa<FloatType>(productType) && random.percent(50))
    product = b.convert(product, f32);
  Named sums = reduce(CombinerKind::Add, {product, all}, summed);
  if (isa<FloatType>(productType))
    sums.value = b.convert(sums.value, f32);
  return sums;
}

Named DotWriter::addProduct() {
  // The lowest forms are convolutions, and the highest have groups of rows.
  int64_t form = isPlain ? random.between(40, 87) : random.below(100),
          gates = random.percent(12) ? 2 : 1;
  Named left;
  std::string right = "nk", summed = "k", batch;
  if (form < 20) {
    for (char window : {'y', 'x'})
      axes[window] = {random.pick({1, 3, 4, 5, 8})};
    for (char tap : {'r', 's'})
      axes[tap] = {random.pick({1, 2, 3, 3})};
    setAxis('m', random.between(1, 3));
    pickLengths("nk", gates * llvm::product_of(getExtents("myxrs").shape));
    left = addWindows(leftType);
    right = "nrsk";
    summed = "rsk";
  } else {
    // The extra axis is a batch, is summed, or counts blocks that have scales.
    batch = form < 55 ? std::string(1, "bbjl"[random.below(4)]) : "";
    for (char name : batch)
      setAxis(name, random.between(2, 4));
    pickLengths("mnk", gates * countRoom(getExtents(batch).shape));
    left = addOperand(leftType, batch == "b" ? "bmk" : "m" + batch + "k", 'm');
    if (batch != "b" || random.percent(70))
      right = batch == "b" ? "bnk" : "n" + batch + "k";
    summed = batch == "j" ? "jk" : "k";
  }
  auto multiply = [&] {
    Named sums = contract(left,
                          form >= 88 ? repeatForGroups(rightType)
                                     : addOperand(rightType, right, 'n'),
                          summed);
    if (batch != "l")
      return sums;
    sums.value =
        b.multiply(sums.value, addSpread(sums, random.pick({"ml", "ln"})));
    return reduce(CombinerKind::Add, sums, "l");
  };
  Named x = multiply();
  if (gates == 2) {
    Value gate = isa<FloatType>(productType) ? activate(x.value) : x.value;
    x.value = b.multiply(gate, spread(multiply(), x.axes));
  }
  return x;
}

Named DotWriter::addFold(const Named &x) {
  std::string name = {random.pick({'n', 'n', 'm'})};
  Numbers dims = findAll(name, x.axes);
  switch (random.below(5)) {
  case 0:
    return reduce(CombinerKind::Add, x, name);
  case 1:
    return reduce(CombinerKind::Max, x, name);
  case 2:
    return {b.softmax(b.multiply(x.value, 0.0625), dims[0]), x.axes};
  case 3:
    return {b.layerNorm(x.value, dims, nullptr, nullptr, 0.01), x.axes};
  default:
    setAxis('p', random.pick({8, 16, 20, 32}));
    Type term = b.getOpBuilder().getBF16Type();
    Value weights = b.convert(b.apply<math::TanhOp>({x.value}), term);
    productType = f32;
    return contract({weights, x.axes}, addArgument(term, name + "p"), name);
  }
}

Named DotWriter::addEpilogue(Named x) {
  if (!isa<FloatType>(productType) && random.percent(50)) {
    x.value = b.convert(x.value, f32);
    x.value = b.multiply(x.value, addSpread(x, "m"));
  }
  if (random.percent(30))
    x.value = b.add(x.value, addSpread(x, "n"));
  bool isFloat = isa<FloatType>(getElementTypeOrSelf(x.value));
  if (isFloat && random.percent(25))
    x.value = activate(x.value);
  if (random.percent(25))
    x.value = b.add(x.value, addSpread(x, x.axes));
  if (isFloat && random.percent(20))
    x = addFold(x);
  if (std::string order = x.axes; random.percent(20)) {
    random.shuffle(order);
    x = {spread(x, order), order};
  }
  if (isFloat && random.percent(55))
    x.value = b.convert(x.value, isa<FloatType>(leftType) && !leftType.isF16()
                                     ? leftType
                                     : b.getOpBuilder().getBF16Type());
  return x;
}

void DotWriter::write(Case &test) {
  pickTypes();
  Named x = addEpilogue(addProduct());
  Item item{x.value, getExtents(x.axes).shape};
  item.fidelity = item.isFloat() ? Fidelity::Near : Fidelity::Identical;
  draft.add(item);
  test.inputs = draft.finish();
  prune(test);
  func::FuncOp entry = test.getEntry();
  if (isPlain)
    entry.removeArgAttrsAttr();
  if (random.percent(leftType == f32 || rightType == f32 ? 80 : 10))
    entry->setAttr(FusionDialect::kTF32Attr, b.getOpBuilder().getUnitAttr());
}

Case generator::generateDots(MLIRContext &context, uint64_t seed) {
  Case test{ModuleOp::create(UnknownLoc::get(&context)), {}, {}};
  Draft draft(*test.module, seed);
  Random &random = draft.random;
  // Only plain operands are boxes that a producer could copy.
  bool isPlain = random.percent(40);
  DotWriter(draft, isPlain).write(test);

  test.settings.arch = random.pick({"sm_90a", "sm_90a", "sm_90a", "sm_90a",
                                    "sm_80", "sm_80", "sm_90", "sm_120"});
  test.settings.hasStrictMath = random.percent(4);
  test.settings.favorsProducers = isPlain && random.percent(60);
  if (test.settings.favorsProducers)
    test.settings.arch = "sm_90a";
  test.settings.scheduleSeed =
      test.settings.favorsProducers || random.percent(50)
          ? random.between(1, 1 << 30)
          : 0;
  test.settings.favorsTensorCores = true;
  test.settings.orderSeed = random.below(1000);
  return test;
}
