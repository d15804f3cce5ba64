"""Measures what it costs to load a model's weights, and to compile its layers.

Run it as `python -m benchmarks.whole_models`, with build/bin on the PATH and build/python on the
PYTHONPATH. Exporting the layer needs PyTorch.
"""

import ctypes
import os
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from torch.nn import functional as F

from mlir_fusion._models import Weight, save_model
from mlir_fusion.torch._export import translate

LIB = Path(__file__).resolve().parents[1] / "build" / "lib"
WIDTH, HEADS, TOKENS = 1024, 16, 128


def least(*actions: Callable[[], object], runs: int = 5) -> list[float]:
    """Returns the least CPU seconds of each, children's too. Taking turns evens out any drift."""

    def now() -> float:
        return time.process_time() + sum(os.times()[2:4])

    def measure(action: Callable[[], object]) -> float:
        start = now()
        action()
        return now() - start

    rounds = [list(map(measure, actions)) for _ in range(runs)]
    return [min(times) for times in zip(*rounds, strict=True)]


def load(path: Path) -> None:
    """The driver copies each upload through a small buffer, as CUDA does with pageable memory."""
    runtime = ctypes.CDLL(str(LIB / "libfusion_runtime.so"))
    program, device, context = (ctypes.c_void_p() for _ in range(3))
    failed = (
        runtime.fusionProgramOpen(bytes(path), None, ctypes.byref(program))
        or runtime.fusionDeviceOpen(
            bytes(LIB / "libfusion_null_driver.so"), 0, ctypes.byref(device)
        )
        or runtime.fusionContextCreate(program, None, device, ctypes.byref(context))
    )
    if failed:
        sys.exit("error: the model did not load")
    runtime.fusionContextDestroy(context)
    runtime.fusionDeviceClose(device)
    runtime.fusionProgramDestroy(program)


def read(path: Path) -> None:
    buffer = bytearray(1 << 20)
    with path.open("rb", buffering=0) as file:
        while file.readinto(buffer):
            pass


def time_loading(folder: Path, count: int = 64) -> None:
    matrix, kind = np.ones((2048, 2048), np.float32), "tensor<2048x2048xf32>"
    arguments = (f'%w{n}: {kind} {{fusion.name = "w{n}", fusion.weight}}' for n in range(count))
    sums = "".join(f"%s{n} = arith.addf %s{n - 1}, %w{n} : {kind}\n" for n in range(1, count))
    source = (
        f"func.func @f({', '.join(arguments)}) -> {kind} {{\n%s0 = arith.negf %w0 : {kind}\n"
        f"{sums}return %s{count - 1} : {kind}\n}}"
    )
    save_model(source, {f"w{n}": Weight.of(matrix) for n in range(count)}, path := folder / "large")
    reading, loading = least(lambda: read(folder / "large.safetensors"), lambda: load(path))
    print(
        f"{count * matrix.nbytes >> 20} MiB of weights: read {reading:.3f} s, load {loading:.3f} s"
    )


class Layer(torch.nn.Module):  # type: ignore[misc]
    """A decoder's: RMS norms, causal attention and a gated MLP."""

    def __init__(self) -> None:
        super().__init__()
        self.norms = torch.nn.ModuleList(torch.nn.RMSNorm(WIDTH) for _ in range(2))
        sizes = (1, 3), (1, 1), (1, 8), (4, 1)
        self.qkv, self.out, self.up, self.down = (
            torch.nn.Linear(a * WIDTH, b * WIDTH, bias=False) for a, b in sizes
        )

    def forward(self, x: Any) -> Any:
        heads = self.qkv(self.norms[0](x)).view(-1, 3, HEADS, WIDTH // HEADS).permute(1, 2, 0, 3)
        mixed = F.scaled_dot_product_attention(*heads, is_causal=True)
        x = x + self.out(mixed.transpose(0, 1).flatten(1))
        gate, value = self.up(self.norms[1](x)).chunk(2, -1)
        return x + self.down(F.silu(gate) * value)


def stack(layer: str, count: int) -> str:
    """Returns an entry that calls the function `layer` with new weights each time."""
    kind, *weights = re.findall(r"%arg\d+: (\S+)", layer.splitlines()[0])
    arguments, lines = [f"%x0: {kind}"], []
    for n in range(count):
        names = [f"w{n}_{i}" for i in range(len(weights))]
        arguments += (
            f'%{name}: {shape} {{fusion.name = "{name}", fusion.weight}}'
            for name, shape in zip(names, weights, strict=True)
        )
        types = f"({', '.join([kind, *weights])}) -> {kind}"
        lines.append(f"%x{n + 1} = call @layer(%x{n}, %{', %'.join(names)}) : {types}")
    header = f"func.func @main({', '.join(arguments)}) -> {kind} {{"
    private = layer.replace("func.func", "func.func private", 1)
    return "\n".join([private, header, *lines, f"return %x{count} : {kind}", "}"])


def time_compiling(folder: Path, label: str, tokens: Any) -> None:
    x = torch.zeros(TOKENS, WIDTH, dtype=torch.bfloat16)
    exported = torch.export.export(Layer().bfloat16(), (x,), dynamic_shapes=({0: tokens},))
    layer, _ = translate({"layer": exported})

    def compile_layers(count: int) -> Callable[[], None]:
        (source := folder / f"{count}.mlir").write_text(stack(layer, count))
        command = ["fusion-compile", str(source), "-o", os.devnull]

        def run() -> None:
            if os.spawnvp(os.P_WAIT, command[0], command):
                sys.exit("error: the model did not compile")

        return run

    few, many = least(compile_layers(8), compile_layers(80))
    print(f"{label}: 8 layers {few:.2f} s, 80 layers {many:.2f} s")


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        time_loading(Path(name))
        time_compiling(Path(name), f"{TOKENS} tokens", torch.export.Dim.STATIC)
        time_compiling(Path(name), "Any length", torch.export.Dim("tokens", max=4096))
