"""A string that knows where in the file each of its characters is spelled."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import accumulate, takewhile
from typing import NamedTuple

#: Stands for a part of a string that only running the program would tell.
HOLE = "\ufffc"

_ESCAPE = r"""\\(?:[abfnrtv\\'"?\n]|[0-3][0-7]{0,2}|x\w{2}|u\w{4}|U\w{8}|N\{[\w -]*\})"""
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
        found: list[Stretch] = []
        starts = self._starts
        number = bisect_right(starts, start) - 1
        while not found or (number < len(starts) and starts[number] < end):
            text, at, literal, special = self.stretches[number]
            low, high = max(start - starts[number], 0), end - starts[number]
            found.append(Stretch(text[low:high], at + low * literal, literal, special))
            number += 1
        return found

    def unescaped(self, start: int, end: int) -> list[Stretch]:
        """The value of `text[start:end]` as the inside of a string of C++ or Python."""
        return Traced(self.cut(start, end)).replaced(_ESCAPE, _escaped).stretches

    def replaced(self, pattern: str, replace: Callable[[re.Match[str]], str]) -> Traced:
        """As `re.sub`."""
        found, done = [], 0
        for match in re.finditer(pattern, self.text):
            if (new := replace(match)) != match[0]:
                found += self.cut(done, match.start())
                found.append(Stretch(new, self.offset(match.start()), False))
                done = match.end()
        return Traced(found + self.cut(done, len(self.text))) if found else self

    def changed_to(self, text: str) -> Traced:
        """A text that was made from this one, with each line traced as far as it is intact."""
        found, done = [], 0
        for part in re.findall(r"\s+|\S[^\n]*", text):
            tries = () if part.isspace() else (part, part[:10])
            starts = (self.text.find(text, done, done + len(part) + 1000) for text in tries)
            start, intact = next((at for at in starts if at >= 0), done), 0
            if tries:
                pairs = zip(part, self.text[start : start + len(part)], strict=False)
                intact = len([*takewhile(lambda pair: pair[0] == pair[1], pairs)])
                found += self.cut(start, done := start + intact)
            found += [Stretch(part[intact:], self.offset(done), False)] * (intact < len(part))
        return Traced(found or [Stretch("", self.offset(0), False)])

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(len(stretch.text) for stretch in self.stretches[:-1])]

    def _find(self, index: int) -> tuple[Stretch, int]:
        number = bisect_right(self._starts, index) - 1
        return self.stretches[number], index - self._starts[number]


def _escaped(match: re.Match[str]) -> str:
    """Python lacks only C's `\\?`."""
    return "?" if match[0] == "\\?" else match[0].encode().decode("unicode_escape", "replace")
