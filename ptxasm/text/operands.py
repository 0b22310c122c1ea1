"""The operands of one statement, with each name resolved in its scope."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from functools import cache
from importlib import import_module
from typing import Any

from ptxasm import limits
from ptxasm.errors import LimitError, ParseError, PtxError, did_you_mean, listed
from ptxasm.model.operands import Constant, Special, Symbol, sink, symbol
from ptxasm.model.slots import Direction
from ptxasm.text.expressions import parse_constant, starts_constant
from ptxasm.text.scopes import COMPONENTS, Scopes, is_identifier
from ptxasm.text.syntax import Entity, Leaf, Line, Name, Nest, Node
from ptxasm.text.tokens import Tokens
from ptxasm.text.unchecked import newer_special
from ptxasm.types import imm

_NAME_START = frozenset("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_$%")
_STARTS_SUFFIX = frozenset(("...", "[", "+", "-"))
_SELECTED = re.compile(r"([^.]+)\.([bh][0-9]+)")
_DIRECTIONS: dict[str, Direction] = {"=": "write", "+": "read-write"}

#: Given a word that the text does not declare and its token, says what it means or raises.
Resolver = Callable[[str, int], Entity | Symbol]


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


class OperandParser:
    """The part of `Parser` that reads operands."""

    def __init__(
        self, tokens: Tokens, constants: Mapping[str, Constant], resolve: Resolver, is_plain: bool
    ) -> None:
        self.tokens, self.scopes = tokens, Scopes(tokens)
        self.used_constants: set[str] = set()
        self._constants, self._resolve, self._is_plain = constants, resolve, is_plain
        self._number_names = {*constants, "WARP_SZ"}
        self._is_unchecked = self._is_modified = False

    def _guard(self) -> Leaf:
        self._is_unchecked = False
        guard = self._leaf()
        if isinstance(guard, Name) and (guard.minus or guard.selector):
            cause = "a guard takes no sign or selector"
            raise self.tokens.error(guard.at, cause, "negate it with !")
        return guard

    def _fill(self, line: Line) -> None:
        self._is_unchecked, self._is_modified = line.kind == "unchecked", False
        line.operands = self._list(self._operand)
        line.is_modified = self._is_modified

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
                raise self.tokens.error(base.at, cause, "move it to a register of its own")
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
        vector = self.scopes.named(tokens.items[at], at)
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
            if "." in token and (selected := _SELECTED.fullmatch(token)):
                return self._with_suffixes(self._selected(selected[1], selected[2], at))
            meaning = self._meaning(token, at)
            if isinstance(meaning, Entity):
                name = Name(meaning, at)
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

    def _selected(self, word: str, selector: str, at: int) -> Name:
        if not isinstance(meaning := self._meaning(word, at), Entity) or word in self._number_names:
            raise self.tokens.error(at, f"only a register takes the selector .{selector}")
        self._is_modified = True
        return Name(meaning, at, selector=selector)

    def _meaning(self, word: str, at: int) -> Entity | Special | Symbol:
        scopes = self.scopes
        if entity := (scopes.find if scopes.has_vectors else scopes.named)(word, at):
            return entity
        vector = scopes.has_vectors and scopes.named(word.partition(".")[0], at)
        if vector and vector.components:
            parts = listed(part.name for part in vector.components)
            cause = f"{word.partition('.')[0]} is a vector, and here only {parts} can stand"
            raise self.tokens.error(at, cause)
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
                name.index = tokens.count("an index", limits.VECTOR_LENGTH - 1)
                tokens.expect("]")
                # After a guard comes an opcode, which may end in `.b32` too.
                is_dotted = tokens.peek()[0] == "."
                if is_dotted and not name.selector and _SELECTED.fullmatch("v" + tokens.peek()):
                    name.selector, self._is_modified = tokens.take()[1:], True
        at, word = tokens.at + 1, tokens.items[tokens.at + 1]
        if tokens.peek() != "+" or word[0] not in _NAME_START or word in self._number_names:
            name.offset = self._offset()
        elif word != "_" and isinstance(offset := self._meaning(word, at), Entity):
            name.offset, tokens.at = offset, at + 1
        else:
            raise self.tokens.error(at, f"an offset is an integer, not {word}")
        return name

    def _offset(self) -> int:
        if self.tokens.peek() == "-":
            raise self.tokens.error(self.tokens.at, "PTX writes a negative offset as +-16")
        if not self.tokens.accept("+"):
            return 0
        at, offset = self.tokens.at, self._constant()
        if not isinstance(offset.number, int):
            raise self.tokens.error(at, f"an offset is an integer, not {offset.text}")
        return offset.number


def _is_selector(token: str) -> bool:
    """Whether a token, after a blank, is the `.x` or `.b0` of the name before it."""
    return token[0] == "." and (token[1:] in COMPONENTS or bool(_SELECTED.fullmatch("v" + token)))


@cache
def _sreg() -> Any:
    """The family of special registers, which like every family is loaded on first use."""
    return import_module("ptxasm.ops.sreg")
