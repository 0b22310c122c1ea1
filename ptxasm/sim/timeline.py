"""The accesses of a launch, in the order in which they were issued. Time counts them.

Data moves when an instruction is issued, so an asynchronous access is just one whose time its own
issuer learns late.
"""

from collections import defaultdict
from enum import IntEnum, auto
from typing import NamedTuple

import numpy as np

from ptxasm.sim.operation import Operation
from ptxasm.sim.semantics import Array


class Track(IntEnum):
    """A sort of work that a thread does in order."""

    #: The last release that was acquired through memory.
    ACQUIRED = 0
    #: The last fence, which lets a relaxed write release, and the last that reaches all clusters.
    RELEASED = auto()
    RELEASED_FAR = auto()
    #: The last barrier of the cluster, which shows that all of its blocks have started.
    STARTED = auto()
    #: Loads and stores.
    GENERIC = auto()
    #: Those that a proxy fence has followed.
    FENCED = auto()
    #: Those that any fence has followed, which a relaxed arrival passes on.
    PUBLISHED = auto()
    #: Those that `fence.mbarrier_init` has followed. It serves no ordinary store.
    SETUP = auto()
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
    #: Work that completes on an mbarrier.
    BARRIER = auto()


#: What a proxy fence makes of a track.
FENCED = {Track.GENERIC: Track.FENCED, Track.COPY: Track.FENCED_COPY}
#: How a thread learns that asynchronous work is done.
WAITS = {
    Track.COPY: "commit the copy, wait with cp.async.wait_group, and then meet at a barrier",
    Track.BULK_READ: "commit the copy, and first wait with cp.async.bulk.wait_group.read",
    Track.BULK_WRITE: "commit the copy, and first wait with cp.async.bulk.wait_group, not .read",
    Track.MMA: "wait for the product before this, or before its stage is released: with "
    "wgmma.wait_group, or on tcgen05.commit's mbarrier for the right phase",
    Track.TMEM_LOAD: "first wait with tcgen05.wait::ld, and then meet at a barrier",
    Track.TMEM_STORE: "first wait with tcgen05.wait::st, and then meet at a barrier",
    Track.BARRIER: "first wait on the copy's mbarrier, in a loop and for the right phase",
}


class Manner(NamedTuple):
    """How an instruction accesses memory."""

    track: Track = Track.GENERIC
    #: For `Track.BARRIER`, the barrier's column in the clocks.
    column: int = 0
    #: It goes through the async proxy, so earlier ordinary accesses need a proxy fence.
    in_proxy: bool = False
    #: Atomic, relaxed or volatile. Two such accesses never race.
    is_strong: bool = False
    #: A write that compilers do not guard as they should: the async proxy may overwrite it
    #: unfenced, and if it is strong, as `atom.cas` is, a plain load may race with it.
    is_lenient: bool = False
    #: A read that may miss any write of the kernel.
    is_stale: bool = False
    #: Another track of its thread that also tells when it is done.
    also_by: Track | None = None


PLAIN, STRONG = Manner(), Manner(is_strong=True)
#: For `mbarrier.init`, and for `tcgen05.alloc`, whose result Triton guards no better.
SETTING_UP = Manner(is_lenient=True, also_by=Track.SETUP)


class Timeline:
    """The first access is at time 1, so 0 stands for none."""

    def __init__(self, threads: int) -> None:
        self.now = 0
        #: For each time, the instruction and how it made its access.
        self.operations: dict[int, Operation] = {}
        self.manners = [PLAIN]
        self._use_table(np.zeros((4, 256), np.intp))
        #: For each track and each thread of the launch, how far other clusters may know its work.
        self.published = defaultdict[Track, Array](lambda: np.zeros(threads, np.int32))
        #: Counts changes to memory and barriers, without which a spin cannot end.
        self.progress = 0

    def tick(self, operation: Operation, manner: Manner) -> int:
        self.now += 1
        self.operations[self.now] = operation
        self.manners.append(manner)
        if self.now == len(self.tracks):
            self._use_table(np.hstack([self._table, np.zeros_like(self._table)]))
        fenced = FENCED.get(manner.track, manner.track)
        self._table[:, self.now] = manner.track, fenced, manner.column, manner.is_strong
        return self.now

    def _use_table(self, table: Array) -> None:
        """`manners` as arrays. The async proxy must know an access by its `fenced_tracks`."""
        self._table = table
        self.tracks, self.fenced_tracks, self.columns, self.are_strong = table
