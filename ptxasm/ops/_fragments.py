"""What `mma`, `wmma` and `wgmma` share: element types, and the registers that hold them."""

from typing import Literal

from ptxasm.model import Operands, Slot, read
from ptxasm.types import Type, bf16x2, f16x2, f32, f64, s32, u32

Layout = Literal["row", "col"]
Rounding = Literal["rn", "rz", "rm", "rp"]

BITS = {
    "f64": 64, "f32": 32, "s32": 32, "tf32": 32, "f16": 16, "bf16": 16, "s8": 8, "u8": 8,
    "e4m3": 8, "e5m2": 8, "e3m2": 6, "e2m3": 6, "e2m1": 4, "s4": 4, "u4": 4, "b1": 1,
}  # fmt: skip
_REGISTERS = {"f64": f64, "f32": f32, "s32": s32, "f16": f16x2, "bf16": bf16x2}


def fragment(element: str, count: int, bits: int | None = None) -> tuple[Type, int]:
    """The type and number of registers for `count` elements, each padded to `bits`."""
    register = _REGISTERS.get(element, u32)
    return register, count * (bits or BITS[element]) // register.bits


def source(operand: Operands, type: Type, count: int, *, padded: bool = True) -> Slot:
    """A fragment that is read. Where elements are packed, ptxas refuses a vector of only constants.

    In instructions that ptxas emulates it refuses any constant there; give those `padded=False`.
    """
    packed = type not in (f32, f64, s32)
    return read(operand, type, count, immediate=not packed, padded=packed and padded)


def dimensions(shape: str) -> tuple[int, int, int]:
    """M, N and K of a shape such as `m16n8k16`."""
    m, n, k = map(int, shape[1:].replace("n", "k").split("k"))
    return m, n, k
