"""An element stays in its place: a packed call is put right, or refused."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from ptxasm.boundary.arguments import Invocation, fits_lane, in_every_lane, lane_bits
from ptxasm.boundary.common import naming
from ptxasm.boundary.elements import Element, Held, Piece, integer
from ptxasm.boundary.lanes import Contact, LaneFlow, Place
from ptxasm.errors import OperandError
from ptxasm.model.operands import Constant

#: For each position of a pack, the position to take its element from.
Order = Sequence[int]


class Placement:
    """`stated` names the results with `dtypes`, whose bit tricks pass as they are written."""

    def __init__(
        self, call: Invocation, results: Mapping[str, Element], stated: Collection[str]
    ) -> None:
        self.call = call
        #: The arguments, with each constant in every lane.
        self.pieces = {name: list(pieces) for name, pieces in call.pieces.items()}
        #: How the snippet is to get each tensor's elements, and the host each result's.
        self.input_order: Order | None = None
        self.result_orders: dict[str, Order] = {}
        if call.pack == 1:
            return
        flow = LaneFlow(call)
        found = {
            result: flow.places(result.ref.numbers, results[result])
            for result in call.snippet.operands
            if result.direction != "read"
            and result.type.bits * (result.count or 1) % (results[result].bits * call.pack) == 0
        }
        sources = {}
        for result, places in found.items():
            with naming(result):
                if order := self._sources(places, flow, is_stated=result in stated):
                    sources[result.name] = order
        self._reorder(sources, [r for r in found if results[r].bits < r.type.bits])
        self._filled: dict[int, Element] = {}
        for contact in dict.fromkeys(flow.contacts):
            self._fill(contact, is_stated=bool(stated), is_trick=None in found.values())

    def _sources(
        self, places: list[Place] | None, flow: LaneFlow, *, is_stated: bool
    ) -> Order | None:
        """For each position of a result, the element that the snippet puts there."""
        pack = self.call.pack
        straight = range(pack)
        if places is None:
            if flow.reverses and not is_stated:
                raise OperandError(
                    "a conversion packs its lanes from the top, and the order cannot be followed "
                    "through the bit trick beside it; write the lanes in their order, the highest "
                    "first, and state `dtypes`"
                )
            return straight
        if is_stated and flow.is_untyped:
            return straight
        wrong = [(at % pack, place) for at, place in enumerate(places) if place - {at % pack}]
        if not wrong:
            return straight if any(places) else None
        order = [min(place, default=-1) for place in places[:pack]]
        is_uniform = places == [{element} for element in order] * (len(places) // pack)
        if flow.reverses and is_uniform and sorted(order) == list(straight):
            return order
        position, place = wrong[0]
        raise OperandError(
            f"its element {position} comes from element {min(place - {position})} of the "
            "arguments, but the host chooses which elements share a pack; make each element of a "
            "result from the same element of the arguments"
        )

    def _reorder(self, sources: Mapping[str, Order], narrow: Sequence[str]) -> None:
        """Moving whole registers is free, so the inputs are reordered to suit a packed result."""
        call, straight = self.call, list(range(self.call.pack))
        relabelled: Order = straight
        are_whole = all(
            piece.element.bits == parameter.type.bits
            for parameter in call.parameters
            for piece in call.pieces[parameter]
            if isinstance(piece, Held) and piece.varies
        )
        suited = next((list(sources[name]) for name in narrow if name in sources), straight)
        if are_whole and suited != straight:
            self.input_order = relabelled = [suited.index(element) for element in straight]
        for name, order in sources.items():
            held = [relabelled[element] for element in order]
            if held != straight:
                self.result_orders[name] = [held.index(element) for element in straight]

    def _fill(self, contact: Contact, *, is_stated: bool, is_trick: bool) -> None:
        """Put a constant argument into every lane. Refuse a scalar that treats lanes unequally."""
        scalar, lane, bits, is_typed = contact
        piece: Piece
        if isinstance(scalar, Constant):
            piece, name, can_fill = scalar.number, f"the constant {scalar.text}", False
            if isinstance(piece, float) or (scalar.literal and is_stated):
                return
        else:
            parameter, places = self.call.sources[scalar]
            piece, name = self.call.pieces[parameter][places[0]], f"operand {parameter}"
            can_fill = isinstance(piece, float) or (
                isinstance(piece, int) and fits_lane(piece, lane)
            )
        if isinstance(piece, Held):
            if piece.element.bits < bits or not lane.is_integer:
                return
        elif isinstance(piece, int) and _is_even(piece, lane, bits):
            return
        elif can_fill and (is_typed or not is_trick or isinstance(piece, float)):
            assert isinstance(scalar, int)
            with naming(parameter):
                if self._filled.setdefault(scalar, lane).bits != lane.bits:
                    raise OperandError("it meets lanes of two widths; give a constant for each")
                if parameter.type.kind != "half":  # Floats fill those by themselves.
                    own = lane if isinstance(piece, float) else integer(lane.bits)
                    filled = in_every_lane(lane_bits(piece, own), lane, parameter.type)
                    self.pieces[parameter][places[0]] = filled
            return
        if is_typed or not (is_stated or (is_trick and not can_fill)):
            raise OperandError(
                f"{name} has {bits} bits, so it would treat the {lane} elements of a pack "
                f"unequally; pass one {lane} value, which fills every lane, or repeat it in each"
                + "; or state `dtypes`, if this is a bit trick"
                * (not is_typed)
            )


def _is_even(number: int, lane: Element, bits: int) -> bool:
    mask = (1 << lane.bits) - 1
    return len({number >> shift & mask for shift in range(0, bits, lane.bits)}) == 1
