"""Attention through PyTorch: the fused op, `flex_attention`, and the formula written out."""

# REQUIRES: torch
# RUN: %python %s

import math
import re
import unittest
from functools import partial
from unittest import mock

import torch
from Inputs.support import Case, jit
from torch.nn import functional as F
from torch.nn.attention import flex_attention as flex
from torch.utils.checkpoint import checkpoint

from mlir_fusion.torch import record

sdpa = F.scaled_dot_product_attention


def operands(heads=2, groups=2, queries=24, keys=40, width=16, values=16, batch=1):
    shapes = (heads, queries, width), (groups, keys, width), (groups, keys, values)
    return [torch.randn(batch, *shape) for shape in shapes]


def differentiate(function, inputs):
    """Returns the result, each gradient, and the most elements of a tensor that was saved."""
    leaves = [x.requires_grad_(x.is_floating_point()) for x in inputs]
    saved, given = [0], {x.data_ptr() for x in inputs}

    def note(x):
        if x.data_ptr() not in given:
            saved.append(x.numel())
        return x

    with torch.autograd.graph.saved_tensors_hooks(note, lambda x: x):
        y = function(*leaves)
    dy = torch.randn(y.shape, generator=torch.Generator().manual_seed(1)).bfloat16().to(y.dtype)
    return [y, *torch.autograd.grad(y, [x for x in leaves if x.requires_grad], dy)], max(saved)


def written_out(q, k, v, modify=lambda s: s):
    k, v = (x.repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (k, v))
    return modify(q @ k.mT / math.sqrt(q.shape[-1])).softmax(-1) @ v


def causal(s):
    return s.masked_fill(torch.ones(s.shape[-2:], dtype=torch.bool).triu(1), -math.inf)


class AttentionCase(Case):
    def check_all(self, function, *inputs, expected=None, library=False, **options):
        """Also checks that no library runs, and that nothing larger than an operand is saved."""
        torch.compiler.reset()
        with record() as graphs:
            found, saved = differentiate(jit(function, library=library, **options), inputs)
        wanted, _ = differentiate(expected or function, inputs)
        self.same(found, wanted, rtol=1e-4, atol=2e-5)
        self.assertFalse(any(graph.library_calls for graph in graphs))
        self.assertLessEqual(saved, max(x.numel() for x in [*inputs[:3], found[0]]))
        return found, wanted, graphs


