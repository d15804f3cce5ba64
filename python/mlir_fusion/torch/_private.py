"""All that the back end imports from PyTorch's private modules, which change between releases."""

from typing import Any

import torch
import torch._refs.linalg
import torch._refs.nn.functional
import torch._refs.special
from torch import _check as check
from torch import _check_value as check_value
from torch._C import _are_functorch_transforms_active as is_transforming
from torch._C import _DisableAutocast as DisableAutocast
from torch._C import _jit_get_all_schemas as get_all_schemas
from torch._C._profiler import _RecordFunctionFast as RecordFunction
from torch._decomp import core_aten_decompositions, decomposition_table, get_decompositions
from torch._decomp.decompositions import upsample_compute_output_size
from torch._dispatch.python import no_python_dispatcher
from torch._dynamo._trace_wrapped_higher_order_op import mod_index
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.guards import install_guard
from torch._dynamo.utils import preserve_rng_state
from torch._functorch import config as autograd_config
from torch._functorch import partitioners
from torch._functorch._aot_autograd.autograd_cache import AOTAutogradCache, BypassAOTAutogradCache
from torch._functorch._aot_autograd.descriptors import SyntheticBaseAOTInput, ViewBaseAOTInput
from torch._functorch._aot_autograd.schemas import OutputType, SerializableAOTDispatchCompiler
from torch._functorch.aot_autograd import aot_export_module
from torch._guards import TracingContext, detect_fake_mode
from torch._higher_order_ops.auto_functionalize import auto_functionalized_v2
from torch._higher_order_ops.flex_attention import _permute_strides, flex_attention
from torch._higher_order_ops.foreach_map import _foreach_map as foreach_map
from torch._higher_order_ops.map import map_impl
from torch._higher_order_ops.triton_kernel_wrap import (
    triton_kernel_wrapper_functional,
    triton_kernel_wrapper_mutation,
)
from torch._higher_order_ops.while_loop import while_loop_stack_output_op
from torch._inductor import config as inductor_config
from torch._inductor import cudagraph_trees
from torch._inductor.cudagraph_utils import get_placeholder_info
from torch._inductor.output_code import OutputCode
from torch._inductor.utils import get_first_incompatible_cudagraph_node
from torch._logging import getArtifactLogger, trace_structured
from torch._ops import HigherOrderOperator, OpOverload
from torch._prims_common import clone_preserve_strides, suggest_memory_format
from torch._subclasses.fake_tensor import (
    DataDependentOutputException,
    FakeTensor,
    FakeTensorMode,
)
from torch.utils._python_dispatch import TorchDispatchMode, is_traceable_wrapper_subclass
from torch.utils._python_dispatch import _disable_current_modes as disable_current_modes
from torch.utils._pytree import tree_flatten_with_path, tree_leaves
from torch.utils._sympy.functions import FloorDiv, Max, Min, Mod
from torch.utils._sympy.printers import PythonPrinter
from torch.utils._sympy.reference import TensorReferenceAnalysis

#: What `TORCH_LOGS=output_code` and `TORCH_LOGS=perf_hints` turn on.
output_code_log = getArtifactLogger("torch._inductor.codecache", "output_code")
perf_hints_log = getArtifactLogger("torch._inductor.cudagraph_utils", "perf_hints")


def call_composite(op: OpOverload, *args: Any) -> Any:
    """Calls the C++ that writes an op in terms of others, past any Python that replaces it."""
    return op._op_dk(torch.DispatchKey.CompositeImplicitAutograd, *args)


def has_symbols(tensor: torch.Tensor) -> bool:
    return bool(tensor._has_symbolic_sizes_strides)


def is_profiling() -> bool:
    return bool(torch.autograd.profiler._is_profiler_enabled)
