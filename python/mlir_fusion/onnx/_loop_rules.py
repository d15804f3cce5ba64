"""Rules for branches and loops, which the plan runs."""

from collections.abc import Callable, Sequence
from typing import Any

from .._core import CompileError
from ._folding import evaluate, get_numbers, get_sizes, is_extent
from ._graph import BOOL, INT64, Refusal, Region, Value, find_needed
from ._lowering import Lowering, rule
from ._shape_rules import count_to

_MAX_UNROLLED = 1024


def stack(g: Lowering, items: Sequence[Value], axis: int = 0) -> Any:
    return g.op("Concat", *(g.op("Unsqueeze", item, [axis]) for item in items), axis=axis)


@rule("If")
def _branch(g: Lowering, condition: Value, then_branch: Any, else_branch: Any) -> Any:
    if (known := evaluate(condition)) is not None:
        return g.inline(then_branch if known.item() else else_branch, [])
    sides = []
    for graph in then_branch, else_branch:
        with g.open_region() as side:
            side.results = g.inline(graph, [])
        sides.append(side)
    if [y.shape for y in sides[0].results] != [y.shape for y in sides[1].results]:
        get_numbers(condition, "a choice between shapes")
    return g.add_control("If", [g.reshape(condition, [])], sides, sides[0].results)


def _declare_arguments(g: Lowering, body: Region, state: Sequence[Value]) -> list[Value]:
    """Returns the turn, and the state as a turn finds it."""
    body.arguments = [g.declare(INT64, []), *(g.declare(x.element, x.shape) for x in state)]
    return body.arguments


def _check_state(state: Sequence[Value], nexts: Sequence[Value]) -> None:
    """The call checks sizes that are dynamic."""
    for x, y in zip(state, nexts, strict=False):
        pairs = zip(x.dims, y.dims, strict=False)
        if x.rank != y.rank or any(type(a) is type(b) is int and a != b for a, b in pairs):
            raise Refusal("what a loop carries must keep its shape, unless its count is fixed")


def _add_counted(g: Lowering, count: Value, state: Sequence[Value], body: Region) -> list[Value]:
    """Returns the last state, and a stack of each further result of `body`."""
    _check_state(state, body.results)
    stacks = []
    for item in body.results[len(state) :]:
        length = get_sizes(count, "the count of a loop whose results grow")
        sizes = g.constant([length if is_extent(length) else g.op("Max", count, 0), *item.shape])
        if not find_needed([sizes]).keys().isdisjoint(body.arguments):
            raise Refusal("its turns must give items of one shape; fix sizes with --size NAME=N")
        stacks.append(g.op("Expand", g.constant(0, item.element), sizes))
    starts = [*state, *stacks]
    if count.is_number and count.known <= 0:
        return starts
    return g.add_control("For", [count, *starts], [body], starts)


def _run_loop(
    g: Lowering, count: Any, condition: Any, state: Sequence[Value], graph: Any, is_strict: bool
) -> list[Value]:
    """With `is_strict`, a state is refused unless it plainly keeps its shape."""
    holds = g.constant(True, BOOL)
    with g.open_region() as body:
        turn, *inside = _declare_arguments(g, body, state)
        given = g.reshape(holds, condition.shape) if condition else holds
        again, *body.results = g.inline(graph, [turn, given, *inside])
        tests = [g.reshape(x, []) for x in (condition, again)] if condition else [holds, holds]
        later = turn + 1
        goes_on = g.op("And", tests[1], later < count) if count else tests[1]
    if is_strict and [x.shape for x in state] != [y.shape for y in body.results[: len(state)]]:
        raise Refusal("its state may change shape")
    if all(test.is_number and test.known for test in tests):
        if not count:
            raise Refusal("it never ends")
        return _add_counted(g, count, state, body)
    if len(body.results) > len(state):
        get_numbers(condition, "the condition of a loop whose results grow")
        raise Refusal("a loop whose results grow cannot end early; carry a tensor of fixed size")
    _check_state(state, body.results)
    first = g.reshape(condition, [])
    starts = [g.op("And", first, count > 0) if count else first, g.constant(0), *state]
    body.arguments.insert(0, g.declare(BOOL, []))
    body.results[:0] = goes_on, later
    return g.add_control("While", starts, [body], starts)[2:]


