//===- TileOps.td - What one block does -----------------------------------===//

#ifndef KERNEL_IR_TILE_OPS
#define KERNEL_IR_TILE_OPS

include "fusion/Dialect/KernelIR/IR/KernelIRBase.td"
include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/TensorEncoding.td"

def KernelIR_LayoutAttr : AttrDef<KernelIR_Dialect, "Layout",
    [DeclareAttrInterfaceMethods<VerifiableTensorEncoding>]> {
  let mnemonic = "layout";
  let summary = "Which thread holds each element of a tile, and in which register";
  let description = [{
    A position along a dimension is a mixed-radix number, whose digits are that
    dimension's factors, the most significant first. The `warps` and then the
    `lanes` factors make up the thread's number in the same way. Threads that differ
    only in a factor of `_` are replicas, and hold the same elements.

    1. The factors are warps, lanes and registers, of sizes from 2 to 1024. Only
       threads can be replicas.
    2. The lanes multiply to 32, the warps to at most 32, and the registers to at
       most 16384.
    3. The factors of a dimension multiply to the tensor's size along it. A tile of
       one element is a scalar.

    ```mlir
    #row = #kernel_ir.layout<[warps(_, 4), lanes(d1, 32), regs(d1, 8)]>
    ```
  }];
  let parameters = (ins ArrayRefParameter<"::mlir::fusion::Factor">:$factors);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
}

