"""`check` over a file."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import attrs

from ptxasm.cache import Cache
from ptxasm.lint import repeats
from ptxasm.lint.constraints import LETTER_TYPES
from ptxasm.lint.files.cures import edits_for
from ptxasm.lint.files.neighbours import SharedNames, openers
from ptxasm.lint.files.reading import read_sites
from ptxasm.lint.files.silencing import Silences
from ptxasm.lint.files.sites import AsmSite, InlineAsm, Skip
from ptxasm.lint.files.source import Edit, Source
from ptxasm.lint.findings import Finding, Position
from ptxasm.lint.inline_asm import examine

_Examined = tuple[list[Finding], list[repeats.MatrixFragment]]
#: Unrolled, inlined and generated code has the same asm many times.
_KNOWN: Cache[_Examined] = Cache()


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
    checker, silences = _Checker(source, sites, criteria), Silences(source)
    findings: dict[Hashable, Located] = {}
    skipped: dict[int, Skip] = {}
    checked, silenced = set(), set()
    for site, opener in zip(sites, openers(sites), strict=True):
        for _, asm in site.variants:
            if isinstance(asm, Skip):
                skipped.setdefault(site.start, asm)
            else:
                checked.add(site.start)
        for found in checker.findings(site, opener):
            finding = found.finding
            key = site.start, found.at, finding.kind, finding.severity
            if finding.kind in criteria.ignore:
                continue
            if silences.has(finding.kind, site.start, site.end, site.use, found.at):
                silenced.add(key)
            elif key in findings:  # The variants of a statement mostly have the same faults.
                findings[key] = findings[key]._replace(edits=findings[key].edits + found.edits)
            else:
                findings[key] = found
    in_order = sorted(findings.values(), key=lambda found: found.at)
    return FileReport(source, in_order, len(checked), [*skipped.items()], len(silenced))


class _Checker:
    def __init__(self, source: Source, sites: Sequence[AsmSite], criteria: Criteria) -> None:
        self._source, self._sites, self._criteria = source, sites, criteria

    def findings(self, site: AsmSite, opener: AsmSite | None) -> Iterator[Located]:
        variants = [(choices, asm) for choices, asm in site.variants if isinstance(asm, InlineAsm)]
        if opener and variants:
            line = self._source.line_of(opener.start)
            cause = f"not checked: this asm is within the {{ that line {line} opens"
            correction = "put the whole { } in one asm"
            yield Located(
                site.start, Finding("not-checked", Position(1, 1, 0), cause, correction, "advice")
            )
            return
        found = [[*self._of_variant(site, asm)] for _, asm in variants]
        choices = [choices for choices, _ in variants]
        for (made, asm), findings in zip(variants, found, strict=True):
            for finding in findings:
                if len(made) > 1 and not _follows_from_one_choice(finding, made, choices, found):
                    continue
                if site.use is not None:
                    where = f" (as line {self._source.line_of(site.use)} uses the macro)"
                    finding = attrs.evolve(finding, cause=finding.cause + where)
                yield Located(asm.offset(finding.place), finding, edits_for(finding, asm))

    @cached_property
    def _shared_names(self) -> SharedNames:
        pairs = list(zip(self._sites, openers(self._sites), strict=True))
        scoped = {part.start for pair in pairs if pair[1] for part in pair if part}
        return SharedNames(self._source.text, [s for s in self._sites if s.start not in scoped])

    def _of_variant(self, site: AsmSite, asm: InlineAsm) -> Iterator[Finding]:
        findings, fragments = _examined(asm, self._criteria)
        for finding in findings:
            kind, operands = finding.kind, set(finding.operands)
            if kind in ("undeclared", "unscoped"):
                yield self._shared_names.judged(finding, asm, site)
            elif kind in asm.corrections:
                if correction := asm.corrections[kind]:
                    yield attrs.evolve(finding, correction=correction)
            elif kind == "guarded-output" and operands <= asm.valueless:
                yield attrs.evolve(finding, severity="advice")
            elif not (kind in ("width", "instruction") and operands & asm.guessed):
                yield finding
        yield from asm.faults
        if asm.value_bits:
            yield from _truncations(asm)
        if len(set(asm.values)) < len(asm.values):
            outputs = sum(map(asm.constraints.text.count, "=+"))
            yield from repeats.check_values(fragments, outputs, asm.values)


def _examined(asm: InlineAsm, criteria: Criteria) -> _Examined:
    given = asm.template.text, asm.constraints.text, asm.dialect, asm.setting
    has_repeats = len(set(asm.values)) < len(asm.values)
    key = *given, has_repeats, criteria.target, criteria.ptx, *asm.constants.items()
    try:
        return _KNOWN[key]
    except KeyError:
        pass
    findings, imported, _ = examine(*given, asm.constants, criteria.target, criteria.ptx)
    fragments = repeats.fragments(imported) if imported and has_repeats else []
    size = 2 * (len(given[0]) + len(given[1])) + 500 * (1 + len(findings))
    return _KNOWN.remember(key, (findings, fragments), size)


def _follows_from_one_choice(
    finding: Finding,
    made: Mapping[Hashable, int],
    choices: Sequence[Mapping[Hashable, int]],
    found: Sequence[Sequence[Finding]],
) -> bool:
    """Two conditions may rule each other out, so a fault that takes both may be in no program."""
    sound = [
        other
        for other, findings in zip(choices, found, strict=True)
        if all(f.kind != finding.kind for f in findings)
    ]
    return any(all(other.get(q) != answer for other in sound) for q, answer in made.items())


def _truncations(asm: InlineAsm) -> list[Finding]:
    """LLVM cuts a value down to its constraint's width without a word."""
    items = map(str.strip, asm.constraints.text.split(","))
    letters = [item.lstrip("=&") for item in items if item[:1] != "~"]
    return [
        Finding(
            "width",
            Position(operand=number),
            f'${number} is a value of {bits} bits, but "{letter}" holds only {type.bits}',
            "convert the value first, or use the letter for its width",
        )
        for number, (letter, bits) in enumerate(zip(letters, asm.value_bits, strict=False))
        if (type := LETTER_TYPES.get(letter)) and bits > type.bits
    ]
