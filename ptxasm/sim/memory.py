"""The memories of a launch, and which of them an address names.

A kernel works on copies of its arrays, so no address can lead to anything else of the host's.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from ptxasm.errors import LimitError
from ptxasm.sim.semantics import Array
from ptxasm.sim.shadow import Shadow

#: Generic addresses are cut into windows, one for each array and one for each other space.
WINDOW_BITS = 36
WINDOWS = {"shared": 0x7F0, "local": 0x7F1, "const": 0x7F2, "param": 0x7F3}
#: An array starts in the middle of its window, so that an address below it still names it.
_MIDDLE = 1 << WINDOW_BITS - 1
#: It is moved on by up to this many pages, which its place on the host picks. So an address
#: that was kept from another launch misses whatever array has that window now.
_PAGES, _PAGE = 4_194_301, 4096
#: Bits 24 and up of a shared address are the rank of its block in the cluster.
RANK_SHIFT = 24
#: Marks a variable's local address, since `ld.param` reads a call's parameters from there too.
LOCAL_MARK = 1 << 24
#: What memory holds before it is written: a NaN in every float format.
UNWRITTEN = 0xFF


class Region:
    """Bytes, and unless one thread owns them or they never change, their shadow."""

    def __init__(
        self, size: int, describe: Callable[[int], str], *, is_shared: bool, is_global: bool = False
    ) -> None:
        self.data = np.zeros(-(-size // 32) * 32, np.uint8)
        if not is_global:
            self.data[:] = UNWRITTEN
        self.describe, self.is_global, self.is_writable = describe, is_global, True
        self.shadow = Shadow(self) if is_shared else None
        #: For each word, the time of its last release, above the cluster that made it.
        self.releases: Array | None = None

    def units(self, size: int) -> Array:
        """The bytes as elements of `size`, which is a power of two up to 32."""
        return self.data.view(f"u{size}" if size <= 8 else f"V{size}")


class Allocation(Region):
    """Global memory for arrays that overlap on the host. Only `low` to `high` may be touched."""

    def __init__(self, address: int, low: int, high: int, name: str) -> None:
        def describe(offset: int) -> str:
            return f"byte {offset - low} of {name}, at {address + offset:#x}"

        super().__init__(high, describe, is_shared=True, is_global=True)
        self.address, self.low, self.high, self.name = address, low, high, name
        #: Which bytes belong to an array, where some between `low` and `high` do not.
        self.belongs: Array | None = None
        #: Each array with its copy.
        self.arrays: list[tuple[Array, Array]] = []


def owner_of(array: Array) -> Array:
    """The array that a view is part of."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def bounds(array: Array) -> tuple[int, int]:
    spans = [(size - 1) * stride for size, stride in zip(array.shape, array.strides, strict=True)]
    start = array.ctypes.data
    low = start + sum(span for span in spans if span < 0)
    return low, start + sum(
        span for span in spans if span > 0
    ) + array.itemsize if array.size else low


class GlobalMemory:
    """Copies of `arrays`, which alias one another as they do on the host."""

    def __init__(self, arrays: Sequence[tuple[str, Array]] = ()) -> None:
        self.allocations: list[Allocation] = []
        self._addresses: dict[int, int] = {}
        groups: list[list[tuple[str, Array]]] = []
        end = 0
        for name, array in sorted(arrays, key=lambda named: bounds(named[1])):
            low, high = bounds(array)
            groups += [[]] * (low >= end or not groups)
            groups[-1].append((name, array))
            end = max(end, high)
        for group in groups:
            self._copy(group)

    def allocate(self, name: str, size: int, skew: int = 0, host_address: int = 0) -> Allocation:
        """`size` bytes that start `skew` past a multiple of 256."""
        if (window := len(self.allocations) + 1) >= min(WINDOWS.values()):
            raise LimitError(f"a launch has at most {window - 1} arrays and global variables")
        address = (window << WINDOW_BITS) + _MIDDLE + host_address % _PAGES * _PAGE
        self.allocations.append(Allocation(address, skew, skew + size, name))
        return self.allocations[-1]

    def address_of(self, array: Array) -> int:
        """Of the first element of one of the arrays."""
        return self._addresses[id(array)]

    def copy_back(self) -> None:
        for allocation in self.allocations:
            if allocation.shadow and allocation.shadow.is_written:
                for array, copy in allocation.arrays:
                    if array.flags.writeable:
                        array[...] = copy

    def _copy(self, group: Sequence[tuple[str, Array]]) -> None:
        arrays = [array for _, array in group]
        low, high = bounds(arrays[0])[0], max(bounds(array)[1] for array in arrays)
        # A slice is as far from alignment as it would be in a copy of the whole on a device.
        skew = (low - bounds(owner_of(arrays[0]))[0]) % 256
        name = " and ".join(dict.fromkeys(name for name, _ in group))
        allocation = self.allocate(name, high - low, skew, low)
        allocation.is_writable = any(array.flags.writeable for array in arrays)
        if not all(array.flags.forc for array in arrays):
            allocation.belongs = np.zeros(len(allocation.data), bool)
        for array in arrays:
            start = allocation.low + array.ctypes.data - low
            self._addresses[id(array)] = allocation.address + start
            if array.size:
                copy = np.ndarray(array.shape, array.dtype, allocation.data, start, array.strides)
                copy[...] = array
                allocation.arrays.append((array, copy))
            if array.size and allocation.belongs is not None:
                shape, strides = (*array.shape, array.itemsize), (*array.strides, 1)
                np.ndarray(shape, bool, allocation.belongs, start, strides)[...] = True
