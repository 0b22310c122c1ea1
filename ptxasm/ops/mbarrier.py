"""Barrier objects in shared memory, which count arrivals and bytes."""

from typing import Literal

from ptxasm.model import (
    ATOMIC,
    MEMORY,
    Given,
    Instruction,
    Op,
    Operand,
    Result,
    Rules,
    address,
    instruction,
    needs,
    read,
    write,
)
from ptxasm.types import b64, pred, u32

_SM80, _SM90 = needs("sm_80+", "7.0"), needs("sm_90+", "8.0")
_SINCE = {
    "shared::cta": needs(ptx="7.8"),
    "shared::cluster cluster relaxed": _SM90,
    "cta release acquire": needs(ptx="8.0"),
}
_COUNT, _TX_COUNT = range(1, 1 << 20), range(1 << 20)

LocalSpace = Literal["shared", "shared::cta"] | None
Space = Literal["shared", "shared::cta", "shared::cluster"] | None


@instruction("mbarrier.init {space}.b64", MEMORY, _SM80, _SINCE)
class Init(Op):
    """Set up a barrier that expects `count` arrivals in each phase."""

    space: LocalSpace = "shared"

    def __call__(self, addr: Operand, count: Operand) -> Instruction:
        return self.operands(address(addr, self.space), read(count, u32, values=_COUNT))


@instruction("mbarrier.inval {space}.b64", MEMORY, _SM80, _SINCE)
class Inval(Op):
    """Give up a barrier, so that its memory can be used for something else."""

    space: LocalSpace = "shared"

    def __call__(self, addr: Operand) -> Instruction:
        return self.operands(address(addr, self.space))


class _Scoped(Op):
    scope: Literal["cta", "cluster"] | None = None

    def rules(self) -> Rules:
        if (self.sem is None) != (self.scope is None):  # type: ignore[attr-defined]
            yield "sem and scope come together or not at all"


class _Arrival(_Scoped):
    sem: Literal["release", "relaxed"] | None = None
    space: Space = "shared"

    def check(self, given: Given) -> Rules:
        if "state" not in given:
            yield "the sink _ of mbarrier.arrive", needs(ptx="7.1")
        elif self.space == "shared::cluster":
            yield "an arrival in .shared::cluster gives no state; use the sink _"
        if "count" in given:
            yield "the count of mbarrier.arrive", needs("sm_90+", "7.8")


@instruction("mbarrier.arrive {sem}.{scope}.{space}.b64", ATOMIC, _SM80, _SINCE)
class Arrive(_Arrival):
    """Arrive once, or `count` times."""

    def __call__(
        self, addr: Operand, count: Operand | None = None, *, state: Result | None = None
    ) -> Instruction:
        return self.operands(
            write(state, b64, sink=True),
            address(addr, self.space),
            read(count, u32, values=_COUNT, optional=True),
        )


@instruction("mbarrier.arrive.expect_tx {sem}.{scope}.{space}.b64", ATOMIC, _SM90, _SINCE)
class ArriveExpectTx(_Arrival):
    """Expect `tx_count` more bytes, then arrive once."""

    def __call__(
        self, addr: Operand, tx_count: Operand, *, state: Result | None = None
    ) -> Instruction:
        return self.operands(
            write(state, b64, sink=True),
            address(addr, self.space),
            read(tx_count, u32, values=_TX_COUNT),
        )


@instruction(
    "mbarrier.try_wait.parity {sem}.{scope}.{space}.b64", MEMORY, needs("sm_90+", "7.8"), _SINCE
)
class TryWaitParity(_Scoped):
    """Wait for a while, and tell whether the phase with this parity is complete."""

    sem: Literal["acquire", "relaxed"] | None = None
    space: LocalSpace = "shared"

    def __call__(
        self,
        wait_complete: Result,
        addr: Operand,
        phase_parity: Operand,
        suspend_time_hint: Operand | None = None,
    ) -> Instruction:
        return self.operands(
            write(wait_complete, pred),
            address(addr, self.space),
            read(phase_parity, u32, values=(0, 1)),
            read(suspend_time_hint, u32, optional=True),
        )
