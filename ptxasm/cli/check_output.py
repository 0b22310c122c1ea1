"""What a run of `check` has found, for people, for programs and for GitHub."""

from __future__ import annotations

import json
import sys
import unicodedata
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from ptxasm import __version__
from ptxasm.cli import printable
from ptxasm.lint.files.checking import FileReport
from ptxasm.lint.files.sites import Skip
from ptxasm.lint.findings import Finding, Severity

FORMATS = ("full", "concise", "json", "github", "sarif")
_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
_BEFORE_CARET, _AFTER_CARET = 120, 100


class Listed(NamedTuple):
    path: Path
    line: int
    column: int
    source_line: str
    finding: Finding
    is_fixable: bool
    is_listed: bool


class Outcome:
    def __init__(self, excluded: list[Path], unreadable: list[str]) -> None:
        """`unreadable` has a message for each file that could not be read or saved."""
        self.excluded, self.unreadable = excluded, unreadable
        self.entries: list[Listed] = []
        self.skipped: list[tuple[Path, int, Skip]] = []
        self.files = self.statements = self.silenced = self.fixed = 0

    def add(self, report: FileReport, *, lists_advice: bool) -> None:
        source = report.source
        self.files += 1
        self.statements += report.statements
        self.silenced += report.silenced
        self.skipped += [(source.path, source.line_of(at), why) for at, why in report.skipped]
        for at, finding, edits in report.findings:
            line, is_listed = source.line_of(at), lists_advice or finding.severity == "error"
            place = source.path, line, source.column_of(at), source.line(line)
            self.entries.append(Listed(*place, finding, bool(edits), is_listed))

    def count(self, severity: Severity) -> int:
        return sum(entry.finding.severity == severity for entry in self.entries)


def print_outcome(outcome: Outcome, format: str, lists_skipped: bool, *, is_diff: bool) -> None:
    for message in outcome.unreadable:
        print(f"ptxasm: {message}", file=sys.stderr)
    if format in ("json", "sarif"):
        print(json.dumps(_json(outcome) if format == "json" else _sarif(outcome), indent=2))
        return
    lines: list[str] = []
    for entry in outcome.entries:
        if entry.is_listed and not is_diff:
            lines += [_annotation(entry)] if format == "github" else _described(entry, format)
    if lists_skipped:
        lines += [f"{path}:{line}: skipped: {why.value}" for path, line, why in outcome.skipped]
        lines += [f"{path}: excluded" for path in outcome.excluded]
    if outcome.files or outcome.excluded:
        lines += _summary(outcome)
    stream = sys.stderr if is_diff else sys.stdout
    encoding = stream.encoding or "utf-8"
    for line in lines:
        print(printable(line).encode(encoding, "replace").decode(encoding), file=stream)


def _described(entry: Listed, format: str) -> Iterator[str]:
    finding, number = entry.finding, str(entry.line)
    yield f"{entry.path}:{number}: {finding.severity}: {finding.message} [{finding.kind}]"
    if format == "full":
        at = entry.column - 1
        before = entry.source_line[max(0, at - _BEFORE_CARET) : at].expandtabs(4)
        after = entry.source_line[at : at + _AFTER_CARET].expandtabs(4)
        width = sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in before)
        yield f"  {number} | {before}{after}"
        yield f"  {' ' * len(number)} | {' ' * width}^"


def _summary(outcome: Outcome) -> Iterator[str]:
    hidden = [entry for entry in outcome.entries if not entry.is_listed]
    hint = "; --advice lists the advice" if hidden else ""
    yield (
        f"{outcome.count('error')} error(s) and {outcome.count('advice')} piece(s) of advice in "
        f"{outcome.statements} asm statement(s) of {outcome.files} file(s){hint}"
    )
    if outcome.fixed:
        yield f"{outcome.fixed} fixed"
    elif fixable := sum(entry.is_fixable for entry in outcome.entries):
        yield f"{fixable} can be fixed with --fix"
    if outcome.silenced:
        yield f"{outcome.silenced} silenced by comments"
    if unchecked := sum(entry.finding.kind == "not-checked" for entry in hidden):
        yield f"{unchecked} of the advice is about a part of a statement that is not checked"
    if reasons := Counter(why for _, _, why in outcome.skipped):
        counts = ", ".join(f"{count} {why.value}" for why, count in reasons.most_common())
        yield f"{len(outcome.skipped)} skipped: {counts}; --show-skipped lists them"
    if outcome.excluded:
        yield f"{len(outcome.excluded)} path(s) excluded by settings or .gitignore"


def _annotation(entry: Listed) -> str:
    """A workflow command of GitHub Actions."""

    def escaped(text: str, more: str = "") -> str:
        return "".join(f"%{ord(c):02X}" if c in f"%\r\n{more}" else c for c in text)

    finding = entry.finding
    level = "error" if finding.severity == "error" else "warning"
    place = f"file={escaped(entry.path.as_posix(), ':,')},line={entry.line},col={entry.column}"
    return f"::{level} {place},title=ptxasm ({finding.kind})::{escaped(finding.message)}"


def _json(outcome: Outcome) -> dict[str, Any]:
    findings = [
        {
            "file": str(path), "line": line, "column": column, "kind": finding.kind,
            "severity": finding.severity, "cause": finding.cause, "correction": finding.correction,
            "fixable": is_fixable,
        }
        for path, line, column, _, finding, is_fixable, _ in outcome.entries
    ]  # fmt: skip
    skipped = [
        {"file": str(p), "line": line, "reason": why.value} for p, line, why in outcome.skipped
    ]
    return {
        "findings": findings, "files": outcome.files, "statements": outcome.statements,
        "skipped": skipped, "errors": outcome.unreadable, "silenced": outcome.silenced,
        "fixed": outcome.fixed, "excluded": [*map(str, outcome.excluded)],
    }  # fmt: skip


def _sarif(outcome: Outcome) -> dict[str, Any]:
    entries = [entry for entry in outcome.entries if entry.is_listed]
    rules = [{"id": kind} for kind in sorted({entry.finding.kind for entry in entries})]
    notifications = [{"level": "error", "message": {"text": text}} for text in outcome.unreadable]
    run = {
        "tool": {"driver": {"name": "ptxasm", "version": __version__, "rules": rules}},
        "invocations": [
            {"executionSuccessful": not notifications, "toolExecutionNotifications": notifications}
        ],
        "columnKind": "unicodeCodePoints",
        "results": [*map(_sarif_result, entries)],
    }
    return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}


def _sarif_result(entry: Listed) -> dict[str, Any]:
    path, finding = entry.path, entry.finding
    uri = path.as_uri() if path.is_absolute() else quote(path.as_posix(), errors="surrogateescape")
    region = {"startLine": entry.line, "startColumn": entry.column}
    return {
        "ruleId": finding.kind,
        "level": "error" if finding.severity == "error" else "note",
        "message": {"text": finding.message},
        "locations": [{"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}],
    }
