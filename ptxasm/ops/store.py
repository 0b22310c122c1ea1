"""Stores from registers to memory."""

from typing import Literal

from ptxasm.model import MEMORY, Instruction, Operand, Operands, Rules, address, instruction, read
from ptxasm.ops._memory import SINCE, Ordered, Space
from ptxasm.types import u64


@instruction(
    "st {mmio}.{sem}.{scope}.{space}.{cop}.L1::{l1_eviction}.L2::{l2_eviction}"
    ".{cache_hint=L2::cache_hint}.v{vec}.{type}",
    MEMORY,
    since=SINCE,
)
class St(Ordered):
    """Store a value, or `vec` of them, at `a`, which is aligned to their total size.

    Of a wider register, the low bits are stored.
    """

    space: Space | Literal["local"] = "global"
    sem: Literal["weak", "volatile", "relaxed", "release"] | None = None
    cop: Literal["wb", "cg", "cs", "wt"] | None = None

    def __call__(self, a: Operand, b: Operands, cache_policy: Operand | None = None) -> Instruction:
        return self.operands(
            address(a, self.space),
            read(b, self.type, self.vec, sink=self.bits == 256, wider=True, braced=True),
            self.cache_hint and read(cache_policy, u64),
        )

    def rules(self) -> Rules:
        return self.order_rules(self.sem, self.space, self.cop)
