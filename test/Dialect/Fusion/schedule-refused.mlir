// Each reason for which a schedule that was written by hand is refused.

// RUN: fusion-opt %s --fusion-schedule --split-input-file --verify-diagnostics

func.func @cluster_too_large(%x: tensor<4096xf32>) -> tensor<4096xf32> {
  %out = tensor.empty() : tensor<4096xf32>
  // expected-error @+1 {{the schedule cannot be honoured: a cluster has at most 16 blocks on sm_90, found 64}}
  %y = fusion.kernel axes(%i < 64, %j < 64) outs(%out : tensor<4096xf32>)
      schedule <dims [[0], [1]] outer [cluster(d0, 64), serial(d1, ?)] layout [lanes(d1, 32)]> {
    %v = fusion.load %x[%i * 64 + %j] : tensor<4096xf32>
    fusion.store %v, %out[%i * 64 + %j] : f32, tensor<4096xf32>
  }
  return %y : tensor<4096xf32>
}

// -----

func.func @cluster_of_two_dimensions(%x: tensor<4096xf32>) -> tensor<4096xf32> {
  %out = tensor.empty() : tensor<4096xf32>
  // expected-error @+1 {{the schedule cannot be honoured: only one dimension can be spread over a cluster}}
  %y = fusion.kernel axes(%i < 64, %j < 64) outs(%out : tensor<4096xf32>)
      schedule <dims [[0], [1]] outer [grid(d0, ?), cluster(d0, 2), cluster(d1, 2)] layout [lanes(d1, 32)]> {
    %v = fusion.load %x[%i * 64 + %j] : tensor<4096xf32>
    fusion.store %v, %out[%i * 64 + %j] : f32, tensor<4096xf32>
  }
  return %y : tensor<4096xf32>
}

// -----

func.func @grid_too_large(%x: tensor<4096xf32>) -> tensor<4096xf32> {
  %out = tensor.empty() : tensor<4096xf32>
  // expected-error @+1 {{the schedule cannot be honoured: the grid has more than 2^31 - 1 blocks}}
  %y = fusion.kernel axes(%i < 64, %j < 64) outs(%out : tensor<4096xf32>)
      schedule <dims [[0], [1]] outer [grid(d0, 65536), grid(d1, 65536)] layout [lanes(d1, 32)]> {
    %v = fusion.load %x[%i * 64 + %j] : tensor<4096xf32>
    fusion.store %v, %out[%i * 64 + %j] : f32, tensor<4096xf32>
  }
  return %y : tensor<4096xf32>
}

// -----

func.func @grid_count_wraps(%x: tensor<4096xf32>) -> tensor<4096xf32> {
  %out = tensor.empty() : tensor<4096xf32>
  // expected-error @+1 {{the schedule cannot be honoured: the grid has more than 2^31 - 1 blocks}}
  %y = fusion.kernel axes(%i < 64, %j < 64) outs(%out : tensor<4096xf32>)
      schedule <dims [[0], [1], []] outer [grid(d0, 1073741824), grid(d1, 1073741824), grid(d2, 16)] layout [lanes(d1, 32)]> {
    %v = fusion.load %x[%i * 64 + %j] : tensor<4096xf32>
    fusion.store %v, %out[%i * 64 + %j] : f32, tensor<4096xf32>
  }
  return %y : tensor<4096xf32>
}

// -----

func.func @factors_fall_short(%x: tensor<4096xf32>) -> tensor<4096xf32> {
  %out = tensor.empty() : tensor<4096xf32>
  // expected-error @+1 {{the schedule cannot be honoured: the factors of d1 do not cover it}}
  %y = fusion.kernel axes(%i < 64, %j < 64) outs(%out : tensor<4096xf32>)
      schedule <dims [[0], [1]] outer [grid(d0, ?)] layout [lanes(d1, 32)]> {
    %v = fusion.load %x[%i * 64 + %j] : tensor<4096xf32>
    fusion.store %v, %out[%i * 64 + %j] : f32, tensor<4096xf32>
  }
  return %y : tensor<4096xf32>
}

