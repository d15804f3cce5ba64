//===- Sorts.cpp - Sorts and top-k, from sorts that fit on chip -----------===//
//
// Each element becomes one unsigned number, in one or two words:
//
//   | key, in the order wanted | 0 | position | sign of a float |
//
// No two are equal, so any sort of them is stable, and a number holds both
// results. What remains is to find the least k of each row:
//
//   a row that fits on chip   `fusion.sort_words`
//   a few of a long row       the least k of each chunk, and then of those
//   the same, of many rows    the k groups with the least minima hold them all
//   a row of few tiles        sort each, and count the lesser numbers in all
//   any other                 a radix pass for each byte of the key
//
//===----------------------------------------------------------------------===//

#include "Dialect/Fusion/Scheduling/KernelSummary.h"
#include "Dialect/Fusion/Transforms/Simplify.h"
#include "Dialect/Fusion/Transforms/TensorBuilder.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::fusion;

using enum arith::CmpIPredicate;
using Values = TensorBuilder::Values;

/// The longest row that a block sorts, and the most that it keeps of a chunk.
static constexpr int64_t kTile = 4096, kMostKept = kTile / 4;
static constexpr int64_t kDigitBits = 8;
/// Groups save a sort of every element, and cost a launch and a second look at
/// k of them. That pays from so many elements, and so many groups for each.
static constexpr int64_t kMinGrouped = 1 << 23, kGroupsPerKept = 16,
                         kGroup = 32;
/// A radix pass takes as long as searching so many tiles for each number, and
/// as long for fewer numbers than fill the device.
static constexpr int64_t kSearchesPerPass = 4, kMinPassed = 1 << 20;
/// Shorter tiles are sorted sooner, which pays while the searches are few.
static constexpr int64_t kShortTile = kTile / 4;
static constexpr int64_t kIndexed = ShapedType::kDynamic;

namespace {
struct Request {
  Value input;
  int64_t dim;
  bool isDescending, isUnsigned;
};

class Sorter {
public:
  Sorter(Operation *op, Request request, SizeAnalysis &sizes);

  void run();

private:
  Value toKeys(Value bits);
  Value fromKeys(Value keys);
  Values encode(Value x);
  Value getPositions(const Values &words);
  /// Returns the values and the indices.
  Values decode(const Values &words);

  Values sortOnChip(const Values &words, int64_t dim, Expr k);
  /// These take and give matrices. They apply `finish` to the sorted words.
  using Finish = function_ref<Values(const Values &)>;
  Values findLeast(const Values &words, Expr k, Finish finish,
                   bool mayThin = true);
  Values sortByRadix(Values words, Finish finish);
  Values sortByMerging(const Values &words, int64_t tile, Finish finish);
  Values sortLong(const Values &words, Finish finish);
  Values keepLeastGroups(const Values &words, Expr k);

  Values split(const Values &words, int64_t length);
  Values rotateRight(Values words, int64_t bits);
  Value getDigits(const Values &words);
  Value countDigits(const Values &words, Value tiles);
  Value findPlaces(const Values &sorted, Value counts);
  Value isLess(const Values &x, const Values &y);
  Value countLesser(const Values &sorted, int64_t tile);
  Values move(const Values &values, Value places, ArrayRef<Expr> shape);

  Operation *op;
  Request request;
  TensorBuilder b;
  Type element;
  FloatType real;
  unsigned keyBits, tailBits, wordBits;
};
} // namespace

static Values map(const Values &values, function_ref<Value(Value)> apply) {
  return llvm::map_to_vector<2>(values, apply);
}

/// Returns a number that `x` is below, if its elements are positions. The
/// experts that a router chose are, and so need only a short key.
static std::optional<int64_t> boundPositions(Value x, SizeAnalysis &sizes) {
  while (isa_and_present<ReshapeOp, PermuteOp, SliceOp, tensor::CastOp>(
      x.getDefiningOp()))
    x = x.getDefiningOp()->getOperand(0);
  Operation *op = x.getDefiningOp();
  if (!isa_and_present<SortOp, TopKOp>(op) || x != op->getResult(1))
    return std::nullopt;
  int64_t dim = op->getAttrOfType<IntegerAttr>("dim").getInt();
  return sizes.getShape(op->getOperand(0))[dim].getRange().hi;
}

