"""Integer arithmetic. A packed type such as `s16x2` works on each lane of a 32-bit register."""

from typing import Literal

from ptxasm.model import PURE, Instruction, Op, Operand, Result, Rules
from ptxasm.model import instruction, needs, read, write
from ptxasm.ops._arithmetic import Binary, Ternary, Unary, only_for
from ptxasm.types import s32, u32

_SM90, _BYTE_LANES = needs("sm_90+", "8.0"), needs("sm_107f sm_120f", "9.2")
_SINCE = {"u16x2 s16x2 relu": _SM90, "u8x4 s8x4": _BYTE_LANES}

Integer = Literal["u16", "u32", "u64", "s16", "s32", "s64"]
Word = Literal["u32", "s32"]
Halves = Literal["u16x2", "s16x2"]
Bytes = Literal["u8x4", "s8x4"]


@instruction("add {sat}.{type}", PURE, since=_SINCE)
class Add(Binary):
    """`a + b`, which wraps around unless `sat` clamps it."""

    type: Literal[Integer, Halves, Bytes]
    sat: bool = False

    def rules(self) -> Rules:
        yield from only_for(self.sat and "sat", self.type, "s32 u32 u16x2 s16x2 u8x4 s8x4")
        if self.sat and self.type != "s32":
            yield _BYTE_LANES


@instruction("sub {sat}.{type}", PURE, since=_SINCE)
class Sub(Binary):
    """`a - b`, which wraps around unless `sat` clamps it."""

    type: Literal[Integer, Bytes]
    sat: bool = False

    def rules(self) -> Rules:
        return only_for(self.sat and "sat", self.type, "s32 u8x4 s8x4")


class _Product(Op):
    type: Integer
    mode: Literal["lo", "hi", "wide"] = "lo"

    @property
    def product(self) -> str:
        return f"{self.type[0]}{2 * int(self.type[1:])}" if self.mode == "wide" else self.type

    def rules(self) -> Rules:
        return only_for(self.mode == "wide" and "wide", self.type, "u16 u32 s16 s32")


def _saturation(sat: bool, mode: str, type: str) -> Rules:
    if sat and (mode, type) != ("hi", "s32"):
        yield ".sat is only for .hi with .s32"


@instruction("mul {mode} {type}", PURE)
class Mul(_Product):
    """The low half of `a * b`, its high half, or with `wide` all of it."""

    def __call__(self, d: Result, a: Operand, b: Operand) -> Instruction:
        return self.operands(write(d, self.product), read(a, self.type), read(b, self.type))


@instruction("mad {mode} {sat}.{type}", PURE)
class Mad(_Product):
    """`c` plus what `mul` gives for `a` and `b`. With `wide`, `c` is as wide as `d`."""

    sat: bool = False

    def __call__(self, d: Result, a: Operand, b: Operand, c: Operand) -> Instruction:
        return self.operands(
            write(d, self.product), read(a, self.type), read(b, self.type), read(c, self.product)
        )

    def rules(self) -> Rules:
        yield from super().rules()
        yield from _saturation(self.sat, self.mode, self.type)


@instruction("clmad {mode} {type}", PURE, needs("sm_80+", "9.3"))
class Clmad(Ternary):
    """Half of the carryless product of `a` and `b`, XOR `c`."""

    type: Literal["u64"] = "u64"
    mode: Literal["lo", "hi"] = "lo"


@instruction("mul24 {mode} {type}", PURE)
class Mul24(Binary):
    """Multiply 24-bit numbers. Of the 48-bit product, `hi` is bits 16 to 47."""

    type: Word
    mode: Literal["lo", "hi"] = "lo"


@instruction("mad24 {mode} {sat}.{type}", PURE)
class Mad24(Ternary):
    """`c` plus what `mul24` gives for `a` and `b`."""

    type: Word
    mode: Literal["lo", "hi"] = "lo"
    sat: bool = False

    def rules(self) -> Rules:
        return _saturation(self.sat, self.mode, self.type)


@instruction("sad {type}", PURE)
class Sad(Ternary):
    """`|a - b| + c`."""

    type: Integer


@instruction("div {type}", PURE)
class Div(Binary):
    """`a / b`. Dividing by zero gives an unspecified value and no trap."""

    type: Integer


@instruction("rem {type}", PURE)
class Rem(Binary):
    """The remainder of `a / b`. Its sign for negative operands is up to the machine."""

    type: Integer


@instruction("abs {type}", PURE)
class Abs(Unary):
    """`|a|`."""

    type: Literal["s16", "s32", "s64"]


@instruction("neg {type}", PURE, since=_SINCE)
class Neg(Unary):
    """`-a`."""

    type: Literal["s16", "s32", "s64", "s8x4"]


class _Extreme(Binary):
    type: Literal[Integer, Halves, Bytes]
    relu: bool = False

    def rules(self) -> Rules:
        return only_for(self.relu and "relu", self.type, "s32 s16x2 s8x4")


@instruction("min {relu}.{type}", PURE, since=_SINCE)
class Min(_Extreme):
    """The lesser of `a` and `b`. `relu` raises a negative result to 0."""


@instruction("max {relu}.{type}", PURE, since=_SINCE)
class Max(_Extreme):
    """The greater of `a` and `b`. `relu` raises a negative result to 0."""


class _Dot(Op):
    atype: Word
    btype: Word

    def __call__(self, d: Result, a: Operand, b: Operand, c: Operand) -> Instruction:
        total = u32 if self.atype == self.btype == "u32" else s32
        return self.operands(
            write(d, total), read(a, self.atype), read(b, self.btype), read(c, total)
        )


@instruction("dp4a {atype}.{btype}", PURE)
class Dp4a(_Dot):
    """`c` plus the dot product of the four bytes of `a` and of `b`. The types give their signs."""


@instruction("dp2a {mode} {atype}.{btype}", PURE)
class Dp2a(_Dot):
    """`c` plus the dot product of the halves of `a` and the two low or high bytes of `b`."""

    mode: Literal["lo", "hi"]
