"""The steps of a block, and the statements that the builder itself adds."""

from __future__ import annotations

from functools import lru_cache

from ptxasm.model.effects import VOLATILE, Effect
from ptxasm.model.form import Form, FormKind, plain_form
from ptxasm.model.operands import Ref
from ptxasm.model.slots import Direction, Slot
from ptxasm.model.statement import Statement
from ptxasm.types import Type, label, shared_ptr

#: A statement and its guard.
Step = tuple[Statement, Ref | None]

_TARGET = (Slot("label", label, "read"),)
PLACE = plain_form(FormKind.LABEL, "place", _TARGET)
JUMP = plain_form(FormKind.JUMP, "bra", _TARGET)
#: Follows a nested snippet whose carry is its own, so that nothing after it can read the carry.
LOSE_CARRY = plain_form(FormKind.KEEP, "keep", (), Effect.WRITES_CARRY)


@lru_cache(maxsize=256)
def keep_form(count: int, direction: Direction = "read-write", effects: Effect = VOLATILE) -> Form:
    """Names `count` registers. Those that it only writes count as written, whatever they hold."""
    layout = (Slot("registers", None, direction, count),)
    return plain_form(FormKind.KEEP, "keep", layout, effects)


@lru_cache(maxsize=64)
def aligned_form(alignment: int, slack: int = 0) -> Form:
    """Tells hosts what arithmetic on a shared address assumes of its alignment."""
    slot = Slot("address", shared_ptr, "read", immediate=True, alignment=alignment, slack=slack)
    return plain_form(FormKind.KEEP, "aligned", (slot,))


def move_opcode(type: Type) -> str:
    return "cvt.u8.u8" if type.bits == 8 else f"mov.{type.register}"


@lru_cache(maxsize=64)
def move_form(type: Type) -> Form:
    layout = Slot("d", type, "write"), Slot("a", type, "read", immediate=True)
    return plain_form(FormKind.INSTRUCTION, move_opcode(type), layout)
