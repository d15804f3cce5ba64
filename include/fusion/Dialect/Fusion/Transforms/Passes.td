//===- Passes.td - Passes on the Fusion dialect ---------------------------===//

include "mlir/Pass/PassBase.td"

class Fusion_Pass<string name> : Pass<name, "::mlir::ModuleOp"> {
  let dependentDialects = [
    "::mlir::fusion::FusionDialect", "::mlir::cf::ControlFlowDialect",
    "::mlir::scf::SCFDialect"
  ];
}

def ArchOption : Option<"arch", "arch", "std::string", [{"sm_90"}],
                        "The GPU architecture">;

def SimplifyPass : Fusion_Pass<"fusion-simplify"> {
  let summary = "Checks a program and brings it into one form";
  let description = [{
    Inlines calls, refuses what is unsupported or past a limit, and records every
    size constraint as a `cf.assert`. It then drops fast-math flags, removes
    repeated and dead ops, widens sums of narrow floats and atomic updates of
    narrow elements, and contracts products into `math.fma` where that is safe.
    Upstream's folders are not run: they lose constraints and narrowing casts.
  }];
  let options = [
    Option<"batchInvariant", "batch-invariant", "bool", "false",
           "Mark each entry `fusion.batch_invariant`">,
    Option<"noContraction", "no-contraction", "bool", "false",
           "Mark each entry `fusion.no_contraction`">,
    Option<"tf32", "tf32", "bool", "false", "Mark each entry `fusion.tf32`">
  ];
}

def SegmentPass : Fusion_Pass<"fusion-segment"> {
  let summary = "Cuts each entry into `fusion.kernel` ops";
  let description = [{
    Starts with a kernel for each value that may have to be stored, and merges
    the two that save the most traffic for as long as any do. The kernels are
    ordered to keep few temporaries alive.
  }];
  let options = [ArchOption];
}

def SchedulePass : Fusion_Pass<"fusion-schedule"> {
  let summary = "Gives a schedule to each kernel that lacks one";
  let description = [{
    A schedule that is already there is checked and kept. Where the best schedule
    depends on a dynamic size, the kernel becomes several under `scf.if` guards,
    the last of which serves every size.
  }];
  let options = [ArchOption];
}

def FitClustersPass : Fusion_Pass<"fusion-fit-clusters"> {
  let summary = "Lets the device decide how many clusters run, if any";
  let description = [{
    Each kernel with clusters gets an argument of the entry, marked
    `fusion.resident_clusters`, which the runtime fills in. Where that is 0, a
    kernel without clusters runs instead.
  }];
  let options = [ArchOption];
}

def SplitFoldsPass : Fusion_Pass<"fusion-split-folds"> {
  let summary = "Finishes folds that span the grid in a second kernel";
  let description = [{
    A reduction's blocks never wait. Each stores a partial result, and a second
    kernel folds those in a fixed order and does whatever needed the result. If
    one block can do that, the kernel is marked `tail`, and the last block of the
    first to finish runs it.
  }];
  let options = [ArchOption];
}

def CompleteSchedulesPass : Fusion_Pass<"fusion-complete-schedules"> {
  let summary = "Makes the choices that a schedule leaves open";
  let description = [{
    A scheduled kernel that has no bound on its `registers` gets one, and the hints
    on its loads and its `packed` values are chosen afresh. So a schedule that comes
    from a person, a script or a tuning file need say none of that.
  }];
  let options = [ArchOption];
}

def WriteInPlacePass : Fusion_Pass<"fusion-write-in-place"> {
  let summary = "Lets kernels store in-place results straight to their arguments";
  let description = [{
    That is safe if no later kernel reads the argument, and the thread that
    stores each element is the only one to load it, and does so first. Any other
    in-place result goes to a temporary and is copied at the end.
  }];
}
