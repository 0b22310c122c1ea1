"""Comments that silence findings: `ptxasm: ignore[kind]` and `ptxasm: ignore-file[kind]`."""

from __future__ import annotations

import re
from collections import defaultdict
from typing import get_args

from ptxasm.errors import PtxError
from ptxasm.lint.files.source import Source
from ptxasm.lint.findings import Kind, check_kinds

_COMMENT = re.compile(
    r"(?://|/\*|#|;)[ \t]*ptxasm:[ \t]*ignore(-file)?(?![\w-])(?:[ \t]*\[([^\]\n]*)\])?"
)
_COMMENT_LINE = re.compile(r"\s*(//|/\*|;|#(?!\s*define\b))")
_WHOLE_FILE = 0


class Silences:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._kinds: dict[int, set[str]] = defaultdict(set)
        for match in _COMMENT.finditer(source.text) if "ptxasm:" in source.text else ():
            kinds = get_args(Kind) if match[2] is None else match[2].replace(",", " ").split()
            try:
                check_kinds(kinds)
            except PtxError as error:
                raise source.broken(match.start(), error.message) from None
            line = source.line_of(match.start())
            # On a line of its own, it is about the next.
            line += bool(_COMMENT_LINE.match(source.line(line)))
            self._kinds[_WHOLE_FILE if match[1] else line].update(kinds)

    def has(self, kind: Kind, start: int, end: int, *others: int | None) -> bool:
        """Whether a comment between two offsets, or at one of the `others`, names this kind."""
        if not self._kinds:
            return False
        line_of = self._source.line_of
        lines = [*range(line_of(start), line_of(end) + 1), *map(line_of, filter(None, others))]
        return any(kind in self._kinds.get(line, ()) for line in (_WHOLE_FILE, *lines))
