"""An ONNX graph that is built a node at a time, with shapes and constants known as it grows.

A size is an int, or a scalar `Value` that is computed from the sizes of inputs. A small tensor of
sizes, such as the result of `Shape`, knows its elements.
"""

from __future__ import annotations

import contextlib
import math
from collections import ChainMap
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import ml_dtypes
import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

#: Every model is brought to this version, so that each op has one form.
OPSET = 23
BOOL, INT32, INT64 = TensorProto.BOOL, TensorProto.INT32, TensorProto.INT64
FLOAT, DOUBLE = TensorProto.FLOAT, TensorProto.DOUBLE
#: A larger tensor is never a shape, so it is left for the device to compute.
MAX_KNOWN = 64
#: MLIR's name for each element type that we have.
TYPES = {
    "BOOL": "i1",
    **{f"INT{bits}": f"i{bits}" for bits in (8, 16, 32, 64)},
    **{f"UINT{bits}": f"ui{bits}" for bits in (8, 16, 32, 64)},
    "FLOAT16": "f16",
    "BFLOAT16": "bf16",
    "FLOAT": "f32",
    "DOUBLE": "f64",
    "FLOAT8E4M3FN": "f8E4M3FN",
    "FLOAT8E5M2": "f8E5M2",
}


class Refusal(Exception):
    """Why the current node cannot be imported."""


@dataclass
class Region:
    """The body of a loop, or a side of a branch."""

    #: The values that were made within it.
    values: set[Value] = field(default_factory=set)
    arguments: list[Value] = field(default_factory=list)
    results: list[Value] = field(default_factory=list)


@dataclass(eq=False)
class Node:
    op: str
    inputs: list[Value | None]
    attributes: dict[str, Any]
    #: The node of the user's model that this one came from.
    origin: str
    outputs: list[Value] = field(default_factory=list)
    #: A node that has any runs in the plan. Its last inputs are what they use from outside.
    regions: list[Region] = field(default_factory=list)
    #: Whether it needs only sizes and constants, and so is computed again wherever it is used.
    is_repeated: bool = False

    def to_proto(self) -> Any:
        inputs = [x.name if x else "" for x in self.inputs]
        proto = helper.make_node(self.op, inputs, [y.name for y in self.outputs], self.origin)
        schema = onnx.defs.get_schema(self.op, OPSET)
        for key, value in self.attributes.items():
            kind = schema.attributes[key].type.value if key in schema.attributes else None
            proto.attribute.append(helper.make_attribute(key, value, attr_type=kind))
        return proto


@dataclass(eq=False)
class Value:
    graph: Graph
    name: str
    #: A `TensorProto.DataType`.
    element: int
    #: None stands for a size that has no value yet.
    dims: list[Any]
    node: Node | None = None
    #: The elements, as numbers or, with the type `object`, as sizes.
    known: Any = None
    #: The model's name for it, if it is an input or a weight.
    label: str = ""
    #: Loads a weight's elements. They are not `known`, as they can be replaced.
    weight: Any = None

    @property
    def rank(self) -> int:
        return len(self.dims)

    @property
    def shape(self) -> list[Any]:
        for axis, size in enumerate(self.dims):
            if size is None:
                sizes = self.graph.add("Shape", [self])[0]
                self.dims[axis] = self.graph.add_size("Gather", sizes, axis)
        return list(self.dims)

    @property
    def is_float(self) -> bool:
        name: str = TensorProto.DataType.Name(self.element)
        return "FLOAT" in name or name == "DOUBLE"

    @property
    def is_number(self) -> bool:
        return self.known is not None and self.known.dtype != object

    @property
    def is_repeated(self) -> bool:
        return self.node.is_repeated if self.node else self.is_number

    def to_type(self) -> Any:
        dims = [size.name if isinstance(size, Value) else size for size in self.dims]
        return helper.make_tensor_type_proto(self.element, dims)

    def _apply(self, op: str, *operands: Any) -> Any:
        return self.graph.op(op, *operands)

    def __add__(self, other: Any) -> Any:
        return self if _is(other, 0) else self._apply("Add", self, other)

    def __sub__(self, other: Any) -> Any:
        return self if _is(other, 0) else self._apply("Sub", self, other)

    def __rsub__(self, other: Any) -> Any:
        return self._apply("Sub", other, self)

    def __mul__(self, other: Any) -> Any:
        return self if _is(other, 1) else self._apply("Mul", self, other)

    def __truediv__(self, other: Any) -> Any:
        return self if _is(other, 1) else self._apply("Div", self, other)

    def __lt__(self, other: Any) -> Any:
        return self._apply("Less", self, other)

    def __gt__(self, other: Any) -> Any:
        return self._apply("Greater", self, other)

    # Sizes are not negative, so `Div` rounds them down.
    __radd__, __rmul__, __floordiv__ = __add__, __mul__, __truediv__


