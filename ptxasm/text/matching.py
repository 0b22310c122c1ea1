"""Finding the slot of each operand of a statement."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, combinations, repeat

import attrs

from ptxasm.errors import OperandError, QualifierError
from ptxasm.model.declaration import make
from ptxasm.model.form import Form
from ptxasm.model.op import Op
from ptxasm.model.operands import Constant, sink
from ptxasm.model.slots import Group, Layout, Slot, punctuated
from ptxasm.text.opcodes import ops_for
from ptxasm.text.syntax import Entity, Line, Name, Nest, Node, Pairs, names_in, size_of
from ptxasm.text.unchecked import unlisted
from ptxasm.types import Type, pred

#: A form that a line can stand for, and where its operands then go.
Reading = tuple[Form, Pairs]


def readings(line: Line) -> list[Reading]:
    """Each way in which the operands, by their shapes alone, fit the instruction."""
    if line.is_modified:
        _refuse_nested_modifiers(line.operands)
    if line.kind != "instruction":
        return [unlisted(line)]
    ops = ops_for(line.opcode)
    forms = [(_modified(op, line) if line.is_modified else op).form for op in ops]
    found = [(form, pairs) for form in forms for pairs in _fillings(form.layout, line.operands)]
    if found:
        return sorted(found, key=lambda reading: _wrong_counts(reading[1])) if found[1:] else found
    syntaxes = dict.fromkeys(syntax(form.layout) or "no operands" for form in forms)
    hint = ""
    if any(slot.count for form in forms for slot in form.slots):
        hint = " (a vector is written {a, b} or {name...})"
    raise OperandError(f"{line.opcode} takes {'; or '.join(list(syntaxes)[:4])}{hint}")


def _refuse_nested_modifiers(operands: Sequence[Node]) -> None:
    for name in names_in([node for node in operands if isinstance(node, Nest)]):
        if name.minus or name.selector:
            raise OperandError(f"{name.entity.name} takes no sign or selector here")


def _modified(op: Op, line: Line) -> Op:
    """`op` with the signs and selectors of the line's operands as its fields."""
    fields = {(m.operand, m.kind): field for field, m in op.declaration.modifiers.items()}
    chosen: dict[str, object] = attrs.asdict(op)  # type: ignore[arg-type]
    # An instruction that has any writes its operands in the order of its call.
    for operand, node in zip(chain(op.signature.names, repeat("")), line.operands, strict=False):
        if not isinstance(node, Name):
            continue
        name = node.entity.name
        if node.minus:
            if (operand, "sign") not in fields:
                raise OperandError(f"{line.opcode} cannot negate {name}", "use neg or sub first")
            chosen[fields[operand, "sign"]] = True
        if node.selector:
            if (operand, "selector") not in fields:
                raise OperandError(f"{line.opcode} takes no selector .{node.selector} on {name}")
            chosen[fields[operand, "selector"]] = node.selector
    try:
        return make(type(op), chosen)
    except QualifierError as error:
        raise OperandError(error.cause, error.correction) from None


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
    text, is_led = "", False
    for before, slot, after in punctuated(layout):
        name = f"{{{slot.name} x {slot.count}}}" if slot.count else slot.name
        name = f"[{slot.name}]{slot.suffix}" if slot.address else name
        part = f"{before}{'{' * slot.leads}{name[is_led:]}"
        text, is_led = text + (f"({part})" if slot.optional else part) + after, slot.leads
    return text.replace(", ", "", 1)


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
        inner = next(_fillings(item.slots, _parted(item.slots, node.items)), None)
        pairs += inner or ()
        return inner is not None and not node.suffix
    if not isinstance(node, Nest):
        pairs.append((item, [node]))
        if item.count is None:
            return not item.address
        return (item.whole_sink and node is sink) or (item.bare and isinstance(node, Name))
    pairs.append((item, node.items))  # type: ignore[arg-type]
    if item.whole_sink and node.items == [sink]:  # Braces around it would make it one element.
        return False
    if not item.address:
        return node.kind == "braces" and (item.braced or item.count is not None)
    is_single = len(node.items) == 1 and not isinstance(node.items[0], Nest)
    return node.kind == "bracket" and is_single and node.suffix == item.suffix


def _parted(slots: Sequence[Slot], nodes: list[Node]) -> list[Node]:
    """Where the last braces are shared by two slots, their first element as a node of its own."""
    if not any(slot.leads for slot in slots):
        return nodes
    *before, last = nodes
    if not isinstance(last, Nest) or last.kind != "braces" or len(last.items) < 2:
        return []
    return [*before, last.items[0], Nest("braces", last.items[1:])]


def _wrong_counts(pairs: Pairs) -> int:
    sizes = ((slot.count or 1, size_of(leaves)) for slot, leaves in pairs)
    return sum(size is not None and size != wanted for wanted, size in sizes)
