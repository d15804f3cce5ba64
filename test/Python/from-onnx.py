"""ONNX models convert to a program and its weights, or are refused with advice that works."""

# REQUIRES: sim, onnx, torch_mlir
# RUN: rm -rf %t && mkdir %t && cd %t && %python %s

import subprocess
import sys
import unittest
from pathlib import Path

import numpy as np
import onnx
from numpy.testing import assert_allclose, assert_array_equal
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator
from safetensors.numpy import load_file

import mlir_fusion
from benchmarks.exports import onnx_nodes
from mlir_fusion import CompileError
from mlir_fusion.onnx import convert
from utils import harness


def floats(*shape):
    return harness.random(shape, np.float32, sum(shape))


def write(graph, weights=(), opset=17, **options):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}]> model {graph}')
    model.graph.initializer.extend(numpy_helper.from_array(w, n) for n, w in dict(weights).items())
    reference = ReferenceEvaluator(model)
    onnx.save(model, "model.onnx", **options)
    return reference


def load(**options):
    convert("model.onnx", "model.fusion", **options)
    return mlir_fusion.load("model.fusion", device="sim")


def command(*flags):
    words = [sys.executable, "-m", "mlir_fusion.onnx", *flags]
    return subprocess.run(words, capture_output=True, text=True, check=False)


#: As exporters write it, with a shape that is computed from another.
HEADS = """(float[batch, length, 8] x, float[batch, length] mask)
    => (float[batch, length, 2, 3] y) {
    rows = Shape<end = 2>(x)
    heads = Constant<value = int64[2] {2, -1}>()
    last = Constant<value = int64[1] {-1}>()
    shape = Concat<axis = 0>(rows, heads)
    column = Unsqueeze(mask, last)
    masked = Mul(x, column)
    product = MatMul(masked, w)
    split = Reshape(product, shape)
    y = Softmax(split)
}"""


class Models(unittest.TestCase):
    def test_one_command_converts_and_one_runs(self):
        weights = {"w": floats(8, 6)}
        reference = write(HEADS, weights, save_as_external_data=True, size_threshold=0)
        done = command("model.onnx", "-o", "model.fusion", "--arch=sm_80,sm_90")
        self.assertEqual((done.returncode, done.stderr), (0, ""))
        assert_array_equal(load_file("model.fusion.safetensors")["w"], weights["w"])
        for rows in (2, 5), (1, 1):
            inputs = {"x": floats(*rows, 8), "mask": floats(*rows)}
            for name, array in inputs.items():
                np.save(name, array)
            flags = "--input=mask=mask.npy", "--input=x=x.npy", "--output=y=y.npy"
            harness.call("fusion-run", "--device=sim", "model.fusion", *flags)
            assert_allclose(np.load("y.npy"), reference.run(None, inputs)[0], atol=1e-5)
        with self.assertRaisesRegex(ValueError, "the axes named 'batch' must have one size"):
            mlir_fusion.load("model.fusion", device="sim")(floats(2, 5, 8), floats(1, 5))

    def test_dynamic_axes_are_joined_and_resized(self):
        reference = write(
            """(float[n, h, w, 2] x) => (float[n, a, b, 2] y, float[c, 2] rows) {
            scales = Constant<value = float[4] {1, 2, 3, 1}>()
            shape = Constant<value = int64[2] {-1, 2}>()
            y = Resize<mode = "linear">(x, , scales)
            rows = Reshape(x, shape)
        }""",
            opset=19,
        )
        x = floats(2, 3, 4, 2)
        for found, expected in zip(load()(x), reference.run(None, {"x": x}), strict=True):
            assert_allclose(found, expected, atol=1e-5)

    def test_advice_to_freeze_works(self):
        write("(float[2, 3] x, int64[4] pads) => (float[a, b] y) { y = Pad(x, pads) }")
        with self.assertRaisesRegex(CompileError, "the Pad 'y'.*--freeze pads=VALUES"):
            load()
        self.assertEqual(command("model.onnx", "-o", "pad", "--freeze=pads=1,0,0,2").stderr, "")
        found = mlir_fusion.load("pad", device="sim")(floats(2, 3))
        assert_array_equal(found, np.pad(floats(2, 3), [(1, 0), (0, 2)]))
        with self.assertRaisesRegex(ValueError, "the values for 'pads' do not fit"):
            load(freeze={"pads": [1, 2]})

    def test_advice_to_fix_a_size_works(self):
        write("(float[n, 3] x) => (float[3] y) { y = Squeeze(x) }")
        with self.assertRaisesRegex(CompileError, "--size NAME=N"):
            load()
        assert_array_equal(load(sizes={"n": 1})(floats(1, 3)), floats(1, 3)[0])

    def test_shape_input_must_give_the_declared_shape(self):
        write("(float[6] x, int64[1] a, int64[1] b) => (float[2] y) { y = Slice(x, a, b) }")
        program, x = load(), floats(6)
        assert_array_equal(program(x, np.int64([-3]), np.int64([5])), x[3:5])
        with self.assertRaisesRegex(mlir_fusion.KernelError, "the shape that the model declares"):
            program(x, np.int64([1]), np.int64([5]))

    def test_unknown_op_is_named(self):
        write("(float[2, 2] x) => (float y) { y = Det(x) }")
        done = command("model.onnx", "-o", "det")
        self.assertRegex(done.stderr, "^error: cannot import the Det 'y': the op is not supported")
        self.assertEqual((done.returncode, Path("det").exists()), (1, False))

    def test_bad_files_are_refused_and_none_is_lost(self):
        weights = {"w": floats(8, 6)}
        write(HEADS, weights, save_as_external_data=True, size_threshold=0, location="data")
        for output in "model.onnx", "data":
            with self.assertRaisesRegex(ValueError, "it is a file of the model"):
                convert("model.onnx", output)
        Path("data").write_bytes(b"short")
        with self.assertRaisesRegex(CompileError, "cannot read the weight 'w'"):
            load()
        Path("model.onnx").write_bytes(Path("model.onnx").read_bytes()[:99])
        with self.assertRaisesRegex(CompileError, "is damaged, or is not an ONNX model"):
            load()


