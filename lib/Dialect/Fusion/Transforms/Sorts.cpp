//===- Sorts.cpp - Sorts and top-k, from sorts that fit on chip -----------===//
//
// Each element becomes a number, as SortNumbers.h describes. What remains is to
// find the least k of each row:
//
//   a row that fits on chip   `fusion.sort_words`
//   a few of a long row       the least k of each chunk, and then of those
//   the same, of many rows    the k groups with the least minima hold them all
//   a row of few tiles        sort each, and count the lesser numbers in all
//   a static row, wide keys   sort each tile, and merge many runs at once
//   any other                 a radix pass for each byte of the key
//
//===----------------------------------------------------------------------===//

#include "Dialect/Fusion/Scheduling/KernelSummary.h"
#include "Dialect/Fusion/Transforms/Simplify.h"
#include "Dialect/Fusion/Transforms/SortNumbers.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::fusion;
using namespace mlir::fusion::sorting;

/// The most that a block keeps of a chunk.
static constexpr int64_t kMostKept = kTile / 4;
/// Groups save a sort of every element, and cost a launch and a second look at
/// k of them. That pays from so many elements, and so many groups for each.
static constexpr int64_t kMinGrouped = 1 << 23, kGroupsPerKept = 16,
                         kGroup = 32;
/// A radix pass takes as long as searching so many tiles for each number, and
/// as long for fewer numbers than fill the device.
static constexpr int64_t kSearchesPerPass = 4, kMinPassed = 1 << 20;
/// Shorter tiles are sorted sooner, which pays while the searches are few.
static constexpr int64_t kShortTile = kTile / 4;

namespace {
class Sorter {
public:
  Sorter(Operation *op, Request request, SizeAnalysis &sizes)
      : op(op), dim(request.dim), b(op, sizes), numbers(b, request) {}

  void run();

private:
  /// Returns the values and the indices.
  Values decode(const Values &words);
  /// These take and give matrices. They apply `finish` to the sorted words.
  Values findLeast(const Values &words, Expr k, Finish finish,
                   bool mayThin = true);
  Values sortLong(const Values &words, Finish finish, Expr rows);
  Values sortEitherWay(const Values &words, Finish finish);
  Values keepLeastGroups(const Values &words, Expr k);

  Operation *op;
  int64_t dim;
  TensorBuilder b;
  Numbers numbers;
};
} // namespace

Values Sorter::decode(const Values &words) {
  return {numbers.getElements(words),
          b.convert<arith::ExtUIOp>(numbers.getPositions(words),
                                    getElementTypeOrSelf(op->getResult(1)))};
}

Values Sorter::sortLong(const Values &words, Finish finish, Expr rows) {
  Shape shape = b.getShape(words[0]);
  int64_t length = std::min(shape[1].getRange().hi, kMaxSorted);
  int64_t passes = numbers.keyBits / kDigitBits;
  double count = static_cast<double>(estimate(shape[0])) * length,
         perPass = kSearchesPerPass * std::max<double>(count, kMinPassed);
  if (count * length / kShortTile <= perPass)
    return sortBySearching(numbers, words, kShortTile, finish, rows);
  // A merge takes about as long as a pass. Searches sort the tiles too.
  int64_t merges = countMerges(length);
  bool mayMerge = shape[1].asConstant() && merges < passes;
  if (count * length / kTile <= perPass * (mayMerge ? merges : passes - 1))
    return sortBySearching(numbers, words, kTile, finish, rows);
  return mayMerge ? sortByMerging(numbers, words, finish)
                  : sortByRadix(numbers, words, finish, rows);
}

/// Sorts rows that may be short or long. Both ways write the same tensors.
Values Sorter::sortEitherWay(const Values &words, Finish finish) {
  Shape shape = b.getShape(words[0]);
  Expr fitting = min(shape[1], b.getSize(kTile));
  auto [ifShort, ifLong] = b.route(shape[1], kTile, words);
  Values results = sortLong(ifLong, finish, shape[0]);
  Values sorted = finish(numbers.sortOnChip(
      map(ifShort, [&](Value row) { return b.take(row, 1, fitting); }), 1,
      fitting));
  // A scatter writes in place, where `update_slice` would copy the rest.
  Value places = b.iota(b.getShape(sorted[0]), 1, b.getI32Type());
  for (auto [result, x] : llvm::zip(results, sorted))
    result = b.scatter(x, result, places, {0, kIndexed}, ScatterMode::Unique);
  return results;
}

Values Sorter::findLeast(const Values &words, Expr k, Finish finish,
                         bool mayThin) {
  Expr length = b.getShape(words[0])[1], tile = b.getSize(kTile);
  if (k == length && length.getRange().lo <= kTile &&
      length.getRange().hi > kTile)
    return sortEitherWay(words, finish);
  auto sortShort = [&](const Values &rows) {
    Values sorted = numbers.sortOnChip(
        map(rows, [&](Value row) { return b.take(row, 1, min(length, tile)); }),
        1, min(k, tile));
    return map(finish(sorted), [&](Value x) {
      return b.pad(x, 1, k, b.getZeroAttr(getElementTypeOrSelf(x)));
    });
  };
  auto sortWhole = [&](const Values &rows) {
    return map(sortLong(rows, finish, b.getShape(rows[0])[0]),
               [&](Value x) { return b.take(x, 1, k); });
  };
  // Of a row that has no bound, no number of rounds need leave few enough.
  auto thinOut = [&](const Values &rows) {
    return findLeast(map(numbers.sortOnChip(numbers.split(rows, kTile), 2, k),
                         [&](Value word) { return b.merge(word, 1); }),
                     k, finish, /*mayThin=*/isBounded(length));
  };
  return mayThin && k.getRange().hi <= kMostKept
             ? b.branch(length, kTile, words, sortShort, thinOut)
             : b.branch(length, kTile, words, sortShort, sortWhole);
}

/// Returns, of each row, the k groups whose least numbers are least.
Values Sorter::keepLeastGroups(const Values &words, Expr k) {
  Value groups = numbers.split(words, kGroup)[0];
  Value chosen = findLeast({b.reduce(CombinerKind::UMin, groups, 2)}, k,
                           [&](const Values &least) { return least; })[0];
  chosen = b.apply<arith::DivUIOp>(numbers.getPositions({chosen}), kGroup);
  Shape shape = {b.getShape(groups)[0], k, b.getSize(kGroup)};
  return {b.merge(
      b.gather(groups, b.broadcast(chosen, shape, {0, 1}), {0, kIndexed, 2}),
      1)};
}

void Sorter::run() {
  Values words = numbers.encode(), results;
  Shape shape = b.getShape(op->getResult(0));
  Expr k = shape[dim], length = b.getShape(words[0])[dim];
  if (k == 1 && words.size() == 1) {
    results =
        decode({b.reshape(b.reduce(CombinerKind::UMin, words[0], dim), shape)});
  } else if (length.getRange().hi <= kTile) {
    results = decode(numbers.sortOnChip(words, dim, k));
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
