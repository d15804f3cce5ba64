"""Runs the samples of one OpInfo entry through the back end, and judges them against eager."""

import copy
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch._dynamo.backends.debugging import aot_eager
from torch.testing._internal.common_utils import set_rng_seed
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

import mlir_fusion.torch

from .edges import EDGES, Leaves, is_defined

#: From best to worst. An entry has the worst verdict of its samples.
VERDICTS = "kernels", "library", "fallback", "untraceable", "wrong", "crash"
DTYPES = torch.float32, torch.bfloat16, torch.int64, torch.bool
#: Relative and absolute. Other types have `assert_close`'s defaults, and integers must be equal.
TOLERANCES = {torch.float32: {"rtol": 1.3e-5, "atol": 1.5e-5}}
#: These may give the position of any of several equal elements, so the element there is compared.
#: Each has the number of its arguments that come between the input and the axis.
_AXES_OF_TIES = {
    "topk": 1,
    "kthvalue": 1,
    **dict.fromkeys(["sort", "argsort", "mode", "median", "nanmedian"], 0),
}

Function = Callable[..., list[Any]]


class _NoticeRandomness(TorchDispatchMode):  # type: ignore[misc]
    is_random = False

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # Attention has the tag whether or not it drops anything.
        self.is_random |= torch.Tag.nondeterministic_seeded in op.tags and "attention" not in str(
            op
        )
        return op(*args, **(kwargs or {}))


def _flatten(sample: Any) -> tuple[Leaves, Any]:
    tree = sample.input, sample.args, sample.kwargs
    leaves, layout = pytree.tree_flatten(tree, lambda x: isinstance(x, torch.Size))
    return leaves, layout


def _call(entry: Any, layout: Any, leaves: Leaves) -> list[Any]:
    first, args, kwargs = pytree.tree_unflatten(leaves, layout)
    results = pytree.tree_leaves(entry.op(first, *args, **kwargs))
    has_positions = len(results) == 2 or entry.name == "argsort"
    is_open = entry.name in _AXES_OF_TIES and has_positions and not kwargs.get("stable")
    if is_open and first.ndim and first.numel():
        dim = kwargs.get("dim", (*args[_AXES_OF_TIES[entry.name] :], -1)[0])
        at = results[-1] if results[-1].ndim == first.ndim else results[-1].unsqueeze(dim)
        results[-1] = first.gather(dim, at)
    return [x for x in results if isinstance(x, torch.Tensor)]


def _as_function(entry: Any, leaves: Leaves, layout: Any) -> tuple[Function, list[Any]]:
    """Returns a function from the sample's tensors to the op's, and those tensors."""

    def function(*tensors: Any, convert: Callable[[Any], Any] = lambda x: x) -> list[Any]:
        given = iter(tensors)
        filled = [next(given) if isinstance(x, torch.Tensor) else convert(x) for x in leaves]
        return _call(entry, layout, filled)

    return function, [x for x in leaves if isinstance(x, torch.Tensor)]


def _copies(tensors: Sequence[Any]) -> list[Any]:
    """Keeps strides and storage, but makes no two alias."""
    return [t.clone() if t.is_conj() or t.is_neg() else copy.deepcopy(t.detach()) for t in tensors]


@dataclass
class _Case:
    """A call of an op, as a function from tensors to tensors."""

    function: Function
    tensors: list[Any]
    #: "static", "dynamic", or "gradients", which adds those of the results' weighted sum.
    mode: str

    def _compile(self, inputs: Sequence[Any], backend: Any) -> Any:
        """Hands the whole call to a back end, with no graph break to hide behind."""
        if self.mode == "dynamic":
            torch.compiler.reset()
            whole = torch.compiler.allow_in_graph(self.function)
            return torch.compile(
                lambda *x: whole(*x), backend=backend, dynamic=True, fullgraph=True
            )
        graph = torch.fx.Graph()
        operands = tuple(graph.placeholder(f"x{number}") for number in range(len(inputs)))
        graph.output(graph.call_function(self.function, operands))
        return backend(torch.fx.GraphModule({}, graph), inputs)

    def run(self, backend: Any = None, convert: Callable[[Any], Any] = lambda x: x) -> list[Any]:
        """Returns the results, and then the inputs as the call left them."""
        inputs = [convert(x) for x in _copies(self.tensors)]
        leaves = [x for x in inputs if self.mode == "gradients" and x.is_floating_point()]
        for leaf in leaves:
            leaf.requires_grad_()
        results = (self._compile(inputs, backend) if backend else self.function)(*inputs)
        if self.mode == "gradients":
            terms = [y.flatten() * (torch.arange(y.numel()) % 3 + 1) for y in results]
            loss = sum(term.sum() for term in terms if term.requires_grad)
            gradients = torch.autograd.grad(loss, leaves, materialize_grads=True)
            results = [*results, *(gradient.contiguous() for gradient in gradients)]
        return [*results, *inputs]

    def run_in_f64(self) -> list[Any]:
        return replace(self, function=partial(self.function, convert=_widen)).run(convert=_widen)


def _widen(x: Any) -> Any:
    """Makes a float tensor, or a float type, f64."""
    if isinstance(x, torch.dtype) and x.is_floating_point:
        return torch.float64
    return x.double() if isinstance(x, torch.Tensor) and x.is_floating_point() else x


def _succeeds(action: Callable[[], object]) -> bool:
    try:
        action()
    except Exception:
        return False
    return True


