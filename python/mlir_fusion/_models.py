"""Writes a model: a program file, and its weights beside it."""

import json
import math
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from . import _core
from ._files import replacing
from ._program import Math, choose

#: The name in a .safetensors file and the bytes of each type, by its name in NumPy and PyTorch.
_TYPES = {
    "bool": ("BOOL", 1),
    **{f"int{n}": (f"I{n}", n // 8) for n in (8, 16, 32, 64)},
    **{f"uint{n}": (f"U{n}", n // 8) for n in (8, 16, 32, 64)},
    **{f"float{n}": (f"F{n}", n // 8) for n in (16, 32, 64)},
    "bfloat16": ("BF16", 2),
    "float8_e4m3fn": ("F8_E4M3", 1),
    "float8_e5m2": ("F8_E5M2", 1),
}
_SUM = "fusion.sum:"


class Weight(NamedTuple):
    #: As NumPy names it.
    dtype: str
    shape: Sequence[int]
    #: Returns an array with its bytes. Only one is held at a time.
    read: Callable[[], Any]

    @staticmethod
    def of(array: Any) -> "Weight":
        if array.dtype.kind == "c":
            array = np.stack([array.real, array.imag], -1)
        return Weight(array.dtype.name, array.shape, lambda: array)

    def get_bytes(self) -> Any:
        return np.ascontiguousarray(self.read()).reshape(-1).view(np.uint8)


def _add_words(data: Any) -> int:
    whole = data.size - data.size % 8
    last = int.from_bytes(data[whole:].tobytes(), "little")
    return (int(data[:whole].view(np.uint64).sum()) + last) % 2**64


def write_weights(file: BinaryIO, weights: Mapping[str, Weight]) -> None:
    """Writes a .safetensors file, with a checksum of each tensor in its metadata."""
    sums = {_SUM + name: str(_add_words(weight.get_bytes())) for name, weight in weights.items()}
    index: dict[str, Any] = {"__metadata__": sums}
    # The widest first, so that each is aligned.
    ordered, end = sorted(weights.items(), key=lambda item: -_TYPES[item[1].dtype][1]), 0
    for name, weight in ordered:
        if name in index:
            raise ValueError(f"a weight cannot be named {name!r}")
        dtype, width = _TYPES[weight.dtype]
        offsets = [end, end := end + width * math.prod(weight.shape)]
        index[name] = {"dtype": dtype, "shape": list(weight.shape), "data_offsets": offsets}
    text = json.dumps(index).encode()
    text += b" " * (-len(text) % 8)
    file.write(len(text).to_bytes(8, "little") + text)
    file.writelines(weight.get_bytes() for _, weight in ordered)


def _protect_checkpoint(weights: Path) -> None:
    """Only weights that an export has written can be had again by exporting."""
    if weights.is_file():
        with weights.open("rb") as file:
            start = file.read(64)
        if start and _SUM.encode() not in start:
            raise FileExistsError(
                f"{str(weights)!r} would be replaced, but no export has written it; "
                "move it, or choose another path"
            )


def save_model(
    source: str,
    weights: Mapping[str, Weight],
    path: str | os.PathLike[str],
    *,
    arch: str | Sequence[str] = "sm_90",
    math: Math = "default",
    tf32: bool = False,
    name: str = "<source>",
) -> None:
    """Compiles every entry of `source` to `path`. Any weights go to `path` and ".safetensors"."""
    archs = [arch] if isinstance(arch, str) else list(arch)
    if not archs:
        raise ValueError("a program file needs at least one architecture")
    mode, beside = choose("math", math, _core.Math.__members__), Path(f"{Path(path)}.safetensors")
    if weights:
        _protect_checkpoint(beside)
    program = _core.Source(source.encode(), name, "").compile(mode, tf32, archs)
    with replacing(Path(path)) as file:
        file.write(program)
        file.flush()
        if weights:
            with replacing(beside) as other:
                write_weights(other, weights)
