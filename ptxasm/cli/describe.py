"""An op class in words, for `explain`, `list` and the reference pages."""

from __future__ import annotations

import inspect
import re
import textwrap

from ptxasm.errors import listed
from ptxasm.model import Effect, Op, Slot
from ptxasm.model.modifiers import Modifier
from ptxasm.model.pattern import Domain
from ptxasm.model.search import representatives
from ptxasm.targets import Needs
from ptxasm.text.matching import syntax
from ptxasm.types import label

_EFFECTS = {
    Effect.SIDE: "side effects",
    Effect.CLOBBER: "memory clobber",
    Effect.CONVERGENT: "convergent",
    Effect.ONCE: "not to be repeated",
    Effect.ALIGNED: "whole warp",
    Effect.MEETS_WARP: "waits for other lanes",
    Effect.MEETS_WARPS: "needs other warps",
    Effect.LOADS: "loads",
    Effect.STORES: "stores",
    Effect.ACQUIRES: "acquires",
    Effect.RELEASES: "releases",
    Effect.WAITS: "waits for asynchronous work",
    Effect.STOPS: "ends the thread",
    Effect.READS_CARRY: "reads the carry",
    Effect.APART: "keeps results and sources in different registers",
    Effect.WRITES_CARRY: "writes the carry",
}
_WIDTH = 100


def class_name(cls: type[Op]) -> str:
    return f"{cls.declaration.family}.{cls.__name__}"


def syntax_of(cls: type[Op]) -> str:
    """The opcode with `<field>` for each choice, and `{ }` around what may be left out."""
    text = cls.declaration.head
    for piece in cls.declaration.pattern.pieces:
        fixed = len(piece.spellings) == 1
        word = next(iter(piece.spellings)) if fixed else re.sub(r"{(\w+)}", r"<\1>", piece.source)
        optional = any(values[0] is None or values[0] is False for values in piece.domains)
        text += f"{{.{word}}}" if optional else f".{word}"
    return text


def reach(cls: type[Op]) -> Needs:
    """The targets and versions that have some form of the class."""
    ops = representatives(cls)
    needs = next(ops).needs
    while needs != cls.declaration.needs and (op := next(ops, None)):
        needs |= op.needs
    return needs


def describe(cls: type[Op], op: Op | None = None) -> str:
    """The reference entry of a class, or of one of its forms."""
    declaration = cls.declaration
    example = op or next(representatives(cls))
    operands = {slot.name: _operand(slot) for slot in example.slots}
    for other in () if op else representatives(cls):
        if len(operands) == len(cls.signature.names):
            break
        for slot in other.slots:
            operands.setdefault(slot.name, _operand(slot) + ", in other forms")
    needs = op.needs if op else reach(cls)
    since: dict[Needs, list[str]] = {}
    pieces = declaration.pattern.pieces
    for qualifier, need in () if op else declaration.since.items():
        if need & needs != needs and any(piece.read(qualifier) is not None for piece in pieces):
            since.setdefault(need & needs, []).append("." + qualifier)
    sections = {
        "Qualifiers": [(name, _choices(cls, name)) for name in declaration.domains],
        "Written on operands": [
            (f, _modifier(m, declaration.all_domains[f])) for f, m in declaration.modifiers.items()
        ],
        "Operands": list(operands.items()),
        "Effects": [
            ("", ", ".join(w for e, w in _EFFECTS.items() if e in example.effects) or "pure")
        ],
        "Needs": [("", repr(needs)), *(("", f"{' '.join(q)}: {n}") for n, q in since.items())],
        "Example": [("", repr(example)), ("", _example(example))],
    }
    lines = [f"{class_name(cls)}: {op.opcode if op else syntax_of(cls)}", ""]
    lines += textwrap.wrap(" ".join((inspect.getdoc(cls) or "").split()), _WIDTH)
    for title, rows in sections.items():
        width = max((len(name) + 2 for name, _ in rows if name), default=0)
        lines += ["", title] if rows else []
        for name, text in rows:
            indent = f"  {name:{width}}"
            lines += textwrap.wrap(
                text, _WIDTH, initial_indent=indent, subsequent_indent=" " * (len(indent) + 2),
                break_long_words=False, break_on_hyphens=False,
            )  # fmt: skip
    return "\n".join(lines)


def _choices(cls: type[Op], field: str) -> str:
    domain, defaults = cls.declaration.domains[field], cls.declaration.defaults
    return listed(domain) + (f" (default {defaults[field]})" if field in defaults else "")


def _modifier(modifier: Modifier, domain: Domain) -> str:
    written = f"-{modifier.operand}" if modifier.kind == "sign" else f"{modifier.operand}.<it>"
    choices = modifier.choices or listed(domain)
    return f"{written}: {choices} (default {modifier.default})"


def _operand(slot: Slot) -> str:
    type = f"{slot.type}[{slot.count}]" if slot.count else str(slot.type)
    notes = {
        "a constant": not slot.register,
        listed(slot.values or ("",)): slot.values,
        f"default {slot.default}": slot.default is not None,
        f"{'lanes' if slot.count else 'lane'} {listed(slot.lanes or ('',), 'and')}": slot.lanes,
        f"aligned to {slot.aligned_to or slot.alignment}": slot.alignment > 1,
        "or a wider register": slot.wider,
        "optional": slot.optional or slot.unwanted,
    }
    return ", ".join([slot.direction, type, *(note for note, holds in notes.items() if holds)])


def _example(op: Op) -> str:
    if any(slot.type is label for slot in op.slots) or Effect.READS_CARRY in op.effects:
        return f"{op.opcode} {syntax(op.form.layout)};"
    text = op.asm().render("ptx").code
    return re.sub(r"{(\w+)0, \1\d+, [^{}]*}", r"{\1...}", text)
