"""Following a fact about each register along every path through a block."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import reduce
from itertools import chain, groupby
from typing import TypeVar

from ptxasm.flow.steps import Step
from ptxasm.model.form import FormKind
from ptxasm.model.operands import Atom, scalars_of
from ptxasm.model.slots import Slot
from ptxasm.model.statement import Statement

T = TypeVar("T")


def operands(statement: Statement) -> Iterator[tuple[Slot, list[Atom]]]:
    """Each slot that is filled, with a register or constant for each of its places."""
    for slot in statement.form.slots:
        if slot.name in statement.arguments:
            yield slot, scalars_of(statement.arguments[slot.name])


def trace(
    steps: Sequence[Step],
    first: Mapping[int, T],
    written_by: Callable[[Statement, Mapping[int, T]], Mapping[int, T]],
    join: Callable[[T, T], T],
    steered: Callable[[T, T], T] = lambda fact, condition: fact,
) -> dict[int, T]:
    """The facts at the end, by register. `join` gives what holds if either of two facts may.

    `steered` adds what holds of a guard, or of a branch that can skip the write.
    """

    def joined(one: Mapping[int, T], other: Mapping[int, T]) -> dict[int, T]:
        both = {n: join(fact, other[n]) for n, fact in one.items() if other.get(n, fact) != fact}
        return {**other, **one, **both}

    at_labels: dict[int, dict[int, T]] = {}
    while True:
        facts, placed, settled = dict(first), set(), True
        branches: dict[int, list[T]] = {}
        # Neighbours under one guard run together or not at all.
        for guard, run in groupby(steps, key=lambda step: step[1]):
            skipped: dict[int, T | None] = {}
            conditions = [facts[guard.first]] if guard and guard.first in facts else []
            for statement, _ in run:
                kind, label = statement.form.kind, statement.jump
                if label and kind is FormKind.LABEL:
                    placed.add(label.first)
                    branches.pop(label.first, None)
                    facts = joined(facts, at_labels.get(label.first, {}))
                elif label:
                    known = at_labels.get(label.first, {})
                    at_labels[label.first] = joined(known, facts)
                    settled &= label.first not in placed or at_labels[label.first] == known
                    facts = facts if guard else {}
                    if label.first not in placed:
                        branches.setdefault(label.first, []).extend(conditions)
                elif kind is not FormKind.KEEP:
                    for number, fact in written_by(statement, facts).items():
                        skipped.setdefault(number, facts.get(number))
                        facts[number] = reduce(steered, chain(*branches.values()), fact)
            for number, old in skipped.items() if guard else ():
                either = facts[number] if old is None else join(old, facts[number])
                facts[number] = reduce(steered, conditions, either)
        if settled:
            return facts
