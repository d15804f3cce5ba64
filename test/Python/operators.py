"""Ops that real models use, at the cases that OpInfo's samples leave out."""

# REQUIRES: torch
# RUN: %python %s

import math
import unittest

import torch
from Inputs.support import Case, jit, launches
from torch.nn import functional as F


class Complex(Case):
    def test_rope_and_its_gradient_are_one_kernel_each(self):
        def rope(x, angles):
            turns = torch.polar(torch.ones_like(angles), angles)
            pairs = torch.view_as_complex(x.float().unflatten(-1, (-1, 2)))
            return torch.view_as_real(pairs * turns[:, None]).flatten(-2).type_as(x)

        angles, x = torch.randn(5, 4), torch.randn(2, 5, 3, 8)
        self.check_gradients(lambda x: rope(x, angles), x)
        self.assertEqual(launches(), 2)
        torch.compiler.reset()
        self.check(rope, x.bfloat16(), angles, dynamic=True)

    def test_tensors_come_and_go_with_their_conjugates(self):
        def function(z, w):
            return z * w, z.conj() + w, z.conj().clone(), (z.T[1:] * 2j).conj()

        z = torch.randn(3, 4, dtype=torch.complex64)
        self.same(jit(function)(z, z[0].conj()), function(z, z[0].conj()), check_stride=True)

    def test_magnitudes_do_not_overflow(self):
        self.check(torch.abs, torch.tensor([3 - 4j, 1e30 + 1e30j, complex(math.nan, math.inf)]))

    def test_products_between_ffts(self):
        def function(x, w):
            return torch.fft.irfft(torch.fft.rfft(x) * torch.view_as_complex(w))

        self.check_gradients(function, torch.randn(3, 8), torch.randn(5, 2), fallback=True)


class Bags(Case):
    def test_empty_bags_padding_and_gradients(self):
        indices, offsets = torch.tensor([1, 2, 4, 2, 2, 0, 1]), torch.tensor([0, 3, 3, 5])
        for mode in "sum", "mean", "max":

            def function(table, mode=mode):
                return F.embedding_bag(indices, table, offsets, mode=mode, padding_idx=2)

            self.check_gradients(function, torch.randn(5, 3))

    def test_a_bad_index_raises(self):
        bag = jit(lambda i, table: F.embedding_bag(i, table))
        self.assertRaises(IndexError, bag, torch.tensor([[0, 5]]), torch.randn(5, 3))


class Resampling(Case):
    def test_antialiasing(self):
        def function(x):
            y = F.interpolate(x, (3, 11), mode="bicubic", antialias=True)
            return F.interpolate(y, (5, 4), mode="bilinear", antialias=True, align_corners=True)

        self.check_gradients(function, torch.randn(1, 2, 9, 7))

    def test_grid_sample_has_both_gradients(self):
        def function(x, grid):
            return F.grid_sample(x, grid, "bilinear", "reflection", align_corners=False)

        self.check_gradients(function, torch.randn(1, 2, 4, 5), torch.randn(1, 3, 2, 2))


class Pooling(Case):
    def test_adaptive_windows_of_dynamic_sizes(self):
        def function(x):
            return F.adaptive_avg_pool2d(x, (3, 4)), *F.adaptive_max_pool2d(x, (5, 2), True)

        compiled = jit(function, dynamic=True)
        for shape in (2, 7, 9), (3, 11, 3), (2, 6, 8):
            self.check(function, torch.randn(shape), compiled=compiled)


class Masks(Case):
    @staticmethod
    def assign(x, mask, values):
        x[:, mask] = values

    def test_true_elements_take_values_in_order(self):
        mask = torch.tensor([[0, 1, 1], [0, 0, 1]]).bool()
        for shape, dynamic in ((2, 3, 4), False), ((3, 1), True), ((4,), False), ((2, 1, 4), True):
            torch.compiler.reset()
            inputs = torch.randn(2, 2, 3, 4), mask, torch.randn(shape)
            self.check(self.assign, *inputs, dynamic=dynamic)

    def test_too_few_or_too_many_values_raise(self):
        x, mask = torch.zeros(1, 4), torch.tensor([1, 1, 0, 1]).bool()
        for count in 2, 4:
            self.assertRaises(IndexError, jit(self.assign), x, mask, torch.ones(count))


class Repeats(Case):
    def test_their_total_is_given_and_checked(self):
        def function(x, counts):
            return x.repeat_interleave(counts, 0, output_size=6)

        x, counts = torch.randn(4, 2), torch.tensor([2, 0, 3, 1])
        self.check(function, x, counts)
        for bad in [2, 0, 3, 2], [2, 0, 3, 0], [4, -1, 2, 1]:
            self.assertRaises(IndexError, jit(function), x, torch.tensor(bad))


class Distances(Case):
    def test_points_on_a_line(self):
        self.check_gradients(
            lambda x: torch.pdist(x) * torch.cdist(x, x[:2]).flatten(), torch.randn(5, 1)
        )


class Sorting(Case):
    def test_ties_keep_their_order_at_any_size(self):
        def function(x, k):
            return *x.sort(stable=True, dim=0, descending=True), *x.topk(k, largest=False)

        compiled = jit(function, dynamic=True)
        for shape, k in ((5, 9), 2), ((3, 70), 33):
            x = torch.randint(4, shape).to(torch.uint8) * 80
            expected = *function(x, k)[:2], *(y[:, :k] for y in x.sort(stable=True))
            self.same(compiled(x, k), expected)

    def test_medians_of_nan(self):
        x = torch.tensor([[3, math.nan, 1, math.nan, 2], [5, 4, 4, 1, 7]])
        self.check(lambda x: (*x.median(1), *x.nanmedian(1), x.nanmedian()), x)


class Sampling(Case):
    def test_multinomial_follows_its_weights(self):
        weights, count = torch.tensor([0, 1, 0, 3, 6, 0.0]), 4000

        def draw(p):
            rows = p.expand(count, -1)
            return rows.multinomial(1), rows.multinomial(2)[:, 0], p.multinomial(count, True)

        for drawn in jit(draw)(weights):
            shares = drawn.flatten().bincount(minlength=6) / count
            self.same(shares, weights / 10, atol=0.04, rtol=0)
            self.assertFalse(shares[weights == 0].any())

    def test_multinomial_refuses_what_eager_refuses(self):
        draw = jit(lambda p: p.multinomial(1))
        for bad in [0.0, 0], [1, -0.5], [1, math.nan], [math.inf, 1]:
            self.assertRaises(IndexError, draw, torch.tensor(bad))


unittest.main()
