"""Writes the function that callers see: the model's signature, and its loops and branches.

The nodes between those go into functions of their own, for torch-mlir.
"""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from onnx import TensorProto
from torch_mlir import ir

from ._graph import TYPES, Graph, Node, Region, Value, find_needed
from ._importer import Function, held_as, to_linalg

#: The SSA name of each value that the current block can use.
Names = dict[Value, str]


def _quote(text: str) -> str:
    return str(ir.StringAttr.get(text, ir.Context()))


def _to_type(value: Value, element: int = 0) -> str:
    sizes = "".join(f"{size if isinstance(size, int) else '?'}x" for size in value.dims)
    return f"tensor<{sizes}{TYPES[TensorProto.DataType.Name(element or value.element)]}>"


def _held(*values: Value) -> str:
    return ", ".join(_to_type(x, held_as(x.element)) for x in values)


class _Call(NamedTuple):
    """It is written last, since torch-mlir decides the types that its function returns."""

    function: Function
    operands: list[str]
    results: list[str]
    line: int

    def write(self, kinds: Sequence[str]) -> str:
        name, arguments, _, results = self.function
        call = f"%{name}:{len(kinds)} = func.call @{name}({', '.join(self.operands)})"
        casts = (
            f"{result} = tensor.cast %{name}#{i} : {kind} to {_held(y)}"
            for i, (result, kind, y) in enumerate(zip(self.results, kinds, results, strict=True))
        )
        return "\n".join([f"{call} : ({_held(*arguments)}) -> ({', '.join(kinds)})", *casts])


class _Entry:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.lines: list[str] = []
        self.calls: list[_Call] = []
        self._names = map("%t{}".format, itertools.count())

    def name(self, values: Sequence[Any]) -> list[str]:
        return [next(self._names) for _ in values]

    def emit_for(self, results: Sequence[Any], text: str) -> list[str]:
        names = self.name(results)
        self.lines.append(f"{', '.join(names)} = {text}")
        return names

    def emit(self, text: str) -> str:
        return self.emit_for([None], text)[0]

    def index(self, number: int) -> str:
        return self.emit(f"arith.constant {number} : index")

    def get_size(self, name: str, kind: str, axis: int) -> str:
        return self.emit(f"tensor.dim {name}, {self.index(axis)} : {kind}")

    def extract(self, name: str, element: str) -> str:
        return self.emit(f"tensor.extract {name}[] : tensor<{element}>")

    def require(self, condition: str, message: str) -> None:
        self.lines.append(f"cf.assert {condition}, {_quote(message)}")

    def convert(self, name: str, value: Value, is_argument: bool) -> str:
        """Goes between a value's own type and the one that it is held as."""
        own, held = _to_type(value), _held(value)
        signless = own.replace("ui", "i")
        steps = [("tensor.bitcast", own, signless), ("arith.extui", signless, held)]
        if not is_argument:
            steps = [("arith.trunci", held, signless), ("tensor.bitcast", signless, own)]
        for op, source, target in steps:
            if source != target:
                name = self.emit(f"{op} {name} : {source} to {target}")
        return name

    def compute(self, wanted: Sequence[Value], names: Names) -> list[str]:
        """Returns the names of `wanted`, having written all that they need."""
        nodes = self._find_nodes(wanted, names)
        for node in nodes:
            if node.regions:
                operands = self._call(list(filter(None, node.inputs)), names, nodes, wanted)
                write = {"For": self._for, "If": self._if, "While": self._while}[node.op]
                names.update(zip(node.outputs, write(node, operands, names), strict=True))
        return self._call(wanted, names)

    def _find_nodes(self, wanted: Sequence[Value], names: Names) -> list[Node]:
        needed = {x.node for x in find_needed(wanted, names) if x not in names}
        return [node for node in self.graph.nodes if node in needed]

    def _call(
        self,
        wanted: Sequence[Value],
        names: Names,
        block: Sequence[Node] = (),
        last: Sequence[Value] = (),
    ) -> list[str]:
        """Computes `wanted` by one function, and keeps what the rest of `block` and `last` need."""
        nodes = self._find_nodes(wanted, names)
        done = {node for node in nodes if not node.is_repeated}
        later = {*last, *(x for node in block if node not in done for x in node.inputs)}
        kept = [y for node in nodes if node in done for y in node.outputs if y in later]
        results = [y for y in dict.fromkeys([*wanted, *kept]) if y not in names]
        found = {}
        if results:
            arguments = [x for x in find_needed(results, names) if x in names]
            found = dict(zip(results, self.name(results), strict=True))
            function = Function(f"part{len(self.calls)}", arguments, nodes, results)
            operands = [names[x] for x in arguments]
            self.calls.append(_Call(function, operands, list(found.values()), len(self.lines)))
            self.lines.append("")
        names.update({y: name for y, name in found.items() if not y.is_repeated})
        return [found.get(y) or names[y] for y in wanted]

    def _enter(self, region: Region, arguments: Sequence[str], names: Names) -> list[str]:
        return self.compute(
            region.results, names | dict(zip(region.arguments, arguments, strict=True))
        )

    def _leave(self, names: Sequence[str], found: Sequence[Value], node: Node) -> None:
        """A size that is dynamic in one place may be static in the other."""
        casts = [
            name
            if _held(x) == _held(y)
            else self.emit(f"tensor.cast {name} : {_held(x)} to {_held(y)}")
            for name, x, y in zip(names, found, node.outputs, strict=True)
        ]
        self.lines += f"scf.yield {', '.join(casts)} : {_held(*node.outputs)}", "}"

    def _if(self, node: Node, operands: list[str], names: Names) -> list[str]:
        header = f"scf.if {self.extract(operands[0], 'i1')} -> ({_held(*node.outputs)})"
        results = self.emit_for(node.outputs, header)
        for opening, side in zip(["{", "else {"], node.regions, strict=True):
            self.lines.append(opening)
            self._leave(self._enter(side, [], names), side.results, node)
        return results

    def _while(self, node: Node, operands: list[str], names: Names) -> list[str]:
        """It goes on while the first of its state holds."""
        (body,), kinds = node.regions, _held(*node.outputs)
        before, inside = self.name(node.outputs), self.name(node.outputs)
        starts = ", ".join(map("{} = {}".format, before, operands))
        results = self.emit_for(node.outputs, f"scf.while ({starts}) : ({kinds}) -> ({kinds}) {{")
        test = self.extract(before[0], "i1")
        arguments = ", ".join(map("{}: {}".format, inside, map(_held, node.outputs)))
        self.lines.append(f"scf.condition({test}) {', '.join(before)} : {kinds}")
        self.lines.append(f"}} do {{ ^turn({arguments}):")
        self._leave(self._enter(body, inside, names), body.results, node)
        return results

    def _count(self, node: Node, operands: list[str]) -> str:
        """The host knows a constant and the length of a stack without asking the device."""
        if (count := node.inputs[0]) and count.is_number:
            return self.index(count.known.item())
        if len(node.outputs) >= len(node.regions[0].arguments):
            return self.get_size(operands[len(node.outputs)], _held(node.outputs[-1]), 0)
        return self.emit(f"arith.index_cast {self.extract(operands[0], 'i64')} : i64 to index")

    def _for(self, node: Node, operands: list[str], names: Names) -> list[str]:
        """It takes a count, its state, and a stack for each further result of its body."""
        (body,), (turn, *inside) = node.regions, self.name([None, *node.outputs])
        starts = ", ".join(map("{} = {}".format, inside, operands[1:]))
        bounds = f"{turn} = {self.index(0)} to {self._count(node, operands)} step {self.index(1)}"
        header = f"scf.for {bounds} iter_args({starts}) -> ({_held(*node.outputs)}) {{"
        results = self.emit_for(node.outputs, header)
        number = self.emit(f"arith.index_cast {turn} : index to i64")
        counter, states = (
            self.emit(f"tensor.from_elements {number} : tensor<i64>"),
            len(body.arguments) - 1,
        )
        nexts = self._enter(body, [counter, *inside[:states]], names)
        for i in range(states, len(nexts)):
            nexts[i] = self._insert(nexts[i], body.results[i], inside[i], node.outputs[i], turn)
        self._leave(nexts, body.results[:states] + node.outputs[states:], node)
        return results

    def _insert(self, name: str, item: Value, into: str, stack: Value, turn: str) -> str:
        sizes = [
            size if isinstance(size, int) else self.get_size(name, _held(item), axis)
            for axis, size in enumerate(item.dims)
        ]
        window = [turn] + [0] * item.rank, [1, *sizes], [1] * stack.rank
        where = " ".join(f"[{', '.join(map(str, numbers))}]" for numbers in window)
        kinds = f"{_held(item)} into {_held(stack)}"
        return self.emit(f"tensor.insert_slice {name} into {into}{where} : {kinds}")


