"""Takes over `scaled_dot_product_attention` before PyTorch chooses a kernel for it."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import disable_proxy_modes_tracing
from torch.fx.experimental.symbolic_shapes import guard_or_false

from ._attention import Mask, Weighting, laid_out_as, score, split_heads, weigh
from ._private import TorchDispatchMode, is_traceable_wrapper_subclass, is_transforming

_SDPA = torch.ops.aten.scaled_dot_product_attention.default


def _attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    given: Tensor | None,
    dropout_p: float,
    is_causal: bool,
    scale: float,
    is_wide: bool,
) -> Tensor:
    operands = [q, k, v] if given is None else [q, k, v, torch.atleast_2d(given)]
    batch = torch.broadcast_shapes(*(x.shape[:-2] for x in operands))
    q, k, v = (x[(None,) * (len(batch) + 2 - x.ndim)] for x in (q, k, v))
    allowed, bias = (given, None) if given is None or given.dtype == torch.bool else (None, given)
    if is_causal:
        rows, columns = (torch.arange(x.shape[-2], device=q.device) for x in (q, k))
        causal = columns <= rows[:, None]
        allowed = causal if allowed is None else causal & allowed
    mask = Mask(allowed, allowed, allowed)
    scores = score(q.expand(*batch, -1, -1), k, scale, mask)
    how = Weighting(q.dtype, mask, is_biased=bias is not None, saves_unrounded=is_wide)
    if dropout_p:
        kept = torch.bernoulli(q.new_empty(scores.shape, dtype=torch.bool), 1 - dropout_p)
        how = how._replace(kept=kept, factor=0 if dropout_p == 1 else 1 / (1 - dropout_p))
    return weigh(scores if bias is None else scores + bias, v, how).output


def _attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
    is_wide: bool,
) -> Tensor:
    """`is_wide` says that eager would compute it all in f32, as it does without a fused kernel."""
    scale = int(q.shape[-1]) ** -0.5 if scale is None else scale
    options = dropout_p, is_causal, scale, is_wide
    if not enable_gqa or q.shape[-3] == k.shape[-3] == v.shape[-3]:
        return _attend(q, k, v, attn_mask, *options)
    groups = math.lcm(int(k.shape[-3]), int(v.shape[-3]))
    k, v = (
        x if x.shape[-3] in (1, groups) else x.repeat_interleave(groups // x.shape[-3], -3)
        for x in (k, v)
    )
    q, k, v = (split_heads(x, groups) for x in (q, k, v))
    given = None if attn_mask is None else split_heads(attn_mask, groups)
    return _attend(q, k, v, given, *options).flatten(-4, -3)


class _FindKernel(TorchDispatchMode):  # type: ignore[misc]
    """Notes whether PyTorch calls a fused kernel, or writes the formula out."""

    is_found = False

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.is_found |= "_attention" in op.name()
        return op(*args, **kwargs)


def _is_plain(x: Tensor, device_type: str) -> bool:
    return (
        x.device.type == device_type
        and not (x.is_nested or is_traceable_wrapper_subclass(x))
        and not guard_or_false(x.numel() == 0)
        and forward_ad.unpack_dual(x).tangent is None
    )


def _choose(
    original: Callable[..., Tensor], device_type: str, uses_library: bool, *args: Any, **named: Any
) -> Tensor:
    tensors = [x for x in (*args, *named.values()) if isinstance(x, Tensor)]
    if is_transforming() or not (
        args[0].is_floating_point() and all(_is_plain(x, device_type) for x in tensors)
    ):
        return original(*args, **named)
    # A view of what has been written to is made again at its next use, and that must be traced.
    for x in tensors:
        x.detach()
    with disable_proxy_modes_tracing(), _FindKernel() as kernel:
        model = original(*args, **named)
    if uses_library and kernel.is_found:
        return original(*args, **named)
    return laid_out_as(_attention(*args, **named, is_wide=not kernel.is_found), model)


@contextlib.contextmanager
def taking_attention(device_type: str, uses_library: bool) -> Iterator[None]:
    """Traces it as ours, unless `uses_library` and PyTorch has a fused kernel for the call."""
    keys = torch.DispatchKey.CompositeImplicitAutograd, torch.DispatchKey.Autograd
    original = _SDPA.py_kernels.get(keys[0]) or functools.partial(_SDPA._op_dk, keys[0])
    ours = functools.partial(_choose, original, device_type, uses_library)
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.dict(_SDPA.py_kernels, dict.fromkeys(keys, ours)))
        stack.callback(_SDPA._dispatch_cache.clear)
        _SDPA._dispatch_cache.clear()
        yield
