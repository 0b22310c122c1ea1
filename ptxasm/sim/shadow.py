"""Who last wrote each cell of a memory, and who has read it since: the check for races.

A write of the value that is there already is a repeat. It races with no reader, a reader needs to
follow only one writer of the value, and a new value must follow them all.
"""

from collections.abc import Callable
from itertools import islice

import numpy as np

from ptxasm.sim.grouping import distinct, first
from ptxasm.sim.hazards import Kind
from ptxasm.sim.races import report_unordered
from ptxasm.sim.reads import ReadLog, Touch
from ptxasm.sim.run import Run
from ptxasm.sim.semantics import Array
from ptxasm.sim.timeline import Track

_THREAD = 0xFFFFFFFF
_REPEATABLE = Track.GENERIC, Track.BULK_WRITE
#: How many instructions back `_read_together` looks.
_RECENT = 64
#: An atomic ends no chain of reads, so it is checked against only this many of them.
_READS_FOR_ATOMICS = 8


class Shadow:
    """Cells start at 16 bytes, and are split when a smaller access comes."""

    def __init__(self, size: int, describe: Callable[[int], str], is_global: bool) -> None:
        self._describe, self._is_global, self._shift = describe, is_global, 4
        self.race: Kind = "global-race" if is_global else "race"
        self.is_written = False
        #: For each cell, the stamp of its last write: the time above the thread.
        self._writes = np.zeros(size >> self._shift, np.int64)
        #: For each cell whose last write was strong, the stamp of the last that was not.
        self._plain_writes: Array | None = None
        #: And that of one more write, since a reader's own atomic may be the last.
        self._rivals: Array | None = None
        #: The time of the last write on each track.
        self._write_times = np.zeros(len(Track), np.intp)
        #: A new value must follow reads and repeats alike, so both are in the first.
        self._reads, self._repeats = ReadLog(size, self._shift), ReadLog(size, self._shift)

    def read(self, run: Run, touch: Touch, *, remember: bool = True) -> None:
        """A strong read races with nothing, since plain stores to flags are common."""
        self._split(touch.shift)
        if self.is_written or not self._is_global:
            own = touch.cut(self._shift)
            writes = self._writes[own.cells]
            if not self._is_global and np.count_nonzero(writes) < len(writes):
                reader, place = self._access(run, own, int(writes.argmin()))
                cure = "write it first; if another thread does, meet it at a barrier"
                reader.suspect(f"reads {place}, which nothing has written", cure)
            if not touch.manner.is_strong:
                self._check_read(run, own, writes)
        if remember and not touch.manner.is_strong:
            self._reads.add(touch)

    def write(self, run: Run, touch: Touch, changed: Array) -> bool:
        """`changed` says which accesses bring new bytes. Returns whether two may share a cell."""
        self._split(touch.shift)
        repeats = self._are_repeats(run, touch, changed)
        if repeats is not None:
            self._add_repeat(touch.only(repeats))
            if repeats.all():
                return False
            touch = touch.only(~repeats)
        own = touch.cut(self._shift)
        last, stamps = self._writes[own.cells], own.threads + (own.time << 32)
        before = self._last_plain(run, own, last) if own.manner.is_strong else last
        self._check_writers(run, own, before)
        self._writes[own.cells] = stamps
        self._write_times[own.manner.track] = own.time
        self.is_written = True
        is_shared = bool(np.count_nonzero(losers := self._writes[own.cells] != stamps))
        if own.manner.is_strong:
            self._keep_rivals(run, own.cells, np.where(losers, stamps, last))
        if self._reads.touches:
            self._check_readers(run, own, before, is_shared)
        if is_shared:
            self._add_repeat(own.only(losers))
        return is_shared or repeats is not None

    def last_write(self, offset: int, size: int) -> tuple[int, int]:
        """The time and the thread, both 0 if there was none."""
        cells = self._writes[offset >> self._shift : (offset + size - 1 >> self._shift) + 1]
        return divmod(int(cells.max()), 1 << 32)

    def _split(self, shift: int) -> None:
        if shift >= self._shift:
            return
        count = 1 << self._shift - shift
        self._shift = shift
        if self.is_written:
            self._writes = self._writes.repeat(count)
        else:  # Fresh zeros cost nothing until they are touched.
            self._writes = np.zeros(len(self._writes) * count, np.int64)
        self._plain_writes, self._rivals = (
            None if own is None else own.repeat(count) for own in (self._plain_writes, self._rivals)
        )
        self._reads.split(shift)
        self._repeats.split(shift)

    def _are_repeats(self, run: Run, touch: Touch, changed: Array) -> Array | None:
        """None if no access is one."""
        if touch.manner.track not in _REPEATABLE or np.count_nonzero(changed) == len(changed):
            return None
        if self._is_global and not touch.manner.in_proxy:
            return ~changed
        times = self._writes[touch.cut(self._shift).cells].reshape(len(changed), -1) >> 32
        if touch.manner.in_proxy:  # A copy can repeat only a copy.
            return ~changed & (run.timeline.tracks[times] == touch.manner.track).all(1)
        return ~changed & times.all(1)  # Unwritten shared memory holds no value yet.

    def _add_repeat(self, touch: Touch) -> None:
        if len(touch.cells) and not touch.manner.is_strong:
            self._reads.add(touch)
            self._repeats.add(touch)

    def _last_plain(self, run: Run, write: Touch, last: Array) -> Array:
        """Every atomic must follow the last plain write, not only the first one."""
        if self._plain_writes is None:
            self._plain_writes = np.zeros(len(self._writes), np.int64)
        plain = np.where(run.timeline.are_strong[last >> 32], self._plain_writes[write.cells], last)
        self._plain_writes[write.cells] = plain
        return plain

    def _keep_rivals(self, run: Run, cells: Array, stamps: Array) -> None:
        """The first for each cell. An atomic whose result is heeded may show that none is left."""
        if self._rivals is None:
            self._rivals = np.zeros(len(self._writes), np.int64)
        self._rivals[cells[::-1]] = 0 if run.is_heeded else stamps[::-1]

    def _check_read(self, run: Run, read: Touch, writes: Array) -> None:
        self._check_writers(run, read, writes)
        if self._rivals is not None:
            are_strong = run.timeline.are_strong[writes >> 32]
            self._check_writers(run, read, self._rivals[read.cells] * are_strong)
        if read.manner.is_stale and writes.any():
            reader, place = self._access(run, read, int(writes.argmax()))
            what = f"reads {place}, which the kernel wrote, through a cache that may be stale"
            reader.report(self.race, what, "use a plain ld, without .nc", writes.max() >> 32)

    def _access(self, run: Run, touch: Touch, at: int) -> tuple[Run, str]:
        thread = run.by(touch.threads[at] - run.clocks.first)
        return thread, self._describe(touch.cells[at] << touch.shift)

    def _are_settled(self, run: Run, touch: Touch, times: Array | int) -> bool:
        return not self._is_global and run.clocks.are_settled(times, touch.manner.in_proxy)

    def _are_ordered(self, run: Run, touch: Touch, times: Array | int, others: Array) -> Array:
        """Whether each access of `touch` follows that of the other thread."""
        in_proxy = touch.manner.in_proxy and not self._is_global
        threads = touch.threads - run.clocks.first
        return run.clocks.are_ordered(times, others, threads, in_proxy)

    def _check_writers(self, run: Run, touch: Touch, stamps: Array) -> None:
        if self._are_settled(run, touch, self._write_times) or not np.count_nonzero(stamps):
            return
        if self._are_settled(run, touch, times := stamps >> 32):
            return
        others = stamps & _THREAD
        if not first(late := ~self._are_ordered(run, touch, times, others) & (times > 0)):
            return
        if not touch.is_write:
            late[late] = ~self._follow_repeats(run, touch.only(late), times[late])
        for time in distinct(times[late]).tolist():
            earlier, at = run.timeline.manners[time], np.flatnonzero(late & (times == time))
            if not touch.is_write:
                if earlier.is_strong and earlier.is_lenient:
                    continue
                at = at[~self._read_together(run, touch.only(at), others[at])]
            if len(at):
                wrote = Touch(time, earlier, others[at], touch.cells[at], touch.shift, True)
                self._report(run, touch.only(at), wrote, earlier.is_lenient)

    def _follow_repeats(self, run: Run, read: Touch, times: Array) -> Array:
        """Whether each reader follows a repeat of the write to its cell, which was at `times`."""
        follows = np.zeros(len(times), bool)
        for repeat in self._repeats.at(read.cells):
            # Sorted by cell and then by thread, the likeliest writer is the reader's neighbour.
            writers = np.sort(repeat.cells << 32 | repeat.threads)
            near = writers.searchsorted(read.cells << 32 | read.threads)
            for writer in (writers[near % len(writers)], writers[near - 1]):
                is_there = (writer >> 32 == read.cells) & (repeat.time >= times)
                follows |= is_there & self._are_ordered(run, read, repeat.time, writer & _THREAD)
            if follows.all() or repeat.time < times.min():
                break
        return follows

    def _read_together(self, run: Run, read: Touch, writers: Array) -> Array:
        """Whether each writer read its cell with the same instruction as a reader of its block.

        In Triton all threads that hold an element load it, and one of them stores its new value.
        """
        together, operations = np.zeros(len(writers), bool), run.timeline.operations
        if run.is_strict or not self._is_global:
            return together
        for other in self._reads.touches[-_RECENT:]:
            is_same = operations[other.time] is operations[read.time]
            if is_same and other.manner.track is Track.GENERIC:
                own = other.cut(self._shift)
                together |= np.isin(read.cells << 32 | writers, own.cells << 32 | own.threads)
        width = run.machine.shape.width
        return together & (writers // width == read.threads // width)

    def _check_readers(self, run: Run, write: Touch, before: Array, is_shared: bool) -> None:
        reads, manner = self._reads, write.manner
        if self._are_settled(run, write, reads.times):
            # A later copy must still find the reads that no proxy fence has followed.
            if run.clocks.are_settled(reads.times, run.machine.program.has_bulk_copies):
                reads.forget(len(reads.touches))
            return
        if manner.is_strong and manner.is_lenient:
            return
        for read in islice(reads.at(write.cells), _READS_FOR_ATOMICS if manner.is_strong else None):
            if self._are_settled(run, write, read.time):
                continue
            own = write._replace(threads=self._writes[read.cells] & _THREAD, cells=read.cells)
            late = ~self._are_ordered(run, own, read.time, read.threads)
            if first(late) and not is_shared and not read.is_write:
                late &= ~self._read_together(run, read, own.threads)
            for at in first(late):
                # The proxy may overwrite what a lenient write left, though it was read unfenced.
                old = run.timeline.manners[before[(write.cells == own.cells[at]).argmax()] >> 32]
                self._report(run, own.only(late), read.only(late), old.is_lenient)
        if not manner.is_strong:
            reads.end_chains(write.cells)

    def _report(self, run: Run, touch: Touch, earlier: Touch, is_lenient: bool) -> None:
        is_exempt = self._is_global or (is_lenient and touch.is_write)
        needs_fence = touch.manner.in_proxy and not is_exempt
        report_unordered(run, touch, earlier, self.race, self._describe, needs_fence)
