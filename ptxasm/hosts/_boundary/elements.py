"""The scalar types of Triton and CuTe DSL in PTX's terms, and the registers that can hold them."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ptxasm.builder.snippet import Asm, Parameter
from ptxasm.errors import OperandError, listed
from ptxasm.types import Type, fits, fits_address, imm, type_named


class Element(NamedTuple):
    """A host's scalar type, under a name such as `f16`, `e4m3`, `s32`, `pred` or `global_ptr`."""

    name: str
    bits: int
    pointee: Element | None = None

    def __str__(self) -> str:
        return self.name

    @property
    def is_integer(self) -> bool:
        return self.name[0] in "su" and self.name[1:].isdigit()

    @property
    def is_pointer(self) -> bool:
        return self.name.endswith("_ptr")


class Held(NamedTuple):
    """A value of the kernel, which is not known until it runs."""

    value: Any
    element: Element
    #: It is a tensor, so the elements that share a register may differ.
    varies: bool = False


#: An argument is one of these, or for a vector several.
Leaf = Held | int | float
Arguments = Mapping[str, Sequence[Leaf]]

PREDICATE = Element("pred", 1)


def unsigned(bits: int) -> Element:
    return Element(f"u{bits}", bits)


def lane_of(type: Type) -> Element | None:
    """What a packed type holds several of, if each of those takes whole bytes."""
    match = re.fullmatch(r"(.+)x([24])", type.name)
    if match and (bits := type.bits // int(match[2])) >= 8:
        return Element(match[1] if match[1] in _LANES else f"u{bits}", bits)
    return None


# The formats that both hosts have. The others, such as FP6, travel as bytes.
_LANES = ("f16", "bf16", "f32", "e4m3", "e5m2", "s16", "s8")


def check_element(element: Element, type: Type, *, lanes: bool) -> None:
    """Refuse an element that a register of `type` cannot hold.

    With `lanes` the user has asked for several elements in a register, so an integer takes them.
    """
    if type is imm:
        raise OperandError("it must be known when the kernel is compiled; give a constant")
    if _holds(type, element, lanes):
        return
    if type.space and element.is_pointer:
        own = type_named(element.name)
        raise OperandError(
            f"it takes a {type.space} address ({type}), not a {own.space} one ({own}); "
            "use the instruction's form for that space"
        )
    if type.space:
        choices = ["a pointer", f"an integer of {type.bits} bits"]
    elif lane := lane_of(type):
        choices = [f"{lane} elements", f"an integer of {type.bits} bits that holds them"]
    elif type.kind in ("bits", "int", "packed"):
        kind = "a value" if type.kind == "bits" else "an integer"
        choices = [f"{kind} of {type.bits} bits"]
    else:
        choices = ["a boolean" if type.kind == "pred" else type.name]
    raise OperandError(f"it takes {type}, not {element}; give {listed(choices)}")


def _holds(type: Type, element: Element, lanes: bool) -> bool:
    if element.is_pointer:
        return fits(type_named(element.name), type)
    if type.space:
        return element.is_integer and fits_address(type_named(element.name), type)
    if element.name in (type.name, "pred") or type.kind == "pred":
        return element.name == type.name
    if type.kind == "bits":
        return element.bits <= type.bits
    lane = lane_of(type)
    if not element.is_integer:
        return element == lane or (element.name, type.name) == ("f32", "tf32")
    if lane:
        return element.bits == type.bits or (lane.is_integer and element.bits == lane.bits)
    narrower = lanes and type.kind == "int" and element.bits < type.bits
    return type.kind in ("int", "packed") and (element.bits == type.bits or narrower)


def result_element(snippet: Asm, result: Parameter, arguments: Arguments, pack: int) -> Element:
    """The type of a result for which the user states none."""
    type = result.type
    lane = lane_of(type)
    if lane and pack > 1:
        return lane
    for element in _elements(arguments.get(result, ())):
        if not element.is_pointer and not type.space:
            return element
    if type.kind == "bits":
        # Plain bits come back as what they were: a shuffled float is a float.
        alike = [p for p in snippet.parameters if p.type is type]
        for element in (e for p in alike for e in _elements(arguments[p])):
            if not element.is_pointer:
                return element
        for element in (e for leaves in arguments.values() for e in _elements(leaves)):
            if element.pointee and element.pointee.bits == type.bits:
                return element.pointee
    if type.name == "tf32":
        return Element("f32", 32)
    if type.kind in ("pred", "int", "float", "half") and not lane:
        return Element(type.name, type.bits)
    return unsigned(min(type.bits, 64))


def _elements(leaves: Sequence[Leaf]) -> list[Element]:
    return [leaf.element for leaf in leaves if isinstance(leaf, Held)]
