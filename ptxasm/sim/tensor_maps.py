"""Tensor maps as 128 bytes, which a kernel may copy and edit. The layout is not a GPU's."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from ptxasm.descriptors.tensor_layout import TensorLayout, tensor_layout
from ptxasm.errors import PtxError
from ptxasm.sim.arrays import owner_of
from ptxasm.sim.semantics import Array

#: The fields have the names and codes of `tensormap.replace`, and list the innermost axis first.
FIELDS = np.dtype(
    [
        ("global_address", "u8"),
        ("global_stride", "u8", 4),
        ("global_dim", "u4", 5),
        ("box_dim", "u4", 5),
        ("element_stride", "u4", 5),
        ("rank", "u4"),
        ("elemtype", "u1"),
        ("interleave_layout", "u1"),
        ("swizzle_mode", "u1"),
        ("swizzle_atomicity", "u1"),
        ("fill_mode", "u1"),
        ("is_im2col", "u1"),
        ("corners", "i2", (2, 3)),
        ("unused", "V6"),
    ]
)
ELEMENT_TYPES = (
    "u8", "u16", "u32", "s32", "u64", "s64", "f16", "f32", "f32.ftz", "f64", "bf16", "tf32",
    "tf32.ftz", "b4x16", "b4x16_p64", "b6x16_p32",
)  # fmt: skip
SWIZZLES = (0, 32, 64, 128, 96)
#: None is 32 bytes, with the halves of every 16 exchanged in every other line.
SWIZZLE_ATOMS = (16, 32, None, 64)
_PTX_NAMES = {"bfloat16": "bf16", "float8_e4m3fn": "e4m3", "float8_e5m2": "e5m2"}


@attrs.frozen(eq=False)
class SimulatedTensorMap:
    """An argument for `launch`. `box_bytes` is what one copy adds to an mbarrier's count."""

    array: Array = attrs.field(repr=False)
    box: tuple[int, ...]
    box_bytes: int
    _layout: TensorLayout = attrs.field(repr=False)

    def encoded(self, address: int) -> bytes:
        """The map, where the array's first element is at the simulated `address`."""
        layout, fields = self._layout, np.zeros((), FIELDS)
        name = layout.dtype if layout.dtype in ELEMENT_TYPES else f"u{8 * layout.element_bytes}"
        shape, box = layout.in_elements(layout.shape), layout.in_elements(layout.box)
        for field, values in (
            ("global_stride", layout.outer_strides),
            ("global_dim", [n % 2**32 for n in shape]),
            ("box_dim", box),
            ("element_stride", layout.element_strides),
        ):
            fields[field][: len(values)] = values[::-1]
        for side, corner in enumerate(layout.corners or ()):
            fields["corners"][side, : len(corner)] = corner[::-1]
        fields["global_address"], fields["rank"] = address, len(shape) - 1
        fields["elemtype"], fields["is_im2col"] = ELEMENT_TYPES.index(name), bool(layout.corners)
        fields["swizzle_mode"] = SWIZZLES.index(layout.swizzle or 0)
        fields["swizzle_atomicity"] = SWIZZLE_ATOMS.index(layout.swizzle_atom)
        fields["fill_mode"] = layout.fill == "nan"
        return fields.tobytes()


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
    # An allocation is aligned on a GPU, so what counts is where a view starts in its owner.
    start = array.ctypes.data - owner_of(array).ctypes.data
    interface = array.__array_interface__ | {"data": (start, False)}
    options["dtype"] = options.get("dtype") or _PTX_NAMES.get(array.dtype.name)
    layout = tensor_layout(interface, box, **options)
    return SimulatedTensorMap(array, layout.box, layout.box_bytes, layout)
