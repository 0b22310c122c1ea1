"""A host's template as the tokens that ptxas would see, with a word for each operand."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NoReturn

from ptxasm import limits
from ptxasm.errors import LimitError, ParseError, PtxError
from ptxasm.lint.constraints import Constraints, HostOperand
from ptxasm.lint.traced import Stretch, Traced
from ptxasm.text.tokens import Tokens
from ptxasm.types import imm

#: Stands for the number that `%=` and `${:uid}` give each copy of a statement.
UNIQUE = "_uid_"

_LLVM = (
    r"(?a)\$(?:(?<![\w.$]\$)(?P<plain>\d+)(?![\w.$])|(?P<number>\d+)|\{(?P<braced>\d+)\}|(?P<escaped>\$)|(?P<unique>\{:uid\})"
    r"|(?P<modified>\{\d*:\w*\}|[(|)])|(?P<stray>))"
)
_CUDA = (
    r"(?a)%(?:(?<![\w.$]%)(?P<plain>\d+)(?![\w.$])|(?P<number>\d+)|(?P<escaped>[%{|}])|(?P<unique>=)|(?P<modified>n\d+|\[\w+\])"
    r"|(?P<stray>(?=[A-Za-z]\d))|(?P<lone>))"
)
_WORD_PART = re.compile(r"[\w.$]", re.ASCII)
_NAME_PART = re.compile(r"[\w$]", re.ASCII)
_DIGIT = re.compile("[0-9]")


class Template:
    """The operands with `constants` are replaced by their numbers, as the host would do."""

    def __init__(self, constraints: Constraints, constants: Mapping[int, int]) -> None:
        self.report = report = constraints.report
        self._source = source = report.template
        if len(source) > limits.TEXT_LENGTH:
            raise LimitError(f"a template has at most {limits.TEXT_LENGTH} characters")
        self._constraints, self._constants = constraints, constants
        self._registers = {o.name for o in constraints.operands if o.type is not imm}
        #: The operands whose numbers were put in.
        self.replaced: set[HostOperand] = set()
        #: The operands that the text names and the constraints lack.
        self.out_of_range: set[str] = set()
        #: The offset of each `%` that nvcc lets through and clang refuses.
        self.lone: list[int] = []
        pattern = _CUDA if constraints.dialect == "cuda" else _LLVM
        self._printed = Traced([Stretch(source, 0)]).replaced(pattern, self._replace)
        try:
            self.tokens = Tokens(self._printed.text.replace("\ufeff", " "))
        except ParseError as error:
            report.abandon("syntax", source.rfind("/*"), error.cause, "close it with */")

    def offset(self, at: int) -> int:
        """Where a token starts in the source."""
        return self._printed.offset(self.tokens.offset(at))

    def not_checked(self, at: int, what: str, correction: str = "check it by hand") -> None:
        self.report.add("not-checked", self.offset(at), f"not checked: {what}", correction)

    def add_error(self, error: PtxError, at: int, *, advice: bool = False) -> None:
        """Report an error where it points, or else at the given token."""
        offset = self.tokens.offset(at) if error.offset is None else error.offset
        self.report.add_error(error, self._printed.offset(offset), advice=advice)

    def _replace(self, match: re.Match[str]) -> str:
        group = match.lastgroup
        if group == "plain" and match[0] in self._registers:  # It is a word of its own already.
            return match[0]
        is_operand = group in ("plain", "number", "braced")
        return self._operand(match) if is_operand else self._escape(match)

    def _operand(self, match: re.Match[str]) -> str:
        operands, start = self._constraints.operands, match.start()
        digits = match[match.lastindex or 0]
        if len(digits) > 9 or int(digits) >= len(operands):
            spelled = self._constraints.sigil + digits[:10]
            if spelled not in self.out_of_range:
                self.out_of_range.add(spelled)
                last = f"the last is {operands[-1].name}" if operands else "there is none"
                self.report.add(
                    "index", start, f"there is no operand {spelled} ({last})",
                    "count from 0, outputs first, or add the operand",
                )  # fmt: skip
            return spelled
        operand = operands[int(digits)]
        if operand.number in self._constants:
            self.replaced.add(operand)
            return str(self._constants[operand.number])
        follows_word = start and _WORD_PART.match(self._source, start - 1)
        if operand.type is not imm and not _NAME_PART.match(self._source, match.end()):
            # The host prints a register as %r1, so even in `add.s32$0` it is a word of its own.
            return f" {operand.name}" if follows_word else operand.name
        if follows_word or operand.letter == "C" or _WORD_PART.match(self._source, match.end()):
            self._give_up(start, f"{operand.name} is pasted into the text")
        return operand.name

    def _escape(self, match: re.Match[str]) -> str:
        """What the host prints for a `$` or `%` that starts no operand's number."""
        group, start, sigil = match.lastgroup, match.start(), match[0][0]
        # nvcc and NVRTC leave the text of a statement without operands as it is.
        verbatim = sigil == "%" and not self._constraints.operands
        if group == "modified":
            self._give_up(start, f"{match[0][:40]} changes how the host prints the text")
        if group == "unique":
            return UNIQUE
        if group == "lone" or (group == "stray" and verbatim):
            self.lone.append(start)
        elif group == "stray":
            cause = f"the host reads this {sigil} as the start of an operand"
            self.report.add("syntax", start, cause, f"write {sigil}{sigil}", cure="double")
        elif group == "escaped" and verbatim:
            cause = f"nvcc leaves {match[0]} as it is in a statement without operands"
            self.report.add("syntax", start, cause, f"write {match[0][1]}", cure="single")
        is_word = start and _WORD_PART.match(self._source, start - 1)
        if match[0] == sigil * 2 and not is_word and _DIGIT.match(self._source, match.end()):
            cause = f"{match[0]} before a number is no operand"
            self.report.add("syntax", start, cause, f"write one {sigil}")
        return match[0][-1]

    def _give_up(self, offset: int, why: str) -> NoReturn:
        correction = "write it out, or give an integer's value in `constants`"
        self.report.abandon("not-checked", offset, f"this asm is not checked: {why}", correction)
