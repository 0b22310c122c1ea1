"""Which threads run next, and when none ever will."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ptxasm.sim.formats import bits_of
from ptxasm.sim.grouping import ALL, Index, each, first
from ptxasm.sim.hazards import Hazard
from ptxasm.sim.operation import Operation
from ptxasm.sim.program import steering_of
from ptxasm.sim.run import Run, Wait
from ptxasm.sim.semantics import Array
from ptxasm.sim.shape import WARP

if TYPE_CHECKING:
    from ptxasm.sim.machine import Machine

#: After this many turns of its loops, a group lets the others run.
_TURNS = 1024
#: How often a spin on an mbarrier may fail while nothing else happens.
_ROUNDS = 1000
_PRIORITIES = 3


class _Round:
    """What has happened since the spinners were last started."""

    def __init__(self, machine: Machine) -> None:
        self.progress, self.registers = machine.clocks.timeline.progress, dict(machine.registers)
        #: Threads at the top of a loop that polled or is long. They run when no others can.
        self.spinners: list[tuple[int, Array]] = []
        #: The operations, in the order in which they first ran.
        self.ran: dict[Operation, None] = {}
        self.anyone_polled = False
        self.has_polled, self.has_failed = np.zeros((2, machine.count), bool)
        #: For each instruction that polled in vain, what to report if it never succeeds.
        self.faults: dict[object, Callable[[], Hazard]] = {}

    def repeats(self, before: _Round, registers: Mapping[Any, Array]) -> bool:
        """Whether it went as the one before, and left `registers` so that the next one will."""
        places = [sorted(pc for pc, _ in own.spinners) for own in (before, self)]
        if places[0] != places[1] or before.ran != self.ran:
            return False
        steering = steering_of(self.ran)
        keys = (key for key in registers if isinstance(key, int) and steering >> key & 1)
        return all(_is_same(self.registers.get(key), registers[key]) for key in keys)


class Scheduler:
    """Threads at one place run together. With a seed, warps also get fixed, random priorities."""

    def __init__(self, machine: Machine) -> None:
        self._machine, self._ranks = machine, machine.program.ranks
        #: By priority, rank and place.
        self._queue: dict[tuple[int, int, int], list[Array]] = {}
        self.sleepers: dict[Wait, Array] = {}
        #: The operation at which each sleeper is, and -1 for other threads.
        self._places = np.full(machine.count, -1)
        self._last = self.round = _Round(machine)
        #: The turns of all loops, the last rounds that changed no memory, and the last of those in
        #: which all spinners failed at an mbarrier.
        self._turns = self._idle_rounds = self._failed_rounds = 0
        #: Whether the last round changed nothing that could make the next one differ.
        self._repeats = False
        self.random = np.random.default_rng(machine.launch.seed) if machine.launch.seed else None
        #: How many groups of warps may run apart, each with steps of its own.
        self.groups, warps = _PRIORITIES if self.random else 1, machine.count // WARP
        self._priority = self.random.integers(0, self.groups, warps) if self.random else None

    def __bool__(self) -> bool:
        """Whether other threads are ready to run."""
        return bool(self._queue)

    def add(self, pc: int, threads: Array | None) -> None:
        if threads is not None:
            parts = [(0, ALL)] if self._priority is None else each(self._priority[threads // WARP])
            for priority, at in parts:
                self._queue.setdefault((priority, self._ranks[pc], pc), []).append(threads[at])

    def jump(self, source: int, pc: int, threads: Array) -> None:
        if 0 <= self._ranks[pc] <= self._ranks[source]:
            self._turns += 1
            has_polled = self.round.anyone_polled and self.round.has_polled[threads].any()
            if has_polled or self._turns % _TURNS == 0:
                return self.round.spinners.append((pc, threads))
        self.add(pc, threads)

    def next(self) -> tuple[int, Array] | None:
        """None if all threads have exited, sleep or spin."""
        if not self._queue:
            self.wake(*self.sleepers)
        if not self._queue:
            return None
        key = min(self._queue)
        return key[2], _united(self._queue.pop(key))

    def note_poll(self, run: Run, fault: Callable[[], Hazard] | None = None) -> None:
        """The threads may be in a spin. If this poll has failed, it has a `fault`."""
        self.round.has_polled[run.threads] = self.round.anyone_polled = True
        if fault:
            self.round.has_failed[run.threads] = True
            self.round.faults[run.operation] = fault

    def sleep(self, run: Run, wait: Wait) -> None:
        places, others = self._places[run.threads], self.sleepers.get(wait)
        self._places[run.threads] = np.where(places < 0, run.operation.pc, places)
        self.sleepers[wait] = run.threads if others is None else _united([others, run.threads])
        self.wake(wait)

    def wake(self, *waits: Wait) -> None:
        """Those of their sleepers that may go on."""
        for wait in waits:
            threads = self.sleepers.get(wait)
            if threads is not None and first(over := wait.is_over(threads)):
                del self.sleepers[wait]
                if first(~over):
                    self.sleepers[wait] = threads[~over]
                wait.wake(threads[over])

    def runs_of(self, sleepers: Array) -> list[Run]:
        machine, places = self._machine, each(self._places[sleepers])
        return [Run(machine, machine.program.operations[pc], sleepers[at]) for pc, at in places]

    def take_places(self, sleepers: Array) -> list[tuple[int, Index]]:
        """Each place from which some of them now go on."""
        places = each(self._places[sleepers])
        self._places[sleepers] = -1
        return places

    def spin(self) -> bool:
        """Start another round of the spinners. Returns whether that is likely to be of use."""
        before, last = self._last, self.round
        self._last = last
        self.round = new = _Round(self._machine)
        self._idle_rounds = self._idle_rounds + 1 if last.progress == new.progress else 0
        all_failed = all(last.has_failed[threads].any() for _, threads in last.spinners)
        self._failed_rounds = self._failed_rounds + 1 if all_failed and self._idle_rounds else 0
        self._repeats = self._idle_rounds > 0 and last.repeats(before, new.registers)
        for pc, threads in last.spinners:
            self.add(pc, threads)
        return not (self._repeats or (last.anyone_polled and self._idle_rounds > 2))

    def is_hopeless(self) -> bool:
        """A spin that counts its turns never repeats, so one on an mbarrier has a limit."""
        return self._repeats or self._failed_rounds > _ROUNDS

    def faults(self) -> list[Hazard]:
        """What each group of threads waits for."""
        polls = [fault() for fault in self._last.faults.values()]
        waits = [
            wait.fault(self.runs_of(own[:1])[0].by(own)) for wait, own in self.sleepers.items()
        ]
        faults = sorted(polls + waits, key=lambda fault: fault.kind)
        if polls:
            return faults
        for pc, threads in self._last.spinners:
            run = Run(self._machine, self._machine.program.operations[pc], threads)
            what = "is in a loop that never ends, as nothing that it tests changes"
            faults.append(run.error("deadlock", what, "check what the loop waits for"))
        return faults


def _united(groups: list[Array]) -> Array:
    return groups[0] if len(groups) == 1 else np.sort(np.concatenate(groups), kind="stable")


def _is_same(old: Array | None, new: Array) -> bool:
    return old is new or (old is not None and bool((bits_of(old) == bits_of(new)).all()))
