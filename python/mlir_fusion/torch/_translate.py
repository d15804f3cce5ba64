"""Applies the rules to FX nodes, and writes a region of them as one function."""

import operator
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from . import (  # noqa: F401
    _convolution_rules,
    _indexing,
    _matmul_rules,
    _pointwise,
    _pooling,
    _reductions,
    _scans,
    _shapes,
    _sorting,
)
from ._complex import Pair, as_real, find_complex_rule
from ._ir import ELEMENTS, Builder, Size, UnsupportedError, Value, join, quote, shape_of, to_size
from ._layout import hint, is_dense, memory_order
from ._rules import Result, find_rule

aten = torch.ops.aten
_LIBRARIES = tuple(f"{Path(file).parent}/" for file in (torch.__file__, __file__))
SIGNED = {getattr(torch, f"uint{n}"): getattr(torch, f"int{n}") for n in (8, 16, 32, 64)}
_NUMBER_TYPES = {torch.SymFloat: torch.float64, torch.SymBool: torch.bool}


def value_of(node: Node) -> Any:
    """Returns the fake tensors or the symbolic number that tracing found."""
    return node.meta.get("val")


def is_size(node: Node) -> bool:
    return isinstance(value_of(node), torch.SymInt | int | float)


def operands_of(node: Node) -> list[Node]:
    """Leaves out subgraphs, and sizes, which are formulas in the graph's symbols."""
    if is_size(node) and is_query(node):
        return []
    return [n for n in node.all_input_nodes if not is_size(n) and not _find_body(n)]


def _find_body(node: Node) -> GraphModule | None:
    found = node.op == "get_attr" and getattr(node.graph.owning_module, node.target, None)
    return found if isinstance(found, GraphModule) else None


def is_query(node: Node) -> bool:
    return str(node.target).startswith("aten.sym_")


def _has_complex(node: Node) -> bool:
    values = map(value_of, [node, *node.all_input_nodes])
    return any(isinstance(x, torch.Tensor) and x.is_complex() for x in values)


def apply_rule(b: Builder, node: Node, lookup: Callable[[Node], Any]) -> Any:
    if node.target is operator.getitem:
        return lookup(node.args[0])[node.args[1]]
    signs = {to_size(value_of(n)): value_of(n) for n in node.all_input_nodes if is_size(n)}

    def is_negative(size: Size) -> bool:
        if isinstance(size, int) or size.is_negative is not None:
            return bool(size < 0)
        if statically_known_true(signs[size] >= 0):
            return False
        if signs[size].node.hint is None:
            raise UnsupportedError(f"the sign of {size} depends on data")
        return bool(signs[size].node.hint < 0)

    def finish(value: Value | Pair, out: Result) -> Value | Pair:
        return value.to(out.dtype).broadcast(out.shape)

    def convert(n: Node) -> Any:
        return to_size(value_of(n)) if is_size(n) else _find_body(n) or lookup(n)

    b.is_negative = is_negative
    args, kwargs = torch.fx.map_arg((node.args, node.kwargs), convert)
    fake, rule = value_of(node), find_rule(node.target)
    if _has_complex(node) and not (rule := find_complex_rule(node.target)):
        raise UnsupportedError("there is no rule for it on complex tensors")
    if isinstance(fake, tuple | list):
        outs = [None if t is None else Result(shape_of(t), t.dtype) for t in fake]
        assert rule
        if all(out and 0 in out.shape for out in outs):
            return [b.full(out.shape, 0, out.dtype) for out in outs if out]
        values = zip(rule(b, outs, *args, **kwargs), outs, strict=False)
        return [finish(value, out) if out else None for value, out in values]
    out = Result(shape_of(fake), fake.dtype)
    if 0 in out.shape:
        empty = b.full(out.shape, 0, out.dtype.to_real())
        return Pair(empty, empty) if out.dtype.is_complex else empty
    return finish(rule(b, out, *args, **kwargs) if rule else args[1], out)


