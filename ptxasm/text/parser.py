"""Tokens to statements. It knows no instruction."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal, Protocol

from ptxasm import limits
from ptxasm.errors import LimitError, PtxError
from ptxasm.model.operands import Constant
from ptxasm.text.operands import OperandParser, Resolver, operand_or_temporary
from ptxasm.text.scopes import is_identifier
from ptxasm.text.syntax import Leaf, Line, Name
from ptxasm.text.tokens import END, Tokens
from ptxasm.text.unchecked import stated_effects
from ptxasm.types import type_named

_REGISTER_TYPES = "pred b8 b16 b32 b64 b128 u8 u16 u32 u64 s8 s16 s32 s64 f16 f16x2 f32 f64"

#: What is not PTX, but leaves no doubt about its meaning.
Slip = Literal["empty statement", "missing semicolon", "guarded block"]


class FaultSink(Protocol):
    """Is told where a text is not plain PTX. Unless it raises, the parser goes on."""

    def slip(self, slip: Slip, at: int) -> None: ...

    def unreadable(self, error: PtxError, tokens: range) -> Sequence[Name]:
        """Returns the operands of the `unreadable` line that takes this statement's place."""


class Parser(OperandParser):
    """`parse` fills in `lines`, and `scopes` with what they name.

    Without `faults` it reads ptxasm's own text, and raises at the first error. With them it reads
    plain PTX, which lacks `.keep`, `.unchecked`, `&variable`, `v...` and `v[0]`.
    """

    def __init__(
        self,
        tokens: Tokens,
        constants: Mapping[str, Constant],
        resolve: Resolver = operand_or_temporary,
        faults: FaultSink | None = None,
    ) -> None:
        super().__init__(tokens, constants, resolve, is_plain=faults is not None)
        self.lines: list[Line] = []
        self._faults = faults
        #: For each open `{`, whether it has a guard.
        self._guarded: list[bool] = []

    def parse(self) -> Parser:
        tokens = self.tokens
        while tokens.peek() is not END:
            start = tokens.at
            try:
                self._statement()
            except PtxError as error:
                if self._faults is None or isinstance(error, LimitError):
                    raise
                end = tokens.end_of_statement(start)
                names = self._faults.unreadable(error, range(start, end))
                self.lines.append(Line("unreadable", start, names))
                tokens.at = end + (tokens.items[end] == ";" or end == start)
        if self._guarded:
            raise tokens.unexpected("'}'")
        return self

    def _slip(self, slip: Slip, at: int) -> None:
        if self._faults is not None:
            self._faults.slip(slip, at)

    def _statement(self) -> None:
        tokens, at = self.tokens, self.tokens.at
        word, own_names = tokens.peek(), self.scopes.open[0].names
        if len(self.lines) >= limits.STATEMENTS:
            raise LimitError(f"a block has at most {limits.STATEMENTS} statements")
        if word == ";":
            tokens.take()
            self._slip("empty statement", at)
        elif word == "}" and self._guarded:
            tokens.take()
            self.scopes.leave()
            if self._guarded.pop():
                self.lines.append(Line("close", at))
        elif tokens.items[at + 1] == ":" and word in own_names:
            tokens.at += 2
            self.lines.append(Line("label", at, [Name(own_names[word], at)]))
        elif word == ".reg" or word.startswith(".reg."):
            self._declaration()
        else:
            guard = self._guard() if tokens.accept("@") else None
            (self._block if tokens.peek() == "{" else self._instruction)(guard)

    def _block(self, guard: Leaf | None) -> None:
        at = self.tokens.at
        if guard is not None:
            self._slip("guarded block", at)
        self.scopes.enter(at)
        self.tokens.take()
        self._guarded.append(guard is not None and not self._is_plain)
        if self._guarded[-1]:
            self.lines.append(Line("open", at, guard=guard))

    def _end_statement(self) -> None:
        tokens = self.tokens
        if tokens.accept(";"):
            return
        if not (tokens.peek() is END or (tokens.peek() == "}" and self._guarded)):
            raise tokens.unexpected("',' or ';'")
        self._slip("missing semicolon", tokens.at)

    def _dotted_word(self) -> str:
        """A word, with any qualifiers that blanks or comments part from it."""
        word = self.tokens.take()
        while _is_dotted(self.tokens.peek()):
            word += self.tokens.take()
            if len(word) > limits.TOKEN_LENGTH:
                raise LimitError(f"an opcode has at most {limits.TOKEN_LENGTH} characters")
        return word

    def _declaration(self) -> None:
        tokens, at = self.tokens, self.tokens.at
        spelled = self._dotted_word().removeprefix(".reg").removeprefix(".")
        length = 0
        if spelled[:3] in ("v2.", "v4."):
            length, spelled = int(spelled[1]), spelled[3:]
        if spelled not in _REGISTER_TYPES.split():
            known = _REGISTER_TYPES.replace(" ", " .")
            raise tokens.error(at, f".reg takes one type of .{known}, not '.{spelled}'")
        type = type_named(spelled)
        if length and not 8 <= type.bits <= 128 // length:
            raise tokens.error(
                at, f"a vector has at most 128 bits and no predicates, so no .v{length} .{type}"
            )
        while True:
            at, count = tokens.at, None
            if not is_identifier(tokens.peek()):
                raise tokens.unexpected("a register's name")
            name = tokens.take()
            if tokens.accept("<"):
                count = tokens.count("a number of registers", limits.REGISTERS)
                tokens.expect(">")
            self.scopes.declare(name, at, type, count, length)
            if not tokens.accept(","):
                return self._end_statement()

    def _instruction(self, guard: Leaf | None) -> None:
        tokens = self.tokens
        line = Line("instruction", tokens.at, (), guard)
        is_unchecked = not self._is_plain and tokens.accept(".unchecked")
        if is_unchecked and tokens.peek() == "(":
            line.effects = stated_effects(tokens)
        word = tokens.peek()
        if word[0].isascii() and word[0].isalpha():
            line.kind = "unchecked" if is_unchecked else "instruction"
            line.opcode = self._dotted_word()
        elif word == ".pragma" and guard is None:
            tokens.take()
            tokens.expect('"nounroll"')
            line.kind, line.opcode = "pragma", '.pragma "nounroll"'
        elif self._is_plain or not _is_dotted(word):
            raise tokens.unexpected("an instruction")
        elif word == ".keep" and not is_unchecked:
            tokens.take()
            line.kind = "keep"
        else:
            directives = "the directives are .reg, .keep, .unchecked and .pragma"
            raise tokens.error(tokens.at, f"{word} cannot stand here", directives)
        if line.kind != "pragma" and tokens.peek() not in (";", "}", END):
            self._fill(line)
        self._end_statement()
        self.lines.append(line)


def _is_dotted(token: str) -> bool:
    """Whether a token is a qualifier or a directive, rather than `...` or a number such as `.5`."""
    return token[0] == "." and token[1:2].isalpha()
