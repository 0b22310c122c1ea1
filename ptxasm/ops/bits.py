"""Counting, finding, extracting and permuting bits and bytes."""

from collections.abc import Iterable
from typing import Literal

from ptxasm.model import PURE, Given, Instruction, Op, Operand, Result, constant_in, control
from ptxasm.model import instruction, needs, read, write
from ptxasm.ops._arithmetic import Shift, Unary
from ptxasm.types import b32, s32, u32

_BYTE = range(256)


class _Count(Op):
    type: Literal["b32", "b64"]

    def __call__(self, d: Result, a: Operand) -> Instruction:
        return self.operands(write(d, u32), control(a, self.type))


@instruction("popc {type}", PURE)
class Popc(_Count):
    """The number of one bits. `d` has 32 bits whatever the type."""


@instruction("clz {type}", PURE)
class Clz(_Count):
    """The number of leading zero bits. `d` has 32 bits whatever the type."""


@instruction("bfind {shiftamt}.{type}", PURE)
class Bfind(Op):
    """The position of the highest bit that is not a sign bit, or 0xFFFFFFFF if there is none.

    With `shiftamt`, the left shift that brings that bit to the top.
    """

    type: Literal["u32", "u64", "s32", "s64"]
    shiftamt: bool = False

    def __call__(self, d: Result, a: Operand) -> Instruction:
        return self.operands(write(d, u32), control(a, self.type))


@instruction("fns b32", PURE)
class Fns(Op):
    """The position of the `offset`-th one bit of `mask` from bit `base`, or else 0xFFFFFFFF.

    A negative offset searches downwards.
    """

    def __call__(self, d: Result, mask: Operand, base: Operand, offset: Operand) -> Instruction:
        return self.operands(
            write(d, b32),
            control(mask, b32),
            control(base, u32, values=range(32)),
            control(offset, s32),
        )


@instruction("brev {type}", PURE)
class Brev(Unary):
    """The bits in reverse order."""

    type: Literal["b32", "b64"]
    _use = "shifted"


@instruction("bfe {type}", PURE)
class Bfe(Op):
    """The `c` bits of `a` from bit `b` upwards. A signed type extends their sign."""

    type: Literal["u32", "u64", "s32", "s64"]

    def __call__(self, d: Result, a: Operand, b: Operand, c: Operand) -> Instruction:
        field = (control(x, u32, values=_BYTE) for x in (b, c))
        return self.operands(write(d, self.type), read(a, self.type, use="shifted"), *field)


@instruction("bfi {type}", PURE)
class Bfi(Op):
    """`f` is `b`, with its `d` bits from bit `c` upwards replaced by the low bits of `a`."""

    type: Literal["b32", "b64"]

    def __call__(self, f: Result, a: Operand, b: Operand, c: Operand, d: Operand) -> Instruction:
        field = (control(x, u32, values=_BYTE) for x in (c, d))
        data = (read(x, self.type, use="shifted") for x in (a, b))
        return self.operands(write(f, self.type), *data, *field)


@instruction("szext {mode}.{type}", PURE, needs(ptx="7.6"))
class Szext(Shift):
    """Extend the low `b` bits of `a`. `clamp` caps `b` at 32, and `wrap` takes it modulo 32."""

    type: Literal["u32", "s32"]
    mode: Literal["clamp", "wrap"] = "clamp"


@instruction("bmsk {mode}.b32", PURE, needs(ptx="7.6"))
class Bmsk(Op):
    """`b` one bits from bit `a` upwards. `clamp` caps both at 32; `wrap` takes them modulo 32."""

    mode: Literal["clamp", "wrap"] = "clamp"

    def __call__(self, d: Result, a: Operand, b: Operand) -> Instruction:
        return self.operands(write(d, u32), control(a, u32), control(b, u32))


@instruction("prmt {type}.{mode}", PURE)
class Prmt(Op):
    """Pick four of eight bytes: 0 to 3 are those of `a`, and 4 to 7 those of `b`.

    With no mode, each of the four low nibbles of `c` picks one byte of `d`, and the nibble's top
    bit fills that byte with its sign. A mode has fixed patterns, among which `c` chooses.
    """

    type: Literal["b32"] = "b32"
    mode: Literal["f4e", "b4e", "rc8", "ecl", "ecr", "rc16"] | None = None

    def __call__(self, d: Result, a: Operand, b: Operand, c: Operand) -> Instruction:
        words = (read(x, b32, use="shifted") for x in (a, b))
        return self.operands(write(d, b32), *words, control(c, b32))

    def ignored(self, given: Given) -> Iterable[str]:
        selector = constant_in(given, "c")
        if self.mode or not isinstance(selector, int):
            return ()
        return {"a", "b"} - {"ab"[selector >> shift & 1] for shift in (2, 6, 10, 14)}
