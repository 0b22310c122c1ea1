"""What the parser makes of a text."""

from __future__ import annotations

from typing import Literal

from ptxasm.model.operands import Constant, Sink, Special, Symbol
from ptxasm.model.slots import Direction
from ptxasm.types import Type


class Entity:
    """Something that the text names: an operand, a temporary or a label."""

    __slots__ = ("at", "count", "kind", "name", "type")

    def __init__(
        self,
        name: str,
        kind: Literal["operand", "temp", "label"],
        at: int,
        type: Type | None = None,
    ) -> None:
        self.name, self.kind, self.type = name, kind, type
        #: The token where it first appears.
        self.at = at
        self.count: int | None = None


class Name:
    """One mention of an entity: `x`, `!p`, `acc[3]`, `acc...` or `p+16`."""

    __slots__ = ("at", "direction", "entity", "index", "negated", "offset", "spread")

    def __init__(self, entity: Entity, at: int) -> None:
        self.entity, self.at = entity, at
        self.index: int | None = None
        self.spread = self.negated = False
        self.offset: int | Name = 0
        #: As stated in an unchecked statement.
        self.direction: Direction = "read"


Leaf = Name | Constant | Special | Symbol | Sink


class Nest:
    """Operands in `{ }` or `[ ]`, or the two of `d|p`."""

    __slots__ = ("items", "kind", "suffix")

    def __init__(
        self, kind: Literal["braces", "bracket", "pair"], items: list[Node], suffix: str = ""
    ) -> None:
        self.kind, self.items, self.suffix = kind, items, suffix


Node = Leaf | Nest
LineKind = Literal["instruction", "unchecked", "keep", "pragma", "label", "open", "close"]


class Line:
    """One statement. `open` and `close` stand around a guarded `{ }`."""

    __slots__ = ("at", "guard", "kind", "opcode", "operands")

    def __init__(
        self, kind: LineKind, at: int, opcode: str, operands: list[Node], guard: Leaf | None = None
    ) -> None:
        self.kind, self.at, self.opcode = kind, at, opcode
        self.operands, self.guard = operands, guard
