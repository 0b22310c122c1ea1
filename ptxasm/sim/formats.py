"""Number formats, between their bits and float64, which holds every value of each.

`decode` and `encode` take one number's format, such as "e4m3". `unpack` and `pack` take a
register's type, such as "e4m3x2" or "f32", and add or remove a last axis of lanes, lowest first.
"""

from functools import cache, cached_property
from typing import Any, Literal, NamedTuple

import attrs
import numpy as np

from ptxasm.sim.semantics import Array, dtype_of
from ptxasm.types import type_named


@attrs.frozen(slots=False)
class Format:
    exponent: int
    mantissa: int
    #: What follows the largest number: infinity and then NaNs, one NaN, or nothing.
    specials: Literal["inf", "nan"] | None = "inf"
    is_signed: bool = True
    #: How many low bits are unused.
    padding: int = 0

    @cached_property
    def bits(self) -> int:
        return self.is_signed + self.exponent + self.mantissa + self.padding

    @cached_property
    def all_ones(self) -> int:
        """The code of the canonical NaN, or of the largest number where there is no NaN."""
        return (1 << self.exponent + self.mantissa) - 1

    @cached_property
    def largest_code(self) -> int:
        return self.all_ones - {"inf": 1 << self.mantissa, "nan": 1, None: 0}[self.specials]

    @cached_property
    def least_exponent(self) -> int:
        """That of the least normal number. Without a mantissa there is no subnormal, nor zero."""
        return bool(self.mantissa) + 1 - (1 << self.exponent - 1)

    @cached_property
    def values(self) -> Array:
        """The number for each code, of a format of at most 16 bits."""
        code = np.arange(self.all_ones + 1)
        steps = np.maximum((code >> self.mantissa) - bool(self.mantissa), 0)
        significand = code - (steps << self.mantissa) + (not self.mantissa)
        values = significand * 2.0 ** (steps + self.least_exponent - self.mantissa)
        values[self.largest_code + 1 :] = np.nan
        if self.specials == "inf":
            values[self.largest_code + 1] = np.inf
        return np.concatenate([values, -values]) if self.is_signed else values


FORMATS = {
    "f64": Format(11, 52),
    "f32": Format(8, 23),
    "tf32": Format(8, 10, padding=13),
    "f16": Format(5, 10),
    "bf16": Format(8, 7),
    "e5m2": Format(5, 2),
    "e4m3": Format(4, 3, "nan"),
    "e3m2": Format(3, 2, None),
    "e2m3": Format(2, 3, None),
    "e2m1": Format(2, 1, None),
    "ue8m0": Format(8, 0, "nan", is_signed=False),
    "ue5m3": Format(5, 3, "nan", is_signed=False),
    "ue4m3": Format(4, 3, "nan", is_signed=False),
}
#: The NaN with which a tensor load fills each 16 bits that are out of bounds.
OOB_NAN = 0x7FF7
_NATIVE = {"f16": np.float16, "f32": np.float32, "f64": np.float64}


@cache
def unsigned(bits: int) -> np.dtype[Any]:
    """The narrowest unsigned integer that has this many bits."""
    return np.min_scalar_type((1 << bits) - 1)


def bits_of(array: Array) -> Array:
    return array.view(unsigned(8 * array.itemsize))


def decode(bits: Array, name: str) -> Array:
    """The float64 of each element's low bits. `tf32` ignores the 13 bits that it has no use for."""
    if name == "s2f6":
        return bits.astype(np.int8) / 64
    format = FORMATS[name]
    if bits.dtype.kind == "f" and name in _NATIVE:
        return bits.astype(np.float64, copy=False)
    code = bits_of(bits).astype(unsigned(format.bits), copy=False)
    if format.bits <= 16:
        return format.values.take(code & (1 << format.bits) - 1)
    if format.padding:
        code = code >> format.padding << format.padding
    return code.view(f"f{code.itemsize}").astype(np.float64, copy=False)


def encode(
    values: Array, name: str, rnd: str = "rn", satfinite: bool = False, random: Any = None
) -> Array:
    """The bits of each float64, as an unsigned integer. A format with no sign takes the magnitude.

    `rnd` is rn, rna, rz, rm or rp, or else rs, which adds `random`, a fraction of the last place,
    and cuts. Past the largest number comes infinity, else NaN, else that number again.
    """
    if name == "f64":
        return values.view(np.uint64)
    if name == "s2f6":
        steps = np.nan_to_num(integral(values * 64, rnd), nan=127)
        return bits_of(np.clip(steps, -128, 127).astype(np.int8))
    format = FORMATS[name]
    if rnd == "rn" and name in _NATIVE and not satfinite:
        code = bits_of(values.astype(_NATIVE[name]))
    else:
        code = _rounded(values, format, rnd, satfinite, random)
    code[np.isnan(values)] = format.all_ones << format.padding
    return code


