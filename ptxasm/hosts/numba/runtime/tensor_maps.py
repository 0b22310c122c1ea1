"""Tensor maps for the TMA instructions, in a form that a Numba kernel takes as an argument."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Sequence
from typing import Any, ClassVar, Literal

import attrs
import numpy as np
from cuda.bindings import driver
from numba import cuda

from ptxasm.descriptors.tensor_layout import tensor_layout
from ptxasm.errors import PtxError
from ptxasm.hosts._simulator import simulator
from ptxasm.types import Type

_MAP_BYTES = 128

# The driver's names. A type that it lacks travels as the unsigned integer of its size.
_DATA_TYPES = {
    "s32": "INT32", "s64": "INT64", "f16": "FLOAT16", "bf16": "BFLOAT16", "tf32": "TFLOAT32",
    "f32": "FLOAT32", "f64": "FLOAT64", "b4x16": "16U4_ALIGN8B", "b4x16_p64": "16U4_ALIGN16B",
    "b6x16_p32": "16U6_ALIGN16B",
}  # fmt: skip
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
    _storage: Any = attrs.field(default=None, repr=False)
    #: The simulator's map, if `array` is NumPy's.
    simulated: object = attrs.field(default=None, repr=False)

    # Without it, Numba builds an array from the interface at each launch, only to learn its type.
    _numba_type_: ClassVar[Any] = cuda.types.uint8[::1]

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if self.simulated is not None:
            raise PtxError(
                "a tensor map of a NumPy array serves only `simulate`; for a GPU, copy the array "
                "with cuda.to_device first"
            )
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

    The map of a NumPy array is for `simulate`.

    `box` is in the array's own axis order: `(rows, columns)` for a matrix. The coordinates of a
    `cp.async.bulk.tensor` instruction go the other way, innermost first: `{column, row}`.

    `dtype` is a PTX type, or its name, that says what the elements hold: `bf16` for a `uint16`
    array or a PyTorch bfloat16 tensor. A copy keeps their bits, except that with `tf32` a load
    converts each float32 to tf32. `swizzle` and `l2_promotion` are in bytes. A load reads `fill`
    outside the array, and a store writes nothing there. But a store writes whole units of 16
    bytes, so rows that end within one are refused, unless the map is for `loads_only`.

    The map lives in global memory, so before a block first uses it, one of its threads must run
    `fence.proxy.tensormap::generic.acquire.sys [map], 128`. The map holds only an address:
    work that fills the array on another stream is for the caller to wait for.
    """
    options: dict[str, Any] = {
        "dtype": dtype, "swizzle": swizzle, "l2_promotion": l2_promotion, "fill": fill,
        "loads_only": loads_only,
    }  # fmt: skip
    if isinstance(array, np.ndarray):
        simulated = simulator().tensor_map(array, box, **options)
        box = tuple(map(int, box))
        return TensorMap(array, box, math.prod(box) * array.itemsize, simulated=simulated)
    interface = getattr(array, "__cuda_array_interface__", None)
    if interface is None:
        raise PtxError(
            f"a tensor map needs a device array, and this {type(array).__name__} has no "
            "__cuda_array_interface__; copy it with cuda.to_device"
        )
    layout = tensor_layout(interface, box, **options)
    shape, box, box_bytes = layout.shape, layout.box, layout.box_bytes
    data_type = _DATA_TYPES.get(layout.dtype, f"UINT{8 * layout.element_bytes}")

    cuda.current_context()  # the driver encodes nothing without one
    status, encoded = driver.cuTensorMapEncodeTiled(
        getattr(driver.CUtensorMapDataType, f"CU_TENSOR_MAP_DATA_TYPE_{data_type}"),
        len(shape),
        layout.address,
        [driver.cuuint64_t(n) for n in reversed(layout.in_elements(shape))],
        # The bindings read one stride even for a vector, which has none.
        [driver.cuuint64_t(n) for n in reversed(layout.outer_strides or (0,))],
        [driver.cuuint32_t(n) for n in reversed(layout.in_elements(box))],
        [driver.cuuint32_t(1) for _ in box],
        driver.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
        getattr(driver.CUtensorMapSwizzle, f"CU_TENSOR_MAP_SWIZZLE_{_SWIZZLES[layout.swizzle]}"),
        getattr(
            driver.CUtensorMapL2promotion, f"CU_TENSOR_MAP_L2_PROMOTION_{_PROMOTIONS[l2_promotion]}"
        ),
        getattr(driver.CUtensorMapFloatOOBfill, f"CU_TENSOR_MAP_FLOAT_OOB_FILL_{_FILLS[fill]}"),
    )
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
