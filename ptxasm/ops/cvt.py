"""Conversions between number formats. The destination's type comes first in the opcode.

`relu` raises a negative result to 0, `satfinite` caps it at the largest finite number, and `pzo`
turns -0 into +0.
"""

from typing import Literal

from ptxasm.errors import listed
from ptxasm.model import PURE, Given, Instruction, Op, Operand, Operands, Refusal, Result, Rules
from ptxasm.model import Slot, control, instruction, needs, read, type_in, write
from ptxasm.ops._arithmetic import RUBIN, only_for
from ptxasm.types import b8, b16, b32, b128, f32, s32, type_named, u32

_SM80, _SM90 = needs("sm_80+", "7.0"), needs("sm_90+", "7.8")
_BLACKWELL = "sm_100f sm_110f sm_120f"
_STOCHASTIC = needs("sm_100a sm_103a sm_107a", "8.7")
_SINCE = {
    "f16x2 bf16x2 bf16 tf32 relu": _SM80,
    "e4m3x2 e5m2x2": _SM90 | needs("sm_89+", "8.1"),
    "e2m1x2 e2m3x2 e3m2x2 ue8m0x2": needs(_BLACKWELL, "8.6"),
    "s2f6x2": needs("sm_100a sm_103a sm_107a sm_110a sm_120a sm_121a", "9.1"),
    "ue5m3x2 pzo scaled::n1::ue8m0": RUBIN,
    "rs": _STOCHASTIC,
}
_SATFINITE = ".satfinite of cvt", needs(ptx="8.1")

_TO_FLOAT, _TO_INTEGER = ("rn", "rz", "rm", "rp"), ("rni", "rzi", "rmi", "rpi")
_HALVES, _MINIFLOATS = "f16x2 bf16x2", "e4m3x2 e5m2x2 e2m3x2 e3m2x2 e2m1x2"

Number = Literal["u8", "u16", "u32", "u64", "s8", "s16", "s32", "s64", "bf16", "f16", "f32", "f64"]
HalfPair = Literal["f16x2", "bf16x2"]
NarrowPair = Literal[
    "e4m3x2", "e5m2x2", "e2m3x2", "e3m2x2", "e2m1x2", "ue8m0x2", "ue5m3x2", "s2f6x2"
]


def _random(rbits: Operand | None) -> Slot:
    return control(rbits, u32, immediate=False, is_random=True)


def _rounding(rnd: str | None, allowed: tuple[str | None, ...], what: str) -> Rules:
    if rnd not in allowed:
        choices = listed([f".{mode}" if mode else "no rounding" for mode in allowed])
        yield f"{what} takes {choices}" + (f", not .{rnd}" if rnd else "")


def _roundings(dtype: str, atype: str) -> tuple[str | None, ...]:
    if dtype == "tf32":
        return "rna", "rn", "rz"
    if "f" not in atype:
        return _TO_FLOAT if "f" in dtype else (None,)
    if "f" not in dtype:
        return _TO_INTEGER
    if dtype == atype:
        return None, *_TO_INTEGER
    if type_named(dtype).bits < type_named(atype).bits:
        return _TO_FLOAT
    return (None, *_TO_FLOAT) if "bf16" in (dtype, atype) else (None,)


def _holds(dtype: str, atype: str) -> bool:
    """Whether one integer type has every value of another."""
    if dtype[0] == atype[0]:
        return int(dtype[1:]) >= int(atype[1:])
    return dtype[0] == "s" and int(dtype[1:]) > int(atype[1:])


class _Clamped(Op):
    relu: bool = False
    satfinite: bool = False
    pzo: bool = False


