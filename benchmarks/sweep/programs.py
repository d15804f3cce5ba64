"""Draws a program of one to three steps, and counts the least bytes that it must move."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from random import Random
from typing import Any

import numpy as np

from utils.harness import DTYPES

from .. import tracing as xp
from ..programs import EPSILON, moments, sigmoid, wide
from ..tracing import Tensor
from ..workload import Spec, Workload
from .shapes import draw_shape, draw_size

#: L2 moves sectors, and DRAM pairs of them.
SECTOR_BYTES, DRAM_BYTES = 32, 64
#: An H100's largest cluster has 16 SMs, and a read hits in L2 within about half its size.
CLUSTER_BYTES = 16 * 228 * 1024
L2_BYTES = 25e6
#: More indices would take longer to make than the program takes to simulate.
MOST_INDICES = 1 << 20
#: How many blocks of a launch run. A prime does not fall in step with the grid's rows, and the
#: work of a scatter's blocks depends on their indices.
SAMPLES, SCATTER_SAMPLES = 7, 61

_ACTIVATIONS: list[Callable[[Tensor], Tensor]] = [
    lambda x: xp.maximum(x, 0),
    lambda x: x * sigmoid(xp, x),
    lambda x: 0.5 * x * (1 + xp.erf(x * math.sqrt(0.5))),
    lambda x: xp.where(x >= 0, x, x * 0.01),
    xp.tanh,
]


def _along(axis: int, part: slice | Tensor) -> tuple[Any, ...]:
    return (*[slice(None)] * axis, part)


def _fetched(size: float) -> int:
    return math.ceil(size / DRAM_BYTES) * DRAM_BYTES


class _Composer:
    """Applies steps to `x`. It takes the arguments that are `given`, and declares any others."""

    def __init__(self, seed: int, given: Sequence[Tensor] = ()) -> None:
        self._random, self._given = Random(seed), given
        self.inputs: list[Spec] = []
        self.steps: list[str] = []
        #: The least bytes to read. Slices and gathers come first, and skip part of one input.
        self.read = 0
        self._dtype = DTYPES[self._random.choice(["bf16"] * 4 + ["f32"] * 3 + ["f16", "f8E4M3FN"])]
        self.x = self._argument(draw_shape(self._random))

    def compose(self) -> Tensor:
        first = [self.window, self.gather]
        anywhere = [self.elementwise, self.activate, self.reduce, self.reduce, self.norm]
        anywhere += [self.softmax, self.scan, self.transpose, self.pad, self.concat, self.pool]
        count = self._random.choice([1, 1, 2, 2, 3])
        for number in range(count):
            last = [self.scatter] if number == count - 1 else []
            step = self._random.choice(anywhere + last + (first if number == 0 else []))
            if self.x.shape:
                self.steps.append(step())
        return self.x.astype(self._dtype)

    def _declare(self, spec: Spec) -> Tensor:
        number = len(self.inputs)
        self.inputs.append(spec)
        self.read += spec.bytes
        if self._given:
            return self._given[number]
        return xp.Function.current.argument(f"t{number}", spec.shape, spec.dtype)

    def _argument(self, shape: Sequence[int]) -> Tensor:
        return self._declare(Spec(tuple(shape), self._dtype))

    def _partner(self, shape: Sequence[int]) -> Tensor:
        """Returns an argument of the type of `x`, which may be stored in another order."""
        order = list(range(len(shape)))
        if self._random.random() < 0.2:
            self._random.shuffle(order)
        stored = self._argument([shape[axis] for axis in order])
        if order != sorted(order):
            stored = stored.transpose(*np.argsort(order))
        return stored.astype(self.x.dtype)

    def _indices(self, count: int, high: int) -> Tensor:
        return self._declare(Spec((count,), DTYPES["i64"], "index", high))

    def _axis(self) -> int:
        return self._random.randrange(len(self.x.shape))

    def _axes(self) -> tuple[int, ...]:
        rank = len(self.x.shape)
        count = 1 if self._random.random() < 0.6 else self._random.randint(1, rank)
        return tuple(sorted(self._random.sample(range(rank), count)))

    def _resized(self, axis: int, size: int) -> list[int]:
        return [size if a == axis else old for a, old in enumerate(self.x.shape)]

    def _bytes(self, axes: Sequence[int]) -> int:
        return math.prod(self.x.shape[axis] for axis in axes) * self._dtype.itemsize

    def _pass_twice(self, axes: Sequence[int]) -> None:
        """What a statistic covers is read again, unless it can stay on the chip."""
        whole = self._bytes(range(len(self.x.shape)))
        # Columns that share a sector come on the chip together.
        beside = self._bytes(range(max(axes) + 1, len(self.x.shape))) // self._dtype.itemsize
        columns = min(beside, SECTOR_BYTES // self._dtype.itemsize)
        if self._bytes(axes) * columns > CLUSTER_BYTES and whole > L2_BYTES:
            self.read += min(whole, sum(spec.bytes for spec in self.inputs))

    def _keep_share(self, axis: int, run: int, period: float) -> None:
        """Of every `period` places along an axis of the first argument, reads only `run`."""
        inner = self._bytes(range(axis + 1, len(self.x.shape)))
        self.read = round(self.read * min(_fetched(run * inner) / (period * inner), 1))

    def elementwise(self) -> str:
        self.x = wide(self.x)
        rank = len(self.x.shape)
        axes = self._axes() if self._random.random() < 0.5 else tuple(range(rank))
        other = self._partner([self.x.shape[axis] for axis in axes])
        other = other[tuple(slice(None) if axis in axes else None for axis in range(rank))]
        name = self._random.choice(["add", "multiply"])
        self.x = self.x + other if name == "add" else self.x * other
        return f"{name}{list(axes)}"

    def activate(self) -> str:
        self.x = self._random.choice(_ACTIVATIONS)(wide(self.x))
        return "activate"

    def reduce(self) -> str:
        h, axes = wide(self.x), self._axes()
        name = self._random.choice(["sum", "mean", "max", "variance"])
        if name == "variance":
            mean = h.mean(axes, keepdims=True)
            self.x = ((h - mean) * (h - mean)).mean(axes)
        else:
            self.x = getattr(h, name)(axes)
        return f"{name}{list(axes)}"

    def norm(self) -> str:
        h, axes = wide(self.x), self._axes()
        self._pass_twice(axes)
        name = self._random.choice(["layer_norm", "rms_norm"])
        if name == "layer_norm":
            _, h, spread = moments(h, axes)
        else:
            spread = (h * h).mean(axes, keepdims=True)
        self.x = h * xp.rsqrt(spread + EPSILON)
        return f"{name}{list(axes)}"

    def softmax(self) -> str:
        h, axis = wide(self.x), self._axis()
        self._pass_twice([axis])
        e = xp.exp(h - h.max(axis, keepdims=True))
        self.x = e / e.sum(axis, keepdims=True)
        return f"softmax[{axis}]"

    def scan(self) -> str:
        axis = self._axis()
        self.x = wide(self.x).cumsum(axis)
        return f"cumsum[{axis}]"

    def transpose(self) -> str:
        _, *orders = itertools.permutations(range(len(self.x.shape)))
        if not orders:
            return self.activate()
        order = list(self._random.choice(orders))
        self.x = self.x.transpose(*order)
        return f"transpose{order}"

    def pad(self) -> str:
        axes = self._axes()
        low, high = self._random.randint(0, 3), self._random.randint(1, 3)
        widths = [(low, high) if axis in axes else (0, 0) for axis in range(len(self.x.shape))]
        self.x = xp.pad(self.x, widths)
        return f"pad{list(axes)}"

    def concat(self) -> str:
        axis = self._axis()
        size = self.x.shape[axis]
        other = self._random.choice([size, draw_size(self._random, math.log2(size) / 2)])
        self.x = xp.concatenate([self.x, self._partner(self._resized(axis, other))], axis)
        return f"concat[{axis}]"

    def pool(self) -> str:
        window, stride = self._random.choice([(2, 2), (3, 2), (3, 1)])
        axis = self._axis()
        axes = [a for a in (axis - 1, axis) if a >= 0 and self.x.shape[a] >= window]
        views = [wide(self.x)]
        for a in axes:
            # No window reaches what is left over at the end.
            self.read -= self.read * ((self.x.shape[a] - window) % stride) // self.x.shape[a]
            parts = [slice(i, i + 1 - window or None, stride) for i in range(window)]
            views = [view[_along(a, part)] for view in views for part in parts]
        name = self._random.choice(["max_pool", "sum_pool"])
        self.x = reduce(xp.maximum if name == "max_pool" else Tensor.__add__, views)
        return f"{name}{window}/{stride}{axes}"

    def window(self) -> str:
        axis = self._axis()
        size, step = self.x.shape[axis], self._random.choice([1, 1, 1, 2])
        start = self._random.choice([0, min(1, size - 1), size // 2]) if step == 1 else 0
        stop = self._random.choice([size, self._random.randint(start + 1, size)])
        self._keep_share(axis, stop - start, size)
        self._keep_share(axis, 1, step)
        self.x = self.x[_along(axis, slice(start, stop, step))]
        return f"slice[{axis}]{start}:{stop}:{step}"

    def gather(self) -> str:
        axis = self._axis()
        size = self.x.shape[axis]
        count = min(draw_size(self._random, math.log2(size)), MOST_INDICES)
        # On average, random indices reach this share of the places.
        self._keep_share(axis, 1, 1 / -math.expm1(-count / size))
        self.x = self.x[_along(axis, self._indices(count, size))]
        return f"gather[{axis}]"

    def scatter(self) -> str:
        axis = self._axis()
        count = self.x.shape[axis]
        if count > MOST_INDICES:
            return self.activate()
        size = draw_size(self._random, math.log2(count) * self._random.uniform(0.5, 1))
        updates = self.x.astype(self._dtype)
        if self._random.random() < 0.6:
            dest = xp.zeros(tuple(self._resized(axis, size)), self._dtype)
            self.x = dest.at[_along(axis, self._indices(count, size))].add(updates)
            return f"scatter_add[{axis}]"
        dest = self._argument(self._resized(axis, size := count + size))
        # The places that are replaced need not be read, unless one beside them is.
        beside = math.ceil(DRAM_BYTES / self._bytes(range(axis + 1, len(self.x.shape))))
        self.read -= round(self.inputs[-1].bytes * (count / size) ** beside)
        indices = self._declare(Spec((count,), DTYPES["i64"], "distinct", size))
        self.x = dest.at[_along(axis, indices)].set(updates, self._random.random() < 0.5)
        return f"scatter[{axis}]"


@dataclass(frozen=True)
class Draw:
    seed: int
    #: The first argument, with ? after a dynamic size, and each step with its axes.
    summary: str
    #: Its `bytes` are the roofline's.
    workload: Workload


def draw(seed: int) -> Draw:
    xp.Function()
    composer = _Composer(seed)
    result = composer.compose()

    def drawn(_: Any, *arguments: Tensor) -> Tensor:
        return _Composer(seed, arguments).compose()

    first = composer.inputs[0]
    sizes = [f"{size}{'?' * isinstance(size, xp.Dynamic)}" for size in first.shape]
    label = f"{'x'.join(sizes)} {first.dtype}: {', '.join(composer.steps)}"
    written = Spec(result.shape, result.dtype).bytes
    workload = Workload(
        drawn,
        seed,
        composer.inputs,
        needed=composer.read + written,
        samples=SCATTER_SAMPLES if "scatter" in label else SAMPLES,
        makes_tables="scatter" in label,
    )
    return Draw(seed, label, workload)