// -----

func.func @two_peels(%x: tensor<4096xf32>) -> tensor<4096xf32> {
  %out = tensor.empty() : tensor<4096xf32>
  // expected-error @+1 {{the schedule cannot be honoured: only one dimension can be peeled, and only under one layout}}
  %y = fusion.kernel axes(%i < 64, %j < 64) outs(%out : tensor<4096xf32>)
      schedule <dims [[0] peel 4, [1] peel 4] outer [grid(d0, ?), grid(d1, ?)] layout [lanes(d1, 32)]> {
    %v = fusion.load %x[%i * 64 + %j] : tensor<4096xf32>
    fusion.store %v, %out[%i * 64 + %j] : f32, tensor<4096xf32>
  }
  return %y : tensor<4096xf32>
}

// -----

func.func @folded_axis_is_merged(%x: tensor<4096xf32>) -> tensor<4096xf32> {
  %out = tensor.empty() : tensor<4096xf32>
  // expected-error @+1 {{the schedule cannot be honoured: a folded axis is merged with one that is not folded}}
  %y = fusion.kernel axes(%i < 64, %j < 64) outs(%out : tensor<4096xf32>)
      schedule <dims [[0, 1]] outer [serial(d0, ?)] layout [lanes(d0, 32)]> {
    %v = fusion.load %x[%i * 64 + %j] : tensor<4096xf32>
    %s = fusion.fold add %v over(%j) : f32
    fusion.store %s, %out[%i * 64 + %j] : f32, tensor<4096xf32>
  }
  return %y : tensor<4096xf32>
}

// -----

func.func @peel_follows_a_folded_axis(%x: tensor<4096xf32>) -> tensor<4096xf32> {
  %out = tensor.empty() : tensor<4096xf32>
  // expected-error @+1 {{the schedule cannot be honoured: a peeled dimension's origin moves along a folded axis}}
  %y = fusion.kernel axes(%i < 64, %j < 63) outs(%out : tensor<4096xf32>)
      schedule <dims [[0], [1] peel 4] outer [grid(d1, ?), serial(d0, ?)] layout [lanes(d1, 32)]> {
    %v = fusion.load %x[%i * 63 + %j] : tensor<4096xf32>
    %s = fusion.fold add %v over(%i) : f32
    fusion.store %s, %out[%j] : f32, tensor<4096xf32>
  }
  return %y : tensor<4096xf32>
}

// -----

func.func @loops_in_the_wrong_order(%x: tensor<4096xf32>) -> tensor<4096xf32> {
  %out = tensor.empty() : tensor<4096xf32>
  // expected-error @+1 {{the schedule cannot be honoured: a loop over a folded axis is outside a loop over an axis that the fold keeps}}
  %y = fusion.kernel axes(%i < 64, %j < 64) outs(%out : tensor<4096xf32>)
      schedule <dims [[0], [1]] outer [serial(d1, ?), serial(d0, ?)] layout [lanes(d1, 32)]> {
    %v = fusion.load %x[%i * 64 + %j] : tensor<4096xf32>
    %s = fusion.fold add %v over(%j) : f32
    fusion.store %s, %out[%i] : f32, tensor<4096xf32>
  }
  return %y : tensor<4096xf32>
}

// -----

func.func @scan_over_two_dimensions(%x: tensor<4096xf32>) -> tensor<4096xf32> {
  %out = tensor.empty() : tensor<4096xf32>
  // expected-error @+1 {{the schedule cannot be honoured: the axes of a scan, an ordered fold or an ordered store must be one dimension, in their order}}
  %y = fusion.kernel axes(%i < 64, %j < 64) outs(%out : tensor<4096xf32>)
      schedule <dims [[0], [1]] outer [serial(d0, ?), serial(d1, ?)] layout [lanes(d1, 32)]> {
    %v = fusion.load %x[%i * 64 + %j] : tensor<4096xf32>
    %s = fusion.fold add %v over(%i, %j) running : f32
    fusion.store %s, %out[%i * 64 + %j] : f32, tensor<4096xf32>
  }
  return %y : tensor<4096xf32>
}

