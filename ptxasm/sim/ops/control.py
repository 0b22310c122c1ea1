"""Exits, traps and the pool of registers. The machine itself takes branches."""

import numpy as np

from ptxasm.ops import control
from ptxasm.sim.grouping import each
from ptxasm.sim.hazards import Hazard
from ptxasm.sim.meetings import lane_bits
from ptxasm.sim.run import HELD, Run
from ptxasm.sim.semantics import Array, executes, ignores
from ptxasm.sim.shape import WARP

_GROUP = 4 * WARP

ignores(control.Bra, control.Nanosleep, control.Pmevent)


def _held(run: Run) -> Array:
    """The registers of each thread of a warp, by block."""
    machine = run.machine
    return np.full((machine.blocks, machine.shape.width // WARP), machine.program.most_registers)


class _Request:
    """One warpgroup's, for a new count of registers. Warps that have exited hold none."""

    def __init__(self, run: Run, count: int) -> None:
        self._machine, self._block, self._count = run.machine, run.blocks[0], count
        self._held = run.state(_held)[self._block]
        self._warps = run.machine.ids[run.threads] // WARP

    def is_over(self, threads: Array) -> Array:
        return np.full(len(threads), self._excess() <= 0)

    def wake(self, threads: Array) -> None:
        self._held[self._warps] = self._count
        self._machine.resume(threads)

    def fault(self, run: Run) -> Hazard:
        what = f"waits for {self._count} registers, {self._excess() * WARP} too many for its block"
        cure = f"keep their mean within the {run.machine.program.most_registers} of the launch"
        return run.error("deadlock", what, f"{cure}, with setmaxnreg.dec in another warpgroup")

    def _excess(self) -> int:
        machine, wanted = self._machine, self._held.copy()
        wanted[self._warps] = self._count
        is_live = lane_bits(machine.is_live.reshape(machine.blocks, -1)[self._block]) > 0
        whole = len(wanted) + -len(wanted) % 4  # A block gets registers for whole warpgroups.
        return int(wanted @ is_live) - machine.program.most_registers * whole


# Triton has a copy of it in each partition of a warpgroup.
@executes(control.SetmaxnregInc, control.SetmaxnregDec, together=_GROUP, is_scattered=True)
def set_registers(run: Run, op: object, reg_count: Array) -> object:
    if not run.machine.program.most_registers:
        return None
    for _, at in each(run.blocks << 32 | run.machine.ids[run.threads] // _GROUP):
        run.machine.scheduler.sleep(run[at], _Request(run[at], int(reg_count[at][0])))
    return HELD


@executes(control.Exit)
def exit(run: Run, op: control.Exit) -> object:
    run.machine.exit(run)
    return HELD


@executes(control.Trap, control.Brkpt)
def trap(run: Run, op: object) -> None:
    run.fail("trap", "stops the kernel", "see which check or assertion leads there")
