//===- KernelOps.td - A kernel, its schedule, and the ops in its body -----===//

#ifndef FUSION_KERNEL_OPS
#define FUSION_KERNEL_OPS

include "fusion/Dialect/Fusion/IR/ComputeOps.td"
include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpAsmInterface.td"

def Fusion_ScheduleAttr : AttrDef<Fusion_Dialect, "Schedule"> {
  let mnemonic = "schedule";
  let summary = "How a kernel's axes are spread over a GPU";
  let description = [{
    `dims` merges the kernel's axes, by number, into dimensions d0, d1 and so
    on. `outer` splits factors off them for the grid, for a cluster and for
    serial loops; `?` is as many as the dimension needs. A `layout` spreads the
    remaining tile over warps, lanes and registers. Within a dimension, earlier
    factors are more significant. Values are computed in the first layout, unless
    `fusion.place` puts them in another.

    `peel 16` shifts a dimension's origin so that, in the widest tensor that
    runs along it, every tile starts at a multiple of 16 elements.

    1. No axis appears twice, and every factor names a dimension.
    2. Sizes are positive. A dimension has at most one `?` and one outer factor
       of each kind, except that more `grid` factors may follow `grid(?)`.
    3. In every layout the lanes multiply to 32 and the registers to at most
       2^32. All layouts have the same tile and at most 32 warps.

    ```mlir
    #rows = #fusion.schedule<dims [[0], [1]] outer [grid(d0, ?)]
        layout [regs(d1, 4), warps(d1, 4), lanes(d1, 32), regs(d1, 8)]>
    ```
  }];
  let parameters = (ins AttrParameter<"::mlir::fusion::Schedule", "",
                            "const ::mlir::fusion::Schedule &">:$value);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
}

def Fusion_KernelOp : Fusion_Op<"kernel",
    [AttrSizedOperandSegments, NoTerminator, SingleBlock,
     RangedTypesMatchWith<"results have the outputs' types", "outputs",
                          "results", "$_self">,
     DeclareOpInterfaceMethods<OpAsmOpInterface, ["getAsmBlockArgumentNames"]>]> {
  let summary = "A fused piece of a program, in scalar form";
  let description = [{
    The body has an argument per axis. Each value in it stands for one element
    at every point of the axes that it depends on. Each result is the matching
    output after the body's stores, in the output's memory; loads see tensors as
    they were before.

    `registers 96` bounds a thread's registers, and says that the schedule is
    complete: `fusion-complete-schedules` leaves the kernel as it is.

    With `fusion.resident_clusters = N`, argument N of the entry says how many of
    the kernel's clusters the device holds at once. A fixed grid factor whose
    blocks loop over the rest of its dimension shrinks to fit that.

    1. There is an `index` argument per extent.
    2. The body holds only elementwise scalar ops and the ops below.
    3. A schedule names each axis. Without one, no op may refer to it.

    ```mlir
    %empty = tensor.empty(%rows) : tensor<?xf32>
    %sums = fusion.kernel axes(%i < %rows, %j < 768)
        outs(%empty : tensor<?xf32>) {
      %element = fusion.load %x[%i * 768 + %j] : tensor<?x768xf32>
      %total = fusion.fold add %element over(%j) : f32
      fusion.store %total, %empty[%i] : f32, tensor<?xf32>
    }
    ```
  }];
  let arguments = (ins Variadic<Index>:$extents,
                       DenseI64ArrayAttr:$static_extents,
                       Variadic<AnyRankedTensor>:$outputs,
                       OptionalAttr<Fusion_ScheduleAttr>:$schedule,
                       UnitAttr:$tail,
                       OptionalAttr<ConfinedAttr<I32Attr,
                           [IntMinValue<16>]>>:$registers);
  let results = (outs Variadic<AnyRankedTensor>:$results);
  let regions = (region SizedRegion<1>:$region);
  let hasCustomAssemblyFormat = 1;
  let hasVerifier = 1;
  let extraClassDeclaration = "SmallVector<OpFoldResult> getMixedExtents();";
}

