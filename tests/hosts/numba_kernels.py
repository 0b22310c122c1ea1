"""Numba kernels from a few lines of source, compiled without a GPU."""

import textwrap
from types import SimpleNamespace
from unittest import mock

import numpy as np
from numba import cuda
from numba.cuda import dispatcher, types

from ptxasm.hosts.numba import address_of, zeros

_ARRAYS = {
    "u": types.uint32, "l": types.uint64, "f": types.float32, "d": types.float64,
    "h": types.float16, "bf": types.bfloat16,
}  # fmt: skip
SIGNATURE = tuple(types.Array(dtype, 1, "C") for dtype in _ARRAYS.values())


def kernel_of(body, **names):
    """`body` sees a global array of each type above, the shared array `s` and its thread `i`."""
    head = "s = cuda.shared.array(256, np.uint32, alignment=1024)\ni = cuda.threadIdx.x\n"
    lines = textwrap.indent(head + textwrap.dedent(body), "    ")
    scope = {"cuda": cuda, "np": np, "address_of": address_of, "zeros": zeros, **names}
    exec(f"def kernel({', '.join(_ARRAYS)}):\n{lines}", scope)
    return scope["kernel"]


def capability(target):
    digits = target[3:].rstrip("af")
    return (int(digits[:-1]), int(digits[-1]), *target[3 + len(digits) :])


def pretend_device():
    """To compile a device function, Numba asks the device for its capability and nothing else."""
    device = SimpleNamespace(compute_capability=(9, 0))
    return mock.patch.object(dispatcher, "get_current_device", lambda: device)


def ptx_of(body, target="sm_90a", **names):
    with pretend_device():
        return cuda.compile_ptx(kernel_of(body, **names), SIGNATURE, cc=capability(target))[0]
