"""PTX that ptxas takes and the catalogue does not. All else that it refuses is an error."""

from __future__ import annotations

import re

from ptxasm.errors import PtxError, QualifierError
from ptxasm.ops import FAMILIES_OF
from ptxasm.text.opcodes import ops_for

#: The instructions that docs/inventory.md leaves out, which have no declaration to know them by.
_LEFT_OUT = re.compile(
    r"(alloca|brx|call|ret|stackrestore|stacksave)\b|(shfl|vote)\.(?!.*\bsync\b)"
)
#: A wait that ptxas takes and no declaration spells.
_RESTRICTED_WAIT = re.compile(r"cp\S*\.sync_restrict::shared")


def is_opcode(word: str) -> bool:
    """Whether the catalogue has it."""
    try:
        return word.partition(".")[0] in FAMILIES_OF and bool(ops_for(word))
    except PtxError:
        return False


def is_left_out(opcode: str) -> bool:
    return _LEFT_OUT.match(opcode) is not None


def manuals_reason(opcode: str, error: QualifierError) -> str:
    """Why the catalogue refuses this opcode, if ptxas is known to take it."""
    if _RESTRICTED_WAIT.match(opcode):
        return "NVIDIA's headers restrict that wait only to a proxy."
    return error.manual
