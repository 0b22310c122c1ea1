"""Snippets in Numba's CUDA kernels, and what launching those kernels takes."""

from ptxasm.boundary.common import extra

with extra("numba"):
    # Without it, `numba.cuda` is the older target that Numba itself ships.
    import numba_cuda  # noqa: F401

    from ptxasm.hosts.numba import checks  # noqa: F401  It hooks itself into Numba.
    from ptxasm.hosts.numba.bound import bind
    from ptxasm.hosts.numba.helpers import address_of, zeros
    from ptxasm.hosts.numba.runtime.launch import configure
    from ptxasm.hosts.numba.runtime.notes import Report, kernel_report, ptx_report
    from ptxasm.hosts.numba.runtime.simulation import simulate
    from ptxasm.hosts.numba.runtime.tensor_maps import TensorMap, tensor_map

__all__ = [
    "Report", "TensorMap", "address_of", "bind", "configure", "kernel_report", "ptx_report",
    "simulate", "tensor_map", "zeros",
]  # fmt: skip
