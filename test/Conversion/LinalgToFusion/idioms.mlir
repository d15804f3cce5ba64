// What exporters write comes out as what a person would.
// RUN: fusion-opt %s --convert-linalg-to-fusion | FileCheck %s --implicit-check-not=fusion.gather
// RUN: fusion-opt %s --convert-linalg-to-fusion=fast-math | FileCheck %s --check-prefix=FAST
// RUN: %mlir-opt %s --emit-bytecode -o %t.mlirbc
// RUN: fusion-opt %t.mlirbc --convert-linalg-to-fusion | FileCheck %s
// RUN: fusion-compile %t.mlirbc -o %t.program

// A seed that nothing draws from is no obstacle.
ml_program.global private mutable @global_seed(dense<0> : tensor<i64>) : tensor<i64>

// CHECK-LABEL: @extract_is_a_broadcast
// CHECK: fusion.broadcast %arg0 dims [1, 2]
func.func @extract_is_a_broadcast(%x: tensor<?x8xf32>) -> tensor<3x?x8xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = tensor.dim %x, %c0 : tensor<?x8xf32>
  %y = tensor.generate %n {
  ^bb0(%i: index, %j: index, %k: index):
    %one = arith.cmpi eq, %n, %c1 : index
    %row = arith.select %one, %c0, %j : index
    %element = tensor.extract %x[%row, %k] : tensor<?x8xf32>
    tensor.yield %element : f32
  } : tensor<3x?x8xf32>
  return %y : tensor<3x?x8xf32>
}

// CHECK-LABEL: @tables_of_indices_are_a_reshape
// CHECK: fusion.reshape %arg0 : tensor<2x3xf32> to tensor<6xf32>
func.func @tables_of_indices_are_a_reshape(%x: tensor<2x3xf32>) -> tensor<6xf32> {
  %rows = arith.constant dense<[0, 0, 0, 1, 1, 1]> : tensor<6xi64>
  %columns = arith.constant dense<[0, 1, 2, 0, 1, 2]> : tensor<6xi64>
  %empty = tensor.empty() : tensor<6xf32>
  %y = linalg.map ins(%rows, %columns : tensor<6xi64>, tensor<6xi64>)
      outs(%empty : tensor<6xf32>) (%row: i64, %column: i64, %out: f32) {
    %i = arith.index_cast %row : i64 to index
    %j = arith.index_cast %column : i64 to index
    %element = tensor.extract %x[%i, %j] : tensor<2x3xf32>
    linalg.yield %element : f32
  }
  return %y : tensor<6xf32>
}

// CHECK-LABEL: @sum_in_f64
// CHECK: fusion.reduce add {{.*}} to tensor<f64>
// FAST-LABEL: @sum_in_f64
// FAST-NEXT: fusion.reduce add %arg0 {{.*}} to tensor<f32>
func.func @sum_in_f64(%x: tensor<64xf32>) -> tensor<f32> {
  %zero = arith.constant dense<0.0> : tensor<f64>
  %wide = arith.extf %x : tensor<64xf32> to tensor<64xf64>
  %sum = linalg.reduce { arith.addf } ins(%wide : tensor<64xf64>) outs(%zero : tensor<f64>)
      dimensions = [0]
  %y = arith.truncf %sum : tensor<f64> to tensor<f32>
  return %y : tensor<f32>
}

// FAST-LABEL: @integers_in_f64
// FAST: arith.sitofp {{.*}} to tensor<4xf64>
func.func @integers_in_f64(%x: tensor<4xi64>) -> tensor<4xi64> {
  %wide = arith.sitofp %x : tensor<4xi64> to tensor<4xf64>
  %root = linalg.sqrt ins(%wide : tensor<4xf64>) outs(%wide : tensor<4xf64>) -> tensor<4xf64>
  %y = arith.fptosi %root : tensor<4xf64> to tensor<4xi64>
  return %y : tensor<4xi64>
}

// CHECK-LABEL: @narrow_matmul_sums_in_f32_and_in_any_order(
// CHECK: fusion.reduce add %{{[0-9]+}} dims [2] {fusion.product} : tensor<5x3x7xf32> to tensor<5x3xf32>
// CHECK: arith.truncf
func.func @narrow_matmul_sums_in_f32_and_in_any_order(%a: tensor<5x7xbf16>, %b: tensor<7x3xbf16>,
    %c: tensor<5x3xbf16>) -> tensor<5x3xbf16> {
  %r = linalg.matmul ins(%a, %b : tensor<5x7xbf16>, tensor<7x3xbf16>)
      outs(%c : tensor<5x3xbf16>) -> tensor<5x3xbf16>
  return %r : tensor<5x3xbf16>
}

// CHECK-LABEL: @sizes_pass_through_small_tensors
// CHECK: fusion.reshape %arg0 {{.*}} to tensor<?x2x?xf32>
func.func @sizes_pass_through_small_tensors(%x: tensor<?x?x2xf32>) -> tensor<?x?x?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %m = tensor.dim %x, %c0 : tensor<?x?x2xf32>
  %n = tensor.dim %x, %c1 : tensor<?x?x2xf32>
  %both = tensor.from_elements %m, %n : tensor<2xindex>
  %first = tensor.extract_slice %both[1] [1] [1] : tensor<2xindex> to tensor<1xindex>
  %two = arith.constant dense<2> : tensor<1xindex>
  %boxed = tensor.from_elements %m : tensor<index>
  %last = tensor.expand_shape %boxed [] output_shape [1] : tensor<index> into tensor<1xindex>
  %shape = tensor.concat dim(0) %first, %two, %last
      : (tensor<1xindex>, tensor<1xindex>, tensor<1xindex>) -> tensor<3xindex>
  %y = tensor.reshape %x(%shape) : (tensor<?x?x2xf32>, tensor<3xindex>) -> tensor<?x?x?xf32>
  return %y : tensor<?x?x?xf32>
}
