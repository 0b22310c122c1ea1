"""What a declaration says of an op class, and the form that follows from it for given fields."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from inspect import get_annotations
from itertools import product
from typing import TYPE_CHECKING, cast

import attrs

from ptxasm.errors import QualifierError, TargetError, listed, shown, suggestion
from ptxasm.model.effects import IMPLIED, Effect
from ptxasm.model.form import Form, FormKind, Given, Rule, Rules, Traits
from ptxasm.model.pattern import Domain, Pattern, Piece, domain_of
from ptxasm.model.slots import Group, Layout, Slot
from ptxasm.targets import Needs

if TYPE_CHECKING:
    from ptxasm.model.op import Op, OpT


def make(cls: type[OpT], fields: Mapping[str, object]) -> OpT:
    """A new op with these fields. Unlike a call of the class, this keeps it in no cache."""
    if "declaration" not in vars(cls):
        raise QualifierError(f"{cls.__name__} only holds what several instructions share")
    cls.declaration.check_fields(fields)
    return cast("OpT", type.__call__(cls, **fields))


class Declaration:
    """What `@instruction` says of a class. The rest is worked out on first use."""

    def __init__(
        self, cls: type[Op], source: str, effects: Effect, needs: Needs, since: Mapping[str, Needs]
    ) -> None:
        self.cls, self.source = cls, source
        self.effects, self.needs = effects, needs
        self.since = {word: need for words, need in since.items() for word in words.split()}
        self.head = source.partition(" ")[0]
        self.family = cls.__module__.removeprefix("ptxasm.ops.").partition(".")[0]
        fields = attrs.fields(cls)  # type: ignore[misc]
        #: The values that each field can have.
        self.domains = {field.name: domain_of(field.type) for field in fields}
        self.defaults = {f.name: f.default for f in fields if f.default is not attrs.NOTHING}

    @cached_property
    def pattern(self) -> Pattern:
        def domain(name: str) -> Domain:
            if name in self.domains:
                return self.domains[name]
            annotation = get_annotations(getattr(self.cls, name).fget, eval_str=True)["return"]
            return range(1 << 16) if annotation is int else domain_of(annotation)

        return Pattern(self.source, domain)

    @cached_property
    def required(self) -> list[Piece]:
        """The pieces that every opcode has: fixed words, and fields that cannot be left out."""

        def is_required(field: str) -> bool:
            domain = self.domains.get(field, (None,))
            return domain[0] is not None and domain[0] is not False

        return [p for p in self.pattern.pieces if not p.fields or any(map(is_required, p.fields))]

    @cached_property
    def unspelled(self) -> list[dict[str, object]]:
        """Each choice of the fields that the opcode does not show, with the defaults first."""
        spelled = {field for piece in self.pattern.pieces for field in piece.fields}
        fields = [field for field in self.domains if field not in spelled]
        choices = product(*map(self.default_first, fields))
        return [dict(zip(fields, choice, strict=True)) for choice in choices]

    def default_first(self, field: str) -> list[object]:
        return sorted(self.domains[field], key=lambda value: value != self.defaults.get(field))

    def check_fields(self, given: Mapping[str, object]) -> None:
        """Each value must be one of its field's domain, in type too: 1 is not True."""
        name = self.cls.__name__
        for field, value in given.items():
            if (domain := self.domains.get(field)) is None:
                fields = listed(self.domains, "and") if self.domains else "none"
                hint = suggestion(field, self.domains)
                raise QualifierError(f"{name} has no field {field} (it has {fields}){hint}")
            exact = type(value) in (type(domain[0]), type(domain[-1]))
            if not exact or value not in domain:
                raise QualifierError(
                    f"{self.head}: {field} is {_choices(domain)}, not {shown(value)}"
                )
        for field, domain in self.domains.items():
            if field not in given and field not in self.defaults:
                raise QualifierError(f"{self.head} needs {field}: {_choices(domain)}")

    def form_of(self, op: Op, check: Callable[[Given], Rules] | None) -> Form:
        own = list(_until_refusal(op.rules()))
        qualifiers = self.pattern.qualifiers(op) if not own or type(own[-1]) is not str else []
        opcode = ".".join([self.head, *qualifiers])
        rules: list[Rule] = [self.effects, (self.head, self.needs)]
        rules += [(f".{q} of {self.head}", self.since[q]) for q in qualifiers if q in self.since]
        rules += [IMPLIED[q] for q in qualifiers if q in IMPLIED]
        try:
            traits = Traits(opcode, rules + own)
        except TargetError as error:
            raise QualifierError(error.message) from None
        if traits.refusal:
            raise QualifierError(*f"{self.head}: {traits.refusal}".split("; ", 1))
        return Form(FormKind.INSTRUCTION, opcode, op.signature.layout(op), traits, op, check)


def _until_refusal(rules: Iterable[Rule]) -> Iterator[Rule]:
    """Later rules, and properties, may take for granted that the earlier rules hold."""
    for rule in rules:
        yield rule
        if isinstance(rule, str):
            return


def _choices(domain: Domain) -> str:
    return listed(domain if isinstance(domain, range) else map(repr, domain))


class Signature:
    """A declared `__call__`: its parameters, and through them the layout of each form."""

    def __init__(self, declared: Callable[..., object]) -> None:
        self.declared = declared
        code, defaults = declared.__code__, declared.__defaults__ or ()
        self.positional = code.co_varnames[1 : code.co_argcount]
        self.names = code.co_varnames[1 : code.co_argcount + code.co_kwonlyargcount]
        self.defaults = dict(zip(self.positional[::-1], defaults[::-1], strict=False))
        self.defaults.update(declared.__kwdefaults__ or {})

    def layout(self, op: Op) -> Layout:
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
