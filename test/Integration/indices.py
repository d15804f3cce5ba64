# REQUIRES: sim
# RUN: %python %s
"""Positions among dynamic sizes are split exactly, in 32 bits only where those hold them."""

import random
import unittest

import numpy as np

from benchmarks import table
from benchmarks.tracing import Dynamic
from benchmarks.workload import Spec, Workload
from utils import harness

COUNT = 3000
# A window of a flat tensor that is never stored, whose elements spell their own positions.
DIGITS = f"""
    !t = tensor<?x?x?xi64>
    func.func @f(%a: index, %b: index, %c: index, %start: index) -> tensor<{COUNT}xi64> {{
      %i = fusion.iota dim 0 sizes [%a, %b, %c] : !t
      %j = fusion.iota dim 1 sizes [%a, %b, %c] : !t
      %k = fusion.iota dim 2 sizes [%a, %b, %c] : !t
      %twice = arith.addi %j, %j : !t
      %ij = arith.xori %i, %twice : !t
      %square = arith.muli %k, %k : !t
      %ijk = arith.addi %ij, %square : !t
      %ab = arith.muli %a, %b : index
      %n = arith.muli %ab, %c : index
      %flat = fusion.reshape %ijk sizes [%n] : !t to tensor<?xi64>
      %y = fusion.slice %flat[%start] : tensor<?xi64> to tensor<{COUNT}xi64>
      return %y : tensor<{COUNT}xi64>
    }}"""
TURN = """
    !t = tensor<?x?x?x?xi16>
    func.func @f(%x: !t) -> !t {
      %y = fusion.permute %x dims [2, 0, 3, 1] : !t to !t
      return %y : !t
    }"""


class Indices(unittest.TestCase):
    def test_short_and_long_divisors_near_their_multiples(self):
        draw = random.Random(0)
        sizes = [1, 2, 3, 7, 255, 32767, 32768, 32769, 2**31 - 1, 2**32 + 5]
        pairs = [(b, c) for b in sizes for c in sizes if b * c <= 2**38]
        for b, c in draw.sample(pairs, 24):
            a = 2**40 // (b * c)
            near = draw.choice([2**20, 2**31, 2**32, 2**39])
            start = max(near - near % draw.choice([1, c, b * c]) - COUNT // 2, 0)
            with self.subTest(b=b, c=c, start=start):
                inputs = [np.int64(n) for n in (a, b, c, start)]
                (found,) = harness.run(DIGITS, inputs, [np.int64], ()).outputs
                i, j, k = np.unravel_index(np.arange(COUNT) + start, (a, b, c))
                np.testing.assert_array_equal(found, (i ^ 2 * j) + k * k)

    def test_a_small_tensor_takes_the_narrow_twin(self):
        x = harness.random((5, 67, 3, 131), np.int16, high=30000)
        result = harness.run(TURN, [x], [np.int16], ())
        np.testing.assert_array_equal(result.outputs[0], x.transpose(2, 0, 3, 1))
        self.assertRegex(result.report["kernels"][0]["name"], "_32$")

    def test_amounts_whose_bounds_would_wrap(self):
        program = """
            !t = tensor<?x?x?xi16>
            func.func @f(%x: !t, %low: index, %high: index) -> !t {
              %zero = arith.constant 0 : i16
              %once = fusion.pad %x, %zero low [%low, 0, 0] high [%high, 0, 1] : !t to !t
              %twice = fusion.pad %once, %zero low [%low, 0, 0] high [%high, 0, 0] : !t to !t
              %y = fusion.permute %twice dims [1, 0, 2] : !t to !t
              return %y : !t
            }"""
        x = harness.random((5, 64, 128), np.int16) + 1
        for amount in 2**32, 2**62:
            inputs = [x, np.int64(amount), np.int64(-amount)]
            (found,) = harness.run(program, inputs, [np.int16], ()).outputs
            np.testing.assert_array_equal(found, np.zeros((64, 5, 129), np.int16))

    def test_a_tensor_past_31_bits_does_not(self):
        def turn(_, x):
            return x.transpose(2, 0, 3, 1)

        large = Spec(tuple(map(Dynamic, (67, 4099, 61, 131))), harness.DTYPES["bf16"])
        (kernel,) = table.simulate(Workload(turn, "", [large])).launches
        self.assertNotRegex(kernel["name"], "_32$")


if __name__ == "__main__":
    unittest.main()
