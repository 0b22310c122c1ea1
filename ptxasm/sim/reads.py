"""The reads of one memory, and for each cell a chain of those since its last write."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ptxasm.sim.grouping import Index
from ptxasm.sim.semantics import Array
from ptxasm.sim.timeline import Manner, Track

#: Past this many reads, the older half is forgotten. An instruction counts for `_OVERHEAD` more.
_KEPT, _OVERHEAD = 1 << 22, 32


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


class ReadLog:
    """Reads are numbered from 1. They are chained only when a write asks, and most never are."""

    def __init__(self, size: int, shift: int) -> None:
        self._size, self._shift = size, shift
        self.touches: list[Touch] = []
        #: The time of the last read on each track.
        self.times = np.zeros(len(Track), np.intp)
        self._forgotten = self._count = 0
        #: For each cell, the number of its last read.
        self._heads: Array | None = None
        #: For each chained read, the number of the one before it at each of its cells.
        self._links: list[Array] = []

    def add(self, touch: Touch) -> None:
        self.touches.append(touch)
        self.times[touch.manner.track] = touch.time
        self._count += len(touch.cells) + _OVERHEAD
        if self._count > _KEPT:
            self.forget(len(self.touches) // 2)

    def forget(self, count: int) -> None:
        """The oldest ones."""
        del self.touches[:count], self._links[:count]
        self._forgotten += count
        self._count = sum(len(touch.cells) + _OVERHEAD for touch in self.touches)

    def split(self, shift: int) -> None:
        count = 1 << self._shift - shift
        self._shift = shift
        if self._heads is not None:
            self._heads = self._heads.repeat(count)
            self._links = [links.repeat(count) for links in self._links]

    def at(self, cells: Array) -> Iterator[Touch]:
        """The reads in the chains of these cells, latest first."""
        numbers = self._chained()[cells]
        while (number := int(numbers.max())) > self._forgotten:
            index, is_next = number - self._forgotten - 1, numbers == number
            read = self.touches[index].cut(self._shift)
            # The heads serve for a moment to look things up by cell, and are then put back.
            heads, wanted = self._chained(), cells[is_next]
            saved = heads[read.cells]
            heads[read.cells] = self._links[index]
            numbers[is_next] = heads[wanted]
            heads[wanted] = -1
            found = read.only(heads[read.cells] < 0)
            heads[read.cells] = saved
            yield found

    def end_chains(self, cells: Array) -> None:
        self._chained()[cells] = 0

    def _chained(self) -> Array:
        if self._heads is None:
            self._heads = np.zeros(self._size >> self._shift, np.int32)
        for read in self.touches[len(self._links) :]:
            cells = read.cut(self._shift).cells
            self._links.append(self._heads[cells])
            self._heads[cells] = self._forgotten + len(self._links)
        return self._heads