@instruction("cvt {rnd}.{ftz}.{sat}.{relu}.{satfinite}.{pzo}.{dtype}.{atype}", PURE, since=_SINCE)
class Cvt(_Clamped):
    """Convert one number.

    A float result that can be inexact needs `rn`, `rz`, `rm` or `rp`. An integer result from a
    float needs `rni`, `rzi`, `rmi` or `rpi`, which also round a float within its own type. `sat`
    clamps an integer to its range, and a float to [0, 1]. A register may be wider than its type,
    except for `f32` and `f64`, and on either side of a conversion with `bf16` or `tf32`.
    """

    dtype: Literal[Number, "tf32"]
    atype: Number
    rnd: Literal["rn", "rz", "rm", "rp", "rna", "rni", "rzi", "rmi", "rpi"] | None = None
    ftz: bool = False
    sat: bool = False

    def __call__(self, d: Result, a: Operand) -> Instruction:
        integers = "f" not in self.dtype + self.atype
        # ptxas fails on the manual's other wider registers, and on a constant under .rna.
        types = self.dtype, self.atype
        wider = set(types) - {"f32", "f64"} if {"bf16", "tf32"}.isdisjoint(types) else set()
        immediate = False if self.rnd == "rna" else None
        return self.operands(
            write(d, self.dtype, wider=self.dtype in wider),
            read(a, self.atype, immediate=immediate, wider=self.atype in wider, special=integers),
        )

    def rules(self) -> Rules:
        dtype, atype = self.dtype, self.atype
        if dtype == "tf32" and atype != "f32":
            yield ".tf32 is converted from .f32"
        yield from _rounding(self.rnd, _roundings(dtype, atype), f".{atype} to .{dtype}")
        if self.relu or self.satfinite or self.pzo or dtype == "tf32":
            yield from self._clamping_rules()
        if self.ftz and "f32" not in (dtype, atype):
            yield ".ftz is for conversions to or from .f32"
        if self.sat and "bf16" in (dtype, atype):
            yield "conversions to or from .bf16 take no .sat"
        if self.sat and "f" not in dtype + atype and _holds(dtype, atype):
            yield f".{dtype} holds every .{atype}, so leave .sat out"
        if (dtype, atype) == ("f32", "bf16"):
            yield _SM90 if self.ftz else needs(ptx="7.1")
        elif "bf16" in (dtype, atype) and atype != "f32":
            yield _SM90

    def check(self, given: Given) -> Rules:
        if b128 in (type_in(given, "d"), type_in(given, "a")):
            yield "it takes registers of up to 64 bits"

    def _clamping_rules(self) -> Rules:
        flags = ".relu, .satfinite and .pzo"
        if self.atype != "f32" or self.dtype not in ("f16", "bf16", "tf32"):
            yield f"{flags} are for .f32 to .f16, .bf16, .tf32 or a packed type"
        is_taken = self.pzo and self.dtype != "tf32"
        manual = ".pzo has only .rn and .rz, and no .ftz." * is_taken
        if self.ftz or self.sat:
            yield Refusal(f".ftz and .sat do not go with .tf32, {flags}", manual=manual)
        if self.rnd not in ("rn", "rz") and (self.relu or self.pzo or self.rnd != "rna"):
            yield Refusal(f"with {flags}, round by .rn or .rz", manual=manual)
        if self.satfinite:
            yield _SATFINITE
        if self.dtype == "tf32" and self.rnd != "rna":
            yield needs("sm_100+", "8.6") if self.satfinite else _SM90


class _Narrowing(_Clamped):
    dtype: str
    rnd: str
    scaled: Literal["n1", "n2"] | None = None

    def scale(self, scale_factor: Operand | None) -> Slot | None:
        type = b8 if self.scaled == "n1" else b16
        return self.scaled and control(scale_factor, type, immediate=False)

    def rules(self) -> Rules:
        dtype, halves = self.dtype, self.dtype in _HALVES.split()
        allowed: tuple[str, ...] = ("rn", "rz", "rs") if halves else ("rn", "rz")
        if dtype == "ue8m0x2":
            allowed = "rz", "rp"
        elif dtype == "ue5m3x2" and not self.scaled:
            allowed += ("rp",)
        yield from _rounding(self.rnd, allowed, f"{'scaled ' * bool(self.scaled)}.{dtype}")
        if not (self.satfinite or halves or dtype.startswith("ue")):
            yield f".{dtype} needs .satfinite"
        yield from only_for(self.relu and "relu", dtype, f"{_HALVES} {_MINIFLOATS} s2f6x2")
        yield from only_for(self.pzo and "pzo", dtype, f"{_HALVES} {_MINIFLOATS}")
        scalable = f"{_MINIFLOATS} ue5m3x2" if self.scaled == "n1" else "s2f6x2"
        yield from only_for(self.scaled and f"scaled::{self.scaled}::ue8m0", dtype, scalable)
        if halves and self.satfinite:
            yield _SATFINITE
        if self.pzo and self.rnd == "rs":
            yield ".pzo does not go with .rs"
        if self.rnd == "rz" and not (halves or dtype.startswith("ue")):
            yield f".rz to .{dtype}", RUBIN


_NARROWING = "cvt {rnd}.{satfinite}.{relu}.{pzo}.scaled::{scaled}::ue8m0.{dtype}"


