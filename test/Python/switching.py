"""What a user who comes from Inductor relies on: caches, tuning, control flow, and seeing why."""

# REQUIRES: torch, triton
# RUN: rm -rf %t && mkdir %t
# RUN: env FUSION_CACHE_DIR=%t/programs TORCHINDUCTOR_CACHE_DIR=%t/graphs %python %s

import contextlib
import gc
import io
import os
import re
import tempfile
import unittest
import warnings
from pathlib import Path
from unittest import mock

import torch
import triton
from Inputs.support import Case, jit
from torch._dynamo.utils import counters
from torch._higher_order_ops import foreach_map, scan
from torch._higher_order_ops.associative_scan import associative_scan_op
from torch._inductor.utils import fresh_cache
from torch.nn import functional as F
from triton import language as tl
from triton.backends.compiler import GPUTarget
from triton.runtime.interpreter import InterpretedFunction

from benchmarks.pytorch import decoding_step
from mlir_fusion import simulator
from mlir_fusion.torch import _autotune, _choice, _graph, backend, record


@triton.jit
def add_one(x, out, size: tl.constexpr):
    at = tl.arange(0, size)
    tl.store(out + at, tl.load(x + at) + 1)


def layer(x, w):
    return F.dropout(F.gelu(x @ w), 0.5).sum(1)


class WarmStarts(Case):
    def step(self, rows=4, **options):
        """Starts as a new process would. Returns the results, and whether graphs were compiled."""
        torch.compiler.reset()
        gc.collect()
        torch.manual_seed(0)
        x, w = torch.randn(rows, 8), torch.randn(8, 8, requires_grad=True)
        original = _graph.Compiler.compile
        with mock.patch.object(
            _graph.Compiler, "compile", autospec=True, side_effect=original
        ) as spy:
            y = jit(layer, **options)(x, w)
            return (y.detach(), torch.autograd.grad(y.sum(), w)[0]), spy.called

    def test_artifacts_hold_graphs_and_kernels(self):
        with fresh_cache():
            expected, has_compiled = self.step()
            self.assertTrue(has_compiled)
            self.assertFalse(self.step()[1])
            artifacts, _ = torch.compiler.save_cache_artifacts()
        empty = self.enterContext(tempfile.TemporaryDirectory())
        with fresh_cache(), mock.patch.dict(os.environ, FUSION_CACHE_DIR=empty), record() as graphs:
            torch.compiler.load_cache_artifacts(artifacts)
            found, has_compiled = self.step()
            self.assertFalse(has_compiled)
            self.assertEqual([graph.kind for graph in graphs], ["forward", "backward"])
            self.assertEqual({p.statistics for g in graphs for p in g.programs}, {(0, 1)})
            self.same(found, expected, rtol=0, atol=0)
            self.assertTrue(self.step(library=False)[1])

    def test_a_damaged_graph_is_compiled_again(self):
        def function(x):
            return x * 1234567

        x = torch.ones(3, dtype=torch.int32)
        with fresh_cache():
            self.check(function, x)
            (path,) = Path(os.environ["TORCHINDUCTOR_CACHE_DIR"]).glob("aotautograd/*/*")
            self.assertIn(b"1234567", entry := path.read_bytes())
            path.write_bytes(entry.replace(b"1234567", b"1234568"))
            torch.compiler.reset()
            self.check(function, x)

    def test_a_hit_keeps_the_guards_on_sizes(self):
        def function(x):
            return x[:8] * 2

        counters.clear()
        for sizes in (5,), (6, 20):
            torch.compiler.reset()
            compiled = jit(function, dynamic=True)
            for size in sizes:
                self.check(function, torch.randn(size), compiled=compiled)
        self.assertGreater(counters["aot_autograd"]["autograd_cache_hit"], 0)

    def test_repeated_layers_share_a_program(self):
        def layers(x, w):
            for _ in range(3):
                x = (x @ w).tanh()
            return x

        with record() as graphs:
            self.check(layers, torch.randn(4, 4), torch.randn(4, 4))
        self.assertEqual((len(graphs[0].programs), len(set(graphs[0].programs))), (3, 1))


