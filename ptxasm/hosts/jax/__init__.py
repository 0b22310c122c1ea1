"""Snippets in JAX's Mosaic GPU kernels, with Pallas or without."""

from ptxasm.boundary.common import extra

with extra("jax"):
    from ptxasm.hosts.jax.bound import bind

__all__ = ["bind"]
