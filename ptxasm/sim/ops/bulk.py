"""Bulk copies, and the two ways in which they and tensor copies complete: mbarriers and groups."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ptxasm.ops import bulk
from ptxasm.sim.boxes import UNIT
from ptxasm.sim.commits import commit, committed
from ptxasm.sim.grouping import Index, each, first, grouped
from ptxasm.sim.layout import RANK_SHIFT
from ptxasm.sim.ops.atomic import reduce
from ptxasm.sim.ops.mbarrier import barriers_at, check_beside, multicast
from ptxasm.sim.run import Run
from ptxasm.sim.semantics import Array, executes, ignores, refuse
from ptxasm.sim.spaces import UNWRITTEN
from ptxasm.sim.timeline import Manner, Track

READING = Manner(Track.BULK_READ, in_proxy=True)
WRITING = Manner(Track.BULK_WRITE, in_proxy=True)


def _last_sent(run: Run) -> Array:
    """The time of each thread's last copy out of its block, which must outlive that."""
    machine, clocks = run.machine, run.clocks
    times = np.zeros(machine.count, np.intp)

    def check_exit(run: Run, ended: Array) -> None:
        senders = np.flatnonzero(times)
        senders = senders[np.isin(machine.block_of[senders], run.blocks)]
        if not len(senders):
            return
        # It is enough that any thread of the block knows, so those that exit pool what they know.
        clocks.meet(run.threads, grouped(run.blocks)[1])
        blocks = machine.block_of[senders]
        exiting = run.threads[run.blocks.searchsorted(blocks)]
        is_done = clocks.are_ordered(times[senders], senders + clocks.first, exiting)
        times[senders[is_done]] = 0
        for sender in senders[ended[blocks] & ~is_done][:1]:
            cure = "commit the copy, and wait with cp.async.bulk.wait_group.read 0 before the exit"
            if run.timeline.tracks[times[sender]] == Track.BARRIER:
                cure = "let the blocks meet at barrier.cluster once the copy's mbarrier is passed"
            what = "has a copy that may still read its block's shared memory when the block exits"
            run.by(sender).report("pending-exit", what, cure, times[sender])

    machine.on_exit.append(check_exit)
    return times


def units(starts: Array, size: int) -> Array:
    """The address of each unit of `size` bytes from each start."""
    return (starts.view(np.int64)[:, None] + np.arange(0, size, UNIT)).ravel()


def send(run: Run, addresses: Array, manner: Manner = READING) -> Array:
    """Read a copy's source in shared memory."""
    data = run.load("shared::cta", addresses, UNIT, manner)
    run.state(_last_sent)[run.threads] = run.timeline.now
    return data


def _as_strong_as(op: Any, manner: Manner) -> Manner:
    return manner._replace(is_strong=getattr(op, "sem", None) == "relaxed")


def put(run: Run, op: Any, space: str, addresses: Array, data: Array, manner: Manner) -> None:
    """Write at a copy's destination, or combine with it if `op` is a reduction."""
    if not isinstance(op, bulk.Reduce | bulk.ReduceToCluster):
        run.store(space, addresses, data, _as_strong_as(op, manner))
    elif len(addresses):
        reduce(run, op, space, addresses, data, manner._replace(is_strong=True))


def deliveries(
    run: Run, op: Any, dst: Array, mbar: Array, masks: Array | None, count: int
) -> Iterator[tuple[Array, Array, Manner]]:
    """For copies to shared memory: which are to be made together, where to, and in what manner.

    When all are made, each counts `count` bytes on its mbarrier.
    """
    refuse("validity reports", getattr(op, "report", 0) not in (0, None, "disabled"))
    space, is_pair = getattr(op, "space", "shared::cluster"), getattr(op, "cta_group", 1) == 2
    whose, dst, there = multicast(run, masks, dst, mbar)
    # In a pair of blocks the barrier may be that of either, so the lowest bit of its rank stays.
    kept = 1 << RANK_SHIFT if is_pair else 0
    run, mbar = run[whose], there - (there & kept) + (mbar[whose] & kept)
    if space == "shared::cluster":
        check_beside(run, dst, mbar, kept)
    barriers = barriers_at(run, "shared::cluster" if is_pair else space, mbar)
    # Barriers at one place of different clusters share a column, so their copies go together.
    columns = np.empty(len(run), np.intp)
    for barrier, _, at in barriers:
        columns[at] = barrier.column
    for column, at in each(columns):
        yield whose[at], dst[at], Manner(Track.BARRIER, column, in_proxy=True)
    for barrier, part, _ in barriers:
        barrier.complete(part, count * len(part))


