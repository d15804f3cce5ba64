# REQUIRES: sim
# RUN: %python %s
"""Each way of feeding tensor cores is taken where it should be, and gives exact sums."""

import itertools
import json
import re
import sys
import tempfile
import unittest
from pathlib import Path

import numpy as np

from benchmarks.products import suite
from utils import harness

sys.path.insert(0, str(Path(__file__).parent / "Inputs"))
from products import einsum, get_total

TMA, COPY, WARPGROUP, WARP = "cp.async.bulk.tensor", "cp.async.c", "wgmma.mma_async", "mma.sync"
PRODUCER, MULTICAST = "setmaxnreg", "multicast::cluster"

GROUPED = """
!terms = tensor<?x64x128xbf16>
func.func @grouped(%x: tensor<?x128xbf16>, %w: tensor<4x64x128xbf16>, %offsets: tensor<5xi32>)
    -> tensor<?x64xbf16> {
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %x, %c0 : tensor<?x128xbf16>
  %left = fusion.broadcast %x dims [0, 2] : tensor<?x128xbf16> to !terms
  %right = fusion.ragged_broadcast %w offsets %offsets : tensor<5xi32> sizes [%rows]
      : tensor<4x64x128xbf16> to !terms
  %terms = arith.mulf %left, %right : !terms
  %y = fusion.reduce add %terms dims [2] : !terms to tensor<?x64xbf16>
  return %y : tensor<?x64xbf16>
}"""

GROUPED_GRADIENT = """
!terms = tensor<?x136x264xbf16>
!sums = tensor<4x136x264xbf16>
func.func @gradient(%x: tensor<?x136xbf16>, %dy: tensor<?x264xbf16>, %offsets: tensor<5xi32>)
    -> !sums {
  %left = fusion.broadcast %x dims [0, 1] : tensor<?x136xbf16> to !terms
  %right = fusion.broadcast %dy dims [0, 2] : tensor<?x264xbf16> to !terms
  %terms = arith.mulf %left, %right : !terms
  %dw = fusion.ragged_reduce add %terms offsets %offsets : tensor<5xi32> : !terms to !sums
  return %dw : !sums
}"""


def draw(shape, element, seed=0):
    """Integers so small that their sums are exact in every type, in any order."""
    return np.random.default_rng(seed).integers(-1, 2, shape).astype(harness.DTYPES[element])


def get_ptx(program, arch):
    return harness.call(
        "fusion-compile", "-", f"--arch={arch}", "--emit=ptx", "-o=-", stdin=program
    )


