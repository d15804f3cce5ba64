// A pair of blocks with a producer each, pass by pass. They differ in their rows,
// and so share the right operand.

// RUN: fusion-opt %s --fusion-to-tiles=arch=sm_90a --kernel-ir-stage-copies=arch=sm_90a \
// RUN:   | fusion-opt -o %t
// RUN: FileCheck %s --check-prefix=RING < %t
// RUN: fusion-opt %t --kernel-ir-distribute=arch=sm_90a --kernel-ir-to-gpu \
// RUN:   | FileCheck %s --check-prefix=GPU

// RING: kernel_ir.init_signals %[[FULL:[0-9]+]] :
// RING: kernel_ir.init_signals %[[EMPTY:[0-9]+]] arrivals 16
// RING: kernel_ir.producer in_cluster {
// RING-NEXT: scf.for
// RING: kernel_ir.await_signal %[[EMPTY]]
// RING: kernel_ir.expect_boxes %[[FULL]]{{.*}} bytes 24576
// RING: kernel_ir.copy_box [64, 128] {{.*}} signal %[[FULL]][%{{[0-9]+}}] :
// RING: kernel_ir.copy_box [64, 32] {{.*}} signal %[[FULL]][%{{[0-9]+}}] blocks 2
// RING-COUNT-3: kernel_ir.await_signal %[[EMPTY]]
// RING: scf.for
// RING-NOT: kernel_ir.barrier
// RING: kernel_ir.await_signal %[[FULL]]
// RING: kernel_ir.tile.dot {{.*}} overlapped
// RING: kernel_ir.release %[[EMPTY]]{{.*}} blocks 2

// GPU: known_block_size = array<i32: 384, 1, 1>
// GPU: nvvm.setmaxregister decrease 24
// GPU: multicast::cluster
// GPU: } else {
// GPU-NEXT: nvvm.setmaxregister increase 240
// GPU-NOT: gpu.barrier
// GPU: gpu.launch_func {{.*}} threads in (%c384

#pair = #fusion.schedule<dims [[0], [1], [2]] outer [grid(d0, ?), serial(d2, ?), cluster(d0, 2)]
  layout [regs(d2, 64), warps(d0, 8), regs(d1, 8), regs(d0, 2), lanes(d0, 8), lanes(d1, 4), regs(d1, 2)]
  layout [regs(d1, 64), regs(d0, 4), warps(d0, 8), lanes(d0, 4), lanes(d2, 8), regs(d2, 8)]
  layout [regs(d0, 128), regs(d1, 2), warps(d1, 8), lanes(d1, 4), lanes(d2, 8), regs(d2, 8)]>

func.func @product(%a: tensor<512x1024xbf16>, %b: tensor<64x1024xbf16>) -> tensor<512x64xf32> {
  %empty = tensor.empty() : tensor<512x64xf32>
  %c = fusion.kernel axes(%i < 512, %j < 64, %k < 1024) outs(%empty : tensor<512x64xf32>)
      schedule #pair registers 184 {
    %x = fusion.load %a[%i * 1024 + %k] layout 1 stages 4 : tensor<512x1024xbf16>
    %y = fusion.load %b[%j * 1024 + %k] layout 2 stages 4 : tensor<64x1024xbf16>
    %sum = fusion.dot %x, %y over(%k) : bf16 into f32
    fusion.store %sum, %empty[%i * 64 + %j] : f32, tensor<512x64xf32>
  }
  return %c : tensor<512x64xf32>
}
