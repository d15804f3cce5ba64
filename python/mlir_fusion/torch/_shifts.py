"""Finds maxima that only keep exponentials in range, and drops their gradients, which are zero.

Each value that depends on a row's maximum m is classed as `f + a * m` or as `f * exp(a * m)`, where
f does not depend on it. If every path reaches a = 0, the results do not depend on m at all.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import sympy
import torch
from torch.fx import Graph, Node

from ._algebra import constant_of, is_backward, keeps_order, row_axes_of, shape_at
from ._nodes import name_of
from ._opaque import find_differentiated, name_origin
from ._translate import is_query, is_size, value_of

aten = torch.ops.aten
_LN2 = sympy.log(2)


class _UnknownError(Exception):
    """A value depends on the maximum in some other way."""


class _Form(NamedTuple):
    is_scale: bool
    #: Zero if the value does not depend on the maximum.
    a: Any


_FREE = _Form(False, 0)


def _coefficient(form: _Form, is_scale: bool) -> Any:
    if form.a != 0 and form.is_scale != is_scale:
        raise _UnknownError
    return form.a


def _same(x: _Form, y: _Form) -> _Form:
    if x != y:
        raise _UnknownError
    return x


def _scale(x: _Form) -> _Form:
    return _Form(True, _coefficient(x, True))


_UNARY: dict[str, Callable[[_Form], _Form]] = {
    "aten.exp": lambda x: _Form(True, _coefficient(x, False)),
    "aten.exp2": lambda x: _Form(True, _coefficient(x, False) * _LN2),
    "aten.log": lambda x: _Form(False, _coefficient(x, True)),
    "aten.log2": lambda x: _Form(False, _coefficient(x, True) / _LN2),
    "aten.neg": lambda x: x if x.is_scale else _Form(False, -x.a),
    "aten.reciprocal": lambda x: _Form(True, -_coefficient(x, True)),
    "aten.expand": lambda x: x,
}


class _Analysis:
    """Follows `shift`, which has one element for each row. Rows stay in the leading axes."""

    def __init__(self, shift: Node, is_followed: Callable[[Node], bool]) -> None:
        self._rows = math.prod(shape_at(shift))
        self._forms = {shift: _Form(False, 1)}
        self._is_followed = is_followed

    def cancels(self) -> bool:
        pending = {user for shift in self._forms for user in _forward_users(shift)}
        while pending:
            pending.remove(node := min(pending))
            try:
                form = self._classify(node)
            except _UnknownError:
                return False
            if (a := sympy.expand(form.a)) != 0:
                self._forms[node] = form._replace(a=a)
                pending.update(_forward_users(node))
        return True

    def _form(self, x: Any) -> _Form:
        return self._forms.get(x, _FREE) if isinstance(x, Node) else _FREE

    def _row_axes(self, node: Node) -> int:
        if (count := row_axes_of(node, self._rows)) is None:
            raise _UnknownError
        return count

    def _classify(self, node: Node) -> _Form:
        if node.op == "output" or not self._is_followed(node) or "alpha" in node.kwargs:
            raise _UnknownError
        name, x = name_of(node), node.args[0]
        if keeps_order(node):
            return self._form(x)
        if name in ("aten.mm", "aten.bmm"):
            _same(self._form(node.args[1]), _FREE)
            return _scale(self._reduce(x, [-1]))
        if name in ("aten.sum", "aten.mean", "aten.amax") and node.args[1:] and node.args[1]:
            form = self._reduce(x, node.args[1])
            return _scale(form) if name == "aten.sum" else form
        if torch.Tag.pointwise in getattr(node.target, "tags", ()) or name in _UNARY:
            return self._map(node, name)
        raise _UnknownError

    def _reduce(self, x: Node, dims: list[int]) -> _Form:
        rank = len(shape_at(x))
        if not rank or any(dim % rank < self._row_axes(x) for dim in dims):
            raise _UnknownError
        return self._form(x)

    def _map(self, node: Node, name: str) -> _Form:
        shape = shape_at(node)
        for x in filter(self._forms.__contains__, node.all_input_nodes):
            count = self._row_axes(x)
            if len(shape_at(x)) != len(shape) or shape_at(x)[:count] != shape[:count]:
                raise _UnknownError
        x, *rest = map(self._form, node.args)
        if name in _UNARY:
            return _UNARY[name](x)
        if name in ("aten.add", "aten.sub") and len(rest) == 1:
            if x.is_scale or rest[0].is_scale:
                return _same(x, rest[0])
            return _Form(False, x.a + rest[0].a * (1 if name == "aten.add" else -1))
        if name in ("aten.mul", "aten.div") and not node.kwargs:
            return self._multiply(node, 1 if name == "aten.mul" else -1)
        if name == "aten.where":
            return self._select(*node.args[1:])
        raise _UnknownError

    def _multiply(self, node: Node, power: int) -> _Form:
        x, y = map(self._form, node.args)
        if x.is_scale or y.is_scale:
            return _Form(True, _coefficient(x, True) + power * _coefficient(y, True))
        if y == _FREE:
            return _Form(False, x.a * self._row_constant(node.args[1], node) ** power)
        if x != _FREE or power != 1:
            raise _UnknownError
        return _Form(False, y.a * self._row_constant(node.args[0], node))

    def _row_constant(self, x: Any, user: Node) -> Any:
        """Names a factor that is the same all along each row, such as a temperature."""
        if not isinstance(x, Node):
            return sympy.Rational(x) if math.isfinite(x) else sympy.Dummy()
        along_row = len(shape_at(user)) - self._row_axes(user)
        if any(size != 1 for size in shape_at(x)[::-1][:along_row]):
            raise _UnknownError
        return sympy.Symbol(f"{x.name} {shape_at(user)[: self._row_axes(user)]} {along_row}")

    def _select(self, *choices: Any) -> _Form:
        """No scale changes 0, and no shift changes an infinity."""
        for x, other in choices, choices[::-1]:
            form = self._form(x)
            if constant_of(other) in ((0,) if form.is_scale else (-math.inf, math.inf)):
                return form
        return _same(*map(self._form, choices))


def _forward_users(node: Node) -> list[Node]:
    """Leaves out the aliases that autograd makes of what it saves."""

    def is_saved(user: Node) -> bool:
        return user.target is aten.detach.default and not _forward_users(user)

    users = (user for user in node.users if not (is_size(user) and is_query(user)))
    return [user for user in users if not is_backward(user) and not is_saved(user)]


def _find_cancelled(maximum: Node, is_followed: Callable[[Node], bool]) -> list[Node]:
    """Returns the maximum and what it becomes, as by a clamp, before it is used as a shift."""
    steps = [maximum]
    while not _Analysis(steps[-1], is_followed).cancels():
        *others, last = sorted(_forward_users(steps[-1]))
        if not isinstance(value_of(last), torch.Tensor) or not value_of(last).is_floating_point():
            return []
        is_funnel = all(_forward_users(user) == [last] for user in others)
        if not is_funnel or math.prod(shape_at(last)) != math.prod(shape_at(maximum)):
            return []
        steps.append(last)
    return steps


def _drop_term(term: Node) -> None:
    """Takes a gradient that is zero out of the sums that autograd makes."""
    while len(term.users) == 1 and keeps_order(user := next(iter(term.users))):
        term = user
    for total in list(term.users):
        if total.meta.get("is_gradient_acc"):
            total.replace_all_uses_with(total.args[total.args[0] is term])


def _drop_gradients(graph: Graph, ops: list[Node]) -> None:
    """A step of a decomposed op, such as softmax, shares its sequence number with the others."""
    numbers = {op.meta["seq_nr"] for op in ops if name_origin(op) == str(op.target)}
    for node in filter(is_backward, graph.nodes):
        if node.meta.get("seq_nr") in numbers and not node.meta.get("is_gradient_acc"):
            _drop_term(node)
    graph.eliminate_dead_code()


def _find_maxima(graph: Graph) -> dict[Node, Node]:
    """Maps each op that takes maxima to the node that holds their values."""
    found = {n: n for n in graph.find_nodes(op="call_function", target=aten.amax.default)}
    for node in graph.find_nodes(op="call_function", target=aten.max.dim):
        found.update((node, part) for part in node.users if part.args[1:] == (0,))
    return {op: values for op, values in found.items() if not is_backward(op)}


def drop_cancelled_maxima(graph: Graph, has_gradients: bool) -> None:
    """Also stops `max` from finding positions that only its gradient used."""
    maxima = _find_maxima(graph)
    followed = find_differentiated(graph) if has_gradients and maxima else set(graph.nodes)
    cancelled = {op: _find_cancelled(x, followed.__contains__) for op, x in maxima.items()}
    if has_gradients and any(cancelled.values()):
        ops = (x for op, steps in cancelled.items() if steps for x in (op, *steps))
        _drop_gradients(graph, [op for op in ops if op in followed])
    for op in filter(cancelled.get, cancelled):
        if (values := maxima[op]).target is operator.getitem and list(op.users) == [values]:
            values.target, values.args = aten.amax.default, (op.args[0], [op.args[1]], *op.args[2:])
            graph.erase_node(op)
