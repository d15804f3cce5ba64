# REQUIRES: sim
# RUN: %python %s
"""Sorts and top-k agree with NumPy on each path, and take the kernels and bytes promised."""

import numpy as np

from utils import harness

NAN, INF = float("nan"), float("inf")


def tensor(shape, element):
    return f"tensor<{'x'.join(map(str, shape))}x{element}>"


def expect(x, dim, descending):
    """Returns the positions in stable order. `unique` ranks NaN last, and 0 with -0."""
    keys = x if x.dtype.kind in "biu" else x.astype(np.float64)
    ranks = np.unique(keys, return_inverse=True)[1].reshape(x.shape)
    return np.argsort(-ranks if descending else ranks, dim, kind="stable")


def draw(shape, element):
    """Returns numbers with many ties, and the edges of their type."""
    dtype, generator = harness.DTYPES[element], np.random.default_rng(0)
    bits = generator.integers(256, size=(np.prod(shape) // 2 + 5, dtype.itemsize), dtype=np.uint8)
    pool = bits % 2 == 1 if element == "i1" else bits.view(dtype)
    if dtype.kind not in "biu":
        pool[:5, 0] = np.array([0.0, -0.0, NAN, -INF, INF]).astype(dtype)
    return generator.choice(pool[:, 0], shape)


def check(x, element, dim, k=None, descending=False, dynamic=False, flags=()):
    """Returns the report, and the positions."""
    shape = ["?"] * x.ndim if dynamic else list(x.shape)
    source = tensor(shape, element)
    if k is None:
        op = f"fusion.sort %x dim {dim} {'descending' * descending} : {source}"
    else:
        shape[dim] = k
        op = f"fusion.top_k %x dim {dim} {'smallest' * (not descending)} : {source}"
        op += f" to {tensor(shape, element)}"
    types = f"{tensor(shape, element)}, {tensor(shape, 'i64')}"
    program = f"""
        func.func @f(%x: {source}) -> ({types}) {{
          %values, %indices = {op}, {tensor(shape, "i64")}
          return %values, %indices : {types}
        }}"""
    result = harness.run(program, [x], [x.dtype, np.int64], flags)
    values, indices = result.outputs
    order = np.take(expect(x, dim, descending), range(x.shape[dim] if k is None else k), dim)
    np.testing.assert_array_equal(indices, order, program)
    wanted = np.take_along_axis(x, order, dim)
    if x.dtype.kind not in "biu":
        values, wanted = values.astype(np.float64), wanted.astype(np.float64)
        np.testing.assert_array_equal(np.signbit(values), np.signbit(wanted), program)
    np.testing.assert_array_equal(values, wanted, program)
    return result.report, indices.tolist()


def order(numbers, **how):
    return check(np.float32(numbers), "f32", 0, flags=["--check"], **how)[1]


np.seterr(invalid="ignore")
assert order([2, NAN, -INF, INF, 0]) == [2, 4, 0, 3, 1]
assert order([2, NAN, -INF, INF, 0], k=2, descending=True) == [1, 3]
assert order([1, 2, 1, 2, 1], descending=True) == [1, 3, 0, 2, 4]
assert order([0.0, -0.0, 0.0]) == [0, 1, 2]

for number, element in enumerate(["i1", "i8", "i32", "i64", "f8E4M3FN", "bf16", "f64"]):
    check(draw((5, 300), element), element, 1, descending=number % 2, flags=["--check"])
check(draw((3, 70, 9), "f16"), "f16", 1)
check(draw((0, 7), "f32"), "f32", 1)
for element in "f32", "f64":
    for k in 0, 1, 3:
        check(draw((6, 40), element), element, 1, k, descending=True)

# A row of 4096 is one pass over memory.
report, _ = check(draw((4, 4096), "f32"), "f32", 1)
(kernel,) = report["kernels"]
assert sum(b["read"] + b["written"] for b in kernel["buffers"]) == 4 * 4096 * 16

# So is one whose length only the call tells: nothing reads the results again.
report, _ = check(draw((4, 4096), "f32"), "f32", 1, dynamic=True)
assert sum(b["read"] for k in report["kernels"] for b in k["buffers"]) == 4 * 4096 * 4

# The best 50 of a vocabulary are read once, and what lies between the two kernels is small.
report, _ = check(draw((1, 128256), "f32"), "f32", 1, k=50, descending=True)
assert len(report["kernels"]) == 2
assert sum(b["read"] for k in report["kernels"] for b in k["buffers"]) < 1.05 * 4 * 128256

# Rows of a few tiles are merged in one launch. With no bound, they take radix passes.
for dynamic in False, True:
    for shape, element in ((2, 9000), "f32"), ((1, 4100), "i64"):
        report, _ = check(draw(shape, element), element, 1, descending=True, dynamic=dynamic)
        assert (len(report["kernels"]) == 2) != dynamic
    check(draw((4200, 2), "bf16"), "bf16", 0, k=2000, dynamic=dynamic)

# Longer rows of wide keys merge many runs at once. The last chunk, run and window are ragged.
for shape, element, descending in ((3, 81931), "f32", True), ((2, 98305), "i64", False):
    report, _ = check(draw(shape, element), element, 1, descending=descending)
    assert len(report["kernels"]) > 2
# The least and greatest keys are also what stands in for chunks before and after a run.
extremes = np.random.default_rng(0).choice(np.int32([-(2**31), 2**31 - 1]), (2, 135001))
extremes[1].sort()
check(extremes, "i32", 1)

# One program has both ways for a dynamic length.
for shape in (3, 10), (2, 4097):
    check(draw(shape, "i8"), "i8", 1, dynamic=True)
    check(draw(shape, "i8"), "i8", 1, k=4, descending=True, dynamic=True)

ROUTER = """
!all = tensor<100x64xf32>
!few = tensor<100x6xf32>
func.func @route(%logits: !all) -> (!few, tensor<100x6xi32>) {
  %scores = linalg.softmax dimension(1) ins(%logits : !all) outs(%logits : !all) -> !all
  %best, %experts = fusion.top_k %scores dim 1 : !all to !few, tensor<100x6xi32>
  %sum = fusion.reduce add %best dims [1] : !few to tensor<100xf32>
  %sums = fusion.broadcast %sum dims [0] : tensor<100xf32> to !few
  %weights = arith.divf %best, %sums : !few
  return %weights, %experts : !few, tensor<100x6xi32>
}"""
logits = np.random.default_rng(0).permuted(np.tile(np.arange(64) / 8, (100, 1)), axis=1)
assert len(harness.run(ROUTER, [np.float32(logits)]).report["kernels"]) == 1

# Its choices, sorted by expert. 300 experts need a key of two bytes.
DISPATCH = """
!list = tensor<4200xi64>
func.func @dispatch(%scores: tensor<2100x300xi8>) -> (!list, !list) {
  %top:2 = fusion.top_k %scores dim 1 : tensor<2100x300xi8> to tensor<2100x2xi8>, tensor<2100x2xi64>
  %chosen = fusion.reshape %top#1 : tensor<2100x2xi64> to !list
  %experts, %order = fusion.sort %chosen dim 0 : !list, !list
  return %experts, %order : !list, !list
}"""
scores = draw((2100, 300), "i8")
chosen = expect(scores, 1, descending=True)[:, :2].flatten()
experts, order = harness.run(DISPATCH, [scores], [np.int64, np.int64]).outputs
np.testing.assert_array_equal(order, np.argsort(chosen, kind="stable"))
np.testing.assert_array_equal(experts, chosen[order])

# Top-k, then top-p, then one draw by the largest ratio to some noise.
SAMPLER = """
!few = tensor<2x50xf32>
func.func @sample(%logits: tensor<2x20000xf32>, %noise: !few) -> tensor<2xi64> {
  %best, %tokens = fusion.top_k %logits dim 1 : tensor<2x20000xf32> to !few, tensor<2x50xi64>
  %chances = linalg.softmax dimension(1) ins(%best : !few) outs(%best : !few) -> !few
  %running = fusion.scan add %chances dim 1 : !few
  %p = arith.constant dense<0.9> : !few
  %zeros = arith.constant dense<0.0> : !few
  %inside = arith.cmpf olt, %running, %p : !few
  %kept = arith.select %inside, %chances, %zeros : tensor<2x50xi1>, !few
  %ratios = arith.divf %kept, %noise : !few
  %drawn:2 = fusion.top_k %ratios dim 1 : !few to tensor<2x1xf32>, tensor<2x1xi64>
  %choice = fusion.reshape %drawn#1 : tensor<2x1xi64> to tensor<2xi64>
  %token = fusion.gather %tokens[0, %choice] : tensor<2x50xi64>[tensor<2xi64>] to tensor<2xi64>
  return %token : tensor<2xi64>
}"""
assert len(harness.run(SAMPLER).report["kernels"]) == 2

# Two such columns are more than the shared memory of this device.
check(draw((4096, 3), "i64"), "i64", 0, flags=["--arch=sm_86"])

# The kernel that sums each target's updates has many blocks, and none of them sorts the row again.
SCATTERED = """
!row = tensor<4096xf32>
func.func @f(%x: !row, %ids: tensor<4096xi64>) -> !row {
  %best:2 = fusion.top_k %x dim 0 : !row to tensor<3xf32>, tensor<3xi64>
  %one = arith.constant 1.0 : f32
  %updates = fusion.pad %best#0, %one low [4093] high [0] : tensor<3xf32> to !row
  %y = fusion.scatter add %updates into %x[%ids] : !row into !row[tensor<4096xi64>]
  return %y : !row
}"""
kernels = harness.run(SCATTERED, [draw((4096,), "f32"), np.arange(4096) // 2]).report["kernels"]
*sorting, summing = (kernel["warp_instructions"]["total"] for kernel in kernels)
assert summing < max(sorting), (sorting, summing)
