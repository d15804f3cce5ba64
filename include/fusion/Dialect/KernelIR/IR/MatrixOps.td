//===- MatrixOps.td - Tensor cores, and the copies that feed them ---------===//

#ifndef KERNEL_IR_MATRIX_OPS
#define KERNEL_IR_MATRIX_OPS

include "fusion/Dialect/KernelIR/IR/ThreadOps.td"

def KernelIR_Sum : AnyTypeOf<[F32, I32]>;

def KernelIR_CopyOp : KernelIR_Op<"copy"> {
  let summary = "Starts to copy a vector from global to shared memory";
  let description = [{
    Where the predicate is false it reads nothing, and writes zeros. The bytes are
    there once `kernel_ir.await_copies` has covered their group. No pass adds a
    barrier for it.

    1. It copies 4, 8 or 16 bytes, from a parameter to a `kernel_ir.alloc`.
  }];
  let arguments = (ins I64Attr:$bytes, Arg<AnyMemRef, "", [MemRead]>:$buffer,
      KernelIR_Offset:$offset, DefaultValuedAttr<I64Attr, "0">:$displacement,
      Arg<AnyMemRef, "", [MemWrite]>:$target, KernelIR_Offset:$target_offset,
      DefaultValuedAttr<I64Attr, "0">:$target_displacement, Optional<I1>:$predicate);
  let assemblyFormat = [{
    $bytes `from` $buffer `[` $offset (`+` $displacement^)? `:` type($offset) `]`
    `to` $target `[` $target_offset (`+` $target_displacement^)? `:`
    type($target_offset) `]` (`if` $predicate^)? attr-dict
    `:` type($buffer) `,` type($target)
  }];
  let hasVerifier = 1;
}

def KernelIR_CommitCopiesOp : KernelIR_Op<"commit_copies"> {
  let summary = "Makes a group of the copies that the thread has started since the last";
  let assemblyFormat = "attr-dict";
}

def KernelIR_AwaitCopiesOp : KernelIR_Op<"await_copies"> {
  let summary = "Waits for all of a thread's groups of copies but the newest `pending`";
  let arguments = (ins ConfinedAttr<I32Attr, [IntNonNegative]>:$pending);
  let assemblyFormat = "`pending` $pending attr-dict";
}

def KernelIR_Signals : ConfinedType<StaticShapeMemRefOf<[I64]>,
    [CPred<"::llvm::cast<::mlir::MemRefType>($_self).getMemorySpace()">],
    "shared memory of i64", "::mlir::MemRefType">;

def KernelIR_ElectOp : KernelIR_Op<"elect"> {
  let summary = "Is true in one thread of the block, always the same";
  let description = "All threads must reach it. It and the ops on boxes need sm_90.";
  let results = (outs I1:$result);
  let assemblyFormat = "attr-dict";
}

def KernelIR_ProducerOp : KernelIR_Op<"producer", [SingleBlock, NoTerminator,
    NoRegionArguments]> {
  let summary = "Has a thread of its own copy boxes, while the block goes on";
  let description = [{
    The launch gets four more warps, which take part in nothing else and give most of
    their registers to the block's. One of their threads runs the body, once the block
    has come here, or with `in_cluster` all blocks of the cluster. It needs sm_90a.

    1. A kernel has at most one, outside all loops and branches, and its block is whole
       warpgroups.
    2. The body has only loops, arithmetic on scalars, and the ops on signals and boxes.
       What it takes from outside is the same in all threads.
  }];
  let arguments = (ins UnitAttr:$in_cluster);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "(`in_cluster` $in_cluster^)? attr-dict-with-keyword $region";
  let hasVerifier = 1;
}

def KernelIR_ClusterSize : ConfinedAttr<I32Attr, [IntMinValue<1>, IntMaxValue<16>]>;

def KernelIR_InitSignalsOp : KernelIR_Op<"init_signals"> {
  let summary = "Makes each element of a shared buffer a signal";
  let description = [{
    A signal's phase ends with so many `arrivals`, and the bytes that they expect. One
    thread does it, once, and a barrier or a `kernel_ir.producer` must follow.
  }];
  let arguments = (ins Arg<KernelIR_Signals, "", [MemWrite]>:$signals,
      DefaultValuedAttr<ConfinedAttr<I32Attr, [IntPositive, IntMaxValue<1048575>]>,
                        "1">:$arrivals);
  let assemblyFormat = "$signals (`arrivals` $arrivals^)? attr-dict `:` type($signals)";
}

