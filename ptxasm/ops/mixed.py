"""Floating-point arithmetic whose operands differ in type: 16 with 32 bits, and FP8, FP6 and FP4.

The classes that end in `X4` work on four lanes. `e2m1x4` packs them into 16 bits, and `e2m1p4x4`
gives each the low half of a byte. Without `satfinite`, an `e4m3` result that overflows is NaN.
"""

from typing import Literal

from ptxasm.errors import either
from ptxasm.model import PURE, Instruction, Op, Operand, Refusal, Result, Rules, instruction, needs
from ptxasm.model import read, write
from ptxasm.ops._arithmetic import RUBIN, only_for

_SM100, _LANES = needs("sm_100+", "8.6"), needs("sm_100a sm_103a", "9.4")

Rounding = Literal["rn", "rz", "rm", "rp"]
Pair = Literal["f32x2", "f16x2", "bf16x2"]
Fp8x4 = Literal["e4m3x4", "e5m2x4"]
AnyX4 = Literal[Fp8x4, "e3m2x4", "e2m3x4", "e2m1x4", "e2m1p4x4", "ue8m0x4"]

#: For each result, the types that follow it in the opcode.
_NARROWED = ["f32x2.f32x2"]
_SUMS = {
    "f32": ["f16", "bf16"],
    "f32x2": ["f16x2.f32x2", "bf16x2.f32x2"],
    "f16x2": _NARROWED,
    "bf16x2": _NARROWED,
}
_PRODUCTS = {"f16x2": [*_NARROWED, "f16x2.bf16x2"], "bf16x2": [*_NARROWED, "bf16x2.f16x2"]}
_FUSED = {"f32": ["f16", "bf16"], "f32x2": ["f16x2.f32x2.f32x2", "bf16x2.f32x2.f32x2"]}


def _sources(table: dict[str, list[str]], dtype: str, *types: str | None) -> Rules:
    if ".".join(filter(None, types)) not in table[dtype]:
        yield f"a .{dtype} result is followed by {either(table[dtype])}"
    yield _SM100 if dtype == "f32" else RUBIN


def _narrowing(dtype: str, atype: str, rnd: str | None, ftz: bool, manual: str = "") -> Rules:
    if atype != "f32x2":
        if ftz:
            yield ".ftz is only for a .f16x2 result from .f32x2"
    elif rnd != "rz" or ftz != (dtype == "f16x2"):
        cause = f"a .{dtype} result from .f32x2 takes exactly .rz{'.ftz' * (dtype == 'f16x2')}"
        yield Refusal(cause, manual=manual)


class _Sum(Op):
    dtype: Literal["f32", Pair] = "f32"
    atype: Literal["f16", "bf16", Pair]
    ctype: Literal["f32x2"] | None = None
    rnd: Rounding | None = None
    ftz: bool = False
    sat: bool = False

    def __call__(self, d: Result, a: Operand, c: Operand) -> Instruction:
        return self.operands(
            write(d, self.dtype), read(a, self.atype), read(c, self.ctype or self.dtype)
        )

    def rules(self) -> Rules:
        yield from _sources(_SUMS, self.dtype, self.atype, self.ctype)
        manual = "A narrowing sum states its .rz."
        yield from _narrowing(self.dtype, self.atype, self.rnd, self.ftz, manual)
        yield from only_for(self.sat and "sat", self.dtype, "f32")


@instruction("add {rnd}.{ftz}.{sat}.{dtype}.{atype}.{ctype}", PURE)
class Add(_Sum):
    """`a + c` in 32 bits, with `a` widened or the result narrowed. Packed types name `ctype`."""


@instruction("sub {rnd}.{ftz}.{sat}.{dtype}.{atype}.{ctype}", PURE)
class Sub(_Sum):
    """`a - c` in 32 bits, with `a` widened or the result narrowed. Packed types name `ctype`."""


class _Product(Op):
    dtype: str
    atype: str
    ctype: str

    def __call__(self, d: Result, a: Operand, c: Operand) -> Instruction:
        return self.operands(write(d, self.dtype), read(a, self.atype), read(c, self.ctype))


@instruction("mul {ftz}.{rnd}.{dtype}.{atype}.{ctype}", PURE)
class Mul(_Product):
    """`a * c` for pairs: narrowed from `f32x2`, or with `c` converted to the type of `a`."""

    dtype: Literal["f16x2", "bf16x2"]
    atype: Pair
    ctype: Pair
    rnd: Literal["rz"] | None = None
    ftz: bool = False

    def rules(self) -> Rules:
        yield from _sources(_PRODUCTS, self.dtype, self.atype, self.ctype)
        yield from _narrowing(self.dtype, self.atype, self.rnd, self.ftz)
        yield from only_for(self.rnd, self.atype, "f32x2")


@instruction("fma {rnd}.{sat}.{dtype}.{atype}.{btype}.{ctype}", PURE)
class Fma(Op):
    """`a * b + c` in 32 bits, rounded once.

    For an `f32` result, `a` and `b` are both of `atype`. For `f32x2` only `a` is narrow, and
    `btype` and `ctype` are named.
    """

    dtype: Literal["f32", "f32x2"] = "f32"
    atype: Literal["f16", "bf16", "f16x2", "bf16x2"]
    btype: Literal["f32x2"] | None = None
    ctype: Literal["f32x2"] | None = None
    rnd: Rounding = "rn"
    sat: bool = False

    def __call__(self, d: Result, a: Operand, b: Operand, c: Operand) -> Instruction:
        return self.operands(
            write(d, self.dtype),
            read(a, self.atype),
            read(b, self.btype or self.atype),
            read(c, self.dtype),
        )

    def rules(self) -> Rules:
        yield from _sources(_FUSED, self.dtype, self.atype, self.btype, self.ctype)
        yield from only_for(self.sat and "sat", self.dtype, "f32")


class _Lanes(Op):
    dtype: Fp8x4
    atype: AnyX4
    rnd: Literal["rn"] | None = None
    satfinite: bool = False

    def __call__(self, d: Result, a: Operand, c: Operand) -> Instruction:
        return self.operands(write(d, self.dtype), read(a, self.atype), read(c, self.dtype))


@instruction("add {rnd}.{satfinite}.{dtype}.{atype}", PURE, _LANES)
class AddX4(_Lanes):
    """`a + c` in four lanes, where `c` has the type of the result."""


@instruction("sub {rnd}.{satfinite}.{dtype}.{atype}", PURE, _LANES)
class SubX4(_Lanes):
    """`a - c` in four lanes, where `c` has the type of the result."""


@instruction("mul {rnd}.{satfinite}.{dtype}.{atype}.{ctype}", PURE, _LANES)
class MulX4(_Product):
    """`a * c` in four lanes."""

    dtype: Fp8x4
    atype: AnyX4
    ctype: AnyX4
    rnd: Literal["rn"] | None = None
    satfinite: bool = False


@instruction("fma {rnd}.{satfinite}.{dtype}.{atype}.{btype}", PURE, _LANES)
class FmaX4(Op):
    """`a * b + c` in four lanes, rounded once, where `c` has the type of the result."""

    dtype: Fp8x4
    atype: AnyX4
    btype: AnyX4
    rnd: Literal["rn"] | None = None
    satfinite: bool = False

    def __call__(self, d: Result, a: Operand, b: Operand, c: Operand) -> Instruction:
        return self.operands(
            write(d, self.dtype), read(a, self.atype), read(b, self.btype), read(c, self.dtype)
        )