class Control(unittest.TestCase):
    def test_side_that_is_not_taken_cannot_fail(self):
        write("""(float[n] x, int64 i) => (float y) {
            size = Size(x)
            fits = Less(i, size)
            y = If(fits) <then_branch = a () => (float r) { r = Gather(x, i) },
                          else_branch = b () => (float r) { r = ReduceMax<keepdims = 0>(x) }>
        }""")
        program, x = load(), floats(5)
        self.assertEqual([program(x, np.array(i)) for i in (2, 9)], [x[2], x.max()])

    def test_loop_that_data_ends(self):
        """A further turn would read past the end of `x`."""
        for count in "", "most":
            write(f"""(float[n] x, float limit, bool starts) => (float total) {{
                zero = Constant<value = float {{0}}>()
                most = Constant<value = int64 {{100}}>()
                total = Loop({count}, starts, zero) <body = turn (int64 i, bool c, float sum)
                        => (bool again, float next) {{
                    item = Gather(x, i)
                    next = Add(sum, item)
                    again = Less(next, limit)
                }}>
            }}""")
            program, limit = load(), np.array(150, np.float32)
            for x, starts, total in [
                (np.float32([100, 40, 20]), True, 160),
                (np.float32([100]), False, 0),
                (np.ones(200, np.float32), True, 100 if count else 150),
            ]:
                self.assertEqual(program(x, limit, np.array(starts)), total)

    def test_nested_loops_of_dynamic_counts_stack_their_items(self):
        write("""(float[n, m] x, int64 times) => (float[m] last, float[n, m] all) {
            zero = Constant<value = int64 {0}>()
            shape = Shape(x)
            count = Gather(shape, zero)
            scaled = Neg(x)
            first = Gather(scaled, zero)
            last, all = Loop(count, , first) <body = outer (int64 i, bool c, float[m] sum)
                    => (bool c, float[m] next, float[m] item) {
                row = Gather(scaled, i)
                next = Loop(times, , sum) <body = inner (int64 j, bool d, float[m] a)
                        => (bool d, float[m] b) { b = Add(a, row) }>
                item = Neg(next)
            }>
        }""")
        program = load()
        for x, times in (floats(4, 3), 2), (floats(1, 9), 0):
            sums = x[0] + times * x.cumsum(0)
            last, stacked = program(x, np.array(times))
            assert_allclose(last, -sums[-1], atol=1e-5)
            assert_allclose(stacked, sums, atol=1e-5)

    def test_loop_whose_state_grows_needs_a_fixed_count(self):
        write("""(float[2] x, int64 count) => (float[k] y) {
            y = Loop(count, , x) <body = turn (int64 i, bool c, float[a] so_far)
                    => (bool c, float[b] next) { next = Concat<axis = 0>(so_far, x) }>
        }""")
        with self.assertRaisesRegex(CompileError, "--freeze count=VALUES"):
            load()
        assert_array_equal(load(freeze={"count": 3})(floats(2)), np.tile(floats(2), 4))

    def test_recurrent_layer_takes_any_length(self):
        weights = {"w": floats(1, 8, 3), "r": floats(1, 8, 2)}
        reference = write(
            "(float[t, n, 3] x) => (float[t, 1, n, 2] y) { y = LSTM<hidden_size = 2>(x, w, r) }",
            weights,
        )
        program = load()
        for x in floats(1, 2, 3), floats(40, 5, 3):
            assert_allclose(program(x), reference.run(None, {"x": x})[0], atol=1e-5)

    def test_lengths_fix_a_batch_that_is_otherwise_dynamic(self):
        weights, x = {"w": floats(1, 2, 3), "r": floats(1, 2, 2)}, floats(4, 2, 3)
        layer = "=> (float[t, 1, n, 2] y) { y = RNN<hidden_size = 2>(x, w, r%s) }"
        expected = write("(float[t, n, 3] x) " + layer % "", weights).run(None, {"x": x})[0]
        expected[1:, :, 1] = 0
        write("(float[t, n, 3] x, int32[2] lengths) " + layer % ", , lengths", weights)
        assert_allclose(load()(x, np.int32([4, 1])), expected, atol=1e-5)


class Nodes(unittest.TestCase):
    """`scripts/check-imports onnx_nodes` runs all of them."""

    def check(self, *names):
        for name in names:
            with self.subTest(name):
                verdict = onnx_nodes.check(onnx_nodes.DATA / "node" / f"test_{name}", Path("node"))
                self.assertEqual(verdict, ("passed", ""))

    def test_what_torch_mlir_would_get_wrong(self):
        self.check(
            "dequantizelinear_axis",
            "dynamicquantizelinear",
            "gridsample_nearest",
            "lstm_with_peepholes",
            "qlinearmatmul_3D_uint8_float32",
            "sce_mean_weight",
        )

    def test_one_of_each_kind(self):
        self.check(
            "attention_4d_causal",
            "averagepool_2d_ceil",
            "convtranspose_pads",
            "if",
            "reduce_log_sum_exp_keepdims_random",
            "resize_upsample_sizes_cubic",
            "scatternd_add",
            "top_k_same_values_2d",
        )


unittest.main()
