"""Sorts the same keys on both sides, and prints what each moved."""

from collections.abc import Sequence

import numpy as np

from utils import harness
from utils.harness import Array

from .cub import Cub
from .outcome import Outcome

ELEMENTS = "bf16", "f32", "i64"
LENGTHS = 16384, 128256, 1 << 20
#: Every block runs, since addresses depend on the keys.
_OPTIONS = "checks=none"


def draw(element: str, length: int) -> Array:
    """Returns normal floats, or integers of which every bit is random."""
    generator, dtype = np.random.default_rng(0), harness.DTYPES[element]
    if dtype.kind == "i":
        return np.frombuffer(generator.bytes(length * dtype.itemsize), dtype)
    return generator.standard_normal(length).astype(dtype)


def sort(keys: Array, element: str, dynamic: bool) -> Outcome:
    length = "?" if dynamic else keys.size
    row, positions = f"tensor<{length}x{element}>", f"tensor<{length}xi32>"
    program = f"""
        func.func @sort(%keys: {row}) -> ({row}, {positions}) {{
          %values, %positions = fusion.sort %keys dim 0 : {row}, {positions}
          return %values, %positions : {row}, {positions}
        }}"""
    result = harness.run(program, [keys], [keys.dtype, np.int32], [f"--sim={_OPTIONS}"])
    return Outcome(result.outputs[0], result.outputs[1], result.report)


def _compare(cub: Cub, element: str, length: int, dynamic: bool) -> list[str]:
    keys = draw(element, length)
    ours, theirs = sort(keys, element, dynamic), cub.sort(keys, element)
    cells = [
        format(getattr(side, figure), style)
        for figure, style in (
            ("launches", "d"),
            ("moved", ".1f"),
            ("traffic", ".1f"),
            ("microseconds", ".0f"),
        )
        for side in (ours, theirs)
    ]
    print(f"| {element} | {length:,} | {' | '.join(cells)} |", flush=True)
    claims = {
        "our result is not the stable sort": ours.is_stable_sort_of(keys),
        "CUB's result is not the stable sort": theirs.is_stable_sort_of(keys),
        "we move more bytes than CUB": ours.moved <= theirs.moved,
    }
    return [f"{length} of {element}: {fault}" for fault, holds in claims.items() if not holds]


def print_table(elements: Sequence[str], lengths: Sequence[int], dynamic: bool) -> list[str]:
    """Prints a Markdown table. Returns the wrong results, and the sorts that move too much."""
    cub = Cub(_OPTIONS)
    figures = "Launches", "Bytes moved", "Traffic", "Estimated µs"
    print("| Keys | Length |", *(f"{figure} | CUB's |" for figure in figures))
    print("|---|--:|" + "--:|--:|" * len(figures))
    return [
        problem
        for element in elements
        for length in lengths
        for problem in _compare(cub, element, length, dynamic)
    ]