def KernelIR_ReleaseOp : KernelIR_Op<"release"> {
  let summary = "Has each warp arrive at a signal, when it has read shared memory";
  let description = [{
    It arrives at that signal in each of the cluster's first `blocks`, if there are
    several. Only an `overlapped` product that a loop carries may still be reading.
  }];
  let arguments = (ins Arg<KernelIR_Signals, "", [MemRead, MemWrite]>:$signals,
      Index:$slot, DefaultValuedAttr<KernelIR_ClusterSize, "1">:$blocks);
  let assemblyFormat = [{
    $signals `[` $slot `]` (`blocks` $blocks^)? attr-dict `:` type($signals)
  }];
}

def KernelIR_ExpectBoxesOp : KernelIR_Op<"expect_boxes"> {
  let summary = "Arrives at a signal, whose phase then also waits for so many bytes";
  let arguments = (ins Arg<KernelIR_Signals, "", [MemRead, MemWrite]>:$signals,
      Index:$slot, ConfinedAttr<I32Attr, [IntPositive, IntMaxValue<1048575>]>:$bytes);
  let assemblyFormat = "$signals `[` $slot `]` `bytes` $bytes attr-dict `:` type($signals)";
}

def KernelIR_CopyBoxOp : KernelIR_Op<"copy_box", [AttrSizedOperandSegments]> {
  let summary = "Starts to copy a box of a strided tensor to shared memory, by TMA";
  let description = [{
    The buffer is seen as a tensor of `sizes`, the innermost first. `strides` are
    those of all axes but that one, in elements, and are multiples of 16 bytes. So is
    the start `at` along it. What lies outside the tensor is zero. The box's bytes
    count towards the signal. One thread does it. With several `blocks`, it is read
    once and goes to that place and signal in each of the cluster's first so many.

    1. It copies from a parameter to a `kernel_ir.alloc`, and a row of the box is as
       wide as that one's swizzle, which is at least 32 bytes.
    2. The tensor has 1 to 5 axes, and the box is 1 to 256 long along each.

    Each size and stride must be a constant or a parameter, since the host encodes them.
  }];
  let arguments = (ins Arg<AnyMemRef, "", [MemRead]>:$buffer, Variadic<Index>:$sizes,
      Variadic<Index>:$strides, DenseI64ArrayAttr:$box, Variadic<Index>:$starts,
      Arg<AnyMemRef, "", [MemWrite]>:$target, Index:$target_offset,
      Arg<KernelIR_Signals, "", [MemRead, MemWrite]>:$signals, Index:$slot,
      DefaultValuedAttr<KernelIR_ClusterSize, "1">:$blocks);
  let assemblyFormat = [{
    $box `at` `[` $starts `]` `from` $buffer `sizes` `[` $sizes `]`
    `strides` `[` $strides `]` `to` $target `[` $target_offset `]`
    `signal` $signals `[` $slot `]` (`blocks` $blocks^)? attr-dict
    `:` type($buffer) `,` type($target) `,` type($signals)
  }];
  let hasVerifier = 1;
}

def KernelIR_AwaitSignalOp : KernelIR_Op<"await_signal"> {
  let summary = "Waits for the end of a signal's phase, given that number's lowest bit";
  let arguments = (ins Arg<KernelIR_Signals, "", [MemRead, MemWrite]>:$signals,
                       Index:$slot, Index:$parity);
  let assemblyFormat = [{
    $signals `[` $slot `]` `parity` $parity attr-dict `:` type($signals)
  }];
}

def KernelIR_LoadMatricesOp : KernelIR_Op<"load_matrices"> {
  let summary = "Reads four matrices of eight rows of 16 bytes, for a warp";
  let description = [{
    Lane 8i + r names row r of matrix i. Of each matrix, lane 4g + t receives word t
    of row g or, if they are `transposed`, the halves 2t and 2t + 1 of column g.

    1. The buffer is a `kernel_ir.alloc`.
  }];
  let arguments = (ins Arg<AnyMemRef, "", [MemRead]>:$buffer, KernelIR_Offset:$offset,
      DefaultValuedAttr<I64Attr, "0">:$displacement, UnitAttr:$transposed);
  let results = (outs I32:$first, I32:$second, I32:$third, I32:$fourth);
  let assemblyFormat = [{
    (`transposed` $transposed^)? $buffer `[` $offset (`+` $displacement^)? `:`
    type($offset) `]` attr-dict `:` type($buffer)
  }];
  let hasVerifier = 1;
}

