"""Arithmetic on float64 that loses nothing which a later rounding needs.

For a result of type `f64`, each function rounds by `rnd` itself. For a narrower one it gives a
float64 that `formats.encode` rounds as it would the exact result. Operands of such a type have at
most 24 bits, so their products are exact, and their quotients and roots are near enough.
"""

import math
from fractions import Fraction

import numpy as np

from ptxasm.sim.semantics import Array


def total(a: Array, b: Array, rnd: str, type: str) -> Array:
    nearest, error = _two_sum(a, b)
    if type != "f64":
        return _signed_zero(_to_odd(nearest, error), a, b, rnd)
    overflows = np.isinf(nearest) & np.isfinite(a) & np.isfinite(b)
    return _signed_zero(_directed(nearest, np.where(overflows, -nearest, error), rnd), a, b, rnd)


def difference(a: Array, b: Array, rnd: str, type: str) -> Array:
    return total(a, -b, rnd, type)


def product(a: Array, b: Array, rnd: str, type: str) -> Array:
    nearest = a * b
    return _directed(nearest, _fused(a, b, np.zeros(1))[1], rnd) if type == "f64" else nearest


def fused(a: Array, b: Array, c: Array, rnd: str, type: str) -> Array:
    if type != "f64":
        return total(a * b, c, rnd, type)
    nearest, error = _fused(a, b, c)
    result = _directed(nearest, error, rnd)
    return np.where(error == 0, _signed_zero(result, a * b, c, rnd), result)


def quotient(a: Array, b: Array, rnd: str, type: str) -> Array:
    nearest = a / b
    if type != "f64":
        return nearest
    return _directed(nearest, _remainder(a, nearest, b) * np.sign(b), rnd)


def root(a: Array, rnd: str, type: str) -> Array:
    nearest = np.sqrt(a)
    return _directed(nearest, _remainder(a, nearest, nearest), rnd) if type == "f64" else nearest


def _two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """The nearest sum and what it lacks. The larger comes first, so that no step overflows."""
    nearest = a + b
    return nearest, np.where(np.abs(a) >= np.abs(b), b - (nearest - a), a - (nearest - b))


def _to_odd(nearest: Array, error: Array) -> Array:
    """An inexact number with its last bit set is never taken for a tie, nor for exact."""
    moves = (np.abs(error) > 0) & (nearest.view(np.int64) & 1 == 0)
    return np.nextafter(nearest, error * np.inf, out=nearest.copy(), where=moves)


def _directed(nearest: Array, error: Array, rnd: str) -> Array:
    """`error` has the sign of the exact result less `nearest`."""
    if rnd == "rn":
        return nearest
    way = -np.sign(nearest) if rnd == "rz" else 1 if rnd == "rp" else -1
    return np.where(np.sign(error) * way > 0, np.nextafter(nearest, way * np.inf), nearest)


def _signed_zero(result: Array, a: Array, b: Array, rnd: str) -> Array:
    """Rounded down, a sum that cancels is -0."""
    if rnd != "rm":
        return result
    return np.where((result == 0) & (np.signbit(a) | np.signbit(b)), -0.0, result)


def _remainder(a: Array, b: Array, c: Array) -> Array:
    """A number with the sign of `a - b * c`."""
    nearest, error = _fused(-b, c, a)
    return np.where(nearest == 0, error, nearest)


def _halves(a: Array) -> tuple[Array, Array]:
    scaled = a * (2.0**27 + 1)
    high = scaled - (scaled - a)
    return high, a - high


def _fused(a: Array, b: Array, c: Array) -> tuple[Array, Array]:
    """The nearest `a * b + c` and the sign of its error, after Boldo and Melquiond (2008)."""
    (a1, a0), (b1, b0), high = _halves(a), _halves(b), a * b
    low = a1 * b1 - high + a1 * b0 + a0 * b1 + a0 * b0
    rough, rest = _two_sum(c, high)
    nearest, error = _two_sum(rough, _to_odd(*_two_sum(rest, low)))
    is_sound = (np.abs(high) > 2.0**-900) & np.isfinite(error)
    if is_sound.all():
        return nearest, error
    a, b, c = np.broadcast_arrays(a, b, c)
    is_finite = np.isfinite(a) & np.isfinite(b)
    nearest = np.where(is_sound, nearest, np.where(is_finite & np.isinf(c), c, rough))
    error[~is_sound] = 0
    # What is left overflows or underflows on the way.
    is_hard = ~is_sound & is_finite & np.isfinite(c) & (a != 0) & (b != 0)
    for place in zip(*np.nonzero(is_hard), strict=True):
        exact = Fraction(a[place]) * Fraction(b[place]) + Fraction(c[place])
        try:
            nearest[place] = near = float(exact)
            error[place] = (exact > near) - (exact < near)
        except OverflowError:
            nearest[place], error[place] = (math.inf, -1) if exact > 0 else (-math.inf, 1)
    return nearest, error
