// RUN: fusion-opt %s --fusion-fit-clusters --fusion-fit-clusters --fusion-split-folds | FileCheck %s

// CHECK-LABEL: @clusters_that_loop_shrink_to_fit(
// CHECK-SAME: %[[COUNT:[a-z0-9]*]]: index {fusion.resident_clusters})
// CHECK: arith.minsi %[[COUNT]], %c66
// CHECK: %[[FITS:.*]] = arith.cmpi sge, %[[COUNT]], %c1
// CHECK: scf.if %[[FITS]]
// CHECK: tensor.empty(%[[PARTS:.*]]) : tensor<?xf32>
// CHECK: grid(d0, 66), cluster(d0, 4){{.*}} attributes {fusion.resident_clusters = 1 : i64}
// CHECK: fusion.kernel axes(%i < %[[PARTS]])
// CHECK: } else {
// CHECK-NOT: cluster
// CHECK: return
func.func @clusters_that_loop_shrink_to_fit(%x: tensor<1000000xf32>) -> tensor<f32> {
  %out = tensor.empty() : tensor<f32>
  %y = fusion.kernel axes(%i < 1000000) outs(%out : tensor<f32>)
      schedule <dims [[0]] outer [serial(d0, ?), grid(d0, 66), cluster(d0, 4)] layout [lanes(d0, 32)]> {
    %element = fusion.load %x[%i] : tensor<1000000xf32>
    %sum = fusion.fold add %element over(%i) : f32
    fusion.store %sum, %out[0] : f32, tensor<f32>
  }
  return %y : tensor<f32>
}

// CHECK-LABEL: @what_is_kept_fixes_the_grid(
// CHECK: grid(d0, 3), serial(d0, ?), cluster(d0, 4)
// CHECK: fusion.kernel axes(%i < 3)
func.func @what_is_kept_fixes_the_grid(%x: tensor<393216xf32>) -> tensor<f32> {
  %out = tensor.empty() : tensor<f32>
  %y = fusion.kernel axes(%i < 393216) outs(%out : tensor<f32>)
      schedule <dims [[0]] outer [grid(d0, 3), serial(d0, ?), cluster(d0, 4)] layout [lanes(d0, 32)]> {
    %element = fusion.load %x[%i] kept : tensor<393216xf32>
    %sum = fusion.fold add %element over(%i) : f32
    fusion.store %sum, %out[0] : f32, tensor<f32>
  }
  return %y : tensor<f32>
}
