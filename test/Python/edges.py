"""Ops follow eager at the edges: scalars, bounds, NaN, constant rows and layouts."""

# REQUIRES: torch
# RUN: %python %s

import math
import unittest

import torch
from Inputs.support import Case, jit
from torch.nn import functional as F

from mlir_fusion import simulator

bf16, f16, nan, inf = torch.bfloat16, torch.float16, math.nan, math.inf


class Exact(Case):
    def exactly(self, function, *inputs):
        self.same(jit(function)(*inputs), function(*inputs), rtol=0, atol=0, check_stride=True)


class Scalars(Exact):
    def test_those_that_eager_refuses_are_refused(self):
        u8, half = torch.tensor([0, 7, 200], dtype=torch.uint8), torch.ones(3, dtype=f16)
        for function, x in (
            (lambda x: x.clamp(0, 256), u8),
            (lambda x: x.clamp(max=2**31), u8.int()),
            (lambda x: F.hardtanh(x, -500, 500), u8.char()),
            (lambda x: F.pad(x, (1, 1), value=300), u8),
            (lambda x: torch.full_like(x, 256), u8),
            (lambda x: x.masked_fill(x > 0, -1e9), half),
        ):
            for f in function, jit(function):
                self.assertRaisesRegex(RuntimeError, "without overflow", f, x)

    def test_a_symbolic_one_is_checked_on_each_call(self):
        clamp, x = jit(lambda x, top: x.clamp(0, top), dynamic=True), torch.arange(9).byte()
        self.same(clamp(x, 5), x.clamp(0, 5))
        self.assertRaisesRegex(RuntimeError, "without overflow", clamp, x, 256)

    def test_those_that_eager_wraps_are_wrapped(self):
        x = torch.tensor([1, 44, 200], dtype=torch.uint8)
        self.exactly(lambda x: (x + 300, x % 300, x > 300, x == -56, torch.isin(300, x)), x)

    def test_they_are_rounded_first_except_in_products(self):
        def function(x, s):
            return x % 0.3, x.fmod(0.3), 1.1**x, x % s, x + s, s * x, x * s, x * 0.3, x / 0.3

        self.exactly(function, torch.tensor([0.3, -0.3, 100], dtype=bf16), torch.tensor(0.3))
        self.exactly(lambda x: x.xlogy(1e5), torch.tensor([0, 1], dtype=f16))

    def test_a_quotient_is_rounded_before_it_is_cut(self):
        x, y = torch.tensor([[27, -27], [0.3, 0.3]], dtype=bf16)
        self.exactly(lambda x, y: x.div(y, rounding_mode="trunc"), x, y)

    def test_gradients_at_bounds(self):
        def function(x):
            return torch.stack([F.hardtanh(x, -0.9, 0.9), F.threshold(x, 0.3, 5), F.relu6(x)])

        self.check_gradients(function, torch.tensor([0.9, -0.9, 0.3, 0, 6], dtype=bf16))

    def test_margins_of_zero_have_no_gradient(self):
        def function(x, labels):
            return F.multi_margin_loss(x, labels[:, 0]) + F.multilabel_margin_loss(x, labels)

        x = torch.tensor([[2, 1, 1.5], [0, nan, 0.5]])
        self.check_gradients(function, x, torch.tensor([[0, -1, 2], [2, 0, -1]]))

    def test_gradient_of_a_fill_value(self):
        inputs = torch.randn(2, 4), torch.tensor([0, 3, 3]), torch.tensor(2.0)
        self.check_gradients(
            lambda x, i, v: x.index_fill(1, i, v).index_fill_(0, i[:1], v), *inputs
        )


class NotANumber(Exact):
    def test_it_reaches_gradients(self):
        def function(x):
            return F.smooth_l1_loss(x, x.detach() * 0, reduction="none") + x.logit(0.2)

        self.check_gradients(function, torch.tensor([nan, 0.5, 3]))

    def test_an_infinite_gradient_stays_where_it_belongs(self):
        def function(x, y):
            return F.softshrink(x) * y + F.nll_loss(x, torch.tensor([0]), reduction="none") * y

        self.check_gradients(function, torch.tensor([[2, 0.1]]), torch.tensor(inf))

    def test_as_a_bound_or_in_a_table(self):
        def function(x, table):
            return x.clamp(nan), x.clamp(nan, 1), torch.searchsorted(table, x)

        self.exactly(function, torch.tensor([0.5, 3.5, 9, nan]), torch.tensor([1, 2, 3, nan, nan]))


