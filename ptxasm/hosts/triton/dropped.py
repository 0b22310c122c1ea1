"""Refusing a call whose updated operands nobody takes."""

from __future__ import annotations

from ptxasm.builder.snippet import Asm
from ptxasm.errors import OperandError, listed
from ptxasm.flow.block import Block
from ptxasm.model.effects import Effect


def check_dropped(snippet: Asm) -> None:
    """For a call that is a statement of its own, and so reads as if it changed its arguments."""
    lost = [
        operand
        for operand in snippet.operands
        if operand.direction == "read-write" and not _is_spent(snippet.block, operand.ref.mask)
    ]
    if lost:
        raise OperandError(
            f"the asm returns a new {listed(lost, 'and')} and changes no argument, but the call "
            f"drops its results; assign them, as in `{', '.join(snippet.results)} = ...`"
        )


def _is_spent(block: Block, registers: int) -> bool:
    """Whether their last value has served an access, as a stored sum or a polled flag has."""
    spent = False
    for statement, _ in block.steps:
        if statement.writes & registers:
            spent = Effect.STORES in statement.traits.effects
        elif statement.reads & registers:
            spent = True
    return spent and Effect.CLOBBER in block.traits.effects
