"""Launch a Numba kernel with more than 48 KB of dynamic shared memory, or in clusters."""

from __future__ import annotations

import math
from collections.abc import Callable
from numbers import Integral
from typing import Any

import attrs
from cuda.bindings import driver
from cuda.core import LaunchConfig, launch
from numba import cuda
from numba.cuda.dispatcher import CUDADispatcher

from ptxasm.errors import PtxError

_Shape = int | tuple[int, ...]
_PORTABLE_CLUSTER = 8  # the most blocks that every GPU with clusters can put in one


def configure(
    kernel: Any,
    grid: _Shape,
    block: _Shape,
    *,
    shared_bytes: int = 0,
    cluster: _Shape | None = None,
    stream: Any = 0,
) -> Callable[..., None]:
    """Like `kernel[grid, block, stream, shared_bytes]`: call the result with the arguments.

    `shared_bytes` may be as much as the device has (227 KB on an H100). `cluster` is the shape
    of a cluster in blocks. `grid` still counts blocks, so it must be a multiple of `cluster`.
    """
    if not isinstance(kernel, CUDADispatcher):
        raise PtxError(f"expected a @cuda.jit kernel, not a {type(kernel).__name__}")
    if not isinstance(shared_bytes, int | Integral) or shared_bytes < 0:
        raise PtxError(f"shared_bytes must be an integer, 0 or more, not {shared_bytes!r}")
    grid, block = _three_axes("grid", grid), _three_axes("block", block)
    if cluster is not None:
        cluster = _three_axes("cluster", cluster)
        if math.prod(cluster) > _PORTABLE_CLUSTER:
            raise PtxError(f"a cluster has at most {_PORTABLE_CLUSTER} blocks, not {cluster}")
        if any(blocks % size for blocks, size in zip(grid, cluster, strict=True)):
            raise PtxError(f"grid {grid} counts blocks and must be a multiple of cluster {cluster}")
        if kernel.targetoptions.get("debug"):
            raise PtxError(
                "a launch in clusters cannot raise a kernel's exceptions; drop debug=True"
            )
    return _Launch(kernel, grid, block, int(shared_bytes), cluster, stream)


@attrs.frozen(eq=False)
class _Launch:
    kernel: Any
    grid: tuple[int, ...]
    block: tuple[int, ...]
    shared_bytes: int
    cluster: tuple[int, ...] | None
    stream: Any

    def __call__(self, *args: object) -> None:
        compiled = self.kernel.compile(tuple(map(self.kernel.typeof_pyval, args)))
        function = compiled.library.get_cufunc()
        _allow_shared(function, self.shared_bytes)
        plain = self.kernel[self.grid, self.block, self.stream, self.shared_bytes]
        if self.cluster is None:
            plain(*args)
            return

        # Numba's launch has no place for a cluster, so borrow its marshalling and launch here.
        if cuda.get_current_device().compute_capability < (9, 0):
            raise PtxError("clusters need a GPU of compute capability 9.0 or later")
        if compiled.cooperative:
            raise PtxError("a kernel that synchronises its grid cannot be launched in clusters")
        if len(args) != len(compiled.argument_types):
            raise PtxError(
                f"the kernel takes {len(compiled.argument_types)} arguments, not {len(args)}"
            )
        copy_backs: list[Callable[[], object]] = []
        values: list[object] = []
        for kind, arg in zip(compiled.argument_types, args, strict=True):
            compiled._prepare_args(kind, arg, plain.stream, copy_backs, values)
        # cuda.core counts the grid in clusters.
        clusters = tuple(n // size for n, size in zip(self.grid, self.cluster, strict=True))
        config = LaunchConfig(
            grid=clusters, cluster=self.cluster, block=self.block, shmem_size=self.shared_bytes
        )
        launch(plain.stream, config, function.kernel, *values)
        for copy_back in copy_backs:
            copy_back()


def _allow_shared(function: Any, shared_bytes: int) -> None:
    """Opt in to all the device's shared memory, so that no launch lowers another's limit."""
    static = function.attrs.shared
    if static + shared_bytes <= 48 * 1024:
        return
    device = cuda.get_current_device()
    limit = device.MAX_SHARED_MEMORY_PER_BLOCK_OPTIN - static
    if shared_bytes > limit:
        raise PtxError(
            f"shared_bytes is {shared_bytes}, but this GPU has room for {limit} "
            f"beside the kernel's {static} static bytes"
        )
    attribute = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
    (status,) = driver.cuKernelSetAttribute(attribute, limit, function.handle, device.id)
    if status != driver.CUresult.CUDA_SUCCESS:
        raise PtxError(f"the driver refused {limit} bytes of shared memory ({status.name})")


def _three_axes(name: str, shape: _Shape) -> tuple[int, ...]:
    sizes = tuple(shape) if isinstance(shape, tuple | list) else (shape,)
    if not 1 <= len(sizes) <= 3 or not all(isinstance(n, int | Integral) and n > 0 for n in sizes):
        raise PtxError(f"{name} must be one to three positive integers, not {shape!r}")
    return (*map(int, sizes), 1, 1)[:3]
