"""Rules for reductions and scans."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import torch

from ._ir import Builder, DType, Size, Value, join, literal, to_size, widen
from ._pointwise import maximum, minimum
from ._rules import Result, rule

Dims = int | Sequence[int] | None
#: Which of equal extremes gives its position.
Ties = Literal["first", "last", "first, but last NaN"]


def _axes(x: Value, dims: Dims) -> list[int]:
    """No axes at all means every axis."""
    dims = [dims] if isinstance(dims, int) else dims or range(x.rank)
    return sorted({dim % x.rank for dim in dims}) if x.rank else []


def _without(x: Value, axes: Sequence[int]) -> Value:
    return replace(x, shape=tuple(size for d, size in enumerate(x.shape) if d not in axes))


def combiner_kind(kind: str, dtype: DType) -> str:
    """Returns the compiler's name for add, mul, max or min on `dtype`."""
    if dtype == torch.bool:
        return {"add": "or", "max": "or", "mul": "and", "min": "and"}.get(kind, kind)
    return f"u{kind}" if kind in ("max", "min") and not dtype.is_signed else kind


def extreme(kind: str, dtype: DType) -> float:
    """Returns the identity of max or min."""
    if dtype == torch.bool:
        return kind == "min"
    if dtype.is_floating_point:
        return -math.inf if kind == "max" else math.inf
    return int(torch.iinfo(dtype).min if kind == "max" else torch.iinfo(dtype).max)


def _accumulator(x: Value, dtype: DType) -> Value:
    x = x.to(dtype)
    return x.to(widen(dtype)) if dtype.is_floating_point else x


def reduce(kind: str, x: Value, axes: Sequence[int], attributes: str = "") -> Value:
    if not axes:
        return x
    op = f"fusion.reduce {combiner_kind(kind, x.dtype)} {x} dims [{join(axes)}]{attributes}"
    return x.builder.emit(f"{op} : {x.type} to", _without(x, axes))


def _count(x: Value, axes: Sequence[int]) -> Size:
    return to_size(math.prod(x.shape[axis] for axis in axes))


def _reduction(
    kind: str, b: Builder, out: Result, x: Value, dims: Dims = None, *keep: Any, **options: Any
) -> Value:
    return reduce(kind, _accumulator(x, out.dtype), _axes(x, dims)).reshape(out.shape)


def _truth(kind: str, b: Builder, out: Result, x: Value, dims: Dims = None, *keep: Any) -> Value:
    """Here alone, an empty list means no axis."""
    return reduce(kind, x.to(torch.bool), [] if dims == [] else _axes(x, dims)).reshape(out.shape)


for _kind, _names in {
    "add": "sum",
    "mul": "prod",
    "max": "amax max.default",
    "min": "amin min.default",
}.items():
    rule(_names, cheap=False)(partial(_reduction, _kind))
rule("any", cheap=False)(partial(_truth, "max"))
rule("all", cheap=False)(partial(_truth, "min"))


@rule("mean", cheap=False)
def _mean(
    b: Builder, out: Result, x: Value, dims: Dims = None, *keep: Any, **options: Any
) -> Value:
    return _reduction("add", b, out, x, dims) / _count(x, _axes(x, dims))


def _sums_exactly(x: Value, axes: Sequence[int]) -> bool:
    """Whether `x` has so few digits that no sum of equal elements is rounded."""
    count = _count(x, axes)
    spare = torch.finfo(x.origin or x.dtype).eps / torch.finfo(x.dtype).eps
    return isinstance(count, int) and count <= spare


def _find_constants(
    x: Value, axes: Sequence[int], mean: Value, squares: Value
) -> tuple[Value, Value]:
    """Returns which rows have one value throughout, and that value, with no further pass."""
    if x.origin is None:
        highest = reduce("max", x, axes)
        return highest.eq(reduce("min", x, axes)), highest
    # Two narrow values differ by at least eps/2 of either, so one that stood out would show.
    nearest = mean.to(x.origin).to(x.dtype)
    half_step = nearest * (torch.finfo(x.origin).eps / 4)
    return squares < half_step * half_step, nearest


def _moments(x: Value, dims: Dims, correction: Any) -> tuple[Value, Value]:
    axes, wide = _axes(x, dims), x.to(widen(x.dtype))
    count = x.builder.value(_count(x, axes), wide.dtype)
    mean = reduce("add", wide, axes) / count
    centered = wide - mean.broadcast(x.shape, (d for d in range(x.rank) if d not in axes))
    squares = reduce("add", centered * centered, axes)
    # The mean of equal values may be off by an ulp, which a norm would magnify.
    if not _sums_exactly(wide, axes):
        is_constant, value = _find_constants(wide, axes, mean, squares)
        mean, squares = is_constant.where(value, mean), is_constant.where(value - value, squares)
    return squares / maximum(count - (1 if correction is None else correction), 0), mean


@rule("aten::var.correction", cheap=False)
def _var(
    b: Builder, out: Result, x: Value, dims: Dims = None, correction: Any = None, **keep: Any
) -> Value:
    return _moments(x, dims, correction)[0].reshape(out.shape)


