"""Barrier objects in shared memory, which count arrivals and bytes.

A phase is complete when all of its arrivals and all of its expected bytes have come. Without `sem`
and `scope`, arrivals release and waits acquire within the CTA only.
"""

from typing import ClassVar, Literal

from ptxasm.model import LOAD, PURE, STORE, UPDATE, WAIT, Effect, Given, Instruction, Op, Operand
from ptxasm.model import Refusal, Result, Rules, constant_in, control, instruction, needs, pair
from ptxasm.model import write
from ptxasm.model.slots import LayoutEntry
from ptxasm.ops._memory import mbarrier_at
from ptxasm.types import b8, pred, u32, u64

_SM80, _SM90, _LAYOUTS = needs("sm_80+", "7.0"), needs("sm_90+", "8.0"), needs("sm_90+", "9.3")
_SINCE = {
    "shared::cta": needs(ptx="7.8"),
    "shared::cluster cluster": _SM90,
    "cta release acquire": needs(ptx="8.0"),
    "layout::v0 layout::v1 phase_type::primary phase_type::conditional": _LAYOUTS,
    "multicast::cluster::32b": needs("sm_107f", "9.4"),
}
# Arrivals and waits got .relaxed later than the byte counts did.
_ORDERED = {**_SINCE, "relaxed": needs("sm_90+", "8.6")}
_ARRIVAL, _POLL = UPDATE | Effect.LOADS, WAIT | Effect.LOADS
_COUNT, _TX_COUNT = range(1, 1 << 20), range(1 << 20)

LocalSpace = Literal["shared", "shared::cta"] | None
Space = Literal["shared", "shared::cta", "shared::cluster"] | None
Scope = Literal["cta", "cluster"] | None


@instruction("mbarrier.init layout::{layout}.{space}.b64", STORE, _SM80, _SINCE)
class Init(Op):
    """Set up a barrier that expects `count` arrivals in each phase. Layout `v1` takes reports."""

    space: LocalSpace = "shared"
    layout: Literal["v0", "v1"] | None = None

    def __call__(self, addr: Operand, count: Operand) -> Instruction:
        counts = range(1, 1 << 9) if self.layout == "v1" else _COUNT
        return self.operands(mbarrier_at(addr, self.space), control(count, u32, values=counts))


@instruction("mbarrier.inval {space}.b64", STORE, _SM80, _SINCE)
class Inval(Op):
    """Give up a barrier, so that its memory can be used for something else."""

    space: LocalSpace = "shared"

    def __call__(self, addr: Operand) -> Instruction:
        return self.operands(mbarrier_at(addr, self.space))


def _ordering(sem: str | None, scope: Scope, by_default: Effect) -> Rules:
    if (sem is None) != (scope is None):
        yield "sem and scope come together or not at all"
    if sem is None:
        yield by_default
    elif sem == "relaxed":
        yield Effect.CROSSABLE


_SIGNAL = "{sem}.{scope}.{space}.{multicast=multicast::cluster::32b}.b64"


class _Signal(Op):
    """What can also be done to the barriers of other CTAs."""

    sem: Literal["release", "relaxed"] | None = None
    scope: Scope = None
    space: Space = "shared"
    multicast: bool = False
    _by_default: ClassVar[Effect] = Effect.RELEASES

    def rules(self) -> Rules:
        yield from _ordering(self.sem, self.scope, self._by_default)
        if self.multicast and self.space not in ("shared::cluster", None):
            yield "multicast needs a .shared::cluster or generic address"

    def _mask(self, cta_mask: Operand | None) -> LayoutEntry:
        return self.multicast and control(cta_mask, u32)

    def check(self, given: Given) -> Rules:
        if "state" in given and (self.multicast or self.space == "shared::cluster"):
            yield Refusal("an arrival in another CTA gives no state", "use the sink _")