// -----

func.func @relay_in_a_loop(%x: tensor<4096xf32>) -> tensor<4096xf32> {
  %out = tensor.empty() : tensor<4096xf32>
  // expected-error @+1 {{the schedule cannot be honoured: a scan can span the grid only in a kernel without loops or clusters}}
  %y = fusion.kernel axes(%i < 64, %j < 64) outs(%out : tensor<4096xf32>)
      schedule <dims [[0], [1]] outer [grid(d1, ?), serial(d0, ?)] layout [lanes(d1, 32)]> {
    %v = fusion.load %x[%i * 64 + %j] : tensor<4096xf32>
    %s = fusion.fold add %v over(%j) running : f32
    fusion.store %s, %out[%i * 64 + %j] : f32, tensor<4096xf32>
  }
  return %y : tensor<4096xf32>
}

// -----

func.func @relay_with_few_threads(%x: tensor<4096xf32>) -> tensor<4096xf32> {
  %out = tensor.empty() : tensor<4096xf32>
  // expected-error @+1 {{the schedule cannot be honoured: a scan that spans the grid needs 8 threads along it, found 4}}
  %y = fusion.kernel axes(%i < 64, %j < 64) outs(%out : tensor<4096xf32>)
      schedule <dims [[0], [1]] outer [grid(d0, ?), grid(d1, ?)] layout [lanes(d0, 8), lanes(d1, 4)]> {
    %v = fusion.load %x[%i * 64 + %j] : tensor<4096xf32>
    %s = fusion.fold add %v over(%j) running : f32
    fusion.store %s, %out[%i * 64 + %j] : f32, tensor<4096xf32>
  }
  return %y : tensor<4096xf32>
}

// -----

func.func @relay_with_a_region(%x: tensor<4096xf32>) -> tensor<4096xf32> {
  %out = tensor.empty() : tensor<4096xf32>
  // expected-error @+1 {{the schedule cannot be honoured: a scan that spans the grid must have a kind, and one integer or float}}
  %y = fusion.kernel axes(%i < 64, %j < 64) outs(%out : tensor<4096xf32>)
      schedule <dims [[0], [1]] outer [grid(d0, ?), grid(d1, ?)] layout [lanes(d1, 32)]> {
    %v = fusion.load %x[%i * 64 + %j] : tensor<4096xf32>
    %s = fusion.fold %v over(%j) running identity [0.0 : f32] : f32 {
    ^bb0(%a: f32, %b: f32):
      %c = arith.addf %a, %b : f32
      fusion.yield %c : f32
    }
    fusion.store %s, %out[%i * 64 + %j] : f32, tensor<4096xf32>
  }
  return %y : tensor<4096xf32>
}

// -----

func.func @scan_over_a_cluster(%x: tensor<4096xf32>) -> tensor<4096xf32> {
  %out = tensor.empty() : tensor<4096xf32>
  // expected-error @+1 {{the schedule cannot be honoured: a scanned axis cannot be spread over a cluster}}
  %y = fusion.kernel axes(%i < 64, %j < 64) outs(%out : tensor<4096xf32>)
      schedule <dims [[0], [1]] outer [grid(d0, ?), cluster(d1, 2)] layout [lanes(d1, 32)]> {
    %v = fusion.load %x[%i * 64 + %j] : tensor<4096xf32>
    %s = fusion.fold add %v over(%j) running : f32
    fusion.store %s, %out[%i * 64 + %j] : f32, tensor<4096xf32>
  }
  return %y : tensor<4096xf32>
}

// -----

func.func @ordered_fold_over_lanes(%x: tensor<4096xf32>) -> tensor<4096xf32> {
  %out = tensor.empty() : tensor<4096xf32>
  // expected-error @+1 {{the schedule cannot be honoured: ordered axes can be bound only to loops and registers}}
  %y = fusion.kernel axes(%i < 64, %j < 64) outs(%out : tensor<4096xf32>)
      schedule <dims [[0], [1]] outer [grid(d0, ?), serial(d1, ?)] layout [lanes(d1, 32)]> {
    %v = fusion.load %x[%i * 64 + %j] : tensor<4096xf32>
    %s = fusion.fold add %v over(%j) ordered : f32
    fusion.store %s, %out[%i] : f32, tensor<4096xf32>
  }
  return %y : tensor<4096xf32>
}

