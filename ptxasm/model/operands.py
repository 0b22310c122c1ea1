"""What can stand in an operand slot.

Users hold a `Value`, which has a name. The rest of the package works on atoms: a `Ref` to
registers by number, a `Constant`, a `Special`, a `Symbol` or the sink. An atom does not name its
registers, so snippets that differ only in names share their checks and their lowering.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from enum import Enum
from typing import Any, Literal, NamedTuple

import attrs

from ptxasm.errors import OperandError, shown
from ptxasm.targets import Needs
from ptxasm.types import Type, imm, pred

Role = Literal["input", "output", "temp", "label"]


class Ref(NamedTuple):
    """A register, or with a `length` a run of them, by its number within the block."""

    first: int
    length: int | None
    type: Type
    role: Role
    negated: bool = False
    #: A number, or an `imm` operand.
    offset: int | Ref = 0

    @property
    def mask(self) -> int:
        """The registers as a set of bits."""
        return ((1 << (self.length or 1)) - 1) << self.first

    @property
    def numbers(self) -> range:
        return range(self.first, self.first + (self.length or 1))

    def element(self, index: int) -> Ref:
        return Ref(self.first + index, None, self.type, self.role)


class Constant(NamedTuple):
    """A number. `text` tells 1 from 1.0 and 0.0 from -0.0, and holds a literal's spelling."""

    number: int | float
    text: str
    #: Written in PTX text, so it means what it means to ptxas.
    literal: bool = False
    #: Set when it replaces a register of this type; `number` is then the register's content.
    type: Type | None = None
    #: The result of an expression, which has 64 bits.
    computed: bool = False

    def __str__(self) -> str:
        return self.text


@attrs.frozen(repr=False)
class Special:
    """A special register, such as `%laneid`."""

    name: str
    type: Type
    needs: Needs
    #: It can change between two reads.
    volatile: bool = False
    #: Other widths at which it may be read.
    legacy_bits: tuple[int, ...] = ()

    def __repr__(self) -> str:
        return self.name


@attrs.frozen
class Symbol:
    """The address of a variable of the module."""

    name: str
    offset: int = 0

    def __add__(self, offset: int) -> Symbol:
        return Symbol(self.name, self.offset + _whole_bytes(offset))

    def __str__(self) -> str:
        return f"{self.name}+{self.offset}" if self.offset else self.name


class Sink(Enum):
    SINK = "_"

    def __repr__(self) -> str:
        return "_"


#: Stands for a result that nobody needs.
sink = Sink.SINK

Atom = Ref | Constant | Special | Symbol | Sink
Argument = Atom | tuple[Atom, ...]


def atoms_of(argument: Argument) -> tuple[Atom, ...]:
    """A `Ref` among them may still be a run of registers."""
    return argument if type(argument) is tuple else (argument,)  # type: ignore[return-value]


def scalars_of(argument: Argument) -> list[Atom]:
    """As `atoms_of`, with a `Ref` for each register of a run."""
    scalars: list[Atom] = []
    for atom in atoms_of(argument):
        if isinstance(atom, Ref) and atom.length:
            scalars += map(atom.element, range(atom.length))
        else:
            scalars.append(atom)
    return scalars


def symbol(name: str) -> Symbol:
    """A variable of the module, for an address slot, `mov` or `cvta`."""
    pattern = r"(?!__[tL]\d+$|WARP_SZ$)([A-Za-z][\w$]{0,1023}|[_$][\w$]{1,1023})"
    if not isinstance(name, str) or not re.fullmatch(pattern, name, re.ASCII):
        raise OperandError(f"{shown(name)} cannot be the name of a module variable")
    return Symbol(str.__str__(name))  # An enum would print its member's name.


def _whole_bytes(offset: object) -> int:
    if type(offset) is not int:
        raise OperandError(f"an offset is a constant integer, not {shown(offset)}")
    return offset


