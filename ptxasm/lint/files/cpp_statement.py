"""The tokens of one C++ asm statement, as its template, constraints and flags."""

from __future__ import annotations

import re

from ptxasm.lint.constraints import Setting
from ptxasm.lint.files.choices import Unknown
from ptxasm.lint.files.cpp_macros import Token, closing
from ptxasm.lint.files.cpp_outline import KEYWORDS
from ptxasm.lint.files.sites import InlineAsm, Skip
from ptxasm.lint.files.source import Unparsable
from ptxasm.lint.traced import HOLE, Edit, Stretch, Traced

_VOLATILE = frozenset(("volatile", "__volatile", "__volatile__"))
_QUALIFIERS = _VOLATILE | {"inline", "__inline", "__inline__"}
_INTEGER = re.compile(r"(-?(?:0[xX][0-9a-fA-F]{1,15}|[1-9][0-9]{0,17}|0))[uUlL]*")
_COMMA = Stretch(",", 0, False)
_NEARBY = 1000
#: The start of a declaration, up to a name that is no reference or pointer.
_DECLARES = re.compile(r"[;{}\n]\s*(?!return|else|static|extern)(?:[\w:<>]+ +){1,3}(?:\w+, *)*\Z")


def read_statement(code: Traced, tokens: list[Token]) -> InlineAsm | Skip:
    """`tokens` go from the keyword to the closing parenthesis, and are those of `code`."""
    words = [token.text for token in tokens]
    opening = words.index("(") if "(" in words else 0
    qualifiers = set(words[1:opening])
    if "goto" in qualifiers:
        return Skip.FOREIGN
    if words[0] not in KEYWORDS or not opening or qualifiers - _QUALIFIERS:
        return Skip.MACRO
    return _Statement(code, tokens, opening + 1).read(bool(qualifiers & _VOLATILE))


class _Statement:
    def __init__(self, code: Traced, tokens: list[Token], index: int) -> None:
        self._code, self._tokens, self._index = code, tokens, index
        #: The constraints, with a comma after each.
        self._constraints: list[Stretch] = []
        self._values: list[str] = []
        self._constants: dict[str, int] = {}
        #: What stands for `%[name]`, such as `%2`.
        self._symbols: dict[str, str] = {}
        self._colons = self._clobbers = 0

    def read(self, is_volatile: bool) -> InlineAsm:
        code, tokens = self._code, self._tokens
        template = Traced(self._string())
        outputs = 0
        while self._colons < 3 and self._accept(":"):
            self._colons += 1
            while tokens[self._index].text not in (":", ")"):
                self._operand() if self._colons < 3 else self._clobber()
                self._accept(",")  # nvcc does without it, and CUTLASS has such.
            outputs = len(self._values) if self._colons == 1 else outputs
        if self._index != len(tokens) - 1:
            raise self._malformed()
        if symbols := self._symbols:
            template = template.replaced(r"%%|%\[(\w+)\]", lambda m: symbols.get(m[1], m[0]))
        nothing = Stretch("", code.offset(tokens[0].at), False)
        start, end = tokens[0].at, tokens[-1].at
        guarded = range(outputs) if "@" in template.text else ()
        valueless = [n for n in guarded if _has_no_value(code.text, start, self._values[n])]
        discarded = outputs == 1 and _is_dropped(code.text, start, end, self._values[0])
        return InlineAsm(
            "cuda", template, Traced(self._constraints[:-1] or [nothing]),
            Setting(is_volatile, clobber_keeps=True, basic=not self._colons, discarded=discarded),
            self._constants, self._values,
            additions={"side-effects": self._with_volatile(), "clobber": self._with_clobber()},
            valueless=frozenset(valueless),
        )  # fmt: skip

    @property
    def _word(self) -> str:
        return self._tokens[self._index].text

    def _accept(self, word: str) -> bool:
        found = self._tokens[self._index].text == word
        self._index += found
        return found

    def _malformed(self) -> Exception:
        word = self._word
        is_computed = word == "(" and not self._colons  # A constant expression, as in C++26.
        if is_computed or word[0].isidentifier() or word[0] in f"#${HOLE}":
            return Unknown()
        cause = 'this is not of the form asm("text" : outputs : inputs : clobbers)'
        return Unparsable(self._tokens[0].at, cause)

    def _string(self) -> list[Stretch]:
        """The value of adjacent string literals."""
        found: list[Stretch] = []
        while (token := self._tokens[self._index]).text[-1] == '"':
            self._index += 1
            word, code, at = token.text, self._code, token.at
            if not token.literal:
                code, at = Traced.computed(word, code.offset(at)), 0
            quote = word.index('"')
            if word[:quote].endswith("R"):
                found += code.cut(at + word.index("(") + 1, at + word.rindex(")"))
            else:
                found += code.unescaped(at + quote + 1, at + len(word) - 1).stretches
        if not found:
            raise self._malformed()
        return found

    def _operand(self) -> None:
        tokens, number = self._tokens, len(self._values)
        if self._accept("["):
            self._symbols[self._word] = f"%{number}"
            self._index = min(self._index + 2, len(tokens) - 1)
        constraint = self._string() if self._word[-1] == '"' else []
        word, at, is_literal = tokens[self._index]
        if word[0] == '"' and is_literal:  # The last string and the value, in one token.
            quote = word.index('"', 1)
            constraint += self._code.cut(at + 1, at + quote)
            value, end = word[word.index("(") + 1 : -1], self._index
        elif word == "(" and constraint:
            end = closing(tokens, self._index)
            value = "".join([token.text for token in tokens[self._index + 1 : end]])
        else:
            raise self._malformed()
        self._index = min(end + 1, len(tokens) - 1)
        self._values.append(value := "".join(value.split()))
        self._constraints += *constraint, _COMMA
        if constraint[0].text == "n" and (match := _INTEGER.fullmatch(value)):
            self._constants[f"op{number}"] = int(match[1], 0)

    def _clobber(self) -> None:
        name = Traced(self._string())
        self._clobbers += 1
        at = name.offset(0)
        self._constraints += Stretch(f"~{{{name.text}}}", at, False), _COMMA

    def _with_volatile(self) -> Edit | None:
        keyword = self._tokens[0]
        end = keyword.at + len(keyword.text)
        return self._code.edit(end, 0, " volatile") if keyword.literal else None

    def _with_clobber(self) -> Edit | None:
        """It goes before the closing parenthesis, which no `#if` and no macro's argument hides."""
        *_, last, end = self._tokens
        text = ", " if self._clobbers else " " * (last.text != ":")
        text += ":" * (3 - self._colons) + " " * (not self._clobbers) + '"memory"'
        return self._code.edit(end.at, 0, text)


def _has_no_value(text: str, start: int, value: str) -> bool:
    """Whether the variable is declared without a value, and surely not touched up to `start`."""
    rest = _since_declaration(text, start, re.split(r"\W", value)[0], mention=-1)
    ends = rest is not None and re.match(r"(?:\[\w+\])?(?:, *\w+(?:\[\w+\])?)*;", rest)
    return bool(ends and not re.search(r"\b(for|while|do)\b|}|\w:\s*\n", rest or ""))


def _is_dropped(text: str, start: int, end: int, value: str) -> bool:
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
