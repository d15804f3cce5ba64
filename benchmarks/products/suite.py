"""The list of products: each program's sizes, and what is asked of it."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from utils.harness import DTYPES, bf16

from ..programs import attention, products
from ..programs.products import BLOCK
from ..workload import Spec, Workload

f32, fp8, i8, i32, i64 = (DTYPES[name] for name in ("f32", "f8E4M3FN", "i8", "i32", "i64"))

#: What an H100 reaches in a microsecond: tensor operations by the bytes of a term, and bytes.
OPERATIONS_PER_MICROSECOND = {1: 1400e6, 2: 798e6, 4: 399e6}
BYTES_PER_MICROSECOND = 3.0e6
#: The positions in a page of a cache.
PAGE = 16
#: The kernels for attention that come with PyTorch.
LIBRARIES = "cudnn", "flash", "flex"

#: Returns the first sizes at full size, and the second at small size.
Choose = Callable[[tuple[int, ...], tuple[int, ...]], tuple[int, ...]]


@dataclass(frozen=True, kw_only=True)
class Product(Workload):
    """The first two inputs are the operands, and of a layer the second is the weights."""

    #: Two for each term of the sums.
    operations: int
    arch: str = "sm_90a"
    samples: int = 2
    #: Whether nothing is fused with it, and whether it has so few rows that the weights dominate.
    is_plain: bool = False
    has_few_rows: bool = False
    #: On a GPU: a contender of the kit, and how many times its speed to reach.
    target: tuple[str, float] | None = None
    #: The most operations that it may do, as a multiple of `operations`.
    most_operations: float = 1.1
    #: The contenders that the kit times beside it.
    peers: tuple[str, ...] = ("eager", "inductor", "autotune")

    @property
    def arithmetic_microseconds(self) -> float:
        return self.operations / OPERATIONS_PER_MICROSECOND[self.inputs[0].dtype.itemsize]

    @property
    def floor_microseconds(self) -> float:
        return max(self.arithmetic_microseconds, self.bytes / BYTES_PER_MICROSECOND)


@dataclass(frozen=True, kw_only=True)
class Attention(Product):
    """`operations` counts only what the mask allows. In decoding, the weights are the cache."""

    rounds_often: bool = True
    samples: int = 13
    peers: tuple[str, ...] = LIBRARIES


def _layer(
    program: Callable[..., Any],
    label: str,
    sizes: tuple[int, ...],
    *others: Spec,
    dtype: Any = bf16,
    **fields: Any,
) -> Product:
    m, n, k = sizes
    inputs = [Spec((m, k), dtype), Spec((n, k), dtype), *others]
    return Product(program, label, inputs, operations=2 * m * n * k, **fields)


def _scales(*shape: int) -> Spec:
    return Spec(shape, f32, "positive")


def _plain(choose: Choose) -> Iterator[Product]:
    plain = partial(_layer, products.linear, is_plain=True)
    yield plain("8192", choose((8192,) * 3, (264, 384, 328)), target=("eager", 0.95))
    sizes = choose((4096,) * 3, (264, 384, 168))
    yield plain("mma_sync", sizes, arch="sm_80", target=("eager", 0.65))
    yield plain("tf32", sizes, dtype=f32, tf32=True, rounds_often=True, target=("eager", 0.9))
    m, n, k = sizes = choose((14336, 4096, 8192), (264, 256, 328))
    gradient = _layer(products.weight_gradient, "", sizes, is_plain=True, target=("eager", 0.95))
    yield replace(gradient, inputs=[Spec((k, m)), Spec((k, n))])


def _fused(choose: Choose) -> Iterator[Product]:
    m, n, k, half = choose((8192, 6144, 4096, 64), (264, 384, 192, 32))
    angles = Spec((m, half))
    yield _layer(products.qkv_rope, "", (m, n, k), angles, angles, target=("inductor", 1.0))
    sizes = choose((8192, 28672, 4096), (264, 512, 192))
    yield _layer(products.linear_swiglu, "", sizes, target=("inductor", 1.03))
    m, n, _ = sizes = choose((8192, 4096, 14336), (264, 384, 224))
    yield _layer(products.linear_residual, "", sizes, Spec((m, n)), target=("eager", 0.95))
    m, n, _ = sizes = choose((16384, 3072, 768), (136, 192, 96))
    yield _layer(products.linear_gelu, "", sizes, Spec((n,)), target=("inductor", 1.25))
    m, n, _ = sizes = choose((25216, 768, 768), (197, 96, 96))
    others = Spec((m, n)), Spec((n,)), Spec((n,))
    yield _layer(products.linear_layer_norm, "", sizes, *others, target=("inductor", 1.1))


def _decoding(choose: Choose) -> Iterator[Product]:
    decode = partial(_layer, has_few_rows=True, samples=7)
    _, n, k = sizes = choose((16, 6144, 4096), (16, 3072, 512))
    program = products.rms_norm_linear
    yield decode(program, "", sizes, Spec((k,)), rounds_often=True, target=("inductor", 1.1))
    sizes = choose((64, 4096, 14336), (64, 512, 1792))
    yield decode(products.linear, "decode", sizes, is_plain=True, target=("eager", 1.0))
    m, n, k = sizes = choose((16, 28672, 4096), (16, 3072, 512))
    inputs = [Spec((m, k)), Spec((n, k // 2), i8), Spec((n, k // BLOCK), fill="positive")]
    yield replace(decode(products.int4_linear, "", sizes, rounds_often=True), inputs=inputs)


def _quantized(choose: Choose) -> Iterator[Product]:
    m, n, _ = sizes = choose((8192, 14336, 4096), (264, 336, 384))
    scaled = partial(_layer, products.scaled_linear, target=("eager", 0.9))
    yield scaled("fp8", sizes, _scales(m), _scales(n), dtype=fp8, rounds_often=True)
    yield scaled("int8", sizes, _scales(m), _scales(n), dtype=i8)
    m, n, k = sizes = choose((4096, 7168, 16384), (264, 384, 384))
    scales = _scales(k // BLOCK, m), _scales(n // BLOCK, k // BLOCK)
    yield _layer(products.block_scaled_linear, "", sizes, *scales, dtype=fp8, rounds_often=True)


def _grouped(choose: Choose) -> Iterator[Product]:
    def describe(lengths: tuple[int, ...], n: int, k: int, dtype: Any) -> list[Spec]:
        groups = len(lengths)
        return [Spec((groups, n, k), dtype), Spec((groups + 1,), i64, lengths=lengths)]

    lengths = choose((4001, 4230, 3968, 4150, 4096, 3890, 4300, 4133), (70, 0, 129, 9))
    m, (n, k) = sum(lengths), choose((4096, 7168), (384, 256))
    inputs = [Spec((m, k), fp8), *describe(lengths, n, k, fp8)]
    inputs += [_scales(m), _scales(len(lengths), n)]
    yield Product(
        products.scaled_experts, "", inputs, operations=2 * m * n * k, rounds_often=True, samples=83
    )

    prefill = choose((1530, 610, 1024, 877, 1302, 455, 1190, 1204), (70, 0, 129, 9))
    decode = choose((13, 4, 8, 7, 11, 2, 9, 10), (23, 0, 18, 3))
    for label, lengths in ("prefill", prefill), ("decode", decode):
        # Each token goes to two experts.
        m, is_decode = sum(lengths), label == "decode"
        n, k = choose((28672, 4096), (2048, 256) if is_decode else (768, 128))
        tokens = Spec((m,), i64, "index", high=m // 2)
        yield Product(
            products.gated_experts,
            label,
            [Spec((m // 2, k)), *describe(lengths, n, k, bf16), tokens],
            operations=2 * m * n * k,
            has_few_rows=is_decode,
            samples=10 if is_decode else 211,
            target=None if is_decode else ("inductor", 1.05),
        )


def _convolutions(choose: Choose) -> Iterator[Product]:
    images, side, c = choose((128, 28, 128), (4, 14, 64))
    x, filters = Spec((images, side, side, c)), Spec((c, 3, 3, c))
    conv = partial(Product, operations=2 * images * side**2 * 9 * c**2, target=("eager", 0.75))
    yield conv(products.conv_relu, "", [x, filters, Spec((c,))], target=("eager", 0.9))
    yield conv(products.conv_input_gradient, "", [x, filters])
    yield conv(products.conv_weight_gradient, "", [x, x], options={"side": 3})

    images, side, c, f = choose((128, 56, 64, 256), (2, 14, 64, 128))
    inputs = [Spec((images, side, side, c)), Spec((f, 1, 1, c))]
    inputs += [Spec((f,)), Spec((images, side, side, f))]
    operations = 2 * images * side**2 * c * f
    yield conv(
        products.conv_residual_relu, "", inputs, operations=operations, target=("inductor", 1.3)
    )

    images, side, f = choose((128, 224, 64), (4, 56, 64))
    yield Product(
        products.conv,
        "stem",
        [Spec((images, side, side, 3)), Spec((f, 7, 7, 3))],
        options={"stride": 2},
        operations=2 * images * (side // 2) ** 2 * 147 * f,
        target=("eager", 0.8),
    )


def _loss(choose: Choose) -> Iterator[Product]:
    m, n, _ = sizes = choose((8192, 128256, 4096), (136, 1000, 320))
    target = Spec((m,), i64, "index", high=n)
    program = products.linear_cross_entropy
    yield _layer(program, "", sizes, target, rounds_often=True, target=("inductor", 1.0))


def _heads(batch: int, heads: int, groups: int, length: int, width: int) -> list[Spec]:
    return [Spec((batch, count, length, width)) for count in (heads, groups, groups)]


def _count_causal(length: int, window: int) -> int:
    return sum(min(i + 1, window) for i in range(length))


def _long_attention(choose: Choose) -> Iterator[Product]:
    b, h, g, n, d, window = choose((2, 32, 8, 8192, 128, 1024), (1, 4, 2, 264, 64, 100))
    q, k, v = _heads(b, h, g, n, d)
    operations = 4 * b * h * d * _count_causal(n, n)
    causal = partial(Attention, label="", operations=operations)
    yield causal(attention.causal_attention, inputs=[q, k, v], target=("cudnn", 0.9))
    # Five products are needed. Without atomics, two of them are taken twice.
    yield causal(
        attention.causal_attention_gradient,
        inputs=[q, k, v, q, Spec((b, h, n), f32, "positive"), q],
        operations=operations * 5 // 2,
        most_operations=1.1 * 7 / 5,
        target=("cudnn", 0.8),
    )
    band = partial(Attention, peers=("flex",), target=("flex", 1.15))
    operations = 4 * b * h * d * _count_causal(n, window)
    options = {"window": window}
    yield band(attention.window_attention, "", [q, k, v], options=options, operations=operations)
    lengths = choose((3100, 700, 1900, 2492, 1210, 2800, 350, 2300, 1532), (70, 0, 185, 9))
    inputs = [*_heads(1, h, g, sum(lengths), d), Spec((len(lengths) + 1,), i32, lengths=lengths)]
    operations = 4 * h * d * sum(_count_causal(n, n) for n in lengths)
    yield band(attention.document_attention, "", inputs, operations=operations, samples=61)


def _short_attention(choose: Choose) -> Iterator[Product]:
    b, h, n, d = choose((32, 12, 512, 64), (2, 2, 136, 64))
    lengths = Spec((b,), i32, "index", low=n // 2, high=n + 1)
    yield Attention(
        attention.padded_attention,
        "",
        [*_heads(b, h, h, n, d), lengths],
        operations=4 * h * d * n * int(lengths.generate(3).sum()),
        peers=("cudnn", "flex"),
        target=("cudnn", 0.95),
    )
    b, h, n, d = choose((128, 12, 197, 64), (1, 2, 197, 64))
    inputs, operations = _heads(b, h, h, n, d), 4 * b * h * d * n * n
    yield Attention(
        attention.attention, "vit", inputs, operations=operations, target=("cudnn", 0.95)
    )


def _paged_attention(choose: Choose) -> Iterator[Product]:
    for label, (b, h, g, n, d) in (
        ("batch", choose((64, 32, 8, 4096, 128), (4, 16, 1, 512, 64))),
        ("long", choose((1, 32, 8, 32768, 128), (1, 16, 1, 4096, 64))),
    ):
        pages = b * n // PAGE
        cache = Spec((pages, PAGE, g, d))
        table = Spec((b, n // PAGE), i32, "distinct", high=pages)
        lengths = Spec((b,), i32, "index", low=n, high=n + 1)
        yield Attention(
            attention.paged_attention,
            label,
            [Spec((b, h, d)), cache, cache, table, lengths],
            operations=4 * b * h * d * n,
            has_few_rows=True,
            target=("flash", 0.95),
        )


def select(pattern: str = "", is_small: bool = False) -> list[Product]:
    """Returns the products whose names match. Small ones are just large enough for tensor cores."""

    def choose(full: tuple[int, ...], small: tuple[int, ...]) -> tuple[int, ...]:
        return small if is_small else full

    families = [_plain, _fused, _decoding, _quantized, _grouped, _convolutions]
    families += _loss, _long_attention, _short_attention, _paged_attention
    return [p for family in families for p in family(choose) if re.search(pattern, p.name)]
