"""Snippets in Triton's and Gluon's kernels."""

from ptxasm.boundary.common import extra

with extra("triton"):
    from ptxasm.hosts.triton.bound import bind
    from ptxasm.hosts.triton.simulation import simulate
    from ptxasm.hosts.triton.tensors import as_tensor

__all__ = ["as_tensor", "bind", "simulate"]
