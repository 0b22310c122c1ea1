"""What the parser makes of a text. Each `at` is the index of a token."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Literal

import attrs

from ptxasm.model.effects import Effect
from ptxasm.model.form import Form
from ptxasm.model.operands import Constant, Sink, Special, Symbol
from ptxasm.model.slots import Direction, Slot
from ptxasm.types import Type


@attrs.define(eq=False)
class Entity:
    """Something that the text names. Inference fills in a missing type and count."""

    name: str
    kind: Literal["operand", "temp", "label"]
    at: int
    type: Type | None = None
    count: int | None = None
    #: For a `.reg .v2` or `.v4`, its registers. Lines name only those.
    components: Sequence[Entity] = ()


@attrs.define(eq=False)
class Name:
    """One mention of an entity: `x`, `!p`, `acc[3]`, `acc...` or `p+16`."""

    entity: Entity
    at: int
    index: int | None = None
    spread: bool = False
    negated: bool = False
    offset: int | Entity = 0
    #: As stated in an unchecked statement.
    direction: Direction = "read"
    #: The `-` and the `b0` of a video instruction's `-a.b0`. Matching moves them into the op.
    minus: bool = False
    selector: str = ""


@attrs.define(eq=False)
class Nest:
    """Operands in `{ }` or `[ ]`, or the two of `d|p`."""

    kind: Literal["braces", "bracket", "pair"]
    items: list[Node]
    suffix: str = ""


Leaf = Name | Constant | Special | Symbol | Sink
Node = Leaf | Nest
#: Each slot of an instruction with what stands in it.
Pairs = list[tuple[Slot, list[Leaf]]]


@attrs.define(eq=False)
class Line:
    """One statement. `open` and `close` stand around a guarded `{ }`."""

    kind: Literal[
        "instruction", "unchecked", "keep", "pragma", "label", "open", "close", "unreadable"
    ]
    at: int
    operands: Sequence[Node] = ()
    guard: Leaf | None = None
    opcode: str = ""
    #: Those that an unchecked statement states.
    effects: Effect | None = None
    #: Some operand has a sign or a selector.
    is_modified: bool = False
    #: The reading that inference chose.
    form: Form | None = None
    pairs: Pairs = attrs.Factory(list)


def lengths(leaves: Sequence[Leaf]) -> list[int | None]:
    """How many registers each leaf stands for, or None for a vector of unknown length."""
    return [leaf.entity.count if isinstance(leaf, Name) and leaf.spread else 1 for leaf in leaves]


def size_of(leaves: Sequence[Leaf]) -> int | None:
    counts = lengths(leaves)
    return None if None in counts else sum(filter(None, counts))


def names_in(nodes: Sequence[Node]) -> Iterator[Name]:
    for node in nodes:
        if isinstance(node, Nest):
            yield from names_in(node.items)
        elif isinstance(node, Name):
            yield node
