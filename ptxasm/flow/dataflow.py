"""Which registers are read before they are written, along every path through a block.

Sets of registers are integers, with a bit for each register.
"""

from __future__ import annotations

from collections.abc import Sequence

from ptxasm import limits
from ptxasm.errors import LimitError
from ptxasm.flow.steps import Step
from ptxasm.model.effects import Effect
from ptxasm.model.form import FormKind
from ptxasm.model.operands import Ref
from ptxasm.model.statement import Statement

_ALL = -1
# Forgetting a condition is safe, and keeps the analysis linear.
_CONDITIONS_KEPT = 16

#: A guard's register, and whether it is negated.
_Condition = tuple[int, bool]
#: What is surely written, and what more is written where a condition holds.
_State = tuple[int, dict[_Condition, int]]


class Flow:
    """The result of following every path. `steps` has each label that it names placed once."""

    __slots__ = ("exposed", "hazards", "loops", "written")

    def __init__(self, steps: Sequence[Step]) -> None:
        #: For each step, the registers whose first value it may read.
        self.exposed = [0] * len(steps)
        #: Whether a branch goes backwards.
        self.loops = False
        placed: set[Ref | None] = set()
        last_use: dict[int, int] = {}
        for index, (statement, guard) in enumerate(steps):
            if statement.form.kind is FormKind.LABEL:
                placed.add(statement.jump)
            elif statement.jump in placed:
                self.loops = True
            if guard:
                last_use[guard.first] = index
        # What holds under a guard is of no more use after that guard's last step.
        spent = set() if self.loops else set(last_use.values())
        at_labels: dict[int, _State] = {}
        for _ in range(limits.NESTING):
            final, settled = self._forward(steps, at_labels, spent)
            if settled:
                break
        else:
            raise LimitError(f"branches lead backwards more than {limits.NESTING} deep")
        #: The registers that every path to the end writes.
        self.written = final[0] if final else _ALL
        #: Each statement that writes, with the first values that can be read after it.
        self.hazards = self._backward(steps)

    def early(self, readers: int) -> int:
        """The registers after whose write the first value of another of `readers` can be read."""
        early = 0
        for statement, read_later in self.hazards:
            if read_later := read_later & readers:
                writes = statement.writes
                is_single = read_later & (read_later - 1) == 0
                early |= writes & ~read_later if is_single else writes
        return early

    def _forward(
        self, steps: Sequence[Step], at_labels: dict[int, _State], spent: set[int]
    ) -> tuple[_State | None, bool]:
        state: _State | None = (0, {})
        placed: set[int] = set()
        settled = True
        for index, (statement, guard) in enumerate(steps):
            jump = statement.jump
            if jump and statement.form.kind is FormKind.LABEL:
                placed.add(jump.first)
                state = _meet(state, at_labels.get(jump.first))
                continue
            if state is None:
                continue
            taken, skipped = state, None
            if guard:
                taken = _assuming(state, guard.first, guard.negated, index in spent)
                skipped = _assuming(state, guard.first, not guard.negated, index in spent)
            unwritten_guard = guard.mask & ~state[0] if guard else 0
            self.exposed[index] = statement.reads & ~taken[0] | unwritten_guard
            if jump:
                before = at_labels.get(jump.first)
                at_labels[jump.first] = after = _meet(before, taken) or taken
                if jump.first in placed:
                    settled &= after == before
                state = skipped
            elif Effect.STOPS in statement.traits.effects:
                state = skipped
            else:
                # After a `keep`, a register still holds the value that it had.
                writes = statement.writes if statement.form.kind is not FormKind.KEEP else 0
                state = _meet(_writing(taken, writes), skipped)
        return state, settled

    def _backward(self, steps: Sequence[Step]) -> list[tuple[Statement, int]]:
        at_labels: dict[int, int] = {}
        for _ in range(limits.NESTING):
            hazards, later, before = [], 0, dict(at_labels)
            for (statement, guard), exposed in zip(steps[::-1], self.exposed[::-1], strict=True):
                if jump := statement.jump:
                    if statement.form.kind is FormKind.LABEL:
                        at_labels[jump.first] = later
                    else:
                        later = at_labels.get(jump.first, 0) | (later if guard else 0)
                # `keep` prints no instruction, so it touches no register.
                if statement.form.kind is not FormKind.KEEP:
                    if exposed and Effect.APART in statement.traits.effects:
                        later |= exposed
                    if statement.writes and later:
                        hazards.append((statement, later))
                    if exposed:
                        later |= exposed
            if not self.loops or at_labels == before:
                return hazards
        raise LimitError(f"branches lead backwards more than {limits.NESTING} deep")


def _assuming(state: _State, guard: int, negated: bool, forget: bool) -> _State:
    """The state on a path where a condition holds, so that its opposite promises anything."""
    written, conditions = state
    written |= conditions.get((guard, negated), 0)
    if forget:
        return written, {key: more for key, more in conditions.items() if key[0] != guard}
    return written, {**conditions, (guard, not negated): _ALL}


def _writing(state: _State, writes: int) -> _State:
    written, conditions = state
    if conditions:
        conditions = {key: more for key, more in conditions.items() if not writes >> key[0] & 1}
    return written | writes, conditions


def _meet(one: _State | None, other: _State | None) -> _State | None:
    """What holds where two paths join."""
    if one is None or other is None:
        return one or other
    written, conditions = one[0] & other[0], {}
    for key in list({**one[1], **other[1]})[-_CONDITIONS_KEPT:]:
        both = (one[0] | one[1].get(key, 0)) & (other[0] | other[1].get(key, 0))
        if more := both & ~written:
            conditions[key] = more
    return written, conditions