def _is(operand: Any, number: int) -> bool:
    return isinstance(operand, int | float) and operand == number


def is_supported(element: int) -> bool:
    return TensorProto.DataType.Name(element) in TYPES


def to_dtype(element: int) -> Any:
    narrow = {
        TensorProto.BFLOAT16: ml_dtypes.bfloat16,
        TensorProto.FLOAT8E4M3FN: ml_dtypes.float8_e4m3fn,
        TensorProto.FLOAT8E5M2: ml_dtypes.float8_e5m2,
    }
    return np.dtype(narrow.get(element) or helper.tensor_dtype_to_np_dtype(element))


def to_array(tensor: Any, folder: str = "") -> Any:
    """Some versions of onnx give the types that NumPy lacks as integers."""
    array = numpy_helper.to_array(tensor, folder)
    return array.view(to_dtype(tensor.data_type)) if array.dtype.names else array


def to_tensor(name: str, element: int, array: Any) -> Any:
    return TensorProto(name=name, data_type=element, dims=array.shape, raw_data=array.tobytes())


def quotient(numerator: Iterable[Any], denominator: Iterable[Any]) -> Any:
    """Divides one product of sizes by another, cancelling what they share."""
    over, under = list(numerator), []
    for size in denominator:
        if size in over:
            over.remove(size)
        else:
            under.append(size)
    numbers = [math.prod(s for s in sizes if isinstance(s, int)) for sizes in (over, under)]
    common = math.gcd(*numbers) or 1
    top: Any
    top, bottom = (
        math.prod((s for s in sizes if isinstance(s, Value)), start=number // common)
        for sizes, number in zip((over, under), numbers, strict=True)
    )
    if bottom == 0:
        raise Refusal("a size is divided by 0")
    return top // bottom


class Graph:
    """Holds nodes that the importer takes as they are. `Lowering` adds any other."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.values: dict[str, Value] = {}
        self.origin = ""
        self._shared: ChainMap[Any, Any] = ChainMap()

    def op(self, op: str, *operands: Any, **attributes: Any) -> Any:
        raise NotImplementedError

    def declare(self, element: int, dims: Sequence[Any], **details: Any) -> Value:
        value = Value(self, f"v{len(self.values)}", element, list(dims), **details)
        self.values[value.name] = value
        return value

    def constant(self, elements: Any, element: int = INT64) -> Value:
        """Returns a tensor of numbers, or of sizes."""
        if not isinstance(elements, np.ndarray) or elements.dtype == object:
            elements = np.array(elements, object)
            if any(isinstance(size, Value) for size in elements.flat):
                return self._pack(elements, element)
        array = elements.astype(to_dtype(element), copy=False)
        key = element, array.shape, array.tobytes() if array.size <= MAX_KNOWN else object()
        if key not in self._shared:
            self._shared[key] = self.declare(element, array.shape, known=array)
        value: Value = self._shared[key]
        return value

    def _pack(self, sizes: Any, element: int) -> Value:
        first = self.constant([0])
        pieces = [
            self.add("Unsqueeze", [s, first])[0] if isinstance(s, Value) else self.constant([s])
            for s in sizes.flat
        ]
        value: Value = sizes.item() if sizes.ndim == 0 else self.add("Concat", pieces, axis=0)[0]
        if sizes.ndim > 1:
            value = self.add("Reshape", [value, self.constant(sizes.shape)])[0]
        if element != INT64:
            value = self.add("Cast", [value], to=element)[0]
        value.known = sizes
        return value

    def add_size(self, op: str, *operands: Any) -> Value:
        inputs = [x if isinstance(x, Value) else self.constant(x) for x in operands]
        size = self.add(op, inputs)[0]
        size.known = np.array(size, object)
        return size

    def add(
        self, op: str, inputs: Sequence[Value | None], count: int = 1, **attributes: Any
    ) -> list[Value]:
        """Appends a node, unless there is one just like it."""
        key = op, *inputs, count, repr(attributes)
        if key not in self._shared:
            node = Node(op, list(inputs), attributes, self.origin)
            node.outputs = [self.declare(0, [], node=node) for _ in range(count)]
            node.is_repeated = op == "Shape" or all(x.is_repeated for x in inputs if x)
            self._infer(node)
            self.nodes.append(node)
            self._shared[key] = node.outputs
        outputs: list[Value] = self._shared[key]
        return outputs

    @contextlib.contextmanager
    def open_region(self) -> Iterator[Region]:
        """What is added within may never run, so no later node shares it."""
        region, first, outer = Region(), len(self.values), self._shared
        self._shared = outer.new_child()
        try:
            yield region
        finally:
            self._shared = outer
        region.values.update(self.values[f"v{n}"] for n in range(first, len(self.values)))

    def add_control(
        self, op: str, operands: Sequence[Value], regions: list[Region], like: Sequence[Value]
    ) -> list[Value]:
        """Appends a loop or a branch, whose results have the types of `like`."""
        inside = {value for region in regions for value in region.values}
        outside = {x for x in self.values.values() if not (x in inside or x.is_repeated)}
        needed = find_needed((y for region in regions for y in region.results), outside)
        inputs: list[Value | None] = [*operands, *(x for x in needed if x in outside)]
        node = Node(op, inputs, {}, self.origin, regions=regions)
        node.outputs = [self.declare(y.element, y.shape, node=node) for y in like]
        self.nodes.append(node)
        return node.outputs

    def _infer(self, node: Node) -> None:
        types = infer(node.to_proto(), node.inputs)
        for output in node.outputs:
            found = types[output.name].tensor_type
            if not found.HasField("shape"):
                raise Refusal(f"the rank of a result of {node.op} is not known")
            output.element = found.elem_type
            output.dims = [
                dim.dim_value if dim.HasField("dim_value") else self.values.get(dim.dim_param)
                for dim in found.shape.dim
            ]


def infer(proto: Any, inputs: Sequence[Value | None]) -> Any:
    """Checks a node against its schema, and returns the types of its results by name."""
    named = {name: x for name, x in zip(proto.input, inputs, strict=True) if x}
    data = {
        name: to_tensor(name, x.element, x.known)
        for name, x in named.items()
        if x.is_number and x.known.size <= MAX_KNOWN
    }
    types = {name: x.to_type() for name, x in named.items()}
    schema = onnx.defs.get_schema(proto.op_type, OPSET)
    try:
        return onnx.shape_inference.infer_node_outputs(
            schema, proto, types, data, opset_imports=[helper.make_opsetid("", OPSET)]
        )
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
        raise Refusal(f"it is not valid in opset {OPSET}: {error}") from None


def find_needed(results: Iterable[Value], given: Container[Value] = ()) -> dict[Value, None]:
    """Returns `results`, and the values that they are computed from, back to those `given`."""
    needed = dict.fromkeys(results)
    pending = list(needed)
    while pending:
        result = pending.pop()
        for value in result.node.inputs if result.node and result not in given else ():
            if value and value not in needed:
                needed[value] = None
                pending.append(value)
    return needed
