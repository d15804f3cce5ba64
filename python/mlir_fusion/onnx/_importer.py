"""Hands straight runs of a lowered graph to torch-mlir."""

import bisect
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch_mlir._mlir_libs
from onnx import TensorProto, helper
from torch_mlir import ir
from torch_mlir.dialects import torch
from torch_mlir.extras import onnx_importer

from .._core import CompileError
from ._graph import INT32, INT64, OPSET, Node, Value, find_needed, to_dtype, to_tensor

#: A process of its own, since the passes abort on some input.
_COMMAND: list[str | Path] = [
    Path(torch_mlir._mlir_libs.__file__).with_name("torch-mlir-opt"),
    "--torch-onnx-to-torch-backend-pipeline",
    "--torch-backend-to-linalg-on-tensors-backend-pipeline",
    "--mlir-disable-threading",
    "--mlir-print-debuginfo",
    "--mlir-print-op-on-diagnostic=false",
]
#: The importer takes unsigned integers for signed ones, so it is given wider signed ones.
_HELD_AS: dict[int, int] = {
    TensorProto.UINT8: INT32,
    TensorProto.UINT16: INT32,
    TensorProto.UINT32: INT64,
    TensorProto.UINT64: INT64,
}
#: These can leave the range of an unsigned type.
_WRAPPING = {"Add", "BitShift", "BitwiseNot", "Cast", "CumSum", "MatMul", "Mul", "Sub"}
#: These are the same on the bits of a `uint64` as on those of an `int64`.
_SIGNLESS = _WRAPPING - {"BitShift", "Cast"} | {
    *("BitwiseAnd", "BitwiseOr", "BitwiseXor", "Concat", "Equal", "Expand", "Gather"),
    *("GatherElements", "Pad", "Reshape", "Slice", "Transpose", "Where"),
}


class Function(NamedTuple):
    name: str
    arguments: list[Value]
    #: In order, and none of them a loop or a branch.
    nodes: list[Node]
    results: list[Value]


def held_as(element: int) -> int:
    return _HELD_AS.get(element, element)


def _describe(value: Value, name: str = "") -> Any:
    dims = [size if isinstance(size, int) else None for size in value.dims]
    return helper.make_tensor_value_info(name or value.name, held_as(value.element), dims)


def _add_node(graph: Any, node: Node) -> None:
    proto, result = node.to_proto(), node.outputs[0]
    if node.op not in _SIGNLESS and any(x and x.element == TensorProto.UINT64 for x in node.inputs):
        raise CompileError(f"cannot import {node.origin}: it is not supported on uint64")
    if node.op == "Cast":
        proto.attribute[0].i = held_as(result.element)
    graph.node.append(proto)
    graph.value_info.extend(map(_describe, node.outputs))
    if node.op in _WRAPPING and result.element in _HELD_AS and result.element != TensorProto.UINT64:
        raw, mask = f"{result.name}_raw", f"{result.name}_mask"
        graph.node[-1].output[0] = raw
        graph.value_info.append(_describe(result, raw))
        ones = np.array(np.iinfo(to_dtype(result.element)).max, to_dtype(held_as(result.element)))
        graph.initializer.append(to_tensor(mask, held_as(result.element), ones))
        graph.node.append(helper.make_node("BitwiseAnd", [raw, mask], [result.name], node.origin))


def _to_model(function: Function) -> Any:
    name, arguments, nodes, results = function
    proto = helper.make_graph([], name, [*map(_describe, arguments)], [*map(_describe, results)])
    needed = find_needed(results, set(arguments))
    for value in needed:
        if value.is_number and not value.node:
            array = value.known.astype(to_dtype(held_as(value.element)))
            proto.initializer.append(to_tensor(value.name, held_as(value.element), array))
    for node in nodes:
        _add_node(proto, node)
    return helper.make_model(proto, opset_imports=[helper.make_opsetid("", OPSET)])


def _run_passes(functions: Sequence[Function]) -> subprocess.CompletedProcess[str]:
    context = ir.Context()
    torch.register_dialect(context)
    module = ir.Module.create(ir.Location.unknown(context)).operation
    for function in functions:
        graph = onnx_importer.ModelInfo(_to_model(function)).main_graph
        onnx_importer.NodeImporter.define_function(graph, module).import_all()
    text = module.get_asm(enable_debug_info=True)
    return subprocess.run(_COMMAND, input=text, text=True, capture_output=True, check=False)


def _blame(functions: Sequence[Function]) -> str:
    """Returns the first node that the passes fail on, since their messages seldom say."""
    places = [(each, end) for each in functions for end in range(len(each.nodes))]

    def fails(place: tuple[Function, int]) -> bool:
        last, nodes = place[0], place[0].nodes[: place[1] + 1]
        start = last._replace(nodes=nodes, results=[y for node in nodes for y in node.outputs])
        return _run_passes([*functions[: functions.index(last)], start]).returncode != 0

    first = bisect.bisect_left(places, True, key=fails)
    return places[first][0].nodes[places[first][1]].origin if first < len(places) else "the model"


class Linalg(NamedTuple):
    #: A module that lacks only an entry, which goes between the two.
    before: str
    after: str
    #: The types that each function returns. They may have sizes that ours leave dynamic.
    results: list[list[str]]


def to_linalg(functions: Sequence[Function]) -> Linalg:
    """Converts `functions` to private ones, on the types that values are held as."""
    if not functions:
        return Linalg("", "", [])
    done = _run_passes(functions)
    if done.returncode:
        reason = done.stderr.strip().partition("\n")[0].rpartition("error: ")[2]
        reason = re.sub(r'^loc\(.*?"\): |: %.*', "", reason)
        culprit = _blame(functions)
        raise CompileError(f"cannot import {culprit}: torch-mlir fails on this form ({reason})")
    before, *texts = re.split(r"^  func\.func @", done.stdout, flags=re.MULTILINE)
    returned = (text.partition("\n")[0].rpartition(" -> ")[2] for text in texts)
    results = [re.findall(r"tensor<.*?>", kinds) for kinds in returned]
    return Linalg(before, "".join(f"\nfunc.func private @{text}" for text in texts), results)
