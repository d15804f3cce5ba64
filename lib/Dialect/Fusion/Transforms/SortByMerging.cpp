//===- SortByMerging.cpp - Sorts rows by merging many runs at once --------===//
//
// To merge T sorted runs, cut them into chunks, and list those by their first
// keys. At any point of that list, only the latest chunk of each run can hold a
// number that is greater than the next chunk's first. So a block sorts these:
//
//   the latest chunk of each run before some point    T chunks
//   the chunks from that point on                     W + T chunks
//
// and the W chunks' worth in the middle are the merged run from that point on.
// Zeros stand in where a run has no chunk yet, and padding past the list's end.
//
//===----------------------------------------------------------------------===//

#include "Dialect/Fusion/Transforms/SortNumbers.h"

using namespace mlir;
using namespace mlir::fusion;
using namespace mlir::fusion::sorting;

using enum arith::CmpIPredicate;

/// A chunk is whole units of DRAM, even of 32-bit tails.
static constexpr int64_t kChunk = 16, kTileChunks = kTile / kChunk;
/// With so many runs, a block keeps three quarters of what it sorts.
static constexpr int64_t kMostRunsLog2 = 5;

namespace {
/// Matrices of sorted runs.
struct Runs {
  Values packed;
  /// The first key of each chunk.
  Value firsts;
};

/// Tiles of sorted words, and where in its row each goes.
struct Placed {
  Values words;
  Value places;
};

/// Merges each `count` neighbouring runs of `length` numbers into one.
class Merge {
public:
  Merge(Numbers &numbers, int64_t count, int64_t length)
      : numbers(numbers), b(numbers.b), count(count), length(length),
        kept(kTileChunks - 2 * count), chunks(count * length / kChunk) {}

  Placed run(const Runs &runs);

private:
  Value listChunks(Value firsts);
  Value findLatest(Value list, ArrayRef<Expr> windows);
  Value chooseChunks(Value list, ArrayRef<Expr> windows);
  Values load(const Values &cut, Value chosen);
  Value findPlaces(ArrayRef<Expr> shape);
  Value iota(ArrayRef<Expr> shape, int64_t dim, int64_t step = 1) {
    return b.apply<arith::MulIOp>(b.iota(shape, dim, b.getI32Type()), step);
  }

  Numbers &numbers;
  TensorBuilder &b;
  int64_t count, length;
  /// How many chunks a block gives, and how many a merged run has.
  int64_t kept, chunks;
};
} // namespace

static Shape append(ArrayRef<Expr> shape, Expr size) {
  Shape longer(shape);
  longer.push_back(size);
  return longer;
}

/// Returns the chunks of each merged run in order, by row, run and rank.
/// Equal keys keep the order of their chunks, which is that of their positions.
Value Merge::listChunks(Value firsts) {
  firsts = numbers.split({firsts}, chunks)[0];
  Value keys = b.merge(firsts, 0);
  Numbers heads(b, {keys, 1, /*isDescending=*/false, /*isUnsigned=*/true});
  Values words = heads.encode(), list;
  if (chunks <= kTile) {
    list = {heads.getPositions(heads.sortOnChip(words, 1, b.getSize(chunks)))};
  } else {
    Value first = b.take(heads.split({keys}, kChunk)[0], 2, b.getSize(1));
    Placed merged = Merge(heads, count, length / kChunk)
                        .run({heads.pack(words), b.merge(first, 1)});
    list = heads.move({heads.getPositions(merged.words)}, merged.places,
                      b.getShape(keys));
  }
  return b.reshape(heads.store(list)[0], b.getShape(firsts));
}

/// Returns the latest chunk of each run before each window, or -1.
Value Merge::findLatest(Value list, ArrayRef<Expr> windows) {
  Expr listed = windows[2] * kept;
  Value before = b.pad(b.take(list, 2, listed - kept), 2, listed,
                       b.getI32IntegerAttr(-1), /*before=*/kept);
  Shape pairs = append(append(windows, b.getSize(count)), b.getSize(kept));
  before = b.broadcast(b.reshape(before, append(windows, b.getSize(kept))),
                       pairs, {0, 1, 2, 4});
  Value isOwn = b.compare(eq, b.apply<arith::DivUIOp>(before, length / kChunk),
                          iota(pairs, 3));
  Value latest = b.reduce(CombinerKind::Max,
                          b.select(isOwn, before, b.fillLike(before, -1)), 4);
  return b.scan(CombinerKind::Max, latest, 2);
}

/// Returns the chunks that each window sorts: -1 for zeros, and `chunks` for
/// padding.
Value Merge::chooseChunks(Value list, ArrayRef<Expr> windows) {
  Shape shape = append(windows, b.getSize(kTileChunks));
  Value slot = iota(shape, 3);
  Value rank = b.apply<arith::AddIOp>(iota(shape, 2, kept),
                                      b.apply<arith::SubIOp>(slot, count));
  Value end = b.fillLike(rank, chunks);
  Value next = b.select(b.compare(slt, rank, end),
                        b.gather(list, rank, {0, 1, kIndexed}), end);
  Value latest = b.pad(numbers.store({findLatest(list, windows)})[0], 3,
                       shape[3], b.getI32IntegerAttr(-1));
  return b.select(b.compare(slt, slot, b.fillLike(slot, count)), latest, next);
}

