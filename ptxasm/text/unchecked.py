"""Statements that the catalogue lacks: what they state, and the slots that their operands show."""

from __future__ import annotations

import re

from ptxasm.errors import OperandError, ParseError, listed
from ptxasm.flow.steps import keep_form
from ptxasm.model.effects import IMPLIED, STATED, UNKNOWN, Effect
from ptxasm.model.form import Form, FormKind, plain_form
from ptxasm.model.operands import Special
from ptxasm.model.slots import Group, Slot
from ptxasm.targets import ANY
from ptxasm.text.syntax import Leaf, Line, Name, Nest, Node, Pairs, size_of
from ptxasm.text.tokens import Tokens
from ptxasm.types import b32

# Compilers call their own registers `%r1`, `%rd7` and so on.
_NEWER_SPECIAL = re.compile(
    r"%(?!(p|r[sdql]?|fd?|hh?)[0-9]+(\.|$))[A-Za-z]\w*(\.[xyzw])?", re.ASCII
)


def stated_effects(tokens: Tokens) -> Effect:
    """Read `(loads, acquires)`."""
    start, words = tokens.at, list[str]()
    while tokens.accept("," if words else "("):
        if tokens.peek() not in STATED:
            raise tokens.unexpected(listed(STATED))
        words.append(tokens.take())
    tokens.expect(")")
    effects = Effect.NONE
    for word in words:
        effects |= STATED[word]
    if effects and "pure" in words:
        raise tokens.error(start, "a pure statement has no other effect")
    return effects


def newer_special(word: str) -> Special | None:
    """A special register that the catalogue lacks, if `word` can be one. It has any type."""
    return Special(word, b32, ANY) if _NEWER_SPECIAL.fullmatch(word) else None


def unlisted(line: Line) -> tuple[Form, Pairs]:
    """The reading of a line that is no instruction of the catalogue."""
    pairs: Pairs = []
    if line.kind == "keep":
        names = [x for node in line.operands for x in _items(node)]
        if not names or line.is_modified or not all(isinstance(name, Name) for name in names):
            raise OperandError(".keep takes registers")
        form = keep_form(_own_slot(Nest("braces", names), pairs).count)
        return form, [(form.slots[0], pairs[0][1])]
    layout = [
        Group(node.kind, tuple(_own_slot(item, pairs) for item in node.items))
        if isinstance(node, Nest) and node.kind != "braces" and len(node.items) > 1
        else _own_slot(node, pairs)
        for node in line.operands
    ]
    if line.kind != "unchecked":
        return plain_form(FormKind.PRAGMA, line.opcode, ()), pairs
    effects = UNKNOWN
    if line.effects is not None:
        effects = _checked(line.opcode, line.effects, pairs)
        if described := _with_access(effects, pairs):
            layout = [described.get(item, item) for item in layout]
            pairs = [(described.get(slot, slot), leaves) for slot, leaves in pairs]
    return plain_form(FormKind.UNCHECKED, line.opcode, tuple(layout), effects), pairs


def _checked(opcode: str, stated: Effect, pairs: Pairs) -> Effect:
    """The stated effects, with those of qualifiers that mean the same in every instruction."""
    effects = stated
    for qualifier in opcode.split(".")[1:]:
        if qualifier in IMPLIED:
            if not stated:
                raise OperandError(f"an instruction with .{qualifier} is not pure")
            effects |= IMPLIED[qualifier]
    if (Effect.ACQUIRES | Effect.RELEASES) & effects:
        effects |= Effect.CLOBBER
    if not effects and all(slot.direction == "read" for slot, _ in pairs):
        raise OperandError(
            f"{opcode} is stated pure and writes nothing, so it would be dropped",
            "mark its results with =",
        )
    return effects


def _with_access(effects: Effect, pairs: Pairs) -> dict[Slot | Group, Slot]:
    """Address slots that know their state space, and what a plain load finds there."""
    addresses = [(s, x) for s, (x, *_) in pairs if s.address and isinstance(x, Name)]
    results = {
        leaf.entity.type
        for slot, leaves in pairs
        for leaf in (leaves if slot.direction != "read" else ())
        if isinstance(leaf, Name)
    }
    is_load = Effect.LOADS in effects and len(addresses) == len(results) == 1
    holds = results.pop() if is_load else None
    return {
        slot: slot._replace(type=type, holds=holds if holds and holds.kind == "bits" else None)
        for slot, name in addresses
        if (type := name.entity.type) and type.space
    }


def _items(node: Node) -> list[Node]:
    return node.items if isinstance(node, Nest) else [node]


def _own_slot(node: Node, pairs: Pairs) -> Slot:
    """A slot that takes anything in the shape of `node`. Both are added to `pairs`."""
    leaves: list[Leaf] = [item for item in _items(node) if not isinstance(item, Nest)]
    if len(leaves) < len(_items(node)):
        raise ParseError("these operands nest too deeply")
    kind, suffix = (node.kind, node.suffix) if isinstance(node, Nest) else (None, "")
    count = size_of(leaves) if kind == "braces" else None
    if kind == "braces" and count is None:
        raise OperandError("the length of a vector here is unknown", "give a type such as 'f32[4]'")
    directions = {leaf.direction for leaf in leaves if isinstance(leaf, Name)} or {"read"}
    if len(directions) > 1:
        raise OperandError("the registers of one vector have one direction: all =, all + or none")
    slot = Slot(
        f"operand{len(pairs)}", None, directions.pop(), count, address=kind == "bracket",
        suffix=suffix, immediate=True, sink=True, special=True, symbol=True,
    )  # fmt: skip
    if isinstance(node, Name) and (node.minus or node.selector):
        slot = slot._replace(sign="-" * node.minus, selector=node.selector and f".{node.selector}")
    pairs.append((slot, leaves))
    return slot
