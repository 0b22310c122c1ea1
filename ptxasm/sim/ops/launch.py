"""Dependent launches, and cancelling a cluster. Every cluster counts as started, so none can be."""

from __future__ import annotations

import numpy as np

from ptxasm.model.op import Op
from ptxasm.ops import launch
from ptxasm.sim.ops.mbarrier import Mbarriers, in_ranks
from ptxasm.sim.run import Run
from ptxasm.sim.semantics import Array, computes, executes

_RESPONSE_BYTES = 16


@computes(launch.LaunchDependents, launch.Wait)
def dependent(op: Op) -> None:
    """Launches run one after another."""


@executes(launch.TryCancel)
def try_cancel(run: Run, op: launch.TryCancel, addr: Array, mbar: Array) -> None:
    everyone = (1 << run.machine.shape.cluster_size) - 1
    space = op.space and "shared::cluster"
    for thread, *pair in zip(run.threads, addr, mbar, strict=True):
        places = [in_ranks(address, everyone) if op.multicast else [address] for address in pair]
        for response, address in zip(*places, strict=True):
            barrier, refusal = (
                run.state(Mbarriers).at(run, space, address, thread),
                np.zeros((1, _RESPONSE_BYTES), np.uint8),
            )
            run.store(
                space,
                np.array([response], np.uint64),
                refusal,
                barrier.manner(in_proxy=False),
                thread,
            )
            barrier.complete(run, thread, _RESPONSE_BYTES)


@computes(launch.IsCanceled)
def is_canceled(op: launch.IsCanceled, try_cancel_response: Array) -> Array:
    return np.zeros(1, bool)


@computes(launch.GetFirstCtaid, launch.GetFirstCtaidDim)
def first_ctaid(op: Op, try_cancel_response: Array) -> Array | list[Array]:
    undefined = np.full(1, 0xCDCDCDCD, np.uint32)
    return [undefined] * 4 if isinstance(op, launch.GetFirstCtaid) else undefined
