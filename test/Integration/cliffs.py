# REQUIRES: sim
# RUN: %python %s
"""Ordinary programs that one wrong choice would make several times slower."""

import math
import unittest

import numpy as np

from benchmarks import table
from benchmarks import tracing as xp
from benchmarks.programs import wide
from benchmarks.tracing import Dynamic
from benchmarks.workload import Spec, Workload
from utils import harness
from utils.harness import DTYPES


def make(function, shapes, dtype):
    def program(_, *arguments):
        return function(*map(wide, arguments)).astype(DTYPES[dtype])

    return Workload(program, "", [Spec(shape, DTYPES[dtype]) for shape in shapes])


def sample(function, *shapes, dtype="bf16"):
    """Returns the counters of each launch."""
    launches = table.simulate(make(function, shapes, dtype), watchdog=1_000_000).launches
    return [launch | harness.counters(launch) for launch in launches]


def check(function, *shapes, dtype="bf16"):
    """Compares it with the reference, and returns the launches."""
    sizes = [f"--size=arg{n}={'x'.join(map(str, shape))}" for n, shape in enumerate(shapes)]
    return harness.run(make(function, shapes, dtype).mlir, flags=["--check", *sizes]).report[
        "kernels"
    ]


def total(launches, what):
    return sum(launch["estimate"][what] for launch in launches)


def softmax(x, axis):
    e = xp.exp(x - x.max(axis, keepdims=True))
    return e / e.sum(axis, keepdims=True)


def pool(x):
    return xp.maximum(xp.maximum(x[..., :-2], x[..., 1:-1]), x[..., 2:])


class Reuse(unittest.TestCase):
    def test_a_row_of_statistics_is_loaded_once_for_several_rows(self):
        def scale(x, mean, spread):
            return (x - mean[None, :]) * spread[None, :]

        launches = sample(scale, (1024, 69445), (69445,), (69445,))
        self.assertLess(total(launches, "l2_bytes"), 1.5 * 4 * 1024 * 69445)
        check(scale, (37, 69445), (69445,), (69445,))

    def test_a_fold_inside_a_softmax_is_not_repeated_in_each_pass(self):
        launches = sample(lambda x: softmax(x.max(2), 0), (25, 224, 5781), dtype="f32")
        self.assertLess(total(launches, "dram_bytes"), 1.1 * 4 * 25 * 224 * 5781)

    def test_no_block_repeats_a_fold_of_any_length(self):
        launches = sample(lambda x: pool(x - x.mean(0, keepdims=True)), (Dynamic(1 << 26),))
        self.assertLess(total(launches, "l2_bytes"), 1.2 * 6 * (1 << 26))

    def test_a_variance_down_dynamic_columns_reads_once(self):
        def variance(x):
            gap = x - x.mean(0, keepdims=True)
            return (gap * gap).mean(0)

        launches = sample(variance, (Dynamic(500000), Dynamic(512)))
        self.assertLess(total(launches, "dram_bytes"), 1.1 * 2 * 500000 * 512)

    def test_few_long_dynamic_columns_are_spread(self):
        launches = sample(lambda x: softmax(x, 0), (Dynamic(1 << 20), Dynamic(65)), dtype="f32")
        for launch in launches[0], launches[-1]:
            self.assertTrue(132 <= math.prod(launch["grid"]) <= 1 << 17, launch["grid"])

    def test_two_long_folds_that_one_pass_cannot_join_are_spread(self):
        launches = sample(lambda x: (x / (x * x).sum(0, keepdims=True)).max(0), (Dynamic(1 << 28),))
        self.assertGreaterEqual(min(math.prod(launch["grid"]) for launch in launches), 132)

    def test_a_small_batch_of_huge_rows_is_spread(self):
        launches = sample(lambda x: x.max((1, 2)), (Dynamic(16), 7168, 8, 16))
        self.assertGreaterEqual(math.prod(launches[0]["grid"]), 132)

    def test_short_dynamic_rows_get_no_warp_each(self):
        rows = 1 << 22
        (launch,) = sample(
            lambda x: xp.pad(x, [(0, 0), (1, 3)]), (Dynamic(rows), Dynamic(8)), dtype="f32"
        )
        self.assertLess(math.prod(launch["grid"]) * math.prod(launch["block"]), 4 * rows)


class Stores(unittest.TestCase):
    def test_short_rows_are_stored_in_whole_sectors(self):
        (launch,) = check(lambda x: x.transpose(1, 0), (11, 49973))
        self.assertLess(sum(b["written"] for b in launch["buffers"]), 1.05 * 2 * 11 * 49973)

    def test_a_scan_is_transposed_on_chip(self):
        launches = sample(lambda x: x.transpose(2, 0, 1).cumsum(2), (16, 3072, 8192))
        self.assertEqual(len(launches), 1)
        check(lambda x: x.transpose(2, 0, 1).cumsum(2), (3, 200, 520))

    def test_a_long_scan_of_a_few_dynamic_rows_has_many_blocks(self):
        def scan(_, x, ids):
            return x[:, ids].cumsum(1).transpose(1, 0)

        length = 615051
        ids = Spec((length,), np.dtype("int64"), "index", length)
        workload = Workload(scan, "", [Spec((Dynamic(14), length), DTYPES["f32"]), ids])
        launches = table.simulate(workload, watchdog=1_000_000).launches
        self.assertGreater(math.prod(launches[-1]["grid"]), 100)

    def test_a_short_softmax_between_two_long_axes(self):
        check(lambda x: softmax(x, 1).transpose(2, 1, 0), (264, 6, 520))


class Pieces(unittest.TestCase):
    def assert_reads_once(self, launches, size):
        read = sum(b["read"] for k in launches for b in k["buffers"] if b["size"] == size)
        self.assertEqual(round(read / size), 1)

    def test_a_norm_writes_its_part_of_a_concatenation(self):
        def join(x, y):
            return xp.concatenate([y, softmax(x, 0)], 0)

        self.assert_reads_once(check(join, (1100, 2048), (3, 2048)), 2 * 1100 * 2048)

    def test_the_ends_of_a_pad_are_filled_apart(self):
        def pad(x):
            return xp.pad(softmax(x, 1), [(0, 1), (2, 3)])

        self.assert_reads_once(check(pad, (1601, 4096)), 2 * 1601 * 4096)
        check(pad, (Dynamic(0), 4096))
        check(pad, (Dynamic(5), Dynamic(77)))

    def test_a_scan_writes_its_part(self):
        def join(x, y):
            return xp.concatenate([x.cumsum(0), y], 0)

        launches = check(join, (2200000,), (Dynamic(9),), dtype="f32")
        self.assert_reads_once(launches, 4 * 2200000)
        written = sum(b["written"] for k in launches for b in k["buffers"])
        np.testing.assert_allclose(written, 4 * 2200009, rtol=0.02)


if __name__ == "__main__":
    unittest.main()
