// Each rule of KernelIR's ops.

// RUN: fusion-opt %s --split-input-file --verify-diagnostics

// alloc, rule 1.
func.func @alloc_in_global_memory() {
  // expected-error @+1 {{'kernel_ir.alloc' op must be in the workgroup address space, found 'memref<64xf32>'}}
  %s = kernel_ir.alloc block : memref<64xf32>
  return
}

// -----

// load, rule 1.
func.func @load_of_narrower_elements(%x: memref<64xf32>, %i: i32) {
  // expected-error @+1 {{'kernel_ir.load' op 'vector<2xf16>' is not made of elements as wide as 'f32'}}
  %v = kernel_ir.load %x[%i : i32] : memref<64xf32>, vector<2xf16>
  return
}

// -----

// load, rule 2.
func.func @load_of_three_words(%x: memref<64xf32>, %i: i32) {
  // expected-error @+1 {{'kernel_ir.load' op must move 1, 2, 4, 8 or 16 bytes, found 12}}
  %v = kernel_ir.load %x[%i : i32] : memref<64xf32>, vector<3xf32>
  return
}

// -----

// store, rule 1.
func.func @store_of_eight_words(%x: memref<64xf32>, %i: i32, %v: vector<8xf32>) {
  // expected-error @+1 {{'kernel_ir.store' op must move 1, 2, 4, 8 or 16 bytes, found 32}}
  kernel_ir.store %v, %x[%i : i32] : memref<64xf32>, vector<8xf32>
  return
}

// -----

// store, rule 2.
func.func @peer_of_a_block_buffer(%v: f32, %i: i32) {
  %s = kernel_ir.alloc block : memref<64xf32, #gpu.address_space<workgroup>>
  // expected-error @+1 {{'kernel_ir.store' op only a buffer of cluster scope has peers}}
  kernel_ir.store %v, %s[%i : i32] peer %i : memref<64xf32, #gpu.address_space<workgroup>>, f32
  return
}

// -----

// atomic, rule 1.
func.func @atomic_of_a_wider_value(%x: memref<64xf32>, %i: i32, %v: f64) {
  // expected-error @+1 {{'kernel_ir.atomic' op 'f64' is not made of elements as wide as 'f32'}}
  kernel_ir.atomic add %v, %x[%i : i32] : memref<64xf32>, f64
  return
}

// -----

// atomic, rule 2.
func.func @atomic_float_maximum(%x: memref<64xf32>, %i: i32, %v: f32) {
  // expected-error @+1 {{'kernel_ir.atomic' op a float can only be added}}
  kernel_ir.atomic max %v, %x[%i : i32] : memref<64xf32>, f32
  return
}

// -----

func.func @atomic_in_shared_memory(%v: f32, %i: i32) {
  %s = kernel_ir.alloc block : memref<64xf32, #gpu.address_space<workgroup>>
  // expected-error @+1 {{'kernel_ir.atomic' op the buffer must be in global memory}}
  kernel_ir.atomic add %v, %s[%i : i32] : memref<64xf32, #gpu.address_space<workgroup>>, f32
  return
}

// -----

// warp_reduce, rule 1.
func.func @combiner_takes_one_value(%v: f32) {
  // expected-error @+1 {{'kernel_ir.warp_reduce' op the combiner must take ('f32', 'f32') and yield ('f32')}}
  %r = kernel_ir.warp_reduce %v lanes 31 : f32 -> f32 {
  ^bb0(%a: f32):
    kernel_ir.yield %a : f32
  }
  return
}

// -----

// warp_reduce, rule 2.
func.func @prefix_lacks_its_result(%v: f32) {
  // expected-error @+1 {{'kernel_ir.warp_reduce' op expected results of ('f32', 'f32')}}
  %r = kernel_ir.warp_reduce %v lanes 31 prefix [0.0 : f32] : f32 -> f32 {
  ^bb0(%a: f32, %b: f32):
    kernel_ir.yield %a : f32
  }
  return
}

// -----

// warp_reduce, rule 2.
func.func @prefix_of_another_type(%v: f32) {
  // expected-error @+1 {{'kernel_ir.warp_reduce' op expected an identity of ('f32')}}
  %r:2 = kernel_ir.warp_reduce %v lanes 31 prefix [0 : i32] : f32 -> f32, f32 {
  ^bb0(%a: f32, %b: f32):
    kernel_ir.yield %a : f32
  }
  return
}

// -----

// block_reduce, rule 1.
func.func @block_combiner_yields_two_values(%v: f32, %i: i32, %on: i1) {
  // expected-error @+1 {{'kernel_ir.block_reduce' op the combiner must take ('f32', 'f32') and yield ('f32')}}
  %r = kernel_ir.block_reduce block %v member %i of 4 group %i of 1 writer %on : f32 -> f32 {
  ^bb0(%a: f32, %b: f32):
    kernel_ir.yield %a, %b : f32, f32
  }
  return
}

// -----

// poll, rule 1.
func.func @poll_of_shared_memory(%words: memref<4xi64, #gpu.address_space<workgroup>>, %i: i32) {
  // expected-error @+1 {{'kernel_ir.poll' op the buffer must be in global memory}}
  %r = kernel_ir.poll %words[%i : i32] : memref<4xi64, #gpu.address_space<workgroup>>
  return
}
