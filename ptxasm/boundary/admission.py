"""Which value may go into which register: one table for all hosts."""

from __future__ import annotations

from ptxasm.boundary.addresses import Address, conversion
from ptxasm.boundary.elements import (
    F32,
    F64,
    PREDICATE,
    Element,
    Host,
    integer,
    lane_count,
    lane_of,
    whole,
)
from ptxasm.errors import OperandError, listed
from ptxasm.types import Type, bits_type, fits, imm, tmem_ptr, type_named


def admitted(element: Element, type: Type, host: Host) -> Element:
    """What `element` becomes in a register of `type`. The host converts it if that differs.

    No conversion changes a number that the register can hold, and none is between integers and
    floats.
    """
    if type is imm:
        raise OperandError(
            "it must be known when the kernel is compiled; give a literal or a constant's name, "
            "and do any arithmetic on it outside the kernel"
        )
    if element.is_pointer and type.space:
        own = type_named(element.name)
        if not fits(own, type):
            raise OperandError(
                f"it takes a {type.space} address ({type}), not a {own.space} one ({own}); "
                "use the instruction's form for that space"
            )
    elif element.is_integer and type.space:
        conversion(Address(bits=element.bits), type)
    if found := _in_register(element, type, host):
        return found
    raise OperandError(f"it takes {type}, not {element}; give {described(type, host)}")


def admitted_lane(element: Element, type: Type, bits: int, host: Host) -> Element:
    """As `admitted`, for a value that fills only `bits` of the register."""
    lane, found = lane_of(type), None
    if lane and lane.bits == bits and element.name == lane.name:
        found = element
    elif lane and lane.bits == bits and (lane.is_integer or bits > 8):
        found = _in_register(element, type_named(lane.name), host)
    elif type.kind in ("bits", "int") and bits >= 8 and (element.bits == bits or type.bits == 128):
        part = bits_type(bits) if type.kind == "bits" else type_named(f"u{bits}")
        found = _in_register(element, part, host)
    if found and found.bits == bits:
        return found
    raise OperandError(f"it takes {type}, not {element}; give {described(type, host)}")


def _in_register(element: Element, type: Type, host: Host) -> Element | None:
    if element.is_pointer:
        is_number = host.typed_spaces and fits(type_named(element.name), type)
        return element if type.space or is_number else None
    if element.is_integer or element == PREDICATE:
        return _integer_in(element, type, host)
    if element.name == type.name or (type.kind == "bits" and element.bits == type.bits):
        return element
    if whole(type) in (F32, F64) and element in (F32, F64):
        return whole(type) if host.widens or whole(type) == element else None
    # Of a C++ struct only the size is known.
    is_packed = type.kind in ("half", "packed") and element.bits == type.bits
    return element if is_packed and element.name == "struct" else None


def _integer_in(element: Element, type: Type, host: Host) -> Element | None:
    if type.kind == "pred":
        return PREDICATE
    if type.kind == "float" or (type.space and element == PREDICATE):
        return None
    if type.kind == "half" and lane_count(type) == 1:
        return element if host.lacks_halves and element.bits == type.bits else None
    if element.bits == type.bits:
        return element
    if type.space:
        is_cut = element.bits > type.bits and type is tmem_ptr and not host.widens
        return None if is_cut else integer(type.bits)._replace(pointee=element.pointee)
    extends = type.kind in ("bits", "int") and element.bits < type.bits
    if host.widens or (extends and (element == PREDICATE or not host.signless)):
        return integer(min(type.bits, 64), signed=element.is_signed)
    return None


def described(type: Type, host: Host) -> str:
    """What a register of `type` takes, in words."""
    if type.space:
        return listed(["a pointer"] * (type is not tmem_ptr) + [f"an integer of {type.bits} bits"])
    if type.kind == "pred":
        return "a boolean or an integer"
    if type.bits == 128:
        return "two values of 64 bits, the low half first"
    holder = f"an integer of {type.bits} bits"
    if lane := lane_of(type):
        tensor = [f"a tensor of {lane}"] * host.packs
        return listed([*tensor, f"a tuple of {lane_count(type)} {lane}", f"{holder} for them all"])
    if type.kind == "bits":
        return f"a value of {type.bits} bits" + ", or narrower ones and state `pack`" * host.packs
    return str(whole(type)) if whole(type).is_float else holder


def check_pointee(pointee: Element, accessed: Type, opcode: str) -> None:
    """Refuse an instruction that takes one element of an array for something that it is not."""
    lane = lane_of(accessed)
    holds_bits = pointee.is_integer and pointee.bits == accessed.bits and accessed.kind != "float"
    is_storage = accessed.bits == 8 or (pointee.bits <= 8 and not pointee.is_float)
    is_same = pointee.name in (accessed.name, lane and lane.name)
    if not (accessed.kind == "bits" or holds_bits or is_storage or is_same):
        raise OperandError(
            f"it points to {pointee}, but {opcode} takes what is there for {accessed}; cast the "
            f"pointer, or move plain bits with .b{accessed.bits}"
        )
