"""The decompositions that bring a graph down to the ops that have rules."""

import contextlib
import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

import torch
from torch import Tensor

from . import (
    _bags,
    _convolution,
    _convolution_rules,
    _corrections,
    _grid_sampling,
    _losses,
    _norms,
    _ragged_ops,
    _random,
    _resampling,
    _sorting,
    _special,
    _statistics,
    _unpooling,
)
from ._eager import correcting_fakes, guarded
from ._ir import to_size, widen
from ._layout import hint, is_dense, memory_order
from ._library import is_library
from ._nodes import is_host_scalar
from ._private import (
    core_aten_decompositions,
    decomposition_table,
    get_all_schemas,
)
from ._private import get_decompositions as get_their_decompositions
from ._rules import find_rule

aten = torch.ops.aten
Decomposition = Callable[..., Any]

#: PyTorch's decompositions that we use beside those to Core ATen.
_BEYOND_CORE = """
    _batch_norm_no_update _batch_norm_with_update_functional _log_softmax _native_batch_norm_legit
    _native_batch_norm_legit_functional _native_batch_norm_legit_no_training _softmax addmv arange
    as_strided_copy batch_norm_backward cauchy dist elu exponential gelu hardtanh is_same_size
    leaky_relu linalg_vector_norm log_normal narrow_copy native_batch_norm native_layer_norm
    new_empty_strided permute_copy rrelu_with_noise_backward tril_indices triu_indices unbind_copy
    upsample_bicubic2d view_copy _fused_rms_norm
"""
_COMPOSITES = (
    _bags.COMPOSITES | _corrections.COMPOSITES | _losses.COMPOSITES | _resampling.COMPOSITES
)
_OURS: dict[Any, Decomposition] = {
    **_bags.DECOMPOSITIONS,
    **_corrections.DECOMPOSITIONS,
    **_grid_sampling.DECOMPOSITIONS,
    **_losses.DECOMPOSITIONS,
    **_norms.DECOMPOSITIONS,
    **_ragged_ops.DECOMPOSITIONS,
    **_random.DECOMPOSITIONS,
    **_resampling.DECOMPOSITIONS,
    **_sorting.DECOMPOSITIONS,
    **_special.DECOMPOSITIONS,
    **_statistics.DECOMPOSITIONS,
}


def _decomposes(*ops: Any) -> Callable[[Decomposition], Decomposition]:
    def register(function: Decomposition) -> Decomposition:
        _OURS.update(dict.fromkeys(ops, function))
        return function

    return register


@_decomposes(aten.copy.default)
def _copy(target: Tensor, source: Tensor, non_blocking: bool = False) -> Tensor:
    if source.device != target.device and not is_host_scalar(source):
        return NotImplemented
    return source.to(target.device, target.dtype).expand(target.shape).clone()


def _moving_indices(op: Any) -> Decomposition:
    """Eager lets CPU tensors index a tensor on the GPU, and copies them there."""

    def decompose(
        x: Tensor, indices: Sequence[Tensor | None], *rest: Any, **options: Any
    ) -> Tensor:
        if all(i is None or i.device == x.device for i in indices):
            return NotImplemented
        return op(x, [i if i is None else i.to(x.device) for i in indices], *rest, **options)

    return decompose


@_decomposes(aten.full_like.default)
def _full_like(
    x: Tensor, fill: Any, dtype: Any = None, device: Any = None, **layout: Any
) -> Tensor:
    return torch.full(x.shape, fill, dtype=dtype or x.dtype, device=device or x.device)


@_decomposes(aten.t.default, aten.transpose.int)
def _transpose(x: Tensor, first: int = 0, second: int = -1) -> Tensor:
    """Takes one step, where PyTorch's takes several for each weight of a model."""
    order = list(range(x.ndim))
    if x.ndim:
        order[first], order[second] = order[second], order[first]
    return x.permute(order)


