// Each rule of the ops that feed and use tensor cores.

// RUN: fusion-opt %s --split-input-file --verify-diagnostics

// alloc, rule 3.
func.func @swizzle_of_no_such_width() {
  // expected-error @+1 {{'kernel_ir.alloc' op a swizzle is of 16, 32, 64 or 128 bytes, and the buffer a multiple of eight times that}}
  %s = kernel_ir.alloc block swizzle 48 : memref<1024xbf16, #gpu.address_space<workgroup>>
  return
}

// -----

// copy, rule 1.
func.func @copy_of_two_bytes(%x: memref<?xbf16>, %i: i32) {
  %s = kernel_ir.alloc block swizzle 32 : memref<1024xbf16, #gpu.address_space<workgroup>>
  // expected-error @+1 {{'kernel_ir.copy' op must copy 4, 8 or 16 bytes, from a parameter to a 'kernel_ir.alloc'}}
  kernel_ir.copy 2 from %x[%i : i32] to %s[%i : i32] : memref<?xbf16>, memref<1024xbf16, #gpu.address_space<workgroup>>
  return
}

// -----

// copy_box, rule 1.
func.func @box_wider_than_the_swizzle(%x: memref<?xbf16>, %g: memref<2xi64, #gpu.address_space<workgroup>>, %n: index) {
  %s = kernel_ir.alloc block swizzle 32 : memref<1024xbf16, #gpu.address_space<workgroup>>
  // expected-error @+1 {{'kernel_ir.copy_box' op must copy from a parameter to a 'kernel_ir.alloc' whose swizzle, of 32 bytes or more, is a row of the box}}
  kernel_ir.copy_box [32, 8] at [%n, %n] from %x sizes [%n, %n] strides [%n] to %s[%n] signal %g[%n] : memref<?xbf16>, memref<1024xbf16, #gpu.address_space<workgroup>>, memref<2xi64, #gpu.address_space<workgroup>>
  return
}

// -----

// copy_box, rule 2.
func.func @box_without_a_stride(%x: memref<?xbf16>, %g: memref<2xi64, #gpu.address_space<workgroup>>, %n: index) {
  %s = kernel_ir.alloc block swizzle 32 : memref<1024xbf16, #gpu.address_space<workgroup>>
  // expected-error @+1 {{'kernel_ir.copy_box' op expected 1 to 5 axes, each with a size, a start and a box of 1 to 256, and all but the first with a stride}}
  kernel_ir.copy_box [16, 8] at [%n, %n] from %x sizes [%n, %n] strides [] to %s[%n] signal %g[%n] : memref<?xbf16>, memref<1024xbf16, #gpu.address_space<workgroup>>, memref<2xi64, #gpu.address_space<workgroup>>
  return
}

// -----

// load_matrices, rule 1.
func.func @matrices_from_global_memory(%x: memref<?xbf16>, %i: i32) {
  // expected-error @+1 {{'kernel_ir.load_matrices' op the buffer must be a 'kernel_ir.alloc'}}
  %w:4 = kernel_ir.load_matrices %x[%i : i32] : memref<?xbf16>
  return
}

// -----

// mma, rule 1.
func.func @mma_of_half_a_fragment(%i: i32, %f: f32) {
  // expected-error @+1 {{'kernel_ir.mma' op expected fragments of 4, 2 and 4 registers}}
  %d:4 = kernel_ir.mma bf16 [%i, %i] [%i, %i] into %f, %f, %f, %f : f32, f32, f32, f32
  return
}

// -----

// mma, rule 2.
func.func @integers_into_floats(%i: i32, %f: f32) {
  // expected-error @+1 {{'kernel_ir.mma' op tensor cores cannot add products of 'i8' to 'f32'}}
  %d:4 = kernel_ir.mma i8 [%i, %i, %i, %i] [%i, %i] into %f, %f, %f, %f : f32, f32, f32, f32
  return
}

// -----

