# REQUIRES: sim
# RUN: %python %s
"""Numbers of 4 bits and their scales convert as ml_dtypes' do, and lie two in a byte."""

import unittest

import ml_dtypes
import numpy as np

from utils import harness

F4, E8M0 = ml_dtypes.float4_e2m1fn, ml_dtypes.float8_e8m0fnu
BYTES = np.arange(256, dtype=np.uint8)


def unpack(packed):
    return np.stack([packed & 15, packed >> 4], -1).reshape(*packed.shape[:-1], -1)


def convert(op, source, result, x, dtype, size="?"):
    a, b = f"tensor<{size}x{source}>", f"tensor<{size}x{result}>"
    program = f"func.func @f(%x: {a}) -> {b} {{ %y = arith.{op} : {a} to {b} return %y : {b} }}"
    return harness.run(program, [x], [dtype]).outputs[0]


class Nibbles(unittest.TestCase):
    def test_every_value_widens_exactly(self):
        codes = unpack(BYTES)
        for op, source, result, expected in (
            ("extf", "f4E2M1FN", "f32", codes.view(F4).astype(np.float32)),
            ("extf", "f4E2M1FN", "bf16", codes.view(F4).astype(harness.bf16)),
            ("extf", "f8E8M0FNU", "f64", BYTES.view(E8M0).astype(np.float64)),
            ("extsi", "i4", "i32", codes.view(ml_dtypes.int4).astype(np.int32)),
            ("extui", "i4", "i8", codes.astype(np.int8)),
            ("sitofp", "i4", "f16", codes.view(ml_dtypes.int4).astype(np.float16)),
            ("uitofp", "i4", "f32", codes.astype(np.float32)),
        ):
            with self.subTest(op=op, source=source):
                found = convert(f"{op} %x", source, result, BYTES, expected.dtype)
                np.testing.assert_array_equal(found, expected, strict=True)
                self.assertEqual(np.signbit(found[16]), np.signbit(expected[16]))

    def test_narrowing_rounds_to_even_and_saturates(self):
        steps = np.arange(-64, 64, dtype=np.float32) / 8
        x = np.concatenate([steps, np.nextafter(steps, 99), np.nextafter(steps, -99)])
        x = np.concatenate([x, np.float32([np.inf, -np.inf, -0.0, 1e-40])])
        found = convert("truncf %x", "f32", "f4E2M1FN", x, np.int8, len(x))
        np.testing.assert_array_equal(unpack(found.view(np.uint8)), x.astype(F4).view(np.uint8))
        found = convert("fptosi %x", "f32", "i4", steps * 2, np.int8)
        np.testing.assert_array_equal(
            unpack(found.view(np.uint8)).view(ml_dtypes.int4), np.trunc(steps * 2).clip(-8, 7)
        )

    def test_narrowing_to_an_exponent(self):
        x = np.float32([1, 1.49, 1.5, 1.99, 3e-39, 2**-127, 2**-126, 2**127, np.inf, np.nan])
        found = convert("truncf %x", "f32", "f8E8M0FNU", x, np.int8)
        np.testing.assert_array_equal(found.view(np.uint8), x.astype(E8M0).view(np.uint8))
        found = convert("truncf %x toward_zero", "f32", "f8E8M0FNU", x[:4], np.int8)
        np.testing.assert_array_equal(found, 127)

    def test_weights_with_block_scales_go_straight_to_tensor_cores(self):
        program = """
          !blocks = tensor<1024x16x32xf4E2M1FN>
          !scales = tensor<1024x16x32xf8E8M0FNU>
          func.func @f(%x: tensor<16x512xbf16>, %w: tensor<1024x512xf4E2M1FN>,
                       %s: tensor<1024x16xf8E8M0FNU>) -> tensor<16x1024xf32> {
            %blocks = fusion.reshape %w : tensor<1024x512xf4E2M1FN> to !blocks
            %e = tensor.empty() : !scales
            %all = linalg.broadcast ins(%s : tensor<1024x16xf8E8M0FNU>) outs(%e : !scales)
                dimensions = [2]
            %wide = arith.scaling_extf %blocks, %all : !blocks, !scales to tensor<1024x16x32xbf16>
            %rows = fusion.reshape %wide : tensor<1024x16x32xbf16> to tensor<1024x512xbf16>
            %zeros = arith.constant dense<0.0> : tensor<16x1024xf32>
            %y = linalg.contract indexing_maps = [affine_map<(m, n, k) -> (m, k)>,
                    affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
                ins(%x, %rows : tensor<16x512xbf16>, tensor<1024x512xbf16>)
                outs(%zeros : tensor<16x1024xf32>) -> tensor<16x1024xf32>
            return %y : tensor<16x1024xf32>
          }"""
        random = np.random.default_rng(0)
        x = random.integers(-2, 3, (16, 512)).astype(harness.bf16)
        w = random.integers(0, 256, (1024, 256), np.uint8)
        s = random.integers(125, 130, (1024, 16), np.uint8)
        result = harness.run(program, [x, w, s], [np.float32], [])
        weights = unpack(w).view(F4).astype(np.float64) * np.exp2(s - 127.0).repeat(32, 1)
        np.testing.assert_array_equal(result.outputs[0], x.astype(np.float64) @ weights.T)
        first = result.report["kernels"][0]
        self.assertGreater(first["tensor_flops"], 0)
        self.assertIn(w.nbytes, [buffer["read"] for buffer in first["buffers"]])

    def test_a_scale_divides_before_narrowing(self):
        program = """
          !x = tensor<64xf32>
          func.func @f(%x: !x, %s: !x) -> tensor<64xf4E2M1FN> {
            %y = arith.scaling_truncf %x, %s : !x, !x to tensor<64xf4E2M1FN>
            return %y : tensor<64xf4E2M1FN>
          }"""
        x = np.arange(-32, 32, dtype=np.float32)
        (found,) = harness.run(program, [x, np.full(64, 7.9, np.float32)], [np.int8]).outputs
        np.testing.assert_array_equal(unpack(found.view(np.uint8)).view(F4), (x / 4).astype(F4))

    def test_what_cannot_be_done_is_named(self):
        for size, op, message in (
            (3, "addi", "two elements of 'tensor<3xi4>' share a byte"),
            (4, "maxsi", "'arith.maxsi' is not supported .* convert to a wider type first"),
        ):
            t = f"tensor<{size}xi4>"
            program = (
                f"func.func @f(%x: {t}) -> {t} {{ %y = arith.{op} %x, %x : {t} return %y : {t} }}"
            )
            with self.assertRaisesRegex(harness.ToolError, message):
                harness.run(program)


unittest.main()
