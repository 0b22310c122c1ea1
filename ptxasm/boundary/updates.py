"""A call changes no argument, so one that drops an updated operand is refused."""

from __future__ import annotations

import dis
import sys
from collections.abc import Callable
from functools import lru_cache, wraps
from types import CodeType, FrameType
from typing import Any

from ptxasm.builder.snippet import Asm
from ptxasm.errors import OperandError
from ptxasm.flow.block import Block
from ptxasm.model.effects import Effect


def updated_result(snippet: Asm) -> str | None:
    """A read-write result that is only there for the caller, if the snippet has one."""
    block = snippet.block
    updated = (o for o in block.operands if o.direction == "read-write")
    lost = (o for o in updated if not _is_spent(block, o.ref.mask))
    return next((snippet.names[o.position] for o in lost), None)


def _is_spent(block: Block, registers: int) -> bool:
    """Whether their last value is an atomic's old one, or has served as a stored sum has."""
    spent = False
    for statement, _ in block.steps:
        if statement.writes & registers:
            spent = Effect.STORES in statement.traits.effects
        elif statement.reads & registers:
            spent = True
    return spent and Effect.CLOBBER in block.traits.effects


def lost_result(result: str) -> OperandError:
    return OperandError(
        f"the asm returns a new {result} and changes no argument, but that result is lost; write "
        f"{result} = ..., and return it from a device function, or write _ = ... to drop it"
    )


def refusing_drops(function: Callable[..., Any], snippet: Asm) -> Callable[..., Any]:
    """For a host whose kernels run as Python while they are compiled."""
    if not (result := updated_result(snippet)):
        return function

    @wraps(function)
    def checked(*positional: Any, **named: Any) -> Any:
        returned = function(*positional, **named)  # A wrong argument is told first.
        if drops_result(sys._getframe(1)):
            raise lost_result(result)
        return returned

    return checked


def drops_result(caller: FrameType) -> bool:
    """Whether the call that a frame is making is a statement of its own."""
    return _is_followed_by_pop(caller.f_code, caller.f_lasti)


@lru_cache(maxsize=1024)
def _is_followed_by_pop(code: CodeType, offset: int) -> bool:
    later = (step.opname for step in dis.get_instructions(code) if step.offset > offset)
    return next((name for name in later if name != "CALL"), None) == "POP_TOP"
