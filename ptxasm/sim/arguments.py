"""A launch's arguments in memory.

A kernel works on copies of its arrays, so no address can lead to anything else of the host's.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ptxasm.errors import OperandError, shown
from ptxasm.model.numbers import content
from ptxasm.model.operands import Constant
from ptxasm.sim.arrays import bounds, owner_of
from ptxasm.sim.layout import BASES, STARTS, WINDOW, Layout, little_endian
from ptxasm.sim.memory import Region
from ptxasm.sim.module import Storage, untagged
from ptxasm.sim.semantics import Array
from ptxasm.sim.tensor_maps import MAP_BYTES, SimulatedTensorMap
from ptxasm.types import Type

#: An array starts in the middle of its window, so that an address below it still names it. It is
#: moved on by up to this many pages, which its place on the host picks. So an address that was kept
#: from another launch misses whatever array has that window now.
_PAGES, _PAGE = 4_194_301, 4096
_DEPTH = 64
_KINDS = (
    "give an array or None for a pointer, a number for a scalar, or a tuple for a struct, whose "
    "numbers are NumPy's so that they have a type, and whose bytes(n) fill the gaps that a "
    "vector or alignas leaves"
)


class _Given(NamedTuple):
    """An array in an argument, between its bounds on the host."""

    low: int
    high: int
    position: int
    array: Array


class Memories:
    """The regions of a launch. Its arrays alias one another as they do on the host."""

    def __init__(self, layout: Layout, parameters: Sequence[Storage], args: Sequence[Any]) -> None:
        spaces = (space for space in ("global", "const", "param") if layout.spans[space])
        own = {s: Region(s, BASES[s] + STARTS[s], layout.spans[s]) for s in spaces}
        self.regions = list(own.values())
        self._addresses: dict[int, int] = {}
        self._copies: list[tuple[Region, Array, Array]] = []
        for name, value in layout.values.items():
            own[layout.spaces[name]].fill(name, value)
        arrays = [
            _Given(*bounds(a), at, a) for at, arg in enumerate(args) for a in _arrays_in(at, arg)
        ]
        for group in _overlapping(arrays):
            self._copy(group)
        for at, (parameter, argument) in enumerate(zip(parameters, args, strict=True)):
            try:
                own["param"].fill(parameter.name, self._parameter(argument, parameter))
            except OperandError as error:
                cause = f"argument {at} ({untagged(parameter.name)}): {error.cause}"
                raise OperandError(cause, error.correction) from None

    def copy_back(self) -> None:
        for region, array, copy in self._copies:
            if region.shadow and region.shadow.is_written and array.flags.writeable:
                array[...] = copy

    def _allocate(self, name: str, span: range, host_address: int = 0) -> Region:
        window = STARTS["global"] + (len(self.regions) + 1) * WINDOW
        address = window + WINDOW // 2 + host_address % _PAGES * _PAGE
        self.regions.append(Region("global", address, {name: span}))
        return self.regions[-1]

    def _copy(self, group: Sequence[_Given]) -> None:
        arrays = [given.array for given in group]
        low, high = group[0].low, max(given.high for given in group)
        # A slice is as far from alignment as it would be in a copy of the whole on a device.
        owner = owner_of(arrays[0])
        skew = 0 if owner is arrays[0] else (low - bounds(owner)[0]) % 256
        name = " and ".join(dict.fromkeys(f"argument {given.position}" for given in group))
        region = self._allocate(name, range(skew, skew + high - low), low)
        region.is_writable = any(array.flags.writeable for array in arrays)
        region.is_narrow = any(array.itemsize < 4 for array in arrays)
        if not all(array.flags.forc for array in arrays):
            region.belongs = np.zeros(len(region.data), bool)
        for array in arrays:
            start = skew + array.ctypes.data - low
            self._addresses[id(array)] = region.address + start
            if array.size:
                copy = np.ndarray(array.shape, array.dtype, region.data, start, array.strides)
                copy[...] = array
                self._copies.append((region, array, copy))
            if array.size and region.belongs is not None:
                shape, strides = (*array.shape, array.itemsize), (*array.strides, 1)
                np.ndarray(shape, bool, region.belongs, start, strides)[...] = True

    def _parameter(self, argument: Any, parameter: Storage) -> bytes:
        size, type = parameter.size, parameter.type
        if 8 * size == type.bits and (number := _number(argument, type)) is not None:
            return little_endian(content(Constant(number, shown(number)), type), type.bits)
        if isinstance(argument, SimulatedTensorMap) and size != MAP_BYTES:
            data, is_pointer = self._field([argument])[0], True
        else:
            # A tensor map is aligned to 128 bytes from CUDA 13 on, and so then is its struct.
            data = self._field(argument, min(max(parameter.alignment, 64), MAP_BYTES))[0]
            is_pointer = argument is None or isinstance(argument, (np.ndarray, list))
        if len(data) != size or (is_pointer and type.kind == "float"):
            given = "an array" if isinstance(argument, np.ndarray) else shown(argument)
            if isinstance(argument, tuple | bytes):
                given += f", which has {len(data)}"
            raise OperandError(f"it has {size} bytes of {type}, and cannot take {given}", _KINDS)
        return data

    def _field(self, value: Any, map_alignment: int = 64) -> tuple[bytes, int]:
        """A value's bytes, and its alignment in a C struct."""
        if isinstance(value, tuple):
            data, most = bytearray(), 1
            for own, alignment in (self._field(item, map_alignment) for item in value):
                data += bytes(-len(data) % alignment) + own
                most = max(most, alignment)
            return bytes(data) + bytes(-len(data) % most), most
        if isinstance(value, SimulatedTensorMap):
            return value.encoded(self._addresses[id(value.array)]), map_alignment
        if isinstance(value, list):
            items = self._field(tuple(value))[0]
            table = self._allocate("a list", range(len(items)))
            table.fill("a list", items)
            return table.address.to_bytes(8, "little"), 8
        if value is None or isinstance(value, np.ndarray):
            return self._addresses.get(id(value), 0).to_bytes(8, "little"), 8
        if isinstance(value, bytes | bytearray):
            return bytes(value), 1
        if isinstance(value, np.generic):
            return value.tobytes(), value.dtype.alignment
        raise OperandError(f"it cannot take {shown(value)}", _KINDS)