def _by_size(run: Run, size: Array) -> Iterator[tuple[Index, int]]:
    for count, at in each(size):
        if count % UNIT or count >> 20:
            what, cure = f"copies {count} bytes", "copy a multiple of 16 bytes, below 2**20"
            run[at].fail("misaligned" if count % UNIT else "out-of-bounds", what, cure)
        if count:
            yield at, count


def _load_between(run: Run, sources: Array, manner: Manner, left: Array, right: Array) -> Array:
    """The units of each copy, with garbage for the bytes at its ends that are not to be read."""
    for at in first((left | right) >= UNIT):
        what = f"ignores {left[at]} and {right[at]} bytes at the ends of a copy"
        run[at].fail("operand", what, f"ignore fewer than {UNIT} at each")
    places = np.arange(UNIT * len(sources) // len(run))
    is_read = ((places >= left[:, None]) & (places[::-1] >= right[:, None])).reshape(-1, UNIT)
    run, is_whole = run.over(sources), np.all(is_read, axis=1)
    run.check_alignment(sources, UNIT)
    data = np.full(is_read.shape, UNWRITTEN, np.uint8)
    data[is_whole] = run[is_whole].load("global", sources[is_whole], UNIT, manner)
    rows, bytes = np.nonzero(is_read & ~is_whole[:, None])
    data[rows, bytes] = run[rows].load("global", sources[rows] + bytes, 1, manner)[:, 0]
    return data


@executes(bulk.Load, bulk.CopyToCluster, bulk.ReduceToCluster)
def load(run: Run, op: Any, dst: Array, src: Array, size: Array, **given: Array) -> None:
    space, mbar = getattr(op, "space", "shared::cluster"), given["mbar"]
    for at, count in _by_size(run, size):
        masks = given["cta_mask"][at] if "cta_mask" in given else None
        for own, targets, manner in deliveries(run[at], op, dst[at], mbar[at], masks, count):
            part, sources = run[at][own], units(src[at][own], count)
            if not isinstance(op, bulk.Load):
                data = send(part, sources, manner)
            elif op.ignore_oob:
                ends = (given[f"ignore_bytes_{end}"][at][own] for end in ("left", "right"))
                data = _load_between(part, sources, _as_strong_as(op, manner), *ends)
            else:
                data = part.load("global", sources, UNIT, _as_strong_as(op, manner))
            put(part, op, space, units(targets, count), data, manner)


@executes(bulk.Store, bulk.Reduce)
def store(run: Run, op: Any, dst: Array, src: Array, size: Array, **given: Array) -> None:
    run.check_alignment(dst, UNIT)
    for at, count in _by_size(run, size):
        part, addresses = run[at], units(dst[at], count)
        data = send(part, units(src[at], count))
        if "byte_mask" in given:
            masks = given["byte_mask"][at].repeat(count // UNIT)
            rows, bytes = np.nonzero(masks[:, None] >> np.arange(UNIT) & 1)
            part, addresses = part.over(data)[rows], addresses[rows] + bytes
            data = data[rows, bytes, None]
        put(part, op, "global", addresses, data, WRITING)


ignores(bulk.Prefetch)
executes(bulk.CommitGroup)(lambda run, op: commit(run, Track.BULK_READ))


@executes(bulk.WaitGroup)
def wait(run: Run, op: bulk.WaitGroup, n: Array) -> None:
    times = committed(run, Track.BULK_READ, int(n[0]))
    for track in (Track.BULK_READ,) if op.read else (Track.BULK_READ, Track.BULK_WRITE):
        run.clocks.note(run.threads, track, times)
    if run.is_strict:
        return
    # CUTLASS exits with the groups that its last wait has left pending, behind one that it awaited.
    last_sent = run.state(_last_sent)
    is_grouped = run.timeline.tracks[sent := last_sent[run.threads]] == Track.BULK_READ
    is_left = (times > 0) & (sent <= committed(run, Track.BULK_READ, 0))
    last_sent[run.threads[is_grouped & is_left]] = 0
