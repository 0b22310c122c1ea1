"""Where asm does more than its constraints and flags tell the host. `lift` cures all of these."""

from __future__ import annotations

from collections import defaultdict

from ptxasm.lint.constraints import HostOperand, names
from ptxasm.lint.imported import Imported
from ptxasm.model.effects import Effect
from ptxasm.model.form import CARRY
from ptxasm.model.operands import Special
from ptxasm.model.statement import Statement
from ptxasm.ops.mov import Mov
from ptxasm.types import Type, imm


def check_directions(asm: Imported) -> None:
    """Report the `=` outputs whose first value matters."""
    outputs = asm.write_only & asm.written
    for step, operands in asm.first_steps(outputs, asm.flow.exposed):
        outputs &= ~asm.mask(operands)
        asm.report.note(
            "read-output", asm.offset(step),
            f"the output {names(operands)} can be read here before it is written",
            _respelled(asm, operands, read=True),
        )  # fmt: skip
    for step, operands in asm.first_steps(outputs & ~asm.flow.written):
        asm.report.note(
            "guarded-output", asm.offset(step),
            f"a guard or a branch can leave the output {names(operands)} unwritten, "
            "and its old value is then lost",
            _respelled(asm, operands, read=True),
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
        if isinstance(statement.form.op, Mov):
            read_later &= ~statement.reads  # Within one register, a copy changes nothing.
        for output in asm.operands(statement.writes & asm.outputs):
            # Newer compilers keep floats and integers in one class of registers. A read-write
            # operand shares one only with an input of the same value, and so of the same type.
            rivals = of_type[output.type] if output.is_read else of_width[output.type.bits]
            lost[output] |= read_later & rivals
    if operands := [output for output in asm.refs if lost.get(output) and not output.early]:
        first = operands[0]
        step, _ = next(asm.first_steps(asm.refs[first].mask))
        asm.report.note(
            "early-clobber", asm.offset(step),
            f"{first.name} can be written before {asm.operands(lost[first])[-1].name} is read, "
            "and the compiler may give them one register"
            + " if they hold the same value" * first.is_read,
            _respelled(asm, operands, early=True),
        )  # fmt: skip


def check_effects(asm: Imported, side_effects: bool) -> None:
    constraints = asm.constraints
    is_cuda = constraints.dialect == "cuda"
    # In C++ a statement without outputs is volatile by itself.
    is_volatile = side_effects or (is_cuda and not any(o.is_output for o in constraints.operands))
    statements = [
        (step, statement)
        for step, (statement, _) in enumerate(asm.steps)
        if Effect.MOVABLE not in statement.traits.effects
    ]
    for step, statement in () if is_volatile else statements:
        if _needs_side_effects(statement, is_cuda, constraints.memory):
            specials = [a for a in statement.arguments.values() if isinstance(a, Special)]
            what = f"{statement.form.opcode} does more than compute its results"
            asm.report.note(
                "side-effects", asm.offset(step),
                f"{f'{specials[0]} changes over time' if specials else what}, "
                "but the compiler may drop, merge or move this asm",
                "write `asm volatile`" if is_cuda else "give it the side-effect flag",
            )  # fmt: skip
            break
    for step, statement in () if constraints.memory else statements:
        opcode, effects = statement.form.opcode, statement.traits.effects
        if Effect.CLOBBER in effects and Effect.CROSSABLE not in effects:
            asm.report.note(
                "memory-clobber", asm.offset(step),
                f"{opcode} touches or orders memory, "
                "but the compiler may move its own loads and stores across this asm",
                'add the clobber "memory"' if is_cuda else "add ~{memory} to the constraints",
            )  # fmt: skip
            break


def _needs_side_effects(statement: Statement, is_cuda: bool, memory: bool) -> bool:
    effects = statement.traits.effects
    if Effect.SIDE not in effects or not is_cuda or Effect.ONCE in effects:
        return Effect.SIDE in effects
    if Effect.CLOBBER in effects:
        # In C++ the clobber keeps a load in its place, and an unused one may well be dropped.
        return not (memory and statement.writes & ~CARRY)
    # CUDA treats all asm as convergent, so what a whole warp computes together is arithmetic.
    return Effect.ALIGNED not in effects


def _respelled(
    asm: Imported, operands: list[HostOperand], *, read: bool = False, early: bool = False
) -> str:
    first = operands[0]
    is_tied = first.is_read and asm.constraints.dialect != "cuda"
    spelled = asm.constraints.spelled(
        first, read=(read or first.is_read) and not is_tied, early=early or first.early
    )
    return f"make {first.name} {spelled}" + (
        f", and likewise {names(operands[1:])}" if operands[1:] else ""
    )
