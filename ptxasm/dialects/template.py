"""A block as PTX text, with its operands marked for a dialect to spell."""

from __future__ import annotations

from collections.abc import Sequence

from ptxasm.flow.numbering import Numbering
from ptxasm.flow.steps import Step, move_opcode
from ptxasm.model.form import FormKind
from ptxasm.model.operands import Ref
from ptxasm.model.statement import Staged
from ptxasm.types import Type, label, pred, s8


class Printer:
    """Names temporaries and labels by first appearance. No compiler's register starts with `__`."""

    def __init__(self, numbering: Numbering) -> None:
        self._bridged = numbering.bridged
        #: What stands for each register: an operand's marked number, or a name within the asm.
        self.names = numbering.marks.copy()
        self._declarations: list[str] = []
        self._labels = 0
        self._lines: list[str] = []

    def text(self, steps: Sequence[Step]) -> str:
        lines, name = self._lines, self._name
        for variable, register, carriers in self._bridged:
            if variable.direction != "write":
                type = variable.ref.type
                lines.append(_bridge_in(type, self._own(register, type), carriers))
        for statement, guard in steps:
            if statement.jump and statement.form.kind is FormKind.LABEL:
                lines.append(f"{name(statement.jump)}:")
            elif statement.form.kind is not FormKind.KEEP:
                prefix = f"@{'!' * guard.negated}{name(guard)} " if guard else ""
                lines.append(prefix + statement.text % tuple(map(name, statement.holes)))
        for variable, register, carriers in self._bridged:
            if variable.direction != "read":
                type = variable.ref.type
                lines.append(_bridge_out(type, self._own(register, type), carriers))
        if self._declarations or self._labels:
            lines = ["{", *self._declarations, *lines, "}"]
        return "\n".join(lines)

    def _name(self, hole: Ref | Staged) -> str:
        if not isinstance(hole, Ref):
            return self._stage(*hole)
        if hole.length is None:
            return self.names.get(hole.first) or self._own(hole.first, hole.type)
        return ", ".join([self.names.get(n) or self._own(n, hole.type) for n in hole.numbers])

    def _own(self, register: int, type: Type) -> str:
        """The name of a register or label that is declared within the asm."""
        return self.names.get(register) or self.names.setdefault(register, self._temporary(type))

    def _temporary(self, type: Type) -> str:
        if type is label:
            self._labels += 1
            return f"__L{self._labels - 1}"
        name = f"__t{len(self._declarations)}"
        self._declarations.append(f".reg .{type.register} {name};")
        return name

    def _stage(self, type: Type, source: str | Ref) -> str:
        name, opcode = self._temporary(type), move_opcode(type)
        if isinstance(source, str):
            text = source
            if type.bits == 128:
                high, low = divmod(int(source, 0) % (1 << 128), 1 << 64)
                text = f"{{{low}, {high}}}"
        elif offset := source.offset:
            opcode = f"add.s{type.bits}"
            amount = self._name(offset) if isinstance(offset, Ref) else offset
            text = f"{self._name(source)}, {amount}"
        else:
            text = self._name(source)
        self._lines.append(f"{opcode} {name}, {text};")
        return name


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
