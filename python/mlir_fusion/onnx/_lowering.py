"""Reduces any ONNX node to the few that the importer is known to get right.

An op has a rule of ours, or else is direct, or else has a definition in ONNX itself.
"""

import contextlib
from collections import ChainMap
from collections.abc import Callable, Iterator, MutableMapping, Sequence
from typing import Any

import onnx
from onnx import TensorProto, helper

from .._core import CompileError
from ._folding import fold
from ._graph import BOOL, OPSET, Graph, Node, Refusal, Value, infer, to_array

#: The importer takes these whatever their attributes and shapes.
_DIRECT = """
    Abs Acos Acosh Add And Asin Asinh Atan Atanh BitwiseAnd BitwiseNot BitwiseOr BitwiseXor Ceil Cos
    Cosh Div Equal Erf Exp Floor Greater IsNaN Less Log LogSoftmax Mul Neg Not Or Reciprocal Relu
    Round Sigmoid Sin Sinh Softmax Sqrt Sub Tan Tanh Where Xor
""".split()  # noqa: SIM905
#: ONNX defines these in terms of others, in a way that we have checked.
_DEFINED = """
    Celu CenterCropPad Elu Gelu HardSigmoid HardSwish LeakyRelu MeanVarianceNormalization Mish
    NegativeLogLikelihoodLoss PRelu RMSNormalization RotaryEmbedding Selu Shrink
    SoftmaxCrossEntropyLoss Softsign ThresholdedRelu BlackmanWindow HammingWindow HannWindow
    AffineGrid
""".split()  # noqa: SIM905
#: Loops that are unrolled must not fill memory.
_MAX_NODES = 200_000

#: Each takes the graph, the operands and the attributes, and returns a result or a list of them.
RULES: dict[str, Callable[..., Any]] = {}
Scope = MutableMapping[str, Value]