def _number(argument: Any, type: Type) -> int | float | None:
    """None for what is no number, or stands for its bits."""
    if isinstance(argument, (int, np.integer)):
        return int(argument)
    if isinstance(argument, float):
        return float(argument)
    if not isinstance(argument, (np.floating, np.bool_)):
        return None
    # A NumPy scalar of the right size is its bits, but for a float where an integer is due.
    is_bits = 8 * argument.itemsize == type.bits and (type.kind != "int" or type.bits < 32)
    if is_bits:
        return None
    return float(argument) if isinstance(argument, np.floating) else int(argument)


def _overlapping(arrays: list[_Given]) -> list[list[_Given]]:
    groups: list[list[_Given]] = []
    end = 0
    for given in sorted(arrays, key=lambda given: (given.low, given.high)):
        if given.low >= end:
            groups.append([])
        groups[-1].append(given)
        end = max(end, given.high)
    return groups


def _arrays_in(at: int, argument: Any, depth: int = 0) -> Iterator[Array]:
    if depth > _DEPTH:
        raise OperandError(f"argument {at} holds itself, or nests more than {_DEPTH} deep")
    if isinstance(argument, (tuple, list)):
        for item in argument:
            yield from _arrays_in(at, item, depth + 1)
    elif isinstance(argument, SimulatedTensorMap):
        yield from _arrays_in(at, argument.array)
    elif isinstance(argument, np.ndarray):
        if argument.dtype.hasobject:
            raise OperandError(f"argument {at} holds Python objects, which a kernel cannot touch")
        if not argument.dtype.isnative:
            raise OperandError(f"argument {at} is big-endian", "convert it with astype")
        yield argument