def Fusion_StrideOp : Fusion_Op<"stride", [Pure]> {
  let summary = "A stride of an argument that is known only at the call";
  let arguments = (ins AnyRankedTensor:$source, I64Attr:$dim);
  let results = (outs Index:$result);
  let assemblyFormat = "$source `dim` $dim attr-dict `:` type($source)";
  let hasVerifier = 1;
}

defvar InKernel = HasParent<"KernelOp">;

def Fusion_IndexOp : Fusion_Op<"index", [Pure, InKernel]> {
  let summary = "The value of an index expression";
  let description = [{
    An index expression is affine in axes and loaded indices, and may be
    multiplied and divided by sizes, which are written `symbol(%n)`. A constant
    divisor is positive.
  }];
  let arguments = (ins Variadic<Index>:$inputs, AffineMapAttr:$map);
  let results = (outs Index:$result);
  let assemblyFormat = "custom<Expressions>($inputs, $map) attr-dict";
  let hasVerifier = 1;
}

def Fusion_WithinOp : Fusion_Op<"within", [Pure, InKernel]> {
  let summary = "Whether none of some index expressions is negative";
  let arguments = (ins Variadic<Index>:$inputs, AffineMapAttr:$map);
  let results = (outs I1:$result);
  let assemblyFormat = "custom<Expressions>($inputs, $map) attr-dict";
  let hasVerifier = 1;
}

def Fusion_PartOp : Fusion_Op<"part", [Pure, InKernel]> {
  let summary = "Which of the grid's parts of an axis this block holds";
  let arguments = (ins Index:$axis);
  let results = (outs Index:$result);
  let assemblyFormat = "$axis attr-dict";
  let hasVerifier = 1;
}

def Fusion_PhiloxOp : Fusion_Op<"philox", [Pure, Elementwise]> {
  let summary = "One word of a Philox4x32-10 block";
  let description = "On tiles, the result's type follows a colon.";
  let arguments = (ins AnyTypeOf<[I64, RankedTensorOf<[I64]>]>:$key,
                       AnyTypeOf<[I64, RankedTensorOf<[I64]>]>:$counter,
                       AnyTypeOf<[I32, RankedTensorOf<[I32]>]>:$word);
  let results = (outs AnyTypeOf<[I32, RankedTensorOf<[I32]>]>:$result);
  let assemblyFormat = [{
    $key `,` $counter `,` $word attr-dict ``
    custom<PhiloxTypes>(type($key), type($counter), type($word), type($result))
  }];
}

def Fusion_PlaceOp : Fusion_Op<"place",
    [Pure, InKernel, SameOperandsAndResultType]> {
  let summary = "Says where a value is computed and held";
  let description = [{
    The result is the operand.

    | Word | Meaning |
    |---|---|
    | `layout 1` | It is computed in that layout, as is what it needs, back to folds and to values that have a place of their own. A user in another layout gets it through shared memory |
    | `kept` | The first pass of a loop leaves it in shared memory for later passes |
    | `ahead` | The loads that it needs start one turn of their loop early |
    | `packed` | A widened 16-bit float waits for a reduction in its narrow form, two to a register |

    `fusion.load %x[%i] layout 1 kept` is short for a load and its place.

    1. The operand is computed in the kernel, and is not a fold's result.

    ```mlir
    %empty = tensor.empty() : tensor<32x32xf32>
    %y = fusion.kernel axes(%i < 32, %j < 32) outs(%empty : tensor<32x32xf32>)
        schedule <dims [[0], [1]] outer []
                  layout [regs(d0, 32), lanes(d1, 32)]
                  layout [regs(d1, 32), lanes(d0, 32)]> {
      %element = fusion.load %x[%j * 32 + %i] : tensor<?x768xf32>
      %square = arith.mulf %element, %element : f32
      %placed = fusion.place %square layout 1 : f32
      fusion.store %placed, %empty[%i * 32 + %j] : f32, tensor<32x32xf32>
    }
    ```
  }];
  let arguments = (ins Fusion_Scalar:$value,
                       DefaultValuedAttr<I32Attr, "0">:$layout, UnitAttr:$kept,
                       UnitAttr:$ahead, UnitAttr:$packed);
  let results = (outs Fusion_Scalar:$result);
  let assemblyFormat = [{
    $value (`layout` $layout^)? (`kept` $kept^)? (`ahead` $ahead^)?
    (`packed` $packed^)? attr-dict `:` type($value)
  }];
  let hasVerifier = 1;
}

