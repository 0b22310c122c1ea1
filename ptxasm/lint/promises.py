"""Where asm does more than its constraints tell the host. `lift` cures all of these."""

from __future__ import annotations

import re
from collections import defaultdict

from ptxasm.lint.constraints import HostOperand, names, numbers
from ptxasm.lint.imported import Imported
from ptxasm.model.form import FormKind
from ptxasm.types import Type, imm

_WORD = re.compile(r"%[\w.]*")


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
        if read_later & statement.reads:
            from ptxasm.ops.mov import Mov  # Most runs do without this family.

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
    first = operands[0]
    is_tied = first.is_read and asm.constraints.dialect != "cuda"
    spelled = asm.constraints.spelled(
        first, read=(read or first.is_read) and not is_tied, early=early or first.early
    )
    return f"make {first.name} {spelled}" + (
        f", and likewise {names(operands[1:])}" if operands[1:] else ""
    )