def _unroll_loop(
    g: Lowering, count: int, condition: Any, state: Sequence[Value], graph: Any
) -> list[Value]:
    """A turn that the condition may skip becomes a branch."""
    goes_on = condition or g.constant(True, BOOL)
    turns: list[list[Value]] = []
    for turn in range(count):
        if goes_on.is_number and not goes_on.known.item():
            break
        if goes_on.is_number:
            results = g.inline(graph, [g.constant(turn), goes_on, *state])
        else:
            skipped = Region(results=[goes_on, *state])
            with g.open_region() as taken:
                taken.results = g.inline(graph, [g.constant(turn), goes_on, *state])
                taken.results[0] = g.reshape(taken.results[0], goes_on.shape)
            if [y.shape for y in taken.results] != [y.shape for y in skipped.results]:
                get_numbers(goes_on, "the condition of a loop whose results grow")
                raise Refusal("a loop whose results grow cannot end early")
            flag = g.reshape(goes_on, [])
            results = g.add_control("If", [flag], [taken, skipped], skipped.results)
        goes_on = results[0] if condition else goes_on
        state, turns = results[1 : 1 + len(state)], [*turns, results[1 + len(state) :]]
    return [*state, *(stack(g, column) for column in zip(*turns, strict=True))]


@rule("Loop")
def _loop(g: Lowering, count: Any = None, condition: Any = None, *state: Any, body: Any) -> Any:
    """A loop is unrolled if a shape depends on its turn, or if it only computes constants."""
    count = count and g.reshape(count, [])
    known: Any = evaluate(count) if count else None
    can_unroll = known is not None and known.dtype != object and 0 < known <= _MAX_UNROLLED
    outer = g.origin, g.current, g.wanted
    try:
        results = _run_loop(g, count, condition, state, body, can_unroll)
        if not can_unroll or any(x.weight or x.label for x in find_needed(results)):
            return results
    except (Refusal, CompileError):
        g.origin, g.current, g.wanted = outer
        if not can_unroll:
            if count:
                get_numbers(count, "the count of a loop whose shapes change")
            raise
    return _unroll_loop(g, int(known), condition, state, body)


def _flip(g: Lowering, x: Value) -> Any:
    return g.op("Gather", x, g.constant(x.shape[0] - 1) - count_to(g, x.shape[0]))


def scan(
    g: Lowering,
    step: Callable[[Value, list[Value], list[Value]], list[Value]],
    state: Sequence[Value],
    inputs: Sequence[Value],
    is_reversed: bool = False,
) -> list[Value]:
    """Goes along the first axis of `inputs`, and returns the last state and stacks of items.

    `step` takes a position, the state and the inputs there, and returns the next state and items.
    """
    count = g.constant(inputs[0].shape[0])
    with g.open_region() as body:
        turn, *inside = _declare_arguments(g, body, state)
        position = count - 1 - turn if is_reversed else turn
        body.results = step(position, inside, [g.op("Gather", x, position) for x in inputs])
    results = _add_counted(g, count, state, body)
    return results[: len(state)] + [
        _flip(g, y) if is_reversed else y for y in results[len(state) :]
    ]


def _move_axis(g: Lowering, x: Value, source: int, target: int) -> Any:
    order = list(range(x.rank))
    order.insert(target % x.rank, order.pop(source))
    return g.op("Transpose", x, perm=order)


@rule("Scan")
def _scan(g: Lowering, *operands: Value, body: Any, num_scan_inputs: int, **how: Any) -> Any:
    def get(key: str, number: int) -> Any:
        return how[key][number] if key in how else 0

    state, inputs = operands[:-num_scan_inputs], []
    for i, x in enumerate(operands[-num_scan_inputs:]):
        moved = _move_axis(g, x, get("scan_input_axes", i), 0)
        inputs.append(_flip(g, moved) if get("scan_input_directions", i) else moved)
    results = scan(g, lambda _, inside, items: g.inline(body, inside + items), state, inputs)
    for i, y in enumerate(results[len(state) :]):
        ordered = _flip(g, y) if get("scan_output_directions", i) else y
        results[len(state) + i] = _move_axis(g, ordered, 0, get("scan_output_axes", i))
    return results
