//===- Warpgroup.cpp - wgmma and setmaxnreg -------------------------------===//
//
// Four warps execute these instructions alike, but none waits for another. Each
// multiplies its own 16 rows of A by all of B.
//
//===----------------------------------------------------------------------===//

#include "Simulator/ISA/Fragments.h"
#include "Simulator/ISA/MatrixDescriptor.h"
#include "Simulator/Machine/AsyncProxy.h"
#include "Simulator/Machine/Launch.h"

using namespace fusion::sim;

/// Faults unless the warp is whole and belongs to a whole warpgroup.
static void requireWarpgroup(const Warp &warp, Mask lanes) {
  requireWholeWarp(warp, lanes);
  if (alignTo(warp.index + 1, kWarpgroupWarps) * kWarpSize >
      warp.launch.blockThreads)
    warp.fault(0, CUDA_ERROR_ILLEGAL_INSTRUCTION,
               "a warpgroup needs 128 threads, but the block has ",
               warp.launch.blockThreads);
}

namespace {

/// A or B.
struct MatrixOperand {
  Factors read(Type type, std::byte *const *pieces) const {
    return {type, MatrixDescriptor::readLines(pieces, isTransposed), isNegated};
  }

  Reg descriptor = {};
  bool isNegated = false, isTransposed = false;
};

struct AsyncMultiply {
  void operator()(Warp &warp, Mask lanes) const;
  std::vector<uint64_t> getPieces(Warp &warp) const;
  void count(Warp &warp) const;

  TileProduct product;
  unsigned columns = 0;
  std::vector<Reg> accumulators;
  /// Empty if A is in shared memory.
  std::vector<Reg> fragment;
  MatrixOperand a, b;
  /// Whether the accumulators' old values count.
  Reg adds = {};
};

} // namespace

/// Returns B's pieces, and then those of the warp's rows of A.
std::vector<uint64_t> AsyncMultiply::getPieces(Warp &warp) const {
  std::vector<uint64_t> pieces;
  pieces.reserve((columns + kTileRows) * kTileDepthBytes / kPieceBytes);
  MatrixDescriptor(warp, b.descriptor, b.isTransposed)
      .addPieces(0, columns, pieces);
  if (fragment.empty())
    MatrixDescriptor(warp, a.descriptor, a.isTransposed)
        .addPieces(warp.index % kWarpgroupWarps * kTileRows, kTileRows, pieces);
  return pieces;
}

void AsyncMultiply::count(Warp &warp) const {
  Counters &counters = warp.launch.counters;
  unsigned tiles = columns / kTileColumns;
  counters.tensorFlops += tiles * product.getFlops();
  const DeviceProfile &device = *warp.launch.options.profile;
  double work = tiles * product.getWork(device.arch);
  counters.wgmmaWork += uint64_t(work);
  // Each warp of a warpgroup has one of the SM's tensor cores.
  warp.timeline.multiplyIn(
      uint32_t(work * kWarpgroupWarps / device.getTensorRate()));
  // The four warps share one read of B.
  unsigned lines = (fragment.empty() ? kTileRows : 0) +
                   (warp.index % kWarpgroupWarps ? 0 : columns);
  counters.sharedWavefronts += lines * kTileDepthBytes / kWavefrontBytes;
}

void AsyncMultiply::operator()(Warp &warp, Mask lanes) const {
  constexpr size_t kPieces = MatrixDescriptor::kGroupPieces;
  requireWarpgroup(warp, lanes);
  warp.noteWarpgroupStep(warp.pc);
  std::vector<uint64_t> pieces = getPieces(warp);
  std::vector<std::byte *> bytes = beginAsyncRead(warp, pieces, std::nullopt);
  count(warp);
  warp.multiplies.issue(accumulators, fragment, std::move(pieces));

  size_t tiles = columns / kTileColumns, size = accumulators.size() / tiles;
  LeftFactors left =
      fragment.empty()
          ? LeftFactors{a.read(product.a, &bytes[tiles * kPieces]),
                        a.read(product.a, &bytes[(tiles + 1) * kPieces])}
          : readLeft(warp, product.a, fragment, a.isNegated);
  for (size_t tile = 0; tile < tiles; ++tile) {
    auto regs = std::span(accumulators).subspan(tile * size, size);
    Accumulators sums =
        warp[adds][0] & 1 ? readAccumulators(warp, regs) : Accumulators();
    product.accumulate(warp.launch.options.profile->arch, left,
                       b.read(product.b, &bytes[tile * kPieces]), sums);
    writeAccumulators(warp, regs, sums);
  }
}

