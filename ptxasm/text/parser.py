"""Text to statements, with each name resolved in its scope. It knows no instruction."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache

from ptxasm import limits
from ptxasm.errors import LimitError, ParseError, PtxError, suggestion
from ptxasm.model.operands import Constant, Special, Symbol, sink, symbol
from ptxasm.text.syntax import Entity, Leaf, Line, Name, Nest, Node
from ptxasm.text.tokens import END, Tokens
from ptxasm.types import Type, label, type_named

_REGISTER_TYPES = "pred b8 b16 b32 b64 b128 u8 u16 u32 u64 s8 s16 s32 s64 f16 f16x2 f32 f64"
_NAME_START = frozenset("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_$%")
_ENDS_OPERAND = frozenset((",", ";", "}", "]", END))


class _Scope:
    def __init__(self, labels: dict[str, Entity], guarded: bool) -> None:
        self.names = labels
        #: `.reg .b32 t<8>` as `t` with the type and 8. A register exists once it is named.
        self.ranges: dict[str, tuple[Type, int]] = {}
        self.guarded = guarded


class Parser:
    """`lines` are the statements, and `entities` what they name, in order of first appearance."""

    def __init__(self, text: str | Tokens, constants: Mapping[str, Constant]) -> None:
        self.tokens = text if isinstance(text, Tokens) else Tokens(text)
        self.constants = constants
        self.used_constants: set[str] = set()
        self.lines: list[Line] = []
        self.entities: list[Entity] = []
        self._undeclared: dict[str, Entity] = {}
        self._labels = self._find_labels() if ":" in self.tokens.items else {}
        self._scopes = [_Scope(self._labels.get(-1, {}), False)]
        self._unchecked = False
        while self.tokens.peek() is not END:
            self._statement()
        if len(self._scopes) > 1:
            raise self.tokens.unexpected("'}'")

    def _error(self, message: str, at: int) -> ParseError:
        return self.tokens.locate(ParseError(message), at)

    def _find_labels(self) -> dict[int, dict[str, Entity]]:
        """The labels of each scope, by its opening token, since a branch may come before them."""
        items, opened = self.tokens.items, [-1]
        labels: dict[int, dict[str, Entity]] = {}
        for at, token in enumerate(items):
            if token == "{":
                opened.append(at)
            elif token == "}" and len(opened) > 1:
                opened.pop()
            elif token == ":" and _is_plain_name(name := items[at - 1]):
                if at > 1 and items[at - 2] not in ";{}:":
                    continue
                if name in labels.setdefault(opened[-1], {}):
                    raise self._error(f"the label {name} is placed twice", at - 1)
                labels[opened[-1]][name] = self._new(Entity(name, "label", at - 1, label))
        return labels

    def _new(self, entity: Entity) -> Entity:
        if len(self.entities) >= limits.REGISTERS:
            error = LimitError(f"a block has at most {limits.REGISTERS} registers and labels")
            raise self.tokens.locate(error, entity.at)
        self.entities.append(entity)
        return entity

    def _statement(self) -> None:
        tokens, at = self.tokens, self.tokens.at
        if len(self.lines) >= limits.STATEMENTS:
            raise LimitError(f"a block has at most {limits.STATEMENTS} statements")
        if tokens.accept(";"):
            return
        if len(self._scopes) > 1 and tokens.accept("}"):
            if self._scopes.pop().guarded:
                self.lines.append(Line("close", at, "", []))
            return
        word = tokens.peek()
        if tokens.items[at + 1] == ":" and word in self._scopes[-1].names:
            tokens.at += 2
            self.lines.append(Line("label", at, "", [Name(self._scopes[-1].names[word], at)]))
            return
        guard = self._leaf() if tokens.accept("@") else None
        if tokens.peek() == "{":
            self._open(guard)
        elif guard is None and word.split(".")[:2] == ["", "reg"]:
            self._declaration()
        else:
            self._instruction(guard)

    def _open(self, guard: Leaf | None) -> None:
        at = self.tokens.at
        if len(self._scopes) > limits.NESTING:
            raise self.tokens.locate(LimitError(f"braces nest at most {limits.NESTING} deep"), at)
        self.tokens.take()
        self._scopes.append(_Scope(self._labels.get(at, {}), guard is not None))
        if guard is not None:
            self.lines.append(Line("open", at, "", [], guard))

    def _end_statement(self, wanted: str) -> None:
        token = self.tokens.peek()
        closes_scope = token == "}" and len(self._scopes) > 1
        if not (self.tokens.accept(";") or token is END or closes_scope):
            raise self.tokens.unexpected(wanted)

    def _dotted_word(self) -> str:
        """A word, with any qualifiers that blanks or comments part from it."""
        word = self.tokens.take()
        while (token := self.tokens.peek())[0] == "." and token[1:2].isalpha():
            word += self.tokens.take()
            if len(word) > limits.TOKEN_LENGTH:
                raise LimitError(f"an opcode has at most {limits.TOKEN_LENGTH} characters")
        return word

    def _declaration(self) -> None:
        tokens, at, scope = self.tokens, self.tokens.at, self._scopes[-1]
        spelled = self._dotted_word().removeprefix(".reg").removeprefix(".")
        if spelled not in _REGISTER_TYPES.split():
            known = _REGISTER_TYPES.replace(" ", " .")
            raise self._error(f".reg takes one type of .{known}, not '.{spelled}'", at)
        while True:
            at = tokens.at
            if not _is_plain_name(tokens.peek()):
                raise tokens.unexpected("a register's name")
            name = tokens.take()
            if tokens.accept("<"):
                count = self._count("a number of registers", limits.REGISTERS)
                tokens.expect(">")
                is_new = scope.ranges.setdefault(name, new := (type_named(spelled), count)) is new
            elif is_new := name not in scope.names:
                scope.names[name] = self._new(Entity(name, "temp", at, type_named(spelled)))
            if not is_new:
                raise self._error(f"{name} is declared twice", at)
            if not tokens.accept(","):
                return self._end_statement("',' or ';'")

    def _count(self, what: str, limit: int) -> int:
        token = self.tokens.peek()
        if not (token.isascii() and token.isdigit()):
            raise self.tokens.unexpected(what)
        if int(token) > limit:
            raise self.tokens.locate(LimitError(f"{what} is at most {limit}"), self.tokens.at)
        return int(self.tokens.take())

    def _instruction(self, guard: Leaf | None) -> None:
        tokens = self.tokens
        line = Line("instruction", tokens.at, "", [], guard)
        if tokens.accept(".unchecked"):
            line.kind = "unchecked"
        self._unchecked = line.kind == "unchecked"
        word = tokens.peek()
        if word == ".keep" and not self._unchecked:
            line.kind = "keep"
            tokens.take()
        elif word == ".pragma" and guard is None:
            tokens.take()
            tokens.expect('"nounroll"')
            line.kind, line.opcode = "pragma", '.pragma "nounroll"'
        elif word[0] in _NAME_START and word[0].isalpha():
            line.opcode = self._dotted_word()
        elif word[0] == "." and word[1:2].isalpha():
            raise self._error(
                f"{word} cannot stand here; the directives are .reg, .keep, .unchecked and .pragma",
                tokens.at,
            )
        else:
            raise tokens.unexpected("an instruction")
        if line.kind != "pragma" and tokens.peek() not in (";", "}", END):
            line.operands = self._list(0)
        self._end_statement("',' or ';'")
        self.lines.append(line)

    def _list(self, depth: int) -> list[Node]:
        items = [self._operand(depth)]
        while self.tokens.accept(","):
            items.append(self._operand(depth))
            if len(items) > limits.VECTOR_LENGTH:
                error = LimitError(f"a vector has at most {limits.VECTOR_LENGTH} elements")
                raise self.tokens.locate(error, self.tokens.at)
        return items

    def _operand(self, depth: int) -> Node:
        """`depth` is 0 among a statement's operands, 1 within `[ ]` and 2 within `{ }`."""
        tokens = self.tokens
        token = tokens.items[tokens.at]
        node: Node
        if token == "{" and depth < 2:
            tokens.at += 1
            node = Nest("braces", self._list(2))
            tokens.expect("}")
        elif token == "[" and depth == 0:
            tokens.at += 1
            node = Nest("bracket", self._list(1))
            tokens.expect("]")
            node.suffix = ".unified" * tokens.accept(".unified")
        elif token[0] == "%" and depth == 0 and (axes := self._special_vector(token)):
            tokens.at += 1
            node = Nest("braces", [*axes])
        else:
            node = self._leaf()
        if depth == 0 and tokens.accept("|"):
            return Nest("pair", [node, self._leaf()])
        return node

    def _leaf(self) -> Leaf:
        tokens = self.tokens
        at = tokens.at
        token = tokens.items[at]
        if token[0] in _NAME_START and token not in self.constants and token != "WARP_SZ":
            tokens.at += 1
            if token == "_":
                return sink
            if token[0] == "%" and not self._declared(token, at):
                return self._special(token, at)
            name = Name(self._entity(token, at), at)
            return name if tokens.items[at + 1] in _ENDS_OPERAND else self._with_suffixes(name)
        if token == "&":
            return self._symbol()
        marks = ("!", "=", "+") if self._unchecked else ("!",)
        if token in marks and tokens.items[at + 1][0] in _NAME_START:
            tokens.at += 1
            if isinstance(leaf := self._leaf(), Name):
                leaf.negated = token == "!"
                leaf.direction = {"!": "read", "=": "write", "+": "read-write"}[token]  # type: ignore[assignment]
                return leaf
            tokens.at = at
        return self._constant()

    def _constant(self) -> Constant:
        from ptxasm.text.expressions import parse_constant, starts_constant

        token = self.tokens.peek()
        if not (starts_constant(token) or token in self.constants or token == "!"):
            raise self.tokens.unexpected("an operand")
        return parse_constant(self.tokens, self.constants, self.used_constants)

    def _with_suffixes(self, name: Name) -> Name:
        tokens = self.tokens
        name.spread = tokens.accept("...")
        if not name.spread and tokens.accept("["):
            name.index = self._count("an index", limits.VECTOR_LENGTH - 1)
            tokens.expect("]")
        following = tokens.items[tokens.at + 1]
        is_name = following[0] in _NAME_START and following not in (*self.constants, "WARP_SZ")
        if tokens.peek() == "+" and is_name:
            tokens.at += 2
            name.offset = Name(self._entity(following, tokens.at - 1), tokens.at - 1)
        else:
            name.offset = self._offset()
        return name

    def _offset(self) -> int:
        if self.tokens.peek() == "-":
            raise self._error("PTX writes a negative offset as +-16", self.tokens.at)
        if not self.tokens.accept("+"):
            return 0
        at, offset = self.tokens.at, self._constant()
        if not isinstance(offset.number, int):
            raise self._error(f"an offset is an integer, not {offset.text}", at)
        return offset.number

    def _symbol(self) -> Symbol:
        at = self.tokens.at
        self.tokens.take()
        try:
            return symbol(self.tokens.take()) + self._offset()
        except PtxError as error:
            raise self.tokens.locate(error, at) from None

    def _declared(self, name: str, at: int) -> Entity | None:
        for scope in reversed(self._scopes):
            if entity := scope.names.get(name):
                return entity
            if scope.ranges and (prefix := name.rstrip("0123456789")) != name:
                type, count = scope.ranges.get(prefix, (None, 0))
                if (index := int(name[len(prefix) :])) < count:
                    exact = f"{prefix}{index}"
                    if exact not in scope.names:
                        scope.names[exact] = self._new(Entity(exact, "temp", at, type))
                    return scope.names[exact]
        return None

    def _entity(self, name: str, at: int) -> Entity:
        if entity := self._declared(name, at) or self._undeclared.get(name):
            return entity
        if name[0] == "$" and name[1:].isdigit():
            raise self._error(
                f"{name} is an operand number; give it a name, or use ptxasm.lift", at
            )
        if not _is_plain_name(name) or name[0] == "%":
            hint = "; is a ';' missing before it?" if "." in name else ""
            raise self._error(f"{name} cannot be a name{hint}", at)
        entity = Entity(name, "temp" if name[0] == "$" else "operand", at)
        return self._undeclared.setdefault(name, self._new(entity))

    def _special_vector(self, name: str) -> list[Special]:
        from ptxasm.ops.sreg import whole

        return [] if self._declared(name, self.tokens.at) else whole(name)

    def _special(self, name: str, at: int) -> Special:
        known = _special_registers()
        if name in known:
            return known[name]
        if name[1:].isdigit():
            raise self._error(
                f"{name} is an operand number; give it a name, or use ptxasm.lift", at
            )
        hint = suggestion(name, known) or f"; write {name[1:] or 'a name'} for an operand"
        raise self._error(f"{name} is neither a special register nor a declared .reg{hint}", at)


def _is_plain_name(token: str) -> bool:
    is_word = token[0] in _NAME_START and "." not in token and ":" not in token
    return is_word and token not in ("_", "$", "%", "WARP_SZ")


@cache
def _special_registers() -> Mapping[str, Special]:
    from ptxasm.ops.sreg import REGISTERS

    return REGISTERS
