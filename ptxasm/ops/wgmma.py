"""Matrix products that a warpgroup issues together and waits for later."""

from typing import Annotated, Literal

from ptxasm.model import BARRIER, ISSUE, LOAD, WAIT, Effect, Instruction, NoOperands, Op, Operand
from ptxasm.model import Operands, Results, Rules, Slot, constant, control, instruction, needs
from ptxasm.model import update
from ptxasm.ops._copies import GroupWait
from ptxasm.ops._fragments import fragment, source
from ptxasm.types import pred, s32, u32, u64

_HOPPER = needs("sm_90a", "8.0")
_WARPGROUP = BARRIER | Effect.MEETS_WARPS
_PRODUCT = _WARPGROUP | ISSUE | LOAD | Effect.CROSSABLE

InputType = Literal["f16", "bf16", "tf32", "e4m3", "e5m2", "s8", "u8", "b1"]

# For each type of A: the dense k, the types of B, and the types of the accumulator.
_KINDS = {
    "f16": (16, ("f16",), ("f16", "f32")),
    "bf16": (16, ("bf16",), ("f32",)),
    "tf32": (8, ("tf32",), ("f32",)),
    "e4m3": (32, ("e4m3", "e5m2"), ("f16", "f32")),
    "e5m2": (32, ("e4m3", "e5m2"), ("f16", "f32")),
    "s8": (32, ("s8", "u8"), ("s32",)),
    "u8": (32, ("s8", "u8"), ("s32",)),
    "b1": (256, ("b1",), ("s32",)),
}


@instruction("wgmma.fence sync.aligned", _WARPGROUP | Effect.CROSSABLE, _HOPPER)
class Fence(NoOperands):
    """Order earlier register accesses before the products that follow."""


@instruction("wgmma.commit_group sync.aligned", _WARPGROUP | ISSUE | Effect.CROSSABLE, _HOPPER)
class CommitGroup(NoOperands):
    """Close the group of products issued since the last commit."""


@instruction("wgmma.wait_group sync.aligned", _WARPGROUP | WAIT, _HOPPER)
class WaitGroup(GroupWait):
    """Wait until at most `n` groups are pending. Follow it with `Builder.keep(accumulators)`."""


class _Product(Op):
    n: Annotated[int, range(8, 257, 8)]
    dtype: Literal["f16", "f32", "s32"]
    atype: InputType
    btype: InputType
    satfinite: bool = False
    #: A is four registers, not a descriptor.
    a_in_registers: bool = False

    def rules(self) -> Rules:
        _, btypes, dtypes = _KINDS[self.atype]
        if self.btype not in btypes:
            yield f"A of .{self.atype} goes with B of .{' or .'.join(btypes)}"
        if self.dtype not in dtypes:
            yield f"A of .{self.atype} accumulates in .{' or .'.join(dtypes)}"
        if self.satfinite and self.atype not in ("s8", "u8"):
            yield ".satfinite is for .s8 and .u8"
        if self.dtype == "s32" and self.n > 32 and self.n % 16:
            yield "for integers, an n above 32 is a multiple of 16"
        if self.dtype == "s32" and self.atype != self.btype:
            yield "mixing .s8 and .u8", needs(ptx="8.4")

    def _matrices(self, d: Results, a: Operands, b_desc: Operand) -> tuple[Slot, ...]:
        return (
            update(d, *fragment(self.dtype, self.n // 2)),
            source(a, *fragment(self.atype, _KINDS[self.atype][0] // 2))
            if self.a_in_registers
            else control(a, u64),
            control(b_desc, u64),
        )

    def _controls(self, scale_d: Operand, *immediates: Operand) -> tuple[Slot, ...]:
        scale_a, scale_b, trans_a, trans_b = immediates
        slots = [control(scale_d, pred, values=(0, 1))]
        if self.dtype != "s32":
            slots += constant(scale_a, s32, (-1, 1)), constant(scale_b, s32, (-1, 1))
        if self.atype in ("f16", "bf16"):
            transposed = (trans_b,) if self.a_in_registers else (trans_a, trans_b)
            slots += [constant(flag, s32, (0, 1)) for flag in transposed]
        return tuple(slots)


@instruction(
    "wgmma.mma_async sync.aligned.m64n{n}k{k}.{satfinite}.{dtype}.{atype}.{btype}"
    ".{counts_bits=and}.{counts_bits=popc}",
    _PRODUCT,
    _HOPPER,
)
class MmaAsync(_Product):
    """`d = a * b + d` for 64 rows and `n` columns. Where `scale_d` is false, `d = a * b`."""

    @property
    def k(self) -> int:
        return _KINDS[self.atype][0]

    @property
    def counts_bits(self) -> bool:
        return self.atype == "b1"

    def __call__(
        self,
        d: Results,
        a: Operands,
        b_desc: Operand,
        scale_d: Operand,
        *,
        scale_a: Operand = 1,
        scale_b: Operand = 1,
        trans_a: Operand = 0,
        trans_b: Operand = 0,
    ) -> Instruction:
        controls = self._controls(scale_d, scale_a, scale_b, trans_a, trans_b)
        return self.operands(*self._matrices(d, a, b_desc), *controls)


@instruction(
    "wgmma.mma_async sp.sync.aligned.m64n{n}k{k}.{satfinite}.{dtype}.{atype}.{btype}",
    _PRODUCT,
    needs("sm_90a", "8.2"),
)
class MmaAsyncSparse(_Product):
    """As `MmaAsync` with half of A zero. `sp_meta` places the rest, from the threads `sp_sel`."""

    @property
    def k(self) -> int:
        return 2 * _KINDS[self.atype][0]

    def rules(self) -> Rules:
        if self.atype == "b1":
            yield "there is no sparse product of .b1"
        yield from super().rules()

    def __call__(
        self,
        d: Results,
        a: Operands,
        b_desc: Operand,
        sp_meta: Operand,
        sp_sel: Operand,
        scale_d: Operand,
        *,
        scale_a: Operand = 1,
        scale_b: Operand = 1,
        trans_a: Operand = 0,
        trans_b: Operand = 0,
    ) -> Instruction:
        return self.operands(
            *self._matrices(d, a, b_desc),
            control(sp_meta, u32, immediate=False),
            constant(sp_sel, u32, (0,) if self.k == 64 else (0, 1)),
            *self._controls(scale_d, scale_a, scale_b, trans_a, trans_b),
        )
