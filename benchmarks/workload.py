"""A workload: a program, the inputs that it is run on, and the limits that it is held to."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any, Literal

import numpy as np

from utils import harness
from utils.harness import Array

from . import tracing


@cache
def _pool(seed: int) -> Array:
    """Returns values to repeat. Their count is prime, so that rows differ."""
    return harness.random([1_000_003], np.float32, seed)


@dataclass(frozen=True)
class Spec:
    """A tensor's type and, for an input, what it holds.

    `index`, `distinct` and `skewed` values lie below `high`; `skewed` follows Zipf's law.
    With `lengths`, it holds the offsets of items of those lengths. Bytes take any value.
    """

    shape: tuple[int, ...]
    dtype: np.dtype[Any] = harness.bf16
    fill: Literal["normal", "positive", "index", "distinct", "skewed"] = "normal"
    high: int = 0
    lengths: tuple[int, ...] = ()
    #: The least `index`.
    low: int = 0

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def generate(self, seed: int) -> Array:
        generator = np.random.default_rng(seed)
        values: Array
        match self.fill:
            case _ if self.lengths:
                values = np.cumsum([0, *self.lengths])
            case _ if self.dtype == np.int8:
                values = generator.integers(-128, 128, self.shape, np.int8)
            case "index":
                values = generator.integers(self.low, self.high, size=self.shape)
            case "distinct":
                values = generator.choice(self.high, self.shape, replace=False)
            case "skewed":
                values = generator.zipf(1.2, self.shape) % self.high
            case _:
                values = np.roll(_pool(seed % 4), seed)[: math.prod(self.shape)]
                if self.fill == "positive":
                    values = np.abs(values) + 0.5
        return np.resize(np.asarray(values).astype(self.dtype), self.shape)


@dataclass(frozen=True)
class Workload:
    program: Callable[..., Any]
    #: Tells this workload from others of the same program.
    label: str | int
    inputs: Sequence[Spec]
    #: The most launches and the highest traffic ratio. A latency workload has no ratio.
    kernels: int = 1
    traffic: float | None = 1.05
    #: The ratio's denominator, where the program touches only part of a tensor.
    needed: int | None = None
    #: How many leading results are written over the argument of the same number.
    in_place: int = 0
    #: Whether every size is unknown at compile time.
    dynamic: bool = False
    #: Keyword arguments of the program and its twins.
    options: Mapping[str, Any] = field(default_factory=dict)
    #: What the table compiles it for, and whether its dots of f32 may use TF32.
    arch: str = "sm_90"
    tf32: bool = False
    #: Whether it rounds more than its results, so that its twin in f32 agrees less closely.
    rounds_often: bool = False
    #: Whether the widest tensors must move in 16-byte accesses.
    wide_accesses: bool = True
    #: How many blocks of a launch stand for all of them in the table.
    samples: int = 4
    #: Whether some launches compute indices for others, and so must run whole.
    makes_tables: bool = False
    #: On a GPU: the share of a copy's bandwidth to reach, and whether to beat torch.compile.
    copy_share: float | None = 0.93
    must_win: bool = False
    #: On a GPU: how many times eager PyTorch's speed to reach.
    over_eager: float | None = None

    @property
    def name(self) -> str:
        return f"{self.program.__name__}.{self.label}" if self.label else self.program.__name__

    @property
    def mlir(self) -> str:
        return self._traced[0]

    @property
    def outputs(self) -> list[Spec]:
        return self._traced[1]

    @property
    def bytes(self) -> int:
        """The least traffic that can compute the results."""
        return self.needed or sum(spec.bytes for spec in [*self.inputs, *self.outputs])

    def generate(self) -> list[Array]:
        return [spec.generate(seed) for seed, spec in enumerate(self.inputs)]

    def without_randomness(self) -> "Workload":
        """Returns a variant that twins can match, though their generators differ from ours."""
        return replace(self, options={"rate": 0.0}) if "rate" in self.options else self

    def _argument_names(self) -> list[str]:
        signature = inspect.getfullargspec(self.program)
        return signature.args[1:] or [f"t{number}" for number in range(len(self.inputs))]

    @cached_property
    def _traced(self) -> tuple[str, list[Spec]]:
        function = tracing.Function()
        arguments = [
            function.argument(name, spec.shape, spec.dtype, self.dynamic)
            for name, spec in zip(self._argument_names(), self.inputs, strict=True)
        ]
        results = as_tuple(self.program(tracing, *arguments, **self.options))
        text = function.finish(self.program.__name__, results, self.in_place, self.tf32)
        return text, [Spec(tuple(map(int, r.shape)), r.dtype) for r in results]


def as_tuple(results: Any) -> tuple[Any, ...]:
    return results if isinstance(results, tuple) else (results,)
