//===- Checks.cpp - What raises the fault flag ----------------------------===//

#include "Conversion/FusionToTiles/TileWriter.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::fusion;

void TileWriter::raiseFlag(const Node &node, Value condition, Value mask) {
  Value buffer = launch.pass({Request::FaultFlag});
  ImplicitLocOpBuilder builder = at(getDepth(), node.loc);
  kir::FlagOp::create(
      builder, condition,
      launch.pass({Request::FaultCode, {}, node.loc, node.message}), buffer,
      mask);
}

void TileWriter::flag(unsigned id) {
  const Node &node = graph[id];
  SmallVector<Expr> bounds =
      overTiles.getBounds(placement.getDecidingDims(node.axes));
  bounds.append(place(overTiles, node.conditions));
  Type tile = getType(graph.getType(node.operands[0]), facts[id].factors, 0);
  Value condition = get(node.operands[0], 0, tile, getDepth());
  raiseFlag(node, condition, writeMask(bounds, tile, 0, getDepth(), node.loc));
}

/// A search cannot notice offsets that are out of order, so the threads of the
/// grid look at one each.
void TileWriter::checkOffsets(const Node &search) {
  Location loc = search.loc;
  SizeAnalysis &sizes = graph.getSizes();
  Expr count = sizes.getShape(search.source)[0],
       stride = sizes.getStrides(search.source)[0],
       blocks =
           max(min(placement.getNumBlocks(), context.getConstant(INT32_MAX)),
               context.getConstant(1)),
       block = context.getConstant(0);
  if (blocks != 1) {
    block = context.getCounter(kOtherTag + ++numStamps, blocks);
    Value extent = getSize(blocks);
    ImplicitLocOpBuilder builder = at(0, loc);
    known[block] =
        kir::BlockOp::create(builder, extent.getType(), extent, Value())
            .getResult(0);
  }
  int64_t threads = schedule.getNumThreads();
  Expr turn = context.getCounter(kOtherTag + ++numStamps,
                                 count.ceilDiv(blocks * threads));
  auto [tile, inTile] = makeFlatTile(getElementTypeOrSelf(search.source), 1, 1);
  Expr position = (turn * blocks + block) * threads + inTile;

  // Most blocks have none to look at.
  Value hasSome = writeMask(count - block * threads - 1,
                            IntegerType::get(loc.getContext(), 1), 0, 0, loc);
  if (ImplicitLocOpBuilder builder = at(0, loc); hasSome)
    levels.emplace_back().block =
        scf::IfOp::create(builder, TypeRange(), hasSome, true, false)
            .thenBlock();
  Level level;
  writeLoop(turn, loc, level, [&, tile = tile] {
    unsigned depth = getDepth();
    ImplicitLocOpBuilder builder = at(depth, loc);
    // The load that is masked off gives 0, which is the first one's floor.
    auto load = [&](Expr index) -> Value {
      Value offsets = writeIndex(index * stride, tile, 0, depth, loc),
            mask =
                writeMask({index, count - position - 1}, tile, 0, depth, loc);
      return kir::TileLoadOp::create(
          builder, tile, launch.getParameter(search.source), offsets, mask,
          sizes.getAlignment(search.source));
    };
    Value offset = load(position), before = load(position - 1);
    Value rows = writeIndex(search.rows, tile, 0, depth, loc);
    Value falls = arith::CmpIOp::create(builder, arith::CmpIPredicate::slt,
                                        offset, before);
    Value isPast = arith::CmpIOp::create(
        builder, arith::CmpIPredicate::sgt,
        arith::IndexCastOp::create(builder, rows.getType(), offset), rows);
    raiseFlag(search, arith::OrIOp::create(builder, falls, isPast), {});
  });
  if (ImplicitLocOpBuilder builder = at(getDepth(), loc); hasSome) {
    scf::YieldOp::create(builder);
    levels.pop_back();
  }
}
