"""MLIR's LLVM dialect: LLVM's template and constraints in an `llvm.inline_asm`."""

from __future__ import annotations

from collections.abc import Sequence

from ptxasm.dialects.llvm import Llvm, escaped
from ptxasm.dialects.lowering import Lowering
from ptxasm.types import Type

# Older MLIR cannot mark asm as convergent, but LLVM copies no block that holds a convergent call.
# ptxas drops this one, as nothing reads its result.
_CONVERGENT_CALL = 'llvm.call_intrinsic "llvm.nvvm.activemask"() : () -> i32\n'


class Mlir(Llvm):
    def code(self, lowering: Lowering, names: Sequence[str]) -> str:
        return _CONVERGENT_CALL * lowering.convergent + super().code(lowering, names)

    def local(self, name: str) -> str:
        return "%" + name.replace("[", ".").replace("]", "")

    def register(self, type: Type) -> str:
        return f"{'f' if type.kind == 'float' else 'i'}{type.bits}"

    def returned(self, types: Sequence[str]) -> str:
        return f"!llvm.struct<({', '.join(types)})>" if len(types) > 1 else "".join(types) or "()"

    def call(self, lowering: Lowering, inputs: Sequence[str], returned: str) -> str:
        arguments = ",".join(f" {self.local(name)}" for name in inputs)
        types = ", ".join(self.register(port.type) for port in lowering.inputs)
        return (
            f"llvm.inline_asm {'has_side_effects ' * lowering.side_effects}"
            f'"{escaped(lowering.template)}", "{lowering.constraints}"{arguments}'
            f" : ({types}) -> {returned}"
        )

    def member(self, whole: str, returned: str, index: int) -> str:
        return f"llvm.extractvalue {whole}[{index}] : {returned}"
