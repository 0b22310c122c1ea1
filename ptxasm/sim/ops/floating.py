"""Floating-point arithmetic. No `mul` is fused with an `add`, though ptxas may do that."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from ptxasm.ops import floating
from ptxasm.sim import exact, formats
from ptxasm.sim.formats import FORMATS, bits_of, flushed, join, pack, packing_of, split, unpack
from ptxasm.sim.semantics import Array, computes

#: For floats that NumPy has, these round to nearest as they are.
_NEAREST: dict[Callable[..., Array], Callable[..., Array]] = {
    exact.total: np.add,
    exact.difference: np.subtract,
    exact.product: np.multiply,
    exact.quotient: np.divide,
    exact.root: np.sqrt,
}


def finished(op: Any, values: Array, type: str, rnd: str = "rn", **options: Any) -> Array:
    """Lanes of float64 as a register, with the op's `sat`, `relu` and `satfinite`."""
    if getattr(op, "sat", False):
        values = np.where(values > 0, np.minimum(values, 1), 0)
    if getattr(op, "relu", False):
        values = np.where(values <= 0, 0, values)
    return pack(values, type, rnd, **{"satfinite": getattr(op, "satfinite", False)} | options)


def calculated(op: Any, function: Callable[..., Array], *operands: Array) -> Array:
    """A function of `exact`, on registers of the op's type. An approximation is rounded well."""
    type, rnd = op.type, op.rnd if getattr(op, "rnd", None) in ("rz", "rm", "rp") else "rn"
    operands = tuple(flushed(x, type) for x in operands) if op.ftz else operands
    nearest = _fused32 if function is exact.fused and type == "f32" else _NEAREST.get(function)
    is_plain = rnd == "rn" and not (getattr(op, "sat", False) or getattr(op, "relu", False))
    if nearest and is_plain and operands[0].dtype.kind == "f":
        d = nearest(*operands)
    else:
        d = finished(op, function(*(unpack(x, type) for x in operands), rnd, type), type, rnd)
    return flushed(d, type, op.ftz)


def _fused32(a: Array, b: Array, c: Array) -> Array:
    product = np.multiply(a, b, dtype=np.float64)
    wide = product + c
    d = wide.astype(np.float32)
    # Rounding twice goes wrong only where the first makes a tie, whose low bits are all zero.
    if (may_tie := (wide.view(np.int64) << 36 == 0) & (wide != d)).any():
        product, c = (x[may_tie] if len(x) > 1 else x for x in (product, c))
        d[may_tie] = exact.total(product, c.astype(np.float64), "rn", "f32")
    return d


computes(floating.Add)(lambda op, a, b: calculated(op, exact.total, a, b))
computes(floating.Sub)(lambda op, a, b: calculated(op, exact.difference, a, b))
computes(floating.Mul)(lambda op, a, b: calculated(op, exact.product, a, b))
computes(floating.Mad)(lambda op, a, b, c: calculated(op, exact.fused, a, b, c))
computes(floating.DivFull)(lambda op, a, b: calculated(op, exact.quotient, a, b))
computes(floating.Copysign)(lambda op, a, b: np.copysign(b, a))


@computes(floating.Fma)
def fused(op: floating.Fma, a: Array, b: Array, c: Array) -> Array:
    d = calculated(op, exact.fused, a, b, c)
    if not op.oob:
        return d
    is_outside = reduce(np.logical_or, (split(x, 16) == formats.OOB_NAN for x in (a, b, c)))
    return join(split(d, 16) * ~is_outside, 16).view(d.dtype)


@computes(floating.Div)
def divide(op: floating.Div, a: Array, b: Array) -> Array:
    if op.rnd == "approx":  # It multiplies by the reciprocal, which can be flushed to zero.
        b = np.where(np.abs(b) > 2.0**126, b * np.float32(np.inf), b)
    return calculated(op, exact.quotient, a, b)


@computes(floating.Abs, floating.Neg)
def change_sign(op: floating.Abs | floating.Neg, a: Array) -> Array:
    _, lanes, width, dtype = packing_of(op.type)
    bits = bits_of(flushed(a, op.type, op.ftz))
    signs = 1 << width - 1 | 1 << lanes * width - 1
    return ((bits | signs if isinstance(op, floating.Abs) else bits) ^ signs).view(dtype)


def chosen(a: Array, b: Array, *, least: bool, nan: bool) -> Array:
    """The lesser or the greater float, where -0 is below +0. NaNs lose, unless `nan` is set."""
    wins = (b < a if least else b > a) | np.isnan(b if nan else a)
    return np.where(wins | ((a == b) & np.signbit(b if least else a)), b, a)


@computes(floating.Min, floating.Max)
def extreme(op: floating.Min | floating.Max, a: Array, b: Array, c: Array | None = None) -> Array:
    given = [flushed(x, op.type, op.ftz) for x in (a, b, c) if x is not None]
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
