"""What the lines around a C++ statement show of an output's variable. In doubt the answer is no."""

from __future__ import annotations

import re

_NEARBY = 1000
#: The start of a declaration, up to a name that is no reference or pointer.
_DECLARES = re.compile(r"[;{}\n]\s*(?!return|else|static|extern)(?:[\w:<>]+ +){1,3}(?:\w+, *)*\Z")


def has_no_value(text: str, start: int, value: str) -> bool:
    """Whether the variable is declared without a value, and not touched up to `start`."""
    rest = _since_declaration(text, start, re.split(r"\W", value)[0], mention=-1)
    ends = rest is not None and re.match(r"(?:\[\w+\])?(?:, *\w+(?:\[\w+\])?)*;", rest)
    return bool(ends and not re.search(r"\b(for|while|do)\b|}|\w:\s*\n", rest or ""))


def is_dropped(text: str, start: int, end: int, value: str) -> bool:
    """Whether the block that declares the variable ends right after the statement."""
    if not re.match(r"\);\s*\}", text[end : end + 100]):
        return False
    block = text.rfind("{", 0, start)
    rest = _since_declaration(text[block:start], start - block, value, mention=0)
    return rest is not None and not re.search(r"\b(for|while|do)\b|[}&]\s*(\n|" + value + ")", rest)


def _since_declaration(text: str, start: int, name: str, mention: int) -> str | None:
    """The text after the first or last mention of a name before `start`, if that declares it."""
    before = text[max(0, start - _NEARBY) : start]
    mentions = [*re.finditer(rf"\b{name}\b", before)] if name.isidentifier() else []
    if not mentions or not _DECLARES.search(before[: mentions[mention].start()][-200:]):
        return None
    return before[mentions[mention].end() :]
