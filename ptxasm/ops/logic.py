"""Logic on bits and predicates, and shifts."""

from typing import Literal

from ptxasm.model import PURE, Instruction, Op, Operand, Result, constant, control, instruction
from ptxasm.model import needs, pair, read, write
from ptxasm.ops._arithmetic import Binary, Shift, Unary
from ptxasm.types import b32, pred, u32

Bits = Literal["b16", "b32", "b64"]


class _Bitwise(Binary):
    type: Literal["pred", Bits]
    _use = "bitwise"


@instruction("and {type}", PURE)
class And(_Bitwise):
    """`a & b`."""


@instruction("or {type}", PURE)
class Or(_Bitwise):
    """`a | b`."""


@instruction("xor {type}", PURE)
class Xor(_Bitwise):
    """`a ^ b`."""


@instruction("not {type}", PURE)
class Not(Unary):
    """`~a`."""

    type: Literal["pred", Bits]
    _use = "bitwise"


@instruction("cnot {type}", PURE)
class Cnot(Unary):
    """1 if `a` is 0, and otherwise 0."""

    type: Bits
    _use = "control"


@instruction("lop3 {bool_op}.b32", PURE, since={"and or": needs(ptx="8.2")})
class Lop3(Op):
    """Any bitwise function of three words. `imm_lut` is that function of 0xF0, 0xCC and 0xAA.

    With `bool_op`, `p` is `(d != 0) bool_op q`, and `d` may be the sink.
    """

    bool_op: Literal["and", "or"] | None = None

    def __call__(
        self,
        d: Result,
        a: Operand,
        b: Operand,
        c: Operand,
        imm_lut: Operand,
        q: Operand | None = None,
        *,
        p: Result | None = None,
    ) -> Instruction:
        return self.operands(
            pair(write(d, b32, sink=True), write(p, pred)) if self.bool_op else write(d, b32),
            *(read(x, b32, use="bitwise") for x in (a, b, c)),
            constant(imm_lut, u32, range(256)),
            self.bool_op and control(q, pred),
        )


@instruction("shf {direction} {mode}.b32", PURE)
class Shf(Op):
    """Shift the 64 bits whose low word is `a` and whose high word is `b` by `c`.

    A left shift gives the high word, and a right shift the low one. `clamp` caps `c` at 32, and
    `wrap` takes it modulo 32.
    """

    direction: Literal["l", "r"]
    mode: Literal["clamp", "wrap"]

    def __call__(self, d: Result, a: Operand, b: Operand, c: Operand) -> Instruction:
        words = (read(x, b32, use="shifted") for x in (a, b))
        return self.operands(write(d, b32), *words, control(c, u32))


@instruction("shl {type}", PURE)
class Shl(Shift):
    """`a << b`. `b` has 32 bits whatever the type, and is capped at the width of `a`."""

    type: Bits


@instruction("shr {type}", PURE)
class Shr(Shift):
    """`a >> b`, where only a signed type copies the sign. `b` is as for `shl`."""

    type: Literal[Bits, "u16", "u32", "u64", "s16", "s32", "s64"]
