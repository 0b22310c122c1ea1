"""A host's values in PTX's terms."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from ptxasm.types import Type

#: The floats that hosts have. Other formats, such as FP6, travel as integers.
_FLOATS = ("e4m3", "e5m2", "f16", "bf16", "f32", "f64")


class Host(NamedTuple):
    """The ways in which hosts really differ."""

    #: How its users write a 32-bit float type, for messages.
    float32: str
    #: It widens integers and floats in arithmetic by itself, so a width says nothing.
    widens: bool = False
    #: Its integers have no sign, and it converts no value by itself.
    signless: bool = False
    #: It may have no type for a 16-bit float, and then holds one in an integer.
    lacks_halves: bool = False
    #: The type of a pointer tells its space, so the pointer is a number too.
    typed_spaces: bool = False
    #: It can give the asm several elements of a tensor at once.
    packs: bool = False
    #: Its asm can take predicate registers.
    predicates: bool = True
    #: It follows results through the kernel, and itself refuses a load of unknown type.
    traces_results: bool = False


class Element(NamedTuple):
    """A host's scalar type, under a name such as `f16`, `e4m3`, `s32`, `pred` or `global_ptr`."""

    name: str
    bits: int
    #: For an address, what lies there, if the host knows.
    pointee: Element | None = None

    def __str__(self) -> str:
        return self.name

    @property
    def is_integer(self) -> bool:
        return self.name[0] in "su" and self.name[1:].isdigit()

    @property
    def is_signed(self) -> bool:
        return self.is_integer and self.name[0] == "s"

    @property
    def is_float(self) -> bool:
        return self.name in _FLOATS

    @property
    def is_pointer(self) -> bool:
        return self.name.endswith("_ptr")


class Held(NamedTuple):
    """A value of the kernel, which is not known until it runs."""

    value: Any
    element: Element
    #: It is a tensor, so the elements that share a register may differ.
    varies: bool = False


#: One value of an argument. A vector, or a register that is given lane by lane, has several.
Piece = Held | int | float
Arguments = Mapping[str, Sequence[Piece]]

PREDICATE = Element("pred", 1)
F32, F64 = Element("f32", 32), Element("f64", 64)


def integer(bits: int, *, signed: bool = False) -> Element:
    return Element(f"{'s' if signed else 'u'}{bits}", bits)


@cache
def lane_count(type: Type) -> int:
    """How many values a register of this type holds."""
    match = re.fullmatch(r".+x([24])", type.name)
    return int(match[1]) if match else 1


@cache
def lane_of(type: Type) -> Element | None:
    """What a packed type holds several of, if each of those takes whole bytes."""
    count = lane_count(type)
    if count == 1 or (bits := type.bits // count) < 8:
        return None
    lane = Element(type.name[:-2], bits)
    return lane if lane.is_float or lane.is_integer else integer(bits)


def whole(type: Type) -> Element:
    """A register of this type as one value. Formats that no host has are unsigned integers."""
    if type.name == "tf32":
        return F32
    own = Element(type.name, type.bits)
    is_scalar = own.is_float or own.is_integer or own == PREDICATE
    return own if is_scalar else integer(min(type.bits, 64))