def _is_as_accurate(found: Any, eager: Any, exact: Any) -> bool:
    """Whether `found` is within tolerance of f64's answer, or within twice eager's worst error."""
    close = partial(torch.testing.assert_close, equal_nan=True, **TOLERANCES.get(found.dtype, {}))
    if _succeeds(lambda: close(found, exact.to(found.dtype))):
        return True
    finite = eager.isfinite() & exact.isfinite()
    if not finite.any() or not _succeeds(lambda: close(found[~finite], eager[~finite])):
        return False
    ours, theirs = ((x.double() - exact)[finite].abs().max() for x in (found, eager))
    return bool(ours <= 2 * theirs)


def _layout(tensor: Any) -> list[int]:
    is_plain = tensor.layout == torch.strided and tensor.numel()
    return (
        [s for n, s in zip(tensor.shape, tensor.stride(), strict=True) if n > 1] if is_plain else []
    )


def _spread(x: Any) -> Any:
    """Leaves a gap after each element, which keeps eager's CPU kernels off their vector paths."""
    return torch.stack([x, x], -1)[..., 0] if x.layout == torch.strided else x


def _check_values(case: _Case, number: int, ours: Any, theirs: Any) -> None:
    close = partial(torch.testing.assert_close, equal_nan=True, **TOLERANCES.get(ours.dtype, {}))
    try:
        close(ours, theirs)
    except AssertionError:
        # Some vector paths treat NaN unlike the scalar ones, which the GPU's kernels resemble.
        if _succeeds(lambda: close(ours, case.run(convert=_spread)[number])):
            return
        if not (
            ours.is_floating_point() and _is_as_accurate(ours, theirs, case.run_in_f64()[number])
        ):
            raise


def _check(case: _Case, found: list[Any], eager: list[Any], is_random: bool) -> None:
    for number, (ours, theirs) in enumerate(zip(found, eager, strict=True)):
        if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
            raise AssertionError(
                f"{ours.dtype}{[*ours.shape]}, not {theirs.dtype}{[*theirs.shape]}"
            )
        if _layout(ours) != _layout(theirs):
            raise AssertionError(f"strides {ours.stride()}, not {theirs.stride()}")
        if not is_random:
            _check_values(case, number, ours, theirs)


def _overflows_silently(case: _Case, backend: Any) -> bool:
    """Where eager refuses a scalar, we must too, or else give what f64 gives."""
    try:
        found = case.run(backend)
    except Exception:
        return False
    close = partial(torch.testing.assert_close, equal_nan=True)
    return not _succeeds(lambda: close(found, [*map(torch.Tensor.to, case.run_in_f64(), found)]))


def _summarize(error: BaseException) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())[:400]


def _judge(entry: Any, case: _Case) -> tuple[str, str] | None:
    """Returns a verdict and its grounds, or None if eager refuses the sample."""
    backend = partial(mlir_fusion.torch.backend, options={"device": "sim"})
    try:
        with _NoticeRandomness() as notice:
            eager = case.run()
    except Exception as error:
        if "without overflow" in str(error) and _overflows_silently(case, backend):
            return "wrong", f"no error, where eager has {_summarize(error)}"
        return None
    if len(eager) == len(case.tensors):
        return "untraceable", "it returns no tensor"
    try:
        with mlir_fusion.torch.record() as graphs:
            found = case.run(backend)
    except Exception as error:
        is_ours = _succeeds(lambda: case.run(aot_eager))
        return "crash" if is_ours else "untraceable", _summarize(error)
    try:
        _check(case, found, eager, notice.is_random or "empty" in entry.name)
    except Exception as error:
        return "wrong", _summarize(error)
    if fallbacks := [name for graph in graphs for name in graph.fallbacks]:
        return "fallback", "; ".join(fallbacks)
    calls = [name for graph in graphs for name in graph.library_calls]
    return "library" if calls else "kernels", "; ".join(calls)


def _draw(entry: Any, dtype: Any, count: int, seed: str = "") -> list[tuple[int, Any]]:
    """Returns up to `count` seeded samples, with their numbers."""
    if dtype not in entry.supported_dtypes("cpu"):
        return []
    set_rng_seed(0)
    samples = list(enumerate(entry.sample_inputs_func(entry, "cpu", dtype, False)))
    rng = random.Random(f"{entry.full_name} {dtype}{seed}")
    return rng.sample(samples, min(count, len(samples)))


def _plain_cases(entry: Any, count: int, mode: str) -> Iterator[tuple[str, _Case]]:
    supported = [dtype for dtype in DTYPES if dtype in entry.supported_dtypes("cpu")]
    for dtype in {"static": supported, "dynamic": supported[:1], "gradients": DTYPES[:1]}[mode]:
        for number, sample in _draw(entry, dtype, count):
            yield f"{dtype} sample {number}", _Case(*_as_function(entry, *_flatten(sample)), mode)


def _edge_cases(entry: Any, count: int) -> Iterator[tuple[str, _Case]]:
    """Each compares gradients too, if eager has them."""
    for name, (edge, dtypes) in EDGES.items():
        for dtype in dtypes if is_defined(entry.name, name) else ():
            for number, sample in _draw(entry, dtype, count, name):
                label, (leaves, layout) = f"{name} in {dtype} sample {number}", _flatten(sample)
                rng = random.Random(f"{entry.full_name} {label}")
                if changed := edge(leaves, partial(_call, entry, layout), rng):
                    case = _Case(*_as_function(entry, changed, layout), "gradients")
                    yield label, case if _succeeds(case.run) else replace(case, mode="static")


def judge_samples(entry: Any, count: int, mode: str) -> Iterator[tuple[str, str]]:
    """Judges up to `count` seeded samples in each type, and for each edge, that the mode tries."""
    cases = _edge_cases(entry, count) if mode == "edges" else _plain_cases(entry, count, mode)
    for label, case in cases:
        if judged := _judge(entry, case):
            yield judged[0], f"{label}: {judged[1]}"
