//===- Folds.cpp - Reductions, dots and scans of tiles --------------------===//

#include "Conversion/FusionToTiles/TileWriter.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::fusion;

void fusion::writeCombiner(Operation *op, const Combiner &combiner,
                           TypeRange types) {
  OpBuilder builder(op->getContext());
  Location loc = op->getLoc();
  auto twice = llvm::to_vector(llvm::concat<Type>(types, types));
  ValueRange arguments =
      builder
          .createBlock(&op->getRegion(0), {}, twice,
                       SmallVector<Location>(twice.size(), loc))
          ->getArguments();
  kir::YieldOp::create(builder, loc,
                       combiner.build(builder, loc,
                                      arguments.take_front(types.size()),
                                      arguments.drop_front(types.size())));
}

/// Returns the types that `fold` combines.
static ArrayRef<Type> getCombined(const Node &fold) {
  return ArrayRef(fold.types).take_front(fold.operands.size());
}

static ArrayAttr getIdentityAttr(const Node &fold) {
  SmallVector<Attribute> identity;
  for (auto [position, type] : llvm::enumerate(getCombined(fold)))
    identity.push_back(fold.combiner.getIdentity(position, type));
  return ArrayAttr::get(fold.loc.getContext(), identity);
}

static SmallVector<Type> getTypes(const Node &fold, Type like) {
  return llvm::map_to_vector(getCombined(fold), [&](Type element) {
    return kir::withElements(like, element);
  });
}

BitSet TileWriter::getCarriedFactors(unsigned id) const {
  const Node &fold = graph[id];
  // In another layout, all of a sum is in registers.
  bool isWhole = fold.running || fold.isSoFar || fold.layout != 0;
  return getDomain(id) & ~(placement.getFoldedFactors(fold) &
                           (isWhole ? ~BitSet{0} : registers));
}

Tiles TileWriter::getIdentity(unsigned id, unsigned depth) {
  const Node &fold = graph[id];
  Type tile = getType(fold.types[0], getCarriedFactors(id), fold.layout);
  ImplicitLocOpBuilder builder = at(depth, fold.loc);
  return llvm::map_to_vector<1>(
      getIdentityAttr(fold).getAsRange<TypedAttr>(), [&](TypedAttr value) {
        return broadcast(arith::ConstantOp::create(builder, value), tile,
                         depth);
      });
}

/// Whether both operands can be made zero past the end of the sum, so that the
/// products need no mask. One that is not might be infinite there.
bool TileWriter::isZeroPadded(const Node &dot) const {
  BitSet over = toSet(dot.over);
  BitSet summed = placement.getFactorsOf(placement.getDecidingDims(over));
  return llvm::all_of(placement.getTerms(dot), [&](Ref operand) {
    const Node &node = graph[operand.node];
    return node.kind != Node::Fold && node.types.size() == 1 &&
           isSubset(over, node.axes) &&
           isSubset(summed, facts[operand.node].factors);
  });
}

/// Returns the node whose two operands `fold` multiplies and sums, if it does.
/// A product that only a sum uses is never made.
const Node *TileWriter::findProduct(const Node &fold) const {
  unsigned input = fold.operands[0].node;
  const Node &product = graph[input];
  bool isFused =
      fold.combiner.kind == CombinerKind::Add && !fold.ordered &&
      fold.stage != FoldStage::Threads && product.is<arith::MulFOp>() &&
      numUses[input] == 1 && product.layout == 0 && !product.kept &&
      graph.getSizes().mayContract() && !graph.getSizes().isBatchInvariant() &&
      getByteWidth(fold.types[0]) >= 4;
  return fold.isDot ? &fold : isFused ? &product : nullptr;
}

Value TileWriter::writeFoldMask(unsigned id, unsigned depth) {
  const Node &fold = graph[id];
  BitSet dims = placement.getDims(toSet(fold.over));
  SmallVector<Expr> bounds;
  if (fold.stage != FoldStage::Threads && !(fold.isDot && isZeroPadded(fold)))
    bounds = overTiles.getBounds(dims);
  bounds.append(place(overTiles, fold.conditions));
  return writeMask(bounds,
                   getType(fold.types[0],
                           getDomain(id) | placement.getFactorsOf(dims),
                           fold.layout),
                   fold.layout, depth, fold.loc);
}

Value TileWriter::writeDot(unsigned id, const Node &product, Value sums,
                           unsigned depth) {
  const Node &fold = graph[id];
  Type element = fold.types[0];
  auto operands =
      llvm::map_to_vector(placement.getTerms(product), [&](Ref ref) {
        BitSet varying =
            facts[ref.node].factors | placement.getFoldedFactors(fold);
        return get(ref, fold.layout, getType(element, varying, fold.layout),
                   depth);
      });
  Value mask = writeFoldMask(id, depth);
  ImplicitLocOpBuilder builder = at(depth, fold.loc);
  return kir::DotOp::create(
      builder, getType(element, getCarriedFactors(id), fold.layout),
      operands[0], operands[1], sums, mask,
      !element.isInteger() && !graph.getSizes().mayContract(),
      placement.usesTensorCores(fold) &&
          getElementTypeOrSelf(operands[0]).isF32());
}

