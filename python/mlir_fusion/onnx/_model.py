"""From an ONNX model to MLIR and weights."""

import copy
import functools
import itertools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnx.inliner
from onnx import TensorProto, helper

from .._core import CompileError
from .._models import Weight
from . import _attention_rule, _image_rules, _quantized_rules, _recurrent_rule  # noqa: F401
from ._declared import lower_as_declared
from ._entry import write_module
from ._graph import OPSET, Value, find_needed, is_supported, to_array, to_dtype
from ._lowering import Lowering

#: A larger table of integers is a weight.
_MAX_TABLE = 4096


class Imported(NamedTuple):
    #: An entry `@main`, whose last arguments are the weights.
    source: str
    weights: dict[str, Weight]


def _is_weight(tensor: Any) -> bool:
    """Scalars and small tables of integers are part of the program's structure."""
    is_table = tensor.data_type in (TensorProto.INT64, TensorProto.BOOL)
    count = np.prod(tensor.dims) if tensor.dims else 0
    return bool(count > (_MAX_TABLE if is_table else 0))


def _load_weight(tensor: Any, folder: str) -> Any:
    """ONNX would keep external data in the tensor that it is given, so it gets a copy."""
    try:
        return to_array(copy.copy(tensor), folder)
    except (ValueError, onnx.checker.ValidationError) as error:
        raise CompileError(f"cannot read the weight '{tensor.name}': {error}") from None


def _all_nodes(graph: Any) -> Iterator[Any]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from _all_nodes(attribute.g)


def _make_skeleton(model: Any) -> Any:
    """Returns a copy with inputs for weights, since ONNX's tools take at most 2 GiB."""
    graph, given = model.graph, {x.name for x in model.graph.input}
    weights = [tensor for tensor in graph.initializer if _is_weight(tensor)]
    inputs = [helper.make_tensor_value_info(t.name, t.data_type, t.dims) for t in weights]
    inputs = [*graph.input, *(x for x in inputs if x.name not in given)]
    constants = itertools.filterfalse(_is_weight, graph.initializer)
    skeleton = helper.make_graph(graph.node, "main", inputs, graph.output, list(constants))
    skeleton.value_info.extend(graph.value_info)
    details = {"opset_imports": model.opset_import, "functions": model.functions}
    return helper.make_model(skeleton, ir_version=max(model.ir_version, 4), **details)


def _upgrade(model: Any) -> Any:
    """Returns the model in our opset. ONNX's converter forgets that some ops changed meaning."""
    if model.functions:
        model = onnx.inliner.inline_local_functions(model)
    version = max(
        (o.version for o in model.opset_import if o.domain in ("", "ai.onnx")), default=OPSET
    )
    if version >= OPSET:
        return model
    ops = {node.op_type for node in _all_nodes(model.graph)}
    for op, since in ("Hardmax", 13), ("PRelu", 7), ("Scan", 9):
        if version < since and op in ops:
            raise CompileError(f"cannot import {op} before opset {since}; export with a later one")
    model = onnx.version_converter.convert_version(model, OPSET)
    for node in _all_nodes(model.graph):
        if node.op_type == "Resize" and version < 11:
            old = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
            node.attribute.extend(itertools.starmap(helper.make_attribute, old.items()))
    return model


def _check_type(name: str, element: int) -> None:
    if not is_supported(element):
        found = TensorProto.DataType.Name(element) if element else "not a tensor"
        raise CompileError(f"cannot import '{name}': its type is {found}, which is not supported")