class Ranges(Exact):
    def test_ldexp_spans_the_whole_range(self):
        n = torch.tensor([-(2**30), -2090, -1074, -270, -150, -30, 0, 20, 128, 270, 2090, 2**30])
        for dtype in f16, torch.float32, torch.float64:
            limits = torch.finfo(dtype)
            x = torch.tensor([0, 1.5, limits.max, limits.tiny * limits.eps, -inf], dtype=dtype)
            self.exactly(torch.ldexp, *torch.broadcast_tensors(x[:, None], n.int()))

    def test_fp8_overflows(self):
        x = torch.tensor([448, 464, 464.1, 57344, 61439, 61440, 1e9, inf, nan])
        for dtype in torch.float8_e4m3fn, torch.float8_e5m2:
            self.exactly(lambda x, t=dtype: (x.to(t).float(), (-x).double().to(t).float()), x)

    def test_one_hot_raises_for_a_bad_class(self):
        one_hot, x = jit(lambda x: F.one_hot(x, 3).float()), torch.tensor([[0, 2]])
        self.same(one_hot(x), F.one_hot(x, 3).float())
        for bad in x + 1, x - 1:
            self.assertRaises(IndexError, one_hot, bad)


class Poles(Case):
    def test_gamma_functions(self):
        def function(x):
            return [x.polygamma(n) for n in (0, 1, 2, 3, 6)]

        x = torch.tensor([-inf, -20, -3, -1, -0.5, -1e-5, -0.0, 0, 1e-5, 1, 1e30, inf, nan])
        self.same(jit(function)(x), function(x), rtol=1e-5, atol=1e-5)

    def test_zeta(self):
        s = torch.tensor([-inf, 0, 1, 1.5, 2, 3, inf, nan])
        q = torch.tensor([-inf, -2, -1.25, -0.5, -0.0, 0.5, 1, 2, inf, nan])
        self.check(torch.special.zeta, s[:, None], q)

    def test_chebyshev_polynomials(self):
        def function(x, n):
            names = (f"{s}chebyshev_polynomial_{k}" for s in ("", "shifted_") for k in "tuvw")
            return [getattr(torch.special, name)(x, n) for name in names]

        x = torch.tensor([-inf, -1e20, -3, -1, 0, 0.25, 1, 3, 1e20, inf], dtype=torch.float64)
        n = torch.tensor([-inf, -1, 0, 1, 2, 3.5, 4, 16, 17, 18, 500, inf, nan]).double()
        self.check(function, x[:, None], n)
        self.assertTrue(torch.stack(jit(function)(x * nan, n[5])).isnan().all())


class Sums(Exact):
    def test_narrow_scatters_round_once(self):
        def function(x, at, ones):
            each = at[:, None].expand(ones.shape)
            return (
                x.index_add(0, at, ones),
                x.scatter_add(0, each, ones),
                x.index_put((at,), ones, accumulate=True),
                x.scatter_reduce(0, each, ones, "mean", include_self=False) * 3000,
            )

        for dtype in bf16, f16:
            x, ones = torch.zeros(2, 4, dtype=dtype), torch.ones(3000, 4, dtype=dtype)
            for y in jit(function)(x, torch.zeros(3000).long(), ones):
                self.same(y[:, 0], torch.tensor([3000, 0], dtype=dtype))

    def test_so_do_the_gradients_of_gathers(self):
        def function(x, at):
            return x.index_select(0, at) + x.gather(0, at) + x[at] + x.take(at)

        x = torch.ones(2, dtype=bf16, requires_grad=True)
        jit(function)(x, torch.zeros(1024).long()).sum().backward()
        self.assertEqual(x.grad.tolist(), [4096, 0])

    def test_scatters_are_parallel(self):
        x, at = torch.randn(1 << 14).bfloat16(), torch.randperm(1 << 14)
        for function in (
            lambda x, at: x.index_put((at,), -x),
            lambda x, at: x.index_add(0, at, x),
            lambda x, at: x.scatter_reduce(0, at, -x, "amax"),
        ):
            self.exactly(function, x, at)
            for kernel in simulator.take_report()["kernels"]:
                self.assertGreater(kernel["grid"][0], 1)

    def test_equal_products_cancel(self):
        def function(x, y):
            return (x * x - y * y).sqrt(), x * 0.3 - x.amax() * 0.3 == 0, (x * 0.3 - y * 0.3)

        x = torch.linspace(0.1, 0.9, 64)
        self.exactly(function, x, x.clone())


