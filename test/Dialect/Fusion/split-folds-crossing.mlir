// RUN: fusion-opt %s --fusion-split-folds=arch=sm_80 | FileCheck %s

// With no clusters, the scheduler has no single launch for the folds that follow the sum.
// CHECK-LABEL: @what_follows_may_keep_the_schedule(
// CHECK: fusion.fold add %{{.*}} over(%l) partial
// CHECK: fusion.kernel axes(%i < 2, %j < 128, %k < 64, %l < 3)
// CHECK-NEXT: schedule <dims {{\[}}[1], [2], [3], [], [0]] outer [serial(d0, ?), serial(d4, ?)]
func.func @what_follows_may_keep_the_schedule(%x: tensor<128x64x3x16xf32>, %scales: tensor<64x3x128xf32>)
    -> (tensor<128xf32>, tensor<64xf32>) {
  %rows = tensor.empty() : tensor<128xf32>
  %columns = tensor.empty() : tensor<64xf32>
  %y:2 = fusion.kernel axes(%i < 128, %j < 64, %k < 3, %l < 16) outs(%rows, %columns : tensor<128xf32>, tensor<64xf32>)
      schedule <dims [[0], [1], [2], [3]] outer [serial(d0, ?), grid(d3, ?)] layout [warps(d1, 4), lanes(d2, 4), lanes(d3, 8), regs(d1, 16)]> {
    %element = fusion.load %x[%i * 3072 + %j * 48 + %k * 16 + %l] : tensor<128x64x3x16xf32>
    %block = fusion.fold add %element over(%l) : f32
    %scale = fusion.load %scales[%j * 384 + %k * 128 + %i] : tensor<64x3x128xf32>
    %scaled = arith.mulf %block, %scale : f32
    %sum = fusion.fold add %scaled over(%k) : f32
    %ofRow = fusion.fold max %sum over(%j) : f32
    fusion.store %ofRow, %rows[%i] : f32, tensor<128xf32>
    %ofColumn = fusion.fold max %sum over(%i) : f32
    fusion.store %ofColumn, %columns[%j] : f32, tensor<64xf32>
  }
  return %y#0, %y#1 : tensor<128xf32>, tensor<64xf32>
}
