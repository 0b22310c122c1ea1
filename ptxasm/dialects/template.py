"""A block as PTX text, with its operands marked for a dialect to spell."""

from __future__ import annotations

from collections.abc import Sequence

from ptxasm.flow.block import Block
from ptxasm.flow.numbering import Run
from ptxasm.flow.steps import move_opcode
from ptxasm.model.form import FormKind
from ptxasm.model.operands import Ref
from ptxasm.model.statement import Staged, Statement
from ptxasm.types import Type, label, pred, s8

#: Stands before an operand's number. No PTX text can hold it.
MARK = "\0"


def marked_template(block: Block, runs: Sequence[Run]) -> str:
    printer = _Printer()
    bridges_out: list[tuple[int, Type, list[str]]] = []
    for run in runs:
        if run.ties:
            break
        type, direction, number = run.variable.ref.type, run.variable.direction, run.first
        for register in run.registers:
            if run.type is type:
                printer.names[register] = f"{MARK}{number}"
                number += 1
                continue
            carriers = [f"{MARK}{number}", f"{MARK}{number + 1}"][: 1 + run.halved]
            number += len(carriers)
            if direction != "write":
                printer.lines.append(_bridge_in(type, printer.register(register, type), carriers))
            if direction != "read":
                bridges_out.append((register, type, carriers))

    for statement, guard in block.steps:
        printer.statement(statement, guard)
    for register, type, carriers in bridges_out:
        printer.lines.append(_bridge_out(type, printer.register(register, type), carriers))

    if printer.declarations or printer.labels:
        return "\n".join(["{", *printer.declarations, *printer.lines, "}"])
    return "\n".join(printer.lines)


def _bridge_in(type: Type, name: str, carriers: list[str]) -> str:
    if type is pred:
        return f"setp.ne.b32 {name}, {carriers[0]}, 0;"
    if type.bits == 8:
        return f"cvt.u8.u16 {name}, {carriers[0]};"
    return f"mov.b128 {name}, {{{', '.join(carriers)}}};"


def _bridge_out(type: Type, name: str, carriers: list[str]) -> str:
    if type is pred:
        return f"selp.b32 {carriers[0]}, 1, 0, {name};"
    if type.bits == 8:
        return f"cvt.{'s16.s8' if type is s8 else 'u16.u8'} {carriers[0]}, {name};"
    return f"mov.b128 {{{', '.join(carriers)}}}, {name};"


class _Printer:
    """Names temporaries and labels by first appearance. No compiler's register starts with `__`."""

    def __init__(self) -> None:
        self.names: dict[int, str] = {}
        self.declarations: list[str] = []
        self.labels = 0
        self.lines: list[str] = []

    def temporary(self, type: Type) -> str:
        if type is label:
            self.labels += 1
            return f"__L{self.labels - 1}"
        name = f"__t{len(self.declarations)}"
        self.declarations.append(f".reg .{type.register} {name};")
        return name

    def register(self, number: int, type: Type) -> str:
        return self.names.get(number) or self.names.setdefault(number, self.temporary(type))

    def registers(self, ref: Ref) -> str:
        known = self.names.get
        if ref.length is None:
            return known(ref.first) or self.register(ref.first, ref.type)
        return ", ".join([known(n) or self.register(n, ref.type) for n in ref.numbers])

    def statement(self, statement: Statement, guard: Ref | None) -> None:
        if statement.jump and statement.form.kind is FormKind.LABEL:
            self.lines.append(f"{self.registers(statement.jump)}:")
        elif statement.form.kind is not FormKind.KEEP:
            line = f"@{'!' * guard.negated}{self.registers(guard)} " if guard else ""
            for part in statement.parts:
                if isinstance(part, str):
                    line += part
                else:
                    line += self.registers(part) if isinstance(part, Ref) else self.stage(part)
            self.lines.append(line + ";")

    def stage(self, staged: Staged) -> str:
        type, source = staged
        name, opcode = self.temporary(type), move_opcode(type)
        if isinstance(source, str):
            text = source
            if type.bits == 128:
                high, low = divmod(int(source, 0) % (1 << 128), 1 << 64)
                text = f"{{{low}, {high}}}"
        elif offset := source.offset:
            opcode = f"add.s{type.bits}"
            amount = self.registers(offset) if isinstance(offset, Ref) else offset
            text = f"{self.registers(source)}, {amount}"
        else:
            text = self.registers(source)
        self.lines.append(f"{opcode} {name}, {text};")
        return name
