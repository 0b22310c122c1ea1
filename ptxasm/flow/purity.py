"""Stating that a host may drop, merge and move a block, as it does arithmetic."""

from __future__ import annotations

from functools import lru_cache

from ptxasm.errors import FlowError
from ptxasm.flow.block import Block
from ptxasm.flow.steps import Step
from ptxasm.model.effects import MEMORY, Effect
from ptxasm.model.form import Form, FormKind, Traits
from ptxasm.model.statement import Statement
from ptxasm.types import global_ptr

#: The first of these that a statement has is the reason to give.
_REASONS = (
    (Effect.STORES, "changes memory"),
    (Effect.WAITS, "waits"),
    (Effect.ACQUIRES | Effect.RELEASES, "orders memory"),
    (Effect.CONVERGENT, "must run together with other threads"),
    (Effect.LOADS, "reads memory that can change"),
    (Effect.SIDE, "has a side effect, or another result each time"),
)


class PureForm(Form):
    """A form without its side effect and clobber. It stays so in whatever nests its snippet."""

    def __init__(self, form: Form) -> None:
        own = form.traits
        traits = Traits(form.opcode, [own.effects & ~MEMORY, *own.agreements, *own.requirements])
        super().__init__(form.kind, form.opcode, form.layout, traits, form.op, form.check)
        self.original = form

    def __reduce__(self) -> tuple[object, ...]:
        return PureForm, (self.original,)


_pure_form = lru_cache(maxsize=1024)(PureForm)


def pure_steps(block: Block) -> tuple[Step, ...]:
    """Its steps with no side effects, if only read-only loads and `keep` have any."""
    steps = []
    for index, (statement, guard) in enumerate(block.steps):
        if statement.traits.effects & MEMORY and _may_be_pure(statement):
            statement = Statement(_pure_form(statement.form), statement.arguments)
        if (effects := statement.traits.effects) & (MEMORY | Effect.CONVERGENT):
            reason = next((text for flags, text in _REASONS if flags & effects), "touches memory")
            raise FlowError(
                f"the snippet cannot be pure: {statement.form.opcode} {reason}",
                "only .keep and plain loads from .global, .const or .param can be stated pure",
                index,
            )
        steps.append((statement, guard))
    if block.flow.loops:
        raise FlowError("the snippet cannot be pure: it has a loop, which may never end")
    if not block.results:
        raise FlowError("the snippet cannot be pure: it has no result, so it would never run")
    return tuple(steps)


def _may_be_pure(statement: Statement) -> bool:
    """Only global memory can be read-only by the user's word: the kernel itself fills the rest."""
    effects = statement.traits.effects
    if statement.form.kind is FormKind.KEEP:
        return Effect.CLOBBER not in effects
    spaces = {slot.type for slot in statement.form.slots if slot.address}
    is_load = effects & ~(MEMORY | Effect.MOVABLE) == Effect.LOADS and bool(statement.writes)
    return is_load and (Effect.MOVABLE in effects or spaces == {global_ptr})