class TensorCores(unittest.TestCase):
    def check(self, formula, sizes, element, arch, instructions, dynamic=""):
        declared = {axis: "?" if axis in dynamic else size for axis, size in sizes.items()}
        program = einsum(formula, declared, element)
        ptx = get_ptx(program, arch)
        for instruction in instructions:
            self.assertIn(instruction, ptx)
        inputs = [
            draw([sizes[axis] for axis in side], element, seed)
            for seed, side in enumerate(formula.partition("->")[0].split(","))
        ]
        total = harness.DTYPES[get_total(element)]
        (found,) = harness.run(program, inputs, [total], [f"--arch={arch}"]).outputs
        expected = np.einsum(formula, *(x.astype(np.float64) for x in inputs), optimize=True)
        np.testing.assert_array_equal(found, expected)

    def test_every_transposition_past_the_ends_of_tiles(self):
        sizes = {"m": 904, "n": 776, "k": 200}
        for formula in "mk,kn->mn", "km,nk->mn":
            with self.subTest(formula):
                self.check(formula, sizes, "bf16", "sm_90a", [TMA, WARPGROUP])
                self.check(formula, sizes, "f16", "sm_80", [COPY, WARP])

    def test_terms_of_one_byte(self):
        sizes = {"m": 776, "n": 776, "k": 272}
        for element in "i8", "f8E4M3FN":
            with self.subTest(element):
                self.check("mk,nk->mn", sizes, element, "sm_90a", [TMA, WARPGROUP])
                self.check("mk,kn->mn", sizes, element, "sm_80", [WARP])

    def test_rows_that_tma_cannot_take(self):
        self.check("mk,nk->mn", {"m": 776, "n": 776, "k": 204}, "bf16", "sm_90a", [COPY, WARPGROUP])
        self.check("mk,nk->mn", {"m": 776, "n": 776, "k": 201}, "bf16", "sm_90a", [WARPGROUP])

    def test_tf32_of_odd_rows(self):
        program = einsum("mk,nk->mn", {"m": 776, "n": 776, "k": 201}, "f32")
        report = harness.run(program, flags=["--arch=sm_90a", "--tf32", "--sim=blocks=0"]).report
        self.assertGreater(report["kernels"][0]["tensor_flops"], 0)

    def test_a_box_stops_at_the_end_of_its_batch(self):
        sizes = {"b": 9, "m": 200, "n": 136, "k": 200}
        self.check("bmk,bkn->bmn", sizes, "bf16", "sm_90a", [TMA + ".3d"])

    def test_a_slice_is_a_box_of_its_tensor(self):
        program = """
          !sums = tensor<200x264xf32>
          func.func @sliced(%x: tensor<210x400xbf16>, %w: tensor<328x264xbf16>) -> !sums {
            %part = tensor.extract_slice %x[3, 8] [200, 328] [1, 1]
                : tensor<210x400xbf16> to tensor<200x328xbf16>
            %zeros = arith.constant dense<0.0> : !sums
            %y = linalg.matmul ins(%part, %w : tensor<200x328xbf16>, tensor<328x264xbf16>)
                outs(%zeros : !sums) -> !sums
            return %y : !sums
          }"""
        ptx = get_ptx(program, "sm_90a")
        self.assertIn(TMA + ".2d", ptx)
        self.assertNotIn(TMA + ".3d", ptx)
        x, w = np.full((210, 400), np.nan, harness.bf16), draw((328, 264), "bf16", 1)
        x[3:203, 8:336] = part = draw((200, 328), "bf16")
        (found,) = harness.run(program, [x, w], [np.float32], ["--arch=sm_90a"]).outputs
        np.testing.assert_array_equal(found, part.astype(np.float32) @ w.astype(np.float32))

    def test_dynamic_sizes_down_to_none(self):
        for size in 130, 1, 0:
            with self.subTest(size):
                sizes = {"m": size, "n": 256, "k": 576}
                self.check("mk,kn->mn", sizes, "bf16", "sm_90a", [TMA], dynamic="m")
                sizes = {"m": 576, "n": 576, "k": size}
                self.check("km,kn->mn", sizes, "bf16", "sm_90a", [TMA], dynamic="k")

    def test_producers_of_a_pair_share_an_operand(self):
        for formula, element, m, k in (
            ("mk,nk->mn", "bf16", 130, 584),
            ("mk,kn->mn", "bf16", 1, 576),
            ("mk,nk->mn", "f8E4M3FN", 70, 656),
            ("mk,nk->nm", "i8", 72, 656),
        ):
            with self.subTest(formula=formula, element=element):
                sizes = {"m": m, "n": 2040, "k": k}
                self.check(formula, sizes, element, "sm_90a", [PRODUCER, MULTICAST], dynamic="m")

    def test_ragged_groups_and_rows_in_none(self):
        x, w = draw((300, 128), "bf16"), draw((4, 64, 128), "bf16", 1)
        offsets = np.array([3, 140, 140, 141, 290], np.int32)
        expected = np.zeros((300, 64))
        for start, end, weights in zip(offsets, offsets[1:], w, strict=False):
            expected[start:end] = x[start:end].astype(np.float64) @ weights.astype(np.float64).T
        for arch in "sm_80", "sm_90a":
            result = harness.run(GROUPED, [x, w, offsets], [harness.bf16], [f"--arch={arch}"])
            self.assertIn("on tensor cores", result.report["kernels"][0]["schedule"])
            np.testing.assert_array_equal(result.outputs[0].astype(np.float64), expected)

    def test_the_gradient_of_ragged_groups_visits_only_their_rows(self):
        x, dy = draw((600, 136), "bf16"), draw((600, 264), "bf16", 1)
        x[:3] = dy[590:] = np.nan
        offsets = np.array([3, 240, 240, 241, 590], np.int32)
        expected = [
            x[start:end].astype(np.float64).T @ dy[start:end].astype(np.float64)
            for start, end in itertools.pairwise(offsets)
        ]

        def run(arch, offsets):
            return harness.run(GROUPED_GRADIENT, [x, dy, offsets], [harness.bf16], [arch])

        for arch in "--arch=sm_80", "--arch=sm_90a":
            result, one = run(arch, offsets), run(arch, np.array([3, 3, 3, 3, 590], np.int32))
            np.testing.assert_array_equal(result.outputs[0].astype(np.float64), expected)
            flops = [sum(k["tensor_flops"] for k in r.report["kernels"]) for r in (result, one)]
            self.assertTrue(0 < flops[1] <= flops[0] <= 1.2 * flops[1], flops)
        with self.assertRaisesRegex(harness.ToolError, "ragged_reduce decrease or lie outside"):
            run(arch, np.array([0, 300, 200, 200, 300], np.int32))

    def test_ragged_groups_of_unknown_width(self):
        program = """
          !rows = tensor<?x?xf32>
          !terms = tensor<?x?x?xf32>
          func.func @grouped(%x: !rows, %w: tensor<1x?x?xf32>, %offsets: tensor<2xi32>) -> !rows {
            %c0 = arith.constant 0 : index
            %c1 = arith.constant 1 : index
            %rows = tensor.dim %x, %c0 : !rows
            %width = tensor.dim %w, %c1 : tensor<1x?x?xf32>
            %left = fusion.broadcast %x dims [0, 2] sizes [%width] : !rows to !terms
            %right = fusion.ragged_broadcast %w offsets %offsets : tensor<2xi32> sizes [%rows]
                : tensor<1x?x?xf32> to !terms
            %terms = arith.mulf %left, %right : !terms
            %y = fusion.reduce add %terms dims [2] : !terms to !rows
            return %y : !rows
          }"""
        x, w = draw((70, 12), "f32"), draw((1, 5, 12), "f32", 1)
        (found,) = harness.run(program, [x, w, np.array([0, 70], np.int32)], [np.float32]).outputs
        np.testing.assert_array_equal(found, x @ w[0].T)

    def test_bad_offsets_raise_the_flag(self):
        x, w = draw((300, 128), "bf16"), draw((4, 64, 128), "bf16", 1)
        for offsets in [-1, 0, 9, 9, 300], [0, 9, 9, 300, 301], [0, 300, 200, 200, 300]:
            with self.assertRaisesRegex(harness.ToolError, "decrease or lie outside the rows"):
                harness.run(GROUPED, [x, w, np.array(offsets, np.int32)], flags=[])

    def test_a_file_for_sm_90_holds_both_forms(self):
        with tempfile.TemporaryDirectory() as folder:
            for element, targets in ("bf16", 2), ("f32", 1):
                for archs in "sm_90", "sm_90a,sm_90":
                    program = einsum("mk,kn->mn", dict.fromkeys("mnk", 1024), element)
                    file = Path(folder, "product.fusion")
                    harness.call(
                        "fusion-compile", "-", f"--arch={archs}", "-o", file, stdin=program
                    )
                    text = harness.call("fusion-run", file, "--describe")
                    self.assertEqual(text.count("target sm_90"), 2 if "," in archs else targets)

    def test_a_block_takes_tile_after_tile(self):
        program = einsum("mk,nk->mn", {"m": 904, "n": 776, "k": 200}, "bf16")
        command = "fusion-compile", "-", "--arch=sm_90a", "--emit=scheduled", "-o=-"
        scheduled, count = re.subn(
            r"outer \[grid\((d.), \?\), grid\((d.), \?\),",
            r"outer [serial(\1, ?), serial(\2, ?), grid(\1, 3), grid(\2, 2),",
            harness.call(*command, stdin=program),
        )
        self.assertEqual(count, 1)
        self.assertIn(TMA, get_ptx(scheduled, "sm_90a"))
        x, w = draw((904, 200), "bf16"), draw((776, 200), "bf16", 1)
        (found,) = harness.run(scheduled, [x, w], [np.float32], ["--arch=sm_90a"]).outputs
        np.testing.assert_array_equal(found, x.astype(np.float32) @ w.astype(np.float32).T)

    def test_a_pair_takes_tile_after_tile(self):
        sizes = {"m": 4096, "n": 4096, "k": 200}
        command = "fusion-compile", "-", "--arch=sm_90a", "--emit=scheduled", "-o=-"
        scheduled = harness.call(*command, stdin=einsum("mk,nk->mn", sizes, "bf16"))
        scheduled, count = re.subn(
            r"outer \[grid\((d.), \?\), grid\((d.), \?\), grid\(d., \d+\),",
            r"outer [serial(\1, ?), serial(\2, ?), grid(\1, 1), grid(\2, 2),",
            scheduled.replace("4096", "776"),
        )
        self.assertEqual(count, 1)
        self.assertIn(MULTICAST, get_ptx(scheduled, "sm_90a"))
        x, w = draw((776, 200), "bf16"), draw((776, 200), "bf16", 1)
        (found,) = harness.run(scheduled, [x, w], [np.float32], ["--arch=sm_90a"]).outputs
        np.testing.assert_array_equal(found, x.astype(np.float32) @ w.astype(np.float32).T)

    def test_the_tuner_tries_other_tiles_and_stages(self):
        program = einsum("mk,nk->mn", {"m": 128, "n": 256, "k": 512}, "bf16")
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "tuning.json")
            harness.run(program, flags=[f"--tune={file}", "--tune-candidates=8", "--check"])
            tuning = json.loads(file.read_text())
            command = "fusion-compile", "-", "--arch=sm_90a", "--emit=scheduled", "-o=-"
            (choice,) = tuning["choices"]
            self.assertNotIn(choice["schedule"], harness.call(*command, stdin=program))
            choice["stages"] = 2
            file.write_text(json.dumps(tuning))
            tuned = harness.call(*command, f"--tuning={file}", stdin=program)
            self.assertIn(choice["schedule"], tuned)
            self.assertIn("stages 2", tuned)

    def test_a_rotation_of_the_results_stores_no_sums(self):
        (rope,) = suite.select("qkv_rope")
        report = harness.run(
            rope.mlir, flags=["--arch=sm_90a", "--sim=blocks=0 checks=none"]
        ).report
        self.assertEqual(report["workspace_bytes"], 0)


unittest.main()
