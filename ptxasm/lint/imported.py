"""One piece of a host's asm, taken through the text pipeline as far as it goes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ptxasm.builder.draft import Draft
from ptxasm.builder.snippet import Asm
from ptxasm.errors import FlowError, TargetError
from ptxasm.flow.block import Checker
from ptxasm.flow.dataflow import Flow
from ptxasm.flow.steps import Step
from ptxasm.lint.constraints import Constraints, HostOperand, Setting, names, numbers
from ptxasm.lint.naming import Naming
from ptxasm.lint.reader import TemplateReader
from ptxasm.lint.statements import Statements
from ptxasm.lint.template import Template
from ptxasm.model.effects import Effect
from ptxasm.model.form import FormKind, plain_form
from ptxasm.model.slots import Direction, Slot
from ptxasm.model.statement import Statement
from ptxasm.targets import require
from ptxasm.text.syntax import Name
from ptxasm.types import imm


class Imported:
    """The steps of a template and their flow. What keeps them from being an `Asm` is reported."""

    def __init__(
        self,
        constraints: Constraints,
        naming: Naming,
        setting: Setting,
        unchecked: bool,
        infer_types: bool,
    ) -> None:
        self.constraints, self.report, self.setting = constraints, constraints.report, setting
        self.template = Template(constraints, naming.constants)
        self.reader = reader = TemplateReader(self.template, constraints)
        statements = Statements(reader, unchecked)
        self.zeroed = statements.zeroed
        self._draft = draft = Draft()
        types = {
            operand: statements.inferred_type(operand) if infer_types else operand.type
            for operand in reader.entity_of
            if operand.type is not imm or operand in reader.mentioned
        }
        values = naming.declare(draft, types, set(filter(statements.is_written, types)))
        #: The register of each operand but the ties.
        self.refs = {operand: value.ref for operand, value in values.items()}
        self._operand_in = {ref.first: operand for operand, ref in self.refs.items()}
        self._places = statements.emit(draft, values)
        self.steps, self.flow = draft.steps, Flow(draft.steps)
        self._checker = Checker(draft.declared, draft.steps, draft.names)
        #: Sets of registers, as bits: all operands, and what any step can write.
        self._all = self.mask(self.refs)
        self.written = self.flow.writes
        #: The operands that the host passes in, the outputs, and the outputs without a first value.
        self.inputs = self.mask(operand for operand in self.refs if not operand.is_output)
        self.outputs = self._all & ~self.inputs
        self.write_only = self.mask(operand for operand in self.refs if not operand.is_read)
        #: The operands that the text names, by their own number or that of their tie.
        self.named = {operand.tie or operand for operand in reader.mentioned}
        #: The operands that the text never names, and should.
        self.unused = unused = self._unused()
        self._check_ties(unused, statements.misfits)
        self._check_uses(unused)
        self._check_temporaries()

    def offset(self, step: int) -> int:
        """Where a step's statement starts in the template."""
        return self.template.offset(self._places[step])

    def mask(self, operands: Iterable[HostOperand]) -> int:
        """The registers of some operands, as bits."""
        return sum(self.refs[operand].mask for operand in operands)

    def operands(self, mask: int) -> list[HostOperand]:
        """The operands among some registers."""
        found, mask = [], mask & self._all
        while mask:
            lowest = mask & -mask
            found.append(self._operand_in[lowest.bit_length() - 1])
            mask ^= lowest
        return found

    def first_steps(
        self, mask: int, touched: Iterable[int] | None = None
    ) -> Iterator[tuple[int, list[HostOperand]]]:
        """Each step that is the first to touch (by default, to write) some operands of `mask`."""
        writes = (statement.writes for statement, _ in self.steps)
        for step, registers in enumerate(writes if touched is None else touched):
            if registers & mask:
                yield step, self.operands(registers & mask)
                mask &= ~registers

    def check_together(self, target: str | None, ptx: str | None) -> None:
        """Report what the target lacks, and statements that rule each other out."""
        lacking = set()
        for step, (statement, _) in enumerate(self.steps) if target or ptx else ():
            try:
                require(statement.traits.requirements, target, ptx)
            except TargetError as error:
                if error.message not in lacking:
                    lacking.add(error.message)
                    self.report.add_error(error, self.offset(step))
        try:
            if self.steps:
                self._checker.traits(self.flow)
        except (FlowError, TargetError) as error:
            self.report.add_error(error, self.offset(getattr(error, "statement", 0) or 0))

    def build(self, side_effects: bool | None) -> Asm:
        """The snippet, with what the host's asm promises beyond what its instructions need."""
        kept = self.operands(self.outputs & ~self.written)
        # What the host passes in stays a parameter, even where the text has no use for its value.
        unread = self.operands(~self.write_only & ~self.flow.first_values)
        effects = Effect.CLOBBER if self.constraints.memory else Effect.NONE
        is_barrier = self.constraints.memory or not self.steps or not self.named.issuperset(kept)
        if side_effects or (side_effects is None and is_barrier):
            effects |= Effect.SIDE
        if kept or not self.steps or effects not in self._checker.traits(self.flow).effects:
            self.steps.append(self._keep(kept, "read-write", effects))
        if unread:
            self.steps.insert(0, self._keep(unread, "read", Effect.NONE))
        return self._draft.build()

    def _keep(self, operands: list[HostOperand], direction: Direction, effects: Effect) -> Step:
        """A step that prints nothing."""
        refs = tuple(self.refs[operand] for operand in operands)
        layout = (Slot("registers", None, direction, len(refs)),) if refs else ()
        form = plain_form(FormKind.KEEP, "keep", layout, effects)
        return Statement(form, {"registers": refs} if refs else {}), None

    def _unused(self) -> list[HostOperand]:
        """The operands that the text never names. A read-write one is carried, as by `keep`."""
        operands, reader = self.constraints.operands, self.reader
        used = self.named | self.template.replaced
        unused = [o for o in operands if not (o in used or o.tie or (o.is_output and o.is_read))]
        # Pure asm has no other purpose than its result.
        gives_result = self.written & self._all or not self.setting.side_effects
        if self.setting.needs_result and (self.setting.discarded or not gives_result):
            unused = [operand for operand in unused if not operand.is_output]
        if not reader.parser.lines:  # Empty asm is how one keeps an input alive.
            return [operand for operand in unused if operand.is_output]
        # nvcc turns `%%` into `%` only in asm with an operand, so people add a lone constant.
        return [] if len(operands) == 1 and operands[0].type is imm else unused

    def _check_uses(self, unused: list[HostOperand]) -> None:
        if unused:
            # An input that is left over does no harm, while an output then holds anything.
            is_harmless = self.setting.discarded or not unused[0].is_output
            self.report.add(
                "unused-operand", unused[0].place, f"the template never uses {names(unused)}",
                "correct the number that should name it, or remove it and renumber the rest",
                advice=is_harmless, operands=numbers(unused),
            )  # fmt: skip
        for step, operands in self.first_steps(self.inputs):
            self.report.add(
                "written-input", self.offset(step),
                f"this writes the input {names(operands)}, which the compiler takes to be intact",
                "make it an output, or work on a copy in a .reg", operands=numbers(operands),
            )  # fmt: skip
        unwritten = self.operands(self.write_only & ~self.written)
        if read := [operand for operand in unwritten if operand in self.reader.mentioned]:
            self.report.add(
                "read-output", read[0].place,
                f"the output {names(read)} is read but never written, so it holds no value",
                "make it an input",
            )  # fmt: skip

    def _check_ties(self, unused: list[HostOperand], misfits: set[str]) -> None:
        """A tie is its output under another number. Report it where it seems to mean more."""
        ties = {o: o.tie for o in self.constraints.operands if o.tie and o in self.reader.mentioned}
        words, late_reads = self.template.tokens.items, self._late_reads() if ties else {}
        for tie, output in ties.items():
            cause = f"{tie.name} is a tie, so it is the register of {output.name}"
            if unused or tie.name in misfits:
                at = words.index(tie.name) if tie.name in words else 0
                meant = f"{unused[0].name}, which is unused" if unused else "another operand"
                correction = f"ties take a number too; it may be meant for {meant}"
                self.report.add("tie", self.template.offset(at), cause, correction)
            elif tie in late_reads:
                at = self.template.offset(late_reads[tie])
                cause += ", and that has been overwritten here"
                self.report.add("tie", at, cause, "pass the old value as a plain input too")

    def _late_reads(self) -> dict[HostOperand, int]:
        """For each tie that is read after a line writes its output, the first such token."""
        words, operands = self.template.tokens.items, self.reader.operands
        found: dict[HostOperand, int] = {}
        overwritten: set[HostOperand] = set()
        for line in self.reader.parser.lines:
            mentions = [
                (slot.direction, operands[words[leaf.at]], leaf.at)
                for slot, leaves in (line.pairs if line.opcode else ())
                for leaf in leaves
                if isinstance(leaf, Name) and words[leaf.at] in operands
            ]
            for direction, operand, at in mentions:
                if direction == "read" and operand.tie in overwritten:
                    found.setdefault(operand, at)
            overwritten.update(operand for direction, operand, _ in mentions if direction != "read")
        return found

    def _check_temporaries(self) -> None:
        for step, name in self._checker.unset_reads(self.flow):
            if name:
                cause = f"the temporary {name} can be read here before it is written"
                correction = "write it on every path"
            else:
                cause = "this reads the carry, but no .cc instruction before it in this asm sets it"
                correction = "put the whole chain in one asm"
            # Compilers keep asm with side effects in order, and ptxas then sees the whole chain.
            is_kept = not name and self.setting.side_effects
            self.report.add("unset", self.offset(step), cause, correction, advice=is_kept)