def Fusion_LoadOp : Fusion_Op<"load", [NoMemoryEffect, InKernel,
    AttrSizedOperandSegments]> {
  let summary = "Reads the element at a flat offset";
  let description = [{
    The result is zero where the mask, a `fusion.within`, is false. `layout`,
    `kept` and `ahead` are as in `fusion.place`.

    An operand of a dot on tensor cores can have `stages`: it is then copied, turns
    early and not through registers, to a ring of so many tiles in shared memory.

    Where the tile is whole rows that lie end to end, a `slab` access moves them
    all as one run of vectors, through shared memory. That suits short rows whose
    length is odd, and a gather within such rows, which then reads them there.

    The other words are hints, which have no effect where the schedule does not
    allow them:

    | Hint | Meaning |
    |---|---|
    | `streaming` | The data will not be needed again, so it spares the L1 cache |
    | `realigned` | Lanes read aligned vectors, and pass one another the difference |
    | `interleaved` | It shares vectors with the loads, so marked, of the elements between its own |
    | `reloaded` | It is repeated in each turn of the loop, and holds no registers between |
  }];
  let arguments = (ins AnyRankedTensor:$tensor, Variadic<Index>:$inputs,
                       AffineMapAttr:$map, Optional<I1>:$mask,
                       DefaultValuedAttr<I32Attr, "0">:$layout, UnitAttr:$kept,
                       UnitAttr:$slab, UnitAttr:$ahead, UnitAttr:$streaming,
                       UnitAttr:$realigned, UnitAttr:$interleaved,
                       UnitAttr:$reloaded,
                       DefaultValuedAttr<ConfinedAttr<I32Attr,
                           [IntMinValue<1>, IntMaxValue<16>]>, "1">:$stages);
  let results = (outs Fusion_Scalar:$result);
  let assemblyFormat = [{
    $tensor `` custom<Expressions>($inputs, $map) (`if` $mask^)?
    (`layout` $layout^)? (`kept` $kept^)? (`slab` $slab^)? (`ahead` $ahead^)?
    (`stages` $stages^)? (`streaming` $streaming^)? (`realigned` $realigned^)?
    (`interleaved` $interleaved^)? (`reloaded` $reloaded^)?
    attr-dict `:` custom<LoadedType>(type($tensor), type($result))
  }];
  let hasVerifier = 1;
}

def Fusion_SearchOp : Fusion_Op<"search", [NoMemoryEffect, InKernel]> {
  let summary = "Counts the offsets that are at most some row";
  let description = [{
    A kernel that holds one also raises the fault flag unless the offsets
    rise from 0 or more to `rows` or less. If they do not, the count is still
    within the tensor's length, and does not fall as the row grows.
  }];
  let arguments = (ins TensorRankOf<[I32, I64], [1]>:$tensor,
                       Variadic<Index>:$inputs, AffineMapAttr:$map, Index:$rows);
  let results = (outs Index:$result);
  let assemblyFormat = [{
    $tensor `for` custom<Expressions>($inputs, $map) `of` $rows attr-dict
    `:` type($tensor)
  }];
  let hasVerifier = 1;
}

