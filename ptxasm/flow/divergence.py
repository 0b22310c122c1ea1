"""Finding an `.aligned` instruction that only some lanes of a warp would reach."""

from __future__ import annotations

from collections.abc import Sequence

from ptxasm.flow.steps import Step
from ptxasm.model.effects import Effect
from ptxasm.model.form import FormKind
from ptxasm.model.operands import Ref
from ptxasm.types import pred


def first_divergent(steps: Sequence[Step]) -> tuple[int, Ref] | None:
    """The first aligned step under a guard that comes from `elect`, and that guard."""
    divergent = 0
    placed: set[int] = set()
    skipping: dict[int, Ref] = {}
    for index, (statement, guard) in enumerate(steps):
        effects, jump = statement.traits.effects, statement.jump
        splits = guard if guard and guard.mask & divergent else None
        if jump and statement.form.kind is FormKind.LABEL:
            placed.add(jump.first)
            skipping.pop(jump.first, None)
        elif jump and splits and jump.first not in placed:
            skipping[jump.first] = splits
        elif Effect.ALIGNED in effects and (cause := splits or next(iter(skipping.values()), None)):
            return index, cause
        predicates = 0
        for part in statement.parts:
            if isinstance(part, Ref) and part.type is pred:
                predicates |= part.mask & statement.writes
        if Effect.ELECTS in effects or (effects is Effect.NONE and statement.reads & divergent):
            divergent |= predicates
        elif guard is None and statement.form.kind is not FormKind.KEEP:
            divergent &= ~predicates
    return None