Sorter::Sorter(Operation *op, Request request, SizeAnalysis &sizes)
    : op(op), request(request), b(op, sizes),
      element(getElementTypeOrSelf(request.input)),
      real(dyn_cast<FloatType>(element)),
      keyBits(std::max(element.getIntOrFloatBitWidth(), 8U)) {
  if (std::optional<int64_t> bound = boundPositions(request.input, sizes)) {
    this->request.isUnsigned = true;
    while (keyBits > kDigitBits && *bound <= int64_t{1} << keyBits / 2)
      keyBits /= 2;
  }
  int64_t length = std::clamp<int64_t>(
      sizes.getShape(request.input)[request.dim].getRange().hi, 2, kMaxSorted);
  tailBits = llvm::Log2_64_Ceil(length) + (real ? 1 : 0);
  wordBits = keyBits + tailBits <= 32 ? 32 : 64;
}

//===----------------------------------------------------------------------===//
// Numbers
//===----------------------------------------------------------------------===//

/// A float's key is the middle of the range, plus or minus its magnitude.
Value Sorter::toKeys(Value bits) {
  int64_t middle = llvm::minIntN(keyBits), most = llvm::maxIntN(keyBits);
  if (!real)
    return request.isUnsigned ? bits : b.apply<arith::XOrIOp>(bits, middle);
  const llvm::fltSemantics &format = real.getFloatSemantics();
  APFloat last = APFloat::semanticsHasInf(format) ? APFloat::getInf(format)
                                                  : APFloat::getLargest(format);
  Value size = b.apply<arith::AndIOp>(bits, most);
  Value isNaN = b.compare(
      ugt, size, b.fillLike(size, last.bitcastToAPInt().getSExtValue()));
  Value zeros = b.fillLike(size, 0);
  Value isNegative = b.compare(slt, bits, zeros);
  Value offset =
      b.select(isNegative, b.apply<arith::SubIOp>(zeros, size), size);
  return b.apply<arith::XOrIOp>(b.select(isNaN, b.fillLike(size, most), offset),
                                middle);
}

/// Returns an integer's bits, or a float's without its sign.
Value Sorter::fromKeys(Value keys) {
  if (request.isUnsigned)
    return keys;
  Value offset = b.apply<arith::XOrIOp>(keys, llvm::minIntN(keyBits));
  if (!real)
    return offset;
  return b.apply<arith::MaxSIOp>(
      offset, b.apply<arith::SubIOp>(b.fillLike(offset, 0), offset));
}

Values Sorter::encode(Value x) {
  Value bits = real ? b.convert<arith::BitcastOp>(x, b.getIntegerType(keyBits))
                    : b.resizeElements(x, keyBits);
  Value keys = toKeys(bits);
  if (request.isDescending)
    keys = b.apply<arith::XOrIOp>(keys, -1);
  Value tail = b.iota(b.getShape(x), request.dim, b.getI32Type());
  if (real) {
    Value sign =
        b.resizeElements(b.apply<arith::ShRUIOp>(bits, keyBits - 1), 32);
    tail = b.apply<arith::OrIOp>(b.apply<arith::ShLIOp>(tail, 1), sign);
  }
  tail = b.resizeElements(tail, wordBits);
  if (keyBits == wordBits)
    return {keys, tail};
  return {b.apply<arith::OrIOp>(
      b.apply<arith::ShLIOp>(b.resizeElements(keys, wordBits),
                             wordBits - keyBits),
      tail)};
}

Value Sorter::getPositions(const Values &words) {
  Value tail = b.apply<arith::AndIOp>(b.resizeElements(words.back(), 32),
                                      (int64_t{1} << tailBits) - 1);
  return real ? b.apply<arith::ShRUIOp>(tail, 1) : tail;
}

