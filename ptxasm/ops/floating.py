"""Floating-point arithmetic in one type, from bfloat to double, alone or in packed pairs.

`ftz` treats subnormal operands and results as zero, and `sat` clamps a result to [0, 1].
"""

from typing import Literal

from ptxasm.model import PURE, Given, Instruction, Op, Operand, Refusal, Result, Rules, instruction
from ptxasm.model import needs, read, write
from ptxasm.ops._arithmetic import Binary, Ternary, Unary, only_for
from ptxasm.types import pred

_SM80 = needs("sm_80+", "7.0")
_SINCE = {"f32x2": needs("sm_100+", "8.6"), "bf16 bf16x2": needs("sm_90+", "7.8")}
_FMA_SINCE = {**_SINCE, "bf16 bf16x2": _SM80, "relu": _SM80, "oob": needs("sm_90+", "8.1")}
_SIGN_SINCE = {"bf16 bf16x2": _SM80}
_EXTREME_SINCE = {"f16 f16x2 bf16 bf16x2 NaN": _SM80, "xorsign": needs("sm_86+", "7.2")}
_HALVES = "f16 f16x2 bf16 bf16x2"

Rounding = Literal["rn", "rz", "rm", "rp"]
Float = Literal["f32", "f64", "f16", "f16x2", "bf16", "bf16x2"]


def _rounded(type: str, rnd: str | None, ftz: bool, sat: bool, manual: str = "") -> Rules:
    yield from only_for(rnd != "rn" and rnd, type, "f32 f32x2 f64", manual)
    yield from only_for(ftz and "ftz", type, "f32 f32x2 f16 f16x2")
    yield from only_for(sat and "sat", type, "f32 f16 f16x2")


class _Basic(Binary):
    type: Literal[Float, "f32x2"]
    rnd: Rounding | None = None
    ftz: bool = False
    sat: bool = False

    def rules(self) -> Rules:
        return _rounded(self.type, self.rnd, self.ftz, self.sat)


@instruction("add {rnd}.{ftz}.{sat}.{type}", PURE, since=_SINCE)
class Add(_Basic):
    """`a + b`. With no `rnd` it rounds to nearest, and ptxas may fuse it with a `mul`."""


@instruction("sub {rnd}.{ftz}.{sat}.{type}", PURE, since=_SINCE)
class Sub(_Basic):
    """`a - b`. With no `rnd` it rounds to nearest, and ptxas may fuse it with a `mul`."""


@instruction("mul {rnd}.{ftz}.{sat}.{type}", PURE, since=_SINCE)
class Mul(_Basic):
    """`a * b`. With no `rnd` it rounds to nearest, and ptxas may fuse it with an `add`."""


@instruction("fma {rnd}.{oob}.{ftz}.{sat}.{relu}.{type}", PURE, since=_FMA_SINCE)
class Fma(Ternary):
    """`a * b + c`, rounded once.

    `relu` raises a negative result to 0. `oob` gives 0 if an operand is the NaN with which a
    tensor load fills what is out of bounds.
    """

    type: Literal[Float, "f32x2"]
    rnd: Rounding = "rn"
    ftz: bool = False
    sat: bool = False
    relu: bool = False
    oob: bool = False

    def rules(self) -> Rules:
        manual = "A bfloat fma rounds to nearest." * self.type.startswith("bf16")
        yield from _rounded(self.type, self.rnd, self.ftz, self.sat, manual)
        yield from only_for(self.relu and "relu", self.type, _HALVES)
        yield from only_for(self.oob and "oob", self.type, _HALVES)
        if self.sat and self.relu:
            yield "take one of .sat and .relu"
        if self.oob and (self.ftz or self.sat):
            manual = "Of the clamps, fma.oob has only .relu." * (not self.ftz)
            yield Refusal(".oob takes neither .ftz nor .sat", manual=manual)


