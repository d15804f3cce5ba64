"""Rules for matrix products, each a sum over the product of two broadcasts.

The compiler makes such a sum a dot. Operands are widened last, so that it sees their own types.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import torch

from ._indexing import Places
from ._ir import Builder, DType, Operand, Size, UnsupportedError, Value, to_size, widen
from ._private import FloorDiv
from ._reductions import reduce
from ._rules import Result, replaced, rule

#: A name for each axis of a tensor.
Axes = Sequence[Hashable]
#: The side of a block that shares a scale.
_BLOCK = 128


def ceil_divide(size: Size, divisor: int) -> Size:
    return to_size(FloorDiv(size + divisor - 1, divisor))


def _sum_type(dtype: DType) -> DType:
    return widen(dtype) if dtype.is_floating_point or dtype.itemsize >= 4 else torch.int32


def contract(x: Value, x_axes: Axes, y: Value, y_axes: Axes, kept: Axes, dtype: DType) -> Value:
    """Is `einsum`, in the type in which a result of `dtype` is accumulated."""
    sizes = dict(zip([*y_axes, *x_axes], y.shape + x.shape, strict=True))
    names = [*kept, *(name for name in dict.fromkeys(x_axes) if name not in kept)]

    def spread(operand: Value, axes: Axes) -> Value:
        dims = [names.index(name) for name in axes]
        operand = operand.permute(sorted(range(len(dims)), key=dims.__getitem__))
        return operand.to(_sum_type(dtype)).broadcast(tuple(map(sizes.get, names)), sorted(dims))

    terms = spread(x, x_axes) * spread(y, y_axes)
    return reduce("add", terms, range(len(kept), len(names)), " {fusion.product}")


@rule("aten::mm aten::bmm aten::_int_mm", cheap=False)
def _multiply(b: Builder, out: Result, x: Value, y: Value, dtype: DType = None) -> Value:
    """Sums over the batch too, if the result has none."""
    kept = "bmn"[-len(out.shape) :]
    return contract(x, "bmk"[-x.rank :], y, "bkn"[-y.rank :], kept, out.dtype)


@rule("aten::addmm aten::baddbmm aten::addbmm", cheap=False)
def _multiply_add(
    b: Builder,
    out: Result,
    start: Value,
    x: Value,
    y: Value,
    dtype: DType = None,
    beta: Operand = 1,
    alpha: Operand = 1,
) -> Value:
    total = _multiply(b, out, x, y)
    total = total if alpha == 1 else total * alpha
    # A start that counts for nothing may hold NaN.
    if beta == 0:
        return total
    start = start.to(total.dtype)
    if not isinstance(beta, int | float):
        return total + b.value(beta, total.dtype).eq(0).where(b.value(0, total.dtype), start * beta)
    return total + (start if beta == 1 else start * beta)


def _count_blocks(length: Size, found: Size) -> int:
    if not isinstance(length, int) or found != ceil_divide(length, _BLOCK):
        raise UnsupportedError(f"it has {found} scales for {length} elements")
    return int(found)


def _spread_scales(scales: Value, axis: int, length: Size) -> Value:
    """Gives a scale to each of `length` rows or columns."""
    if scales.shape[axis] in (1, length):
        return scales
    _count_blocks(length, scales.shape[axis])
    shape = replaced(scales.shape, axis, length)
    block = scales.builder.iota(shape, axis) // _BLOCK
    return Places(shape, replaced((0, 1), axis, block)).gather(scales)


def _cut_into_blocks(x: Value, axis: int, count: int) -> Value:
    padded = x.pad(0, (0, 0), replaced((0, 0), axis, count * _BLOCK - x.shape[axis]))
    return padded.reshape(replaced(x.shape, axis, count, _BLOCK))


@rule("aten::_scaled_mm", cheap=False)
def _scaled_multiply(
    b: Builder,
    out: Result,
    x: Value,
    y: Value,
    scale_a: Value,
    scale_b: Value,
    bias: Value | None = None,
    scale_result: Value | None = None,
    *options: Any,
    **named: Any,
) -> Value:
    if scale_result is not None or {scale_a.dtype, scale_b.dtype} != {torch.float32}:
        raise UnsupportedError("it scales its result, or has scales that are not f32")
    if any(s.rank != 2 and set(s.shape) - {1} for s in (scale_a, scale_b)):
        raise UnsupportedError("its scales are neither one number nor a matrix")
    rows, columns = (s if s.rank == 2 else s.reshape((1, 1)) for s in (scale_a, scale_b))
    rows, columns = _spread_scales(rows, 0, out.shape[0]), _spread_scales(columns, 1, out.shape[1])
    if rows.shape[1] == columns.shape[0] == 1:
        total = _multiply(b, out, x, y) * rows * columns
    else:
        _count_blocks(x.shape[1], rows.shape[1])
        count = _count_blocks(x.shape[1], columns.shape[0])
        x, y = _cut_into_blocks(x, 1, count), _cut_into_blocks(y, 0, count)
        parts = contract(x, "mbk", y, "bkn", "mbn", out.dtype)
        total = reduce("add", parts * (rows.broadcast(parts.shape, [0, 1]) * columns), [1])
    return total if bias is None else total + bias


def _for_each_row(x: Value, offsets: Value, rows: Size) -> Value:
    """Gives each row its group's part of `x`."""
    op = f"fusion.ragged_broadcast {x} offsets {offsets} : {offsets.type}{x.builder.sizes([rows])}"
    return x.rearrange(op, (rows, *x.shape[1:]))


