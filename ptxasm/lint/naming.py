"""The user's names, types and constants for numbered operands."""

from __future__ import annotations

import re
from collections.abc import Container, Mapping, Sequence

from ptxasm.builder.draft import Draft
from ptxasm.errors import OperandError, shown
from ptxasm.lint.constraints import HostOperand
from ptxasm.model.arguments import check_names, checked_mapping
from ptxasm.model.operands import Role, Value
from ptxasm.types import Type, imm, type_named

_ELEMENT = re.compile(r"(.+)\[([0-9]{1,9})\]")


class Naming:
    """Without `names`, operand 3 is called `op3`. `acc[0]`, `acc[1]`, ... make a vector."""

    def __init__(
        self,
        operands: Sequence[HostOperand],
        names: Sequence[str] | str | None,
        types: Mapping[str, Type | str] | None,
        constants: Mapping[str, int] | None,
    ) -> None:
        #: For each name, its operands by their index. That of a scalar is None.
        self._members: dict[str, dict[int | None, HostOperand]] = {}
        for operand, name in _named(operands, names):
            match = _ELEMENT.fullmatch(name) if name.endswith("]") else None
            members = self._members.setdefault(match[1] if match else name, {})
            index = int(match[2]) if match else None
            if members and (index is None or index in members or None in members):
                raise OperandError(f"two operands are called {name}")
            members[index] = operand
        self._types = checked_mapping("types", types)
        constants = checked_mapping("constants", constants)
        check_names("the asm", [*self._types, *constants], self._members)
        #: The values of `n` operands, by the operand's number.
        self.constants = dict(self._constant(name, value) for name, value in constants.items())

    def declare(
        self, draft: Draft, types: Mapping[HostOperand, Type], written: Container[HostOperand]
    ) -> dict[HostOperand, Value]:
        """Declare the operands of `types`. In messages, their values go by their numbers."""
        values: dict[HostOperand, Value] = {}
        for name, members in self._members.items():
            if (only := members.get(None)) and name not in self._types:
                if only in types:
                    role: Role = "output" if only in written else "input"
                    values[only] = value = draft.declare(name, types[only], None, role)
                    value.name = only.name
                continue
            operands = list(members.values())
            if inferred := {types[operand] for operand in operands if operand in types}:
                count = None if None in members else _vector_length(name, members)
                type = inferred.pop() if len(inferred) == 1 else operands[0].type
                type = self._stated_type(name, operands[0]) if name in self._types else type
                role = "output" if any(o in written for o in operands) else "input"
                ref = draft.declare(name, type, count, role).ref
                for index, operand in members.items():
                    values[operand] = Value(draft, operand.name, ref.element(index or 0))
        return values

    def _stated_type(self, name: str, first: HostOperand) -> Type:
        type = type_named(self._types[name])
        if type.bits != first.type.bits or (type is imm) != (first.type is imm):
            raise OperandError(f'{name} is passed as "{first.letter}", so it cannot be {type}')
        return type

    def _constant(self, name: str, value: object) -> tuple[int, int]:
        operand = self._members[name].get(None)
        if operand is None or operand.type is not imm:
            raise OperandError(f'{name} is no "n" operand; lift the asm, and then specialize it')
        if not isinstance(value, int) or not -(1 << 63) <= value < 1 << 64:
            raise OperandError(f"the constant {name} must be a 64-bit integer, not {shown(value)}")
        return operand.number, int(value)


def _named(
    operands: Sequence[HostOperand], names: Sequence[str] | str | None
) -> list[tuple[HostOperand, str]]:
    untied = [operand for operand in operands if not operand.tie]
    if names is None:
        return [(operand, f"op{operand.number}") for operand in untied]
    given = names.replace(",", " ").split() if isinstance(names, str) else names
    if not isinstance(given, (list, tuple)) or not all(isinstance(name, str) for name in given):
        raise OperandError(f"names is a list of strings, not {shown(names)}")
    for named in (operands, untied):
        if len(given) == len(named):
            return [(o, name) for o, name in zip(named, given, strict=True) if not o.tie]
    raise OperandError(f"the asm has {len(untied)} operand(s), but {len(given)} names are given")


def _vector_length(name: str, members: Mapping[int | None, HostOperand]) -> int:
    operands, count = list(members.values()), 1 + max(index or 0 for index in members)
    if len({(operand.type, operand.is_output) for operand in operands}) > 1:
        raise OperandError(
            f"the registers of {name} must have one letter, and be all in or all out"
        )
    if operands[0].is_output and len(operands) < count:
        raise OperandError(f"the output {name} has {count} registers; name each of them")
    return count
