// A dot's way to tensor cores, pass by pass. The left operand runs along the sum,
// and the right one across it.

// RUN: fusion-opt %s --fusion-to-tiles=arch=sm_80 -o %t
// RUN: fusion-opt %t --kernel-ir-stage-copies=arch=sm_80 | FileCheck %s --check-prefix=RING
// RUN: fusion-opt %t --kernel-ir-stage-copies=arch=sm_90a | FileCheck %s --check-prefix=BOX
// RUN: fusion-opt %t --kernel-ir-lower-converts | FileCheck %s --check-prefix=PANEL
// RUN: fusion-opt %t --kernel-ir-stage-copies=arch=sm_80 --kernel-ir-distribute=arch=sm_80 \
// RUN:   | fusion-opt | FileCheck %s --check-prefix=WARP
// RUN: fusion-opt %t --kernel-ir-stage-copies=arch=sm_90a --kernel-ir-distribute=arch=sm_90a \
// RUN:   | fusion-opt -o %t.threads
// RUN: FileCheck %s --check-prefix=GROUP < %t.threads
// RUN: fusion-opt %t.threads --kernel-ir-to-gpu | FileCheck %s --check-prefix=GPU
// RUN: not fusion-compile %t.threads --arch=sm_80 -o %t.program 2>&1 | FileCheck %s --check-prefix=OLD
// RUN: not fusion-compile %t.threads --arch=sm_100 -o %t.program 2>&1 | FileCheck %s --check-prefix=NEW

// OLD: error: kernel 'product_0' needs sm_90 or later, but is being compiled for sm_80
// NEW: error: kernel 'product_0' needs sm_90a, but is being compiled for sm_100

// RING-DAG: kernel_ir.alloc block swizzle 64 : memref<8192xbf16
// RING-DAG: kernel_ir.alloc block swizzle 32 : memref<2048xbf16
// RING-COUNT-3: kernel_ir.commit_copies
// RING: scf.for %[[TURN:.*]] = %c0
// RING-NEXT: kernel_ir.await_copies pending 2
// RING-NEXT: kernel_ir.barrier block
// RING-NEXT: kernel_ir.tile.index [%[[TURN]] + 3]
// RING-COUNT-2: kernel_ir.tile.copy
// RING-NEXT: kernel_ir.commit_copies
// RING-NOT: overlapped
// RING: kernel_ir.await_copies pending 0
// RING-NEXT: kernel_ir.barrier block

// BOX: kernel_ir.init_signals
// BOX-COUNT-2: kernel_ir.expect_boxes {{.*}} bytes 5120
// BOX: scf.for
// BOX-NEXT: kernel_ir.barrier block
// BOX: kernel_ir.elect
// BOX: kernel_ir.copy_box [32, 64] at
// BOX: kernel_ir.copy_box [16, 32] at
// BOX: kernel_ir.await_signal
// BOX: kernel_ir.tile.dot {{.*}} overlapped

// Without a ring, each operand still has panels of its own.
// PANEL-DAG: kernel_ir.alloc block swizzle 64 : memref<2048xbf16
// PANEL-DAG: kernel_ir.alloc block swizzle 32 : memref<512xbf16

// WARP: scf.for
// WARP-COUNT-2: kernel_ir.copy 16 from
// WARP: kernel_ir.copy 8 from
// WARP: kernel_ir.load_matrices %
// WARP: kernel_ir.load_matrices transposed
// WARP-COUNT-4: kernel_ir.mma bf16
// WARP-NOT: kernel_ir.mma

// GROUP: scf.for
// GROUP: kernel_ir.warpgroup_mma bf16 {{.*}} steps [0, 16], {{.*}} steps [0, 256] panel {{.*}} overlapped
// GROUP-NEXT: scf.yield
// GROUP-NEXT: }
// GROUP-NEXT: kernel_ir.warpgroup_wait

// GPU-DAG: call @fusion.tensor_map_2d({{.*}}) {fusion.box = array<i64: 32, 64>, fusion.element_bytes = 2
// GPU-DAG: llvm.byval = !llvm.array<128 x i8>, llvm.readonly
// GPU-DAG: wgmma.mma_async.sync.aligned.m64n16k16.f32.bf16.bf16 {{.*}} lhs, rhs, 1, 1, 1, 0, 1;
// GPU-DAG: @shared_memory() {{.*}} alignment = 512
func.func @product(%a: tensor<64x256xbf16>, %b: tensor<256x16xbf16>) -> tensor<64x16xf32> {
  %empty = tensor.empty() : tensor<64x16xf32>
  %c = fusion.kernel axes(%i < 64, %j < 16, %k < 256) outs(%empty : tensor<64x16xf32>)
      schedule <dims [[0], [1], [2]] outer [serial(d2, ?)]
          layout [regs(d2, 32), warps(d0, 4), regs(d1, 2), regs(d0, 2), lanes(d0, 8), lanes(d1, 4), regs(d1, 2)]
          layout [regs(d1, 16), regs(d0, 2), warps(d0, 4), lanes(d0, 8), lanes(d2, 4), regs(d2, 8)]
          layout [regs(d0, 64), warps(d2, 4), lanes(d2, 8), lanes(d1, 4), regs(d1, 4)]> {
    %left = fusion.load %a[%i * 256 + %k] layout 1 stages 4 : tensor<64x256xbf16>
    %right = fusion.load %b[%k * 16 + %j] layout 2 stages 4 : tensor<256x16xbf16>
    %sum = fusion.dot %left, %right over(%k) : bf16 into f32
    fusion.store %sum, %empty[%i * 16 + %j] : f32, tensor<64x16xf32>
  }
  return %c : tensor<64x16xf32>
}
