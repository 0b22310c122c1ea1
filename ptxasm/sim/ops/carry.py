"""Arithmetic with a carry, which is the same for signed and unsigned numbers."""

import numpy as np

from ptxasm.model import Effect, Op
from ptxasm.ops import carry as ops
from ptxasm.sim.formats import bits_of
from ptxasm.sim.ops.integer import product
from ptxasm.sim.semantics import Array, computes

Carried = Array | tuple[Array, Array]
_CLEAR, _SET = np.zeros(1, bool), np.ones(1, bool)


@computes(ops.AddCc, ops.Addc)
def add(op: Op, a: Array, b: Array, carry: Array = _CLEAR) -> Carried:
    d = a + b + carry
    is_out = (bits_of(d) < bits_of(a)) | (carry & (d == a))
    return (d, is_out) if Effect.WRITES_CARRY in op.effects else d


@computes(ops.SubCc, ops.Subc)
def subtract(op: Op, a: Array, b: Array, carry: Array = _SET) -> Carried:
    """The flag is set if nothing is borrowed. The manual says otherwise, but that shows only where
    `addc` follows `sub.cc`, and NVIDIA's own 128-bit division relies on it there."""
    return add(op, a, ~b, carry)


@computes(ops.MadCc, ops.Madc)
def multiply_add(
    op: ops.MadCc | ops.Madc, a: Array, b: Array, c: Array, carry: Array = _CLEAR
) -> Carried:
    return add(op, product(a, b, op.mode), c, carry)
