"""Generic addresses, and those of the cluster."""

from __future__ import annotations

import numpy as np

from ptxasm.ops import address
from ptxasm.sim.memory import RANK_SHIFT, WINDOW_BITS, WINDOWS
from ptxasm.sim.run import Run
from ptxasm.sim.semantics import Array, computes, executes

_RANK = 0xFF << RANK_SHIFT


def _base(space: str) -> np.uint64:
    return np.uint64(WINDOWS.get(space.partition(":")[0], 0) << WINDOW_BITS)


@computes(address.Cvta)
def cvta(op: address.Cvta, a: Array) -> Array:
    return a if op.space == "global" else a + _base(op.space)


@computes(address.CvtaTo)
def cvta_to(op: address.CvtaTo, a: Array) -> Array:
    if op.space == "global":
        return a
    # What points elsewhere becomes an address that no access can use, even cut to 32 bits.
    base = _base(op.space)
    return np.where(
        a >> WINDOW_BITS == base >> WINDOW_BITS, a - base, a | np.uint64(0x7F << RANK_SHIFT)
    )


@executes(address.Isspacep)
def isspacep(run: Run, op: address.Isspacep, a: Array) -> Array:
    windows = a >> WINDOW_BITS
    if op.space == "global":
        return ~np.isin(windows, [*WINDOWS.values()])
    inside = windows == _base(op.space) >> WINDOW_BITS
    if op.space in ("shared", "shared::cta"):
        own = run.machine.block_of[run.threads] % run.machine.shape.cluster_size
        inside &= (a & _RANK) >> RANK_SHIFT == own
    return inside


@computes(address.Mapa)
def mapa(op: address.Mapa, a: Array, b: Array) -> Array:
    return a - (a & _RANK) + (np.minimum(b, 0xFF).astype(a.dtype) << RANK_SHIFT)


@computes(address.Getctarank)
def getctarank(op: address.Getctarank, a: Array) -> Array:
    return ((a & _RANK) >> RANK_SHIFT).astype(np.uint32)
