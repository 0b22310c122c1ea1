"""Text as tokens, and tokens back to their place in the text."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice
from typing import TypeVar

from ptxasm import limits
from ptxasm.errors import LimitError, ParseError, PtxError, shown

E = TypeVar("E", bound=PtxError)

# A comment matches outside the group, and so comes out as an empty token.
_TOKEN = re.compile(
    r"""(\.?[A-Za-z_$%][\w$]*(?:\.[\w$]+|::[\w$]+(?::\d+)?)*|[,;{}\[\]]|\.\.\.
         |0[xXfFdD]\w+|\.?\d(?:[eE][+-]|[\w.])*|"[^"\n]*"|<<|>>|[<>=!]=|&&|\|\||[^\s/]|/(?![/*]))
        |//[^\r\n]*|/\*.*?(?:\*/|\Z)""",
    re.ASCII | re.DOTALL | re.VERBOSE,
)
#: Follows the last token.
END = " "


class Tokens:
    """A cursor over the tokens of a text."""

    __slots__ = ("at", "items", "text")

    def __init__(self, text: str) -> None:
        if not isinstance(text, str):
            raise ParseError(f"PTX text is a string, not {shown(text)}")
        if len(text) > limits.TEXT_LENGTH:
            raise LimitError(f"a text has at most {limits.TEXT_LENGTH} characters")
        self.text = text = text.removeprefix("\ufeff")
        self.at = 0
        self.items: list[str] = _TOKEN.findall(text)
        if "/" in text:
            self.items = [token for token in self.items if token]
            self._check_comments()
        if self.items and len(longest := max(self.items, key=len)) > limits.TOKEN_LENGTH:
            error = LimitError(f"a word or number has at most {limits.TOKEN_LENGTH} characters")
            raise self.locate(error, self.items.index(longest))
        self.items += END, END

    def _check_comments(self) -> None:
        for match in _TOKEN.finditer(self.text) if "/*" in self.text else ():
            if match[0].startswith("/*") and not match[0][2:].endswith("*/"):
                raise placed(ParseError("this comment is never closed"), self.text, match.start())

    def peek(self) -> str:
        return self.items[self.at]

    def take(self) -> str:
        token = self.items[self.at]
        self.at += token is not END
        return token

    def accept(self, token: str) -> bool:
        found = self.items[self.at] == token
        self.at += found
        return found

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise self.unexpected(repr(token))

    def unexpected(self, wanted: str) -> ParseError:
        token = self.peek()
        found = "the end of the text" if token is END else ascii(token)
        return self.locate(ParseError(f"expected {wanted}, but found {found}"), self.at)

    def locate(self, error: E, index: int) -> E:
        """Point `error` at a token, unless it has a place already."""
        if error.line is not None:
            return error
        offset = next(islice(self.starts(), index, None), len(self.text.rstrip()))
        return placed(error, self.text, offset)

    def starts(self) -> Iterator[int]:
        """The offset of each token in the text."""
        return (match.start() for match in _TOKEN.finditer(self.text) if match[1])


def placed(error: E, text: str, offset: int) -> E:
    """`error` with the line, column and excerpt of an offset in `text`."""
    before = re.split(r"\r\n|\r|\n", text[:offset])
    error.line, error.column, error.offset = len(before), len(before[-1]) + 1, offset
    left, right = before[-1][-60:], re.split(r"[\r\n]", text[offset : offset + 100])[0]
    line = "".join(c if c.isprintable() else " " for c in left + right)
    error.excerpt = f"  {line}\n  {' ' * len(left)}^"
    return error