class Choice(Case):
    def calls(self, function, *shapes):
        """Returns the library calls of an H100's graph, for bf16 tensors of these shapes."""
        graph = torch.fx.Graph()
        graph.output(
            [
                graph.call_function(
                    function, tuple(graph.placeholder(f"x{n}") for n in range(len(shapes)))
                )
            ]
        )
        with torch._subclasses.FakeTensorMode(), record() as graphs:
            inputs = [torch.empty(s, device="cuda", dtype=torch.bfloat16) for s in shapes]
            backend(torch.fx.GraphModule({}, graph), inputs)
        return graphs[0].library_calls.total()

    def test_the_model_takes_only_what_wins_at_half_the_rate(self):
        def function(x, w):
            return F.gelu(x @ w)

        self.assertEqual(self.calls(function, (4096, 4096), (4096, 4096)), 1)
        self.assertEqual(self.calls(function, (65536, 32), (32, 1024)), 0)
        self.assertEqual(self.calls(torch.mm, (65536, 32), (32, 1024)), 1)

    def test_quantized_weights_are_not_widened_in_memory(self):
        def nibbles(codes):
            return torch.stack([codes & 15, codes >> 4], -1).flatten(1) - 8.0

        codes = torch.randint(256, (64, 256)).to(torch.uint8)
        for weights, widen in [
            (codes.view(torch.int8), torch.Tensor.float),
            ((codes / 64).to(torch.float8_e4m3fn), torch.Tensor.float),
            (codes[:, :128].clone(), nibbles),
        ]:
            torch.compiler.reset()
            x, scales = torch.randint(4, (4, 256)).float(), torch.randint(4, (64, 1)).float()
            found = jit(lambda x, w, s, f=widen: F.linear(x, f(w) * s))(x, weights, scales)
            self.same(found, F.linear(x, widen(weights) * scales))
            buffers = (b for k in simulator.take_report()["kernels"] for b in k["buffers"])
            self.assertLess(sum(buffer["written"] for buffer in buffers), codes.numel())

    def test_autotuning_keeps_the_faster_on_disk(self):
        def run(times):
            def time(work, device):
                work()
                return times.pop(0)

            torch.compiler.reset()
            with (
                fresh_cache(),
                mock.patch.object(_choice, "can_time", lambda device: True),
                mock.patch.multiple(_autotune, _time=time, _identify=lambda d: ("card", "")),
                contextlib.redirect_stderr(io.StringIO()) as progress,
                record() as graphs,
            ):
                self.check(lambda x: (x @ x).relu(), torch.randn(size, size), max_autotune=True)
            return graphs[0].library_calls.total(), progress.getvalue()

        for size, times, calls in (8, [1, 2], 0), (9, [2, 1], 1):
            progress = f"ours {times[0]}.0 us, the library's {times[1]}.0 us"
            self.assertRegex(
                "{} {}".format(*run(times)), f"^{calls} .*aten.mm on {size}x{size}: {progress}"
            )
            self.assertEqual(run([]), (calls, ""))

    def test_tuned_schedules_reach_the_program(self):
        with (
            mock.patch.multiple(_graph, can_time=lambda device: True, SMALL_BYTES=0),
            mock.patch.multiple(_autotune, _identify=lambda d: ("card", ""), _CANDIDATES=2),
            contextlib.redirect_stderr(io.StringIO()) as progress,
            record() as graphs,
        ):
            self.check(lambda x: x.softmax(1), torch.randn(8, 64), max_autotune=True)
        self.assertIn("tuning softmax", progress.getvalue())
        self.assertIn("sm_90", graphs[0]._regions[0].tuning)

    def test_a_row_does_not_depend_on_its_batch(self):
        x, w, v = torch.randn(40, 300), torch.randn(300, 8), torch.randn(8, 300)
        compiled = jit(lambda x: ((x @ w).softmax(1), F.linear(x, v)), batch_invariant=True)
        whole = compiled(x)
        for rows in 1, 3:
            self.same(compiled(x[:rows]), tuple(y[:rows] for y in whole), rtol=0, atol=0)

    def test_a_sum_of_sums_does_not_depend_on_its_batch(self):
        x = torch.randn(9, 12, 6, 6).contiguous(memory_format=torch.channels_last)
        w = torch.randn(24, 12, 3, 3)
        compiled = jit(
            lambda x: F.conv2d(x, w, padding=1).relu().mean((2, 3)), None, batch_invariant=True
        )
        whole = compiled(x)
        self.same(compiled(x[:5]), whole[:5], rtol=0, atol=0)

    def test_a_decoding_layer_takes_few_launches(self):
        one, two = (decoding_step.count_launches(layers, library=False) for layers in (1, 2))
        self.assertLessEqual(two - one, 7)


