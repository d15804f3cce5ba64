"""JAX functions run on our kernels, under JAX's transformations, and from files."""

# REQUIRES: sim, jax
# RUN: rm -rf %t && mkdir %t && cd %t && env JAX_PLATFORMS=cpu %python %s

import unittest
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from Inputs.docs import run_example
from jax import lax
from jaxlib.mlir import passmanager
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.numpy import load_file, save_file

import mlir_fusion
import mlir_fusion.jax
from benchmarks.exports.jax_programs import PROGRAMS, check, floats, integers
from mlir_fusion import simulator
from utils import harness

jit = partial(mlir_fusion.jax.jit, device="sim")
X, W = floats(3, 4), floats(4, 2)


def layer(x, w):
    return jnp.tanh(x @ w)


def count_launches(result):
    jax.block_until_ready(result)
    return len(simulator.take_report()["kernels"])


class Programs(unittest.TestCase):
    """`scripts/check-imports jax_programs` runs all of them."""

    def test_sample(self):
        for name in [
            "train_mlp",
            "running_statistics",
            "newton_until_converged",
            "branches",
            "sample_top_k",
            "updates_out_of_range",
            "sorting",
        ]:
            with self.subTest(name):
                function, arguments = PROGRAMS[name]
                check(function, *arguments)

    def test_gradient_of_overlapping_pools(self):
        def pool(x):
            return lax.reduce_window(x, -jnp.inf, lax.max, (3, 2), (2, 1), "SAME")

        check(lambda x, g: jax.vjp(pool, x)[1](g), floats(7, 5).round(), floats(4, 5))

    def test_what_jaxlib_would_get_wrong(self):
        def function(u, narrow, x, key):
            return (
                jnp.dot(u, u.T, preferred_element_type=jnp.int32),
                narrow @ narrow.T,
                (x * 400).astype(jnp.float8_e4m3fn),
                (x * 6e4).astype(jnp.float8_e5m2),
                x[:0].max(0, initial=2),
                jax.random.key_data(key),
            )

        # 129 * 129 - 128 * 130 is 0 if each product is rounded.
        narrow = jnp.bfloat16([[129, 128], [129, -130]])
        check(function, integers(256, 3, 4).astype(np.uint8), narrow, X * 2, jax.random.key(1))


class Transformations(unittest.TestCase):
    def setUp(self):
        count_launches(jit(jnp.negative)(X))

    def test_inside_jit(self):
        found = jax.jit(lambda x: jit(layer)(x + 1, W) * 2)(X)
        self.assertEqual(count_launches(found), 1)
        assert_allclose(found, layer(X + 1, W) * 2, atol=1e-5)

    def test_nested_calls_are_one_program(self):
        found = jit(lambda x: jit(jnp.exp)(x) + 1)(X)
        self.assertEqual(count_launches(found), 1)
        assert_allclose(found, np.exp(X) + 1, rtol=1e-5)

    def test_gradient_runs_on_our_kernels_both_ways(self):
        found = jax.grad(lambda w: jit(layer)(X, w).sum())(W)
        self.assertEqual(count_launches(found), 2)
        assert_allclose(found, jax.grad(lambda w: layer(X, w).sum())(W), atol=1e-5)

    def test_batch_is_one_program(self):
        xs = floats(3, 5, 4)
        found = jax.vmap(jit(layer), (1, None))(xs, W)
        self.assertEqual(count_launches(found), 1)
        assert_allclose(found, jax.vmap(layer, (1, None))(xs, W), atol=1e-5)

    def test_second_derivatives_beside_an_integer_result(self):
        def function(x):
            return jnp.sin(x * x[::-1]).sum(), x.argmax()

        found, wanted = (jax.hessian(f, has_aux=True)(X[0]) for f in (jit(function), function))
        assert_allclose(found[0], wanted[0], atol=1e-5)
        self.assertEqual(found[1], wanted[1])

    def test_donation_and_static_arguments(self):
        step = jit(lambda x, n: x * n, donate_argnums=0, static_argnames="n")
        x = jnp.array(X) + 0
        address = x.unsafe_buffer_pointer()
        y = step(x, n=3)
        assert_array_equal(y, X * 3)
        self.assertTrue(x.is_deleted())
        self.assertEqual(y.unsafe_buffer_pointer(), address)

    def test_complex_numbers(self):
        def rotate(z, angles):
            turned = z * jnp.exp(1j * angles)
            return turned.T, turned.sum(), (turned @ z.T.conj()).real

        z = X + 1j * X[::-1]
        for found, wanted in zip(jit(rotate)(z, X), rotate(z, X), strict=True):
            assert_allclose(found, wanted, atol=1e-5, strict=True)
        found, wanted = (
            jax.grad(lambda a, f=f: f(z, a)[2].sum())(X) for f in (jit(rotate), rotate)
        )
        assert_allclose(found, wanted, atol=1e-4)

    def test_refusals_say_what_to_do(self):
        for function, message in [
            (
                lambda x: abs(jnp.fft.rfft(x)),
                "'stablehlo.fft'.*compute it outside",
            ),
            (
                lambda x: (x * 1j).at[x.argmax(0)].add(1).real,
                r"from-jax.py:\d+.*split complex numbers",
            ),
            (lambda x: x.astype(jnp.int4), "cannot take or return int4"),
            (lambda x: jax.debug.print("{}", x) or -x, "do that outside it"),
            (lambda x: jax.pure_callback(np.sin, x, x), "must stay outside"),
        ]:
            with self.subTest(message), self.assertRaisesRegex(mlir_fusion.CompileError, message):
                jit(function)(X)
        with self.assertRaisesRegex(ValueError, 'takes arrays on cuda, found cpu\n.*device="sim"'):
            mlir_fusion.jax.jit(layer)(X, W)


