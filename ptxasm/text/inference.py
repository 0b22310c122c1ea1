"""The type, count and direction of each name, from the slots in which it stands."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

from ptxasm.errors import OperandError, PtxError
from ptxasm.model.slots import Slot
from ptxasm.text.matching import Pairs, Reading, fits_types, readings
from ptxasm.text.parser import Parser
from ptxasm.text.syntax import Entity, Leaf, Line, Name
from ptxasm.types import Type, bits_type, imm, label, pred

_GUARD = Slot("guard", pred, "read")
_OFFSET = Slot("offset", imm, "read", register=False, immediate=True)


class Inference:
    """Chooses a reading for each line, and completes the parser's entities.

    With `open_constants`, a name in a slot that takes only constants becomes an `imm` operand.
    """

    def __init__(self, parser: Parser, *, open_constants: bool = False) -> None:
        self.parser = parser
        self.chosen: dict[Line, Reading] = {}
        self.written: set[Entity] = set()
        self._slots: dict[Entity, list[Slot]] = {entity: [] for entity in parser.entities}
        self._indexed: dict[Entity, int] = {}
        self._choose()
        for entity, slots in self._slots.items():
            entity.count = entity.count or self._indexed.get(entity)
            if entity.type is None:
                try:
                    entity.type = _infer(entity.name, slots, open_constants)
                except PtxError as error:
                    raise parser.tokens.locate(error, entity.at) from None

    def _choose(self) -> None:
        # A line with one reading goes first: what it tells of the types decides the others.
        open_lines: list[tuple[Line, list[Reading]]] = []
        for line in self.parser.lines:
            if line.guard is not None:
                self._note([(_GUARD, (line.guard,))])
            if line.kind in ("label", "open", "close"):
                continue
            found = [] if line.kind != "instruction" else self._readings(line)
            if len(found) == 1:
                self._take(line, found[0])
            else:
                open_lines.append((line, found))
        for line, found in open_lines:
            found = found or self._readings(line)
            names = [n for _, leaves in found[0][1] for n in leaves if isinstance(n, Name)]
            known: dict[object, Type] = {
                n.entity: type for n in names if (type := common_type(self._typed_slots(n.entity)))
            }
            self._take(line, next((r for r in found if fits_types(r[1], known)), found[0]))

    def _readings(self, line: Line) -> list[Reading]:
        try:
            return readings(line)
        except PtxError as error:
            raise self.parser.tokens.locate(error, line.at) from None

    def _typed_slots(self, entity: Entity) -> tuple[Slot, ...]:
        return tuple(slot for slot in self._slots[entity] if slot.type)

    def _take(self, line: Line, reading: Reading) -> None:
        self.chosen[line] = reading
        self._note(reading[1])

    def _note(self, pairs: Pairs) -> None:
        for slot, leaves in pairs:
            for leaf in leaves:
                if not isinstance(leaf, Name):
                    continue
                entity = leaf.entity
                if slot not in (slots := self._slots[entity]):
                    slots.append(slot)
                if slot.direction != "read":
                    self.written.add(entity)
                if leaf.index is not None:
                    self._indexed[entity] = max(self._indexed.get(entity, 0), leaf.index + 1)
                elif leaf.spread and entity.count is None:
                    entity.count = _spread_count(slot, leaves)
                if isinstance(leaf.offset, Name):
                    self._slots[leaf.offset.entity].append(_OFFSET)


def _spread_count(slot: Slot, leaves: Sequence[Leaf]) -> int:
    """What is left of the slot is shared among the vectors whose length is open."""
    counts = [leaf.entity.count if isinstance(leaf, Name) and leaf.spread else 1 for leaf in leaves]
    return max(1, ((slot.count or 1) - sum(filter(None, counts))) // counts.count(None))


def _infer(name: str, slots: Sequence[Slot], open_constants: bool) -> Type:
    if len(slots) == 1 and (only := slots[0]).type not in (None, label) and only.register:
        return only.type
    typed = tuple(slot for slot in slots if slot.type)
    if not typed:
        raise OperandError(f"nothing tells the type of {name}; give it in `types`")
    if fixed := [slot for slot in typed if not slot.register]:
        if open_constants:
            return imm
        raise OperandError(
            f"{name} stands where {fixed[0].name} must be a constant; write a number, give one in "
            "`constants`, or give the type 'imm' to leave it to the host compiler"
        )
    if any(slot.type is label for slot in typed):
        raise OperandError(f"there is no label {name} in this scope")
    # Where no type fits everywhere, the first is taken, and binding names the slot that objects.
    return common_type(typed) or typed[0].type  # type: ignore[return-value]


@lru_cache(maxsize=1024)
def common_type(slots: tuple[Slot, ...]) -> Type | None:
    """The most telling type that every slot takes: a pointer, a slot's own type, or plain bits."""
    own = [slot.type for slot in slots if slot.type and slot.register]
    pointers = [type for type in own if type.space]
    pointing = [slot for slot in slots if slot.type in pointers]
    converted = {slot.direction for slot in pointing if not slot.address} == {"read", "write"}
    if pointers and not converted and not any(all(s.takes(p) for s in pointing) for p in pointers):
        return None  # Plain bits would hide that the spaces differ, and no `cvta p, p` explains it.
    plain = [bits_type(type.bits) for type in own if type.bits > 1]
    return next((t for t in (*pointers, *own, *plain) if all(s.takes(t) for s in slots)), None)
