"""The products of a warpgroup. Each is worked out at once, but is in flight until its wait."""

from typing import Any

import numpy as np

from ptxasm.descriptors import MatrixDescriptor
from ptxasm.ops import wgmma
from ptxasm.ops._fragments import BITS
from ptxasm.sim.commits import commit, committed
from ptxasm.sim.run import Run
from ptxasm.sim.semantics import Array, executes
from ptxasm.sim.shape import WARP
from ptxasm.sim.tensor.flight import Products
from ptxasm.sim.tensor.products import kept, multiplied, numbers, rounded
from ptxasm.sim.tensor.registers import gathered, layouts_of, scattered
from ptxasm.sim.tensor.tiles import Tile, by_rows, read_tiles
from ptxasm.sim.timeline import Track

_WARPS = 4
_GROUP = _WARPS * WARP

executes(wgmma.Fence, together=_GROUP)(lambda run, op: run.state(Products).fence(run.threads))
executes(wgmma.CommitGroup, together=_GROUP)(lambda run, op: commit(run, Track.MMA))


@executes(wgmma.WaitGroup, together=_GROUP)
def wait_group(run: Run, op: wgmma.WaitGroup, n: Array) -> None:
    """One warp's wait stands for the reads of all four."""
    times = committed(run, Track.MMA, int(n[0]))
    run.state(Products).finish(run.threads, times)
    run.clocks.learn(run.threads, Track.MMA, times, _GROUP)


@executes(wgmma.MmaAsync, wgmma.MmaAsyncSparse, together=_GROUP)
def product(run: Run, op: Any, d: Any, a: Any, b_desc: Array, **more: Array) -> list[Array]:
    layouts, bits = layouts_of(op), BITS[op.atype]
    leaders = run[::_GROUP]
    constants = {name: int(values[0]) for name, values in more.items()}

    def shared(name: str, descriptor: Array, rows: int, depth: int, warps: int) -> Array:
        tile = Tile(MatrixDescriptor, rows, depth, bits, bool(constants.get(f"trans_{name}")))
        descriptors = run.agreed("descriptor", descriptor, _GROUP)
        return by_rows(tile, read_tiles(leaders, tile, descriptors, leaders.blocks, warps))

    x = gathered(layouts["a"], a) if op.a_in_registers else shared("a", a, 64, 256 // bits, _WARPS)
    y, columns = shared("b", b_desc, op.n, op.k, 1), None
    x, y = numbers(x, op.atype), numbers(y, op.btype)
    run.state(Products).issue(run)
    if isinstance(op, wgmma.MmaAsyncSparse):
        metadata = gathered(layouts["sp_meta"], [more["sp_meta"]], more["sp_sel"][::_GROUP])
        columns = kept(leaders, x, metadata, bits)
    sign = constants.get("scale_a", 1) * constants.get("scale_b", 1)
    sums = multiplied(x * sign, y, columns)
    if (adds := run.agreed("scale_d", more["scale_d"], _GROUP)).any():
        old = numbers(gathered(layouts["d"], d), op.dtype)
        np.add(sums, old, out=sums, where=adds[:, None, None])
    return scattered(layouts["d"], rounded(sums, op.dtype, op.satfinite))