class Fused(AttentionCase):
    def test_grouped_heads_of_unequal_widths_have_no_library_kernel(self):
        function = partial(sdpa, enable_gqa=True, is_causal=True)
        self.check_all(function, *operands(6, 2, 48, 56, 40, 24), library=True)

    def test_library_keeps_what_it_has_a_kernel_for(self):
        with record() as graphs:
            self.check_gradients(sdpa, *operands())
        self.assertEqual([sum(graph.library_calls.values()) for graph in graphs], [1, 1])

    def test_result_has_eagers_strides(self):
        def function(*qkv):
            return sdpa(*(x.transpose(1, 2) for x in qkv), scale=0.3)

        self.check(function, *(torch.randn(2, 9, 3, 16) for _ in range(3)), library=False)

    def test_bias_has_a_gradient_and_batches_broadcast(self):
        q, k, v = torch.randn(2, 3, 20, 8), torch.randn(3, 20, 8), torch.randn(2, 1, 20, 8)
        self.check_all(sdpa, q, k, v, torch.randn(3, 1, 20))

    def test_row_with_no_key_gives_zero_and_zero_gradients(self):
        allowed = torch.rand(24, 40) < 0.5
        allowed[3] = False
        for mask in allowed, torch.where(allowed, 0, -math.inf):
            (y, dq, *_), _, _ = self.check_all(sdpa, *operands(), mask)
            self.assertFalse(y[:, :, 3].any() or dq[:, :, 3].any())

    def test_leading_keys_masked(self):
        q, k = torch.zeros(1, 1, 2, 16), torch.randn(1, 1, 200, 16)
        v = torch.arange(200.0).view(1, 1, 200, 1).repeat(1, 1, 1, 16)
        for low in -math.inf, torch.finfo(torch.float32).min:
            mask = torch.where(torch.arange(200) < 128, low, 0)[None]
            self.same(jit(sdpa, library=False)(q, k, v, mask), torch.full_like(q, 163.5))

    def test_finite_mask_on_a_whole_row_leaves_equal_weights(self):
        mask = torch.zeros(24, 40).index_fill(0, torch.tensor(5), torch.finfo(torch.float32).min)
        expected = partial(written_out, modify=lambda s: s + mask)
        self.check_all(partial(sdpa, attn_mask=mask), *operands(), expected=expected)

    def test_causal_is_aligned_top_left(self):
        q, k = torch.zeros(1, 1, 2, 16), torch.randn(1, 1, 5, 16)
        v = torch.arange(5.0).view(1, 1, 5, 1).repeat(1, 1, 1, 16)
        found = jit(partial(sdpa, is_causal=True), library=False)(q, k, v)
        self.same(found[0, 0, :, 0], torch.tensor([0, 0.5]))

    def test_dropout_uses_one_mask_both_ways_and_saves_none(self):
        q, k, _ = operands(1, 1, 128, 32)
        v = torch.eye(32)[None, None]
        dropping = jit(partial(sdpa, dropout_p=0.25))
        self.assertLessEqual(differentiate(dropping, [q, k, k + 1])[1], q.numel())
        found, _ = differentiate(dropping, [q, k, v])
        kept = found[0] != 0
        self.assertAlmostEqual(kept.float().mean().item(), 0.75, delta=0.03)

        def expected(q, k, v):
            return ((q @ k.mT / 4).softmax(-1) * kept / 0.75) @ v

        self.same(found, differentiate(expected, [q, k, v])[0], rtol=1e-4, atol=2e-5)

    def test_dynamic_lengths_compile_once(self):
        function = partial(sdpa, is_causal=True, enable_gqa=True)
        compiled = jit(function, dynamic=True, library=False)
        with record() as graphs:
            for queries, keys in (5, 7), (70, 33):
                inputs = operands(4, 2, queries, keys, batch=3)
                found, saved = differentiate(compiled, inputs)
                self.same(found, differentiate(function, inputs)[0], rtol=1e-4, atol=2e-5)
                self.assertLessEqual(saved, max(x.numel() for x in inputs))
        self.assertEqual(len(graphs), 2)

    def test_under_a_checkpoint_and_between_library_calls(self):
        def function(x, w):
            q, k, v = (x @ w).view(2, 40, 3, 2, 8).permute(2, 0, 3, 1, 4)
            return checkpoint(sdpa, q, k, v[..., :4], use_reentrant=False) @ w[:4]

        self.check_gradients(function, torch.randn(2, 40, 8), torch.randn(8, 48) / 4)

    def test_errs_at_most_twice_as_much_as_the_formula(self):
        for dtype in torch.bfloat16, torch.float16:
            inputs = [x.to(dtype) for x in operands(2, 1, 96, 96, 32, 32)]
            formula = partial(written_out, modify=causal)
            ours = jit(partial(sdpa, is_causal=True, enable_gqa=True), library=False)
            exact, _ = differentiate(formula, [x.double() for x in inputs])
            results = (differentiate(function, inputs)[0] for function in (ours, formula))
            for found, plain, wanted in zip(*results, exact, strict=True):
                self.assertLess((found - wanted).abs().max(), 2 * (plain - wanted).abs().max())


def make_mask(function, batch=None, heads=None, queries=24, keys=40, block=8):
    return flex.create_block_mask(function, batch, heads, queries, keys, "cpu", BLOCK_SIZE=block)