def _multiply_by_groups(x: Value, y: Value, offsets: Value, dtype: DType) -> Value:
    """Multiplies each row of `x` by its group's matrix of `y`."""
    return contract(x, "mk", _for_each_row(y, offsets, x.shape[0]), "mkn", "mn", dtype)


# Under `torch.compile`, transformers has an op of its own for experts that are not in bf16.
@rule("aten::_grouped_mm transformers::grouped_mm_fallback", cheap=False)
def _grouped_multiply(
    b: Builder,
    out: Result,
    x: Value,
    y: Value,
    offs: Value | None = None,
    bias: Value | None = None,
    out_dtype: DType = None,
) -> Value:
    """`offs` holds where each group ends, along the axis that only a matrix has."""
    if bias is not None:
        raise UnsupportedError("it has a bias")
    if offs is None:
        return _multiply(b, out, x, y)
    offsets = offs.pad(0, (1,), (0,))
    if y.rank == 3:
        return _multiply_by_groups(x, y, offsets, out.dtype)
    if x.rank == 3:
        flipped = _multiply_by_groups(y.permute([1, 0]), x.permute([0, 2, 1]), offsets, out.dtype)
        return flipped.permute([1, 0])
    terms = contract(x, "mk", y, "kn", "kmn", out.dtype)
    op = f"fusion.ragged_reduce add {terms} offsets {offsets} : {offsets.type} : {terms.type} to"
    return b.emit(op, replace(terms, shape=out.shape))


@rule("transformers::grouped_mm_fallback_backward", cheap=False)
def _grouped_gradients(
    b: Builder, out: list[Result], x: Value, y: Value, offs: Value, grad: Value
) -> list[Value]:
    return [
        _grouped_multiply(b, out[0], grad, y.permute([0, 2, 1]), offs),
        _grouped_multiply(b, out[1], x.permute([1, 0]), grad, offs),
    ]


@rule("aten::_scaled_grouped_mm", cheap=False)
def _scaled_grouped_multiply(
    b: Builder,
    out: Result,
    x: Value,
    y: Value,
    rows: Value,
    columns: Value,
    offs: Value | None = None,
    bias: Value | None = None,
    scale_result: Value | None = None,
    *options: Any,
    **named: Any,
) -> Value:
    """Each group has a scale for each of its rows and columns."""
    if scale_result is not None or {rows.dtype, columns.dtype} != {torch.float32}:
        raise UnsupportedError("it scales its result, or has scales that are not f32")
    total = _grouped_multiply(b, out, x, y, offs, bias)
    if offs is None or total.rank == 3:
        groups, height, width = out.shape
        return total * rows.reshape((groups, height, 1)) * columns.reshape((groups, 1, width))
    offsets, (height, width) = offs.pad(0, (1,), (0,)), out.shape
    if y.rank == 3:
        return total * rows.reshape((height, 1)) * _for_each_row(columns, offsets, height)
    return total * _for_each_row(rows, offsets, width).permute([1, 0]) * columns