class Files(unittest.TestCase):
    def test_example(self):
        made = run_example("jax.md")
        params, x = made["params"], np.asarray(made["x"])
        found = harness.run(Path("predict.fusion"), [x], [np.float32], flags=[]).outputs[0]
        assert_allclose(found, made["predict"](params, x), atol=1e-5)

        weights = load_file("predict.fusion.safetensors")
        self.assertEqual(sorted(weights), ["params.b", "params.w"])
        save_file({**weights, "params.w": 0 * weights["params.w"]}, "predict.fusion.safetensors")
        found = mlir_fusion.load("predict.fusion", device="sim")(x)
        assert_allclose(found, made["predict"]({**params, "w": 0 * params["w"]}, x), atol=1e-5)

    def test_export_keeps_names_unused_arguments_and_donation(self):
        def step(state, unused, by):
            return {"count": state["count"] + by}

        arguments = {"count": X}, W, np.float32(2)
        mlir_fusion.jax.export(step, arguments, "step.fusion", donate_argnames="state")
        program, count = mlir_fusion.load("step.fusion", device="sim"), X.copy()
        self.assertRegex(program.explain(), r"(?s)state\.count.*unused.*by.*result\.count")
        program(count, W, np.array(2, np.float32))
        assert_array_equal(count, X + 2)
        with self.assertRaisesRegex(ValueError, "must be one of .*'by'.* found 'params'"):
            mlir_fusion.jax.export(step, arguments, "step.fusion", weights="params")

    def test_tools_take_what_the_passes_leave(self):
        """In the custom forms, with none of our package's help."""

        def function(x, rows):
            narrow = x.astype(jnp.bfloat16).reshape(1, 3, 1, 4)
            return (
                lax.scan(lambda h, v: (h + v, h), x[0], lax.optimization_barrier(x))[1],
                lax.cond(x[0, 0] > 0, jnp.negative, jnp.abs, x).at[rows].add(1),
                lax.top_k(x, 2)[0].sum(()),
                jax.nn.dot_product_attention(narrow, narrow, narrow).astype(jnp.float32),
            )

        arguments = X, np.int32([2, 0, 2])
        module = (
            jax.jit(function).trace(*arguments).lower(lowering_platforms=("cuda",)).compiler_ir()
        )
        passes = (
            "builtin.module(func.func(chlo-legalize-to-stablehlo),stablehlo-legalize-to-linalg)"
        )
        passmanager.PassManager.parse(passes, module.context).run(module.operation)
        text = module.operation.get_asm(enable_debug_info=True)
        found = harness.run(text, arguments, [np.float32] * 4, flags=[]).outputs
        for ours, theirs, error in zip(
            found, function(*map(jnp.array, arguments)), [1e-6] * 3 + [2e-2], strict=True
        ):
            assert_allclose(ours, theirs, atol=error)
        self.assertIn(
            'fusion.name = "rows"',
            harness.call("fusion-opt", "--convert-linalg-to-fusion", stdin=text),
        )


unittest.main()
