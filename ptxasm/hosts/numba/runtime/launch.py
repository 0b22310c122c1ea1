"""Launch a Numba kernel with more than 48 KB of dynamic shared memory, or in clusters."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any

import attrs
import numpy as np
from cuda.bindings import driver
from cuda.core import LaunchConfig, launch
from numba import cuda

from ptxasm.errors import PtxError
from ptxasm.hosts.numba.hooks import ArgHint, CUDADispatcher, dispatch, marshal
from ptxasm.hosts.numba.runtime.simulation import SimulatedKernel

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
) -> Launch:
    """Like `kernel[grid, block, stream, shared_bytes]`: call the result with the arguments.

    `shared_bytes` may be as much as the device has (227 KB on an H100). `cluster` is the shape
    of a cluster in blocks. `grid` still counts blocks, so it must be a multiple of `cluster`.
    The kernel may also be one from `simulate`.
    """
    if not isinstance(kernel, CUDADispatcher | SimulatedKernel):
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
        if isinstance(kernel, CUDADispatcher) and kernel.targetoptions.get("debug"):
            raise PtxError(
                "a launch in clusters cannot raise a kernel's exceptions; drop debug=True"
            )
    return Launch(kernel, grid, block, int(shared_bytes), cluster, stream)


@attrs.frozen(eq=False)
class Launch:
    """A kernel with its grid, as `configure` gives it."""

    kernel: Any
    grid: tuple[int, ...]
    block: tuple[int, ...]
    shared_bytes: int
    cluster: tuple[int, ...] | None
    stream: Any

    def __call__(self, *args: object) -> None:
        if isinstance(self.kernel, SimulatedKernel):
            sizes = {"cluster": self.cluster} if self.cluster else {}
            self.kernel.launch(
                self.grid, self.block, *args, shared_bytes=self.shared_bytes, **sizes
            )
        elif self.cluster is None:
            self._compiled_for(args)
            self.kernel[self.grid, self.block, self.stream, self.shared_bytes](*args)
        else:
            self._direct(args)()

    def prepare(self, *args: object) -> Callable[[], None]:
        """A function that launches with these arguments, which Numba then converts only once.

        It keeps them alive. Arrays must be on the device, and a launch does not wait for the
        streams that they name.
        """
        if isinstance(self.kernel, SimulatedKernel):
            return partial(self, *args)
        if any(map(_is_on_host, args)):
            raise PtxError("a prepared launch copies no host array; use cuda.to_device first")
        if self.kernel.targetoptions.get("debug"):
            raise PtxError("a prepared launch cannot raise a kernel's exceptions; drop debug=True")
        return self._direct(args)

    def _compiled_for(self, args: tuple[object, ...]) -> Any:
        compiled = dispatch(self.kernel, args)
        _allow_shared(compiled.library.get_cufunc(), self.shared_bytes)
        return compiled

    def _direct(self, args: tuple[object, ...]) -> Callable[[], None]:
        """Numba's launch has no place for a cluster, so borrow its marshalling and launch here."""
        if self.cluster and cuda.get_current_device().compute_capability < (9, 0):
            raise PtxError("clusters need a GPU of compute capability 9.0 or later")
        compiled = self._compiled_for(args)
        if compiled.cooperative:
            raise PtxError("a kernel that synchronises its grid takes no cluster and no prepare")
        if len(args) != len(compiled.argument_types):
            raise PtxError(
                f"the kernel takes {len(compiled.argument_types)} arguments, not {len(args)}"
            )
        stream = self.kernel[self.grid, self.block, self.stream, self.shared_bytes].stream
        values, copy_backs = marshal(compiled, args, stream)
        # cuda.core counts the grid in clusters.
        grid = tuple(
            n // size for n, size in zip(self.grid, self.cluster or (1, 1, 1), strict=True)
        )
        config = LaunchConfig(
            grid=grid, cluster=self.cluster, block=self.block, shmem_size=self.shared_bytes
        )
        function = compiled.library.get_cufunc()

        # `alive` keeps the arguments from being freed, since `values` has only their addresses.
        def run(alive: object = (self, args)) -> None:
            launch(stream, config, function.kernel, *values)
            for copy_back in copy_backs:
                copy_back()

        return run


def _is_on_host(arg: object) -> bool:
    if isinstance(arg, tuple):
        return any(map(_is_on_host, arg))
    return isinstance(arg.value if isinstance(arg, ArgHint) else arg, np.ndarray | np.void)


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
