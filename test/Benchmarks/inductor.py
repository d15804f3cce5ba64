"""A few graphs hold their own against Inductor, and the comparison can tell when one does not."""

# REQUIRES: torch, triton, package, ptxas
# RUN: rm -rf %t && %python %s %t

import sys
import unittest
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from benchmarks.inductor import cache, check, command, cost, replay, report, suite
from benchmarks.inductor.cost import Cost, Launch, Measurement
from benchmarks.inductor.recording import AtenCall, Storage, TritonCall, View

# isort: split
import torch

FOLDER = Path(sys.argv.pop())


def view(number, *shape, layout=torch.contiguous_format):
    x = torch.empty(shape, device="meta", memory_format=layout)
    return View(Storage(number, x.nbytes), x.dtype, shape, x.stride(), 0)


class Graphs(unittest.TestCase):
    def test_some_meet_the_limits(self):
        pattern = "^(add_rms_norm|cross_entropy|group_norm|embedding|mixture_of_experts)$"
        args = SimpleNamespace(pattern=pattern, check=False, cache=FOLDER, dump=FOLDER, chart=None)
        with mock.patch.object(replay, "run_region", wraps=replay.run_region) as regions:
            self.assertEqual(command.run(args), [])
        # The tokens' order is whole, although most blocks of other launches never ran.
        call, memory, _ = regions.call_args.args
        (order,) = (x for x in memory.tensors(call.args) if x.dtype == torch.int64)
        self.assertEqual(sorted(order.tolist()), list(range(32768)))
        self.assertIn("triton_red_fused", (FOLDER / "group_norm.inductor.txt").read_text())
        self.assertIn("func.func", (FOLDER / "group_norm.fusion.txt").read_text())

        # It reads the logits in each pass, writes their gradient, and keeps only the logits.
        (graph,) = suite.select("^cross_entropy$")
        theirs, logits = cache.measure_inductor(FOLDER, graph), 2 * 4096 * 128256
        self.assertAlmostEqual(sum(k.bytes for k in theirs.launches) / logits, 3, delta=0.03)
        self.assertAlmostEqual(theirs.saved_bytes / logits, 1, delta=0.001)

    def test_results_are_right_and_a_planted_error_is_caught(self):
        args = SimpleNamespace(pattern="^bias_gelu$", check=True, cache=FOLDER)
        self.assertEqual(command.run(args), [])

        (graph,) = suite.select(args.pattern)
        recording = cache.record_inductor(FOLDER, graph, True)
        forward = next(c for c in recording.calls if isinstance(c, TritonCall)).candidates[0]
        forward.ptx = forward.ptx.replace("0f3F000000", "0f3F080000")  # GELU's half grows by 6%.
        (error,) = check.find_errors(graph, recording)
        self.assertIn("result 0", error)


class Rules(unittest.TestCase):
    def test_each_kind_of_loss_is_found(self):
        theirs = Cost(launches=3, bytes=1000, saved_bytes=50, microseconds=9)
        for change, count in [
            ({"bytes": 1020}, 0),
            ({"bytes": 1021}, 1),
            ({"launches": 4}, 1),
            ({"saved_bytes": 51}, 1),
        ]:
            row = report.Comparison("x", replace(theirs, **change), theirs)
            self.assertEqual(len(list(report.misses([row]))), count, change)
        (miss,) = report.misses([report.Comparison(g.name, theirs, theirs) for g in suite.CORE])
        self.assertIn("mean is 1.000", miss)

    def test_only_the_excess_of_products_counts(self):
        kernel, product = Launch("kernel", 10, 1), Launch("mm", 500, 1, is_product=True)
        one, two = Measurement([kernel, product], 0), Measurement([kernel, product, product], 0)
        self.assertEqual((one.cost_beside(two).launches, one.cost_beside(two).bytes), (1, 10))
        self.assertEqual((two.cost_beside(one).launches, two.cost_beside(one).bytes), (2, 510))

    def test_a_convolution_pays_for_its_transposes_and_its_bias(self):
        x, bias = view(0, 2, 4, 5, 5), view(1, 4)
        filters, y = (view(n, *x.shape, layout=torch.channels_last) for n in (2, 3))
        call = AtenCall("aten.convolution.default", (x, filters, bias), {}, y, [x, filters], [y])
        launches = [(k.bytes // x.bytes, k.is_product) for k in cost.of_op(call)]
        self.assertEqual(launches, [(2, False), (2, False), (3, True)])


unittest.main()