# PyTorch refuses gradients on the CPU before any back end is asked.
@mock.patch.object(flex, "_validate_device", lambda *_: None)
class Flex(AttentionCase):
    def test_score_mod_with_captured_tensors_and_their_gradients(self):
        def function(q, k, v, slopes, table, cap):
            def modify(s, b, h, i, j):
                return (s / cap).tanh() * cap + slopes[h] * (j - i) + table[b][j - i + 23]

            return flex.flex_attention(q, k, v, modify, enable_gqa=True)

        def expected(q, k, v, slopes, table, cap):
            gap = torch.arange(40) - torch.arange(24)[:, None]
            bias = slopes[:, None, None] * gap + table[:, None, gap + 23]
            return written_out(q, k, v, lambda s: (s / cap).tanh() * cap + bias)

        captured = torch.rand(4) / 8, torch.randn(2, 63), torch.tensor(2.0)
        self.check_all(function, *operands(4, 2, batch=2), *captured, expected=expected)

    def test_mask_for_each_batch_and_head_with_an_empty_row(self):
        documents = torch.tensor([[0] * 11 + [1] * 29, [0] * 20 + [1] * 20])

        def allows(b, h, i, j):
            return (documents[b, i] == documents[b, j]) & (j < i + h)

        mask, dense = make_mask(allows, 2, 4), flex.create_mask(allows, 2, 4, 24, 40, "cpu")
        self.check_all(
            partial(flex.flex_attention, block_mask=mask, enable_gqa=True),
            *operands(4, 2, batch=2),
            expected=partial(sdpa, attn_mask=dense, enable_gqa=True),
            library=True,
        )

    def test_listed_blocks_decide_and_full_ones_ignore_mask_mod(self):
        def lists(counts, indices):
            return (torch.tensor([[x]], dtype=torch.int32) for x in (counts, indices))

        def allows(b, h, i, j):
            return j % 2 == 0

        mask = flex.BlockMask.from_kv_blocks(
            *lists([2, 0], [[2, 0, 1], [0, 1, 2]]),
            *lists([0, 1], [[0, 1, 2], [1, 2, 0]]),
            BLOCK_SIZE=16,
            mask_mod=allows,
            seq_lengths=(24, 40),
        )
        dense = torch.zeros(24, 40, dtype=torch.bool)
        dense[:16, :16:2] = dense[:16, 32::2] = dense[16:, 16:32] = True
        function = partial(flex.flex_attention, block_mask=mask)
        self.check_all(function, *operands(), expected=partial(sdpa, attn_mask=dense))

    def test_log_sum_exp_has_a_gradient(self):
        def function(q, k, v):
            y, aux = flex.flex_attention(q, k, v, return_aux=flex.AuxRequest(lse=True))
            return y * aux.lse[..., None]

        def expected(q, k, v):
            return sdpa(q, k, v) * (q @ k.mT / 4).logsumexp(-1, True)

        self.check_all(function, *operands(), expected=expected)


def scores(q, k):
    return causal(q @ k.mT / 4)


def normalized_first(q, k, v):
    s = scores(q, k)
    e = (s - s.max(-1, keepdim=True).values).exp()
    return (e / e.sum(-1, keepdim=True)) @ v


def normalized_last(q, k, v):
    s = scores(q, k)
    e = ((s - s.amax(-1)[..., None].clamp(min=-1e30)) * 1.5).exp2()
    return (e @ v) / e.sum(-1).unsqueeze(-1)


def with_sink(q, k, v):
    s, sink = scores(q, k), q[..., :1]
    m = torch.maximum(s.amax(-1, keepdim=True), sink)
    e = (s - m).exp()
    return (e * (e.sum(-1, keepdim=True) + (sink - m).exp()).reciprocal()) @ v


def by_einsum(q, k, v):
    s = torch.einsum("bhqd,bhkd->bhqk", q, k).tanh()
    return torch.einsum("bhqk,bhkd->bhqd", (s - s.logsumexp(-1, keepdim=True)).exp(), v)


