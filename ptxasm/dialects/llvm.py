"""LLVM IR: `$N`, and a tie for each read-write operand."""

from __future__ import annotations

from collections.abc import Sequence

from ptxasm.dialects.lowering import Dialect, Lowering, port_name
from ptxasm.dialects.template import MARK
from ptxasm.flow.numbering import Port


class Llvm(Dialect):
    def template(self, marked: str, has_operands: bool) -> str:
        return marked.replace("$", "$$").replace(MARK, "$")

    def code(self, lowering: Lowering, names: Sequence[str]) -> str:
        types = [_type(port) for port in lowering.outputs]
        returned = "{ " + ", ".join(types) + " }" if len(types) > 1 else "".join(types) or "void"
        arguments = ", ".join(_argument(port, names) for port in lowering.inputs)
        call = (
            f"call {returned} asm {'sideeffect ' * lowering.side_effects}"
            f'"{escaped(lowering.template)}", "{lowering.constraints}"({arguments})'
            f"{' convergent' * lowering.convergent}"
        )
        results = [local_name(result_name(port, names)) for port in lowering.outputs]
        if len(results) < 2:
            return " = ".join([*results, call])
        whole = local_name(struct_name(lowering, names))
        extractions = (f"{r} = extractvalue {returned} {whole}, {i}" for i, r in enumerate(results))
        return "\n".join([f"{whole} = {call}", *extractions])


def escaped(template: str) -> str:
    return template.replace("\\", "\\5C").replace('"', "\\22").replace("\n", "\\0A")


def result_name(port: Port, names: Sequence[str]) -> str:
    """In SSA form the new value of a read-write operand needs a name of its own."""
    return port_name(port, names) + ".out" * (port.variable.direction == "read-write")


def struct_name(lowering: Lowering, names: Sequence[str]) -> str:
    return names[lowering.outputs[0].variable.position] + ".results"


def _type(port: Port) -> str:
    return {"f": "float", "d": "double"}.get(port.type.letter) or f"i{port.type.bits}"


def local_name(name: str) -> str:
    return f'%"{name}"' if "[" in name else f"%{name}"


def _argument(port: Port, names: Sequence[str]) -> str:
    name = port_name(port, names)
    # LLVM drops an asm whose `n` operand is a variable, so this must not parse until filled in.
    return (
        f"{_type(port)} <{name}>"
        if port.type.kind == "imm"
        else f"{_type(port)} {local_name(name)}"
    )
