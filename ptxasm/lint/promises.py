"""Where asm does more than its constraints and flags tell the host. `lift` cures all of these."""

from __future__ import annotations

import re
from collections import defaultdict

from ptxasm.lint.constraints import HostOperand, names, numbers
from ptxasm.lint.imported import Imported
from ptxasm.model.effects import Effect
from ptxasm.model.form import CARRY, FormKind
from ptxasm.model.operands import Special
from ptxasm.model.statement import Statement
from ptxasm.ops import sreg
from ptxasm.ops.mov import Mov
from ptxasm.types import Type, imm

_WORD = re.compile(r"%[\w.]*")
#: Dropping or merging an instruction with one of these changes what the program does.
_EACH_RUN_COUNTS = (
    Effect.ONCE | Effect.STORES | Effect.ACQUIRES | Effect.RELEASES | Effect.WAITS | Effect.FRESH
    | Effect.FINDS_ACTIVE | Effect.STOPS
)  # fmt: skip
_MEETS = Effect.MEETS_WARP | Effect.MEETS_WARPS
_MEMORY = Effect.CLOBBER | Effect.CROSSABLE


def check_directions(asm: Imported) -> None:
    """Report the `=` outputs whose first value matters."""
    outputs = asm.write_only & asm.written
    for step, operands in asm.first_steps(outputs, asm.flow.exposed):
        outputs &= ~asm.mask(operands)
        asm.report.add(
            "read-output", asm.offset(step),
            f"the output {names(operands)} can be read here before it is written",
            _respelled(asm, operands, read=True), operands=numbers(operands), cure="read-write",
        )  # fmt: skip
    for step, operands in asm.first_steps(outputs & ~asm.flow.written):
        asm.report.add(
            "guarded-output", asm.offset(step),
            f"a guard or a branch can leave the output {names(operands)} unwritten, "
            "and its old value is then lost",
            _respelled(asm, operands, read=True),
            advice=asm.setting.discarded, operands=numbers(operands), cure="read-write",
        )  # fmt: skip


def check_early_clobbers(asm: Imported) -> None:
    """Report the outputs that may be given the register of an input that is read after them."""
    of_type: dict[Type, int] = defaultdict(int)
    of_width: dict[int, int] = defaultdict(int)
    for operand in asm.operands(asm.inputs):
        if operand.type is not imm:
            of_type[operand.type] |= asm.refs[operand].mask
            of_width[operand.type.bits] |= asm.refs[operand].mask
    # For each output, the inputs that would be lost if they shared its register.
    lost: dict[HostOperand, int] = defaultdict(int)
    for statement, read_later in asm.flow.hazards:
        if statement.form.kind is FormKind.STAND_IN:  # What it writes is only a guess.
            continue
        if isinstance(statement.form.op, Mov):
            read_later &= ~statement.reads  # Within one register, a copy changes nothing.
        for output in asm.operands(statement.writes & asm.outputs):
            # Newer compilers keep floats and integers in one class of registers. A read-write
            # operand shares one only with an input of the same value, and so of the same type.
            rivals = of_type[output.type] if output.is_read else of_width[output.type.bits]
            lost[output] |= read_later & rivals
    if operands := [output for output in asm.refs if lost.get(output) and not output.early]:
        # Two share a register where one is copied to the other, as around a loop. No result that
        # nobody uses is, and from a float to an integer it takes a cast of the bits.
        harmed = [
            output
            for output in operands
            if lost[output] & of_type[output.type] and (output.is_read or not asm.setting.discarded)
        ]
        operands = list(dict.fromkeys(harmed + operands))
        first = operands[0]
        rival = asm.operands(lost[first] & of_type[first.type] or lost[first])[-1]
        step, _ = next(asm.first_steps(asm.refs[first].mask))
        asm.report.add(
            "early-clobber", asm.offset(step),
            f"{first.name} can be written before {rival.name} is read, "
            "and the compiler may give them one register"
            + " if they hold the same value" * first.is_read,
            _respelled(asm, operands, early=True),
            advice=not harmed, operands=numbers(operands), cure="early",
        )  # fmt: skip


def check_escapes(asm: Imported) -> None:
    """Report each `%` of C++ that nvcc lets through and clang refuses."""
    if asm.setting.basic:
        return
    template, has_operands = asm.report.template, bool(asm.constraints.operands)
    for offset in asm.template.lone:
        word = _WORD.findall(template, offset, offset + 40)[0]
        # Without an operand nvcc leaves `%%` as it is, so no spelling suits both.
        asm.report.add(
            "escape", offset, f"clang refuses {word} with one %, though nvcc takes it",
            f"write %{word}" + ', and add the operand "n"(0) for nvcc' * (not has_operands),
            cure="double" if has_operands else None, lifts=True,
        )  # fmt: skip


def _respelled(
    asm: Imported, operands: list[HostOperand], *, read: bool = False, early: bool = False
) -> str:
    first, *others = operands
    likewise = f", and likewise {names(others)}" if others else ""
    spelled = first.spelled(asm.constraints.dialect, read=read, early=early)
    return f"make {first.name} {spelled}{likewise}"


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
