"""Replaces the ops of each plan for chunks by a loop, whose body is a graph like any other.

The loop is the host's and not a program's, so that its products can stay with the library.
"""

import operator
from collections.abc import Hashable
from functools import partial
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

from ._algebra import RESHAPES, emit, shape_at
from ._chunk_axes import Axes, is_tensor
from ._chunk_loop import run_in_chunks
from ._chunk_plan import Plan, is_candidate, is_huge, plan_chunks
from ._ir import to_size, widen
from ._layout import memory_order
from ._nodes import name_of
from ._private import check
from ._translate import is_query, is_size, value_of

aten = torch.ops.aten
_IOTA = torch.ops.prims.iota.default


def _with_length(x: Any, axes: Axes, length: Any) -> list[Any]:
    """Returns the shape of `x`, with `length` in the first of `axes` and 1 in the others."""
    return [(length if a == axes[0] else 1) if a in axes else n for a, n in enumerate(x.shape)]


def _with_value(node: Node, value: Any) -> Node:
    node.meta["val"] = value
    return node


def _ask_size(graph: Graph, size: Any) -> Any:
    """A query needs no operand, as the host computes it from the formula that is its value."""
    if isinstance(size, torch.SymInt):
        return _with_value(graph.call_function(aten.sym_size.int), size)
    return size


def _reshape(x: Node, shape: list[Any]) -> Node:
    dense = emit(x.graph, x, aten.clone.default, x, memory_format=torch.contiguous_format)
    return emit(x.graph, x, aten.view.default, dense, [_ask_size(x.graph, n) for n in shape])


class _Loop:
    """What the bodies share. New nodes go where the outer graph is inserting."""

    def __init__(self, graph: Graph, plan: Plan) -> None:
        self.graph, self.plan = graph, plan
        #: What the loop takes, and along which axis, by what it stands for.
        self.operands: dict[Hashable, tuple[Node, int | None]] = {}
        #: The fake tensors that it gives.
        self.outputs = {node: self._allocate(node) for node in plan.results}

    def _allocate(self, node: Node) -> Any:
        x, axes = value_of(node), self.plan.cuts[node][0]
        shape, dtype = _with_length(x, axes, self.plan.length), x.dtype if axes else widen(x.dtype)
        with x.fake_mode:
            return torch.empty_permuted(shape, memory_order(x), dtype=dtype, device=x.device)

    def take(self, x: Node | torch.SymInt, axes: Axes) -> Hashable:
        key = (x if isinstance(x, Node) else to_size(x), axes)
        if key not in self.operands:
            if len(axes) > 1:
                x = _reshape(x, _with_length(value_of(x), axes, self.plan.length))
            self.operands[key] = _ask_size(self.graph, x), min(axes, default=None)
        return key

    def call(self, bodies: list[Node]) -> Node:
        size, results = partial(_ask_size, self.graph), []
        for node, x in self.outputs.items():
            axis = min(self.plan.cuts[node][0], default=None)
            results.append((list(map(size, x.shape)), memory_order(x), x.dtype, axis))
        args = bodies, size(self.plan.length), self.plan.step, [*self.operands.values()], results
        call = self.graph.call_function(run_in_chunks, (*args, x.device))
        return _with_value(call, list(self.outputs.values()))

    def restore(self, call: Node, number: int, node: Node) -> Node:
        """Returns one of the loop's results as the op `node` gave it."""
        x = self.graph.call_function(operator.getitem, (call, number))
        x.meta["val"], wanted = self.outputs[node], value_of(node)
        if len(self.plan.cuts[node][0]) > 1:
            shape = [_ask_size(self.graph, size) for size in wanted.shape]
            return emit(self.graph, node, aten.view.default, x, shape)
        if value_of(x).dtype != wanted.dtype:
            return emit(self.graph, node, aten._to_copy.default, x, dtype=wanted.dtype)
        return x


