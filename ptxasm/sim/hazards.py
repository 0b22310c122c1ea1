"""The faults of a kernel that the simulator reports."""

from collections.abc import Sequence
from typing import Literal, get_args

from ptxasm.errors import PtxError

#: The kernel can go on after these, so `launch` can be told to ignore them.
Ignorable = Literal[
    "race", "global-race", "proxy-fence", "in-flight", "uninitialized", "pending-exit",
    "wgmma-fence",
]  # fmt: skip
Kind = Literal[
    Ignorable, "deadlock", "byte-count", "arrival-count", "collective", "out-of-bounds",
    "misaligned", "operand", "trap",
]  # fmt: skip
IGNORABLE: tuple[str, ...] = get_args(Ignorable)
#: How many hazards one message tells of.
MOST_SIDES = 6


class Hazard(PtxError):
    """A fault of the kernel. `instructions` has the one that shows it, then any earlier one."""

    kind: Kind
    #: Each as its opcode and its place in the source.
    instructions: tuple[str, ...] = ()


def hazard(kind: Kind, cause: str, cure: str, *instructions: object) -> Hazard:
    named = tuple(map(str, instructions))
    error = Hazard(f"{kind}: {cause} ({', after '.join(named)})", cure)
    error.kind, error.instructions = kind, named
    return error


def together(hazards: Sequence[Hazard]) -> Hazard:
    """The first, with what the others say: a deadlock has many sides."""
    first, told = hazards[0], hazards[:MOST_SIDES]
    cures = dict.fromkeys(hazard.correction for hazard in told)
    error = Hazard("; also ".join(hazard.cause for hazard in told), "; or ".join(cures))
    error.kind, error.instructions = first.kind, first.instructions
    return error
