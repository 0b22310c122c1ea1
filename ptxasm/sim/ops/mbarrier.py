"""Barrier objects in shared memory."""

from bisect import bisect_right
from collections import deque
from functools import partial
from typing import Any

import attrs
import numpy as np

from ptxasm.ops import mbarrier
from ptxasm.sim.clocks import merged
from ptxasm.sim.grouping import Index, distinct, each, first
from ptxasm.sim.hazards import Hazard, Kind
from ptxasm.sim.memory import Access
from ptxasm.sim.run import Run, to_bytes
from ptxasm.sim.semantics import Array, computes, executes
from ptxasm.sim.shape import WARP
from ptxasm.sim.spaces import in_ranks
from ptxasm.sim.timeline import PLAIN, SETTING_UP, Manner, Track

#: A wait learns of no older phase than this many before the last.
_PHASES_KEPT = 4
_WAITS_KEPT = 8
#: In the bytes of every barrier, so that they are unlike any data that they replace.
_MARK = 0xBA500000
_MATCH_COUNT = "give mbarrier.init the count of all arrivals of a phase"
_MATCH_BYTES = "expect as many bytes as the copies bring"


@attrs.define
class _Phase:
    #: All that was released by its end.
    clock: Array
    #: The time and the threads of each arrival or copy, and any track that it waits for.
    arrivals: list[tuple[int, Array, Track | None]] = attrs.Factory(list)


class _Uses:
    """Of the barriers that have been at one place."""

    def __init__(self, run: Run, offset: int) -> None:
        #: When an instruction last named one.
        self.last = 0
        #: The time and the threads of the last waits that passed.
        self.waits = deque[tuple[int, Array]](maxlen=_WAITS_KEPT)

    def check_passed(self, run: Run, name: str) -> None:
        """A new barrier would strand a warp that has yet to pass the old one."""
        for time, threads in self.waits:
            if not _knows_warps(run, time, threads):
                what = f"sets up the mbarrier in {name} anew, while another warp may still wait"
                run.report("race", what, "put a barrier between them", time)


class Mbarrier:
    """One barrier. Its column of the clocks tells when the last phase that is known ended."""

    def __init__(self, name: str, column: int, count: int, uses: _Uses, mark: int) -> None:
        self.name, self.column, self.uses, self.mark = name, column, uses, mark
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
        """`count` bytes have come, which the threads asked for. Call it after their accesses."""
        self._check_phase(run, "byte-count", "counts bytes on")
        self.bytes -= count
        self._phases[-1].arrivals.append((self.uses.last, run.threads, Track.BARRIER))
        self._count(run)

    def passed(self, run: Run, parity: int) -> bool:
        """Test the parity. If it passes, each thread acquires the earliest phase that could."""
        if has_passed := len(self.ends) % 2 != parity:
            for time, at in each(self._known(run)):
                ended = bisect_right(self.ends, time)
                if ended % 2 != parity and self._knows_arrivals(run[at], ended):
                    ended += 1
                if ended % 2 == parity:
                    self.has_ended(run[at], ended)
        return has_passed

    def has_ended(self, run: Run, phase: int) -> bool:
        """If so, the threads acquire it."""
        if phase < len(self.ends):
            run.clocks.acquire(run.threads, self._phase(phase).clock[None])
        return phase < len(self.ends)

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


def _barriers(run: Run) -> dict[int, Mbarrier]:
    """Those of a machine, by their offsets into its shared memory."""
    return {}


def _column(run: Run, place: int) -> int:
    """Barriers at one place in the shared memory of different clusters share a column."""
    return run.clocks.new_columns()


def _located(run: Run, space: str | None, addresses: Array) -> Access:
    # With no space, ptxas takes a shared address in 32 bits too.
    space = space or ("shared::cluster" if int(addresses.max()) < 1 << 32 else None)
    access, *others = run.locate(space, addresses, 8)
    if others or access.region.space != "shared":
        what = "names an mbarrier that is not in shared memory"
        run.fail("out-of-bounds", what, "give a shared address")
    return access


