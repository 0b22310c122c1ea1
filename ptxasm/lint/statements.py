"""A parsed template as the steps of a draft, with a stand-in for each statement that is wrong."""

from __future__ import annotations

from ptxasm.builder.draft import Draft
from ptxasm.errors import LimitError, PtxError, QualifierError, UnknownInstructionError
from ptxasm.lint.constraints import HostOperand
from ptxasm.lint.leniency import is_left_out, is_opcode, manuals_reason
from ptxasm.lint.reader import TemplateReader
from ptxasm.model.effects import Effect
from ptxasm.model.form import FormKind, plain_form
from ptxasm.model.op import Op
from ptxasm.model.operands import Constant, Symbol, Value
from ptxasm.model.slots import Slot
from ptxasm.model.statement import Staged
from ptxasm.text.emitter import Emitter
from ptxasm.text.inference import GUARD, Inference, common_type
from ptxasm.text.matching import Reading, readings
from ptxasm.text.syntax import Line, Name, Nest, Pairs, names_in
from ptxasm.types import Type, b8, bits_type, generic_ptr, imm, label, pred

_NEWER = "`ptxasm list` shows what there is (`lift` takes a newer one with unchecked=True)"


class Statements:
    """With `unchecked`, an instruction that the catalogue lacks is an unchecked statement."""

    def __init__(self, reader: TemplateReader, unchecked: bool) -> None:
        self._reader, self._template, self._unchecked = reader, reader.template, unchecked
        #: The operands that stand where their type does not fit, as the template spells them.
        self.misfits: set[str] = set()
        #: The tokens of the registers whose value does not matter, and which count as 0.
        self.zeroed: set[int] = set()
        self._inference = Inference(reader.parser, read=self._readings)
        for line in reader.parser.lines:
            self._fill_padding(line)
            self._fill_ignored(line)

    def is_written(self, operand: HostOperand) -> bool:
        is_target = self._reader.entity_of[operand] in self._inference.last_writer
        return operand.is_output or (is_target and operand.type is not imm)

    def inferred_type(self, operand: HostOperand) -> Type:
        """The type that the operand's slots suggest, if it has the letter of the constraint."""
        type = common_type(self._inference.slots[self._reader.entity_of[operand]])
        plain = operand.type
        return type if type and (type.letter, type.bits) == (plain.letter, plain.bits) else plain

    def emit(self, draft: Draft, values: dict[HostOperand, Value]) -> list[int]:
        """Add a step for each line. Returns the token at which each step's statement starts."""
        parser, entity_of = self._reader.parser, self._reader.entity_of
        emitter = Emitter(draft, parser, {entity_of[o]: value for o, value in values.items()})
        for line in parser.lines:
            try:
                emitter.emit(line)
            except PtxError as error:
                if isinstance(error, LimitError) or line.form is None:
                    raise
                self._report(error, line)
                line.guard, (line.form, line.pairs) = None, self._stand_in(line)
                emitter.emit(line)
            # The builder moves a constant into a register where it must, but the host does not.
            staged = [part for part in draft.steps[-1][0].holes if isinstance(part, Staged)]
            if staged and line.kind == "instruction":
                cause = f"{line.opcode} is given a constant where it takes a register"
                correction = f'pass it as "{staged[0].type.letter}"'
                at = self._template.offset(line.at)
                self._template.report.add("instruction", at, cause, correction, lifts=True)
        return emitter.places

    def _readings(self, line: Line) -> list[Reading]:
        if line.kind == "unreadable":
            return [self._stand_in(line)]
        try:
            # Where no form fits, the one with as many registers has the true reason.
            found = readings(line)
            return [reading for reading in found if _has_right_counts(reading)] or found
        except PtxError as error:
            if not isinstance(error, QualifierError):
                self._template.add_error(error, line.at)
            elif self._unchecked and _is_unknown(line.opcode, error):
                self._state_directions(line)
                return readings(line)
            else:
                self._report_opcode(line, error)
        return [self._stand_in(line)]

    def _report_opcode(self, line: Line, error: QualifierError) -> None:
        opcode, is_unlisted = line.opcode, isinstance(error, UnknownInstructionError)
        if is_left_out(opcode) and (is_unlisted or error.missing == "sync"):
            by_hand = "check it by hand (`lift` takes it with unchecked=True)"
            return self._template.not_checked(line.at, f"the catalogue lacks {opcode}", by_hand)
        if reason := manuals_reason(opcode, error):
            error = QualifierError(error.message, f"ptxas takes it, but the manual says: {reason}")
        elif _is_unknown(opcode, error):
            cause = f"PTX has no instruction {opcode}"
            cause = f"in {opcode}, {error.cause}" if error.unknown else cause
            error = UnknownInstructionError(
                cause, error.correction if error.is_misspelt else _NEWER
            )
        self._template.add_error(error, line.at, advice=bool(reason))

    def _fill_ignored(self, line: Line) -> None:
        """Where the result takes nothing from a source, people name a register with no value."""
        if not (line.form and isinstance(line.form.op, Op)):
            return
        constants = {s.name: x[0] for s, x in line.pairs if isinstance(x[0], Constant)}
        for name in line.form.op.ignored(constants):
            slot, leaves = next(pair for pair in line.pairs if pair[0].name == name)
            if isinstance(leaf := leaves[0], Name) and slot.takes(leaf.entity.type or b8):
                operand = self._reader.operand_of.get(leaf.entity)
                if operand is None or not operand.is_read:
                    leaves[0] = Constant(0, "0")
                    self.zeroed.add(leaf.at)

    def _fill_padding(self, line: Line) -> None:
        """No constraint has 8 bits, so a byte leaves the asm packed with bytes that nobody sets."""
        for slot, leaves in line.pairs:
            if slot.lanes and slot.type is b8:
                names = [(at, leaf) for at, leaf in enumerate(leaves) if isinstance(leaf, Name)]
                unset = [(at, n) for at, n in names if n.entity not in self._inference.last_writer]
                for at, name in unset if len(unset) < len(leaves) else ():
                    if name.entity.type and name.entity.type.bits == 8:
                        leaves[at] = Constant(0, "0")
                        self.zeroed.add(name.at)

    def _stand_in(self, line: Line) -> Reading:
        """Reads the registers that have a value and writes the rest, so that no finding follows."""
        named = {n.entity: n.at for n in names_in(line.operands) if n.entity.kind != "label"}
        pairs: Pairs = []
        for index, (entity, at) in enumerate(named.items()):
            operand = self._reader.operand_of.get(entity)
            slot = Slot(f"operand{index}", None, "read" if operand and operand.is_read else "write")
            pairs.append((slot, [Name(entity, at)]))
        layout = tuple(slot for slot, _ in pairs)
        return plain_form(FormKind.STAND_IN, "stand-in", layout, Effect.WRITES_CARRY), pairs

    def _state_directions(self, line: Line) -> None:
        """PTX puts destinations first, and an address is never one."""
        line.kind = "unchecked"
        first = line.operands[:1]
        if first and isinstance(first[0], Nest) and first[0].kind == "bracket":
            return
        names = list(names_in(first))
        operands = [self._reader.operand_of.get(name.entity) for name in names]
        if all(operand is None or operand.is_output for operand in operands):
            is_read = any(operand and operand.is_read for operand in operands)
            for name in names:
                name.direction = "read-write" if is_read else "write"

    def _report(self, error: PtxError, line: Line) -> None:
        """Name the causes in the host's terms where there are such, and else as `error` does."""
        explained, words = False, self._template.tokens.items
        guards: Pairs = [] if line.guard is None else [(GUARD, [line.guard])]
        for slot, leaves in (*guards, *line.pairs):
            names = [leaf for leaf in leaves if isinstance(leaf, Name)]
            misfits = [n for n in names if n.entity.type and not slot.takes(n.entity.type)]
            if misfits and slot.type and slot.type is not label:
                explained = True
                self._report_misfit(line, slot, misfits)
            for leaf in leaves:
                if isinstance(leaf, Symbol) and not slot.symbol:
                    explained = True
                    self._reader.undeclared(leaf.name, words.index(leaf.name, line.at))
        if not explained:
            self._template.add_error(error, line.at)

    def _report_misfit(self, line: Line, slot: Slot, misfits: list[Name]) -> None:
        first, wanted, given_type = misfits[0], slot.type, misfits[0].entity.type
        assert wanted and given_type
        spelled = [self._template.tokens.items[name.at] for name in misfits]
        self.misfits.update(spelled)
        operand = self._reader.operand_of.get(first.entity)
        is_short = slot.address and wanted is generic_ptr and given_type.bits == 32
        takes, correction = wanted.name, f'pass it as "{wanted.letter}"'
        if is_short and is_opcode(f"{line.opcode}.shared"):
            takes = "a generic address of 64 bits"
            correction = "add .shared to the opcode, as 32 bits hold only a shared address"
            if is_opcode(f"{line.opcode}.global"):
                correction += ', or pass a pointer as "l"'
        elif not slot.register:
            takes, correction = "a constant", 'pass it as "n", or write the number'
        elif operand is None:
            correction = f"declare it as .{wanted.register}"
        elif wanted is pred and self._reader.constraints.dialect in ("cuda", "libnvvm"):
            takes, correction = "a predicate", "go through a .reg .pred, with setp or selp"
        elif wanted.bits == 8 and not slot.wider:
            correction = "no constraint has 8 bits, so go through a .reg .b8, with cvt"
        given = f'"{operand.letter}"' if operand else f".{given_type}"
        others = f" (the first of {len(spelled)} that do not fit)" * (len(spelled) > 1)
        cause = f"{line.opcode} takes {takes} as its {slot.name}, but {spelled[0]} is {given}"
        is_width = slot.register and given_type is not imm
        # From LLVM 21 on, a float is in a register of plain bits.
        is_taken = (
            self._reader.constraints.dialect in ("llvm", "mlir")
            and operand is not None
            and given_type.kind == "float"
            and slot.takes(bits_type(given_type.bits))
        )
        self._template.report.add(
            "width" if is_width else "instruction", self._template.offset(first.at), cause + others,
            correction, advice=is_taken, operands=[operand.number] if operand else [],
        )  # fmt: skip


def _is_unknown(opcode: str, error: QualifierError) -> bool:
    """Whether the opcode has a word that its instruction lacks, rather than a wrong combination."""
    return is_left_out(opcode) or bool(error.unknown) or isinstance(error, UnknownInstructionError)


def _has_right_counts(reading: Reading) -> bool:
    return all(len(leaves) == (slot.count or 1) for slot, leaves in reading[1])
