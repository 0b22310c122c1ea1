"""Happens-before, by vector clocks.

Time counts the accesses of a launch. Data moves when an instruction is issued, so an asynchronous
access is just one whose time its own issuer learns late. A clock is a row with a column for each
track of each thread of a cluster, and one for each mbarrier. Threads that synchronised together
share one row, which never changes. What a thread knows of its own tracks is kept beside its row.

Through atomics and flags only two times are passed on, `NEAR` and `FAR`: what was released before
that time, in the thread's own cluster or anywhere, counts as known.
"""

from collections import deque
from enum import IntEnum, auto
from typing import Any, NamedTuple

import numpy as np

from ptxasm.sim.grouping import distinct, first, grouped, runs
from ptxasm.sim.operation import Operation
from ptxasm.sim.semantics import Array
from ptxasm.sim.shape import WARP


class Track(IntEnum):
    """A sort of work that a thread does in order."""

    # These three have one column, not one for each thread.
    NEAR = 0
    FAR = auto()
    #: The last fence, which lets a relaxed store or atomic release.
    RELEASED = auto()
    #: Loads and stores.
    GENERIC = auto()
    #: Those that a proxy fence has followed.
    FENCED = auto()
    #: Those that any fence has followed, which a relaxed arrival passes on.
    PUBLISHED = auto()
    #: Those that a release to the tensor map proxy has followed.
    MAP = auto()
    #: Instructions, whether or not their accesses can be seen.
    EXECUTED = auto()
    #: `cp.async`, and those of its copies that a proxy fence has followed.
    COPY = auto()
    FENCED_COPY = auto()
    #: What a bulk copy in a bulk group reads, and what it writes.
    BULK_READ = auto()
    BULK_WRITE = auto()
    #: `wgmma` and `tcgen05.mma`.
    MMA = auto()
    TMEM_LOAD = auto()
    TMEM_STORE = auto()
    #: Work that completes on an mbarrier, which has a column of its own.
    BARRIER = auto()


#: How a thread learns that asynchronous work is done.
WAITS = {
    Track.COPY: "commit the copy, wait with cp.async.wait_group, and then meet at a barrier",
    Track.BULK_READ: "commit the copy, and first wait with cp.async.bulk.wait_group.read",
    Track.BULK_WRITE: "commit the copy, and first wait with cp.async.bulk.wait_group, not .read",
    Track.MMA: "wait for the product before this, or before its stage is released: with "
    "wgmma.wait_group, or on tcgen05.commit's mbarrier for the right phase",
    Track.TMEM_LOAD: "first wait with tcgen05.wait::ld, and then meet at a barrier",
    Track.TMEM_STORE: "first wait with tcgen05.wait::st, and then meet at a barrier",
    Track.BARRIER: "first wait on the copy's mbarrier, for the right phase",
}
_SINGLE = (Track.NEAR, Track.FAR, Track.RELEASED)
_FENCED = {Track.GENERIC: Track.FENCED, Track.COPY: Track.FENCED_COPY}
_PUBLISHED = (Track.GENERIC, Track.BULK_WRITE)
_ALWAYS = np.iinfo(np.int32).max
#: How many of its commit groups a thread remembers.
_GROUPS = 64


class Manner(NamedTuple):
    """How an instruction accesses memory."""

    track: Track = Track.GENERIC
    #: For `Track.BARRIER`, the barrier's column.
    column: int = 0
    #: It goes through the async proxy, so earlier ordinary accesses need a proxy fence.
    in_proxy: bool = False
    #: Atomic, relaxed or volatile. Two such accesses never race.
    is_strong: bool = False
    #: A write that compilers do not guard as they should: the async proxy may overwrite it
    #: unfenced, and if it is strong, as `atom.cas` is, a plain load may race with it.
    is_lenient: bool = False
    #: Another track of its thread that also tells when it is done.
    also_by: Track | None = None


PLAIN, STRONG, LENIENT = Manner(), Manner(is_strong=True), Manner(is_lenient=True)


