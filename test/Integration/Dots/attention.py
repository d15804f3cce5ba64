# REQUIRES: sim
# RUN: %python %s
"""Attention as the formula stores no scores, and skips the tiles that its mask rules out."""

import math
import unittest

import numpy as np

from benchmarks.programs import attention, wide
from benchmarks.workload import Spec, Workload
from utils import harness
from utils.harness import bf16, random

WIDTH = 32


def describe(length, heads):
    return [Spec((1, heads, length, WIDTH))] * 3


def write(mask, inputs):
    def program(xp, q, k, v, limit):
        positions = xp.arange(q.shape[-2], dtype=np.int32)
        scores = mask(
            xp,
            attention.multiply(xp, attention.group(q, q.shape[1]), k),
            positions[:, None],
            positions,
            limit,
        )
        weights = xp.exp(scores - scores.max(-1, keepdims=True))
        return attention.sum_over_keys(xp, weights / weights.sum(-1, keepdims=True), v)

    return Workload(program, "", [*inputs, Spec((), np.dtype(np.int32))]).mlir


def allow(condition, fill=-math.inf):
    return lambda xp, s, *places: xp.where(condition(*places), s, fill)


#: Each mask, and the most that it may leave of the products at length 8192 with a limit of 2048.
MASKS = {
    "causal": (allow(lambda i, j, n: j <= i), 0.55),
    "difference": (allow(lambda i, j, n: i - j >= 0), 0.55),
    "window": (allow(lambda i, j, n: (j <= i) & (i - j < 1024)), 0.16),
    "loaded_window": (allow(lambda i, j, n: (j <= i) & (j > i - n)), 0.3),
    "length": (allow(lambda i, j, n: j < n), 0.27),
    "prefix": (allow(lambda i, j, n: (j <= i) | (j < n)), 0.6),
    "added": (
        lambda xp, s, i, j, n: s + xp.where(j <= i, xp.zeros((), np.float32), -math.inf),
        0.55,
    ),
    "narrow": (
        lambda xp, s, i, j, n: wide(
            xp.where(j <= i, s.astype(bf16), xp._splat(-math.inf, (), "f32").astype(bf16))
        ),
        0.55,
    ),
    "finite": (allow(lambda i, j, n: j < n, -1e30), 1.01),
}


class Attention(unittest.TestCase):
    def test_masked_tiles_are_not_visited(self):
        length = 8192
        arrays = [np.zeros(spec.shape, bf16) for spec in describe(length, 3)]
        for name, (mask, share) in MASKS.items():
            with self.subTest(name):
                program = write(mask, describe(length, 3))
                flags = ["--arch=sm_90a", "--sim=blocks=spread:13 checks=none"]
                report = harness.run(program, [*arrays, np.int32(2048)], flags=flags).report
                (kernel,) = report["kernels"]
                found = harness.counters(kernel)["tensor_flops"] / (4 * 3 * length**2 * WIDTH)
                self.assertLessEqual(found, share)
                self.assertGreater(found, 0.7 * share)

    def test_each_warpgroup_skips_the_turns_outside_its_band(self):
        length, width = 1024, 128
        x = Spec((1, 24, length, width))
        q, k, v = (random(x.shape, bf16, seed) for seed in range(3))
        program = write(MASKS["loaded_window"][0], [x] * 3)
        flags = ["--arch=sm_90a", "--sim=blocks=3"]
        for window, turns in (128, 3), (1, 1), (0, 1):
            with self.subTest(window):
                result = harness.run(program, [q, k, v, np.int32(window)], [np.float32], flags)
                (kernel,) = result.report["kernels"]
                # Block 3 has rows 384 to 511. The late product runs once more than the first.
                per_half = 2 * 64 * 64 * width * (2 * turns + 1)
                self.assertEqual(kernel["tensor_flops"], 2 * per_half)
                if window:
                    rows, keys = np.arange(384, 512)[:, None], np.arange(length)
                    s = q[0, 0, 384:512].astype(np.float64) @ k[0, 0].astype(np.float64).T
                    s = np.where((keys <= rows) & (keys > rows - window), s, -np.inf)
                    p = np.exp(s - s.max(1, keepdims=True))
                    expected = p / p.sum(1, keepdims=True) @ v[0, 0].astype(np.float64)
                    found = result.outputs[0].reshape(24, length, width)[0, 384:512]
                    np.testing.assert_allclose(found, expected, atol=2e-2)

    def test_a_row_under_a_finite_mask_is_the_mean(self):
        q, k, v = (random((1, 2, 300, WIDTH), bf16, seed) for seed in range(3))
        program = write(MASKS["finite"][0], describe(300, 2))
        (y,) = harness.run(program, [q, k, v, np.int32(0)], [np.float32]).outputs
        mean = v.astype(np.float32).mean(2)[:, :, None, None]
        np.testing.assert_allclose(y, np.broadcast_to(mean, y.shape), atol=1e-3)

    def test_workspace_grows_no_faster_than_length(self):
        def measure(program, length, describe_others):
            x = Spec((1, 2, length, 64))
            text = Workload(program, "", [x, x, x, *describe_others(x)]).mlir
            flags = ["--arch=sm_90a", "--sim=blocks=0 checks=none"]
            return harness.run(text, flags=flags).report["workspace_bytes"]

        for program, others in (
            (attention.causal_attention, lambda x: []),
            (
                attention.causal_attention_gradient,
                lambda x: [x, Spec(x.shape[:3], np.dtype("f4")), x],
            ),
        ):
            with self.subTest(program.__name__):
                self.assertLessEqual(
                    measure(program, 102400, others), 10 * measure(program, 10240, others)
                )
                self.assertLess(measure(program, 102400, others), 102400 * 64)


unittest.main()
