"""Snippets in the kernels of CuTe DSL."""

from ptxasm.boundary.common import extra

with extra("cute"):
    from ptxasm.hosts.cute.bound import bind

__all__ = ["bind"]