Values Sorter::decode(const Values &words) {
  Value keys = b.resizeElements(
      b.apply<arith::ShRUIOp>(words[0], wordBits - keyBits), keyBits);
  Value bits =
      fromKeys(request.isDescending ? b.apply<arith::XOrIOp>(keys, -1) : keys);
  if (real)
    bits = b.apply<arith::OrIOp>(
        bits, b.apply<arith::ShLIOp>(b.resizeElements(words.back(), keyBits),
                                     keyBits - 1));
  Value values = real ? b.convert<arith::BitcastOp>(bits, element)
                      : b.resizeElements(bits, element.getIntOrFloatBitWidth());
  return {values,
          b.convert<arith::ExtUIOp>(getPositions(words),
                                    getElementTypeOrSelf(op->getResult(1)))};
}

//===----------------------------------------------------------------------===//
// Radix passes
//===----------------------------------------------------------------------===//

Values Sorter::split(const Values &words, int64_t length) {
  return map(words, [&](Value word) {
    return b.split(word, 1, b.getSize(length),
                   b.getIntegerAttr(b.getIntegerType(wordBits), -1));
  });
}

/// Stores each of `values` at its place in a matrix of `shape`.
Values Sorter::move(const Values &values, Value places, ArrayRef<Expr> shape) {
  return map(values, [&](Value x) {
    return b.scatter(x, b.empty(shape, getElementTypeOrSelf(x)), places,
                     {0, kIndexed}, ScatterMode::Unique);
  });
}

Values Sorter::rotateRight(Values words, int64_t bits) {
  if (bits == wordBits)
    return {words[1], words[0]};
  Values old = words;
  for (auto [word, before] : llvm::zip(words, llvm::reverse(old))) {
    Value low = b.apply<arith::ShRUIOp>(word, bits);
    word = b.apply<arith::OrIOp>(
        low, b.apply<arith::ShLIOp>(before, wordBits - bits));
  }
  return words;
}

Value Sorter::getDigits(const Values &words) {
  return b.resizeElements(
      b.apply<arith::ShRUIOp>(words[0], wordBits - kDigitBits), 32);
}

/// Returns how often each digit occurs, by row, digit and tile. `tiles` says in
/// which tile each of `words` is to be.
Value Sorter::countDigits(const Values &words, Value tiles) {
  Shape shape = b.getShape(tiles);
  Value zeros = b.fill({shape[0], b.getSize(1 << kDigitBits), shape[1]},
                       b.getI32IntegerAttr(0));
  Value ones = b.fillLike(tiles, 1);
  return b.scatter(ones, zeros, {getDigits(words), tiles},
                   {0, kIndexed, kIndexed}, ScatterMode::Atomic,
                   CombinerKind::Add);
}

/// Returns where in its row each number of some sorted tiles goes: after all
/// lesser digits, and after its own in earlier tiles and earlier in its tile.
Value Sorter::findPlaces(const Values &sorted, Value counts) {
  Value listed = b.merge(counts, 1);
  Value starts = b.reshape(
      b.apply<arith::SubIOp>(b.scan(CombinerKind::Add, listed, 1), listed),
      b.getShape(counts));
  starts = b.define(BoundaryOp::create(b, starts), b.getShape(starts));
  // The largest mark so far is that of the first with the same digit.
  Value digits = getDigits(sorted);
  Value along = b.iota(b.getShape(digits), 2, b.getI32Type());
  Value marks =
      b.apply<arith::SubIOp>(b.apply<arith::MulIOp>(digits, kTile), along);
  Value rank =
      b.apply<arith::SubIOp>(b.scan(CombinerKind::Max, marks, 2), marks);
  return b.apply<arith::AddIOp>(b.gather(starts, digits, {0, kIndexed, 1}),
                                rank);
}