class Norms(Case):
    def test_constant_rows_are_exact(self):
        def function(x, w):
            return (
                F.layer_norm(x, (768,), eps=1e-12),
                F.group_norm(x, 1, w, eps=1e-12),
                F.instance_norm(x, eps=1e-12),
                x.var((1, 2)),
                torch.std_mean(x, 2)[1] - x[..., 0],
            )

        x = torch.tensor([10.1, -1000.1, 0.7, 3e37]).view(4, 1, 1).repeat(1, 3, 768)
        for y in jit(function)(x, torch.randn(3)):
            self.assertEqual(y.count_nonzero(), 0)

    def test_long_narrow_rows(self):
        x = torch.full((2, 50001), 1000.5, dtype=f16)
        x[1, 7] = 1001
        found = jit(lambda x: F.layer_norm(x, x.shape[1:], eps=1e-12))(x)
        self.assertEqual(found[0].count_nonzero(), 0)
        self.assertAlmostEqual(found[1, 7].item(), 50000**0.5, delta=1)

    def test_gradients_of_constant_rows(self):
        x, w = torch.full((2, 3, 7), 0.7, requires_grad=True), torch.ones(3, requires_grad=True)
        jit(lambda x: x.std(2) + x.var(2) + torch.var_mean(x)[0])(x).sum().backward()
        jit(lambda x, w: F.group_norm(x, 1, w))(x.detach(), w).backward(torch.randn(x.shape))
        self.assertEqual((x.grad.count_nonzero(), w.grad.count_nonzero()), (0, 0))

    def test_group_norm_and_weight_norm(self):
        x, w = torch.randn(2, 6, 5), torch.randn(6)
        self.check_gradients(lambda x, w, b: F.group_norm(x, 3, w, b), x, w, w + 1)
        self.check_gradients(lambda v, g: torch._weight_norm(v, g, 2), x, torch.randn(1, 1, 5))
        # The squares overflow f16.
        self.check_gradients(
            torch._weight_norm, torch.full((2, 4), 256.0).half(), w[:2, None].half()
        )


class Images(Case):
    def test_interpolate_with_a_size_that_is_kept_or_doubled(self):
        def function(x):
            modes = "nearest", "nearest-exact", "bilinear"
            return [F.interpolate(x, scale_factor=(1.2, 2.2), mode=mode) for mode in modes]

        self.check(function, torch.randn(1, 2, 4, 4))
        with torch.inference_mode():
            self.check(function, torch.randn(1, 2, 4, 4))

    def test_interpolate_keeps_an_infinity(self):
        self.check(lambda x: F.interpolate(x, 5, mode="linear"), torch.tensor([[[inf, 1, 2]]]))

    def test_grid_sample_with_nan(self):
        def function(x, grid):
            modes, paddings = ("bilinear", "nearest", "bicubic"), ("zeros", "border", "reflection")
            return [F.grid_sample(x, grid, m, p, False) for m in modes for p in paddings]

        x, grid = torch.randn(1, 2, 5, 5), torch.tensor([nan, 0, 0, inf, 3, 0.1, 0.6, 0.7])
        x[0, 0, 0, 0] = inf
        self.check(function, x, grid.view(1, 1, 4, 2))

    def test_max_pool_takes_the_first_maximum_but_the_last_nan(self):
        def function(x):
            return F.max_pool2d(x, 2, return_indices=True), F.adaptive_max_pool2d(x, (1, 3), True)

        self.check(
            function, torch.tensor([[[nan, 1, 2, 2, -inf, -inf], [2, nan, 2, 1, -inf, -inf]]])
        )


class Strides(Case):
    def test_they_are_those_of_eagers_kernels(self):
        def function(x, y):
            return (
                *(x // y, x.copysign(y), 2**x, F.logsigmoid(x), x.roll(1, 0)),
                *(F.pad(x, (1, 1, 1, 1), "reflect"), F.channel_shuffle(x, 2)),
                F.batch_norm(x.mT, None, None, training=True),
                y[:1].expand(y.shape).slice_scatter(x[:1], 0, 0, 1),
            )

        for shape in (2, 4, 3, 20), (2, 2, 2, 3):
            x = torch.randn(shape).to(memory_format=torch.channels_last)
            self.check(function, x, torch.randn(shape), dynamic=shape[1] == 2)
        self.check(lambda x: x.roll(1, 0).as_strided((7,), (1,), 0) + 0, x)

    def test_they_decide_which_results_alias(self):
        x = torch.randn(2, 4, 3, 5).to(memory_format=torch.channels_last)
        self.check(lambda x: (y := x.roll(1, 0), y.flatten(1), y.contiguous()), x)


unittest.main()
