"""The errors that bad input raises."""

from __future__ import annotations

import re
from collections.abc import Iterable
from difflib import get_close_matches

_LINE_END = re.compile(r"\r\n|\r|\n")


class PtxError(Exception):
    """Bad input. Its `message` is the `cause`, followed by the `correction` if there is one."""

    #: For an error in text, that text and where in it the error is.
    text = ""
    offset: int | None = None

    def __init__(self, cause: str = "", correction: str = "") -> None:
        super().__init__(f"{cause}; {correction}" if correction else cause)
        self.cause, self.correction = cause, correction

    @property
    def message(self) -> str:
        return str(self.args[0])

    @property
    def line(self) -> int | None:
        return None if self.offset is None else line_and_column(self.text, self.offset)[0]

    @property
    def column(self) -> int | None:
        return None if self.offset is None else line_and_column(self.text, self.offset)[1]

    @property
    def excerpt(self) -> str:
        """The line of the text, and below it a mark at the column."""
        if self.offset is None:
            return ""
        indent = min(line_and_column(self.text, self.offset)[1] - 1, 60)
        near = _LINE_END.split(self.text[self.offset - indent : self.offset + 100])[0]
        return f"  {''.join(c if c.isprintable() else ' ' for c in near)}\n  {' ' * indent}^"

    def __str__(self) -> str:
        if self.offset is None:
            return self.message
        return f"line {self.line}, column {self.column}: {self.message}\n{self.excerpt}"


class ParseError(PtxError):
    """Text that is not PTX."""


class QualifierError(PtxError):
    """An opcode with a wrong, missing or conflicting qualifier."""

    #: A qualifier that no form of the instruction has.
    unknown: str | None = None
    #: A fixed qualifier, such as `sync`, that the instruction always has and the opcode lacks.
    missing: str | None = None
    #: Whether the `correction` names a word that is spelled much like an unknown one.
    is_misspelt = False
    #: What the manual says against an opcode that ptxas is known to take.
    manual = ""


class UnknownInstructionError(QualifierError):
    """An opcode that the catalogue lacks."""


class OperandError(PtxError):
    """An operand that does not fit its slot, or a bad declaration."""

    #: The names of the instruction's slot and of the register in it, where the fault lies in one.
    slot: str | None = None
    operand: str | None = None


class FlowError(PtxError):
    """Statements that are legal one by one but not together."""

    def __init__(self, cause: str = "", correction: str = "", statement: int | None = None) -> None:
        super().__init__(cause, correction)
        #: The index of the step at fault, where it is one.
        self.statement = statement


class TargetError(PtxError):
    """A target or PTX version that is unknown or lacks an instruction."""


class LimitError(PtxError):
    """Input past one of the limits in `ptxasm.limits`."""


def line_and_column(text: str, offset: int) -> tuple[int, int]:
    before = _LINE_END.split(text[:offset])
    return len(before), len(before[-1]) + 1


def shown(value: object) -> str:
    """A value as a message quotes it, cut short if it is long."""
    if isinstance(value, int) and value.bit_length() > 256:
        return f"a number of {value.bit_length()} bits"
    try:
        text = repr(value)
    except ValueError:  # Python prints no integer of thousands of digits, even inside a list.
        return f"a {type(value).__name__} that holds a huge number"
    return text if len(text) <= 80 else text[:77] + "..."


def listed(choices: Iterable[object], last: str = "or") -> str:
    """Choices as a message lists them: `1 to 5`, `a, b or c`."""
    if isinstance(choices, range) and choices[2:]:
        steps = f" in steps of {choices.step}" if choices.step > 1 else ""
        return f"{choices[0]} to {choices[-1]}{steps}"
    *others, final = map(str, choices)
    return f"{', '.join(others)} {last} {final}" if others else final


def quoted(choices: Iterable[object]) -> str:
    """As `listed`, for values as Python writes them."""
    return listed(choices if isinstance(choices, range) else map(repr, choices))


def either(qualifiers: Iterable[object]) -> str:
    """Qualifiers as a message lists them: `.a, .b or .c`."""
    return listed(f".{qualifier}" for qualifier in qualifiers)


def did_you_mean(word: str, known: Iterable[str], prefix: str = "", closeness: float = 0.6) -> str:
    """A correction if one of `known` is close to `word`, else nothing."""
    close = get_close_matches(word[:100], sorted(known), n=1, cutoff=closeness)
    return f"did you mean {prefix}{close[0]}?" if close else ""