@_decomposes(aten.split_with_sizes.default)
def _split(x: Tensor, sizes: Sequence[int], dim: int = 0) -> list[Tensor]:
    ends = itertools.accumulate(sizes)
    return [aten.slice(x, dim, end - size, end) for size, end in zip(sizes, ends, strict=True)]


@_decomposes(aten.unbind.int)
def _unbind(x: Tensor, dim: int = 0) -> list[Tensor]:
    return [x.select(dim, index) for index in range(x.shape[dim])]


@_decomposes(aten.as_strided.default)
def _as_strided(
    x: Tensor, size: Sequence[int], stride: Sequence[int], offset: Any = None
) -> Tensor:
    """Says in ordinary views what only regroups, reorders and repeats all the elements."""
    moving = [a for a in range(len(size)) if to_size(size[a]) != 1 and to_size(stride[a]) != 0]
    moving.sort(key=lambda axis: hint(stride[axis], 1 << 62))
    steps = itertools.accumulate((to_size(size[axis]) for axis in moving), operator.mul, initial=1)
    wanted = [*(stride[axis] for axis in moving), x.numel()]
    if offset is not None or not is_dense(x) or [*map(to_size, steps)] != [*map(to_size, wanted)]:
        return NotImplemented
    order = [*reversed(moving), *(axis for axis in range(len(size)) if axis not in moving)]
    x = x.permute(memory_order(x)).view([size[axis] if axis in moving else 1 for axis in order])
    return x.permute([order.index(axis) for axis in range(len(size))]).expand(size)


@_decomposes(aten.embedding_dense_backward.default)
def _embedding_backward(
    grad: Tensor, indices: Tensor, rows: int, padding: int, is_scaled: bool
) -> Tensor:
    """Keeps the table in its own type. The scatter sums in f32, for the rows that it touches."""
    if is_scaled:
        widely = decomposition_table[aten.embedding_dense_backward.default]
        return widely(grad, indices, rows, padding, is_scaled)
    grad, indices = grad.reshape(indices.numel(), grad.shape[-1]), indices.flatten()
    grad = grad if padding == -1 else torch.where((indices == padding)[:, None], 0, grad)
    return grad.new_zeros(rows, grad.shape[1]).index_add(0, indices, grad)


def _scatter_through(view: Any) -> Decomposition:
    """Writes to the positions that `view` selects."""

    def scatter(x: Tensor, update: Tensor, *arguments: Any) -> Tensor:
        if view is aten.as_strided and not (x.is_contiguous() and x.storage_offset() == 0):
            return NotImplemented
        positions = view(torch.arange(x.numel(), device=x.device).view(x.shape), *arguments)
        return aten.put(x, positions, update.to(x.dtype))

    return scatter


_decomposes(aten.diagonal_scatter.default)(_scatter_through(aten.diagonal))
_decomposes(aten.as_strided_scatter.default)(_scatter_through(aten.as_strided))


