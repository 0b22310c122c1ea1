"""Tensor maps as 128 bytes, which a kernel may copy and edit. The layout is not a GPU's."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from ptxasm.descriptors.tensor_layout import TensorLayout, tensor_layout
from ptxasm.errors import PtxError
from ptxasm.sim.arrays import owner_of
from ptxasm.sim.semantics import Array

MAP_BYTES = 128
#: All fields lie in the first half, since CuTe DSL copies no more.
USED_BYTES = 64
#: The bits and the count of each field. They have the names and codes of `tensormap.replace`, and
#: list the innermost axis first. The axes of a corner share its bits.
FIELDS = {
    "global_address": (64, 1), "global_stride": (40, 4), "global_dim": (32, 5), "box_dim": (11, 5),
    "element_stride": (4, 5), "rank": (3, 1), "elemtype": (5, 1), "interleave_layout": (2, 1),
    "swizzle_mode": (3, 1), "swizzle_atomicity": (3, 1), "fill_mode": (1, 1), "is_im2col": (1, 1),
    "corners": (16, 2),
}  # fmt: skip
ELEMENT_TYPES = (
    "u8", "u16", "u32", "s32", "u64", "s64", "f16", "f32", "f32.ftz", "f64", "bf16", "tf32",
    "tf32.ftz", "b4x16", "b4x16_p64", "b6x16_p32",
)  # fmt: skip
SWIZZLES = (0, 32, 64, 128, 96)
#: None is 32 bytes, with the halves of every 16 exchanged in every other line.
SWIZZLE_ATOMS = (16, 32, None, 64)
_PTX_NAMES = {"bfloat16": "bf16", "float8_e4m3fn": "e4m3", "float8_e5m2": "e5m2"}


def fields_of(encoded: bytes) -> dict[str, list[int]]:
    number, fields = int.from_bytes(encoded, "little"), {}
    for name, (bits, count) in FIELDS.items():
        fields[name] = [number >> at * bits & (1 << bits) - 1 for at in range(count)]
        number >>= bits * count
    return fields


def bytes_of(fields: Mapping[str, Sequence[int]]) -> bytes:
    """A value that is too large for its field stays too large to be valid."""
    number = 0
    for name, (bits, count) in reversed(FIELDS.items()):
        own = enumerate(min(value, (1 << bits) - 1) for value in fields.get(name, ()))
        number = number << bits * count | sum(value << at * bits for at, value in own)
    return number.to_bytes(USED_BYTES, "little")


@attrs.frozen(eq=False)
class SimulatedTensorMap:
    """An argument for `launch`. `box_bytes` is what one copy adds to an mbarrier's count."""

    array: Array = attrs.field(repr=False)
    box: tuple[int, ...]
    box_bytes: int
    _layout: TensorLayout = attrs.field(repr=False)

    def encoded(self, address: int) -> bytes:
        """The map, where the array's first element is at the simulated `address`."""
        layout = self._layout
        name = layout.dtype if layout.dtype in ELEMENT_TYPES else f"u{8 * layout.element_bytes}"
        bits = 16 // max(len(layout.shape) - 2, 1)
        corners = (enumerate(corner[::-1]) for corner in layout.corners or ())
        fields = {
            "global_address": [address],
            "global_stride": layout.outer_strides[::-1],
            "global_dim": [n % 2**32 for n in layout.in_elements(layout.shape)[::-1]],
            "box_dim": layout.in_elements(layout.box)[::-1],
            "element_stride": layout.element_strides[::-1],
            "rank": [len(layout.shape) - 1],
            "elemtype": [ELEMENT_TYPES.index(name)],
            "swizzle_mode": [SWIZZLES.index(layout.swizzle or 0)],
            "swizzle_atomicity": [SWIZZLE_ATOMS.index(layout.swizzle_atom)],
            "fill_mode": [layout.fill == "nan"],
            "is_im2col": [bool(layout.corners)],
            "corners": [sum(n % 2**bits << at * bits for at, n in own) for own in corners],
        }
        return bytes_of(fields).ljust(MAP_BYTES, b"\0")


def tensor_map(array: Array, box: Sequence[int], **options: Any) -> SimulatedTensorMap:
    """Describe a NumPy array for copies of one `box` at a time, as `hosts.numba.tensor_map` does.

    All sizes are in the array's own axis order. With `element_strides`, a copy takes every n-th
    element of the box. For the packed types `b4x16`, `b4x16_p64` and `b6x16_p32`, the array and
    `box` count bytes, but an instruction's coordinates count elements.

    `corners` makes an im2col map, whose `box` is `(pixels, channels)`. It has the offsets of the
    lower and of the upper corner, for each axis between the batch and the channels.
    """
    if not isinstance(array, np.ndarray):
        raise PtxError(f"a simulated tensor map needs a NumPy array, not {type(array).__name__}")
    return map_within(array, array.shape, array.strides, box, **options)


def map_within(
    array: Array, shape: Any, strides: Any, box: Any, **options: Any
) -> SimulatedTensorMap:
    """For a tensor that starts with the array. A copy must stay within both."""
    # An allocation is aligned on a GPU, so what counts is where a view starts in its owner.
    start = array.ctypes.data - owner_of(array).ctypes.data
    interface = {"data": [start], "typestr": array.dtype.str, "shape": shape, "strides": strides}
    options["dtype"] = options.get("dtype") or _PTX_NAMES.get(array.dtype.name)
    layout = tensor_layout(interface, box, **options)
    return SimulatedTensorMap(array, layout.box, layout.box_bytes, layout)
