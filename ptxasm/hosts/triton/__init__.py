"""Snippets in Triton's and Gluon's kernels."""

from ptxasm.boundary.common import extra

with extra("triton"):
    from ptxasm.hosts.triton.bound import bind

__all__ = ["bind"]
