"""Decides who runs each node of an ATen graph: a kernel of ours, or PyTorch."""

import enum
import operator
import re
from collections import Counter
from typing import Any

import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

from ._complex import as_real
from ._control_flow import CONTROL_FLOW
from ._ir import ELEMENTS, to_size
from ._layout import is_dense
from ._library import is_library, lacks_kernel
from ._private import HigherOrderOperator, OpOverload, has_symbols, tree_leaves
from ._rules import CHEAP, find_rule, names_of
from ._translate import find_refusal, is_size, value_of

aten = torch.ops.aten

_COPIES = "aten._to_copy", "aten.copy", "aten.copy_", "prims.device_put"
#: The keyword that tells the wrapper of a mutating op which tensors to clone first.
CLONED_BASES = "_only_clone_these_bases"
#: The key in a node's `meta` that says who runs it, where either we or a library could.
IS_OURS = "mlir_fusion_is_ours"
_ALLOCATIONS = re.compile(r"(aten|prims)\.empty(_strided|_permuted)?$")


class Role(enum.Enum):
    #: Computed by a kernel.
    KERNEL = enum.auto()
    #: A view or an allocation. A kernel that reads it redoes it, and so does PyTorch.
    FREE = enum.auto()
    #: `copy_` into one of PyTorch's tensors, as a result in place.
    STORE = enum.auto()
    #: The rest are PyTorch's. This one launches nothing: inputs, sizes, CPU scalars, other views.
    HOST = enum.auto()
    LIBRARY = enum.auto()
    FALLBACK = enum.auto()

    @property
    def is_ours(self) -> bool:
        return self in (Role.KERNEL, Role.FREE, Role.STORE)


def tensors_of(*nodes: Node) -> list[Any]:
    values = map(value_of, nodes)
    leaves = (y for x in values for y in (tree_leaves(x) if isinstance(x, tuple | list) else [x]))
    return [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]


def _sizes_from_data(node: Node) -> set[Any]:
    sizes = [value_of(node)] if is_size(node) else []
    tensors = [x for x in tensors_of(node) if has_symbols(x)]
    return set(free_unbacked_symbols([*sizes, *tensors])) if sizes or tensors else set()


def _describe_call(node: Node) -> str | None:
    """Returns all that a rule sees of a call, if that is on static tensors alone."""

    def describe(x: Node) -> object:
        return [(t.shape, t.dtype) for t in tensors_of(x)]

    operands = map(value_of, node.all_input_nodes)
    is_static = all(isinstance(x, torch.Tensor) and not has_symbols(x) for x in operands)
    if not is_static or any(map(has_symbols, tensors_of(node))):
        return None
    return repr([node.target, torch.fx.map_arg((node, node.args, node.kwargs), describe)])


def is_host_scalar(tensor: Any) -> bool:
    return bool(tensor.is_cpu and tensor.ndim == 0)


def name_of(node: Node) -> str:
    """Looks through the wrappers that give an op a generator's state, an order or a clone."""
    is_wrapper = isinstance(node.target, HigherOrderOperator)
    for op in node.args if is_wrapper else [node.target]:
        if isinstance(op, OpOverload):
            return names_of(op)[1]
    return str(getattr(node.target, "__name__", node.target))


def is_view(node: Node) -> bool:
    """Whether the result shares the memory of the first argument."""
    if node.target is operator.getitem:
        return is_view(node.args[0])
    schema = getattr(node.target, "_schema", None)
    is_alias = schema and schema.returns and schema.returns[0].alias_info
    return bool(is_alias or node.target is aten._unsafe_view.default) and bool(node.all_input_nodes)


def is_mutation(node: Node) -> bool:
    return hasattr(node.target, "_schema") and bool(node.target._schema.is_mutable)


def drop_checks(graph: torch.fx.Graph) -> None:
    """Tracing has already made these, and they would keep their operands in memory."""
    for node in list(graph.nodes):
        if name_of(node) == "aten._assert_tensor_metadata":
            graph.erase_node(node)
    graph.eliminate_dead_code()


def fence(tensor: Any, *stores: Any) -> Any:
    """Returns `tensor` once its earlier readers and `stores` have run. It counts as a new one."""
    return tensor


def written_by(node: Node) -> list[Node]:
    if CLONED_BASES in node.kwargs:
        bases = enumerate(node.kwargs["_all_bases"])
        return [base for number, base in bases if number not in node.kwargs[CLONED_BASES]]
    return node.all_input_nodes[:1] if is_mutation(node) or node.target is fence else []


def obstacle(tensor: Any) -> str:
    """Returns why no kernel can take a tensor, wherever it is, or nothing."""
    if tensor.dtype not in ELEMENTS:
        return f"there is no {tensor.dtype}"
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_neg():
        return "a tensor is not plainly strided"
    return "a tensor has more than 12 axes" if tensor.ndim > 12 else ""


