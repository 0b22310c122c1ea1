"""Where the bits of each register come from: an analysis of a block, for the types of results."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Literal, NamedTuple

from ptxasm.boundary.elements import Element, integer, lane_of, whole
from ptxasm.boundary.tracing import operands, trace
from ptxasm.builder.snippet import Parameter
from ptxasm.flow.block import Block
from ptxasm.model.effects import Effect
from ptxasm.model.operands import Atom, Constant, Ref, Special
from ptxasm.model.slots import Slot
from ptxasm.model.statement import Statement
from ptxasm.types import Type, generic_ptr, global_ptr, type_named


class Origin(NamedTuple):
    """One end of the way back along a register's data."""

    #: A typed instruction's element, a constant, or the number of a parameter's register.
    source: Element | Constant | int
    #: For a parameter: its value, what lies at its address, or its value read back from memory.
    #: `loaded` marks plain bits from memory, of which only the width is known.
    reached: Literal["value", "pointee", "stored", "loaded"] = "value"
    #: It was combined bit by bit, so a constant here is a mask.
    masks: bool = False
    #: How many places its bits have moved up, modulo 64. None after a shift or a permutation.
    offset: int | None = 0
    #: An integer instruction computed with it, and so is the nearer origin.
    computed: bool = False
    #: The last instruction on the way names only bits, so a computed one may be a float again.
    as_bits: bool = False
    #: It is an address that was converted to another space.
    converted: bool = False
    #: For a constant, the type of its slot.
    written_as: Type | None = None


Origins = frozenset[Origin]
_ZEROS = Origin(Constant(0, "zeros"))


class AddressUse(NamedTuple):
    """An address of an instruction, and the parameters' registers that it is made from."""

    opcode: str
    slot: Slot
    #: It moves one element, not a vector of them.
    is_single: bool
    origins: Origins
    #: The instruction changes memory, though perhaps through another address.
    stores: bool


class Provenance:
    """What a block does with its parameters, whatever their types turn out to be."""

    def __init__(self, block: Block) -> None:
        self.accesses: set[AddressUse] = set()
        #: The floats that instructions take a parameter's register, or its lanes, for.
        self.floats: dict[int, set[Element]] = {}
        #: The parameters' registers that an instruction reads whole as packed floats.
        self.lanes: dict[int, Element] = {}
        #: The parameters' registers that are data somewhere, not only counts or selectors.
        self.data: set[int] = set()
        self._stored: Origins = frozenset()
        #: Where it has stored so far, so that a load there finds what was stored.
        self._places: set[Hashable] = set()
        self._bits = {n: v.ref.type.bits for v in block.operands for n in v.ref.numbers}
        first = {
            number: frozenset([Origin(number)])
            for variable in block.operands
            for number in (variable.ref.numbers if variable.direction != "write" else ())
        }
        #: The origins of each register at the end.
        self.origins = trace(block.steps, first, self._written_by, frozenset.union)

    def read_as(self, number: int) -> Type | None:
        """The float that all of a register is read as. A half of one, or a pair, is no float."""
        names = (f.name for f in self.floats.get(number, ()) if f.bits == self._bits[number] > 8)
        return next(map(type_named, sorted(names)), None)

    def of(self, result: Parameter) -> set[Origin]:
        return {o for number in result.ref.numbers for o in self.origins.get(number, ())}

    def is_open(self, result: Parameter) -> bool:
        """Whether its own type says only how wide it is, as after `@p ld.b32; @!p mov.u32 d, 0`."""
        if result.type.kind != "int":
            return result.type.kind == "bits"
        ends = [o for o in self.of(result) if not (o.computed or _is_parameter(o))]
        moved = [o for o in ends if isinstance(o.source, Constant)]
        written = (o.source for o in ends if o.reached == "value")
        return 0 < len(moved) < len(ends) and whole(result.type) not in written

    def _written_by(self, statement: Statement, facts: Mapping[int, Origins]) -> dict[int, Origins]:
        filled = list(operands(statement))
        is_single = all(len(atoms) == 1 for _, atoms in filled)
        # A shift of one register brings in zeros.
        is_shift = is_single and [slot.use for slot, _ in filled[1:]] == ["shifted", "control"]
        sources: list[tuple[Slot, list[Origins]]] = []
        loaded: set[Origin] = set()
        place: Hashable = None
        stores = Effect.STORES in statement.traits.effects
        for slot, atoms in filled:
            if slot.direction == "write" or slot.use == "control":
                continue
            each = [_origins_of(atom, slot, facts) for atom in atoms]
            self._note_reads(slot, each)
            if not slot.address:
                sources.append((slot, [each[0] | {_ZEROS}] if is_shift else each))
                continue
            pointers = frozenset(o for o in each[0] if _is_parameter(o))
            self.accesses.add(AddressUse(statement.form.opcode, slot, is_single, pointers, stores))
            if slot.holds:
                there = {Origin(o.source, "pointee", offset=_start(atoms[0])) for o in pointers}
                loaded |= self._stored | there
                # Threads exchange through shared memory. Global addresses may lie anywhere.
                is_anywhere = slot.type in (global_ptr, generic_ptr)
                place = slot.type, slot.holds, pointers if is_anywhere else None
        if holds := next((slot.holds for slot, _ in filled if slot.holds), None):
            # `ldmatrix` gives packed elements, and `atom.or` works on flags.
            is_any = filled[0][0].type in (holds, None) and all(
                s.use == "value" for s, _ in sources
            )
            if is_any and place not in self._places:
                loaded.add(Origin(whole(holds), "loaded"))
            if stores:
                self._places.add(place)
            stored = (o for _, each in sources for origins in each for o in origins)
            self._stored |= {o._replace(reached="stored") for o in stored if _is_parameter(o)}
        return {
            atom.first: _result(slot, atom, index, sources, loaded)
            for slot, atoms in filled
            for index, atom in enumerate(atoms if slot.direction != "read" else ())
            if isinstance(atom, Ref)
        }

    def _note_reads(self, slot: Slot, each: list[Origins]) -> None:
        read = slot.type and (lane_of(slot.type) or whole(slot.type))
        for origin in (origin for origins in each for origin in origins):
            if isinstance(origin.source, int) and origin.reached == "value":
                self.data.add(origin.source)
                if read and read.is_float and not (origin.masks or origin.computed):
                    self.floats.setdefault(origin.source, set()).add(read)
                    if slot.type and read.bits < slot.type.bits == self._bits[origin.source]:
                        self.lanes[origin.source] = read


