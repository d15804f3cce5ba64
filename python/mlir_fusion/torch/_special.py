"""Decomposes the special functions that CUDA's math library lacks.

At poles and infinities each gives what eager does, which is not always the function's limit.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ._ir import widen

aten = torch.ops.aten
#: The Bernoulli numbers B2, B4, B6...
_BERNOULLI = 1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510, 43867 / 798
#: An asymptotic series starts this far out, where those numbers give all the digits of an f64.
_SHIFT = 10


def _in_floats(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Promotes the operands, any of which may be a number, and computes in at least f32."""

    def decompose(*operands: Any) -> Tensor:
        dtype = torch.result_type(operands[0], operands[-1])
        dtype = dtype if dtype.is_floating_point else torch.get_default_dtype()
        like = max((x for x in operands if isinstance(x, Tensor)), key=Tensor.dim)
        tensors = (
            x if isinstance(x, Tensor) else like.new_full((), x, dtype=widen(dtype))
            for x in operands
        )
        return function(*(x.to(dtype).to(widen(dtype)) for x in tensors)).to(dtype)

    return decompose


def _polynomial(coefficients: list[float], x: Tensor) -> Any:
    """The constant term comes first."""
    total: Any = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def _digamma(x: Tensor) -> Tensor:
    y = torch.where(x < 0, 1 - x, x)
    inverse = 1 / (y + _SHIFT)
    tail = _polynomial([0, *(b / (2 * k) for k, b in enumerate(_BERNOULLI, 1))], inverse * inverse)
    value = (
        (y + _SHIFT).log()
        - inverse / 2
        - tail
        - sum((1 / (y + k) for k in range(1, _SHIFT)), 1 / y)
    )
    reflected = value - math.pi / (math.pi * (x - x.round())).tan()
    return torch.where(x < 0, torch.where(x == x.floor(), math.nan, reflected), value)


def _zeta_of_positive(s: Tensor, q: Tensor) -> Tensor:
    """Sums the first terms, and the rest by the formula of Euler and Maclaurin."""
    steps = torch.arange(_SHIFT, dtype=q.dtype, device=q.device)
    w = q + _SHIFT
    rest, factor = w / (s - 1) + 0.5, s / w
    for k, bernoulli in enumerate(_BERNOULLI, 1):
        rest = rest + factor * (bernoulli / math.factorial(2 * k))
        factor = factor * (s + (2 * k - 1)) * (s + 2 * k) / (w * w)
    power = w.pow(-s)
    return (q[..., None] + steps).pow(-s[..., None]).sum(-1) + torch.where(
        power == 0, 0, power * rest
    )


def _zeta(s: Tensor, q: Tensor) -> Tensor:
    """For q < 0, the negative terms are the difference of two series, and s must be an integer."""
    s, q = torch.broadcast_tensors(s, q)
    starts = torch.stack([torch.where(q < 0, q - q.floor(), q), q.ceil() - q, 1 - q], -1)
    up, down, beyond = _zeta_of_positive(s[..., None], starts).unbind(-1)
    # Halfway between two poles, the large terms of an odd power cancel exactly.
    mirrored = torch.where(s % 2 == 1, (up - down) + beyond, (up + down) - beyond)
    value = torch.where(q <= 0, torch.where(s == s.floor(), mirrored, math.nan), up)
    value = torch.where((q <= 0) & (q == q.floor()), math.inf, value)
    is_undefined = (s < 1) | (q == math.inf) | ((s == math.inf) & (q > 1))
    return torch.where(s == 1, math.inf, torch.where(is_undefined, math.nan, value))


def _trigamma(x: Tensor) -> Tensor:
    """Eager rounds the angle as it stands, so it finds no pole but the one at zero."""
    value = _zeta_of_positive(x.new_full((), 2), torch.where(x < 0.5, 1 - x, x))
    return torch.where(x < 0.5, math.pi**2 / (math.pi * x).sin().square() - value, value)


def _polygamma(n: int, x: Tensor) -> Tensor:
    """The factorial must fit an f32."""
    if not isinstance(n, int) or not 0 <= n < 32:
        return NotImplemented
    if n < 2:
        return _in_floats(_trigamma if n else _digamma)(x)
    scale = (-1.0) ** (n + 1) * math.factorial(n)
    return _in_floats(lambda y: scale * _zeta(y.new_full((), n + 1), y))(x)


