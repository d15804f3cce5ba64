"""Times the first training step of a Llama under each compiler, for an H100 that is not there.

The tensors are fake, so nothing runs, and both compilers' kernels go through ptxas. Each step has
a process of its own, with empty caches or with those that the one before has left.
"""

import os
import re
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any
from unittest import mock

from ..inductor import recorder
from ..inductor.graph import Graph, Input, indices, leaf

# isort: split
import torch

import mlir_fusion.torch
from mlir_fusion import _program
from mlir_fusion.torch import _backend, _graph
from utils import harness

from .networks import Llama

LAYERS, WIDTH, VOCABULARY, ROWS, LENGTH = 8, 2048, 32000, 8, 2048
TITLES = {
    "dynamo": "Dynamo alone",
    "tracing": "Dynamo and AOTAutograd",
    "inductor": "Inductor",
    "fusion": "mlir-fusion",
    "warm": "mlir-fusion, warm",
}


def _make_graph() -> Graph:
    with torch.device("meta"):
        model = Llama(LAYERS, WIDTH, VOCABULARY)
    state = model.state_dict()

    def step(tokens: Any, *weights: Any) -> Any:
        named = dict(zip(state, weights, strict=True))
        return torch.func.functional_call(model, named, (tokens, tokens))

    weights = [
        Input(tuple(x.shape), x.dtype) if name == "rates" else leaf(*x.shape)
        for name, x in state.items()
    ]
    return Graph("llama", step, lambda: [indices(VOCABULARY, ROWS, LENGTH), *weights], (), ())


def _assemble(graphs: list[Any]) -> None:
    """Does what the driver does when it first loads each program."""
    files = {file for g in graphs for region in g._regions for file in region.files.values()}
    for ptx in (text for file in files for text in re.findall(rb"\.version [^\0]*", file)):
        harness.call("ptxas", "-arch=sm_90a", "-o", os.devnull, "-", stdin=ptx.decode())


def _compile_ours(graph: Graph, is_cold: bool) -> None:
    """The back end would leave fake tensors' kernels to a call that never comes."""

    def make_compiler(options: Any, allowed: Any, will_run: bool) -> _graph.Compiler:
        return _graph.Compiler(options, allowed, will_run=True)

    with (
        mock.patch.object(_backend, "Compiler", make_compiler),
        mock.patch.dict(_program.PLATFORMS, cuda=_program.PLATFORMS["sim"]),
        mock.patch.object(_program.Program, "__call__", lambda *_, **__: None),
        mlir_fusion.torch.record() as graphs,
    ):
        recorder.Recorder().run(graph, False, backend=mlir_fusion.torch.backend)
    if is_cold:
        _assemble(graphs)


def _trace_only(*_: Any) -> Callable[..., Any]:
    """A back end that compiles nothing. Its loss still has every weight's gradient."""
    return lambda *inputs: [sum(x.sum() for x in inputs if x.requires_grad)]


def _measure(name: str) -> float:
    """Returns the seconds of CPU in all threads and child processes, less the fake ops' own."""
    graph, running = _make_graph(), 0.0
    compilers: dict[str, Callable[[], object]] = {
        "dynamo": partial(recorder.Recorder().run, graph, False, backend=_trace_only),
        "tracing": partial(recorder.Recorder().run, graph, False, backend="aot_eager"),
        "inductor": partial(recorder.record_inductor, graph, False),
        "fusion": partial(_compile_ours, graph, is_cold=True),
        "warm": partial(_compile_ours, graph, is_cold=False),
    }

    def run_op(*args: Any, run: Any = recorder.Recorder.__torch_dispatch__) -> Any:
        nonlocal running
        running -= time.process_time()
        results = run(*args)
        running += time.process_time()
        return results

    start = sum(os.times()[:4])
    with mock.patch.object(recorder.Recorder, "__torch_dispatch__", run_op):
        compilers[name]()
    return sum(os.times()[:4]) - start - running


def main() -> None:
    seconds = {}
    print("| Compiler | Seconds of CPU |\n|---|--:|")
    with TemporaryDirectory() as folder:
        for name, title in TITLES.items():
            path = f"{folder}/{'fusion' if name == 'warm' else name}"
            names = "FUSION_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"
            caches = {variable: f"{path}/{variable}" for variable in names}
            command = [sys.executable, "-m", __spec__.name, name]
            seconds[name] = float(subprocess.check_output(command, env=os.environ | caches))
            print(f"| {title} | {seconds[name]:.1f} |", flush=True)
    ours, theirs = (seconds[name] - seconds["tracing"] for name in ("fusion", "inductor"))
    print(f"\nWe add {ours / theirs:.2f} times what Inductor adds to tracing.")


if __name__ == "__main__":
    if sys.argv[1:]:
        print(_measure(sys.argv[1]))
    else:
        main()
