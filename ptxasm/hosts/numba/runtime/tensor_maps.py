"""Tensor maps for the TMA instructions, in a form that a Numba kernel takes as an argument."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Sequence
from numbers import Integral
from typing import Any, ClassVar, Literal

import attrs
import numpy as np
from cuda.bindings import driver
from numba import cuda

from ptxasm.errors import PtxError, listed, shown
from ptxasm.types import Type

_MAP_BYTES = 128

# Element type: its size and the driver's name. A copy moves bits, so a type that the driver
# lacks travels as the unsigned integer of its size.
_ELEMENTS = {
    **dict.fromkeys(("b8", "u8", "s8", "e4m3", "e5m2"), (1, "UINT8")),
    **dict.fromkeys(("b16", "u16", "s16"), (2, "UINT16")),
    **dict.fromkeys(("b32", "u32"), (4, "UINT32")),
    **dict.fromkeys(("b64", "u64"), (8, "UINT64")),
    "s32": (4, "INT32"),
    "s64": (8, "INT64"),
    "f16": (2, "FLOAT16"),
    "bf16": (2, "BFLOAT16"),
    "tf32": (4, "TFLOAT32"),
    "f32": (4, "FLOAT32"),
    "f64": (8, "FLOAT64"),
}
_PREFIXES = {"b": "u", "u": "u", "i": "s", "f": "f"}  # NumPy's kind to PTX's
_SWIZZLES = {None: "NONE", 32: "32B", 64: "64B", 128: "128B"}
_PROMOTIONS = {None: "NONE", 64: "L2_64B", 128: "L2_128B", 256: "L2_256B"}
_FILLS = {"zero": "NONE", "nan": "NAN_REQUEST_ZERO_FMA"}


@attrs.frozen(eq=False)
class TensorMap:
    """A tensor map in device memory. A kernel sees it as a `uint8[::1]` array of 128 bytes.

    It keeps `array` alive. `box_bytes` is what one copy adds to an mbarrier's transaction
    count, even where the box hangs over the array's edge.
    """

    array: object = attrs.field(repr=False)
    box: tuple[int, ...]
    box_bytes: int
    _storage: Any = attrs.field(repr=False)

    # Without it, Numba builds an array from the interface at each launch, only to learn its type.
    _numba_type_: ClassVar[Any] = cuda.types.uint8[::1]

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        # The upload has finished, so name no stream: Numba would wait for it at each launch.
        return {**self._storage.__cuda_array_interface__, "stream": None}


def tensor_map(
    array: object,
    box: Sequence[int],
    *,
    dtype: Type | str | None = None,
    swizzle: Literal[32, 64, 128] | None = None,
    l2_promotion: Literal[64, 128, 256] | None = 128,
    fill: Literal["zero", "nan"] = "zero",
    loads_only: bool = False,
) -> TensorMap:
    """Describe `array`, which has `__cuda_array_interface__`, for copies of one `box` at a time.

    `box` is in the array's own axis order: `(rows, columns)` for a matrix. The coordinates of a
    `cp.async.bulk.tensor` instruction go the other way, innermost first: `{column, row}`.

    `dtype` is a PTX type, or its name, that reinterprets the elements: `bf16` for a `uint16`
    array or a PyTorch bfloat16 tensor. `swizzle` and `l2_promotion` are in bytes. A load reads
    `fill` outside the array, and a store writes nothing there. But a store writes whole units of
    16 bytes, so rows that end within one are refused, unless the map is for `loads_only`.

    The map lives in global memory, so before a block first uses it, one of its threads must run
    `fence.proxy.tensormap::generic.acquire.sys [map], 128`. The map holds only an address:
    work that fills the array on another stream is for the caller to wait for.
    """
    address, shape, strides, element = _layout(array)
    size, data_type = _element_type(element, dtype.name if isinstance(dtype, Type) else dtype)
    box = _checked_box(box, len(shape), size)
    _check_choice("swizzle", swizzle, _SWIZZLES)
    _check_choice("l2_promotion", l2_promotion, _PROMOTIONS)
    _check_choice("fill", fill, _FILLS)
    if swizzle and box[-1] * size > swizzle:
        raise PtxError(
            f"a row of the box is {box[-1] * size} bytes, more than the {swizzle}-byte swizzle "
            f"spans; make the box's last axis at most {swizzle // size} elements"
        )
    if fill == "nan" and "FLOAT" not in data_type:
        raise PtxError('fill="nan" needs elements of type f16, bf16, tf32, f32 or f64')
    if address % 16:
        raise PtxError(f"the array starts at {address:#x}; a tensor map needs a multiple of 16")
    outer_strides = _outer_strides(shape, strides, size)
    if shape[-1] * size % 16 and not loads_only:
        raise PtxError(
            f"a row of the array is {shape[-1] * size} bytes, so a store would overwrite what "
            f"follows it, up to the next multiple of 16; make the last axis a multiple of "
            f"{16 // size} elements, or say loads_only=True"
        )

    cuda.current_context()  # the driver encodes nothing without one
    status, encoded = driver.cuTensorMapEncodeTiled(
        getattr(driver.CUtensorMapDataType, f"CU_TENSOR_MAP_DATA_TYPE_{data_type}"),
        len(shape),
        address,
        [driver.cuuint64_t(n) for n in reversed(shape)],
        # The bindings read one stride even for a vector, which has none.
        [driver.cuuint64_t(n) for n in reversed(outer_strides or [0])],
        [driver.cuuint32_t(n) for n in reversed(box)],
        [driver.cuuint32_t(1) for _ in box],
        driver.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
        getattr(driver.CUtensorMapSwizzle, f"CU_TENSOR_MAP_SWIZZLE_{_SWIZZLES[swizzle]}"),
        getattr(
            driver.CUtensorMapL2promotion, f"CU_TENSOR_MAP_L2_PROMOTION_{_PROMOTIONS[l2_promotion]}"
        ),
        getattr(driver.CUtensorMapFloatOOBfill, f"CU_TENSOR_MAP_FLOAT_OOB_FILL_{_FILLS[fill]}"),
    )
    box_bytes = math.prod(box) * size
    if status != driver.CUresult.CUDA_SUCCESS:
        raise PtxError(
            f"the driver refused a tensor map with box {box} ({status.name}); it needs compute "
            f"capability 9.0 or later, and the box's {box_bytes} bytes must fit in shared memory"
        )
    content = bytearray(ctypes.string_at(encoded.getPtr(), _MAP_BYTES))
    storage = cuda.to_device(np.frombuffer(content, np.uint8))
    # A copy from pageable memory may return early, and the kernel may run on any stream.
    cuda.default_stream().synchronize()
    return TensorMap(array, box, box_bytes, storage)


def _layout(array: object) -> tuple[int, tuple[int, ...], tuple[int, ...], np.dtype[Any]]:
    """The array's address, shape, strides in bytes and element type."""
    interface = getattr(array, "__cuda_array_interface__", None)
    if interface is None:
        raise PtxError(
            f"a tensor map needs a device array, and this {type(array).__name__} has no "
            "__cuda_array_interface__; copy it with cuda.to_device"
        )
    shape, element = tuple(interface["shape"]), np.dtype(interface["typestr"])
    if not 1 <= len(shape) <= 5:
        raise PtxError(f"a tensor map has 1 to 5 axes, and the array has {len(shape)}")
    if not all(1 <= n <= 2**32 for n in shape):
        raise PtxError(f"each axis needs 1 to 2**32 elements, and the array's shape is {shape}")
    strides = interface.get("strides") or [
        element.itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape))
    ]
    return interface["data"][0], shape, tuple(strides), element