@attrs.define(eq=False, repr=False)
class Value:
    """An operand, temporary or label of one `Builder`.

    A vector can be indexed and sliced, `~p` negates a predicate, and `p + 32` offsets an address.
    """

    #: The `Draft` that declared it.
    owner: object
    name: str
    ref: Ref

    @property
    def type(self) -> Type:
        return self.ref.type

    def __repr__(self) -> str:
        return self.name

    def __bool__(self) -> bool:
        raise OperandError(f"{self} has no value until the kernel runs; to negate it write ~{self}")

    def __len__(self) -> int:
        if self.ref.length is None:
            raise OperandError(f"{self} is not a vector; declare it with a count")
        return self.ref.length

    def __iter__(self) -> Iterator[Value]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int | slice) -> Value:
        size, ref = len(self), self.ref
        if type(index) is int and -size <= index < size:
            return Value(self.owner, f"{self}[{index % size}]", ref.element(index % size))
        if type(index) is slice:
            bounds = [n for n in (index.start, index.stop, index.step) if n is not None]
            inside = all(type(bound) is int and abs(bound) <= size for bound in bounds)
            if inside and index.step in (None, 1) and (run := range(size)[index]):
                part = Ref(ref.first + run.start, len(run), ref.type, ref.role)
                return Value(self.owner, f"{self}[{run.start}:{run.stop}]", part)
        hint = f"; for steps, slice list({self})" if type(index) is slice else ""
        raise OperandError(f"{self} has {size} registers, so it has no [{shown(index)}]{hint}")

    def __invert__(self) -> Value:
        ref = self.ref
        if ref.type is not pred or ref.length:
            raise OperandError(f"only a predicate can be negated, and {self} is {describe(ref)}")
        return Value(self.owner, self.name, ref._replace(negated=not ref.negated))

    def __add__(self, offset: int | Value) -> Value:
        ref = self.ref
        kind, bits = ref.type.kind, ref.type.bits
        if ref.length or kind not in ("pointer", "int", "bits") or not 16 <= bits <= 64:
            raise OperandError(f"{self} is {describe(ref)}, which takes no offset")
        if isinstance(offset, Value) and offset.type is imm and offset.owner is self.owner:
            return Value(self.owner, self.name, shifted(ref, offset.ref))
        return Value(self.owner, self.name, shifted(ref, _whole_bytes(offset)))

    __radd__ = __add__

    def __sub__(self, offset: int) -> Value:
        return self + -_whole_bytes(offset)


def shifted(ref: Ref, offset: int | Ref) -> Ref:
    if isinstance(offset, int) and isinstance(ref.offset, int):
        return ref._replace(offset=ref.offset + offset)
    if offset != 0 and ref.offset != 0:
        raise OperandError("an address takes one offset: a number or an imm operand, not both")
    return ref._replace(offset=offset or ref.offset)


def describe(ref: Ref) -> str:
    return f"{ref.type}[{ref.length}]" if ref.length else ref.type.name


def to_atom(operand: object) -> Atom:
    """An operand as the user gave it, without its name."""
    if isinstance(operand, Value):
        return operand.ref
    if type(operand) is int:
        return Constant(operand, shown(operand))
    if isinstance(operand, (Constant, Special, Symbol, Sink)):
        return operand
    number: Any = operand
    if getattr(operand, "shape", None) == () and hasattr(operand, "item"):  # A NumPy scalar.
        number = operand.item()
    if isinstance(number, float):
        return Constant(float(number), repr(float(number)))
    if hasattr(type(number), "__index__") and not hasattr(number, "__len__"):
        number = int(number.__index__())
        return Constant(number, shown(number))
    raise OperandError(
        f"{shown(operand)} cannot be an operand; pass an int, a float, or what a Builder declared"
    )


#: A register or a constant to read.
Operand = Value | int | float | Special | Symbol
#: A register to write.
Result = Value | Sink
#: A vector, or its elements one by one.
Operands = Operand | Sequence[Operand | Sink]
Results = Result | Sequence[Result]
