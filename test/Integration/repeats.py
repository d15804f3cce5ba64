# REQUIRES: sim
# RUN: %python %s
"""Layers that are alike are compiled once, and keep their own tensors, tickets and lines."""

import unittest

import numpy as np

from utils import harness

LAYERS = range(4)


def stack(kind, table, layer, count):
    """Each layer takes `%x{n}` and a table `%w{n}`, and defines `%y{n}`."""
    tables = ", ".join(f"%w{n}: {table}" for n in range(count))
    lines = [f"func.func @f(%x0: {kind}, {tables}) -> {kind} {{"]
    for n in range(count):
        own = layer.format(n=n, t=kind, u=table).splitlines()
        own.append(f"%x{n + 1} = fusion.boundary %y{n} : {kind}")
        lines += (f'{line} loc("layer.py":{n}:1)' for line in own)
    return "\n".join([*lines, f"return %x{count} : {kind}", "}"])


def count_functions(program):
    """`fusion-opt` verifies after each pass. No pass up to here merges functions."""
    passes = "simplify", "segment", "schedule", "fit-clusters", "split-folds", "to-tiles"
    tiles = harness.call("fusion-opt", *(f"--fusion-{name}" for name in passes), stdin=program)
    return tiles.count("gpu.func ")


class Repeats(unittest.TestCase):
    def stack(self, *parts):
        program = stack(*parts, len(LAYERS))
        self.assertEqual(count_functions(program), count_functions(stack(*parts, 2)))
        return program

    def test_a_fault_names_its_own_layer(self):
        layer = "%y{n} = fusion.gather %w{n}[%x{n}] : {u}[{t}] to {t}"
        program = self.stack("tensor<8xi32>", "tensor<8xi32>", layer)
        x = np.arange(8, dtype=np.int32)
        tables = [np.roll(x, n) for n in LAYERS]
        found = harness.run(program, [x, *tables], [np.int32]).outputs[0]
        np.testing.assert_array_equal(found, np.roll(x, sum(LAYERS)))
        for n in LAYERS[1:]:
            with self.assertRaisesRegex(harness.ToolError, f"out of range, at layer.py:{n}:1"):
                harness.run(program, [x, *tables[: n - 1], x + 1, *tables[n:]], [np.int32])

    def test_folds_over_clusters_and_over_the_grid(self):
        layer = """%a{n} = arith.xori %x{n}, %w{n} : {t}
            %b{n} = fusion.reduce add %a{n} dims [0] : {t} to tensor<i32>
            %c{n} = fusion.broadcast %b{n} dims [] : tensor<i32> to {t}
            %y{n} = arith.addi %c{n}, %w{n} : {t}"""
        dynamic = "%z{n} = arith.constant 0 : index\n%s{n} = tensor.dim %x0, %z{n} : {t}\n"
        dynamic += layer.replace("dims []", "dims [] sizes [%s{n}]")
        for declared, sizes in (65536, [65536]), (1 << 20, [1 << 20]), ("?", [5, 70001]):
            kind = f"tensor<{declared}xi32>"
            program = self.stack(kind, kind, dynamic if declared == "?" else layer)
            for size in sizes:
                inputs = [harness.random([size], np.int32, n) for n in range(len(LAYERS) + 1)]
                expected = inputs[0]
                for table in inputs[1:]:
                    expected = (expected ^ table).sum(dtype=np.int32) + table
                found = harness.run(program, inputs, [np.int32]).outputs[0]
                np.testing.assert_array_equal(found, expected)


unittest.main()
