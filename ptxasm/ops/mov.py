"""Moves, and packing and unpacking of vectors."""

from typing import Annotated, Literal

from ptxasm.model import PURE, Instruction, Op, Operand, Operands, Refusal, Result, Results, Rules
from ptxasm.model import instruction, needs, read, write
from ptxasm.types import Type, bits_type, type_named

_WIDE = {"b128": needs(ptx="8.3")}


Scalar = Literal["b16", "b32", "b64", "u16", "u32", "u64", "s16", "s32", "s64", "f32", "f64"]


@instruction("mov {type}", PURE, since=_WIDE)
class Mov(Op):
    """Copy a register, a constant, a special register or the address of a variable."""

    type: Literal["pred", Scalar, "b128"]

    def __call__(self, d: Result, a: Operand) -> Instruction:
        holds_address = self.type[0] in "bus" and self.type[1:] in ("32", "64")
        return self.operands(
            write(d, self.type), read(a, self.type, special=True, symbol=holds_address)
        )


@instruction("mov v{count}.{type}", PURE)
class Vector(Op):
    """Copy `count` registers at once. In text, `%tid` and its like are vectors of four."""

    type: Scalar
    count: Annotated[int, (2, 4)]

    def __call__(self, d: Results, a: Operands) -> Instruction:
        return self.operands(
            write(d, self.type, self.count, sink=True), read(a, self.type, self.count, special=True)
        )

    def rules(self) -> Rules:
        if self.count * type_named(self.type).bits > 128:
            yield "a vector has at most 128 bits"


class _Packing(Op):
    type: Literal["b16", "b32", "b64", "b128"]
    count: Annotated[int, (1, 2, 4)] = 2

    @property
    def element(self) -> Type:
        return bits_type(type_named(self.type).bits // self.count)

    def rules(self) -> Rules:
        if self.type == "b16" and self.count == 4:
            yield ".b16 has two elements, not four"
        if self.type == "b128" and self.count == 1:
            manual = "A .b128 is made of two or four elements."
            yield Refusal("ptxas can crash on a .b128 in braces", "drop the braces", manual)


@instruction("mov {type}", PURE, since=_WIDE)
class Pack(_Packing):
    """Join `count` elements. The first is the lowest."""

    def __call__(self, d: Result, a: Operands) -> Instruction:
        elements = read(a, self.element, self.count, special=True, lanes=(*range(self.count),))
        return self.operands(write(d, self.type), elements)


@instruction("mov {type}", PURE, since=_WIDE)
class Unpack(_Packing):
    """Split into `count` elements. The first is the lowest."""

    def __call__(self, d: Results, a: Operand) -> Instruction:
        elements = write(d, self.element, self.count, sink=True, lanes=(*range(self.count),))
        return self.operands(elements, read(a, self.type))