@instruction(f"mbarrier.expect_tx {_SIGNAL}", UPDATE | Effect.CROSSABLE, _SM90, _SINCE)
class ExpectTx(_Signal):
    """Make the current phase wait for `tx_count` more bytes. This is not an arrival."""

    sem: Literal["relaxed"] | None = None
    _by_default = Effect.NONE

    def __call__(
        self, addr: Operand, tx_count: Operand, *, cta_mask: Operand | None = None
    ) -> Instruction:
        return self.operands(
            mbarrier_at(addr, self.space),
            control(tx_count, u32, values=_TX_COUNT),
            self._mask(cta_mask),
        )


@instruction(f"mbarrier.complete_tx {_SIGNAL}", UPDATE | Effect.CROSSABLE, _SM90, _SINCE)
class CompleteTx(ExpectTx):
    """Count `tx_count` bytes as having come, as a finished copy does."""


@instruction(f"mbarrier.arrive {{no_complete=noComplete}}.{_SIGNAL}", _ARRIVAL, _SM80, _ORDERED)
class Arrive(_Signal):
    """Arrive once, or `count` times. `state` names the phase, for `TestWait` and `TryWait`.

    `no_complete` promises that this does not complete the phase. Before sm_90, a count needs it.
    """

    no_complete: bool = False

    def __call__(
        self,
        addr: Operand,
        count: Operand | None = None,
        *,
        state: Result | None = None,
        cta_mask: Operand | None = None,
    ) -> Instruction:
        return self.operands(
            write(state, u64, sink=True),
            mbarrier_at(addr, self.space),
            control(count, u32, values=_COUNT, optional=not self.no_complete),
            self._mask(cta_mask),
        )

    def rules(self) -> Rules:
        yield from super().rules()
        if self.no_complete and (self.multicast or self.space == "shared::cluster"):
            yield ".noComplete is for a barrier of this CTA: no .shared::cluster, no multicast"
        if self.no_complete and (self.sem == "relaxed" or self.scope == "cluster"):
            yield ".noComplete takes no ordering but .release.cta"

    def check(self, given: Given) -> Rules:
        yield from super().check(given)
        if "state" not in given and type(self) is Arrive:
            yield "the sink _ of mbarrier.arrive", needs(ptx="7.1")
        if "count" in given and not self.no_complete:
            yield "a count of arrivals without .noComplete", needs("sm_90+", "7.8")


@instruction(
    f"mbarrier.arrive_drop {{no_complete=noComplete}}.{_SIGNAL}", _ARRIVAL, _SM80, _ORDERED
)
class ArriveDrop(Arrive):
    """As `Arrive`, and all later phases expect that many arrivals fewer."""


@instruction(f"mbarrier.arrive.expect_tx {_SIGNAL}", _ARRIVAL, _SM90, _ORDERED)
class ArriveExpectTx(_Signal):
    """Expect `tx_count` more bytes, then arrive once."""

    def __call__(
        self,
        addr: Operand,
        tx_count: Operand,
        *,
        state: Result | None = None,
        cta_mask: Operand | None = None,
    ) -> Instruction:
        return self.operands(
            write(state, u64, sink=True),
            mbarrier_at(addr, self.space),
            control(tx_count, u32, values=_TX_COUNT),
            self._mask(cta_mask),
        )


@instruction(f"mbarrier.arrive_drop.expect_tx {_SIGNAL}", _ARRIVAL, _SM90, _ORDERED)
class ArriveDropExpectTx(ArriveExpectTx):
    """As `ArriveExpectTx`, and all later phases expect one arrival fewer."""


_WAIT = "phase_type::{phase_type}.{sem}.{scope}.{space}.b64"
_SUSPENDS = needs("sm_90+", "7.8")


class _Wait(Op):
    sem: Literal["acquire", "relaxed"] | None = None
    scope: Scope = None
    space: LocalSpace = "shared"
    phase_type: Literal["primary", "conditional"] | None = None

    def rules(self) -> Rules:
        return _ordering(self.sem, self.scope, Effect.ACQUIRES)

    def _outcome(
        self, complete: Result, reported: Result | None, report: Result | None, addr: Operand
    ) -> tuple[LayoutEntry, ...]:
        done, barrier = write(complete, pred), mbarrier_at(addr, self.space)
        if self.phase_type != "primary":
            return done, barrier
        return (
            pair(done, write(reported, pred, optional=True)),
            write(report, b8, optional=True),
            barrier,
        )

    def check(self, given: Given) -> Rules:
        if "report_value" in given and "report_predicate" not in given:
            yield "report_value needs report_predicate too"


