"""Which registers are read before they are written, along every path through a block.

Sets of registers are integers, with a bit for each register. A register's "first value" is the
one that it has when the block begins.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from ptxasm import limits
from ptxasm.errors import LimitError
from ptxasm.flow.steps import Step
from ptxasm.model.form import CARRY, FormKind
from ptxasm.model.operands import Ref
from ptxasm.model.statement import Statement

_ALL = -1
# Forgetting a condition is safe, and keeps the analysis linear.
_CONDITIONS_KEPT = 16
_TOO_DEEP = f"branches lead backwards more than {limits.NESTING} deep"

#: For a guard's register and whether it is negated: what is written on the paths where it holds.
_Conditions = dict[tuple[int, bool], int]
#: What is written on every path so far, and what more under each condition. It never changes.
_State = tuple[int, _Conditions]
_START: _State = (0, {})


class Flow:
    """The result of following every path. `steps` places no label twice."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self._steps = steps
        #: For each step, the registers whose first value it may read.
        self.exposed = [0] * len(steps)
        #: Over all steps: the registers that are exposed, read, written and guards, and the labels.
        self.first_values = self.reads = self.writes = self.guards = self.labels = 0
        #: The registers that every path to the end writes.
        self.written = _ALL
        #: Whether a branch goes backwards.
        self.loops = False
        # Without a loop, the first pass is the last.
        from_below: dict[int, _State] = {}
        passes = 1
        while not self._follow(from_below):
            if (passes := passes + 1) > limits.NESTING:
                raise LimitError(_TOO_DEEP)
        if self.loops:
            _ = self.hazards  # These too can exceed the limit: refuse now, not on rendering.

    def early(self, readers: int) -> int:
        """The registers after whose write the first value of another of `readers` can be read."""
        early = 0
        for statement, read_later in self.hazards:
            if read_later := read_later & readers:
                writes = statement.writes
                is_single = read_later & (read_later - 1) == 0
                early |= writes & ~read_later if is_single else writes
        return early

    @cached_property
    def hazards(self) -> list[tuple[Statement, int]]:
        """Each statement that writes, with the first values that can be read after it."""
        at_labels: dict[int, int] = {}
        for _ in range(limits.NESTING):
            hazards, later, before = [], 0, dict(at_labels)
            for index in reversed(range(len(self._steps))):
                (statement, guard), exposed = self._steps[index], self.exposed[index]
                kind, jump = statement.form.kind, statement.jump
                if kind is FormKind.KEEP:  # It prints no instruction, so it touches no register.
                    continue
                if jump and kind is FormKind.LABEL:
                    at_labels[jump.first] = later
                elif jump:
                    later = at_labels.get(jump.first, 0) | (later if guard else 0)
                if statement.traits.apart:
                    later |= exposed
                if statement.writes and later:
                    hazards.append((statement, later))
                if exposed:
                    later |= exposed
            if not self.loops or at_labels == before:
                return hazards
        raise LimitError(_TOO_DEEP)

    def _follow(self, from_below: dict[int, _State]) -> bool:
        """One pass from top to bottom. Returns whether the backward branches told nothing new."""
        state: _State | None = _START
        from_above: dict[int, _State] = {}
        self.labels, settled = 0, True
        for index, (statement, guard) in enumerate(self._steps):
            jump = statement.jump
            if jump and statement.form.kind is FormKind.LABEL:
                self.labels |= jump.mask
                state = self._join(state, from_above.pop(jump.first, None), index)
                state = self._join(state, from_below.get(jump.first), index)
                continue
            self.reads |= statement.reads
            self.writes |= statement.writes
            self.guards |= 1 << guard.first if guard else 0
            if jump and jump.mask & self.labels:
                self.loops = True
            if state is None:  # Nothing leads here.
                continue
            written, conditions = state
            exposed = statement.reads & ~written
            if guard:
                exposed &= ~conditions.get((guard.first, guard.negated), 0)
                exposed |= (1 << guard.first) & ~written
            self.exposed[index] = exposed
            self.first_values |= exposed
            if not (statement.writes or jump or statement.traits.stops):
                continue

            taken, skipped = state, None
            if guard:
                taken, skipped = _split(written, self._few(conditions, index), guard)
            if jump:
                arrivals = from_below if jump.mask & self.labels else from_above
                before = arrivals.get(jump.first)
                arrivals[jump.first] = after = self._join(before, taken, index) or taken
                settled &= arrivals is from_above or after == before
                state = skipped
            elif statement.traits.stops:
                state = skipped
            else:
                state = self._join(_after(statement, taken), skipped, index)
        self.written = state[0] if state else _ALL
        return settled

    def _join(self, one: _State | None, other: _State | None, index: int) -> _State | None:
        """What holds at step `index`, where two paths meet. None stands for no path."""
        if one is None or other is None:
            return one or other
        written, conditions = one[0] & other[0], {}
        for key in self._few({**one[1], **other[1]}, index):
            more, other_more = one[1].get(key, 0), other[1].get(key, 0)
            if more is not other_more:
                more = (one[0] | more) & (other[0] | other_more) & ~written
            if more:
                conditions[key] = more
        return written, conditions

    def _few(self, conditions: _Conditions, index: int) -> _Conditions:
        """If there are too many, only the latest of those that are still to be used."""
        if len(conditions) <= _CONDITIONS_KEPT:
            return conditions
        useful = [key for key in conditions if self._last_use[key[0]] >= index]
        return {key: conditions[key] for key in useful[-_CONDITIONS_KEPT:]}

    @cached_property
    def _last_use(self) -> dict[int, int]:
        """For each guard's register, the last step that it guards."""
        return {guard.first: index for index, (_, guard) in enumerate(self._steps) if guard}


def _split(written: int, conditions: _Conditions, guard: Ref) -> tuple[_State, _State]:
    """The states on the path where `guard` holds, and on the one where it does not.

    A condition that is false on a path limits nothing there, so it counts as writing everything.
    """
    holds, fails = (guard.first, guard.negated), (guard.first, not guard.negated)
    return (
        (written | conditions.get(holds, 0), {**conditions, fails: _ALL}),
        (written | conditions.get(fails, 0), {**conditions, holds: _ALL}),
    )


def _after(statement: Statement, state: _State) -> _State:
    (written, conditions), writes = state, statement.writes
    if statement.form.kind is FormKind.KEEP:  # Its registers still hold the values that they had.
        if writes & CARRY:  # Only LOSE_CARRY does, and it leaves the carry unset.
            return written & ~CARRY, {key: more & ~CARRY for key, more in conditions.items()}
        # What it writes without reading is stated `undefined`, and so counts as written.
        return written | writes & ~statement.reads, conditions
    if conditions:
        conditions = {key: more for key, more in conditions.items() if not writes >> key[0] & 1}
    return written | writes, conditions