// -----

func.func @grid_fold_is_reused(%x: tensor<4096xf32>) -> tensor<4096xf32> {
  %out = tensor.empty() : tensor<4096xf32>
  // expected-error @+1 {{the schedule cannot be honoured: a fold that is spread over the grid is needed in the same pass}}
  %y = fusion.kernel axes(%i < 64, %j < 64) outs(%out : tensor<4096xf32>)
      schedule <dims [[0], [1]] outer [grid(d0, ?), grid(d1, ?)] layout [lanes(d1, 32)]> {
    %v = fusion.load %x[%i * 64 + %j] : tensor<4096xf32>
    %s = fusion.fold add %v over(%j) : f32
    %q = arith.divf %v, %s : f32
    fusion.store %q, %out[%i * 64 + %j] : f32, tensor<4096xf32>
  }
  return %y : tensor<4096xf32>
}

// -----

func.func @missing_layout(%x: tensor<4096xf32>) -> tensor<4096xf32> {
  %out = tensor.empty() : tensor<4096xf32>
  // expected-error @+1 {{the schedule cannot be honoured: there is no layout 1}}
  %y = fusion.kernel axes(%i < 64, %j < 64) outs(%out : tensor<4096xf32>)
      schedule <dims [[0], [1]] outer [grid(d0, ?), serial(d1, ?)] layout [lanes(d1, 32)]> {
    %v = fusion.load %x[%i * 64 + %j] layout 1 : tensor<4096xf32>
    fusion.store %v, %out[%i * 64 + %j] : f32, tensor<4096xf32>
  }
  return %y : tensor<4096xf32>
}

// -----

func.func @scatter_in_another_layout(%x: tensor<4096xf32>) -> tensor<4096xf32> {
  %out = tensor.empty() : tensor<4096xf32>
  // expected-error @+1 {{the schedule cannot be honoured: a scatter must use the first layout}}
  %y = fusion.kernel axes(%i < 64, %j < 64) outs(%out : tensor<4096xf32>)
      schedule <dims [[0], [1]] outer [grid(d0, ?), serial(d1, ?)] layout [lanes(d1, 32)] layout [lanes(d1, 32)]> {
    %v = fusion.load %x[%i * 64 + %j] : tensor<4096xf32>
    fusion.store add %v, %out[%j] over(%i) mode atomic layout 1 : f32, tensor<4096xf32>
  }
  return %y : tensor<4096xf32>
}

// -----

func.func @kept_load_outside_loops(%x: tensor<4096xf32>) -> tensor<4096xf32> {
  %out = tensor.empty() : tensor<4096xf32>
  // expected-error @+1 {{the schedule cannot be honoured: a kept value must be in exactly one loop}}
  %y = fusion.kernel axes(%i < 64, %j < 64) outs(%out : tensor<4096xf32>)
      schedule <dims [[0], [1]] outer [grid(d0, ?), grid(d1, ?)] layout [lanes(d1, 32)]> {
    %v = fusion.load %x[%i * 64 + %j] kept : tensor<4096xf32>
    fusion.store %v, %out[%i * 64 + %j] : f32, tensor<4096xf32>
  }
  return %y : tensor<4096xf32>
}

// -----

func.func @store_lacks_a_merged_axis(%x: tensor<4096xf32>) -> tensor<4096xf32> {
  %out = tensor.empty() : tensor<4096xf32>
  // expected-error @+1 {{the schedule cannot be honoured: a store lacks an axis of a dimension that it depends on}}
  %y = fusion.kernel axes(%i < 64, %j < 64) outs(%out : tensor<4096xf32>)
      schedule <dims [[0, 1]] outer [grid(d0, ?)] layout [lanes(d0, 32)]> {
    %v = fusion.load %x[%i * 64 + %j] : tensor<4096xf32>
    fusion.store %v, %out[%i * 64 + %j] : f32, tensor<4096xf32>
    %w = fusion.load %x[%i] : tensor<4096xf32>
    fusion.store %w, %out[%i] : f32, tensor<4096xf32>
  }
  return %y : tensor<4096xf32>
}

