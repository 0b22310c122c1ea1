"""`check` over a file."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator
from typing import NamedTuple, get_args

import attrs

from ptxasm.cache import Cache
from ptxasm.errors import PtxError
from ptxasm.lint import repeats
from ptxasm.lint.constraints import LETTER_TYPES
from ptxasm.lint.files.neighbours import Neighbours
from ptxasm.lint.files.reading import read_sites
from ptxasm.lint.files.sites import AsmSite, InlineAsm, Skip, operand_items
from ptxasm.lint.files.source import Source
from ptxasm.lint.findings import Finding, Kind, Position, check_kinds
from ptxasm.lint.inline_asm import examine
from ptxasm.lint.traced import Edit

_Examined = tuple[list[Finding], list[repeats.MatrixFragment]]
#: Unrolled, inlined and generated code has the same asm many times.
_KNOWN: Cache[_Examined] = Cache()
#: `ptxasm: ignore[kind]` or `ptxasm: ignore-file[kind]`.
_COMMENT = r"(?://|/\*|#|;)[ \t]*ptxasm:[ \t]*ignore(-file)?(?![\w-])(?:[ \t]*\[([^\]\n]*)\])?"
_WHOLE_FILE = 0


class Criteria(NamedTuple):
    """What a file is checked for."""

    target: str | None = None
    ptx: str | None = None
    ignore: Collection[str] = ()


class Located(NamedTuple):
    """A finding at its offset in the file, with the edits that cure it."""

    at: int
    finding: Finding
    edits: tuple[Edit, ...] = ()


class FileReport(NamedTuple):
    source: Source
    findings: list[Located]
    #: How many statements were checked.
    statements: int
    #: The offset of each statement that was not, or not in all its variants.
    skipped: list[tuple[int, Skip]]
    #: How many findings comments have silenced.
    silenced: int


def check_source(source: Source, criteria: Criteria) -> FileReport:
    sites = [site for site in read_sites(source) if isinstance(site, AsmSite)]
    if not sites:
        return FileReport(source, [], 0, [], 0)
    neighbours, silences = Neighbours(source, sites), _silenced_kinds(source)
    findings: dict[Hashable, Located] = {}
    silenced = set()
    for site in sites:
        for found in _of_site(site, neighbours, criteria):
            kind = found.finding.kind
            key = site.start, found.at, kind, found.finding.severity
            if kind in criteria.ignore:
                continue
            if silences and any(kind in silences[n] for n in _lines(source, site, found.at)):
                silenced.add(key)
            elif key in findings:  # The variants of a statement mostly have the same faults.
                findings[key] = findings[key]._replace(edits=findings[key].edits + found.edits)
            else:
                findings[key] = found
    variants = [(site.start, asm) for site in sites for _, asm in site.variants]
    checked = {start for start, asm in variants if isinstance(asm, InlineAsm)}
    skipped = {start: asm for start, asm in reversed(variants) if isinstance(asm, Skip)}
    in_order = sorted(findings.values(), key=lambda found: found.at)
    return FileReport(source, in_order, len(checked), sorted(skipped.items()), len(silenced))


def _silenced_kinds(source: Source) -> dict[int, set[str]]:
    """The kinds that comments silence in each line that has any, and in the `_WHOLE_FILE`."""
    found: dict[int, set[str]] = defaultdict(set)
    for match in re.finditer(_COMMENT, source.text) if "ptxasm:" in source.text else ():
        kinds = get_args(Kind) if match[2] is None else match[2].replace(",", " ").split()
        try:
            check_kinds(kinds)
        except PtxError as error:
            raise source.broken(match.start(), error.message) from None
        line = source.line_of(match.start())
        # On a line of its own, it is about the next.
        line += bool(re.match(r"\s*(//|/\*|;|#(?!\s*define\b))", source.line(line)))
        found[_WHOLE_FILE if match[1] else line].update(kinds)
    return found


def _lines(source: Source, site: AsmSite, at: int) -> list[int]:
    """Those in which a comment can silence a finding."""
    own = range(source.line_of(site.start), source.line_of(site.end) + 1)
    return [_WHOLE_FILE, *own, source.line_of(at), source.line_of(site.use or at)]


def _of_site(site: AsmSite, neighbours: Neighbours, criteria: Criteria) -> Iterator[Located]:
    variants = [(made, asm) for made, asm in site.variants if isinstance(asm, InlineAsm)]
    if variants and (scoped := neighbours.within_braces(site)):
        yield Located(site.start, scoped)
        return
    found = [[*_of_variant(site, asm, neighbours, criteria)] for _, asm in variants]
    for (made, asm), findings in zip(variants, found, strict=True):
        for finding in findings:
            if len(made) > 1:
                # Two conditions may rule each other out, so a fault that takes both may be in no
                # program. It counts if every variant with one of these answers has it.
                pairs = zip(variants, found, strict=True)
                sound = (v for v, own in pairs if all(f.kind != finding.kind for f in own))
                if made.items() <= {answer for other, _ in sound for answer in other.items()}:
                    continue
            if site.use is not None:
                where = f" (as line {neighbours.source.line_of(site.use)} uses the macro)"
                finding = attrs.evolve(finding, cause=finding.cause + where)
            yield Located(asm.offset(finding.place), finding, asm.edits_for(finding))


def _of_variant(
    site: AsmSite, asm: InlineAsm, neighbours: Neighbours, criteria: Criteria
) -> Iterator[Finding]:
    findings, fragments = _examined(asm, criteria)
    for finding in findings:
        kind, operands = finding.kind, set(finding.operands)
        if kind in ("undeclared", "unscoped"):
            yield neighbours.judged(finding, asm, site)
        elif kind in asm.corrections:
            if correction := asm.corrections[kind]:
                yield attrs.evolve(finding, correction=correction)
        elif kind == "guarded-output" and operands <= asm.valueless:
            yield attrs.evolve(finding, severity="advice")
        elif not (kind in ("width", "instruction") and operands & asm.guessed):
            yield finding
    yield from asm.faults
    yield from _truncations(asm) if asm.value_bits else ()
    if len(set(asm.values)) < len(asm.values):
        outputs = sum(map(asm.constraints.text.count, "=+"))
        yield from repeats.check_values(fragments, outputs, asm.values)


def _examined(asm: InlineAsm, criteria: Criteria) -> _Examined:
    given = asm.template.text, asm.constraints.text, asm.dialect, asm.setting
    key = *given, criteria.target, criteria.ptx, *asm.constants.items()
    if known := _KNOWN.get(key):
        return known
    report, imported = examine(*given, asm.constants, criteria.target, criteria.ptx)
    fragments = repeats.fragments(imported) if imported else []
    size = 2 * (len(given[0]) + len(given[1])) + 500 * (1 + len(report.findings))
    return _KNOWN.remember(key, (report.findings, fragments), size)


def _truncations(asm: InlineAsm) -> Iterator[Finding]:
    """LLVM cuts a value down to its constraint's width without a word."""
    letters = (item[1].lstrip("=&") for item in operand_items(asm.constraints.text))
    for number, (letter, bits) in enumerate(zip(letters, asm.value_bits, strict=False)):
        if (type := LETTER_TYPES.get(letter)) and bits > type.bits:
            cause = f'${number} is a value of {bits} bits, but "{letter}" holds only {type.bits}'
            correction = "convert the value first, or use the letter for its width"
            yield Finding("width", Position(operand=number), cause, correction)