@_decomposes(aten.masked_scatter.default)
def _masked_scatter(x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    if source.numel() == 0:
        return NotImplemented
    x, mask = torch.broadcast_tensors(x, mask)
    positions = (mask.reshape(-1).cumsum(0) - 1).clamp(min=0)
    return torch.where(mask, source.reshape(-1)[positions].view(x.shape), x)


@_decomposes(aten.masked_scatter_backward.default)
def _masked_scatter_backward(grad: Tensor, mask: Tensor, sizes: Sequence[int]) -> Tensor:
    """What the mask leaves out goes to a place past the end."""
    count, mask = math.prod(sizes), mask.expand(grad.shape).reshape(-1)
    places = torch.where(mask, mask.cumsum(0) - 1, count)
    return (
        grad.new_zeros(count + 1).scatter(0, places, grad.reshape(-1))[:count].view(sizes).clone()
    )


def _rounding_once(op: Any) -> Decomposition:
    """PyTorch's decompositions of `linspace` and `logspace` round their steps to 16 bits."""

    def decompose(*args: Any, **options: Any) -> Tensor:
        dtype = options.get("dtype") or torch.get_default_dtype()
        ends = [x.to(widen(x.dtype)) if isinstance(x, Tensor) else x for x in args]
        return decomposition_table[op](*ends, **options | {"dtype": widen(dtype)}).to(dtype)

    return decompose


for _packet in aten.linspace, aten.logspace:
    for _name in "default", "Tensor_Tensor", "Tensor_Scalar", "Scalar_Tensor":
        _OURS[getattr(_packet, _name)] = _rounding_once(getattr(_packet, _name))


def _each(op: Any) -> Decomposition:
    """Decomposes a `_foreach_` op into `op` on each position of its lists."""

    def decompose(*args: Any, **options: Any) -> list[Tensor]:
        count = next(len(arg) for arg in args if isinstance(arg, list | tuple))
        columns = (arg if isinstance(arg, list | tuple) else [arg] * count for arg in args)
        return [op(*row, **options) for row in zip(*columns, strict=True)]

    return decompose


_ON_EACH = {
    "addcmul": lambda x, y, z, value=1: torch.addcmul(x, y, z, value=value),
    "addcdiv": lambda x, y, z, value=1: torch.addcdiv(x, y, z, value=value),
    "maximum": torch.clamp_min,
    "minimum": torch.clamp_max,
    "norm": lambda x, ord=2, dtype=None: torch.linalg.vector_norm(x, ord, dtype=dtype),
    "powsum": lambda x, ord=2, dtype=None: (x.to(dtype).abs() ** ord).sum(),
    "copy": aten.copy,
    "zero": torch.zeros_like,
}


def _foreach_decompositions() -> Iterator[tuple[Any, Decomposition]]:
    for schema in get_all_schemas():
        name = schema.name.removeprefix("aten::_foreach_")
        # The `Tensor` overloads of these two hold their scalars in a tensor on the host.
        is_packed = name in ("addcmul", "addcdiv") and schema.overload_name == "Tensor"
        if name == schema.name or schema.is_mutable or is_packed:
            continue
        if op := _ON_EACH.get(name) or getattr(torch, name, None):
            packet = getattr(aten, f"_foreach_{name}")
            yield getattr(packet, schema.overload_name or "default"), _each(op)


@functools.cache
def _get_table() -> dict[Any, Decomposition]:
    packets = [getattr(aten, name) for name in _BEYOND_CORE.split() if hasattr(aten, name)]
    table = {
        **core_aten_decompositions(),
        **get_their_decompositions(packets),
        **dict(_foreach_decompositions()),
        **_OURS,
    }
    # Pooling's gradients have rules too, for the cases that their decompositions decline.
    return _unpooling.DECOMPOSITIONS | {
        op: decomposition
        for op, decomposition in table.items()
        if not find_rule(op) and not is_library(str(op.overloadpacket))
    }


@functools.cache
def get_decompositions(
    device_type: str, uses_library: bool, draws_as_eager: bool = False
) -> dict[Any, Decomposition]:
    return {
        **{
            op: guarded(op, function, device_type)
            for op, function in _get_table().items()
            if not (draws_as_eager and torch.Tag.nondeterministic_seeded in op.tags)
        },
        **{op: _moving_indices(op) for op in (aten.index.Tensor, aten.index_put.default)},
        **(_convolution if uses_library else _convolution_rules).DECOMPOSITIONS,
    }


@contextlib.contextmanager
def tracing_as_eager() -> Iterator[None]:
    """Corrects what no table reaches: fake tensors, and what is decomposed before autograd."""
    keys = torch.DispatchKey.Autograd, torch.DispatchKey.CompositeImplicitAutograd
    with contextlib.ExitStack() as stack:
        # No stand-in would do for a ragged op's offsets.
        stack.enter_context(correcting_fakes(_get_table().keys() - _ragged_ops.DECOMPOSITIONS))
        for op, composite in _COMPOSITES.items():
            stack.enter_context(mock.patch.dict(op.py_kernels, dict.fromkeys(keys, composite)))
            stack.callback(op._dispatch_cache.clear)
            op._dispatch_cache.clear()
        yield