// -----

func.func @too_much_shared_memory(%x: tensor<4096xf32>) -> tensor<4096xf32> {
  %out = tensor.empty() : tensor<4096xf32>
  // expected-error-re @+1 {{the schedule cannot be honoured: it needs up to {{[0-9]+}} bytes of shared memory, and sm_90 has 232448}}
  %y = fusion.kernel axes(%i < 64, %j < 1048576) outs(%out : tensor<4096xf32>)
      schedule <dims [[0], [1]] outer [grid(d0, ?), serial(d1, ?)] layout [lanes(d1, 32)]> {
    %v = fusion.load %x[%j mod 4096] kept : tensor<4096xf32>
    %s = fusion.fold add %v over(%j) : f32
    fusion.store %s, %out[%i] : f32, tensor<4096xf32>
  }
  return %y : tensor<4096xf32>
}

// -----

func.func @ahead_with_no_loop(%x: tensor<4096xf32>) -> tensor<4096xf32> {
  %out = tensor.empty() : tensor<4096xf32>
  // expected-error @+1 {{the schedule cannot be honoured: only a load in a loop can run ahead, and not a slab, one that is kept, or one that needs an index from a fold}}
  %y = fusion.kernel axes(%i < 4096) outs(%out : tensor<4096xf32>)
      schedule <dims [[0]] outer [grid(d0, ?)] layout [lanes(d0, 32)]> {
    %v = fusion.load %x[%i] ahead : tensor<4096xf32>
    fusion.store %v, %out[%i] : f32, tensor<4096xf32>
  }
  return %y : tensor<4096xf32>
}

// -----

func.func @peeled_along_an_ordered_store(%x: tensor<64x33xf64>, %out: tensor<33xf32>) -> tensor<33xf32> {
  // expected-error @+1 {{the schedule cannot be honoured: a peeled dimension's origin moves along an ordered axis}}
  %y = fusion.kernel axes(%i < 64, %j < 33) outs(%out : tensor<33xf32>)
      schedule <dims [[0], [1] peel 8] outer [grid(d1, ?), serial(d0, ?)] layout [lanes(d1, 32)]> {
    %wide = fusion.load %x[%i * 33 + %j] : tensor<64x33xf64>
    %v = arith.truncf %wide : f64 to f32
    fusion.store add %v, %out[%j] over(%i) mode ordered : f32, tensor<33xf32>
  }
  return %y : tensor<33xf32>
}

// -----

func.func @place_in_a_missing_layout(%x: tensor<4096xf32>) -> tensor<4096xf32> {
  %out = tensor.empty() : tensor<4096xf32>
  // expected-error @+1 {{the schedule cannot be honoured: there is no layout 1}}
  %y = fusion.kernel axes(%i < 64, %j < 64) outs(%out : tensor<4096xf32>)
      schedule <dims [[0], [1]] outer [grid(d0, ?), serial(d1, ?)] layout [lanes(d1, 32)]> {
    %v = fusion.load %x[%i * 64 + %j] : tensor<4096xf32>
    %square = arith.mulf %v, %v : f32
    %placed = fusion.place %square layout 1 : f32
    fusion.store %placed, %out[%i * 64 + %j] : f32, tensor<4096xf32>
  }
  return %y : tensor<4096xf32>
}

// -----

