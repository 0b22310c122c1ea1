"""One pass over C++ for its asm keywords, its macros and its `#if` conditions.

No parser of C++ will do here: macros often keep a whole file from parsing, the body of a `#define`
is not parsed at all, and an `#if` may stand in the middle of a statement.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Hashable
from functools import cached_property, lru_cache
from typing import NamedTuple

from ptxasm.lint.files.source import Unparsable

COMMENT = r"//[^\n]*(?:(?<=\\)\n[^\n]*)*|/\*.*?\*/"
RAW_STRING = r'R"(?P<mark>[^\s()\\]{0,16})\(.*?\)(?P=mark)"'
STRING = r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"'
CHARACTER = r"'(?<![0-9A-Fa-f]')(?:[^'\\\n]|\\.){1,8}'"
KEYWORDS = ("asm", "__asm", "__asm__")
#: Finds what a person would take for the start of an asm statement.
MENTION = re.compile(r"\b(?:__)?asm(?:__)?\s*(?:(?:__)?volatile(?:__)?\s*)?\(")

_GAP = r"(?:\s|\\\n|/\*[^*]*\*/|//[^\n]*\n)*"
_REST_OF_LINE = re.compile(rf"(?:[^\n\\/\"]+|\\\n|{COMMENT}|{STRING}|[^\n])*", re.DOTALL)
_DEFINITION = re.compile(r"(?:\s|\\\n)*(\w+)(?:\(([^)]*)\))?")
_ALIAS = re.compile(r"define[ \t]+(\w+)[ \t]+(?:__)?asm(?:__)?(?:[ \t]+\w+)?[ \t]*(?:\n|/)")
_NOISE = re.compile(rf"{COMMENT}|\\\n|\s", re.DOTALL)
_CONSTANT = re.compile(r"\(?(?:(?P<never>0|false)\)?(?:&&[^|]*)?|(?:1|true)\)?(?:\|\|.*)?)")
#: CUDA has no other addresses any more, so the other arm of such a test is never compiled.
_IS_64_BIT = re.compile(r"(?=.*_WIN64)(?=.*(__LP64__|__x86_64__))[^!]*|__SIZEOF_POINTER__==8")
_DEFINED = re.compile(r"(!?)defined\(?(\w+)\)?")

#: Each condition around a place, and whether it holds there.
Conditions = tuple[tuple[str, bool], ...]
#: What no `-D` can change.
SETTLED: dict[Hashable, int] = {"0": False, "1": True}


class Macro(NamedTuple):
    name: str
    #: None for a macro without parentheses.
    parameters: list[str] | None
    start: int
    end: int
    is_undef: bool

    @property
    def names(self) -> list[str]:
        return [p.removesuffix("...") or "__VA_ARGS__" for p in self.parameters or () if p]


@lru_cache(maxsize=16)
def _landmarks(keywords: tuple[str, ...]) -> re.Pattern[str]:
    # Each alternative starts with a plain character, so that the search can skip all others.
    words = "|".join(rf"{word[0]}(?<!\w.){word[1:]}\b" for word in keywords)
    return re.compile(
        rf"(?=[/R\"'#{''.join(word[0] for word in keywords)}])"
        rf"(?:{COMMENT}|(?P<open_comment>/\*)|(?P<string>{RAW_STRING}|{STRING})|{CHARACTER}"
        r"|#[ \t]*(?P<directive>if|ifn?def|elif|elifn?def|else|endif|define|undef)\b"
        rf"|(?P<asm>(?:{words})(?=(?:{_GAP}\w+\b){{0,3}}{_GAP}\()))",
        re.DOTALL,
    )


class Outline:
    def __init__(self, text: str) -> None:
        self.text = text
        #: The offset of each asm keyword, and the span of each string that mentions one.
        self.keywords: list[int] = []
        self.strings: list[tuple[int, int]] = []
        self.macros: dict[str, list[Macro]] = defaultdict(list)
        self._definitions: list[Macro] = []
        self._changes, self._conditions = [0], [Conditions()]
        #: For each open `#if`, the conditions of its present arm.
        self._open: list[Conditions] = []
        for match in _landmarks((*KEYWORDS, *_ALIAS.findall(text))).finditer(text):
            group, start = match.lastgroup, match.start()
            if group == "asm":
                macro = self.macro_around(start)
                # It may be a macro's name, or all that a macro stands for.
                if macro is None or (macro.start <= start and "(" in text[start : macro.end]):
                    self.keywords.append(start)
            elif group == "string" and "asm" in match[0] and MENTION.search(match[0]):
                self.strings.append(match.span())
            elif group == "directive" and starts_line(text, start):
                self._directive(match["directive"], match.end())
            elif group == "open_comment":
                raise Unparsable(start, "this comment is never closed")

    def conditions_at(self, at: int) -> Conditions:
        return self._conditions[bisect_right(self._changes, at) - 1]

    def macro_around(self, at: int) -> Macro | None:
        """The `#define` whose line holds this offset."""
        after = bisect_right(self._definitions, at, key=lambda macro: macro.end)
        macro = self._definitions[after] if after < len(self._definitions) else None
        return macro if macro and self.text.rfind("#", 0, macro.start) <= at else None

    def uses_of(self, macro: Macro) -> list[int]:
        """The offset just after the name, wherever this definition may be called."""
        undefs = (other.start for other in self.macros[macro.name] if other.is_undef)
        end = next((at for at in undefs if at > macro.start), len(self.text))
        return [
            at
            for at in self._calls.get(macro.name, ())
            if ((around := self.macro_around(at)) and around.name != macro.name)
            or (not around and macro.end < at < end)
        ]

    @cached_property
    def _calls(self) -> dict[str, list[int]]:
        calls = defaultdict(list)
        pattern = rf"{COMMENT}|{RAW_STRING}|{STRING}|{CHARACTER}|\b(?P<name>\w+)(?=\s*\()"
        for match in re.finditer(pattern, self.text, re.DOTALL):
            if match["name"] in self.macros:
                calls[match["name"]].append(match.end())
        return calls

    def _directive(self, name: str, start: int) -> None:
        end = end_of_line(self.text, start)
        if name in ("define", "undef"):
            if match := _DEFINITION.match(self.text, start, end):
                listed = None if match[2] is None else _NOISE.sub("", match[2]).split(",")
                macro = Macro(match[1], listed, match.end(), end, name == "undef")
                self.macros[macro.name].append(macro)
                self._definitions.append(macro)
            return
        earlier: Conditions = ()
        if not name.startswith("if"):
            if not self._open:  # The file is a part of another.
                return
            *before, (last, holds) = self._open.pop()
            earlier = (*before, (last, not holds))
        if name != "endif":
            spelled = _NOISE.sub("", self.text[start:end])
            self._open.append((*earlier, _condition(name, spelled)))
        self._changes.append(start)
        self._conditions.append(sum(self._open, Conditions()))


def starts_line(text: str, at: int) -> bool:
    start = text.rfind("\n", 0, at)
    return not text[start + 1 : at].strip() and not text.endswith("\\", 0, max(start, 0))


def end_of_line(text: str, at: int) -> int:
    """Where a directive ends."""
    return next(_REST_OF_LINE.finditer(text, at)).end()


def _condition(directive: str, spelled: str) -> tuple[str, bool]:
    """One spelling for the tests that are the same, or each other's opposite."""
    if directive == "else" or _IS_64_BIT.fullmatch(spelled):
        return "1", True
    if directive.endswith("def"):
        return f"defined({spelled})", not directive.endswith("ndef")
    if match := _DEFINED.fullmatch(spelled):
        return f"defined({match[2]})", not match[1]
    if match := _CONSTANT.fullmatch(spelled):
        return "0" if match["never"] else "1", True
    if "&&!defined(_WIN64)" in spelled and "||" not in spelled.replace("||defined(__arm__)", ""):
        return "0", True
    return spelled, True
