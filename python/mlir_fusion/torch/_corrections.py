"""Decomposes the ops for which PyTorch's decompositions depart from eager at the edges."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ._ir import widen
from ._private import call_composite, decomposition_table

aten = torch.ops.aten


def _one_hot(x: Tensor, num_classes: int = -1) -> Tensor:
    """Looks each class up, so that the kernel flags a bad one."""
    if num_classes == -1:
        return call_composite(aten.one_hot.default, x)
    classes = torch.arange(num_classes, device=x.device)
    return (aten.embedding(classes[:, None], x) == classes).long()


def _softshrink(x: Tensor, limit: float = 0.5) -> Tensor:
    """Selects its zeros, so that an infinite gradient does not make them NaN."""
    return torch.where(x.abs() <= limit, 0, x - x.detach().sign() * limit)


def _fill_rows(x: Tensor, dim: int, index: Tensor, value: Tensor) -> Tensor:
    """Autograd's own gradient of `value` calls `_unique`, whose size is traced wrongly."""
    shape = [size if axis == dim % x.ndim else 1 for axis, size in enumerate(x.shape)]
    is_filled = x.new_zeros(math.prod(shape), dtype=torch.bool).index_fill(0, index, True)
    return x.copy_(torch.where(is_filled.view(shape), value.to(x.dtype), x))


def _hardtanh_backward(grad: Tensor, x: Tensor, low: float, high: float) -> Tensor:
    """The bounds are not rounded to a narrow type, here or in the forward pass."""
    x = x.to(widen(x.dtype))
    return torch.where((x <= low) | (x >= high), 0, grad)


def _threshold_backward(grad: Tensor, x: Tensor, threshold: float) -> Tensor:
    return torch.where(x.to(widen(x.dtype)) <= threshold, 0, grad)


def _times_logarithm(logarithm: Callable[[Tensor], Tensor], *operands: Any) -> Tensor:
    """`xlogy` and `xlog1py` round a number to the tensor's type first."""
    dtype = torch.result_type(*operands)
    dtype = dtype if dtype.is_floating_point else torch.get_default_dtype()
    like = max((x for x in operands if isinstance(x, Tensor)), key=Tensor.dim)
    tensors = (
        x if isinstance(x, Tensor) else like.new_full((), x, dtype=widen(dtype)) for x in operands
    )
    x, y = (tensor.to(dtype).to(widen(dtype)) for tensor in tensors)
    return torch.where((x == 0) & ~y.isnan(), 0, x * logarithm(y)).to(dtype)


def _number_is_in(number: float, x: Tensor, *, invert: bool = False, **options: bool) -> Tensor:
    return (x == number).any() ^ invert


def _logit_backward(grad: Tensor, x: Tensor, eps: float | None = None) -> Tensor:
    x, (low, outside) = x.to(widen(x.dtype)), (0, math.nan) if eps is None else (eps, 0)
    return torch.where((x < low) | (x > 1 - low), outside, grad / (x * (1 - x))).to(grad.dtype)


def _lstm(x: Tensor, states: list[Tensor], *rest: Any) -> tuple[Tensor, ...]:
    """PyTorch's own gives the last states of a batch an axis too many."""
    y, *lasts = decomposition_table[aten.lstm.input](x, states, *rest)
    return y, *(last.reshape(first.shape) for last, first in zip(lasts, states, strict=True))


#: These take the place of an op before autograd sees it.
COMPOSITES: dict[Any, Callable[..., Any]] = {
    aten.lstm.input: _lstm,
    aten.one_hot.default: _one_hot,
    aten.softshrink.default: _softshrink,
    aten.index_fill_.int_Tensor: _fill_rows,
    aten.index_fill.int_Tensor: lambda x, *rest: _fill_rows(x.clone(), *rest),
}

DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {
    aten.hardtanh_backward.default: _hardtanh_backward,
    aten.threshold_backward.default: _threshold_backward,
    aten.logit_backward.default: _logit_backward,
    aten.isin.Scalar_Tensor: _number_is_in,
    aten.xlogy.Tensor: partial(_times_logarithm, torch.log),
    aten.xlogy.Scalar_Self: partial(_times_logarithm, torch.log),
    aten.xlogy.Scalar_Other: partial(_times_logarithm, torch.log),
    aten.special_xlog1py.default: partial(_times_logarithm, torch.log1p),
    aten.special_xlog1py.self_scalar: partial(_times_logarithm, torch.log1p),
    aten.special_xlog1py.other_scalar: partial(_times_logarithm, torch.log1p),
}
