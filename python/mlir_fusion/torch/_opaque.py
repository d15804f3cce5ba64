"""Finds the nodes of a joint graph whose gradient is autograd's own formula for them.

Dynamo names a custom `Function` or a hook, but none inside a call that it did not enter, such as a
library's op.
"""

import re
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

from ._private import HigherOrderOperator

#: The modules whose functions are made of ATen's ops alone.
_PLAIN = re.compile(
    r"torch(\.(_C\b.*|_tensor|functional|nn\.(functional|modules\..*)|_ops\.(aten|prims)))?"
    r"|_operator|builtins|mlir_fusion\..*"
)
#: These leave the gradients of their bodies to autograd.
_WRAPPERS = "tag_activation_checkpoint", "wrap_with_autocast", "invoke_subgraph"


def _is_plain(function: Any) -> bool:
    if isinstance(function, HigherOrderOperator):
        return function.name() in _WRAPPERS
    if isinstance(function, str):
        return hasattr(torch.Tensor, function)
    return bool(_PLAIN.fullmatch(str(getattr(function, "__module__", ""))))


def mark_opaque_operands(traced: GraphModule) -> None:
    """Takes Dynamo's graph. A call can put a hook on its operand, and leave no node of its own."""
    for module in (m for m in traced.modules() if isinstance(m, GraphModule)):
        for node in module.graph.nodes:
            if node.op == "call_function" and not _is_plain(node.target):
                for x in node.all_input_nodes:
                    if calls := x.meta.get("source_fn_stack"):
                        x.meta["source_fn_stack"] = [("opaque", "opaque"), *calls]


def name_origin(node: Node) -> str:
    """Names the op that was decomposed into it. FX stores a copy, which equals no other."""
    return str(node.meta.get("original_aten"))


def find_differentiated(joint: Graph) -> set[Node]:
    """An op under `no_grad` has the sequence number of some earlier op."""
    origins: dict[Any, Any] = {}
    found = set()
    for node in joint.nodes:
        calls = node.meta.get("source_fn_stack", [])
        origin = calls, name_origin(node)
        is_own = origins.setdefault(node.meta.get("seq_nr"), origin) == origin
        is_plain = calls and all(_is_plain(function) for _, function in calls)
        if is_own and is_plain and node.target is not torch.ops.aten.detach.default:
            found.add(node)
    return found
