"""Counting, finding, extracting and permuting bits."""

import numpy as np

from ptxasm.ops import bits
from ptxasm.sim.formats import bits_of, join, split
from ptxasm.sim.ops.logic import limited
from ptxasm.sim.semantics import Array, computes

_NOT_FOUND = np.uint32(0xFFFFFFFF)
_ONES = np.array([byte.bit_count() for byte in range(256)], np.uint8)
_REVERSED = np.array([int(f"{byte:08b}"[::-1], 2) for byte in range(256)], np.uint8)
#: The plain selector that each mode means, by the two low bits of `c`.
_SELECTORS = {
    "f4e": (0x3210, 0x4321, 0x5432, 0x6543),
    "b4e": (0x5670, 0x6701, 0x7012, 0x0123),
    "rc8": (0x0000, 0x1111, 0x2222, 0x3333),
    "ecl": (0x3210, 0x3211, 0x3222, 0x3333),
    "ecr": (0x0000, 0x1110, 0x2210, 0x3210),
    "rc16": (0x1010, 0x3232, 0x1010, 0x3232),
}


def reversed_bits(a: Array) -> Array:
    return join(_REVERSED[split(a, 8)[..., ::-1]], 8)


def _bit_length(a: Array) -> Array:
    # With no two ones side by side, no number rounds up to the next power of two.
    return np.frexp((a & ~(a >> 1)).astype(np.float64))[1].astype(np.uint32)


def _low_ones(count: Array, like: Array) -> Array:
    return ~(~np.zeros(1, like.dtype) << count.astype(like.dtype))


computes(bits.Popc)(lambda op, a: _ONES[split(a, 8)].sum(-1, dtype=np.uint32))
computes(bits.Clz)(lambda op, a: 8 * a.itemsize - _bit_length(a))
computes(bits.Brev)(lambda op, a: reversed_bits(a))


@computes(bits.Bfind)
def find_highest(op: bits.Bfind, a: Array) -> Array:
    length = _bit_length(np.where(a < 0, ~a, a))
    return np.where(length, 8 * a.itemsize - length if op.shiftamt else length - 1, _NOT_FOUND)


@computes(bits.Fns)
def find_nth(op: bits.Fns, mask: Array, base: Array, offset: Array) -> Array:
    steps, offset = np.arange(32), offset.astype(np.int64)[:, None]
    places = base[:, None] + steps * np.sign(offset)
    is_set = (base[:, None] < 32) & (places >= 0) & (mask[:, None] >> places & 1 == 1)
    is_found = is_set & (is_set.cumsum(-1) == np.maximum(np.abs(offset), 1))
    found = np.where(is_found, places, -1)
    # Against the manual, ptxas gives 0 for the one offset that has no magnitude in 32 bits.
    return np.where(offset == -(1 << 31), 0, found).max(-1).astype(np.uint32)


def _extended(a: Array, length: Array) -> Array:
    """The low bits of `a`, extended by the sign if its dtype has one."""
    spare = (8 * a.itemsize - np.minimum(length, 8 * a.itemsize)).astype(a.dtype)
    return a << spare >> spare


computes(bits.Bfe)(lambda op, a, b, c: _extended(a >> (b & 255).astype(a.dtype), c & 255))
computes(bits.Szext)(lambda op, a, b: _extended(a, limited(b, op.mode)))
computes(bits.Bmsk)(lambda op, a, b: _low_ones(limited(b, op.mode), a) << limited(a, op.mode))


@computes(bits.Bfi)
def insert(op: bits.Bfi, a: Array, b: Array, c: Array, d: Array) -> Array:
    field = _low_ones(d & 255, a) << (c & 255)
    return a << (c & 255) & field | b & ~field


@computes(bits.Prmt)
def permute(op: bits.Prmt, a: Array, b: Array, c: Array) -> Array:
    if op.mode:
        c = np.array(_SELECTORS[op.mode], np.uint32)[c & 3]
    nibbles = split(c, 4)[:, :4]
    picked = ((b.astype(np.uint64) << 32 | a)[:, None] >> 8 * (nibbles & 7)).astype(np.int8)
    return join(bits_of(np.where(nibbles & 8, picked >> 7, picked)), 8)
