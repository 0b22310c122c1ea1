"""Tensor memory: its cells, which columns are allocated, and who used each last."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ptxasm.sim.clocks import Manner, Track
from ptxasm.sim.grouping import runs
from ptxasm.sim.run import Run
from ptxasm.sim.semantics import Array
from ptxasm.sim.shadow import WAITS
from ptxasm.sim.shape import WARP

if TYPE_CHECKING:
    from ptxasm.sim.machine import Machine

LANES, COLUMNS = 128, 512
#: No access has fewer lanes than a band.
BAND = 16
#: What is kept for each band and column: the last write, the last read by a product, and the last
#: load by a warpgroup of even number and of odd.
_WRITE, _PRODUCT, _LOADS, _RECORDS = 0, 1, 2, 4


def split_address(addresses: Array) -> tuple[Array, Array]:
    """The lane and the column."""
    return np.divmod(addresses.astype(int), 1 << 16)


def blocks_of(run: Run, threads: Array, cta_group: int) -> Array:
    """For each thread in turn, its block, or the two blocks of its pair."""
    if run.machine.shape.cluster_size % cta_group:
        what, cure = "has no peer block for .cta_group::2", "launch clusters of an even size"
        run.fail("collective", threads[0], what, cure)
    firsts = run.machine.block_of[threads] // cta_group * cta_group
    return np.asarray(firsts[:, None] + np.arange(cta_group)).ravel()


class TensorMemory:
    """An access has a rectangle for each of its `threads`: `lanes` by `columns` of a block."""

    def __init__(self, machine: Machine) -> None:
        self.cells = np.zeros((machine.blocks, LANES, COLUMNS), np.uint32)
        #: For each column, the time at which it was allocated, or 0.
        self.allocated = np.zeros((machine.blocks, COLUMNS), np.int32)
        #: For each block, the time at which it gave up allocating, or 0.
        self.relinquished = np.zeros(machine.blocks, np.int32)
        #: How often each block has come to allocate or free.
        self.calls = np.zeros(machine.blocks, int)
        self._records = np.zeros((machine.blocks, LANES // BAND, COLUMNS, _RECORDS), np.int64)
        machine.clocks.columns(Track.EXECUTED)
        machine.on_exit.append(self._check_freed)

    def allocate(self, block: int, columns: slice, time: int) -> None:
        self.allocated[block, columns] = time
        self.cells[block, :, columns], self._records[block, :, columns] = 0xFFFFFFFF, 0

    def read(
        self, run: Run, track: Track, threads: Array, blocks: Array, lanes: Array, columns: Array
    ) -> Array:
        self.use(run, track, threads, blocks, lanes, columns, "reads")
        return np.asarray(self.cells[rectangles(blocks, lanes, columns)])

    def use(
        self,
        run: Run,
        track: Track,
        threads: Array,
        blocks: Array,
        lanes: Array,
        columns: Array,
        verb: str,
    ) -> None:
        """Check an access, and keep it. Any `verb` but "reads" is a write."""
        self._check_bounds(run, threads, blocks, lanes, columns, verb)
        at = rectangles(blocks, lanes[:, ::BAND] // BAND, columns)
        earlier = self._records[at]
        if verb == "adds to" and not (is_written := earlier[..., _WRITE].any((1, 2))).all():
            what = f"adds to {_named(columns[is_written.argmin()])}, which nothing has written"
            cure = "make enable_input_d false in the first product"
            run.report("uninitialized", threads[is_written.argmin()], what, cure)
        for record in range(1 if verb == "reads" else _RECORDS):
            self._check_order(run, track, threads, earlier[..., record], columns, verb, record)
        stamps = (run.timeline.tick(run.operation, Manner(track)) << 32 | threads)[:, None, None]
        if verb != "reads":
            self._records[at] = stamps[..., None] * (np.arange(_RECORDS) == _WRITE)
        elif track is Track.MMA:
            self._records[(*at, _PRODUCT)] = stamps
        else:
            groups = threads[:, None, None] % run.machine.shape.width // LANES
            self._records[(*at, _LOADS + groups % 2)] = stamps

    def _check_bounds(
        self, run: Run, threads: Array, blocks: Array, lanes: Array, columns: Array, verb: str
    ) -> None:
        if (outside := (lanes[:, -1] >= LANES) | (lanes[:, 0] % BAND > 0)).any():
            at = outside.argmax()
            what = f"{verb} lanes {lanes[at, 0]} to {lanes[at, -1]} of tensor memory"
            cure = f"start at a multiple of {BAND}, and stay below lane {LANES}"
            run.fail("out-of-bounds", threads[at], what, cure)
        inside = (self.allocated[blocks[:, None], columns % COLUMNS] > 0) & (columns < COLUMNS)
        if not inside.all():
            at = inside.all(1).argmin()
            what = f"{verb} {_named(columns[at][~inside[at]])}, which no allocation holds"
            cure = "stay within the columns from tcgen05.alloc, and free them after their last use"
            run.fail("out-of-bounds", threads[at], what, cure)

    def _check_order(
        self,
        run: Run,
        track: Track,
        threads: Array,
        earlier: Array,
        columns: Array,
        verb: str,
        record: int,
    ) -> None:
        if not earlier.any():
            return
        clocks, each = run.clocks, earlier[0].size
        at = np.union1d(runs(earlier.ravel()), np.arange(0, earlier.size, each))
        times, others = np.divmod(earlier.ravel()[at], 1 << 32)
        own, tracks = threads[at // each], run.timeline.tracks[0][times]
        done = clocks.are_ordered(times, others + clocks.first, own, in_proxy=False, far=False)
        # Products and copies run in the order of their issue. A warp's store follows its own loads
        # and stores.
        is_own = own // WARP == others // WARP
        if track is Track.MMA:
            is_issued = is_own | (clocks.known(own, Track.EXECUTED, others) >= times)
            done |= (tracks == Track.MMA) & is_issued
        elif track is Track.TMEM_STORE:
            done |= (tracks != Track.MMA) & is_own
        for late in np.flatnonzero(~done & (times > 0))[:1]:
            place = _named(columns[at[late] // each, [at[late] % columns.shape[1]]])
            other = run.machine.shape.name(clocks.first + others[late])
            what = f"{verb} {place}, which {other} {'read' if record else 'wrote'}, before that is "
            operation, manner = run.timeline.events[times[late]]
            cure = WAITS[manner.track]
            run.report("in-flight", own[late], what + "known to be done", cure, operation)

    def _check_freed(self, run: Run) -> None:
        machine = run.machine
        ended = ~machine.is_live.reshape(machine.blocks, -1).any(1)
        for block in np.flatnonzero(ended & self.allocated.any(1))[:1]:
            columns = np.flatnonzero(self.allocated[block])
            earlier = run.timeline.events[self.allocated[block, columns[0]]][0]
            what = f"ends its block, which still holds {_named(columns)}"
            cure = "free them with tcgen05.dealloc"
            run.report("pending-exit", block * machine.shape.width, what, cure, earlier)


def rectangles(blocks: Array, lanes: Array, columns: Array) -> tuple[Array, Array, Array]:
    return blocks[:, None, None], lanes[:, :, None], columns[:, None, :]


def _named(columns: Array) -> str:
    first, last = columns.min(), columns.max()
    return f"column{f's {first} to' * int(first < last)} {last} of tensor memory"
