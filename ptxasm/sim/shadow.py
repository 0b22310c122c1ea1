"""Who last wrote each cell of a memory, and who has read it since: the check for races.

A write of the value that is there already is a repeat. It races with no reader, a reader needs to
follow only one writer of the value, and a new value must follow them all.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ptxasm.sim.clocks import WAITS, Manner, Track
from ptxasm.sim.grouping import Index, distinct, first
from ptxasm.sim.hazards import Kind
from ptxasm.sim.run import Run
from ptxasm.sim.semantics import Array
from ptxasm.sim.shape import WARP

#: Past this many reads of one memory, the oldest are forgotten.
_READS_KEPT = 1 << 22
_THREAD = 0xFFFFFFFF
_REPEATABLE = Track.GENERIC, Track.BULK_WRITE
#: For a race within a warp, a block or a cluster, and between clusters.
_CURES = (
    "put bar.warp.sync, or another barrier, between them",
    "put a barrier between them, or have this thread wait on an mbarrier for the other",
    "put barrier.cluster between them, or have this thread wait on an mbarrier for the other",
    "use atomics, or pass a flag between the blocks, with a fence or a release before it is set",
)


class Touch(NamedTuple):
    """One instruction's accesses to cells of `1 << shift` bytes, by threads of the launch."""

    time: int
    manner: Manner
    threads: Array
    cells: Array
    shift: int
    is_write: bool

    def only(self, chosen: Index | list[int]) -> Touch:
        return self._replace(threads=self.threads[chosen], cells=self.cells[chosen])

    def cut(self, shift: int) -> Touch:
        """In smaller cells."""
        if (count := 1 << self.shift - shift) == 1:
            return self
        cells = ((self.cells * count)[:, None] + np.arange(count)).ravel()
        return self._replace(threads=self.threads.repeat(count), cells=cells, shift=shift)


