"""Video instructions: integer arithmetic on the bytes, halves or whole of 32-bit registers.

`asel="b0"` is the `a.b0` of text. In a selector of several lanes the highest lane comes first, and
the parts of `b` are numbered on from those of `a`.
"""

from itertools import product
from typing import Annotated, ClassVar, Literal

from ptxasm.model import PURE, Instruction, Op, Operand, Result, Rules, instruction, read
from ptxasm.model import selector_of, sign_of, write
from ptxasm.model.slots import BitUse
from ptxasm.types import u32

Word = Literal["u32", "s32"]
Comparison = Literal["eq", "ne", "lt", "le", "gt", "ge"]
Part = Literal["b0", "b1", "b2", "b3", "h0", "h1"]
Halves = Annotated[str, tuple(f"h{high}{low}" for high, low in product("0123", repeat=2))]
Bytes = Annotated[str, tuple("b" + "".join(lanes) for lanes in product("01234567", repeat=4))]
ByteMask = Literal[
    "b0", "b1", "b10", "b2", "b20", "b21", "b210",
    "b3", "b30", "b31", "b310", "b32", "b320", "b321", "b3210",
]  # fmt: skip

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


def _result_type(op: Op) -> Word:
    """A comparison has no `dtype`."""
    return op.dtype if isinstance(op, _Clamped) else "u32"


class _Parts(Op):
    asel: Part | None = selector_of("a")
    bsel: Part | None = selector_of("b")


class _Combined(_Parts):
    #: The result is `c` with this part replaced.
    dsel: Part | None = selector_of("d")
    #: Combines the result with `c`.
    op2: Literal["add", "min", "max"] | None = None
    _use_of_b: ClassVar[BitUse] = "value"

    def __call__(self, d: Result, a: Operand, b: Operand, c: Operand | None = None) -> Instruction:
        return self.operands(
            write(d, _result_type(self)),
            read(a, u32),
            read(b, u32, use=self._use_of_b),
            (self.op2 or self.dsel) and read(c, u32),
        )

    def rules(self) -> Rules:
        if self.dsel and self.op2:
            yield f"`c` is for .{self.op2} or for merging into d.{self.dsel}, not for both"


class _Scalar(_Combined, _Signs, _Clamped):
    pass


class _Shift(_Combined, _Clamped):
    atype: Word
    mode: Literal["clamp", "wrap"]
    _use_of_b = "control"


class _Lanes(_Signs):
    #: `d` is `c` plus the sum over the lanes. Otherwise `d` holds the lanes. Only those of `mask`
    #: are summed or written, and `c` gives the others of `d`.
    add: bool = False

    def __call__(self, d: Result, a: Operand, b: Operand, c: Operand) -> Instruction:
        return self.operands(
            write(d, _result_type(self)), *(read(x, u32, immediate=False) for x in (a, b, c))
        )


class _Two(Op):
    mask: Literal["h0", "h1", "h10"] = selector_of("d", "h10")
    asel: Halves = selector_of("a", "h10", "h and two digits from 0 to 3")
    bsel: Halves = selector_of("b", "h32", "h and two digits from 0 to 3")


class _Four(Op):
    mask: ByteMask = selector_of("d", "b3210")
    asel: Bytes = selector_of("a", "b3210", "b and four digits from 0 to 7")
    bsel: Bytes = selector_of("b", "b7654", "b and four digits from 0 to 7")


class _Simd(_Lanes, _Clamped):
    def rules(self) -> Rules:
        if self.sat and self.add:
            yield "give .sat or .add, not both"


@instruction(f"vadd {_SCALAR}", PURE)
class Add(_Scalar):
    """`a + b` without overflow. `sat` clamps it to `dtype`, and `op2` then combines it with `c`.

    With `dsel` it is clamped to that part's width, and takes that part's place in `c`.
    """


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
class Mad(_Parts, _Signs, _Clamped):
    """`a * b + c`, plus one with `po`, shifted right by `scale` and then clamped with `sat`."""

    po: bool = False
    scale: Literal["shr7", "shr15"] | None = None
    negate_a: bool = sign_of("a")
    negate_b: bool = sign_of("b")
    negate_c: bool = sign_of("c")

    def __call__(self, d: Result, a: Operand, b: Operand, c: Operand) -> Instruction:
        return self.operands(write(d, self.dtype), *(read(x, u32) for x in (a, b, c)))

    def rules(self) -> Rules:
        if (self.negate_a or self.negate_b or self.negate_c) and self.po:
            yield "with .po no operand can be negated"
        if self.negate_c and self.negate_a != self.negate_b:
            yield "either the product or `c` can be negated, not both"


@instruction("vset {atype}.{btype}.{cmp}.{op2}", PURE)
class Set(_Combined, _Signs):
    """1 where the comparison holds and else 0, which `op2` then combines with `c`."""

    cmp: Comparison


@instruction(f"vadd2 {_SIMD}", PURE)
class Add2(_Two, _Simd):
    """`a + b` in two 16-bit lanes. Those of `mask` replace those of `c`, or `add` to `c`."""


@instruction(f"vsub2 {_SIMD}", PURE)
class Sub2(_Two, _Simd):
    """As `Add2`, for `a - b`."""


@instruction(f"vavrg2 {_SIMD}", PURE)
class Avrg2(_Two, _Simd):
    """As `Add2`, for the mean, with halves rounded away from zero."""


@instruction(f"vabsdiff2 {_SIMD}", PURE)
class Absdiff2(_Two, _Simd):
    """As `Add2`, for `|a - b|`."""


@instruction(f"vmin2 {_SIMD}", PURE)
class Min2(_Two, _Simd):
    """As `Add2`, for the smaller of `a` and `b`."""


@instruction(f"vmax2 {_SIMD}", PURE)
class Max2(_Two, _Simd):
    """As `Add2`, for the larger of `a` and `b`."""


@instruction("vset2 {atype}.{btype}.{cmp}.{add}", PURE)
class Set2(_Two, _Lanes):
    """As `Add2`, for a comparison. A lane is 1 where it holds, not all ones."""

    cmp: Comparison


@instruction(f"vadd4 {_SIMD}", PURE)
class Add4(_Four, _Simd):
    """`a + b` in four 8-bit lanes. Those of `mask` replace those of `c`, or `add` to `c`."""


@instruction(f"vsub4 {_SIMD}", PURE)
class Sub4(_Four, _Simd):
    """As `Add4`, for `a - b`."""


@instruction(f"vavrg4 {_SIMD}", PURE)
class Avrg4(_Four, _Simd):
    """As `Add4`, for the mean, with halves rounded away from zero."""


@instruction(f"vabsdiff4 {_SIMD}", PURE)
class Absdiff4(_Four, _Simd):
    """As `Add4`, for `|a - b|`."""


@instruction(f"vmin4 {_SIMD}", PURE)
class Min4(_Four, _Simd):
    """As `Add4`, for the smaller of `a` and `b`."""


@instruction(f"vmax4 {_SIMD}", PURE)
class Max4(_Four, _Simd):
    """As `Add4`, for the larger of `a` and `b`."""


@instruction("vset4 {atype}.{btype}.{cmp}.{add}", PURE)
class Set4(_Four, _Lanes):
    """As `Add4`, for a comparison. A lane is 1 where it holds, not all ones."""

    cmp: Comparison
