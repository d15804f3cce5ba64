"""What `torch.compile(backend="fusion")` calls."""

import functools
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from . import _sizes  # noqa: F401
from ._aliasing import Overlaps, is_unsupported_overlap
from ._attention_flex import write_out_flex_attention
from ._attention_sdpa import taking_attention
from ._cache import Compiled, as_cacheable, caching
from ._control_flow import prepare_control_flow
from ._decompositions import get_decompositions, tracing_as_eager
from ._graph import Compiler, FallbackError
from ._opaque import mark_opaque_operands
from ._options import Options, Permissions, parse_options
from ._partition import partition
from ._private import FakeTensor, aot_autograd, autograd_config, disable_current_modes, tree_leaves

_CPU_ADVICE = 'options={"device": "sim"} runs them on the simulator'


@functools.cache
def _warn_of_cpu() -> None:
    warnings.warn(f"mlir_fusion leaves CPU tensors to PyTorch; {_CPU_ADVICE}", stacklevel=1)


def _find_tensors(module: torch.fx.GraphModule, inputs: Sequence[Any]) -> list[Any]:
    values = [node.meta.get("example_value") for node in module.graph.nodes]
    return [x for x in tree_leaves([inputs, values]) if isinstance(x, torch.Tensor)]


def _has_work(module: torch.fx.GraphModule, inputs: Sequence[Any], options: Options) -> bool:
    """Whether any tensor is where our kernels run."""
    if options.device != "cuda":
        return True
    tensors = _find_tensors(module, inputs)
    has_gpu = any(t.is_cuda for t in tensors)
    if any(t.is_cpu and (t.ndim or not has_gpu) for t in tensors):
        if not has_gpu and not options.fallback:
            raise FallbackError(f"CPU tensors would run in PyTorch; {_CPU_ADVICE}")
        _warn_of_cpu()
    return has_gpu


def _compile(module: torch.fx.GraphModule, inputs: Sequence[Any], options: Options) -> Any:
    # A backward graph may be compiled after PyTorch's settings have changed.
    will_run = not any(isinstance(x, FakeTensor) for x in inputs)
    compiler = Compiler(options, Permissions.read(options), will_run)
    decompositions = get_decompositions(
        options.device_type, options.library, options.fallback_random
    )
    write_out_flex_attention(module, options.device_type)
    prepare_control_flow(module, decompositions, seeds_bodies=not options.fallback_random)
    mark_opaque_operands(module)
    overlaps = Overlaps(module, inputs)

    def compile_aten(kind: str, aten_module: torch.fx.GraphModule, _: Any) -> Compiled:
        has_guards = kind != "backward" and overlaps.mend(aten_module)
        with disable_current_modes():
            compilation = compiler.compile(aten_module, kind)
        # A hit in the cache would not install them.
        compilation.is_tied_to_process |= has_guards
        return Compiled(compilation)

    compile_traced = aot_autograd(
        fw_compiler=as_cacheable(functools.partial(compile_aten, "forward")),
        bw_compiler=as_cacheable(functools.partial(compile_aten, "backward")),
        inference_compiler=as_cacheable(functools.partial(compile_aten, "inference")),
        decompositions=decompositions,
        partition_fn=functools.partial(partition, options=options, allowed=compiler.allowed),
        keep_inference_input_mutations=True,
    )
    devices = {
        t.device for t in _find_tensors(module, inputs) if t.device.type == options.device_type
    }
    capabilities = sorted(map(options.get_capability, devices))
    causes = options, compiler.allowed, will_run, capabilities, overlaps.sharing
    with caching(module, causes), taking_attention(options.device_type, options.library):
        return compile_traced(module, inputs)


@tracing_as_eager()
def backend(
    module: torch.fx.GraphModule,
    inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str = "default",
) -> Callable[..., Any]:
    """The `torch.compile` back end. docs/guide/pytorch.md lists its options and modes."""
    parsed = parse_options(options or {}, mode)
    if not _has_work(module, inputs, parsed):
        return module.forward
    # By default the forward pass's autocast also applies to gradients, as it does not in eager.
    autocast = autograd_config.backward_pass_autocast
    with autograd_config.patch(
        backward_pass_autocast="off" if autocast == "same_as_forward" else autocast
    ):
        try:
            return _compile(module, inputs, parsed)
        except AssertionError as error:
            if not is_unsupported_overlap(error):
                raise
            if not parsed.fallback:
                raise FallbackError(f"the graph would run in PyTorch: {error}") from None
            return module.forward