class Bodies(Case):
    def test_scan_and_foreach_map(self):
        def function(xs):
            last, ys = scan(lambda h, x: ((h + x).tanh(), h * x), torch.zeros(3), xs)
            return foreach_map(torch.sub, [last, ys], [ys[0], xs])

        self.assertGreaterEqual(self.check(function, torch.randn(4, 3)), 4)

    def test_associative_scan_is_one_kernel(self):
        """The public function takes this path only for CUDA tensors."""

        def recur(a, b):
            return associative_scan_op(lambda a, b, c, d: [a * c, b * c + d], [a, b], ())[1] * 2

        a, b = torch.rand(50, 3), torch.randn(50, 3)
        for dynamic in False, True:
            torch.compiler.reset()
            self.assertLessEqual(self.check(recur, a, b, dynamic=dynamic), 3 if dynamic else 1)
        self.check_gradients(recur, a[:6], b[:6])

    def test_a_triton_kernel_writes_to_its_own_output(self):
        """Triton's interpreter stands in for its GPU."""

        def function(x):
            out = torch.empty_like(x)
            add_one[(1,)](x.exp(), out, 8)
            add_one[(1,)](out, x, 8)
            return out * x

        target = mock.Mock(get_current_target=lambda: GPUTarget("cuda", 90, 32))
        with (
            mock.patch("torch.utils._triton.has_triton", lambda **_: True),
            mock.patch.object(add_one, "run", InterpretedFunction(add_one.fn).run),
            mock.patch.object(triton.runtime.driver, "_active", target),
            record() as graphs,
        ):
            self.check(function, torch.randn(8))
        self.assertEqual(graphs[0].library_calls, {"launch_triton": 2})
        self.assertEqual(re.findall(r"spare = (\[.*?\])", graphs[0]._host.text), ["['out']", "[]"])


class Seeing(Case):
    def test_kernels_and_profiler_events_are_named_for_their_ops(self):
        compiled, x = jit(lambda x: F.gelu(x).softmax(0)), torch.randn(8)
        compiled(x)
        self.assertRegex(simulator.take_report()["kernels"][0]["name"], "^region_gelu_softmax_0")
        with torch.profiler.profile() as profile:
            compiled(x)
        self.assertIn("mlir_fusion: gelu, softmax", [event.name for event in profile.events()])

    def test_torch_logs_show_the_code(self):
        self.addCleanup(torch._logging.set_logs)
        torch._logging.set_logs(output_code=True)
        with self.assertLogs("torch._inductor.codecache.__output_code", "DEBUG") as logs:
            jit(torch.cosh)(torch.ones(3))
        self.assertRegex(logs.output[0], "(?s)def forward.*math.cosh")

    def test_costly_fallbacks_are_listed_once(self):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            for size in 4, 400, 401:
                jit(lambda x: torch.linalg.inv(x), fallback=True)(torch.eye(size))
                torch.compiler.reset()
                self.assertEqual(sum("linalg_inv" in str(w.message) for w in caught), size > 4)

    def test_fallback_random_gives_eagers_numbers(self):
        def function(x):
            return F.dropout(x, 0.5) + torch.randn(9) * torch.rand_like(x)

        results = []
        for f in function, jit(function, fallback_random=True):
            torch.manual_seed(0)
            results.append(f(torch.ones(9)))
        self.same(*results)


unittest.main()
