"""Asynchronous access to other devices through a logical endpoint's id and an offset in bytes.

Sizes and addresses are multiples of 16 bytes. The barrier has the layout `v1`, and its phase may
end only after `fabric.submit`. Fetching counts bytes on it; all else counts units of 16 bytes.
With `counted`, the bytes are also counted at a 256-byte-aligned offset of the endpoint.
"""

from typing import Literal

from ptxasm.model import ATOMIC, COLLECTIVE, COPY, MEMORY, WAIT, Effect, Instruction, NoOperands, Op
from ptxasm.model import Operand, Refusal, Rules, Slot, bracket, constant, control, instruction
from ptxasm.model import needs
from ptxasm.model.slots import LayoutEntry, Group
from ptxasm.ops._copies import GroupWait, bulk_at
from ptxasm.ops._memory import FP8_REDUCTIONS, Operation, mbarrier_at, reduction_rules
from ptxasm.types import b16, u32, u64

_FABRIC, _GROUPS = needs("sm_100+", "9.3"), needs("sm_100+", "9.5")
_SINCE = {"L2::cache_hint": needs(ptx="9.4"), "acc::f16 acc::f32 e4m3 e5m2": FP8_REDUCTIONS}
_BYTES = "mbarrier::complete_tx::bytes.mbarrier::report::fabric"
_UNITS = "mbarrier::complete_tx::16B.mbarrier::report::fabric"
_HINT = "{cache_hint=L2::cache_hint}"
_SENDING = "{counted=counted::bytes}." + _HINT

_RED_TYPES = {
    "add": "u32 u64 f16 bf16 f32 f64",
    "min max": "u32 s32 u64 s64 f16 bf16",
    "and or xor": "b32 b64",
}
_PULL_TYPES = _RED_TYPES | {
    "add": "u32 u64 f16 bf16 f32 e4m3 e5m2",
    "min max": "u32 s32 u64 s64 f16 bf16 e4m3 e5m2",
}
_ATOM_TYPES = _RED_TYPES | {
    "add": "u32 u64 f16x2 bf16x2 f32 f64",
    "min max": "u32 u64 f16x2 bf16x2",
    "exch cas": "b32 b64 b128",
}


def _shared(pointer: Operand) -> Slot:
    return bulk_at(pointer, "shared::cta")


def _barrier(pointer: Operand) -> Slot:
    return mbarrier_at(pointer, "shared::cta")


def _bytes(size: Operand) -> Slot:
    return control(size, u32, values=range(0, 1 << 32, 16))


def _handle(le_id: Operand, data_off: Operand, counter_off: Operand | None = None) -> Group:
    counter = counter_off is not None and control(counter_off, u64, immediate=False)
    return bracket(
        control(le_id, u32, immediate=False), control(data_off, u64, immediate=False), counter
    )


class _Hinted(Op):
    cache_hint: bool = False

    def _policy(self, cache_policy: Operand | None) -> LayoutEntry:
        return self.cache_hint and control(cache_policy, u64)


@instruction(
    f"fabric.try_get.async shared::cta.{_BYTES}.{_HINT}.relaxed.sys.b128", COPY, _FABRIC, _SINCE
)
class TryGet(_Hinted):
    """Copy `size` bytes from a unicast endpoint to shared memory."""

    def __call__(
        self,
        dst: Operand,
        src_le_id: Operand,
        src_data_off: Operand,
        size: Operand,
        bar: Operand,
        *,
        cache_policy: Operand | None = None,
    ) -> Instruction:
        return self.operands(
            _shared(dst),
            _handle(src_le_id, src_data_off),
            _bytes(size),
            _barrier(bar),
            self._policy(cache_policy),
        )


class _Sending(_Hinted):
    multimem: bool = False
    counted: bool = False


@instruction(
    f"fabric.try_put.async {{multimem}}.shared::cta.{_UNITS}.{_SENDING}.{{cp_mask}}"
    ".relaxed.sys.b128",
    COPY,
    _FABRIC,
    _SINCE,
)
class TryPut(_Sending):
    """Copy `size` bytes of shared memory to an endpoint, or with `multimem` a multicast one.

    With `cp_mask`, bit `i` of `bytemask` says whether byte `i` of every 16 is copied.
    """

    cp_mask: bool = False

    def __call__(
        self,
        dst_le_id: Operand,
        dst_data_off: Operand,
        src: Operand,
        size: Operand,
        bar: Operand,
        *,
        dst_counter_off: Operand | None = None,
        bytemask: Operand | None = None,
        cache_policy: Operand | None = None,
    ) -> Instruction:
        return self.operands(
            _handle(dst_le_id, dst_data_off, dst_counter_off if self.counted else None),
            _shared(src),
            _bytes(size),
            _barrier(bar),
            self.cp_mask and control(bytemask, b16),
            self._policy(cache_policy),
        )

    def rules(self) -> Rules:
        if self.counted and self.cp_mask:
            yield "give .counted::bytes or .cp_mask, not both"