def Fusion_StoreOp : Fusion_CombiningOp<"store",
    [InKernel, AttrSizedOperandSegments]> {
  let summary = "Writes or updates the element at a flat offset";
  let description = [{
    The store happens once for each point of the axes that it depends on, and of
    those in `over`. Points that differ only in the latter may reach the same
    element, and are sequenced by `mode`, as in `fusion.scatter`. An atomic store
    that combines needs elements of 16 bits or more.
  }];
  let arguments = (ins OptionalAttr<Fusion_CombinerKind>:$kind,
      Fusion_Scalar:$value, AnyRankedTensor:$tensor, Variadic<Index>:$inputs,
      AffineMapAttr:$map, Optional<I1>:$mask, Variadic<Index>:$axes,
      DefaultValuedAttr<Fusion_ScatterMode, "ScatterMode::Unique">:$mode,
      DefaultValuedAttr<I32Attr, "0">:$layout, UnitAttr:$slab);
  let assemblyFormat = [{
    ($kind^)? $value `,` $tensor `` custom<Expressions>($inputs, $map)
    (`if` $mask^)? (`over` `(` $axes^ `)`)? (`mode` $mode^)?
    (`layout` $layout^)? (`slab` $slab^)? attr-dict
    `:` type($value) `,` type($tensor) ($body^)?
  }];
}

def Fusion_FlagOp : Fusion_Op<"flag", [InKernel]> {
  let summary = "Raises the fault flag where a condition holds";
  let arguments = (ins I1:$condition, Optional<I1>:$mask);
  let assemblyFormat = "$condition (`if` $mask^)? attr-dict";
  let hasVerifier = 1;
}

def Fusion_FoldOp : Fusion_CombiningOp<"fold", [Pure, InKernel,
    AttrSizedOperandSegments,
    RangedTypesMatchWith<"results have the inputs' types", "inputs", "results",
                         "$_self">]> {
  let summary = "Reduces or scans values over axes";
  let description = [{
    The combiner is as in `fusion.reduce`. A `running` fold is a scan. Any other
    may have a mask, a `fusion.within`, and leaves out the points where that is
    false. If a mask `%n - %i - 1` with a loaded `%n` is on all the work of a loop
    over `%i`, the loop stops there.

    A fold never covers a grid factor: it then gives one partial result for each
    `fusion.part`, and must say `partial`. A fold may be done in two stages, the
    first over `registers` and the second over `threads`, which is all the rest.
    The second takes what the first gives, under the same mask. A fold in `blocks`
    covers only the grid factors, and takes what `partial` folds give.

    With `decay`, each turn of the loop over its axes first multiplies what has been
    summed by that factor. See `fusion.max_so_far`.

    1. Only a plain sum of floats has a decay, which is of its type.
  }];
  let arguments = (ins OptionalAttr<Fusion_CombinerKind>:$kind,
      Variadic<Fusion_Scalar>:$inputs, Variadic<Index>:$axes, Optional<I1>:$mask,
      Optional<AnyFloat>:$decay, UnitAttr:$running, UnitAttr:$ordered, UnitAttr:$partial,
      DefaultValuedAttr<Fusion_FoldStage, "FoldStage::Whole">:$stage,
      OptionalAttr<ArrayAttr>:$identity);
  let results = (outs Variadic<Fusion_Scalar>:$results);
  let assemblyFormat = [{
    ($kind^)? $inputs `over` `(` $axes `)` (`if` $mask^)?
    (`decay` `(` $decay^ `:` type($decay) `)`)? (`running` $running^)?
    (`ordered` $ordered^)? (`partial` $partial^)? (`in` $stage^)?
    (`identity` $identity^)? attr-dict `:` type($inputs) ($body^)?
  }];
}

def Fusion_OrderOp : Fusion_Op<"order", [Pure, InKernel, AttrSizedOperandSegments,
    RangedTypesMatchWith<"results have the inputs' types", "inputs", "results",
                         "$_self">]> {
  let summary = "Sorts numbers of one or two words over axes";
  let description = [{
    The numbers are as in `fusion.sort_words`. The result at the n-th point of the
    axes, in row-major order, is the n-th smallest. Points where the mask is false
    count as the largest number.

    The axes must be one dimension, which lies within a tile whose size is a power
    of two.

    1. There are one or two inputs, of one type.
  }];
  let arguments = (ins Variadic<AnyTypeOf<[I32, I64]>>:$inputs, Variadic<Index>:$axes,
                       Optional<I1>:$mask);
  let results = (outs Variadic<AnyTypeOf<[I32, I64]>>:$results);
  let assemblyFormat = [{
    $inputs `over` `(` $axes `)` (`if` $mask^)? attr-dict `:` type($inputs)
  }];
  let hasVerifier = 1;
}

