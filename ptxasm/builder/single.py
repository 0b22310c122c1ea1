"""One op alone as a snippet."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ptxasm.builder.builder import Builder
from ptxasm.builder.snippet import Asm
from ptxasm.errors import OperandError, shown
from ptxasm.model.arguments import check_names, checked_mapping
from ptxasm.model.op import Op
from ptxasm.types import Type, imm, pred


def single_instruction(
    op: Op,
    guard: bool,
    using: Sequence[str],
    types: Mapping[str, Type | str] | None,
    constants: Mapping[str, int | float] | None,
    target: str | None,
    ptx: str | None,
) -> Asm:
    """What `Op.asm` gives."""
    types, constants = checked_mapping("types", types), checked_mapping("constants", constants)
    if type(guard) is not bool:
        raise OperandError(f"guard is True or False, not {shown(guard)}")
    if not isinstance(using, (list, tuple)):
        raise OperandError(f"using is a list of operand names, not {shown(using)}")
    wanted = [*using, *types, *constants]
    check_names(op.opcode, wanted, [slot.name for slot in op.slots])
    builder = Builder(target, ptx)
    operands: dict[str, object] = {}
    for slot in op.slots:
        name = slot.name
        if name in constants:
            operands[name] = constants[name]
        elif name in wanted or (not slot.optional and slot.default is None and not slot.unwanted):
            assert slot.type is not None
            declare = builder.input if slot.direction == "read" else builder.output
            operands[name] = declare(
                name, types.get(name, slot.type if slot.register else imm), slot.count
            )
    builder.emit(op(**operands), builder.input("guard", pred) if guard else None)
    return builder.build()