@instruction(f"mbarrier.test_wait {_WAIT}", _POLL, _SM80, _ORDERED)
class TestWait(_Wait):
    """Tell at once whether the phase in which an arrival gave `state` is complete."""

    phase_type: Literal["primary"] | None = None

    def __call__(
        self,
        wait_complete: Result,
        addr: Operand,
        state: Operand,
        *,
        report_predicate: Result | None = None,
        report_value: Result | None = None,
    ) -> Instruction:
        outcome = self._outcome(wait_complete, report_predicate, report_value, addr)
        return self.operands(*outcome, control(state, u64))


@instruction(f"mbarrier.test_wait.parity {_WAIT}", _POLL, needs("sm_80+", "7.1"), _ORDERED)
class TestWaitParity(_Wait):
    """Tell at once whether the phase with this parity is complete. The first phase has 0."""

    def __call__(
        self,
        wait_complete: Result,
        addr: Operand,
        phase_parity: Operand,
        *,
        report_predicate: Result | None = None,
        report_value: Result | None = None,
    ) -> Instruction:
        outcome = self._outcome(wait_complete, report_predicate, report_value, addr)
        return self.operands(*outcome, control(phase_parity, u32, values=(0, 1)))


@instruction(f"mbarrier.try_wait {_WAIT}", _POLL, _SUSPENDS, _ORDERED)
class TryWait(_Wait):
    """As `TestWait`, after waiting for a while (a hint is in nanoseconds). It needs a loop."""

    phase_type: Literal["primary"] | None = None

    def __call__(
        self,
        wait_complete: Result,
        addr: Operand,
        state: Operand,
        suspend_time_hint: Operand | None = None,
        *,
        report_predicate: Result | None = None,
        report_value: Result | None = None,
    ) -> Instruction:
        return self.operands(
            *self._outcome(wait_complete, report_predicate, report_value, addr),
            control(state, u64),
            control(suspend_time_hint, u32, optional=True),
        )


@instruction(f"mbarrier.try_wait.parity {_WAIT}", _POLL, _SUSPENDS, _ORDERED)
class TryWaitParity(_Wait):
    """As `TestWaitParity`, after waiting for a while (a hint is in nanoseconds).

    It can give up before the phase is complete, so it still needs a loop.
    """

    def __call__(
        self,
        wait_complete: Result,
        addr: Operand,
        phase_parity: Operand,
        suspend_time_hint: Operand | None = None,
        *,
        report_predicate: Result | None = None,
        report_value: Result | None = None,
    ) -> Instruction:
        return self.operands(
            *self._outcome(wait_complete, report_predicate, report_value, addr),
            control(phase_parity, u32, values=(0, 1)),
            control(suspend_time_hint, u32, optional=True),
        )


@instruction("mbarrier.pending_count layout::{layout}.b64", PURE, _SM80, _SINCE)
class PendingCount(Op):
    """How many arrivals were pending before the `no_complete` arrival that gave `state`."""

    layout: Literal["v0"] | None = None

    def __call__(self, count: Result, state: Operand) -> Instruction:
        return self.operands(write(count, u32), control(state, u64))

    def check(self, given: Given) -> Rules:
        if constant_in(given, "state") is not None:  # ptxas would crash.
            yield "the state is what an arrival gave, so it cannot be a constant"


@instruction("mbarrier.check_layout layout::{layout}.{space}.b64", LOAD, _LAYOUTS)
class CheckLayout(Op):
    """Whether the barrier was set up with this layout."""

    layout: Literal["v0", "v1"]
    space: LocalSpace = "shared::cta"

    def __call__(self, p: Result, addr: Operand) -> Instruction:
        return self.operands(write(p, pred), mbarrier_at(addr, self.space))
