"""The products of a warpgroup. Each is worked out at once, but is in flight until its wait."""

from __future__ import annotations

from typing import Any

import numpy as np

from ptxasm.descriptors import MatrixDescriptor
from ptxasm.ops import wgmma
from ptxasm.ops._fragments import BITS
from ptxasm.sim.clocks import Track
from ptxasm.sim.run import Run
from ptxasm.sim.semantics import Array, executes
from ptxasm.sim.shape import WARP
from ptxasm.sim.tensor.flight import Flight
from ptxasm.sim.tensor.products import kept, multiplied, numbers, rounded
from ptxasm.sim.tensor.registers import agreed, gathered, layouts_of, scattered
from ptxasm.sim.tensor.tiles import Tile, by_rows, read_tiles

_WARPS = 4
_GROUP = _WARPS * WARP


@executes(wgmma.Fence, together=_GROUP)
def fence(run: Run, op: wgmma.Fence) -> None:
    run.state(Flight).fence(run.threads)


@executes(wgmma.CommitGroup, together=_GROUP)
def commit_group(run: Run, op: wgmma.CommitGroup) -> None:
    run.state(Flight).groups.commit(run.threads, run.timeline.now)


@executes(wgmma.WaitGroup, together=_GROUP)
def wait_group(run: Run, op: wgmma.WaitGroup, n: Array) -> None:
    """One warp's wait stands for the reads of all four."""
    flight, clocks = run.state(Flight), run.clocks
    times = flight.groups.done(run.threads, int(n[0]))
    flight.finish(run.threads, times)
    groups = np.arange(len(times)) // _GROUP
    columns = clocks.columns(Track.MMA).start + clocks.local[run.threads[::WARP]]
    rows = np.zeros((groups[-1] + 1, clocks.width), np.int32)
    rows[groups[::WARP], columns] = times[::WARP]
    clocks.acquire(run.threads, rows, groups)


@executes(wgmma.MmaAsync, wgmma.MmaAsyncSparse, together=_GROUP)
def product(
    run: Run,
    op: wgmma.MmaAsync | wgmma.MmaAsyncSparse,
    d: list[Array],
    a: Any,
    b_desc: Array,
    scale_d: Array,
    **more: Array,
) -> list[Array]:
    layouts, bits, leaders = layouts_of(op), BITS[op.atype], run.threads[::_GROUP]
    constants = {name: int(values[0]) for name, values in more.items()}

    def shared(name: str, descriptor: Array, rows: int, depth: int, warps: int) -> Array:
        tile = Tile(MatrixDescriptor, rows, depth, bits, bool(constants.get(f"trans_{name}")))
        descriptors = agreed(run, "descriptor", descriptor, _GROUP)
        return by_rows(tile, read_tiles(run, tile, descriptors, leaders, warps=warps))

    x = gathered(layouts["a"], a) if op.a_in_registers else shared("a", a, 64, 256 // bits, _WARPS)
    y, columns = shared("b", b_desc, op.n, op.k, 1), None
    run.state(Flight).issue(run)
    if isinstance(op, wgmma.MmaAsyncSparse):
        metadata = gathered(layouts["sp_meta"], [more["sp_meta"]], more["sp_sel"][::_GROUP])
        columns = kept(run, leaders, metadata, bits)
    sign = constants.get("scale_a", 1) * constants.get("scale_b", 1)
    sums = multiplied(numbers(x, op.atype) * sign, numbers(y, op.btype), columns)
    if (adds := agreed(run, "scale_d", scale_d, _GROUP)).any():
        old = numbers(gathered(layouts["d"], d), op.dtype)
        np.add(sums, old, out=sums, where=adds[:, None, None])
    return scattered(layouts["d"], rounded(sums, op.dtype, op.satfinite))