static unsigned takeColumns(Decoder &d, const TileProduct &product) {
  bool isFloat = product.a.isFloat();
  for (unsigned n = 8; n <= 256; n += isFloat || n < 32 ? 8 : 16)
    if (d.take(concat("m64n", n, "k", product.depth)))
      return n;
  d.refuse("needs a shape m64nNk", product.depth,
           ", where N is a multiple of 8 up to 256",
           isFloat ? "" : ", and of 16 above 32");
}

/// Takes a literal that must be `no` or `yes`.
static bool takeSwitch(Decoder &d, int64_t no, int64_t yes) {
  auto value = int64_t(d.literal());
  if (value != no && value != yes)
    d.refuse("needs ", no, " or ", yes, ", found ", value);
  return value == yes;
}

static void decodeAsyncMultiply(Decoder &d) {
  AsyncMultiply multiply;
  TileProduct &product = multiply.product = takeTileProduct(d);
  product.isWarpgroup = true;
  multiply.columns = takeColumns(d, product);
  multiply.accumulators = d.results(kU32, multiply.columns / kTileColumns *
                                              product.accumulator.getBytes());
  if (d.peekOperand().kind == ptx::Operand::List)
    multiply.fragment = d.sources(kU32, 4);
  else
    multiply.a.descriptor = d.source(kU64);
  multiply.b.descriptor = d.source(kU64);
  multiply.adds = d.source(kPred);
  if (product.a.isFloat()) {
    multiply.a.isNegated = takeSwitch(d, 1, -1);
    multiply.b.isNegated = takeSwitch(d, 1, -1);
  }
  if (product.a.bits == 16) {
    multiply.a.isTransposed = multiply.fragment.empty() && takeSwitch(d, 0, 1);
    multiply.b.isTransposed = takeSwitch(d, 0, 1);
  }
  d.emit(InstructionClass::Tensor, std::move(multiply));
  d.builder.markAsyncMultiply();
}

static void requireHopperFeatures(Decoder &d, bool allowsLater) {
  const ptx::Module &module = d.builder.module;
  if (module.archSuffix.empty() || module.arch < 90 ||
      (module.arch > 90 && !allowsLater))
    d.refuse("needs sm_90a, found sm_", module.arch, module.archSuffix);
  d.require("sync");
  d.require("aligned");
}

static void decodeWarpgroupMultiply(Decoder &d) {
  requireHopperFeatures(d, /*allowsLater=*/false);
  std::string_view form = d.require("mma_async fence commit_group wait_group");
  if (form == "mma_async")
    return decodeAsyncMultiply(d);
  bool fences = form == "fence", waits = form == "wait_group";
  d.emit(kSync, [=, keep = waits ? d.literal() : 0](Warp &warp, Mask lanes) {
    requireWarpgroup(warp, lanes);
    if (fences)
      warp.multiplies.fence();
    else if (waits)
      warp.multiplies.wait(keep);
    else
      warp.multiplies.commit();
  });
}

/// Takes registers from the block's pool, waiting if need be, or gives them.
static void setRegisters(Warp &warp, unsigned count, bool raises) {
  if (raises ? count < warp.registers : count > warp.registers)
    warp.fault(0, CUDA_ERROR_ILLEGAL_INSTRUCTION, "setmaxnreg cannot ",
               raises ? "raise " : "lower ", warp.registers, " registers to ",
               count);
  Block &block = warp.block;
  if (count > warp.registers + block.spareRegisters)
    return warp.suspend(kAllLanes, Wait::Registers);
  block.spareRegisters += std::exchange(warp.registers, count) - count;
  warp.noteWarpgroupStep(Kernel::kMaxInstructions + count);
  if (!raises)
    for (Warp &other : block.warps)
      other.retry(Wait::Registers);
}

static void decodeSetRegisters(Decoder &d) {
  requireHopperFeatures(d, /*allowsLater=*/true);
  bool raises = d.require("inc dec") == "inc";
  d.require("u32");
  uint64_t count = d.literal();
  if (count < 24 || count > 256 || count % 8)
    d.refuse("needs a multiple of 8 from 24 to 256, found ", count);
  d.emit(kSync, [=](Warp &warp, Mask lanes) {
    requireWarpgroup(warp, lanes);
    // ptxas ignores it if it cannot tell what the kernel starts with.
    if (warp.registers)
      setRegisters(warp, count, raises);
  });
}

const Opcodes fusion::sim::kWarpgroupOpcodes = {
    {"wgmma", decodeWarpgroupMultiply}, {"setmaxnreg", decodeSetRegisters}};
