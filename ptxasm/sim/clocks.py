"""Happens-before, by vector clocks.

A clock is a row of times, with a column for each track of each thread of a cluster, and one for
each mbarrier. Threads that synchronised together share one row, which never changes. What a thread
knows of its own tracks is kept beside its row.

An atomic or a flag passes on only a time. A thread that acquires it learns what has been released
by then: by its own cluster as a row, and by the others through `Timeline.published`.
"""

from functools import reduce
from typing import Any

import numpy as np

from ptxasm.sim.grouping import distinct, first, grouped, runs
from ptxasm.sim.semantics import Array
from ptxasm.sim.shape import WARP
from ptxasm.sim.timeline import WAITS, Timeline, Track

#: These have one column, not one for each thread.
_SINGLE = (Track.ACQUIRED, Track.RELEASED, Track.RELEASED_FAR, Track.STARTED)
_RELAXED = Track.GENERIC, Track.PUBLISHED, Track.EXECUTED
_ALWAYS = np.iinfo(np.int32).max


def merged(one: Array, other: Array) -> Array:
    """The later of each time of two rows, or sets of rows. A narrower one is padded with zeros."""
    if one.shape[-1] < other.shape[-1]:
        one, other = other, one
    result = one.copy()
    shared = result[..., : other.shape[-1]]
    np.maximum(shared, other, out=shared)
    return result


def widened(rows: Array, width: int) -> Array:
    if width <= rows.shape[1]:
        return rows
    wider = np.zeros((len(rows), width), rows.dtype)
    wider[:, : rows.shape[1]] = rows
    return wider