def rule(*ops: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        RULES.update(dict.fromkeys(ops, function))
        return function

    return register


def _read(attribute: Any) -> Any:
    value = helper.get_attribute_value(attribute)
    if attribute.type == attribute.STRINGS:
        return [text.decode() for text in value]
    return value.decode() if isinstance(value, bytes) else value


class Lowering(Graph):
    def __init__(self) -> None:
        super().__init__()
        #: The node that a rule is lowering, and the names that its subgraphs see.
        self.current = Node("", [], {}, "")
        self.wanted: list[bool] = []
        self.scope: ChainMap[str, Value] = ChainMap()
        #: What must hold at run time, by the message that says it did not.
        self.checks: dict[str, Value] = {}

    def op(self, op: str, *operands: Any, **attributes: Any) -> Any:
        """Adds an op with one result. A number takes the type of the last tensor beside it."""
        like = [x.element for x in operands if isinstance(x, Value) and x.element != BOOL]
        inputs = [
            x if x is None or isinstance(x, Value)
            else self.constant(x, like[-1]) if isinstance(x, int | float) and like
            else self.constant(x)
            for x in operands
        ]  # fmt: skip
        return self.lower(op, inputs, attributes, [True])[0]

    def direct(self, op: str, *operands: Any, **attributes: Any) -> Value:
        """Adds an op in a form that the importer takes."""
        inputs = [x if isinstance(x, Value) else self.constant(x) for x in operands]
        known = fold(self, Node(op, list(inputs), attributes, self.origin))
        return known or self.add(op, inputs, **attributes)[0]

    def cast(self, x: Value, element: int) -> Any:
        return self.op("Cast", x, to=element)

    def widen(self, x: Value) -> Any:
        """Returns a float in at least 32 bits."""
        return x if x.element == TensorProto.DOUBLE else self.cast(x, TensorProto.FLOAT)

    def reshape(self, x: Value, shape: Sequence[Any]) -> Any:
        return self.op("Reshape", x, list(shape), allowzero=1)

    def along(self, x: Value, axis: int, rank: int) -> Any:
        """Makes a vector broadcast along one axis of a tensor of `rank`."""
        return self.reshape(x, [*x.shape, *[1] * (rank - 1 - axis % rank)])

    def lower(
        self, op: str, inputs: list[Any], attributes: dict[str, Any], wanted: list[bool]
    ) -> list[Any]:
        if len(self.values) > _MAX_NODES:
            raise Refusal(f"the model grows past the limit of {_MAX_NODES} values")
        while inputs and inputs[-1] is None:
            inputs = inputs[:-1]
        if op in _DIRECT:
            return [self.direct(op, *inputs, **attributes)]
        schema = onnx.defs.get_schema(op, OPSET)
        defaults = {
            key: _read(known.default_value)
            for key, known in schema.attributes.items()
            if known.default_value.name
        }
        outer = self.current, self.wanted
        self.current, self.wanted = Node(op, inputs, defaults | attributes, self.origin), wanted
        if op in RULES:
            results = RULES[op](self, *inputs, **self.current.attributes)
        else:
            results = self.expand()
        self.current, self.wanted = outer
        results = list(results) if isinstance(results, list | tuple) else [results]
        if any(wanted[len(results) :]):
            raise Refusal(f"its result {len(results)} is not supported")
        return results

    def expand(self) -> list[Any]:
        """Lowers the current node by ONNX's own definition of it."""
        node, schema = self.current, onnx.defs.get_schema(self.current.op, OPSET)
        proto = node.to_proto()
        proto.output.extend(f"y{i}" if is_wanted else "" for i, is_wanted in enumerate(self.wanted))
        if schema.has_context_dependent_function:
            types = [(x.to_type() if x else onnx.TypeProto()) for x in node.inputs]
            text = schema.get_context_dependent_function_with_opset_version(
                max(v for v in schema.context_dependent_function_opset_versions if v <= OPSET),
                proto.SerializeToString(),
                [kind.SerializeToString() for kind in types],
            )
        else:
            text = schema.get_function_with_opset_version(
                max(v for v in schema.function_opset_versions if v <= OPSET)
            )
        body = onnx.FunctionProto.FromString(text)
        if not body.node:
            raise Refusal("ONNX has no definition of it for these operands")
        scope = dict(zip(body.input, node.inputs, strict=False))
        with self._entering(ChainMap(scope)):
            for inner in body.node:
                self._convert(inner, node.attributes)
        return [scope.get(name) for name in body.output]

    @contextlib.contextmanager
    def _entering(self, scope: Any) -> Iterator[None]:
        outer, self.scope = self.scope, scope
        try:
            yield
        finally:
            self.scope = outer

    def _convert(self, proto: Any, outer: dict[str, Any]) -> None:
        """Lowers a node within the current scope. `outer` has the attributes of its function."""
        attributes = {
            a.name: outer[a.ref_attr_name] if a.ref_attr_name else _read(a)
            for a in proto.attribute
            if not a.ref_attr_name or a.ref_attr_name in outer
        }
        inputs = [self.scope.get(name) for name in proto.input]
        results = self.lower_named(proto.op_type, inputs, attributes, list(proto.output))
        self.scope.update(zip(proto.output, results, strict=False))

    def lower_named(
        self, op: str, inputs: list[Any], attributes: dict[str, Any], names: list[str]
    ) -> list[Any]:
        return self.lower(op, inputs, attributes, [bool(name) for name in names])

    def inline(self, graph: Any, arguments: Sequence[Value]) -> list[Value]:
        """Lowers the nodes of a graph of the model, and returns its results."""
        scope = {tensor.name: self.read_tensor(tensor) for tensor in graph.initializer}
        scope.update(zip((given.name for given in graph.input), arguments, strict=False))
        outer = self.origin
        with self._entering(self.scope.new_child(scope)):
            for proto in graph.node:
                self._convert_given(proto)
            self.origin = outer
            return [self.scope[result.name] for result in graph.output]

    def read_tensor(self, tensor: Any) -> Value:
        if tensor.data_type == TensorProto.STRING:
            raise Refusal("strings are not supported")
        return self.constant(to_array(tensor), tensor.data_type)

    def _convert_given(self, proto: Any) -> None:
        op = proto.op_type if proto.domain in ("", "ai.onnx") else f"{proto.domain}.{proto.op_type}"
        self.origin = f"the {op} '{proto.name or next(iter(proto.output), '')}'"
        try:
            if op not in RULES and op not in _DIRECT + _DEFINED:
                raise Refusal("the op is not supported; export the model without it, or cut it out")
            if not any(attribute.HasField("g") for attribute in proto.attribute):
                infer(proto, [self.scope.get(name) for name in proto.input])
            self._convert(proto, {})
        except Refusal as refusal:
            raise CompileError(f"cannot import {self.origin}: {refusal}") from None
