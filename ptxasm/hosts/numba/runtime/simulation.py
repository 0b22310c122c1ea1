"""`simulate`: run a Numba kernel's PTX on the CPU."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import attrs
import numpy as np
from numba import cuda
from numba.cuda import types

from ptxasm.errors import PtxError, shown
from ptxasm.hosts._simulator import capability, check_options, simulator
from ptxasm.hosts.numba.hooks import ArgHint, CUDADispatcher, argument_types, ptx_without_driver
from ptxasm.hosts.numba.runtime.tensor_maps import TensorMap

# The PTX of each kernel, by target and argument types.
_compiled: WeakKeyDictionary[Any, dict[object, str]] = WeakKeyDictionary()


def simulate(kernel: Any, target: str = "sm_90a", **options: Any) -> SimulatedKernel:
    """A `@cuda.jit` kernel or a plain function, to launch on NumPy arrays without a GPU.

    `simulate(kernel)[grid, block](*args)` compiles it for `target` and runs the PTX. The `options`
    are those of `ptxasm.sim.launch`: `cluster`, `seed`, `ignore`, `steps` and `strict`. It is
    strict unless told otherwise, since every copy and wait in a Numba kernel is the user's own.
    """
    capability(target)
    check_options(options, "cluster")
    if inspect.isfunction(kernel):
        kernel = cuda.jit(kernel)
    if not isinstance(kernel, CUDADispatcher) or kernel.targetoptions.get("device"):
        raise PtxError(f"simulate takes a @cuda.jit kernel or a function, not {shown(kernel)}")
    if kernel.targetoptions.get("debug"):
        raise PtxError("simulate cannot raise a kernel's exceptions; drop debug=True")
    return SimulatedKernel(kernel, target, {"strict": True} | options)


@attrs.frozen(eq=False)
class SimulatedKernel:
    """Launched as a kernel is: `[grid, block]`, or `[grid, block, stream, shared_bytes]`."""

    kernel: Any
    target: str
    options: Mapping[str, Any]

    def __getitem__(self, shape: tuple[Any, ...]) -> Callable[..., None]:
        if not isinstance(shape, tuple) or not 2 <= len(shape) <= 4:
            raise PtxError(
                "a launch is [grid, block] or [grid, block, stream, shared_bytes], "
                f"not [{shown(shape)}]"
            )
        sizes = {"shared_bytes": shape[3]} if shape[3:] else {}
        return partial(self.launch, shape[0], shape[1], **sizes)

    def __call__(self, *args: object) -> None:
        raise PtxError("give the launch its shape first: simulate(kernel)[grid, block](*args)")

    def ptx(self, *args: object) -> str:
        """What a launch with these arguments runs."""
        return self._ptx_for(self._types_of(args))

    def launch(self, grid: Any, block: Any, *args: object, **sizes: Any) -> None:
        found = self._types_of(args)
        values = list(self._flattened(found, args))
        simulator().launch(self._ptx_for(found), grid, block, *values, **{**self.options, **sizes})

    def _types_of(self, args: Sequence[object]) -> tuple[Any, ...]:
        if len(args) != (count := self.kernel.py_func.__code__.co_argcount):
            raise PtxError(f"the kernel takes {count} arguments, not {len(args)}")
        return argument_types(self.kernel, args)

    def _ptx_for(self, found: tuple[Any, ...]) -> str:
        known, key = _compiled.setdefault(self.kernel, {}), (self.target, found)
        if key not in known:
            known[key] = ptx_without_driver(self.kernel, found, capability(self.target))
        return known[key]

    def _flattened(self, found: Sequence[Any], args: Sequence[Any]) -> Iterator[object]:
        """A value for each of the kernel's `.param`, in Numba's calling convention."""
        for type, value in zip(found, args, strict=True):
            for extension in reversed(self.kernel.extensions):
                type, value = extension.prepare_args(type, value, stream=0, retr=[])
            if isinstance(type, types.EnumMember):
                type, value = type.dtype, value.value
            if isinstance(value, cuda.In) and isinstance(value.value, np.ndarray):
                value = value.value.copy("K")  # It does not come back from a device.
            if isinstance(type, types.BaseTuple):
                yield from self._flattened(type, value)
            else:
                yield from _parameters(type, value.value if isinstance(value, ArgHint) else value)


def _parameters(type: Any, value: Any) -> Sequence[object]:
    if isinstance(type, types.Array):
        return _array(value)
    if isinstance(type, types.Record):
        return [np.asarray(value)]
    if isinstance(type, types.Complex):
        return [_parameters(type.underlying_float, part)[0] for part in (value.real, value.imag)]
    if isinstance(type, types.NPDatetime | types.NPTimedelta):
        return [value.tobytes()]
    if isinstance(type, types.Number | types.Boolean):
        return [np.asarray(value).astype(type.name).tobytes()]
    raise PtxError(f"simulate cannot pass {shown(value)}, which is {type} to Numba")


def _array(value: object) -> Sequence[object]:
    """No meminfo and no parent; then size, item size, data, shape and strides."""
    if isinstance(value, TensorMap) and value.simulated is not None:
        return None, None, 128, 1, value.simulated, 128, 1
    if not isinstance(value, np.ndarray):
        raise PtxError(
            f"simulate takes NumPy arrays and tensor maps of them, not {shown(value)}; "
            "copy it to the host"
        )
    return None, None, value.size, value.itemsize, value, *value.shape, *value.strides