def _describe(b: Builder, fake: Any, ssa: str) -> Value:
    if isinstance(fake, torch.Tensor):
        return Value(b, ssa, shape_of(fake), fake.dtype)
    if type(fake) not in _NUMBER_TYPES:
        raise UnsupportedError("an operand is neither a tensor nor a number")
    return Value(b, ssa, (), _NUMBER_TYPES[type(fake)], is_scalar=True, is_number=True)


def _regard(x: Value, node: Node) -> Value | Pair:
    """Returns the node's value, given what lies in its memory."""
    if not isinstance(fake := value_of(node), torch.Tensor) or not fake.is_complex():
        return x
    return Pair.split(x).conjugate() if fake.is_conj() else Pair.split(x)


def find_refusal(node: Node) -> str:
    """Returns why the node's rule declines it, or nothing."""
    b = Builder(lambda size: "")
    try:
        apply_rule(b, node, lambda n: _regard(_describe(b, as_real(value_of(n)), ""), n))
    except UnsupportedError as error:
        return str(error)
    return ""


def _find_name(node: Node) -> str:
    calls = node.meta.get("fwd_source_fn_stack") or node.meta.get("source_fn_stack")
    return getattr(calls[-1][1], "__name__", str(calls[-1][1])) if calls else ""


def locate(node: Node) -> str:
    """Names the function that the user called, and the last line that is the user's own."""
    frames = re.findall(r'^ *File "(.+)", line (\d+)', node.meta.get("stack_trace") or "", re.M)
    frames = [frame for frame in frames if not frame[0].startswith(_LIBRARIES)] or frames
    place = f"{quote(frames[-1][0])}:{frames[-1][1]}:1" if frames else "unknown"
    return f" loc({quote(name)}({place}))" if (name := _find_name(node)) else f" loc({place})"


@dataclass
class Argument:
    node: Node
    #: The permutation that the caller applies to a tensor, or None for a scalar.
    order: list[int] | None
    #: The type that the caller views it as, if not its own.
    dtype: Any = None


