"""Control flow, and the instructions that steer a thread or a warp."""

from ptxasm.model import MEMORY, PURE, VOLATILE, Effect, Instruction, NoOperands, Op, Operand
from ptxasm.model import constant, control, instruction, needs, read
from ptxasm.types import label, u16, u32


@instruction("bra {uni}", PURE)
class Bra(Op):
    """Go to a label. `uni` promises that all active threads of the warp go the same way."""

    uni: bool = False

    def __call__(self, tgt: Operand) -> Instruction:
        return self.operands(read(tgt, label))


@instruction("exit", MEMORY | Effect.CROSSABLE | Effect.STOPS)
class Exit(NoOperands):
    """End the thread."""


@instruction("trap", MEMORY | Effect.CROSSABLE | Effect.STOPS)
class Trap(NoOperands):
    """Abort the kernel with an error."""


@instruction("brkpt", MEMORY | Effect.CROSSABLE)
class Brkpt(NoOperands):
    """Stop in the debugger."""


@instruction("nanosleep u32", VOLATILE, needs(ptx="6.3"))
class Nanosleep(Op):
    """Suspend the thread for up to about twice `t` nanoseconds."""

    def __call__(self, t: Operand) -> Instruction:
        return self.operands(control(t, u32))


@instruction("pmevent {mask}", VOLATILE | Effect.ONCE)
class Pmevent(Op):
    """Trigger one performance-monitor event, or with `mask` one for each bit."""

    mask: bool = False

    def __call__(self, a: Operand) -> Instruction:
        return self.operands(constant(a, u16, range(1 << 16 if self.mask else 16)))


class _Setmaxnreg(Op):
    def __call__(self, reg_count: Operand) -> Instruction:
        return self.operands(constant(reg_count, u32, range(24, 257, 8)))


_WARPGROUP = MEMORY | Effect.MEETS_WARPS | Effect.CROSSABLE
_RESIZING = needs("sm_90a sm_100f sm_110f sm_120f", "8.0")


@instruction("setmaxnreg.inc sync.aligned.u32", _WARPGROUP, _RESIZING)
class SetmaxnregInc(_Setmaxnreg):
    """Raise the registers of each thread of the warpgroup, waiting until enough are free."""


@instruction("setmaxnreg.dec sync.aligned.u32", _WARPGROUP, _RESIZING)
class SetmaxnregDec(_Setmaxnreg):
    """Lower the registers of each thread of the warpgroup, which frees the rest."""
