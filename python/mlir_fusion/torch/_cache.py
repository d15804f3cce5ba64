"""Keeps compiled graphs in AOTAutograd's cache, and so in `torch.compiler`'s cache artifacts.

An entry holds the graph's Python, its regions' text, and the program files for the sizes at which
it was traced. A hit runs neither AOTAutograd nor the compiler.
"""

import contextlib
import hashlib
import inspect
import pickle
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from ._code import identify_package
from ._graph import Compilation
from ._private import (
    AOTAutogradCache,
    BypassAOTAutogradCache,
    DisableAutocast,
    OutputCode,
    SerializableAOTDispatchCompiler,
    autograd_config,
    inductor_config,
)
from ._report import announce


class Compiled(OutputCode):  # type: ignore[misc]
    """What AOTAutograd calls, on a list of arguments that the call empties."""

    def __init__(self, compilation: Compilation) -> None:
        self.compilation = compilation
        # AOTAutograd's wrappers copy these two, and it caches nothing that lacks the second.
        self._boxed_call, self._fx_graph_cache_key = True, "mlir_fusion"
        self._run: Callable[[list[Any]], Any] | None = None
        self._pickled: bytes | None = None
        self._start()

    def __getstate__(self) -> dict[str, Any]:
        """PyTorch checks no entry, and a changed byte in ours could be another program."""
        if self._pickled is None:
            return self.__dict__
        return self.__dict__ | {"compilation": hashlib.sha256(self._pickled).digest()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """PyTorch takes an error here for a miss."""
        self.__dict__.update(state)
        if self._pickled is not None:
            if hashlib.sha256(self._pickled).digest() != state["compilation"]:
                raise pickle.UnpicklingError("a graph in the cache is damaged")
            self.compilation, self._pickled = pickle.loads(self._pickled), None

    def _start(self) -> Callable[[list[Any]], Any]:
        announce(self.compilation.graphs)
        self._run = run = self.compilation.link()
        return run

    def __call__(self, inputs: list[Any]) -> Any:
        run = self._run or self._start()
        if self.compilation.graphs[0].kind != "backward":
            return run(inputs)
        # Types are fixed by now, but `backward()` may be called under any autocast.
        with DisableAutocast():
            return run(inputs)

    def prepare_for_serialization(self) -> None:
        self._run = None
        if self.compilation.is_tied_to_process:
            raise BypassAOTAutogradCache("the graph depends on the state of this process")
        try:
            self._pickled = pickle.dumps(self.compilation)
        except (pickle.PicklingError, AttributeError, TypeError, RuntimeError) as error:
            raise BypassAOTAutogradCache(str(error)) from error

    def post_compile(self, *context: Any) -> None:
        """Follows a hit. A backward graph waits for its first call, as it does on a miss."""
        if self.compilation.graphs[0].kind != "backward":
            self._start()


def as_cacheable(compiler: Callable[..., Compiled]) -> Any:
    return SerializableAOTDispatchCompiler(Compiled, compiler)


def _make_entry(*args: Any, make: Any = AOTAutogradCache.make_entry, **named: Any) -> Any:
    """An entry for Inductor names its graphs in another cache, and one of ours must hold them.

    No block of ours is open by then, if the backward graph is compiled at its first call.
    """
    forward = args[0] if args else named["compiled_fw_func"]
    if not isinstance(inspect.unwrap(forward), Compiled):
        return make(*args, **named)
    with autograd_config.patch(bundled_autograd_cache=True):
        return make(*args, **named)


AOTAutogradCache.make_entry = staticmethod(_make_entry)


def _read_settings() -> list[Any]:
    """These decide what tracing finds, and are not all in PyTorch's key."""
    cuda = torch.backends.cuda
    return [
        torch.get_default_dtype(),
        [(torch.is_autocast_enabled(d), torch.get_autocast_dtype(d)) for d in ("cpu", "cuda")],
        [getattr(cuda, f"{n}_sdp_enabled")() for n in ("flash", "mem_efficient", "cudnn", "math")],
        torch.backends.cudnn.enabled,
        torch.backends.mkldnn.enabled,
    ]


def _describe(node: torch.fx.Node) -> object:
    """Messages give source lines, and a replay trusts the inputs that are marked not to move."""
    return node.stack_trace, node.meta.get("tensor_dict", {}).get("_dynamo_static_input_type")


def _is_our_function(target: Any) -> bool:
    """These stand in for some of PyTorch's ops. A closure's name does not say what it does."""
    is_plain = inspect.isfunction(target) and not target.__closure__
    return is_plain and target.__module__.startswith(f"{__package__}.")


@contextlib.contextmanager
def caching(traced: torch.fx.GraphModule, causes: Sequence[object]) -> Iterator[None]:
    """Adds to PyTorch's key what else decides our code, and keeps it apart from Inductor's."""
    modules = (module for module in traced.modules() if isinstance(module, torch.fx.GraphModule))
    nodes = [node for module in modules for node in module.graph.nodes]
    config = torch.compiler.config
    known = config.cache_key_tag, identify_package(), _read_settings(), [*map(_describe, nodes)]
    tag = hashlib.sha256(repr([known, causes]).encode(errors="replace")).hexdigest()
    ours = {
        f"{n.target.__module__}.{n.target.__name__}": ""
        for n in nodes
        if _is_our_function(n.target)
    }
    safe = inductor_config.unsafe_marked_cacheable_functions | ours
    with (
        config.patch(cache_key_tag=f"mlir_fusion-{tag}"),
        inductor_config.patch(unsafe_marked_cacheable_functions=safe),
    ):
        yield
