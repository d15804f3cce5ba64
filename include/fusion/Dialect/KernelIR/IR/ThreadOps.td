//===- ThreadOps.td - What one thread does --------------------------------===//

#ifndef KERNEL_IR_THREAD_OPS
#define KERNEL_IR_THREAD_OPS

include "fusion/Dialect/KernelIR/IR/KernelIRBase.td"

def KernelIR_Element : AnyTypeOf<[I8, I16, I32, I64, F16, BF16, F32, F64]>;
def KernelIR_Data
    : AnyTypeOf<[KernelIR_Element, FixedVectorOfRankAndType<[1], [KernelIR_Element]>]>;
def KernelIR_Offset : AnyTypeOf<[I32, I64]>;

def KernelIR_AllocOp : KernelIR_Op<"alloc"> {
  let summary = "Reserves shared memory for the whole kernel";
  let description = [{
    `scope` says who may touch what a thread writes there, and so which barriers
    the buffer needs. Each block of a cluster has its own copy. Buffers may be
    given overlapping offsets, in bytes; one with none overlaps no other.

    Tensor cores read their operands from a buffer with a `swizzle` of W bytes. There
    the byte that every access calls a lies at `a ^ (a / 128 % (W / 16) * 16)`, so
    that a column of 16 bytes through eight rows of W bytes is in different banks.

    1. The buffer is in the workgroup address space.
    2. An offset is a multiple of 16, or of the largest power of two that divides
       the size.
    3. W is 16, 32, 64 or 128, and the size and any offset are multiples of 8W.
  }];
  let arguments = (ins KernelIR_Scope:$scope,
      OptionalAttr<ConfinedAttr<I32Attr, [IntNonNegative]>>:$offset,
      DefaultValuedAttr<I32Attr, "0">:$swizzle);
  let results = (outs Res<StaticShapeMemRefOf<[KernelIR_Element]>, "",
                          [MemAlloc]>:$buffer);
  let assemblyFormat = [{
    $scope (`at` $offset^)? (`swizzle` $swizzle^)? attr-dict `:` type($buffer)
  }];
  let extraClassDeclaration = [{
    int64_t getBytes();
    int64_t getAlignment();
  }];
  let hasVerifier = 1;
}

def KernelIR_LoadOp : KernelIR_Op<"load"> {
  let summary = "Reads an element or a vector";
  let description = [{
    The address is `offset + displacement`, and is aligned to the size of the
    result. The result is zero where the predicate is false. A `streaming` load
    reads data that will not be needed again, and spares the L1 cache.

    1. The result's elements are as wide as the buffer's.
    2. The result has 1, 2, 4, 8 or 16 bytes.
  }];
  let arguments = (ins Arg<AnyMemRef, "", [MemRead]>:$buffer,
      KernelIR_Offset:$offset, DefaultValuedAttr<I64Attr, "0">:$displacement,
      Optional<I1>:$predicate, UnitAttr:$streaming);
  let results = (outs KernelIR_Data:$result);
  let assemblyFormat = [{
    (`streaming` $streaming^)? $buffer `[` $offset (`+` $displacement^)? `:`
    type($offset) `]` (`if` $predicate^)? attr-dict
    `:` type($buffer) `,` type($result)
  }];
  let hasVerifier = 1;
}

def KernelIR_StoreOp : KernelIR_Op<"store", [AttrSizedOperandSegments]> {
  let summary = "Writes an element or a vector";
  let description = [{
    With `peer`, the store goes to the buffer of that block of the cluster. With
    `signal` too, it counts towards what the peer expects in that turn, and no
    barrier need publish it.

    1. The rules of `kernel_ir.load` hold.
    2. Only a buffer of cluster scope has peers, or with a signal one of block
       scope.
    3. A store with a signal has a peer and at least 4 bytes, and the signal is a
       `kernel_ir.expect`.
  }];
  let arguments = (ins KernelIR_Data:$value, Arg<AnyMemRef, "", [MemWrite]>:$buffer,
      KernelIR_Offset:$offset, DefaultValuedAttr<I64Attr, "0">:$displacement,
      Optional<I1>:$predicate, Optional<I32>:$peer, Optional<I32>:$signal);
  let builders = [OpBuilder<(ins "Value":$value, "Value":$buffer, "Value":$offset,
      "int64_t":$displacement, "Value":$predicate), [{
    build($_builder, $_state, value, buffer, offset, displacement, predicate,
          Value(), Value());
  }]>];
  let assemblyFormat = [{
    $value `,` $buffer `[` $offset (`+` $displacement^)? `:` type($offset) `]`
    (`if` $predicate^)? (`peer` $peer^)? (`signal` $signal^)? attr-dict
    `:` type($buffer) `,` type($value)
  }];
  let hasVerifier = 1;
}

