# REQUIRES: sim
# RUN: %python %s
"""Complex numbers give NumPy's results, and lie in memory as its own do."""

import unittest

import numpy as np

from utils import harness

C = "complex<f32>"


def draw(shape, seed=0, dtype=np.complex64):
    real, imaginary = np.random.default_rng(seed).standard_normal((2, *shape))
    return np.asarray(real + 1j * imaginary, dtype)


def as_pairs(z):
    return np.stack([z.real, z.imag], -1) if np.iscomplexobj(z) else z


def elementwise(body, results):
    outs = ", ".join(f"%e{n}" for n in range(len(results)))
    types = ", ".join(f"tensor<?x{element}>" for element in results)
    maps = ", ".join(["affine_map<(i) -> (i)>"] * (2 + len(results)))
    return f"""
      !z = tensor<?x{C}>
      func.func @f(%x: !z, %y: !z) -> ({types}) {{
        %c0 = arith.constant 0 : index
        %n = tensor.dim %x, %c0 : !z
        {" ".join(f"%e{n} = tensor.empty(%n) : tensor<?x{t}>" for n, t in enumerate(results))}
        %r:{len(results)} = linalg.generic {{indexing_maps = [{maps}],
                                             iterator_types = ["parallel"]}}
            ins(%x, %y : !z, !z) outs({outs} : {types}) {{
        ^bb0(%a: {C}, %b: {C}, {", ".join(f"%o{n}: {t}" for n, t in enumerate(results))}):
          {body}
          linalg.yield {outs.replace("%e", "%v")} : {", ".join(results)}
        }} -> ({types})
        return {", ".join(f"%r#{n}" for n in range(len(results)))} : {types}
      }}"""


class ComplexNumbers(unittest.TestCase):
    def check(self, program, inputs, expected, tolerance=1e-5):
        expected = [as_pairs(np.asarray(one)) for one in expected]
        result = harness.run(program, list(map(as_pairs, inputs)), [e.dtype for e in expected], [])
        for found, wanted in zip(result.outputs, expected, strict=True):
            np.testing.assert_allclose(found, wanted, rtol=tolerance, atol=tolerance, strict=True)
        return result.report

    def test_arithmetic(self):
        x, y = draw([1000]), draw([1000], 1)
        ops = {"add %a, %b": x + y, "sub %a, %b": x - y, "mul %a, %b": x * y, "div %a, %b": x / y}
        ops |= {"neg %a": -x, "conj %a": x.conj(), "abs %a": abs(x), "angle %a": np.angle(x)}
        ops |= {f"{name} %a": getattr(np, name)(x) for name in ("exp", "log", "sqrt", "tanh")}
        body = "\n".join(f"%v{n} = complex.{op} : {C}" for n, op in enumerate(ops))
        results = [C if np.iscomplexobj(value) else "f32" for value in ops.values()]
        self.check(elementwise(body, results), [x, y], ops.values())

    def test_a_product_is_one_kernel(self):
        x, y = draw([4096]), draw([4096], 1)
        report = self.check(elementwise(f"%v0 = complex.mul %a, %b : {C}", [C]), [x, y], [x * y])
        self.assertEqual((len(report["kernels"]), report["workspace_bytes"]), (1, 0))

    def test_a_sum_is_not_undone(self):
        x, y = np.ones(4, np.complex64), np.full(4, 1e9 + 1e9j, np.complex64)
        body = f"%s = complex.add %a, %b : {C} %v0 = complex.sub %s, %b : {C}"
        self.check(elementwise(body, [C]), [x, y], [x + y - y])

    def test_named_ops_and_views(self):
        program = """
          !c = complex<f64>
          func.func @f(%x: tensor<5x7x!c>, %w: tensor<3x9x!c>, %s: !c) -> (tensor<5x3x!c>, !c) {
            %zero = complex.constant [0.0, 0.0] : !c
            %wide = tensor.pad %x low[0, 1] high[0, 1] {
            ^bb0(%i: index, %j: index):
              tensor.yield %s : !c
            } : tensor<5x7x!c> to tensor<5x9x!c>
            %e = tensor.empty() : tensor<9x3x!c>
            %t = linalg.transpose ins(%w : tensor<3x9x!c>) outs(%e : tensor<9x3x!c>)
                permutation = [1, 0]
            %start = arith.constant dense<(1.0, -2.0)> : tensor<5x3x!c>
            %y = linalg.matmul ins(%wide, %t : tensor<5x9x!c>, tensor<9x3x!c>)
                outs(%start : tensor<5x3x!c>) -> tensor<5x3x!c>
            %none = tensor.from_elements %zero : tensor<!c>
            %sum = linalg.reduce { complex.add } ins(%y : tensor<5x3x!c>) outs(%none : tensor<!c>)
                dimensions = [0, 1]
            %total = tensor.extract %sum[] : tensor<!c>
            return %y, %total : tensor<5x3x!c>, !c
          }"""
        x, w, s = (draw(shape, 1, np.complex128) for shape in ([5, 7], [3, 9], []))
        y = np.pad(x, [(0, 0), (1, 1)], constant_values=s) @ w.T + (1 - 2j)
        self.check(program, [x, w, s], [y, y.sum()], 1e-12)

    def test_loops_calls_and_constants(self):
        program = """
          !z = tensor<2xcomplex<f32>>
          func.func private @turn(%x: !z, %by: !z) -> !z {
            %y = linalg.map { complex.mul } ins(%x, %by : !z, !z) outs(%x : !z)
            return %y : !z
          }
          func.func @f(%x: !z, %count: tensor<i64>) -> !z {
            %c0 = arith.constant 0 : index
            %c1 = arith.constant 1 : index
            %wide = tensor.extract %count[] : tensor<i64>
            %n = arith.index_cast %wide : i64 to index
            %by = arith.constant dense<[(0.0, 1.0), (2.0, -1.0)]> : !z
            %y = scf.for %i = %c0 to %n step %c1 iter_args(%z = %x) -> !z {
              %next = func.call @turn(%z, %by) : (!z, !z) -> !z
              scf.yield %next : !z
            }
            return %y : !z
          }"""
        x = draw([2])
        self.check(program, [x, np.int64(3)], [x * np.array([1j, 2 - 1j], np.complex64) ** 3])


unittest.main()
