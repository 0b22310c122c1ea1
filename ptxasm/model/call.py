"""Calling an op with operands."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from typing import Any

import attrs

from ptxasm import limits
from ptxasm.cache import Cache
from ptxasm.errors import LimitError, OperandError
from ptxasm.model.arguments import match_arguments
from ptxasm.model.form import Form
from ptxasm.model.operands import Argument, Ref, Value, describe, to_atom
from ptxasm.model.statement import Statement

_STATEMENTS: Cache[Statement] = Cache()


@attrs.define(eq=False)
class Instruction:
    """An op with its operands, ready for `Builder.emit`."""

    statement: Statement
    #: The `Draft` that the operands are from, if any is a register.
    owner: object


def call(
    form: Form,
    parameters: Sequence[str],
    positional: Sequence[object],
    named: Mapping[str, object],
) -> Instruction:
    """Bind operands to a form. `parameters` names the positional ones."""
    owner = None
    # The key has no names of values, so the same call in another builder finds the statement.
    shape: list[Hashable] = [form]
    operands = (*positional, *named.values()) if named else positional
    for operand in operands:
        if type(operand) is Value and (owner is None or operand.owner is owner):
            owner = operand.owner
            shape.append(operand.ref)
        else:
            owner = common_owner(owner, operand)
            shape.append(to_argument(operand))
    key = (*shape, *named) if named else tuple(shape)
    statement = _STATEMENTS.get(key)
    if statement is None:
        count = len(positional) + 1
        arguments: dict[str, Any] = match_arguments(
            form.opcode,
            form.names,
            shape[1:count],
            dict(zip(named, shape[count:], strict=True)) if named else {},
            optional=form.names,  # The slots know which are, and their defaults.
            by_position=parameters,
        )
        statement = Statement(form, arguments, partial(_name_of, operands))
        _STATEMENTS.remember(key, statement, statement.size)
    return Instruction(statement, owner)


def to_argument(operand: Any) -> Argument | None:
    if operand is None:
        return None
    if type(operand) not in (tuple, list, range):
        return to_atom(operand)
    if operand[limits.VECTOR_LENGTH :]:
        raise LimitError(f"a vector has at most {limits.VECTOR_LENGTH} elements")
    return tuple([to_atom(element) for element in operand])


def common_owner(owner: object, operand: Any) -> object:
    """The one builder that `operand` and those before it are from."""
    for value in operand if type(operand) in (tuple, list) else (operand,):
        if isinstance(value, Value) and value.owner is not owner:
            if owner is not None:
                raise OperandError(f"{value} is from another Builder than the other operands")
            owner = value.owner
    return owner


def _name_of(operands: Sequence[Any], ref: Ref) -> str:
    items = (item for o in operands for item in (o if type(o) in (tuple, list) else (o,)))
    return next((i.name for i in items if isinstance(i, Value) and i.ref == ref), describe(ref))