@rule("var_mean.correction", cheap=False)
def _var_mean(
    b: Builder, out: list[Result], x: Value, dims: Dims = None, correction: Any = None, **keep: Any
) -> list[Value]:
    return [value.reshape(out[0].shape) for value in _moments(x, dims, correction)]


def combine(
    op: str, xs: Sequence[Value], identities: Sequence[float], results: Sequence[Value], body: Any
) -> list[Value]:
    """Emits a reduce or a scan with a region. `op` has a `{}` for the inputs."""
    b, types = xs[0].builder, join(x.type for x in xs)
    if op.startswith("fusion.reduce"):
        types += f" to {join(result.type for result in results)}"
    identity = join(literal(number, x.dtype) for number, x in zip(identities, xs, strict=True))
    region = b.combiner([x.dtype for x in xs], body)
    name = b.statement(f"{op.format(join(xs))} identity [{identity}] : {types} {region}", len(xs))
    return [replace(result, ssa=f"{name}#{number}") for number, result in enumerate(results)]


def _chooser(kind: str, ties: Ties) -> Callable[..., list[Value]]:
    """Returns a combiner of (value, position), in which NaN wins."""

    def beats(x: Value, y: Value) -> Value:
        wins = x > y if kind == "max" else x < y
        return wins | x.ne(x) if x.dtype.is_floating_point else wins

    def choose(left: Value, left_at: Value, right: Value, right_at: Value) -> list[Value]:
        left_wins = beats(left, right)
        is_tie = left_wins.eq(beats(right, left))
        wins_tie = left_at > right_at if ties == "last" else left_at < right_at
        if ties == "first, but last NaN":
            wins_tie ^= left.ne(left)
        keep = is_tie.where(wins_tie, left_wins)
        return [keep.where(left, right), keep.where(left_at, right_at)]

    return choose


def _positions(x: Value, axis: int) -> Value:
    """A 32-bit position halves the shuffles."""
    is_short = isinstance(x.shape[axis], int) and x.shape[axis] < 2**31
    return x.builder.iota(x.shape, axis, torch.int32 if is_short else torch.int64)


def find_extreme(
    kind: str, x: Value, at: Value, axes: Sequence[int], ties: Ties = "first"
) -> list[Value]:
    """Returns the largest or smallest element, and its `at`."""
    xs = [x.to(widen(x.dtype)), at]
    identities = [extreme(kind, xs[0].dtype), extreme("min", at.dtype)]
    op, results = f"fusion.reduce {{}} dims [{join(axes)}]", [_without(v, axes) for v in xs]
    return combine(op, xs, identities, results, _chooser(kind, ties))


def _extreme_and_index(
    kind: str, b: Builder, out: list[Result], x: Value, dim: int | None = None, keep: bool = False
) -> list[Value]:
    if dim is None or not x.rank:
        x, dim = x.reshape([_count(x, range(x.rank))]), 0
    axis = dim % x.rank
    return [v.reshape(out[0].shape) for v in find_extreme(kind, x, _positions(x, axis), [axis])]


def _index_of_extreme(kind: str, b: Builder, out: Result, *arguments: Any) -> Value:
    return _extreme_and_index(kind, b, [out], *arguments)[1]


def _running_extreme(kind: str, b: Builder, out: Any, x: Value, dim: int) -> list[Value]:
    if not x.rank:
        return [x, b.value(0, torch.int64)]
    xs, op = (
        [x.to(widen(x.dtype)), _positions(x, dim % x.rank)],
        f"fusion.scan {{}} dim {dim % x.rank}",
    )
    return combine(op, xs, [extreme(kind, xs[0].dtype), -1], xs, _chooser(kind, "last"))


for _kind in "max", "min":
    rule(f"{_kind}.dim", cheap=False)(partial(_extreme_and_index, _kind))
    rule(f"arg{_kind}", cheap=False)(partial(_index_of_extreme, _kind))
    rule(f"cum{_kind}", cheap=False)(partial(_running_extreme, _kind))


def _scan(kind: str, b: Builder, out: Result, x: Value, dim: int, **options: Any) -> Value:
    x = _accumulator(x, out.dtype)
    if not x.rank:
        return x
    return b.emit(f"fusion.scan {combiner_kind(kind, x.dtype)} {x} dim {dim % x.rank} :", x)


rule("cumsum", cheap=False)(partial(_scan, "add"))
rule("cumprod", cheap=False)(partial(_scan, "mul"))


@rule("logcumsumexp", cheap=False)
def _logcumsumexp(b: Builder, out: Result, x: Value, dim: int) -> Value:
    def add(left: Value, right: Value) -> list[Value]:
        high, low = maximum(left, right), minimum(left, right)
        total = high + (low - high).math("math.exp").math("math.log1p")
        return [high.math("math.absf").eq(math.inf).where(high, total)]

    if not x.rank:
        return x
    xs = [_accumulator(x, out.dtype)]
    return combine(f"fusion.scan {{}} dim {dim % x.rank}", xs, [-math.inf], xs, add)[0]
