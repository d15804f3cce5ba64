"""Holds each op that is traced to eager's strides and eager's limits on scalars."""

import contextlib
import functools
import threading
from collections.abc import Callable, Container, Iterator
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch.fx.experimental.proxy_tensor import disable_proxy_modes_tracing

from ._layout import dense_strides, has_order, is_dense, stride_order
from ._library import is_library
from ._nodes import obstacle
from ._private import DataDependentOutputException, FakeTensorMode, tree_leaves
from ._rehearsal import is_in_doubt, rehearse
from ._rules import find_rule


class _Nesting(threading.local):
    """Whether the current op is only a step of another, and so not one that eager runs."""

    is_inside = False

    @contextlib.contextmanager
    def inside(self) -> Iterator[None]:
        self.is_inside = True
        try:
            yield
        finally:
            self.is_inside = False


_nesting = _Nesting()


def _restride(found: Any, model: Any, change: Callable[[Tensor, list[Any]], Tensor]) -> Any:
    """Orders the axes of each result in memory as those of its model are."""
    if isinstance(found, tuple | list):
        parts = (_restride(*pair, change) for pair in zip(found, model, strict=True))
        return list(parts) if isinstance(found, list) else tuple(parts)
    if not isinstance(found, Tensor) or not isinstance(model, Tensor):
        return found
    if found.ndim != model.ndim or not is_dense(model):
        return found
    order = stride_order(model)
    return found if has_order(found, order) else change(found, dense_strides(found.shape, order))


def _tensors(*trees: Any) -> list[Tensor]:
    return [x for x in tree_leaves(trees) if isinstance(x, Tensor)]


@functools.cache
def _is_view(op: Any) -> bool:
    return any(result.alias_info for result in op._schema.returns)


def correcting_fakes(decomposed: Container[Any]) -> contextlib.AbstractContextManager[Any]:
    """Makes fake tensors follow eager in the ops that are `decomposed` or have a rule.

    A decomposition would come too late: AOTAutograd decides which results alias without them.
    """
    original = FakeTensorMode.dispatch

    @functools.cache
    def is_rehearsed(op: Any) -> bool:
        if op.namespace != "aten":
            return False
        is_ours = op in decomposed or (find_rule(op) and not is_library(str(op.overloadpacket)))
        return bool(is_ours) and not _is_view(op)

    def dispatch(mode: Any, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if _nesting.is_inside:
            return original(mode, op, types, args, kwargs)
        with _nesting.inside():
            found = original(mode, op, types, args, kwargs := kwargs or {})
            if found is NotImplemented or not is_rehearsed(op):
                return found
            if any(map(obstacle, _tensors(args, kwargs))) or not is_in_doubt(op, args, kwargs):
                return found
            if (model := rehearse(op, args, kwargs)) is None:
                return found
            with mode:
                return _restride(found, model, lambda x, steps: x.new_empty_strided(x.shape, steps))

    return mock.patch.object(FakeTensorMode, "dispatch", dispatch)


def guarded(op: Any, decomposition: Callable[..., Any], device_type: str) -> Callable[..., Any]:
    """Leaves whole an op that no kernel could take, and gives any other the op's own strides."""

    def decompose(*args: Any, **kwargs: Any) -> Any:
        if _nesting.is_inside:
            return decomposition(*args, **kwargs)
        with disable_proxy_modes_tracing():
            model = None if _is_view(op) else op(*args, **kwargs)
        tensors = _tensors(model, args, kwargs)
        if any(map(obstacle, tensors)) or all(t.device.type != device_type for t in tensors):
            return NotImplemented
        with _nesting.inside():
            try:
                found = decomposition(*args, **kwargs)
            except DataDependentOutputException:
                # Some index by a tensor of rank 0, which asks for its value.
                return NotImplemented
            return found if model is None else _restride(found, model, torch.ops.prims.copy_strided)

    return decompose
