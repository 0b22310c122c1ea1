"""Moving matrix fragments between shared memory and the registers of a warp."""

from typing import Annotated, Literal

from ptxasm.model import BARRIER, COLLECTIVE, LOAD, STORE, Instruction, Op, Operand, Operands
from ptxasm.model import Result, Results, Rules, address, instruction, needs, read, write
from ptxasm.types import b32

_BLACKWELL = needs("sm_100f sm_110f sm_120f", "8.6")


class _Rows(Op):
    #: The number of matrices.
    num: Annotated[int, (1, 2, 4)]
    trans: bool = False
    space: Literal["shared", "shared::cta"] | None = "shared"


@instruction(
    "ldmatrix sync.aligned.{shape}.x{num}.{trans}.{space}.{type}.{src_fmt}",
    BARRIER | LOAD,
    needs("sm_75+", "6.5"),
    {
        "shared::cta": needs(ptx="7.8"),
        "b8 b8x16": _BLACKWELL,
        "s4": needs("sm_90a sm_100f sm_110f sm_120f", "9.4"),
    },
)
class Ldmatrix(_Rows):
    """Load `num` matrices as `mma` fragments. Lanes 8i to 8i + 7 point at the rows of matrix i.

    `p` is the address of a whole row, 16-byte aligned, and not of the lane's own elements.
    With a `src_fmt`, narrower elements are widened to bytes.
    """

    shape: Literal["m8n8", "m16n16", "m8n16"] = "m8n8"
    type: Literal["b16", "b8", "b8x16", "s8"] = "b16"
    src_fmt: Literal["b6x16_p32", "b4x16_p64", "s4"] | None = None

    def __call__(self, r: Results, p: Operand) -> Instruction:
        count = self.num * (2 if self.shape == "m16n16" else 1)
        row = address(p, self.space, None if self.src_fmt else self.type, alignment=16)
        return self.operands(write(r, b32, count, sink=True), row)

    def rules(self) -> Rules:
        types = {"m8n8": ("b16",), "m16n16": ("b8", "b8x16"), "m8n16": ("b8x16", "s8")}[self.shape]
        if self.type not in types:
            yield f".{self.shape} loads .{' or .'.join(types)}"
        sources = {"b8x16": ("b6x16_p32", "b4x16_p64"), "s8": ("s4",)}.get(self.type)
        if sources and self.src_fmt not in sources:
            yield f".{self.type} is widened from .{' or .'.join(sources)}"
        if self.src_fmt and not sources:
            yield f".{self.type} takes no source format"
        if self.shape == "m16n16" and not self.trans:
            yield ".m16n16 needs .trans"
        if self.shape == "m16n16" and self.num == 4:
            yield ".m16n16 is for .x1 and .x2"
        if self.shape == "m8n16" and self.trans:
            yield ".m8n16 takes no .trans"


@instruction(
    "stmatrix sync.aligned.{shape}.x{num}.{trans}.{space}.{type}",
    BARRIER | STORE,
    needs("sm_90+", "7.8"),
    {"m16n8": _BLACKWELL},
)
class Stmatrix(_Rows):
    """Store `num` matrices of `mma` fragments. Lanes 8i to 8i + 7 point at the rows of matrix i.

    `p` is the address of a whole row, 16-byte aligned, and not of the lane's own elements.
    """

    shape: Literal["m8n8", "m16n8"] = "m8n8"
    type: Literal["b16", "b8"] = "b16"

    def __call__(self, p: Operand, r: Operands) -> Instruction:
        rows = read(r, b32, self.num, immediate=False, padded=True)
        return self.operands(address(p, self.space, self.type, alignment=16), rows)

    def rules(self) -> Rules:
        if (self.shape == "m16n8") != (self.type == "b8"):
            yield ".m8n8 stores .b16, and .m16n8 stores .b8"
        if self.shape == "m16n8" and not self.trans:
            yield ".m16n8 needs .trans"


@instruction("movmatrix sync.aligned.m8n8.trans.b16", COLLECTIVE, needs("sm_75+", "7.8"))
class Movmatrix(Op):
    """Transpose an 8 by 8 matrix of 16-bit elements, of which each lane holds two."""

    def __call__(self, d: Result, a: Operand) -> Instruction:
        return self.operands(write(d, b32), read(a, b32, immediate=False, use="shifted"))
