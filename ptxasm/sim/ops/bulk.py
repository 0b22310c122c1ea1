"""Bulk copies, and the two ways in which they and tensor copies complete: mbarriers and groups."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from ptxasm.ops import bulk
from ptxasm.sim.boxes import UNIT
from ptxasm.sim.clocks import Groups, Manner, Track
from ptxasm.sim.grouping import runs
from ptxasm.sim.memory import RANK_SHIFT
from ptxasm.sim.ops.atomic import reduce
from ptxasm.sim.ops.mbarrier import Mbarriers, in_ranks
from ptxasm.sim.run import Run
from ptxasm.sim.semantics import Array, NotModelledError, computes, executes
from ptxasm.sim.spaces import check_alignment

if TYPE_CHECKING:
    from ptxasm.sim.machine import Machine

READING = Manner(Track.BULK_READ, in_proxy=True)
WRITING = Manner(Track.BULK_WRITE, in_proxy=True)


class Outgoing:
    """Each thread's bulk groups, and its last copy out of its block, which must outlive that."""

    def __init__(self, machine: Machine) -> None:
        self.groups = Groups(machine.count)
        self.last = np.zeros(machine.count, np.intp)
        machine.on_exit.append(self._check_exit)

    def _check_exit(self, run: Run) -> None:
        machine, senders = run.machine, np.flatnonzero(self.last)
        # The sender knows best, and else any thread of its block that exits.
        blocks = machine.block_of[senders]
        starts = np.where(np.isin(senders, run.threads), senders, blocks * machine.shape.width)
        exiting = run.threads[np.searchsorted(run.threads, starts) % len(run.threads)]
        is_done = run.clocks.are_ordered(
            self.last[senders], senders + run.clocks.first, exiting, in_proxy=False, far=False
        )
        self.last[senders[is_done & (machine.block_of[exiting] == blocks)]] = 0
        has_ended = ~machine.is_live.reshape(machine.blocks, -1)[blocks].any(1)
        for sender in senders[has_ended & (self.last[senders] > 0)][:1]:
            copy, manner = run.timeline.events[self.last[sender]]
            cure = "commit the copy, and wait with cp.async.bulk.wait_group.read 0 before the exit"
            if manner.track is Track.BARRIER:
                cure = "let the blocks meet at barrier.cluster once the copy's mbarrier is passed"
            what = "has a copy that may still read its block's shared memory when the block exits"
            run.report("pending-exit", sender, what, cure, copy)


def alike(keys: Array) -> list[Array]:
    """The indices of each set of equal keys, which may be rows."""
    if (keys == keys[0]).all():
        return [np.arange(len(keys))]
    groups = np.unique(keys, axis=0, return_inverse=True)[1].ravel()
    order = np.argsort(groups, kind="stable")
    return np.split(order, runs(groups[order])[1:])


def units(starts: Array, size: int) -> Array:
    """The address of each unit of `size` bytes from each start."""
    return (starts.view(np.int64)[:, None] + np.arange(0, size, UNIT)).ravel()


def send(run: Run, addresses: Array, threads: Array, manner: Manner = READING) -> Array:
    """Read a copy's source in shared memory."""
    data = run.load("shared::cta", addresses, UNIT, manner, threads)
    if len(threads):
        run.state(Outgoing).last[threads] = run.timeline.now
    return data


def put(
    run: Run, space: str, addresses: Array, data: Array, manner: Manner, threads: Array, op: Any
) -> None:
    """Write at a copy's destination, or combine with it if `op` is a reduction."""
    if not isinstance(op, bulk.Reduce | bulk.ReduceToCluster):
        run.store(space, addresses, data, manner, threads)
    elif len(threads):
        flush = isinstance(op, bulk.Reduce) and op.type == "f32" and not op.noftz
        options = {"manner": manner._replace(is_strong=True), "threads": threads, "flush": flush}
        reduce(run, space, addresses, op.op, op.type, data, **options)


