"""Wrapping a snippet in a new one.

A wrapper is an ordinary `Builder`. It declares its operands, emits `snippet(...)` on them, with a
guard if it likes, and may emit more before and after.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ptxasm.builder.builder import Builder
from ptxasm.builder.snippet import Asm, Parameter
from ptxasm.builder.stating import in_order
from ptxasm.model.arguments import check_names, checked_mapping
from ptxasm.model.operands import Value


def declare_like(builder: Builder, operand: Parameter, count: int | None = None) -> Value:
    """An operand with the name, type and direction of `operand`, and by default its count."""
    declare = builder.input if operand.direction == "read" else builder.output
    return declare(operand.name, operand.type, count or operand.count)


def as_declared(snippet: Asm) -> list[Parameter]:
    """The operands in the order in which a wrapper declares them, to keep that of the results."""
    results = iter(snippet.results)
    return [o if o.direction == "read" else next(results) for o in snippet.operands]


def ordered_like(snippet: Asm, wrapper: Asm) -> Asm:
    """The wrapper with its parameters in the order that was stated for the snippet, if any was."""
    return in_order(wrapper, snippet.operands) if snippet.block.order else wrapper


def specialized(snippet: Asm, constants: Mapping[str, int | float]) -> Asm:
    constants = checked_mapping("constants", constants)
    check_names("the snippet", constants, snippet.operands)
    builder = Builder()
    operands: dict[str, Any] = {
        operand: constants[operand] if operand in constants else declare_like(builder, operand)
        for operand in as_declared(snippet)
    }
    builder.emit(snippet(**operands))
    return ordered_like(snippet, builder.build())
