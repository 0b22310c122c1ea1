"""One piece of a host's asm, taken through the text pipeline as far as it goes."""

from __future__ import annotations

from functools import reduce
from operator import or_

from ptxasm.builder.snippet import Asm
from ptxasm.errors import FlowError, TargetError
from ptxasm.flow.block import Checker
from ptxasm.flow.dataflow import Flow
from ptxasm.lint.constraints import Constraints, HostOperand, names
from ptxasm.lint.findings import Report
from ptxasm.lint.naming import Naming
from ptxasm.lint.parser import TemplateParser
from ptxasm.lint.statements import OpenBuilder, TemplateEmitter, TemplateInference
from ptxasm.lint.template import Template
from ptxasm.model.effects import Effect
from ptxasm.targets import require
from ptxasm.text.syntax import Name
from ptxasm.types import imm


class Imported:
    """The steps of a template and their flow. What keeps them from being an `Asm` is reported."""

    def __init__(
        self,
        constraints: Constraints,
        naming: Naming,
        report: Report,
        *,
        unchecked: bool = False,
        infer_types: bool = False,
    ) -> None:
        self.constraints, self.report = constraints, report
        self._template = Template(report.template, constraints, naming.constants, report)
        self._parser = parser = TemplateParser(self._template, constraints, report)
        self._inference = inference = TemplateInference(parser, unchecked)
        self._builder = builder = OpenBuilder()
        written = {parser.operand_of.get(e) for e in inference.written if e.type is not imm}
        self._values = naming.declare(
            builder,
            wanted=lambda operand: operand.type is not imm or operand in parser.mentioned,
            type_of=inference.telling_type if infer_types else lambda operand: operand.type,
            is_written=lambda operand: operand.is_output or operand in written,
        )
        #: Each operand's register, as a set of one.
        self.masks = {operand: value.ref.mask for operand, value in self._values.items()}
        self._emitter = TemplateEmitter(
            builder, inference, {parser.entity_of[o]: value for o, value in self._values.items()}
        )
        self._emitter.run()
        declared, self.steps, declared_names = builder.contents
        self._checker = Checker(declared, self.steps, declared_names)
        self.flow = Flow(self.steps)
        self.written = reduce(or_, (statement.writes for statement, _ in self.steps), 0)
        self._check_ties()
        self._check_uses()
        self._check_temporaries()

    def offset(self, step: int) -> int:
        """Where a step's statement starts in the template."""
        return self._template.offset(self._emitter.places[step])

    def writers(self, operands: list[HostOperand]) -> dict[int, list[HostOperand]]:
        """The operands, by the first step that writes them."""
        return self.by_first_step(operands, [statement.writes for statement, _ in self.steps])

    def by_first_step(
        self, operands: list[HostOperand], masks: list[int]
    ) -> dict[int, list[HostOperand]]:
        """The operands, by the first step whose mask has them."""
        found, left = {}, sum(self.masks[operand] for operand in operands)
        for step, mask in enumerate(masks):
            if here := mask & left:
                found[step] = [operand for operand in operands if self.masks[operand] & here]
                left &= ~here
        return found

    def check_together(self, target: str | None, ptx: str | None) -> None:
        """Report what the target lacks, and statements that rule each other out."""
        lacking = set()
        for step, (statement, _) in enumerate(self.steps) if target or ptx else ():
            try:
                require(statement.traits.requirements, target, ptx)
            except TargetError as error:
                if error.message not in lacking:
                    lacking.add(error.message)
                    self.report.refuse_error(error, self.offset(step))
        try:
            if self.steps:
                self._checker.traits(self.flow)
        except FlowError as error:
            self.report.refuse_error(error, self.offset(error.statement or 0))
        except TargetError as error:
            self.report.refuse_error(error, self.offset(0))

    def build(self, side_effects: bool | None) -> Asm:
        """The snippet, with what the host's asm promises beyond what its instructions need."""
        builder, mentioned = self._builder, {o.tie or o for o in self._parser.mentioned}
        refs = {operand: value.ref for operand, value in self._values.items()}
        kept = [o for o in refs if o.is_output and not self.masks[o] & self.written]
        exposed = reduce(or_, self.flow.exposed, 0)
        # What the host passes in stays a parameter, even where the text has no use for its value.
        unread = [o for o in refs if o.is_read and not self.masks[o] & exposed]

        effects = Effect.CLOBBER if self.constraints.memory else Effect.NONE
        is_barrier = self.constraints.memory or not self.steps or not mentioned.issuperset(kept)
        if side_effects or (side_effects is None and is_barrier):
            effects |= Effect.SIDE
        if kept or not self.steps or effects not in self._checker.traits(self.flow).effects:
            builder.insert_silent(len(self.steps), [refs[o] for o in kept], "read-write", effects)
        if unread:
            builder.insert_silent(0, [refs[o] for o in unread], "read", Effect.NONE)
        return builder.build()

    def _unused(self) -> list[HostOperand]:
        """A read-write operand that the text never names is carried, as by `keep`."""
        operands, parser = self.constraints.operands, self._parser
        used = {operand.tie or operand for operand in parser.mentioned} | self._template.replaced
        unused = [o for o in operands if not (o in used or o.tie or (o.is_output and o.is_read))]
        if not parser.lines:  # Empty asm is how one keeps an input alive.
            return [operand for operand in unused if operand.is_output]
        # A lone constant is how one makes nvcc undo `%%`.
        return [] if len(operands) == 1 and operands[0].type is imm else unused

    def _check_uses(self) -> None:
        report, unused = self.report, self._unused()
        if unused:
            report.refuse(
                "unused-operand", unused[0].place, f"the template never uses {names(unused)}",
                "correct the number that should name it, or remove it and renumber the rest",
            )  # fmt: skip
        inputs = [operand for operand in self.masks if not operand.is_output]
        for step, operands in self.writers(inputs).items():
            report.refuse(
                "written-input", self.offset(step),
                f"this writes the input {names(operands)}, which the compiler takes to be intact",
                "make it an output, or work on a copy in a .reg",
            )  # fmt: skip
        outputs = [o for o in self.masks if not o.is_read and not self.masks[o] & self.written]
        if unwritten := [operand for operand in outputs if operand in self._parser.mentioned]:
            report.refuse(
                "read-output", unwritten[0].place,
                f"the output {names(unwritten)} is read but never written, so it holds no value",
                "make it an input",
            )  # fmt: skip

    def _check_ties(self) -> None:
        """A tie is its output under another number. Report it where it seems to mean more."""
        if not any(operand.tie for operand in self._parser.mentioned):
            return
        items, operands = self._template.items, self._parser.operands
        unused, overwritten = self._unused(), set()
        first_mention: dict[HostOperand, int] = {}
        for line in self._parser.lines:
            writes = set()
            for slot, leaves in self._inference.chosen[line][1] if line.opcode else ():
                for leaf in leaves:
                    operand = isinstance(leaf, Name) and operands.get(items[leaf.at])
                    if operand and slot.direction != "read":
                        writes.add(operand)
                    elif operand and operand.tie in overwritten and isinstance(leaf, Name):
                        first_mention.setdefault(operand, leaf.at)
            overwritten |= writes
        for tie in self.constraints.operands:
            if not tie.tie or tie not in self._parser.mentioned:
                continue
            if unused or tie.name in self._emitter.misfits:
                at = items.index(tie.name) if tie.name in items else 0
                meant = f"{unused[0].name}, which is unused" if unused else "another operand"
                cause, correction = "", f"ties take a number too; it may be meant for {meant}"
            elif tie in first_mention:
                at, cause = first_mention[tie], ", and that has been overwritten here"
                correction = "pass the old value as a plain input too"
            else:
                continue
            cause = f"{tie.name} is a tie, so it is the register of {tie.tie.name}{cause}"
            self.report.refuse("tie", self._template.offset(at), cause, correction)

    def _check_temporaries(self) -> None:
        for step, name in self._checker.unset_reads(self.flow):
            if name:
                cause = f"the temporary {name} can be read here before it is written"
                correction = "write it on every path"
            else:
                cause = "this reads the carry, but no .cc instruction before it in this asm sets it"
                correction = "put the whole chain in one asm"
            self.report.refuse("unset", self.offset(step), cause, correction)
