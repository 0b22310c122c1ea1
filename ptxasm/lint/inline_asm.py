"""`lift` and `check`: inline asm that was written by hand, or by another tool."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from ptxasm.builder.snippet import Asm
from ptxasm.dialects import DialectName, dialect_named
from ptxasm.errors import LimitError, ParseError, PtxError, shown
from ptxasm.lint import promises, repeats
from ptxasm.lint.constraints import Constraints, Setting
from ptxasm.lint.findings import Abandoned, AsmReport, Finding
from ptxasm.lint.imported import Imported
from ptxasm.lint.naming import Naming
from ptxasm.targets import require
from ptxasm.types import Type

#: These find only faults that `lift` cures.
_CHECKS = (
    promises.check_directions, promises.check_early_clobbers, promises.check_escapes,
    promises.check_flags, repeats.check_numbers,
)  # fmt: skip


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
    report, imported = examine(
        template, constraints, dialect, Setting(), constants, target, ptx,
        names=names, types=types, unchecked=unchecked, infer_types=True, checks=(),
    )  # fmt: skip
    if report.refusal:
        raise report.refusal
    assert imported is not None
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
    return examine(template, constraints, dialect, setting, constants, target, ptx)[0].findings


def examine(
    template: str,
    constraints: str,
    dialect: DialectName,
    setting: Setting,
    constants: Mapping[str, int] | None = None,
    target: str | None = None,
    ptx: str | None = None,
    *,
    names: Sequence[str] | str | None = None,
    types: Mapping[str, Type | str] | None = None,
    unchecked: bool = False,
    infer_types: bool = False,
    checks: Sequence[Callable[[Imported], None]] = _CHECKS,
) -> tuple[AsmReport, Imported | None]:
    """What `lift` and `check` have in common. None is for asm that cannot be read to its end."""
    if dialect == "ptx":
        raise PtxError("plain PTX has no constraints; read it with ptxasm.asm")
    dialect_named(dialect)
    if target is not None or ptx is not None:
        require((), target, ptx)
    report, imported = AsmReport(template if isinstance(template, str) else ""), None
    with suppress(Abandoned):
        try:
            for given in (template, constraints):
                if not isinstance(given, str):
                    cause = f"a template and its constraints are strings, not {shown(given)}"
                    raise ParseError(cause, "give a str")
            parsed = Constraints(constraints, dialect, report)
            naming = Naming(parsed.operands, names, types, constants)
            imported = Imported(parsed, naming, setting, unchecked, infer_types)
            imported.check_together(target, ptx)
            for check_one in checks:
                check_one(imported)
        except (LimitError, ParseError) as error:
            report.add_error(error, 0)
    report.findings.sort(key=lambda f: (f.place.offset is None, f.place.offset or 0))
    return report, imported
