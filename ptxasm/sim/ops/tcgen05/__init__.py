"""Tensor memory and the products that accumulate in it."""

from ptxasm.sim.ops.tcgen05 import allocation, product, transfers

__all__ = ["allocation", "product", "transfers"]