class Truncated(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.exp()

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.saved_tensors[0].clamp(min=-1).exp()


class WrittenOut(AttentionCase):
    def count_sums_over_scores(self, graph):
        """Counts the reductions of a tensor of 56 queries by 72 keys that are not products."""
        return len(re.findall(r"fusion.(reduce|scatter).* : tensor<\S*56x72x[a-z]", graph.source))

    def test_backward_makes_no_pass_for_a_row_statistic(self):
        softmax = partial(written_out, modify=causal)
        for function in softmax, normalized_first, normalized_last, with_sink, by_einsum:
            with self.subTest(function):
                *_, graphs = self.check_all(function, *operands(2, 2, 56, 72, batch=2))
                counts = [self.count_sums_over_scores(graph) for graph in graphs]
                self.assertEqual(counts, [2, 0])

    def test_softmax_of_a_scalar(self):
        for function in torch.softmax, torch.log_softmax:
            x = torch.tensor(0.5)
            self.same(jit(function)(x, 0), function(x, 0))

    def test_gradient_of_a_parameter_is_summed_along_the_keys_first(self):
        def function(q, k, v, slopes, factor):
            bias = -(torch.arange(56)[:, None] - torch.arange(72)).abs() * slopes[:, None, None]
            return written_out(q, k, v, lambda s: s * factor + bias)

        parameters = torch.rand(2) / 8, torch.tensor(0.7)
        *_, graphs = self.check_all(function, *operands(2, 2, 56, 72, batch=3), *parameters)
        sums = re.findall(r"fusion.reduce .* dims (.*) : tensor<(\S*)56x72x[a-z]", graphs[1].source)
        self.assertEqual(sums, [("[3]", "3x2x")] * 2)

    def test_dropout_and_dynamic_lengths(self):
        def function(q, k, v):
            return F.dropout(scores(q, k).softmax(-1), 0.25) @ v

        q, k, _ = operands(2, 2, 200, 32, 8, batch=3)
        v = torch.eye(32).repeat(3, 2, 1, 1)
        for x, axis in (q, 0), (q, 2), (k, 0), (v, 0):
            torch._dynamo.mark_dynamic(x, axis)
        with record() as graphs:
            found, _ = differentiate(jit(function, None, library=False), [q, k, v])
        kept = (found[0] != 0) / 0.75
        expected, _ = differentiate(
            lambda q, k, v: (scores(q, k).softmax(-1) * kept) @ v, [q, k, v]
        )
        self.same(found, expected, rtol=1e-4, atol=2e-5)
        self.assertIn("fusion.random", graphs[1].source)

    def test_dynamic_sizes_leave_the_widths_static(self):
        function = partial(written_out, modify=causal)
        *_, graphs = self.check_all(function, *operands(3, 3, 56, 72, 16, 24, 2), dynamic=True)
        self.assertRegex(graphs[0].source, r"tensor<(\?x)+16xf32>.*tensor<(\?x)+24xf32>")

    def test_row_with_no_key_is_nan(self):
        def function(q, k, v):
            return written_out(q, k, v, lambda s: s.masked_fill(k[..., 0:1, 0:1] > 0, -math.inf))

        q, k, v = operands()
        k[0, :, 0, 0] = torch.tensor([1, -1])
        found = jit(function, library=False)(q, k, v)
        self.assertTrue(found[0, 0].isnan().all() and found[0, 1].isfinite().all())

    def test_scores_that_are_compared_with_their_maximum_are_saved(self):
        q, k, _ = operands(2, 2, 56, 72)
        self.check_gradients(lambda q, k: (q @ k.mT / 3).amax(-1), q, k, library=False)

    def test_scores_whose_gap_to_their_maximum_is_tested_are_saved(self):
        def function(q, k, v):
            gap = (s := q @ k.mT / 3) - s.amax(-1, keepdim=True).detach()
            return torch.where(gap >= 0, s, 0) @ v

        inputs = operands(2, 2, 56, 72)
        found, saved = differentiate(jit(function, library=False), inputs)
        self.same(found, differentiate(function, inputs)[0], rtol=1e-4, atol=2e-5)
        self.assertGreaterEqual(saved, 2 * 56 * 72)

    def test_maximum_keeps_a_gradient_that_does_not_cancel(self):
        def without_gradient(e):
            with torch.no_grad():
                return e.sum(-1, keepdim=True)

        def shifted(s):
            return s - s.amax(-1, keepdim=True)

        def ratio(e, total=lambda e: e.sum(-1, keepdim=True)):
            return e / total(e)

        def hooked(x):
            x.register_hook(lambda grad: grad.clamp(min=0))
            return x

        @torch.compiler.allow_in_graph
        def opaque(x):
            return Truncated.apply(x)

        hooked_unseen = torch.compiler.allow_in_graph(lambda x: hooked(x))
        library = torch.library.Library("test", "FRAGMENT")
        library.define("truncated(Tensor x) -> Tensor")
        library.impl("truncated", Truncated.apply, "CompositeImplicitAutograd")

        for function in [
            lambda s: ratio(hooked(shifted(s)).exp()),
            lambda s: ratio(hooked_unseen(shifted(s)).exp()),
            lambda s: ratio(opaque(shifted(s))),
            lambda s: ratio(torch.ops.test.truncated(shifted(s))),
            lambda s: ratio(shifted(s).exp(), lambda e: e.sum(-1, keepdim=True) + 1),
            lambda s: ratio(shifted(s).exp(), lambda e: e.sum(-1, keepdim=True).detach()),
            lambda s: ratio(shifted(s).exp(), lambda e: e.sum(-1)),
            lambda s: ratio(shifted(s).exp(), lambda e: e.sum(0, keepdim=True)),
            lambda s: ratio(shifted(s).exp(), without_gradient),
            lambda s: ratio((shifted(s) * torch.arange(6)).exp()),
            lambda s: ratio(Truncated.apply(shifted(s))),
        ]:
            torch.compiler.reset()
            self.check_gradients(function, torch.randn(6, 6))


unittest.main()
