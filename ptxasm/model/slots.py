"""Operand slots, and the words that lay them out. Their `options` are fields of `Slot`."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple, cast

from ptxasm.errors import OperandError, listed
from ptxasm.model.operands import Argument, Constant, Operands, Results
from ptxasm.types import Type, b32, fits, fits_address, imm, pointer_to, s32, type_named, u32

Direction = Literal["read", "write", "read-write"]
#: What becomes of a source's bits. A `value` is computed with, or else moved whole. `bitwise` bits
#: keep their places in the result, and `shifted` ones need not. A `control` is no part of the
#: result: a lane number, a shift count, a selector, a mask of lanes, random bits or a hint.
BitUse = Literal["value", "bitwise", "shifted", "control"]


class Slot(NamedTuple):
    """One operand of an instruction."""

    name: str
    #: What the instruction takes here. Only an unchecked statement has None, for anything.
    type: Type | None
    direction: Direction
    #: The number of registers in braces, or None for a single one.
    count: int | None = None  # type: ignore[assignment]
    register: bool = True
    immediate: bool = False
    #: The constants that are allowed, where that is narrower than the type.
    values: Sequence[int] | None = None
    optional: bool = False
    #: `_` may stand here.
    sink: bool = False
    #: A wider register may stand here, as in `ld`, `st` and `cvt`.
    wider: bool = False
    #: Further register types that the instruction takes.
    also: tuple[Type, ...] = ()
    #: A single register may be written as `{r}`.
    braced: bool = False
    special: bool = False
    symbol: bool = False
    #: It is written `[a]`, followed by `suffix`.
    address: bool = False
    suffix: str = ""
    #: The constant that is used when the caller gives none.
    default: int | float | None = None
    #: A result that the caller may leave out, so that `_` stands for it.
    unwanted: bool = False
    #: Though it takes no immediate, integers may stand beside a register: `{a, 0}`.
    padded: bool = False
    use: BitUse = "value"
    #: Where its registers are packed into one, or come from one: each one's lane, 0 the lowest.
    lanes: Sequence[int] = ()
    #: For an address or a surface, the type of each element that is loaded or stored there.
    holds: Type | None = None
    #: For an address, the bytes of which it must be a multiple.
    alignment: int = 1
    #: The constant operand that raises `alignment` to its own value: the size of `cp.async`.
    aligned_to: str | None = None
    #: It is the mask of the lanes that the instruction waits for.
    members: bool = False
    #: How many bytes past a multiple of `alignment` the address may still lie.
    slack: int = 0
    #: It is written first in the braces of the vector that follows, as the layer of a texture is.
    leads: bool = False
    #: What a video instruction writes before and after the register: `-` and `.b0`.
    sign: str = ""
    selector: str = ""
    #: A lone `_` may stand for the whole vector.
    whole_sink: bool = False
    #: Text may leave out the braces of this vector of one, around a register.
    bare: bool = False
    #: It holds random bits, so any others would do as well.
    is_random: bool = False

    def takes(self, type: Type) -> bool:
        """Whether a value of `type` fits."""
        if self.type is None or (type is self.type and self.register):
            return True
        if type is imm:
            return self.direction == "read" and self.type.kind not in ("float", "half", "label")
        if not self.register:
            return False
        if self.address:
            return fits_address(type, self.type) or type in self.also
        if self.direction == "write" and type.space and self.type.space:
            # A result goes the other way: a shared address may be written to a cluster_ptr.
            return fits(self.type, type)
        # ptxas crashes on a long vector of 128-bit registers that are cut down.
        wider = self.wider and not (self.count and type.bits == 128)
        return fits(type, self.type, wider=wider) or type in self.also


class Group(NamedTuple):
    """Slots that share one operand position: `[a, b]` or `d|p`."""

    kind: Literal["bracket", "pair"]
    slots: tuple[Slot, ...]


Layout = tuple[Slot | Group, ...]
#: A declaration writes `self.multicast and read(...)`, so anything false is left out.
LayoutEntry = Slot | Group | Literal[False] | None


def punctuated(layout: Layout) -> Iterator[tuple[str, Slot, str]]:
    """Each slot, with the text before it and the text after it."""
    for item in layout:
        if isinstance(item, Slot):
            yield f", {item.sign}", item, item.selector
            continue
        start, between, end = (", [", ", ", "]") if item.kind == "bracket" else (", ", "|", "")
        for index, slot in enumerate(item.slots, 1):
            yield start if index == 1 else between, slot, end * (index == len(item.slots))


def alignment_of(slot: Slot, slots: Sequence[Slot], given: Mapping[str, Argument]) -> int:
    """The alignment that one of an instruction's `slots` needs, with these operands."""
    if slot.aligned_to is None:
        return slot.alignment
    if slot.aligned_to not in given:
        return next(int(s.default or slot.alignment) for s in slots if s.name == slot.aligned_to)
    size = given[slot.aligned_to]
    return int(size.number) if isinstance(size, Constant) else slot.alignment


