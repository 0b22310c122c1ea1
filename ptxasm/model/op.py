"""Op classes: one declaration gives an instruction its class, its checks and its text."""

from __future__ import annotations

from _thread import allocate_lock
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache, wraps
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar, cast
from weakref import WeakValueDictionary

from ptxasm.errors import QualifierError
from ptxasm.model.call import Instruction, call
from ptxasm.model.declaration import Declaration, Signature
from ptxasm.model.effects import Effect
from ptxasm.model.fields import AttrsView, refuse_change, signature_of, take_fields
from ptxasm.model.form import Form, Given, Rule
from ptxasm.model.slots import Entry, Slot
from ptxasm.targets import ANY, Needs
from ptxasm.types import Type

if TYPE_CHECKING:
    from typing_extensions import Self, dataclass_transform

    from ptxasm.builder.snippet import Asm
    from ptxasm.intrinsics.intrinsic import Intrinsic
else:
    # Only type checkers need the real one, and importing it takes longer than a first render.
    def dataclass_transform(**options):
        return lambda cls: cls


OpT = TypeVar("OpT", bound="Op")


_ALIVE: WeakValueDictionary[Hashable, Op] = WeakValueDictionary()
_ALIVE_LOCK = allocate_lock()  # As `threading.Lock()`, without the import of that module.


def make(cls: type[OpT], fields: Mapping[str, object]) -> OpT:
    """The op with these fields. There is only ever one, so ops compare and hash by identity."""
    if "declaration" not in vars(cls):
        raise QualifierError(f"{cls.__name__} only holds what several instructions share")
    values = cls.declaration.complete(fields)
    op = object.__new__(cls)
    vars(op).update(values)
    check = None if cls.check is Op.check else op.check
    vars(op).update(form=cls.declaration.form_of(op, check), _snippets={})
    with _ALIVE_LOCK:
        return cast(OpT, _ALIVE.setdefault((cls, *values.values()), op))


@lru_cache(maxsize=4096, typed=True)
def _recent(cls: type[Op], /, **fields: object) -> Op:
    return make(cls, fields)


class _OpClass(type):
    if not TYPE_CHECKING:
        __signature__ = property(signature_of)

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
    else:
        __attrs_attrs__ = AttrsView()
        __setattr__ = __delattr__ = refuse_change

    def __init_subclass__(cls) -> None:
        take_fields(cls)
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
        from ptxasm.intrinsics.exporting import intrinsic_of_op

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
        from ptxasm.builder.single import single_instruction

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
