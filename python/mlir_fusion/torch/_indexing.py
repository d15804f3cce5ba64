"""Rules for the ops that index by data.

Negative indices wrap where eager wraps them. Any other index out of range is left for the kernel
to flag.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import torch

from ._ir import Builder, Operand, Shape, UnsupportedError, Value, join, widen
from ._pointwise import floor_divide, maximum, minimum, promote
from ._reductions import combiner_kind, extreme, reduce
from ._rules import Result, replaced, rule

_KINDS = {
    **dict.fromkeys(["add", "sum", "mean"], "add"),
    **dict.fromkeys(["multiply", "prod"], "mul"),
    "amax": "max",
    "amin": "min",
}
#: No table in a GPU's memory needs more.
_MOST_BISECTIONS = 40


class Places(NamedTuple):
    """For each axis of a tensor, an index of this `shape`, or the axis of it to follow."""

    shape: Shape
    entries: Sequence[Value | int]

    def __str__(self) -> str:
        return f"[{join(self.entries)}]"

    @property
    def types(self) -> str:
        return f"[{join(entry.type for entry in self.entries if isinstance(entry, Value))}]"

    def gather(self, x: Value, pads: bool = False) -> Value:
        """If it `pads`, an index out of range is no fault, and finds zero."""
        op = f"fusion.gather {x}{self}{' {fusion.unchecked}' * pads} : {x.type}{self.types} to"
        return x.builder.emit(op, replace(x, shape=self.shape))

    def scatter(self, x: Value, updates: Operand, kind: str = "") -> Value:
        if 0 in self.shape:
            return x
        b, (x, dims) = x.builder, x.unpermuted()
        at = Places(self.shape, [self.entries[dims.index(axis)] for axis in range(x.rank)])
        updates = b.full(self.shape, updates, x.dtype)
        mode = "atomic" if b.uses_atomics else "ordered"
        op = f"fusion.scatter {combiner_kind(kind, x.dtype)} {updates} into {x}{at} mode {mode}"
        ssa = b.statement(f"{op} : {updates.type} into {x.type}{at.types}")
        return replace(x, ssa=ssa).permute(dims)


def _places(x: Value, indices: Sequence[Value | None]) -> Places:
    """Follows NumPy: the indices' axes replace the indexed ones, or lead if those are apart."""
    axes = [axis for axis, index in enumerate(indices) if index is not None]
    given = [index for index in indices if index is not None]
    if not given or any(index.dtype in (torch.bool, torch.uint8) for index in given):
        raise UnsupportedError("it selects by a mask")
    rest = [axis for axis in range(x.rank) if axis not in axes]
    start = axes[0] if axes[-1] - axes[0] < len(axes) else 0
    given = list(x.builder.align(given))
    rank = given[0].rank
    shape = (
        *(x.shape[a] for a in rest[:start]),
        *given[0].shape,
        *(x.shape[a] for a in rest[start:]),
    )
    entries: dict[int, Value | int] = {a: n + rank * (n >= start) for n, a in enumerate(rest)}
    for axis, index in zip(axes, given, strict=True):
        entries[axis] = index.broadcast(shape, range(start, start + rank))
    return Places(shape, [entries[axis] for axis in range(x.rank)])


def _wrap(x: Value, indices: Sequence[Value | None]) -> list[Value | None]:
    return [
        i if i is None or not i.dtype.is_signed else (i < 0).where(i.to(torch.int64) + size, i)
        for i, size in zip(indices, x.shape, strict=False)
    ]


def _at_least_1d(x: Value) -> Value:
    return x.reshape(x.shape or (1,))


def _rows(x: Value, dim: int, index: Value) -> Places:
    return _places(x, [*[None] * (dim % x.rank), _at_least_1d(index)])


def _elements(dim: int, index: Value) -> Places:
    index = _at_least_1d(index)
    return Places(index.shape, replaced(tuple(range(index.rank)), dim % index.rank, index))


@rule("index.Tensor _unsafe_index.Tensor")
def _index(b: Builder, out: Result, x: Value, indices: Sequence[Value | None]) -> Value:
    return _places(x, _wrap(x, indices)).gather(x)


@rule("take")
def _take(b: Builder, out: Result, x: Value, index: Value) -> Value:
    return _index(b, out, x.reshape([math.prod(x.shape)]), [index])


@rule("searchsorted", cheap=False)
def _search(
    b: Builder,
    out: Result,
    table: Value,
    x: Operand,
    right: bool = False,
    side: str | None = None,
    sorter: Value | None = None,
    out_int32: bool = False,
) -> Value:
    """Bisects at eager's midpoints, on which the result depends if the table holds NaN."""
    length = table.shape[-1]
    is_static = isinstance(length, int)
    if sorter is not None:
        table = _elements(-1, sorter).gather(table)
    dtype = promote(table, x)
    x, start, end = b.value(x, dtype), *(b.full(out.shape, n, torch.int64) for n in (0, length))
    for _ in range(length.bit_length() if is_static else _MOST_BISECTIONS):
        middle = (start + end) / 2
        places = Places(out.shape, [*range(table.rank - 1), minimum(middle, length - 1)])
        bound = places.gather(table, pads=not is_static).to(dtype)
        is_past = (bound > x if right or side == "right" else bound >= x) | start.eq(end)
        start, end = is_past.where(start, middle + 1), is_past.where(middle, end)
    return start