func.func @place_kept_with_no_loop(%x: tensor<4096xf32>) -> tensor<4096xf32> {
  %out = tensor.empty() : tensor<4096xf32>
  // expected-error @+1 {{the schedule cannot be honoured: a kept value must be in exactly one loop}}
  %y = fusion.kernel axes(%i < 64, %j < 64) outs(%out : tensor<4096xf32>)
      schedule <dims [[0], [1]] outer [grid(d0, ?)] layout [lanes(d1, 32), regs(d1, 2)]> {
    %v = fusion.load %x[%i * 64 + %j] : tensor<4096xf32>
    %square = arith.mulf %v, %v : f32
    %placed = fusion.place %square kept : f32
    fusion.store %placed, %out[%i * 64 + %j] : f32, tensor<4096xf32>
  }
  return %y : tensor<4096xf32>
}

// -----

func.func @kept_and_ahead(%x: tensor<4096xf32>) -> tensor<4096xf32> {
  %out = tensor.empty() : tensor<4096xf32>
  // expected-error @+1 {{the schedule cannot be honoured: only a load in a loop can run ahead, and not a slab, one that is kept, or one that needs an index from a fold}}
  %y = fusion.kernel axes(%i < 64, %j < 64) outs(%out : tensor<4096xf32>)
      schedule <dims [[0], [1]] outer [grid(d0, ?), serial(d1, ?)] layout [lanes(d1, 32)]> {
    %v = fusion.load %x[%i * 64 + %j] kept ahead : tensor<4096xf32>
    fusion.store %v, %out[%i * 64 + %j] : f32, tensor<4096xf32>
  }
  return %y : tensor<4096xf32>
}

// -----

func.func @slab_of_part_rows(%x: tensor<4096xf32>) -> tensor<4096xf32> {
  %out = tensor.empty() : tensor<4096xf32>
  // expected-error @+1 {{the schedule cannot be honoured: a slab must be whole, unmasked rows that lie end to end, or a gather within such rows}}
  %y = fusion.kernel axes(%i < 64, %j < 64) outs(%out : tensor<4096xf32>)
      schedule <dims [[0], [1]] outer [grid(d0, ?), serial(d1, ?)] layout [lanes(d1, 32)]> {
    %v = fusion.load %x[%i * 64 + %j] slab : tensor<4096xf32>
    fusion.store %v, %out[%i * 64 + %j] : f32, tensor<4096xf32>
  }
  return %y : tensor<4096xf32>
}

// -----

func.func @slab_of_unwritten_rows(%x: tensor<9xf32>, %ids: tensor<9xi64>) -> tensor<9xf32> {
  %empty = tensor.empty() : tensor<64xf32>
  %sparse = fusion.kernel axes(%i < 9) outs(%empty : tensor<64xf32>) {
    %id = fusion.load %ids[%i] : tensor<9xi64>
    %at = arith.index_cast %id : i64 to index
    %inside = fusion.within [%at, -%at + 63]
    %v = fusion.load %x[%i] : tensor<9xf32>
    fusion.store %v, %empty[%at] if %inside over(%i) mode atomic : f32, tensor<64xf32>
  }
  %out = tensor.empty() : tensor<9xf32>
  // expected-error @+1 {{the schedule cannot be honoured: a slab must be whole, unmasked rows that lie end to end, or a gather within such rows}}
  %y = fusion.kernel axes(%i < 9) outs(%out : tensor<9xf32>)
      schedule <dims [[0]] outer [] layout [lanes(d0, 32)]> {
    %id = fusion.load %ids[%i] : tensor<9xi64>
    %at = arith.index_cast %id : i64 to index
    %inside = fusion.within [%at, -%at + 63]
    %v = fusion.load %sparse[%at] if %inside slab : tensor<64xf32>
    fusion.store %v, %out[%i] : f32, tensor<9xf32>
  }
  return %y : tensor<9xf32>
}

// -----

