"""Barrier objects in shared memory."""

from functools import partial
from typing import Any

import numpy as np

from ptxasm.ops import mbarrier
from ptxasm.sim.grouping import Index, each, first, grouped
from ptxasm.sim.layout import RANK_BITS
from ptxasm.sim.memory import Access
from ptxasm.sim.phases import Mbarrier, Uses
from ptxasm.sim.run import Run, to_bytes
from ptxasm.sim.semantics import Array, computes, executes
from ptxasm.sim.shape import WARP
from ptxasm.sim.spaces import in_ranks, shared_space
from ptxasm.sim.timeline import PLAIN, SETTING_UP, WAITS, Track

#: In the bytes of every barrier, so that they are unlike any data that they replace.
_MARK = 0xBA500000
_SETUPS = mbarrier.Init, mbarrier.Inval


def _barriers(run: Run) -> dict[int, Mbarrier]:
    """Those of a machine, by their offsets into its shared memory."""
    barriers: dict[int, Mbarrier] = {}

    def check_exit(run: Run, ended: Array) -> None:
        """It is enough that any thread of a block knows its copies to have landed."""
        blocks, groups = grouped(run.blocks)
        known = dict(zip(blocks.tolist(), run.clocks.joined(run.threads, groups), strict=True))
        for own in barriers.values():
            if own.block in known and known[own.block][own.column] >= own.uses.copied:
                own.uses.copied = 0
            elif own.block in known and ended[own.block]:
                what = "ends its block while a copy may still write to its shared memory"
                last = run[run.blocks == own.block]
                last.report("pending-exit", what, WAITS[Track.BARRIER], own.uses.copied)

    run.machine.on_exit.append(check_exit)
    return barriers


def _column(run: Run, place: int) -> int:
    """Barriers at one place in the shared memory of different clusters share a column."""
    return run.clocks.new_columns()


def _located(run: Run, space: str | None, addresses: Array) -> Access:
    access, *others = run.locate(shared_space(space, addresses), addresses, 8)
    if others or access.region.space != "shared":
        what = "names an mbarrier that is not in shared memory"
        run.fail("out-of-bounds", what, "give a shared address")
    # Only to signal with no result may a thread name another block's.
    if run.operation.statement.writes or isinstance(run.operation.op, _SETUPS):
        for at in first(access.offsets // access.region.stride != run.blocks):
            cure = "name this block's own; at another, only arrive, with the sink _ for the state"
            run[at].fail("out-of-bounds", "names an mbarrier of another block", cure)
    return access


def check_beside(run: Run, data: Array, mbar: Array, ignored: int = 0) -> None:
    """A write must count on a barrier whose rank is that of its data, but for `ignored` bits."""
    for at in first((data ^ mbar) & (RANK_BITS - ignored)):
        what = "writes to one block, but counts the bytes on an mbarrier in another"
        run[at].fail("out-of-bounds", what, "name the destination's own mbarrier, with mapa")


def barriers_at(run: Run, space: str | None, addresses: Array) -> list[tuple[Mbarrier, Run, Index]]:
    """Each barrier that is named, with the threads that name it and which those are."""
    barriers, access = run.state(_barriers), _located(run, space, addresses)
    touch, shadow = access.touch(PLAIN), access.region.shadow
    assert shadow
    for offset, at in (places := each(access.offsets)):
        if offset not in barriers:
            what = f"uses {access.region.describe(offset)} as an mbarrier, which is not initialised"
            cure = "run mbarrier.init first, and meet at a barrier after it"
            run[at].fail("uninitialized", what, cure)
        if barriers[offset].mark != access.units.item(offset // 8):
            what = f"uses the mbarrier in {barriers[offset].name}, which has been overwritten"
            cure, time = "keep other data clear of its 8 bytes", shadow.last_write(offset, 8)[0]
            run[at].report("uninitialized", what, cure, time)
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


@executes(*_SETUPS)
def init(run: Run, op: Any, addr: Array, count: Array | None = None) -> None:
    if count is not None and not 0 < count.min() <= count.max() < 1 << 20:
        what = f"gives an mbarrier a count of {count.max()}"
        run.fail("arrival-count", what, "a count runs from 1 to 1048575")
    barriers, access = run.state(_barriers), _located(run, op.space, addr)
    size, region, offsets = run.machine.shape.cluster_size, access.region, access.offsets.tolist()
    uses = [run.state(Uses, offset) for offset in offsets]
    # The bytes tell of the last use, so to set up an unused barrier alike is a repeated write.
    marks = np.array([own.last for own in uses], np.uint64) << 32 | _MARK
    access.write(to_bytes(marks if count is None else marks | count), SETTING_UP)
    if Track.SETUP in run.clocks.tracks and not run.is_strict:
        # CUTLASS sets up one more after its fence.mbarrier_init.
        release_setups(run[run.clocks.known(run.threads, Track.SETUP) > 0])
    for at, offset in enumerate(offsets):
        barriers.pop(offset, None)
        block, place = offset // region.stride, offset % (size * region.stride)
        name = region.describe(offset) + (f" of rank {block % size}" if size > 1 else "")
        column, mark = run.state(_column, place), access.units.item(offset // 8)
        if uses[at].last:
            uses[at].check_idle(run[at], name, column, waits=count is not None or run.is_strict)
        if count is not None:
            barriers[offset] = Mbarrier(name, block, column, int(count[at]), uses[at], mark)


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
        own = counts[whose[at]].astype(int)
        states[whose[at]] = len(barrier.ends) << 32 | barrier.pending - (own.cumsum() - own)
        if "tx_count" in given:
            counting = barrier.take_bytes if isinstance(op, mbarrier.CompleteTx) else barrier.expect
            counting(part, int(given["tx_count"][whose[at]].sum()))
        if not isinstance(op, mbarrier.ExpectTx):
            arrivals = int(own.sum())
            if drops:
                barrier.count -= arrivals
            if getattr(op, "no_complete", 0) and barrier.pending == arrivals and not barrier.bytes:
                what = f"makes the last arrival at {barrier}"
                part.fail("arrival-count", what, "drop .noComplete, or raise the count")
            barrier.arrive(part, arrivals, relaxed=op.sem == "relaxed")
    return states


@executes(mbarrier.TestWait, mbarrier.TryWait, mbarrier.TestWaitParity, mbarrier.TryWaitParity)
def wait(run: Run, op: Any, addr: Array, **given: Array) -> Array | tuple[Array, ...]:
    """Nothing here makes a report, so the conditional phase is the primary one."""
    passed, indices = np.zeros(len(run), bool), np.arange(len(run))
    phases = given["state"] >> 32 if "state" in given else given["phase_parity"] & 1
    for barrier, part, at in barriers_at(run, op.space, addr):
        for phase, own in each(phases[at]):
            ended = len(barrier.ends)
            is_over = phase < ended if "state" in given else phase != ended % 2
            passed[indices[at][own]] = is_over
            if is_over and run.is_heeded:  # Even `try_wait` may give up.
                (barrier.acquire if "state" in given else barrier.acquire_parity)(part[own], phase)
                barrier.uses.waits[run.clocks.local[part.threads[own]] // WARP] = barrier.uses.last
            elif not is_over:
                fault = partial(barrier.never_passed, part[own], phase % 2)
                run.machine.scheduler.note_poll(part[own], fault)
    reports = np.zeros(1, bool), np.zeros(1, np.uint8)
    return (passed, *reports) if op.phase_type == "primary" else passed


computes(mbarrier.PendingCount)(lambda op, state: state.astype(np.uint32))