@instruction(_NARROWING + ".f32", PURE, since=_SINCE)
class Pair(_Narrowing):
    """Convert two `f32` and pack them. The first source, `hi`, goes to the high half.

    Rounding by `rs` is stochastic, with the random bits in `rbits`. With `scaled` the sources are
    first divided by `scale_factor`, which is one `ue8m0` for both (`n1`) or one for each (`n2`).
    """

    dtype: Literal[HalfPair, NarrowPair]
    rnd: Literal["rn", "rz", "rp", "rs"] = "rn"

    def __call__(
        self,
        d: Result,
        hi: Operand,
        lo: Operand,
        scale_factor: Operand | None = None,
        *,
        rbits: Operand | None = None,
    ) -> Instruction:
        return self.operands(
            write(d, self.dtype),
            read(hi, f32, lanes=(1,)),
            read(lo, f32, lanes=(0,)),
            self.scale(scale_factor),
            self.rnd == "rs" and _random(rbits),
        )


@instruction(_NARROWING + ".{atype}", PURE, since=_SINCE)
class Narrow(_Narrowing):
    """Convert a packed pair of 16-bit floats to a narrower pair. `scaled` is as for `Pair`."""

    dtype: NarrowPair
    atype: HalfPair
    rnd: Literal["rn", "rz", "rp"] = "rn"

    def __call__(self, d: Result, a: Operand, scale_factor: Operand | None = None) -> Instruction:
        return self.operands(write(d, self.dtype), read(a, self.atype), self.scale(scale_factor))

    def rules(self) -> Rules:
        if self.dtype in ("ue8m0x2", "s2f6x2"):
            yield from only_for(self.dtype, self.atype, "bf16x2")
        elif self.atype == "bf16x2" or self.dtype not in ("e4m3x2", "e5m2x2"):
            yield needs(_BLACKWELL, "9.1")
        yield from super().rules()


@instruction(
    "cvt rn.{relu}.{satfinite}.scaled::{scaled}::ue8m0.{dtype}.{atype}", PURE, since=_SINCE
)
class Widen(Op):
    """Convert a narrow packed pair to 16-bit floats.

    With `scaled`, each is then multiplied by its own `ue8m0` byte of `scale_factor`.
    """

    dtype: HalfPair
    atype: NarrowPair
    relu: bool = False
    satfinite: bool = False
    scaled: Literal["n2"] | None = None

    def __call__(self, d: Result, a: Operand, scale_factor: Operand | None = None) -> Instruction:
        return self.operands(
            write(d, self.dtype),
            read(a, self.atype),
            self.scaled and control(scale_factor, b16, immediate=False),
        )

    def rules(self) -> Rules:
        if self.dtype == "f16x2" and self.atype in ("ue8m0x2", "s2f6x2"):
            yield f".{self.atype} is converted to .bf16x2"
        yield from only_for(self.relu and "relu", self.atype, f"{_MINIFLOATS} s2f6x2")
        if (self.satfinite or self.scaled) and (self.dtype == "f16x2" or self.atype == "ue8m0x2"):
            yield f".{self.atype} to .{self.dtype} takes neither .satfinite nor a scale"
        if self.dtype == "bf16x2" and self.atype in _MINIFLOATS.split():
            yield needs(_BLACKWELL, "9.2")


@instruction("cvt rs.{relu}.satfinite.{dtype}.f32", PURE, since=_SINCE)
class Quad(Op):
    """Round four `f32` stochastically, with the random bits in `rbits`, and pack them.

    The first of `hi_to_lo` goes to the highest lane, which is the opposite order to `mov`.
    """

    dtype: Literal["e4m3x4", "e5m2x4", "e2m3x4", "e3m2x4", "e2m1x4"]
    relu: bool = False

    def __call__(self, d: Result, hi_to_lo: Operands, rbits: Operand) -> Instruction:
        return self.operands(
            write(d, self.dtype),
            read(hi_to_lo, f32, 4, lanes=(3, 2, 1, 0)),
            _random(rbits),
        )


@instruction(
    "cvt.pack sat.{convert_type}.s32.{c_type}",
    PURE,
    needs("sm_72+", "6.5"),
    {"u2 s2 u4 s4": needs("sm_75+")},
)
class Pack(Op):
    """Clamp two `s32` to `convert_type` and pack them, with `lo` lowest and `hi` above it.

    For a type of under 16 bits, the low bits of `c` fill the rest of `d`.
    """

    convert_type: Literal["u16", "s16", "u8", "s8", "u4", "s4", "u2", "s2"]

    @property
    def c_type(self) -> Literal["b32"] | None:
        return None if self.convert_type in ("u16", "s16") else "b32"

    def __call__(
        self, d: Result, hi: Operand, lo: Operand, c: Operand | None = None
    ) -> Instruction:
        return self.operands(
            write(d, u32),
            read(hi, s32, lanes=(1,)),
            read(lo, s32, lanes=(0,)),
            self.c_type and read(c, b32, use="shifted"),
        )
