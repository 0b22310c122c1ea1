"""Op classes: one declaration gives an instruction its class, its checks and its text."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache, wraps
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar, cast

import attrs
from typing_extensions import Self, dataclass_transform

from ptxasm.errors import PtxError, QualifierError
from ptxasm.model.call import Instruction, call
from ptxasm.model.declaration import Declaration, Signature, make
from ptxasm.model.effects import Effect
from ptxasm.model.form import Form, Given, Rule
from ptxasm.model.search import legal_forms
from ptxasm.model.slots import LayoutEntry, Slot
from ptxasm.targets import ANY, Needs
from ptxasm.types import Type

if TYPE_CHECKING:
    from ptxasm.builder.snippet import Asm
    from ptxasm.dialects.intrinsic import Intrinsic

OpT = TypeVar("OpT", bound="Op")


@lru_cache(maxsize=4096, typed=True)
def _recent(cls: type[Op], /, **fields: object) -> Op:
    return make(cls, fields)


class _OpClass(type):
    """Calling an op class checks the qualifiers, and gives a recent op again with its form."""

    @property
    def __signature__(cls) -> inspect.Signature:
        _self, *fields = inspect.signature(cls.__init__).parameters.values()  # type: ignore[misc]
        return inspect.Signature(fields)

    if not TYPE_CHECKING:  # It would hide the fields from type checkers.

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
    """An instruction with its qualifiers. Call it with operands to get something to emit.

    Each subclass is a frozen attrs class, whose fields are the qualifiers.
    """

    declaration: ClassVar[Declaration]
    signature: ClassVar[Signature]
    form: Form

    def __init_subclass__(cls) -> None:
        # Under `from __future__ import annotations` the fields' types are text, whose names are
        # those around the class statement.
        around = sys._getframe(1)
        cls.__annotations__ = inspect.get_annotations(
            cls, globals=around.f_globals, locals={**around.f_locals}, eval_str=True
        )
        attrs.frozen(cls, auto_attribs=True, kw_only=True, slots=False, repr=False)
        # A declared `__call__` only describes the operands. The one that users reach checks them.
        if declared := vars(cls).get("__call__"):
            cls.signature = Signature(declared)
            positional = cls.signature.positional

            @wraps(declared)
            def checked_call(self: Op, /, *operands: object, **named: object) -> Instruction:
                return call(self.form, positional, operands, named)

            cls.__call__ = checked_call  # type: ignore[method-assign,assignment]

    def __attrs_post_init__(self) -> None:
        check = None if type(self).check is Op.check else self.check
        object.__setattr__(self, "form", self.declaration.form_of(self, check))

    def __call__(self, *operands: Any, **named: Any) -> Instruction:
        raise NotImplementedError

    def operands(self, *entries: LayoutEntry) -> Instruction:
        """For a declared `__call__` to return: the operands in the order that PTX writes them."""
        return cast(Instruction, tuple(entry for entry in entries if entry))

    def rules(self) -> Iterable[Rule]:
        """Refusals, needs and effects that follow from the qualifiers."""
        return ()

    def check(self, given: Given) -> Iterable[Rule]:
        """Refusals, needs and effects that follow from the operands."""
        return ()

    def ignored(self, given: Given) -> Iterable[str]:
        """The sources that have no part in the result, with these constant operands."""
        return ()

    @property
    def opcode(self) -> str:
        return self.form.opcode

    @property
    def slots(self) -> tuple[Slot, ...]:
        """The operands, in the order of the call."""
        return tuple(sorted(self.form.slots, key=lambda s: self.signature.names.index(s.name)))

    @property
    def needs(self) -> Needs:
        return self.form.traits.needs

    @property
    def effects(self) -> Effect:
        return self.form.traits.effects

    @property
    def intrinsic(self) -> Intrinsic | None:
        """The LLVM intrinsic of `self.asm()`, if it has one."""
        try:
            snippet = self.asm()
        except PtxError:  # A branch, or a reader of the carry, cannot stand alone.
            return None
        return snippet.intrinsic

    def supports(self, target: str, ptx: str | None = None) -> bool:
        return self.needs.met_by(target, ptx)

    @classmethod
    def forms(cls) -> Iterator[Self]:
        """Every legal combination of the qualifiers."""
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
        plain = types is None and constants is None and target is None and ptx is None
        plain = plain and type(using) is tuple and not using and type(guard) is bool
        if plain and (known := self._snippets.get(guard)):
            return known
        from ptxasm.builder.single import single_instruction

        snippet = single_instruction(self, guard, using, types, constants, target, ptx)
        if plain:
            self._snippets[guard] = snippet
        return snippet

    @cached_property
    def _snippets(self) -> dict[bool, Asm]:
        """What `asm` gave without a guard and with one."""
        return {}

    def __reduce__(self) -> tuple[object, ...]:
        return make, (type(self), attrs.asdict(self))  # type: ignore[arg-type]

    def __repr__(self) -> str:
        """As the op is written: with its family, and without the fields that have defaults."""
        chosen = attrs.asdict(self, filter=lambda field, value: value != field.default)  # type: ignore[arg-type]
        fields = [f"{name}={value!r}" for name, value in chosen.items()]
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
