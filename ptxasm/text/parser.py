"""Tokens to statements, with each name resolved in its scope. It knows no instruction."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from importlib import import_module
from typing import Any, Literal, Protocol

from ptxasm import limits
from ptxasm.errors import LimitError, ParseError, PtxError, did_you_mean, listed
from ptxasm.model.operands import Constant, Special, Symbol, sink, symbol
from ptxasm.model.slots import Direction
from ptxasm.text.expressions import parse_constant, starts_constant
from ptxasm.text.scopes import COMPONENTS, Scopes, is_identifier
from ptxasm.text.syntax import Entity, Leaf, Line, Name, Nest, Node
from ptxasm.text.tokens import END, Tokens
from ptxasm.text.unchecked import newer_special, stated_effects
from ptxasm.types import imm, type_named

_REGISTER_TYPES = "pred b8 b16 b32 b64 b128 u8 u16 u32 u64 s8 s16 s32 s64 f16 f16x2 f32 f64"
_NAME_START = frozenset("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_$%")
_STARTS_SUFFIX = frozenset(("...", "[", "+", "-"))
_SELECTED = re.compile(r"([^.]+)\.([bh][0-9]+)")
_DIRECTIONS: dict[str, Direction] = {"=": "write", "+": "read-write"}

#: Given a word that the text does not declare and its token, says what it means or raises.
Resolver = Callable[[str, int], Entity | Symbol]
#: What is not PTX, but leaves no doubt about its meaning.
Slip = Literal["empty statement", "missing semicolon", "guarded block"]


class FaultSink(Protocol):
    """Is told where a text is not plain PTX. Unless it raises, the parser goes on."""

    def slip(self, slip: Slip, at: int) -> None: ...

    def unreadable(self, error: PtxError, tokens: range) -> Sequence[Name]:
        """Returns the operands of the `unreadable` line that takes this statement's place."""


def operand_or_temporary(word: str, at: int) -> Entity:
    """The resolver of ptxasm's own text."""
    if word.isidentifier():
        return Entity(word, "operand", at)
    if word[0] in "$%" and word[1:].isdigit():
        raise ParseError(f"{word} is an operand number", "give it a name, or use ptxasm.lift")
    if word[0] == "%":
        raise ParseError(
            f"{word} is neither a special register nor a declared .reg",
            did_you_mean(word, _sreg().REGISTERS) or f"write {word[1:] or 'a name'} for an operand",
        )
    if not is_identifier(word):  # Unlike Python, PTX has `$` in names.
        raise ParseError(f"{word} cannot be a name", "is a ';' missing before it?" * ("." in word))
    return Entity(word, "temp" if word[0] == "$" else "operand", at)