func.func @part_of_a_fold_in_another_layout(%x: tensor<4096xf32>) -> tensor<4096xf32> {
  %out = tensor.empty() : tensor<4096xf32>
  // expected-error @+1 {{the schedule cannot be honoured: what needs a fold over registers must use the first layout}}
  %y = fusion.kernel axes(%i < 64, %j < 64) outs(%out : tensor<4096xf32>)
      schedule <dims [[0], [1]] outer [grid(d0, ?), serial(d1, ?)]
                layout [regs(d0, 32), lanes(d1, 32)] layout [regs(d1, 32), lanes(d0, 32)]> {
    %v = fusion.load %x[%i * 64 + %j] : tensor<4096xf32>
    %part = fusion.fold add %v over(%i) in registers : f32
    %square = arith.mulf %part, %part : f32
    %placed = fusion.place %square layout 1 : f32
    fusion.store %placed, %out[%i * 64 + %j] : f32, tensor<4096xf32>
  }
  return %y : tensor<4096xf32>
}

// -----

func.func @placed_tile_too_large(%x: tensor<65536xf32>) -> tensor<65536xf32> {
  %out = tensor.empty() : tensor<65536xf32>
  // expected-error-re @+1 {{the schedule cannot be honoured: it needs up to {{[0-9]+}} bytes of shared memory, and sm_90 has 232448}}
  %y = fusion.kernel axes(%i < 256, %j < 256) outs(%out : tensor<65536xf32>)
      schedule <dims [[0], [1]] outer []
                layout [regs(d0, 256), warps(d1, 8), lanes(d1, 32)]
                layout [regs(d1, 256), warps(d0, 8), lanes(d0, 32)]> {
    %v = fusion.load %x[%j * 256 + %i] : tensor<65536xf32>
    %square = arith.mulf %v, %v : f32
    %placed = fusion.place %square layout 1 : f32
    fusion.store %placed, %out[%i * 256 + %j] : f32, tensor<65536xf32>
  }
  return %y : tensor<65536xf32>
}

// -----

func.func @summed_axis_of_a_dot_is_merged(%x: tensor<4096xf32>) -> tensor<4096xf32> {
  %out = tensor.empty() : tensor<4096xf32>
  // expected-error @+1 {{the schedule cannot be honoured: a folded axis is merged with one that is not folded}}
  %y = fusion.kernel axes(%i < 64, %j < 64) outs(%out : tensor<4096xf32>)
      schedule <dims [[0, 1]] outer [serial(d0, ?)] layout [lanes(d0, 32)]> {
    %v = fusion.load %x[%i * 64 + %j] : tensor<4096xf32>
    %sum = fusion.dot %v, %v over(%j) : f32
    fusion.store %sum, %out[%i * 64 + %j] : f32, tensor<4096xf32>
  }
  return %y : tensor<4096xf32>
}

// -----

func.func @value_in_too_many_registers(%x: tensor<65536xf32>) -> tensor<65536xf32> {
  %out = tensor.empty() : tensor<65536xf32>
  // expected-error @+1 {{the schedule cannot be honoured: a thread holds at most 1024 elements, found 2048}}
  %y = fusion.kernel axes(%i < 65536) outs(%out : tensor<65536xf32>)
      schedule <dims [[0]] outer [] layout [lanes(d0, 32), regs(d0, 2048)]> {
    %v = fusion.load %x[%i] : tensor<65536xf32>
    fusion.store %v, %out[%i] : f32, tensor<65536xf32>
  }
  return %y : tensor<65536xf32>
}

// -----

func.func @stages_without_tensor_cores(%x: tensor<4096xf32>) -> tensor<4096xf32> {
  %out = tensor.empty() : tensor<4096xf32>
  // expected-error @+1 {{the schedule cannot be honoured: a load with stages must be used only by tensor cores, and no two threads may hold the same part of it}}
  %y = fusion.kernel axes(%i < 4096) outs(%out : tensor<4096xf32>)
      schedule <dims [[0]] outer [serial(d0, ?)] layout [lanes(d0, 32)]> {
    %v = fusion.load %x[%i] stages 3 : tensor<4096xf32>
    fusion.store %v, %out[%i] : f32, tensor<4096xf32>
  }
  return %y : tensor<4096xf32>
}

// -----

