"""Types, declarations and names, as a program outside the package meets them."""

import enum

import pytest

import ptxasm
from ptxasm import Builder, PtxError, asm
from ptxasm.ops import mov


def test_a_new_type_changes_no_other_and_is_refused():
    own = ptxasm.Type("u32", 64, "int")
    assert Builder().input("a", "u32").type is ptxasm.u32
    assert asm("xor.b32 d, a, 77;", types={"a": "u32"}).render("llvm").constraints == "=r,r"
    with pytest.raises(PtxError, match="of your own"):
        Builder().input("a", own)
    with pytest.raises(PtxError, match="of your own"):
        asm("mov.b64 d, a;", types={"a": own})
    with pytest.raises(AttributeError):
        ptxasm.u32.bits = 64


POSTPONED = """
from __future__ import annotations
from typing import Annotated, ClassVar, Literal
from ptxasm.model import PURE, Instruction, Op, Operand, Result, instruction, read, write

def declare():
    Sign = Literal["u", "s"]

    class Base(Op):
        note: ClassVar[str] = "no field"
        sign: Sign

    @instruction("add {sat}.{type}", PURE)
    class Add(Base):
        bits: Annotated[int, range(32, 65, 32)] = 32
        sat: Literal["sat"] | None = None

        @property
        def type(self) -> Literal["u32", "s32", "u64", "s64"]:
            return f"{self.sign}{self.bits}"

        def __call__(self, d: Result, a: Operand, b: Operand) -> Instruction:
            return self.operands(write(d, self.type), read(a, self.type), read(b, self.type))

    return Add
"""


def test_an_op_may_be_declared_with_postponed_annotations():
    exec(POSTPONED, names := {"__name__": "elsewhere"})
    add = names["declare"]()
    assert add(sign="s", sat="sat").asm().render("llvm").template == "add.sat.s32 $0, $1, $2;"
    assert len(set(add.forms())) == 8
    with pytest.raises(PtxError, match="sign is 'u' or 's'"):
        add(sign="f")


class Word(str, enum.Enum):
    first = "x"
    second = "table"
    type = "u64"
    target = "sm_80"
    dialect = "cuda"


def test_an_enum_of_strings_stands_for_its_text():
    def build(x, table, type, target, dialect):
        b = Builder(target)
        b.emit(mov.Mov(type="u64")(b.output(x, type), ptxasm.symbol(table) + 8))
        with pytest.raises(PtxError, match=r"^x is declared twice"):
            b.temp(x, type)
        return b.build().render(dialect).code

    expected = 'asm("mov.u64 %0, table+8;" : "=l"(x));'
    assert build(*Word) == build(*(word.value for word in Word)) == expected
