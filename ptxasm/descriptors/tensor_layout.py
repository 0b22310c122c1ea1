"""The options of a tensor map and their checks, apart from any driver or host."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, Literal

import attrs

from ptxasm.errors import PtxError, listed, quoted, shown
from ptxasm.types import Type

#: The bits of an element of each packed type.
PACKED_BITS = {"b4x16": 4, "b4x16_p64": 4, "b6x16_p32": 6}
#: For each packed type that is padded in shared memory, the bytes that a box's row must have.
_PADDED_ROWS = {"b4x16_p64": 64, "b6x16_p32": 96}
#: The bytes of an element of each type. An array of a packed type is one of bytes.
_SIZES = {
    **dict.fromkeys(("b8", "u8", "s8", "e4m3", "e5m2", *PACKED_BITS), 1),
    **dict.fromkeys(("b16", "u16", "s16", "f16", "bf16"), 2),
    **dict.fromkeys(("b32", "u32", "s32", "tf32", "f32"), 4),
    **dict.fromkeys(("b64", "u64", "s64", "f64"), 8),
}
_FLOATS = ("f16", "bf16", "tf32", "f32", "f64")
_PREFIXES = {"b": "u", "u": "u", "i": "s", "f": "f"}  # NumPy's kind to PTX's


@attrs.frozen(kw_only=True)
class TensorLayout:
    """A checked tensor map. Axes are in the array's own order, and strides in bytes."""

    address: int
    shape: tuple[int, ...]
    #: Of all axes but the last, which is contiguous.
    outer_strides: tuple[int, ...]
    box: tuple[int, ...]
    dtype: str
    swizzle: int | None
    l2_promotion: int | None
    fill: str
    swizzle_atom: int
    element_strides: tuple[int, ...]
    corners: tuple[tuple[int, ...], ...] | None

    @property
    def element_bytes(self) -> int:
        return _SIZES[self.dtype]

    def in_elements(self, sizes: tuple[int, ...]) -> tuple[int, ...]:
        """`shape` or `box` in elements. For a packed type, their last axis counts bytes."""
        return (*sizes[:-1], sizes[-1] * 8 // PACKED_BITS.get(self.dtype, 8))

    @property
    def box_bytes(self) -> int:
        steps = (1, 1) if self.corners else self.element_strides
        counts = (math.ceil(n / step) for n, step in zip(self.box, steps, strict=True))
        return math.prod(counts) * self.element_bytes


def tensor_layout(
    interface: Mapping[str, Any],
    box: Sequence[int],
    *,
    dtype: Type | str | None = None,
    swizzle: Literal[0, 32, 64, 128] | None = None,
    l2_promotion: Literal[64, 128, 256] | None = 128,
    fill: Literal["zero", "nan"] = "zero",
    loads_only: bool = False,
    swizzle_atom: Literal[16, 32, 64] = 16,
    element_strides: Sequence[int] | None = None,
    corners: tuple[Sequence[int], Sequence[int]] | None = None,
) -> TensorLayout:
    """Check the options of `hosts.numba.tensor_map` or `sim.tensor_map` against an array.

    `interface` is its `__cuda_array_interface__` or `__array_interface__`.
    """
    address, shape = interface["data"][0], _checked_shape(tuple(interface["shape"]))
    dtype = _element_type(interface["typestr"], dtype.name if isinstance(dtype, Type) else dtype)
    size = _SIZES[dtype]
    strides = interface.get("strides") or [
        size * math.prod(shape[axis + 1 :]) for axis in range(len(shape))
    ]
    box = _checked_box(box, len(shape), size, is_im2col=corners is not None)
    swizzle = swizzle or None
    _check_choice("swizzle", swizzle, (None, 32, 64, 128))
    _check_choice("swizzle_atom", swizzle_atom, (16, 32, 64) if swizzle == 128 else (16,))
    _check_choice("l2_promotion", l2_promotion, (None, 64, 128, 256))
    _check_choice("fill", fill, ("zero", "nan"))
    if swizzle and box[-1] * size > swizzle:
        raise PtxError(
            f"a row of the box is {box[-1] * size} bytes, more than the {swizzle}-byte swizzle "
            f"spans; make the box's last axis at most {swizzle // size} elements"
        )
    if fill == "nan" and dtype not in _FLOATS:
        raise PtxError(f'fill="nan" needs elements of type {listed(_FLOATS)}')
    if address % 16:
        raise PtxError(f"the array starts at {address:#x}; a tensor map needs a multiple of 16")
    outer_strides = _outer_strides(shape, strides, size)
    if shape[-1] * size % 16 and not loads_only:
        raise PtxError(
            f"a row of the array is {shape[-1] * size} bytes, so a store would overwrite what "
            f"follows it, up to the next multiple of 16; make the last axis a multiple of "
            f"{16 // size} elements, or say loads_only=True"
        )
    if dtype == "b4x16" and box[-1] > 128:
        raise PtxError(f"a row of the box holds {2 * box[-1]} elements of 4 bits, more than 256")
    if row := _PADDED_ROWS.get(dtype):
        is_aligned = not any(n % 32 for n in (address, *outer_strides))
        if box[-1] != row or shape[-1] % row or swizzle in (32, 64) or not is_aligned:
            raise PtxError(
                f"{dtype} needs {row} bytes in a row of the box and a multiple of that in a row of "
                "the array, an address and strides that are multiples of 32, and a swizzle of 128 "
                "or none"
            )
    steps = _integers("element_strides", element_strides or [1] * len(shape), len(shape), 1, 8)
    if steps[-1] != 1:
        raise PtxError(f"the last of element_strides must be 1, not {steps[-1]}")
    return TensorLayout(
        address=address, shape=shape, outer_strides=tuple(outer_strides), box=box, dtype=dtype,
        swizzle=swizzle, l2_promotion=l2_promotion, fill=fill, swizzle_atom=swizzle_atom,
        element_strides=steps,
        corners=None if corners is None else _checked_corners(corners, shape),
    )  # fmt: skip


def _checked_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    if not 1 <= len(shape) <= 5:
        raise PtxError(f"a tensor map has 1 to 5 axes, and the array has {len(shape)}")
    if not all(1 <= n <= 2**32 for n in shape):
        raise PtxError(f"each axis needs 1 to 2**32 elements, and the array's shape is {shape}")
    return shape


def _element_type(typestr: str, dtype: str | None) -> str:
    """`typestr` is a byte order, a kind and a size in bytes, as in "<f4"."""
    bits = 8 * int(typestr[2:]) if typestr[2:].isdigit() else 0
    if dtype is None:
        dtype = f"{_PREFIXES.get(typestr[1])}{bits}"
        if dtype not in _SIZES:
            raise PtxError(
                f"the array's element type {typestr} has no PTX name; "
                'say what it holds, as in dtype="bf16"'
            )
    _check_choice("dtype", dtype, tuple(_SIZES))
    if 8 * _SIZES[dtype] != bits:
        raise PtxError(
            f"dtype {dtype} has {8 * _SIZES[dtype]} bits, but the array's elements have {bits}"
        )
    return dtype


def _check_choice(name: str, value: object, choices: tuple[object, ...]) -> None:
    if value not in choices:
        raise PtxError(f"{name} must be {quoted(choices)}, not {shown(value)}")


def _is_within(number: object, low: int, high: int) -> bool:
    return isinstance(number, int | Integral) and low <= int(number) <= high


def _integers(name: str, given: Sequence[int], count: int, low: int, high: int) -> tuple[int, ...]:
    fits = isinstance(given, Sequence) and len(given) == count
    if not fits or not all(_is_within(n, low, high) for n in given):
        raise PtxError(f"{name} needs {count} integers from {low} to {high}, not {shown(given)}")
    return tuple(map(int, given))


def _checked_corners(
    corners: tuple[Sequence[int], Sequence[int]], shape: tuple[int, ...]
) -> tuple[tuple[int, ...], ...]:
    if len(shape) < 3 or not isinstance(corners, Sequence) or len(corners) != 2:
        raise PtxError("im2col needs an array of 3 axes or more, and corners=(lower, upper)")
    sizes = shape[1:-1]
    limit = 1 << 16 // len(sizes) - 1  # the axes share 16 bits
    lower, upper = (_integers("a corner", c, len(sizes), -limit, limit - 1) for c in corners)
    if any(low >= n + high for low, n, high in zip(lower, sizes, upper, strict=True)):
        raise PtxError(f"the corners {lower} and {upper} leave nothing of an image of {sizes}")
    return lower, upper


def _checked_box(box: Sequence[int], rank: int, size: int, *, is_im2col: bool) -> tuple[int, ...]:
    if is_im2col:
        if _integers("an im2col box, of pixels and channels,", box, 2, 1, 1024)[1] > 256:
            raise PtxError(f"an im2col box has at most 256 channels, not {box[1]}")
    elif not isinstance(box, Sequence) or len(box) != rank:
        raise PtxError(f"box needs one size for each of the array's {rank} axes, not {shown(box)}")
    elif not all(_is_within(n, 1, 256) for n in box):
        raise PtxError(f"each size in box must be an integer from 1 to 256, not {shown(box)}")
    if box[-1] * size % 16:
        raise PtxError(
            f"a row of the box is {box[-1] * size} bytes, not a multiple of 16; "
            f"make the box's last axis a multiple of {16 // size} elements"
        )
    return tuple(map(int, box))


def _outer_strides(shape: Sequence[int], strides: Sequence[int], size: int) -> list[int]:
    """The strides of all axes but the last, which the hardware takes to be contiguous."""
    if shape[-1] > 1 and strides[-1] != size:
        raise PtxError(
            f"the array's last axis must be contiguous, but its stride is {strides[-1]} bytes "
            f"for {size}-byte elements; for a column-major array, map its transpose"
        )
    # Libraries give an axis of one element any stride at all, and it is never used.
    outer = [stride if n > 1 else 32 for n, stride in zip(shape[:-1], strides[:-1], strict=True)]
    for axis, stride in enumerate(outer):
        if not 0 <= stride < 2**40:
            raise PtxError(f"the stride of axis {axis} is {stride} bytes, outside 0 to 2**40 - 1")
        if stride % 16:
            raise PtxError(
                f"the stride of axis {axis} is {stride} bytes, not a multiple of 16; pad the rows "
                f"to a multiple of {16 // size} elements and map a slice of the padded array"
            )
    return outer