def Fusion_MaxSoFarOp : Fusion_Op<"max_so_far", [Pure, InKernel,
    AllTypesMatch<["input", "now", "before"]>]> {
  let summary = "The maximum over a loop's turns up to this one, and before it";
  let description = [{
    Both results are the same all over a tile along the axes, and `before` is -inf in
    the first turn. It lets a sum start before the maximum that shifts its terms is known:

    ```text
    %now, %before = fusion.max_so_far %x over(%j)
    %sum = fusion.fold add exp(%x - %now) over(%j) decay(exp(%before - %now))
    ```

    1. The axes are one dimension, which is not spread over a cluster.
  }];
  let arguments = (ins AnyTypeOf<[F32, F64]>:$input, Variadic<Index>:$axes);
  let results = (outs AnyFloat:$now, AnyFloat:$before);
  let assemblyFormat = "$input `over` `(` $axes `)` attr-dict `:` type($input)";
  let hasVerifier = 1;
}

def Fusion_DotOp : Fusion_Op<"dot", [Pure, InKernel, AttrSizedOperandSegments,
    AllTypesMatch<["lhs", "rhs"]>]> {
  let summary = "Sums products over axes";
  let description = [{
    This is `fusion.fold add` of a product that is never made: each term goes
    straight into its sum, unrounded unless the entry has `fusion.no_contraction`.
    The mask, `decay` and `partial` are as in a fold. With `layout`, it runs in that
    one, where no threads may share its sums, and so can take another dot's results.

    Scheduling writes a dot for any sum of a product that has no other use, where
    each operand has an axis that the other lacks. So matrix products of any batch
    or transposition, and convolutions, differ only in their offsets.

    Its terms are its operands or, if both are extended from one type, what they are
    extended from. Tensor cores do the work if:

    - the terms are i8 and the sum i32, or the sum is f32, the entry allows contraction,
      and the terms are f16, bf16, fp8, or with `fusion.tf32` on the entry f32;
    - its layout ends in `regs(m, 2), lanes(m, 8), lanes(n, 4), regs(n, 2)`, where
      m is a dimension of one operand and n of the other;
    - both terms are computed in other layouts;
    - a turn sums a multiple of 64 bytes, or at most 128 terms of fp8, all in registers
      and with no mask.

    1. The operands have the result's type, or are f16 or bf16 in a sum of f32.
    2. A decay has the result's type.

    ```mlir
    %empty = tensor.empty() : tensor<8x8xf32>
    %gram = fusion.kernel axes(%i < 8, %j < 8, %k < 768)
        outs(%empty : tensor<8x8xf32>) {
      %left = fusion.load %x[%i * 768 + %k] : tensor<?x768xf32>
      %right = fusion.load %x[%j * 768 + %k] : tensor<?x768xf32>
      %sum = fusion.dot %left, %right over(%k) : f32
      fusion.store %sum, %empty[%i * 8 + %j] : f32, tensor<8x8xf32>
    }
    ```
  }];
  defvar Term = AnyTypeOf<[AnySignlessInteger, F16, BF16, F32, F64]>;
  let arguments = (ins Term:$lhs, Term:$rhs, Variadic<Index>:$axes,
                       Optional<I1>:$mask, Optional<AnyFloat>:$decay,
                       UnitAttr:$partial, DefaultValuedAttr<I32Attr, "0">:$layout);
  let results = (outs AnyTypeOf<[AnySignlessInteger, F32, F64]>:$result);
  let assemblyFormat = [{
    $lhs `,` $rhs `over` `(` $axes `)` (`if` $mask^)?
    (`decay` `(` $decay^ `:` type($decay) `)`)? (`partial` $partial^)?
    (`layout` $layout^)? attr-dict `:` custom<DotTypes>(type($lhs), type($result))
  }];
  let hasVerifier = 1;
}

#endif // FUSION_KERNEL_OPS
