# REQUIRES: sim
# RUN: %python %s
"""Targets that fetch their own updates get them all, however long or skewed the list is."""

import unittest

import numpy as np

from utils import harness


def program(updates, dest, element, kind="add", mode="atomic"):
    """Scatters along the axis that has a `*`, which is no part of its size."""
    axis = ["*" in size for size in updates.split("x")].index(True)
    sizes = updates.replace("*", "").split("x")
    owners = ["dest" if a == axis else "u" for a in range(len(sizes))]
    dims = "".join(
        f"%c{a} = arith.constant {a} : index\n%n{a} = tensor.dim %{owner}, %c{a} : !{owner[0]}\n"
        for a, owner in enumerate(owners)
    )
    origin = ", ".join("0" for _ in sizes)

    def dynamic(declared, but=None):
        names = [f"%n{a}" for a, size in enumerate(declared) if size == "?" and a != but]
        return f"sizes [{', '.join(names)}]" if names else ""

    index = ", ".join("%all" if a == axis else str(a) for a in range(len(sizes)))
    return f"""
        !u = tensor<{"x".join(sizes)}x{element}>
        !d = tensor<{dest}x{element}>
        !i = tensor<{"x".join(sizes)}xi64>
        !ids = tensor<{sizes[axis]}xi64>
        func.func @f(%u: !u, %dest: !d, %ids: !ids) -> !d {{
          {dims}
          // This says that the destination's rows are those of the updates.
          %old = fusion.slice %dest[{origin}] {dynamic(dest.split("x"))} : !d to !d
          %all = fusion.broadcast %ids dims [{axis}] {dynamic(sizes, axis)} : !ids to !i
          %y = fusion.scatter {kind} %u into %old[{index}] mode {mode} : !u into !d[!i]
          return %y : !d
        }}"""


def whole_numbers(shape, element, seed):
    """Their sums in f32 are the same in any order."""
    return np.random.default_rng(seed).integers(-3, 4, shape).astype(harness.DTYPES[element])


def runs(*lengths):
    """Returns a shuffled list in which each target has so many items."""
    return np.random.default_rng(0).permutation(np.repeat(np.arange(len(lengths)), lengths))


#: Long runs that start and end on a cut, next to one, and next to one another.
SKEWED = 64, 128, 0, 65, 63, 1, 0, 65, 200, 3, 2, 66


class Sums(unittest.TestCase):
    def check(self, updates, dest, element, shape, ids, targets, mode="atomic"):
        axis = shape.index(None)
        u, d = (
            whole_numbers([size if n is None else n for n in shape], element, seed)
            for seed, size in enumerate((len(ids), targets))
        )
        wanted = d.astype(np.float32)
        np.add.at(wanted.swapaxes(0, axis), ids, u.astype(np.float32).swapaxes(0, axis))
        text = program(updates, dest, element, mode=mode)
        result = harness.run(text, [u, d, ids], [d.dtype], ())
        np.testing.assert_array_equal(
            result.outputs[0].astype(np.float32), wanted.astype(d.dtype).astype(np.float32)
        )
        return result.report["kernels"]

    def test_long_runs_are_summed_in_pieces(self):
        cases = [("bf16", SKEWED), ("f8E5M2", SKEWED), ("f32", (0, 700)), ("f32", (640, 0))]
        for element, lengths in cases:
            with self.subTest(element=element, lengths=lengths):
                self.check("?x?*x?", "?x?x?", element, (2, None, 24), runs(*lengths), len(lengths))

    def test_no_thread_adds_a_long_run(self):
        ids = runs(3, 1500, 2)
        kernels = self.check("?x?*x?", "?x3x?", "bf16", (1, None, 256), ids, 3)
        read = sum(buffer["read"] for buffer in kernels[-1]["buffers"])
        self.assertLess(read, len(ids) * 256 * 2 // 10)

    def test_lists_of_every_class(self):
        # Targets that are compared with each item or counted, and each kind of sort.
        for items, mode in (0, "atomic"), (4097, "atomic"), (4097, "ordered"), (66000, "atomic"):
            ids = harness.random((items,), np.int64, high=900)
            with self.subTest(items=items, mode=mode):
                self.check("?x?*x?", "?x?x?", "f32", (1, None, 2), ids, 900, mode)

    def test_runs_along_the_innermost_axis_are_looked_up(self):
        for lengths in (3, 0, 1, 2) * 8, (90, 101, 0), SKEWED + (1,) * 40:
            ids, targets = runs(*lengths), len(lengths)
            for element in "bf16", "f32":
                with self.subTest(items=len(ids), element=element):
                    kernels = self.check(
                        f"?x?x{len(ids)}*", f"?x?x{targets}", element, (3, 47, None), ids, targets
                    )
                    self.assertIn("slabs", kernels[-1]["schedule"])

    def test_a_static_list(self):
        ids = runs(*SKEWED, *[0] * 2000)
        self.check("657*x3200", "2012x3200", "bf16", (None, 3200), ids, 2012)

    def test_the_call_chooses_by_the_length_of_a_row(self):
        ids = runs(5, 0, 1, 2)
        for element in "bf16", "f32":
            for width in 0, 40, 4100:
                with self.subTest(element=element, width=width):
                    kernels = self.check("?*x?", "?x?", element, (None, width), ids, 4)
                    # A sum by targets writes the result and little else.
                    written = sum(b["written"] for k in kernels for b in k["buffers"])
                    result = 4 * width * harness.DTYPES[element].itemsize
                    if width:
                        self.assertEqual(written < 1.5 * result, width > 4096)

    def test_a_bad_index_is_a_fault(self):
        for updates, dest, shape in [
            ("?x?*x?", "?x?x?", (1, None, 3)),
            ("?*x?", "?x?", (None, 3)),
            ("?*x?", "?x?", (None, 4100)),
        ]:
            for items, bad in (2, -1), (600, 7):
                u, d = (np.ones([n or size for n in shape], np.float32) for size in (items, 7))
                ids = np.r_[np.zeros(items - 1, np.int64), bad]
                with self.assertRaisesRegex(harness.ToolError, "index of the scatter is out of"):
                    harness.run(program(updates, dest, "f32"), [u, d, ids], [np.float32], ())


class Assignments(unittest.TestCase):
    PROGRAM = program("40*x8", "50x8", "f32", kind="", mode="ordered")

    def draw(self):
        u, d = harness.random((40, 8), np.float32), harness.random((50, 8), np.float32, seed=1)
        return u, d, harness.random((40,), np.int64, high=50)

    def test_a_small_table_takes_one_launch(self):
        self.assertEqual(len(harness.run(self.PROGRAM, self.draw()).report["kernels"]), 2)

    def test_a_bad_index_is_a_fault(self):
        u, d, ids = self.draw()
        for ids[5] in -1, 50, 1 << 32:
            with self.assertRaisesRegex(harness.ToolError, "index of the scatter is out of range"):
                harness.run(self.PROGRAM, [u, d, ids], [np.float32], ())


unittest.main()
