"""The arguments of one call, checked against the snippet and made ready for its registers."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import repeat

from ptxasm.boundary.addresses import Address, alignment_needs, check_alignment
from ptxasm.boundary.admission import admitted, admitted_lane, check_pointee, described
from ptxasm.boundary.common import naming
from ptxasm.boundary.elements import (
    F32,
    F64,
    Arguments,
    Element,
    Held,
    Host,
    Piece,
    lane_of,
    whole,
)
from ptxasm.boundary.origins import Provenance
from ptxasm.builder.snippet import Asm, Parameter
from ptxasm.errors import OperandError
from ptxasm.model.numbers import content
from ptxasm.model.operands import Constant, to_atom
from ptxasm.types import Type, b16, bits_type, type_named


def implied_pack(parameters: Sequence[Parameter], given: Arguments) -> int:
    """How many elements the asm takes at once, if the arguments are lanes of its registers."""
    pack = 1
    for parameter in parameters:
        lane, pieces = lane_of(parameter.type), given[parameter]
        widths = {piece.element.bits for piece in pieces if isinstance(piece, Held)}
        if lane and lane.bits in widths and len(pieces) == (parameter.count or 1):
            pack = max(pack, parameter.type.bits // lane.bits)
    return pack


def lane_bits(number: int | float, lane: Element) -> int:
    """A constant as the bits of one lane."""
    constant = to_atom(number)
    assert isinstance(constant, Constant)
    has_floats = lane.is_float and lane.bits > 8
    if isinstance(number, float) and not has_floats:
        raise OperandError(f"the float {number} is not a {lane}; give its bits as an integer")
    type = type_named(lane.name) if has_floats else bits_type(lane.bits)
    return content(constant, type) % (1 << lane.bits)


def in_every_lane(bits: int, lane: Element, type: Type) -> int:
    return sum(bits << shift for shift in range(0, type.bits, lane.bits))


def fits_lane(number: int, lane: Element) -> bool:
    return -(1 << lane.bits - 1) <= number < 1 << lane.bits


def is_number(constant: int, bits: int) -> bool:
    """Whether an integer is too small to be the bits of a float, and is not 0, which is both."""
    return 0 < abs(constant) < 1 << bits * 3 // 4 - 1


class Invocation:
    """`pieces` has each argument as its registers take it. The host converts those that differ."""

    def __init__(
        self, snippet: Asm, provenance: Provenance, host: Host, given: Arguments, pack: int
    ) -> None:
        self.snippet, self.provenance, self.host = snippet, provenance, host
        self.given, self.pack, self.parameters = given, pack, snippet.parameters
        self.pieces: dict[str, Sequence[Piece]] = {}
        #: For each register of a parameter, that parameter and the places of its pieces.
        self.sources: dict[int, tuple[Parameter, range]] = {}
        for parameter in self.parameters:
            with naming(parameter):
                self.pieces[parameter.name] = self._admitted(parameter, given[parameter])
            numbers, count = parameter.ref.numbers, len(self.pieces[parameter])
            for index, number in enumerate(numbers):
                places = range(index, index + 1) if count == len(numbers) else range(count)
                self.sources[number] = parameter, places
        self._check_formats()
        self._check_addresses()

    def _admitted(self, parameter: Parameter, pieces: Sequence[Piece]) -> list[Piece]:
        type, count = parameter.type, parameter.count or 1
        if self.pack > 1 and len(pieces) == 1 and not isinstance(pieces[0], Held):
            pieces = [*repeat(pieces[0], count)]
        if self.pack > 1:
            return [self._in_pack(parameter, piece, len(pieces) == count) for piece in pieces]
        if len(pieces) == count:
            return list(map(self._in_register, repeat(parameter), pieces, parameter.ref.numbers))
        bits = type.bits * count // max(len(pieces), 1)
        # Where the PTX names no lanes, only the width of a value can tell them.
        has_lanes = lane_of(type) or any(
            isinstance(piece, Held) and piece.element.bits == bits for piece in pieces
        )
        is_divided = bits * len(pieces) == type.bits * count and bits in (8, 16, 32, 64)
        if not (is_divided and bits < type.bits and (has_lanes or type.bits == 128)):
            lanes = f" or {described(type, self.host)}" if lane_of(type) and count == 1 else ""
            wanted = f"a tuple of {count} {type}" if parameter.count else f"one {type}{lanes}"
            found = "one value" if len(pieces) == 1 else f"a tuple of {len(pieces)}"
            raise OperandError(f"it takes {wanted}, not {found}")
        return self._in_lanes(type, pieces, bits)

    def _in_register(self, parameter: Parameter, piece: Piece, number: int) -> Piece:
        type = parameter.type
        as_float = self._read_as(parameter, number)
        if isinstance(piece, Held):
            type = as_float if as_float and piece.element in (F32, F64) else type
            return piece._replace(element=admitted(piece.element, type, self.host))
        if type.space and isinstance(piece, int):
            address = Address(alignment=1 << 64, offset=piece)
            check_alignment(address, alignment_needs(self.snippet).get(parameter, ()), "")
        if as_float and (isinstance(piece, float) or is_number(piece, type.bits)):
            return lane_bits(piece, whole(as_float))
        lane = self.provenance.lanes.get(number) if type.kind == "bits" else None
        if lane and isinstance(piece, float):
            return in_every_lane(lane_bits(piece, lane), lane, type)
        if isinstance(piece, float) and type is b16:
            if str(piece) != "0.0":
                raise OperandError(
                    f"the PTX says only b16, and {piece} has other bits as an f16 than as a bf16; "
                    f"say which it is, with types={{{parameter.name!r}: 'f16'}} or 'bf16'"
                )
            return 0
        # Beside a register that is given lane by lane, a small number is one lane's.
        if (lane := lane_of(type)) and lane.is_integer and isinstance(piece, int):
            alike = (p for p in self.parameters if p.type is type)
            if any(len(self.given[p]) > (p.count or 1) for p in alike) and fits_lane(piece, lane):
                return in_every_lane(lane_bits(piece, lane), lane, type)
        return piece

    def _read_as(self, parameter: Parameter, number: int) -> Type | None:
        return self.provenance.read_as(number) if parameter.type.kind == "bits" else None

    def _in_lanes(self, type: Type, pieces: Sequence[Piece], bits: int) -> list[Piece]:
        """Constants among the lanes become their bits."""
        held = {
            place: piece._replace(element=admitted_lane(piece.element, type, bits, self.host))
            for place, piece in enumerate(pieces)
            if isinstance(piece, Held)
        }

        def constant(number: int | float) -> int:
            own = {32: F32, 64: F64}.get(bits) if isinstance(number, float) else None
            beside = (piece.element for piece in held.values() if piece.element.is_float)
            plain = own or next(beside, None) or whole(bits_type(bits))
            return lane_bits(number, lane_of(type) or plain)

        return [
            held[place] if isinstance(piece, Held) else constant(piece)
            for place, piece in enumerate(pieces)
        ]

    def _in_pack(self, parameter: Parameter, piece: Piece, is_register: bool) -> Piece:
        if not isinstance(piece, Held):
            first = parameter.ref.first
            is_float = is_register and self._read_as(parameter, first)
            return self._in_register(parameter, piece, first) if is_float else piece
        type, element = parameter.type, piece.element
        is_lane = 8 <= element.bits < type.bits and not type.space
        if is_lane and is_register and element.is_integer and not (piece.varies or lane_of(type)):
            # A narrow scalar fills each lane of data, but a count or a selector is one number.
            tensors = (p for ps in self.given.values() for p in ps if isinstance(p, Held))
            is_lane = any(p.varies and p.element.bits == element.bits for p in tensors)
            is_lane &= not self.provenance.data.isdisjoint(parameter.ref.numbers)
        if is_lane:
            return piece._replace(element=admitted_lane(element, type, element.bits, self.host))
        return piece._replace(element=admitted(element, type, self.host))

    def held(self, number: int) -> list[Held]:
        """The run-time values in a register of a parameter."""
        parameter, places = self.sources[number]
        return [p for place in places if isinstance(p := self.pieces[parameter][place], Held)]

    def _check_formats(self) -> None:
        """Plain bits take any float, but not a `bf16` that the snippet then reads as an `f16`."""
        for number, floats in sorted(self.provenance.floats.items()):
            for element in (piece.element for piece in self.held(number)):
                alike = [own for own in floats if own.bits == element.bits]
                if element.is_float and alike and element not in alike:
                    with naming(self.sources[number][0]):
                        raise OperandError(
                            f"the asm reads it as {alike[0]}, not {element}; give {alike[0]}, or "
                            f"use the instruction's form for {element}"
                        )

    def _check_addresses(self) -> None:
        """Hold each pointer against the instructions that it reaches, through arithmetic too."""
        for access in sorted(self.provenance.accesses, key=lambda access: access.opcode):
            wanted, holds = access.slot.type, access.slot.holds
            for origin in access.origins:
                assert isinstance(origin.source, int)
                for piece in self.held(origin.source):
                    element = piece.element
                    with naming(self.sources[origin.source][0]):
                        if element.is_pointer and wanted and not origin.converted:
                            admitted(element, wanted, self.host)
                        if element.is_pointer and element.pointee and holds and access.is_single:
                            check_pointee(element.pointee, holds, access.opcode)
