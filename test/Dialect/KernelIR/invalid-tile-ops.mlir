// Each rule of a layout and of the ops on tiles.

// RUN: fusion-opt %s --split-input-file --verify-diagnostics

// layout, rule 1.
// expected-error @+1 {{expected warps, lanes and registers, of sizes from 2 to 1024}}
func.func private @outer_factor(tensor<64xf32, #kernel_ir.layout<[grid(d0, 2), lanes(d0, 32)]>>)

// -----

// layout, rule 1.
// expected-error @+1 {{expected warps, lanes and registers, of sizes from 2 to 1024}}
func.func private @factor_of_one(tensor<32xf32, #kernel_ir.layout<[lanes(d0, 32), regs(d0, 1)]>>)

// -----

// layout, rule 1.
// expected-error @+1 {{expected warps, lanes and registers, of sizes from 2 to 1024}}
func.func private @factor_of_unknown_size(tensor<32xf32, #kernel_ir.layout<[lanes(d0, 32), regs(d0, ?)]>>)

// -----

// layout, rule 1.
// expected-error @+1 {{only threads can be replicas}}
func.func private @replicated_registers(tensor<32xf32, #kernel_ir.layout<[lanes(d0, 32), regs(_, 2)]>>)

// -----

// layout, rule 2.
// expected-error @+1 {{a layout must have 32 lanes, found 16}}
func.func private @half_a_warp(tensor<16xf32, #kernel_ir.layout<[lanes(d0, 16)]>>)

// -----

// layout, rule 2.
// expected-error @+1 {{a layout has at most 32 warps, found 64}}
func.func private @too_many_warps(tensor<2048xf32, #kernel_ir.layout<[warps(d0, 64), lanes(d0, 32)]>>)

// -----

// layout, rule 2.
// expected-error @+1 {{a layout has at most 16384 registers, found 32768}}
func.func private @too_many_registers(tensor<32768xf32, #kernel_ir.layout<[lanes(_, 32), regs(d0, 1024), regs(d0, 32)]>>)

// -----

// layout, rule 3.
// expected-error @+1 {{there is no dimension d1}}
func.func private @dimension_past_rank(tensor<32xf32, #kernel_ir.layout<[lanes(d1, 32)]>>)

// -----

// layout, rule 3.
// expected-error @+1 {{the factors of d0 multiply to 32, expected 64}}
func.func private @factors_fall_short(tensor<64xf32, #kernel_ir.layout<[lanes(d0, 32)]>>)

// -----

// layout, rule 3.
// expected-error @+1 {{a tile of one element must be a scalar}}
func.func private @tile_of_one_element(tensor<1xf32, #kernel_ir.layout<[lanes(_, 32)]>>)

// -----

#lanes = #kernel_ir.layout<[lanes(d0, 32)]>
!F = tensor<32xf32, #lanes>
func.func @tensor_with_no_layout(%x: tensor<32xf32>) {
  // expected-error @+1 {{'kernel_ir.tile.broadcast' op operand #0 must be index, or number of 1, 8, 16, 32 or 64 bits or tile of index, or number of 1, 8, 16, 32 or 64 bits, but got 'tensor<32xf32>'}}
  %0 = kernel_ir.tile.broadcast %x : tensor<32xf32> to !F
  return
}

// -----

#lanes = #kernel_ir.layout<[lanes(d0, 32)]>
func.func @element_of_odd_width(%x: i24) {
  // expected-error @+1 {{'kernel_ir.tile.broadcast' op operand #0 must be index, or number of 1, 8, 16, 32 or 64 bits or tile of index, or number of 1, 8, 16, 32 or 64 bits, but got 'i24'}}
  %0 = kernel_ir.tile.broadcast %x : i24 to tensor<32xi24, #lanes>
  return
}

// -----

#rows = #kernel_ir.layout<[regs(d0, 32), lanes(d1, 32)]>
// position, rule 1.
func.func @position_along_two_dimensions() {
  // expected-error @+1 {{'kernel_ir.tile.position' op must be longer than 1 along one dimension, found 'tensor<32x32xindex, #kernel_ir.layout<[regs(d0, 32), lanes(d1, 32)]>>'}}
  %0 = kernel_ir.tile.position : tensor<32x32xindex, #rows>
  return
}

// -----

// position, rule 1.
func.func @scalar_position() {
  // expected-error @+1 {{'kernel_ir.tile.position' op must be longer than 1 along one dimension, found 'index'}}
  %0 = kernel_ir.tile.position : index
  return
}

// -----

#lanes = #kernel_ir.layout<[lanes(d0, 32)]>
!I = tensor<32xindex, #lanes>
func.func @index_of_two_expressions(%i: !I) {
  // expected-error @+1 {{'kernel_ir.tile.index' op expected 1 expression, found 2}}
  %0 = kernel_ir.tile.index [%i, %i + 1] : (!I) -> !I
  return
}

// -----

#lanes = #kernel_ir.layout<[lanes(d0, 32)]>
#four = #kernel_ir.layout<[lanes(d0, 32), regs(d0, 4)]>
!I = tensor<32xindex, #lanes>
!I4 = tensor<128xindex, #four>
// index, rule 1.
func.func @input_larger_than_result(%i: !I4) {
  // expected-error @+1 {{'kernel_ir.tile.index' op 'tensor<128xindex, #kernel_ir.layout<[lanes(d0, 32), regs(d0, 4)]>>' cannot be broadcast to 'tensor<32xindex, #kernel_ir.layout<[lanes(d0, 32)]>>'}}
  %0 = kernel_ir.tile.index [%i] : (!I4) -> !I
  return
}

// -----

#lanes = #kernel_ir.layout<[lanes(d0, 32)]>
!I = tensor<32xindex, #lanes>
// index, rule 2.
func.func @tile_as_symbol(%i: !I) {
  // expected-error @+1 {{'kernel_ir.tile.index' op a symbol must be a scalar}}
  %0 = kernel_ir.tile.index [symbol(%i)] : (!I) -> !I
  return
}

// -----

#lanes = #kernel_ir.layout<[lanes(d0, 32)]>
!I = tensor<32xindex, #lanes>
// index, rule 2.
func.func @division_by_zero(%i: !I) {
  // expected-error @+1 {{'kernel_ir.tile.index' op a divisor must be positive, found 0}}
  %0 = kernel_ir.tile.index [%i floordiv 0] : (!I) -> !I
  return
}

// -----

#lanes = #kernel_ir.layout<[lanes(d0, 32)]>
!I = tensor<32xindex, #lanes>
// index, rule 1.
func.func @scalar_mask_of_a_tile(%i: !I) {
  // expected-error @+1 {{'kernel_ir.tile.within' op 'tensor<32xindex, #kernel_ir.layout<[lanes(d0, 32)]>>' cannot be broadcast to 'i1'}}
  %0 = kernel_ir.tile.within [%i] : (!I) -> i1
  return
}

// -----

#four = #kernel_ir.layout<[lanes(d0, 32), regs(d0, 4)]>
#apart = #kernel_ir.layout<[regs(d0, 4), lanes(d0, 32)]>
!F4 = tensor<128xf32, #four>
!Apart = tensor<128xf32, #apart>
// broadcast, rule 1.
func.func @broadcast_moves_elements(%x: !F4) {
  // expected-error @+1 {{'kernel_ir.tile.broadcast' op 'tensor<128xf32, #kernel_ir.layout<[lanes(d0, 32), regs(d0, 4)]>>' cannot be broadcast to 'tensor<128xf32, #kernel_ir.layout<[regs(d0, 4), lanes(d0, 32)]>>'}}
  %0 = kernel_ir.tile.broadcast %x : !F4 to !Apart
  return
}

// -----

#lanes = #kernel_ir.layout<[lanes(d0, 32)]>
#four = #kernel_ir.layout<[lanes(d0, 32), regs(d0, 4)]>
!F = tensor<32xf32, #lanes>
!F4 = tensor<128xf32, #four>
// convert, rule 1.
func.func @convert_changes_shape(%x: !F) {
  // expected-error @+1 {{'kernel_ir.tile.convert' op the source and the result must differ only in layout}}
  %0 = kernel_ir.tile.convert %x order [0] from !F to !F4
  return
}

// -----

#rows = #kernel_ir.layout<[regs(d0, 32), lanes(d1, 32)]>
#columns = #kernel_ir.layout<[regs(d1, 32), lanes(d0, 32)]>
!Rows = tensor<32x32xf32, #rows>
!Columns = tensor<32x32xf32, #columns>
// convert, rule 2.
func.func @order_repeats_a_dimension(%x: !Rows) {
  // expected-error @+1 {{'kernel_ir.tile.convert' op the order must name each dimension that is longer than 1, once}}
  %0 = kernel_ir.tile.convert %x order [0, 0] from !Rows to !Columns
  return
}

// -----

#lanes = #kernel_ir.layout<[lanes(d0, 32)]>
#rows = #kernel_ir.layout<[regs(d0, 32), lanes(d1, 32)]>
#columns = #kernel_ir.layout<[regs(d1, 32), lanes(d0, 32)]>
!I = tensor<32xindex, #lanes>
!Rows = tensor<32x32xf32, #rows>
!Columns = tensor<32x32xf32, #columns>
// convert, rule 3.
func.func @shift_fits_neither_side(%x: !Rows, %s: tensor<32xindex, #lanes>) {
  // expected-error @+1 {{'kernel_ir.tile.convert' op 'tensor<32xindex, #kernel_ir.layout<[lanes(d0, 32)]>>' cannot be broadcast to 'tensor<32x32xf32, #kernel_ir.layout<[regs(d0, 32), lanes(d1, 32)]>>'}}
  %0 = kernel_ir.tile.convert %x order [0, 1] shift %s : !I from !Rows to !Columns
  return
}

// -----

#rows = #kernel_ir.layout<[regs(d0, 32), lanes(d1, 32)]>
#columns = #kernel_ir.layout<[regs(d1, 32), lanes(d0, 32)]>
#row = #kernel_ir.layout<[lanes(d1, 32)]>
!Rows = tensor<32x32xf32, #rows>
!Columns = tensor<32x32xf32, #columns>
!Row = tensor<1x32xindex, #row>
// convert, rule 3.
func.func @shift_varies_along_its_dimension(%x: !Rows, %s: !Row) {
  // expected-error @+1 {{'kernel_ir.tile.convert' op the shift must be the same all along d1}}
  %0 = kernel_ir.tile.convert %x order [0, 1] shift %s : !Row from !Rows to !Columns
  return
}

// -----

#lanes = #kernel_ir.layout<[lanes(d0, 32)]>
!F = tensor<32xf32, #lanes>
!I = tensor<32xindex, #lanes>
// load, rule 1.
func.func @load_of_another_width(%x: memref<?xf16>, %i: !I) {
  // expected-error @+1 {{'kernel_ir.tile.load' op 'f32' is not made of elements as wide as 'f16'}}
  %0 = kernel_ir.tile.load %x[%i] : memref<?xf16>, !F
  return
}

// -----

#lanes = #kernel_ir.layout<[lanes(d0, 32)]>
!F = tensor<32xf32, #lanes>
!I = tensor<32xindex, #lanes>
// load, rule 2.
func.func @realigned_with_no_vectors(%x: memref<?xf32>, %i: !I) {
  // expected-error @+1 {{'kernel_ir.tile.load' op to be realigned, its layout must end in lanes and 8 or 16 bytes of registers, along one dimension}}
  %0 = kernel_ir.tile.load %x[%i] realigned : memref<?xf32>, !F
  return
}

// -----

#lanes = #kernel_ir.layout<[lanes(d0, 32)]>
!F = tensor<32xf32, #lanes>
!I = tensor<32xindex, #lanes>
!M = tensor<32xi1, #lanes>
func.func @mask_that_is_data(%x: memref<?xf32>, %i: !I, %m: !M) {
  // expected-error @+1 {{'kernel_ir.tile.load' op the mask must be a 'kernel_ir.tile.within'}}
  %0 = kernel_ir.tile.load %x[%i] if %m : memref<?xf32>, !F
  return
}

// -----

#lanes = #kernel_ir.layout<[lanes(d0, 32)]>
!F = tensor<32xf32, #lanes>
!I = tensor<32xindex, #lanes>
// store, rule 1.
func.func @store_of_another_width(%v: !F, %x: memref<?xf64>, %i: !I) {
  // expected-error @+1 {{'kernel_ir.tile.store' op 'f32' is not made of elements as wide as 'f64'}}
  kernel_ir.tile.store %v, %x[%i] : memref<?xf64>, !F
  return
}

// -----

#lanes = #kernel_ir.layout<[lanes(d0, 32)]>
!F = tensor<32xf32, #lanes>
!I = tensor<32xindex, #lanes>
// store, rule 2.
func.func @kind_of_a_plain_store(%v: !F, %x: memref<?xf32>, %i: !I) {
  // expected-error @+1 {{'kernel_ir.tile.store' op only an atomic store has a kind, and then no combiner}}
  kernel_ir.tile.store %v, %x[%i] kind add : memref<?xf32>, !F
  return
}

// -----

#lanes = #kernel_ir.layout<[lanes(d0, 32)]>
!F = tensor<32xf32, #lanes>
!I = tensor<32xindex, #lanes>
// store, rule 2.
func.func @kind_and_combiner(%v: !F, %x: memref<?xf32>, %i: !I) {
  // expected-error @+1 {{'kernel_ir.tile.store' op only an atomic store has a kind, and then no combiner}}
  kernel_ir.tile.store %v, %x[%i] mode atomic kind add : memref<?xf32>, !F {
  ^bb0(%a: f32, %b: f32):
    kernel_ir.yield %a : f32
  }
  return
}

// -----

#lanes = #kernel_ir.layout<[lanes(d0, 32)]>
!F = tensor<32xf32, #lanes>
!I = tensor<32xindex, #lanes>
!Shared = memref<128xf32, #gpu.address_space<workgroup>>
// store, rule 3.
func.func @atomic_to_shared_memory(%v: !F, %i: !I) {
  %s = kernel_ir.alloc block : !Shared
  // expected-error @+1 {{'kernel_ir.tile.store' op the buffer must be in global memory}}
  kernel_ir.tile.store %v, %s[%i] mode atomic kind add : !Shared, !F
  return
}

// -----

#lanes = #kernel_ir.layout<[lanes(d0, 32)]>
!F = tensor<32xf32, #lanes>
!I = tensor<32xindex, #lanes>
// store, rule 3.
func.func @atomic_maximum_of_floats(%v: !F, %x: memref<?xf32>, %i: !I) {
  // expected-error @+1 {{'kernel_ir.tile.store' op has no atomic 'max' of 'f32'}}
  kernel_ir.tile.store %v, %x[%i] mode atomic kind max : memref<?xf32>, !F
  return
}

// -----

// store, rule 3.
func.func @atomic_combiner_of_bytes(%v: i8, %x: memref<?xi8>, %i: index) {
  // expected-error @+1 {{'kernel_ir.tile.store' op can combine atomically only 16 bits or more, found 'i8'}}
  kernel_ir.tile.store %v, %x[%i] mode atomic : memref<?xi8>, i8 {
  ^bb0(%a: i8, %b: i8):
    kernel_ir.yield %a : i8
  }
  return
}

// -----

#lanes = #kernel_ir.layout<[lanes(d0, 32)]>
!F = tensor<32xf32, #lanes>
// stash, rule 1.
func.func @stash_in_global_memory(%v: !F, %x: memref<?xf32>, %i: index) {
  // expected-error @+1 {{'kernel_ir.tile.stash' op the buffer must be a 'kernel_ir.alloc'}}
  kernel_ir.tile.stash %v, %x[%i] : memref<?xf32>, !F
  return
}

// -----

#lanes = #kernel_ir.layout<[lanes(d0, 32)]>
!Shared = memref<128xf32, #gpu.address_space<workgroup>>
// stash, rule 1.
func.func @fetch_of_another_width(%i: index) {
  %s = kernel_ir.alloc block : !Shared
  // expected-error @+1 {{'kernel_ir.tile.fetch' op 'f16' is not made of elements as wide as 'f32'}}
  %0 = kernel_ir.tile.fetch %s[%i] : !Shared, tensor<32xf16, #lanes>
  return
}

// -----

#lanes = #kernel_ir.layout<[lanes(d0, 32)]>
!M = tensor<32xi1, #lanes>
// flag, rule 1.
func.func @flag_in_shared_memory(%c: !M, %code: i32) {
  %s = kernel_ir.alloc block : memref<1xi32, #gpu.address_space<workgroup>>
  // expected-error @+1 {{'kernel_ir.tile.flag' op the buffer must be in global memory}}
  kernel_ir.tile.flag %c, %code, %s : memref<1xi32, #gpu.address_space<workgroup>>, !M
  return
}

// -----

#lanes = #kernel_ir.layout<[lanes(d0, 32)]>
!F = tensor<32xf32, #lanes>
// fold, rule 1.
func.func @fold_over_lanes(%x: !F) {
  // expected-error @+1 {{'kernel_ir.tile.fold' op cannot turn 'tensor<32xf32, #kernel_ir.layout<[lanes(d0, 32)]>>' into 'f32'}}
  %0 = kernel_ir.tile.fold %x identity [0.0 : f32] : (!F) -> f32 {
  ^bb0(%a: f32, %b: f32):
    kernel_ir.yield %a : f32
  }
  return
}

// -----

#lanes = #kernel_ir.layout<[lanes(d0, 32)]>
#four = #kernel_ir.layout<[lanes(d0, 32), regs(d0, 4)]>
#apart = #kernel_ir.layout<[regs(d0, 4), lanes(d0, 32)]>
!F = tensor<32xf32, #lanes>
!F4 = tensor<128xf32, #four>
!Apart = tensor<128xf32, #apart>
// fold, rule 1.
func.func @inputs_in_two_layouts(%x: !F4, %y: !Apart) {
  // expected-error @+1 {{'kernel_ir.tile.fold' op expected inputs of ('tensor<128xf32, #kernel_ir.layout<[lanes(d0, 32), regs(d0, 4)]>>', 'tensor<128xf32, #kernel_ir.layout<[lanes(d0, 32), regs(d0, 4)]>>')}}
  %0:2 = kernel_ir.tile.fold %x, %y identity [0.0 : f32] : (!F4, !Apart) -> (!F, !F) {
  ^bb0(%a: f32, %b: f32):
    kernel_ir.yield %a : f32
  }
  return
}

// -----

#lanes = #kernel_ir.layout<[lanes(d0, 32)]>
#four = #kernel_ir.layout<[lanes(d0, 32), regs(d0, 4)]>
!F = tensor<32xf32, #lanes>
!F4 = tensor<128xf32, #four>
// fold, rule 1.
func.func @init_unlike_the_result(%x: !F4) {
  // expected-error @+1 {{'kernel_ir.tile.fold' op expected inits of ('tensor<32xf32, #kernel_ir.layout<[lanes(d0, 32)]>>')}}
  %0 = kernel_ir.tile.fold %x into %x identity [0.0 : f32] : (!F4, !F4) -> !F {
  ^bb0(%a: f32, %b: f32):
    kernel_ir.yield %a : f32
  }
  return
}

// -----

#lanes = #kernel_ir.layout<[lanes(d0, 32)]>
#four = #kernel_ir.layout<[lanes(d0, 32), regs(d0, 4)]>
!F = tensor<32xf32, #lanes>
!F4 = tensor<128xf32, #four>
// fold, rule 2.
func.func @combiner_of_another_type(%x: !F4) {
  // expected-error @+1 {{'kernel_ir.tile.fold' op the combiner must take ('f32', 'f32') and yield ('f32')}}
  %0 = kernel_ir.tile.fold %x identity [0.0 : f32] : (!F4) -> !F {
  ^bb0(%a: i32, %b: i32):
    kernel_ir.yield %a : i32
  }
  return
}

// -----

#lanes = #kernel_ir.layout<[lanes(d0, 32)]>
#four = #kernel_ir.layout<[lanes(d0, 32), regs(d0, 4)]>
!F = tensor<32xf32, #lanes>
!F4 = tensor<128xf32, #four>
// fold, rule 2.
func.func @identity_of_another_type(%x: !F4) {
  // expected-error @+1 {{'kernel_ir.tile.fold' op expected an identity of ('f32')}}
  %0 = kernel_ir.tile.fold %x identity [0 : i32] : (!F4) -> !F {
  ^bb0(%a: f32, %b: f32):
    kernel_ir.yield %a : f32
  }
  return
}

// -----

#lanes = #kernel_ir.layout<[lanes(d0, 32)]>
#four = #kernel_ir.layout<[lanes(d0, 32), regs(d0, 4)]>
!F = tensor<32xf32, #lanes>
!F4 = tensor<128xf32, #four>
// fold, rule 2.
func.func @tile_in_a_combiner(%x: !F4) {
  %0 = kernel_ir.tile.fold %x identity [0.0 : f32] : (!F4) -> !F {
  ^bb0(%a: f32, %b: f32):
    // expected-error @+1 {{'kernel_ir.tile.broadcast' op works on tiles, so no combiner may hold it}}
    %1 = kernel_ir.tile.broadcast %a : f32 to !F
    kernel_ir.yield %a : f32
  }
  return
}

// -----

#lanes = #kernel_ir.layout<[lanes(d0, 32)]>
#four = #kernel_ir.layout<[lanes(d0, 32), regs(d0, 4)]>
!F = tensor<32xf32, #lanes>
!I4 = tensor<128xindex, #four>
!M4 = tensor<128xi1, #four>
// fold, rule 3.
func.func @mask_larger_than_the_inputs(%x: !F, %i: !I4) {
  %m = kernel_ir.tile.within [%i] : (!I4) -> !M4
  // expected-error @+1 {{'kernel_ir.tile.fold' op 'tensor<128xi1, #kernel_ir.layout<[lanes(d0, 32), regs(d0, 4)]>>' cannot be broadcast to 'tensor<32xf32, #kernel_ir.layout<[lanes(d0, 32)]>>'}}
  %0 = kernel_ir.tile.fold %x if %m identity [0.0 : f32] : (!F, !M4) -> !F {
  ^bb0(%a: f32, %b: f32):
    kernel_ir.yield %a : f32
  }
  return
}

// -----

#lanes = #kernel_ir.layout<[lanes(d0, 32)]>
#four = #kernel_ir.layout<[lanes(d0, 32), regs(d0, 4)]>
!F = tensor<32xf32, #lanes>
!F4 = tensor<128xf32, #four>
// dot, rule 1.
func.func @one_operand_lacks_the_sum(%x: !F4, %y: !F) {
  // expected-error @+1 {{'kernel_ir.tile.dot' op the operands differ in the registers that it sums}}
  %0 = kernel_ir.tile.dot %x, %y : (!F4, !F) -> !F
  return
}

// -----

#four = #kernel_ir.layout<[lanes(d0, 32), regs(d0, 4)]>
!F4 = tensor<128xf32, #four>
// dot, rule 1.
func.func @dot_over_lanes(%x: !F4) {
  // expected-error @+1 {{'kernel_ir.tile.dot' op 'tensor<32xf32, #kernel_ir.layout<[lanes(d0, 32)]>>' cannot be broadcast to 'f32'}}
  %0 = kernel_ir.tile.dot %x, %x : (!F4, !F4) -> f32
  return
}

// -----

#lanes = #kernel_ir.layout<[lanes(d0, 32)]>
#four = #kernel_ir.layout<[lanes(d0, 32), regs(d0, 4)]>
!F = tensor<32xf32, #lanes>
!F4 = tensor<128xf32, #four>
// dot, rule 2.
func.func @init_unlike_the_sum(%x: !F4) {
  // expected-error @+1 {{'kernel_ir.tile.dot' op expected operands of 'f32', and an init of the result's type}}
  %0 = kernel_ir.tile.dot %x, %x into %x : (!F4, !F4, !F4) -> !F
  return
}

// -----

#own = #kernel_ir.layout<[lanes(_, 32), regs(d0, 4)]>
!Own = tensor<4xf32, #own>
// dot, rule 2.
func.func @sum_of_another_type(%x: !Own) {
  // expected-error @+1 {{'kernel_ir.tile.dot' op expected operands of 'f64', and an init of the result's type}}
  %0 = kernel_ir.tile.dot %x, %x : (!Own, !Own) -> f64
  return
}

// -----

#four = #kernel_ir.layout<[lanes(d0, 32), regs(d0, 4)]>
!F4 = tensor<128xf32, #four>
// reduce, rule 1.
func.func @reduce_over_registers(%x: !F4) {
  // expected-error @+1 {{'kernel_ir.tile.reduce' op cannot turn 'tensor<128xf32, #kernel_ir.layout<[lanes(d0, 32), regs(d0, 4)]>>' into 'f32'}}
  %0 = kernel_ir.tile.reduce %x : (!F4) -> f32 {
  ^bb0(%a: f32, %b: f32):
    kernel_ir.yield %a : f32
  }
  return
}

// -----

#lanes = #kernel_ir.layout<[lanes(d0, 32)]>
!F = tensor<32xf32, #lanes>
// reduce, rule 2.
func.func @reduce_by_another_type(%x: !F) {
  // expected-error @+1 {{'kernel_ir.tile.reduce' op the combiner must take ('f32', 'f32') and yield ('f32')}}
  %0 = kernel_ir.tile.reduce %x : (!F) -> f32 {
  ^bb0(%a: i32, %b: i32):
    kernel_ir.yield %a : i32
  }
  return
}

// -----

#lanes = #kernel_ir.layout<[lanes(d0, 32)]>
!F = tensor<32xf32, #lanes>
// reduce, rule 3.
func.func @cluster_is_an_outer_digit(%x: !F) {
  %c2 = arith.constant 2 : index
  %block:2 = kernel_ir.tile.block %c2, %c2 : index, index
  // expected-error @+1 {{'kernel_ir.tile.reduce' op the cluster must be the last digit of a 'kernel_ir.tile.block', of constant extent}}
  %0 = kernel_ir.tile.reduce %x cluster %block#0 : (!F) -> f32 {
  ^bb0(%a: f32, %b: f32):
    kernel_ir.yield %a : f32
  }
  return
}

// -----

#lanes = #kernel_ir.layout<[lanes(d0, 32)]>
!F = tensor<32xf32, #lanes>
// reduce, rule 3.
func.func @cluster_of_unknown_size(%x: !F, %n: index) {
  %block = kernel_ir.tile.block %n : index
  // expected-error @+1 {{'kernel_ir.tile.reduce' op the cluster must be the last digit of a 'kernel_ir.tile.block', of constant extent}}
  %0 = kernel_ir.tile.reduce %x cluster %block : (!F) -> f32 {
  ^bb0(%a: f32, %b: f32):
    kernel_ir.yield %a : f32
  }
  return
}

// -----

#lanes = #kernel_ir.layout<[lanes(d0, 32)]>
!F = tensor<32xf32, #lanes>
// scan, rule 1.
func.func @inits_but_no_totals(%x: !F, %s: f32) {
  // expected-error @+1 {{'kernel_ir.tile.scan' op expected totals of ('f32')}}
  %0 = kernel_ir.tile.scan %x along 0 after %s identity [0.0 : f32] : (!F, f32) -> !F {
  ^bb0(%a: f32, %b: f32):
    kernel_ir.yield %a : f32
  }
  return
}

// -----

#lanes = #kernel_ir.layout<[lanes(d0, 32)]>
!F = tensor<32xf32, #lanes>
// scan, rule 1.
func.func @inits_keep_the_dimension(%x: !F) {
  // expected-error @+1 {{'kernel_ir.tile.scan' op expected inits of ('f32')}}
  %0:2 = kernel_ir.tile.scan %x along 0 after %x identity [0.0 : f32] : (!F, !F) -> (!F, f32) {
  ^bb0(%a: f32, %b: f32):
    kernel_ir.yield %a : f32
  }
  return
}

// -----

#lanes = #kernel_ir.layout<[lanes(d0, 32)]>
#four = #kernel_ir.layout<[lanes(d0, 32), regs(d0, 4)]>
!F = tensor<32xf32, #lanes>
!I4 = tensor<128xindex, #four>
!M4 = tensor<128xi1, #four>
// scan, rule 2.
func.func @scan_under_a_larger_mask(%x: !F, %i: !I4) {
  %m = kernel_ir.tile.within [%i] : (!I4) -> !M4
  // expected-error @+1 {{'kernel_ir.tile.scan' op 'tensor<128xi1, #kernel_ir.layout<[lanes(d0, 32), regs(d0, 4)]>>' cannot be broadcast to 'tensor<32xf32, #kernel_ir.layout<[lanes(d0, 32)]>>'}}
  %0 = kernel_ir.tile.scan %x along 0 if %m identity [0.0 : f32] : (!F, !M4) -> !F {
  ^bb0(%a: f32, %b: f32):
    kernel_ir.yield %a : f32
  }
  return
}

// -----

#lanes = #kernel_ir.layout<[lanes(d0, 32)]>
!F = tensor<32xf32, #lanes>
// scan, rule 3.
func.func @ordered_scan_across_lanes(%x: !F) {
  // expected-error @+1 {{'kernel_ir.tile.scan' op an ordered scan must run along registers alone}}
  %0 = kernel_ir.tile.scan %x along 0 ordered identity [0.0 : f32] : (!F) -> !F {
  ^bb0(%a: f32, %b: f32):
    kernel_ir.yield %a : f32
  }
  return
}

// -----

#own = #kernel_ir.layout<[lanes(_, 32), regs(d0, 4)]>
!Own = tensor<4xf32, #own>
func.func @scan_along_a_negative_dimension(%x: !Own) {
  // expected-error @+1 {{'kernel_ir.tile.scan' op attribute 'dim' failed to satisfy constraint: 32-bit signless integer attribute whose value is non-negative}}
  %0 = kernel_ir.tile.scan %x along -1 identity [0.0 : f32] : (!Own) -> !Own {
  ^bb0(%a: f32, %b: f32):
    kernel_ir.yield %a : f32
  }
  return
}

// -----

// await, rule 1.
func.func @await_of_shared_memory(%words: memref<4xi64, #gpu.address_space<workgroup>>, %i: index) {
  // expected-error @+1 {{'kernel_ir.tile.await' op the buffer must be in global memory}}
  %r = kernel_ir.tile.await %words[%i] : memref<4xi64, #gpu.address_space<workgroup>>, i64
  return
}
