"""Plain PTX, for generators of whole kernels: operands are registers under their own names."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ptxasm.dialects.lowering import Dialect, Lowering
from ptxasm.dialects.names import avoiding
from ptxasm.flow.numbering import MARK
from ptxasm.model.operands import Symbol, atoms_of

_KEYWORDS = {"function_name", "inlined_at"}


class Ptx(Dialect):
    ties = has_constraints = False

    def __init__(self) -> None:
        self.carriers = {}

    def named_template(self, lowering: Lowering, names: Sequence[str]) -> str:
        spelled = registers(lowering, names)
        return re.sub(MARK + r"(\d+)", lambda match: spelled[int(match[1])], lowering.template)

    code = named_template


def registers(lowering: Lowering, names: Sequence[str]) -> list[str]:
    """Each port's register. A vector's are those of `.reg .f32 acc<128>`: `acc0`, `acc1`, ..."""
    ports = lowering.outputs + lowering.inputs
    plain = [
        names[p.variable.position] + ("" if p.element is None else str(p.element)) for p in ports
    ]
    arguments = (a for statement, _ in lowering.steps for a in statement.arguments.values())
    # A register would hide the module's variable of the same name.
    symbols = {atom.name for a in arguments for atom in atoms_of(a) if isinstance(atom, Symbol)}
    return avoiding(_KEYWORDS | symbols, plain)