class KernelIR_SumsMatch : RangedTypesMatchWith<
    "the results are like the sums", "sums", "results", "$_self">;

def KernelIR_MmaOp : KernelIR_Op<"mma", [AttrSizedOperandSegments, KernelIR_SumsMatch<>]> {
  let summary = "Adds products to a warp's 16 x 8 sums, on tensor cores";
  let description = [{
    The operands are the fragments of an `mma.sync` with 32 bytes of `term` along
    the sum. Products are exact, and their sum is rounded as the hardware does it.

    1. There are 4, 2 and 4 operands.
    2. The terms are i8 and the sums i32, or they are f16, bf16, f8E4M3FN, f8E5M2
       or f32, which stands for TF32, and the sums are f32.
  }];
  let arguments = (ins TypeAttr:$term, Variadic<I32>:$lhs, Variadic<I32>:$rhs,
                       Variadic<KernelIR_Sum>:$sums);
  let results = (outs Variadic<KernelIR_Sum>:$results);
  let assemblyFormat = [{
    $term `[` $lhs `]` `[` $rhs `]` `into` $sums attr-dict `:` type($sums)
  }];
  let hasVerifier = 1;
}

def KernelIR_WarpgroupMmaOp : KernelIR_Op<"warpgroup_mma",
    [AttrSizedOperandSegments, KernelIR_SumsMatch<>]> {
  let summary = "Adds products to the sums of four warps, straight from shared memory";
  let description = [{
    It is one group of `wgmma`, which sm_90a has: one for each step of 32 bytes along
    the sum, and for each 64 rows. The operands of one start at the offsets plus its
    entries in `lhs_steps` and `rhs_steps`. Their rows are as wide as the buffer's
    swizzle, and run along the sum. With a `panel`, they run across the sum, and go
    on that many elements further. The left operand may instead be `fragments` as in
    `kernel_ir.mma`: those of all steps, for each 64 rows in turn.

    With `clear`, the sums start from zero. With `overlapped`, it waits only for
    earlier groups, and its results may go only to another such op or to
    `kernel_ir.warpgroup_wait`.

    1. The types are as in `kernel_ir.mma`. Only 16-bit terms have a `panel`.
    2. Each buffer has a swizzle of at least 32 bytes.
    3. There is one of `lhs_steps`, or there are four fragments, for each of `rhs_steps`
       and each 64 rows. Each 64 rows have a multiple of 4 sums, up to 128.
  }];
  let arguments = (ins TypeAttr:$term,
      Arg<Optional<AnyMemRef>, "", [MemRead]>:$lhs, Optional<I32>:$lhs_offset,
      DefaultValuedAttr<DenseI64ArrayAttr, "{}">:$lhs_steps,
      OptionalAttr<I64Attr>:$lhs_panel, Variadic<I32>:$fragments,
      Arg<AnyMemRef, "", [MemRead]>:$rhs, I32:$rhs_offset, DenseI64ArrayAttr:$rhs_steps,
      OptionalAttr<I64Attr>:$rhs_panel,
      Variadic<KernelIR_Sum>:$sums, UnitAttr:$clear, UnitAttr:$overlapped);
  let results = (outs Variadic<KernelIR_Sum>:$results);
  let assemblyFormat = [{
    $term ($lhs^ `[` $lhs_offset `]` `steps` $lhs_steps)? (`panel` $lhs_panel^)?
    (`fragments` `[` $fragments^ `]`)? `,`
    $rhs `[` $rhs_offset `]` `steps` $rhs_steps (`panel` $rhs_panel^)?
    `into` $sums (`clear` $clear^)? (`overlapped` $overlapped^)? attr-dict
    `:` (`registers`):(type($lhs)^)? `,` type($rhs) `->` type($sums)
  }];
  let extraClassDeclaration = [{
    /// Returns how many steps there are for all rows together.
    size_t countLhsSteps() {
      return getLhs() ? getLhsSteps().size() : getFragments().size() / 4;
    }
  }];
  let hasVerifier = 1;
}

def KernelIR_WarpgroupWaitOp : KernelIR_Op<"warpgroup_wait", [KernelIR_SumsMatch<>]> {
  let summary = "Returns sums once every `kernel_ir.warpgroup_mma` is done";
  let arguments = (ins Variadic<KernelIR_Sum>:$sums);
  let results = (outs Variadic<KernelIR_Sum>:$results);
  let assemblyFormat = "$sums attr-dict `:` type($sums)";
}

#endif // KERNEL_IR_MATRIX_OPS
