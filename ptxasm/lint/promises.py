"""Where asm does more than its constraints and flags tell the host. `lift` cures all of these."""

from __future__ import annotations

from ptxasm.flow.dataflow import Flow
from ptxasm.lint.constraints import HostOperand, names
from ptxasm.lint.imported import Imported
from ptxasm.model.effects import Effect
from ptxasm.model.form import CARRY
from ptxasm.model.operands import Special
from ptxasm.model.statement import Statement
from ptxasm.ops.mov import Mov
from ptxasm.types import imm


def check_directions(asm: Imported) -> None:
    """Report the `=` outputs whose first value matters."""
    outputs = [o for o, mask in asm.masks.items() if not o.is_read and mask & asm.written]
    exposed = asm.by_first_step(outputs, asm.flow.exposed)
    for step, operands in exposed.items():
        asm.report.note(
            "read-output", asm.offset(step),
            f"the output {names(operands)} can be read here before it is written",
            _respelled(asm, operands, read=True),
        )  # fmt: skip
    reported = {operand for operands in exposed.values() for operand in operands}
    partial = [o for o in outputs if not asm.masks[o] & asm.flow.written and o not in reported]
    for step, operands in asm.writers(partial).items():
        asm.report.note(
            "guarded-output", asm.offset(step),
            f"a guard or a branch can leave the output {names(operands)} unwritten, "
            "and its old value is then lost",
            _respelled(asm, operands, read=True),
        )  # fmt: skip


def check_early_clobbers(asm: Imported) -> None:
    """Report the outputs that may be given the register of an input that is read after them."""
    inputs = [o for o in asm.masks if not o.is_output and o.type is not imm]
    early = asm.flow.early(sum(asm.masks[operand] for operand in inputs))
    outputs = [o for o in asm.masks if o.is_output and not o.early and asm.masks[o] & early]
    victims = {o: victim for o in outputs if (victim := _victim(asm, o, inputs))}
    if victims:
        operands = list(victims)
        first = operands[0]
        when = " if they hold the same value" * first.is_read
        asm.report.note(
            "early-clobber", asm.offset(min(asm.writers([first]))),
            f"{first.name} can be written before {victims[first].name} is read, "
            f"and the compiler may give them one register{when}",
            _respelled(asm, operands, early=True),
        )  # fmt: skip


def _victim(asm: Imported, output: HostOperand, inputs: list[HostOperand]) -> HostOperand | None:
    """An input that would be lost if it shared a register with `output`."""
    mask = asm.masks[output]
    # Newer compilers keep floats and integers in one class of registers. A read-write operand
    # shares one only with an input of the same value, and so of the same type.
    rivals = [
        o
        for o in inputs
        if (o.type is output.type if output.is_read else o.type.bits == output.type.bits)
    ]
    for rival in reversed(rivals):
        read = asm.masks[rival]
        if asm.flow.early(read) & mask:
            # In a shared register, a copy from the one to the other changes nothing.
            steps = [step for step in asm.steps if not _copies(step[0], read, mask)]
            if len(steps) == len(asm.steps) or Flow(steps).early(read) & mask:
                return rival
    return None


def _copies(statement: Statement, source: int, destination: int) -> bool:
    is_move = isinstance(statement.form.op, Mov)
    return is_move and (statement.reads, statement.writes) == (source, destination)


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