def _equate_sizes(entry: _Entry, arguments: Sequence[Value], names: dict[Value, str]) -> None:
    firsts: dict[Value, str] = {}
    for argument in arguments:
        for axis, size in enumerate(argument.dims):
            if size in names:
                found = entry.get_size(f"%{argument.name}", _to_type(argument), axis)
                if firsts.setdefault(size, found) != found:
                    same = entry.emit(f"arith.cmpi eq, {found}, {firsts[size]} : index")
                    entry.require(same, f"the axes named '{names[size]}' must have one size")


def _declare(argument: Value) -> str:
    marks = ", fusion.weight" if argument.weight else ""
    attributes = f"fusion.name = {_quote(argument.label)}{marks}"
    return f"%{argument.name}: {_to_type(argument)} {{{attributes}}}"


def write_module(
    graph: Graph,
    arguments: Sequence[Value],
    results: dict[str, Value],
    checks: dict[str, Value],
    size_names: dict[Value, str],
) -> str:
    """Returns a module with the entry `@main`, which asserts `checks`."""
    entry = _Entry(graph)
    _equate_sizes(entry, arguments, size_names)
    names = {x: entry.convert(f"%{x.name}", x, True) for x in arguments}
    found = entry.compute([*results.values(), *checks.values()], names)
    for message, name in zip(checks, found[len(results) :], strict=True):
        entry.require(entry.extract(name, "i1"), message)
    values = [
        entry.convert(name, y, False) for name, y in zip(found, results.values(), strict=False)
    ]
    entry.lines.append(f"return {', '.join(values)} : {', '.join(map(_to_type, results.values()))}")
    inputs = ", ".join(map(_declare, arguments))
    outputs = ", ".join(f"{_to_type(y)} {{fusion.name = {_quote(n)}}}" for n, y in results.items())
    before, after, returned = to_linalg([call.function for call in entry.calls])
    for call, kinds in zip(entry.calls, returned, strict=True):
        entry.lines[call.line] = call.write(kinds)
    return "\n".join(
        [before, f"func.func @main({inputs}) -> ({outputs}) {{", *entry.lines, "}", after]
    )
