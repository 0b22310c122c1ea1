"""Integer arithmetic."""

import numpy as np

from ptxasm.ops import integer
from ptxasm.sim.formats import bits_of, clamped, integer_lanes, join, packing_of
from ptxasm.sim.semantics import Array, computes


def _from_lanes(lanes: Array, type: str, sat: bool = False) -> Array:
    lane, _, width, dtype = packing_of(type)
    return join(clamped(lanes, lane) if sat else lanes, width).view(dtype)


@computes(integer.Add, integer.Sub)
def add(op: integer.Add | integer.Sub, a: Array, b: Array) -> Array:
    combine = np.add if isinstance(op, integer.Add) else np.subtract
    if op.sat or packing_of(op.type).lanes > 1:
        lanes = combine(integer_lanes(a, op.type), integer_lanes(b, op.type))
        return _from_lanes(lanes, op.type, op.sat)
    return combine(a, b)


@computes(integer.Min, integer.Max)
def extreme(op: integer.Min | integer.Max, a: Array, b: Array) -> Array:
    choose = np.minimum if isinstance(op, integer.Min) else np.maximum
    if op.relu or packing_of(op.type).lanes > 1:
        lanes = choose(integer_lanes(a, op.type), integer_lanes(b, op.type))
        return _from_lanes(np.maximum(lanes, 0) if op.relu else lanes, op.type)
    return choose(a, b)


@computes(integer.Neg)
def negate(op: integer.Neg, a: Array) -> Array:
    if packing_of(op.type).lanes > 1:
        return _from_lanes(-integer_lanes(a, op.type), op.type)
    return -a


computes(integer.Abs)(lambda op, a: np.abs(a))
computes(integer.Sad)(lambda op, a, b, c: np.maximum(a, b) - np.minimum(a, b) + c)


def product(a: Array, b: Array, mode: str) -> Array:
    if mode == "lo":
        return a * b
    if a.itemsize < 8:
        wide = np.multiply(a, b, dtype=f"{a.dtype.kind}{2 * a.itemsize}")
        return wide if mode == "wide" else (wide >> 8 * a.itemsize).astype(a.dtype)
    (a1, a0), (b1, b0) = ((bits_of(x) >> 32, bits_of(x) & 0xFFFFFFFF) for x in (a, b))
    middle = a1 * b0 + (a0 * b0 >> 32)
    high = a1 * b1 + (middle >> 32) + (a0 * b1 + (middle & 0xFFFFFFFF) >> 32)
    return high.view(a.dtype) - (a < 0) * b - (b < 0) * a


def _plus(a: Array, c: Array, sat: bool) -> Array:
    return clamped(a.astype(np.int64) + c, "s32").astype(np.int32) if sat else a + c


def _product24(a: Array, b: Array, mode: str) -> Array:
    wide = product(a << 8 >> 8, b << 8 >> 8, "wide")
    return (wide >> 16 if mode == "hi" else wide).astype(a.dtype)


computes(integer.Mul)(lambda op, a, b: product(a, b, op.mode))
computes(integer.Mad)(lambda op, a, b, c: _plus(product(a, b, op.mode), c, op.sat))
computes(integer.Mul24)(lambda op, a, b: _product24(a, b, op.mode))
computes(integer.Mad24)(lambda op, a, b, c: _plus(_product24(a, b, op.mode), c, op.sat))


@computes(integer.Clmad)
def carryless(op: integer.Clmad, a: Array, b: Array, c: Array) -> Array:
    for bit in range(64):
        c = c ^ (a << bit if op.mode == "lo" else a >> 64 - bit) * (b >> bit & 1)
    return c


@computes(integer.Div, integer.Rem)
def divide(op: integer.Div | integer.Rem, a: Array, b: Array) -> Array:
    """Towards zero, as in C. A division by zero, which PTX leaves open, gives all ones."""
    rest = np.fmod(a, b)
    return np.where(b, rest if isinstance(op, integer.Rem) else (a - rest) // b, ~b)


def _dot(a: Array, b: Array, c: Array) -> Array:
    return ((a * b).sum(-1) + c).astype(c.dtype)


@computes(integer.Dp4a)
def dot4(op: integer.Dp4a, a: Array, b: Array, c: Array) -> Array:
    return _dot(integer_lanes(a, f"{op.atype[0]}8x4"), integer_lanes(b, f"{op.btype[0]}8x4"), c)


@computes(integer.Dp2a)
def dot2(op: integer.Dp2a, a: Array, b: Array, c: Array) -> Array:
    chosen = integer_lanes(b >> 16 if op.mode == "hi" else b, f"{op.btype[0]}8x4")[:, :2]
    return _dot(integer_lanes(a, f"{op.atype[0]}16x2"), chosen, c)
