"""Turns an OpInfo sample into ones with edge values, scalars at a type's limits or odd layouts."""

import math
import random
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

#: A sample's arguments, flattened.
Leaves = list[Any]
#: Takes a sample, a way to call its op, and a generator. Returns None if it does not apply.
Edge = Callable[[Leaves, Callable[[Leaves], Any], random.Random], Leaves | None]

_SPECIAL = math.nan, math.inf, -math.inf, 0.0, -0.0, 1.0, -1.0
#: Where activations and losses bend by default.
_BENDS = 0.0, 0.5, 1.0, 3.0, 6.0, 20.0


def _is_plain(x: Any) -> bool:
    return isinstance(x, Tensor) and x.layout == torch.strided


def _is_float(x: Any) -> bool:
    return _is_plain(x) and x.is_floating_point()


def _plant(x: Tensor, values: Sequence[float], count: int, rng: random.Random) -> Tensor:
    flat = x.flatten().clone()
    places = rng.sample(range(len(flat)), min(count, len(flat)))
    flat[places] = torch.tensor(rng.choices(values, k=len(places)), dtype=x.dtype)
    return flat.view(x.shape)


def _half_of(values: Sequence[float], leaves: Leaves, rng: random.Random) -> Leaves:
    return [_plant(x, values, -(-x.numel() // 2), rng) if _is_float(x) else x for x in leaves]


def _specials(leaves: Leaves, call: Any, rng: random.Random) -> Leaves:
    return _half_of(_SPECIAL, leaves, rng)


def _a_few(value: float, leaves: Leaves, call: Any, rng: random.Random) -> Leaves | None:
    """Leaves most results finite, so that a stray NaN shows."""
    if not (floats := [x for x in leaves if _is_float(x)]):
        return None
    chosen = rng.choice(floats)
    values = [rng.choice([value, -value])]
    return [_plant(x, values, 1 + x.numel() // 8, rng) if x is chosen else x for x in leaves]


def _constant(leaves: Leaves, call: Any, rng: random.Random) -> Leaves:
    """Every element ties, and every variance is zero."""
    value = rng.choice([0.7, 10.1, 1000.1])
    return [torch.full_like(leaves[0], value), *leaves[1:]] if _is_float(leaves[0]) else leaves


def _bounds(leaves: Leaves, call: Any, rng: random.Random) -> Leaves:
    given = [x for x in leaves if type(x) is float]
    return _half_of([sign * x for x in [*given * 4, *_BENDS] for sign in (1, -1)], leaves, rng)


class _Uses(TorchDispatchMode):  # type: ignore[misc]
    """Notes whether each use of a number is as a value, rather than as a size or an option."""

    def __init__(self, number: float) -> None:
        super().__init__()
        self.number, self.are_values = number, set[bool]()

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        for position, argument in enumerate(op._schema.arguments):
            x = args[position] if position < len(args) else (kwargs or {}).get(argument.name)
            if isinstance(x, int | float) and x == self.number:
                is_value = str(argument.type) in ("number", "Optional[number]", "Tensor")
                self.are_values.add(is_value)
        return op(*args, **(kwargs or {}))


def _replaced(leaves: Leaves, position: int, value: Any) -> Leaves:
    return [*leaves[:position], value, *leaves[position + 1 :]]


def _takes_scalar(leaves: Leaves, position: int, call: Callable[[Leaves], Any]) -> bool:
    with _Uses(37) as uses:
        try:
            call(_replaced(leaves, position, uses.number))
        except Exception:
            return False
    return bool(uses.are_values == {True})


def _limits(leaves: Leaves, call: Any, rng: random.Random) -> Leaves | None:
    """Gives some operand as a scalar that the first one's type barely holds, or cannot."""
    if not _is_plain(leaves[0]) or not leaves[0].numel():
        return None
    if not (places := [n for n in range(1, len(leaves)) if _takes_scalar(leaves, n, call)]):
        return None
    if leaves[0].is_floating_point():
        top = torch.finfo(leaves[0].dtype).max
        values = [top, -top, 2 * top, -2 * top, math.inf, -math.inf, math.nan, 0.3, -1.1]
    else:
        limits = torch.iinfo(leaves[0].dtype)
        values = [limits.min, limits.max, limits.min - 1, limits.max + 1, 1000, -1000]
    return _replaced(leaves, rng.choice(places), rng.choice(values))


def _layouts(leaves: Leaves, call: Any, rng: random.Random) -> Leaves:
    def permuted(x: Tensor) -> Tensor:
        order = rng.sample(range(x.ndim), x.ndim)
        if x.ndim > 3 and rng.random() < 0.5:
            order = [0, *range(2, x.ndim), 1]
        return torch.empty_permuted(x.shape, order, dtype=x.dtype).copy_(x)

    return [permuted(x) if _is_plain(x) else x for x in leaves]


#: Each edge, with the types that it is tried in.
EDGES: dict[str, tuple[Edge, Sequence[torch.dtype]]] = {
    "specials": (_specials, [torch.float32]),
    "nan": (partial(_a_few, math.nan), [torch.float32]),
    "inf": (partial(_a_few, math.inf), [torch.float32]),
    "constant": (_constant, [torch.float32]),
    "bounds": (_bounds, [torch.float32, torch.bfloat16]),
    "limits": (_limits, [torch.float32, torch.float16, torch.int8, torch.uint8]),
    "layouts": (_layouts, [torch.float32]),
}

_INFINITE = "specials", "inf"
#: The entries whose results at these edges eager leaves open.
_UNDEFINED = {
    # C++ does not define the cast of a float that is out of range.
    "byte char short int long": (*_INFINITE, "nan"),
    # Whether an infinity gives itself or NaN depends on the order of the terms.
    "var_mean std_mean _softmax_backward_data nn.functional.batch_norm": _INFINITE,
    # Any of several equal elements may be chosen, and get the gradient.
    "sort msort topk kthvalue mode median nanmedian": (*_INFINITE, "nan", "bounds", "constant"),
    # In three dimensions the CPU moves a NaN coordinate to the last pixel, and CUDA to the first.
    "nn.functional.grid_sample grid_sampler_3d": (*_INFINITE, "nan"),
    # At NaN eager returns a variable that it never set, often the result for the element before.
    **{
        f"special.{shift}chebyshev_polynomial_{kind}": ("specials", "nan")
        for shift in ("", "shifted_")
        for kind in "tuvw"
    },
    # Indices repeat, so once their values differ it matters which write lands last.
    **{f"nn.functional.max_unpool{n}d": (*_INFINITE, "nan", "bounds") for n in (1, 2, 3)},
}


def is_defined(entry: str, edge: str) -> bool:
    return not any(entry in names.split() and edge in edges for names, edges in _UNDEFINED.items())
