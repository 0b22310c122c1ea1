"""The barriers of a warp, a CTA and a cluster. `bar` is `barrier` with `.aligned` implied."""

from typing import Literal

from ptxasm.model import COLLECTIVE, FENCE, ISSUE
from ptxasm.model import Effect, Given, Instruction, NoOperands, Op, Operand, Result, Rules, Slot
from ptxasm.model import constant_in, control, instruction, members, needs, write
from ptxasm.types import pred, u32

_CTA = {"cta": needs(ptx="7.8")}
_SYNC = FENCE | COLLECTIVE
_ARRIVE = ISSUE | COLLECTIVE | Effect.RELEASES


def _which(a: Operand, b: Operand | None, *, optional: bool = True) -> tuple[Slot, Slot]:
    """The barrier's number, and how many threads meet there."""
    return (
        control(a, u32, values=range(16)),
        control(b, u32, values=range(32, 1025, 32), optional=optional),
    )


class _InBlock(Op):
    cta: bool = False

    def check(self, given: Given) -> Rules:
        if constant_in(given, "b") != 32:
            yield Effect.MEETS_WARPS


class _Sync(_InBlock):
    def __call__(self, a: Operand, b: Operand | None = None) -> Instruction:
        return self.operands(*_which(a, b))


class _Arrive(Op):
    cta: bool = False

    def __call__(self, a: Operand, b: Operand) -> Instruction:
        return self.operands(*_which(a, b, optional=False))


class _Red(_InBlock):
    op: Literal["popc", "and", "or"]

    @property
    def type(self) -> Literal["u32", "pred"]:
        return "u32" if self.op == "popc" else "pred"

    def __call__(
        self, d: Result, a: Operand, c: Operand, *, b: Operand | None = None
    ) -> Instruction:
        return self.operands(write(d, self.type), *_which(a, b), control(c, pred))


@instruction("bar {cta} sync", _SYNC | Effect.ALIGNED, since=_CTA)
class BarSync(_Sync):
    """Wait at barrier `a` for the whole CTA, or for `b` threads (not warps)."""


@instruction("bar {cta}.arrive ", _ARRIVE | Effect.ALIGNED, since=_CTA)
class BarArrive(_Arrive):
    """Arrive at barrier `a`, where `b` threads meet, and go on without waiting."""


@instruction("bar {cta}.red {op}.{type}", _SYNC | Effect.ALIGNED, since=_CTA)
class BarRed(_Red):
    """As `BarSync`, and count or combine the predicate `c` of the threads that meet."""


@instruction("barrier {cta} sync.{aligned}", _SYNC, since=_CTA)
class Sync(_Sync):
    """Wait at barrier `a` for the whole CTA, or for `b` threads (not warps).

    Without `aligned`, the threads may reach the barrier at different instructions.
    """

    aligned: bool = False


@instruction("barrier {cta}.arrive {aligned}", _ARRIVE, since=_CTA)
class Arrive(_Arrive):
    """Arrive at barrier `a`, where `b` threads meet, and go on without waiting."""

    aligned: bool = False


@instruction("barrier {cta}.red {op}.{aligned}.{type}", _SYNC, since=_CTA)
class Red(_Red):
    """As `Sync`, and count or combine the predicate `c` of the threads that meet."""

    aligned: bool = False


@instruction("bar.warp sync", _SYNC)
class WarpSync(Op):
    """Wait for the lanes in `membermask`, and order their memory accesses."""

    def __call__(self, membermask: Operand) -> Instruction:
        return self.operands(members(membermask))


_CLUSTERS = needs("sm_90+", "7.8")
_IN_CLUSTER = ISSUE | COLLECTIVE | Effect.MEETS_WARPS
_ORDERING = {"release relaxed acquire": needs(ptx="8.0")}


@instruction("barrier.cluster.arrive {sem}.{aligned}", _IN_CLUSTER, _CLUSTERS, _ORDERING)
class ClusterArrive(NoOperands):
    """Arrive at the cluster's barrier. Earlier accesses are released unless `sem` is relaxed."""

    sem: Literal["release", "relaxed"] | None = None
    aligned: bool = False

    def rules(self) -> Rules:
        yield Effect.CROSSABLE if self.sem == "relaxed" else Effect.RELEASES


@instruction(
    "barrier.cluster.wait {sem}.{aligned}", _IN_CLUSTER | Effect.ACQUIRES, _CLUSTERS, _ORDERING
)
class ClusterWait(NoOperands):
    """Wait until all threads of the cluster have arrived. Each wait needs its own arrival."""

    sem: Literal["acquire"] | None = None
    aligned: bool = False
