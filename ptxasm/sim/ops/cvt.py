"""Conversions."""

from typing import Any

import numpy as np

from ptxasm.ops import cvt
from ptxasm.sim import exact, formats
from ptxasm.sim.formats import FORMATS, decode, flushed, join, pack, packing_of, split, unpack
from ptxasm.sim.ops.bits import reversed_bits
from ptxasm.sim.ops.floating import finished
from ptxasm.sim.semantics import Array, computes


def _narrowed(op: Any, values: Array, rnd: str, random: Array | None = None) -> Array:
    d = finished(op, values, op.dtype, rnd, random=random)
    d = flushed(d, "f32", op.dtype == "f32" and op.ftz)
    return pack(unpack(d, op.dtype) + 0.0, op.dtype) if op.pzo else d


def _to_integer(whole: Array, dtype: np.dtype[Any], has_wide_nan: bool) -> Array:
    limits = np.iinfo(dtype)
    d = np.maximum(whole, limits.min).astype(dtype)
    d[whole >= float(limits.max)] = limits.max
    d[np.isnan(whole)] = (limits.min or limits.max // 2 + 1) if has_wide_nan else 0
    return d


@computes(cvt.Cvt)
def convert(op: cvt.Cvt, a: Array) -> Array:
    dtype, rnd = packing_of(op.dtype).dtype, (op.rnd or "rn").removesuffix("i")
    if op.atype in FORMATS:
        values = decode(flushed(a, "f32", op.ftz and op.atype == "f32"), op.atype)
        if op.rnd and op.rnd.endswith("i"):
            values = formats.integral(values, rnd)
        if op.dtype not in FORMATS:
            return _to_integer(values, dtype, op.atype == "f64" or dtype.itemsize == 8)
    elif op.dtype not in FORMATS:
        return (formats.clamped(a, op.dtype) if op.sat else a).astype(dtype)
    elif a.itemsize == 8:
        values = exact.total((a >> 32) * 2.0**32, (a & 0xFFFFFFFF) * 1.0, rnd, op.dtype)
    else:
        values = a.astype(np.float64)
    return _narrowed(op, values[:, None], rnd)


def _side_by_side(*lanes: Array) -> Array:
    return np.stack(np.broadcast_arrays(*lanes), -1)


def _scales(scale_factor: Array) -> Array:
    """One for both lanes, or one for each."""
    return decode(split(scale_factor, 8), "ue8m0")


def _scaled(op: cvt.Pair | cvt.Narrow, a: Array, type: str, scale_factor: Array | None) -> Array:
    values = unpack(flushed(a, type, op.scaled == "n1"), type)
    return values if scale_factor is None else values / _scales(scale_factor)


@computes(cvt.Pair)
def pair(op: cvt.Pair, hi: Array, lo: Array, scale_factor: Any = None, rbits: Any = None) -> Array:
    values = _scaled(op, join(_side_by_side(lo, hi), 32), "f32x2", scale_factor)
    if rbits is None:
        return _narrowed(op, values, op.rnd)
    size = 1 << FORMATS["f32"].mantissa - FORMATS[packing_of(op.dtype).lane].mantissa
    values, random = np.broadcast_arrays(values, split(rbits, 16) / size % 1)
    return _narrowed(op, values, op.rnd, random=random)


@computes(cvt.Narrow)
def narrow(op: cvt.Narrow, a: Array, scale_factor: Array | None = None) -> Array:
    return _narrowed(op, _scaled(op, a, op.atype, scale_factor), op.rnd)


@computes(cvt.Widen)
def widen(op: cvt.Widen, a: Array, scale_factor: Array | None = None) -> Array:
    values = unpack(a, op.atype) * (1 if scale_factor is None else _scales(scale_factor))
    return finished(op, values, op.dtype)


@computes(cvt.Quad)
def quad(op: cvt.Quad, hi_to_lo: list[Array], rbits: Array) -> Array:
    """Two lanes share 16 random bits, and the higher reads them backwards.

    The manual says only which bits they share. The rest is as FlashInfer has it for `e4m3x4`.
    """
    if packing_of(op.dtype).width == 4:
        rbits = join(split(rbits, 8)[:, [0, 2, 1, 3]], 8)
    low, high = split(rbits, 16).T
    random = _side_by_side(low, reversed_bits(low), high, reversed_bits(high)) / 65536
    values, random = np.broadcast_arrays(decode(_side_by_side(*hi_to_lo[::-1]), "f32"), random)
    return finished(op, values, op.dtype, "rs", satfinite=True, random=random)


@computes(cvt.Pack)
def pack_integers(op: cvt.Pack, hi: Array, lo: Array, c: Array | None = None) -> Array:
    width = int(op.convert_type[1:])
    d = join(formats.clamped(_side_by_side(lo, hi), op.convert_type), width).astype(np.uint32)
    return d if c is None else d | c << 2 * width
