"""Comparison and selection."""

from typing import Literal

from ptxasm.errors import either
from ptxasm.model import PURE, Given, Instruction, Op, Operand, Refusal, Result, Rules, Slot
from ptxasm.model import constant_in, control, instruction, needs, pair, read, write
from ptxasm.ops._arithmetic import RUBIN, Binary, only_for
from ptxasm.types import f16x2, pred

_SINCE = {"bf16 bf16x2": needs("sm_90+", "7.8")}

Scalar = Literal["b16", "b32", "b64", "u16", "u32", "u64", "s16", "s32", "s64", "f32", "f64"]
Half = Literal["f16", "f16x2", "bf16", "bf16x2"]
IntegerCmp = Literal["eq", "ne", "lt", "le", "gt", "ge", "lo", "ls", "hi", "hs"]

_ORDERED = ("eq", "ne", "lt", "le", "gt", "ge")
_FLOAT = (*_ORDERED, *(f"{op}u" for op in _ORDERED), "num", "nan")
_BY_KIND = {"b": _ORDERED[:2], "s": _ORDERED, "u": (*_ORDERED, "lo", "ls", "hi", "hs")}


def _comparable(cmp_op: str, type: str) -> Rules:
    allowed = _FLOAT if "f" in type else _BY_KIND[type[0]]
    if cmp_op not in allowed:
        yield f".{type} is compared with {either(allowed)}, not .{cmp_op}"


class _Comparison(Op):
    cmp_op: Literal[IntegerCmp, "equ", "neu", "ltu", "leu", "gtu", "geu", "num", "nan"]
    bool_op: Literal["and", "or", "xor"] | None = None
    ftz: bool = False

    def combined(self, c: Operand | None, *types: str) -> Slot | None:
        # Beside bfloat operands, ptxas takes no constant at all.
        return self.bool_op and control(c, pred, immediate=not any("bf16" in t for t in types))


@instruction("setp {cmp_op}.{bool_op}.{ftz}.{type}", PURE, since=_SINCE)
class Setp(_Comparison):
    """`p` is `a cmp_op b`, and `q` is its opposite. `bool_op` then combines each with `c`.

    For a packed type, `p` compares the low halves and `q` the high ones. If either operand is NaN,
    `ne` is false like the other plain comparisons, and those that end in `u` are true.
    """

    type: Literal[Scalar, Half]

    def __call__(
        self,
        p: Result,
        a: Operand,
        b: Operand,
        c: Operand | None = None,
        *,
        q: Result | None = None,
    ) -> Instruction:
        low, high = ((0,), (1,)) if "x2" in self.type else ((), ())
        second = write(q, pred, optional=not high, sink=True, lanes=high)
        return self.operands(
            write(p, pred)
            if self.type in ("f16", "bf16")
            else pair(write(p, pred, sink=True, lanes=low), second),
            read(a, self.type),
            read(b, self.type),
            self.combined(c, self.type),
        )

    def rules(self) -> Rules:
        yield from _comparable(self.cmp_op, self.type)
        yield from only_for(self.ftz and "ftz", self.type, "f32 f16 f16x2")

    def check(self, given: Given) -> Rules:
        if "p" not in given and "q" not in given:
            yield "at least one of p and q must be a register"


#: The results of `set` for the sources that are not `Scalar`.
_SET_RESULTS = {
    "f16": ("u16", "s16", "u32", "s32", "f16", "bf16"),
    # The manual leaves out .bf16.bf16, which ptxas takes and cuda_bf16.h uses.
    "bf16": ("u16", "s16", "u32", "s32", "bf16"),
    "f16x2": ("u32", "s32", "f16x2"),
    "bf16x2": ("u32", "s32", "bf16x2"),
}


@instruction("set {cmp_op}.{bool_op}.{ftz}.{dtype}.{stype}", PURE, since=_SINCE)
class Set(_Comparison):
    """As `setp`, into a number: true is all ones in an integer type, and 1.0 in a float type."""

    dtype: Literal["u16", "s16", "u32", "s32", "f32", Half]
    stype: Literal[Scalar, Half]

    def __call__(self, d: Result, a: Operand, b: Operand, c: Operand | None = None) -> Instruction:
        return self.operands(
            write(d, self.dtype, also=(f16x2,) if self.stype == "f16x2" else ()),
            read(a, self.stype),
            read(b, self.stype),
            self.combined(c, self.dtype, self.stype),
        )

    def rules(self) -> Rules:
        results = _SET_RESULTS.get(self.stype, ("u32", "s32", "f32", "f16", "bf16"))
        if self.dtype not in results:
            yield f"comparing .{self.stype} gives {either(results)}, not .{self.dtype}"
        yield from _comparable(self.cmp_op, self.stype)
        if self.dtype in ("f16", "bf16") and self.cmp_op in ("lo", "ls", "hi", "hs"):
            cause = f"a .{self.dtype} result takes .lt, .le, .gt or .ge in place of .{self.cmp_op}"
            yield Refusal(cause, manual="A half result has only the float comparisons.")
        yield from only_for(self.ftz and "ftz", self.stype, "f32 f16 f16x2")
        if self.ftz and self.dtype == "bf16":
            yield "a .bf16 result takes no .ftz"
        if self.stype in ("f16", "f16x2") and self.dtype[0] in "us":
            yield needs(ptx="6.5")


@instruction("set {cmp_op}.{type}", PURE, RUBIN)
class SetPacked(Binary):
    """Compare integers lane by lane. A lane of `d` is all ones where the comparison holds."""

    cmp_op: IntegerCmp
    type: Literal["u8x4", "s8x4", "u16x2", "s16x2"]

    def rules(self) -> Rules:
        return _comparable(self.cmp_op, self.type)

    def check(self, given: Given) -> Rules:
        if self.type.endswith("x4") and None not in (constant_in(given, x) for x in "ab"):
            yield Refusal("ptxas crashes on two constants here", "compute the result in Python")


@instruction("selp {type}", PURE)
class Selp(Op):
    """`a` if the predicate `c` is true, and otherwise `b`."""

    type: Scalar

    def __call__(self, d: Result, a: Operand, b: Operand, c: Operand) -> Instruction:
        return self.operands(
            write(d, self.type), read(a, self.type), read(b, self.type), control(c, pred)
        )


@instruction("slct {ftz}.{dtype}.{ctype}", PURE)
class Slct(Op):
    """`a` if the number `c` is at least 0, and otherwise `b`. A NaN selects `b`."""

    dtype: Scalar
    ctype: Literal["s32", "f32"]
    ftz: bool = False

    def __call__(self, d: Result, a: Operand, b: Operand, c: Operand) -> Instruction:
        return self.operands(
            write(d, self.dtype), read(a, self.dtype), read(b, self.dtype), control(c, self.ctype)
        )

    def rules(self) -> Rules:
        if self.ftz and self.ctype != "f32":
            yield ".ftz is for a selector of type .f32"
