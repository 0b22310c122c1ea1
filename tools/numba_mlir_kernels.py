"""A few lines as a kernel of numba-cuda-mlir, compiled without a GPU."""

from __future__ import annotations

import textwrap
from contextlib import AbstractContextManager
from types import SimpleNamespace
from unittest import mock

import numpy as np
from numba_cuda_mlir import cuda, extending
from numba_cuda_mlir._mlir import ir
from numba_cuda_mlir._mlir.dialects import llvm
from numba_cuda_mlir.numba_cuda import types

from ptxasm.hosts.numba import address_of, zeros
from tools.generated import module_from


def pretend_device(capability: tuple[int, int] = (9, 0)) -> AbstractContextManager[object]:
    """The compiler asks the device for its capability even when it is told the target."""
    context = SimpleNamespace(device=SimpleNamespace(compute_capability=capability))
    return mock.patch("numba_cuda_mlir.numba_cuda.cudadrv.devices.get_context", lambda: context)


def kernel_of(body: str, arrays: str = "a, b", **names: object):
    """`body` sees the `arrays`, and its thread `i`."""
    lines = textwrap.indent("i = cuda.threadIdx.x\n" + textwrap.dedent(body).strip("\n"), "    ")
    known = {"cuda": cuda, "np": np, "address_of": address_of, "zeros": zeros}
    return module_from(f"def kernel({arrays}):\n{lines}", **known | names).kernel


def ptx_of(kernel, dtypes: str = "float32 float32", target: str = "sm_90a") -> str:
    arrays = tuple(getattr(types, name)[::1] for name in dtypes.split())
    digits = target[3:].rstrip("af")
    with pretend_device():
        cc = (int(digits[:-1]), int(digits[-1]), *target[3 + len(digits) :])
        return cuda.compile_ptx(kernel, arrays, cc=cc)[0].rstrip("\0")


def handwritten(template: str, constraints: str, result, *parameters, pure: bool = False):
    """Asm as an intrinsic, in the way of the package's own. `result` is a type or None."""

    def emit(lowering, target, variables, _):
        values = [
            lowering.lower_cast(lowering.get_numba_type(v.name), type, lowering.load_var(v))
            for v, type in zip(variables, parameters, strict=True)
        ]
        returned = result and lowering.get_mlir_type(result)
        value = llvm.inline_asm(returned, values, template, constraints, has_side_effects=not pure)
        lowering.store_var(target, value if result else ir.NoneType.get())

    names = "".join(f", x{index}" for index in range(len(parameters)))
    signature = (result or types.void)(*parameters)
    typer = eval(f"lambda context{names}: (signature, emit)", locals())
    function = extending.intrinsic(typer)
    extending.refresh_registries(target=False, include_uninitialized_cuda=False)
    return function