class Roles(dict[Node, Role]):
    """The role of each node, for kernels that run on devices of one type."""

    def __init__(self, graph: torch.fx.Graph, device_type: str, uses_library: bool) -> None:
        super().__init__()
        self._uses_library = uses_library
        self._device_type = device_type
        self.reads_storage = any("as_strided" in name_of(node) for node in graph.nodes)
        #: Why each fallback is one.
        self.reasons: dict[Node, str] = {}
        #: The node whose memory each node's result lies in.
        self.base: dict[Node, Node] = {}
        #: The nodes that read each base, in order. A view reads nothing.
        self.readers: dict[Node, list[Node]] = {}
        #: The sizes that depend on data, and that the nodes so far have found.
        self._found_sizes: set[Any] = set()
        #: What the rules have said of each call. A model's layers repeat the same ones.
        self._refusals: dict[str | Node, str] = {}
        for node in graph.nodes:
            self.base[node] = self.base[node.all_input_nodes[0]] if is_view(node) else node
            is_read = node.op != "output" and node.target is not fence
            if is_read and (is_mutation(node) or not is_view(node)):
                for operand in node.all_input_nodes:
                    self.readers.setdefault(self.base[operand], []).append(node)
            self[node] = self._decide(node)
            self._found_sizes |= _sizes_from_data(node)
        self._hidden = {
            self.base[n]
            for n in graph.nodes
            if is_view(n) and not self[n].is_ours and not is_mutation(n)
        }
        self.mutated = {self.base[n] for node in graph.nodes for n in written_by(node)}
        for node in graph.find_nodes(op="call_function", target=aten.copy_.default):
            if self[node] is Role.FALLBACK and self._can_store(node):
                self[node] = Role.STORE
                del self.reasons[node]

    def is_cheap(self, node: Node) -> bool:
        return self[node].is_ours and find_rule(node.target) in CHEAP

    def can_run(self, node: Node) -> bool:
        """Whether a kernel could take the place of a library call."""
        tensors = tensors_of(node, *node.all_input_nodes)
        return not self._find_obstacle(node, tensors_of(node), tensors, False)

    def list_fallbacks(self) -> Counter[str]:
        return Counter(f"{name_of(node)}: {why}" for node, why in self.reasons.items())

    def _decide(self, node: Node) -> Role:
        if node.op != "call_function" or node.target is fence:
            return Role.HOST
        if node.target is operator.getitem:
            return Role.KERNEL if self[node.args[0]] is Role.KERNEL else Role.HOST
        name, results, tensors = (
            name_of(node),
            tensors_of(node),
            tensors_of(node, *node.all_input_nodes),
        )
        is_free = (is_view(node) and not is_mutation(node)) or _ALLOCATIONS.match(name)
        if not tensors or name.startswith(("aten.sym_", "mlir_fusion.draw_keys")):
            return Role.HOST
        if self._device_type != "cpu" and all(map(is_host_scalar, tensors)):
            return Role.HOST
        if self._leaves_to_library(node, name) or node.target in CONTROL_FLOW:
            return Role.LIBRARY
        if name in _COPIES and self._crosses(tensors):
            return Role.LIBRARY
        if not (reason := self._find_obstacle(node, results, tensors, bool(is_free))):
            return Role.FREE if is_free else Role.KERNEL
        if is_free:
            return Role.HOST
        self.reasons[node] = reason
        return Role.FALLBACK

    def _leaves_to_library(self, node: Node, name: str) -> bool:
        if IS_OURS in node.meta:
            return not node.meta[IS_OURS]
        if not is_library(name) or not find_rule(node.target):
            return is_library(name)
        operands = [value_of(x) for x in (*node.args, *node.kwargs.values()) if isinstance(x, Node)]
        return self._uses_library and not lacks_kernel(name, operands, value_of(node))

    def _crosses(self, tensors: list[Any]) -> bool:
        """Whether the result, which comes first, is on another device than an operand."""
        return any(t.device != tensors[0].device and not is_host_scalar(t) for t in tensors)

    def _find_obstacle(
        self, node: Node, results: list[Any], tensors: list[Any], is_free: bool
    ) -> str:
        tensors = list(map(as_real, tensors))
        if not self._is_on_device(tensors[0]) or self._crosses(tensors):
            return "its tensors are not on one GPU"
        if reason := next(filter(None, map(obstacle, tensors)), ""):
            return reason
        if not find_rule(node.target):
            return "there is no rule for it"
        if not _sizes_from_data(node) <= self._found_sizes:
            return "its size depends on data"
        has_gaps = (not is_dense(t) or to_size(t.storage_offset()) != 0 for t in results)
        if self.reads_storage and not is_free and any(has_gaps):
            return "`as_strided` may read between its elements"
        call = _describe_call(node) or node
        if call not in self._refusals:
            self._refusals[call] = find_refusal(node)
        return self._refusals[call]

    def can_write(self, base: Node) -> bool:
        """Whether a kernel can have a result in place on one of PyTorch's tensors."""
        tensor = value_of(base)
        # The runtime would refuse a second argument in the same memory.
        return not (base in self._hidden or obstacle(tensor)) and self._is_on_device(tensor)

    def _is_on_device(self, tensor: Any) -> bool:
        return bool(tensor.device.type == self._device_type)

    def _can_store(self, node: Node) -> bool:
        target, source = node.args[:2]
        return (
            self.base[target] is target
            and not self[target].is_ours
            and self.can_write(target)
            and self.readers[target][-1] is node
            and all(user.op == "output" or user.target is fence for user in node.users)
            and any(not obstacle(tensor) for tensor in tensors_of(source))
        )