/// Each pass rotates the next byte of the key to the top, above those that are
/// done and the position. Sorting a tile then orders it stably by that byte.
/// Padding stays last, and is stored past the end, which drops it.
Values Sorter::sortByRadix(Values words, Finish finish) {
  Shape shape = b.getShape(words[0]);
  auto bits = static_cast<int64_t>(wordBits * words.size());
  words =
      split(rotateRight(rotateRight(words, bits - keyBits), kDigitBits), kTile);
  Value counts =
      countDigits(words, b.iota(b.getShape(words[0]), 1, b.getI32Type()));
  for (int64_t done = kDigitBits;; done += kDigitBits) {
    words = sortOnChip(words, 2, b.getSize(kTile));
    Value places = findPlaces(words, counts);
    if (done == keyBits)
      return move(finish(words), places, shape);
    words = rotateRight(words, kDigitBits);
    counts = countDigits(words, b.apply<arith::DivUIOp>(places, kTile));
    words = split(move(words, places, shape), kTile);
  }
}

//===----------------------------------------------------------------------===//
// Merging
//===----------------------------------------------------------------------===//

Value Sorter::isLess(const Values &x, const Values &y) {
  Value last = b.compare(ult, x.back(), y.back());
  return x.size() == 1 ? last
                       : b.select(b.compare(eq, x[0], y[0]), last,
                                  b.compare(ult, x[0], y[0]));
}

/// Returns how many numbers of its row are less than each of some sorted tiles,
/// by a binary search of every tile.
Value Sorter::countLesser(const Values &sorted, int64_t tile) {
  Shape pairs = b.getShape(sorted[0]);
  pairs.push_back(pairs[1]);
  Values own = map(
      sorted, [&](Value word) { return b.broadcast(word, pairs, {0, 1, 2}); });
  Value count = b.fill(pairs, b.getI32IntegerAttr(0));
  auto tryMore = [&](int64_t more) {
    Value last = b.apply<arith::AddIOp>(count, more - 1);
    Values found = map(sorted, [&](Value word) {
      return b.gather(word, last, {0, 3, kIndexed});
    });
    count = b.select(isLess(found, own), b.apply<arith::AddIOp>(count, more),
                     count);
  };
  for (int64_t more = tile / 2; more > 0; more /= 2)
    tryMore(more);
  tryMore(1);
  return b.reduce(CombinerKind::Add, count, 3);
}

/// Every number is less than the padding, which so lands past the end.
Values Sorter::sortByMerging(const Values &words, int64_t tile, Finish finish) {
  Values sorted =
      map(sortOnChip(split(words, tile), 2, b.getSize(tile)), [&](Value word) {
        return b.define(BoundaryOp::create(b, word), b.getShape(word));
      });
  return move(finish(sorted), countLesser(sorted, tile), b.getShape(words[0]));
}

Values Sorter::sortLong(const Values &words, Finish finish) {
  Shape shape = b.getShape(words[0]);
  int64_t length = std::min(shape[1].getRange().hi, kMaxSorted);
  double numbers = static_cast<double>(estimate(shape[0])) * length,
         perPass = kSearchesPerPass * std::max<double>(numbers, kMinPassed);
  if (numbers * length / kShortTile <= perPass)
    return sortByMerging(words, kShortTile, finish);
  if (numbers * length / kTile <= perPass * keyBits / kDigitBits)
    return sortByMerging(words, kTile, finish);
  return sortByRadix(words, finish);
}

//===----------------------------------------------------------------------===//
// The least k
//===----------------------------------------------------------------------===//

Values Sorter::sortOnChip(const Values &words, int64_t dim, Expr k) {
  Shape shape = b.getShape(words[0]);
  if (std::exchange(shape[dim], k).getRange().hi <= 1)
    return map(words, [&](Value word) { return b.take(word, dim, k); });
  SmallVector<Type> types(words.size(),
                          b.getType(shape, b.getIntegerType(wordBits)));
  Value count = k.asConstant() ? Value() : b.sizes.materialize(k);
  return map(SortWordsOp::create(b, types, words, count, dim).getResults(),
             [&](Value word) { return b.define(word, shape); });
}