// warpgroup_mma, rule 1.
func.func @fp8_across_the_sum(%i: i32, %f: f32) {
  %s = kernel_ir.alloc block swizzle 32 : memref<1024xbf16, #gpu.address_space<workgroup>>
  // expected-error @+1 {{'kernel_ir.warpgroup_mma' op only 16-bit terms can run across the sum}}
  %d:4 = kernel_ir.warpgroup_mma f8E5M2 %s[%i] steps [0] panel 128, %s[%i] steps [0] into %f, %f, %f, %f : memref<1024xbf16, #gpu.address_space<workgroup>>, memref<1024xbf16, #gpu.address_space<workgroup>> -> f32, f32, f32, f32
  return
}

// -----

// warpgroup_mma, rule 2.
func.func @warpgroup_without_a_swizzle(%i: i32, %f: f32) {
  %s = kernel_ir.alloc block swizzle 16 : memref<1024xbf16, #gpu.address_space<workgroup>>
  // expected-error @+1 {{'kernel_ir.warpgroup_mma' op each buffer needs a swizzle of at least 32 bytes}}
  %d:4 = kernel_ir.warpgroup_mma bf16 %s[%i] steps [0], %s[%i] steps [0] into %f, %f, %f, %f : memref<1024xbf16, #gpu.address_space<workgroup>>, memref<1024xbf16, #gpu.address_space<workgroup>> -> f32, f32, f32, f32
  return
}

// -----

// warpgroup_mma, rule 3.
func.func @rows_with_a_step_missing(%i: i32, %f: f32) {
  %s = kernel_ir.alloc block swizzle 32 : memref<1024xbf16, #gpu.address_space<workgroup>>
  // expected-error @+1 {{'kernel_ir.warpgroup_mma' op each 64 rows need all of the steps, and a multiple of 4 sums up to 128}}
  %d:4 = kernel_ir.warpgroup_mma bf16 %s[%i] steps [0], %s[%i] steps [0, 16] into %f, %f, %f, %f : memref<1024xbf16, #gpu.address_space<workgroup>>, memref<1024xbf16, #gpu.address_space<workgroup>> -> f32, f32, f32, f32
  return
}

// -----

// tile.copy, rule 1.
func.func @tile_copy_to_global_memory(%x: memref<?xbf16>, %n: index) {
  // expected-error @+1 {{'kernel_ir.tile.copy' op must copy from a parameter to a 'kernel_ir.alloc'}}
  kernel_ir.tile.copy %x[%n] to %x[%n] : memref<?xbf16>, memref<?xbf16>, index
  return
}

// -----

// tile.copy, rule 2.
func.func @tile_copy_by_replicas(%x: memref<?xbf16>, %n: index) {
  %s = kernel_ir.alloc block swizzle 32 : memref<1024xbf16, #gpu.address_space<workgroup>>
  // expected-error @+1 {{'kernel_ir.tile.copy' op no thread may be a replica}}
  kernel_ir.tile.copy %x[%n] to %s[%n] : memref<?xbf16>, memref<1024xbf16, #gpu.address_space<workgroup>>, index
  return
}

// -----

// tile.dot, rule 3.
func.func @overlapped_outside_a_loop(%f: f32) {
  // expected-error @+1 {{'kernel_ir.tile.dot' op to be overlapped, its sums must have one use in its block, or go round a loop and have no other use there}}
  %d = kernel_ir.tile.dot %f, %f into %f overlapped : (f32, f32, f32) -> f32
  return
}

// -----

// producer, rule 1.
func.func @producer_outside_a_kernel() {
  // expected-error @+1 {{'kernel_ir.producer' op must be the only one, at the top of a kernel whose 'known_block_size' is a multiple of 128}}
  kernel_ir.producer {
  ^bb0:
  }
  return
}

// -----

// producer, rule 2.
gpu.module @kernels {
  gpu.func @barrier_in_a_producer() kernel attributes {known_block_size = array<i32: 128, 1, 1>} {
    // expected-error @+1 {{'kernel_ir.producer' op one thread alone cannot run 'kernel_ir.barrier'}}
    kernel_ir.producer {
      kernel_ir.barrier block
    }
    gpu.return
  }
}
