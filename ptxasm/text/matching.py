"""Finding the slot of each operand of a statement."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations, repeat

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
    """Each way to give one entry of the layout to each operand."""
    left_out = len(layout) - len(nodes)
    if left_out == 0:
        pairs: Pairs = []
        if all(map(_fill, layout, nodes, repeat(pairs))):
            yield pairs
    elif left_out > 0:
        optional = [i for i, item in enumerate(layout) if isinstance(item, Slot) and item.optional]
        for absent in combinations(optional[::-1], left_out):  # Later ones are left out first.
            yield from _fillings(tuple(x for i, x in enumerate(layout) if i not in absent), nodes)


def _fill(item: Slot | Group, node: Node, pairs: Pairs) -> bool:
    """Add what stands in the slots of `item` to `pairs`, and tell whether its shape fits."""
    if isinstance(item, Group):
        if not isinstance(node, Nest) or node.kind != item.kind:
            is_half = item.kind == "pair" and item.slots[1].optional  # `d` for `d|p`.
            return is_half and _fill(item.slots[0], node, pairs)
        inner = next(_fillings(item.slots, node.items), None)
        pairs += inner or ()
        return inner is not None and not node.suffix
    if not isinstance(node, Nest):
        pairs.append((item, [node]))
        return item.count is None and not item.address
    pairs.append((item, node.items))  # type: ignore[arg-type]
    if not item.address:
        return node.kind == "braces" and (item.braced or item.count is not None)
    is_single = len(node.items) == 1 and not isinstance(node.items[0], Nest)
    return node.kind == "bracket" and is_single and node.suffix == item.suffix


def _wrong_counts(pairs: Pairs) -> int:
    sizes = ((slot.count or 1, _size(leaves)) for slot, leaves in pairs)
    return sum(size is not None and size != wanted for wanted, size in sizes)


def lengths(leaves: Sequence[Leaf]) -> list[int | None]:
    """How many registers each leaf stands for, or None for a vector of unknown length."""
    return [leaf.entity.count if isinstance(leaf, Name) and leaf.spread else 1 for leaf in leaves]


def _size(leaves: Sequence[Leaf]) -> int | None:
    counts = lengths(leaves)
    return None if None in counts else sum(filter(None, counts))


def _unlisted(line: Line) -> Reading:
    """A statement that the catalogue lacks has the slots that its own operands show."""
    pairs: Pairs = []
    if line.kind == "keep":
        names = [x for node in line.operands for x in _items(node)]
        if not names or not all(isinstance(name, Name) for name in names):
            raise OperandError(".keep takes registers")
        form = keep_form(_own_slot(Nest("braces", names), pairs).count)
        return form, [(form.slots[0], pairs[0][1])]
    layout = tuple(
        Group(node.kind, tuple(_own_slot(item, pairs) for item in node.items))
        if isinstance(node, Nest) and node.kind != "braces" and len(node.items) > 1
        else _own_slot(node, pairs)
        for node in line.operands
    )
    if line.kind == "unchecked":
        return plain_form(FormKind.UNCHECKED, line.opcode, layout, ISSUE), pairs
    return plain_form(FormKind.PRAGMA, line.opcode, ()), pairs


def _items(node: Node) -> list[Node]:
    return node.items if isinstance(node, Nest) else [node]


def _own_slot(node: Node, pairs: Pairs) -> Slot:
    """A slot that takes anything in the shape of `node`. Both are added to `pairs`."""
    leaves = [item for item in _items(node) if not isinstance(item, Nest)]
    if len(leaves) < len(_items(node)):
        raise ParseError("these operands nest too deeply")
    kind, suffix = (node.kind, node.suffix) if isinstance(node, Nest) else (None, "")
    count = _size(leaves) if kind == "braces" else None
    if kind == "braces" and count is None:
        raise OperandError("the length of a vector here is unknown", "give a type such as 'f32[4]'")
    directions = {leaf.direction for leaf in leaves if isinstance(leaf, Name)} or {"read"}
    if len(directions) > 1:
        raise OperandError("the registers of one vector have one direction: all =, all + or none")
    slot = Slot(
        f"operand{len(pairs)}", None, directions.pop(), count, address=kind == "bracket",
        suffix=suffix, immediate=True, sink=True, special=True, symbol=True,
    )  # fmt: skip
    pairs.append((slot, leaves))
    return slot
