"""Bulk copies of contiguous bytes. Addresses and sizes are multiples of 16 bytes."""

from typing import Literal

from ptxasm.model import ATOMIC, BARRIER, COPY, HINT, WAIT, Effect, Instruction, NoOperands, Op
from ptxasm.model import Operand, Rules, Slot, control, instruction, needs
from ptxasm.ops._copies import BULK, LOAD_SINCE, SM107, GroupWait, Multicast, Prefetching, RedOp
from ptxasm.ops._copies import Report, bulk_at, mask_of
from ptxasm.ops._memory import CLUSTER_TYPES, Scope, mbarrier_at, reduction_rules
from ptxasm.types import b16, u32, u64

_ORDERING = {"weak relaxed": needs("sm_90a sm_100f sm_110f", "9.3")}


def _bytes(size: Operand) -> Slot:
    return control(size, u32, values=range(0, 1 << 20, 16))


class _Copy(Op):
    sem: Literal["weak", "relaxed"] | None = None
    scope: Scope | None = None

    @property
    def b128(self) -> bool:
        """A relaxed copy is atomic in pieces of this type."""
        return self.sem == "relaxed"

    def rules(self) -> Rules:
        if (self.sem == "relaxed") != (self.scope is not None):
            yield ".relaxed and a scope come together or not at all"


@instruction(
    "cp.async.bulk {sem}.{scope}.{space}.global.mbarrier::complete_tx::bytes"
    ".mbarrier::report::{report}.{multicast=multicast::cluster}.{cache_hint=L2::cache_hint}"
    ".{ignore_oob}.{b128}",
    COPY,
    BULK,
    {**LOAD_SINCE, **_ORDERING, "ignore_oob": needs(ptx="9.2")},
)
class Load(_Copy):
    """Copy `size` bytes from global to shared memory, and count them on the barrier `mbar`.

    With `ignore_oob`, up to 15 bytes at each end of the source may lie outside its allocation.
    """

    space: Literal["shared::cluster", "shared::cta"] = "shared::cluster"
    multicast: Multicast = False
    cache_hint: bool = False
    ignore_oob: bool = False
    report: Report | None = None

    def __call__(
        self,
        dst: Operand,
        src: Operand,
        size: Operand,
        mbar: Operand,
        cta_mask: Operand | None = None,
        *,
        ignore_bytes_left: Operand | None = None,
        ignore_bytes_right: Operand | None = None,
        cache_policy: Operand | None = None,
    ) -> Instruction:
        return self.operands(
            bulk_at(dst, self.space),
            bulk_at(src, "global"),
            _bytes(size),
            self.ignore_oob and control(ignore_bytes_left, u32, values=range(16)),
            self.ignore_oob and control(ignore_bytes_right, u32, values=range(16)),
            mbarrier_at(mbar, self.space),
            mask_of(cta_mask, self.multicast),
            self.cache_hint and control(cache_policy, u64),
        )

    def rules(self) -> Rules:
        yield from super().rules()
        if self.multicast and self.space != "shared::cluster":
            yield "multicast needs the .shared::cluster space"
        if self.ignore_oob and self.space != "shared::cta":
            yield ".ignore_oob needs the .shared::cta space"
        if self.ignore_oob and self.report not in (None, "disabled"):
            yield ".ignore_oob goes with no report but .mbarrier::report::disabled"


@instruction(
    "cp.async.bulk {sem}.{scope}.global.shared::cta.bulk_group.{cache_hint=L2::cache_hint}"
    ".{cp_mask}.{b128}",
    COPY,
    BULK,
    {**_ORDERING, "cp_mask": needs("sm_100+", "8.6")},
)
class Store(_Copy):
    """Copy `size` bytes from shared to global memory, as part of the next bulk group.

    With `cp_mask`, bit `i` of `byte_mask` says whether byte `i` of every 16 is copied.
    """

    cache_hint: bool = False
    cp_mask: bool = False

    def __call__(
        self,
        dst: Operand,
        src: Operand,
        size: Operand,
        *,
        cache_policy: Operand | None = None,
        byte_mask: Operand | None = None,
    ) -> Instruction:
        return self.operands(
            bulk_at(dst, "global"),
            bulk_at(src, "shared::cta"),
            _bytes(size),
            self.cache_hint and control(cache_policy, u64),
            self.cp_mask and control(byte_mask, b16),
        )


