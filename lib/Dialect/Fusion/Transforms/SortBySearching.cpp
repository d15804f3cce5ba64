//===- SortBySearching.cpp - Sorts rows of a few tiles --------------------===//
//
// Each tile is sorted on chip. A number's place is then the count of lesser
// numbers in all the tiles.
//
//===----------------------------------------------------------------------===//

#include "Dialect/Fusion/Transforms/SortNumbers.h"

using namespace mlir;
using namespace mlir::fusion;
using namespace mlir::fusion::sorting;

using enum arith::CmpIPredicate;

static Value isLess(TensorBuilder &b, const Values &x, const Values &y) {
  Value last = b.compare(ult, x.back(), y.back());
  return x.size() == 1 ? last
                       : b.select(b.compare(eq, x[0], y[0]), last,
                                  b.compare(ult, x[0], y[0]));
}

/// Returns how many numbers of its row are less than each of some sorted tiles,
/// by a binary search of every tile.
static Value countLesser(TensorBuilder &b, const Values &sorted, int64_t tile) {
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
    count = b.select(isLess(b, found, own), b.apply<arith::AddIOp>(count, more),
                     count);
  };
  for (int64_t more = tile / 2; more > 0; more /= 2)
    tryMore(more);
  tryMore(1);
  return b.reduce(CombinerKind::Add, count, 3);
}

/// Every number is less than the padding, which so lands past the end.
Values sorting::sortBySearching(Numbers &numbers, const Values &words,
                                int64_t tile, Finish finish, Expr rows) {
  TensorBuilder &b = numbers.b;
  Values sorted = numbers.store(
      numbers.sortOnChip(numbers.split(words, tile), 2, b.getSize(tile)));
  return numbers.move(finish(sorted), countLesser(b, sorted, tile),
                      {rows, b.getShape(words[0])[1]});
}
