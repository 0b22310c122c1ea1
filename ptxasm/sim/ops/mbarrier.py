"""Barrier objects in shared memory."""

from __future__ import annotations

from bisect import bisect_right
from collections import deque
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from ptxasm.ops import mbarrier
from ptxasm.sim.clocks import PLAIN, Manner, Track, merged
from ptxasm.sim.grouping import distinct
from ptxasm.sim.hazards import Hazard, Kind
from ptxasm.sim.memory import RANK_SHIFT
from ptxasm.sim.run import Run
from ptxasm.sim.semantics import Array, computes, executes

if TYPE_CHECKING:
    from ptxasm.sim.machine import Machine

_BYTES = 8
#: A wait learns of no older phase than this many before the last.
_PHASES_KEPT = 4
# Compilers put no proxy fence between `init` and a copy that later overwrites the barrier.
_LENIENT = Manner(is_lenient=True)


def in_ranks(address: int, mask: int) -> list[int]:
    """A shared address, in each block of the cluster that `mask` names."""
    own = int(address) & ~(0xFF << RANK_SHIFT)
    return [own | rank << RANK_SHIFT for rank in range(32) if int(mask) >> rank & 1]


class Mbarrier:
    """One barrier. Its column of the clocks tells when the last phase that is known ended."""

    def __init__(self, name: str, column: int, count: int) -> None:
        self.name, self.column = name, column
        #: The arrivals of each phase, and the arrivals and bytes that this one still lacks.
        self.count = self.pending = count
        self.bytes = 0
        #: When each phase ended, and for the last few all that was released by then.
        self.ends: list[int] = []
        self._clocks: deque[Array] = deque(maxlen=_PHASES_KEPT)
        self._clock = np.zeros(1, np.int32)
        #: The threads that have counted in this phase and the last, with -1 for bytes.
        self._counted: set[int] = set()
        self._last_counted: set[int] = set()

    def manner(self, *, in_proxy: bool = True) -> Manner:
        """That of a copy which completes here."""
        return Manner(Track.BARRIER, self.column, in_proxy)

    def arrive(
        self,
        run: Run,
        threads: Array,
        count: int,
        *,
        relaxed: bool = False,
        finishing: Track | None = None,
    ) -> None:
        """`count` arrivals in all. With `finishing`, they stand for their work on a track."""
        self._check_phase(run, threads, "arrival-count", "arrives at")
        if count > self.pending:
            what = f"makes {count} arrivals at {self.state}"
            cure = (
                "expect as many bytes as the copies bring"
                if self.bytes and not self.pending
                else "give mbarrier.init the count of all arrivals of a phase"
            )
            run.fail("arrival-count" if self.pending else "byte-count", threads[0], what, cure)
        self.pending -= count
        self._count(run, threads, relaxed=relaxed, finishing=finishing)

    def expect(self, run: Run, threads: Array, count: int) -> None:
        self._check_phase(run, threads, "byte-count", "expects bytes at")
        self.bytes += count

    def complete(self, run: Run, threads: Array | int, count: int) -> None:
        """`count` bytes have come, which `threads` asked for. Call it after their accesses."""
        threads = np.atleast_1d(threads)
        self._check_phase(run, threads, "byte-count", "counts bytes on")
        self.bytes -= count
        self._counted.add(-1)
        self._count(run, threads, relaxed=False, finishing=None)

    def passed(self, run: Run, threads: Array, parity: int) -> bool:
        """Test the parity. If it passes, each thread acquires the earliest phase that could."""
        if len(self.ends) % 2 == parity:
            return False
        known = self._known(run, threads)
        for time in distinct(known).tolist():
            ended = bisect_right(self.ends, time)
            if ended % 2 == parity:
                self.acquire(run, threads[known == time], ended)
        return True

    def acquire(self, run: Run, threads: Array, phase: int) -> None:
        clock = self._clocks[max(phase - len(self.ends), -len(self._clocks))]
        run.clocks.acquire(threads, clock[None])

    @property
    def state(self) -> str:
        bytes = (
            f" and {self.bytes} bytes"
            if self.bytes >= 0
            else f", and has got {-self.bytes} bytes too many"
        )
        return (
            f"the mbarrier in {self.name}, whose phase {len(self.ends)} still expects "
            f"{self.pending} of {self.count} arrivals{bytes}"
        )

    def never_passed(self, run: Run, thread: int, parity: int) -> Hazard:
        what = f"is in a deadlock: it waits for parity {parity} of {self.state}"
        if self.bytes and not self.pending:
            return run.error("byte-count", thread, what, "expect as many bytes as the copies bring")
        return run.error("deadlock", thread, what, "check the count, the parity, and who arrives")

    def _known(self, run: Run, threads: Array) -> Array:
        return run.clocks.rows[run.clocks.row_of[threads], self.column]

    def _check_phase(self, run: Run, threads: Array, kind: Kind, verb: str) -> None:
        """What comes before the last phase is known to have ended could have counted in it."""
        if not self.ends or not (early := self._known(run, threads) < self.ends[-1]).any():
            return
        if not (len(threads) == 1 and self._last_counted == {threads[0]}):
            what = (
                f"{verb} the mbarrier in {self.name}, but does not know that its phase "
                f"{len(self.ends) - 1} has ended, so this could count in either phase"
            )
            counted = "arrivals" if kind == "arrival-count" else "bytes"
            cure = f"expect all the {counted} of a phase, or first wait for the last phase"
            run.fail(kind, threads[early.argmax()], what, cure)

    def _count(self, run: Run, threads: Array, *, relaxed: bool, finishing: Track | None) -> None:
        clocks = run.clocks
        columns = finishing and clocks.columns(finishing)
        (row,) = clocks.joined(threads, relaxed=relaxed)
        if columns:
            row[columns][clocks.local[threads]] = run.timeline.now
        self._clock = merged(row, self._clock)
        self._counted.update(threads[:2].tolist())
        run.timeline.progress += 1
        if not (self.pending or self.bytes):
            self._clock[self.column] = time = run.timeline.tick(run.operation)
            self.ends.append(time)
            self._clocks.append(self._clock)
            self.pending, self._last_counted, self._counted = self.count, self._counted, set()


