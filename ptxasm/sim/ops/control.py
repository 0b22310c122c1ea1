"""Exits and traps. The machine itself takes branches."""

from __future__ import annotations

from ptxasm.model.op import Op
from ptxasm.ops import control
from ptxasm.sim.run import Run
from ptxasm.sim.semantics import Array, computes, executes

executes(control.Bra)(lambda run, op, tgt: None)


@executes(control.Exit)
def exit(run: Run, op: control.Exit) -> None:
    run.machine.exit(run)


@executes(control.Trap, control.Brkpt)
def trap(run: Run, op: Op) -> None:
    run.fail("trap", run.threads[0], "stops the kernel", "see which check or assertion leads there")


@computes(control.Nanosleep, control.Pmevent)
def pause(op: Op, **operands: Array) -> None:
    """Neither changes what a kernel computes."""


@executes(control.SetmaxnregInc, control.SetmaxnregDec, together=128, is_scattered=True)
def setmaxnreg(run: Run, op: Op, reg_count: Array) -> None:
    """Registers are not counted. Triton has a copy of it in each partition of a warpgroup."""
