"""With --batch-invariant, a row has the same bits alone, in any batch and at any place."""

# RUN: %python %s

import numpy as np

from benchmarks.programs import columns, rows
from benchmarks.workload import Spec, Workload
from utils import harness

f32 = np.dtype(np.float32)


def mean_over_tokens(xp, x):
    return x.mean(1)


def product_of_heads(xp, x, w):
    return (x.transpose(0, 2, 1)[:, None] * w).sum((2, 3))


def run(program, x, others, flags):
    inputs = [x, *(other(x) for other in others)]
    workload = Workload(program, "", [Spec(array.shape, f32) for array in inputs])
    return harness.run(workload.mlir, inputs, len(workload.outputs) * [f32], flags).outputs[0]


def is_invariant(program, shape, others=(), flags=("--batch-invariant",)):
    x = harness.random(shape, f32)
    whole = run(program, x, others, flags)
    return all(
        np.array_equal(run(program, x[part], others, flags), whole[part])
        for part in (slice(1, 2), slice(1, 4))
    )


def weight(x):
    return harness.random(x.shape[-1:], f32, seed=1)


def first(x):
    return x[:, 0].copy()


# Short, odd, held and streamed rows; a middle axis, split over blocks or not.
assert is_invariant(rows.layer_norm, (300, 49), [weight, weight])
assert is_invariant(rows.softmax, (140, 1031))
assert is_invariant(rows.softmax, (4, 40001))
assert is_invariant(rows.matvec, (140, 2048), [weight])
assert is_invariant(rows.cumsum, (140, 1024))
assert is_invariant(columns.rms_norm_backward, (140, 768), [np.square, weight, first])
assert is_invariant(mean_over_tokens, (4, 40000, 4))
assert is_invariant(mean_over_tokens, (40, 100, 24))

# Each operand has its own order of the summed axes, and the batch decides which is larger.
assert is_invariant(product_of_heads, (70, 24, 3), [lambda x: harness.random((48, 3, 24), f32)])

# Without the flag, the schedule does follow the batch.
assert not is_invariant(rows.softmax, (140, 1031), flags=())