@instruction("mad {rnd}.{ftz}.{sat}.{type}", PURE)
class Mad(Ternary):
    """The same as `fma`."""

    type: Literal["f32", "f64"]
    rnd: Rounding = "rn"
    ftz: bool = False
    sat: bool = False

    def rules(self) -> Rules:
        return _rounded(self.type, self.rnd, self.ftz, self.sat)


@instruction("div {rnd}.{ftz}.{type}", PURE)
class Div(Binary):
    """`a / b`. `approx` is within 2 ulp, but only while `|b|` is from 2**-126 to 2**126."""

    type: Literal["f32", "f64"]
    rnd: Literal[Rounding, "approx"] = "rn"
    ftz: bool = False

    def rules(self) -> Rules:
        yield from only_for(self.rnd == "approx" and "approx", self.type, "f32")
        yield from only_for(self.ftz and "ftz", self.type, "f32")


@instruction("div.full {ftz}.{type}", PURE)
class DivFull(Binary):
    """`a / b` to within 2 ulp, over the whole range."""

    type: Literal["f32"] = "f32"
    ftz: bool = False


class _Sign(Unary):
    type: Float
    ftz: bool = False

    def rules(self) -> Rules:
        return only_for(self.ftz and "ftz", self.type, "f32 f16 f16x2")


@instruction("abs {ftz}.{type}", PURE, since={**_SIGN_SINCE, "f16 f16x2": needs(ptx="6.5")})
class Abs(_Sign):
    """`|a|`."""


@instruction("neg {ftz}.{type}", PURE, since=_SIGN_SINCE)
class Neg(_Sign):
    """`-a`."""


class _Extreme(Op):
    type: Float
    ftz: bool = False
    nan: bool = False
    xorsign: bool = False
    abs: bool = False

    def __call__(self, d: Result, a: Operand, b: Operand, c: Operand | None = None) -> Instruction:
        third = self.type == "f32" and not self.xorsign
        return self.operands(
            write(d, self.type),
            read(a, self.type),
            read(b, self.type),
            third and read(c, self.type, optional=not self.abs),
        )

    def rules(self) -> Rules:
        yield from only_for(self.ftz and "ftz", self.type, "f32 f16 f16x2")
        yield from only_for(self.nan and "NaN", self.type, f"f32 {_HALVES}")
        yield from only_for(self.xorsign and "xorsign", self.type, f"f32 {_HALVES}")
        if self.xorsign and not self.abs:
            yield ".xorsign needs .abs"
        if self.abs and not self.xorsign:
            yield from only_for("abs without .xorsign", self.type, "f32")
            yield _THREE_SOURCES

    def check(self, given: Given) -> Rules:
        return [_THREE_SOURCES] if "c" in given else []


_THREE_SOURCES = "min or max of three numbers", needs("sm_100+", "8.8")


@instruction("min {ftz}.{nan=NaN}.{xorsign}.{abs}.{type}", PURE, since=_EXTREME_SINCE)
class Min(_Extreme):
    """The least of two numbers, or of three in `f32`. It passes over a NaN unless `nan` is set.

    `abs` compares magnitudes. With two sources it needs `xorsign`, which gives the result the sign
    of their product.
    """


@instruction("max {ftz}.{nan=NaN}.{xorsign}.{abs}.{type}", PURE, since=_EXTREME_SINCE)
class Max(_Extreme):
    """The greatest of two numbers, or of three in `f32`. The qualifiers are as for `min`."""


@instruction("copysign {type}", PURE)
class Copysign(Binary):
    """The sign of `a` on the magnitude of `b`, which is the opposite order to C's `copysign`."""

    type: Literal["f32", "f64"]


@instruction("testp {op}.{type}", PURE)
class Testp(Op):
    """Whether `a` is of a class of numbers. Zero counts as `normal`."""

    op: Literal["finite", "infinite", "number", "notanumber", "normal", "subnormal"]
    type: Literal["f32", "f64"]

    def __call__(self, p: Result, a: Operand) -> Instruction:
        return self.operands(write(p, pred), read(a, self.type))
