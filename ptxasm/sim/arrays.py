"""Where a NumPy array lies on the host."""

import numpy as np

from ptxasm.sim.semantics import Array


def owner_of(array: Array) -> Array:
    """The array that a view is part of."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def bounds(array: Array) -> tuple[int, int]:
    """The address of its first byte, and that after its last."""
    low = high = start = array.ctypes.data
    for size, stride in zip(array.shape, array.strides, strict=True):
        low, high = low + min((size - 1) * stride, 0), high + max((size - 1) * stride, 0)
    return (low, high + array.itemsize) if array.size else (start, start)
