"""Where asm lacks a flag: side effects, the memory clobber or `convergent`."""

from __future__ import annotations

from ptxasm.lint.imported import Imported
from ptxasm.model.effects import Effect
from ptxasm.model.form import CARRY
from ptxasm.model.operands import Special
from ptxasm.model.statement import Statement
from ptxasm.ops import sreg

#: Dropping or merging an instruction with one of these changes what the program does.
_EACH_RUN_COUNTS = (
    Effect.ONCE | Effect.STORES | Effect.ACQUIRES | Effect.RELEASES | Effect.WAITS | Effect.FRESH
    | Effect.FINDS_ACTIVE | Effect.STOPS
)  # fmt: skip
_MEETS = Effect.MEETS_WARP | Effect.MEETS_WARPS
_MEMORY = Effect.CLOBBER | Effect.CROSSABLE


def check_flags(asm: Imported) -> None:
    steps = [
        (step, statement)
        for step, (statement, _) in enumerate(asm.steps)
        if statement.traits.effects and Effect.MOVABLE not in statement.traits.effects
    ]
    is_cuda, memory = asm.constraints.dialect == "cuda", asm.constraints.memory
    # In C++ a statement without outputs is volatile by itself.
    is_volatile = asm.setting.side_effects or (is_cuda and not asm.outputs)
    needing = [(at, s) for at, s in steps if _needs_side_effects(s, is_cuda, memory)]
    if needing and not is_volatile:
        is_kept = memory and asm.setting.clobber_keeps
        harmed = [] if is_kept else [(step, s) for step, s in needing if _is_harmed(s)]
        step, statement = (harmed or needing)[0]
        specials = _changing(statement)
        what = f"{statement.form.opcode} does more than compute its results"
        asm.report.add(
            "side-effects", asm.offset(step),
            f"{f'{specials[0]} changes over time' if specials else what}, "
            "but the compiler may drop, merge or move this asm",
            "write `asm volatile`" if is_cuda else "give it the side-effect flag",
            advice=not harmed, cure="side-effects",
        )  # fmt: skip
    touching = [(at, s) for at, s in steps if s.traits.effects & _MEMORY == Effect.CLOBBER]
    if touching and not memory:
        step, statement = touching[0]
        # Today's compilers move no access across asm with side effects.
        asm.report.add(
            "memory-clobber", asm.offset(step),
            f"{statement.form.opcode} touches or orders memory, "
            "but the compiler may move its own loads and stores across this asm",
            'add the clobber "memory"' if is_cuda else "add ~{memory} to the constraints",
            advice=True, cure="clobber",
        )  # fmt: skip
    meeting = [(at, s) for at, s in steps if s.traits.effects & _MEETS]
    if meeting and not asm.setting.convergent:
        step, statement = meeting[0]
        asm.report.add(
            "convergent", asm.offset(step),
            f"threads meet at {statement.form.opcode}, "
            "but LLVM may copy or move this call into the arms of a branch",
            "give the call the attribute `convergent`", cure="convergent",
        )  # fmt: skip


def _needs_side_effects(statement: Statement, is_cuda: bool, memory: bool) -> bool:
    effects = statement.traits.effects
    if Effect.SIDE not in effects or not is_cuda or Effect.ONCE in effects:
        return Effect.SIDE in effects
    if Effect.CLOBBER in effects:
        # In C++ the clobber keeps a load in its place, and an unused one may well be dropped.
        return not (memory and statement.writes & ~CARRY)
    # CUDA treats all asm as convergent, so what a whole warp computes together is arithmetic.
    return Effect.ALIGNED not in effects


def _is_harmed(statement: Statement) -> bool:
    """Whether dropping it when its results are unused, or merging two alike, does harm."""
    effects = statement.traits.effects
    if effects & _EACH_RUN_COUNTS or not statement.writes:
        return True
    if Effect.LOADS in effects:
        # A kernel may only read its global memory, but it has itself written all other.
        spaces = {slot.type.space for slot in statement.form.slots if slot.address and slot.type}
        return Effect.ALIGNED in effects or not spaces <= {"global", "generic"}
    # These two change only if the thread is moved, so an older value is as good as a newer.
    return any(special not in (sreg.smid, sreg.warpid) for special in _changing(statement))


def _changing(statement: Statement) -> list[Special]:
    return [a for a in statement.arguments.values() if isinstance(a, Special) and a.volatile]
