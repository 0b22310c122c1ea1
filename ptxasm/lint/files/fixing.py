"""Applying cures to a file, and saving it."""

from __future__ import annotations

import difflib
import os
import re
import shutil
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

from ptxasm.errors import PtxError
from ptxasm.lint.files.checking import Criteria, FileReport, Located, check_source
from ptxasm.lint.files.source import Source

#: One cure can call for another, or touch the same character.
_ROUNDS = 20


def fixed(report: FileReport, criteria: Criteria) -> FileReport:
    """The report on the file as it would be with all cures. Nothing is saved."""
    for _ in range(_ROUNDS):
        cured = [found for found in report.findings if found.edits]
        if not (after := _with_cures(report, cured, criteria) if cured else None):
            break
        report = after
    return report


def _with_cures(report: FileReport, cured: list[Located], criteria: Criteria) -> FileReport | None:
    """An edit can harm other asm that shares its macro or string. Then fewer are tried."""
    with suppress(PtxError):
        source = report.source.edited(edit for found in cured for edit in found.edits)
        if _is_better(after := check_source(source, criteria), report):
            return after
    half = len(cured) // 2
    halves = (cured[:half], cured[half:]) if half else ()
    return next(filter(None, (_with_cures(report, part, criteria) for part in halves)), None)


def _is_better(after: FileReport, before: FileReport) -> bool:
    old, new = (Counter(found.finding.kind for found in r.findings) for r in (before, after))
    reads_alike = (after.statements, len(after.skipped)) == (before.statements, len(before.skipped))
    # An output that has become read-write may need `&` next.
    return reads_alike and bool(old - new) and set(new - old) <= {"early-clobber"}


def save(before: Source, after: Source) -> None:
    """Replace the file in one step, so that it is whole however the run ends."""
    path = before.path.resolve()  # A symbolic link stays one.
    try:
        if path.read_bytes() != before.data:
            raise PtxError(f"{before.path}: it has changed since it was read, and is not fixed")
        if not os.access(path, os.W_OK):
            raise PtxError(f"{before.path}: it is read-only, and is not fixed")
        handle, name = tempfile.mkstemp(".tmp", ".ptxasm-", path.parent)
        try:
            with os.fdopen(handle, "wb") as file:
                file.write(after.data)
                file.flush()
                os.fsync(handle)
            with suppress(AttributeError, PermissionError):  # Not everyone can give a file away.
                os.chown(name, path.stat().st_uid, path.stat().st_gid)
            shutil.copymode(path, name)
            os.replace(name, path)
        finally:
            Path(name).unlink(missing_ok=True)
    except OSError as error:
        raise PtxError(f"{before.path}: {error.strerror}, so it is not fixed") from None


def difference(before: Source, after: Source) -> bytes:
    """As `diff -u` has it, for `patch`."""
    old, new = (re.findall(rb".*\n|.+", source.data) for source in (before, after))
    name = os.fsencode(before.path)
    lines = difflib.diff_bytes(difflib.unified_diff, old, new, name, name)
    unended = b"\n\\ No newline at end of file\n"
    return b"".join(line if line.endswith(b"\n") else line + unended for line in lines)
