"""Moving data between tensor memory and registers."""

from typing import Annotated, Literal

from ptxasm.model import BARRIER, LOAD, STORE, Effect, Instruction, Op, Operand, Operands, Result
from ptxasm.model import Results, Rules, Slot, address, constant, instruction, needs, read, write
from ptxasm.ops.tcgen05._common import TCGEN05
from ptxasm.types import Type, b32, f32, u32

_LOAD, _STORE = (BARRIER | access | Effect.CROSSABLE for access in (LOAD, STORE))
_REGISTERS_PER_REPEAT = {"16x128b": 2, "16x256b": 4}


def _cells(taddr: Operand, type: Type | str) -> Slot:
    # The address counts columns, not bytes, so it needs no alignment.
    return address(taddr, "tmem", type, alignment=1)


class _Transfer(Op):
    #: Lanes, then bits in each. `16x32bx2` is two accesses, `half_split_offset` columns apart.
    shape: Literal["32x32b", "16x64b", "16x128b", "16x256b", "16x32bx2"] = "32x32b"
    #: How often the shape repeats along the columns.
    num: Annotated[int, (1, 2, 4, 8, 16, 32, 64, 128)]

    @property
    def _count(self) -> int:
        return self.num * _REGISTERS_PER_REPEAT.get(self.shape, 1)

    def _split(self, half_split_offset: Operand | None) -> Slot | Literal[False]:
        return self.shape == "16x32bx2" and constant(half_split_offset, u32)

    def rules(self) -> Rules:
        if self._count > 128:
            yield f".{self.shape} goes up to .x{128 * self.num // self._count}"


@instruction("tcgen05.ld sync.aligned.{shape}.x{num}.{pack=pack::16b}.b32", _LOAD, TCGEN05)
class Ld(_Transfer):
    """Start a load into `r`, which is valid only after `WaitLd`. All lanes give the same `taddr`.

    Warp i of a warpgroup reaches lanes 32i to 32i + 31 only. `pack` joins the low halves of two
    columns.
    """

    pack: bool = False

    def __call__(
        self, r: Results, taddr: Operand, half_split_offset: Operand | None = None
    ) -> Instruction:
        return self.operands(
            write(r, b32, self._count), _cells(taddr, b32), self._split(half_split_offset)
        )


@instruction("tcgen05.st sync.aligned.{shape}.x{num}.{unpack=unpack::16b}.b32", _STORE, TCGEN05)
class St(_Transfer):
    """Start a store of `r`, which `WaitSt` completes. The rules for lanes are those of `Ld`."""

    unpack: bool = False

    def __call__(
        self, taddr: Operand, r: Operands, half_split_offset: Operand | None = None
    ) -> Instruction:
        return self.operands(
            _cells(taddr, b32),
            self._split(half_split_offset),
            read(r, b32, self._count, immediate=False, padded=True),
        )


@instruction(
    "tcgen05.ld.red sync.aligned.{shape}.x{num}.{op}.{abs}.{nan=NaN}.{type}",
    _LOAD,
    needs("sm_103f sm_110f", "8.8"),
)
class LdRed(_Transfer):
    """As `Ld`, and `redval` gets the least or greatest of the thread's values."""

    shape: Literal["32x32b", "16x32bx2"] = "32x32b"
    num: Annotated[int, (2, 4, 8, 16, 32, 64, 128)]
    op: Literal["min", "max"]
    abs: bool = False
    nan: bool = False
    type: Literal["f32", "u32", "s32"]

    def __call__(
        self, r: Results, redval: Result, taddr: Operand, half_split_offset: Operand | None = None
    ) -> Instruction:
        return self.operands(
            write(r, self.type, self.num),
            write(redval, self.type),
            _cells(taddr, self.type),
            self._split(half_split_offset),
        )

    def rules(self) -> Rules:
        if self.type != "f32" and (self.abs or self.nan):
            yield ".abs and .NaN are for .f32"


class _Compressing(Op):
    num: Annotated[int, (4, 8, 16, 32, 64, 128)]
    op: Literal["min", "max"]
    abs: bool = False

    def _compressed(self, mdata: Results, cdata: Results) -> tuple[Slot, ...]:
        return write(mdata, b32, -(-self.num // 32)), write(cdata, f32, self.num // 2)


_COMPRESSING = "sync.aligned.32x32b.x{num}.{op}.sp::2:4.{abs}"


@instruction(f"tcgen05.ld.spcompress {_COMPRESSING}.f32.b2", _LOAD, needs("sm_107a"))
class LdSpcompress(_Compressing):
    """As `Ld`, but of each four columns `cdata` gets the two that `op` picks, and `mdata` which."""

    def __call__(self, mdata: Results, cdata: Results, taddr: Operand) -> Instruction:
        return self.operands(*self._compressed(mdata, cdata), _cells(taddr, f32))


@instruction(
    f"tcgen05.ld.red.spcompress {_COMPRESSING}.{{nan=NaN}}.f32.b2", _LOAD, needs("sm_107a")
)
class LdRedSpcompress(_Compressing):
    """`LdSpcompress` and `LdRed` in one, both with `op`."""

    nan: bool = False

    def __call__(
        self, mdata: Results, cdata: Results, redval: Result, taddr: Operand
    ) -> Instruction:
        return self.operands(
            *self._compressed(mdata, cdata), write(redval, f32), _cells(taddr, f32)
        )