class KernelIR_TileOf<Type element> : AnyTypeOf<[element,
    ConfinedType<RankedTensorOf<[element]>,
                 [CPred<"!::mlir::fusion::kir::getLayout($_self).empty()">],
                 "tile of " # element.summary>]>;
def KernelIR_TileElement : ConfinedType<KernelIR_Scalar,
    [CPred<"$_self.isIndex() || ::llvm::is_contained({1U, 8U, 16U, 32U, 64U}, "
           "$_self.getIntOrFloatBitWidth())">],
    "index, or number of 1, 8, 16, 32 or 64 bits">;
def KernelIR_Tile : KernelIR_TileOf<KernelIR_TileElement>;
def KernelIR_Indices : KernelIR_TileOf<Index>;
def KernelIR_Mask : KernelIR_TileOf<I1>;
def KernelIR_Stages : ConfinedAttr<I32Attr, [IntMinValue<1>, IntMaxValue<16>]>;

/// `other` is a tile like `tile`, but of what `element` builds.
class KernelIR_Like<string tile, string other, string element>
    : OptionalTypesMatchWith<other # " is laid out as " # tile # " is", tile, other,
          "::mlir::fusion::kir::withElements($_self, "
          "::mlir::Builder($_self.getContext())." # element # ")">;

class KernelIR_TileOp<string mnemonic, list<Trait> traits = []>
    : KernelIR_Op<"tile." # mnemonic, traits>;

//===----------------------------------------------------------------------===//
// Indices
//===----------------------------------------------------------------------===//

def KernelIR_BlockOp : KernelIR_TileOp<"block",
    [Pure, AttrSizedOperandSegments,
     RangedTypesMatchWith<"there is a digit for each extent", "extents",
                          "digits", "$_self">]> {
  let summary = "The digits of the block's number";
  let description = [{
    Later digits vary faster. The extents are sizes, and multiply to the grid's.
    A `ticket` from `kernel_ir.take_ticket` takes the place of the number.
  }];
  let arguments = (ins Variadic<Index>:$extents, Optional<I32>:$ticket);
  let results = (outs Variadic<Index>:$digits);
  let assemblyFormat = "$extents (`ticket` $ticket^)? attr-dict `:` type($extents)";
}

def KernelIR_PositionOp : KernelIR_TileOp<"position", [Pure]> {
  let summary = "Each element's position along a dimension";
  let description = "1. The result is longer than 1 along one dimension.";
  let results = (outs KernelIR_Indices:$result);
  let assemblyFormat = "attr-dict `:` type($result)";
  let extraClassDeclaration = "unsigned getDim();";
  let hasVerifier = 1;
}

class KernelIR_ExpressionOp<string mnemonic, Type result>
    : KernelIR_TileOp<mnemonic, [Pure]> {
  let arguments = (ins Variadic<KernelIR_Indices>:$inputs, AffineMapAttr:$map);
  let results = (outs result:$result);
  let assemblyFormat = [{
    custom<Expressions>($inputs, $map) attr-dict
    `:` functional-type($inputs, $result)
  }];
  let hasVerifier = 1;
}

def KernelIR_IndexOp : KernelIR_ExpressionOp<"index", KernelIR_Indices> {
  let summary = "The value of an index expression";
  let description = [{
    Distribution reads the expression, and finds from it which of a thread's
    elements lie side by side.

    1. Each input can be broadcast to the result.
    2. Symbols are scalars, and a constant divisor is positive.

    Distribution also needs each symbol to be a size. Inputs that cannot be named
    inside the expression, such as two results of one op, follow it:
    `map affine_map<(d0, d1) -> (d0 + d1)>(%0#0, %0#1)`.
  }];
}

def KernelIR_WithinOp : KernelIR_ExpressionOp<"within", KernelIR_Mask> {
  let summary = "Whether none of some index expressions is negative";
  let description = [{
    Every mask of a `tile` op is one of these. The rules of `kernel_ir.tile.index`
    hold.
  }];
}

def KernelIR_TurnsOp : KernelIR_TileOp<"turns", [Pure]> {
  let summary = "How many turns of a loop cover some counts";
  let description = [{
    Each turn covers `step` positions, and there are no more than `most`, a size. A
    thread looks only at the counts that it holds, so threads may leave the loop
    apart, and then must not wait for one another in it.
  }];
  let arguments = (ins Variadic<KernelIR_Indices>:$counts,
                       ConfinedAttr<I64Attr, [IntPositive]>:$step, Index:$most);
  let results = (outs Index:$result);
  let assemblyFormat = "$counts `step` $step `of` $most attr-dict `:` type($counts)";
}

def KernelIR_IdleUnlessOp : KernelIR_TileOp<"idle_unless"> {
  let summary = "Says that a turn may be skipped if a mask holds nowhere in it";
  let description = "1. It stands in a loop, and the mask is a `kernel_ir.tile.within`.";
  let arguments = (ins KernelIR_Mask:$mask);
  let assemblyFormat = "$mask attr-dict `:` type($mask)";
  let hasVerifier = 1;
}

def KernelIR_SearchOp : KernelIR_TileOp<"search", [AllTypesMatch<["keys", "result"]>]> {
  let summary = "Counts the elements of a sorted buffer that are at most each key";
  let arguments = (ins Arg<MemRefOf<[I32, I64]>, "", [MemRead]>:$buffer,
                       KernelIR_Indices:$keys, Index:$length, Index:$stride);
  let results = (outs KernelIR_Indices:$result);
  let assemblyFormat = [{
    $buffer `for` $keys `length` $length `stride` $stride attr-dict
    `:` type($buffer) `,` type($keys)
  }];
}

//===----------------------------------------------------------------------===//
// Layouts
//===----------------------------------------------------------------------===//

def KernelIR_BroadcastOp : KernelIR_TileOp<"broadcast",
    [Pure, SameOperandsAndResultElementType]> {
  let summary = "Repeats a tile, and moves nothing";
  let description = [{
    1. The result's layout is the source's, except that replicas may take a
       dimension, and that a dimension with no registers may gain some.
  }];
  let arguments = (ins KernelIR_Tile:$source);
  let results = (outs KernelIR_Tile:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `to` type($result)";
  let hasVerifier = 1;
}

def KernelIR_ConvertOp : KernelIR_TileOp<"convert",
    [Pure]> {
  let summary = "Gives a tile another layout";
  let description = [{
    If it has to pass through shared memory, the dimensions lie there in `order`,
    the outermost first. With `shift`, the result's element at position p along the
    last of them is the source's at (p + shift) mod its size.

    1. The source and the result differ only in layout.
    2. `order` names each dimension that is longer than 1, once.
    3. The shift can be broadcast to the source or the result, and is the same all
       along the dimension that it shifts.
  }];
  let arguments = (ins KernelIR_Tile:$source, DenseI64ArrayAttr:$order,
                       Optional<KernelIR_Indices>:$shift);
  let results = (outs KernelIR_Tile:$result);
  let assemblyFormat = [{
    $source `order` $order (`shift` $shift^ `:` type($shift))? attr-dict
    `from` type($source) `to` type($result)
  }];
  let extraClassDeclaration = [{
    /// Whether every element stays in its thread.
    bool isRenaming();
    /// Whether it only takes sums to tensor cores as their next rows, which they
    /// can read from the registers where they are.
    bool passesSumsOn();
  }];
  let hasVerifier = 1;
}

def KernelIR_RepackOp : KernelIR_TileOp<"repack", [Pure, SameOperandsAndResultType]> {
  let summary = "Returns a tile of 16-bit floats as a new value, held in pairs";
  let description = "See `kernel_ir.keep_packed`.";
  let arguments = (ins KernelIR_TileOf<AnyTypeOf<[F16, BF16]>>:$source);
  let results = (outs KernelIR_TileOf<AnyTypeOf<[F16, BF16]>>:$result);
  let assemblyFormat = "$source attr-dict `:` type($source)";
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

def KernelIR_TileLoadOp : KernelIR_TileOp<"load",
    [KernelIR_Like<"result", "offsets", "getIndexType()">,
     KernelIR_Like<"result", "mask", "getI1Type()">]> {
  let summary = "Reads a tile from global or shared memory";
  let description = [{
    The result is zero where the mask is false. The buffer is aligned to `align`
    bytes.

    | Word | Meaning |
    |---|---|
    | `ahead` | `kernel-ir-pipeline-loads` is to start it a turn early. The turn before must not write what it reads |
    | `stages` | `kernel-ir-stage-copies` is to copy it to a ring of so many tiles in shared memory. No turn may write what a later one reads |
    | `streaming` | As in `kernel_ir.load` |
    | `interleaved` | It shares vectors with the loads, so marked, that stand next to it |
    | `realigned` | Lanes read aligned vectors and pass one another the difference. The offsets and the mask must also hold up to a vector outside the tile. It has no effect unless the offsets are consecutive |

    1. The result's elements are as wide as the buffer's.
    2. A realigned load's layout ends in lanes and then 8 or 16 bytes of registers,
       along one dimension.
  }];
  let arguments = (ins Arg<AnyMemRef, "", [MemRead]>:$buffer,
      KernelIR_Indices:$offsets, Optional<KernelIR_Mask>:$mask,
      DefaultValuedAttr<ConfinedAttr<I64Attr, [IntPowerOf2]>, "16">:$alignment,
      UnitAttr:$ahead, UnitAttr:$streaming, UnitAttr:$interleaved,
      UnitAttr:$realigned, DefaultValuedAttr<KernelIR_Stages, "1">:$stages);
  let results = (outs KernelIR_Tile:$result);
  let builders = [OpBuilder<(ins "Type":$type, "Value":$buffer, "Value":$offsets), [{
    build($_builder, $_state, type, buffer, offsets, /*mask=*/Value());
  }]>];
  let assemblyFormat = [{
    $buffer `[` $offsets `]` (`if` $mask^)? (`align` $alignment^)?
    (`ahead` $ahead^)? (`stages` $stages^)? (`streaming` $streaming^)?
    (`interleaved` $interleaved^)? (`realigned` $realigned^)? attr-dict
    `:` type($buffer) `,` type($result)
  }];
  let hasVerifier = 1;
}

def KernelIR_TileAwaitOp : KernelIR_TileOp<"await",
    [KernelIR_Like<"result", "offsets", "getIndexType()">,
     KernelIR_Like<"result", "mask", "getI1Type()">]> {
  let summary = "Reads a tile of words from global memory, once none is zero";
  let description = [{
    Other blocks write them by atomic stores, and must have started already. The
    result is zero where the mask is false.

    1. The buffer is in global memory.
  }];
  let arguments = (ins Arg<MemRefOf<[I64]>, "", [MemRead, MemWrite]>:$buffer,
      KernelIR_Indices:$offsets, Optional<KernelIR_Mask>:$mask);
  let results = (outs KernelIR_TileOf<I64>:$result);
  let assemblyFormat = [{
    $buffer `[` $offsets `]` (`if` $mask^)? attr-dict
    `:` type($buffer) `,` type($result)
  }];
  let hasVerifier = 1;
}

def KernelIR_TileCopyOp : KernelIR_TileOp<"copy",
    [AllTypesMatch<["offsets", "target_offsets"]>,
     KernelIR_Like<"offsets", "mask", "getI1Type()">]> {
  let summary = "Starts to copy a tile from global to shared memory";
  let description = [{
    It is a `kernel_ir.tile.load` and a store, by `kernel_ir.copy` wherever the
    vectors allow.

    1. It copies from a parameter to a `kernel_ir.alloc` of elements as wide.
    2. No thread is a replica.
  }];
  let arguments = (ins Arg<AnyMemRef, "", [MemRead]>:$buffer, KernelIR_Indices:$offsets,
      Arg<AnyMemRef, "", [MemWrite]>:$target, KernelIR_Indices:$target_offsets,
      Optional<KernelIR_Mask>:$mask,
      DefaultValuedAttr<ConfinedAttr<I64Attr, [IntPowerOf2]>, "16">:$alignment);
  let assemblyFormat = [{
    $buffer `[` $offsets `]` `to` $target `[` $target_offsets `]` (`if` $mask^)?
    (`align` $alignment^)? attr-dict `:` type($buffer) `,` type($target) `,` type($offsets)
  }];
  let hasVerifier = 1;
}

def KernelIR_StoreMode : I32EnumAttr<"StoreMode",
    "how updates to one element are sequenced", [
    I32EnumAttrCase<"Unique", 0, "unique">, I32EnumAttrCase<"Ordered", 1, "ordered">,
    I32EnumAttrCase<"Atomic", 2, "atomic">]> {
  let cppNamespace = "::mlir::fusion::kir";
}

def KernelIR_TileStoreOp : KernelIR_TileOp<"store", [IsolatedFromAbove,
    KernelIR_Like<"value", "offsets", "getIndexType()">,
    KernelIR_Like<"value", "mask", "getI1Type()">]> {
  let summary = "Writes a tile, or combines it into a buffer";
  let description = [{
    Of the replicas of an element, one stores it. A combiner takes the old element
    and the new. An `ordered` store makes a thread's updates one after another. An
    `atomic` one uses the instruction for `kind`, or else a loop around its combiner.

    1. The value's elements are as wide as the buffer's.
    2. Only an atomic store has a `kind`, and then no combiner.
    3. An atomic store is to global memory. A `kind` needs i32 or i64, or is `add`
       on f32 or f64. A combiner needs elements of 16 bits or more.
  }];
  let arguments = (ins KernelIR_Tile:$value,
      Arg<AnyMemRef, "", [MemRead, MemWrite]>:$buffer, KernelIR_Indices:$offsets,
      Optional<KernelIR_Mask>:$mask,
      DefaultValuedAttr<ConfinedAttr<I64Attr, [IntPowerOf2]>, "16">:$alignment,
      DefaultValuedAttr<KernelIR_StoreMode, "StoreMode::Unique">:$mode,
      OptionalAttr<KernelIR_AtomicKind>:$kind);
  let regions = (region MaxSizedRegion<1>:$combiner);
  let builders = [OpBuilder<(ins "Value":$value, "Value":$buffer, "Value":$offsets,
      CArg<"Value", "{}">:$mask), [{
    build($_builder, $_state, value, buffer, offsets, mask, /*alignment=*/16,
          StoreMode::Unique, nullptr);
  }]>];
  let assemblyFormat = [{
    $value `,` $buffer `[` $offsets `]` (`if` $mask^)? (`align` $alignment^)?
    (`mode` $mode^)? (`kind` $kind^)? attr-dict
    `:` type($buffer) `,` type($value) ($combiner^)?
  }];
  let hasRegionVerifier = 1;
}

def KernelIR_StashOp : KernelIR_TileOp<"stash"> {
  let summary = "Leaves a tile in shared memory, each thread's part in its own place";
  let description = [{
    A slot holds the registers of all threads, replicas too. No barrier is needed.

    1. The buffer is a `kernel_ir.alloc`, with elements as wide as the tile's.
  }];
  let arguments = (ins KernelIR_Tile:$value, Arg<AnyMemRef, "", [MemWrite]>:$buffer,
                       Index:$slot);
  let assemblyFormat = [{
    $value `,` $buffer `[` $slot `]` attr-dict `:` type($buffer) `,` type($value)
  }];
  let hasVerifier = 1;
}

def KernelIR_FetchOp : KernelIR_TileOp<"fetch"> {
  let summary = "Takes back a tile that `kernel_ir.tile.stash` left";
  let description = "The rule of `kernel_ir.tile.stash` holds.";
  let arguments = (ins Arg<AnyMemRef, "", [MemRead]>:$buffer, Index:$slot);
  let results = (outs KernelIR_Tile:$result);
  let assemblyFormat = [{
    $buffer `[` $slot `]` attr-dict `:` type($buffer) `,` type($result)
  }];
  let hasVerifier = 1;
}

def KernelIR_FlagOp : KernelIR_TileOp<"flag",
    [KernelIR_Like<"condition", "mask", "getI1Type()">]> {
  let summary = "Raises a word to at least `code` if a condition holds anywhere";
  let description = "1. The word is in global memory.";
  let arguments = (ins KernelIR_Mask:$condition, I32:$code,
      Arg<MemRefOf<[I32]>, "", [MemRead, MemWrite]>:$buffer,
      Optional<KernelIR_Mask>:$mask);
  let assemblyFormat = [{
    $condition `,` $code `,` $buffer (`if` $mask^)? attr-dict
    `:` type($buffer) `,` type($condition)
  }];
  let hasVerifier = 1;
}

//===----------------------------------------------------------------------===//
// Folds
//===----------------------------------------------------------------------===//

class KernelIR_CombiningOp<string mnemonic, list<Trait> traits = []>
    : KernelIR_TileOp<mnemonic,
                      !listconcat(traits, [Pure, IsolatedFromAbove, SingleBlock])> {
  let regions = (region SizedRegion<1>:$combiner);
  let hasRegionVerifier = 1;
}

def KernelIR_FoldOp : KernelIR_CombiningOp<"fold", [AttrSizedOperandSegments]> {
  let summary = "Combines registers within each thread";
  let description = [{
    It folds the dimensions whose registers the results lack, into `inits` if there
    are any, and leaves out the elements where the mask is false. An `ordered` fold
    takes them strictly from left to right. An `implied` mask need not be tested: a
    thread's inputs are the identity if it is false for all that the thread holds.

    1. The inputs have one layout. The results, and any inits, have one that can be
       broadcast to it without giving threads a dimension.
    2. The combiner takes the element types twice and yields them once, and each
       has an identity. It holds no tiles.
    3. The mask can be broadcast to the inputs, unless it is implied.
  }];
  let arguments = (ins Variadic<KernelIR_Tile>:$inputs, Variadic<KernelIR_Tile>:$inits,
      Optional<KernelIR_Mask>:$mask, ArrayAttr:$identity, UnitAttr:$ordered,
      UnitAttr:$implied);
  let results = (outs Variadic<KernelIR_Tile>:$results);
  let assemblyFormat = [{
    $inputs (`into` $inits^)? (`if` $mask^)? (`implied` $implied^)?
    (`ordered` $ordered^)? `identity` $identity attr-dict
    `:` functional-type(operands, results) $combiner
  }];
}

def KernelIR_DotOp : KernelIR_TileOp<"dot", [Pure, AttrSizedOperandSegments]> {
  let summary = "Sums products over registers within each thread";
  let description = [{
    This is `kernel_ir.tile.fold` of a product that is never made. Floats go into
    their sum by fused multiply-add, unless the products are `rounded`.

    Tensor cores do the work if `kernel_ir.mma` takes the types, which for f32 needs
    `tf32`, and the result's layout ends in
    `regs(m, 2), lanes(m, 8), lanes(n, 4), regs(n, 2)`. One operand must then have the
    dimension m and the other n, and both must come from a convert. The sum must be over
    one dimension and a multiple of 64 bytes, or at most 128 terms of fp8, with no
    mask and no `rounded`. 16-bit terms that are another dot's sums stay in their
    registers. An `overlapped` dot may go on reading shared memory until its sums are
    used or, if a loop only carries them, until the next turn's has started.

    1. The operands have the same registers along the dimensions that are summed,
       and are otherwise what can be broadcast to the result. So is the mask.
    2. An init has the result's type. The operands' elements are the result's, or
       are what `kernel_ir.mma` adds to those. Narrow integers are signed.
    3. The sums of an overlapped dot have one use, in its block. If that is a loop's
       yield, the next turn's dot is their only other.
  }];
  let arguments = (ins KernelIR_Tile:$lhs, KernelIR_Tile:$rhs,
      Optional<KernelIR_Tile>:$init, Optional<KernelIR_Mask>:$mask, UnitAttr:$rounded,
      UnitAttr:$tf32, UnitAttr:$overlapped);
  let extraClassDeclaration = [{
    /// Whether its types and layouts are those of tensor cores.
    bool suitsTensorCores();
    /// Whether a loop carries its sums from turn to turn, and does not use them.
    bool mayOverlap();
  }];
  let results = (outs KernelIR_Tile:$result);
  let assemblyFormat = [{
    $lhs `,` $rhs (`into` $init^)? (`if` $mask^)? (`rounded` $rounded^)?
    (`tf32` $tf32^)? (`overlapped` $overlapped^)? attr-dict `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

def KernelIR_ReduceOp : KernelIR_CombiningOp<"reduce", [AttrSizedOperandSegments]> {
  let summary = "Combines across lanes, warps and a cluster's blocks";
  let description = [{
    It combines the threads that are replicas in the results and not in the inputs,
    and then the blocks that differ in the digit `cluster`. Reductions that stand
    together share their barriers.

    1. The inputs have one layout. The results have one that can be broadcast to it
       without gaining registers.
    2. The combiner is as in `kernel_ir.tile.fold`.
    3. `cluster` is the last digit of a `kernel_ir.tile.block`, of constant extent.
  }];
  let arguments = (ins Variadic<KernelIR_Tile>:$inputs, Optional<Index>:$cluster);
  let results = (outs Variadic<KernelIR_Tile>:$results);
  let assemblyFormat = [{
    $inputs (`cluster` $cluster^)? attr-dict
    `:` functional-type($inputs, $results) $combiner
  }];
}

def KernelIR_ScanOp : KernelIR_CombiningOp<"scan", [AttrSizedOperandSegments]> {
  let summary = "Combines each element with those before it along a dimension";
  let description = [{
    `inits` come before the first. If there are any, the `totals` are what comes
    before the next tile.

    1. The inputs have one layout, which is the results'. Inits and totals have it
       without `dim`.
    2. The combiner and the mask are as in `kernel_ir.tile.fold`.
    3. An `ordered` scan runs along registers alone.
  }];
  let arguments = (ins Variadic<KernelIR_Tile>:$inputs, Variadic<KernelIR_Tile>:$inits,
      Optional<KernelIR_Mask>:$mask, ConfinedAttr<I32Attr, [IntNonNegative]>:$dim,
      ArrayAttr:$identity, UnitAttr:$ordered);
  let results = (outs Variadic<KernelIR_Tile>:$results);
  let assemblyFormat = [{
    $inputs `along` $dim (`after` $inits^)? (`if` $mask^)? (`ordered` $ordered^)?
    `identity` $identity attr-dict `:` functional-type(operands, results) $combiner
  }];
  let extraClassDeclaration = [{
    ResultRange getTotals() { return getResults().drop_front(getInputs().size()); }
  }];
}

def KernelIR_SortOp : KernelIR_TileOp<"sort", [Pure, AttrSizedOperandSegments,
    RangedTypesMatchWith<"results have the inputs' types", "inputs", "results",
                         "$_self">]> {
  let summary = "Sorts along a dimension";
  let description = [{
    Each input is one word of some unsigned numbers, the most significant first.
    Those where the mask is false count as the largest number.

    1. There are one or two inputs, of one type, whose size along `dim` is a power
       of two.
    2. The mask can be broadcast to them.
  }];
  let arguments = (ins Variadic<KernelIR_TileOf<AnyTypeOf<[I32, I64]>>>:$inputs,
      Optional<KernelIR_Mask>:$mask, ConfinedAttr<I32Attr, [IntNonNegative]>:$dim);
  let results = (outs Variadic<KernelIR_Tile>:$results);
  let assemblyFormat = [{
    $inputs `along` $dim (`if` $mask^ `:` type($mask))? attr-dict `of` type($inputs)
  }];
  let hasVerifier = 1;
}

#endif // KERNEL_IR_TILE_OPS
