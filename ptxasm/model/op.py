"""Op classes: one declaration gives an instruction its class, its checks and its text."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache, wraps
from threading import Lock
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar, cast
from weakref import WeakValueDictionary

import attrs

from ptxasm.errors import QualifierError, TargetError, listed, shown, suggestion
from ptxasm.model.call import Instruction, call
from ptxasm.model.effects import COLLECTIVE, Effect
from ptxasm.model.form import Form, Given, Rule, Traits
from ptxasm.model.pattern import Domain, Pattern, domain_of
from ptxasm.model.slots import Entry, Group, Layout, Slot
from ptxasm.targets import ANY, Needs
from ptxasm.types import Type

if TYPE_CHECKING:
    from typing_extensions import Self, dataclass_transform

    from ptxasm.build.snippet import Asm
    from ptxasm.importers.intrinsics.intrinsic import Intrinsic
else:
    # Only type checkers need the real one, and importing it takes longer than a first render.
    def dataclass_transform(**options):
        return lambda cls: cls


OpT = TypeVar("OpT", bound="Op")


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

    @cached_property
    def domains(self) -> dict[str, Domain]:
        return {field.name: domain_of(field.type) for field in attrs.fields(self.cls)}  # type: ignore[arg-type]

    @cached_property
    def defaults(self) -> dict[str, object]:
        fields = attrs.fields(self.cls)  # type: ignore[arg-type]
        return {field.name: field.default for field in fields if field.default is not attrs.NOTHING}

    @cached_property
    def pattern(self) -> Pattern:
        def domain(name: str) -> Domain:
            if name in self.domains:
                return self.domains[name]
            annotation = getattr(self.cls, name).fget.__annotations__["return"]
            return range(1 << 16) if annotation is int else domain_of(annotation)

        return Pattern(self.source, domain)

    def complete(self, given: Mapping[str, object]) -> dict[str, object]:
        """Every field's value, each checked to be exactly one of its domain."""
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
        values = {**self.defaults, **given}
        for field, domain in self.domains.items():
            if field not in values:
                raise QualifierError(f"{self.head} needs {field}: {_choices(domain)}")
        return {field: values[field] for field in self.domains}

    def form_of(self, op: Op) -> Form:
        own = list(_until_refusal(op.rules()))
        qualifiers = self.pattern.qualifiers(op) if not own or type(own[-1]) is not str else []
        opcode = ".".join([self.head, *qualifiers])
        rules: list[Rule] = [self.effects, (self.head, self.needs)]
        rules += [(f".{q} of {self.head}", self.since[q]) for q in qualifiers if q in self.since]
        if "aligned" in qualifiers:
            rules.append(COLLECTIVE | Effect.ALIGNED)
        try:
            traits = Traits(opcode, rules + own)
        except TargetError as error:
            raise QualifierError(error.message) from None
        if traits.refusal:
            raise QualifierError(f"{self.head}: {traits.refusal}")
        check = None if type(op).check is Op.check else op.check
        return Form(opcode, op._signature.layout(op), traits, op, check)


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


_ALIVE: WeakValueDictionary[Hashable, Op] = WeakValueDictionary()
_ALIVE_LOCK = Lock()


def make(cls: type[OpT], fields: Mapping[str, object]) -> OpT:
    """The op with these fields. There is only ever one, so ops compare and hash by identity."""
    if "declaration" not in vars(cls):
        raise QualifierError(f"{cls.__name__} only holds what several instructions share")
    values = cls.declaration.complete(fields)
    op = object.__new__(cls)
    vars(op).update(values)
    vars(op).update(form=cls.declaration.form_of(op), _snippets={})
    with _ALIVE_LOCK:
        return cast(OpT, _ALIVE.setdefault((cls, *values.values()), op))


@lru_cache(maxsize=4096, typed=True)
def _recent(cls: type[Op], /, **fields: object) -> Op:
    return make(cls, fields)


class _OpClass(type):
    if not TYPE_CHECKING:

        def __call__(cls, /, *positional, **fields):
            if positional:
                raise QualifierError(
                    f"{cls.__name__} takes qualifiers by keyword, and operands in a second call: "
                    f"{cls.__name__}(...)(operands)"
                )
            try:
                return _recent(cls, **fields)
            except TypeError:  # An unhashable field, which `make` refuses by name.
                return make(cls, fields)


