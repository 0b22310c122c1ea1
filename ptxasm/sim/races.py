"""Two accesses that the clocks do not order: whether that is a hazard, and which."""

from bisect import bisect_right
from collections.abc import Callable

import numpy as np

from ptxasm.sim.grouping import first
from ptxasm.sim.hazards import Kind
from ptxasm.sim.reads import Touch
from ptxasm.sim.run import Run
from ptxasm.sim.semantics import Array
from ptxasm.sim.shape import WARP
from ptxasm.sim.timeline import WAITS, Track

#: For a race within a warp, a block or a cluster, and between clusters.
_CURES = (
    "put bar.warp.sync, or another barrier, between them",
    "put a barrier between them, or have this thread wait on an mbarrier for the other",
    "put barrier.cluster between them, after a fence if it is relaxed, or have this thread wait "
    "on an mbarrier for the other",
    "use atomics, or pass a flag between the blocks, after a fence or a release of the scope .gpu",
)
_FENCE = "put fence.proxy.async after the earlier access, and before any barrier"


def report_unordered(
    run: Run,
    touch: Touch,
    earlier: Touch,
    race: Kind,
    describe: Callable[[int], str],
    needs_fence: bool,
) -> None:
    """Each access of `touch` is not known to follow, with any fence it needs, the `earlier` one."""
    clocks, time, manner = run.clocks, earlier.time, earlier.manner
    threads, others = touch.threads - clocks.first, earlier.threads - clocks.first
    follows = clocks.are_ordered(time, earlier.threads, threads)
    is_load = manner.track is Track.GENERIC and not earlier.is_write
    # Before a relaxed barrier, Triton ends its loads with no more than `fence.mbarrier_init`.
    if (also_by := Track.SETUP if is_load else manner.also_by) and also_by in clocks.tracks:
        is_near = others // clocks.size == threads // clocks.size
        known = clocks.known(threads, also_by, np.where(is_near, others, threads))
        follows |= is_near & (known >= time)
    is_fenced = np.zeros(len(threads), bool)
    if is_load:
        ended = np.flatnonzero(~follows)
        ended = ended[_know_collectives(run, threads[ended], time, others[ended])]
        follows[ended] = True
        # A read that its warp has ended is fenced by any lane of that warp.
        lanes = clocks.know_lanes(threads[ended], time, others[ended] // WARP, in_proxy=True)
        is_fenced[ended] = lanes.any(1)

    def report(at: int, kind: Kind, why: str, cure: str) -> None:
        does, did = "writes" if touch.is_write else "reads", "wrote" if earlier.is_write else "read"
        place, who = describe(touch.cells[at] << touch.shift), run.name_of(others[at])
        run.by(threads[at]).report(kind, f"{does} {place}, which {who} {did}, {why}", cure, time)

    for at in first(~follows):
        if manner.track is Track.GENERIC:
            sizes = WARP, run.machine.shape.width, clocks.size
            distance = sum(others[at] // size != threads[at] // size for size in sizes)
            report(at, race, "and nothing orders the two", _CURES[distance])
        else:
            report(at, "in-flight", "before that is known to be done", WAITS[manner.track])
    if needs_fence:
        for at in first(follows & ~is_fenced):
            report(at, "proxy-fence", "with no proxy fence between them", _FENCE)


def _know_collectives(run: Run, threads: Array, time: int, readers: Array) -> Array:
    """Whether each thread knows of a lane that ran a collective with the reader after `time`."""
    known, left = np.zeros(len(threads), bool), np.arange(len(threads))
    log = run.machine.collectives
    for index in range(bisect_right(log, time, key=lambda entry: entry[0]), len(log)):
        if not len(left):
            break
        then, party = log[index]
        if first(takes_part := np.isin(readers[left], party)):
            at, left = left[takes_part], left[~takes_part]
            warps = readers[at] // WARP
            lanes = np.isin(warps[:, None] * WARP + np.arange(WARP), party)
            known[at] = (lanes & run.clocks.know_lanes(threads[at], then, warps)).any(1)
    return known
