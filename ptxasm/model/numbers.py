"""Constants as the immediates of a given type."""

from __future__ import annotations

import math
import struct

from ptxasm.errors import OperandError, listed
from ptxasm.model.operands import Atom, Constant
from ptxasm.types import Type, bf16, bf16x2, f16, f16x2, f32, f32x2, f64, imm

_FORMATS = {f16: "e", f32: "f", f64: "d"}
_HALVES = {f16x2: f16, bf16x2: bf16, f32x2: f32}


def float_bits(number: float, type: Type) -> int:
    """`number` rounded to nearest even in a float type. A packed type has it in both halves."""
    if half := _HALVES.get(type):
        return float_bits(number, half) * (1 + (1 << half.bits))
    try:
        if type is not bf16:
            return int.from_bytes(struct.pack(">" + _FORMATS[type], number), "big")
        if math.isfinite(number) and number:
            # Rounding to f32 first would round twice.
            step = 2.0 ** max(math.frexp(number)[1] - 8, -133)
            number = math.copysign(round(number / step) * step, number)
        return int.from_bytes(struct.pack(">f", number)[:2], "big")
    except OverflowError:
        raise OperandError(f"{number} is too large for {type}") from None


def _with_bits(bits: int, type: Type) -> float:
    if type is bf16:
        bits, type = bits << 16, f32
    return float(struct.unpack(">" + _FORMATS[type], bits.to_bytes(type.bits // 8, "big"))[0])


def content(constant: Constant, type: Type) -> int:
    """What a register of `type` holds when it is given `constant`."""
    number, kind = constant.number, type.kind
    if constant.type is not None:
        return int(number)
    if isinstance(number, float):
        return _float_content(constant, type)
    if constant.computed and type.bits > 64:
        raise OperandError(
            f"an expression has 64 bits, not {type.bits}; compute the whole value in Python"
        )
    if kind in ("float", "half"):
        # A large integer here is more likely a bit pattern than a number.
        if constant.literal or abs(number) > (0 if kind == "half" else 1 << 24):
            exact = f"{number}.0" if number.bit_length() < 64 else "a float"
            if type.bits - 8 < number.bit_length() <= type.bits and number > 0:
                exact = f"{_with_bits(number, type)} for the float with those bits, or {exact}"
            raise OperandError(f"the integer {constant.text} is not a {type}", f"write {exact}")
        return float_bits(float(number), type)
    if kind == "pred":
        if not constant.literal and number not in (0, 1):
            raise OperandError(f"{constant.text} is not a predicate", "write True or False")
    elif kind == "label":
        raise OperandError(f"{constant.text} is not a label")
    elif not -(1 << type.bits - 1) <= number < 1 << type.bits:
        allowed = range(-(1 << type.bits - 1), 1 << type.bits)
        raise OperandError(f"{constant.text} does not fit in {type.bits} bits ({listed(allowed)})")
    return number


def _float_content(constant: Constant, type: Type) -> int:
    text = constant.text
    spelled = {"0f": f32, "0d": f64}.get(text[:2]) if constant.literal else None
    as_type = {32: f32, 64: f64}.get(type.bits) if type.kind == "bits" else type
    if as_type is None or as_type.kind not in ("float", "half"):
        raise OperandError(f"the float {text} is not a {type}")
    if constant.literal and type.kind == "bits" and as_type is not (spelled or f64):
        raise OperandError(f"the float {text} does not have {type.bits} bits")
    if spelled is f32 and as_type is f64:
        raise OperandError(
            f"ptxas would take the 32 bits of {text} as they are, and not widen them to f64; "
            f"write {constant.number} or 0d{float_bits(constant.number, f64):016X}"
        )
    if spelled is as_type:
        return int(text[2:], 16)
    return float_bits(constant.number, as_type)


def is_float(atom: Atom) -> bool:
    """Whether this is a floating-point constant."""
    return type(atom) is Constant and (type(atom.number) is float or atom.type in (f32, f64))


def spelling(constant: Constant, bits: int, type: Type, as_float: bool = False) -> str:
    """`constant`, whose content is `bits`, as an exact immediate of `type`."""
    if type.kind == "float" or (type.kind == "bits" and (as_float or is_float(constant))):
        return f"0{'f' if type.bits == 32 else 'd'}{bits % (1 << type.bits):0{type.bits // 4}X}"
    if type.kind == "half":
        return f"0x{bits % (1 << type.bits):0{type.bits // 4}X}"
    return constant.text if constant.literal else str(bits)


def as_register(constant: Constant, type: Type) -> Constant:
    """`constant` in place of a register of `type`."""
    bits = content(constant, type)
    return constant if type is imm else Constant(bits, constant.text, type=constant.type or type)
