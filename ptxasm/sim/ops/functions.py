"""Reciprocals, roots and transcendental functions. An approximate one is rounded from float64."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ptxasm.model import Op
from ptxasm.ops import functions
from ptxasm.sim import exact
from ptxasm.sim.formats import bits_of, flushed, pack, unpack
from ptxasm.sim.ops.floating import calculated
from ptxasm.sim.semantics import Array, computes

_APPROXIMATE: dict[type[Op], Callable[[Array], Array]] = {
    functions.Rsqrt: lambda a: 1 / np.sqrt(a),
    functions.Sin: np.sin,
    functions.Cos: np.cos,
    functions.Sin2pi: lambda a: np.sin(2 * np.pi * np.fmod(a, 1)),
    functions.Cos2pi: lambda a: np.cos(2 * np.pi * np.fmod(a, 1)),
    functions.Lg2: np.log2,
    functions.Ex2: np.exp2,
    functions.Tanh: np.tanh,
}


def _in_high_word(function: Callable[[Array], Array], a: Array) -> Array:
    """The gross approximations of `f64` read and write only 32 bits."""
    d = function(flushed((bits_of(a) >> 32 << 32).view(np.float64), "f64"))
    high = np.where(np.isnan(d), 0x7FFFFFFF, bits_of(d) + (1 << 31) >> 32)
    return flushed((high << 32).view(np.float64), "f64")


@computes(*_APPROXIMATE)
def approximate(op: Any, a: Array) -> Array:
    function, ftz = _APPROXIMATE[type(op)], getattr(op, "ftz", False)
    if ftz and op.type == "f64":
        return _in_high_word(function, a)
    values = function(unpack(flushed(a, op.type, ftz), op.type))
    return flushed(pack(values, op.type), op.type, ftz)


@computes(functions.Rcp)
def reciprocal(op: functions.Rcp, a: Array) -> Array:
    if op.ftz and op.type == "f64":
        return _in_high_word(np.reciprocal, a)
    return calculated(op, exact.quotient, np.ones(1, a.dtype), a)


computes(functions.Sqrt)(lambda op, a: calculated(op, exact.root, a))
