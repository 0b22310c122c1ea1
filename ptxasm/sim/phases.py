"""One mbarrier: its counts, its phases, and what each of them tells a waiter."""

from bisect import bisect_right
from collections import deque

import attrs
import numpy as np

from ptxasm.sim.clocks import merged
from ptxasm.sim.grouping import distinct, each, first
from ptxasm.sim.hazards import Hazard, Kind
from ptxasm.sim.run import Run
from ptxasm.sim.semantics import Array
from ptxasm.sim.shape import WARP
from ptxasm.sim.timeline import WAITS, Manner, Track

#: A wait learns of no older phase than this many before the last.
_PHASES_KEPT = 4
_KEEP_UP = "let no phase end before each warp has passed the last: count it among the consumers"
_MATCH_COUNT = "give mbarrier.init the count of all arrivals of a phase"
_MATCH_BYTES = "expect as many bytes as the copies bring"


@attrs.define
class _Phase:
    #: All that was released by its end.
    clock: Array
    #: The time and the threads of each arrival or copy, and any track that it waits for.
    arrivals: list[tuple[int, Array, Track | None]] = attrs.Factory(list)


class Uses:
    """Of the barriers that have been at one place."""

    def __init__(self, run: Run, offset: int) -> None:
        #: When an instruction last named one, and when each warp of the cluster last passed one.
        self.last, self.waits = 0, np.zeros(run.clocks.size // WARP, np.int32)
        #: When the last copy that counts here was issued.
        self.copied = 0

    def check_idle(self, run: Run, name: str, column: int, *, waits: bool) -> None:
        """For one thread that gives the barrier up."""
        (clock,), what = run.clocks.joined(run.threads), f"resets the mbarrier in {name}"
        if clock[column] < self.copied:
            cause = f"{what}, on which a copy may still count"
            run.report("in-flight", cause, WAITS[Track.BARRIER], self.copied)
        if waits:
            self.check_passed(run, clock, what, "put a barrier between them")

    def check_passed(self, run: Run, clock: Array, what: str, cure: str) -> None:
        """For a step that would strand a warp which has yet to pass."""
        if first(is_behind := self.waits > run.clocks.reached(clock)):
            start, size = run.threads[0] - run.clocks.local[run.threads[0]], run.clocks.size
            is_behind &= run.machine.may_live[start : start + size].reshape(-1, WARP).any(1)
            for warp in first(is_behind):
                what += f", while the warp of {run.name_of(start + warp * WARP)} may still wait"
                run.report("race", what, cure, self.waits[warp])


class Mbarrier:
    """One barrier. Its column of the clocks tells when the last phase that is known ended."""

    def __init__(self, name: str, block: int, column: int, count: int, uses: Uses, mark: int):
        self.name, self.block, self.column, self.uses = name, block, column, uses
        #: What its bytes hold, unless something has overwritten them.
        self.mark = mark
        #: That of an access which completes here.
        self.manner = Manner(Track.BARRIER, column)
        #: The arrivals of each phase, and the arrivals and bytes that this one still lacks.
        self.count, self.pending, self.bytes = count, count, 0
        #: When each phase ended.
        self.ends: list[int] = []
        #: The last few phases, and then the one that has not ended.
        self._phases = deque([_Phase(np.zeros(1, np.int32))], _PHASES_KEPT + 1)

    def __str__(self) -> str:
        bytes = f" and {self.bytes} bytes"
        bytes = bytes if self.bytes >= 0 else f", and has got {-self.bytes} bytes too many"
        expected = f"still expects {self.pending} of {self.count} arrivals{bytes}"
        return f"the mbarrier in {self.name}, whose phase {len(self.ends)} {expected}"

    def arrive(
        self, run: Run, count: int, relaxed: bool = False, done: Track | None = None
    ) -> None:
        """`count` arrivals in all. They can stand for the threads' work on a track being `done`."""
        # Products end in order, so a commit's arrival comes after those of earlier commits.
        self._check_phase(run, "arrival-count", "arrives at", done if done is Track.MMA else None)
        if count > self.pending:
            cure = _MATCH_COUNT if self.pending else _MATCH_BYTES
            kind: Kind = "arrival-count" if self.pending else "byte-count"
            run.fail(kind, f"makes {count} arrivals at {self}", cure)
        self.pending -= count
        self._phases[-1].arrivals.append((self.uses.last, run.threads, done))
        self._count(run, relaxed, done)

    def expect(self, run: Run, count: int) -> None:
        self._check_phase(run, "byte-count", "expects bytes at")
        self.bytes += count

    def complete(self, run: Run, count: int) -> None:
        """The threads' copies have brought `count` bytes. Call it after their accesses."""
        # The tutorials of Gluon and CuTe leave a block's own last loads in flight.
        if run.is_strict or first(run.blocks != self.block):
            self.uses.copied = self.uses.last
        self.take_bytes(run, count)

    def take_bytes(self, run: Run, count: int) -> None:
        self._check_phase(run, "byte-count", "counts bytes on")
        self.bytes -= count
        self._phases[-1].arrivals.append((self.uses.last, run.threads, Track.BARRIER))
        self._count(run)

    def acquire_parity(self, run: Run, parity: int) -> None:
        """Each thread acquires the earliest phase that could have let it pass."""
        for time, at in each(self._known(run)):
            ended = bisect_right(self.ends, time)
            if ended % 2 != parity and self._knows_arrivals(run[at], ended):
                ended += 1
            if ended % 2 == parity:
                self.acquire(run[at], ended)

    def acquire(self, run: Run, phase: int) -> None:
        run.clocks.acquire(run.threads, self._phase(phase).clock[None])

    def never_passed(self, run: Run, parity: int) -> Hazard:
        what = f"is in a deadlock: it waits for parity {parity} of {self}"
        if self.bytes and not self.pending:
            return run.error("byte-count", what, _MATCH_BYTES)
        return run.error("deadlock", what, "check the count, the parity, and who arrives")

    def _known(self, run: Run) -> Array:
        return run.clocks.in_column(run.threads, self.column)

    def _phase(self, number: int) -> _Phase:
        return self._phases[max(number - len(self.ends) - 1, -len(self._phases))]

    def _knows_arrivals(self, run: Run, number: int, follows: Track | None = None) -> bool:
        """A phase has also ended for those who know that each of its arrivals has been made."""
        return 0 < len(self.ends) - number <= _PHASES_KEPT and all(
            _knows_warps(run, time, others)
            if done in (None, follows)
            else done is Track.MMA and _knows_commits(run, time, others)
            for time, others, done in self._phase(number).arrivals
        )

    def _check_phase(self, run: Run, kind: Kind, verb: str, follows: Track | None = None) -> None:
        """What comes before the last phase is known to have ended could have counted in it."""
        last = len(self.ends) - 1
        if last < 0 or not len(run := run[self._known(run) < self.ends[last]]):
            return
        if not self._knows_arrivals(run, last, follows):
            what = f"{verb} the mbarrier in {self.name}, but does not know that its phase {last} "
            counted = "arrivals" if kind == "arrival-count" else "bytes"
            cure = f"expect all the {counted} of a phase, or first wait for the last phase"
            run.fail(kind, f"{what}has ended, so this could count in either phase", cure)

    def _count(self, run: Run, relaxed: bool = False, done: Track | None = None) -> None:
        columns = run.clocks.columns(done) if done else None
        (row,) = run.clocks.joined(run.threads, relaxed=relaxed)
        if columns:
            row[columns][run.clocks.local[run.threads]] = run.timeline.now
        phase = self._phases[-1]
        phase.clock = merged(row, phase.clock)
        run.timeline.progress += 1
        if not (self.pending or self.bytes):
            what = f"ends phase {len(self.ends)} of the mbarrier in {self.name}"
            self.uses.check_passed(run, phase.clock, what, _KEEP_UP)
            phase.clock[self.column] = time = run.tick()
            self.ends.append(time)
            self._phases.append(_Phase(phase.clock))
            self.pending = self.count


def _knows_warps(run: Run, time: int, others: Array) -> bool:
    """Whether each thread knows that some lane in each warp of the `others` is past `time`."""
    return all(
        run.clocks.know_lanes(run.threads, time, np.full(len(run), warp)).max(1).all()
        for warp in distinct(others // WARP)
    )


def _knows_commits(run: Run, time: int, others: Array) -> bool:
    """Whether each thread knows of a commit of each of the `others` from `time` on."""
    return bool((run.clocks.known(run.threads[:, None], Track.MMA, others) >= time).all())
