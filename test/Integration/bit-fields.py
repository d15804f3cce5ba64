"""Each bit field of a word becomes its exact float, and takes no conversion instruction."""

# REQUIRES: sim
# RUN: %python %s

import numpy as np

from utils import harness

COUNT = 4096


def write(element, steps, cast, real):
    lines, value = [], "%x"
    for number, (op, constant) in enumerate(steps):
        lines += [
            f"%c{number} = arith.constant dense<{constant}> : !x",
            f"%v{number} = arith.{op} {value}, %c{number} : !x",
        ]
        value = f"%v{number}"
    body = "\n".join(lines)
    return f"""
      !x = tensor<{COUNT}x{element}>
      !y = tensor<{COUNT}x{real}>
      func.func @widen(%x: !x) -> !y {{
        {body}
        %y = arith.{cast} {value} : !x to !y
        return %y : !y
      }}"""


def compute(x, steps, cast):
    unsigned = np.dtype(f"u{x.itemsize}")
    for op, constant in steps:
        other = np.array(constant).astype(x.dtype)
        if op == "shrui":
            x = (x.view(unsigned) >> constant).view(x.dtype)
        else:
            x = {"shli": x.__lshift__, "shrsi": x.__rshift__, "andi": x.__and__}.get(
                op, x.__add__ if op == "addi" else x.__sub__
            )(other)
    return x.view(unsigned) if cast == "uitofp" else x


def check(element, steps, cast="sitofp", real="f32", is_field=True):
    dtype = harness.DTYPES[element]
    x = np.random.default_rng(0).integers(0, 1 << 32, COUNT).astype(dtype)
    program = write(element, steps, cast, real)
    (found,) = harness.run(program, [x], [harness.DTYPES[real]]).outputs
    expected = compute(x, steps, cast).astype(np.float64).astype(found.dtype)
    assert found.tobytes() == expected.tobytes(), program
    ptx = harness.call("fusion-compile", "-", "--emit=ptx", "-o=-", stdin=program)
    assert ("lop3" in ptx) == is_field, program


check("i8", [])
check("i8", [], "uitofp", "bf16")
check("i8", [("shli", 4), ("shrsi", 4)], real="f16")
check("i8", [("shrsi", 4)])
check("i8", [("shrui", 4), ("subi", 8)])
check("i8", [("andi", 15), ("addi", -8)], real="bf16")
check("i16", [("shrui", 6), ("andi", 255), ("subi", 200)], real="bf16")
check("i32", [("shrui", 20), ("andi", 15)], "uitofp")
check("i32", [("shrsi", 24)])
check("i32", [("shli", 3), ("shrsi", 30)])

# A sum that wraps is a field itself. Repeated signs, gaps and nine bits are none.
check("i8", [("subi", 100)])
check("i8", [("shrsi", 4)], "uitofp", is_field=False)
check("i32", [("andi", 5)], is_field=False)
check("i32", [("shrui", 23)], is_field=False)
