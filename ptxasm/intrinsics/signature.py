"""An intrinsic's arguments and results one by one, worked out from the slots of its op."""

from __future__ import annotations

from typing import NamedTuple

from ptxasm.dialects.llvm import register_type
from ptxasm.intrinsics.scheme import SPACES, Scheme
from ptxasm.model import Op, Slot
from ptxasm.types import Type, f16x2

PREFIX = "llvm.nvvm."


class CallSlot(NamedTuple):
    """One argument, or one member of the result."""

    operand: str
    #: Its index, if the operand is a vector.
    element: int | None
    type: str
    #: None for a flag, and for an argument that this form does not use.
    slot: Slot | None

    @property
    def name(self) -> str:
        return self.operand if self.element is None else f"{self.operand}[{self.element}]"


def arguments_of(scheme: Scheme, op: Op) -> list[CallSlot]:
    return _places(scheme.arguments, scheme, op)


def results_of(scheme: Scheme, op: Op) -> list[CallSlot]:
    return _places(scheme.results, scheme, op)


def _places(words: str, scheme: Scheme, op: Op) -> list[CallSlot]:
    slots = {slot.name: slot for slot in op.form.slots}
    places = []
    for word in words.split():
        name, _, type = word.partition(":")
        if name in scheme.flags:
            places.append(CallSlot(name, None, scheme.flags[name].type, None))
        elif slot := slots.get(name):
            assert slot.type is not None
            type = _pointer(SPACES[type]) if type in SPACES else type or llvm_type(slot.type)
            elements = range(slot.count) if slot.count else [None]
            places += [CallSlot(name, element, type, slot) for element in elements]
        else:
            places.append(CallSlot(name, None, type, None))
    return places


def llvm_type(type: Type) -> str:
    """What intrinsics take for a slot of this type."""
    if type.space:
        return _pointer(SPACES[type.space])
    return "<2 x half>" if type is f16x2 else register_type(type)


def _pointer(space: int) -> str:
    return f"ptr addrspace({space})" if space else "ptr"
