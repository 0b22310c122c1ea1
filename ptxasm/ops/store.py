"""Stores from registers to memory."""

from typing import Annotated, Literal

from ptxasm.model import STORE, UPDATE, Given, Instruction, Op, Operand, Operands, Rules, address
from ptxasm.model import constant, control, instruction, needs, read, shared_address, type_in
from ptxasm.ops._memory import SINCE, ScalarType, Space, WordType, _AsyncMmio, _Ordered, mbarrier_at
from ptxasm.types import b32, s32, type_named, u32, u64


@instruction(
    "st {mmio}.{sem}.{scope}.{space}.{cop}.L1::{l1_eviction}.L2::{l2_eviction}"
    ".{cache_hint=L2::cache_hint}.v{vec}.{type}",
    STORE,
    since=SINCE,
)
class St(_Ordered):
    """Store a value, or `vec` of them, at `a`, which is aligned to their total size.

    Of a wider register, the low bits are stored.
    """

    space: Space | Literal["local"] = "global"
    sem: Literal["weak", "volatile", "relaxed", "release"] | None = None
    cop: Literal["wb", "cg", "cs", "wt"] | None = None

    def __call__(self, a: Operand, b: Operands, cache_policy: Operand | None = None) -> Instruction:
        return self.operands(
            address(a, self.space, self.type, self.vec),
            read(b, self.type, self.vec, sink=self.bits == 256, wider=True, braced=True),
            self.cache_hint and control(cache_policy, u64),
        )

    def rules(self) -> Rules:
        return self.order_rules(self.sem, self.space, self.cop)


@instruction(
    "st.async {weak}.{space}.mbarrier::complete_tx::bytes.v{vec}.{type}",
    UPDATE,
    needs("sm_90+", "8.1"),
    {"b128": needs(ptx="9.2")},
)
class StAsync(Op):
    """Start a store to shared memory in the cluster, and count its bytes on the barrier `mbar`.

    `a` and `mbar` belong to the same CTA, and the cluster has more than one.
    """

    type: Literal[WordType, "b128"]
    vec: Annotated[int, (2, 4)] | None = None
    space: Literal["shared::cluster"] | None = "shared::cluster"
    weak: bool = False

    def __call__(self, a: Operand, b: Operands, mbar: Operand) -> Instruction:
        return self.operands(
            address(a, self.space, self.type, self.vec),
            read(b, self.type, self.vec, braced=self.type != "b128"),
            mbarrier_at(mbar, self.space),
        )

    def rules(self) -> Rules:
        if type_named(self.type).bits * (self.vec or 1) > 128:
            yield "it stores at most 128 bits"


@instruction("st.async {mmio}.release.{scope}.{space}.{type}", UPDATE, needs("sm_100+", "8.7"))
class StAsyncRelease(_AsyncMmio):
    """Start a store to global memory that releases this thread's earlier writes."""

    type: ScalarType


@instruction("st.bulk {weak}.{space}", STORE, needs("sm_100+", "8.6"))
class StBulk(Op):
    """Set `size` bytes of shared memory to zero. `size` is a multiple of 8."""

    space: Literal["shared::cta"] | None = "shared::cta"
    weak: bool = False

    def __call__(self, a: Operand, size: Operand, initval: Operand = 0) -> Instruction:
        return self.operands(
            shared_address(a, self.space),
            control(size, u64, values=range(0, (1 << 24) + 1, 8), also=(b32, u32, s32)),
            constant(initval, u64, (0,)),
        )

    def check(self, given: Given) -> Rules:
        if (type := type_in(given, "size")) and type.bits == 32:
            yield "a 32-bit size in st.bulk", needs(ptx="9.0")
