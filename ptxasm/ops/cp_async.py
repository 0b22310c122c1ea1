"""Asynchronous copies of up to 16 bytes a thread from global to shared memory, and their groups."""

from typing import Annotated, Literal

from ptxasm.model import ATOMIC, UPDATE, WAIT, Effect, Given, Instruction, NoOperands, Op, Operand
from ptxasm.model import Rules, address, constant, constant_in, control, instruction, needs
from ptxasm.model import shared_address
from ptxasm.ops._copies import GroupWait
from ptxasm.ops._memory import MBARRIER_BYTES
from ptxasm.types import pred, u32, u64

_SM80 = needs("sm_80+", "7.0")


@instruction(
    "cp.async {cop}.{space}.global.{cache_hint=L2::cache_hint}.L2::{prefetch_size}B",
    UPDATE | Effect.LOADS,
    _SM80,
    {"L2::cache_hint L2::64B L2::128B L2::256B": needs(ptx="7.4")},
)
class Copy(Op):
    """Start a copy of `cp_size` bytes. `cg` bypasses L1, and only copies 16.

    Zeros fill all that follows the first `src_size` bytes, or all of it where `ignore_src` is true.
    """

    cop: Literal["ca", "cg"]
    space: Literal["shared", "shared::cta"] = "shared"
    cache_hint: bool = False
    prefetch_size: Annotated[int, (64, 128, 256)] | None = None

    def __call__(
        self,
        dst: Operand,
        src: Operand,
        cp_size: Operand = 16,
        src_size: Operand | None = None,
        *,
        ignore_src: Operand | None = None,
        cache_policy: Operand | None = None,
    ) -> Instruction:
        sizes = (16,) if self.cop == "cg" else (4, 8, 16)
        return self.operands(
            address(dst, self.space, alignment=sizes[0], aligned_to=cp_size),
            address(src, "global", alignment=sizes[0], aligned_to=cp_size),
            constant(cp_size, u32, sizes),
            control(src_size, u32, values=range(17), optional=True),
            control(ignore_src, pred, immediate=False, optional=True),
            self.cache_hint and control(cache_policy, u64),
        )

    def check(self, given: Given) -> Rules:
        if "ignore_src" in given:
            if "src_size" in given:
                yield "give src_size or ignore_src, not both"
            yield "ignore_src of cp.async", needs(ptx="7.5")
        cp_size, src_size = constant_in(given, "cp_size"), constant_in(given, "src_size")
        if cp_size and src_size and src_size > cp_size:
            yield f"src_size is at most cp_size ({cp_size}), not {src_size}"


@instruction("cp.async.commit_group", ATOMIC | Effect.CROSSABLE, _SM80)
class CommitGroup(NoOperands):
    """Close the group of this thread's copies since the last commit. An empty group counts too."""


@instruction("cp.async.wait_group", WAIT, _SM80)
class WaitGroup(GroupWait):
    """Wait until at most `n` of this thread's groups, the latest ones, are pending."""


@instruction("cp.async.wait_all", WAIT, _SM80)
class WaitAll(NoOperands):
    """Wait for all of this thread's copies, committed or not."""


@instruction(
    "cp.async.mbarrier.arrive {noinc}.{space}.b64", UPDATE, _SM80, {"shared::cta": needs(ptx="7.8")}
)
class MbarrierArrive(Op):
    """Hold up the barrier's phase until this thread's earlier copies are done.

    With `noinc` that is one of the arrivals that the barrier was set up for. Without, it is extra.
    """

    noinc: bool = False
    space: Literal["shared", "shared::cta"] | None = "shared"

    def __call__(self, addr: Operand) -> Instruction:
        return self.operands(shared_address(addr, self.space, MBARRIER_BYTES))
