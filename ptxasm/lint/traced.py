"""A string that knows where in the file each of its characters is spelled."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import accumulate
from os.path import commonprefix
from sys import maxsize
from typing import NamedTuple

#: Stands for a part of a string that only running the program would tell.
HOLE = "\ufffc"

_HEX = "[0-9a-fA-F]"
_CODE = rf"[0-3]?[0-7]{{1,2}}|x{_HEX}{{1,2}}|u{_HEX}{{4}}|U{_HEX}{{8}}|N\{{[\w -]*\}}"
_ESCAPE = rf"""\\(?:[abfnrtv\\'"?\n]|{_CODE})"""
_Replace = Callable[[re.Match[str]], str]
_QUOTED = {'"': '\\"', "{": "{{", "}": "}}"}


class Edit(NamedTuple):
    """`text` in place of the characters from `start` to `end` of a `Source`'s text."""

    start: int
    end: int
    text: str


class Stretch(NamedTuple):
    text: str
    #: Its offset in the file.
    at: int
    #: Whether the file has this very text there, which can thus be edited.
    literal: bool = True
    #: The characters that need an escape in the Python string around it.
    special: str = ""


class Traced:
    def __init__(self, stretches: Iterable[Stretch]) -> None:
        self.stretches = list(stretches)
        self.text = "".join([stretch.text for stretch in self.stretches])

    @classmethod
    def computed(cls, text: str, at: int) -> Traced:
        return cls([Stretch(text, at, False)])

    @classmethod
    def joined(cls, parts: Iterable[Traced]) -> Traced:
        return cls([stretch for part in parts for stretch in part.stretches])

    def offset(self, index: int) -> int:
        """Where the file has the character at `index`, or what stands for it."""
        stretch, within = self._find(index)
        return stretch.at + within * stretch.literal

    def edit(self, index: int, removed: int, text: str) -> Edit | None:
        """How to put `text` in place of some characters from `index` on, if that can be done."""
        stretch, within = self._find(index)
        if not stretch.literal or within + removed > len(stretch.text):
            return None
        quoted = "".join(_QUOTED[c] if c in stretch.special else c for c in text)
        return Edit(stretch.at + within, stretch.at + within + removed, quoted)

    def cut(self, start: int, end: int) -> list[Stretch]:
        """The stretches of `text[start:end]`. There is always one, so that it has a place."""
        if len(self.stretches) == 1:  # As a whole file is, which is cut for each operand.
            text, at, literal, special = self.stretches[0]
            return [Stretch(text[start:end], at + start * literal, literal, special)]
        found: list[Stretch] = []
        starts = self._starts
        number = bisect_right(starts, start) - 1
        while not found or (number < len(starts) and starts[number] < end):
            text, at, literal, special = self.stretches[number]
            low, high = max(start - starts[number], 0), end - starts[number]
            found.append(Stretch(text[low:high], at + low * literal, literal, special))
            number += 1
        return found

    def unescaped(self, start: int = 0, end: int = maxsize) -> Traced:
        """The value of `text[start:end]` as the inside of a string of C++ or Python."""
        return self.replaced(_ESCAPE, _escaped, start, end)

    def replaced(self, pattern: str, by: _Replace, start: int = 0, end: int = maxsize) -> Traced:
        """As `re.sub` on `text[start:end]`."""
        found = []
        for match in re.compile(pattern).finditer(self.text, start, end):
            if (new := by(match)) != match[0]:
                found += self.cut(start, match.start())
                found.append(Stretch(new, self.offset(match.start()), False))
                start = match.end()
        return Traced(found + self.cut(start, end))

    def changed_to(self, text: str) -> Traced:
        """A text that was made from this one, with each line traced as far as it is intact."""
        found, done = [], 0
        for part in re.findall(r"\s+|\S[^\n]*", text):
            if not part.isspace():
                near = done + len(part) + 1000
                starts = (self.text.find(head, done, near) for head in (part, part[:10]))
                start = next((at for at in starts if at >= 0), done)
                there = self.text[start : start + len(part)]
                intact = len(commonprefix([part, there]))  # noqa: RUF071
                found += self.cut(start, done := start + intact)
                part = part[intact:]
            found += [Stretch(part, self.offset(done), False)] if part else []
        return Traced(found or [Stretch("", self.offset(0), False)])

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(len(stretch.text) for stretch in self.stretches[:-1])]

    def _find(self, index: int) -> tuple[Stretch, int]:
        number = bisect_right(self._starts, index) - 1
        return self.stretches[number], index - self._starts[number]


def _escaped(match: re.Match[str]) -> str:
    """Python lacks only C's `\\?`, and `\\x` with one digit."""
    if match[0][1] == "x":
        return chr(int(match[0][2:], 16))
    return "?" if match[0] == "\\?" else match[0].encode().decode("unicode_escape", "replace")
