"""A source file as text, and that text with edits as bytes again."""

from __future__ import annotations

import os
import re
from bisect import bisect_right
from collections.abc import Iterable
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

from ptxasm import limits
from ptxasm.errors import LimitError, ParseError, PtxError
from ptxasm.lint.traced import Edit

_MARK = "\ufeff"
_ANY_ASM = re.compile(rb"[Aa]sm|inline_ptx|nvvm")


class Unparsable(Exception):
    """A reader cannot go on at this offset of the text."""

    def __init__(self, at: int, cause: str) -> None:
        self.at, self.cause = at, cause


class Source:
    """`text` has no byte order mark and only `\\n` for line ends. `data` is the file as it is."""

    def __init__(self, path: Path, data: bytes) -> None:
        self.path, self.data = path, data
        # Bytes that are not UTF-8 stand only in comments and messages, and come back as they were.
        self._saved = data.decode("utf-8", "surrogateescape")
        self.text = self._saved.removeprefix(_MARK)
        if "\r" in self.text:
            self.text = self.text.replace("\r\n", "\n").replace("\r", "\n")
        # Data that only has a source's suffix is no reason to fail a run.
        if (at := self.text.find("\0")) >= 0 and _ANY_ASM.search(data.replace(b"\0", b"")):
            raise self.broken(at, "this is binary or UTF-16; save it as UTF-8 text")

    @classmethod
    def read(cls, path: Path) -> Source:
        try:
            with path.open("rb") as file:
                # A pipe tells no size. Asking each file for the limit would reserve that much.
                size = os.fstat(file.fileno()).st_size or limits.FILE_LENGTH
                data = file.read(min(size, limits.FILE_LENGTH) + 1)
        except OSError as error:
            raise PtxError(f"{path}: {error.strerror}") from None
        if len(data) > limits.FILE_LENGTH:
            raise LimitError(f"{path}: a file has at most {limits.FILE_LENGTH} bytes")
        return cls(path, data)

    @cached_property
    def line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer("\n", self.text))]

    def line_of(self, at: int) -> int:
        return bisect_right(self.line_starts, at)

    def column_of(self, at: int) -> int:
        return at - self.line_starts[self.line_of(at) - 1] + 1

    def line(self, number: int) -> str:
        start, *following = self.line_starts[number - 1 : number + 1]
        return self.text[start : following[0] - 1 if following else None]

    def broken(self, at: int, cause: str) -> ParseError:
        return ParseError(f"{self.path}:{self.line_of(at)}: {cause}")

    def edited(self, edits: Iterable[Edit]) -> Source:
        """With the edits that do not overlap an earlier one, and every other byte as it is."""
        saved = self._saved
        starts = [saved.startswith(_MARK), *(m.end() for m in re.finditer("\r\n?|\n", saved))]
        parts: list[str] = []
        done = 0
        for edit in sorted(set(edits)):
            start, end = (starts[self.line_of(at) - 1] + self.column_of(at) - 1 for at in edit[:2])
            if start >= done:
                parts += saved[done:start], edit.text
                done = end
        return Source(self.path, "".join([*parts, saved[done:]]).encode("utf-8", "surrogateescape"))


def from_extra(name: str) -> Any:
    """A module of the `import` extra."""
    try:
        return import_module(name)
    except ImportError:
        raise PtxError(f"reading files takes {name}; run pip install 'ptxasm[import]'") from None