class _Body:
    def __init__(self, loop: _Loop, length: Any) -> None:
        self.graph, self._loop = Graph(), loop
        self._last_input = self._length = _with_value(self.graph.placeholder("length"), length)
        self._new: dict[Hashable, Node] = {}
        for node, (result, *operands) in loop.plan.cuts.items():
            self._new[node] = self._copy(node, result, operands)
        for node, output in loop.outputs.items():
            axes, part = loop.plan.cuts[node][0], self._new[node]
            target = self._declare(output, min(axes, default=None))
            part = part if axes else emit(self.graph, node, aten.add.Tensor, target, part)
            emit(self.graph, node, aten.copy_.default, target, part)
        self.graph.output(())

    def _declare(self, x: Any, axis: int | None) -> Node:
        if axis is not None:
            with x.fake_mode:
                shape = _with_length(x, (axis,), value_of(self._length))
                x = x.new_empty_strided(shape, x.stride())
        with self.graph.inserting_after(self._last_input):
            self._last_input = self.graph.placeholder(f"input{len(self.graph.nodes)}")
        return _with_value(self._last_input, x)

    def _find(self, x: Any, axes: Axes = ()) -> Any:
        if not isinstance(x, Node | torch.SymInt):
            return x
        if isinstance(x, Node) and x in self._loop.plan.cuts:
            return self._new[x]
        if (key := self._loop.take(x, axes)) not in self._new:
            outer, axis = self._loop.operands[key]
            self._new[key] = self._declare(value_of(outer), axis)
        return self._new[key]

    def _copy(self, node: Node, result: Axes, operands: list[Axes]) -> Node:
        axes, add = iter(operands), partial(emit, self.graph, node)
        args, named = torch.fx.map_arg(
            (node.args, node.kwargs), lambda x: self._find(x, next(axes) if is_tensor(x) else ())
        )
        name, wide = name_of(node), widen(value_of(node).dtype)

        def shape() -> list[Any]:
            sizes = _with_length(value_of(node), result, None)
            return [self._length if size is None else self._find(size) for size in sizes]

        if name in RESHAPES or name == "prims.copy_strided":
            # A part of an operand has gaps, which a view may not be able to span.
            x = args[0]
            if node.args[0] not in self._loop.plan.cuts or name not in RESHAPES:
                x = add(aten.clone.default, x, memory_format=torch.contiguous_format)
            return add(aten.view.default, x, shape())
        if name == "aten.expand":
            return add(node.target, args[0], shape())
        if name == "aten.full":
            return add(node.target, shape(), *args[1:], **named)
        if not result and wide != value_of(node).dtype:
            if name == "aten.mm":
                return add(aten.mm.dtype, *args, wide)
            named = {**named, "dtype": wide}
        return add(node.target, *args, **named)


def _list_lengths(plan: Plan) -> list[Any]:
    """Returns the length of each body. One serves every chunk of a dynamic axis."""
    if isinstance(plan.length, int):
        return list(filter(None, [plan.step, plan.length % plan.step]))
    with (shapes := plan.length.node.shape_env).ignore_fresh_unbacked_symbols():
        length = shapes.create_unbacked_symint()
    check(length >= 1)
    return [length]


def _move_readers(first: Node, late: set[Node], end: Node) -> None:
    """Moves to just before `end` the nodes from `first` on that now come before their operands."""
    for node in [node for node in first.graph.nodes if first < node < end and node not in late]:
        if not late.isdisjoint(node.all_input_nodes):
            late.add(node)
            end.prepend(node)


def _replace(module: GraphModule, plan: Plan) -> None:
    graph, first, end = module.graph, min(plan.cuts), max(plan.cuts).next
    with graph.inserting_before(end):
        loop, bodies = _Loop(graph, plan), []
        for length in _list_lengths(plan):
            name = f"chunk{len(list(module.children()))}"
            module.add_submodule(name, GraphModule({}, _Body(loop, length).graph))
            bodies.append(graph.get_attr(name))
        call = loop.call(bodies)
        results = {node: loop.restore(call, n, node) for n, node in enumerate(plan.results)}
    for node in plan.cuts:
        for query in [user for user in node.users if is_size(user) and is_query(user)]:
            query.args = ()
    for old, new in results.items():
        old.replace_all_uses_with(new, lambda user: user not in plan.cuts)
    _move_readers(first, {node for node in graph.nodes if call <= node < end}, end)
    graph.eliminate_dead_code()


def _picks_one(scatter: Node) -> bool:
    _, dim, index, updates = scatter.args
    shape = list(shape_at(scatter))
    shape[dim] = 1
    return shape_at(index) == shape_at(updates) == tuple(shape)


def _select_for_scatter(node: Node) -> None:
    """The gradient of picking one element of each row becomes a comparison, which can be cut."""
    (base, dim, index, updates), x, graph = node.args, value_of(node), node.graph
    with graph.inserting_before(node):
        add, size = partial(emit, graph, node), _ask_size(graph, x.shape[dim])
        positions = add(
            _IOTA, size, start=0, step=1, dtype=torch.int64, device=x.device, requires_grad=False
        )
        along = [size if axis == dim % x.ndim else 1 for axis in range(x.ndim)]
        is_picked = add(aten.eq.Tensor, add(aten.view.default, positions, along), index)
        total = add(aten.add.Tensor, base, updates)
        node.replace_all_uses_with(add(aten.where.self, is_picked, total, base))
    graph.erase_node(node)


def cut_into_chunks(module: GraphModule, is_backward: bool) -> None:
    products = list(filter(is_candidate, module.graph.nodes))
    for node in module.graph.find_nodes(op="call_function", target=aten.scatter_add.default):
        if products and is_backward and is_huge(node) and _picks_one(node):
            _select_for_scatter(node)
    for product in products:
        if product.users and (plan := plan_chunks(product, is_backward)):
            _replace(module, plan)
