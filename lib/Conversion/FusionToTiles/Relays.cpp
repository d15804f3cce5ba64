//===- Relays.cpp - Scans whose blocks pass their totals on ---------------===//
//
// A block writes its tile's total, and waits for what comes before it. Tiles
// are numbered in a radix, with a level for each digit. In a radix of 10, tile
// 327 adds up
//
//   level 0   the totals of the tiles 320 to 326
//   level 1   those of the tens 300 and 310, which tiles 309 and 319 wrote
//   level 2   those of the hundreds 0, 100 and 200
//
// So no wait runs through more blocks than there are levels, and the order of
// the sums does not depend on timing. Each half of a total has a word of its
// own, whose other half says that it has been written.
//
//===----------------------------------------------------------------------===//

#include "Conversion/FusionToTiles/TileWriter.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::fusion;

/// The tickets have a sector to themselves.
static constexpr int64_t kTicketWords = 4;

static int64_t countWords(Type tile) {
  return llvm::divideCeilSigned(getByteWidth(getElementTypeOrSelf(tile)), 4);
}

/// Returns how many totals a line has at the level whose units are `span`
/// tiles.
static Expr countUnits(const Relay &relay, int64_t span) {
  return relay.tiles.floorDiv(span) + 1;
}

Value TileWriter::startRelays() {
  Value ticket;
  for (unsigned id : graph.getFolds()) {
    const Node &scan = graph[id];
    std::optional<Relay> relay = placement.getRelay(scan);
    if (!relay)
      continue;
    Expr units = context.getConstant(0);
    for (int64_t span : relay->spans)
      units = units + countUnits(*relay, span);
    Expr lines = graph.getExtent(scan.axes & ~toSet(scan.over));
    relays[id] = launch.pass(
        {.kind = Request::Zeros,
         .count = units * lines * countWords(scan.types[0]) + kTicketWords});
    if (ImplicitLocOpBuilder builder = at(0, scan.loc); !ticket)
      ticket = kir::TakeTicketOp::create(builder, relays[id]);
  }
  return ticket;
}

static Value getConstant(ImplicitLocOpBuilder &builder, Type tile,
                         int64_t number) {
  TypedAttr value = builder.getIntegerAttr(getElementTypeOrSelf(tile), number);
  if (auto shaped = dyn_cast<ShapedType>(tile))
    value = SplatElementsAttr::get(shaped, Attribute(value));
  return arith::ConstantOp::create(builder, value);
}

static Type getIntegers(Type tile, unsigned bits) {
  return kir::withElements(tile, IntegerType::get(tile.getContext(), bits));
}

static unsigned getBits(Type tile) {
  return getElementTypeOrSelf(tile).getIntOrFloatBitWidth();
}

static Tiles toWords(ImplicitLocOpBuilder &builder, Value total) {
  Type tile = total.getType(), wide = getIntegers(tile, 64);
  Value bits = builder.createOrFold<arith::BitcastOp>(
      getIntegers(tile, getBits(tile)), total);
  Tiles words = {bits};
  if (getBits(tile) < 64)
    words[0] = arith::ExtUIOp::create(builder, wide, bits);
  else
    words.push_back(
        arith::ShRUIOp::create(builder, bits, getConstant(builder, wide, 32)));
  for (Value &word : words)
    word = arith::OrIOp::create(
        builder, word, getConstant(builder, wide, -(int64_t{1} << 32)));
  return words;
}

static Value fromWords(ImplicitLocOpBuilder &builder, const Tiles &words,
                       Type tile) {
  Type wide = words[0].getType();
  Value bits;
  if (words.size() == 1) {
    bits = arith::TruncIOp::create(builder, getIntegers(tile, getBits(tile)),
                                   words[0]);
  } else {
    Value low = arith::AndIOp::create(builder, words[0],
                                      getConstant(builder, wide, UINT32_MAX)),
          high = arith::ShLIOp::create(builder, words[1],
                                       getConstant(builder, wide, 32));
    bits = arith::OrIOp::create(builder, high, low);
  }
  return builder.createOrFold<arith::BitcastOp>(tile, bits);
}

Value TileWriter::relay(unsigned id, Value total) {
  const Node &scan = graph[id];
  Location loc = scan.loc;
  Relay relay = placement.getRelay(scan).value();
  BitSet free = placement.getDims(scan.axes & ~toSet(scan.over)),
         along = placement.getDims(toSet(scan.over));
  auto dim = static_cast<unsigned>(llvm::countr_zero(along));
  Expr line = place(overTiles, placement.flatten(free)),
       lines = graph.getExtent(placement.getAxes(free));
  int64_t numWords = countWords(scan.types[0]);

  // Each thread along the scan fetches one total of each of its lines.
  Type own = total.getType(),
       fetched = getType(scan.types[0],
                         facts[id].factors &
                             ~(placement.getFoldedFactors(scan) & registers),
                         0);
  ImplicitLocOpBuilder builder = at(0, loc);
  Expr member = context.getCounter(kOtherTag + ++numStamps,
                                   context.getConstant(relay.radix));
  known[member] =
      kir::PositionOp::create(builder, kir::getPositionType(fetched, dim));
  Value identity = getIdentity(id, 0)[0], before;

  Expr start = context.getConstant(0);
  for (int64_t span : relay.spans) {
    Expr units = countUnits(relay, span), unit = relay.tile.floorDiv(span),
         digit = unit.mod(relay.radix);
    // Neighbouring lanes take neighbouring words.
    auto writeOffsets = [&](Expr which, int64_t word, Type tile) {
      Expr slot = schedule.layouts[0].back().dim == dim ? line * units + which
                                                        : which * lines + line;
      return writeIndex((start + slot) * numWords + word + kTicketWords, tile,
                        0, 0, loc);
    };
    auto writeMaskOf = [&](Expr condition, Type tile) {
      SmallVector<Expr> conditions = overTiles.getBounds(free);
      conditions.push_back(condition);
      return writeMask(conditions, tile, 0, 0, loc);
    };
    Value isLast = writeMaskOf(relay.tile.mod(span) - (span - 1), own),
          isEarlier = writeMaskOf(digit - member - 1, fetched);
    for (auto [number, word] : llvm::enumerate(toWords(builder, total)))
      kir::TileStoreOp::create(
          builder, word, relays.at(id),
          writeOffsets(unit, static_cast<int64_t>(number), own), isLast)
          .setMode(kir::StoreMode::Atomic);
    Tiles words;
    for (int64_t word = 0; word < numWords; ++word)
      words.push_back(kir::TileAwaitOp::create(
          builder, getIntegers(fetched, 64), relays.at(id),
          writeOffsets(unit - digit + member, word, fetched), isEarlier));
    Value earlier = fromWords(builder, words, fetched);
    earlier = arith::SelectOp::create(builder, isEarlier, earlier,
                                      broadcast(identity, fetched, 0));
    auto sum = kir::ReduceOp::create(builder, own, earlier, Value());
    writeCombiner(sum, scan.combiner, scan.types);
    auto prepend = [&](Value later) {
      return scan.combiner.build(builder, loc, sum.getResult(0), later)[0];
    };
    total = prepend(total);
    before = before ? prepend(before) : sum.getResult(0);
    start = start + units * lines;
  }
  return before;
}