class _ToCluster(Op):
    scope: Scope | None = None

    def __call__(self, dst: Operand, src: Operand, size: Operand, mbar: Operand) -> Instruction:
        return self.operands(
            bulk_at(dst, "shared::cluster"),
            bulk_at(src, "shared::cta"),
            _bytes(size),
            mbarrier_at(mbar, "shared::cluster"),
        )

    def rules(self) -> Rules:
        if self.scope in ("gpu", "sys"):
            yield "within a cluster the scope is .cta or .cluster"
        yield from super().rules()


@instruction(
    "cp.async.bulk {sem}.{scope}.shared::cluster.shared::cta.mbarrier::complete_tx::bytes.{b128}",
    COPY,
    BULK,
    _ORDERING,
)
class CopyToCluster(_ToCluster, _Copy):
    """Copy `size` bytes to another CTA's shared memory, and count them on its barrier `mbar`."""


_GLOBAL_TYPES = {
    "add": "u32 s32 u64 f16 bf16 f32 f64",
    "min max": "u32 s32 u64 s64 f16 bf16",
    "inc dec": "u32",
    "and or xor": "b32 b64",
}
_SCOPED = {"relaxed": needs(ptx="9.3")}


class _Reduction(Op):
    op: RedOp
    type: Literal["b32", "u32", "s32", "b64", "u64", "s64", "f16", "bf16", "f32", "f64"]
    sem: Literal["relaxed"] | None = None
    scope: Scope | None = None

    def _combining(self, types: dict[str, str]) -> Rules:
        yield from reduction_rules(self.op, self.type, types)
        if (self.sem is None) != (self.scope is None):
            yield ".relaxed and a scope come together or not at all"


@instruction(
    "cp.reduce.async.bulk {sem}.{scope}.global.shared::cta.bulk_group"
    ".{cache_hint=L2::cache_hint}.{op}.{noftz}.{type}",
    COPY,
    BULK,
    _SCOPED,
)
class Reduce(_Reduction):
    """Combine `size` bytes of shared memory into global memory, as part of the next bulk group."""

    noftz: bool = False
    cache_hint: bool = False

    def __call__(
        self, dst: Operand, src: Operand, size: Operand, *, cache_policy: Operand | None = None
    ) -> Instruction:
        return self.operands(
            bulk_at(dst, "global"),
            bulk_at(src, "shared::cta"),
            _bytes(size),
            self.cache_hint and control(cache_policy, u64),
        )

    def rules(self) -> Rules:
        yield from self._combining(_GLOBAL_TYPES)
        if self.op == "add" and self.type in ("f16", "bf16"):
            if not self.noftz:
                yield f".add of .{self.type} needs .noftz"
        elif self.noftz:
            if (self.op, self.type) != ("add", "f32"):
                yield ".noftz is for .add of .f16, .bf16 or .f32"
            yield ".noftz with .f32", needs(ptx="9.4")


@instruction(
    "cp.reduce.async.bulk {sem}.{scope}.shared::cluster.shared::cta.mbarrier::complete_tx::bytes"
    ".{op}.{type}",
    COPY,
    BULK,
    _SCOPED,
)
class ReduceToCluster(_ToCluster, _Reduction):
    """Combine `size` bytes into another CTA's shared memory, and count them on its `mbar`."""

    def rules(self) -> Rules:
        yield from self._combining(CLUSTER_TYPES)
        yield from super().rules()


@instruction(
    "cp.async.bulk.prefetch L2.global.{cache_hint=L2::cache_hint}.L2::{eviction_priority}",
    BARRIER | HINT,
    BULK,
    {"L2::evict_last": SM107},
)
class Prefetch(Prefetching):
    """Ask for `size` bytes to be brought into L2."""

    def __call__(
        self, src: Operand, size: Operand, *, cache_policy: Operand | None = None
    ) -> Instruction:
        return self.operands(
            bulk_at(src, "global"), _bytes(size), self.cache_hint and control(cache_policy, u64)
        )


@instruction("cp.async.bulk.commit_group", ATOMIC | Effect.CROSSABLE, BULK)
class CommitGroup(NoOperands):
    """Close the group of this thread's bulk and tensor stores since the last commit."""


@instruction("cp.async.bulk.wait_group {read}", WAIT, BULK)
class WaitGroup(GroupWait):
    """Wait until at most `n` of this thread's bulk groups, the latest ones, are pending.

    With `read`, only until the sources have been read: the writes may not be visible yet.
    """

    read: bool = False


@instruction("cp.async.bulk.wait_group sync_restrict::proxy::async", WAIT, needs("sm_90+", "9.5"))
class WaitGroupAsyncProxy(GroupWait):
    """As `WaitGroup`, with its ordering restricted to the async proxy."""
