"""Generic addresses, and those of the cluster."""

import numpy as np

from ptxasm.ops import address
from ptxasm.sim.layout import BASES, RANK_BITS, RANK_SHIFT, WINDOW
from ptxasm.sim.run import Run
from ptxasm.sim.semantics import Array, computes, executes
from ptxasm.sim.spaces import in_ranks


def _base(space: str) -> np.uint64:
    return np.uint64(BASES[space.partition(":")[0]])


computes(address.Cvta)(lambda op, a: a if op.space == "global" else a + _base(op.space))
computes(address.Mapa)(lambda op, a, b: in_ranks(a, np.minimum(b, 0xFF)))
computes(address.Getctarank)(lambda op, a: a.astype(np.uint32) >> RANK_SHIFT)


@computes(address.CvtaTo)
def cvta_to(op: address.CvtaTo, a: Array) -> Array:
    if op.space == "global":
        return a
    # What points elsewhere becomes an address that no access can use, even cut to 32 bits.
    return np.where((own := a - _base(op.space)) < WINDOW, own, a | np.uint64(0x7F << RANK_SHIFT))


@executes(address.Isspacep)
def isspacep(run: Run, op: address.Isspacep, a: Array) -> Array:
    if op.space == "global":
        return (a < WINDOW) | (a >= BASES["param"])  # The parameters lie within it.
    is_own = (a & RANK_BITS) >> RANK_SHIFT == run.blocks % run.machine.shape.cluster_size
    return (a - _base(op.space) < WINDOW) & (is_own | (op.space not in ("shared", "shared::cta")))
