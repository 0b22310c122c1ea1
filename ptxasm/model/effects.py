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
    #: Its result is the mask of the lanes that run it together.
    FINDS_ACTIVE = auto()
    #: The thread does not go on.
    STOPS = auto()
    #: Its results share no register with its sources.
    APART = auto()
    READS_CARRY = auto()
    WRITES_CARRY = auto()
    #: It reads the memory that an address or a descriptor names, into registers or for a copy.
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
    #: One warp of a block is not enough: it needs a warpgroup, a block or a cluster.
    MEETS_WARPS = auto()
    #: It loads what other threads may write meanwhile, so two runs can differ.
    FRESH = auto()
    # A snippet gets the safest flags. The next two tell `check` where other asm may go without.
    #: Dropping, merging or moving it does no harm: it is a hint, or reads what never changes.
    MOVABLE = auto()
    #: The host's own loads and stores may cross it: it orders none, and touches no memory that
    #: they can name, or only through the async proxy, where fences and waits do the ordering.
    CROSSABLE = auto()


#: Arithmetic.
PURE = Effect.NONE
#: No memory, but each run counts: reading a clock, sleeping.
VOLATILE = Effect.SIDE
#: Memory is touched or ordered, and a second run changes nothing.
MEMORY = Effect.SIDE | Effect.CLOBBER
LOAD = MEMORY | Effect.LOADS
STORE = MEMORY | Effect.STORES
WAIT = MEMORY | Effect.WAITS
FENCE = MEMORY | Effect.ACQUIRES | Effect.RELEASES
#: Prefetches and the like.
HINT = MEMORY | Effect.MOVABLE
#: Memory is touched or ordered, and each run counts.
ATOMIC = MEMORY | Effect.ONCE
#: Reductions and arrivals.
UPDATE = ATOMIC | Effect.STORES
#: Threads exchange registers.
COLLECTIVE = Effect.SIDE | Effect.CONVERGENT | Effect.MEETS_WARP
#: Threads meet, and memory is touched or ordered.
BARRIER = MEMORY | Effect.CONVERGENT
#: Tensor copies and the like.
ISSUE = BARRIER | Effect.ONCE
#: Bulk copies, tensor copies and products in tensor memory.
COPY = ISSUE | Effect.LOADS | Effect.STORES
#: The safest choice for an instruction of which nothing is known.
UNKNOWN = ISSUE | Effect.ACQUIRES | Effect.RELEASES

#: What an unchecked statement can say of itself.
STATED = {
    "pure": PURE,
    "volatile": VOLATILE,
    "loads": LOAD,
    "stores": STORE,
    "updates": UPDATE | Effect.LOADS,
    "acquires": MEMORY | Effect.ACQUIRES,
    "releases": MEMORY | Effect.RELEASES,
    "waits": WAIT,
    "meets_warp": COLLECTIVE,
    "meets_warps": BARRIER | COLLECTIVE | Effect.MEETS_WARPS,
}

#: The qualifiers that mean the same in every instruction.
IMPLIED = {
    "aligned": COLLECTIVE | Effect.ALIGNED,
    "acquire": Effect.ACQUIRES,
    "release": Effect.RELEASES,
    "acq_rel": Effect.ACQUIRES | Effect.RELEASES,
    "sc": Effect.ACQUIRES | Effect.RELEASES,
}
