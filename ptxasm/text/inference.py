"""The type, count and direction of each name, from the slots in which it stands."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence

from ptxasm.errors import OperandError, PtxError
from ptxasm.model.slots import Slot
from ptxasm.text.matching import Reading, fits_types, readings
from ptxasm.text.parser import Parser
from ptxasm.text.syntax import Entity, Leaf, Line, Name, Pairs, lengths
from ptxasm.types import Type, bits_type, imm, label, pred

GUARD = Slot("guard", pred, "read")
_OFFSET = Slot("offset", imm, "read", register=False, immediate=True)


class Inference:
    """Chooses one of the readings that `read` gives for each line, and completes the entities.

    With `open_constants`, a name in a slot that takes only constants becomes an `imm` operand.
    """

    def __init__(
        self,
        parser: Parser,
        *,
        read: Callable[[Line], list[Reading]] = readings,
        open_constants: bool = False,
    ) -> None:
        self._tokens, self._read = parser.tokens, read
        #: The distinct slots in which each entity stands.
        self.slots: dict[Entity, list[Slot]] = defaultdict(list)
        #: For an entity that is indexed, the length that its highest index asks for.
        self._indexed: dict[Entity, int] = {}
        self._choose(parser.lines)
        #: For each entity that is written, the slot that does so last in the text.
        self.last_writer = {
            leaf.entity: slot
            for line in parser.lines
            for slot, leaves in line.pairs
            if slot.direction != "read"
            for leaf in leaves
            if isinstance(leaf, Name)
        }
        for entity, count in self._indexed.items():
            entity.count = entity.count or count
        for entity in parser.scopes.entities:
            if entity.type is None:
                try:
                    entity.type = self._infer(entity, open_constants)
                except PtxError as error:
                    raise self._tokens.locate(error, entity.at) from None

    def _choose(self, lines: list[Line]) -> None:
        # A line with one reading goes first: the types and lengths that it shows decide the others.
        undecided: list[tuple[Line, list[Reading]]] = []
        for line in lines:
            if line.guard is not None:
                self._note([(GUARD, [line.guard])])
            if line.kind in ("label", "open", "close"):
                continue
            found = self._readings(line) if line.kind == "instruction" else []
            if len(found) == 1:
                line.form, line.pairs = found[0]
                self._note(line.pairs)
            else:
                undecided.append((line, found))
        for line, found in undecided:
            found = found or self._readings(line)
            fitting = (reading for reading in found if fits_types(reading[1], self._type_so_far))
            line.form, line.pairs = next(fitting, found[0])
            self._note(line.pairs)

    def _readings(self, line: Line) -> list[Reading]:
        try:
            return self._read(line)
        except PtxError as error:
            raise self._tokens.locate(error, line.at) from None

    def _type_so_far(self, entity: Entity) -> Type | None:
        return entity.type or common_type(self.slots[entity])

    def _note(self, pairs: Pairs) -> None:
        for slot, leaves in pairs:
            for leaf in leaves:
                if not isinstance(leaf, Name):
                    continue
                entity = leaf.entity
                if slot not in (slots := self.slots[entity]):
                    slots.append(slot)
                if leaf.index is not None:
                    self._indexed[entity] = max(self._indexed.get(entity, 0), leaf.index + 1)
                elif leaf.spread and entity.count is None:
                    entity.count = _spread_count(slot, leaves)
                if isinstance(leaf.offset, Entity):
                    self.slots[leaf.offset].append(_OFFSET)

    def _infer(self, entity: Entity, open_constants: bool) -> Type:
        slots, name = self.slots[entity], entity.name
        if len(slots) == 1 and (only := slots[0]).type not in (None, label) and only.register:
            return only.type
        types = [slot.type for slot in slots if slot.type]
        if not types:
            raise OperandError(f"nothing tells the type of {name}", "give it in `types`")
        if fixed := [slot for slot in slots if not slot.register]:
            if open_constants:
                return imm
            raise OperandError(
                f"{name} stands where {fixed[0].name} must be a constant",
                "write a number, give one in `constants`, "
                "or give the type 'imm' to leave it to the host compiler",
            )
        if label in types:
            raise OperandError(f"there is no label {name} in this scope")
        # Where no type fits everywhere, the first is taken, and the slot that objects will say why.
        type = common_type(slots) or types[0]
        # A result has the type of what last wrote it, where only the sign is in question.
        last = self.last_writer[entity].type if entity in self.last_writer else None
        is_alike = last and {last.kind, type.kind} <= {"int", "bits"} and last.bits == type.bits
        return last if last and is_alike and all(slot.takes(last) for slot in slots) else type


def _spread_count(slot: Slot, leaves: Sequence[Leaf]) -> int:
    """What is left of the slot is shared among the vectors whose length is open."""
    counts = lengths(leaves)
    return max(1, ((slot.count or 1) - sum(filter(None, counts))) // counts.count(None))


def common_type(slots: Sequence[Slot]) -> Type | None:
    """The most specific type that every slot takes: a pointer, a slot's own type, or plain bits."""
    own = [slot.type for slot in slots if slot.type and slot.register]
    if pointers := [type for type in own if type.space]:
        pointing = [slot for slot in slots if slot.type in pointers]
        # As in `cvta p, p`, where one register holds addresses of two spaces in turn.
        is_converted = {s.direction for s in pointing if not s.address} == {"read", "write"}
        if not is_converted and not any(all(s.takes(p) for s in pointing) for p in pointers):
            return None  # Plain bits would fit, and hide that the spaces differ.
    plain = [bits_type(type.bits) for type in own if type.bits > 1]
    return next((t for t in (*pointers, *own, *plain) if all(s.takes(t) for s in slots)), None)