class Mbarriers:
    """The barriers of a machine, by their offsets into its shared memory."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._barriers: dict[int, Mbarrier] = {}
        #: The column for each place in a cluster's shared memory.
        self._columns: dict[int, int] = {}

    def offsets(self, run: Run, space: str | None, addresses: Array, threads: Array) -> Array:
        # With no space, ptxas takes a shared address in 32 bits too.
        space = space or ("shared::cluster" if addresses.max() >> 32 == 0 else None)
        (region, offsets, _), *others = run.locate(space, addresses, _BYTES, threads)
        if others or region is not self._machine.spaces.shared:
            what = "names an mbarrier that is not in shared memory"
            run.fail("out-of-bounds", threads[0], what, "give a shared address")
        return offsets

    def each(
        self, run: Run, space: str | None, addresses: Array, threads: Array | None = None
    ) -> Iterator[tuple[Mbarrier, Array | slice]]:
        """Each barrier that is named, with which of the addresses name it."""
        threads = run.threads if threads is None else threads
        offsets, shared = self.offsets(run, space, addresses, threads), self._machine.spaces.shared
        places = distinct(offsets).tolist()
        for offset in (offset for offset in places if offset not in self._barriers):
            what = f"uses {shared.describe(offset)} as an mbarrier, which is not initialised"
            cure = "run mbarrier.init first, and meet at a barrier after it"
            run.fail("uninitialized", threads[(offsets == offset).argmax()], what, cure)
        assert shared.shadow
        shared.shadow.read(run, run.touch(offsets, _BYTES, PLAIN, threads), remember=False)
        for offset in places:
            yield (
                self._barriers[offset],
                np.flatnonzero(offsets == offset) if places[1:] else slice(None),
            )

    def at(self, run: Run, space: str | None, address: int, thread: int) -> Mbarrier:
        addresses = np.array([address], np.uint64)
        return next(self.each(run, space, addresses, np.array([thread])))[0]

    def set_up(self, run: Run, offsets: Array, counts: Array | None) -> None:
        """Initialise barriers, or with no `counts` give them up."""
        spaces = self._machine.spaces
        # The bytes differ each time, so that this is never taken for a repeated write.
        stamp = np.full(len(offsets), run.timeline.now + 1 << 32, np.uint64)
        run.write(
            spaces.shared, offsets, stamp.view(np.uint8).reshape(-1, _BYTES), _LENIENT, run.threads
        )
        for at, offset in enumerate(offsets.tolist()):
            self._barriers.pop(offset, None)
            if counts is not None:
                place = offset % (spaces.shared_stride * self._machine.shape.cluster_size)
                if place not in self._columns:
                    self._columns[place] = run.clocks.new_columns()
                name = spaces.shared.describe(offset)
                self._barriers[offset] = Mbarrier(name, self._columns[place], int(counts[at]))


@executes(mbarrier.Init, mbarrier.Inval)
def init(
    run: Run, op: mbarrier.Init | mbarrier.Inval, addr: Array, count: Array | None = None
) -> None:
    if count is not None and not 0 < count.min() <= count.max() < 1 << 20:
        what = f"gives an mbarrier a count of {count.max()}"
        run.fail("arrival-count", run.threads[0], what, "a count runs from 1 to 1048575")
    barriers = run.state(Mbarriers)
    barriers.set_up(run, barriers.offsets(run, op.space, addr, run.threads), count)


@executes(
    mbarrier.Arrive, mbarrier.ArriveDrop, mbarrier.ArriveExpectTx, mbarrier.ArriveDropExpectTx,
    mbarrier.ExpectTx, mbarrier.CompleteTx,
)  # fmt: skip
def signal(
    run: Run,
    op: Any,
    addr: Array,
    count: Array | None = None,
    tx_count: Array | None = None,
    cta_mask: Array | None = None,
) -> Array:
    threads, states = run.threads, np.zeros(len(addr), np.uint64)
    counts = np.ones(len(addr), int) if count is None else count
    whose = np.arange(len(addr))
    if cta_mask is not None:
        targets = [in_ranks(address, mask) for address, mask in zip(addr, cta_mask, strict=True)]
        addr, whose = np.array([*chain(*targets)], np.uint64), whose.repeat([*map(len, targets)])
    for barrier, at in run.state(Mbarriers).each(run, op.space, addr, threads[whose]):
        own = whose[at]
        states[own] = len(barrier.ends) << 32 | barrier.pending
        if tx_count is not None:
            counting = barrier.complete if isinstance(op, mbarrier.CompleteTx) else barrier.expect
            counting(run, threads[own], int(tx_count[own].sum()))
        if not isinstance(op, mbarrier.ExpectTx):
            arrivals = int(counts[own].sum())
            barrier.count -= arrivals * isinstance(
                op, mbarrier.ArriveDrop | mbarrier.ArriveDropExpectTx
            )
            barrier.arrive(run, threads[own], arrivals, relaxed=op.sem == "relaxed")
    return states


@executes(mbarrier.TestWait, mbarrier.TryWait, mbarrier.TestWaitParity, mbarrier.TryWaitParity)
def wait(
    run: Run,
    op: Any,
    addr: Array,
    state: Array | None = None,
    phase_parity: Array | None = None,
    suspend_time_hint: Array | None = None,
) -> Array | tuple[Array, Array, Array]:
    """Nothing here makes a report, so the conditional phase is the primary one."""
    passed, scheduler = np.zeros(len(addr), bool), run.machine.scheduler
    phases = state >> 32 if state is not None else np.asarray(phase_parity) & 1
    for barrier, at in run.state(Mbarriers).each(run, op.space, addr):
        for phase in distinct(phases[at]).tolist():
            own = np.arange(len(addr))[at][phases[at] == phase]
            threads = run.threads[own]
            passed[own] = is_over = (
                phase < len(barrier.ends)
                if state is not None
                else barrier.passed(run, threads, phase)
            )
            if not is_over:
                scheduler.note_poll(threads)
                scheduler.vain_polls[run.operation] = partial(
                    barrier.never_passed, run, threads[0], phase % 2
                )
            elif state is not None:
                barrier.acquire(run, threads, phase)
    return (
        (passed, np.zeros(1, bool), np.zeros(1, np.uint8)) if op.phase_type == "primary" else passed
    )


@computes(mbarrier.PendingCount)
def pending_count(op: mbarrier.PendingCount, state: Array) -> Array:
    return state.astype(np.uint32)
