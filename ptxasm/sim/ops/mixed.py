"""Floating-point arithmetic whose operands differ in type."""

from typing import Any

from ptxasm.ops import mixed
from ptxasm.sim import exact
from ptxasm.sim.formats import flushed, pack, unpack
from ptxasm.sim.ops.floating import finished
from ptxasm.sim.semantics import Array, computes


def _values(op: Any, register: Array, type: str) -> Array:
    return unpack(flushed(register, type, getattr(op, "ftz", False)), type)


def _result(op: Any, values: Array) -> Array:
    d = finished(op, values, op.dtype, op.rnd or "rn")
    return flushed(d, op.dtype, getattr(op, "ftz", False))


@computes(mixed.Add, mixed.Sub, mixed.AddX4, mixed.SubX4)
def add(op: Any, a: Array, c: Array) -> Array:
    a, c = _values(op, a, op.atype), _values(op, c, getattr(op, "ctype", None) or op.dtype)
    sign = 1 if isinstance(op, mixed.Add | mixed.AddX4) else -1
    return _result(op, exact.total(a, sign * c, op.rnd or "rn", op.dtype))


@computes(mixed.Mul)
def multiply(op: mixed.Mul, a: Array, c: Array) -> Array:
    converted = pack(unpack(c, op.ctype), op.atype)
    return _result(op, _values(op, a, op.atype) * _values(op, converted, op.atype))


computes(mixed.MulX4)(lambda op, a, c: _result(op, unpack(a, op.atype) * unpack(c, op.ctype)))


@computes(mixed.Fma, mixed.FmaX4)
def fused(op: Any, a: Array, b: Array, c: Array) -> Array:
    a, b = unpack(a, op.atype), unpack(b, op.btype or op.atype)
    c = unpack(c, getattr(op, "ctype", None) or op.dtype)
    return _result(op, exact.fused(a, b, c, op.rnd or "rn", op.dtype))
