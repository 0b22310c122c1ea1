"""Small asynchronous copies. The bytes move at once, and a wait only makes that known."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ptxasm.ops import cp_async
from ptxasm.sim.clocks import Groups, Manner, Track
from ptxasm.sim.ops.mbarrier import Mbarriers
from ptxasm.sim.run import Run
from ptxasm.sim.semantics import Array, executes
from ptxasm.sim.spaces import check_alignment

if TYPE_CHECKING:
    from ptxasm.sim.machine import Machine

_COPYING = Manner(Track.COPY)


def _groups(machine: Machine) -> Groups:
    return Groups(machine.count)


def load_starts(
    run: Run, addresses: Array, size: int, counts: Array | None, manner: Manner, threads: Array
) -> Array:
    """Rows of `size` global bytes, of which only the first `counts` are read. The rest are 0."""
    if counts is None or (is_whole := counts == size).all():
        return run.load("global", addresses, size, manner, threads)
    data = np.zeros((len(addresses), size), np.uint8)
    data[is_whole] = run.load("global", addresses[is_whole], size, manner, threads[is_whole])
    if ends := int(np.bitwise_or.reduce(counts)) % size:
        step = ends & -ends
        rows, pieces = np.nonzero(np.arange(0, size, step) < (counts * ~is_whole)[:, None])
        starts = addresses.view(np.int64)[rows] + pieces * step
        loaded = run.load("global", starts, step, manner, threads[rows])
        data.reshape(len(data), -1, step)[rows, pieces] = loaded
    return data


@executes(cp_async.Copy)
def copy(
    run: Run,
    op: cp_async.Copy,
    dst: Array,
    src: Array,
    cp_size: Array,
    src_size: Array | None = None,
    ignore_src: Array | None = None,
    cache_policy: Array | None = None,
) -> None:
    size = int(cp_size[0])
    counts = src_size if ignore_src is None else size * ~ignore_src
    if counts is not None:
        if counts.max() > size:
            what = f"takes {counts.max()} bytes from the source of a copy of {size}"
            run.fail("byte-count", run.threads[counts.argmax()], what, "clamp src_size to cp_size")
        check_alignment(run, src * (counts > 0), run.threads, size)
    run.store(op.space, dst, load_starts(run, src, size, counts, _COPYING, run.threads), _COPYING)


@executes(cp_async.CommitGroup)
def commit(run: Run, op: cp_async.CommitGroup) -> None:
    run.state(_groups).commit(run.threads, run.timeline.now)


@executes(cp_async.WaitGroup, cp_async.WaitAll)
def wait(run: Run, op: cp_async.WaitGroup | cp_async.WaitAll, n: Array | None = None) -> None:
    groups = run.state(_groups)
    if n is None:
        groups.commit(run.threads, run.timeline.now)
    run.clocks.note(
        run.threads, Track.COPY, groups.done(run.threads, 0 if n is None else int(n[0]))
    )


@executes(cp_async.MbarrierArrive)
def arrive(run: Run, op: cp_async.MbarrierArrive, addr: Array) -> None:
    for barrier, at in run.state(Mbarriers).each(run, op.space, addr):
        threads = run.threads[at]
        barrier.arrive(run, threads, len(threads) * op.noinc, relaxed=True, finishing=Track.COPY)
