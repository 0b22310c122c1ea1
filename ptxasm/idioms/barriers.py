"""Waiting on mbarriers, alone or in a pipeline's ring, and meeting other blocks."""

from typing import Literal

from ptxasm.builder.builder import Builder
from ptxasm.builder.snippet import Asm
from ptxasm.idioms._checks import require_choice
from ptxasm.ops import address, barrier, cvt, integer, logic, mbarrier
from ptxasm.types import cluster_ptr, pred, shared_ptr, u32, u64

Scope = Literal["cta", "cluster"]

_BARRIER_BYTES = 8
_STAGES = range(1, 1 << 15)  # More barriers would not fit in shared memory.


def _test(suspend: bool, scope: Scope) -> mbarrier.TryWaitParity | mbarrier.TestWaitParity:
    require_choice("scope", scope, ("cta", "cluster"))
    require_choice("suspend", suspend, (False, True))
    kind = mbarrier.TryWaitParity if suspend else mbarrier.TestWaitParity
    return kind() if scope == "cta" else kind(sem="acquire", scope=scope)


def wait_phase(*, scope: Scope = "cta", suspend: bool = True) -> Asm:
    """`(barrier, parity)`: wait until that phase is complete. Each barrier's first has parity 0.

    To see what another block stored before it arrived, give `scope="cluster"`. Without `suspend`
    the thread spins, which also works on sm_80.
    """
    b = Builder()
    operands = b.input("barrier", shared_ptr), b.input("parity", u32)
    done, again = b.temp("done", pred), b.label("again")
    b.place(again)
    b.emit(_test(suspend, scope)(done, *operands))
    b.branch(again, guard=~done)
    return b.build()


def poll_phase(*, scope: Scope = "cta") -> Asm:
    """`(barrier, parity) -> done`: tell at once whether that phase is complete."""
    b = Builder()
    operands = b.input("barrier", shared_ptr), b.input("parity", u32)
    b.emit(_test(False, scope)(b.output("done", pred), *operands))
    return b.build()


def ring_position(stages: int) -> Asm:
    """`(count) -> (stage, parity)`: where item `count` of a ring goes, and its phase there.

    The parity changes with each lap, not with each item. `count` starts at 0 and is below 2**32,
    or may wrap around if `stages` is a power of two.
    """
    require_choice("stages", stages, _STAGES)
    b = Builder()
    count, stage, parity = b.input("count", u32), b.output("stage", u32), b.output("parity", u32)
    lap = b.temp("lap", u32)
    # ptxas makes `div` and `rem` a full division even by a constant, so spell them out.
    if stages & (stages - 1):
        wide = b.temp("wide", u64)  # A 64-bit reciprocal is exact for every 32-bit count.
        b.emit(cvt.Cvt(dtype="u64", atype="u32")(wide, count))
        b.emit(integer.Mul(type="u64", mode="hi")(wide, wide, 2**64 // stages + 1))
        b.emit(cvt.Cvt(dtype="u32", atype="u64")(lap, wide))
        b.emit(integer.Mad(type="s32")(stage, lap, -stages, count))
    else:
        b.emit(logic.Shr(type="u32")(lap, count, stages.bit_length() - 1))
        b.emit(logic.And(type="b32")(stage, count, stages - 1))
    b.emit(logic.And(type="b32")(parity, lap, 1))
    return b.build()


def wait_full(stages: int, *, scope: Scope = "cta", suspend: bool = True) -> Asm:
    """`(barriers, count) -> stage`: a consumer waits until item `count` has been produced.

    `barriers` is the first of `stages` adjacent mbarriers. `count` is as for `ring_position`.
    """
    return _wait_in_ring(stages, wait_phase(scope=scope, suspend=suspend), previous_lap=False)


def wait_empty(stages: int, *, scope: Scope = "cta", suspend: bool = True) -> Asm:
    """`(barriers, count) -> stage`: a producer waits until item `count` has room.

    That is when the consumers have arrived for the stage's previous item, or at once on the first
    lap. The operands are as for `wait_full`.
    """
    return _wait_in_ring(stages, wait_phase(scope=scope, suspend=suspend), previous_lap=True)


def _wait_in_ring(stages: int, wait: Asm, *, previous_lap: bool) -> Asm:
    b = Builder()
    barriers, count = b.input("barriers", shared_ptr), b.input("count", u32)
    stage, parity, own = b.output("stage", u32), b.temp("parity", u32), b.temp("own", shared_ptr)
    b.emit(ring_position(stages)(count, stage, parity))
    if previous_lap:
        b.emit(logic.Xor(type="b32")(parity, parity, 1))
    b.emit(integer.Mad(type="u32")(own, stage, _BARRIER_BYTES, barriers))
    b.emit(wait(own, parity))
    return b.build()


def arrive_remote(*, relaxed: bool = False) -> Asm:
    """`(barrier, rank)`: arrive on the barrier at the same place in that block of the cluster.

    It releases this thread's earlier accesses to the cluster. With `relaxed` it orders nothing
    and costs no fence, which will do to hand back a stage that a finished wgmma has read.
    """
    require_choice("relaxed", relaxed, (False, True))
    b = Builder()
    remote = b.temp("remote", cluster_ptr)
    b.emit(address.Mapa()(remote, b.input("barrier", shared_ptr), b.input("rank", u32)))
    arrive = mbarrier.Arrive(
        sem="relaxed" if relaxed else "release", scope="cluster", space="shared::cluster"
    )
    b.emit(arrive(remote))
    return b.build()


def cluster_barrier(*, relaxed: bool = False) -> Asm:
    """`()`: wait for all threads of the cluster, and see what they stored before.

    With `relaxed` it costs no fence, and publishes only what an earlier fence has released, such
    as `fence.MbarrierInit`.
    """
    require_choice("relaxed", relaxed, (False, True))
    b = Builder()
    b.emit(barrier.ClusterArrive(sem="relaxed" if relaxed else None)())
    b.emit(barrier.ClusterWait()())
    return b.build()
