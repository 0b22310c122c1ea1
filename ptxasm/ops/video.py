"""Video instructions on whole registers. Selectors, as in `a.b0`, are left out."""

from typing import ClassVar, Literal

from ptxasm.model import PURE, Instruction, Op, Operand, Result, Rules, instruction, read, write
from ptxasm.model.slots import Use
from ptxasm.types import u32

Word = Literal["u32", "s32"]
Comparison = Literal["eq", "ne", "lt", "le", "gt", "ge"]

_SCALAR = "{dtype}.{atype}.{btype}.{sat}.{op2}"
_SHIFT = "{dtype}.{atype}.u32.{sat}.{mode}.{op2}"
_SIMD = "{dtype}.{atype}.{btype}.{sat}.{add}"


class _Signs(Op):
    """The types only say how bits are read: any 32-bit integer register fits any operand."""

    atype: Word
    btype: Word


class _Clamped(Op):
    dtype: Word
    sat: bool = False


class _Combined(Op):
    #: Combines the result with `c`.
    op2: Literal["add", "min", "max"] | None = None
    _use_of_b: ClassVar[Use] = "value"

    def __call__(self, d: Result, a: Operand, b: Operand, c: Operand | None = None) -> Instruction:
        return self.operands(
            write(d, u32), read(a, u32), read(b, u32, use=self._use_of_b), self.op2 and read(c, u32)
        )


class _Scalar(_Combined, _Signs, _Clamped):
    pass


class _Shift(_Combined, _Clamped):
    atype: Word
    mode: Literal["clamp", "wrap"]
    _use_of_b = "control"


class _Lanes(_Signs):
    #: `d` is `c` plus the sum over the lanes. Otherwise `d` holds the lanes, and `c` is ignored.
    add: bool = False

    def __call__(self, d: Result, a: Operand, b: Operand, c: Operand) -> Instruction:
        return self.operands(write(d, u32), *(read(x, u32, immediate=False) for x in (a, b, c)))


class _Simd(_Lanes, _Clamped):
    def rules(self) -> Rules:
        if self.sat and self.add:
            yield "give .sat or .add, not both"


@instruction(f"vadd {_SCALAR}", PURE)
class Add(_Scalar):
    """`a + b` without overflow. `sat` clamps it to `dtype`, and `op2` then combines it with `c`."""


@instruction(f"vsub {_SCALAR}", PURE)
class Sub(_Scalar):
    """As `Add`, for `a - b`."""


@instruction(f"vabsdiff {_SCALAR}", PURE)
class Absdiff(_Scalar):
    """As `Add`, for `|a - b|`."""


@instruction(f"vmin {_SCALAR}", PURE)
class Min(_Scalar):
    """As `Add`, for the smaller of `a` and `b`."""


@instruction(f"vmax {_SCALAR}", PURE)
class Max(_Scalar):
    """As `Add`, for the larger of `a` and `b`."""


@instruction(f"vshl {_SHIFT}", PURE)
class Shl(_Shift):
    """As `Add`, for `a << b`. `mode` limits `b` to 32, or takes its low five bits."""


@instruction(f"vshr {_SHIFT}", PURE)
class Shr(_Shift):
    """As `Shl`, for `a >> b`."""


@instruction("vmad {dtype}.{atype}.{btype}.{po}.{sat}.{scale}", PURE)
class Mad(_Signs, _Clamped):
    """`a * b + c`, plus one with `po`, shifted right by `scale` and then clamped with `sat`."""

    po: bool = False
    scale: Literal["shr7", "shr15"] | None = None

    def __call__(self, d: Result, a: Operand, b: Operand, c: Operand) -> Instruction:
        return self.operands(write(d, u32), *(read(x, u32) for x in (a, b, c)))


@instruction("vset {atype}.{btype}.{cmp}.{op2}", PURE)
class Set(_Combined, _Signs):
    """1 where the comparison holds and else 0, which `op2` then combines with `c`."""

    cmp: Comparison


@instruction(f"vadd2 {_SIMD}", PURE)
class Add2(_Simd):
    """`a + b` in two 16-bit lanes. `add` sums the lanes and `c`; without it `c` is ignored."""


@instruction(f"vsub2 {_SIMD}", PURE)
class Sub2(_Simd):
    """As `Add2`, for `a - b`."""


@instruction(f"vavrg2 {_SIMD}", PURE)
class Avrg2(_Simd):
    """As `Add2`, for the mean, with halves rounded away from zero."""


@instruction(f"vabsdiff2 {_SIMD}", PURE)
class Absdiff2(_Simd):
    """As `Add2`, for `|a - b|`."""


@instruction(f"vmin2 {_SIMD}", PURE)
class Min2(_Simd):
    """As `Add2`, for the smaller of `a` and `b`."""


@instruction(f"vmax2 {_SIMD}", PURE)
class Max2(_Simd):
    """As `Add2`, for the larger of `a` and `b`."""


@instruction("vset2 {atype}.{btype}.{cmp}.{add}", PURE)
class Set2(_Lanes):
    """As `Add2`, for a comparison. A lane is 1 where it holds, not all ones."""

    cmp: Comparison


@instruction(f"vadd4 {_SIMD}", PURE)
class Add4(_Simd):
    """`a + b` in four 8-bit lanes. `add` sums the lanes and `c`; without it `c` is ignored."""


@instruction(f"vsub4 {_SIMD}", PURE)
class Sub4(_Simd):
    """As `Add4`, for `a - b`."""


@instruction(f"vavrg4 {_SIMD}", PURE)
class Avrg4(_Simd):
    """As `Add4`, for the mean, with halves rounded away from zero."""


@instruction(f"vabsdiff4 {_SIMD}", PURE)
class Absdiff4(_Simd):
    """As `Add4`, for `|a - b|`."""


@instruction(f"vmin4 {_SIMD}", PURE)
class Min4(_Simd):
    """As `Add4`, for the smaller of `a` and `b`."""


@instruction(f"vmax4 {_SIMD}", PURE)
class Max4(_Simd):
    """As `Add4`, for the larger of `a` and `b`."""


@instruction("vset4 {atype}.{btype}.{cmp}.{add}", PURE)
class Set4(_Lanes):
    """As `Add4`, for a comparison. A lane is 1 where it holds, not all ones."""

    cmp: Comparison
