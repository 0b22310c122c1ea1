"""Refusing an address that is known to be wrong for its slot."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

from ptxasm.boundary.addresses import (
    Address,
    Need,
    address_types,
    alignment_needs,
    check_alignment,
    conversion,
)
from ptxasm.boundary.common import naming
from ptxasm.errors import OperandError
from ptxasm.hosts.numba.bound import Bound
from ptxasm.hosts.numba.functions import FunctionType, KernelFunction, reported
from ptxasm.hosts.numba.helpers import address_of
from ptxasm.hosts.numba.known import Known, Root, Value
from ptxasm.hosts.numba.tracing import Trace
from ptxasm.hosts.numba.values import is_address
from ptxasm.types import Type, const_ptr, generic_ptr, global_ptr, tmem_ptr

#: For each parameter that is an address, its pointer type and the alignment that it needs.
_Slots = dict[str, tuple[Type, Sequence[Need]]]


def check_addresses(traces: Sequence[Trace]) -> None:
    slots_of = cache(_slots_of)
    for trace in traces:
        for call in trace.function.calls:
            if not isinstance(trace.function.types[call.func.name], FunctionType):
                continue
            callee = trace.function.signatures[call].recvr
            slots = slots_of(callee.function)
            if slots or callee.function is address_of:
                given = callee.by_name(trace.given(call))
                with reported(trace.function.package.TypingError, call.loc):
                    _check_call(
                        given, slots or {"array": (address_of.pointer_type(given["space"][0]), ())}
                    )


def _slots_of(function: KernelFunction) -> _Slots:
    if not isinstance(function, Bound):
        return {}
    needs = alignment_needs(function.snippet)
    types = address_types(function.snippet)
    return {name: (type, needs.get(name, ())) for name, type in types.items()}


def _check_call(given: dict[str, tuple[Any, Value]], slots: _Slots) -> None:
    for name, (wanted, needs) in slots.items():
        type, value = given[name]
        # A constant is a null pointer under a guard, or an address that the user answers for.
        if isinstance(value, Known) and value.constant is None:
            with naming(name):
                _check(type, value, wanted, needs)


def _check(type: Any, value: Known, wanted: Type, needs: Sequence[Need]) -> None:
    """The program may choose rightly among several roots, so one that will do is enough."""
    refusals = []
    for root in value.roots or [Root()]:
        try:
            _check_root(type, value, root, wanted, needs)
            return
        except OperandError as refusal:
            refusals.append(refusal)
    raise min(refusals, key=str)


def _check_root(type: Any, value: Known, root: Root, wanted: Type, needs: Sequence[Need]) -> None:
    is_pointer = is_address(type)
    if root.is_element and not _may_hold(root.memory, wanted):
        raise OperandError(
            f"it takes a {wanted.space} address, but this is the value of an array's element; for "
            "the element's address, slice: a[i:]"
        )
    bits = 32 if value.narrow else 64
    if not is_pointer:
        bits = min(bits, getattr(type, "bitwidth", 1))
    memory = None if root.is_element else root.memory
    address = Address(root.space, memory, bits, root.alignment, value.offset, value.stride)
    # A generic address of global memory is the global address.
    if conversion(address, wanted) not in (None, global_ptr) and not is_pointer:
        assert root.space
        raise OperandError(
            f"it takes a {wanted.space} address, but this integer is a {root.space.space} one; "
            f"give the array itself or address_of(array, {wanted.space!r}), or use the "
            "instruction's form for that space"
        )
    conversion(Address(bits=bits), wanted)
    check_alignment(address, needs, "make the array with alignment={}")


def _may_hold(memory: Type | None, wanted: Type) -> bool:
    """Whether an array may hold such addresses though the kernel is not seen to store any there."""
    from_host = memory in (None, global_ptr, const_ptr)
    return wanted in (tmem_ptr, global_ptr) or (wanted is generic_ptr and from_host)