class Timeline:
    """The accesses of one launch. The first is at time 1."""

    def __init__(self, threads: int) -> None:
        self.events: list[tuple[Operation, Manner]] = [(None, PLAIN)]  # type: ignore[list-item]
        #: For each time: the track, that as the async proxy sees it, `column` and `is_strong`.
        self.tracks = np.zeros((4, 256), np.intp)
        #: For each thread of the launch, the time up to which a release has covered its accesses,
        #: and the writes of its bulk copies.
        self.published = np.zeros((2, threads), np.int32)
        #: Counts changes to memory and barriers, without which a spin cannot end.
        self.progress = 0

    @property
    def now(self) -> int:
        return len(self.events) - 1

    def tick(self, operation: Operation, manner: Manner) -> int:
        time = len(self.events)
        self.events.append((operation, manner))
        if time == self.tracks.shape[1]:
            self.tracks = np.concatenate([self.tracks, np.zeros_like(self.tracks)], 1)
        track = manner.track
        self.tracks[:, time] = track, _FENCED.get(track, track), manner.column, manner.is_strong
        return time


def merged(one: Array, other: Array) -> Array:
    """The later of each time of two rows, or sets of rows. A narrower one is padded with zeros."""
    if one.shape[-1] < other.shape[-1]:
        one, other = other, one
    result = one.copy()
    shared = result[..., : other.shape[-1]]
    np.maximum(shared, other, out=shared)
    return result


