"""Floating-point arithmetic whose operands differ in type."""

from ptxasm.ops import mixed
from ptxasm.sim import exact
from ptxasm.sim.formats import flushed, pack, unpack
from ptxasm.sim.ops.floating import finished
from ptxasm.sim.semantics import Array, computes


def _values(register: Array, type: str, ftz: bool) -> Array:
    return unpack(flushed(register, type) if ftz else register, type)


@computes(mixed.Add, mixed.Sub)
def add(op: mixed.Add | mixed.Sub, a: Array, c: Array) -> Array:
    combine, rnd = exact.total if isinstance(op, mixed.Add) else exact.difference, op.rnd or "rn"
    a, c = _values(a, op.atype, op.ftz), _values(c, op.ctype or op.dtype, op.ftz)
    return finished(combine(a, c, rnd, op.dtype), op.dtype, rnd, ftz=op.ftz, sat=op.sat)


@computes(mixed.Mul)
def multiply(op: mixed.Mul, a: Array, c: Array) -> Array:
    converted = pack(unpack(c, op.ctype), op.atype)
    product = _values(a, op.atype, op.ftz) * _values(converted, op.atype, op.ftz)
    return finished(product, op.dtype, op.rnd or "rn", ftz=op.ftz)


@computes(mixed.Fma)
def fused(op: mixed.Fma, a: Array, b: Array, c: Array) -> Array:
    a, b, c = unpack(a, op.atype), unpack(b, op.btype or op.atype), unpack(c, op.ctype or op.dtype)
    return finished(exact.fused(a, b, c, op.rnd, op.dtype), op.dtype, op.rnd, sat=op.sat)


@computes(mixed.AddX4, mixed.SubX4)
def add_lanes(op: mixed.AddX4 | mixed.SubX4, a: Array, c: Array) -> Array:
    combine, rnd = exact.total if isinstance(op, mixed.AddX4) else exact.difference, op.rnd or "rn"
    values = combine(unpack(a, op.atype), unpack(c, op.dtype), rnd, op.dtype)
    return pack(values, op.dtype, rnd, satfinite=op.satfinite)


@computes(mixed.MulX4)
def multiply_lanes(op: mixed.MulX4, a: Array, c: Array) -> Array:
    values = unpack(a, op.atype) * unpack(c, op.ctype)
    return pack(values, op.dtype, op.rnd or "rn", satfinite=op.satfinite)


@computes(mixed.FmaX4)
def fused_lanes(op: mixed.FmaX4, a: Array, b: Array, c: Array) -> Array:
    a, b, c, rnd = unpack(a, op.atype), unpack(b, op.btype), unpack(c, op.dtype), op.rnd or "rn"
    return pack(exact.fused(a, b, c, rnd, op.dtype), op.dtype, rnd, satfinite=op.satfinite)
