"""Which element of a packed call lies in each lane of each register."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

from ptxasm.boundary.arguments import Invocation
from ptxasm.boundary.elements import Element, Held, integer, lane_count, lane_of, whole
from ptxasm.boundary.tracing import operands, trace
from ptxasm.builder.snippet import Parameter
from ptxasm.errors import OperandError
from ptxasm.model.operands import Atom, Constant, Ref
from ptxasm.model.slots import Slot
from ptxasm.model.statement import Statement
from ptxasm.types import Type

#: The elements of the pack on which a lane depends.
Place = frozenset[int]
#: A value that is the same for all elements: a constant, or the number of a parameter's register.
Scalar = Constant | int


class Lanes(NamedTuple):
    """What a register holds."""

    #: From the lowest lane up. There are none if it is the same for all elements.
    places: tuple[Place, ...] = ()
    element: Element | None = None
    #: The scalars that it is a plain copy of.
    scalars: frozenset[Scalar] = frozenset()
    #: Shifts or integer arithmetic have mixed its lanes, so nothing is known.
    is_mixed: bool = False


_MIXED = Lanes(is_mixed=True)
#: A source's slot, its index there, and what it holds.
_Source = tuple[Slot, int, Lanes]


class Contact(NamedTuple):
    """A scalar stands beside the lanes of a register."""

    scalar: Scalar
    lane: Element
    #: The width of the register.
    bits: int
    #: The instruction itself names the lanes, as `max.s16x2` does and `and.b32` does not.
    is_typed: bool


class LaneFlow:
    """Follows the elements of one call through its snippet."""

    def __init__(self, call: Invocation) -> None:
        self.contacts: list[Contact] = []
        #: Whether a conversion has packed elements against their order.
        self.reverses = False
        #: Whether all instructions name only bits.
        self.is_untyped = True
        self._types = {n: o.type for o in call.snippet.operands for n in o.ref.numbers}
        first: dict[int, Lanes] = {}
        for parameter in call.parameters:
            numbers = parameter.ref.numbers
            first.update(zip(numbers, _given(call, parameter, numbers), strict=True))
        self._final = trace(
            call.snippet.block.steps, first, self._written_by, self._either, _steered
        )

    def places(self, numbers: Iterable[int], element: Element) -> list[Place] | None:
        """The place of each element of a result, or None after a bit trick."""
        found: list[Place] = []
        for number in numbers:
            lanes, type = self._final.get(number, _MIXED), self._types[number]
            count = max(type.bits // element.bits, 1)
            if lanes.is_mixed or len(lanes.places) > count:
                return None
            if count > 1:
                self.contacts += [Contact(s, element, type.bits, False) for s in lanes.scalars]
            found += _stretched(lanes, count)
        return found

    def _written_by(self, statement: Statement, facts: Mapping[int, Lanes]) -> dict[int, Lanes]:
        filled = list(operands(statement))
        sources = [
            (slot, index, _lanes_of(atom, facts))
            for slot, atoms in filled
            if slot.direction != "write" and slot.use != "control"
            for index, atom in enumerate(atoms)
        ]
        for slot, _, lanes in sources:
            self.is_untyped &= slot.type is not None and slot.type.kind == "bits"
            if slot.type and (lane := lane_of(slot.type)):
                self.contacts += [Contact(s, lane, slot.type.bits, True) for s in lanes.scalars]
        controls = [
            _lanes_of(atom, facts)
            for slot, atoms in filled
            for atom in (atoms if slot.use == "control" and not slot.is_random else ())
        ]
        return {
            atom.first: reduce(_steered, controls, self._result(slot, index, atom, sources))
            for slot, atoms in filled
            for index, atom in enumerate(atoms if slot.direction != "read" else ())
            if isinstance(atom, Ref)
        }

    def _result(self, slot: Slot, index: int, ref: Ref, sources: Sequence[_Source]) -> Lanes:
        """What register `index` of a destination holds."""
        type, each = slot.type, [lanes for _, _, lanes in sources]
        if type is None or type.bits != ref.type.bits or any(lanes.is_mixed for lanes in each):
            return _MIXED
        if slot.lanes and type.kind == "pred":  # It compares one lane of each source.
            halves = [_unpacked(lanes, slot.lanes[0], 2) for lanes in each]
            if any(len(half.places) > 1 for half in halves):
                return _MIXED
            places = _united([_stretched(half, 1) for half in halves])
            return Lanes(places) if any(places) else Lanes()
        if slot.lanes:
            return _unpacked(each[0], slot.lanes[index], len(slot.lanes))
        if any(source.lanes for source, _, _ in sources):
            packed = _packed(type, sources)
            elements = [min(place) for place in packed.places if place]
            self.reverses |= type.kind != "bits" and elements != sorted(elements)
            return packed
        if type.kind == "bits" and all(source.use != "shifted" for source, _, _ in sources):
            return self._side_by_side(each[index : index + 1] if slot.count else each)
        count, element = lane_count(type), lane_of(type) or whole(type)
        if any(len(lanes.places) > count for lanes in each):
            return _MIXED
        places = _united([_stretched(lanes, count) for lanes in each])
        if not any(places):
            return Lanes()
        # Integer instructions can put two elements into one register.
        is_trick = type.kind in ("bits", "int") and len(places[0]) > 1
        return _MIXED if is_trick else Lanes(places, element)

    def _side_by_side(self, each: Sequence[Lanes]) -> Lanes:
        """Each bit of the result comes from the same bit of any of these."""
        scalars = frozenset(scalar for lanes in each for scalar in lanes.scalars)
        widest = max(each, key=lambda lanes: len(lanes.places), default=Lanes())
        if not (count := len(widest.places)):
            return Lanes(scalars=scalars)
        if count > 1 and (lane := widest.element):
            self.contacts += [Contact(s, lane, lane.bits * count, False) for s in scalars]
        places = _united([_stretched(lanes, count) for lanes in each])
        return _MIXED if any(len(place) > 1 for place in places) else Lanes(places, widest.element)

    def _either(self, one: Lanes, other: Lanes) -> Lanes:
        return _MIXED if one.is_mixed or other.is_mixed else self._side_by_side([one, other])


def _given(call: Invocation, parameter: Parameter, numbers: range) -> list[Lanes]:
    pieces, bits = call.pieces[parameter], parameter.type.bits
    tensors = [piece for piece in pieces if isinstance(piece, Held) and piece.varies]
    if not tensors:
        return [Lanes(scalars=frozenset([number])) for number in numbers]
    element = tensors[0].element
    count = max(bits // element.bits, 1)
    places = [
        frozenset([index] if isinstance(piece, Held) and piece.varies else [])
        for piece in pieces
        for index in range(call.pack)
    ]
    if len(places) != count * len(numbers):
        return [_MIXED] * len(numbers)
    return [Lanes(tuple(places[at : at + count]), element) for at in range(0, len(places), count)]


def _lanes_of(atom: Atom, facts: Mapping[int, Lanes]) -> Lanes:
    if isinstance(atom, Ref):
        return facts.get(atom.first, Lanes())
    return Lanes(scalars=frozenset([atom] if isinstance(atom, Constant) else []))


def _steered(lanes: Lanes, control: Lanes) -> Lanes:
    """A selector, a count or a guard acts on a whole register. One of several lanes is a trick."""
    if lanes.is_mixed or len(control.places) != 1 or not (own := control.places[0]):
        return lanes
    if any(place and place != own for place in lanes.places):
        raise OperandError(
            "one element's selector, count or guard would act on another element of its pack, "
            "but the host chooses which elements share one; give a scalar for it, or take the "
            "register apart and steer each element by its own"
        )
    return lanes._replace(places=lanes.places or control.places)


def _stretched(lanes: Lanes, count: int) -> list[Place]:
    """The places, if the register is cut into `count` lanes, which is no fewer than it has."""
    places = lanes.places or (frozenset(),)
    return [place for place in places for _ in range(count // len(places))]


def _united(rows: Sequence[Sequence[Place]]) -> tuple[Place, ...]:
    return tuple(frozenset().union(*column) for column in zip(*rows, strict=True))


def _unpacked(lanes: Lanes, part: int, parts: int) -> Lanes:
    if not lanes.places:
        return Lanes()
    places = _stretched(lanes, max(parts, len(lanes.places)))
    each = len(places) // parts
    return Lanes(tuple(places[part * each : (part + 1) * each]), lanes.element)


def _packed(type: Type, sources: Sequence[_Source]) -> Lanes:
    each = max(len(lanes.places) for _, _, lanes in sources)
    if not each:
        return Lanes()
    if not all(slot.lanes for slot, _, _ in sources) or (each > 1 and type.kind != "bits"):
        return _MIXED
    parts = [lanes for slot, at, lanes in sorted(sources, key=lambda s: s[0].lanes[s[1]])]
    places = tuple(place for lanes in parts for place in _stretched(lanes, each))
    bits = type.bits // len(places)
    alike = (lanes.element for lanes in parts if lanes.element and lanes.element.bits == bits)
    return Lanes(places, lane_of(type) or next(alike, integer(bits)))
