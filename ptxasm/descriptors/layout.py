"""Bit layouts, and the two ways to fill one in: with Python numbers, or in a kernel."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping
from functools import lru_cache
from operator import index
from typing import Any, ClassVar, NamedTuple

from ptxasm.builder.builder import Builder
from ptxasm.builder.snippet import Asm
from ptxasm.errors import PtxError, quoted, shown
from ptxasm.flow.steps import aligned_form
from ptxasm.model.call import call
from ptxasm.model.operands import Value
from ptxasm.types import Type, b32, bits_type, u32

# A swizzle moves bytes only within a line of this many.
_LINE = 128


class DescriptorError(PtxError):
    """A value that a descriptor cannot hold."""


class Field(NamedTuple):
    """`width` bits from bit `start`. They hold the value divided by `unit`, or its code."""

    start: int
    width: int = 1
    unit: int = 1
    #: The code of each value, for a field of named modes.
    codes: Mapping[Any, int] | None = None
    #: The register that gives the value in a kernel, if one can.
    type: Type | None = None
    #: For an address, the bytes of its swizzle's pattern, in whose first line it lies.
    pattern: int = 0

    def bits(self, name: str, value: object) -> int:
        if self.codes is not None:
            require_one_of(name, value, self.codes)
            return self.codes[value] << self.start
        number = whole_number(name, value)
        if number % self.unit:
            raise DescriptorError(f"{name} is a multiple of {self.unit}, not {shown(number)}")
        end = self.unit << self.width
        if not 0 <= number < end:
            raise DescriptorError(f"{name} is 0 to {end - self.unit}, not {shown(number)}")
        return number // self.unit << self.start


def flag(start: int) -> Field:
    return Field(start, codes={False: 0, True: 1})


def number(start: int, width: int, unit: int = 1) -> Field:
    """A field that a register can fill in too."""
    return Field(start, width, unit, type=u32)


def whole_number(name: str, value: Any) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise DescriptorError(
            f"{name} is a whole number, not {shown(value)}; for a value in a kernel, use asm()"
        )
    return index(value)


def require_one_of(name: str, value: object, allowed: Collection[Any], where: str = "") -> None:
    # 1 equals True and 128.0 equals 128, so the types are compared too.
    is_number = hasattr(value, "__index__") and not isinstance(value, bool)
    kind = int if is_number else type(value)
    if not any(type(choice) is kind and choice == value for choice in allowed):
        raise DescriptorError(f"{name} is {quoted(allowed)}{where}, not {shown(value)}")


class Descriptor:
    """A frozen record whose attributes fill in the fields of `layout`, by name."""

    __slots__ = ()

    size: ClassVar[int]

    def layout(self) -> Mapping[str, Field]:
        """Where each value goes."""
        raise NotImplementedError

    def _pack(self, **given: object) -> int:
        """The whole descriptor. `given` has the values that are not attributes, or replace them."""
        return sum(
            field.bits(name, given[name] if name in given else getattr(self, name))
            for name, field in self.layout().items()
        )

    def _asm(self, variable: tuple[str, ...], pattern: int = 0) -> Asm:
        """Code that takes the fields named in `variable` from registers."""
        layout = self.layout()
        for name in variable:
            choices = [name for name, field in layout.items() if field.type]
            require_one_of("a field that is given in the kernel", name, choices)
        fixed = self._pack(**dict.fromkeys(variable, 0))
        if pattern:
            layout = {**layout, "address": layout["address"]._replace(pattern=pattern)}
        return _assemble(self.size, fixed, tuple((name, layout[name]) for name in variable))


def require_aligned(b: Builder, address: Value, alignment: int, slack: int = 0) -> None:
    """Have a host refuse a shared `address` that it knows to be less aligned."""
    b.emit(call(aligned_form(alignment, slack), ("address",), (address,), {}))


@lru_cache(maxsize=1024)
def _assemble(size: int, fixed: int, variable: tuple[tuple[str, Field], ...]) -> Asm:
    b = Builder()
    # Each 32-bit half is a constant until a register is merged into it.
    halves: list[Hashable] = [fixed >> start & 0xFFFFFFFF for start in range(0, size, 32)]
    for name, field in variable:
        assert field.type is not None
        value = b.input(name, field.type)
        if field.type.space:
            require_aligned(b, value, field.unit)
        if field.pattern:
            require_aligned(b, value, field.pattern, slack=_LINE - 1)
        part = b.temp(f"{name}_bits", b32).name
        half, start = divmod(field.start, 32)
        shift = start - (field.unit.bit_length() - 1)
        # With the mask first, ptxas fuses the shift and the `or` into one LEA. The mask also
        # drops the block's rank, which a shared address has in its high bits.
        b.emit(f"and.b32 {part}, {name}, {((1 << field.width) - 1) * field.unit};")
        if shift:
            b.emit(f"{'shl.b32' if shift > 0 else 'shr.u32'} {part}, {part}, {abs(shift)};")
        b.emit(f"or.b32 {part}, {part}, {halves[half]};")
        halves[half] = part
    b.output("descriptor", bits_type(size))
    source = halves[0] if size == 32 else f"{{{halves[0]}, {halves[1]}}}"
    b.emit(f"mov.b{size} descriptor, {source};")
    return b.build()