def _is_parameter(origin: Origin) -> bool:
    return isinstance(origin.source, int) and origin.reached == "value"


def _start(address: Atom) -> int:
    """The `offset` of what lies at a pointer, in a register that is loaded from `[pointer+n]`."""
    offset = getattr(address, "offset", 0)
    return -8 * offset % 64 if isinstance(offset, int) else 0


def _origins_of(atom: Atom, slot: Slot, facts: Mapping[int, Origins]) -> Origins:
    if isinstance(atom, Ref):
        return facts.get(atom.first, frozenset())
    if isinstance(atom, Special):
        return frozenset([Origin(whole(atom.type))])
    if isinstance(atom, Constant):
        return frozenset([Origin(atom, written_as=slot.type)])
    return frozenset()


def _result(
    slot: Slot,
    ref: Ref,
    index: int,
    sources: Sequence[tuple[Slot, list[Origins]]],
    loaded: set[Origin],
) -> Origins:
    """The origins of register `index` of a destination."""
    type = slot.type or ref.type
    own, is_extended = lane_of(type) or whole(type), type.bits != ref.type.bits
    if is_extended:
        own = integer(min(ref.type.bits, 64), signed=whole(type).is_signed)
    if type.kind not in ("bits", "int", "pointer"):
        return frozenset([Origin(own)])
    found = {_moved(origin, -index * type.bits) for origin in loaded if type.kind == "bits"}
    down = slot.lanes[index] * type.bits if slot.lanes else 0
    for source, each in sources:
        if source.type is None or source.type.kind in (type.kind, "bits"):
            # Vectors of one length go element by element, unless they are packed or unpacked.
            in_step = len(each) == slot.count and not (slot.lanes or source.lanes)
            for at in [index] if in_step else range(len(each)):
                up = source.lanes[at] * source.type.bits if source.lanes and source.type else 0
                found |= {_through(source, origin, up - down) for origin in each[at]}
    if type.kind == "bits" and not is_extended:
        return frozenset(o._replace(as_bits=True) for o in found)
    # Compilers write `mov.u32 d, 0` whatever `d` is to hold. A negative number tells the sign.
    if type.kind == "int" and len(sources) == len(found) == 1 and sources[0][0].type is type:
        (only,) = found
        is_direct = not (only.as_bits or only.computed or only.masks)
        if is_direct and isinstance(only.source, Constant) and only.source.number >= 0:
            return frozenset([only._replace(source=only.source._replace(type=type))])
    converts = type.kind == "pointer"
    behind = (
        o._replace(computed=True, as_bits=False, converted=o.converted or converts) for o in found
    )
    return frozenset([Origin(own), *behind])


def _through(source: Slot, origin: Origin, up: int) -> Origin:
    """An origin of a source as one of the result, in which that source lies `up` places higher."""
    offset = None if source.use == "shifted" else origin.offset
    return _moved(origin._replace(masks=origin.masks or source.use != "value", offset=offset), up)


def _moved(origin: Origin, up: int) -> Origin:
    return origin if origin.offset is None else origin._replace(offset=(origin.offset + up) % 64)
