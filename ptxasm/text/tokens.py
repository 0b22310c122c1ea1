"""Text as tokens, and tokens back to their place in the text."""

from __future__ import annotations

import re
from functools import cached_property
from typing import TypeVar

from ptxasm import limits
from ptxasm.errors import LimitError, ParseError, PtxError, shown

E = TypeVar("E", bound=PtxError)

# A comment matches outside the group, and so comes out as an empty token. One that is never
# closed is the last token.
_TOKEN = re.compile(
    r"""//[^\r\n]*|/\*.*?\*/
        |(\.?[A-Za-z_$%][\w$]*(?:\.[\w$]+|::[\w$]+(?::\d+)?)*|[,;{}\[\]]|\.\.\.
         |0[xXfFdD]\w+|\.?\d(?:[eE][+-]|[\w.])*|"[^"\n]*"|<<|>>|[<>=!]=|&&|\|\||/\*.*|\S)""",
    re.ASCII | re.DOTALL | re.VERBOSE,
)
#: Follows the last token.
END = " "


class Tokens:
    """A cursor over the tokens of a text."""

    def __init__(self, text: str) -> None:
        if not isinstance(text, str):
            raise ParseError(f"PTX text is a string, not {shown(text)}")
        if len(text) > limits.TEXT_LENGTH:
            raise LimitError(f"a text has at most {limits.TEXT_LENGTH} characters")
        self.text = text = text.removeprefix("\ufeff")
        self.at = 0
        self.items: list[str] = list(filter(None, _TOKEN.findall(text)))
        if self.items and self.items[-1].startswith("/*"):
            raise self.error(len(self.items) - 1, "this comment is never closed")
        if self.items and len(longest := max(self.items, key=len)) > limits.TOKEN_LENGTH:
            error = LimitError(f"a word or number has at most {limits.TOKEN_LENGTH} characters")
            raise self.locate(error, self.items.index(longest))
        self.items += END, END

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

    def count(self, what: str, limit: int) -> int:
        """Take a whole number."""
        token = self.peek()
        if not (token.isascii() and token.isdigit()):
            raise self.unexpected(what)
        if int(token) > limit:
            raise self.locate(LimitError(f"{what} is at most {limit}"), self.at)
        return int(self.take())

    def error(self, at: int, cause: str, correction: str = "") -> ParseError:
        return self.locate(ParseError(cause, correction), at)

    def unexpected(self, wanted: str) -> ParseError:
        token = self.peek()
        found = "the end of the text" if token is END else ascii(token)
        return self.error(self.at, f"expected {wanted}, but found {found}")

    def end_of_statement(self, at: int) -> int:
        """The token that ends a statement: `;`, the `}` of its scope, or the end of the text."""
        depth = 0
        while (token := self.items[at]) not in (";", END) and (depth or token != "}"):
            depth += (token == "{") - (token == "}")
            at += 1
        return at

    def locate(self, error: E, at: int) -> E:
        """Point `error` at a token, unless it has a place already."""
        if error.offset is None:
            error.text, error.offset = self.text, self.offset(at)
        return error

    def offset(self, at: int) -> int:
        """Where a token starts in the text."""
        return self._offsets[min(at, len(self._offsets) - 1)]

    @cached_property
    def _offsets(self) -> list[int]:
        starts = (match.start() for match in _TOKEN.finditer(self.text) if match[1])
        return [*starts, len(self.text.rstrip())]
