"""What bulk copies and tensor copies have in common."""

from typing import Literal, get_args

from ptxasm.model import Instruction, Op, Operand, Rules, Slot, address, constant, control, needs
from ptxasm.types import u16, u32

BULK = needs("sm_90+", "8.0")
SM107 = needs("sm_107f", "9.4")

#: True is plain `.multicast::cluster`: a mask of 16 bits, and the only form before PTX 9.4.
Multicast = bool | Literal["multicast::cluster::16b", "multicast::cluster::32b"]
Report = Literal[
    "disabled",
    "validity::per_16bytes::80000000",
    "validity::per_16bytes::8000",
    "validity::per_16bytes::80",
    "validity::per_16bytes::8",
    "validity::per_element::ff",
]
RedOp = Literal["add", "min", "max", "inc", "dec", "and", "or", "xor"]

#: The needs of the qualifiers of a copy from global to shared memory.
LOAD_SINCE = {
    "shared::cta": needs(ptx="8.6"),
    "multicast::cluster::16b": needs(ptx="9.4"),
    "multicast::cluster::32b": SM107,
    **{f"mbarrier::report::{report}": SM107 for report in get_args(Report)},
}


class GroupWait(Op):
    """A wait for all groups but the latest `n`."""

    def __call__(self, n: Operand) -> Instruction:
        return self.operands(constant(n, u32, range(1 << 31)))


class Prefetching(Op):
    cache_hint: bool = False
    eviction_priority: Literal["evict_last"] | None = None

    def rules(self) -> Rules:
        yield from super().rules()
        if self.cache_hint and self.eviction_priority:
            yield "give a cache hint or an eviction priority, not both"


def bulk_at(pointer: Operand, space: str) -> Slot:
    return address(pointer, space, alignment=16)


def box_at(pointer: Operand, space: str) -> Slot:
    """The end of a tensor copy that is in shared memory."""
    return address(pointer, space, alignment=128)


def mask_of(cta_mask: Operand | None, multicast: Multicast) -> Slot | None:
    """The CTAs that a multicast reaches, with one bit for each rank in the cluster."""
    if not multicast:
        return None
    return control(cta_mask, u32 if multicast == "multicast::cluster::32b" else u16)