class Parser:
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
        self.tokens, self.scopes = tokens, Scopes(tokens)
        self.lines: list[Line] = []
        self.used_constants: set[str] = set()
        self._constants, self._resolve, self._faults = constants, resolve, faults
        self._number_names = {*constants, "WARP_SZ"}
        self._is_plain = faults is not None
        self._is_unchecked = self._is_modified = False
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

    def _error(self, at: int, cause: str, correction: str = "") -> ParseError:
        return self.tokens.locate(ParseError(cause, correction), at)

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
            guard = self._leaf() if tokens.accept("@") else None
            if isinstance(guard, Name) and (guard.minus or guard.selector):
                raise self._error(guard.at, "a guard takes no sign or selector", "negate it with !")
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
            raise self._error(at, f".reg takes one type of .{known}, not '.{spelled}'")
        type = type_named(spelled)
        if length and not 8 <= type.bits <= 128 // length:
            raise self._error(
                at, f"a vector has at most 128 bits and no predicates, so no .v{length} .{type}"
            )
        while True:
            at, count = tokens.at, None
            if not is_identifier(tokens.peek()):
                raise tokens.unexpected("a register's name")
            name = tokens.take()
            if tokens.accept("<"):
                count = self._count("a number of registers", limits.REGISTERS)
                tokens.expect(">")
            self.scopes.declare(name, at, type, count, length)
            if not tokens.accept(","):
                return self._end_statement()

    def _count(self, what: str, limit: int) -> int:
        token = self.tokens.peek()
        if not (token.isascii() and token.isdigit()):
            raise self.tokens.unexpected(what)
        if int(token) > limit:
            raise self.tokens.locate(LimitError(f"{what} is at most {limit}"), self.tokens.at)
        return int(self.tokens.take())

    def _instruction(self, guard: Leaf | None) -> None:
        tokens = self.tokens
        line = Line("instruction", tokens.at, (), guard)
        self._is_unchecked = not self._is_plain and tokens.accept(".unchecked")
        if self._is_unchecked and tokens.peek() == "(":
            line.effects = stated_effects(tokens)
        word, self._is_modified = tokens.peek(), False
        if word[0] in _NAME_START and word[0].isalpha():
            line.kind = "unchecked" if self._is_unchecked else "instruction"
            line.opcode = self._dotted_word()
        elif word == ".pragma" and guard is None:
            tokens.take()
            tokens.expect('"nounroll"')
            line.kind, line.opcode = "pragma", '.pragma "nounroll"'
        elif self._is_plain or not _is_dotted(word):
            raise tokens.unexpected("an instruction")
        elif word == ".keep" and not self._is_unchecked:
            tokens.take()
            line.kind = "keep"
        else:
            directives = "the directives are .reg, .keep, .unchecked and .pragma"
            raise self._error(tokens.at, f"{word} cannot stand here", directives)
        if line.kind != "pragma" and tokens.peek() not in (";", "}", END):
            line.operands = self._list(self._operand)
            line.is_modified = self._is_modified
        self._end_statement()
        self.lines.append(line)

    def _list(self, item: Callable[[], Node]) -> list[Node]:
        tokens, items = self.tokens, [item()]
        while tokens.items[tokens.at] == ",":
            tokens.at += 1
            items.append(item())
            if len(items) > limits.VECTOR_LENGTH:
                error = LimitError(f"a vector has at most {limits.VECTOR_LENGTH} elements")
                raise tokens.locate(error, tokens.at)
        return items

    def _operand(self) -> Node:
        tokens, token = self.tokens, self.tokens.peek()
        node: Node
        if token == "[":
            tokens.take()
            node = Nest("bracket", self._list(self._vector_or_leaf))
            tokens.expect("]")
            if isinstance(base := node.items[0], Name) and "." in base.entity.name:
                cause = f"{base.entity.name} is part of a vector, so it cannot be an address"
                raise self._error(base.at, cause, "move it to a register of its own")
            node.suffix = ".unified" * tokens.accept(".unified")
        elif (
            token[0] == "%"
            and not self.scopes.named(token, tokens.at)
            and not _is_selector(tokens.items[tokens.at + 1])
            and (axes := _sreg().whole(token))
        ):
            tokens.take()
            node = Nest("braces", axes)
        else:
            node = self._vector_or_leaf()
        return Nest("pair", [node, self._leaf()]) if tokens.accept("|") else node

    def _vector_or_leaf(self) -> Node:
        if not self.tokens.accept("{"):
            return (self.scopes.has_vectors and self._whole_vector()) or self._leaf()
        vector = Nest("braces", self._list(self._leaf))
        self.tokens.expect("}")
        return vector

    def _whole_vector(self) -> Nest | None:
        """A `.reg .v2` or `.v4` by its name alone, as its components in braces."""
        tokens = self.tokens
        mark = tokens.peek() if self._is_unchecked and tokens.peek() in _DIRECTIONS else ""
        at = tokens.at + len(mark)
        vector = (
            self.scopes.named(tokens.items[at], at) if is_identifier(tokens.items[at]) else None
        )
        if not (vector and vector.components) or _is_selector(tokens.items[at + 1]):
            return None
        tokens.at, direction = at + 1, _DIRECTIONS.get(mark, "read")
        return Nest("braces", [Name(part, at, direction=direction) for part in vector.components])

    def _leaf(self) -> Leaf:
        tokens = self.tokens
        at = tokens.at
        token, following = tokens.items[at], tokens.items[at + 1]
        if token[0] in _NAME_START and token not in self._number_names:
            tokens.at += 1
            if token == "_":
                return sink
            if following[0] == "." and _is_selector(following):
                token, following = token + tokens.take(), tokens.peek()
            selector = ""
            if "." in token and (selected := _SELECTED.fullmatch(token)):
                token, selector = selected.groups()
            meaning = self._meaning(token, at)
            if selector and (not isinstance(meaning, Entity) or token in self._number_names):
                raise self._error(at, f"only a register takes the selector .{selector}")
            if isinstance(meaning, Entity):
                name = Name(meaning, at, selector=selector)
                self._is_modified |= bool(selector)
                return self._with_suffixes(name) if following in _STARTS_SUFFIX else name
            return meaning + self._offset() if isinstance(meaning, Symbol) else meaning
        if token == "&" and not self._is_plain:
            tokens.take()
            try:
                return symbol(tokens.take()) + self._offset()
            except PtxError as error:
                raise tokens.locate(error, at) from None
        is_mark = token in ("!", "-") or (self._is_unchecked and token in _DIRECTIONS)
        if is_mark and following[0] in _NAME_START:
            tokens.at += 1
            leaf = self._leaf()
            if isinstance(leaf, Name) and not (token == "-" and leaf.entity.type is imm):
                leaf.negated, leaf.direction = token == "!", _DIRECTIONS.get(token, "read")
                leaf.minus = token == "-"
                self._is_modified |= leaf.minus
                return leaf
            tokens.at = at  # Such as `!WARP_SZ`.
        return self._constant()

    def _meaning(self, word: str, at: int) -> Entity | Special | Symbol:
        if entity := self.scopes.find(word, at):
            return entity
        whole = word.partition(".")[0]
        if (
            self.scopes.has_vectors
            and (vector := self.scopes.named(whole, at))
            and vector.components
        ):
            parts = listed(part.name for part in vector.components)
            raise self._error(at, f"{whole} is a vector, and here only {parts} can stand")
        special: Special | None = _sreg().named(word) if word[0] == "%" else None
        try:
            if special is None and self._is_unchecked:
                special = newer_special(word)
            meaning = special or self._resolve(word, at)
        except PtxError as error:
            raise self.tokens.locate(error, at) from None
        return self.scopes.add(word, meaning) if isinstance(meaning, Entity) else meaning

    def _constant(self) -> Constant:
        token = self.tokens.peek()
        if not (starts_constant(token) or token in self._constants or token == "!"):
            raise self.tokens.unexpected("an operand")
        return parse_constant(self.tokens, self._constants, self.used_constants)

    def _with_suffixes(self, name: Name) -> Name:
        tokens = self.tokens
        if not self._is_plain:
            name.spread = tokens.accept("...")
            if not name.spread and tokens.accept("["):
                name.index = self._count("an index", limits.VECTOR_LENGTH - 1)
                tokens.expect("]")
                if not name.selector and _SELECTED.fullmatch("v" + tokens.peek()):
                    name.selector, self._is_modified = tokens.take()[1:], True
        at, word = tokens.at + 1, tokens.items[tokens.at + 1]
        if tokens.peek() != "+" or word[0] not in _NAME_START or word in self._number_names:
            name.offset = self._offset()
        elif word != "_" and isinstance(offset := self._meaning(word, at), Entity):
            name.offset, tokens.at = offset, at + 1
        else:
            raise self._error(at, f"an offset is an integer, not {word}")
        return name

    def _offset(self) -> int:
        if self.tokens.peek() == "-":
            raise self._error(self.tokens.at, "PTX writes a negative offset as +-16")
        if not self.tokens.accept("+"):
            return 0
        at, offset = self.tokens.at, self._constant()
        if not isinstance(offset.number, int):
            raise self._error(at, f"an offset is an integer, not {offset.text}")
        return offset.number


def _is_selector(token: str) -> bool:
    """Whether a token, after a blank, is the `.x` or `.b0` of the name before it."""
    return token[0] == "." and (token[1:] in COMPONENTS or bool(_SELECTED.fullmatch("v" + token)))


def _is_dotted(token: str) -> bool:
    """Whether a token is a qualifier or a directive, rather than `...` or a number such as `.5`."""
    return token[0] == "." and token[1:2].isalpha()


@cache
def _sreg() -> Any:
    """The family of special registers, which like every family is loaded on first use."""
    return import_module("ptxasm.ops.sreg")
