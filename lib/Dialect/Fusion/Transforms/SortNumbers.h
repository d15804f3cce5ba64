//===- SortNumbers.h - The numbers that stand for sorted elements ---------===//
//
// Each element becomes one unsigned number, in one or two words:
//
//   | key, in the order wanted | 0 | position | sign of a float |
//
// No two are equal, so any sort of them is stable, and a number holds both
// results. Padding is all ones, and so comes after every number.
//
//===----------------------------------------------------------------------===//

#ifndef FUSION_DIALECT_FUSION_TRANSFORMS_SORTNUMBERS_H
#define FUSION_DIALECT_FUSION_TRANSFORMS_SORTNUMBERS_H

#include "Dialect/Fusion/Transforms/TensorBuilder.h"

namespace mlir::fusion::sorting {

using Values = TensorBuilder::Values;

/// The longest row that a block sorts.
inline constexpr int64_t kTile = 4096;
/// What a radix pass takes of a key.
inline constexpr int64_t kDigitBits = 8;
inline constexpr int64_t kIndexed = ShapedType::kDynamic;

inline Values map(const Values &values, function_ref<Value(Value)> apply) {
  return llvm::map_to_vector<2>(values, apply);
}

struct Request {
  Value input;
  int64_t dim;
  bool isDescending, isUnsigned;
};

class Numbers {
public:
  Numbers(TensorBuilder &b, Request request);

  Values encode();
  /// Returns the input's elements.
  Value getElements(const Values &words);
  Value getPositions(const Values &words);
  Value getKeys(const Values &words);

  /// Returns the numbers as they lie in memory between kernels: as keys and
  /// 32-bit tails, if those take fewer bytes than the words.
  Values pack(const Values &words);
  Values unpack(const Values &packed);

  /// Cuts the rows of matrices into padded pieces of `length`.
  Values split(const Values &matrices, int64_t length);
  /// Returns the least `k` along `dim`, in order.
  Values sortOnChip(const Values &words, int64_t dim, Expr k);
  /// Ends a kernel at `values`.
  Values store(const Values &values);
  /// Stores each of `values` at its place in a matrix of `shape`. One whose
  /// place is outside the row is dropped.
  Values move(const Values &values, Value places, ArrayRef<Expr> shape);

  TensorBuilder &b;
  unsigned keyBits, wordBits;

private:
  Value toKeys(Value bits);
  Value fromKeys(Value keys);
  Values join(Value keys, Value tails);
  bool isPacked() const { return wordBits == 64 && keyBits != 32; }

  Request request;
  Type element;
  FloatType real;
  unsigned tailBits;
};

/// These sort the rows of matrices, and give what `finish` makes of the words.
using Finish = function_ref<Values(const Values &)>;
/// The results of these two have `rows`, of which they set only the first.
Values sortByRadix(Numbers &numbers, const Values &words, Finish finish,
                   Expr rows);
Values sortBySearching(Numbers &numbers, const Values &words, int64_t tile,
                       Finish finish, Expr rows);
/// The rows must have a static length.
Values sortByMerging(Numbers &numbers, const Values &words, Finish finish);
/// Returns how often `sortByMerging` passes over such a row, after the tiles.
int64_t countMerges(int64_t length);

} // namespace mlir::fusion::sorting

#endif // FUSION_DIALECT_FUSION_TRANSFORMS_SORTNUMBERS_H
