"""MLIR's LLVM dialect: LLVM's template and constraints in an `llvm.inline_asm`."""

from __future__ import annotations

from collections.abc import Sequence

from ptxasm.dialects.llvm import Llvm, escaped, result_name, struct_name
from ptxasm.dialects.lowering import Lowering, port_name
from ptxasm.flow.numbering import Port


class Mlir(Llvm):
    def code(self, lowering: Lowering, names: Sequence[str]) -> str:
        types = [_type(port) for port in lowering.outputs]
        returned = (
            f"!llvm.struct<({', '.join(types)})>" if len(types) > 1 else "".join(types) or "()"
        )
        arguments = "".join(f" {_local(port_name(port, names))}," for port in lowering.inputs)
        call = (
            f"llvm.inline_asm {'has_side_effects ' * lowering.side_effects}"
            f'"{escaped(lowering.template)}", "{lowering.constraints}"{arguments[:-1]}'
            f" : ({', '.join(map(_type, lowering.inputs))}) -> {returned}"
        )
        results = [_local(result_name(port, names)) for port in lowering.outputs]
        if len(results) < 2:
            return " = ".join([*results, call])
        whole = _local(struct_name(lowering, names))
        extractions = (
            f"{result} = llvm.extractvalue {whole}[{index}] : {returned}"
            for index, result in enumerate(results)
        )
        return "\n".join([f"{whole} = {call}", *extractions])


def _type(port: Port) -> str:
    return f"{'f' if port.type.kind == 'float' else 'i'}{port.type.bits}"


def _local(name: str) -> str:
    return "%" + name.replace("[", ".").replace("]", "")
