//===- Passes.td - Passes on KernelIR -------------------------------------===//

include "mlir/Pass/PassBase.td"

def TrimLoopsPass : Pass<"kernel-ir-trim-loops", "::mlir::ModuleOp"> {
  let summary = "Skips the first and last turns of a loop if masks rule out all their work";
  let description = [{
    A loop with a `kernel_ir.tile.idle_unless` runs from the first turn in which
    each condition may hold anywhere in the block, to the last. Any other stops at
    loaded counts that mask all of its work or, if its turns are fixed, at dynamic
    sizes. Threads with different counts then leave it apart, so that is done only if
    they never wait for one another in it.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect"];
}

def StageCopiesPass : Pass<"kernel-ir-stage-copies", "::mlir::ModuleOp"> {
  let summary = "Copies each load that has `stages` to a ring in shared memory, turns early";
  let description = [{
    The load's only uses must be converts, and no thread may be a replica. Other
    loads stay as they are. On sm_90a, dots whose operands are both in rings of
    three or more become `overlapped`. There TMA fills the rings, if each tile is
    a box of a tensor with aligned rows. A block that has a multiprocessor to itself
    gets a `kernel_ir.producer` for that. Its cluster then shares the boxes that all
    blocks need, and each warpgroup skips the turns that are idle for its own rows.
    No `kernel_ir.tile.idle_unless` remains.
  }];
  let options = [
    Option<"arch", "arch", "std::string", [{"sm_90"}], "The GPU architecture">
  ];
  let dependentDialects = ["::mlir::arith::ArithDialect"];
}

def PipelineLoadsPass : Pass<"kernel-ir-pipeline-loads", "::mlir::ModuleOp"> {
  let summary = "Starts each load that is marked `ahead` a turn early";
  let description = [{
    The loop carries the tile into the turn that needs it. A load whose offsets or
    mask depend on data from the same turn stays where it is.
  }];
  let dependentDialects = ["::mlir::scf::SCFDialect"];
}

def SpareMasksPass : Pass<"kernel-ir-spare-masks", "::mlir::ModuleOp"> {
  let summary = "Tests the masks on a dot's results only in the turns at their edges";
  let description = [{
    The ops that use such masks get a second copy without them, for the turns in
    which they hold all over the block.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::scf::SCFDialect"];
}

def LowerConvertsPass : Pass<"kernel-ir-lower-converts", "::mlir::ModuleOp"> {
  let summary = "Passes tiles through shared memory where threads trade elements";
  let description = [{
    The buffer gets the padding that needs the fewest passes through the banks. A
    convert that only renames a thread's registers stays, and costs nothing.
  }];
}

def DistributePass : Pass<"kernel-ir-distribute", "::mlir::ModuleOp"> {
  let summary = "Replaces each tile op by one thread's share of it";
  let description = [{
    Elements that turn out to be consecutive and aligned move as vectors. Whatever
    depends on sizes alone is computed by the host, and becomes a parameter. A
    kernel that spends much on indices of 64 bits gets a twin in 32, which the plan
    launches where the sizes allow.
  }];
  let options = [
    Option<"arch", "arch", "std::string", [{"sm_90"}], "The GPU architecture">
  ];
  let dependentDialects = [
    "::mlir::fusion::kir::KernelIRDialect", "::mlir::math::MathDialect",
    "::mlir::memref::MemRefDialect", "::mlir::scf::SCFDialect"
  ];
}

def MergeIdenticalKernelsPass
    : Pass<"kernel-ir-merge-identical-kernels", "::mlir::ModuleOp"> {
  let summary = "Keeps one of each set of kernels that differ only in name";
}

def ExpandReductionsPass : Pass<"kernel-ir-expand-reductions", "::mlir::ModuleOp"> {
  let summary = "Turns reductions into shuffles and shared-memory accesses";
  let description = [{
    Neighbouring block reductions all write before any reads, so that they will
    share one barrier, or across a cluster one turn of `kernel_ir.expect`.
  }];
}

def InsertBarriersPass : Pass<"kernel-ir-insert-barriers", "::mlir::ModuleOp"> {
  let summary = "Puts barriers between conflicting uses of shared memory";
  let description = [{
    A barrier goes before a read of a buffer that has been written since the last
    one, and before a write of a buffer that has been read. Writes of one buffer
    between two barriers are taken to be of different elements. A store with a
    signal is awaited instead.
  }];
}

def AllocateSharedPass : Pass<"kernel-ir-allocate-shared", "::mlir::ModuleOp"> {
  let summary = "Gives each shared buffer an offset, by when it is live";
  let description = [{
    Two buffers may overlap if a barrier lies between all uses of one and all uses
    of the other. It adds no barriers, so it runs after they are inserted.
  }];
}