def _scaled_bessel(order: int, x: Tensor) -> Tensor:
    """Is I(x) / exp(|x|), by Hankel's expansion where either would grow large."""
    coefficients = [1.0]
    for k in range(1, 14):
        coefficients.append(coefficients[-1] * ((2 * k - 1) ** 2 - 4 * order**2) / (8 * k))
    size = x.abs()
    near = (torch.special.i1 if order else torch.i0)(size) * (-size).exp()
    far = _polynomial(coefficients, 1 / size) * (2 * math.pi * size).rsqrt()
    value = torch.where(size < 40, near, far)
    return value.copysign(x) if order else value


#: A Chebyshev polynomial at cos(t) is f((n + a) t) / f(a t). These give whether f is sin, and a.
_KINDS = {"t": (False, 0), "u": (True, 1), "v": (False, 0.5), "w": (True, 0.5)}


def _chebyshev_ratio(is_sine: bool, a: float, size: Tensor, n: Tensor) -> Tensor:
    """Past 1, the ratio is of hyperbolic functions, and leaves out their growth, exp(n t)."""
    inner, outer = size.acos(), size.acosh()
    ends = -2 * (n + a) * outer, -2 * a * outer
    if is_sine:
        inside, outside = torch.sin, ends[0].expm1() / ends[1].expm1()
    else:
        inside, outside = torch.cos, (1 + ends[0].exp()) / (1 + ends[1].exp() if a else 2)
    ratio = torch.where(size < 1, inside((n + a) * inner) / inside(a * inner), outside)
    return torch.where(size == 1, (n + a) / a, ratio) if is_sine else ratio


def _chebyshev(kind: str, is_shifted: bool, x: Tensor, n: Tensor) -> Tensor:
    """A negative x mirrors a positive one, and that exchanges the third and fourth kinds."""
    largest, (is_sine, a) = torch.finfo(x.dtype).max, _KINDS[kind]
    x, n = (2 * x - 1 if is_shifted else x).double(), n.double().trunc()
    size = x.abs()
    ratio = _chebyshev_ratio(is_sine, a, size, n)
    if a == 0.5:
        ratio = torch.where(x < 0, _chebyshev_ratio(not is_sine, a, size, n), ratio)
    rate = size.clamp(min=1).acosh()
    # Two degrees after it overflows, eager's recurrence subtracts infinities.
    is_lost = (n - 2) * rate + ratio.abs().log() > math.log(largest)
    half_growth = (n * rate / 2).exp()
    value = torch.where(is_lost, math.nan, half_growth * ratio * half_growth)
    value = torch.where((x < 0) & (n % 2 == 1), -value, value)
    # The CPU makes a degree negative if no i64 holds it.
    return torch.where((n > 0) & (n < 2.0**63), value, (n == 0).to(value.dtype))


def _frexp(x: Tensor) -> tuple[Tensor, Tensor]:
    y = x.to(widen(x.dtype))
    digits, bias, bits = (
        (52, 1022, torch.int64) if y.dtype == torch.float64 else (23, 126, torch.int32)
    )
    is_small = y.abs() < torch.finfo(y.dtype).tiny
    word = torch.where(is_small, y * 2.0**digits, y).view(bits)
    exponent = ((word >> digits) & (2 * bias + 3)) - bias
    mantissa = (word - exponent * 2**digits).view(y.dtype)
    is_plain = y.isfinite() & (y != 0)
    exponent = torch.where(is_plain, exponent - is_small * digits, 0)
    return torch.where(is_plain, mantissa, y).to(x.dtype), exponent.int()


def _overloads(packet: Any, function: Callable[..., Any]) -> dict[Any, Callable[..., Any]]:
    ops = (getattr(packet, name) for name in packet.overloads())
    return {op: function for op in ops if not op._schema.is_mutable}


DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {
    aten.digamma.default: _in_floats(_digamma),
    aten.polygamma.default: _polygamma,
    aten.special_i0e.default: _in_floats(partial(_scaled_bessel, 0)),
    aten.special_i1e.default: _in_floats(partial(_scaled_bessel, 1)),
    aten.special_spherical_bessel_j0.default: _in_floats(
        lambda x: torch.where(x == 0, 1, torch.where(x.isinf(), 0, x.sin() / x))
    ),
    aten.frexp.Tensor: _frexp,
    **_overloads(aten.special_zeta, _in_floats(_zeta)),
}
for _kind in _KINDS:
    for _prefix in "", "shifted_":
        DECOMPOSITIONS |= _overloads(
            getattr(aten, f"special_{_prefix}chebyshev_polynomial_{_kind}"),
            _in_floats(partial(_chebyshev, _kind, bool(_prefix))),
        )
