"""The type of a result: that of what last wrote it, so that no host converts its bits."""

from __future__ import annotations

from collections.abc import Iterator
from enum import IntEnum, auto
from typing import NamedTuple

from ptxasm.boundary.arguments import Invocation, is_number
from ptxasm.boundary.elements import F32, F64, Element, Held, integer, lane_of, whole
from ptxasm.boundary.origins import Origin
from ptxasm.builder.snippet import Parameter
from ptxasm.errors import OperandError
from ptxasm.model.operands import Constant
from ptxasm.types import Type

_BF16, _F16, _E5M2 = Element("bf16", 16), Element("f16", 16), Element("e5m2", 8)
#: The shorter of each pair is the top half of the longer.
_SAME_EXPONENT = {_BF16: F32, F32: _BF16, _E5M2: _F16, _F16: _E5M2}


class _Weight(IntEnum):
    """Where integers differ in sign, the first of these decides."""

    OWN_FIRST_VALUE = auto()
    EXACT = auto()
    RESIZED = auto()
    NUMBER = auto()
    #: It was stored, and may be what a later load finds.
    STORED = auto()
    #: A mask or a zero, which goes with floats as well.
    PATTERN = auto()


class _Clue(NamedTuple):
    weight: _Weight
    #: The register of the parameter, so that the first of equals decides.
    order: int
    element: Element
    #: Where it is from, for a message.
    source: str
    #: It is one of several values that were given for a register like the result's.
    is_lane: bool = False
    #: The number, for a constant.
    constant: int | None = None
    origin: Origin = Origin(0)

    def __str__(self) -> str:
        return f"{self.element} ({self.source})"


def result_element(call: Invocation, result: Parameter) -> Element:
    """For a result whose type the user does not state."""
    type, lane = result.type, lane_of(result.type)
    if call.provenance.is_open(result):
        return _followed_back(call, result)
    if lane and call.pack > 1:
        return lane
    # `x = f(x)` keeps the type of `x`, as a loop demands.
    own = [p.element for p in call.given.get(result, ()) if isinstance(p, Held)]
    if own and type.kind in ("int", "packed", "half") and not call.host.widens:
        element = next(p.element for p in call.pieces[result] if isinstance(p, Held))
        if element == own[0] and not element.is_pointer and (lane or element.is_integer):
            return element
    if whole(type).is_integer and type.kind in ("packed", "half"):
        alike = [p for name in call.parameters if name.type is type for p in call.given[name]]
        if {p.element for p in alike if isinstance(p, Held)} == {integer(type.bits, signed=True)}:
            return integer(type.bits, signed=True)
    return whole(type)


def pointees(call: Invocation, result: Parameter, reached: str) -> set[Element]:
    """What the arguments point to that a result is made from (`value`) or loaded through."""
    origins = (origin for origin in call.provenance.of(result) if origin.reached == reached)
    held = (piece for o in origins if isinstance(o.source, int) for piece in call.held(o.source))
    return {piece.element.pointee for piece in held if piece.element.pointee}


def _followed_back(call: Invocation, result: Parameter) -> Element:
    bits, host, clues = result.type.bits, call.host, _clues(call, result)

    def fills(clue: _Clue) -> bool:
        width, total = clue.element.bits, bits * (result.count or 1)
        if call.pack == 1:
            return width == min(bits, 64) or clue.is_lane
        return 8 <= width <= bits and total % (width * call.pack) == 0

    fitting = list(filter(fills, clues))
    firm = [clue for clue in fitting if clue.weight < _Weight.STORED] or fitting
    chosen = next((clue for clue in firm if clue.element.is_float), None)
    doubt = _rivals(chosen, clues, firm) if chosen else _two_signs(firm, bits)
    doubt = doubt or _float_out_of_place(firm if chosen else clues, bits, in_lanes=bool(chosen))
    doubt = _unknown_load(call, result, clues, firm) or doubt
    if doubt and not host.signless:
        # A float is no example where it does not fit, or where only the sign is open.
        is_example = bits == 32 and (chosen or not _two_signs(firm, bits))
        # With a stated type, an integer constant would still be bits.
        numbers = (c.constant for c in clues if chosen and c.weight is _Weight.NUMBER)
        as_float = next((f"write {n}.0 for the number, or " for n in numbers if n), "")
        raise OperandError(
            f"{doubt}, and the PTX says only {result.type}; {as_float}say which type it has, as in "
            f"bind(..., dtypes={{{result.name!r}: {host.float32 if is_example else '...'}}})"
        )
    if chosen and not doubt:
        return chosen.element
    return next((clue.element for clue in firm if clue.element.is_integer), whole(result.type))


def _unknown_load(
    call: Invocation, result: Parameter, clues: list[_Clue], firm: list[_Clue]
) -> str | None:
    """Nothing tells what was loaded. An integer mask or instruction beside it does not."""
    if not any(origin.reached == "loaded" for origin in call.provenance.of(result)):
        return None
    if pointees(call, result, "pointee"):
        plain = whole(result.type)
        stored = next((c for c in firm if c.weight is _Weight.STORED and c.element != plain), None)
        return stored and f"it may be mere bits, or {stored}, which is stored elsewhere"
    is_told = call.host.traces_results or any(
        clue.element.is_float or not (clue.origin.masks or isinstance(clue.origin.source, Element))
        for clue in clues
        if clue.weight < _Weight.STORED
    )
    return None if is_told else "it is loaded through an address that has no element type"


def _rivals(chosen: _Clue, clues: list[_Clue], firm: list[_Clue]) -> str | None:
    """A float that is combined with an integer, or with another kind of float."""
    for clue in clues:
        is_rival = clue.element != chosen.element and (clue.element.is_integer or clue in firm)
        if is_rival and clue.weight <= max(chosen.weight, _Weight.NUMBER):
            return f"it is made of {chosen} and of {clue}"
    return None


