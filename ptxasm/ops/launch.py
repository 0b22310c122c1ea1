"""Dependent launches, and taking over the work of a cluster that has not started."""

from typing import Literal

from ptxasm.model import MEMORY, PURE, UPDATE, WAIT, Effect, Instruction, NoOperands, Op, Operand
from ptxasm.model import Result, Results, control, instruction, needs, shared_address, write
from ptxasm.ops._memory import MBARRIER_BYTES
from ptxasm.types import b32, b128, pred

_DEPENDENTS, _CANCELLING = needs("sm_90+", "7.8"), needs("sm_100+", "8.6")


@instruction("griddepcontrol launch_dependents", MEMORY | Effect.CROSSABLE, _DEPENDENTS)
class LaunchDependents(NoOperands):
    """Let dependent grids start, once every CTA has said so. It makes no write visible to them."""


@instruction("griddepcontrol wait", WAIT | Effect.ACQUIRES, _DEPENDENTS)
class Wait(NoOperands):
    """Wait until the grids that this one depends on have ended and their writes are visible."""


@instruction(
    "clusterlaunchcontrol.try_cancel.async {space}.mbarrier::complete_tx::bytes"
    ".{multicast=multicast::cluster::all}.b128",
    UPDATE,
    _CANCELLING,
    {"multicast::cluster::all": needs("sm_100f sm_110f sm_120f")},
)
class TryCancel(Op):
    """Try to cancel a pending cluster. The response at `addr` counts 16 bytes on `mbar`."""

    space: Literal["shared::cta"] | None = "shared::cta"
    multicast: bool = False

    def __call__(self, addr: Operand, mbar: Operand) -> Instruction:
        return self.operands(
            shared_address(addr, self.space, 16), shared_address(mbar, self.space, MBARRIER_BYTES)
        )


@instruction("clusterlaunchcontrol.query_cancel is_canceled.pred.b128", PURE, _CANCELLING)
class IsCanceled(Op):
    """Whether a response of `TryCancel` says that a cluster was cancelled."""

    def __call__(self, p: Result, try_cancel_response: Operand) -> Instruction:
        return self.operands(write(p, pred), control(try_cancel_response, b128))


@instruction("clusterlaunchcontrol.query_cancel get_first_ctaid.v4.b32.b128", PURE, _CANCELLING)
class GetFirstCtaid(Op):
    """The x, y and z of the cancelled cluster's first CTA. The fourth element means nothing."""

    def __call__(self, d: Results, try_cancel_response: Operand) -> Instruction:
        return self.operands(write(d, b32, 4, sink=True), control(try_cancel_response, b128))


@instruction(
    "clusterlaunchcontrol.query_cancel get_first_ctaid::{dimension}.b32.b128", PURE, _CANCELLING
)
class GetFirstCtaidDim(Op):
    """One coordinate of the cancelled cluster's first CTA."""

    dimension: Literal["x", "y", "z"]

    def __call__(self, d: Result, try_cancel_response: Operand) -> Instruction:
        return self.operands(write(d, b32), control(try_cancel_response, b128))