def _name(operand: object) -> str:
    # A declared `__call__` runs once for each form, with its parameters' names as the arguments.
    return cast(str, operand)


def read(
    operand: Operands | None,
    type: Type | str,
    count: int | None = None,
    *,
    immediate: bool | None = None,
    **options: Any,
) -> Slot:
    """A source. Unless told otherwise it takes an immediate if PTX has any of this type."""
    type = type_named(type)
    if immediate is None:
        immediate = type.kind in ("pred", "bits", "int", "float") and type.bits <= 64
    return Slot(_name(operand), type, "read", count, immediate=immediate, **options)


#: A source that steers the instruction, and whose bits are no part of a result.
control = partial(read, use="control")


def members(operand: Operands) -> Slot:
    """The mask of the lanes that the instruction waits for."""
    return control(operand, u32, members=True)


def constant(
    operand: Operands | None, type: Type | str, values: Sequence[int] | None = None, **options: Any
) -> Slot:
    """A source that must be known when the code is compiled."""
    return control(operand, type, register=False, immediate=True, values=values, **options)


def write(
    operand: Results | None, type: Type | str, count: int | None = None, **options: Any
) -> Slot:
    """A destination."""
    return Slot(_name(operand), type_named(type), "write", count, **options)


def update(operand: Results, type: Type | str, count: int | None = None) -> Slot:
    """A destination whose old value is read too."""
    return Slot(_name(operand), type_named(type), "read-write", count)


def address(
    operand: Operands | None,
    space: str | None,
    holds: Type | str | None = None,
    count: int | None = None,
    *,
    alignment: int | None = None,
    aligned_to: Operands | None = None,
    **options: Any,
) -> Slot:
    """`[a]` or `[a+offset]` in a state space, spelled as in the opcode. None is generic.

    Where it `holds` `count` elements of a type, it is aligned to their size unless told otherwise.
    """
    holds = type_named(holds) if holds else None
    size = holds.bits // 8 * (count or 1) if holds else 1
    return Slot(
        _name(operand), pointer_to(space), "read", symbol=True, address=True,
        holds=holds, alignment=alignment or size, aligned_to=_name(aligned_to), **options,
    )  # fmt: skip


def shared_address(operand: Operands, space: str | None, alignment: int = 1) -> Slot:
    """An address that can only be a shared one. Even with no space, ptxas takes it in 32 bits."""
    return address(operand, space, alignment=alignment, also=(b32, u32, s32))


def bracket(*slots: Slot | Literal[False] | None) -> Group:
    """`[a, b]`, as a tensor map and its coordinates are written."""
    return Group("bracket", tuple(slot for slot in slots if slot))


def leading(slot: Slot) -> Slot:
    """A scalar that shares the braces of the next slot, a vector, but has a type of its own."""
    return slot._replace(leads=True)


def pair(first: Slot, second: Slot) -> Group:
    """`d|p`."""
    return Group("pair", (first, second))


def misfit(slot: Slot, name: str, type: Type) -> OperandError:
    """The error for an operand whose type `slot` does not take."""
    wanted = slot.type
    if wanted is None or type is imm:
        error = OperandError(f"{name} is of type {type}, which cannot stand here")
    elif not slot.register:
        allowed = f" ({listed(slot.values)})" if slot.values else ""
        error = OperandError(f"it takes a constant{allowed}, but {name} is a register")
    elif wanted.space and type.space:
        error = OperandError(
            f"it takes a {wanted.space} address ({wanted}), but {name} is a {type.space} one "
            f"({type})",
            "convert it with cvta or use the instruction's form for that space",
        )
    else:
        width = f" ({type.bits} bits, not {wanted.bits})" * (1 < type.bits != wanted.bits > 1)
        error = OperandError(f"it takes {wanted}, but {name} is {type}{width}")
    error.operand = name
    return error
