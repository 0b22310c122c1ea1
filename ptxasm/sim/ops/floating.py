"""Floating-point arithmetic. No `mul` is fused with an `add`, though ptxas may do that."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from ptxasm.ops import floating
from ptxasm.sim import exact
from ptxasm.sim.formats import (
    FORMATS,
    OOB_NAN,
    bits_of,
    flushed,
    join,
    pack,
    packing_of,
    split,
    unpack,
)
from ptxasm.sim.semantics import Array, computes

#: For floats that NumPy has, these round to nearest as they are.
_NEAREST: dict[Callable[..., Array], Callable[..., Array]] = {
    exact.total: np.add,
    exact.difference: np.subtract,
    exact.product: np.multiply,
    exact.quotient: np.divide,
    exact.root: np.sqrt,
}


def finished(
    values: Array,
    type: str,
    rnd: str = "rn",
    *,
    ftz: bool = False,
    sat: bool = False,
    relu: bool = False,
    **options: Any,
) -> Array:
    """Lanes of float64 as a register. `options` are those of `encode`."""
    if sat:
        values = np.where(values > 0, np.minimum(values, 1), 0)
    if relu:
        values = np.where(values <= 0, 0, values)
    register = pack(values, type, rnd, **options)
    return flushed(register, type) if ftz else register


def calculated(
    function: Callable[..., Array],
    type: str,
    rnd: str,
    *operands: Array,
    ftz: bool,
    sat: bool = False,
    relu: bool = False,
) -> Array:
    """A function of `exact`, on registers of one type."""
    if ftz:
        operands = tuple(flushed(operand, type) for operand in operands)
    if rnd == "rn" and operands[0].dtype.kind == "f" and not (sat or relu):
        nearest = _fused32 if function is exact.fused and type == "f32" else _NEAREST.get(function)
        if nearest:
            return flushed(nearest(*operands), type) if ftz else nearest(*operands)
    values = function(*(unpack(operand, type) for operand in operands), rnd, type)
    return finished(values, type, rnd, ftz=ftz, sat=sat, relu=relu)


def _fused32(a: Array, b: Array, c: Array) -> Array:
    product = np.multiply(a, b, dtype=np.float64)
    wide = product + c
    d = wide.astype(np.float32)
    # Rounding twice goes wrong only where the first makes a tie, whose low bits are all zero.
    if (may_tie := (wide.view(np.int64) << 36 == 0) & (wide != d)).any():
        product, c = (x[may_tie] if len(x) > 1 else x for x in (product, c))
        d[may_tie] = exact.total(product, c.astype(np.float64), "rn", "f32")
    return d


_BASIC = {floating.Add: exact.total, floating.Sub: exact.difference, floating.Mul: exact.product}


@computes(*_BASIC)
def basic(op: floating.Add | floating.Sub | floating.Mul, a: Array, b: Array) -> Array:
    return calculated(_BASIC[type(op)], op.type, op.rnd or "rn", a, b, ftz=op.ftz, sat=op.sat)


@computes(floating.Mad)
def multiply_add(op: floating.Mad, a: Array, b: Array, c: Array) -> Array:
    return calculated(exact.fused, op.type, op.rnd, a, b, c, ftz=op.ftz, sat=op.sat)


@computes(floating.Fma)
def fused(op: floating.Fma, a: Array, b: Array, c: Array) -> Array:
    d = calculated(exact.fused, op.type, op.rnd, a, b, c, ftz=op.ftz, sat=op.sat, relu=op.relu)
    if not op.oob:
        return d
    is_outside = reduce(np.logical_or, (split(x, 16) == OOB_NAN for x in (a, b, c)))
    return join(split(d, 16) * ~is_outside, 16).view(d.dtype)


@computes(floating.Div)
def divide(op: floating.Div, a: Array, b: Array) -> Array:
    if op.rnd != "approx":
        return calculated(exact.quotient, op.type, op.rnd, a, b, ftz=op.ftz)
    # It multiplies by the reciprocal, which is flushed to zero for so large a divisor.
    b = np.where(np.abs(b) > 2.0**126, b * np.float32(np.inf), b)
    return calculated(exact.quotient, op.type, "rn", a, b, ftz=op.ftz)


@computes(floating.DivFull)
def divide_fully(op: floating.DivFull, a: Array, b: Array) -> Array:
    return calculated(exact.quotient, op.type, "rn", a, b, ftz=op.ftz)


@computes(floating.Abs, floating.Neg)
def change_sign(op: floating.Abs | floating.Neg, a: Array) -> Array:
    _, lanes, width, dtype = packing_of(op.type)
    bits = bits_of(flushed(a, op.type) if op.ftz else a)
    signs = 1 << width - 1 | 1 << lanes * width - 1
    return ((bits | signs if isinstance(op, floating.Abs) else bits) ^ signs).view(dtype)


@computes(floating.Copysign)
def copy_sign(op: floating.Copysign, a: Array, b: Array) -> Array:
    return np.copysign(b, a)


def chosen(a: Array, b: Array, *, least: bool, nan: bool) -> Array:
    """The lesser or the greater float, where -0 is below +0. NaNs lose, unless `nan` is set."""
    wins = (b < a if least else b > a) | np.isnan(b if nan else a)
    return np.where(wins | ((a == b) & np.signbit(b if least else a)), b, a)


@computes(floating.Min, floating.Max)
def extreme(op: floating.Min | floating.Max, a: Array, b: Array, c: Array | None = None) -> Array:
    given = [flushed(x, op.type) if op.ftz else x for x in (a, b, c) if x is not None]
    is_native = a.dtype.kind == "f"
    values = given if is_native else [unpack(x, op.type) for x in given]
    d, *others = map(np.abs, values) if op.abs else values
    for other in others:
        d = chosen(d, other, least=isinstance(op, floating.Min), nan=op.nan)
    if op.xorsign:
        d = np.where(np.signbit(values[0]) ^ np.signbit(values[1]), -d, d)
    if not is_native:
        return pack(d, op.type)
    bits_of(d)[np.isnan(d)] = FORMATS[op.type].all_ones
    return d


def _is_subnormal(a: Array) -> Array:
    return (a != 0) & (np.abs(a) < np.finfo(a.dtype).tiny)


_CLASSES: dict[str, Callable[[Array], Array]] = {
    "finite": np.isfinite,
    "infinite": np.isinf,
    "number": lambda a: ~np.isnan(a),
    "notanumber": np.isnan,
    "normal": lambda a: np.isfinite(a) & ~_is_subnormal(a),
    "subnormal": _is_subnormal,
}
computes(floating.Testp)(lambda op, a: _CLASSES[op.op](a))
