"""Finding an instruction that would wait for lanes which a guard from `elect` keeps away."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from operator import or_

from ptxasm.flow.steps import Step
from ptxasm.model.effects import Effect
from ptxasm.model.form import FormKind
from ptxasm.model.operands import Constant, Ref, atoms_of
from ptxasm.model.statement import Statement
from ptxasm.types import pred

_MEETS = Effect.ALIGNED | Effect.MEETS_WARP | Effect.MEETS_WARPS


def first_divergent(steps: Sequence[Step]) -> tuple[int, Ref] | None:
    """The first step that only some lanes reach though it waits for others, and its guard."""
    #: Each register that holds the lanes which were active, with the guards that chose them.
    active: dict[int, list[Ref]] = {}
    waiting: list[tuple[int, Statement, Ref]] = []
    for index, statement, guards in _with_guards_from_elect(steps):
        effects = statement.traits.effects
        if guards and effects & _MEETS and not _names_only_these_lanes(statement, guards, active):
            waiting += [(index, statement, guard) for guard in guards]
        for ref in _written(statement):
            for register in ref.numbers:
                active[register] = guards if Effect.FINDS_ACTIVE in effects else []
    # Unless it is aligned, the other lanes may meet these at the same instruction in another place.
    places = {(statement.form, guard) for _, statement, guard in waiting}
    for index, statement, guard in waiting:
        is_met = (statement.form, _opposite(guard)) in places
        if Effect.ALIGNED in statement.traits.effects or not is_met:
            return index, guard
    return None


def _with_guards_from_elect(steps: Sequence[Step]) -> Iterator[tuple[int, Statement, list[Ref]]]:
    """Each instruction, with the outermost and the innermost such guard under which it runs."""
    elected = 0
    placed: set[int] = set()
    #: For each label ahead to which some lanes have gone, what holds in those that are still here.
    staying: dict[int, Ref] = {}
    for index, (statement, guard) in enumerate(steps):
        effects, jump, kind = statement.traits.effects, statement.jump, statement.form.kind
        guards = [next(iter(staying.values())), next(reversed(staying.values()))] if staying else []
        splits = guard if guard and guard.mask & elected else None
        if jump and kind is FormKind.LABEL:
            placed.add(jump.first)
            staying.pop(jump.first, None)
        elif jump and jump.first not in placed:
            # An unguarded jump out of an elected branch skips its `else`, which the others run.
            if splits or (guards and not guard):
                staying.setdefault(jump.first, _opposite(splits or guards[-1]))
        elif kind is not FormKind.KEEP:
            yield index, statement, [(guards or [splits])[0], splits] if splits else guards
            predicates = reduce(or_, (r.mask for r in _written(statement) if r.type is pred), 0)
            if Effect.ELECTS in effects or (not effects and statement.reads & elected):
                elected |= predicates
            elif guard is None:
                elected &= ~predicates


def _names_only_these_lanes(
    statement: Statement, guards: list[Ref], active: Mapping[int, list[Ref]]
) -> bool:
    """Whether its mask of lanes is a constant with one lane, or was found under these guards."""
    name = next((slot.name for slot in statement.form.slots if slot.members), None)
    if name is None or Effect.ALIGNED in statement.traits.effects:
        return False
    mask = atoms_of(statement.arguments[name])[0]
    if isinstance(mask, Constant):
        return (int(mask.number) & 0xFFFFFFFF).bit_count() == 1
    return isinstance(mask, Ref) and not mask.offset and active.get(mask.first) == guards


def _written(statement: Statement) -> list[Ref]:
    return [r for r in statement.holes if isinstance(r, Ref) and r.mask & statement.writes]


def _opposite(guard: Ref) -> Ref:
    return guard._replace(negated=not guard.negated)
