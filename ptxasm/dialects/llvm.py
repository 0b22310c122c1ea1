"""LLVM IR: `$N`, and a tie for each read-write operand."""

from __future__ import annotations

from collections.abc import Sequence

from ptxasm import limits
from ptxasm.dialects.lowering import Dialect, Lowering
from ptxasm.errors import LimitError
from ptxasm.flow.numbering import MARK
from ptxasm.types import Type, imm


class Llvm(Dialect):
    """MLIR has the same `code` in other words, so it overrides the methods that give them."""

    def template(self, marked: str, has_operands: bool) -> str:
        return marked.replace("$", "$$").replace(MARK, "$")

    def code(self, lowering: Lowering, names: Sequence[str]) -> str:
        outputs, inputs = lowering.numbering.port_names(names)
        if len(outputs) > limits.OUTPUTS_IN_CODE:
            raise LimitError(
                f"code in this dialect has at most {limits.OUTPUTS_IN_CODE} outputs",
                "split the snippet",
            )
        returned = self.returned([self.register(port.type) for port in lowering.outputs])
        call = self.call(lowering, inputs, returned)
        # In SSA form the new value of a read-write operand needs a name of its own.
        results = [
            self.local(name + ".out" * (port.variable.direction == "read-write"))
            for name, port in zip(outputs, lowering.outputs, strict=True)
        ]
        if len(results) < 2:
            return " = ".join([*results, call])
        whole = self.local(names[lowering.outputs[0].variable.position] + ".results")
        members = (f"{r} = {self.member(whole, returned, i)}" for i, r in enumerate(results))
        return "\n".join([f"{whole} = {call}", *members])

    def local(self, name: str) -> str:
        return local_name(name)

    def register(self, type: Type) -> str:
        return register_type(type)

    def returned(self, types: Sequence[str]) -> str:
        return f"{{ {', '.join(types)} }}" if len(types) > 1 else "".join(types) or "void"

    def call(self, lowering: Lowering, inputs: Sequence[str], returned: str) -> str:
        # LLVM drops an asm whose `n` operand is a variable, so that must not parse until filled in.
        arguments = ", ".join(
            f"{self.register(port.type)} {f'<{name}>' if port.type is imm else self.local(name)}"
            for name, port in zip(inputs, lowering.inputs, strict=True)
        )
        return (
            f"call {returned} asm {'sideeffect ' * lowering.side_effects}"
            f'"{escaped(lowering.template)}", "{lowering.constraints}"({arguments})'
            f"{' convergent' * lowering.convergent}"
        )

    def member(self, whole: str, returned: str, index: int) -> str:
        return f"extractvalue {returned} {whole}, {index}"


def local_name(name: str) -> str:
    return f'%"{name}"' if "[" in name else f"%{name}"


def escaped(template: str) -> str:
    return template.replace("\\", "\\5C").replace('"', "\\22").replace("\n", "\\0A")


def register_type(type: Type) -> str:
    """The LLVM type that inline asm takes for a register of this type."""
    return {"f32": "float", "f64": "double"}.get(type.name) or f"i{type.bits}"