@dataclass_transform(kw_only_default=True, frozen_default=True)
class Op(metaclass=_OpClass):
    """An instruction with its qualifiers. Call it with operands to get something to emit."""

    declaration: ClassVar[Declaration]
    _signature: ClassVar[Signature]
    if TYPE_CHECKING:
        form: Form
        _snippets: dict[bool, Asm]

    def __init_subclass__(cls) -> None:
        attrs.frozen(cls, kw_only=True, slots=False, eq=False, repr=False, match_args=False)
        if declared := vars(cls).get("__call__"):
            cls._signature = Signature(declared)
            positional = cls._signature.positional

            @wraps(declared)
            def checked_call(self: Op, /, *operands: object, **named: object) -> Instruction:
                return call(self.form, positional, operands, named)

            cls.__call__ = checked_call  # type: ignore[method-assign,assignment]

    def __call__(self, *operands: Any, **named: Any) -> Instruction:
        raise NotImplementedError

    def operands(self, *entries: Entry) -> Instruction:
        """For a declared `__call__` to return: the operands in the order that PTX writes them."""
        return cast(Instruction, tuple(entry for entry in entries if entry))

    def rules(self) -> Iterable[Rule]:
        """Refusals, needs and effects that follow from the qualifiers."""
        return ()

    def check(self, given: Given) -> Iterable[Rule]:
        """Refusals, needs and effects that follow from the operands."""
        return ()

    @property
    def opcode(self) -> str:
        return self.form.opcode

    @property
    def slots(self) -> tuple[Slot, ...]:
        """The operands, in the order of the call."""
        return tuple(sorted(self.form.slots, key=lambda s: self._signature.names.index(s.name)))

    @property
    def needs(self) -> Needs:
        return self.form.traits.needs

    @property
    def effects(self) -> Effect:
        return self.form.traits.effects

    @property
    def intrinsic(self) -> Intrinsic | None:
        """The LLVM intrinsic of `self.asm()`, if it has one."""
        from ptxasm.importers.intrinsics.exporting import intrinsic_of_op

        return intrinsic_of_op(self)

    def supports(self, target: str, ptx: str | None = None) -> bool:
        return self.needs.met_by(target, ptx)

    @classmethod
    def forms(cls) -> Iterator[Self]:
        """Every legal combination of the qualifiers."""
        from ptxasm.model.search import legal_forms

        return legal_forms(cls)

    def asm(
        self,
        *,
        guard: bool = False,
        using: Sequence[str] = (),
        types: Mapping[str, Type | str] | None = None,
        constants: Mapping[str, int | float] | None = None,
        target: str | None = None,
        ptx: str | None = None,
    ) -> Asm:
        """This instruction alone, with its operands under the catalogue's names.

        `guard` adds a predicate called `guard`. Optional operands are left out unless `using`,
        `types` or `constants` names them.
        """
        plain = not (using or types or constants) and target is ptx is None and type(guard) is bool
        if plain and (known := self._snippets.get(guard)):
            return known
        from ptxasm.build.single import single_instruction

        snippet = single_instruction(self, guard, using, types, constants, target, ptx)
        if plain:
            self._snippets[guard] = snippet
        return snippet

    def _fields(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in self.declaration.domains}

    def __reduce__(self) -> tuple[object, ...]:
        return make, (type(self), self._fields())

    def __repr__(self) -> str:
        defaults = self.declaration.defaults
        fields = [f"{k}={v!r}" for k, v in self._fields().items() if (k, v) not in defaults.items()]
        return f"{self.declaration.family}.{type(self).__name__}({', '.join(fields)})"


class NoOperands(Op):
    def __call__(self) -> Instruction:
        return self.operands()


def instruction(
    pattern: str, effects: Effect, needs: Needs = ANY, since: Mapping[str, Needs] | None = None
) -> Callable[[type[OpT]], type[OpT]]:
    """Declare an instruction. `since` has the needs of qualifiers; a key may list several."""

    def declare(cls: type[OpT]) -> type[OpT]:
        cls.declaration = Declaration(cls, pattern, effects, needs, since or {})
        return cls

    return declare
