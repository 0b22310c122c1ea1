"""Statements to ask about: each class's legal and illegal forms, and near misses of them."""

from __future__ import annotations

import random
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from math import prod
from typing import NamedTuple

import attrs

import ptxasm
from ptxasm.errors import PtxError, QualifierError
from ptxasm.model import Effect, Op, Slot
from ptxasm.model.declaration import make
from ptxasm.model.search import regions
from ptxasm.model.slots import Group, Layout
from ptxasm.ops import classes_of
from ptxasm.targets import Needs
from ptxasm.types import Type, label
from tools.ptxas import REGISTERS

_PREFIXES = {type: prefix for prefix, type in REGISTERS.items()}
_REGISTER = re.compile(r"(?<![\w.:])([pchrlqfd])\d+\b")
_SELECTORS = "b0 b3 b4 h1 h2 h10 h32 b10 b01 b3210 b7654 x"
_MODIFIED = ["-%s", *(f"%s.{selector}" for selector in _SELECTORS.split())]


class Case(NamedTuple):
    text: str
    #: What the catalogue says that it needs, or None if the catalogue refuses it.
    needs: Needs | None
    refusal: str = ""
    #: A near miss that only ptxas takes is no fault: ptxas takes much that the manual lacks.
    near_miss: bool = False
    #: What the manual says against it, if the refusal knows that ptxas takes it.
    manual: str = ""


def judged(text: str, *, near_miss: bool = False) -> Case:
    """The verdict that a user gets for `text`."""
    types = {match[0]: REGISTERS[match[1]] for match in _REGISTER.finditer(text)}
    try:
        snippet = ptxasm.asm(text, types=types)
    except PtxError as error:
        manual = error.manual if isinstance(error, QualifierError) else ""
        return Case(text, None, error.message, near_miss, manual)
    if not types and snippet.operands:
        return Case(text, None, "an opcode alone is given operands, which this lacks", near_miss)
    return Case(text, snippet.needs, "", near_miss)


class _Operands:
    """Writes a layout with a fresh register in each place. `changed` has other text for a slot."""

    def __init__(self, changed: Mapping[str, str | Type]) -> None:
        self.changed, self.used, self.is_led = changed, 0, False

    def register(self, type: Type) -> str:
        self.used += 1
        return f"{_PREFIXES[type.register]}{self.used}"

    def slot(self, slot: Slot) -> str | None:
        choice = self.changed.get(slot.name)
        if choice is None and slot.optional:
            return None
        assert slot.type is not None
        if choice is None and (slot.unwanted or not slot.register or slot.type is label):
            choice = "_" if slot.unwanted else "L" if slot.register else _immediates(slot)[0]
        type = choice if isinstance(choice, Type) else slot.type
        items = [self.register(type) for _ in range(slot.count or 1)]
        if isinstance(choice, str):
            items[-1] = choice
        text = f"{slot.sign}{', '.join(items)}{slot.selector}"
        if slot.address:
            return f"[{text}]{slot.suffix}"
        opens, self.is_led = (slot.leads or slot.count) and not self.is_led, slot.leads
        return "{" * bool(opens) + text + "}" * bool(slot.count)

    def layout(self, layout: Layout, separator: str = ", ") -> str:
        return separator.join(filter(None, map(self.item, layout)))

    def item(self, item: Slot | Group) -> str | None:
        if isinstance(item, Slot):
            return self.slot(item)
        return (
            f"[{self.layout(item.slots)}]"
            if item.kind == "bracket"
            else self.layout(item.slots, "|")
        )


def _immediates(slot: Slot) -> list[str]:
    assert slot.type is not None
    if slot.values:
        return [str(slot.values[0]), str(slot.values[-1])]
    return ["1.0" if slot.type.kind in ("float", "half") else "1"]


def statement(op: Op, changed: Mapping[str, str | Type] | None = None, opcode: str = "") -> str:
    """`op` as one line over the registers that `tools.ptxas` declares."""
    text = f"{opcode or op.opcode} {_Operands(changed or {}).layout(op.form.layout)};"
    if Effect.READS_CARRY in op.effects:
        return f"add.cc.u32 r0, r398, r399; {text}"
    return f"{{ L: {text} }}" if any(slot.type is label for slot in op.form.slots) else text


def sample(cls: type[Op], limit: int | None, rng: random.Random) -> tuple[list[Op], list[str]]:
    """Legal ops and the text of illegal ones: all regions of both, or a sample of `limit`."""
    domains = cls.declaration.domains
    found = list(regions(cls))
    allowed = [chosen for chosen, refusal in found if refusal is None]
    refused = [chosen for chosen, refusal in found if refusal is not None]

    def completed(chosen: Mapping[str, object]) -> dict[str, object]:
        return {name: chosen.get(name, rng.choice(values)) for name, values in domains.items()}

    size = sum(prod(len(v) for n, v in domains.items() if n not in chosen) for chosen in allowed)
    if limit is None or size <= limit:
        legal = list(cls.forms())
    else:
        made = (_made(cls, completed(rng.choice(allowed))) for _ in range(4 * limit))
        legal = list(dict.fromkeys(islice(filter(None, made), limit)))
    if limit is not None and len(refused) > limit:
        refused = rng.sample(refused, limit)
    texts = (
        _illegal_text(cls, {**cls.declaration.defaults, **chosen}, completed(chosen))
        for chosen in refused
    )
    return legal, [text for text in texts if text]


