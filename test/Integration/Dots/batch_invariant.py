# REQUIRES: sim
# RUN: %python %s
"""With --batch-invariant, tensor cores give a row the same bits alone and in any batch."""

import sys
import unittest
from pathlib import Path

import numpy as np

from utils import harness

sys.path.insert(0, str(Path(__file__).parent / "Inputs"))
from products import einsum

NORMALIZED = """
  %e = tensor.empty() : TYPE
  %d = linalg.softmax dimension(1) ins(%c : TYPE) outs(%e : TYPE) -> TYPE"""


def multiply(formula, sizes, element, flags, rows, is_dynamic=False, after=""):
    operands = formula.partition("->")[0].split(",")
    x, w = (
        harness.random([sizes[axis] for axis in side], harness.DTYPES[element], seed)
        for seed, side in enumerate(operands)
    )
    x = x[rows]
    program = einsum(formula, sizes | {"m": "?" if is_dynamic else len(x)}, element, after=after)
    result = harness.run(program, [x, w], [np.float32], flags)
    flops = sum(harness.counters(kernel)["tensor_flops"] for kernel in result.report["kernels"])
    return result.outputs[0], flops


class BatchInvariant(unittest.TestCase):
    def check(self, formula, sizes, element, *flags, after=""):
        flags = ["--batch-invariant", "--check", *flags]
        whole, _ = multiply(formula, sizes, element, flags, slice(None), after=after)
        parts = [(slice(1, 2), False), (slice(2, 7), False)]
        for rows, is_dynamic in parts + [(slice(1, 2), True)] * (not after):
            with self.subTest(rows=rows, is_dynamic=is_dynamic):
                part, flops = multiply(formula, sizes, element, flags, rows, is_dynamic, after)
                self.assertGreater(flops, 0)
                np.testing.assert_array_equal(part, whole[rows])

    def test_matrices(self):
        sizes = {"m": 140, "n": 72, "k": 1032}
        self.check("mk,nk->mn", sizes, "bf16", "--arch=sm_90a")
        self.check("mk,kn->mn", sizes, "f16", "--arch=sm_80")

    def test_other_terms(self):
        sizes = {"m": 70, "n": 40, "k": 333}
        self.check("mk,nk->mn", sizes, "f8E4M3FN", "--arch=sm_90a")
        self.check("mk,nk->mn", sizes, "f32", "--arch=sm_90a", "--tf32")

    def test_a_single_column(self):
        self.check("mk,k->m", {"m": 70, "k": 520}, "bf16", "--arch=sm_90a")

    def test_a_sum_over_two_axes(self):
        self.check("mjk,kjn->mn", {"m": 70, "n": 24, "j": 9, "k": 40}, "bf16", "--arch=sm_90a")

    def test_a_fold_of_the_results(self):
        sizes = {"m": 140, "n": 96, "k": 256}
        self.check("mk,nk->mn", sizes, "bf16", "--arch=sm_90a", after=NORMALIZED)

    def test_without_the_flag_the_bits_follow_the_batch(self):
        sizes = {"m": 140, "n": 72, "k": 1032}
        whole, _ = multiply("mk,nk->mn", sizes, "bf16", ["--arch=sm_90a"], slice(None))
        part, _ = multiply("mk,nk->mn", sizes, "bf16", ["--arch=sm_90a"], slice(1, 2))
        self.assertFalse(np.array_equal(part, whole[1:2]))


unittest.main()
