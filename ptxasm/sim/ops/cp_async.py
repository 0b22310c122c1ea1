"""Small asynchronous copies. The bytes move at once, and a wait only makes that known."""

from typing import Any

import numpy as np

from ptxasm.ops import cp_async
from ptxasm.sim.commits import commit, committed
from ptxasm.sim.grouping import first
from ptxasm.sim.ops.mbarrier import barriers_at
from ptxasm.sim.run import Run
from ptxasm.sim.semantics import Array, executes
from ptxasm.sim.timeline import Manner, Track

_COPYING = Manner(Track.COPY)


def load_starts(
    run: Run, addresses: Array, size: int, counts: Array | None, manner: Manner
) -> Array:
    """Rows of `size` global bytes, of which only the first `counts` are read. The rest are 0."""
    if counts is None or not first(~(is_whole := counts == size)):
        return run.load("global", addresses, size, manner)
    run = run.over(addresses)
    data = np.zeros((len(addresses), size), np.uint8)
    data[is_whole] = run[is_whole].load("global", addresses[is_whole], size, manner)
    if ends := int(np.bitwise_or.reduce(counts)) % size:
        step = ends & -ends  # The largest size of piece that fits every count.
        rows, pieces = np.nonzero(np.arange(0, size, step) < np.where(is_whole, 0, counts)[:, None])
        starts = addresses.view(np.int64)[rows] + pieces * step
        loaded = run[rows].load("global", starts, step, manner)
        data.reshape(len(data), -1, step)[rows, pieces] = loaded
    return data


@executes(cp_async.Copy)
def copy(run: Run, op: Any, dst: Array, src: Array, cp_size: Array, **given: Array) -> None:
    size = int(cp_size[0])
    counts = given.get("src_size")
    if "ignore_src" in given:
        counts = np.where(given["ignore_src"], 0, size)
    if counts is not None and first(counts != size):
        for at in first(counts > size):
            what = f"takes {counts[at]} bytes from the source of a copy of {size}"
            run[at].fail("byte-count", what, "clamp src_size to cp_size")
        run.check_alignment(np.where(counts > 0, src, 0), size)
    run.store(op.space, dst, load_starts(run, src, size, counts, _COPYING), _COPYING)


executes(cp_async.CommitGroup)(lambda run, op: commit(run, Track.COPY))


@executes(cp_async.WaitGroup, cp_async.WaitAll)
def wait(run: Run, op: cp_async.WaitGroup | cp_async.WaitAll, n: Array | None = None) -> None:
    if n is None:
        commit(run, Track.COPY)
    times = committed(run, Track.COPY, 0 if n is None else int(n[0]))
    run.clocks.note(run.threads, Track.COPY, times)


@executes(cp_async.MbarrierArrive)
def arrive(run: Run, op: cp_async.MbarrierArrive, addr: Array) -> None:
    for barrier, part, _ in barriers_at(run, op.space, addr):
        barrier.arrive(part, len(part) if op.noinc else 0, relaxed=True, done=Track.COPY)
