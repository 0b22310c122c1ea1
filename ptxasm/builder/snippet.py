"""`Asm`: a checked snippet."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from functools import cached_property, reduce

import attrs

from ptxasm.dialects import DialectName, dialect_named
from ptxasm.dialects.intrinsic import Intrinsic
from ptxasm.dialects.lowering import Dialect, Lowering
from ptxasm.dialects.rendered import Rendered
from ptxasm.flow.block import Block, Variable
from ptxasm.model.arguments import match_arguments
from ptxasm.model.call import common_owner
from ptxasm.model.effects import Effect
from ptxasm.model.operands import Operands, Ref, Results
from ptxasm.model.slots import Direction
from ptxasm.targets import Needs, require
from ptxasm.types import Type

#: `ptxasm.intrinsics` is built on this package, so `ptxasm/__init__.py` fills this in.
find_intrinsic: Callable[[Asm], Intrinsic | None]


class Parameter(str):
    """An operand's name, which also tells its type, count and direction."""

    type: Type
    count: int | None  # type: ignore[assignment]
    direction: Direction
    #: For host adapters: its registers within the snippet's block.
    ref: Ref

    @property
    def name(self) -> str:
        return str(self)

    @property
    def type_name(self) -> str:
        """As `types` spells it, such as `f32[4]`."""
        return self.type.name + (f"[{self.count}]" if self.count else "")


@attrs.frozen(slots=False, eq=False, repr=False)
class Asm:
    """A checked snippet of PTX. It is frozen, hashable and picklable."""

    #: The statements and their analysis, without names.
    block: Block
    #: The name of each declaration of `block`, temporaries and labels too.
    names: tuple[str, ...]
    _rendered: dict[str, Rendered] = attrs.field(factory=dict, init=False)

    def render(self, dialect: DialectName = "llvm") -> Rendered:
        """The snippet as one of `llvm`, `libnvvm`, `cuda`, `mlir` and `ptx` takes it."""
        rendered = self._rendered.get(dialect) if type(dialect) is str else None
        if rendered is None:
            lowering = self.lower(dialect_named(dialect))
            rendered = self._rendered[dialect] = Rendered(
                lowering.dialect.named_template(lowering, self.names),
                lowering.constraints,
                *lowering.numbering.port_names(self.names),
                lowering.side_effects,
                lowering.convergent,
                (lowering, self.names),
            )
        return rendered

    def lower(self, dialect: Dialect | DialectName) -> Lowering:
        """For host adapters: the template, the constraints and what each register holds."""
        dialect = dialect if isinstance(dialect, Dialect) else dialect_named(dialect)
        known: dict[Hashable, Lowering] = self.block.lowerings
        return known.get(dialect) or known.setdefault(dialect, Lowering(self.block, dialect))

    @cached_property
    def operands(self) -> tuple[Parameter, ...]:
        """All inputs and outputs: as declared with plain guards last, or as `parameters=` says."""
        return tuple(map(self._parameter, self.block.operands))

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        """What a caller passes: the operands that are read."""
        return tuple(operand for operand in self.operands if operand.direction != "write")

    @cached_property
    def results(self) -> tuple[Parameter, ...]:
        """What a caller gets back: the operands that are written."""
        return tuple(map(self._parameter, self.block.results))

    @property
    def effects(self) -> Effect:
        return self.block.traits.effects

    @property
    def needs(self) -> Needs:
        return self.block.traits.needs

    @property
    def targets(self) -> tuple[str, ...]:
        """The targets that have every instruction."""
        return self.needs.targets

    @property
    def ptx(self) -> str:
        """The oldest PTX version that will do. `needs.ptx_for(target)` tells it for one target."""
        return self.needs.ptx

    @property
    def intrinsic(self) -> Intrinsic | None:
        """The LLVM intrinsic, if this is one unguarded instruction on distinct, plain operands."""
        return find_intrinsic(self)  # noqa: F821

    def supports(self, target: str, ptx: str | None = None) -> bool:
        return self.block.traits.needs.met_by(target, ptx)

    def require(self, target: str | None, ptx: str | None = None) -> None:
        """Raise a `TargetError` that says what is missing, unless `supports` is true."""
        if not self.block.traits.needs.met_by(target, ptx):
            require(self.block.traits.requirements, target, ptx)

    def specialize(self, constants: Mapping[str, int | float]) -> Asm:
        """The same snippet with numbers in place of some inputs, checked anew."""
        from ptxasm.builder.wrapping import specialized

        return specialized(self, constants)

    def __call__(self, /, *operands: Operands | Results, **named: Operands | Results) -> Use:
        """Give `operands` their values, for `Builder.emit`."""
        names = [operand.name for operand in self.operands]
        return Use(self, match_arguments("the snippet", names, operands, named))

    def _parameter(self, variable: Variable) -> Parameter:
        parameter = Parameter(self.names[variable.position])
        parameter.type, parameter.count = variable.ref.type, variable.ref.length
        parameter.direction, parameter.ref = variable.direction, variable.ref
        return parameter

    def _identity(self) -> Hashable:
        operands = tuple((o.name, o.type, o.count, o.direction) for o in self.operands)
        return operands, self.results, self.lower("ptx").template, self.effects, self.needs

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Asm) and self._identity() == other._identity())

    def __hash__(self) -> int:
        return hash(self.lower("ptx").template)

    def __reduce__(self) -> tuple[object, ...]:
        return Asm, (self.block, self.names)

    def __repr__(self) -> str:
        """Triton keys a constexpr by this, so snippets that compile differently differ here."""
        operands = ", ".join(f"{o.direction} {o}: {o.type_name}" for o in self.operands)
        effects = "".join(f" {flag.name}" for flag in Effect if flag and flag in self.effects)
        results = ", ".join(self.results)
        return f"<Asm {self.render('ptx').code!r} ({operands}) -> ({results}){effects}>"


class Use:
    """A snippet with its operands, ready for `Builder.emit`."""

    def __init__(self, snippet: Asm, given: Mapping[str, object]) -> None:
        self.snippet, self.given = snippet, given
        self.owner = reduce(common_owner, given.values(), None)
