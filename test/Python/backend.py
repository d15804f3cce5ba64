"""torch.compile(backend="fusion") keeps eager's semantics."""

# REQUIRES: torch
# RUN: %python %s

import tempfile
import unittest
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from Inputs.docs import run_example
from Inputs.support import Case, compile_for_gpu, jit, launches
from torch.nn import functional as F

from mlir_fusion.torch import record
from utils import harness


class Semantics(Case):
    def test_type_promotion(self):
        def mix(i, h, u, b, d):
            return (
                i / 2,
                i + h,
                u - 3,
                u > 200,
                b + b,
                b * i,
                h * d,
                u + i,
                i // -2,
                i % -3,
                i >> 40,
            )

        i, u = torch.tensor([-5, 0, 7], dtype=torch.int32), torch.tensor([1, 128, 255]).byte()
        self.check(mix, i, torch.randn(3).half(), u, i > 0, torch.tensor(2.5).double())

    def test_results_have_eagers_strides(self):
        x = torch.randn(2, 4, 3, 5).to(memory_format=torch.channels_last)
        self.check(lambda x: (x.mT + 1, x.softmax(1), F.group_norm(x, 2), torch.ones_like(x)), x)

    def test_views_launch_nothing_and_alias(self):
        x = torch.randn(4, 6)
        views = jit(lambda x: (x.T[1:], x.view(2, 12).unbind(), x.diagonal(), x.expand(2, 4, 6)))(x)
        self.assertEqual(launches(), 0)
        self.assertEqual(views[0].data_ptr(), x[:, 1:].data_ptr())
        self.assertEqual(self.check(lambda x: ((y := x + 1).T, y[1], y.view(-1)), x), 1)

    def test_mutation(self):
        def step(x, s, y):
            s += 1
            x += x.flip(0) * s
            y[:, 1::2] = x.amax()
            return x[:3] @ x[:3].T, y.T

        self.check(step, torch.randn(300, 9), torch.tensor(2.0), torch.randn(6, 5).T)
        self.assertEqual(self.check(lambda x: x.mul_(2).add_(1), torch.randn(7, 5).T), 1)
        self.check(lambda x: x.neg_(), torch.randn(7, 6)[:, 1::2])

    def test_mutation_waits_for_earlier_readers(self):
        def swap(a, b):
            product, kept = a @ b, a.clone()
            a.copy_(b)
            b.copy_(kept)
            return product @ kept.exp()

        self.check(swap, torch.randn(4, 4), torch.randn(4, 4))

    def test_mutation_of_overlapping_inputs(self):
        def shift(a, b):
            a += b
            return b * 2

        ours, theirs = torch.arange(9.0), torch.arange(9.0)
        self.same(
            jit(shift, fallback=True)(ours[:4], ours[2:6]),
            shift(theirs[:4], theirs[2:6].clone()) * 0 + 2 * theirs[2:6],
        )
        self.same(ours, theirs)

    def test_inputs_that_come_to_overlap_are_refused(self):
        add, x = jit(lambda a, b: a.add_(b)), torch.arange(8.0)
        self.same(add(x[:4], x[4:]), torch.tensor([4.0, 6, 8, 10]))
        self.assertRaisesRegex(ValueError, "overlaps argument", add, x[:4], x[2:6])

    def test_one_graph_serves_every_size(self):
        def function(x, n, scale):
            rows = x.flatten(0, 1)[n:, :-1] * scale + torch.arange(x.shape[2] - 1)
            y = torch.cat([F.pad(rows, (n, 1)), rows[:, ::2]], 1)
            return (
                y.softmax(-1) / x.shape[0],
                y.mean(),
                x[:, -1].var(1),
                x.repeat(1, 2, 1).argmax(1),
            )

        compiled = jit(function, dynamic=True)
        with record() as graphs:
            for shape, n, scale in ((3, 4, 7), 2, 0.5), ((5, 3, 70), 4, 1.5), ((2, 9, 12), 3, 2.5):
                self.check(function, torch.randn(shape), n, scale, compiled=compiled)
        self.assertEqual(len(graphs), 1)

    def test_sizes_that_are_computed_in_floats(self):
        def function(x):
            return F.interpolate(x, scale_factor=1.5, mode="linear"), x[
                ..., : int(x.shape[2] ** 0.5)
            ] * 2

        compiled = jit(function, dynamic=True)
        for length in 7, 18:
            self.check(function, torch.randn(2, 3, length), compiled=compiled)

    def test_sizes_that_depend_on_data(self):
        with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
            for x in torch.randn(9), -torch.ones(9):
                self.check(lambda x: (x[x > 0] * 2).exp().sum() + x, x, fallback=True)

    def test_views_whose_sizes_depend_on_data(self):
        def function(x, n):
            h, end = x.exp(), n.item()
            return h[:end], h[end:].sum(0)

        with torch._dynamo.config.patch(capture_scalar_outputs=True):
            compiled = jit(function)
            for end in 2, -1, 9:
                self.check(function, torch.randn(5, 3), torch.tensor(end), compiled=compiled)

    def test_negative_indices_wrap_and_bad_ones_raise(self):
        x, pick = torch.randn(5, 3), jit(lambda x, i: x[i] + 1)
        self.same(pick(x, torch.tensor([-5, -1, 4])), x[[0, 4, 4]] + 1)
        for bad in -6, 5:
            self.assertRaises(IndexError, pick, x, torch.tensor([0, bad, 0]))
        self.assertRaises(IndexError, jit(F.embedding), torch.tensor([-1]), x)
        self.check(lambda x, i: x.index_put_((i,), x[:2] * 2), x, torch.tensor([-1, 1]))
        self.check_gradients(lambda x, i: x.index_fill(1, i, 2), x, torch.tensor([-1, 0]))

    def test_scatter_add_is_ordered_only_on_request(self):
        self.addCleanup(torch.use_deterministic_algorithms, False)
        inputs = torch.zeros(3), torch.randint(3, (200,)), torch.randn(200)
        add = jit(lambda x, i, y: x.index_add(0, i, y))
        for deterministic, mode in (False, "mode atomic"), (True, "mode ordered"):
            torch.use_deterministic_algorithms(deterministic)
            with record() as graphs:
                found = add(*inputs)
            self.assertIn(mode, graphs[0].source)
        self.same(found, inputs[0].index_add(0, *inputs[1:]), rtol=0, atol=0)

    def test_tensors_without_the_c_api(self):
        with mock.patch.object(torch.Tensor, "__dlpack_c_exchange_api__", None):
            self.check_gradients(lambda x: x.sum(0) * x.sum(), torch.randn(3000, 4) / 50)


