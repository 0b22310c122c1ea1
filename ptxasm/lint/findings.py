"""What `check` reports."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal, NamedTuple, NoReturn, get_args

import attrs

from ptxasm import errors, limits
from ptxasm.errors import PtxError, line_and_column, listed, shown

Kind = Literal[
    "guarded-output", "read-output", "written-input", "unused-operand", "index", "tie", "width",
    "early-clobber", "side-effects", "memory-clobber", "unscoped", "capture", "undeclared",
    "unset", "constraint", "syntax", "instruction", "target", "not-checked", "limit",
    "escape", "convergent", "repeated-operand",
]  # fmt: skip
#: An error cannot assemble, or can give a wrong result with today's compilers.
Severity = Literal["error", "advice"]
#: A change that can be made without knowing what the author meant.
Cure = Literal["read-write", "early", "side-effects", "clobber", "convergent", "double", "single"]

#: The kind of an error from the core, and the correction for one whose message has none.
_KIND_OF: dict[type[PtxError], tuple[Kind, str]] = {
    errors.ParseError: ("syntax", "write the statement as the PTX manual spells it"),
    errors.TargetError: ("target", "use another instruction, or build for what it needs"),
    errors.LimitError: ("limit", "split the asm"),
}
_ILLEGAL: tuple[Kind, str] = ("instruction", "`ptxasm explain` shows what the instruction takes")

#: What `lift` raises for a kind. The others concern operands.
_ERROR_OF: dict[Kind, type[PtxError]] = {
    **{kind: error for error, (kind, _) in _KIND_OF.items()},
    "not-checked": errors.UnknownInstructionError,
    "unset": errors.FlowError,
}


def check_kinds(kinds: Iterable[str]) -> None:
    for kind in kinds:
        if kind not in get_args(Kind):
            raise PtxError(f"{shown(kind)} is no kind of finding", f"use {listed(get_args(Kind))}")


class Position(NamedTuple):
    """A point in the template, or else an operand of the constraints."""

    line: int | None = None
    column: int | None = None
    offset: int | None = None
    operand: int | None = None

    def __str__(self) -> str:
        if self.line is None:
            return f"operand {self.operand}"
        return f"line {self.line}, column {self.column}"


@attrs.frozen
class Finding:
    """One thing that is wrong with a piece of inline asm, or that could not be checked."""

    kind: Kind
    place: Position
    cause: str
    correction: str
    severity: Severity = "error"
    #: The numbers of the operands that it concerns.
    operands: tuple[int, ...] = ()
    cure: Cure | None = None

    @property
    def message(self) -> str:
        return f"{self.cause}; {self.correction}"

    def __str__(self) -> str:
        return f"{self.place}: {self.message} [{self.kind}]"


class Abandoned(Exception):
    """Nothing more can be learnt about this asm. The report says why."""


class AsmReport:
    """Collects the findings about one template. An `at` is a position, or an offset in it."""

    def __init__(self, template: str) -> None:
        self.template = template
        self.findings: list[Finding] = []
        #: What `lift` raises: the first finding that leaves open what the author meant.
        self.refusal: PtxError | None = None

    def add(
        self,
        kind: Kind,
        at: int | Position,
        cause: str,
        correction: str,
        *,
        advice: bool = False,
        operands: Iterable[int] = (),
        cure: Cure | None = None,
        lifts: bool = False,
    ) -> None:
        """`lift` refuses the asm, unless the finding has a `cure` or `lifts` all the same."""
        if len(self.findings) == limits.FINDINGS and kind != "limit":
            cause = f"there are over {limits.FINDINGS} findings"
            self.abandon("limit", at, cause, "correct these, and try again")
        place = Position(*line_and_column(self.template, at), at) if isinstance(at, int) else at
        severity: Severity = "advice" if advice or kind == "not-checked" else "error"
        self.findings.append(Finding(kind, place, cause, correction, severity, (*operands,), cure))
        if not (cure or lifts):
            self._keep_refusal(_ERROR_OF.get(kind, errors.OperandError))

    def abandon(self, kind: Kind, at: int | Position, cause: str, correction: str) -> NoReturn:
        """Add a finding after which nothing more can be learnt."""
        self.add(kind, at, cause, correction)
        raise Abandoned

    def add_error(self, error: PtxError, offset: int, *, advice: bool = False) -> None:
        """Add an error that the core raised."""
        kind, fallback = _KIND_OF.get(type(error), _ILLEGAL)
        self.add(kind, offset, error.cause, error.correction or fallback, advice=advice, lifts=True)
        self._keep_refusal(type(error))

    def _keep_refusal(self, error_class: type[PtxError]) -> None:
        if self.refusal is None:
            finding = self.findings[-1]
            self.refusal = error_class(finding.cause, finding.correction)
            self.refusal.text, self.refusal.offset = self.template, finding.place.offset