def KernelIR_AtomicOp : KernelIR_Op<"atomic"> {
  let summary = "Combines values into elements of global memory";
  let description = [{
    Each element of a vector is atomic by itself. A sum of floats keeps
    subnormals.

    1. The rules of `kernel_ir.load` hold.
    2. Any value can be assigned. Otherwise its elements have at least 32 bits,
       and a float can only be added.
    3. A vector that is added is of f32, and needs sm_90.
  }];
  let arguments = (ins KernelIR_AtomicKind:$kind, KernelIR_Data:$value,
      Arg<AnyMemRef, "", [MemRead, MemWrite]>:$buffer, KernelIR_Offset:$offset,
      DefaultValuedAttr<I64Attr, "0">:$displacement, Optional<I1>:$predicate);
  let assemblyFormat = [{
    $kind $value `,` $buffer `[` $offset (`+` $displacement^)? `:` type($offset)
    `]` (`if` $predicate^)? attr-dict `:` type($buffer) `,` type($value)
  }];
  let hasVerifier = 1;
}

def KernelIR_AtomicUpdateOp : KernelIR_Op<"atomic_update", [SingleBlock]> {
  let summary = "Replaces an element of global memory by a function of it";
  let description = [{
    The body runs again for as long as other threads change the element first.

    1. The body takes and yields an element of the buffer, of at least 16 bits.
  }];
  let arguments = (ins Arg<AnyMemRef, "", [MemRead, MemWrite]>:$buffer,
      KernelIR_Offset:$offset, DefaultValuedAttr<I64Attr, "0">:$displacement,
      Optional<I1>:$predicate);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $buffer `[` $offset (`+` $displacement^)? `:` type($offset) `]`
    (`if` $predicate^)? attr-dict `:` type($buffer) $region
  }];
  let hasRegionVerifier = 1;
}

def KernelIR_ExpectOp : KernelIR_Op<"expect"> {
  let summary = "Opens a turn in which a cluster's blocks store to one another";
  let description = [{
    Every block expects `bytes` from the stores that name the result as their
    `signal`, and then awaits them. The result counts how often the op has run
    before. A block can be one turn ahead of a peer and no more, so odd and even
    turns must store to different elements.
  }];
  let arguments = (ins ConfinedAttr<I32Attr, [IntMinValue<4>, IntMaxValue<1048575>]>:$bytes);
  let results = (outs I32:$turn);
  let assemblyFormat = "$bytes attr-dict";
}

def KernelIR_AwaitOp : KernelIR_Op<"await"> {
  let summary = "Waits until what the block expects can be read";
  let description = [{
    1. The turn is a `kernel_ir.expect`.
  }];
  let arguments = (ins I32:$turn);
  let assemblyFormat = "$turn attr-dict";
  let hasVerifier = 1;
}

def KernelIR_ResidentClustersOp : KernelIR_Op<"resident_clusters"> {
  let summary = "How many clusters of a kernel the device holds at once";
  let description = [{
    This op is for the host plan. The result is 0 if the device cannot run
    clusters of `size` blocks of the kernel.
  }];
  let arguments = (ins SymbolRefAttr:$kernel, ConfinedAttr<I32Attr, [IntMinValue<1>]>:$size);
  let results = (outs Index:$count);
  let assemblyFormat = "$kernel `of` $size attr-dict";
}

def KernelIR_KeepPackedOp : KernelIR_Op<"keep_packed", [Pure, SameOperandsAndResultType]> {
  let summary = "Returns a pair of 16-bit floats as a new value";
  let description = [{
    Neither LLVM nor `ptxas` can tell that the result is the operand. They
    therefore widen it again where it is used, and until then hold the pair in one
    register, and not its widened elements in two.
  }];
  let arguments = (ins FixedVectorOfLengthAndType<[2], [F16, BF16]>:$pair);
  let results = (outs FixedVectorOfLengthAndType<[2], [F16, BF16]>:$result);
  let assemblyFormat = "$pair attr-dict `:` type($pair)";
}

def KernelIR_BarrierOp : KernelIR_Op<"barrier"> {
  let summary = "Waits for the threads of a block or a cluster";
  let description = [{
    What any of them wrote to shared memory before it, all can read after it.
  }];
  let arguments = (ins KernelIR_Scope:$scope);
  let assemblyFormat = "$scope attr-dict";
}