def _two_signs(clues: list[_Clue], bits: int) -> str | None:
    """No type of that width holds both, where the result may be an argument or the other."""
    exact = (clue for clue in clues if clue.weight is _Weight.EXACT and not clue.origin.masks)
    moved = [clue for clue in exact if clue.element.bits == bits]
    named = {clue.element: str(clue) for clue in moved}
    has_argument = any(isinstance(clue.origin.source, int) for clue in moved)
    return f"it may be {' or '.join(named.values())}" if has_argument and len(named) > 1 else None


def _float_out_of_place(clues: list[_Clue], bits: int, *, in_lanes: bool) -> str | None:
    """A float whose bits have moved, so that the result may be a float of `bits` or an integer."""
    for clue in clues:
        element, origin = clue.element, clue.origin
        wanted = element if element.bits == bits else _SAME_EXPONENT.get(element)
        if not (element.is_float and wanted and wanted.bits == bits):
            continue
        if element.bits >= bits and (origin.offset is None or origin.offset % element.bits):
            return f"it is made of {clue}, shifted, so it may be {wanted} or an integer"
        # Two narrow floats are lanes. One above other bits may be the top of a wider float.
        is_half = element.bits < bits and not in_lanes
        if is_half and (origin.computed or any(_may_pad(other, bits) for other in clues)):
            return f"it is made of {clue} above other bits, so it may be an {wanted} or a pair"
    return None


def _may_pad(clue: _Clue, bits: int) -> bool:
    """Whether it may fill or clear the low half of the result, and leave the high one."""
    if not clue.element.is_integer:
        return False
    if clue.origin.masks:
        return clue.constant is None or clue.constant % (1 << bits // 2) == 0
    return (clue.origin.written_as or clue.element).bits < bits and clue.origin.offset == 0


def _clues(call: Invocation, result: Parameter) -> list[_Clue]:
    """The strongest first. Behind an integer instruction only a float counts."""
    clues = (
        clue._replace(origin=origin)
        for origin in call.provenance.of(result)
        for clue in _clues_of(call, result, origin)
        if not origin.computed or (origin.as_bits and clue.element.is_float)
    )
    return sorted(clues, key=lambda clue: (clue.weight, clue.order, clue.element.name))


def _clues_of(call: Invocation, result: Parameter, origin: Origin) -> Iterator[_Clue]:
    source = origin.source
    if isinstance(source, Element):
        if origin.reached != "loaded":
            yield _Clue(_Weight.EXACT, 0, source, "an instruction")
    elif isinstance(source, Constant):
        is_pattern = origin.masks or source.text[:2].lower() in ("0x", "0b")
        # A float has the width of its slot. An integer tells the sign of the whole result.
        type = source.type or (origin.written_as if isinstance(source.number, float) else None)
        yield _constant_clue(source.number, type or result.type, source.text, is_pattern)
    elif origin.reached == "pointee":
        name = call.sources[source][0]
        for pointee in (piece.element.pointee for piece in call.held(source)):
            # An array of narrower integers may be mere storage.
            if pointee and (pointee.is_float or pointee.bits == min(result.type.bits, 64)):
                yield _Clue(_Weight.EXACT, source, pointee, f"what {name} points to")
    else:
        for clue in _argument_clues(call, result, source, origin.masks):
            is_stored = origin.reached == "stored"
            yield clue._replace(weight=max(clue.weight, _Weight.STORED)) if is_stored else clue


def _argument_clues(
    call: Invocation, result: Parameter, number: int, masks: bool
) -> Iterator[_Clue]:
    parameter, places = call.sources[number]
    type, pieces, given = parameter.type, call.pieces[parameter], call.given[parameter]
    in_lanes = len(pieces) > (parameter.count or 1)
    for place in places:
        piece, original = pieces[place], given[place % len(given)]
        if not (isinstance(piece, Held) and isinstance(original, Held)):
            assert not isinstance(original, Held)
            if not in_lanes:
                own = call.provenance.read_as(number) or type
                yield _constant_clue(original, own, f"{parameter}={original}", masks)
            continue
        element = piece.element._replace(pointee=None)
        weight = _Weight.OWN_FIRST_VALUE if parameter == result else _Weight.EXACT
        if element.is_pointer:
            element = integer(element.bits)
        elif element.is_integer and element.bits != original.element.bits:
            weight, element = _Weight.RESIZED, element if type.kind == "bits" else whole(type)
            if element.bits > original.element.bits and not masks:
                # What zeros have extended fits either sign, as a positive number does.
                weight = _Weight.EXACT if element.is_signed else _Weight.NUMBER
        yield _Clue(weight, number, element, parameter, in_lanes and type is result.type)


def _constant_clue(number: int | float, type: Type, source: str, is_pattern: bool) -> _Clue:
    if type.kind not in ("bits", "int"):
        return _Clue(_Weight.NUMBER, 0, lane_of(type) or whole(type), source)
    if isinstance(number, float):
        if number or type.bits >= 32:
            return _Clue(_Weight.NUMBER, 0, F64 if type.bits >= 64 else F32, source)
        number = 0  # In 16 bits it tells no format.
    is_negative = number < 0 and not is_pattern
    weight = _Weight.NUMBER if is_number(number, type.bits) and not is_pattern else _Weight.PATTERN
    # A negative number decides before a positive one, which fits either sign.
    element = whole(type) if type.kind == "int" else integer(min(type.bits, 64), signed=is_negative)
    return _Clue(weight, -is_negative, element, source, constant=number)
