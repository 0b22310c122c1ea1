"""All that ptxasm needs of the private parts of Numba's own simulator."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import Any

import numba_cuda

from ptxasm.hosts._private import PrivateParts
from ptxasm.hosts.numba.private import Package

_PARTS = PrivateParts("numba.cuda", f"numba-cuda {numba_cuda.__version__}", "numba")
PACKAGE = Package(_PARTS, import_module("numba.cuda"), {})

typeof = _PARTS.private("typing.typeof", "typeof")
#: What a kernel sees as `cuda`. There is one for each launch, and None outside a launch.
launch = _PARTS.private("simulator.kernel", "_get_kernel_context")
_Argument = _PARTS.private("simulator.cudadrv.devicearray", "FakeWithinKernelCUDAArray")
_API = import_module("numba.cuda.simulator.kernelapi")
_LOCKS = [lock for name, lock in vars(_API).items() if name.endswith("lock")]


def unwrapped(value: Any) -> Any:
    """A kernel's argument, or a part of one, as NumPy's array or record."""
    return _PARTS.part(value, "_item._ary") if isinstance(value, _Argument) else value


def shared_arrays() -> list[Any]:
    shared = launch().shared
    return [*_PARTS.part(shared, "_allocations").values(), _PARTS.part(shared, "_dynshared")]


@contextmanager
def atomically() -> Iterator[None]:
    """Each of `cuda.atomic`'s operations has a lock of its own."""
    with ExitStack() as stack:
        for lock in _LOCKS:
            stack.enter_context(lock)
        yield