class Clocks:
    """The clocks of `count` threads, in clusters of `size`. The first is thread `first` of all.

    Methods take threads in ascending order, and with them groups that are numbered from 0 up.
    """

    def __init__(self, timeline: Timeline, first: int, count: int, size: int) -> None:
        self.timeline, self.first, self.size = timeline, first, size
        #: Each thread's place in its cluster.
        self.local = np.arange(count) % size
        self.rows = np.zeros((16, len(_SINGLE)), np.int32)
        self.row_of = np.zeros(count, np.intp)
        self.own = np.zeros((len(Track), count), np.int32)
        self.own[Track.GENERIC] = _ALWAYS
        #: The first column of each track that is in use.
        self.starts = dict(zip(_SINGLE, range(len(_SINGLE)), strict=True))
        self._start_of = np.zeros(len(Track), np.intp)
        self._used, self.width = 1, len(_SINGLE)
        self._has_acquired = False
        #: For each track, a time up to which all threads know all of their cluster's work on it.
        self._settled = np.zeros(len(Track), np.intp)
        #: The time and the threads of the last shuffles, votes and the like.
        self.collectives: deque[tuple[int, Array]] = deque(maxlen=256)
        #: For each track, the times of each thread's last commits, and how many it has made.
        self._commits: dict[Track, tuple[Array, Array]] = {}
        self.columns(Track.GENERIC)

    def columns(self, track: Track) -> slice:
        if track not in self.starts:
            self.starts[track] = self._start_of[track] = self.new_columns(self.size)
        return slice(self.starts[track], self.starts[track] + self.size)

    def new_columns(self, count: int = 1) -> int:
        self.width += count
        if self.width > self.rows.shape[1]:
            self.rows = merged(np.zeros((len(self.rows), self.width + 16), np.int32), self.rows)
        return self.width - count

    def note(self, threads: Array, track: Track, times: Array | int) -> None:
        """Each thread learns that its own work on a track is done, up to a time."""
        if track not in _SINGLE:
            self.columns(track)
        self._has_acquired |= track is Track.FAR
        self.own[track][threads] = np.maximum(self.own[track][threads], times)

    def known(self, threads: Array, track: Track, others: Array | None = None) -> Array:
        """How far each thread knows a track: its own, or that of another of its cluster."""
        others = threads if others is None else others
        column = self.columns(track).start + (0 if track in _SINGLE else self.local[others])
        own = np.where(others == threads, self.own[track, threads], 0)
        return np.maximum(self.rows[self.row_of[threads], column], own)

    def pass_on(self, sources: Array, threads: Array) -> None:
        """Each thread learns what its source has acquired through memory."""
        for track in (Track.NEAR, Track.FAR) * self._has_acquired:
            self.note(threads, track, self.known(sources, track))

    def are_settled(self, times: Array | int, in_proxy: bool) -> bool:
        """Whether all threads are known to follow these accesses. That is the common case."""
        tracks = self.timeline.tracks[int(in_proxy)][times]
        return not np.count_nonzero(times > self._settled[tracks])

    def are_ordered(
        self, times: Any, others: Array, threads: Array, in_proxy: bool = False, far: bool = False
    ) -> Array:
        """Whether the access of each of `others`, which count through the launch, is known."""
        tracks = self.timeline.tracks
        track, place = tracks[int(in_proxy)][times], others - self.first
        local = place - threads + self.local[threads]
        is_near = local.view(np.uint64) < self.size
        column = np.where(track == Track.BARRIER, tracks[2][times], self._start_of[track] + local)
        # A track without columns has never been learned of.
        is_near &= (track == Track.BARRIER) | (self._start_of[track] > 0)
        ordered = (self.rows[self.row_of[threads], column * is_near] >= times) & is_near
        ordered |= (place == threads) & (self.own[track, threads] >= times)
        if self._has_acquired and not ordered.all():
            horizon = self.known(threads, Track.FAR if far else Track.NEAR)
            is_plain, is_bulk = (tracks[0][times] == track for track in _PUBLISHED)
            is_published = times <= self.timeline.published[is_bulk * 1, others]
            ordered |= (times <= horizon) & (is_published | ~(is_plain | is_bulk))
        return ordered

    def know_lanes(self, threads: Array, time: int, warps: Array) -> Array:
        """For each thread, which lanes of its entry in `warps` it knows to be past `time`."""
        lanes = (warps[:, None] * WARP + np.arange(WARP)).ravel()
        return self.are_ordered(time, lanes + self.first, threads.repeat(WARP)).reshape(-1, WARP)

    def know_reads(self, threads: Array, time: int, others: Array) -> Array:
        """Whether each thread knows that the other, who read at `time`, has since met its warp."""
        known, left = np.zeros(len(threads), bool), np.arange(len(threads))
        for then, party in self.collectives:
            if then > time and len(left) and first(is_in := np.isin(others[left], party)):
                at, left = left[is_in], left[~is_in]
                is_there = np.isin(others[at, None] // WARP * WARP + np.arange(WARP), party)
                known[at] = (self.know_lanes(threads[at], then, others[at] // WARP) & is_there).any(
                    1
                )
        return known

    def meet(self, threads: Array, groups: Array, *, settles: bool = False) -> None:
        """The threads of each group learn all that any of them knows. `settles` if none is left."""
        self.adopt(threads, rows := self.joined(threads, groups), groups)
        if settles:
            least = np.minimum.reduce(rows)
            for track in self.starts.keys() - _SINGLE:
                self._settled[track] = np.minimum.reduce(least[self.columns(track)])
            self._settled[Track.GENERIC] = self.timeline.now

    def joined(
        self, threads: Array, groups: Array | None = None, *, relaxed: bool = False
    ) -> Array:
        """For each group, a new row with all that its threads know."""
        groups = np.zeros(len(threads), np.intp) if groups is None else groups
        row_of, local, now = self.row_of[threads], self.local[threads], self.timeline.now
        if relaxed:
            self.columns(Track.PUBLISHED)
        pairs = distinct(groups * self._used + row_of)
        rows = self.rows[pairs % self._used]
        if len(starts := runs(pairs // self._used)) < len(pairs):
            rows = np.maximum.reduceat(rows, starts) if starts[1:].size else rows.max(0)[None]
        cells = groups * rows.shape[1] + local
        for track, start in self.starts.items():
            if track in (Track.GENERIC, Track.EXECUTED):
                rows.ravel()[cells + start] = now
            elif np.count_nonzero(own := self.own[track][threads]) and track in _SINGLE:
                np.maximum.at(rows[:, start], groups, own)
            elif track not in _SINGLE:
                np.maximum.at(rows.ravel(), cells + start, own)
        if relaxed:
            rows[:, self.columns(Track.GENERIC)] = rows[:, self.columns(Track.PUBLISHED)]
        return rows

    def acquire(self, threads: Array, rows: Array, groups: Array | None = None) -> None:
        """Each thread learns all that is in the row of its group."""
        keys = self.row_of[threads] + (0 if groups is None else groups * self._used)
        pairs = distinct(keys)
        learned = merged(self.rows[pairs % self._used], rows[pairs // self._used])
        self.adopt(threads, learned, pairs.searchsorted(keys))

    def learn(self, threads: Array, track: Track, times: Array | int, size: int) -> None:
        """Each `size` threads in a row learn how far a track of each of them is done."""
        groups, start = np.arange(len(threads)) // size, self.columns(track).start
        rows = np.zeros((len(threads) // size, self.width), np.int32)
        rows[groups, start + self.local[threads]] = times
        self.acquire(threads, rows, groups)

    def adopt(self, threads: Array, rows: Array, groups: Array) -> None:
        """As `acquire`, for rows that hold all that their threads knew."""
        if self._used + len(rows) > len(self.rows):
            self.row_of[threads] = 0
            kept = np.flatnonzero(np.bincount(self.row_of, minlength=self._used))
            pool = np.zeros((4 * (len(kept) + len(rows)), self.rows.shape[1]), np.int32)
            pool[: len(kept)] = self.rows[kept]
            self.rows, self.row_of, self._used = pool, np.searchsorted(kept, self.row_of), len(kept)
        self.rows[self._used : self._used + len(rows), : rows.shape[1]] = rows
        self.row_of[threads] = self._used + groups
        self._used += len(rows)

    def fence(self, threads: Array, source: Track, target: Track) -> None:
        """All that each thread knows of one track now holds of another."""
        sources, targets = self.columns(source), self.columns(target)
        row_of = self.row_of[threads]
        old = distinct(row_of)
        rows = self.rows[old]
        np.maximum(rows[:, targets], rows[:, sources], out=rows[:, targets])
        self.adopt(threads, rows, np.searchsorted(old, row_of))
        self.note(threads, target, np.minimum(self.own[source, threads], self.timeline.now))
        if len(threads) == len(self.row_of):
            self._settled[target] = max(self._settled[target], self._settled[source])

    def proxy_fence(self, threads: Array) -> None:
        for source, target in _FENCED.items():
            if source in self.starts:
                self.fence(threads, source, target)

    def publish(self, threads: Array) -> None:
        """Let other threads acquire, through memory, the accesses that these know of."""
        clusters, groups = grouped(threads // self.size)
        known = self.joined(threads, groups)
        clusters += self.first // self.size
        for track, times in zip(_PUBLISHED, self.timeline.published, strict=True):
            if track in self.starts:
                published = times.reshape(-1, self.size)
                published[clusters] = np.maximum(published[clusters], known[:, self.columns(track)])

    def commit(self, threads: Array, track: Track) -> None:
        """Close each thread's group of the asynchronous work on a track."""
        times, counts = self._groups(track)
        times[counts[threads] % _GROUPS, threads] = self.timeline.now
        counts[threads] += 1

    def committed(self, threads: Array, track: Track, pending: int) -> Array:
        """The time of each thread's last commit but `pending`, or 0."""
        times, counts = self._groups(track)
        return times[(counts[threads] - 1 - min(pending, _GROUPS - 1)) % _GROUPS, threads]

    def _groups(self, track: Track) -> tuple[Array, Array]:
        if track not in self._commits:
            count = len(self.row_of)
            self._commits[track] = np.zeros((_GROUPS, count), np.int32), np.zeros(count, np.intp)
        return self._commits[track]
