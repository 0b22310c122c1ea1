"""NumPy arrays where Triton's launcher expects torch's tensors."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from ptxasm.errors import PtxError, shown
from ptxasm.hosts._dtypes import NUMPY_NAMES
from ptxasm.hosts._simulator import simulator

_SWIZZLES = (None, 32, 64, 128)


@attrs.frozen
class _Dtype:
    name: str
    itemsize: int

    @property
    def is_floating_point(self) -> bool:
        return "float" in self.name

    def __str__(self) -> str:
        return self.name


@attrs.frozen(eq=False)
class ArrayTensor:
    """As much of a tensor as launchers, descriptors, heuristics and grid functions read."""

    array: NDArray[Any]

    @property
    def dtype(self) -> _Dtype:
        return _Dtype(self.array.dtype.name, self.array.itemsize)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    @property
    def ndim(self) -> int:
        return self.array.ndim

    @property
    def data(self) -> ArrayTensor:
        return self

    device = "cpu"

    def data_ptr(self) -> int:
        """Only its alignment counts. That is a slice's own, as a GPU aligns every allocation."""
        owner: NDArray[Any] = simulator("arrays").owner_of(self.array)
        return self.array.ctypes.data - owner.ctypes.data % 256

    def element_size(self) -> int:
        return self.array.itemsize

    def numel(self) -> int:
        return self.array.size

    def size(self, axis: int | None = None) -> Any:
        return self.shape if axis is None else self.shape[axis]

    def stride(self, axis: int | None = None) -> Any:
        strides = tuple(stride // self.array.itemsize for stride in self.array.strides)
        return strides if axis is None else strides[axis]

    def zero_(self) -> ArrayTensor:
        self.array[...] = 0
        return self


def as_tensor(array: NDArray[Any]) -> ArrayTensor:
    """A NumPy array as the base of a `TensorDescriptor` that goes to `simulate`."""
    if not isinstance(array, np.ndarray):
        raise PtxError(f"expected a NumPy array, not {shown(array)}")
    if array.dtype.name not in NUMPY_NAMES.values() or not array.dtype.isnative:
        raise PtxError(f"Triton has no type for an array of {array.dtype}; view it as integers")
    return ArrayTensor(array)


def descriptor_parameters(
    descriptor: Any, base: NDArray[Any], facts: Mapping[str, Any] | None
) -> list[object]:
    """A host descriptor as the launcher passes it. There are no `facts` where TMA is not used."""
    sizes = [*map(int, descriptor.shape), *map(int, descriptor.strides)]
    rounds = [descriptor.round_f32_to_tf32] if hasattr(descriptor, "round_f32_to_tf32") else []
    if facts is None:
        return [base, *sizes, descriptor.padding == "nan", *rounds, *sizes]
    shape, strides = (
        [*map(int, descriptor.shape)],
        [int(n) * base.itemsize for n in descriptor.strides],
    )
    box, dtype = list(facts["block_size"]), "tf32" if any(rounds) else None
    if facts["fp4_padded"]:
        box[-1], dtype = box[-1] // 2, "b4x16_p64"
    im2col = {}
    if facts.get("is_im2col"):
        im2col["corners"] = descriptor.pixel_box_lower_corner, descriptor.pixel_box_upper_corner
        im2col["element_strides"] = descriptor.element_strides
    tensor_map = simulator("tensor_maps").map_within(
        base, shape, strides, box, dtype=dtype, swizzle=_SWIZZLES[facts["swizzle"]],
        fill=descriptor.padding, loads_only=True, **im2col,  # Triton lets a store have any rows.
    )  # fmt: skip
    return [tensor_map, *sizes]