@instruction(
    f"fabric.try_red.async {{multimem}}.shared::cta.{_UNITS}.{_SENDING}.relaxed.sys"
    ".{op}.{type}",
    COPY,
    _FABRIC,
    _SINCE,
)
class TryRed(_Sending):
    """Combine `size` bytes of shared memory into an endpoint, element by element."""

    op: Operation
    type: Literal["b32", "b64", "u32", "s32", "u64", "s64", "f16", "bf16", "f32", "f64"]

    def __call__(
        self,
        dst_le_id: Operand,
        dst_data_off: Operand,
        src: Operand,
        size: Operand,
        bar: Operand,
        *,
        dst_counter_off: Operand | None = None,
        cache_policy: Operand | None = None,
    ) -> Instruction:
        return self.operands(
            _handle(dst_le_id, dst_data_off, dst_counter_off if self.counted else None),
            _shared(src),
            _bytes(size),
            _barrier(bar),
            self._policy(cache_policy),
        )

    def rules(self) -> Rules:
        return reduction_rules(self.op, self.type, _RED_TYPES)


@instruction(
    f"fabric.try_pullred.async multimem.shared::cta.{_BYTES}.relaxed.sys"
    ".{op}.acc::{acc}.{type}.sync",
    COPY | COLLECTIVE | Effect.ALIGNED,
    _FABRIC,
    _SINCE,
)
class TryPullred(Op):
    """Combine `size` bytes of all members of a multicast endpoint into shared memory.

    All lanes of the warp run it, with the same operands.
    """

    op: Operation
    type: Literal["b32", "b64", "u32", "s32", "u64", "s64", "f16", "bf16", "f32", "e4m3", "e5m2"]
    acc: Literal["f16", "f32"] | None = None

    def __call__(
        self,
        dst: Operand,
        src_le_id: Operand,
        src_data_off: Operand,
        size: Operand,
        bar: Operand,
        membermask: Operand = 0xFFFFFFFF,
    ) -> Instruction:
        return self.operands(
            _shared(dst),
            _handle(src_le_id, src_data_off),
            _bytes(size),
            _barrier(bar),
            constant(membermask, u32, (0xFFFFFFFF,)),
        )

    def rules(self) -> Rules:
        yield from reduction_rules(self.op, self.type, _PULL_TYPES)
        if self.op == "add" and self.type in ("e4m3", "e5m2"):
            if self.acc != "f16":
                manual = "The syntax sums 8-bit floats only in .f16."
                yield Refusal(f".add of .{self.type} needs .acc::f16", manual=manual)
        elif self.acc and (self.op, self.acc, self.type[-3:]) != ("add", "f32", "f16"):
            yield ".acc::f32 is for .add of 16-bit floats, and .acc::f16 of 8-bit ones"


@instruction(
    f"fabric.try_atom.async shared::cta.{_UNITS}.{_HINT}.relaxed.sys.{{op}}.{{type}}",
    COPY,
    needs("sm_100+", "9.4"),
)
class TryAtom(_Hinted):
    """Combine one element into an endpoint, and put the old value in shared memory.

    The element sits `dst_data_off % 16` bytes into 16 at `smem_src` and `smem_dst`, and the rest
    at `smem_dst` is overwritten too. `cas` compares with those, and stores from the next 16.
    """

    op: Literal[Operation, "exch", "cas"]
    type: Literal["b32", "b64", "b128", "u32", "u64", "f16x2", "bf16x2", "f32", "f64"]

    def __call__(
        self,
        dst_le_id: Operand,
        dst_data_off: Operand,
        smem_dst: Operand,
        smem_src: Operand,
        mbar: Operand,
        *,
        cache_policy: Operand | None = None,
    ) -> Instruction:
        return self.operands(
            _handle(dst_le_id, dst_data_off),
            _shared(smem_dst),
            _shared(smem_src),
            _barrier(mbar),
            self._policy(cache_policy),
        )

    def rules(self) -> Rules:
        return reduction_rules(self.op, self.type, _ATOM_TYPES)


@instruction("fabric.submit op_restrict::{op_restrict}", MEMORY, _FABRIC)
class Submit(NoOperands):
    """Submit this thread's fabric operations so far, or only those that fetch."""

    op_restrict: Literal["fetching"] | None = None


@instruction("fabric.submit.commit_group", ATOMIC, _GROUPS)
class SubmitCommitGroup(NoOperands):
    """Submit this thread's fabric operations so far, and close them as a group."""


@instruction("fabric.wait sync_restrict::read", WAIT, _GROUPS)
class WaitGroup(GroupWait):
    """Wait until all groups but the latest `n` have read their shared memory."""


@instruction("fabric.wait sync_restrict::reads", WAIT, _FABRIC)
class Wait(NoOperands):
    """Wait until the submitted operations have read their shared memory.

    PTX 9.5 deprecates it for `WaitGroup`.
    """