class Randomness(Case):
    def test_dropout_follows_the_generator(self):
        drop, x = jit(lambda x: (F.dropout(x, 0.25), F.dropout(x, 0.25))), torch.ones(20000)
        torch.manual_seed(1)
        first, second = drop(x.requires_grad_()), drop(x)
        torch.manual_seed(1)
        self.same(drop(x), first)
        for other in first[1], second[0]:
            self.assertAlmostEqual((first[0] == other).float().mean().item(), 0.625, delta=0.02)
        self.assertAlmostEqual(first[0].mean().item(), 1, delta=0.02)
        self.same(torch.autograd.grad(first[0].sum(), x)[0], first[0])

    def test_gpu_keys_advance_the_generator_on_the_host(self):
        generator = mock.Mock(**{"initial_seed.return_value": 2**64 - 1})
        generator.get_offset.side_effect = 0, 4, 0
        gpu = {"default_generators": {None: generator}, "is_current_stream_capturing": bool}
        with mock.patch.multiple(torch.cuda, **gpu), torch.inference_mode():
            first, second, again = (torch.ops.mlir_fusion.draw_keys("meta", 0) for _ in range(3))
        self.assertEqual([call.args[0] for call in generator.set_offset.mock_calls], [4, 8, 4])
        self.assertTrue(second[0] != first[0] == again[0])
        # Every call gets this tensor, and one that trains saves it.
        self.assertFalse(first[1].is_inference())

    def test_distributions(self):
        def draw(x):
            return (
                torch.rand_like(x),
                torch.rand_like(x, dtype=torch.float64),
                torch.rand_like(x, dtype=torch.bfloat16),
                torch.randn_like(x),
                torch.randint_like(x, -3, 4),
                torch.normal(x + 2, 3.0),
                torch.bernoulli(x + 0.3),
                x.clone().uniform_(-2, 5),
                x.clone().exponential_(2),
                x.clone().geometric_(0.4),
            )

        x = torch.zeros(20000)
        for ours, theirs in zip(jit(draw)(x), draw(x), strict=True):
            # Kolmogorov-Smirnov, at a level of 1e-6.
            points = theirs.double().sort().values
            below = [torch.searchsorted(t.double().sort().values, points) for t in (ours, theirs)]
            self.assertLess((below[0] - below[1]).abs().max() / len(x), 0.027)


