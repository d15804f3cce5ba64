//===- SortNumbers.cpp - The numbers that stand for sorted elements -------===//

#include "Dialect/Fusion/Transforms/SortNumbers.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::fusion;
using namespace mlir::fusion::sorting;

using enum arith::CmpIPredicate;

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

Numbers::Numbers(TensorBuilder &b, Request request)
    : b(b), request(request), element(getElementTypeOrSelf(request.input)),
      real(dyn_cast<FloatType>(element)) {
  keyBits = std::max(element.getIntOrFloatBitWidth(), 8U);
  if (std::optional<int64_t> bound = boundPositions(request.input, b.sizes)) {
    this->request.isUnsigned = true;
    while (keyBits > kDigitBits && *bound <= int64_t{1} << keyBits / 2)
      keyBits /= 2;
  }
  int64_t length = std::clamp<int64_t>(
      b.getShape(request.input)[request.dim].getRange().hi, 2, kMaxSorted);
  tailBits = llvm::Log2_64_Ceil(length) + (real ? 1 : 0);
  wordBits = keyBits + tailBits <= 32 ? 32 : 64;
}

/// A float's key is the middle of the range, plus or minus its magnitude.
Value Numbers::toKeys(Value bits) {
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
Value Numbers::fromKeys(Value keys) {
  if (request.isUnsigned)
    return keys;
  Value offset = b.apply<arith::XOrIOp>(keys, llvm::minIntN(keyBits));
  if (!real)
    return offset;
  return b.apply<arith::MaxSIOp>(
      offset, b.apply<arith::SubIOp>(b.fillLike(offset, 0), offset));
}

Values Numbers::join(Value keys, Value tails) {
  tails = b.resizeElements(tails, wordBits);
  if (keyBits == wordBits)
    return {keys, tails};
  return {b.apply<arith::OrIOp>(
      b.apply<arith::ShLIOp>(b.resizeElements(keys, wordBits),
                             wordBits - keyBits),
      tails)};
}

Values Numbers::encode() {
  Value x = b.adopt(request.input);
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
  return join(keys, tail);
}

Value Numbers::getPositions(const Values &words) {
  Value tail = b.apply<arith::AndIOp>(b.resizeElements(words.back(), 32),
                                      (int64_t{1} << tailBits) - 1);
  return real ? b.apply<arith::ShRUIOp>(tail, 1) : tail;
}

Value Numbers::getKeys(const Values &words) {
  return b.resizeElements(b.apply<arith::ShRUIOp>(words[0], wordBits - keyBits),
                          keyBits);
}

Value Numbers::getElements(const Values &words) {
  Value keys = getKeys(words);
  Value bits =
      fromKeys(request.isDescending ? b.apply<arith::XOrIOp>(keys, -1) : keys);
  if (real)
    bits = b.apply<arith::OrIOp>(
        bits, b.apply<arith::ShLIOp>(b.resizeElements(words.back(), keyBits),
                                     keyBits - 1));
  return real ? b.convert<arith::BitcastOp>(bits, element)
              : b.resizeElements(bits, element.getIntOrFloatBitWidth());
}

Values Numbers::pack(const Values &words) {
  return isPacked() ? Values{getKeys(words), b.resizeElements(words.back(), 32)}
                    : words;
}

Values Numbers::unpack(const Values &packed) {
  return isPacked() ? join(packed[0], packed[1]) : packed;
}

Values Numbers::split(const Values &matrices, int64_t length) {
  return map(matrices, [&](Value x) {
    return b.split(x, 1, b.getSize(length),
                   b.getIntegerAttr(getElementTypeOrSelf(x), -1));
  });
}

Values Numbers::sortOnChip(const Values &words, int64_t dim, Expr k) {
  Shape shape = b.getShape(words[0]);
  if (std::exchange(shape[dim], k).getRange().hi <= 1)
    return map(words, [&](Value word) { return b.take(word, dim, k); });
  SmallVector<Type> types(words.size(),
                          b.getType(shape, b.getIntegerType(wordBits)));
  Value count = k.asConstant() ? Value() : b.sizes.materialize(k);
  return map(SortWordsOp::create(b, types, words, count, dim).getResults(),
             [&](Value word) { return b.define(word, shape); });
}

Values Numbers::store(const Values &values) {
  return map(values, [&](Value x) {
    return b.define(BoundaryOp::create(b, x), b.getShape(x));
  });
}

Values Numbers::move(const Values &values, Value places, ArrayRef<Expr> shape) {
  return map(values, [&](Value x) {
    return b.scatter(x, b.empty(shape, getElementTypeOrSelf(x)), places,
                     {0, kIndexed}, ScatterMode::Unique);
  });
}
