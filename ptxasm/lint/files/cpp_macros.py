"""The tokens of a piece of C++, with the file's own `#if`s and macros applied."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ptxasm import limits
from ptxasm.lint.files import cpp_outline as cpp
from ptxasm.lint.files.choices import Choices, Unknown
from ptxasm.lint.files.source import Unparsable

_BLANK = rf"\s*(?:(?:\\\n|{cpp.COMMENT})\s*)*"
_PLAIN = rf"[,:()]|(?:u8)?(?:{cpp.STRING}|{cpp.RAW_STRING})|\w+|{cpp.CHARACTER}|##|/\*|\S|\Z"
_VALUE = r"""[^()"'#/\\;]*"""
_MACRO_TOKEN = re.compile(rf"{_BLANK}({_PLAIN})", re.DOTALL)
#: Where no parameter can stand in it, a whole operand such as `"=r"(d[0])` is one token.
_TOKEN = re.compile(
    rf'{_BLANK}("[=+&]*[a-z]" *\({_VALUE}(?:\({_VALUE}\){_VALUE})*\)|{_PLAIN})', re.DOTALL
)
#: For one statement. Past these, its macros are taken to grow without end.
_EXPANSIONS, _TOKENS = 10_000, 500_000
_NESTING = {"(": 1, ")": -1}


class Token(NamedTuple):
    text: str
    #: Its offset in the C++ text.
    at: int
    #: Whether it is spelled there, and not made by `#` or `##`.
    literal: bool = True


class Preprocessor:
    """`choices` tells which conditions hold. `at` is where the macros are used."""

    def __init__(self, outline: cpp.Outline, choices: Choices, at: int) -> None:
        self._outline, self._choices, self._at = outline, choices, at
        self._budget = _EXPANSIONS

    def through_parenthesis(self, start: int) -> list[Token]:
        """The tokens from `start` to the `)` that closes the first `(`."""
        macro = self._outline.macro_around(start)
        tokens, depth = [], 0
        for token in self._tokens(start, macro.end if macro else None):
            tokens.append(token)
            word = token.text
            if word in _NESTING:
                depth += _NESTING[word]
                if depth <= 0:
                    return tokens
            elif word in ('"', "/*"):
                what = "string" if word == '"' else "comment"
                raise Unparsable(token.at, f"this {what} is never closed")
            elif word == ";" and depth == 1 and tokens[0].text != "(":
                break
        raise Unparsable(start, "this asm statement has no closing parenthesis")

    def expanded(
        self, tokens: Sequence[Token], hidden: tuple[str, ...] = (), skips: int | None = None
    ) -> list[Token]:
        """With each macro replaced, but for those within `skips` parentheses."""
        macros, done, index, depth = self._outline.macros, [], 0, 0
        self._budget -= 1
        if self._budget < 0 or len(hidden) > limits.NESTING or len(tokens) > _TOKENS:
            raise Unknown
        if macros.keys().isdisjoint([token.text for token in tokens]):
            return list(tokens)
        while index < len(tokens):
            token, index = tokens[index], index + 1
            depth += _NESTING.get(token.text, 0)
            is_wanted = token.text in macros and token.text not in hidden
            macro = self._macro(token.text) if is_wanted and depth < (skips or depth + 1) else None
            is_called = index < len(tokens) and tokens[index].text == "("
            if macro is None or (macro.parameters is not None and not is_called):
                done.append(token)
                continue
            body = list(self._tokens(macro.start, macro.end))
            end = index if macro.parameters is None else closing(tokens, index) + 1
            body = self.substituted(body, macro, tokens[index:end], hidden)
            body = self.expanded(body, (*hidden, macro.name), skips and skips - depth)
            # What it gives may be the name of another macro, whose arguments follow.
            if body and body[-1].text in macros and body[-1].text != macro.name:
                tokens, end = [body.pop(), *tokens[end:]], 0
            done += body
            if len(done) > _TOKENS:
                raise Unknown
            index = end
        return done

    def substituted(
        self,
        body: Sequence[Token],
        macro: cpp.Macro,
        call: Sequence[Token],
        hidden: tuple[str, ...] = (),
    ) -> list[Token]:
        """A part of a macro's body, with the arguments of a `call` in parentheses put in."""
        arguments = _arguments(macro, call)
        words = ["", *(token.text for token in body), ""]
        done: list[Token] = []
        pastes = False
        for before, token, after in zip(words, body, words[2:], strict=False):
            if token.text == "##" or (token.text == "#" and after in arguments):
                continue
            given = arguments.get(token.text, [token])
            if token.text in arguments and before == "#":
                given = [Token(_stringified(given), given[0].at if given else token.at, False)]
            elif token.text in arguments and "##" not in (before, after):
                given = self.expanded(given, hidden)
            if before == "##" and pastes and given and done[-1].text != ",":
                given = [Token(done[-1].text + given[0].text, done.pop().at, False), *given[1:]]
            pastes = bool(given) or (pastes and before == "##")
            done += given
        return done

    def _holds(self, conditions: cpp.Conditions) -> bool:
        return all(self._choices.choose(test) == wanted for test, wanted in conditions)

    def _macro(self, name: str) -> cpp.Macro | None:
        """The definition in force. One macro may well use another that is defined after it."""
        macros = self._outline.macros[name]
        candidates = [macro for macro in reversed(macros) if macro.start < self._at]
        if not candidates and self._outline.macro_around(self._at):
            candidates = macros
        for macro in candidates:
            if self._holds(self._outline.conditions_at(macro.start)):
                return None if macro.is_undef else macro
        return None

    def _tokens(self, start: int, end_of_macro: int | None) -> Iterator[Token]:
        text, is_live, resumes = self._outline.text, True, start
        pattern = _MACRO_TOKEN if end_of_macro else _TOKEN
        for match in pattern.finditer(text, start, end_of_macro or len(text)):
            word, at = match[1], match.start(1)
            if word == "#" and end_of_macro is None and cpp.starts_line(text, at):
                resumes = cpp.end_of_line(text, at)
                is_live = self._holds(self._outline.conditions_at(resumes))
            elif is_live and at >= resumes and word:
                yield Token(word, at)


def closing(tokens: Sequence[Token], opening: int) -> int:
    """The index of the `)` for the `(` at `opening`."""
    depth = 0
    for index in range(opening, len(tokens)):
        depth += _NESTING.get(tokens[index].text, 0)
        if not depth:
            return index
    raise Unknown


def _arguments(macro: cpp.Macro, call: Sequence[Token]) -> dict[str, list[Token]]:
    names = macro.names
    is_variadic = any(name.endswith("...") for name in macro.parameters or ())
    given: list[list[Token]] = [[]]
    depth = 0
    for token in call[1:-1]:
        depth += _NESTING.get(token.text, 0)
        if token.text == "," and not depth and not (is_variadic and len(given) == len(names)):
            given.append([])
        else:
            given[-1].append(token)
    given += [[]] * (is_variadic and len(given) < len(names))
    if len(given) != max(len(names), 1):
        raise Unknown
    return dict(zip(names, given, strict=False))


def _stringified(tokens: Sequence[Token]) -> str:
    spelled, end = "", None
    for token in tokens:
        spelled += " " * (end is not None and token.at != end) + token.text
        end = token.at + len(token.text)
    return '"' + re.sub(r'["\\]', r"\\\g<0>", spelled) + '"'
