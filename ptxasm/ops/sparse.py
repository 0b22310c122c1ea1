"""Structured sparsity in registers: `cdata` has the kept elements, and `mdata` their places."""

from typing import Annotated, Literal

from ptxasm.model import Effect, Instruction, Op, Operand, Operands, Refusal, Results, Rules
from ptxasm.model import control, instruction, needs, read, write
from ptxasm.types import b32, u32

_MOST_REGISTERS = 253


class _Sparse(Op):
    elemsize: Literal["b8", "b16"]
    idxsize: Literal["b2", "b4"]
    num: Annotated[int, (1, 2, 4, 8, 16, 32, 64)]

    def _registers(self, kept: int, dense: int) -> tuple[int, int, int]:
        """The sizes of mdata, cdata and data, from the elements of one repeat."""
        element, index = int(self.elemsize[1:]), int(self.idxsize[1:])
        mdata, cdata, data = (
            -(-bits * self.num // 32) for bits in (kept * index, kept * element, dense * element)
        )
        return mdata, cdata, data


@instruction("spcompress {elemsize}.{idxsize}.sp::2:4.x{num}", Effect.APART, needs("sm_107a"))
class Spcompress(_Sparse):
    """Keep two of each four elements of `data`. `spdesc` says which, and gives their exact type.

    Each repeat is two registers of `data`.
    """

    def __call__(
        self, mdata: Results, cdata: Results, data: Operands, spdesc: Operand
    ) -> Instruction:
        kept = 32 // int(self.elemsize[1:])
        sizes = self._registers(kept, 2 * kept)
        return self.operands(
            write(mdata, b32, sizes[0]),
            write(cdata, b32, sizes[1]),
            read(data, b32, sizes[2], immediate=False, use="shifted"),
            control(spdesc, u32, immediate=False),
        )


@instruction(
    "spdecompress {elemsize}.{idxsize}.sp::{spfactor}.x{num}", Effect.APART, needs("sm_107a")
)
class Spdecompress(_Sparse):
    """Spread `cdata` over `data`, with zeros between. A `spfactor` of 2:4 makes four of two."""

    spfactor: Literal["1:2", "1:4", "1:8", "1:16", "2:4", "2:8", "2:16", "4:8", "4:16"]

    def __call__(self, data: Results, mdata: Operands, cdata: Operands) -> Instruction:
        sizes = self._registers(*map(int, self.spfactor.split(":")))
        return self.operands(
            write(data, b32, sizes[2]),
            control(mdata, b32, sizes[0], immediate=False),
            read(cdata, b32, sizes[1], immediate=False, use="shifted"),
        )

    def rules(self) -> Rules:
        kept, dense = map(int, self.spfactor.split(":"))
        element = int(self.elemsize[1:])
        if kept * element > 32:
            yield Refusal(f"{kept} elements of .{self.elemsize} do not fit one register", "use .b8")
        if self.idxsize == "b2" and dense > 4:
            yield f"places among {dense} elements need .b4"
        if not 32 <= (bits := dense * element * self.num) <= 4096:
            yield Refusal(f"data has 32 to 4096 bits, not {bits}", "change the number of repeats")
        if (total := sum(self._registers(kept, dense))) > _MOST_REGISTERS:
            yield f"the operands have at most {_MOST_REGISTERS} registers, not {total}"
