# REQUIRES: sim
# RUN: %python %s
"""A scan that spans the grid reads once, and has the same bits in any order of blocks."""

import unittest

import numpy as np

from utils import harness

ACCUMULATE = {"add": np.add, "max": np.maximum, "xor": np.bitwise_xor}


def scan(declared, dim=0, kind="add"):
    return f"""
        !t = tensor<{declared}>
        func.func @f(%x: !t) -> !t {{
          %y = fusion.scan {kind} %x dim {dim} : !t
          return %y : !t
        }}"""


def by_hand(element, kind):
    """Tiles of 8 x 4, so that 513 elements of a column take three levels."""
    return f"""
        !t = tensor<?x6x{element}>
        func.func @f(%x: !t) -> !t {{
          %c0 = arith.constant 0 : index
          %n = tensor.dim %x, %c0 : !t
          %out = tensor.empty(%n) : !t
          %y = fusion.kernel axes(%i < %n, %j < 6) outs(%out : !t)
              schedule <dims [[0], [1]] outer [grid(d0, ?), grid(d1, ?)]
                        layout [lanes(d0, 8), lanes(d1, 4)]> {{
            %v = fusion.load %x[%i * 6 + %j] : !t
            %s = fusion.fold {kind} %v over(%i) running : {element}
            fusion.store %s, %out[%i * 6 + %j] : {element}, !t
          }}
          return %y : !t
        }}"""


class Relays(unittest.TestCase):
    def check(self, program, x, dim=0, kind="add"):
        result = harness.run(program, [x], [x.dtype], ["--sim=seed=7"])
        wanted = ACCUMULATE[kind].accumulate(x, dim, x.dtype)
        np.testing.assert_array_equal(result.outputs[0], wanted)
        return result.report

    def test_a_long_scan_reads_once(self):
        for declared, shape, dim in [
            ("3000001", (3000001,), 0),
            ("?", (2500000,), 0),
            ("?x?", (3, 900001), 1),
            ("65536x64", (65536, 64), 0),
        ]:
            with self.subTest(declared):
                x = harness.random(shape, np.int32)
                report = self.check(scan(f"{declared}xi32", dim), x, dim)
                (kernel,) = report["kernels"]
                large = [b for b in kernel["buffers"] if b["size"] == x.nbytes]
                self.assertLess(sum(b["read"] for b in large), 1.01 * x.nbytes)

    def test_every_level_and_its_ends(self):
        for length in 0, 1, 8, 9, 63, 64, 65, 512, 513, 4097, 5000:
            with self.subTest(length):
                self.check(by_hand("i32", "add"), harness.random((length, 6), np.int32) - 50)

    def test_totals_of_every_width_and_zeros_among_them(self):
        bits = np.random.default_rng(0).integers(-(2**63), 2**63, (700, 6))
        bits[:100] = 0
        for element, dtype, kind in [
            ("i64", np.int64, "add"),
            ("i64", np.int64, "xor"),
            ("i8", np.int8, "add"),
            ("f64", np.float64, "max"),
            ("f32", np.float32, "max"),
        ]:
            with self.subTest(element=element, kind=kind):
                self.check(by_hand(element, kind), bits.astype(dtype), kind=kind)

    def test_the_order_of_blocks_changes_no_bit(self):
        x = harness.random((2000000,), np.float32)
        first, second = (
            harness.run(scan("2000000xf32"), [x], [x.dtype], [f"--sim=seed={seed}", "--check"])
            for seed in (0, 5)
        )
        self.assertEqual(len(first.report["kernels"]), 1)
        np.testing.assert_array_equal(first.outputs[0], second.outputs[0])

    def test_each_turn_of_a_loop_starts_with_no_totals(self):
        program = """
            !t = tensor<1500000xi32>
            func.func @f(%x: !t, %turns: index) -> !t {
              %c0 = arith.constant 0 : index
              %c1 = arith.constant 1 : index
              %y = scf.for %i = %c0 to %turns step %c1 iter_args(%a = %x) -> !t {
                %b = fusion.scan add %a dim 0 : !t
                scf.yield %b : !t
              }
              return %y : !t
            }"""
        wanted = x = harness.random((1500000,), np.int32)
        for _ in range(3):
            wanted = np.cumsum(wanted, dtype=np.int32)
        result = harness.run(program, [x, np.int64(3)], [np.int32], ())
        np.testing.assert_array_equal(result.outputs[0], wanted)


if __name__ == "__main__":
    unittest.main()
