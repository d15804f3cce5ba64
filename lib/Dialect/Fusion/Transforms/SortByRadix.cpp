//===- SortByRadix.cpp - Sorts rows in a pass for each byte of the key ----===//
//
// A pass rotates the next byte of the key to the top, above those that are done
// and the position. Sorting a tile then orders it stably by that byte, and a
// table of each tile's counts says where its numbers go.
//
//===----------------------------------------------------------------------===//

#include "Dialect/Fusion/Transforms/SortNumbers.h"

using namespace mlir;
using namespace mlir::fusion;
using namespace mlir::fusion::sorting;

static constexpr int64_t kDigits = 1 << kDigitBits;
/// Two digits share a word of the table, which halves the bytes that are zeroed
/// and added to.
static constexpr int64_t kCountBits = 16;
static_assert(kTile < 1 << kCountBits);

static Values rotateRight(Numbers &numbers, Values words, int64_t bits) {
  TensorBuilder &b = numbers.b;
  if (bits >= numbers.wordBits)
    std::ranges::reverse(words);
  if ((bits %= numbers.wordBits) == 0)
    return words;
  Values old = words;
  for (auto [word, before] : llvm::zip(words, llvm::reverse(old))) {
    Value low = b.apply<arith::ShRUIOp>(word, bits);
    word = b.apply<arith::OrIOp>(
        low, b.apply<arith::ShLIOp>(before, numbers.wordBits - bits));
  }
  return words;
}

/// Returns the byte of `x` that starts at bit `first`.
static Value getDigits(TensorBuilder &b, Value x, int64_t first) {
  return b.apply<arith::AndIOp>(
      b.resizeElements(b.apply<arith::ShRUIOp>(x, first), 32), kDigits - 1);
}

/// Returns how often each digit occurs, by row, digit and tile. `tiles` says in
/// which tile each of `digits` is to be.
static Value countDigits(TensorBuilder &b, Value digits, Value tiles) {
  Shape shape = b.getShape(tiles);
  Shape halves = {shape[0], b.getSize(kDigits / 2), b.getSize(2), shape[1]};
  Value zeros =
      b.fill({halves[0], halves[1], halves[3]}, b.getI32IntegerAttr(0));
  auto getShift = [&](Value half) {
    return b.apply<arith::MulIOp>(half, kCountBits);
  };
  Value ones = b.apply<arith::ShLIOp>(
      b.fillLike(digits, 1), getShift(b.apply<arith::AndIOp>(digits, 1)));
  Value pairs = b.scatter(
      ones, zeros, {b.apply<arith::ShRUIOp>(digits, 1), tiles},
      {0, kIndexed, kIndexed}, ScatterMode::Atomic, CombinerKind::Add);
  Value counts =
      b.apply<arith::ShRUIOp>(b.broadcast(pairs, halves, {0, 1, 3}),
                              getShift(b.iota(halves, 2, b.getI32Type())));
  return b.merge(b.apply<arith::AndIOp>(counts, (1 << kCountBits) - 1), 1);
}

/// Returns where the numbers of each digit and tile start in their row: after
/// all lesser digits, and after their own in earlier tiles.
static Value findStarts(Numbers &numbers, Value counts) {
  TensorBuilder &b = numbers.b;
  Value listed = b.merge(counts, 1);
  return numbers.store({b.reshape(
      b.apply<arith::SubIOp>(b.scan(CombinerKind::Add, listed, 1), listed),
      b.getShape(counts))})[0];
}

/// Returns `word` as a value that needs `starts`, whose first is zero. The
/// first sort could otherwise share the kernel that counts, which reads the
/// same keys, and would then have to store its tiles.
static Value makeWait(Numbers &numbers, Value word, Value starts) {
  TensorBuilder &b = numbers.b;
  Value zeros = b.fill(b.getShape(word), b.getI32IntegerAttr(0));
  zeros = b.gather(starts, {zeros, zeros}, {0, kIndexed, kIndexed});
  return b.apply<arith::OrIOp>(word, b.resizeElements(zeros, numbers.wordBits));
}

/// Returns where in its row each number of some sorted tiles goes.
static Value findPlaces(TensorBuilder &b, Value digits, Value starts) {
  // The largest mark so far is that of the first with the same digit.
  Value along = b.iota(b.getShape(digits), 2, b.getI32Type());
  Value marks =
      b.apply<arith::SubIOp>(b.apply<arith::MulIOp>(digits, kTile), along);
  Value rank =
      b.apply<arith::SubIOp>(b.scan(CombinerKind::Max, marks, 2), marks);
  return b.apply<arith::AddIOp>(b.gather(starts, digits, {0, kIndexed, 1}),
                                rank);
}

/// Padding stays last, and is stored past the end, which drops it.
Values sorting::sortByRadix(Numbers &numbers, const Values &words,
                            Finish finish, Expr rows) {
  TensorBuilder &b = numbers.b;
  Shape shape = b.getShape(words[0]);
  auto bits = static_cast<int64_t>(numbers.wordBits * words.size());
  Value digits =
      getDigits(b, numbers.split({numbers.getKeys(words)}, kTile)[0], 0);
  Value starts = findStarts(
      numbers,
      countDigits(b, digits, b.iota(b.getShape(digits), 1, b.getI32Type())));
  Values tiles = numbers.split(words, kTile);
  tiles.back() = makeWait(numbers, tiles.back(), starts);
  for (int64_t done = kDigitBits;; done += kDigitBits) {
    int64_t left = numbers.keyBits - done;
    Values sorted = numbers.sortOnChip(
        rotateRight(numbers, tiles, (bits - left) % bits), 2, b.getSize(kTile));
    Value places = findPlaces(
        b, getDigits(b, sorted[0], numbers.wordBits - kDigitBits), starts);
    sorted = rotateRight(numbers, sorted, left);
    if (left == 0)
      return numbers.move(finish(sorted), places, {rows, shape[1]});
    starts = findStarts(
        numbers, countDigits(b, getDigits(b, numbers.getKeys(sorted), done),
                             b.apply<arith::DivUIOp>(places, kTile)));
    tiles = numbers.unpack(numbers.split(
        numbers.move(numbers.pack(sorted), places, shape), kTile));
  }
}