def _element_type(element: np.dtype[Any], dtype: str | None) -> tuple[int, str]:
    if dtype is None:
        dtype = f"{_PREFIXES.get(element.kind)}{8 * element.itemsize}"
        if dtype not in _ELEMENTS:
            raise PtxError(
                f"the array's element type {element.str} has no PTX name; "
                'say what it holds, as in dtype="bf16"'
            )
    _check_choice("dtype", dtype, _ELEMENTS)
    size, data_type = _ELEMENTS[dtype]
    if size != element.itemsize:
        raise PtxError(
            f"dtype {dtype} has {8 * size} bits, "
            f"but the array's elements have {8 * element.itemsize}"
        )
    return size, data_type


def _check_choice(name: str, value: object, choices: dict[Any, Any]) -> None:
    if value not in list(choices):  # a list, since the value may be unhashable
        raise PtxError(f"{name} must be {listed(map(repr, choices))}, not {shown(value)}")


def _checked_box(box: Sequence[int], rank: int, size: int) -> tuple[int, ...]:
    if not isinstance(box, Sequence) or len(box) != rank:
        raise PtxError(f"box needs one size for each of the array's {rank} axes, not {shown(box)}")
    if not all(isinstance(n, int | Integral) and 1 <= n <= 256 for n in box):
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
    outer = [stride if n > 1 else 16 for n, stride in zip(shape[:-1], strides[:-1], strict=True)]
    for axis, stride in enumerate(outer):
        if not 0 <= stride < 2**40:
            raise PtxError(f"the stride of axis {axis} is {stride} bytes, outside 0 to 2**40 - 1")
        if stride % 16:
            raise PtxError(
                f"the stride of axis {axis} is {stride} bytes, not a multiple of 16; pad the rows "
                f"to a multiple of {16 // size} elements and map a slice of the padded array"
            )
    return outer
