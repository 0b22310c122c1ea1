"""A block as PTX text, with its operands marked for a dialect to spell."""

from __future__ import annotations

from collections.abc import Sequence

from ptxasm.flow.block import Block
from ptxasm.flow.numbering import PortRun
from ptxasm.flow.steps import move_opcode
from ptxasm.model.form import FormKind
from ptxasm.model.operands import Ref
from ptxasm.model.statement import Staged, Statement
from ptxasm.types import Type, label, pred, s8

#: Stands before an operand's number. No PTX text can hold it.
MARK = "\0"


def marked_template(block: Block, runs: Sequence[PortRun]) -> str:
    printer = _Printer()
    bridges_out: list[tuple[int, Type, list[str]]] = []
    for run in runs:
        type = run.variable.ref.type
        if run.ties:
            break
        if run.type is type:
            if run.count == 1:
                printer.numbers[run.registers[0]] = run.first
            else:
                printer.numbers.update(zip(run.registers, run.numbers, strict=True))
            continue
        marks = [f"{MARK}{number}" for number in run.numbers]
        for index, register in enumerate(run.registers):
            carriers = marks[2 * index : 2 * index + 2] if run.halved else [marks[index]]
            if run.variable.direction != "write":
                printer.lines.append(_bridge_in(type, printer.own(register, type), carriers))
            if run.variable.direction != "read":
                bridges_out.append((register, type, carriers))

    for statement, guard in block.steps:
        printer.statement(statement, guard)
    for register, type, carriers in bridges_out:
        printer.lines.append(_bridge_out(type, printer.own(register, type), carriers))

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
        #: The operand number of each register that the host passes as it is.
        self.numbers: dict[int, int] = {}
        #: The name of each of the others.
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

    def own(self, register: int, type: Type) -> str:
        """The name of a register or label that is declared within the asm."""
        return self.names.get(register) or self.names.setdefault(register, self.temporary(type))

    def name(self, hole: Ref | Staged) -> str:
        if not isinstance(hole, Ref):
            return self.stage(hole)
        number = self.numbers.get(hole.first)
        if hole.length is None:
            return self.own(hole.first, hole.type) if number is None else f"{MARK}{number}"
        if number is None:
            return ", ".join([self.own(register, hole.type) for register in hole.numbers])
        return ", ".join([f"{MARK}%d"] * hole.length) % tuple(range(number, number + hole.length))

    def statement(self, statement: Statement, guard: Ref | None) -> None:
        if statement.jump and statement.form.kind is FormKind.LABEL:
            self.lines.append(f"{self.name(statement.jump)}:")
        elif statement.form.kind is not FormKind.KEEP:
            prefix = f"@{'!' * guard.negated}{self.name(guard)} " if guard else ""
            self.lines.append(prefix + statement.text % tuple(map(self.name, statement.holes)))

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
            amount = self.name(offset) if isinstance(offset, Ref) else offset
            text = f"{self.name(source)}, {amount}"
        else:
            text = self.name(source)
        self.lines.append(f"{opcode} {name}, {text};")
        return name
