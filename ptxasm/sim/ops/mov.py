"""Moves."""

import numpy as np

from ptxasm.ops import mov
from ptxasm.sim.formats import join, split
from ptxasm.sim.semantics import Array, computes

computes(mov.Mov, mov.Vector)(lambda op, a: a)


@computes(mov.Pack)
def pack(op: mov.Pack, a: list[Array]) -> Array:
    if op.count == 1:
        return a[0]
    lanes = np.empty((max(map(len, a)), op.count), a[0].dtype)
    for index, element in enumerate(a):
        lanes[:, index] = element
    return lanes.view(np.uint64) if op.type == "b128" else join(lanes, op.element.bits)


@computes(mov.Unpack)
def unpack(op: mov.Unpack, a: Array) -> list[Array]:
    return [a] if op.count == 1 else list(split(a, op.element.bits).reshape(-1, op.count).T)