class Translation:
    """One entry. It takes `arguments`, then `sizes`, and gives a result for each output.

    A complex tensor is passed `as_real`. An output is passed permuted into its `memory_order`, and
    so is an input that is overwritten.
    """

    def __init__(
        self,
        inputs: Collection[Node],
        nodes: Collection[Node],
        outputs: Collection[Node],
        uses_atomics: bool,
        allows_tf32: bool,
        is_batch_invariant: bool = False,
    ) -> None:
        flags = {
            "descriptive_names": True,
            "tf32": allows_tf32,
            "batch_invariant": is_batch_invariant,
        }
        self._attributes = f" attributes {{{join(f'fusion.{f}' for f in flags if flags[f])}}}"
        #: The functions that the user called, as far as tracing knows them.
        self.op_names = list(dict.fromkeys(filter(None, map(_find_name, nodes))))
        self.arguments: list[Argument] = []
        self.sizes: list[Size] = []
        self._b = b = Builder(self._ask_host)
        self._parameters: list[str] = []
        self._dims: list[tuple[Size, str]] = []
        b.uses_atomics = uses_atomics
        targets = [node.args[0] for node in outputs if node.target is aten.copy_.default]
        values: dict[Node, Any] = {node: self._declare(node, node in targets) for node in inputs}
        self._relate_sizes()
        values = {node: _regard(x, node) for node, x in values.items()}
        for node in nodes:
            b.location = locate(node)
            values[node] = apply_rule(b, node, values.__getitem__)
        b.location = ""
        position = {node: number for number, node in enumerate(inputs)}
        self._results = [self._give(values[node], node, position) for node in outputs]
        self.is_static = not self._dims and not self.sizes

    def _declare(self, node: Node, is_written: bool) -> Value:
        b, fake, name = self._b, as_real(value_of(node)), f"%arg{len(self._parameters)}"
        x = _describe(b, fake, name)
        if x.is_scalar or (fake.is_cpu and not x.rank and not is_written):
            x = replace(x, is_scalar=True)
            self.arguments.append(Argument(node, None))
            self._parameters.append(f"{x}: {x.type}")
            return x if x.is_number else x.conform(())
        order = memory_order(fake) if is_written else list(range(x.rank))
        x = replace(x, shape=tuple(x.shape[axis] for axis in order))
        # A cast between an argument and its update would keep that from being in place.
        signed = SIGNED.get(x.dtype) if is_written else None
        self.arguments.append(Argument(node, order, signed))
        declared = x.type if is_written else signature_type(x)
        strides = tuple(map(to_size, fake.stride()))
        layout = ""
        is_static = all(isinstance(n, int) for n in strides + x.shape)
        # The tensor may come with other strides, and only a dense layout can hold a copy of any.
        if is_static and not is_written and is_dense(fake) and not fake.is_contiguous():
            layout = f" {{fusion.strides = array<i64: {join(strides)}>}}"
        self._parameters.append(f"{x}: {declared}{layout}")
        for axis, size in enumerate(x.shape):
            if not isinstance(size, int):
                self._dims.append(
                    (size, b.statement(f"tensor.dim {x}, {b.index(axis)} : {declared}"))
                )
        if declared != x.type:
            x = b.emit(f"tensor.bitcast {x} : {declared} to", x)
        return x.permute([order.index(axis) for axis in range(x.rank)])

    def _relate_sizes(self) -> None:
        """Takes symbols from the tensors, and tells the compiler what the other sizes equal."""
        b = self._b
        for size, ssa in sorted(self._dims, key=lambda dim: not dim[0].is_Symbol):
            if size in b.known_sizes or all(s in b.known_sizes for s in size.free_symbols):
                holds = b.statement(f"arith.cmpi eq, {ssa}, {b.index(size)} : index")
                b.lines.append(f'cf.assert {holds}, "sizes that agreed in tracing"')
            else:
                b.known_sizes[size] = ssa

    def _ask_host(self, size: Size) -> str:
        name = f"%arg{len(self._parameters)}"
        self.sizes.append(size)
        self._parameters.append(f"{name}: index")
        return name

    def _give(self, x: Value | Pair, node: Node, position: dict[Node, int]) -> tuple[str, str, str]:
        is_store = node.target is aten.copy_.default
        x = x.interleave() if isinstance(x, Pair) else x
        x = x.permute(memory_order(as_real(value_of(node.args[0] if is_store else node))))
        ssa, declared = x.ssa, x.type if is_store else signature_type(x)
        if declared != x.type:
            ssa = self._b.statement(f"tensor.bitcast {x} : {x.type} to {declared}")
        return ssa, declared, f" {{fusion.in_place = {position[node.args[0]]}}}" if is_store else ""

    def expect_layouts(self) -> list[tuple[list[int], list[int], int]] | None:
        """Returns each argument's sizes, strides and offset in bytes in tracing, if it had them."""
        layouts = []
        for argument in self.arguments:
            x, axes = as_real(value_of(argument.node)), argument.order or []
            sizes, strides = (
                ([hint(get(a), -1) for a in axes] for get in (x.size, x.stride))
                if axes
                else ([], [])
            )
            if -1 in sizes + strides:
                return None
            is_tensor = argument.order is not None
            layouts.append(
                (sizes, strides, hint(x.storage_offset(), 0) * x.element_size() if is_tensor else 0)
            )
        return layouts + [([], [], 0)] * len(self.sizes)

    def text(self, name: str) -> str:
        results = join(type + attributes for _, type, attributes in self._results)
        end = f"return {join(r[0] for r in self._results)} : {join(r[1] for r in self._results)}"
        header = f"func.func @{name}({join(self._parameters)}) -> ({results}){self._attributes} {{"
        return "\n  ".join([header, *self._b.lines, end]) + "\n}\n"


def signature_type(x: Value) -> str:
    return x.type_with("u" * (x.dtype in SIGNED) + ELEMENTS[x.dtype])
