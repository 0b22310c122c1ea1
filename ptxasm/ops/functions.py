"""Reciprocals, roots and transcendental functions. `ftz` treats subnormal numbers as zero."""

from typing import ClassVar, Literal

from ptxasm.model import PURE, Refusal, Rules, instruction, needs
from ptxasm.ops._arithmetic import Unary, only_for

_SM75 = needs("sm_75+", "7.0")
_SINCE = {"f16 f16x2": _SM75, "bf16 bf16x2": needs("sm_90+", "7.8")}

Precision = Literal["rn", "rz", "rm", "rp", "approx"]
Narrow = Literal["f32", "f16", "f16x2", "bf16", "bf16x2"]


@instruction("rcp {rnd}.{ftz}.{type}", PURE)
class Rcp(Unary):
    """`1 / a`. In `f64`, `approx` reads and computes only the high 32 bits."""

    type: Literal["f32", "f64"]
    rnd: Precision = "rn"
    ftz: bool = False

    def rules(self) -> Rules:
        if self.type == "f64" and self.ftz != (self.rnd == "approx"):
            manual = "A rounded rcp has .ftz only for .f32." * self.ftz
            yield Refusal("for .f64, .approx and .ftz come together or not at all", manual=manual)


@instruction("sqrt {rnd}.{ftz}.{type}", PURE)
class Sqrt(Unary):
    """The square root."""

    type: Literal["f32", "f64"]
    rnd: Precision = "rn"
    ftz: bool = False

    def rules(self) -> Rules:
        yield from only_for(self.rnd == "approx" and "approx", self.type, "f32")
        yield from only_for(self.ftz and "ftz", self.type, "f32")


@instruction("rsqrt approx.{ftz}.{type}", PURE)
class Rsqrt(Unary):
    """About `1 / sqrt(a)`. In `f64`, `ftz` reads and computes only the high 32 bits."""

    type: Literal["f32", "f64"]
    ftz: bool = False


class _Single(Unary):
    type: Literal["f32"] = "f32"
    ftz: bool = False


@instruction("sin approx.{ftz}.{type}", PURE)
class Sin(_Single):
    """About the sine of `a` radians. The error grows with `|a|`."""


@instruction("cos approx.{ftz}.{type}", PURE)
class Cos(_Single):
    """About the cosine of `a` radians. The error grows with `|a|`."""


class _Turns(Unary):
    type: Literal["f32"] = "f32"
    ftz: ClassVar[bool] = True


@instruction("sin approx.ftz.2pi.{type}", PURE, needs("sm_75+", "9.5"))
class Sin2pi(_Turns):
    """About the sine of `2 * pi * a` radians, with one multiplication less than `Sin`."""


@instruction("cos approx.ftz.2pi.{type}", PURE, needs("sm_75+", "9.5"))
class Cos2pi(_Turns):
    """About the cosine of `2 * pi * a` radians."""


@instruction("lg2 approx.{ftz}.{type}", PURE)
class Lg2(_Single):
    """About the logarithm to base 2."""


@instruction("ex2 approx.{ftz}.{type}", PURE, since=_SINCE)
class Ex2(Unary):
    """About 2 to the power `a`."""

    type: Narrow = "f32"
    ftz: bool = False

    def rules(self) -> Rules:
        yield from only_for(self.ftz and "ftz", self.type, "f32 bf16 bf16x2")
        if self.type[0] == "b" and not self.ftz:
            yield f".{self.type} needs .ftz"


@instruction("tanh approx.{type}", PURE, _SM75, _SINCE)
class Tanh(Unary):
    """About the hyperbolic tangent."""

    type: Narrow = "f32"
