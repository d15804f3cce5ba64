//===- JoinInPlace.cpp - Pieces of a result that are written where they go ===//
//
// One kernel for a concatenation or a pad ranges over the whole result. It
// cannot also hold a row of one piece, so it would read a norm's input again,
// and a scan would have to be stored. Such a result is instead made of updates
// of an empty tensor, and each piece's kernel writes its own part.
//
//===----------------------------------------------------------------------===//

#include "Dialect/Fusion/Formation/Formation.h"
#include "Dialect/Fusion/Scheduling/KernelSummary.h"
#include "Dialect/Fusion/Transforms/Simplify.h"
#include "Dialect/Fusion/Transforms/TensorBuilder.h"

using namespace mlir;
using namespace mlir::fusion;

/// Reading so many elements again takes as long as a launch.
static constexpr int64_t kElementsPerLaunch = 1 << 21;
/// A longer row is read again in any case.
static constexpr int64_t kMaxHeld = 1 << 18;
/// How many ops the search for a fold looks at.
static constexpr size_t kMaxSearched = 32;

namespace {
struct Piece {
  /// A tensor, or the scalar that fills it.
  Value value;
  Shape start, shape;
};
} // namespace

/// Appends the pieces of `x`, which lies at `start`.
static void findPieces(Value x, Shape start, SizeAnalysis &sizes,
                       SmallVectorImpl<Piece> &pieces) {
  Shape shape = sizes.getShape(x);
  auto isAmount = [](int64_t amount) { return amount >= 0; };
  if (auto concat = x.getDefiningOp<ConcatOp>(); concat && x.hasOneUse()) {
    for (Value part : concat->getOperands()) {
      findPieces(part, start, sizes, pieces);
      Expr &along = start[concat.getDim()];
      along = along + sizes.getShape(part)[concat.getDim()];
    }
  } else if (auto pad = x.getDefiningOp<PadOp>();
             pad && x.hasOneUse() &&
             llvm::all_of(pad.getStaticLow(), isAmount) &&
             llvm::all_of(pad.getStaticHigh(), isAmount)) {
    // Each axis in turn has its two ends filled, and then cut off.
    Shape inside = sizes.getShape(pad.getSource());
    for (auto [axis, low, high] :
         llvm::enumerate(pad.getStaticLow(), pad.getStaticHigh())) {
      Piece end{pad.getValue(), start, shape};
      for (int64_t amount : {low, high}) {
        end.shape[axis] = sizes.getContext().getConstant(amount);
        if (amount > 0)
          pieces.push_back(end);
        end.start[axis] = end.start[axis] + low + inside[axis];
      }
      start[axis] = start[axis] + low;
      shape[axis] = inside[axis];
    }
    findPieces(pad.getSource(), start, sizes, pieces);
  } else {
    pieces.push_back({x, start, shape});
  }
}

/// Whether `piece` is computed from a scan, or from a reduction that a cluster
/// could hold, along an axis in which it is less than the `whole`.
static bool needsOwnAxes(const Piece &piece, ArrayRef<Expr> whole) {
  BitSet cut = 0;
  for (auto [axis, size] : llvm::enumerate(piece.shape))
    cut |= size != whole[axis] ? bit(axis) : 0;
  auto repeatsAlongCut = [&](BroadcastOp broadcast) {
    BitSet added = bit(whole.size()) - 1;
    for (auto [size, axis] :
         llvm::zip(getStaticShape(broadcast.getSource()), broadcast.getDims()))
      added &= size != 1 ? ~bit(axis) : ~BitSet{0};
    auto sizes = llvm::map_to_vector(
        getMembers(added), [&](unsigned axis) { return piece.shape[axis]; });
    return added & cut &&
           estimate(whole[0].getContext().getProduct(sizes)) <= kMaxHeld;
  };
  // The flag says that such a broadcast lies on the way.
  SetVector<std::pair<Value, unsigned>> found;
  found.insert({piece.value, false});
  for (size_t next = 0; next < std::min(found.size(), kMaxSearched); ++next) {
    auto [value, isRepeated] = found[next];
    Operation *op = value.getDefiningOp();
    auto scan = dyn_cast_if_present<ScanOp>(op);
    if (isRepeated ? isa_and_present<ReduceOp>(op)
                   : scan && cut & bit(scan.getDim()))
      return true;
    auto broadcast = dyn_cast_if_present<BroadcastOp>(op);
    isRepeated = isRepeated || (broadcast && repeatsAlongCut(broadcast));
    if (op && (op->hasTrait<OpTrait::Elementwise>() ||
               (isRepeated && isa<BroadcastOp, ReshapeOp>(op))))
      for (Value operand : op->getOperands())
        found.insert({operand, isRepeated});
  }
  return false;
}

static void joinInPlace(Value result, SizeAnalysis &sizes) {
  auto narrow = result.getDefiningOp<arith::TruncFOp>();
  Value joined = narrow && !narrow.getRoundingmode() ? narrow.getIn() : result;
  if (!isa_and_present<ConcatOp, PadOp>(joined.getDefiningOp()))
    return;
  ExprContext &context = sizes.getContext();
  Shape whole = sizes.getShape(result);
  SmallVector<Piece, 0> pieces;
  findPieces(joined, Shape(whole.size(), context.getConstant(0)), sizes,
             pieces);
  int64_t saved = 0;
  for (const Piece &piece : pieces)
    if (needsOwnAxes(piece, whole))
      saved += estimate(context.getProduct(piece.shape));
  if (saved <= kElementsPerLaunch * (std::ssize(pieces) - 1) ||
      pieces.size() == 1)
    return;

  TensorBuilder b(result.getDefiningOp(), sizes);
  Type element = getElementTypeOrSelf(result);
  Value filled = b.empty(whole, element);
  filled.getDefiningOp()->setAttr(kInPlaceAttr, b.getUnitAttr());
  for (const Piece &piece : pieces) {
    Value part = isa<TensorType>(piece.value.getType())
                     ? b.adopt(piece.value)
                     : b.broadcast(piece.value, piece.shape, {});
    auto offsets = llvm::map_to_vector(piece.start, [](Expr offset) {
      return offset.asConstant().value_or(ShapedType::kDynamic);
    });
    part = b.convert<arith::TruncFOp>(part, element);
    filled = b.define(UpdateSliceOp::create(b, filled.getType(), part, filled,
                                            b.getDynamic(piece.start), offsets,
                                            DenseI64ArrayAttr()),
                      whole);
  }
  b.replace(result, filled);
}

void fusion::joinResultsInPlace(func::FuncOp entry, SizeAnalysis &sizes) {
  Operation *end = entry.front().getTerminator();
  for (unsigned number = 0; number < end->getNumOperands(); ++number)
    if (Value result = end->getOperand(number); result.hasOneUse())
      joinInPlace(result, sizes);
}