def _rounded(values: Array, format: Format, rnd: str, satfinite: bool, random: Any) -> Array:
    magnitude, least = np.abs(values), format.least_exponent
    normal = np.maximum(magnitude, 2.0**least)
    if not format.mantissa:
        magnitude = normal
    exponent = np.frexp(normal)[1] - 1
    places = np.ldexp(magnitude, format.mantissa - exponent)
    is_negative = np.signbit(values) & format.is_signed
    is_cut: Any = rnd == "rz"
    if rnd in ("rm", "rp"):
        is_cut = is_negative == (rnd == "rp")
        places = np.where(is_cut, np.floor(places), np.ceil(places))
    elif rnd == "rs":
        places = np.floor(places) + (places % 1 + random >= 1)
    else:
        places = integral(places, rnd)
    # A significand that rounds up to 2 carries into the exponent by itself.
    code = places + (exponent - least - (not format.mantissa)) * 2.0**format.mantissa
    limit: Any = format.largest_code
    if format.specials and not satfinite:
        limit += ~(is_cut & np.isfinite(values))
    bits: Array = np.fmin(code, limit).astype(unsigned(format.bits)) << format.padding
    return bits | is_negative.astype(bits.dtype) << format.bits - 1


def integral(values: Array, rnd: str) -> Array:
    """Floats rounded to whole numbers."""
    if rnd == "rna":
        fraction, whole = np.modf(values)
        return whole + np.trunc(2 * fraction)
    return {"rn": np.rint, "rz": np.trunc, "rm": np.floor, "rp": np.ceil}[rnd](values)


def split(words: Array, width: int) -> Array:
    """Each element as unsigned lanes of `width` bits, along a new last axis."""
    if width >= 8:
        return np.ascontiguousarray(words)[..., None].view(unsigned(width))
    shifts = np.arange(0, 8 * words.itemsize, width, dtype=np.uint8)
    return np.asarray(bits_of(words)[..., None] >> shifts & (1 << width) - 1, np.uint8)


def join(lanes: Array, width: int) -> Array:
    """The low `width` bits of each lane of the last axis, as one unsigned integer."""
    word = unsigned(width * lanes.shape[-1])
    if lanes.dtype.kind == "f":
        lanes = bits_of(lanes)
    if width >= 8:
        return np.ascontiguousarray(lanes, unsigned(width)).view(word)[..., 0]
    shifts = np.arange(0, width * lanes.shape[-1], width, dtype=word)
    return np.bitwise_or.reduce((lanes.astype(word) & (1 << width) - 1) << shifts, -1)


class Packing(NamedTuple):
    """How a register's type holds its numbers."""

    #: The format or integer type of one.
    lane: str
    lanes: int
    #: The bits from one to the next.
    width: int
    dtype: np.dtype[Any]


@cache
def packing_of(type: str) -> Packing:
    lane, _, count = type.partition("x")
    lanes, register = int(count or 1), type_named(type)
    return Packing(lane.removesuffix("p4"), lanes, register.bits // lanes, dtype_of(register))


def unpack(register: Array, type: str) -> Array:
    lane, lanes, width, _ = packing_of(type)
    return decode(split(register, width) if lanes > 1 else register[..., None], lane)


def pack(values: Array, type: str, rnd: str = "rn", **options: Any) -> Array:
    """With the options of `encode`. The result has the type's `dtype_of`."""
    lane, _, width, dtype = packing_of(type)
    return join(encode(values, lane, rnd, **options), width).view(dtype)


def flushed(register: Array, type: str, ftz: bool = True) -> Array:
    """With zero, of the same sign, for each subnormal number."""
    if not ftz:
        return register
    lane, _, width, dtype = packing_of(type)
    format = FORMATS[lane]
    if dtype.kind == "f":
        return register * (np.abs(register) >= 2.0**format.least_exponent)
    lanes = split(register, width)
    has_exponent = lanes & format.all_ones >= 1 << format.mantissa
    return join(np.where(has_exponent, lanes, lanes & 1 << width - 1), width)


def integer_lanes(register: Array, type: str) -> Array:
    """As `unpack`, for a type such as "s8x4" or "u32". The lanes are int64."""
    lane, _, width, _ = packing_of(type)
    return split(register, width).view(dtype_of(type_named(lane))).astype(np.int64)


def clamped(numbers: Array, type: str) -> Array:
    """Integers, held to the range of a type such as "s4". Their dtype stays."""
    count, own = 1 << int(type[1:]), np.iinfo(numbers.dtype)
    lowest = -count // 2 if type[0] == "s" else 0
    return np.clip(numbers, max(lowest, own.min), min(lowest + count - 1, own.max))
