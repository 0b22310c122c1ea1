"""Fields that are written on an operand and not in the opcode: the `-` and `.b0` of `-a.b0`.

They multiply a class's forms by millions, so `forms()` leaves them at their defaults.
"""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

import attrs

from ptxasm.model.slots import Slot


class Modifier(NamedTuple):
    operand: str
    kind: Literal["selector", "sign"]
    #: With this value nothing is written.
    default: object
    #: The domain in words, where it is too long to list.
    choices: str = ""

    def applied(self, slot: Slot, value: object) -> Slot:
        """The slot as it is written with this value. Only a register can be written so."""
        if slot.name != self.operand or value == self.default:
            return slot
        if self.kind == "sign":
            return slot._replace(sign="-", immediate=False)
        return slot._replace(selector=f".{value}", immediate=False)


def selector_of(operand: str, default: str | None = None, choices: str = "") -> Any:
    """The default of a field whose value follows the operand, after a dot."""
    modifier = Modifier(operand, "selector", default, choices)
    return attrs.field(default=default, metadata={Modifier: modifier})


def sign_of(operand: str) -> Any:
    """The default of a flag that puts `-` before the operand."""
    return attrs.field(default=False, metadata={Modifier: Modifier(operand, "sign", False)})