Values Sorter::findLeast(const Values &words, Expr k, Finish finish,
                         bool mayThin) {
  Expr length = b.getShape(words[0])[1], tile = b.getSize(kTile);
  auto sortShort = [&](const Values &rows) {
    Values sorted = sortOnChip(
        map(rows, [&](Value row) { return b.take(row, 1, min(length, tile)); }),
        1, min(k, tile));
    return map(finish(sorted), [&](Value x) {
      return b.pad(x, 1, k, b.getZeroAttr(getElementTypeOrSelf(x)));
    });
  };
  auto sortWhole = [&](const Values &rows) {
    return map(sortLong(rows, finish),
               [&](Value x) { return b.take(x, 1, k); });
  };
  // Of a row that has no bound, no number of rounds need leave few enough.
  auto thinOut = [&](const Values &rows) {
    return findLeast(map(sortOnChip(split(rows, kTile), 2, k),
                         [&](Value word) { return b.merge(word, 1); }),
                     k, finish, /*mayThin=*/isBounded(length));
  };
  return mayThin && k.getRange().hi <= kMostKept
             ? b.branch(length, kTile, words, sortShort, thinOut)
             : b.branch(length, kTile, words, sortShort, sortWhole);
}

/// Returns, of each row, the k groups whose least numbers are least.
Values Sorter::keepLeastGroups(const Values &words, Expr k) {
  Value groups = split(words, kGroup)[0];
  Value chosen = findLeast({b.reduce(CombinerKind::UMin, groups, 2)}, k,
                           [&](const Values &least) { return least; })[0];
  chosen = b.apply<arith::DivUIOp>(getPositions({chosen}), kGroup);
  Shape shape = {b.getShape(groups)[0], k, b.getSize(kGroup)};
  return {b.merge(
      b.gather(groups, b.broadcast(chosen, shape, {0, 1}), {0, kIndexed, 2}),
      1)};
}

void Sorter::run() {
  int64_t dim = request.dim;
  Values words = encode(b.adopt(request.input)), results;
  Shape shape = b.getShape(op->getResult(0));
  Expr k = shape[dim], length = b.getShape(words[0])[dim];
  if (k == 1 && words.size() == 1) {
    results =
        decode({b.reshape(b.reduce(CombinerKind::UMin, words[0], dim), shape)});
  } else if (length.getRange().hi <= kTile) {
    results = decode(sortOnChip(words, dim, k));
  } else {
    auto order = llvm::to_vector(llvm::seq(std::ssize(shape)));
    std::rotate(order.begin() + dim, order.begin() + dim + 1, order.end());
    SmallVector<Expr> turned = applyPermutation(ArrayRef<Expr>(shape), order);
    Expr rows = b.sizes.getContext().getProduct(ArrayRef(turned).drop_back());
    words = map(words, [&](Value word) {
      return b.reshape(b.permute(word, order), {rows, length});
    });
    if (words.size() == 1 && estimate(rows * length) >= kMinGrouped &&
        k.getRange().hi <= length.getRange().lo / (kGroup * kGroupsPerKept))
      words = keepLeastGroups(words, k);
    results = map(
        findLeast(words, k, [&](const Values &least) { return decode(least); }),
        [&](Value x) {
          return b.permute(b.reshape(x, turned),
                           invertPermutationVector(order));
        });
  }
  for (auto [old, result] : llvm::zip(op->getResults(), results))
    b.replace(old, result);
}

template <typename Op>
static void expand(Op op, bool isDescending, SizeAnalysis &sizes) {
  bool isUnsigned =
      op.getIsUnsigned() || getElementTypeOrSelf(op.getInput()).isInteger(1);
  Sorter(op,
         {op.getInput(), op.getDimAttr().getInt(), isDescending, isUnsigned},
         sizes)
      .run();
}

void fusion::expandSorts(func::FuncOp entry, SizeAnalysis &sizes) {
  // The last comes first, so that each sees the sorts that feed it.
  for (Operation *op : llvm::to_vector(
           llvm::make_pointer_range(llvm::reverse(entry.front())))) {
    if (auto sort = dyn_cast<SortOp>(op))
      expand(sort, sort.getDescending(), sizes);
    else if (auto top = dyn_cast<TopKOp>(op))
      expand(top, !top.getSmallest(), sizes);
  }
}
