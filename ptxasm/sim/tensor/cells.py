"""Tensor memory: its cells, which columns are allocated, and who used each last."""

from typing import NamedTuple

import numpy as np

from ptxasm.sim.grouping import first, runs
from ptxasm.sim.run import Run
from ptxasm.sim.semantics import Array
from ptxasm.sim.shape import WARP
from ptxasm.sim.timeline import WAITS, Manner, Track

LANES, COLUMNS = 128, 512
#: No access has fewer lanes than a band.
BAND = 16
#: What is kept for each band and column: the last write, the last read by a product, and the last
#: load by a warpgroup of even number and of odd.
_WRITE, _PRODUCT, _LOADS, _RECORDS = 0, 1, 2, 4


class Area(NamedTuple):
    """For each thread of a run, lanes by columns of a block. It is an index into the cells."""

    blocks: Array
    lanes: Array
    columns: Array


def area(blocks: Array, addresses: Array, lanes: Array, columns: Array) -> Area:
    """`lanes` and `columns` count from each address."""
    lane, column = np.divmod(addresses.astype(int)[:, None, None], 1 << 16)
    return Area(blocks[:, None, None], lane + lanes[:, None], column + columns)


def blocks_of(run: Run, cta_group: int) -> Array:
    """For each thread in turn, its block, or the two blocks of its pair."""
    if run.machine.shape.cluster_size % cta_group:
        what, cure = "has no peer block for .cta_group::2", "launch clusters of an even size"
        run.fail("collective", what, cure)
    return (run.blocks[:, None] // cta_group * cta_group + np.arange(cta_group)).ravel()


class TensorMemory:
    def __init__(self, run: Run) -> None:
        blocks = run.machine.blocks
        self.cells = np.zeros((blocks, LANES, COLUMNS), np.uint32)
        self._garbage = run.machine.launch.garbage * 0x01010101
        #: For each column, the time at which it was allocated, or 0.
        self.allocated = np.zeros((blocks, COLUMNS), np.int32)
        #: When each block gave up allocating, or 0; how often it has come to allocate or free; and
        #: the stamp of its last allocation.
        self.relinquished, self.calls, self.allocations = np.zeros((3, blocks), int)
        self._records = np.zeros((blocks, LANES // BAND, COLUMNS, _RECORDS), np.int64)
        run.clocks.columns(Track.EXECUTED)
        run.machine.on_exit.append(self._check_freed)

    def allocate(self, run: Run, columns: slice) -> None:
        block, time = run.blocks[0], run.tick(Manner(Track.EXECUTED))
        self.allocated[block, columns], self.allocations[block] = time, time << 32 | run.threads[0]
        self.cells[block, :, columns] = self._garbage
        self._records[block, :, columns] = 0

    def use(self, run: Run, track: Track, where: Area, verb: str) -> None:
        """Check an access, and keep it. Any `verb` but "reads" is a write."""
        self._check_bounds(run, where, verb)
        bands = where._replace(lanes=where.lanes[:, ::BAND] // BAND)
        earlier, columns = self._records[bands], where.columns[:, 0]
        if verb == "adds to":
            for at in first(earlier[..., _WRITE].max((1, 2)) == 0):
                what = f"adds to {_named(columns[at])}, which nothing has written"
                cure = "make enable_input_d false in the first product"
                run[at].report("uninitialized", what, cure)
        elif verb == "reads":
            for at in first((earlier[..., _WRITE] == 0).any((1, 2))):
                what = f"reads {_named(columns[at])}, not all of which has been written"
                run[at].suspect(what, "write it first, with a product, a copy or tcgen05.st")
        for record in range(1 if verb == "reads" else _RECORDS):
            if earlier[..., record].any():
                did = "read" if record else "wrote"
                _check_order(run, track, earlier[..., record], columns, verb, did)
        threads = run.threads[:, None, None]
        stamps = run.tick(Manner(track)) << 32 | threads
        if verb != "reads":
            self._records[bands] = np.where(np.arange(_RECORDS) == _WRITE, stamps[..., None], 0)
        else:
            parity = threads % run.machine.shape.width // LANES % 2
            self._records[(*bands, _PRODUCT if track is Track.MMA else _LOADS + parity)] = stamps

    def _check_bounds(self, run: Run, where: Area, verb: str) -> None:
        lanes, columns = where.lanes[..., 0], where.columns[:, 0]
        for at in first((lanes[:, -1] >= LANES) | (lanes[:, 0] % BAND > 0)):
            what = f"{verb} lanes {lanes[at, 0]} to {lanes[at, -1]} of tensor memory"
            cure = f"start at a multiple of {BAND}, and stay below lane {LANES}"
            run[at].fail("out-of-bounds", what, cure)
        outside = self.allocated[where.blocks[:, 0], columns % COLUMNS] == 0
        outside |= columns >= COLUMNS
        for at in first(outside.any(1)):
            what = f"{verb} {_named(columns[at][outside[at]])}, which no allocation holds"
            cure = "stay within the columns from tcgen05.alloc, and free them after their last use"
            run[at].fail("out-of-bounds", what, cure)

    def _check_freed(self, run: Run, ended: Array) -> None:
        for block in first(ended & self.allocated.any(1)):
            what = f"ends its block, which still holds {_named(self.allocated[block].nonzero()[0])}"
            cure, time = "free them with tcgen05.dealloc", self.allocated[block].max()
            run.by(block * run.machine.shape.width).report("pending-exit", what, cure, time)


def _check_order(
    run: Run, track: Track, earlier: Array, columns: Array, verb: str, did: str
) -> None:
    clocks, each = run.clocks, earlier[0].size
    # Neighbouring cells mostly have one stamp, so only the first of each run is checked.
    at = np.union1d(runs(earlier.ravel()), np.arange(0, earlier.size, each))
    times, others = np.divmod(earlier.ravel()[at], 1 << 32)
    own, tracks = run.threads[at // each], run.timeline.tracks[times]
    done = clocks.are_ordered(times, others + clocks.first, own)
    is_own = own // WARP == others // WARP
    # Products and copies run in the order of their issue, and so do a warp's own loads and stores.
    if track is Track.MMA:
        is_issued = is_own | (clocks.known(own, Track.EXECUTED, others) >= times)
        done |= (tracks == Track.MMA) & is_issued
    elif track is Track.TMEM_STORE or (track is Track.TMEM_LOAD and not run.is_strict):
        done |= (tracks != Track.MMA) & is_own
    for late in first(~done & (times > 0)):
        place = _named(columns[at[late] // each, [at[late] % columns.shape[1]]])
        other = run.name_of(others[late])
        what = f"{verb} {place}, which {other} {did}, before that is known to be done"
        run.by(own[late]).report("in-flight", what, WAITS[tracks[late]], times[late])


def _named(columns: Array) -> str:
    low, high = columns.min(), columns.max()
    return (f"columns {low} to {high}" if low < high else f"column {low}") + " of tensor memory"