def barriers_at(run: Run, space: str | None, addresses: Array) -> list[tuple[Mbarrier, Run, Index]]:
    """Each barrier that is named, with the threads that name it and which those are."""
    barriers, access = run.state(_barriers), _located(run, space, addresses)
    touch, shadow = access.touch(PLAIN), access.region.shadow
    assert shadow
    for offset, at in (places := each(access.offsets)):
        if offset not in barriers or barriers[offset].mark != access.units.item(offset // 8):
            what = f"uses {access.region.describe(offset)} as an mbarrier, which"
            if offset in barriers:
                cure, time = "keep other data clear of its 8 bytes", shadow.last_write(offset, 8)[0]
                run[at].fail("uninitialized", f"{what} has been overwritten", cure, time)
            cure = "run mbarrier.init first, and meet at a barrier after it"
            run[at].fail("uninitialized", f"{what} is not initialised", cure)
        barriers[offset].uses.last = touch.time
    shadow.read(run, touch, remember=False)
    return [(barriers[offset], run[at], at) for offset, at in places]


def multicast(run: Run, masks: Array | None, *addresses: Array) -> tuple[Any, ...]:
    """For each block that a mask names: which thread's mask it is, and the addresses there."""
    if masks is None:
        return np.arange(len(run)), *addresses
    size, masks = run.machine.shape.cluster_size, masks.astype(int)
    for at in first((masks == 0) | (masks >> size > 0)):
        what = f"multicasts with the mask {masks[at]:#b} in a cluster of {size}"
        run[at].fail("out-of-bounds", what, "set a bit for each rank that it is to reach")
    whose, ranks = np.nonzero(masks[:, None] >> np.arange(size) & 1)
    return whose, *(in_ranks(own[whose], ranks) for own in addresses)


@executes(mbarrier.Init, mbarrier.Inval)
def init(run: Run, op: Any, addr: Array, count: Array | None = None) -> None:
    if count is not None and not 0 < count.min() <= count.max() < 1 << 20:
        what = f"gives an mbarrier a count of {count.max()}"
        run.fail("arrival-count", what, "a count runs from 1 to 1048575")
    barriers, access = run.state(_barriers), _located(run, op.space, addr)
    offsets = access.offsets.tolist()
    uses = [run.state(_Uses, offset) for offset in offsets]
    # The bytes tell of the last use, so to set up an unused barrier alike is a repeated write.
    marks = np.array([own.last for own in uses], np.uint64) << 32 | _MARK
    access.write(to_bytes(marks if count is None else marks | count), SETTING_UP)
    if Track.SETUP in run.clocks.tracks and not run.is_strict:
        # CUTLASS sets up one more after its fence.mbarrier_init.
        release_setups(run[run.clocks.known(run.threads, Track.SETUP) > 0])
    size, stride = run.machine.shape.cluster_size, access.region.stride
    for at, offset in enumerate(offsets):
        barriers.pop(offset, None)
        if count is not None:
            place, name = offset % (size * stride), access.region.describe(offset)
            if size > 1:
                name += f" of rank {place // stride}"
            uses[at].check_passed(run[at], name)
            column, mark = run.state(_column, place), access.units.item(offset // 8)
            barriers[offset] = Mbarrier(name, column, int(count[at]), uses[at], mark)


def release_setups(run: Run) -> None:
    run.clocks.fence(run.threads, Track.GENERIC, Track.SETUP)


@executes(mbarrier.Arrive, mbarrier.ArriveDrop, mbarrier.ExpectTx, mbarrier.CompleteTx)
@executes(mbarrier.ArriveExpectTx, mbarrier.ArriveDropExpectTx)
def signal(run: Run, op: Any, addr: Array, **given: Array) -> Array:
    states = np.zeros(len(run), np.uint64)
    counts = given.get("count", np.ones(len(run), int))
    drops = isinstance(op, mbarrier.ArriveDrop | mbarrier.ArriveDropExpectTx)
    whose, addr = multicast(run, given.get("cta_mask"), addr)
    for barrier, part, at in barriers_at(run[whose], op.space, addr):
        states[whose[at]] = len(barrier.ends) << 32 | barrier.pending
        if "tx_count" in given:
            counting = barrier.complete if isinstance(op, mbarrier.CompleteTx) else barrier.expect
            counting(part, int(given["tx_count"][whose[at]].sum()))
        if not isinstance(op, mbarrier.ExpectTx):
            arrivals = int(counts[whose[at]].sum())
            if drops:
                barrier.count -= arrivals
            barrier.arrive(part, arrivals, relaxed=op.sem == "relaxed")
    return states


@executes(mbarrier.TestWait, mbarrier.TryWait, mbarrier.TestWaitParity, mbarrier.TryWaitParity)
def wait(run: Run, op: Any, addr: Array, **given: Array) -> Array | tuple[Array, ...]:
    """Nothing here makes a report, so the conditional phase is the primary one."""
    passed, indices = np.zeros(len(run), bool), np.arange(len(run))
    phases = given["state"] >> 32 if "state" in given else given["phase_parity"] & 1
    for barrier, part, at in barriers_at(run, op.space, addr):
        for phase, own in each(phases[at]):
            test = barrier.has_ended if "state" in given else barrier.passed
            passed[indices[at][own]] = is_over = test(part[own], phase)
            if is_over:
                barrier.uses.waits.append((barrier.uses.last, part.threads[own]))
            else:
                fault = partial(barrier.never_passed, part[own], phase % 2)
                run.machine.scheduler.note_poll(part[own], fault)
    reports = np.zeros(1, bool), np.zeros(1, np.uint8)
    return (passed, *reports) if op.phase_type == "primary" else passed


computes(mbarrier.PendingCount)(lambda op, state: state.astype(np.uint32))
