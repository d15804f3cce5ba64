"""From StableHLO to what the compiler reads, with the passes that jaxlib ships."""

from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from jaxlib.mlir import ir, passmanager
from jaxlib.mlir.dialects import stablehlo

from .._core import CompileError
from ._rewrites import REWRITES, finish_scan

stablehlo.register_stablehlo_passes()

#: Whether JAX is lowering a function for us, and not for XLA.
IS_INSIDE = ContextVar("IS_INSIDE", default=False)


def _lower(traced: Any) -> Any:
    outer = IS_INSIDE.set(True)
    try:
        return traced.lower(lowering_platforms=("cuda",)).compiler_ir("stablehlo")
    except (NotImplementedError, ValueError) as error:
        raise CompileError(
            f"JAX cannot lower this function for us: {error}\nnote: a callback, or an op that only "
            "one platform has, must stay outside the function that is compiled"
        ) from error
    finally:
        IS_INSIDE.reset(outer)


def _run(passes: str, module: Any) -> None:
    try:
        passmanager.PassManager.parse(f"builtin.module({passes})").run(module)
    except ir.MLIRError as error:
        raise CompileError(f"jaxlib cannot lower this function to linalg: {error}") from None


def _nested(op: Any) -> Iterator[Any]:
    """Yields the ops within `op`, each after those within itself."""
    for region in op.regions:
        for block in region:
            for inner in list(block):
                yield from _nested(inner.operation)
                yield inner.operation


def _drop_shardings(op: Any) -> None:
    """A program has one device. JAX gives even its random keys a sharding."""
    if "sdy.sharding" in op.attributes:
        del op.attributes["sdy.sharding"]
    for key in filter(op.attributes.__contains__, ["arg_attrs", "res_attrs"]):
        kept = [{a.name: a.attr for a in x if a.name != "sdy.sharding"} for x in op.attributes[key]]
        op.attributes[key] = ir.ArrayAttr.get(list(map(ir.DictAttr.get, kept)))


def _rewrite(op: Any) -> None:
    _drop_shardings(op)
    with ir.InsertionPoint(op), op.location:
        values = REWRITES[op.name](op) if op.name in REWRITES else None
    if values is not None:
        for result, value in zip(op.results, values, strict=True):
            result.replace_all_uses_with(value)
        op.erase()


def to_linalg(traced: Any) -> Any:
    """Returns a new module for a `jax.stages.Traced`. It holds the ops that the passes leave."""
    for value in (*traced.jaxpr.in_avals, *traced.jaxpr.out_avals):
        if value.dtype.name in ("int4", "uint4", "float4_e2m1fn"):
            raise CompileError(
                f"a compiled function cannot take or return {value.dtype.name}, which XLA packs in "
                "its own way; pass bytes, and unpack them inside it"
            )
    module = _lower(traced).operation.clone(ip=False).operation
    with module.context:
        module.context.allow_unregistered_dialects = True
        _run("func.func(stablehlo-legalize-composite-to-call,chlo-legalize-to-stablehlo)", module)
        for op in _nested(module):
            _rewrite(op)
        _run("stablehlo-legalize-to-linalg", module)
        symbols = ir.SymbolTable(module)
        for scan in [op for op in _nested(module) if op.name == "tm_tensor.scan"]:
            finish_scan(scan, symbols)
    return module


def get_entry(module: Any) -> Any:
    return ir.SymbolTable(module)["main"].operation


def to_text(module: Any) -> str:
    """The generic form parses whatever the op, so a refusal can point at the user's line."""
    text: str = module.get_asm(enable_debug_info=True, print_generic_op_form=True)
    return text