class Shadow:
    """Cells start at 16 bytes, and are split when a smaller access comes."""

    def __init__(self, size: int, describe: Callable[[int], str], is_global: bool) -> None:
        self._describe, self._is_global, self._shift = describe, is_global, 4
        self.race: Kind = "global-race" if is_global else "race"
        #: For each cell, the time of its last write above that thread.
        self._writes = np.zeros(size >> 4, np.int64)
        #: For each cell whose last write was strong, the last that was not.
        self._plain: Array | None = None
        #: For each cell, the times of the first and last read since, of `_reads[:_indexed]`.
        self._read_times = np.zeros((2, size >> 4), np.int32)
        self._reads: list[Touch] = []
        self._indexed = self._read_count = 0
        self.is_written = self._is_indexed = False
        #: The time of the last read and of the last write, on each track.
        self._last_reads, self._last_writes = np.zeros((2, len(Track)), np.intp)

    def read(self, run: Run, touch: Touch, *, remember: bool = True) -> None:
        """A strong read races with nothing, since plain stores to flags are common."""
        self._split(touch.shift)
        if self.is_written or not self._is_global:
            own = touch.cut(self._shift)
            writes = self._writes[own.cells]
            if not self._is_global and np.count_nonzero(writes) < len(writes):
                self._note_unwritten(run, own.only([int(writes.argmin())]))
            if not (touch.manner.is_strong or self._are_settled(run, touch, self._last_writes)):
                self._check_writers(run, own, writes)
        if remember and not touch.manner.is_strong:
            self._remember(touch)

    def write(self, run: Run, touch: Touch, changed: Array) -> bool:
        """`changed` says which accesses bring new bytes. Returns whether two may share a cell."""
        self._split(touch.shift)
        manner, own = touch.manner, touch.cut(self._shift)
        before, tracks = self._writes[own.cells], run.timeline.tracks
        if is_partial := manner.track in _REPEATABLE and np.count_nonzero(changed) < len(changed):
            # Unwritten shared memory holds no value yet, and a copy can repeat only a copy.
            is_new = tracks[0][before >> 32] != manner.track if manner.in_proxy else before == 0
            if manner.in_proxy or not self._is_global:
                changed = changed | is_new.reshape(len(changed), -1).any(1)
            if not manner.is_strong:
                self._remember(touch.only(~changed))
            if not len((own := touch.only(changed).cut(self._shift)).cells):
                return False
            before = self._writes[own.cells]
        if (
            manner.is_strong
        ):  # Every atomic must follow the last plain write, not only the first one.
            if self._plain is None:
                self._plain = np.zeros(len(self._writes), np.int64)
            before = np.where(tracks[3][before >> 32], self._plain[own.cells], before)
            self._plain[own.cells] = before
        stamps = own.threads + (own.time << 32)
        if not self._are_settled(run, own, self._last_writes):
            self._check_writers(run, own, before)
        self._writes[own.cells], self._last_writes[manner.track] = stamps, own.time
        self.is_written = True
        is_shared = bool(np.count_nonzero(losers := self._writes[own.cells] != stamps))
        if self._reads:
            self._check_readers(run, own, before, is_shared)
        if is_shared and not manner.is_strong:
            self._remember(own.only(losers))
        return bool(is_shared or is_partial)

    def last_write(self, offset: int, size: int) -> tuple[int, int]:
        """The time and the thread, both 0 if there was none."""
        cells = self._writes[offset >> self._shift : offset + size >> self._shift]
        return divmod(int(cells.max()), 1 << 32)

    def _place(self, touch: Touch) -> str:
        return self._describe(touch.cells[0] << touch.shift)

    def _split(self, shift: int) -> None:
        if shift < self._shift:
            count, self._shift = 1 << self._shift - shift, shift
            self._writes = _repeated(self._writes, count, is_used=self.is_written)
            self._plain = None if self._plain is None else self._plain.repeat(count)
            self._read_times = _repeated(self._read_times, count, is_used=self._is_indexed)

    def _are_settled(self, run: Run, touch: Touch, times: Array | int) -> bool:
        return not self._is_global and run.clocks.are_settled(times, touch.manner.in_proxy)

    def _ordered(self, run: Run, touch: Touch, times: Array | int, others: Array) -> Array:
        """Whether each access of `touch` follows that of the other thread."""
        far, threads = self._is_global, touch.threads - run.clocks.first
        in_proxy = touch.manner.in_proxy and not far
        return run.clocks.are_ordered(times, others, threads, in_proxy, far)

    def _remember(self, touch: Touch) -> None:
        if len(touch.cells):
            self._reads.append(touch)
            self._last_reads[touch.manner.track] = touch.time
            self._read_count += len(touch.cells) + 32
        if self._read_count > _READS_KEPT:
            half = len(self._reads) // 2
            del self._reads[:half]
            self._indexed, self._read_count = max(self._indexed - half, 0), _READS_KEPT // 2

    def _since(self, time: int) -> Iterator[Touch]:
        start = bisect_left(self._reads, time, key=lambda touch: touch.time)
        return (self._reads[index] for index in range(start, len(self._reads)))

    def _note_unwritten(self, run: Run, touch: Touch) -> None:
        """It counts only if it changes the results: CUB and CUTLASS read ahead of their data."""
        if run.operation not in (suspects := run.machine.launch.unwritten_reads):
            what = f"reads {self._place(touch)}, which nothing has written"
            cure = "write it first; if another thread does, meet it at a barrier"
            own = run.by(touch.threads - run.clocks.first)
            suspects[run.operation] = own.error("uninitialized", what, cure)

    def _check_writers(self, run: Run, touch: Touch, writes: Array) -> None:
        if not np.count_nonzero(writes) or self._are_settled(run, touch, times := writes >> 32):
            return
        others = writes & _THREAD
        late = ~self._ordered(run, touch, times, others) & (times > 0)
        for time in distinct(times[late]).tolist() if first(late) else ():
            earlier, at = run.timeline.events[time][1], np.flatnonzero(late & (times == time))
            is_excused = touch.manner.is_strong or (earlier.is_lenient and not touch.is_write)
            if earlier.is_strong and is_excused:
                continue
            if not touch.is_write:
                at = at[~self._follows_a_repeat(run, touch.only(at), time)]
                at = at[~self._read_together(run, touch.only(at), others[at])]
            if len(at):
                wrote = Touch(time, earlier, others[at], touch.cells[at], touch.shift, True)
                self._report(run, touch.only(at), wrote, earlier.is_lenient)

    def _follows_a_repeat(self, run: Run, touch: Touch, time: int) -> Array:
        follows = np.zeros(len(touch.cells), bool)
        for repeat in (read.cut(self._shift) for read in self._since(time) if read.is_write):
            # Sorted by cell and then by thread, the likeliest writer is the reader's neighbour.
            writers = np.sort(repeat.cells << 32 | repeat.threads)
            near = writers.searchsorted(touch.cells << 32 | touch.threads)
            for writer in (writers[(near - step) % len(writers)] for step in (0, 1)):
                is_there = writer >> 32 == touch.cells
                follows |= is_there & self._ordered(run, touch, repeat.time, writer & _THREAD)
        return follows

    def _read_together(self, run: Run, read: Touch, writers: Array) -> Array:
        """Whether each writer read its cell with the same instruction as a reader of its block.

        In Triton all threads that hold an element load it, and one of them stores its new value.
        """
        together, events = np.zeros(len(writers), bool), run.timeline.events
        for other in self._reads[-64:] if self._is_global and len(writers) else ():
            is_same = events[other.time][0] is events[read.time][0]
            if is_same and other.manner.track is Track.GENERIC:
                own = other.cut(self._shift)
                together |= np.isin(read.cells << 32 | writers, own.cells << 32 | own.threads)
        width = run.machine.shape.width
        return together & (writers // width == read.threads // width)

    def _check_readers(self, run: Run, touch: Touch, before: Array, is_shared: bool) -> None:
        if self._are_settled(run, touch, self._last_reads):
            # A later copy must still find the reads that no proxy fence has followed.
            if run.clocks.are_settled(self._last_reads, run.machine.program.has_bulk_copies):
                self._reads, self._indexed, self._read_count = [], 0, 0
            return
        firsts, lasts = self._read_times
        for read in self._reads[self._indexed :]:
            earliest = firsts[cells := read.cut(self._shift).cells]
            firsts[cells], lasts[cells] = np.where(earliest, earliest, read.time), read.time
        self._indexed, self._is_indexed, earliest = len(self._reads), True, firsts[touch.cells]
        if np.count_nonzero(earliest) and not (touch.manner.is_strong and touch.manner.is_lenient):
            end = lasts[touch.cells].max()
            for read in self._since(earliest[earliest > 0].min()):
                if read.time > end:
                    break
                if not self._are_settled(run, touch, read.time):
                    self._check_reader(run, touch, read.cut(self._shift), before, is_shared)
        if not touch.manner.is_strong:
            firsts[touch.cells] = 0

    def _check_reader(
        self, run: Run, touch: Touch, read: Touch, before: Array, is_shared: bool
    ) -> None:
        writes, since = self._writes[read.cells], self._read_times[0][read.cells]
        at = np.flatnonzero((writes >> 32 == touch.time) & (since > 0) & (since <= read.time))
        if not len(at):
            return
        read = read.only(at)
        own = touch._replace(threads=writes[at] & _THREAD, cells=read.cells)
        late = ~self._ordered(run, own, read.time, read.threads)
        if first(late) and not is_shared and not read.is_write:
            late &= ~self._read_together(run, read, own.threads)
        if first(late):
            own = own.only(late)
            # The proxy may overwrite what a lenient write left, though it was read unfenced.
            old = run.timeline.events[before[(touch.cells == own.cells[0]).argmax()] >> 32][1]
            self._report(run, own, read.only(late), old.is_lenient)

    def _report(self, run: Run, touch: Touch, earlier: Touch, is_lenient: bool) -> None:
        """Each access of `touch` is not known to follow the `earlier` one at its place."""
        clocks, (time, manner, others, *_) = run.clocks, earlier
        threads = touch.threads - clocks.first
        follows = clocks.are_ordered(time, others, threads, far=self._is_global)
        if manner.also_by:
            is_near = others // clocks.size == touch.threads // clocks.size
            near = np.where(is_near, others - clocks.first, threads)
            follows |= is_near & (clocks.known(threads, manner.also_by, near) >= time)
        if manner.track is Track.GENERIC and not earlier.is_write and first(~follows):
            follows |= clocks.know_reads(threads, time, others - clocks.first)

        def report(at: int, kind: Kind, why: str, cure: str) -> None:
            what = f"{'writes' if touch.is_write else 'reads'} {self._place(touch.only([at]))}, "
            who, did = run.machine.shape.name(others[at]), "wrote" if earlier.is_write else "read"
            run.by(threads[at]).report(kind, f"{what}which {who} {did}, {why}", cure, time)

        for at in first(~follows):
            if manner.track is not Track.GENERIC:
                report(at, "in-flight", "before that is known to be done", WAITS[manner.track])
                continue
            sizes = WARP, run.machine.shape.width, clocks.size
            distance = sum(others[at] // size != touch.threads[at] // size for size in sizes)
            report(at, self.race, "and nothing orders the two", _CURES[distance])
        if touch.manner.in_proxy and not (self._is_global or (is_lenient and touch.is_write)):
            for at in first(follows):
                cure = "put fence.proxy.async after the earlier access, and before any barrier"
                report(at, "proxy-fence", "with no proxy fence between them", cure)


def _repeated(cells: Array, count: int, *, is_used: bool) -> Array:
    """Fresh zeros cost nothing until they are touched."""
    shape = (*cells.shape[:-1], count * cells.shape[-1])
    return cells.repeat(count, -1) if is_used else np.zeros(shape, cells.dtype)
