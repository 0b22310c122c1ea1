"""An address knows its space: which address may go to which slot, decided once for all hosts."""

from __future__ import annotations

from collections.abc import Iterable
from math import gcd
from typing import NamedTuple

from ptxasm.builder.snippet import Asm
from ptxasm.errors import OperandError
from ptxasm.model.operands import Ref, atoms_of
from ptxasm.model.slots import alignment_of
from ptxasm.types import (
    Type,
    cluster_ptr,
    const_ptr,
    fits,
    generic_ptr,
    global_ptr,
    local_ptr,
    param_ptr,
    shared_ptr,
    tmem_ptr,
)


class Space(NamedTuple):
    """How compilers name a state space."""

    #: LLVM's and NVVM's number for it.
    number: int
    #: The C++ function that makes an integer address there from a pointer, if it needs one.
    from_pointer: str | None


SPACES = {
    generic_ptr: Space(0, None),
    global_ptr: Space(1, None),
    shared_ptr: Space(3, "__cvta_generic_to_shared"),
    const_ptr: Space(4, "__cvta_generic_to_constant"),
    local_ptr: Space(5, "__cvta_generic_to_local"),
    tmem_ptr: Space(6, None),
    cluster_ptr: Space(7, "__cvta_generic_to_shared"),
    param_ptr: Space(101, "__cvta_generic_to_grid_constant"),
}
#: The pointer type for each of LLVM's numbers.
POINTER_IN = {space.number: type for type, space in SPACES.items()}


class Address(NamedTuple):
    """What a host knows of an address. None is unknown."""

    #: The space that the number counts in: generic for most pointers, None for a plain integer.
    space: Type | None = None
    #: For a generic address, the memory into which it leads.
    memory: Type | None = None
    #: The width of a plain integer.
    bits: int | None = None
    #: All that its allocation promises: it starts at a multiple of this many bytes.
    alignment: int | None = None
    #: It lies `offset` bytes past that start, plus some multiple of `stride`.
    offset: int = 0
    stride: int = 0


def conversion(address: Address, wanted: Type) -> Type | None:
    """The space to which `address` must be cast for a slot of `wanted`. None leaves it as it is.

    Every cast is to or from generic. An address that cannot be meant for the slot is refused.
    """
    space = address.space
    if space is None:
        # Addresses in the other spaces are offsets into a small window.
        if address.bits and address.bits < (64 if wanted in (generic_ptr, global_ptr) else 32):
            raise OperandError(
                f"it takes a {wanted.space} address, which {address.bits} bits cannot hold; give "
                "a pointer, or for a shared address use the instruction's .shared form"
            )
        return None
    if wanted is tmem_ptr and space is not tmem_ptr:
        raise OperandError(
            "no pointer leads to tmem memory; give an integer that tcgen05.alloc stored"
        )
    memory = address.memory if space is generic_ptr else space
    has_generic_address = wanted is generic_ptr and memory is not tmem_ptr
    if memory and not (has_generic_address or fits(memory, wanted)):
        raise OperandError(
            f"it takes a {wanted.space} address, but this one is in {memory.space} memory; "
            "use the instruction's form for that space"
        )
    if fits(space, wanted):
        return None
    # An address in the shared window is also the cluster's address of that place.
    return shared_ptr if wanted is cluster_ptr else wanted


def address_types(snippet: Asm) -> dict[str, Type]:
    """The pointer type of each parameter that has one, or that an instruction takes as one."""
    block = snippet.block
    parameters = {p.ref: p.name for p in snippet.parameters if not p.count}
    types = {name: ref.type for ref, name in parameters.items() if ref.type.space}
    for statement, _ in block.steps:
        for slot in statement.form.slots:
            ref = statement.arguments.get(slot.name)
            if slot.address and slot.type and isinstance(ref, Ref) and not ref.mask & block.written:
                name = parameters.get(ref._replace(offset=0))
                # Some generic slots take a shared address too, in 32 bits.
                if name and slot.type.space and ref.type.bits >= slot.type.bits:
                    types.setdefault(name, slot.type)
    return types


class Need(NamedTuple):
    """The address plus `offset` must be a multiple of `alignment`, or at most `slack` past one."""

    alignment: int
    offset: int = 0
    slack: int = 0


def alignment_needs(snippet: Asm) -> dict[str, tuple[Need, ...]]:
    """What the instructions need of each parameter that they take as an address."""
    names = {p.ref.first: p.name for p in snippet.parameters if not p.count}
    needs: dict[str, set[Need]] = {}
    written = 0
    for statement, _ in snippet.block.steps:
        for slot in statement.form.slots:
            if slot.alignment == 1 or slot.name not in statement.arguments:
                continue
            ref = atoms_of(statement.arguments[slot.name])[0]
            is_parameter = isinstance(ref, Ref) and ref.first in names and not ref.mask & written
            if is_parameter and isinstance(ref, Ref) and isinstance(ref.offset, int):
                alignment = alignment_of(slot, statement.form.slots, statement.arguments)
                need = Need(alignment, ref.offset % alignment, slot.slack)
                needs.setdefault(names[ref.first], set()).add(need)
        written |= statement.writes
    return {name: tuple(sorted(found, reverse=True)) for name, found in needs.items()}


def check_alignment(address: Address, needs: Iterable[Need], remedy: str) -> None:
    """Refuse an address that is known to fall short.

    `remedy` says how the host aligns an allocation, with `{}` for the bytes.
    """
    if address.alignment is None:
        return
    for alignment, offset, slack in needs:
        if address.alignment < alignment:
            raise OperandError(
                f"it must be aligned to {alignment} bytes, but its memory is aligned to only "
                f"{address.alignment}; {remedy.format(alignment)}"
            )
        step = gcd(alignment, address.stride)
        if (past := (address.offset + offset) % step) > slack:
            raise OperandError(
                f"it must be aligned to {alignment} bytes, but the access is {past} bytes past a "
                f"multiple of {step}; change the offset"
            )
