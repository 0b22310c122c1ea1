"""Snippets in the kernels of numba-cuda and numba-cuda-mlir, and what launching those takes."""

from ptxasm.boundary.common import extra

with extra("numba"):
    from ptxasm.hosts.numba.bound import bind
    from ptxasm.hosts.numba.helpers import address_of, zeros
    from ptxasm.hosts.numba.packages import HAS_LLVM, HAS_MLIR, IS_CUDASIM

__all__ = ["address_of", "bind", "zeros"]
_OF_NUMBA_CUDA = [
    "Report", "TensorMap", "configure", "kernel_report", "ptx_report", "simulate", "tensor_map",
]  # fmt: skip

if HAS_MLIR:
    from ptxasm.hosts.numba import mlir_calls  # noqa: F401  It hooks itself into its package.

if IS_CUDASIM:
    from ptxasm.hosts.numba.interpreter_calls import refusing

    globals().update({name: refusing(name) for name in _OF_NUMBA_CUDA})
elif HAS_LLVM:
    from ptxasm.hosts.numba import llvm_calls  # noqa: F401  So does this.
    from ptxasm.hosts.numba.runtime.launch import configure as configure
    from ptxasm.hosts.numba.runtime.notes import Report as Report
    from ptxasm.hosts.numba.runtime.notes import kernel_report as kernel_report
    from ptxasm.hosts.numba.runtime.notes import ptx_report as ptx_report
    from ptxasm.hosts.numba.runtime.simulation import simulate as simulate
    from ptxasm.hosts.numba.runtime.tensor_maps import TensorMap as TensorMap
    from ptxasm.hosts.numba.runtime.tensor_maps import tensor_map as tensor_map

    __all__ += _OF_NUMBA_CUDA
else:

    def __getattr__(name: str) -> object:
        if name in _OF_NUMBA_CUDA:
            raise ImportError(f"{name} is for the kernels of numba-cuda, which is not installed")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
