"""Attention as ordinary ops, with a gradient that needs only the output and the log-sum-exp.

Whatever happens to the scores between the two products is left to autograd. Tensors are
`[batch..., length, width]` and scores `[batch..., queries, keys]`. Keys and values may have size 1
along a batch axis, which is how heads are grouped.
"""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ._contraction import contraction
from ._layout import stride_order

# Products are taken over the axes [batch..., queries, keys, width]. Each tensor lacks one of them.
_QUERIES, _KEYS, _WIDTH = -3, -2, -1


class Mask(NamedTuple):
    """Which scores count, in three spellings that are equal. None stands for all of them."""

    plain: Tensor | None
    #: These may also bound each query's keys, and each key's queries, so that tiles are skipped.
    by_query: Tensor | None
    by_key: Tensor | None


class Attention(NamedTuple):
    output: Tensor
    #: Both are -inf for a query that has no key.
    log_sum_exp: Tensor
    maximum: Tensor


def _select(mask: Tensor | None, x: Tensor, other: float = 0) -> Tensor:
    return x if mask is None else torch.where(mask, x, other)


def _times_transposed(rows: Tensor, columns: Tensor) -> Tensor:
    size = [*rows.shape[:-1], columns.shape[-2], 1]
    scores = contraction(rows.unsqueeze(_KEYS), columns.unsqueeze(_QUERIES), size, True)
    return scores.squeeze(_WIDTH)


def _sum_over_keys(weights: Tensor, x: Tensor, dtype: torch.dtype) -> Tensor:
    """Rounds the weights to `dtype` first, as tensor cores need."""
    size = [*weights.shape[:-1], 1, x.shape[-1]]
    total = contraction(weights.to(dtype).unsqueeze(_WIDTH), x.unsqueeze(_QUERIES), size)
    return total.squeeze(_KEYS)


def _sum_over_queries(weights: Tensor, x: Tensor, like: Tensor) -> Tensor:
    """Also sums over the batch axes along which `like` has size 1."""
    size = [*like.shape[:-2], 1, *like.shape[-2:]]
    total = contraction(weights.to(x.dtype).unsqueeze(_WIDTH), x.unsqueeze(_KEYS), size)
    return total.squeeze(_QUERIES)


class _Scores(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, q: Tensor, k: Tensor, scale: float, mask: Mask) -> Tensor:
        ctx.save_for_backward(q, k)
        ctx.scale, ctx.mask = scale, mask
        return _times_transposed(q, k) * scale

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        q, k = ctx.saved_tensors
        dq = _sum_over_keys(_select(ctx.mask.by_query, grad), k, q.dtype)
        dk = _sum_over_queries(_select(ctx.mask.by_key, grad), q, k)
        return (dq * ctx.scale).to(q.dtype), (dk * ctx.scale).to(k.dtype), None, None


class Weighting(NamedTuple):
    """How scores become the weights of values."""

    dtype: torch.dtype
    mask: Mask
    #: Whether a bias may have moved a whole row so far that its log-sum-exp rounds to its maximum.
    is_biased: bool
    #: The weights that dropout keeps, and their factor.
    kept: Tensor | None = None
    factor: float = 1
    #: Whether the gradients start from the output as it was before it was rounded to `dtype`.
    saves_unrounded: bool = False


class _WeightedMean(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, scores: Tensor, v: Tensor, how: Weighting) -> tuple[Tensor, ...]:
        masked = _select(how.mask.by_query, scores, -math.inf)
        maximum = masked.amax(-1, keepdim=True)
        shift = maximum.clamp(min=torch.finfo(scores.dtype).min)
        weights = (masked - shift).exp()
        total = weights.sum(-1, keepdim=True)
        mean = _sum_over_keys(_select(how.kept, weights), v, how.dtype) / total
        output = torch.where(total == 0, 0, _scaled(mean, how.factor))
        rounded = output.to(how.dtype)
        # A row with no key has weights of exp(-inf - shift), where -inf - -inf would be NaN.
        log_total = torch.where(total == 0, 0, total.log())
        shifts = (shift, log_total) if how.is_biased else (shift + log_total,)
        ctx.save_for_backward(scores, v, output if how.saves_unrounded else rounded, *shifts)
        ctx.how = how
        ctx.set_materialize_grads(False)
        ctx.mark_non_differentiable(maximum)
        return rounded, maximum + log_total, maximum

    @staticmethod
    def backward(ctx: Any, grad: Any, grad_lse: Any, _: None) -> tuple[Tensor | None, ...]:
        (scores, v, output, *shifts), how = ctx.saved_tensors, ctx.how
        for shift in shifts:
            scores = scores - shift
        weights, dv, slope = scores.exp(), None, grad_lse
        if grad is not None:
            dv = _sum_over_queries(_select(how.mask.by_key, _select(how.kept, weights)), grad, v)
            dv = _scaled(dv, how.factor).to(v.dtype)
            delta = (grad.to(scores.dtype) * output).sum(-1, keepdim=True)
            delta = delta if grad_lse is None else delta - grad_lse
            slope = _select(how.kept, _scaled(_times_transposed(grad, v), how.factor)) - delta
        return _select(how.mask.plain, weights * slope), dv, None


def _scaled(x: Tensor, factor: float) -> Tensor:
    return x if factor == 1 else x * factor


def score(q: Tensor, k: Tensor, scale: float, mask: Mask) -> Tensor:
    """`q` has every batch axis. The compiler needs a static width to keep the result on chip."""
    int(q.shape[-1])
    return _Scores.apply(q, k, scale, mask)


def weigh(scores: Tensor, v: Tensor, how: Weighting) -> Attention:
    int(v.shape[-1])
    return Attention(*_WeightedMean.apply(scores, v, how))


def split_heads(x: Tensor, groups: int) -> Tensor:
    """Splits the heads into `groups` and the heads of each. One head serves them all."""
    if x.ndim < 3:
        return x
    return x.unsqueeze(-3) if x.shape[-3] == 1 else x.unflatten(-3, (groups, -1))


def laid_out_as(x: Tensor, model: Tensor) -> Tensor:
    """Dynamo has let the user's code rely on the strides of `model`."""
    order = stride_order(model)
    return x.permute(order).contiguous().permute([order.index(axis) for axis in range(x.ndim)])
