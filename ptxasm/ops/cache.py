"""Prefetches, and control of what the caches keep."""

from typing import Literal

from ptxasm.model import BARRIER, HINT, PURE, STORE, Given, Instruction, Op, Operand, Refusal
from ptxasm.model import Result, Rules, address, constant, constant_in, control, instruction, needs
from ptxasm.model import read, write
from ptxasm.model.numbers import content, float_bits
from ptxasm.model.operands import Constant
from ptxasm.ops._copies import SM107
from ptxasm.ops._memory import TENSOR_MAP_ALIGNMENT
from ptxasm.types import f32, u32, u64

_PRIORITIES = needs("sm_80+", "7.4")


@instruction(
    "prefetch {space}.{level}.{valid_addr}",
    HINT,
    since={"L2::evict_last L2::evict_normal": _PRIORITIES, "L1::32B": needs("sm_90+", "9.4")},
)
class Prefetch(Op):
    """Bring the line that holds `a` into a cache. With `L1::32B`, the address must be valid."""

    level: Literal["L1", "L2", "L1::32B", "L2::evict_last", "L2::evict_normal"] = "L2"
    space: Literal["global", "local"] | None = "global"

    @property
    def valid_addr(self) -> bool:
        return self.level == "L1::32B"

    def __call__(self, a: Operand) -> Instruction:
        return self.operands(address(a, self.space))

    def rules(self) -> Rules:
        if self.level.startswith("L2::") and self.space != "global":
            manual = "That syntax of prefetch states .global."
            yield Refusal("an eviction priority needs .global", manual=manual)
        if self.valid_addr and self.space == "local":
            yield ".L1::32B is for .global or generic addresses"


@instruction("prefetch {space}.tensormap", HINT, needs("sm_90+", "8.0"))
class PrefetchTensormap(Op):
    """Fetch the tensor map at `a` ahead of the copies that use it."""

    space: Literal["const", "param"] | None = None

    def __call__(self, a: Operand) -> Instruction:
        return self.operands(address(a, self.space, alignment=TENSOR_MAP_ALIGNMENT))


@instruction("prefetchu L1", HINT)
class Prefetchu(Op):
    """Bring the line that holds the generic address `a` into the uniform cache."""

    def __call__(self, a: Operand) -> Instruction:
        return self.operands(address(a, None))


class _InGlobal(Op):
    space: Literal["global"] | None = "global"


class _Line(_InGlobal):
    def __call__(self, a: Operand, size: Operand = 128) -> Instruction:
        return self.operands(address(a, self.space, alignment=128), constant(size, u32, (128,)))


@instruction("applypriority {space}.L2::evict_normal", HINT, _PRIORITIES)
class ApplyPriority(_Line):
    """Set the 128 bytes at `a`, which is aligned to 128, back to the normal priority in L2."""


@instruction("applypriority.async.bulk {space}.bulk_group.L2::evict_normal", BARRIER | HINT, SM107)
class ApplyPriorityBulk(_InGlobal):
    """Set `size` bytes back to the normal priority in L2, as part of the next bulk group.

    `a` is aligned to 128 bytes, and `size` is a multiple of 16.
    """

    def __call__(self, a: Operand, size: Operand) -> Instruction:
        return self.operands(
            address(a, self.space, alignment=128), control(size, u32, values=range(0, 1 << 20, 16))
        )


@instruction("discard {space}.L2", STORE, _PRIORITIES)
class Discard(_Line):
    """Let L2 drop the 128 aligned bytes at `a`. They are undefined until they are next written."""


class _Policy(Op):
    primary: Literal["evict_last", "evict_normal", "evict_first", "evict_unchanged"]
    secondary: Literal["evict_first", "evict_unchanged"] | None = None


@instruction("createpolicy.fractional L2::{primary}.L2::{secondary}.b64", PURE, _PRIORITIES)
class CreatePolicyFractional(_Policy):
    """Make a cache policy under which `fraction` of the accesses, or all, get `primary`."""

    def __call__(self, cache_policy: Result, fraction: Operand | None = None) -> Instruction:
        return self.operands(write(cache_policy, u64), read(fraction, f32, optional=True))

    def check(self, given: Given) -> Rules:
        # The bits of positive floats compare as the numbers do.
        fraction, one = given.get("fraction"), float_bits(1.0, f32)
        if isinstance(fraction, Constant) and not 0 < content(fraction, f32) <= one:
            yield f"the fraction is above 0 and at most 1.0, not {fraction.text}"


@instruction("createpolicy.range {space}.L2::{primary}.L2::{secondary}.b64", PURE, _PRIORITIES)
class CreatePolicyRange(_Policy):
    """Make a cache policy under which `primary_size` bytes from `a` get `primary`.

    The rest of `total_size` bytes from `a`, and as many before `a`, get `secondary`.
    """

    space: Literal["global"] | None = "global"

    def __call__(
        self, cache_policy: Result, a: Operand, primary_size: Operand, total_size: Operand
    ) -> Instruction:
        return self.operands(
            write(cache_policy, u64),
            address(a, self.space),
            control(primary_size, u32),
            control(total_size, u32),
        )

    def check(self, given: Given) -> Rules:
        primary, total = constant_in(given, "primary_size"), constant_in(given, "total_size")
        if primary is not None and total is not None and primary > total:
            yield f"primary_size ({primary}) is at most total_size ({total}), which includes it"


@instruction("createpolicy.cvt L2.b64", PURE, _PRIORITIES)
class CreatePolicyCvt(Op):
    """Make a cache policy from an access property of the CUDA API."""

    def __call__(self, cache_policy: Result, access_property: Operand) -> Instruction:
        return self.operands(write(cache_policy, u64), control(access_property, u64))
