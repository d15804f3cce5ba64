//===- Products.cpp - Matrix products and convolutions --------------------===//
//
// Each is a sum over the product of two broadcasts, which the compiler makes a
// dot. Operands are widened last, so that it sees their own types.
//
//===----------------------------------------------------------------------===//

#include "Dialect/Fusion/IR/Products.h"
#include "Builder/Internals.h"

using namespace mlir;
using namespace mlir::fusion;

using Size = EntryBuilder::Size;

/// Adds an axis of size 1 at `dim`, which counts from the end of the result.
static Value insertAxis(EntryBuilder &builder, Value x, int64_t dim) {
  SmallVector<Size> shape = builder.getShape(x);
  dim += std::ssize(shape) + 1;
  shape.insert(shape.begin() + dim, 1);
  return builder.broadcast(x, shape, getOtherAxes(dim, shape.size()));
}

Value EntryBuilder::Internals::sumProducts(Value x, Value y, Axes dims,
                                           Type element) {
  if (!*this)
    return {};
  Type given = getElementTypeOrSelf(x);
  element = element ? element : given;
  if (element != given &&
      (!element.isSignlessIntOrFloat() || !given.isIntOrFloat() ||
       element.isFloat() != given.isFloat() ||
       element.getIntOrFloatBitWidth() <= given.getIntOrFloatBitWidth())) {
    fail() << "products of " << given << " cannot be summed in " << element;
    return {};
  }
  auto extend = [&](Value operand) {
    bool isNarrow = element.isFloat() && element.getIntOrFloatBitWidth() < 32;
    return isNarrow ? widen(operand) : owner.convert(operand, element);
  };
  x = extend(x);
  y = extend(y);
  Value sum = owner.reduce(CombinerKind::Add, owner.multiply(x, y), dims);
  if (auto reduce = sum ? sum.getDefiningOp<ReduceOp>() : nullptr)
    reduce->setAttr(kProductAttr, UnitAttr::get(sum.getContext()));
  return owner.convert(sum, element);
}

Value EntryBuilder::matmul(Value x, Value y, Type element) {
  Internals self(*this, {x, y});
  if (!self)
    return {};
  ArrayRef<int64_t> left = getStaticShape(x), right = getStaticShape(y);
  // The shared axis, counted from the end of `y` and of the products.
  int64_t shared = right.size() > 1 ? -2 : -1;
  if (left.empty() || right.empty() ||
      (left.back() == 1) != (right.end()[shared] == 1) ||
      failed(verifyCompatibleDims({left.back(), right.end()[shared]})) ||
      getElementTypeOrSelf(x) != getElementTypeOrSelf(y)) {
    self.fail() << "cannot multiply " << x.getType() << " by " << y.getType();
    return {};
  }
  if (right.size() > 1)
    x = insertAxis(*this, x, -1);
  if (self && right.size() > 2 && left.size() > 1)
    y = insertAxis(*this, y, -3);
  return self.sumProducts(x, y, shared, element);
}

namespace {
/// How the filter moves along one spatial axis.
struct Slide {
  int64_t stride, padding, dilation;
};
} // namespace

static Slide getSlide(const ConvolutionOptions &options, size_t axis) {
  auto get = [&](ArrayRef<int64_t> list) { return list[axis % list.size()]; };
  return {get(options.strides), get(options.padding), get(options.dilations)};
}

/// Returns the rule that `options` break for `rank` spatial axes, if any.
static std::string findMistake(const ConvolutionOptions &options, size_t rank) {
  std::string mistake;
  llvm::raw_string_ostream os(mistake);
  auto check = [&](StringRef name, ArrayRef<int64_t> list, int64_t least) {
    auto isValid = [&](int64_t n) { return n >= least && llvm::isInt<32>(n); };
    if (!mistake.empty() || ((list.size() == 1 || list.size() == rank) &&
                             llvm::all_of(list, isValid)))
      return;
    os << name << " must be one number, or one for each of " << rank
       << " axes, from " << least << " to 2^31 - 1, found [";
    llvm::interleaveComma(list, os);
    os << "]";
  };
  if (options.groups < 1)
    os << "there must be at least 1 group, found " << options.groups;
  check("strides", options.strides, 1);
  check("padding", options.padding, 0);
  check("dilations", options.dilations, 1);
  return mistake;
}

/// Returns whether the sizes that the types give suit a convolution.
static bool canConvolve(ArrayRef<int64_t> x, ArrayRef<int64_t> filter,
                        const ConvolutionOptions &options) {
  size_t axis = options.channelsLast ? x.size() - 1 : 1;
  auto perGroup = [&](int64_t size) {
    return ShapedType::isDynamic(size) ? size
           : size % options.groups     ? -1
                                       : size / options.groups;
  };
  int64_t channels = perGroup(x[axis]);
  return channels != -1 && perGroup(filter[0]) != -1 &&
         succeeded(verifyCompatibleDims({channels, filter[axis]}));
}

