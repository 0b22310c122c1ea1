"""Snippets that need no builder of the user's: one op alone, and a snippet with constants."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TypeVar

from ptxasm.builder.builder import Builder
from ptxasm.builder.snippet import Asm
from ptxasm.errors import OperandError, listed, shown, suggestion
from ptxasm.model.op import Op
from ptxasm.model.slots import Slot
from ptxasm.types import Type, imm, pred

T = TypeVar("T")


def single_instruction(
    op: Op,
    guard: bool,
    using: Sequence[str],
    types: Mapping[str, Type | str] | None,
    constants: Mapping[str, int | float] | None,
    target: str | None,
    ptx: str | None,
) -> Asm:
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
        elif name in wanted or _is_required(slot):
            assert slot.type is not None
            declare = builder.input if slot.direction == "read" else builder.output
            operands[name] = declare(
                name, types.get(name, slot.type if slot.register else imm), slot.count
            )
    builder.emit(op(**operands), builder.input("guard", pred) if guard else None)
    return builder.build()


def _is_required(slot: Slot) -> bool:
    return not slot.optional and slot.default is None and not slot.unwanted


def specialized(snippet: Asm, constants: Mapping[str, int | float]) -> Asm:
    constants = checked_mapping("constants", constants)
    check_names("the snippet", constants, snippet.operands)
    builder = Builder()
    operands: dict[str, object] = {}
    for operand in snippet.operands:
        declare = builder.input if operand.direction == "read" else builder.output
        name = operand.name
        operands[name] = (
            constants[name] if name in constants else declare(name, operand.type, operand.count)
        )
    builder.emit(snippet(**operands))  # type: ignore[arg-type]
    return builder.build()


def checked_mapping(what: str, mapping: Mapping[str, T] | None) -> Mapping[str, T]:
    if mapping is not None and not isinstance(mapping, Mapping):
        raise OperandError(f"{what} is a dict from operand names, not {shown(mapping)}")
    return mapping or {}


def check_names(subject: str, given: Iterable[object], known: Collection[str]) -> None:
    for name in given:
        if not isinstance(name, str) or name not in known:
            has = listed(list(known)[:12], "and") if known else "none"
            hint = suggestion(str(name), known)
            raise OperandError(f"{subject} has no operand {shown(name)} (it has {has}){hint}")
