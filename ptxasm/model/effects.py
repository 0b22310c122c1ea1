"""What an instruction does besides writing its results."""

from enum import Flag, auto


class Effect(Flag):
    NONE = 0
    #: The host compiler may not drop, merge or reorder it.
    SIDE = auto()
    #: It touches or orders memory.
    CLOBBER = auto()
    #: The host compiler may not change which threads reach it together.
    CONVERGENT = auto()
    #: Running it twice differs from running it once.
    ONCE = auto()
    #: All threads of the warp must run it. The `.aligned` qualifier implies this.
    ALIGNED = auto()
    #: Its predicate result differs between the lanes of a warp.
    ELECTS = auto()
    #: The thread does not go on.
    STOPS = auto()
    #: Its results share no register with its sources.
    APART = auto()
    READS_CARRY = auto()
    WRITES_CARRY = auto()
    #: It reads the memory that one of its addresses names, into registers or for a copy.
    LOADS = auto()
    #: It changes the memory that one of its addresses names, be that only a barrier's state.
    STORES = auto()
    #: What the thread does afterwards sees what others did before they released.
    ACQUIRES = auto()
    #: What the thread did before is seen by those who acquire afterwards.
    RELEASES = auto()
    #: It waits for, or polls, asynchronous work or another grid.
    WAITS = auto()
    #: It waits for other lanes of the warp: those of its mask, or all if it is `ALIGNED`.
    MEETS_WARP = auto()
    #: It needs warps beside its own: those of a warpgroup, a block or a cluster.
    MEETS_WARPS = auto()


#: Arithmetic.
PURE = Effect.NONE
#: No memory, but each run counts: reading a clock, sleeping.
VOLATILE = Effect.SIDE
#: Loads, plain stores, prefetches, fences and waits: a second run changes nothing.
MEMORY = Effect.SIDE | Effect.CLOBBER
#: Atomics, arrivals and asynchronous copies.
ATOMIC = MEMORY | Effect.ONCE
#: Threads exchange registers.
COLLECTIVE = Effect.SIDE | Effect.CONVERGENT
#: Threads meet, and memory is touched or ordered.
BARRIER = MEMORY | Effect.CONVERGENT
#: Tensor copies and the like, and the safest choice for an unknown instruction.
ISSUE = BARRIER | Effect.ONCE
