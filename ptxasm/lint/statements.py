"""A parsed template as the steps of a block, with a stand-in for each statement that is wrong."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache

from ptxasm.builder.draft import Draft
from ptxasm.errors import LimitError, PtxError, QualifierError, UnknownInstructionError
from ptxasm.flow.steps import Step
from ptxasm.lint.constraints import HostOperand
from ptxasm.lint.parser import Reported, TemplateParser
from ptxasm.model.effects import Effect
from ptxasm.model.form import FormKind, plain_form
from ptxasm.model.operands import Ref, Symbol, Value, to_atom
from ptxasm.model.slots import Direction, Slot
from ptxasm.model.statement import Staged, Statement
from ptxasm.ops import FAMILIES, classes_in
from ptxasm.text.emitter import Emitter
from ptxasm.text.inference import Inference, common_type
from ptxasm.text.matching import Pairs, Reading, readings
from ptxasm.text.syntax import Entity, Line, Name, Nest, Node
from ptxasm.types import Type, b8, imm, label, pred


class OpenBuilder(Draft):
    """A builder whose contents can be looked at before they are known to be sound."""

    __slots__ = ()

    @property
    def contents(self) -> tuple[Sequence[Ref], Sequence[Step], Sequence[str]]:
        return self.declared, self.steps, self.names

    def insert_silent(
        self, index: int, registers: Sequence[Ref], direction: Direction, effects: Effect
    ) -> None:
        """Add a step that prints nothing, as that of `keep` does."""
        layout = (Slot("registers", None, direction, len(registers)),) if registers else ()
        arguments = {"registers": tuple(registers)} if registers else {}
        form = plain_form(FormKind.KEEP, "keep", layout, effects)
        self.steps.insert(index, (Statement(form, arguments), None))


class TemplateInference(Inference):
    """With `unchecked`, an instruction that the catalogue lacks is an unchecked statement."""

    parser: TemplateParser

    def __init__(self, parser: TemplateParser, unchecked: bool) -> None:
        self._unchecked = unchecked
        super().__init__(parser)
        self._fill_padding()

    def telling_type(self, operand: HostOperand) -> Type:
        """The type that the slots suggest, where that travels just as the constraint says."""
        type = common_type(self._typed_slots(self.parser.entity_of[operand]))
        plain = operand.type
        return type if type and (type.letter, type.bits) == (plain.letter, plain.bits) else plain

    def replace_by_stand_in(self, line: Line) -> None:
        line.guard = None
        self.parser.unread.add(line)
        self._take(line, self._stand_in(line))

    def _readings(self, line: Line) -> list[Reading]:
        parser = self.parser
        if line in parser.unread:
            return [self._stand_in(line)]
        try:
            return readings(line)
        except PtxError as error:
            if not (isinstance(error, QualifierError) and _may_be_newer(line.opcode, error)):
                parser.report.refuse_error(error, parser.tokens.offset(line.at))
            elif self._unchecked:
                self._state_directions(line)
                return super()._readings(line)
            else:
                by_hand = "check it by hand (`lift` takes it with unchecked=True)"
                hint = error.correction if error.is_misspelt else by_hand
                parser.not_checked(line.at, f"the catalogue lacks {line.opcode}", hint)
        parser.unread.add(line)
        return [self._stand_in(line)]

    def _fill_padding(self) -> None:
        """No constraint has 8 bits, so a byte leaves the asm packed with bytes that nobody sets."""
        for _, pairs in self.chosen.values():
            for slot, leaves in pairs:
                unset = [isinstance(n, Name) and n.entity not in self.written for n in leaves]
                if slot.lanes and slot.type is b8 and isinstance(leaves, list) and not all(unset):
                    for index, leaf in enumerate(leaves):
                        if unset[index] and leaf.entity.type.bits == 8:
                            leaves[index] = to_atom(0)

    def _stand_in(self, line: Line) -> Reading:
        """Does with the registers of a line whatever they need, so that no finding follows."""
        named = {name.entity: name for name in _names_in(line.operands)}
        pairs: Pairs = [
            (Slot(f"operand{i}", None, self._harmless_direction(entity)), (Name(entity, name.at),))
            for i, (entity, name) in enumerate(named.items())
            if entity.kind != "label"
        ]
        layout = tuple(slot for slot, _ in pairs)
        return plain_form(FormKind.STAND_IN, "stand-in", layout, Effect.WRITES_CARRY), pairs

    def _harmless_direction(self, entity: Entity) -> Direction:
        operand = self.parser.operand_of.get(entity)
        return "read" if operand and operand.is_read else "write"

    def _state_directions(self, line: Line) -> None:
        """PTX puts destinations first, and an address is never one."""
        line.kind = "unchecked"
        first = line.operands[:1]
        if first and isinstance(first[0], Nest) and first[0].kind == "bracket":
            return
        names = list(_names_in(first))
        operands = [self.parser.operand_of.get(name.entity) for name in names]
        if all(operand is None or operand.is_output for operand in operands):
            is_read = any(operand and operand.is_read for operand in operands)
            for name in names:
                name.direction = "read-write" if is_read else "write"


def _may_be_newer(opcode: str, error: QualifierError) -> bool:
    """Whether the opcode may be from a later PTX, rather than misspelt or wrongly combined."""
    if error.unknown is None:
        return isinstance(error, UnknownInstructionError)
    fixed, chosen = _known_qualifiers()
    is_new = any("::" in word and word not in fixed | chosen for word in opcode.split("."))
    return is_new or not (error.is_misspelt or error.unknown in chosen)


@cache
def _known_qualifiers() -> tuple[set[str], set[str]]:
    """Of the whole catalogue, those that an instruction always has, and those that fields give."""
    fixed: set[str] = set()
    chosen: set[str] = set()
    for cls in (cls for family in FAMILIES for cls in classes_in(family)):
        fixed.update(cls.declaration.head.split("."))
        for piece in cls.declaration.pattern.pieces:
            (chosen if piece.fields else fixed).update(piece.spellings)
    return fixed, chosen


def _names_in(nodes: Sequence[Node]) -> Iterator[Name]:
    for node in nodes:
        if isinstance(node, Nest):
            yield from _names_in(node.items)
        elif isinstance(node, Name):
            yield node


class TemplateEmitter(Emitter):
    builder: OpenBuilder
    inference: TemplateInference

    def __init__(
        self, builder: OpenBuilder, inference: TemplateInference, values: dict[Entity, Value]
    ) -> None:
        super().__init__(builder, inference, values)
        self.parser = inference.parser
        #: The operands that stand where their type does not fit.
        self.misfits: set[str] = set()

    def _emit(self, line: Line, rest: Iterator[Line]) -> None:
        try:
            super()._emit(line, rest)
            if line.kind == "instruction":
                self._check_staging(line)
        except PtxError as error:
            if isinstance(error, LimitError) or line not in self.inference.chosen:
                raise
            self._report(error, line)
            self.inference.replace_by_stand_in(line)
            super()._emit(line, rest)

    def _check_staging(self, line: Line) -> None:
        """The builder moves a constant into a register where it must, but the host does not."""
        for part in self.builder.contents[1][-1][0].parts:
            if isinstance(part, Staged):
                self.parser.report.note(
                    "instruction", self.parser.tokens.offset(line.at),
                    f"{line.opcode} is given a constant where it takes a register",
                    f'pass it as "{part.type.letter}"',
                )  # fmt: skip
                return

    def _report(self, error: PtxError, line: Line) -> None:
        """Name the cause in the host's terms where there are such, and else as the builder does."""
        parser, explained = self.parser, False
        pairs = self.inference.chosen[line][1]
        if line.guard is not None:
            pairs = [(Slot("guard", pred, "read"), (line.guard,)), *pairs]
        for slot, leaves in pairs:
            names = [leaf for leaf in leaves if isinstance(leaf, Name)]
            misfits = [n for n in names if n.entity.type and not slot.takes(n.entity.type)]
            if misfits and slot.type and slot.type is not label:
                explained = True
                self._report_misfit(line, slot, misfits)
            for leaf in leaves:
                if isinstance(leaf, Symbol) and not slot.symbol:
                    explained = True
                    parser.undeclared(leaf.name, parser.tokens.items.index(leaf.name, line.at))
        if not explained and not isinstance(error, Reported):
            at = parser.tokens.blamed.get(error, line.at)
            parser.report.refuse_error(error, parser.tokens.offset(at))

    def _report_misfit(self, line: Line, slot: Slot, misfits: list[Name]) -> None:
        parser, first, wanted = self.parser, misfits[0], slot.type
        assert wanted is not None
        spelled = [parser.tokens.items[name.at] for name in misfits]
        self.misfits.update(spelled)
        operand = parser.operand_of.get(first.entity)
        if not slot.register:
            takes, correction = "a constant", 'pass it as "n", or write the number'
        elif operand is None:
            takes, correction = wanted.name, f"declare it as .{wanted.register}"
        elif wanted is pred and parser.constraints.dialect in ("cuda", "libnvvm"):
            takes, correction = "a predicate", "go through a .reg .pred, with setp or selp"
        elif wanted.bits == 8 and not slot.wider:
            takes, correction = wanted.name, "go through a .reg .b8, with cvt"
        else:
            takes, correction = wanted.name, f'pass it as "{wanted.letter}"'
        given = f'"{operand.letter}"' if operand else f".{first.entity.type}"
        others = f" (the first of {len(spelled)} that do not fit)"
        parser.report.refuse(
            "width" if slot.register and first.entity.type is not imm else "instruction",
            parser.tokens.offset(first.at),
            f"{line.opcode} takes {takes} as its {slot.name}, but {spelled[0]} is {given}"
            + others * (len(spelled) > 1),
            correction,
        )
