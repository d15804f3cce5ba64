//===- Warpgroups.cpp - Dots within four warps ----------------------------===//
//
// `wgmma` is told only where its operands start. So their offsets must have the
// one form that it knows: rows as wide as the swizzle, one after another.
//
//===----------------------------------------------------------------------===//

#include "Dialect/KernelIR/Distribute/Distributor.h"
#include "Support/TensorCores.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::fusion;
using namespace mlir::fusion::kir;

/// The rows of one instruction, and its bytes along the sum.
static constexpr int64_t kRows = 64, kStepBytes = 32;

std::optional<Distributor::Panels> Distributor::findPanels(Operand operand,
                                                           int64_t size) {
  int64_t swizzle =
      operand.load.getBuffer().getDefiningOp<AllocOp>().getSwizzle();
  int64_t width = swizzle / operand.bytes, period = 8 * width,
          perStep = kStepBytes / operand.bytes;
  bool isTransposed =
      findMatrices(operand, 8).value_or(Matrices{}).isTransposed;
  int64_t perPanel = isTransposed ? width : size;
  if (swizzle < kStepBytes || size % perPanel != 0)
    return std::nullopt;
  auto count = [&](Tag tag, int64_t extent) {
    return context.getCounter(tag, context.getConstant(extent));
  };
  Expr across = count(kAcrossTag, perPanel), along = count(kAlongTag, perStep),
       inPanel = isTransposed ? along * width + across : across * width + along;
  auto getStart = [&](int64_t panel, int64_t step) {
    return getOffset(operand, size, across + panel * perPanel,
                     along + step * perStep) -
           inPanel;
  };
  Expr first = getStart(0, 0);
  int64_t stride =
      size > perPanel ? (getStart(1, 0) - first).getConstant() : period;
  Panels found{at(first - first.getConstant(), {}), {}, {}};
  found.start = found.start - found.start.getConstant();
  if (first.contains(across) || first.contains(along) || stride <= 0 ||
      stride % period != 0 || found.start.getKnownDivisor() % period != 0)
    return std::nullopt;
  if (isTransposed)
    found.panel = Builder(operand.load).getI64IntegerAttr(stride);

  // A thread has two registers for every 8 columns, or for every 64 rows.
  SmallVector<Point> points =
      getPoints(getPositionType(operand.load.getType(), operand.dim));
  bool hasRows = getLayout(operand.load.getType()).back().dim != operand.dim;
  for (size_t slot = 0; slot < (hasRows ? points.size() : 1); slot += 2) {
    for (int64_t step = 0; step < operand.depth / perStep; ++step) {
      Expr start = getStart(0, step);
      std::optional<int64_t> distance =
          (at(start, points[slot]) - found.start).asConstant();
      if (!distance || *distance % perStep != 0 ||
          llvm::mod(*distance, period) >= (isTransposed ? 1 : width))
        return std::nullopt;
      for (int64_t panel = 1; panel < size / perPanel; ++panel)
        if (getStart(panel, step) != start + panel * stride)
          return std::nullopt;
      found.steps.push_back(*distance);
    }
  }
  return found;
}

bool Distributor::multiplyPanels(DotOp op, Operand rows, Operand columns) {
  int64_t width = Accumulator{rows.dim, columns.dim}.getWarpgroupColumns(
      getLayout(op.getType()));
  if (!target.hasWarpgroups || !width)
    return false;
  std::optional<Panels> left = rows.held ? Panels() : findPanels(rows, kRows),
                        right = findPanels(columns, width);
  if (!left || !right)
    return false;
  SmallVector<Point> points;
  SmallVector<Value> words =
      rows.held ? getHeldWords(rows) : SmallVector<Value>();
  size_t parts = (left->steps.size() + words.size() / 4) / right->steps.size();
  for (size_t part = 0; part < parts; ++part)
    for (int64_t slot = 0; slot < width / 2; ++slot) {
      Point &point = points.emplace_back(getRank(op.getType()), 0);
      point[rows.dim] = static_cast<int64_t>(2 * part) + slot / 2 % 2;
      point[columns.dim] = slot / 4 * 2 + slot % 2;
    }
  Type term = getElementTypeOrSelf(op.getLhs());
  bool isFresh = !op.getInit() || isPromoted(term);
  SmallVector<Value> sums = getFirstSums(op, points);
  Value lhs = rows.held ? Value() : indices.get(left->start, /*isWide=*/false),
        rhs = indices.get(right->start, /*isWide=*/false);
  OpBuilder builder = indices.atEnd();
  auto product = WarpgroupMmaOp::create(
      builder, op.getLoc(), ValueRange(sums).getTypes(), term,
      rows.held ? Value() : get(rows.load.getBuffer(), {}), lhs, left->steps,
      left->panel, words, get(columns.load.getBuffer(), {}), rhs, right->steps,
      right->panel, sums, isFresh, op.getOverlapped() && !isFresh);
  setSums(op, points, product.getResults());
  if (product.getOverlapped() && (rows.held || !op.mayOverlap()))
    inFlight[op] = product;
  return true;
}

/// The terms go through the wait too, or their registers might be reused.
void Distributor::awaitOperands(Operation &user) {
  SmallVector<Value> needed(user.getOperands());
  if (isa<ReleaseOp>(user))
    llvm::append_range(needed, inFlight.keys());
  for (Value operand : needed) {
    WarpgroupMmaOp product = inFlight.lookup(operand);
    if (!inFlight.erase(operand))
      continue;
    SmallVector<Value> held(product.getResults());
    llvm::append_range(held, product.getFragments());
    OpBuilder builder = indices.atEnd();
    auto wait = WarpgroupWaitOp::create(builder, product.getLoc(),
                                        ValueRange(held).getTypes(), held);
    for (Value &sum : fragments[operand].values)
      sum = wait.getResult(cast<OpResult>(sum).getResultNumber());
  }
}

/// `ptxas` serializes every `wgmma` if a path that skips the loop joins it
/// before the wait, so both go under the loop's condition.
SmallVector<Value> Distributor::finishOverlapped(scf::ForOp loop) {
  SmallVector<Value> results(loop.getResults());
  auto running = llvm::filter_to_vector(
      llvm::seq<size_t>(results.size()), [&](size_t number) {
        auto product =
            loop.getYieldedValues()[number].getDefiningOp<WarpgroupMmaOp>();
        return product && product.getOverlapped();
      });
  if (running.empty())
    return results;
  ImplicitLocOpBuilder builder(loop.getLoc(), indices.atEnd());
  auto guard = scf::IfOp::create(
      builder, loop.getResultTypes(),
      arith::CmpIOp::create(builder, arith::CmpIPredicate::slt,
                            loop.getLowerBound(), loop.getUpperBound()),
      /*withElseRegion=*/true);
  builder.setInsertionPointToStart(guard.elseBlock());
  scf::YieldOp::create(builder, loop.getInitArgs());
  loop->moveBefore(guard.thenBlock(), guard.thenBlock()->end());
  builder.setInsertionPointAfter(loop);
  auto sums = llvm::map_to_vector(
      running, [&](size_t number) { return results[number]; });
  auto wait =
      WarpgroupWaitOp::create(builder, ValueRange(sums).getTypes(), sums);
  for (auto [number, sum] : llvm::zip(running, wait.getResults()))
    results[number] = sum;
  scf::YieldOp::create(builder, results);
  return guard.getResults();
}
