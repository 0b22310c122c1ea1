"""`lift` and `check`: inline asm that was written by hand, or by another tool."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from ptxasm.builder.snippet import Asm
from ptxasm.dialects import DialectName, dialect_named
from ptxasm.errors import LimitError, ParseError, PtxError, shown
from ptxasm.lint import flags, promises, repeats
from ptxasm.lint.constraints import Constraints
from ptxasm.lint.findings import Abandoned, AsmReport, Finding
from ptxasm.lint.imported import Imported
from ptxasm.lint.naming import Naming
from ptxasm.lint.setting import Setting
from ptxasm.targets import require
from ptxasm.types import Type


def lift(
    template: str,
    constraints: str,
    *,
    dialect: DialectName = "llvm",
    side_effects: bool | None = None,
    names: Sequence[str] | str | None = None,
    types: Mapping[str, Type | str] | None = None,
    constants: Mapping[str, int] | None = None,
    unchecked: bool = False,
    target: str | None = None,
    ptx: str | None = None,
) -> Asm:
    """Existing asm as a checked snippet, with the constraints and flags that it should have had.

    `names` has one name for each operand, and `types` and `constants` go by those. The snippet has
    the side effects that its instructions need, and with `side_effects=True` has them in any case.
    `unchecked` lets instructions through that the catalogue lacks.
    """
    report = _start(template, dialect, target, ptx)
    with _reporting(report):
        parsed = _constraints(template, constraints, dialect, report)
        naming = Naming(parsed.operands, names, types, constants)
        imported = Imported(
            parsed, naming, report, Setting(), unchecked=unchecked, infer_types=True
        )
        imported.check_together(target, ptx)
    if report.refusal:
        raise report.refusal
    return imported.build(side_effects)


def check(
    template: str,
    constraints: str,
    *,
    dialect: DialectName = "llvm",
    side_effects: bool = True,
    constants: Mapping[str, int] | None = None,
    target: str | None = None,
    ptx: str | None = None,
) -> list[Finding]:
    """What is wrong with existing asm, in the order of the text. Sound asm gives an empty list.

    `constants` gives `n` operands their values, as in `{"op2": 16}`. Bad asm never raises; only a
    bad dialect, target, version or constant does.
    """
    is_cuda = dialect == "cuda"
    setting = Setting(side_effects, clobber_keeps=is_cuda, basic=is_cuda and not constraints)
    return examine(template, constraints, dialect, setting, constants, target, ptx).findings


class Examined(NamedTuple):
    findings: list[Finding]
    #: None if the asm could not be read to its end.
    imported: Imported | None
    #: What `lift` would raise.
    refusal: PtxError | None


def examine(
    template: str,
    constraints: str,
    dialect: DialectName,
    setting: Setting,
    constants: Mapping[str, int] | None = None,
    target: str | None = None,
    ptx: str | None = None,
    *,
    infer_types: bool = False,
) -> Examined:
    """As `check`, with all that a source file tells about the asm."""
    report, imported = _start(template, dialect, target, ptx), None
    with _reporting(report):
        parsed = _constraints(template, constraints, dialect, report)
        naming = Naming(parsed.operands, None, None, constants)
        imported = Imported(parsed, naming, report, setting, infer_types=infer_types)
        imported.check_together(target, ptx)
        promises.check_directions(imported)
        promises.check_early_clobbers(imported)
        promises.check_escapes(imported)
        flags.check_flags(imported)
        repeats.check_numbers(imported)
    findings = sorted(report.findings, key=lambda f: (f.place.offset is None, f.place.offset or 0))
    return Examined(findings, imported, report.refusal)


def _start(
    template: object, dialect: DialectName, target: str | None, ptx: str | None
) -> AsmReport:
    if dialect == "ptx":
        raise PtxError("plain PTX has no constraints; read it with ptxasm.asm")
    dialect_named(dialect)
    if target is not None or ptx is not None:
        require((), target, ptx)
    return AsmReport(template if isinstance(template, str) else "")


def _constraints(
    template: object, text: object, dialect: DialectName, report: AsmReport
) -> Constraints:
    if isinstance(template, str) and isinstance(text, str):
        return Constraints(text, dialect, report)
    wrong = text if isinstance(template, str) else template
    raise ParseError(
        f"a template and its constraints are strings, not {shown(wrong)}", "give a str"
    )


@contextmanager
def _reporting(report: AsmReport) -> Iterator[None]:
    """Turn what ends the reading of the asm into a last finding."""
    with suppress(Abandoned):
        try:
            yield
        except (LimitError, ParseError) as error:
            report.refuse_error(error, 0)
