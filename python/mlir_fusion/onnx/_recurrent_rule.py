"""The rule for recurrent layers."""

import functools
from typing import Any

from ._graph import INT64, Refusal, Value
from ._loop_rules import scan, stack
from ._lowering import Lowering, rule
from ._shape_rules import cut, take


class _Direction:
    """The weights of one direction of a layer, and its three kinds of cell."""

    def __init__(
        self, g: Lowering, r: Value, bias: Any, peepholes: Any, activations: Any, how: Any
    ) -> None:
        self.g, self.bias, self.peepholes = g, bias, peepholes
        self.r, self.size, self.activations, self.how = (
            g.op("Transpose", r),
            r.shape[1],
            activations,
            how,
        )

    def part(self, x: Any, first: int, count: int = 1) -> Any:
        return cut(self.g, x, -1, first * self.size, (first + count) * self.size) if x else 0

    def recur(self, h: Value, first: int, count: int) -> Any:
        return self.g.op("MatMul", h, self.part(self.r, first, count)) + self.part(
            self.bias, first, count
        )

    def activate(self, number: int, x: Value) -> Any:
        limit = self.how.get("clip")
        return self.g.op(
            self.activations[number], self.g.op("Clip", x, -limit, limit) if limit else x
        )

    def rnn(self, x: Value, h: Value) -> list[Value]:
        return [self.activate(0, x + self.recur(h, 0, 1))]

    def gru(self, x: Value, h: Value) -> list[Value]:
        gates = self.activate(0, self.part(x, 0, 2) + self.recur(h, 0, 2))
        update, reset = self.part(gates, 0), self.part(gates, 1)
        late = self.how["linear_before_reset"]
        memory = reset * self.recur(h, 2, 1) if late else self.recur(reset * h, 2, 1)
        return [(1 - update) * self.activate(1, self.part(x, 2) + memory) + update * h]

    def lstm(self, x: Value, h: Value, c: Value) -> list[Value]:
        gates = x + self.recur(h, 0, 4)

        def gate(number: int, cell: Value) -> Any:
            peep = cell * self.part(self.peepholes, number) if self.peepholes else 0
            return self.activate(0, self.part(gates, number) + peep)

        forget = 1 - gate(0, c) if self.how["input_forget"] else gate(2, c)
        c = forget * c + gate(0, c) * self.activate(1, self.part(gates, 3))
        return [gate(1, c) * self.g.op(self.activations[2], c), c]

    def step(self, op: str, lengths: Any, turn: Value, state: Any, shares: Any) -> list[Value]:
        """Returns the next state and the output. A sequence that has ended keeps its state."""
        updated: list[Value] = getattr(self, op.lower())(*shares, *state)
        if not lengths:
            return [*updated, updated[0]]
        pairs = [*zip(updated, state, strict=True), (updated[0], 0)]
        return [self.g.op("Where", lengths > turn, *pair) for pair in pairs]


def _get_activations(op: str, how: dict[str, Any], direction: int) -> list[str]:
    usual = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}[op]
    names = how.get("activations", usual * 2)[direction * len(usual) :][: len(usual)]
    if len(names) < len(usual) or not {"Relu", "Sigmoid", "Tanh"}.issuperset(names):
        raise Refusal(f"the activations must be Relu, Sigmoid or Tanh, found {names}")
    return list(names)


@rule("GRU", "LSTM", "RNN")
def _recurrent(g: Lowering, x: Value, w: Value, r: Value, *optional: Any, **how: Any) -> Any:
    op = g.current.op
    optional += (None,) * (5 - len(optional))
    bias, lengths, h, c, peepholes = optional
    starts = [h, c] if op == "LSTM" else [h]
    if how["layout"]:
        x = g.op("Transpose", x, perm=[1, 0, 2])
        starts = [y and g.op("Transpose", y, perm=[1, 0, 2]) for y in starts]
    shape, finals, outputs = [x.shape[1], r.shape[2]], [], []
    zero = g.constant(0, x.element)
    lengths = lengths and g.op("Expand", g.along(g.cast(lengths, INT64), 0, 2), [shape[0], 1])
    for side in range(2 if how["direction"] == "bidirectional" else 1):
        own_w, own_r, own_bias, own_peepholes = (
            y and take(g, y, 0, side) for y in (w, r, bias, peepholes)
        )
        gates = own_r.shape[0]
        biases = [cut(g, own_bias, 0, i, i + gates) for i in (0, gates)] if bias else [0, None]
        layer = _Direction(g, own_r, biases[1], own_peepholes, _get_activations(op, how, side), how)
        shares = g.op("MatMul", x, g.op("Transpose", own_w)) + biases[0]
        state = [g.op("Expand", take(g, y, 0, side) if y else zero, shape) for y in starts]
        step = functools.partial(layer.step, op, lengths)
        *state, items = scan(g, step, state, [shares], bool(side or how["direction"] == "reverse"))
        finals.append(state)
        outputs.append(g.op("Transpose", items, perm=[1, 0, 2]) if how["layout"] else items)
    axis = how["layout"]
    return stack(g, outputs, 1 + axis), *(
        stack(g, each, axis) for each in zip(*finals, strict=True)
    )
