"""Exits and traps. The machine itself takes branches."""

from ptxasm.ops import control
from ptxasm.sim.run import HELD, Run
from ptxasm.sim.semantics import executes, ignores

ignores(control.Bra, control.Nanosleep, control.Pmevent)
# Registers are not counted. Triton has a copy of it in each partition of a warpgroup.
_SETMAXNREG = control.SetmaxnregInc, control.SetmaxnregDec
executes(*_SETMAXNREG, together=128, is_scattered=True)(lambda run, op, reg_count: None)


@executes(control.Exit)
def exit(run: Run, op: control.Exit) -> object:
    run.machine.exit(run)
    return HELD


@executes(control.Trap, control.Brkpt)
def trap(run: Run, op: object) -> None:
    run.fail("trap", "stops the kernel", "see which check or assertion leads there")
