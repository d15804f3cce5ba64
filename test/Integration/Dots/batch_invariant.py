# REQUIRES: sim
# RUN: %python %s
"""With --batch-invariant, tensor cores give a row the same bits alone and in any batch."""

import re
import sys
import unittest
from pathlib import Path

import numpy as np

from benchmarks.programs import wide
from benchmarks.workload import Spec, Workload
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


def project(x, w):
    return (wide(x)[:, None] * wide(w)).sum(-1)


def joined_terms(xp, x, w):
    return project(xp.concatenate([x, -x], 1), w)


def gathered_rows(xp, rows, w):
    return project(w[rows], w)


def repeated_terms(xp, x, w):
    return project(xp._broadcast(x[:, None], (x.shape[0], 2, 100)).reshape(x.shape[0], 200), w)


def project_rows(program, x):
    """Runs a traced program whose sum is a product."""
    inputs = [x, harness.random((72, 200), harness.bf16, 1)]
    text = Workload(program, "", [Spec(array.shape, array.dtype) for array in inputs]).mlir
    text = re.sub(r"(fusion.reduce add \S+ dims \S+)", r"\1 {fusion.product}", text)
    flags = ["--batch-invariant", "--check", "--arch=sm_90a"]
    result = harness.run(text, inputs, [np.float32], flags)
    return result.outputs[0], result.report["kernels"][-1]["tensor_flops"]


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

    def test_short_axes_that_masks_choose_along(self):
        for program, x in (
            (joined_terms, harness.random((70, 100), harness.bf16)),
            (gathered_rows, harness.random((70,), np.int32, high=72)),
        ):
            whole, _ = project_rows(program, x)
            for rows in 1, 2:
                with self.subTest(program.__name__, rows=rows):
                    part, flops = project_rows(program, x[:rows])
                    self.assertGreater(flops, 0)
                    np.testing.assert_array_equal(part, whole[:rows])

    def test_products_that_stay_off_tensor_cores_are_not_rounded(self):
        x = harness.random((70, 100), harness.bf16)
        (whole, flops), (part, _) = (project_rows(repeated_terms, rows) for rows in (x, x[:2]))
        self.assertEqual(flops, 0)
        np.testing.assert_array_equal(part, whole[:2])

    def test_without_the_flag_the_bits_follow_the_batch(self):
        sizes = {"m": 140, "n": 72, "k": 1032}
        whole, _ = multiply("mk,nk->mn", sizes, "bf16", ["--arch=sm_90a"], slice(None))
        part, _ = multiply("mk,nk->mn", sizes, "bf16", ["--arch=sm_90a"], slice(1, 2))
        self.assertFalse(np.array_equal(part, whole[1:2]))


unittest.main()
