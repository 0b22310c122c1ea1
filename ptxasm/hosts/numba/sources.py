"""What is known of a kernel's arguments, constants and arrays, and of slices of those."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from math import prod
from typing import Any

import numpy as np

from ptxasm.hosts.numba.known import (
    UNKNOWN,
    Known,
    Root,
    Value,
    added,
    constant,
    multiplied,
    unknown,
)
from ptxasm.hosts.numba.packages import types
from ptxasm.hosts.numba.values import is_address, pointee_of
from ptxasm.types import Type, const_ptr, generic_ptr

# Whatever it asks for, ptxas starts dynamic shared memory at a multiple of this.
_DYNAMIC_ALIGNMENT = 16


def argument(type: Any, memory: Type | None, allocation: Hashable) -> Value:
    """What is known of a function's argument whose arrays are in `memory`."""
    if isinstance(type, types.BaseTuple):
        return [argument(item, memory, (allocation, index)) for index, item in enumerate(type)]
    if is_address(type):
        return start_of(Root(generic_ptr, memory, None, allocation))
    # Only a device function can be given padding: a kernel's caller knows no shared address.
    return typed(UNKNOWN._replace(may_pad=memory is None), type)


def typed(value: Value, type: Any) -> Value:
    """Add what the type tells."""
    if isinstance(value, list) and isinstance(type, types.BaseTuple) and len(value) != len(type):
        return unknown(value)
    if isinstance(type, types.IntegerLiteral):
        return constant(type.literal_value)
    if not (isinstance(value, Known) and isinstance(type, types.Integer)):
        return value
    if pointee := pointee_of(type):
        value = value._replace(pointees=frozenset({pointee}))
    if type.bitwidth > 32:
        return value
    # An address or a thread's index is small, whatever its type.
    is_data = not value.addresses and (value.roots or value.unsigned_bits or not value.narrow)
    bits = type.bitwidth if is_data and not type.signed else 0
    return value._replace(narrow=True, unsigned_bits=bits)


def start_of(root: Root) -> Known:
    return Known(frozenset({root}), stride=0)


def items_of(value: Value, count: int) -> list[Value]:
    return value if isinstance(value, list) else [value] * count


def captured(value: object) -> Value:
    if isinstance(value, int | np.integer):
        return constant(int(value))
    if isinstance(value, tuple):
        return list(map(captured, value))
    if isinstance(value, slice):
        return constant(value.start or 0)._replace(steps=(value.step or 1,))
    # Numba copies a captured NumPy array into constant memory.
    return start_of(Root(generic_ptr, const_ptr)) if isinstance(value, np.ndarray) else UNKNOWN


def allocated(memory: Type, call: Any, type: Any, named: dict[str, Value], least: int) -> Known:
    """`least` is the alignment of an array of a fixed size that asks for none."""
    sizes = [getattr(size, "constant", None) for size in items_of(named["shape"], 1)]
    size = _item_size(type)
    alignment = getattr(named.get("alignment"), "constant", None) or size
    if isinstance(type.dtype, types.Complex) and "alignment" not in named:
        alignment = size and size // 2
    if "alignment" not in named and None not in sizes:
        alignment = alignment and max(alignment, least)
    if sizes == [0] and alignment:
        alignment = max(alignment, _DYNAMIC_ALIGNMENT)
    # All dynamic arrays are the same memory.
    start = start_of(Root(generic_ptr, memory, alignment, "dynamic" if sizes == [0] else call))
    if size is None or None in sizes:
        return start
    return start._replace(steps=tuple(size * prod(sizes[n + 1 :]) for n in range(len(sizes))))  # type: ignore[arg-type]


def _item_size(array: Any) -> int | None:
    if isinstance(array.dtype, types.Boolean):
        return 1
    return getattr(array.dtype, "bitwidth", 0) // 8 or None


def slice_of(given: Sequence[tuple[Any, Value]]) -> Value:
    parts = [None if isinstance(type, types.NoneType) else value for type, value in given]
    start, _, step = (*parts, None)[:3] if parts[1:] else (None, None, None)
    by = getattr(step or constant(1), "constant", None)
    return (start if isinstance(start, Known) else constant(0))._replace(steps=(by,))


def sliced(array: Known, type: Any, index: Value, ndim: int) -> Known:
    last = _item_size(type) if type.layout == "C" else None
    steps = array.steps or (*[None] * (type.ndim - 1), last)
    indices = items_of(index, 1)
    kept = []
    for step, start in zip(steps, indices, strict=False):
        if not isinstance(start, Known) or not all(by and by > 0 for by in start.steps):
            return added(array, unknown(index))
        kept += [step and by and step * by for by in start.steps]
        if (start.constant or 0) < 0:  # It counts from the end.
            start = Known()
        array = added(array, multiplied(start, constant(step) if step else Known()))
    steps = (*kept, *steps[len(indices) :])
    return array._replace(steps=steps) if len(steps) == ndim else added(array, unknown(index))