def _made(cls: type[Op], fields: Mapping[str, object]) -> Op | None:
    try:
        return make(cls, fields)
    except PtxError:
        return None


def _illegal_text(
    cls: type[Op], plain: Mapping[str, object], rest: Mapping[str, object]
) -> str | None:
    """A refused form, with the fields that play no part at their defaults."""
    op = object.__new__(cls)
    vars(op).update({**rest, **plain})
    try:
        opcode = ".".join([cls.declaration.head, *cls.declaration.pattern.qualifiers(op)])
        return f"{opcode} {_Operands({}).layout(cls.signature.layout(op))};"
    except (LookupError, ArithmeticError, PtxError):  # It has no operands to speak of.
        return None


def operand_variants(op: Op) -> Iterator[Case]:
    """Each slot with each kind of thing that could stand there."""
    optional = {s.name: s.type if s.register else _immediates(s)[0] for s in op.slots if s.optional}
    if optional:
        yield judged(statement(op, optional), near_miss=True)
    for slot in op.slots:
        assert slot.type is not None
        choices: list[str | Type] = [getattr(ptxasm, name) for name in REGISTERS.values()]
        choices += "_", "0", "1.0", "0f3F800000", "%laneid", "!p0", *_immediates(slot)
        choices += ["r0+4", "l0+4"] * slot.address
        if slot.count and slot.sink:
            whole = re.sub(r"{[^{}]*_}", "_", statement(op, {slot.name: "_"}))
            yield judged(whole, near_miss=True)
        if slot.register and not (slot.count or slot.address):
            choices.append(f"{{{_PREFIXES[slot.type.register]}0}}")
        if slot.values:
            choices += str(slot.values[0] - 1), str(slot.values[-1] + 1)
        for choice in dict.fromkeys(choices):
            yield judged(statement(op, {slot.name: choice}), near_miss=True)


def modifier_variants(op: Op, rng: random.Random) -> Iterator[Case]:
    """The op with selectors and signs on its operands: its own, and those of any other op."""
    own = op.declaration.modifiers
    for _ in range(8 if own else 0):
        chosen = {f: rng.choice(op.declaration.all_domains[f]) for f in own if rng.random() < 0.6}
        if modified := _made(type(op), attrs.asdict(op) | chosen):  # type: ignore[arg-type]
            case = judged(statement(modified))
            if case.needs is None:
                raise AssertionError(f"{modified!r} is legal, but refused: {case.refusal}")
            yield case
            yield from rng.sample(list(islice(operand_variants(modified), 60)), 2)
    for slot in op.slots:
        if slot.type and not slot.count:
            register = f"{_PREFIXES[slot.type.register]}0"
            for text in rng.sample(_MODIFIED, 4 if own else 1):
                yield judged(statement(op, {slot.name: text % register}), near_miss=True)


def qualifier_variants(op: Op, rng: random.Random, count: int) -> Iterator[Case]:
    """The opcode with a qualifier dropped, moved, added or replaced."""
    root, *words = op.opcode.split(".")
    patterns = (cls.declaration.pattern for cls in classes_of(root))
    known: Sequence[str] = sorted({q for p in patterns for x in p.pieces for q in x.spellings})
    for _ in range(count if words and known else 0):
        changed = list(words)
        kind = rng.choice(("drop", "move", "add", "replace"))
        word = changed.pop(rng.randrange(len(changed))) if kind != "add" else ""
        if kind != "drop":
            changed.insert(
                rng.randint(0, len(changed)), word if kind == "move" else rng.choice(known)
            )
        yield judged(statement(op, opcode=".".join([root, *changed])), near_miss=True)


def cases_of(cls: type[Op], limit: int | None, seed: int) -> list[Case]:
    rng = random.Random(f"{seed} {cls.__module__} {cls.__name__}")
    legal, illegal = sample(cls, limit, rng)
    if not legal:
        raise AssertionError(f"{cls.__name__} has no legal form")
    cases = [judged(text) for text in illegal]
    # Reading text is slower than asking ptxas, so of very many forms only some go that way too.
    read = set(rng.sample(legal, min(len(legal), 3000)))
    for op in legal:
        text = statement(op)
        case = judged(text) if op in read or op.form.check else Case(text, op.needs)
        if case.needs is None:
            raise AssertionError(f"{op!r} is legal, but its text is refused: {text} {case.refusal}")
        cases.append(case)
    rng.shuffle(legal)
    shapes = {tuple(s._replace(count=s.count and 1) for s in op.slots): op for op in legal}
    for op in islice(shapes.values(), None if limit is None else max(1, limit // 20)):
        cases += operand_variants(op)
    for op in legal[: 300 if limit is None else max(1, limit // 4)]:
        cases += qualifier_variants(op, rng, max(4, 30 // len(legal)))
    for op in legal[: 20 if limit is None else 1]:
        cases += modifier_variants(op, rng)
    return list({case.text: case for case in reversed(cases)}.values())