def to_shared(
    run: Run,
    op: Any,
    dst: Array,
    mbar: Array,
    cta_mask: Array | None,
    fetch: Callable[[Array, Manner], Array],
    count: int,
    place: Callable[[Array], Array] = lambda addresses: addresses,
) -> None:
    """Copies that each count `count` bytes on an mbarrier.

    `fetch` reads the units of some of them. `place` moves addresses, as a swizzle does.
    """
    if getattr(op, "report", None) not in (None, "disabled"):
        raise NotModelledError("the simulator lacks the reports of a copy's validity")
    space, pair = getattr(op, "space", "shared::cluster"), getattr(op, "cta_group", 1) == 2
    whose = np.arange(len(dst))
    if cta_mask is not None:
        whose, dst, mbar = _multicast(run, dst, mbar, cta_mask, pair=pair)
    threads, columns = run.threads[whose], np.empty(len(whose), np.intp)
    if space == "shared::cluster" and (apart := (dst ^ mbar) >> RANK_SHIFT + pair & 0x7F).any():
        what = "copies to one block, but counts the bytes on an mbarrier in another"
        cure = "name the destination's own mbarrier, with mapa"
        run.fail("out-of-bounds", threads[apart.argmax()], what, cure)
    barriers = [
        *run.state(Mbarriers).each(run, "shared::cluster" if pair else space, mbar, threads)
    ]
    for barrier, at in barriers:
        columns[at] = barrier.column
    # Barriers at one place of different clusters share a column, so their copies go together.
    nearest = columns[runs(whose)]
    parts = [(at, fetch(at, Manner(Track.BARRIER, nearest[at[0]], True))) for at in alike(nearest)]
    data = np.empty((len(nearest), parts[0][1].size // len(parts[0][0])), np.uint8)
    for at, part in parts:
        data[at] = part.reshape(len(at), -1)
    for at in alike(columns):
        manner, size = Manner(Track.BARRIER, columns[at[0]], True), data.shape[1]
        own, addresses = threads[at].repeat(size // UNIT), place(units(dst[at], size))
        put(run, space, addresses, data[whose[at]].reshape(-1, UNIT), manner, own, op)
    for barrier, at in barriers:
        barrier.complete(run, np.unique(threads[at]), count * len(threads[at]))


def _multicast(run: Run, dst: Array, mbar: Array, masks: Array, *, pair: bool) -> tuple[Array, ...]:
    """For each block that is reached: which copy, and its two addresses. Its own comes first."""
    reached, size = [], run.machine.shape.cluster_size
    for at, thread in enumerate(run.threads):
        if not 0 < (mask := int(masks[at])) < 1 << size:
            what = f"multicasts with the mask {mask:#b} in a cluster of {size}"
            run.fail("out-of-bounds", thread, what, "set a bit for each rank that it is to reach")
        own, kept = run.machine.block_of[thread] % size, (1 << RANK_SHIFT + pair) - 1
        for target in sorted(in_ranks(dst[at], mask), key=lambda a: a >> RANK_SHIFT ^ own):
            reached.append((at, target, target & ~kept | int(mbar[at]) & kept))
    whose, targets, barriers = np.array(reached).T
    return whose, targets.astype(np.uint64), barriers.astype(np.uint64)


def _by_size(run: Run, size: Array) -> Iterator[tuple[Run, Array, int]]:
    for at in alike(size):
        if (count := int(size[at[0]])) % UNIT or count >> 20:
            what, cure = f"copies {count} bytes", "copy a multiple of 16 bytes, below 2**20"
            run.fail(
                "misaligned" if count % UNIT else "out-of-bounds", run.threads[at[0]], what, cure
            )
        if count:
            yield Run(run.machine, run.operation, run.threads[at]), at, count


@executes(bulk.Load, bulk.CopyToCluster, bulk.ReduceToCluster)
def load(
    run: Run,
    op: bulk.Load | bulk.CopyToCluster | bulk.ReduceToCluster,
    dst: Array,
    src: Array,
    size: Array,
    mbar: Array,
    cta_mask: Array | None = None,
    **unused: Array,
) -> None:
    if isinstance(op, bulk.Load) and op.ignore_oob:
        raise NotModelledError("the simulator lacks .ignore_oob")
    for part, at, count in _by_size(run, size):

        def fetch(own: Array, manner: Manner, at: Array = at, count: int = count) -> Array:
            addresses, threads = (
                units(src[at[own]], count),
                run.threads[at[own]].repeat(count // UNIT),
            )
            if isinstance(op, bulk.Load):
                return run.load("global", addresses, UNIT, manner, threads)
            return send(run, addresses, threads, manner)

        masks = None if cta_mask is None else cta_mask[at]
        to_shared(part, op, dst[at], mbar[at], masks, fetch, count)


@executes(bulk.Store, bulk.Reduce)
def store(
    run: Run,
    op: bulk.Store | bulk.Reduce,
    dst: Array,
    src: Array,
    size: Array,
    byte_mask: Array | None = None,
    cache_policy: Array | None = None,
) -> None:
    check_alignment(run, dst, run.threads, UNIT)
    for part, at, count in _by_size(run, size):
        threads, addresses = part.threads.repeat(count // UNIT), units(dst[at], count)
        data = send(run, units(src[at], count), threads)
        if byte_mask is not None:
            masks = byte_mask[at].repeat(count // UNIT)
            rows, bytes = np.nonzero(masks[:, None] >> np.arange(UNIT) & 1)
            addresses, data, threads = (
                addresses[rows] + bytes,
                data[rows, bytes, None],
                threads[rows],
            )
        put(run, "global", addresses, data, WRITING, threads, op)


@computes(bulk.Prefetch)
def prefetch(op: bulk.Prefetch, **operands: Array) -> None:
    """There are no caches."""


@executes(bulk.CommitGroup)
def commit(run: Run, op: bulk.CommitGroup) -> None:
    run.state(Outgoing).groups.commit(run.threads, run.timeline.now)


@executes(bulk.WaitGroup)
def wait(run: Run, op: bulk.WaitGroup, n: Array) -> None:
    times = run.state(Outgoing).groups.done(run.threads, int(n[0]))
    for track in (Track.BULK_READ,) if op.read else (Track.BULK_READ, Track.BULK_WRITE):
        run.clocks.note(run.threads, track, times)
