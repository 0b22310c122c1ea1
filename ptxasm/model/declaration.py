"""What a declaration says of an op class, and the form that follows from it for given fields."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable, Mapping
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING, Any, cast
from weakref import WeakValueDictionary

import attrs

from ptxasm.errors import QualifierError, TargetError, did_you_mean, listed, quoted, shown
from ptxasm.model.effects import ATOMIC, IMPLIED, MEMORY, Effect
from ptxasm.model.form import Form, FormKind, Given, Rule, Rules, Traits, until_refused
from ptxasm.model.modifiers import Modifier
from ptxasm.model.pattern import Domain, Pattern, Piece, domain_of
from ptxasm.model.slots import Group, Layout, Slot, punctuated
from ptxasm.targets import Needs

if TYPE_CHECKING:
    from ptxasm.model.op import Op, OpT

#: Equal ops are one object, and so share a form and all that is cached by it.
_ALIVE: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()


def make(cls: type[OpT], fields: Mapping[str, object]) -> OpT:
    """The op with these fields. Unlike a call of the class, this does not keep it alive."""
    if "declaration" not in vars(cls):
        raise QualifierError(f"{cls.__name__} only holds what several instructions share")
    key = cls, *cls.declaration.checked_values(fields)
    return cast("OpT", _ALIVE.get(key) or _ALIVE.setdefault(key, type.__call__(cls, **fields)))


class Declaration:
    """What `@instruction` says of an op class, and what follows from that for all of its ops."""

    def __init__(
        self, cls: type[Op], source: str, effects: Effect, needs: Needs, since: Mapping[str, Needs]
    ) -> None:
        self.cls, self.source = cls, source
        self.effects, self.needs = effects, needs
        self.since = {word: need for words, need in since.items() for word in words.split()}
        #: The fixed words that start the opcode, such as `mbarrier.arrive`.
        self.head = source.partition(" ")[0]
        self.family = cls.__module__.removeprefix("ptxasm.ops.").partition(".")[0]
        fields = attrs.fields(cls)  # type: ignore[arg-type]
        #: The fields that are written on operands.
        self.modifiers: dict[str, Modifier] = {
            f.name: f.metadata[Modifier] for f in fields if Modifier in f.metadata
        }
        #: The values that each field can have, and the same without the modifiers.
        self.all_domains = {f.name: domain_of(f.type) for f in fields}
        self.domains = {f: d for f, d in self.all_domains.items() if f not in self.modifiers}
        self.defaults = {f.name: f.default for f in fields if f.default is not attrs.NOTHING}

    @cached_property
    def pattern(self) -> Pattern:
        def domain(name: str) -> Domain:
            if name in self.domains:
                return self.domains[name]
            getter = getattr(self.cls, name).fget
            annotation = inspect.get_annotations(getter, eval_str=True)["return"]
            return range(1 << 16) if annotation is int else domain_of(annotation)

        return Pattern(self.source, domain)

    @cached_property
    def required(self) -> list[Piece]:
        """The pieces that every opcode has: fixed words, and fields that cannot be left out."""
        needed = {f for f, d in self.domains.items() if d[0] is not None and d[0] is not False}
        return [p for p in self.pattern.pieces if not p.fields or needed.intersection(p.fields)]

    @cached_property
    def unspelled(self) -> list[dict[str, object]]:
        """Each choice of the fields that the opcode does not show, with the defaults first."""
        spelled = {field for piece in self.pattern.pieces for field in piece.fields}
        fields = [field for field in self.domains if field not in spelled]
        choices = product(*map(self.default_first, fields))
        return [dict(zip(fields, choice, strict=True)) for choice in choices]

    def default_first(self, field: str) -> list[object]:
        return sorted(self.domains[field], key=lambda value: value != self.defaults.get(field))

    def checked_values(self, given: Mapping[str, object]) -> list[object]:
        """Every field's value. Each must be one of its domain, in type too: 1 is not True."""
        name, domains = self.cls.__name__, self.all_domains
        for field, value in given.items():
            if (domain := domains.get(field)) is None:
                fields = listed(domains, "and") if domains else "none"
                hint = did_you_mean(field, domains)
                raise QualifierError(f"{name} has no field {field} (it has {fields})", hint)
            exact = type(value) in (type(domain[0]), type(domain[-1]))
            if not exact or value not in domain:
                in_words = self.modifiers[field].choices if field in self.modifiers else ""
                raise QualifierError(
                    f"{self.head}: {field} is {in_words or quoted(domain)}, not {shown(value)}"
                )
        values = {**self.defaults, **given}
        for field, domain in self.domains.items():
            if field not in values:
                raise QualifierError(f"{self.head} needs {field}: {quoted(domain)}")
        return [values[field] for field in domains]

    def form_of(self, op: Op, check: Callable[[Given], Rules] | None) -> Form:
        own: list[Rule] = []
        if refusal := until_refused(op.rules(), own):
            refused = QualifierError(f"{self.head}: {refusal.cause}", refusal.correction)
            refused.manual = refusal.manual
            raise refused
        qualifiers = self.pattern.qualifiers(op)
        opcode = ".".join([self.head, *qualifiers])
        rules: list[Rule] = [self.effects, (self.head, self.needs)]
        rules += [(f".{q} of {self.head}", self.since[q]) for q in qualifiers if q in self.since]
        rules += [IMPLIED[q] for q in qualifiers if q in IMPLIED]
        layout = op.signature.layout(op)
        for field, modifier in self.modifiers.items():
            value = getattr(op, field)
            layout = tuple(modifier.applied(x, value) if isinstance(x, Slot) else x for x in layout)
        if [rule for rule in rules + own if isinstance(rule, Effect)] in ([MEMORY], [ATOMIC]):
            rules.append(_plain_access(layout))
        try:
            traits = Traits(opcode, rules + own)
        except TargetError as error:
            raise QualifierError(error.message) from None
        return Form(FormKind.INSTRUCTION, opcode, layout, traits, op, check)


def _plain_access(layout: Layout) -> Effect:
    """The safe reading of a declaration that does not say what it does at its address."""
    slots = [slot for _, slot, _ in punctuated(layout)]
    if not any(slot.address for slot in slots):
        return Effect.NONE
    return Effect.LOADS if any(slot.direction != "read" for slot in slots) else Effect.STORES


class Signature:
    """A declared `__call__`: its parameters, and through them the operand layout of each form."""

    def __init__(self, declared: Callable[..., object]) -> None:
        self.declared = declared
        _self, *parameters = inspect.signature(declared).parameters.values()
        self.names = [p.name for p in parameters]
        self.positional = [p.name for p in parameters if p.kind is not p.KEYWORD_ONLY]
        self.defaults = {p.name: p.default for p in parameters if p.default is not p.empty}

    def layout(self, op: Op) -> Layout:
        """Run the declared `__call__` with each operand's name in place of a value."""
        layout = cast(Layout, self.declared(op, **{name: name for name in self.names}))
        return tuple(
            Group(item.kind, tuple(map(self._with_default, item.slots)))
            if isinstance(item, Group)
            else self._with_default(item)
            for item in layout
        )

    def _with_default(self, slot: Slot) -> Slot:
        if slot.name not in self.defaults:
            return slot
        return slot._replace(default=self.defaults[slot.name], unwanted=slot.sink)