/// Returns a tile of words for each window.
Values Merge::load(const Values &cut, Value chosen) {
  Shape shape = append(b.getShape(chosen), b.getSize(kChunk));
  chosen = b.broadcast(chosen, shape, {0, 1, 2, 3});
  Value index = b.apply<arith::AddIOp>(iota(shape, 1, chunks), chosen);
  Value none = b.fillLike(index, -1);
  Value end = b.fillLike(index, *b.getShape(cut[0])[1].asConstant());
  Value isPadding =
      b.apply<arith::OrIOp>(b.compare(sge, chosen, b.fillLike(chosen, chunks)),
                            b.compare(sge, index, end));
  index = b.select(b.compare(eq, chosen, none), none, index);
  return numbers.unpack(map(cut, [&](Value x) {
    x = b.gather(x, index, {0, kIndexed, 4});
    return b.merge(b.select(isPadding, b.fillLike(x, -1), x), 3);
  }));
}

/// Returns where in its row each number of the sorted windows goes, or -1.
Value Merge::findPlaces(ArrayRef<Expr> shape) {
  Value inWindow = b.apply<arith::SubIOp>(iota(shape, 3), count * kChunk);
  Value inRun = b.apply<arith::AddIOp>(iota(shape, 2, kept * kChunk), inWindow);
  Value isKept = b.apply<arith::AndIOp>(
      b.compare(ult, inWindow, b.fillLike(inWindow, kept * kChunk)),
      b.compare(ult, inRun, b.fillLike(inRun, count * length)));
  return b.select(isKept,
                  b.apply<arith::AddIOp>(iota(shape, 1, count * length), inRun),
                  b.fillLike(inRun, -1));
}

Placed Merge::run(const Runs &runs) {
  Values cut = numbers.split(runs.packed, kChunk);
  Value list = listChunks(runs.firsts);
  Shape windows = b.getShape(list);
  windows[2] = min(windows[2], b.getShape(cut[0])[1]).ceilDiv(b.getSize(kept));
  Values sorted = numbers.sortOnChip(load(cut, chooseChunks(list, windows)), 3,
                                     b.getSize(kTile));
  return {sorted, findPlaces(b.getShape(sorted[0]))};
}

/// Stores the chunks' first keys apart. To fetch them from the runs would take
/// a unit of DRAM for each.
static Value moveFirsts(Numbers &numbers, const Placed &placed,
                        ArrayRef<Expr> matrix) {
  TensorBuilder &b = numbers.b;
  Value isFirst =
      b.compare(eq, b.apply<arith::AndIOp>(placed.places, kChunk - 1),
                b.fillLike(placed.places, 0));
  Value places =
      b.select(isFirst, b.apply<arith::DivUIOp>(placed.places, kChunk),
               b.fillLike(placed.places, -1));
  return numbers.move({numbers.getKeys(placed.words)}, places,
                      {matrix[0], matrix[1].ceilDiv(kChunk)})[0];
}

static Runs sortTiles(Numbers &numbers, const Values &words) {
  TensorBuilder &b = numbers.b;
  Shape matrix = b.getShape(words[0]);
  Values sorted =
      numbers.sortOnChip(numbers.split(words, kTile), 2, b.getSize(kTile));
  Shape tiles = b.getShape(sorted[0]);
  Value places = b.apply<arith::AddIOp>(
      b.apply<arith::MulIOp>(b.iota(tiles, 1, b.getI32Type()), kTile),
      b.iota(tiles, 2, b.getI32Type()));
  return {map(numbers.store(numbers.pack(sorted)),
              [&](Value x) { return b.take(b.merge(x, 1), 1, matrix[1]); }),
          moveFirsts(numbers, {sorted, places}, matrix)};
}

int64_t sorting::countMerges(int64_t length) {
  return llvm::divideCeil(llvm::Log2_64_Ceil(llvm::divideCeil(length, kTile)),
                          kMostRunsLog2);
}

/// All merges but the last take a power of two of runs, so that the first keys
/// of a run's chunks are whole chunks in their turn.
Values sorting::sortByMerging(Numbers &numbers, const Values &words,
                              Finish finish) {
  Shape matrix = numbers.b.getShape(words[0]);
  int64_t total = *matrix[1].asConstant(), length = kTile;
  Runs runs = sortTiles(numbers, words);
  for (int64_t left = countMerges(total);; --left) {
    int64_t count = llvm::divideCeilSigned(total, length);
    if (left > 1)
      count = int64_t{1} << llvm::Log2_64_Ceil(count) / left;
    Placed merged = Merge(numbers, count, length).run(runs);
    if (left <= 1)
      return numbers.move(finish(merged.words), merged.places, matrix);
    runs = {numbers.move(numbers.pack(merged.words), merged.places, matrix),
            moveFirsts(numbers, merged, matrix)};
    length *= count;
  }
}
