"""Rules for complex tensors, each as a pair of real ones: their views, sums and products."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from ._ir import Builder, DType, Shape, UnsupportedError, Value, widen
from ._rules import Result, Rule, find_rule, rule

#: These act on the two parts separately.
_LINEAR = frozenset(
    f"aten.{name}"
    for name in """
        view.default _unsafe_view.default expand.default permute.default slice.Tensor select.int
        squeeze.dim squeeze.dims unsqueeze.default alias.default clone.default flip.default
        index.Tensor index_select.default cat.default neg.default sum.dim_IntList
    """.split()  # noqa: SIM905
)


@dataclass(frozen=True)
class Pair:
    real: Value
    imag: Value

    @staticmethod
    def split(x: Value) -> "Pair":
        """Takes a tensor whose last axis holds the two parts."""
        shape, zeros = x.shape[:-1], (0,) * (x.rank - 1)
        return Pair(*(x.slice((*zeros, n), (*shape, 1)).reshape(shape) for n in range(2)))

    def interleave(self) -> Value:
        """Is the inverse of `split`."""
        shape, axes = (*self.real.shape, 2), range(self.real.rank)
        is_real = self.real.builder.iota(shape, len(axes), torch.int32).eq(0)
        return is_real.where(self.real.broadcast(shape, axes), self.imag.broadcast(shape, axes))

    def conjugate(self) -> "Pair":
        return Pair(self.real, -self.imag)

    def to(self, dtype: DType) -> "Pair":
        return Pair(self.real.to(dtype.to_real()), self.imag.to(dtype.to_real()))

    def broadcast(self, shape: Shape) -> "Pair":
        return Pair(self.real.broadcast(shape), self.imag.broadcast(shape))


def _parts(b: Builder, x: Any, dtype: DType) -> list[Value]:
    """Returns those of any operand, as PyTorch computes a result of `dtype` from them."""
    parts = (x.real, x.imag) if isinstance(x, Pair | complex) else (x, 0)
    return [b.value(part, dtype.to_real()).to(widen(dtype.to_real())) for part in parts]


def _multiply(b: Builder, out: Result, x: Any, y: Any) -> Pair:
    (p, q), (r, s) = _parts(b, x, out.dtype), _parts(b, y, out.dtype)
    return Pair(p * r - q * s, p * s + q * r)


def _add(b: Builder, out: Result, x: Any, y: Any, alpha: Any = 1) -> Pair:
    y = y if alpha == 1 else _multiply(b, out, y, alpha)
    (p, q), (r, s) = _parts(b, x, out.dtype), _parts(b, y, out.dtype)
    return Pair(p + r, q + s)


def _convert(b: Builder, out: Result, x: Any, *layout: Any, **options: Any) -> Pair:
    if not out.dtype.is_complex:
        raise UnsupportedError("it drops an imaginary part")
    return Pair(*_parts(b, x, out.dtype))


def _magnitude(b: Builder, out: Result, x: Pair) -> Value:
    real, imag = _parts(b, x, out.dtype)
    return real.math("fusion.special hypot", imag)


def _polar(b: Builder, out: Result, radius: Value, angle: Value) -> Pair:
    radius, angle = radius.to(widen(radius.dtype)), angle.to(widen(angle.dtype))
    return Pair(radius * angle.math("math.cos"), radius * angle.math("math.sin"))


_OWN: dict[str, Rule] = {
    "aten::polar": _polar,
    "aten::view_as_complex": lambda b, out, x: Pair.split(x),
    "aten::view_as_real": lambda b, out, x: x.interleave(),
    "aten::complex": lambda b, out, real, imag: Pair(real, imag),
    "aten::_conj": lambda b, out, x: x.conjugate(),
}
for _name, _rule in _OWN.items():
    rule(_name)(_rule)

_RULES: dict[str, Rule] = {
    **{f"{name.replace('::', '.')}.default": function for name, function in _OWN.items()},
    "aten.abs.default": _magnitude,
    "aten.mul.Tensor": _multiply,
    "aten.add.Tensor": _add,
    "aten._to_copy.default": _convert,
}


def _on_each_part(function: Rule) -> Rule:
    def apply(b: Builder, out: Result, x: Any, *args: Any, **options: Any) -> Pair:
        def part(name: str) -> Any:
            operands: Sequence[Any] = x if isinstance(x, list | tuple) else [x]
            if not all(isinstance(operand, Pair) for operand in operands):
                raise UnsupportedError("it mixes real and complex tensors")
            parts = [getattr(operand, name) for operand in operands]
            real = Result(out.shape, out.dtype.to_real())
            return function(b, real, parts if operands is x else parts[0], *args, **options)

        return Pair(part("real"), part("imag"))

    return apply


def find_complex_rule(op: Any) -> Callable[..., Any] | None:
    """Returns the rule for a call of `op` that has a complex operand or result."""
    if str(op) in _LINEAR and (function := find_rule(op)):
        return _on_each_part(function)
    return _RULES.get(str(op))


def as_real(x: Any) -> Any:
    """Returns what lies in memory: a complex tensor gains an axis, and loses its lazy conjugate."""
    if not isinstance(x, torch.Tensor) or not x.is_complex() or x.layout != torch.strided:
        return x
    return torch.view_as_real(x.conj() if x.is_conj() else x)