class Options(Case):
    def test_fallback_is_listed_or_refused(self):
        def function(x):
            return (x @ x).matrix_exp().sin()

        with record() as graphs:
            self.check(function, torch.randn(4, 4), fallback=True)
        listed = r"library +1 x aten.mm\n +fallback +1 x aten.linalg_matrix_exp: .*\n@region0: 1"
        self.assertRegex(graphs[0].explain(), listed)
        with self.assertRaisesRegex(
            RuntimeError, "would run in PyTorch:\n  aten.linalg_matrix_exp"
        ):
            jit(function)(torch.randn(4, 4))

    def test_attention_is_not_decomposed(self):
        with record() as graphs:
            self.check_gradients(F.scaled_dot_product_attention, *torch.randn(3, 1, 2, 5, 8))
        for graph in graphs:
            self.assertRegex(" ".join(graph.library_calls), r"^aten\.\w+attention\w+$")

    def test_cpu_tensors_are_left_with_one_warning(self):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            for function in torch.sin, torch.cos:
                self.assertEqual(
                    self.check(function, torch.ones(3), device="cuda", fallback=True), 0
                )
        self.assertEqual(sum("leaves CPU tensors" in str(w.message) for w in caught), 1)
        self.assertRaisesRegex(
            RuntimeError, "CPU tensors", jit(torch.tan, device="cuda"), torch.ones(3)
        )

    def test_example_in_the_docs(self):
        graphs = run_example("pytorch.md")["graphs"]
        self.assertEqual([graph.kind for graph in graphs], ["forward", "backward"])

    def test_bad_options(self):
        bad = {"devise": "sim", "device": ["sim"], "math": "quick", "fallback": "no", "dump": True}
        for name, value in bad.items():
            with self.assertRaisesRegex(RuntimeError, "must be .*, found"):
                jit(torch.sin, **{name: value})(torch.ones(3))
        with self.assertRaisesRegex(RuntimeError, "mode must be one of .*, found 'fastest'"):
            torch.compile(torch.sin, backend="fusion", mode="fastest")(torch.ones(3))

    def test_inductors_options_are_ignored_with_a_warning(self):
        with self.assertWarnsRegex(UserWarning, "ignores .* epilogue_fusion, trace.enabled$"):
            self.check(torch.sin, torch.ones(3), epilogue_fusion=True, **{"trace.enabled": False})

    def test_gpu_graph_takes_cpu_scalars_by_value(self):
        def step(x, count):
            count += 1
            return [F.dropout(x, 0.5) * count.sqrt() + torch.rand(3, device="cuda")]

        graph = compile_for_gpu(step, torch.ones(()))
        signature = graph.source.splitlines()[0]
        self.assertRegex(graph.explain(), "^inference graph\n@region0: 1 kernel")
        self.assertRegex(signature, r": f32[,)]")
        self.assertNotIn("tensor<f32>", signature)

    def test_gpu_graph_copies_cpu_indices(self):
        def function(x, i):
            return [x.index_put((i,), torch.ops.aten.index(x, [i]) * 2)]

        graph = compile_for_gpu(function, torch.tensor([2, 0]))
        self.assertEqual(set(graph.library_calls), {"aten._to_copy"})
        self.assertRegex(graph.source, "(?s)fusion.gather.*fusion.scatter")

    def test_dump_is_reproduced_by_fusion_run(self):
        def function(x, w, bias, n):
            return ((x.T * bias).exp() @ w).softmax(-1)[n:] + n

        inputs = torch.randn(6, 5), torch.randn(6, 7), torch.tensor(3, dtype=torch.uint8), 2
        with tempfile.TemporaryDirectory(" a=b,'é\".c") as name:
            expected = jit(function, dynamic=True, dump=name)(*inputs)
            (source,) = Path(name).glob("inference-*.mlir")
            for entry in "region0", "region1":
                flags = [
                    f"--entry={entry}",
                    f"--input={source.with_suffix(f'.{entry}.safetensors')}",
                ]
                (found,) = harness.run(
                    source, outputs=[np.float32], flags=[*flags, "--check"]
                ).outputs
        np.testing.assert_array_equal(found, expected)


unittest.main()
