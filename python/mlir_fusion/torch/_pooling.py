"""Rules for pooling, as a reduction over windows that are gathered by index."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from ._indexing import Places
from ._ir import Builder, Operand, Shape, Size, Value, to_size, widen
from ._pointwise import maximum, minimum
from ._private import FloorDiv
from ._reductions import extreme, find_extreme, reduce
from ._rules import Result, Rule, rule


@dataclass
class _Span:
    """Along one axis: where each output's window starts, and the position that it ends before."""

    start: Value
    end: Value
    #: The most elements in a window, and the distance between them.
    length: Size
    dilation: int = 1


class _Windows:
    """The result's axes, and then an axis within the window for each pooled one."""

    def __init__(self, x: Value, out: Shape, spans: Sequence[_Span]) -> None:
        b, first = x.builder, x.rank - len(spans)
        self.shape = (*out, *(span.length for span in spans))
        self.axes = range(x.rank, len(self.shape))
        self.inside = b.value(True, torch.bool)
        #: Each element's position in its plane, in row-major order.
        self.at = b.value(0, torch.int64)
        entries: list[Value | int] = [*range(first)]
        for dim, axis, span in zip(range(first, x.rank), self.axes, spans, strict=True):
            start, end = (bound.broadcast(self.shape, [dim]) for bound in (span.start, span.end))
            at = start + b.iota(self.shape, axis) * span.dilation
            self.inside &= (at >= 0) & (at < minimum(end, x.shape[dim]))
            self.at = self.at * x.shape[dim] + at
            entries.append(minimum(maximum(at, 0), x.shape[dim] - 1))
        self.places = Places(self.shape, entries)
        self.elements = self.places.gather(x).to(widen(x.dtype))

    def max(self) -> list[Value]:
        x = self.inside.where(self.elements, extreme("max", self.elements.dtype))
        at = self.inside.where(self.at, extreme("min", torch.int64))
        return find_extreme("max", x, at, self.axes, "first, but last NaN")


def _regular(
    b: Builder, out: Shape, rank: int, kernel: Shape, stride: Shape, padding: Shape, dilation: Shape
) -> list[_Span]:
    spans = []
    for axis in range(rank):
        length, step, pad, gap = (
            option[axis % len(option)] for option in (kernel, stride or kernel, padding, dilation)
        )
        start = b.iota((out[axis - rank],), 0) * step - pad
        spans.append(_Span(start, start + ((length - 1) * gap + 1), length, gap))
    return spans


def _adaptive(x: Value, out: Shape, rank: int) -> list[_Span]:
    spans = []
    for size, count in zip(x.shape[-rank:], out[-rank:], strict=True):
        at = x.builder.iota((count,), 0)
        if isinstance(size, int) and isinstance(count, int):
            length = max(-(-(i + 1) * size // count) - i * size // count for i in range(count))
        else:
            length = to_size(FloorDiv(size + 2 * count - 2, count))
        spans.append(_Span(at * size / count, ((at + 1) * size + (count - 1)) / count, length))
    return spans


def _area(out: Shape, lengths: Sequence[Value]) -> Operand:
    first = len(out) - len(lengths)
    return math.prod(length.broadcast(out, [first + n]) for n, length in enumerate(lengths))


def _max_pool(
    rank: int,
    b: Builder,
    out: list[Result],
    x: Value,
    kernel: Shape,
    stride: Shape = (),
    padding: Shape = (0,),
    dilation: Shape = (1,),
    ceil_mode: bool = False,
) -> list[Value]:
    shape = out[0].shape
    return _Windows(x, shape, _regular(b, shape, rank, kernel, stride, padding, dilation)).max()


def _regular_average(
    rank: int,
    out: Shape,
    x: Value,
    kernel: Shape,
    stride: Shape = (),
    padding: Shape = (0,),
    ceil_mode: bool = False,
    counts_padding: bool = True,
    divisor: int | None = None,
) -> tuple[_Windows, Operand]:
    spans, lengths = _regular(x.builder, out, rank, kernel, stride, padding, (1,)), []
    for axis, span in enumerate(spans):
        pad = padding[axis % len(padding)] if counts_padding else 0
        lengths.append(minimum(span.end, x.shape[axis - rank] + pad) - maximum(span.start, -pad))
    return _Windows(x, out, spans), divisor or _area(out, lengths)


def _adaptive_max_pool(
    rank: int, b: Builder, out: list[Result], x: Value, size: Any
) -> list[Value]:
    return _Windows(x, out[0].shape, _adaptive(x, out[0].shape, rank)).max()


def _adaptive_average(
    rank: int, out: Shape, x: Value, size: Any = None
) -> tuple[_Windows, Operand]:
    spans = _adaptive(x, out, rank)
    return _Windows(x, out, spans), _area(out, [span.end - span.start for span in spans])


def _avg_pool(average: Any, rank: int, b: Builder, out: Result, *arguments: Any) -> Value:
    """`average` returns the windows and their divisors."""
    windows, area = average(rank, out.shape, *arguments)
    return reduce("add", windows.inside.where(windows.elements, 0), windows.axes) / area


def _avg_pool_backward(
    average: Any, rank: int, b: Builder, out: Result, grad: Value, *arguments: Any
) -> Value:
    windows, area = average(rank, grad.shape, *arguments)
    shares = (grad.to(widen(grad.dtype)) / area).broadcast(windows.shape, range(grad.rank))
    zeros = b.full(out.shape, 0, shares.dtype)
    return windows.places.scatter(zeros, windows.inside.where(shares, 0), "add")


def _max_pool_backward(
    rank: int, b: Builder, out: Result, grad: Value, x: Value, *rest: Any
) -> Value:
    """The last argument holds the position of each window's maximum."""
    planes = out.shape[:-rank]
    places = Places(grad.shape, [*range(len(planes)), rest[-1]])
    zeros = b.full((*planes, math.prod(out.shape[-rank:])), 0, out.dtype)
    return places.scatter(zeros, grad, "add").reshape(out.shape)


for _rank in 2, 3:
    _table: dict[str, Rule] = {
        f"max_pool{_rank}d_with_indices": _max_pool,
        f"avg_pool{_rank}d": partial(_avg_pool, _regular_average),
        f"avg_pool{_rank}d_backward": partial(_avg_pool_backward, _regular_average),
        f"adaptive_max_pool{_rank}d": _adaptive_max_pool,
        f"_adaptive_avg_pool{_rank}d": partial(_avg_pool, _adaptive_average),
        f"_adaptive_avg_pool{_rank}d_backward": partial(_avg_pool_backward, _adaptive_average),
        f"max_pool{_rank}d_with_indices_backward adaptive_max_pool{_rank}d_backward": (
            _max_pool_backward
        ),
    }
    for _names, _rule in _table.items():
        rule(_names, cheap=False)(partial(_rule, _rank))