class Clocks:
    """The clocks of `count` threads, in clusters of `size`. The first is thread `first` of all.

    Methods take threads in ascending order, and with them groups that are numbered from 0 up.
    """

    def __init__(self, timeline: Timeline, first: int, count: int, size: int) -> None:
        self.timeline, self.first, self.size = timeline, first, size
        #: Each thread's place in its cluster.
        self.local = np.arange(count) % size
        #: The first `_used` rows hold clocks, in their first `_width` columns.
        self._rows = np.zeros((16, len(_SINGLE)), np.int32)
        self._used, self._width = 1, len(_SINGLE)
        self._row_of = np.zeros(count, np.intp)
        self._own = np.zeros((len(Track), count), np.int32)
        self._own[Track.GENERIC] = _ALWAYS
        #: The tracks that have a column for each thread, and the first column of any track, or 0.
        self.tracks: list[Track] = []
        self._starts = np.zeros(len(Track), np.intp)
        #: For each cluster, all that its threads have released through memory.
        self._published = np.zeros((count // size, len(_SINGLE)), np.int32)
        self._has_acquired = False
        #: For each track, a time up to which all threads know all of their cluster's work on it.
        self._settled = np.zeros(len(Track), np.intp)
        self.columns(Track.GENERIC)

    def columns(self, track: Track) -> slice:
        if track not in self.tracks:
            self.tracks.append(track)
            self._starts[track] = self.new_columns(self.size)
        start = self._starts.item(track)
        return slice(start, start + self.size)

    def new_columns(self, count: int = 1) -> int:
        self._width += count
        if self._width > self._rows.shape[1]:
            self._rows = widened(self._rows, self._width + 16)
        return self._width - count

    def in_column(self, threads: Array, column: Array | int) -> Array:
        return self._rows[self._row_of[threads], column]

    def known(self, threads: Array, track: Track, others: Array | None = None) -> Array:
        """How far each thread knows a track: its own, or that of another of its cluster."""
        others = threads if others is None else others
        column = track if track in _SINGLE else self.columns(track).start + self.local[others]
        own = np.where(others == threads, self._own[track, threads], 0)
        return np.maximum(self.in_column(threads, column), own)

    def are_settled(self, times: Array | int, in_proxy: bool) -> bool:
        """Whether all threads are known to follow these accesses. That is the common case."""
        tracks = self.timeline.fenced_tracks if in_proxy else self.timeline.tracks
        return not np.count_nonzero(times > self._settled[tracks[times]])

    def are_ordered(
        self, times: Any, others: Array, threads: Array, in_proxy: bool = False
    ) -> Array:
        """Whether each thread knows the access of one of `others`, numbered through the launch."""
        timeline, place = self.timeline, others - self.first
        track = (timeline.fenced_tracks if in_proxy else timeline.tracks)[times]
        local = place - threads + self.local[threads]
        on_barrier, start = track == Track.BARRIER, self._starts[track]
        is_near = (local >= 0) & (local < self.size)
        has_column = is_near & (on_barrier | (start > 0))
        column = np.where(on_barrier, timeline.columns[times], start + local)
        ordered = has_column & (self.in_column(threads, np.where(has_column, column, 0)) >= times)
        ordered |= (place == threads) & (self._own[track, threads] >= times)
        if self._has_acquired and not is_near.all():
            is_released = on_barrier  # Such work has no thread that could publish it.
            for own, published in timeline.published.items():
                is_released = is_released | ((track == own) & (times <= published[others]))
            ordered |= is_released & ~is_near & (times <= self.known(threads, Track.ACQUIRED))
        return ordered

    def know_lanes(self, threads: Array, time: int, warps: Array, in_proxy: bool = False) -> Array:
        """For each thread, which lanes of its entry in `warps` it knows to be past `time`."""
        lanes = (warps[:, None] * WARP + np.arange(WARP)).ravel() + self.first
        return self.are_ordered(time, lanes, threads.repeat(WARP), in_proxy).reshape(-1, WARP)

    def reached(self, row: Array) -> Array:
        """For each warp of a cluster, the last time that a new row knows a lane to have passed."""
        times = reduce(np.maximum, (row[self.columns(track)] for track in self.tracks))
        return times.reshape(-1, WARP).max(1)

    def note(self, threads: Array, track: Track, times: Array | int) -> None:
        """Each thread learns that its own work on a track is done, up to a time."""
        if track not in _SINGLE:
            self.columns(track)
        self._own[track][threads] = np.maximum(self._own[track][threads], times)

    def meet(self, threads: Array, groups: Array, *, settles: bool = False) -> None:
        """The threads of each group learn all that any of them knows.

        It `settles` if each group is a whole cluster, and none is left out.
        """
        self._adopt(threads, rows := self.joined(threads, groups), groups)
        if settles:
            least = np.minimum.reduce(rows)
            for track in self.tracks:
                self._settled[track] = np.minimum.reduce(least[self.columns(track)])
            self._settled[Track.GENERIC] = self.timeline.now

    def joined(
        self, threads: Array, groups: Array | None = None, *, relaxed: bool = False
    ) -> Array:
        """For each group, a new row with all that its threads know."""
        groups = np.zeros(len(threads), np.intp) if groups is None else groups
        if relaxed:
            plain, fenced, executed = map(self.columns, _RELAXED)
        pairs = distinct(groups * self._used + self._row_of[threads])
        rows = self._rows[pairs % self._used]
        if len(starts := runs(pairs // self._used)) < len(pairs):
            rows = np.maximum.reduceat(rows, starts) if len(starts) > 1 else rows.max(0)[None]
        for track in _SINGLE:
            if np.count_nonzero(own := self._own[track][threads]):
                np.maximum.at(rows[:, track], groups, own)
        places = groups * rows.shape[1] + self.local[threads]
        for track in self.tracks:
            cells = places + self._starts[track]
            if track in (Track.GENERIC, Track.EXECUTED):
                rows.ravel()[cells] = self.timeline.now
            else:
                np.maximum.at(rows.ravel(), cells, self._own[track][threads])
        if relaxed:
            np.maximum(rows[:, executed], rows[:, plain], out=rows[:, executed])
            rows[:, plain] = rows[:, fenced]
        return rows

    def acquire(self, threads: Array, rows: Array, groups: Array | int = 0) -> None:
        """Each thread learns all that is in the row of its group."""
        pairs, pair_of = grouped(groups * self._used + self._row_of[threads])
        learned = merged(self._rows[pairs % self._used], rows[pairs // self._used])
        self._adopt(threads, learned, pair_of)

    def learn(self, threads: Array, track: Track, times: Array | int, size: int) -> None:
        """Each `size` threads in a row learn how far a track of each of them is done."""
        groups, start = np.arange(len(threads)) // size, self.columns(track).start
        rows = np.zeros((len(threads) // size, self._width), np.int32)
        rows[groups, start + self.local[threads]] = times
        self.acquire(threads, rows, groups)

    def fence(self, threads: Array, source: Track, target: Track) -> None:
        """All that each thread knows of one track now holds of another."""
        if source not in self.tracks:
            return
        sources, targets = self.columns(source), self.columns(target)
        old, groups = grouped(self._row_of[threads])
        rows = self._rows[old]
        np.maximum(rows[:, targets], rows[:, sources], out=rows[:, targets])
        self._adopt(threads, rows, groups)
        self.note(threads, target, np.minimum(self._own[source, threads], self.timeline.now))
        if len(threads) == len(self._row_of):
            self._settled[target] = max(self._settled[target], self._settled[source])

    def publish(self, threads: Array, *, relaxed: bool, scope: str | None) -> None:
        """Let other threads acquire, through memory, the work that these know to be done."""
        clusters, groups = grouped(threads // self.size)
        known = self.joined(threads, groups, relaxed=relaxed)
        self._published = widened(self._published, known.shape[1])
        self._published[clusters] = merged(self._published[clusters], known)
        if relaxed or scope in ("cta", "cluster"):
            known = np.minimum(known, known[:, [Track.RELEASED_FAR]])
        clusters += self.first // self.size
        for track in self.tracks:
            if track is Track.GENERIC or track in WAITS:
                published = self.timeline.published[track].reshape(-1, self.size)
                published[clusters] = np.maximum(published[clusters], known[:, self.columns(track)])

    def acquire_published(self, threads: Array, times: Array) -> None:
        """Each thread learns what was released up to its time, or to a later one of its warp."""
        if first(is_new := times > self._own[Track.ACQUIRED, threads]):
            threads, self._has_acquired = threads[is_new], True
            warps, groups = grouped(threads // WARP)
            np.maximum.at(latest := np.zeros(len(warps), times.dtype), groups, times[is_new])
            self._own[Track.ACQUIRED, threads] = latest[groups]
            keys, key_of = grouped(warps * WARP // self.size << 32 | latest)
            rows = np.minimum(self._published[keys >> 32], keys[:, None].astype(np.int32))
            self.acquire(threads, rows, key_of[groups])

    def pass_on(self, sources: Array, threads: Array) -> None:
        """Each thread learns what its source has acquired through memory."""
        if self._has_acquired:
            self.acquire_published(threads, self._own[Track.ACQUIRED, sources])

    def _adopt(self, threads: Array, rows: Array, groups: Array) -> None:
        """As `acquire`, for rows that hold all that their threads knew."""
        if self._used + len(rows) > len(self._rows):
            self._row_of[threads] = 0
            self._make_room(len(rows))
        self._rows[self._used : self._used + len(rows), : rows.shape[1]] = rows
        self._row_of[threads] = self._used + groups
        self._used += len(rows)

    def _make_room(self, count: int) -> None:
        """Drop the rows that no thread has."""
        kept = np.flatnonzero(np.bincount(self._row_of))
        rows = np.zeros((4 * (len(kept) + count), self._rows.shape[1]), np.int32)
        rows[: len(kept)] = self._rows[kept]
        self._rows, self._used = rows, len(kept)
        self._row_of = kept.searchsorted(self._row_of)
