"""Fields that are written on an operand and not in the opcode: the `-` and `.b0` of `-a.b0`.

They multiply a class's forms by millions, so `forms()` leaves them at their defaults.
"""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

import attrs

from ptxasm.model.pattern import Domain, domain_of
from ptxasm.model.slots import Slot

ModifierKind = Literal["selector", "sign"]


class Modifier(NamedTuple):
    field: str
    operand: str
    kind: ModifierKind
    domain: Domain
    #: With this value nothing is written.
    default: object
    #: The domain in words, where it is too long to list.
    choices: str

    def applied(self, slot: Slot, value: object) -> Slot:
        """The slot as it is written with this value. Only a register can be written so."""
        if slot.name != self.operand or value == self.default:
            return slot
        if self.kind == "sign":
            return slot._replace(sign="-", immediate=False)
        return slot._replace(selector=f".{value}", immediate=False)


def selector_of(operand: str, default: str | None = None, choices: str = "") -> Any:
    """The default of a field whose value follows the operand, after a dot."""
    return attrs.field(default=default, metadata={Modifier: (operand, "selector", choices)})


def sign_of(operand: str) -> Any:
    """The default of a flag that puts `-` before the operand."""
    return attrs.field(default=False, metadata={Modifier: (operand, "sign", "")})


def modifiers_of(cls: type) -> dict[str, Modifier]:
    found = {}
    for field in attrs.fields(cls):
        if Modifier in field.metadata:
            operand, kind, choices = field.metadata[Modifier]
            domain = domain_of(field.type)
            found[field.name] = Modifier(field.name, operand, kind, domain, field.default, choices)
    return found
