"""Tensor memory and the products that accumulate in it.

A `tmem_ptr` has the lane in its high 16 bits and the column in its low 16 bits.
"""

from typing import Literal

from ptxasm.model import BARRIER, COPY, ISSUE, MEMORY, STORE, WAIT
from ptxasm.model import Effect, Given, Instruction, NoOperands, Operand, Rules, Slot
from ptxasm.model import address, constant_in, control, instruction, needs, read, shared_address
from ptxasm.ops._copies import SM107, Multicast, mask_of
from ptxasm.ops._memory import MBARRIER_BYTES
from ptxasm.ops.tcgen05._common import EXACT_TARGETS, TCGEN05, Grouped
from ptxasm.ops.tcgen05._mma import Mma, MmaBlockScale, MmaSparse, MmaSparseBlockScale, MmaWs
from ptxasm.ops.tcgen05._mma import MmaWsSparse
from ptxasm.ops.tcgen05._registers import Ld, LdRed, LdRedSpcompress, LdSpcompress, St
from ptxasm.types import tmem_ptr, u32, u64

__all__ = [
    "Alloc", "Commit", "Cp", "Dealloc", "FenceAfterThreadSync", "FenceBeforeThreadSync", "Ld",
    "LdRed", "LdRedSpcompress", "LdSpcompress", "Mma", "MmaBlockScale", "MmaSparse",
    "MmaSparseBlockScale", "MmaWs", "MmaWsSparse", "RelinquishAllocPermit", "Shift", "St",
    "WaitLd", "WaitSt",
]  # fmt: skip

_EXCLUSIVE = {"exclusive": needs(ptx="9.4")}


class _Allocation(Grouped):
    #: No other allocation exists beside this one, and `n_cols` may be any multiple of 32.
    exclusive: bool = False

    def _columns(self, n_cols: Operand) -> Slot:
        values = range(32, 577, 32) if self.exclusive else (32, 64, 128, 256, 512)
        return control(n_cols, u32, values=values)

    def check(self, given: Given) -> Rules:
        if (constant_in(given, "n_cols") or 0) > 512:
            yield "an allocation of over 512 columns", SM107


@instruction(
    "tcgen05.alloc {exclusive}.cta_group::{cta_group}.sync.aligned.{space}.b32",
    ISSUE | STORE,
    TCGEN05,
    _EXCLUSIVE,
)
class Alloc(_Allocation):
    """One whole warp reserves `n_cols` columns. Their address goes to shared memory, at `dst`."""

    space: Literal["shared::cta"] | None = "shared::cta"

    def __call__(self, dst: Operand, n_cols: Operand) -> Instruction:
        return self.operands(shared_address(dst, self.space, 4), self._columns(n_cols))


@instruction(
    "tcgen05.dealloc {exclusive}.cta_group::{cta_group}.sync.aligned.b32",
    ISSUE | Effect.CROSSABLE,
    TCGEN05,
    _EXCLUSIVE,
)
class Dealloc(_Allocation):
    """One whole warp frees an allocation. A kernel must free all of them before it ends."""

    def __call__(self, taddr: Operand, n_cols: Operand) -> Instruction:
        return self.operands(read(taddr, tmem_ptr, immediate=True), self._columns(n_cols))


@instruction(
    "tcgen05.relinquish_alloc_permit cta_group::{cta_group}.sync.aligned",
    BARRIER | Effect.CROSSABLE,
    TCGEN05,
)
class RelinquishAllocPermit(Grouped, NoOperands):
    """Promise that this block allocates no more, so that other blocks can."""


@instruction("tcgen05.wait::ld sync.aligned", BARRIER | Effect.CROSSABLE | WAIT, TCGEN05)
class WaitLd(NoOperands):
    """Wait for this thread's `Ld`s. Follow it with `Builder.keep(registers)`."""


@instruction("tcgen05.wait::st sync.aligned", BARRIER | Effect.CROSSABLE | WAIT, TCGEN05)
class WaitSt(NoOperands):
    """Wait for this thread's `St`s."""


@instruction(
    "tcgen05.fence::before_thread_sync", MEMORY | Effect.CROSSABLE | Effect.RELEASES, TCGEN05
)
class FenceBeforeThreadSync(NoOperands):
    """Keep earlier tcgen05 operations ahead of the barrier or arrival that follows."""


@instruction(
    "tcgen05.fence::after_thread_sync", MEMORY | Effect.CROSSABLE | Effect.ACQUIRES, TCGEN05
)
class FenceAfterThreadSync(NoOperands):
    """Keep later tcgen05 operations behind the barrier or wait that came before."""


@instruction(
    "tcgen05.commit cta_group::{cta_group}.mbarrier::arrive::one"
    ".{sync_restrict=sync_restrict::shared::read::mma::a}.{space}.{multicast=multicast::cluster}"
    ".b64",
    ISSUE | Effect.CROSSABLE | STORE,
    TCGEN05,
    {
        "multicast::cluster::16b": needs(ptx="9.4"),
        "multicast::cluster::32b sync_restrict::shared::read::mma::a": SM107,
    },
)
class Commit(Grouped):
    """Arrive once on `mbar` when this thread's earlier `Mma`, `Cp` and `Shift` are complete.

    With `sync_restrict` it arrives as soon as the products have read A from shared memory.
    """

    sync_restrict: bool = False
    space: Literal["shared::cluster"] | None = "shared::cluster"
    multicast: Multicast = False

    def __call__(self, mbar: Operand, cta_mask: Operand | None = None) -> Instruction:
        return self.operands(
            shared_address(mbar, self.space, MBARRIER_BYTES), mask_of(cta_mask, self.multicast)
        )


_MULTICASTS = {"64x128b": ("warpx2::02_13", "warpx2::01_23"), "32x128b": ("warpx4",)}


@instruction(
    "tcgen05.cp cta_group::{cta_group}.{shape}.{multicast}.{widens=b8x16}.{src_fmt}",
    COPY | Effect.CROSSABLE,
    TCGEN05,
)
class Cp(Grouped):
    """One thread starts a copy to tensor memory from the shared tile that `s_desc` describes.

    A shape is lanes by bits. With a `src_fmt`, 6-bit or 4-bit elements are widened to bytes.
    """

    shape: Literal["128x256b", "4x256b", "128x128b", "64x128b", "32x128b"]
    multicast: Literal["warpx2::02_13", "warpx2::01_23", "warpx4"] | None = None
    src_fmt: Literal["b6x16_p32", "b4x16_p64"] | None = None

    @property
    def widens(self) -> bool:
        return self.src_fmt is not None

    def __call__(self, taddr: Operand, s_desc: Operand) -> Instruction:
        return self.operands(address(taddr, "tmem"), control(s_desc, u64))

    def rules(self) -> Rules:
        multicasts = _MULTICASTS.get(self.shape)
        if multicasts and self.multicast not in multicasts:
            yield f".{self.shape} needs .{' or .'.join(multicasts)}"
        if self.multicast and not multicasts:
            yield f".{self.shape} takes no multicast"
        yield from super().rules()


@instruction("tcgen05.shift cta_group::{cta_group}.down", COPY | Effect.CROSSABLE, EXACT_TARGETS)
class Shift(Grouped):
    """One thread starts moving 32 bytes of each row down by a row. The lane is a multiple of 32."""

    def __call__(self, taddr: Operand) -> Instruction:
        return self.operands(address(taddr, "tmem"))
