"""What a host is told about its asm: the constraints as operands, and the flags."""

from __future__ import annotations

import re
from typing import NamedTuple, NoReturn

import attrs

from ptxasm import limits
from ptxasm.dialects import DialectName, dialect_named
from ptxasm.errors import LimitError, listed, shown
from ptxasm.lint.findings import AsmReport, Position
from ptxasm.types import Type, b16, b32, b64, b128, f32, f64, imm, pred

#: `c` and `N` are LLVM's other letters for 16 and 64 bits. `C` is a string that nvcc pastes in.
LETTER_TYPES = {
    "b": pred, "c": b16, "h": b16, "r": b32, "l": b64, "N": b64, "q": b128, "f": f32, "d": f64,
    "n": imm, "i": imm, "C": imm,
}  # fmt: skip
_CONSTRAINT = re.compile(r"(?P<marks>[=+]&?|&[=+])?(?P<letter>[A-Za-z])|(?P<tie>[0-9]{1,9})")


class Setting(NamedTuple):
    """What the source around a piece of asm tells, beyond its template and constraints."""

    side_effects: bool = True
    #: Whether the memory clobber alone keeps asm from being dropped or merged. In MLIR it does not.
    clobber_keeps: bool = False
    #: False for an LLVM call that could have the attribute `convergent`, and lacks it.
    convergent: bool = True
    #: Whether it is a C++ statement without any colon, whose `%` no compiler looks at.
    basic: bool = False
    #: Whether nothing uses its results.
    discarded: bool = False
    #: Whether the host demands a result, so that asm with none has a dummy.
    needs_result: bool = False


@attrs.define(eq=False)
class HostOperand:
    """One numbered operand of the host's asm statement. `name` is how the template spells it."""

    number: int
    name: str
    letter: str
    is_output: bool = False
    #: Whether the host supplies a first value.
    is_read: bool = True
    early: bool = False
    #: The output whose register it shares.
    tie: HostOperand | None = None

    @property
    def type(self) -> Type:
        return LETTER_TYPES[self.letter]

    @property
    def place(self) -> Position:
        return Position(operand=self.number)

    def spelled(self, dialect: DialectName, *, read: bool = False, early: bool = False) -> str:
        """How this output is written once it is `read` or `early` too."""
        constraint = "&" * (early or self.early) + self.letter
        if dialect == "cuda":
            return f'"{"+" if read or self.is_read else "="}{constraint}"'
        return f'"={constraint}"' + f' with the tie "{self.number}" after the inputs' * read


class Constraints:
    """`operands` by number, and whether `memory` is clobbered."""

    def __init__(self, text: str, dialect: DialectName, report: AsmReport) -> None:
        if len(text) > limits.TEXT_LENGTH or text.count(",") > limits.CONSTRAINTS:
            raise LimitError(f"there are at most {limits.CONSTRAINTS} constraints")
        self.dialect, self.report = dialect, report
        self.sigil = "%" if dialect == "cuda" else "$"
        self.operands: list[HostOperand] = []
        self.memory = False
        for item in map(str.strip, text.split(",")) if text.strip() else ():
            if item.startswith("~{") and item.endswith("}"):
                self.memory |= item == "~{memory}"
            else:
                self.operands.append(self._operand(item))
        if sum(not operand.tie for operand in self.operands) >= limits.REGISTERS:
            raise LimitError(f"a block has at most {limits.REGISTERS} registers and labels")
        if dialect != "cuda":
            self._check_llvm(text)

    def _operand(self, item: str) -> HostOperand:
        number = len(self.operands)
        name, match = f"{self.sigil}{number}", _CONSTRAINT.fullmatch(item)
        if match and match["tie"]:
            output = self.operands[int(item)] if int(item) < number else None
            if output is None or not output.is_output:
                cause = f"{name} is tied to operand {int(item)}, which is no output"
                self._abandon(cause, "give the number of the output whose first value it is")
            if output.is_read:
                self._abandon(f"{output.name} is given two first values", f"remove {name}")
            output.is_read = True
            return HostOperand(number, name, output.letter, tie=output)
        if not match or match["letter"] not in LETTER_TYPES:
            use = "use b, h, r, l, q, f, d or n, with = or =& first for an output, or ~{memory}"
            self._abandon(f"{shown(item)} is no constraint for PTX", use)
        letter, marks = match["letter"], match["marks"] or ""
        if marks and LETTER_TYPES[letter] is imm:
            self._abandon(f"the output {name} is a constant", "give it a register's letter")
        if marks and number and not self.operands[-1].is_output:
            self._abandon(f"the output {name} follows an input", "put the outputs first")
        return HostOperand(number, name, letter, bool(marks), "=" not in marks, "&" in marks)

    def _abandon(self, cause: str, correction: str) -> NoReturn:
        self.report.abandon("constraint", Position(operand=len(self.operands)), cause, correction)

    def _check_llvm(self, text: str) -> None:
        if re.search(r"\}\s*,\s*[^~\s]", text):
            last, cause = Position(operand=len(self.operands) - 1), "an operand follows a clobber"
            self.report.add("constraint", last, cause, "put the clobbers last", lifts=True)
        tied = {operand.tie for operand in self.operands}
        if plus := [o for o in self.operands if o.is_output and o.is_read and o not in tied]:
            self.report.add(
                "constraint", plus[0].place, f"LLVM has no + constraint, as {names(plus)} has",
                f"write {plus[0].spelled(self.dialect, read=True)}", lifts=True,
            )  # fmt: skip
        carriers = dialect_named(self.dialect).carriers
        if lacking := [o for o in self.operands if not o.tie and o.type.register in carriers]:
            first = lacking[0]
            letters = listed((f'"{type.letter}"' for type in carriers[first.type.register]), "and")
            self.report.add(
                "constraint", first.place,
                f'{self.dialect} cannot pass {first.name} as "{first.letter}"',
                f"pass it as {letters}, and convert it in the asm", lifts=True,
            )  # fmt: skip


def numbers(operands: list[HostOperand]) -> list[int]:
    return [operand.number for operand in operands]


def names(operands: list[HostOperand]) -> str:
    """The operands as a message lists them."""
    if len(operands) > 4:
        return f"{operands[0].name}, {operands[1].name} and {len(operands) - 2} more"
    return listed((operand.name for operand in operands), "and")