class _Model(Lowering):
    def __init__(self, graph: Any, sizes: Mapping[str, int]) -> None:
        super().__init__()
        self._sizes: dict[str, Any] = dict(sizes)
        self._declared = {x.name: x.type.tensor_type for x in (*graph.value_info, *graph.output)}
        self.size_names: dict[Value, str] = {}

    def add_input(self, given: Any) -> Value:
        kind = given.type.tensor_type
        _check_type(given.name, kind.elem_type)
        if not kind.HasField("shape"):
            raise CompileError(f"cannot import '{given.name}': the model must declare its rank")
        value = self.declare(kind.elem_type, self._read_dims(kind), label=given.name)
        self.origin = f"the input '{given.name}'"
        for dim, size in zip(kind.shape.dim, value.shape, strict=True):
            if dim.dim_param.strip("?") and dim.dim_param not in self._sizes:
                self._sizes[dim.dim_param], self.size_names[size] = size, dim.dim_param
        return value

    def _read_dims(self, kind: Any) -> list[Any]:
        return [
            dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0
            else self._sizes.get(dim.dim_param)
            for dim in kind.shape.dim
        ]  # fmt: skip

    def lower_named(
        self, op: str, inputs: list[Any], attributes: dict[str, Any], names: list[str]
    ) -> list[Any]:
        # The outermost scope has the weights, and the next the main graph's own names.
        kinds = [self._declared.get(name) if len(self.scope.maps) == 2 else None for name in names]
        shapes = [self._read_dims(k) if k and k.HasField("shape") else [None] for k in kinds]
        declared = [None if None in shape else shape for shape in shapes]
        results = lower_as_declared(self, op, inputs, attributes, declared)
        return results or super().lower_named(op, inputs, attributes, names)


def _freeze(g: _Model, given: Any, values: Any) -> Value:
    declared = g.add_input(given)
    array = np.asarray(values)
    try:
        shaped = array.reshape([size if isinstance(size, int) else -1 for size in declared.dims])
    except ValueError:
        shaped = array
    converted = shaped.astype(to_dtype(declared.element))
    fits = shaped.ndim == declared.rank and all(
        a == b or isinstance(b, Value) for a, b in zip(shaped.shape, declared.dims, strict=True)
    )
    if not fits or not (declared.is_float or (converted == shaped).all()):
        found = helper.printable_type(given.type)
        raise ValueError(f"the values for '{given.name}' do not fit its type, {found}: {array}")
    return g.constant(converted, declared.element)


def _require_known(option: str, names: Any, known: Any) -> None:
    for name in names:
        if name not in known:
            raise ValueError(f"the model has no {option} '{name}', only {sorted(known)}")


def import_model(
    model: Any, folder: str, frozen: Mapping[str, Any], sizes: Mapping[str, int]
) -> Imported:
    """`folder` has the files of the model's external data, which has not been loaded."""
    tensors = {tensor.name: tensor for tensor in model.graph.initializer}
    inputs = [given for given in model.graph.input if given.name not in tensors]
    dims = {dim.dim_param for given in inputs for dim in given.type.tensor_type.shape.dim}
    _require_known("input", frozen, [given.name for given in inputs])
    _require_known("named size", sizes, dims - {""})
    for given in (*model.graph.output, *inputs):
        _check_type(given.name, given.type.tensor_type.elem_type)
    try:
        skeleton = _make_skeleton(model)
        onnx.load_external_data_for_model(skeleton, folder)
        graph = _upgrade(skeleton).graph
    except (
        RuntimeError,
        onnx.checker.ValidationError,
        onnx.version_converter.ConvertError,
    ) as error:
        raise CompileError(f"cannot bring the model to opset {OPSET}: {error}") from None

    g = _Model(graph, sizes)
    for name, tensor in tensors.items():
        _check_type(name, tensor.data_type)
        if _is_weight(tensor):
            load = functools.partial(_load_weight, tensor, folder)
            g.scope[name] = g.declare(tensor.data_type, tensor.dims, label=name, weight=load)
    weights = list(g.scope.values())
    for given in inputs:
        is_frozen = given.name in frozen
        g.scope[given.name] = (
            _freeze(g, given, frozen[given.name]) if is_frozen else g.add_input(given)
        )
    arguments = [g.scope[given.name] for given in inputs if given.name not in frozen]
    results = dict(zip((y.name for y in graph.output), g.inline(graph, []), strict=True))

    # A check is reported through a result, and none is needed if they are all empty.
    if all(0 in result.dims for result in results.values()):
        g.checks.clear()
    needed = find_needed([*results.values(), *g.checks.values()])
    weights = [weight for weight in weights if weight.weight and weight in needed]
    source = write_module(g, arguments + weights, results, g.checks, g.size_names)
    files = {w.label: Weight(to_dtype(w.element).name, w.dims, w.weight) for w in weights}
    return Imported(source, files)
