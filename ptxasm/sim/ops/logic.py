"""Logic and shifts. NumPy, like PTX, shifts everything out by a count past the width."""

import numpy as np

from ptxasm.ops import logic
from ptxasm.sim.semantics import Array, computes

BOOLEAN: dict[str, np.ufunc] = {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}

computes(logic.And)(lambda op, a, b: a & b)
computes(logic.Or)(lambda op, a, b: a | b)
computes(logic.Xor)(lambda op, a, b: a ^ b)
computes(logic.Not)(lambda op, a: ~a)
computes(logic.Cnot)(lambda op, a: (a == 0).astype(a.dtype))
computes(logic.Shl)(lambda op, a, b: (a << b).astype(a.dtype, copy=False))
computes(logic.Shr)(lambda op, a, b: (a >> b).astype(a.dtype, copy=False))


def limited(count: Array, mode: str) -> Array:
    return np.minimum(count, 32) if mode == "clamp" else count & 31


@computes(logic.Shf)
def funnel(op: logic.Shf, a: Array, b: Array, c: Array) -> Array:
    count = limited(c, op.mode)
    return b << count | a >> 32 - count if op.direction == "l" else a >> count | b << 32 - count


@computes(logic.Lop3)
def look_up(
    op: logic.Lop3, a: Array, b: Array, c: Array, imm_lut: Array, q: Array | None = None
) -> Array | tuple[Array, Array]:
    d, table = a ^ a, int(imm_lut[0])
    for row in range(8):
        if table >> row & 1:
            d = d | (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
    return (d, BOOLEAN[op.bool_op](d != 0, q)) if op.bool_op else d
