// Causal attention, pass by pass.

// RUN: fusion-opt %s --fusion-to-tiles=arch=sm_90a -o %t.tiles
// RUN: FileCheck %s --check-prefix=TILES < %t.tiles
// RUN: fusion-opt %t.tiles --kernel-ir-trim-loops -o %t.trimmed
// RUN: FileCheck %s --check-prefix=TRIM < %t.trimmed
// RUN: fusion-opt %t.trimmed --kernel-ir-spare-masks | FileCheck %s --check-prefix=SPARE
// RUN: fusion-opt %t.trimmed --kernel-ir-stage-copies=arch=sm_80 | FileCheck %s --check-prefix=PROMPT
// RUN: fusion-opt %t.trimmed --kernel-ir-stage-copies=arch=sm_90a -o %t.staged
// RUN: FileCheck %s --check-prefix=LATE < %t.staged
// RUN: fusion-opt %t.staged --kernel-ir-spare-masks --kernel-ir-lower-converts \
// RUN:   --kernel-ir-distribute=arch=sm_90a | fusion-opt | FileCheck %s --check-prefix=GROUP

// TILES: scf.for
// TILES-NEXT: %[[LIVE:.*]] = kernel_ir.tile.within
// TILES-NEXT: kernel_ir.tile.idle_unless %[[LIVE]]

// TRIM: %[[END:.*]] = kernel_ir.tile.turns
// TRIM-NEXT: scf.for %{{.*}} = %c0 to %[[END]]

// SPARE: %[[ALWAYS:.*]] = kernel_ir.tile.within map
// SPARE-NEXT: %[[INSIDE:.*]] = kernel_ir.tile.within {{.*}} -> i1
// SPARE-NEXT: scf.if %[[INSIDE]]
// SPARE-NEXT: arith.select %[[ALWAYS]],
// SPARE: } else {
// SPARE-NOT: %[[ALWAYS]],
// SPARE: arith.select

// PROMPT: scf.for
// PROMPT-NOT: idle_unless
// PROMPT: kernel_ir.tile.dot
// PROMPT: math.exp
// PROMPT: kernel_ir.tile.dot {{.*}} into
// PROMPT-NOT: kernel_ir.tile.dot

// LATE: scf.for
// LATE: kernel_ir.tile.dot
// LATE: kernel_ir.tile.dot {{.*}} overlapped
// LATE: math.exp
// LATE: scf.yield
// LATE: kernel_ir.tile.dot {{.*}} into

// GROUP: scf.for
// GROUP: kernel_ir.warpgroup_mma bf16 {{.*}} clear
// GROUP: kernel_ir.warpgroup_mma bf16 fragments{{.*}} overlapped
// GROUP: math.exp
// GROUP: kernel_ir.warpgroup_wait
// GROUP: kernel_ir.warpgroup_mma bf16 fragments

!x = tensor<256x32xbf16>
#chain = #fusion.schedule<dims [[0], [1], [2]] outer [grid(d0, ?), serial(d1, ?)]
  layout [regs(d2, 32), warps(d0, 4), regs(d1, 4), regs(d0, 2), lanes(d0, 8), lanes(d1, 4), regs(d1, 2)]
  layout [regs(d0, 2), regs(d1, 32), warps(d0, 4), lanes(d0, 8), lanes(d2, 4), regs(d2, 8)]
  layout [regs(d0, 64), warps(d1, 4), lanes(d1, 8), lanes(d2, 4), regs(d2, 8)]
  layout [regs(d1, 32), warps(d0, 4), regs(d2, 4), regs(d0, 2), lanes(d0, 8), lanes(d2, 4), regs(d2, 2)]>

func.func @attend(%q: !x, %k: !x, %v: !x) -> tensor<256x32xf32> {
  %empty = tensor.empty() : tensor<256x32xf32>
  %y = fusion.kernel axes(%i < 256, %j < 256, %d < 32) outs(%empty : tensor<256x32xf32>)
      schedule #chain registers 128 {
    %query = fusion.load %q[%i * 32 + %d] layout 1 : !x
    %key = fusion.load %k[%j * 32 + %d] layout 2 stages 3 : !x
    %value = fusion.load %v[%j * 32 + %d] layout 2 stages 3 : !x
    %score = fusion.dot %query, %key over(%d) : bf16 into f32
    %allowed = fusion.within [%i - %j]
    %never = arith.constant 0xFF800000 : f32
    %lowest = arith.constant -3.40282347E+38 : f32
    %masked = arith.select %allowed, %score, %never : f32
    %now, %before = fusion.max_so_far %masked over(%j) : f32
    %pivot = arith.maximumf %now, %lowest : f32
    %distance = arith.subf %masked, %pivot : f32
    %weight = math.exp %distance : f32
    %rise = arith.subf %before, %pivot : f32
    %decay = math.exp %rise : f32
    %term = arith.truncf %weight : f32 to bf16
    %sum = fusion.dot %term, %value over(%j) decay(%decay : f32) layout 3 : bf16 into f32
    fusion.store %sum, %empty[%i * 32 + %d] layout 3 : f32, tensor<256x32xf32>
  }
  return %y : tensor<256x32xf32>
}
