"""The snippets of several instructions that most kernels need. Each function returns an `Asm`.

A docstring starts with the snippet's parameters and results, as `(parameters) -> results`.
"""

from ptxasm.idioms.barriers import (
    arrive_remote,
    cluster_barrier,
    poll_phase,
    ring_position,
    wait_empty,
    wait_full,
    wait_phase,
)
from ptxasm.idioms.blackwell import read_cancel_reply, scale_columns, tcgen05_load, tcgen05_product
from ptxasm.idioms.elementwise import coordinates, map_elements, map_rows, mask_elements
from ptxasm.idioms.factors import as_factor
from ptxasm.idioms.lanes import elect_one, elected, warp_index
from ptxasm.idioms.reductions import reduce_rows
from ptxasm.idioms.registers import guarded_load, pack_floats, unpack_floats
from ptxasm.idioms.tiles import store_accumulators
from ptxasm.idioms.warpgroup import opaque_zeros, wgmma_group, wgmma_wait

__all__ = [
    "arrive_remote", "as_factor", "cluster_barrier", "coordinates", "elect_one", "elected",
    "guarded_load", "map_elements", "map_rows", "mask_elements", "opaque_zeros", "pack_floats",
    "poll_phase", "read_cancel_reply", "reduce_rows", "ring_position", "scale_columns",
    "store_accumulators",
    "tcgen05_load", "tcgen05_product", "unpack_floats", "wait_empty", "wait_full", "wait_phase",
    "warp_index", "wgmma_group", "wgmma_wait",
]  # fmt: skip
