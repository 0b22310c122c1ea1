"""Finding the slot of each operand of a statement."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations

from ptxasm.errors import OperandError, ParseError
from ptxasm.flow.steps import keep_form
from ptxasm.model.effects import ISSUE
from ptxasm.model.form import Form, FormKind, plain_form
from ptxasm.model.operands import Constant
from ptxasm.model.slots import Group, Layout, Slot
from ptxasm.text.opcodes import ops_for
from ptxasm.text.syntax import Entity, Leaf, Line, Name, Nest, Node, Pairs
from ptxasm.types import Type, pred

#: A form that a line can stand for, and where its operands then go.
Reading = tuple[Form, Pairs]
_GrowingPairs = list[tuple[Slot, Sequence[Leaf]]]


def readings(line: Line) -> list[Reading]:
    """Each way in which the operands, by their shapes alone, fit the instruction."""
    if line.kind != "instruction":
        return [_unlisted(line)]
    forms = [op.form for op in ops_for(line.opcode)]
    found = [(form, pairs) for form in forms for pairs in _fillings(form.layout, line.operands)]
    if found:
        return sorted(found, key=lambda reading: _wrong_counts(reading[1])) if found[1:] else found
    syntaxes = dict.fromkeys(syntax(form.layout) or "no operands" for form in forms)
    hint = ""
    if any(slot.count for form in forms for slot in form.slots):
        hint = " (a vector is written {a, b} or {name...})"
    raise OperandError(f"{line.opcode} takes {'; or '.join(list(syntaxes)[:4])}{hint}")


def fits_types(pairs: Pairs, type_of: Callable[[Entity], Type | None]) -> bool:
    """Whether the operands fit, as far as their types are known."""
    for slot, leaves in pairs:
        for leaf in leaves:
            if isinstance(leaf, Name):
                type = type_of(leaf.entity) or (pred if leaf.negated else None)
                if type and not slot.takes(type):
                    return False
            elif isinstance(leaf, Constant) and slot.type is pred and leaf.number not in (0, 1):
                return False
    return True


def syntax(layout: Layout) -> str:
    """The operands as the manual writes them. `(, x)` is optional."""
    text = ""
    for item in layout:
        if isinstance(item, Slot):
            part = f"{', ' * bool(text)}{_slot_syntax(item)}"
            text += f"({part})" if item.optional else part
        elif item.kind == "bracket":
            text += f"{', ' * bool(text)}[{syntax(item.slots)}]"
        else:
            first, second = item.slots
            other = f"(|{second.name})" if second.optional else f"|{second.name}"
            text += f"{', ' * bool(text)}{_slot_syntax(first)}{other}"
    return text


def _slot_syntax(slot: Slot) -> str:
    if slot.address:
        return f"[{slot.name}]{slot.suffix}"
    return slot.name if slot.count is None else f"{{{slot.name} x {slot.count}}}"


def _fillings(layout: Layout, nodes: Sequence[Node]) -> Iterator[Pairs]:
    optional = [i for i, item in enumerate(layout) if isinstance(item, Slot) and item.optional]
    left_out = len(layout) - len(nodes)
    # Later operands are left out first.
    for absent in combinations(optional[::-1], left_out) if left_out >= 0 else ():
        present = [item for index, item in enumerate(layout) if index not in absent]
        pairs: _GrowingPairs = []
        if all(_fill(item, node, pairs) for item, node in zip(present, nodes, strict=True)):
            yield pairs


def _fill(item: Slot | Group, node: Node, pairs: _GrowingPairs) -> bool:
    kind = node.kind if isinstance(node, Nest) else None
    items: Sequence[Node] = node.items if isinstance(node, Nest) else (node,)
    suffix = node.suffix if isinstance(node, Nest) else ""
    if isinstance(item, Group):
        if item.kind == "pair" and kind != "pair":
            return item.slots[1].optional and _fill(item.slots[0], node, pairs)
        inner = next(_fillings(item.slots, items), None) if kind == item.kind else None
        pairs += inner or ()
        return inner is not None and not suffix
    if item.address:
        fitting = kind == "bracket" and len(items) == 1 and suffix == item.suffix
        fitting = fitting and not isinstance(items[0], Nest)
    elif item.count is None:
        fitting = kind is None or (kind == "braces" and item.braced)
    else:
        fitting = kind == "braces"
    pairs.append((item, items))  # type: ignore[arg-type]
    return fitting


def _wrong_counts(pairs: Pairs) -> int:
    sizes = ((slot.count or 1, _size(leaves)) for slot, leaves in pairs)
    return sum(size is not None and size != wanted for wanted, size in sizes)


def _size(leaves: Sequence[Leaf]) -> int | None:
    """How many registers these are, if that is known."""
    counts = [leaf.entity.count if isinstance(leaf, Name) and leaf.spread else 1 for leaf in leaves]
    return None if None in counts else sum(filter(None, counts))


def _unlisted(line: Line) -> Reading:
    """A statement that the catalogue lacks has the slots that its own operands show."""
    pairs: _GrowingPairs = []

    def slot_for(node: Node) -> Slot:
        leaves: Sequence[Leaf] = node.items if isinstance(node, Nest) else (node,)  # type: ignore[assignment]
        if any(isinstance(leaf, Nest) for leaf in leaves):
            raise ParseError("these operands nest too deeply")
        kind, count = (node.kind, _size(leaves)) if isinstance(node, Nest) else (None, None)
        if kind == "braces" and count is None:
            raise OperandError(
                "the length of a vector here is unknown", "give a type such as 'f32[4]'"
            )
        directions = {leaf.direction for leaf in leaves if isinstance(leaf, Name)} or {"read"}
        if len(directions) > 1:
            raise OperandError(
                "the registers of one vector have one direction: all =, all + or none"
            )
        slot = Slot(
            f"operand{len(pairs)}", None, directions.pop(), count if kind == "braces" else None,
            immediate=True, sink=True, special=True, symbol=True,
            address=kind == "bracket", suffix=node.suffix if isinstance(node, Nest) else "",
        )  # fmt: skip
        pairs.append((slot, leaves))
        return slot

    def entry_for(node: Node) -> Slot | Group:
        if isinstance(node, Nest) and node.kind != "braces" and len(node.items) > 1:
            return Group(node.kind, tuple(map(slot_for, node.items)))
        return slot_for(node)

    if line.kind == "keep":
        items = [
            x for node in line.operands for x in (node.items if isinstance(node, Nest) else [node])
        ]
        if not items or not all(isinstance(item, Name) for item in items):
            raise OperandError(".keep takes registers")
        form = keep_form(slot_for(Nest("braces", items)).count)
        return form, [(form.slots[0], pairs[0][1])]
    layout = tuple(map(entry_for, line.operands))
    if line.kind == "unchecked":
        return plain_form(FormKind.UNCHECKED, line.opcode, layout, ISSUE), pairs
    return plain_form(FormKind.PRAGMA, line.opcode, ()), pairs
