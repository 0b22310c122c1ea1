"""`Intrinsic`: a snippet as a call of an LLVM intrinsic."""

from __future__ import annotations

import re
import struct
from typing import NamedTuple

import attrs
from typing_extensions import Self

from ptxasm.dialects.llvm import local_name, register_type
from ptxasm.errors import OperandError, shown
from ptxasm.targets import Needs
from ptxasm.types import Type, imm


class Register(NamedTuple):
    """An operand of the snippet, or an element of one."""

    operand: str
    element: int | None
    type: Type

    @property
    def name(self) -> str:
        return self.operand if self.element is None else f"{self.operand}[{self.element}]"


class CallValue(NamedTuple):
    """An argument, or a member of the result."""

    #: As LLVM spells it.
    type: str
    #: A register, or the bits of a constant. None is a result that the snippet does not want.
    value: Register | int | None

    @property
    def cast(self) -> str | None:
        """The LLVM instruction between the register's type and this one, if they differ."""
        if not isinstance(self.value, Register) or self.value.type is imm:
            return None
        if register_type(self.value.type) == self.type:
            return None
        return "inttoptr" if self.type.startswith("ptr") else "bitcast"


@attrs.frozen(slots=False, eq=False)
class Intrinsic(str):
    """An intrinsic's name, which also tells how to call it. It compares as that string."""

    name: str
    arguments: tuple[CallValue, ...]
    results: tuple[CallValue, ...]
    #: Where LLVM lowers it, which can be fewer targets than have the instruction.
    needs: Needs
    #: LLVM does not know this of every intrinsic, so the call has to say it.
    convergent: bool

    def __new__(cls, name: str, *fields: object, **named_fields: object) -> Self:
        return super().__new__(cls, name)

    @property
    def constants(self) -> dict[int, int | float]:
        """The constant arguments by position, flags too, as `from_intrinsic` takes them."""
        values = enumerate(self.arguments)
        return {at: _number(bits, type) for at, (type, bits) in values if isinstance(bits, int)}

    @property
    def return_type(self) -> str:
        types = ", ".join(result.type for result in self.results)
        return f"{{ {types} }}" if self.results[1:] else types or "void"

    @property
    def declaration(self) -> str:
        types = ", ".join(argument.type for argument in self.arguments)
        return f"declare {self.return_type} @{self}({types})"

    @property
    def code(self) -> str:
        """LLVM IR that stands in for `render("llvm").code`, with the same variables and types."""
        return self.tagged_code("")

    def tagged_code(self, tag: str | int) -> str:
        """`code` with `tag` in the names of its casts, so that one function can hold it twice."""
        is_word = isinstance(tag, str) and re.fullmatch(r"\w*", f"{tag}", re.ASCII)
        if not is_word and not (isinstance(tag, int) and 0 <= tag < 1 << 64):
            raise OperandError(f"a tag has ASCII letters, digits and _, not {shown(tag)}")
        lines: list[str] = []
        passed = ", ".join(f"{a.type} {_argument(a, f'.cast{tag}', lines)}" for a in self.arguments)
        call = f"call {self.return_type} @{self}({passed}){' convergent' * self.convergent}"
        wanted = [
            (at, r, r.value) for at, r in enumerate(self.results) if isinstance(r.value, Register)
        ]
        if not wanted:
            # LLVM would number an unnamed result, and so shift the caller's own %0, %1, ...
            first = next(
                (a.value.name for a in self.arguments if isinstance(a.value, Register)), ""
            )
            unused = local_name(f"{first}.unused{tag}") + " = " if self.results else ""
            return "\n".join([*lines, unused + call])
        whole = local_name(f"{wanted[0][2].operand}.results")
        if self.results[1:]:
            lines.append(f"{whole} = {call}")
        for at, result, register in wanted:
            source = f"extractvalue {self.return_type} {whole}, {at}" if self.results[1:] else call
            if result.cast:
                lines.append(f"{(raw := local_name(f'{register.name}.raw'))} = {source}")
                source = f"{result.cast} {result.type} {raw} to {register_type(register.type)}"
            lines.append(f"{local_name(register.name)} = {source}")
        return "\n".join(lines)


def _argument(argument: CallValue, suffix: str, lines: list[str]) -> str:
    """The argument's text. A cast that it needs is added to `lines`."""
    value, type = argument.value, argument.type
    if not isinstance(value, Register):
        return str(value) if type[0] == "i" else f"bitcast (i{bits_of(type)} {value} to {type})"
    if value.type is imm:
        return f"<{value.name}>"  # As for inline asm, it must not parse until it is filled in.
    if not argument.cast:
        return local_name(value.name)
    cast, held = local_name(value.name + suffix), register_type(value.type)
    lines.append(f"{cast} = {argument.cast} {held} {local_name(value.name)} to {type}")
    return cast


def _number(bits: int, type: str) -> int | float:
    if type not in ("float", "double"):
        return bits
    return float(struct.unpack(f">{type[0]}", bits.to_bytes(bits_of(type) // 8, "big"))[0])


def bits_of(type: str) -> int:
    """The width of an LLVM type other than a pointer."""
    return {"float": 32, "double": 64, "<2 x half>": 32}.get(type) or int(type[1:])
