"""What the readers find in a file."""

from __future__ import annotations

import re
from collections.abc import Hashable, Mapping, Sequence
from enum import Enum
from typing import NamedTuple

from ptxasm.dialects import DialectName
from ptxasm.lint.constraints import Setting
from ptxasm.lint.findings import Cure, Finding, Kind, Position
from ptxasm.lint.traced import Edit, Traced


class Skip(Enum):
    """Why asm is not checked."""

    FOREIGN = "not PTX"
    DISABLED = "under #if 0 or the like"
    MACRO = "made by a macro that this file does not spell out"
    COMPUTED = "computed as the program runs"
    STRING = "in a string that is not complete code"
    UNKNOWN_CALL = "given to an unknown function"
    LANGUAGE = "in a language that is not read"
    VARIANTS = "with too many variants"


class InlineAsm(NamedTuple):
    """An asm statement or call, as one choice of `#if` arms or of branches makes it."""

    dialect: DialectName
    template: Traced
    #: Outputs, inputs and clobbers, with commas between them.
    constraints: Traced
    setting: Setting
    #: The `n` operands whose values are in the source, under the names that `lift` gives them.
    constants: Mapping[str, int] = {}
    #: The source's expression for each operand, or "" where that is not known.
    values: Sequence[str] = ()
    #: The width of each operand's value, or 0 where that is not known.
    value_bits: Sequence[int] = ()
    #: The edits that give it a flag or a clobber.
    additions: Mapping[Cure, Edit | None] = {}
    #: What is wrong with the call around the asm.
    faults: Sequence[Finding] = ()
    #: The correction for a kind where the host has its own, or None where it has no such fault.
    corrections: Mapping[Kind, str | None] = {}
    #: The operands whose letter is only a guess.
    guessed: frozenset[int] = frozenset()
    #: The outputs whose variables surely have no value yet.
    valueless: frozenset[int] = frozenset()

    def offset(self, place: Position) -> int:
        """Where in the file a place is."""
        if place.offset is not None:
            return self.template.offset(place.offset)
        items = operand_items(self.constraints.text)[place.operand or 0 :]
        return self.constraints.offset(items[0].start(1) if items else 0)

    def edits_for(self, finding: Finding) -> tuple[Edit, ...]:
        """Nothing, unless every character that has to change is spelled out in the file."""
        edits = self._edits(finding) if finding.cure else []
        return tuple(filter(None, edits)) if all(edits) else ()

    def _edits(self, finding: Finding) -> list[Edit | None]:
        cure, constraints, offset = finding.cure, self.constraints, finding.place.offset or 0
        if cure and cure in self.additions:
            return [self.additions[cure]]
        if cure == "double":
            return [self.template.edit(offset, 0, self.template.text[offset])]
        if cure == "single":
            return [self.template.edit(offset, 1, "")]
        if cure == "clobber":
            comma = "," * bool(constraints.text.strip())
            return [constraints.edit(len(constraints.text), 0, comma + "~{memory}")]
        items = operand_items(constraints.text)
        starts = [items[number].start(1) for number in finding.operands]
        if cure == "early":
            return [constraints.edit(at, 1, constraints.text[at] + "&") for at in starts]
        # In LLVM a read-write operand takes a tie, and a first value that only its author knows.
        if cure == "read-write" and self.dialect == "cuda":
            return [constraints.edit(constraints.text.index("=", at), 1, "+") for at in starts]
        return []


def operand_items(constraints: str) -> list[re.Match[str]]:
    """Group 1 of each is the constraint of an operand. Clobbers are left out."""
    return [*re.finditer(r"(?:^|,)\s*([^\s,~][^\s,]*)", constraints)]


#: A form that a statement can take, with the choices that lead there.
Variant = tuple[Mapping[Hashable, int], InlineAsm | Skip]


class AsmSite(NamedTuple):
    """One asm statement or call in a file, between two offsets."""

    start: int
    end: int
    variants: Sequence[Variant]
    #: Where the macro that holds it is used, if its text depends on that.
    use: int | None = None

    @classmethod
    def of(cls, start: int, end: int, only: InlineAsm | Skip) -> AsmSite:
        return cls(start, end, [({}, only)])


class IntrinsicCall(NamedTuple):
    start: int
    name: str
    #: The arguments that are integer constants, by position.
    constants: Mapping[int, int]
    #: The type of each argument, as LLVM spells it.
    types: Sequence[str]