def KernelIR_PollOp : KernelIR_Op<"poll"> {
  let summary = "Reads a word of global memory that another block may be writing";
  let description = [{
    The address and the predicate are as in `kernel_ir.load`. It is atomic, and
    orders no other access.

    1. The buffer is in global memory.
  }];
  let arguments = (ins Arg<MemRefOf<[I64]>, "", [MemRead, MemWrite]>:$buffer,
      KernelIR_Offset:$offset, DefaultValuedAttr<I64Attr, "0">:$displacement,
      Optional<I1>:$predicate);
  let results = (outs I64:$result);
  let assemblyFormat = [{
    $buffer `[` $offset (`+` $displacement^)? `:` type($offset) `]`
    (`if` $predicate^)? attr-dict `:` type($buffer)
  }];
  let hasVerifier = 1;
}

def KernelIR_TakeTicketOp : KernelIR_Op<"take_ticket"> {
  let summary = "How many other blocks have been here";
  let description = [{
    Counts the block in the first word of `tickets`, which starts at zero and
    belongs to this launch alone. A block with a lower ticket has started, so
    this one may wait for it.
  }];
  let arguments = (ins Arg<MemRefOf<[I64]>, "", [MemRead, MemWrite]>:$tickets);
  let results = (outs I32:$result);
  let assemblyFormat = "$tickets attr-dict `:` type($tickets)";
}

def KernelIR_ArriveLastOp : KernelIR_Op<"arrive_last"> {
  let summary = "Whether all other blocks have been here";
  let description = [{
    Counts the block in `tickets[slot]`, which starts at zero and belongs to this
    launch alone. The result is true in the block that brings the count to the
    size of the grid, and that block sees what the others stored before. No block
    waits.
  }];
  let arguments = (ins Arg<MemRefOf<[I32]>, "", [MemRead, MemWrite]>:$tickets,
                       I32:$slot);
  let results = (outs I1:$result);
  let assemblyFormat = "$tickets `[` $slot `]` attr-dict `:` type($tickets)";
}

class KernelIR_ReductionOp<string mnemonic, list<Trait> traits = []>
    : KernelIR_Op<mnemonic, !listconcat(traits, [SingleBlock])> {
  let results = (outs Variadic<KernelIR_Scalar>:$results);
  let regions = (region SizedRegion<1>:$combiner);
  let hasRegionVerifier = 1;
}

def KernelIR_WarpReduceOp : KernelIR_ReductionOp<"warp_reduce"> {
  let summary = "Combines values across lanes";
  let description = [{
    Lanes whose numbers differ only in the bits of `lanes` form a group, and all
    of them receive the same bits. With `prefix`, which gives the identities,
    there is a second set of results: the combination of the lower lanes only.

    1. The combiner takes the values' types twice and yields them once.
    2. The results have the values' types, twice over with `prefix`.
  }];
  let arguments = (ins Variadic<KernelIR_Scalar>:$values,
      ConfinedAttr<I32Attr, [IntMinValue<1>, IntMaxValue<31>]>:$lanes,
      OptionalAttr<ArrayAttr>:$prefix);
  let assemblyFormat = [{
    $values `lanes` $lanes (`prefix` $prefix^)? attr-dict
    `:` type($values) `->` type($results) $combiner
  }];
}

def KernelIR_BlockReduceOp : KernelIR_ReductionOp<"block_reduce"> {
  let summary = "Combines values across warps, or across a cluster's blocks";
  let description = [{
    Each thread is one `member` of one `group`. Of the threads that are the same
    member of the same group, which hold the same values, exactly one is the
    `writer`.
    Every thread receives the combination of its group's members, in order. At
    cluster scope, the members are the cluster's blocks.

    1. The rules of `kernel_ir.warp_reduce` hold.
  }];
  let arguments = (ins KernelIR_Scope:$scope, Variadic<KernelIR_Scalar>:$values,
      I32:$member, ConfinedAttr<I32Attr, [IntMinValue<1>, IntMaxValue<32>]>:$members,
      I32:$group, ConfinedAttr<I32Attr, [IntMinValue<1>, IntMaxValue<1024>]>:$groups,
      I1:$writer, OptionalAttr<ArrayAttr>:$prefix);
  let assemblyFormat = [{
    $scope $values `member` $member `of` $members `group` $group `of` $groups
    `writer` $writer (`prefix` $prefix^)? attr-dict
    `:` type($values) `->` type($results) $combiner
  }];
}

def KernelIR_YieldOp : KernelIR_Op<"yield",
    [Pure, Terminator,
     ParentOneOf<["WarpReduceOp", "BlockReduceOp", "AtomicUpdateOp",
                  "TileStoreOp", "FoldOp", "ReduceOp", "ScanOp"]>]> {
  let summary = "Ends a combiner or an update";
  let arguments = (ins Variadic<KernelIR_Scalar>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
}

#endif // KERNEL_IR_THREAD_OPS
