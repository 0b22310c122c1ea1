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
    shifted: bool = False
    #: An argument's value arrives whole.
    moved: bool = False


def result_element(call: Invocation, result: Parameter) -> Element:
    """For a result whose type the user does not state."""
    type, lane = result.type, lane_of(result.type)
    if type.kind == "bits":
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


def result_pointee(call: Invocation, result: Parameter) -> Element | None:
    """What lies at an address that `mapa`, `cvta` or arithmetic makes from an argument."""
    pointees = {
        piece.element.pointee
        for number in result.ref.numbers
        for origin in call.provenance.origins.get(number, ())
        if isinstance(origin.source, int) and origin.reached == "value"
        for piece in call.held(origin.source)
    } - {None}
    return pointees.pop() if len(pointees) == 1 else None


def _followed_back(call: Invocation, result: Parameter) -> Element:
    bits = result.type.bits
    origins = {o for n in result.ref.numbers for o in call.provenance.origins.get(n, ())}
    clues = sorted(
        (
            clue._replace(shifted=origin.shifted, moved=_is_moved(origin))
            for origin in origins
            for clue in _clues(call, result, origin)
            if not origin.computed or (origin.as_bits and clue.element.is_float)
        ),
        key=lambda clue: (clue.weight, clue.order, clue.element.name),
    )

    def fills(clue: _Clue) -> bool:
        width, total = clue.element.bits, bits * (result.count or 1)
        if call.pack == 1:
            return width == min(bits, 64) or clue.is_lane
        return 8 <= width <= bits and total % (width * call.pack) == 0

    fitting = list(filter(fills, clues))
    firm = [clue for clue in fitting if clue.weight < _Weight.STORED] or fitting
    if chosen := next((clue for clue in firm if clue.element.is_float), None):
        if not (doubt := _doubt(chosen, clues, firm, bits)):
            return chosen.element
        if not call.host.signless:
            raise _left_open(call, result, chosen, doubt)
    if not call.host.signless:
        _require_one_sign(result, firm)
        half = next((clue for clue in clues if clue.element.name == "bf16"), None)
        if half and bits == 32 and any(map(_clears_a_half, origins)):
            raise _left_open(call, result, half, "and of zeros, so it may be an f32 or a pair")
    return next((clue.element for clue in firm if clue.element.is_integer), whole(result.type))


def _left_open(call: Invocation, result: Parameter, clue: _Clue, doubt: str) -> OperandError:
    return OperandError(
        f"it is made of {clue.element} ({clue.source}) {doubt}, and the PTX says only "
        f"{result.type}; say which it is, as in "
        f"bind(..., dtypes={{{result.name!r}: {call.host.float32}}})"
    )


def _clears_a_half(origin: Origin) -> bool:
    """A `bf16` above 16 zeros is the same number as an `f32`."""
    source = origin.source
    if not isinstance(source, Constant) or origin.computed:
        return False
    return source.number in ((0xFFFF0000, -0x10000) if origin.masks else (0,))


def _is_moved(origin: Origin) -> bool:
    return isinstance(origin.source, int) and not (origin.masks or origin.shifted)


def _require_one_sign(result: Parameter, clues: list[_Clue]) -> None:
    """No type of that width holds both, where the result may be either argument."""
    moved = {
        clue.element: clue.source
        for clue in clues
        if clue.moved and clue.weight is _Weight.EXACT and clue.element.bits == result.type.bits
    }
    if len(moved) > 1:
        kinds = " or ".join(f"{element} ({source})" for element, source in moved.items())
        raise OperandError(
            f"it may be {kinds}, and the PTX says only {result.type}; cast one of them, "
            "or say which it is with bind(..., dtypes=...)"
        )


def _doubt(chosen: _Clue, clues: list[_Clue], firm: list[_Clue], bits: int) -> str | None:
    """Why a result that is made of a float may not be that float."""
    for clue in clues:
        is_rival = clue.element != chosen.element and (clue.element.is_integer or clue in firm)
        if is_rival and clue.weight <= max(chosen.weight, _Weight.NUMBER):
            return f"and of {clue.element} ({clue.source})"
    # Narrower floats can move as lanes, and stay what they are.
    if any(c.shifted and c.element.is_float and c.element.bits == bits for c in firm):
        return "whose bits are shifted, so it may be a float or an integer"
    return None


def _clues(call: Invocation, result: Parameter, origin: Origin) -> Iterator[_Clue]:
    source = origin.source
    if isinstance(source, Element):
        yield _Clue(_Weight.EXACT, 0, source, "an instruction")
    elif isinstance(source, Constant):
        is_pattern = origin.masks or source.text[:2].lower() in ("0x", "0b")
        yield _constant_clue(source.number, source.type or result.type, source.text, is_pattern)
    elif origin.reached == "pointee":
        name = call.sources[source][0]
        for pointee in (piece.element.pointee for piece in call.held(source)):
            # An array of narrower integers may be mere storage.
            if pointee and pointee.bits == min(result.type.bits, 64):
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
                own = call.provenance.read_as.get(number, type)
                yield _constant_clue(original, own, f"{parameter}={original}", masks)
            continue
        element = piece.element._replace(pointee=None)
        weight = _Weight.OWN_FIRST_VALUE if parameter == result else _Weight.EXACT
        if element.is_pointer:
            element = integer(element.bits)
        elif element.is_integer and element.bits != original.element.bits:
            weight, element = _Weight.RESIZED, element if type.kind == "bits" else whole(type)
        yield _Clue(weight, number, element, parameter, in_lanes and type is result.type)


def _constant_clue(number: int | float, type: Type, source: str, is_pattern: bool) -> _Clue:
    if type.kind != "bits":
        return _Clue(_Weight.NUMBER, 0, lane_of(type) or whole(type), source)
    if isinstance(number, float):
        return _Clue(_Weight.NUMBER, 0, F64 if type.bits >= 64 else F32, source)
    is_negative = number < 0 and not is_pattern
    weight = _Weight.NUMBER if is_number(number, type.bits) and not is_pattern else _Weight.PATTERN
    # A negative number decides before a positive one, which fits either sign.
    element = integer(min(type.bits, 64), signed=is_negative)
    return _Clue(_Weight.PATTERN if is_pattern else weight, -is_negative, element, source)