func.func @fold_over_two_grid_factors(%x: tensor<4096xf32>) -> tensor<1xf32> {
  %out = tensor.empty() : tensor<1xf32>
  // expected-error @+1 {{the schedule cannot be honoured: a folded dimension has two grid factors}}
  %y = fusion.kernel axes(%i < 4096) outs(%out : tensor<1xf32>)
      schedule <dims [[0]] outer [grid(d0, ?), grid(d0, 2)] layout [lanes(d0, 32)]> {
    %v = fusion.load %x[%i] : tensor<4096xf32>
    %sum = fusion.fold add %v over(%i) : f32
    fusion.store %sum, %out[0] : f32, tensor<1xf32>
  }
  return %y : tensor<1xf32>
}

// -----

func.func @maximum_so_far_over_a_cluster(%x: tensor<4096xf32>) -> tensor<4096xf32> {
  %out = tensor.empty() : tensor<4096xf32>
  // expected-error @+1 {{a maximum so far and a sum that decays must run along one dimension, and only a partial one can be spread over blocks}}
  %y = fusion.kernel axes(%i < 4096) outs(%out : tensor<4096xf32>)
      schedule <dims [[0]] outer [serial(d0, ?), cluster(d0, 2)] layout [lanes(d0, 32)]> {
    %v = fusion.load %x[%i] : tensor<4096xf32>
    %now, %before = fusion.max_so_far %v over(%i) : f32
    fusion.store %now, %out[%i] : f32, tensor<4096xf32>
  }
  return %y : tensor<4096xf32>
}

// -----

func.func @decay_of_each_term(%x: tensor<4096xf32>) -> tensor<1xf32> {
  %out = tensor.empty() : tensor<1xf32>
  // expected-error @+1 {{a decay must be the same all over a turn}}
  %y = fusion.kernel axes(%i < 4096) outs(%out : tensor<1xf32>)
      schedule <dims [[0]] outer [serial(d0, ?)] layout [lanes(d0, 32)]> {
    %v = fusion.load %x[%i] : tensor<4096xf32>
    %sum = fusion.fold add %v over(%i) decay(%v : f32) : f32
    fusion.store %sum, %out[0] : f32, tensor<1xf32>
  }
  return %y : tensor<1xf32>
}

// -----

// One ring would fit, but each of the three passes over %j has its own.
func.func @a_ring_for_each_pass(%a: tensor<24x192xf16>, %b: tensor<64x192xf16>) -> tensor<24x64xf32> {
  %out = tensor.empty() : tensor<24x64xf32>
  // expected-error @+1 {{shared memory}}
  %y = fusion.kernel axes(%i < 24, %j < 64, %k < 192) outs(%out : tensor<24x64xf32>)
      schedule <dims [[0], [1], [2]] outer [serial(d0, ?), serial(d1, ?), serial(d2, ?)]
                layout [regs(d2, 128), warps(d0, 8), regs(d1, 6), regs(d0, 2), lanes(d0, 8), lanes(d1, 4), regs(d1, 2)]
                layout [warps(d0, 8), regs(d0, 8), regs(d1, 48), lanes(d0, 2), lanes(d2, 16), regs(d2, 8)]
                layout [regs(d0, 128), regs(d1, 3), warps(d1, 8), lanes(d1, 2), lanes(d2, 16), regs(d2, 8)]> registers 248 {
    %l = fusion.load %a[%i * 192 + %k] layout 1 stages 5 : tensor<24x192xf16>
    %wide_l = arith.extf %l : f16 to f32
    %lhs = fusion.place %wide_l layout 1 : f32
    %r = fusion.load %b[%j * 192 + %k] layout 2 stages 5 : tensor<64x192xf16>
    %wide_r = arith.extf %r : f16 to f32
    %rhs = fusion.place %wide_r layout 2 : f32
    %dot = fusion.dot %lhs, %rhs over(%k) : f32
    %top = fusion.fold max %dot over(%j) : f32
    %gap = arith.subf %dot, %top : f32
    %sum = fusion.fold add %gap over(%j) : f32
    %share = arith.divf %gap, %sum : f32
    fusion.store %share, %out[%i * 64 + %j] : f32, tensor<24x64xf32>
  }
  return %y : tensor<24x64xf32>
}
