"""Decomposes histograms, positions of nonzeros and repeats, and pairwise distances."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ._ir import widen
from ._layout import dense_strides

aten = torch.ops.aten


def _histc(x: Tensor, bins: int = 100, min: Any = 0, max: Any = 0) -> Tensor:
    """A range that is not finite gives an index out of range, and so an error, as in eager."""
    if min > max:
        return NotImplemented
    if x.numel() == 0:
        return x.new_zeros(bins)
    y = x.flatten().to(widen(x.dtype) if x.is_floating_point() else torch.int64)
    low, high = y.aminmax() if min == max else (y.new_full((), end) for end in (min, max))
    low, high = low - (low == high).to(y.dtype), high + (low == high).to(y.dtype)
    is_inside = (y >= low) & (y <= high)
    scaled = (y - low) * bins
    at = (scaled / (high - low)).long() if y.is_floating_point() else scaled // (high - low)
    at = torch.where(is_inside, at.clamp(max=bins - 1), 0)
    at = torch.where(low.isfinite() & high.isfinite(), at, -1)
    return at.new_zeros(bins).index_add(0, at, is_inside.long()).to(x.dtype)


def _nonzero_static(x: Tensor, *, size: int, fill_value: int = -1) -> Tensor:
    """What is zero, or is found too late, goes to a place past the end."""
    if x.numel() == 0 or x.ndim == 0:
        return x.new_full((size, x.ndim), fill_value, dtype=torch.int64)
    is_found = x.flatten() != 0
    places = torch.where(is_found, is_found.cumsum(0) - 1, size).clamp(max=size)
    flat = places.new_full((size + 1,), -1).scatter(
        0, places, torch.arange(x.numel(), device=x.device)
    )
    flat, steps = flat[:size], dense_strides(x.shape, range(x.ndim))
    columns = [flat // step % length for step, length in zip(steps, x.shape, strict=True)]
    return torch.where(flat[:, None] < 0, fill_value, torch.stack(columns, 1))


def _repeat_positions(counts: Tensor, *, output_size: int | None = None) -> Tensor:
    """Counts that are negative or have another sum give an index out of range, as an error."""
    if output_size is None or counts.numel() == 0:
        return NotImplemented
    ends = counts.cumsum(0)
    at = torch.searchsorted(ends, torch.arange(output_size, device=ends.device), right=True)
    at = torch.where((ends[-1] == output_size) & (counts >= 0).all(), at, -1)
    positions = torch.arange(counts.shape[0], dtype=counts.dtype, device=counts.device)
    return aten.embedding(positions[:, None], at)[:, 0]


def _measure(gaps: Tensor, p: float) -> Tensor:
    """PyTorch traces a norm wrongly over an axis of size 1 that is counted from the end."""
    axis = gaps.ndim - 1
    return gaps.sum(axis) if gaps.shape[axis] == 0 else torch.linalg.vector_norm(gaps, p, axis)


def _distances(x: Tensor, y: Tensor, p: float, *mode: Any) -> Tensor:
    return _measure(x[..., None, :] - y[..., None, :, :], p)


def _distances_within(x: Tensor, p: float = 2) -> Tensor:
    if x.shape[0] < 2:
        return x.new_zeros(0)
    first, second = torch.triu_indices(x.shape[0], x.shape[0], 1, device=x.device)
    return _measure(x[first] - x[second], p)


def _pull(grad: Tensor, gaps: Tensor, p: float, distances: Tensor) -> Tensor:
    """Returns the gradient of each pair's first point."""
    grad, distances, size = grad[..., None], distances[..., None], gaps.abs()
    if p in (0, 1, math.inf):
        return grad * gaps.sign() * (size == distances if p == math.inf else p)
    slopes = gaps / distances if p == 2 else gaps.sign() * (size / distances) ** (p - 1)
    return torch.where((distances == 0) | (gaps == 0), 0, grad * slopes)


def _distances_backward(grad: Tensor, x: Tensor, y: Tensor, p: float, distances: Tensor) -> Tensor:
    return _pull(grad, x[..., None, :] - y[..., None, :, :], p, distances).sum(-2)


def _distances_within_backward(grad: Tensor, x: Tensor, p: float, distances: Tensor) -> Tensor:
    if x.numel() == 0 or x.shape[0] < 2:
        return torch.zeros_like(x)
    rows = torch.arange(x.shape[0], device=x.device)
    low, high = torch.minimum(rows[:, None], rows), torch.maximum(rows[:, None], rows)
    pairs = torch.where(low < high, low * (2 * x.shape[0] - low - 3) // 2 + high - 1, 0)
    terms = _pull(grad[pairs], x[:, None] - x, p, distances[pairs])
    return torch.where((low < high)[..., None], terms, 0).sum(1)


DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {
    aten.histc.default: _histc,
    aten.nonzero_static.default: _nonzero_static,
    aten.repeat_interleave.Tensor: _repeat_positions,
    aten._cdist_forward.default: _distances,
    aten._cdist_backward.default: _distances_backward,
    aten._pdist_backward.default: _distances_within_backward,
    aten._pdist_forward.default: _distances_within,
}
