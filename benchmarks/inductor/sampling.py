"""Measures a recording at full size, from a sample of each launch's blocks."""

from collections.abc import Iterator
from functools import partial

import torch

from mlir_fusion import KernelError, simulator
from utils.harness import CACHED_BYTES, Report

from . import cost, replay
from .graph import Graph
from .memory import Memory
from .recording import AtenCall, Call, Recording, RegionCall, TritonKernel, View, views_in

FIRST_BLOCKS, MOST_BLOCKS = 5, 499
#: About a tenth of a second's work for the simulator.
WARP_INSTRUCTIONS = 500_000
#: A launch this short runs whole if others follow it, since they may take indices from it.
#: Where a fault shows that they do, or the results hold indices, it may be ten times as long.
WHOLE_INSTRUCTIONS = 2_000_000


def _sample(launch: replay.Launcher, gives_indices: bool = False) -> list[Report]:
    """Blocks may have different jobs, so more of them run where they are short."""
    try:
        reports, is_valid = launch(f"checks=none whole= blocks=spread:{FIRST_BLOCKS}"), True
    except KernelError:
        # A sample of a sort leaves indices unwritten. The second run must do without the fault.
        reports, is_valid = list(simulator.take_report()["kernels"]), False
    sampled = [report for report in reports if "sampled" in report]
    longest = WHOLE_INSTRUCTIONS * (1 if is_valid and not gives_indices else 10)
    whole = ",".join(
        report["name"]
        for report in (sampled if gives_indices else sampled[:-1])
        if report["sampled"]["warp_instructions"]["total"] <= longest
    )
    work = sum(report["warp_instructions"]["total"] for report in sampled)
    blocks = min(FIRST_BLOCKS * WARP_INSTRUCTIONS // work, MOST_BLOCKS) if work else 0
    if is_valid and blocks <= 2 * FIRST_BLOCKS and not whole:
        return reports
    # An odd count does not fall in step with the grid's rows.
    return launch(f"whole={whole} blocks=spread:{max(blocks, FIRST_BLOCKS) | 1}")


def _is_small(view: View) -> bool:
    return view.storage.bytes <= CACHED_BYTES


def _may_hold_indices(view: View) -> bool:
    return _is_small(view) and view.dtype in (torch.int32, torch.int64)


def _measure_triton(kernel: TritonKernel, memory: Memory) -> cost.Launch:
    with replay.load_triton(kernel, memory) as launch:
        (report,) = _sample(launch)
    return cost.of_kernel(report)


def _measure_call(call: Call, memory: Memory) -> Iterator[cost.Launch]:
    if isinstance(call, AtenCall):
        yield from cost.of_op(call)
        if all(map(_is_small, call.read + call.written)):
            replay.run_op(call, memory)
    elif isinstance(call, RegionCall):
        launch = partial(replay.run_region, call, memory)
        gives_indices = any(map(_may_hold_indices, views_in(call.out)))
        yield from map(cost.of_kernel, _sample(launch, gives_indices))
    else:
        candidates = (_measure_triton(kernel, memory) for kernel in call.candidates)
        yield min(candidates, key=lambda launch: (launch.microseconds, launch.bytes))


def measure(graph: Graph, recording: Recording) -> cost.Measurement:
    """Large float inputs are left as zeros, and so are the results of PyTorch's large ops."""
    torch.manual_seed(0)
    memory = Memory()
    for seed, (spec, view) in enumerate(zip(graph.inputs(False), recording.inputs, strict=True)):
        if _is_small(view) or not spec.dtype.is_floating_point:
            memory.tensor(view).copy_(spec.generate(seed))
    launches = [launch for call in recording.calls for launch in _measure_call(call, memory)]
    # A small input is a weight, such as a bias, and stays alive whether or not it is saved.
    saved = recording.saved - {view.storage for view in recording.inputs if _is_small(view)}
    return cost.Measurement(launches, sum(storage.bytes for storage in saved))
