"""Who last wrote each cell of a memory, and who has read it since: the check for races.

A write of the value that is there already is a repeat. It races with no reader, a reader needs to
follow only one writer of the value, and a new value must follow them all.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ptxasm.sim.clocks import Manner, Track
from ptxasm.sim.grouping import distinct
from ptxasm.sim.hazards import Kind
from ptxasm.sim.semantics import Array

if TYPE_CHECKING:
    from ptxasm.sim.memory import Region
    from ptxasm.sim.run import Run

#: Past this many reads of one memory, the oldest are forgotten.
_READS_KEPT = 1 << 22

WAITS = {
    Track.COPY: "commit the copy, wait with cp.async.wait_group, and then meet at a barrier",
    Track.BULK_READ: "commit the copy, and first wait with cp.async.bulk.wait_group.read",
    Track.BULK_WRITE: "commit the copy, and first wait with cp.async.bulk.wait_group, not .read",
    Track.MMA: "first wait for the product, with wgmma.wait_group or on tcgen05.commit's mbarrier",
    Track.TMEM_LOAD: "first wait with tcgen05.wait::ld, and then meet at a barrier",
    Track.TMEM_STORE: "first wait with tcgen05.wait::st, and then meet at a barrier",
    Track.BARRIER: "first wait on the copy's mbarrier, for the right phase",
}


class Touch(NamedTuple):
    """One instruction's accesses to one memory, each of `size` bytes."""

    time: int
    manner: Manner
    #: The threads of the machine, whose first is thread `first` of the launch.
    threads: Array
    first: int
    offsets: Array
    size: int
    is_write: bool = False

    def only(self, chosen: Array) -> Touch:
        return self._replace(threads=self.threads[chosen], offsets=self.offsets[chosen])