@rule("bucketize", cheap=False)
def _bucketize(b: Builder, out: Result, x: Operand, table: Value, **options: Any) -> Value:
    return _search(b, out, table, x, **options)


@rule("embedding")
def _embedding(b: Builder, out: Result, table: Value, index: Value, *options: Any) -> Value:
    return _places(table, [index]).gather(table)


@rule("index_select")
def _index_select(b: Builder, out: Result, x: Value, dim: int, index: Value) -> Value:
    x = _at_least_1d(x)
    return _rows(x, dim, index).gather(x).reshape(out.shape)


@rule("gather")
def _gather(b: Builder, out: Result, x: Value, dim: int, index: Value, **options: Any) -> Value:
    return _elements(dim, index).gather(_at_least_1d(x)).reshape(out.shape)


def _deal_out(values: Value, axis: int, mask: Value) -> Value:
    """Gives each true element of `mask` the next of `values`, whose `axis` becomes the mask's axes.

    Another number of true elements gives an index out of range, and so an error, as in eager.
    """
    count = values.shape[axis]
    if count == 1:
        return values.reshape(replaced(values.shape, axis, *[1] * mask.rank))
    if not (count > 0 if isinstance(count, int) else count.is_positive):
        raise UnsupportedError("it may have no values")
    ones = mask.reshape([math.prod(mask.shape)]).to(torch.int64)
    seen = ones.builder.emit(f"fusion.scan add {ones} dim 0 :", ones)
    at = reduce("add", ones, [0]).eq(count).where(maximum(seen - 1, 0), -1)
    return _rows(values, axis, at.reshape(mask.shape)).gather(values)


@rule("index_put _unsafe_index_put", cheap=False)
def _index_put(
    b: Builder, out: Result, x: Value, indices: Sequence[Any], values: Value, add: bool = False
) -> Value:
    *skipped, mask = indices
    if all(i is None for i in skipped) and mask is not None and mask.dtype == torch.bool:
        first, rank = len(skipped), x.rank - mask.rank + 1
        values = values.reshape(((1,) * rank + values.shape)[-rank:])
        values = _deal_out(values, first, mask).to(widen(x.dtype))
        chosen: Value = mask.broadcast(x.shape, range(first, first + mask.rank))
        return chosen.where(values + x if add else values, x)
    places = _places(x, _wrap(x, indices))
    values = values.reshape(values.shape[max(values.rank - len(places.shape), 0) :])
    return places.scatter(x, values, "add" if add else "")


@rule("put", cheap=False)
def _put(
    b: Builder, out: Result, x: Value, index: Value, values: Value, add: bool = False
) -> Value:
    flat = [v.reshape([math.prod(v.shape)]) for v in (x, index, values)]
    return _index_put(b, out, flat[0], [flat[1]], flat[2], add).reshape(out.shape)


def _accumulate(x: Value, places: Places, updates: Operand, how: str, include_self: bool) -> Value:
    kind = _KINDS.get(how, "")
    if not include_self:
        x = places.scatter(x, {"add": 0, "mul": 1}.get(kind, extreme(kind, x.dtype)))
    x = places.scatter(x, updates, kind)
    if how != "mean":
        return x
    count = maximum(places.scatter(x.builder.full(x.shape, include_self, torch.int32), 1, "add"), 1)
    return x.to(widen(x.dtype)) / count if x.dtype.is_floating_point else floor_divide(x, count)


@rule("scatter scatter_reduce", cheap=False)
def _scatter(
    b: Builder,
    out: Result,
    x: Value,
    dim: int,
    index: Value,
    updates: Operand,
    reduce: str = "",
    include_self: bool = True,
) -> Value:
    if 0 in index.shape:
        return x
    places = _elements(dim, index)
    if isinstance(updates, Value) and updates.rank:
        updates = updates.slice((0,) * updates.rank, places.shape)
    return _accumulate(_at_least_1d(x), places, updates, reduce, include_self).reshape(out.shape)


@rule("scatter_add", cheap=False)
def _scatter_add(b: Builder, out: Result, x: Value, dim: int, index: Value, src: Value) -> Value:
    return _scatter(b, out, x, dim, index, src, "add")


@rule("index_reduce", cheap=False)
def _index_reduce(
    b: Builder,
    out: Result,
    x: Value,
    dim: int,
    index: Value,
    updates: Value,
    reduce: str,
    include_self: bool = True,
) -> Value:
    x = _at_least_1d(x)
    return _accumulate(x, _rows(x, dim, index), updates, reduce, include_self).reshape(out.shape)


@rule("index_add", cheap=False)
def _index_add(
    b: Builder, out: Result, x: Value, dim: int, index: Value, updates: Value, alpha: Operand = 1
) -> Value:
    return _index_reduce(b, out, x, dim, index, updates if alpha == 1 else updates * alpha, "add")


@rule("index_fill", cheap=False)
def _index_fill(b: Builder, out: Result, x: Value, dim: int, index: Value, fill: Operand) -> Value:
    x = _at_least_1d(x)
    indices = [*[None] * (dim % x.rank), _at_least_1d(index)]
    return _places(x, _wrap(x, indices)).scatter(x, fill).reshape(out.shape)


@rule("index_copy", cheap=False)
def _index_copy(b: Builder, out: Result, x: Value, dim: int, index: Value, src: Value) -> Value:
    return _index_reduce(b, out, x, dim, index, src, "")
