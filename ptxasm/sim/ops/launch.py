"""Dependent launches, and cancelling a cluster. Every cluster counts as started, so none can be."""

import numpy as np

from ptxasm.ops import launch
from ptxasm.sim.ops.mbarrier import barriers_at, multicast
from ptxasm.sim.run import Run
from ptxasm.sim.semantics import Array, computes, executes, ignores
from ptxasm.sim.spaces import shared_space

_UNDEFINED = np.full(1, 0xCDCDCDCD, np.uint32)

ignores(launch.LaunchDependents, launch.Wait)  # Launches run one after another.
computes(launch.IsCanceled)(lambda op, try_cancel_response: np.zeros(1, bool))
computes(launch.GetFirstCtaid)(lambda op, try_cancel_response: [_UNDEFINED] * 4)
computes(launch.GetFirstCtaidDim)(lambda op, try_cancel_response: _UNDEFINED)


@executes(launch.TryCancel)
def try_cancel(run: Run, op: launch.TryCancel, addr: Array, mbar: Array) -> None:
    space, size = op.space and "shared::cluster", run.machine.shape.cluster_size
    masks = np.full(len(run), (1 << size) - 1) if op.multicast else None
    whose, addr, mbar = multicast(run, masks, addr, mbar)
    for barrier, part, at in barriers_at(run[whose], space, mbar):
        refusals = np.zeros((len(part), 16), np.uint8)
        part.store(shared_space(space, addr), addr[at], refusals, barrier.manner)
        barrier.complete(part, refusals.size)