class Shadow:
    """Cells start at 16 bytes, and are split when a smaller access comes."""

    def __init__(self, region: Region) -> None:
        self._region, self._shift = region, 4
        count = len(region.data) >> self._shift
        #: For each cell, the time of its last write above the launch's number of that thread.
        self._writes = np.zeros(count, np.int64)
        #: For each cell, the times of the first and last read since, of `_reads[:_indexed]`.
        self._read_times = np.zeros((2, count), np.int32)
        self._reads: list[Touch] = []
        self._indexed = self._read_count = self._last_write = 0
        self._has_async = self._is_indexed = False

    def read(self, run: Run, touch: Touch, *, remember: bool = True) -> None:
        """A strong read races with nothing, since plain stores to flags are common."""
        self._split(touch.size)
        if self._last_write or not self._region.is_global:
            cells, rows = self._cells(touch)
            writes = self._writes[cells]
            if not self._region.is_global and not writes.all():
                self._note_unwritten(run, touch, writes)
            if not (touch.manner.is_strong or self._is_settled(run, touch, self._last_write)):
                self._check_writers(run, touch, cells, rows, writes)
        if remember and not touch.manner.is_strong:
            self._remember(touch)

    def write(self, run: Run, touch: Touch, changed: Array) -> bool:
        """`changed` says which accesses bring new bytes. Returns whether two may share a cell."""
        self._split(touch.size)
        cells, rows = self._cells(touch)
        if is_partial := touch.manner.track is Track.GENERIC and not changed.all():
            if not self._region.is_global:
                changed = changed | (self._writes[cells] == 0).reshape(len(changed), -1).any(1)
            if not touch.manner.is_strong:
                self._remember(touch.only(~changed))
            if not changed.any():
                return False
            cells, rows = self._cells(touch := touch.only(changed))
        if not self._is_settled(run, touch, self._last_write):
            self._check_writers(run, touch, cells, rows, self._writes[cells])
        stamps = (touch.threads + (touch.first + (touch.time << 32)))[rows]
        before = self._writes[cells] if touch.manner.in_proxy else None
        self._writes[cells], self._last_write = stamps, touch.time
        shared = self._writes[cells] != stamps
        is_shared = bool(shared.any())
        self._check_readers(run, touch, cells, before, is_shared)
        if is_shared and not touch.manner.is_strong:
            self._remember(touch.only(distinct(np.arange(len(touch.threads))[rows][shared])))
        self._has_async |= touch.manner.track is not Track.GENERIC
        return is_shared or is_partial

    @property
    def is_written(self) -> bool:
        return self._last_write > 0

    def last_write(self, offset: int, size: int) -> tuple[int, int]:
        """The time and the thread, both 0 if there was none."""
        cells = self._writes[offset >> self._shift : offset + size >> self._shift]
        return divmod(int(cells.max()), 1 << 32)

    def _split(self, size: int) -> None:
        while size % (1 << self._shift):
            self._shift -= 1
            self._writes = _doubled(self._writes, is_used=self._last_write > 0)
            self._read_times = _doubled(self._read_times, is_used=self._is_indexed)

    def _cells(self, touch: Touch) -> tuple[Array, Array | slice]:
        """The cells that are touched, and for each the index of its access."""
        cells = touch.offsets >> self._shift
        if (count := touch.size >> self._shift) == 1:
            return cells, slice(None)
        return (cells[:, None] + np.arange(count)).ravel(), np.arange(len(cells)).repeat(count)

    def _is_settled(self, run: Run, touch: Touch, time: int) -> bool:
        """Whether a barrier of all threads has come since `time`, which is the common case."""
        is_simple = not (self._region.is_global or self._has_async or touch.manner.in_proxy)
        return time == 0 or (is_simple and time <= run.machine.settled)

    def _remember(self, touch: Touch) -> None:
        if not len(touch.offsets):
            return
        self._reads.append(touch)
        self._has_async |= touch.manner.track is not Track.GENERIC
        self._read_count += len(touch.offsets) + 32
        if self._read_count > _READS_KEPT:
            half = len(self._reads) // 2
            del self._reads[:half]
            self._indexed, self._read_count = max(self._indexed - half, 0), _READS_KEPT // 2

    def _since(self, time: int) -> Iterator[Touch]:
        start = bisect_left(self._reads, time, key=lambda touch: touch.time)
        return (self._reads[index] for index in range(start, len(self._reads)))

    def _ordered(
        self, run: Run, touch: Touch, times: Array | int, others: Array, threads: Array
    ) -> Array:
        is_global = self._region.is_global
        in_proxy = touch.manner.in_proxy and not is_global
        return run.clocks.are_ordered(times, others, threads, in_proxy=in_proxy, far=is_global)

    def _note_unwritten(self, run: Run, touch: Touch, writes: Array) -> None:
        """It counts only if it changes the results: CUB and CUTLASS read ahead of their data."""
        suspects = run.machine.kernel.unwritten_reads
        if run.operation not in suspects:
            at = int(writes.argmin()) * len(touch.offsets) // len(writes)
            place = self._region.describe(int(touch.offsets[at]))
            what = f"reads {place}, which nothing has written"
            cure = "write it first; if another thread does, meet it at a barrier"
            suspects[run.operation] = run.error("uninitialized", touch.threads[at], what, cure)

    def _check_writers(
        self, run: Run, touch: Touch, cells: Array, rows: Array | slice, writes: Array
    ) -> None:
        if not writes.any():
            return
        times, others, threads = writes >> 32, writes & 0xFFFFFFFF, touch.threads[rows]
        late = ~self._ordered(run, touch, times, others, threads) & (times > 0)
        for time in distinct(times[late]).tolist() if late.any() else ():
            earlier = run.timeline.events[time][1]
            at = np.flatnonzero(late & (times == time))
            if earlier.is_strong and (
                touch.manner.is_strong or (earlier.is_lenient and not touch.is_write)
            ):
                continue
            if not touch.is_write:
                at = at[~self._follows_a_repeat(run, touch, time, cells[at], threads[at])]
                at = at[
                    ~self._read_together(run, run.operation, cells[at], others[at], threads[at])
                ]
            if len(at):
                self._report(
                    run,
                    touch,
                    time,
                    others[at[0]],
                    threads[at[0]],
                    cells[at[0]],
                    "wrote",
                    earlier.is_lenient,
                )

    def _follows_a_repeat(
        self, run: Run, touch: Touch, time: int, cells: Array, threads: Array
    ) -> Array:
        follows = np.zeros(len(cells), bool)
        for repeat in (read for read in self._since(time) if read.is_write):
            own, rows = self._cells(repeat)
            # Sorted by cell and then by thread, the likeliest writer is the reader's neighbour.
            writers = np.sort(own << 32 | (repeat.threads[rows] + repeat.first))
            near = np.searchsorted(writers, cells << 32 | (threads + touch.first))
            for writer in (writers[(near - step) % len(writers)] for step in (0, 1)):
                ordered = self._ordered(run, touch, repeat.time, writer & 0xFFFFFFFF, threads)
                follows |= ordered & (writer >> 32 == cells)
        return follows

    def _read_together(
        self, run: Run, load: object, cells: Array, writers: Array, readers: Array
    ) -> Array:
        """Whether each writer read its cell with the same instruction as a reader of its block.

        In Triton all threads that hold an element load it, and one of them stores its new value.
        """
        together = np.zeros(len(cells), bool)
        if not self._region.is_global or not len(cells):
            return together
        for read in reversed(self._reads[-64:]):
            if run.timeline.events[read.time][0] is load and read.manner.track is Track.GENERIC:
                own, rows = self._cells(read)
                together |= np.isin(
                    cells << 32 | writers, own << 32 | (read.threads[rows] + read.first)
                )
        width = run.machine.shape.width
        return together & (writers // width == (readers + run.clocks.first) // width)

    def _check_readers(
        self, run: Run, touch: Touch, cells: Array, before: Array | None, is_shared: bool
    ) -> None:
        reads = self._reads
        if not reads or self._is_settled(run, touch, reads[-1].time):
            self._reads, self._indexed, self._read_count = [], 0, 0
            return
        first, last = self._read_times
        for read in reads[self._indexed :]:
            own = self._cells(read)[0]
            earliest = first[own]
            first[own], last[own] = np.where(earliest, earliest, read.time), read.time
        self._indexed, self._is_indexed = len(reads), True
        earliest, end = first[cells], last[cells].max()
        if earliest.any():
            for read in self._since(earliest[earliest > 0].min()):
                if read.time > end:
                    break
                self._check_reader(run, touch, read, before, is_shared)
            first[cells] = 0

    def _check_reader(
        self, run: Run, touch: Touch, read: Touch, before: Array | None, is_shared: bool
    ) -> None:
        if touch.manner.is_strong and touch.manner.is_lenient:
            return
        cells, rows = self._cells(read)
        writes, since = self._writes[cells], self._read_times[0][cells]
        at = np.flatnonzero((writes >> 32 == touch.time) & (since > 0) & (since <= read.time))
        if not len(at):
            return
        cells, others = cells[at], read.threads[rows][at] + read.first
        threads = (writes[at] & 0xFFFFFFFF) - touch.first
        late = ~self._ordered(run, touch, read.time, others, threads)
        if late.any() and not is_shared and not read.is_write:
            load = run.timeline.events[read.time][0]
            late &= ~self._read_together(
                run, load, cells, threads + touch.first, others - touch.first
            )
        if late.any():
            one = int(late.argmax())
            # The proxy may overwrite what a lenient write left, though it was read unfenced.
            old = 0 if before is None else before[(self._cells(touch)[0] == cells[one]).argmax()]
            is_lenient = run.timeline.events[old >> 32][1].is_lenient
            verb = "wrote" if read.is_write else "read"
            self._report(
                run, touch, read.time, others[one], threads[one], cells[one], verb, is_lenient
            )

    def _report(
        self,
        run: Run,
        touch: Touch,
        time: int,
        other: int,
        thread: int,
        cell: int,
        verb: str,
        is_lenient: bool,
    ) -> None:
        operation, earlier = run.timeline.events[time]
        is_global, pair = self._region.is_global, (np.array([other]), np.array([thread]))
        if (
            earlier.also_by
            and (other - touch.first) // run.clocks.size == thread // run.clocks.size
        ):
            known = run.clocks.known(pair[1], earlier.also_by, pair[0] - touch.first)
            if known[0] >= time:
                return
        kind: Kind = "global-race" if is_global else "race"
        why = "and nothing orders the two"
        cure = "put a barrier between them, or have this thread wait on an mbarrier for the other"
        if run.clocks.are_ordered(time, *pair, in_proxy=False, far=is_global)[0]:
            if is_lenient and touch.is_write:
                return
            kind, why = "proxy-fence", "with no proxy fence between them"
            cure = "put fence.proxy.async after the earlier access, and before any barrier"
        elif earlier.track is not Track.GENERIC:
            kind, why, cure = "in-flight", "before that is known to be done", WAITS[earlier.track]
        elif is_global and other // run.clocks.size != (thread + touch.first) // run.clocks.size:
            cure = "use atomics, or pass a flag between the blocks with release and acquire"
        place = self._region.describe(int(cell) << self._shift)
        who = run.machine.shape.name(other)
        what = f"{'writes' if touch.is_write else 'reads'} {place}, which {who} {verb}"
        run.report(kind, thread, f"{what}, {why}", cure, operation)


def _doubled(cells: Array, *, is_used: bool) -> Array:
    """Fresh zeros cost nothing until they are touched."""
    shape = (*cells.shape[:-1], 2 * cells.shape[-1])
    return cells.repeat(2, -1) if is_used else np.zeros(shape, cells.dtype)
