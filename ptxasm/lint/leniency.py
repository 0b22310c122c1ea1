"""PTX that ptxas takes and the catalogue does not. All else that it refuses is an error."""

from __future__ import annotations

import re

from ptxasm.errors import PtxError
from ptxasm.lint.stricter import REASONS
from ptxasm.ops import FAMILIES_OF
from ptxasm.text.opcodes import ops_for

#: The instructions that docs/inventory.md leaves out, which have no declaration to know them by.
_LEFT_OUT = re.compile(
    r"(alloca|brx|call|ret|stackrestore|stacksave)\b|(shfl|vote)\.(?!.*\bsync\b)"
)


def is_opcode(word: str) -> bool:
    """Whether the catalogue has it."""
    try:
        return word.partition(".")[0] in FAMILIES_OF and bool(ops_for(word))
    except PtxError:
        return False


def is_left_out(opcode: str) -> bool:
    return _LEFT_OUT.match(opcode) is not None


def manuals_reason(opcode: str, error: PtxError) -> str | None:
    """Why the catalogue refuses this opcode, if ptxas is known to take it."""
    disagreement = f"{opcode} ; -- {error.message}"
    # A pattern that names no opcode also fits what ptxas refuses.
    reasons = (why for p, why in REASONS.items() if p[0] == "^" and re.search(p, disagreement))
    return next(reasons, None)
