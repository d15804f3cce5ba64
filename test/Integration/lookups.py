# REQUIRES: sim
# RUN: %python %s
"""A gather along the innermost axis reads its rows once, and looks the elements up on chip."""

import unittest

import numpy as np

from utils import harness

TYPES = {np.int8: "i8", np.int16: "i16", np.int32: "i32", np.int64: "i64"}


def tensor(shape, dtype):
    return f"tensor<{''.join(f'{size}x' for size in shape)}{TYPES[dtype]}>"


def take(rows, width, count, dtype, is_shared=True):
    """Returns a program that takes `count` elements of each row."""
    x, y = tensor((rows, width), dtype), tensor((rows, count), dtype)
    each = tensor((rows, count), np.int64)
    given = tensor((count,), np.int64) if is_shared else each
    sizes = "sizes [%rows]" if rows == "?" else ""
    return f"""
        func.func @f(%x: {x}, %ids: {given}) -> {y} {{
          %c0 = arith.constant 0 : index
          %rows = tensor.dim %x, %c0 : {x}
          %all = fusion.broadcast %ids dims {[1] if is_shared else [0, 1]} {sizes}
              : {given} to {each}
          %y = fusion.gather %x[0, %all] : {x}[{each}] to {y}
          return %y : {y}
        }}"""


class Lookups(unittest.TestCase):
    def check(self, program, inputs, wanted):
        result = harness.run(program, inputs, [wanted.dtype], ())
        np.testing.assert_array_equal(result.outputs[0], wanted)
        self.assertIn("slabs", result.report["kernels"][-1]["schedule"])

    def test_rows_of_any_length_and_alignment(self):
        for rows, width, count, dtype in [
            (37, 4096, 4096, np.int16),
            (37, 1001, 1500, np.int8),
            (701, 83, 80, np.int32),
            (5, 12185, 9001, np.int32),
            (301, 321, 321, np.int64),
        ]:
            x = harness.random((rows, width), dtype)
            ids = np.random.default_rng(0).integers(width, size=(rows, count))
            ids[:, :2] = 0, width - 1
            with self.subTest(width=width):
                self.check(take(rows, width, count, dtype), [x, ids[0]], x[:, ids[0]])
                self.check(take("?", width, count, dtype), [x, ids[0]], x[:, ids[0]])
                wanted = np.take_along_axis(x, ids, 1)
                self.check(take(rows, width, count, dtype, is_shared=False), [x, ids], wanted)

    def test_a_bad_index_is_a_fault(self):
        x = harness.random((37, 1024), np.int32)
        for bad in -1, 1024, 1 << 40:
            ids = np.arange(1024)
            ids[7] = bad
            with self.assertRaisesRegex(harness.ToolError, "index of the gather is out of range"):
                harness.run(take(37, 1024, 1024, np.int32), [x, ids], [np.int32], ())

    def test_an_assignment_along_rows_becomes_a_lookup(self):
        program = """
            func.func @f(%u: tensor<512x1000xi16>, %dest: tensor<512x1100xi16>,
                         %ids: tensor<1000xi64>) -> tensor<512x1100xi16> {
              %all = fusion.broadcast %ids dims [1] : tensor<1000xi64> to tensor<512x1000xi64>
              %y = fusion.scatter %u into %dest[0, %all] mode unique
                  : tensor<512x1000xi16> into tensor<512x1100xi16>[tensor<512x1000xi64>]
              return %y : tensor<512x1100xi16>
            }"""
        updates, dest = (harness.random((512, width), np.int16) for width in (1000, 1100))
        ids = np.random.default_rng(0).permutation(1100)[:1000]
        wanted = dest.copy()
        wanted[:, ids] = updates
        self.check(program, [updates, dest, ids], wanted)

    def test_a_softmax_across_the_rows_gathers_once(self):
        program = """
            !t = tensor<128x32x15937xf32>
            !r = tensor<32x15937xf32>
            func.func @f(%x: !t, %ids: tensor<15937xi64>, %bias: !t) -> !t {
              %all = fusion.broadcast %ids dims [2] : tensor<15937xi64> to tensor<128x32x15937xi64>
              %taken = fusion.gather %x[0, 1, %all] : !t[tensor<128x32x15937xi64>] to !t
              %top = fusion.reduce max %taken dims [0] : !t to !r
              %tops = fusion.broadcast %top dims [1, 2] : !r to !t
              %gap = arith.subf %taken, %tops : !t
              %weight = math.exp %gap : !t
              %sum = fusion.reduce add %weight dims [0] : !t to !r
              %sums = fusion.broadcast %sum dims [1, 2] : !r to !t
              %share = arith.divf %weight, %sums : !t
              %y = arith.addf %share, %bias : !t
              return %y : !t
            }"""
        scheduled = harness.call("fusion-compile", "-", "--emit=scheduled", "-o=-", stdin=program)
        self.assertRegex(scheduled, r"fusion\.load %arg0\[.* kept")


unittest.main()
