"""Which threads run next, and when none ever will."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ptxasm.sim.hazards import Hazard, hazard
from ptxasm.sim.run import Run, Wait
from ptxasm.sim.semantics import Array
from ptxasm.sim.shape import WARP

if TYPE_CHECKING:
    from ptxasm.sim.machine import Machine

#: After this many turns of its loops, a group lets the others run.
_TURNS = 1024
_PRIORITIES = 3


class _Sleeper(NamedTuple):
    pc: int
    threads: Array
    wait: Wait


class Scheduler:
    """Threads at one place run together. With a seed, warps also get fixed, random priorities."""

    def __init__(self, machine: Machine, seed: int) -> None:
        self._machine, self._ranks = machine, machine.program.ranks
        self._queue: dict[tuple[int, int, int], list[Array]] = {}
        self._sleepers: list[_Sleeper] = []
        #: Threads that polled, at the top of their loop. They run when no others can.
        self._spinners: list[tuple[int, Array]] = []
        self._has_polled = np.zeros(machine.count, bool)
        self._anyone_polled, self._turns = False, 0
        #: For each instruction that polled in vain, what to report if it never succeeds.
        self.vain_polls: dict[object, Callable[[], Hazard]] = {}
        #: How many rounds of the spinners have changed no memory, and whether any register either.
        self.idle_rounds, self.repeats = 0, False
        #: The spinners and the vain polls of the last round.
        self._spinning: list[tuple[int, Array]] = []
        self._polls: dict[object, Callable[[], Hazard]] = {}
        self._round: tuple[int, list[Array], list[int]] = (-1, [], [])
        self.random = np.random.default_rng(seed) if seed else None
        warps = machine.count // WARP
        self._priority = self.random.integers(0, _PRIORITIES, warps) if self.random else None

    def __bool__(self) -> bool:
        """Whether other threads are ready to run."""
        return bool(self._queue)

    def add(self, pc: int, threads: Array) -> None:
        rank = self._ranks[pc]
        if self._priority is None:
            self._queue.setdefault((0, rank, pc), []).append(threads)
            return
        priorities = self._priority[threads // WARP]
        for priority in range(_PRIORITIES):
            if len(own := threads[priorities == priority]):
                self._queue.setdefault((priority, rank, pc), []).append(own)

    def jump(self, source: int, pc: int, threads: Array) -> None:
        if self._ranks[pc] <= self._ranks[source]:
            self._turns += 1
            if self._turns % _TURNS == 0 or (
                self._anyone_polled and self._has_polled[threads].any()
            ):
                return self._spinners.append((pc, threads))
        self.add(pc, threads)

    def note_poll(self, threads: Array) -> None:
        self._has_polled[threads] = self._anyone_polled = True

    def sleep(self, pc: int, threads: Array, wait: Wait) -> Array:
        """Returns the threads that need not."""
        is_over = wait.is_over(threads)
        if not is_over.all():
            self._sleepers.append(_Sleeper(pc, threads[~is_over], wait))
            threads = threads[is_over]
        if len(threads):
            self._machine.deliver(pc, threads, wait.then(threads))
        return threads

    def next(self) -> tuple[int, Array] | None:
        """None if all threads have exited, are blocked or spin."""
        if not self._queue:
            sleepers, self._sleepers = self._sleepers, []
            for pc, threads, wait in sleepers:
                if len(woken := self.sleep(pc, threads, wait)):
                    self.add(pc + 1, woken)
        if not self._queue:
            self._machine.finish_meetings()
        if not self._queue:
            return None
        key = min(self._queue)
        groups = self._queue.pop(key)
        return key[2], groups[0] if len(groups) == 1 else np.sort(
            np.concatenate(groups), kind="stable"
        )

    def spin(self) -> bool:
        """Start another round of the spinners. Returns whether that is likely to be of use."""
        machine, (progress, registers, places) = self._machine, self._round
        self._round = (
            machine.kernel.timeline.progress,
            [*machine.registers],
            sorted(pc for pc, _ in self._spinners),
        )
        is_idle = progress == self._round[0]
        self.idle_rounds = self.idle_rounds + 1 if is_idle else 0
        pairs = zip(registers, machine.registers, strict=False)
        self.repeats = (
            is_idle
            and places == self._round[2]
            and all(a is b or _are_equal(a, b) for a, b in pairs)
        )
        is_stalled = self.repeats or (self._anyone_polled and self.idle_rounds > 2)
        self._spinning, self._spinners, self._anyone_polled = self._spinners, [], False
        self._has_polled[:] = False
        self._polls, self.vain_polls = self.vain_polls, {}
        for pc, threads in self._spinning:
            self.add(pc, threads)
        return not is_stalled

    def is_hopeless(self, rounds: int) -> bool:
        """A spin that counts its turns never repeats, so one on an mbarrier gets only `rounds`."""
        return self.repeats or (bool(self._polls) and self.idle_rounds > rounds)

    def stuck(self) -> Iterator[Hazard]:
        """What each group of threads waits for."""
        machine, operations = self._machine, self._machine.program.operations
        yield from sorted((poll() for poll in self._polls.values()), key=lambda h: h.kind)
        yield from machine.meetings.stuck()
        for pc, threads, wait in self._sleepers:
            cure = "let every thread that it counts reach the barrier, or correct its count"
            yield Run(machine, operations[pc], threads).error(
                "deadlock", threads[0], wait.describe(threads[0]), cure
            )
        for pc, threads in self._spinning * (not self._polls):
            who = machine.shape.name(machine.clocks.first + threads[0])
            cause = f"{who} is in a loop that never ends, as no register or memory changes"
            yield hazard("deadlock", cause, "check what the loop waits for", operations[pc])


def _are_equal(one: Array, other: Array) -> bool:
    return bool((one.view(f"u{one.itemsize}") == other.view(f"u{other.itemsize}")).all())