/// Returns how many windows of `taps` elements fit along `length`.
static Size countWindows(EntryBuilder &builder, Size length, Size taps,
                         Slide slide) {
  int64_t extra = 2 * slide.padding + slide.dilation + slide.stride - 1;
  auto *x = std::get_if<int64_t>(&length), *k = std::get_if<int64_t>(&taps);
  if (x && k)
    return llvm::divideFloorSigned(*x + extra - *k * slide.dilation,
                                   slide.stride);
  auto get = [&](Size size) {
    auto *number = std::get_if<int64_t>(&size);
    return number
               ? arith::ConstantIndexOp::create(builder.getOpBuilder(), *number)
               : std::get<Value>(size);
  };
  Value room = builder.add(get(length), get(extra));
  Value reach = builder.multiply(get(taps), get(slide.dilation));
  return builder.apply<arith::FloorDivSIOp>(
      {builder.subtract(room, reach), double(slide.stride)});
}

/// Moves the axis `from` of `x` so that it becomes the axis `to`.
static Value moveAxis(EntryBuilder &builder, Value x, int64_t from,
                      int64_t to) {
  if (!x || from == to)
    return x;
  SmallVector<int64_t> order = getOtherAxes(from, getStaticShape(x).size());
  order.insert(order.begin() + to, from);
  return builder.permute(x, order);
}

/// Takes [N, lengths..., C] to [N, windows..., taps..., C].
static Value gatherWindows(EntryBuilder &builder, Value x, ArrayRef<Size> taps,
                           const ConvolutionOptions &options) {
  SmallVector<Size> lengths = builder.getShape(x), shape = {lengths[0]};
  for (auto [axis, count] : llvm::enumerate(taps))
    shape.push_back(countWindows(builder, lengths[1 + axis], count,
                                 getSlide(options, axis)));
  llvm::append_range(shape, taps);
  shape.push_back(lengths.back());

  SmallVector<EntryBuilder::Index> indices = {0};
  auto scale = [&](int64_t dim, int64_t step) {
    Type index = builder.getOpBuilder().getIndexType();
    return builder.multiply(builder.iota(shape, dim, index), double(step));
  };
  for (int64_t axis = 0, rank = std::ssize(taps); axis < rank; ++axis) {
    auto [stride, padding, dilation] = getSlide(options, axis);
    Value start = builder.subtract(scale(1 + axis, stride), double(padding));
    indices.push_back(builder.add(start, scale(1 + rank + axis, dilation)));
  }
  indices.push_back(std::ssize(shape) - 1);
  Value windows = builder.gather(x, indices);
  // What lies outside is the padding.
  if (windows)
    windows.getDefiningOp()->setAttr(FusionDialect::kUncheckedAttr,
                                     builder.getOpBuilder().getUnitAttr());
  return windows;
}

Value EntryBuilder::convolution(Value x, Value filter,
                                const ConvolutionOptions &options,
                                Type element) {
  Internals self(*this, {x, filter});
  if (!self)
    return {};
  int64_t rank = std::ssize(getStaticShape(x)) - 2, last = rank + 1;
  bool isAlike = rank >= 1 && rank <= 3 &&
                 std::ssize(getStaticShape(filter)) == rank + 2 &&
                 getElementTypeOrSelf(x) == getElementTypeOrSelf(filter);
  if (std::string rule = findMistake(options, rank); isAlike && !rule.empty())
    self.fail() << rule;
  else if (!isAlike ||
           !canConvolve(getStaticShape(x), getStaticShape(filter), options))
    self.fail() << "cannot convolve " << x.getType() << " with "
                << filter.getType() << " in " << options.groups << " group(s)";
  int64_t channelAxis = options.channelsLast ? last : 1;
  x = moveAxis(*this, x, channelAxis, last);
  filter = moveAxis(*this, filter, channelAxis, last);
  if (!self)
    return {};

  // The products are [N, windows..., groups, features, taps..., channels].
  SmallVector<Size> weights = getShape(filter);
  Size features = weights[0];
  x = gatherWindows(*this, x, ArrayRef(weights).slice(1, rank), options);
  if (!self)
    return {};
  SmallVector<Size> windows = getShape(x);
  windows.back() = weights.back();
  windows.insert(windows.end() - 1, options.groups);
  x = moveAxis(*this, reshape(x, windows), last + rank, last);
  SmallVector<Size> groups = {options.groups, features};
  if (auto *count = std::get_if<int64_t>(&groups[1]))
    *count /= options.groups;
  else
    groups[1] = apply<arith::FloorDivSIOp>(
        {std::get<Value>(features), double(options.groups)});
  llvm::append_range(groups, llvm::drop_begin(weights));
  filter = reshape(filter, groups);
  if (!self)
    return {};
  Value sums =
      self.sumProducts(insertAxis(*this, x, -rank - 2), filter,
                       llvm::to_vector(llvm::seq<int64_t>(-last, 0)), element);
  windows.truncate(last);
  windows.push_back(features);
  return moveAxis(*this, reshape(sums, windows), last, channelAxis);
}
