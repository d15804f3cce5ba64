"""The table from PyTorch's ops to the functions that translate them.

A rule takes the builder, a description of the result (or a list of them, with None for one that is
not wanted), and the op's arguments, with tensors as `Value`s and symbolic integers as SymPy
expressions. It may return a wider element type, or a shape that broadcasts to the result's. It
raises `UnsupportedError` to decline.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from ._ir import DType, Shape
from ._private import HigherOrderOperator, OpOverload


class Result(NamedTuple):
    shape: Shape
    dtype: DType


Rule = Callable[..., Any]
_R = TypeVar("_R", bound=Rule)

#: By name, as in "aten.add", or for one overload, as in "aten.max.dim".
_RULES: dict[str, Rule] = {}
#: The rules that cost little for each element, so that running one twice may beat storing.
CHEAP: set[Rule] = set()


def rule(names: str, cheap: bool = True) -> Callable[[_R], _R]:
    """Registers a rule for each of `names`. Without a namespace, a name is ATen's and prims'."""

    def register(function: _R) -> _R:
        for name in names.split():
            spaces = [""] if "::" in name else ["aten.", "prims."]
            _RULES.update({space + name.replace("::", "."): function for space in spaces})
        if cheap:
            CHEAP.add(function)
        return function

    return register


@functools.cache
def names_of(op: OpOverload) -> tuple[str, str]:
    """Returns its name with and without the overload's, which PyTorch would format anew."""
    return str(op), str(op.overloadpacket)


def find_rule(op: Any) -> Rule | None:
    if isinstance(op, HigherOrderOperator):
        return _RULES.get(f"higher_order.{op.name()}")
    if not isinstance(op, OpOverload) or op._schema.is_mutable:
        return None
    overload, packet = names_of(op)
    return _RULES.get(overload) or _RULES.get(packet)


def replaced(shape: Shape, dim: int, *sizes: Any) -> Shape:
    """Returns `shape` with any number of sizes in the place of axis `dim`."""
    return (*shape[:dim], *sizes, *shape[dim + 1 :])