Tiles TileWriter::foldRegisters(unsigned id, ValueRange carried,
                                unsigned depth) {
  const Node &fold = graph[id];
  Value sums = carried.empty() ? Value() : carried[0];
  if (sums && fold.decay) {
    Value decay = get(*fold.decay, fold.layout, sums.getType(), depth);
    ImplicitLocOpBuilder builder = at(depth, fold.loc);
    sums = arith::MulFOp::create(builder, sums, decay);
    carried = sums;
  }
  if (const Node *product = findProduct(fold))
    return {writeDot(id, *product, sums, depth)};
  Type domain = getType(fold.types[0], getDomain(id), 0),
       result = getType(
           fold.types[0],
           getDomain(id) & ~(placement.getFoldedFactors(fold) & registers), 0);
  auto inputs = llvm::map_to_vector<1>(
      fold.operands, [&](Ref ref) { return get(ref, 0, domain, depth); });
  Value mask = writeFoldMask(id, depth);
  if (domain == result && carried.empty() && !mask && !fold.ordered)
    return inputs;
  ImplicitLocOpBuilder builder = at(depth, fold.loc);
  auto op =
      kir::FoldOp::create(builder, getTypes(fold, result), inputs, carried,
                          mask, getIdentityAttr(fold), fold.ordered,
                          fold.stage == FoldStage::Threads && mask);
  writeCombiner(op, fold.combiner, getCombined(fold));
  return op.getResults();
}

Tiles TileWriter::foldThreads(unsigned id, const Tiles &folded,
                              unsigned depth) {
  const Node &fold = graph[id];
  Value cluster;
  for (unsigned factor : getMembers(placement.getFoldedFactors(fold) &
                                    placement.getBoundTo(Binding::Cluster)))
    if (const PlacedFactor &blocks = placement.getFactors()[factor];
        blocks.size != 1)
      cluster = known.at(blocks.digit);
  SmallVector<Type> types =
      getTypes(fold, getType(fold.types[0], facts[id].factors, fold.layout));
  if (!cluster && types[0] == folded[0].getType())
    return folded;
  ImplicitLocOpBuilder builder = at(depth, fold.loc);
  auto op = kir::ReduceOp::create(builder, types, folded, cluster);
  writeCombiner(op, fold.combiner, getCombined(fold));
  return op.getResults();
}

Tiles TileWriter::maxSoFar(unsigned id) {
  unsigned depth = getDepth(id);
  Value now = foldThreads(id, foldRegisters(id, {}, depth), depth)[0];
  if (!(placement.getFoldedFactors(graph[id]) & loops))
    return {now, getIdentity(id, depth)[0]};
  Value &carried = levels[depth].carried.at(id)[0], before = carried;
  ImplicitLocOpBuilder builder = at(depth, graph[id].loc);
  carried = arith::MaximumFOp::create(builder, before, now);
  return {carried, before};
}

Tiles TileWriter::scan(unsigned id) {
  const Node &node = graph[id];
  unsigned depth = getDepth(id);
  BitSet dims = placement.getDims(toSet(node.over));
  Type tile = getType(node.types[0], facts[id].factors, 0);
  auto inputs = llvm::map_to_vector(
      node.operands, [&](Ref ref) { return get(ref, 0, tile, depth); });
  SmallVector<Expr> bounds = overTiles.getBounds(dims);
  bounds.append(place(overTiles, node.conditions));
  Value mask = writeMask(bounds, tile, 0, depth, node.loc);
  Tiles none = relays.contains(id) ? getIdentity(id, depth) : Tiles();
  Tiles &carried = placement.getFoldedFactors(node) & loops
                       ? levels[depth].carried.at(id)
                       : none;
  SmallVector<Type> types = getTypes(node, tile);
  llvm::append_range(types, ValueRange(carried).getTypes());
  ImplicitLocOpBuilder builder = at(depth, node.loc);
  if (node.isSort)
    return kir::SortOp::create(builder, types, inputs, mask,
                               llvm::countr_zero(dims))
        .getResults();
  // A scan over no axis names a dimension that is not there.
  auto op = kir::ScanOp::create(builder, types, inputs, carried, mask,
                                llvm::countr_zero(dims), getIdentityAttr(node),
                                node.ordered);
  writeCombiner(op, node.combiner, node.types);
  carried = op.getTotals();
  if (relays.contains(id)) {
    Value before = broadcast(relay(id, carried[0]), tile, depth);
    return node.combiner.build(builder, node.loc, before, op.getResult(0));
  }
  return op.getResults().take_front(inputs.size());
}
