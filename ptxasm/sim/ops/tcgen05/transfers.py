"""Moving data into and out of tensor memory, and learning that it has moved."""

from functools import partial, reduce
from typing import Any

import numpy as np

from ptxasm.descriptors import SharedDescriptor
from ptxasm.fragments import Fragment
from ptxasm.ops import tcgen05
from ptxasm.sim.formats import unsigned
from ptxasm.sim.grouping import first
from ptxasm.sim.ops.floating import chosen
from ptxasm.sim.ops.mbarrier import barriers_at, multicast
from ptxasm.sim.run import Run
from ptxasm.sim.semantics import Array, dtype_of, executes, ignores, refuse
from ptxasm.sim.shape import WARP
from ptxasm.sim.tensor.cells import LANES, Area, TensorMemory, area, blocks_of
from ptxasm.sim.tensor.flight import Loads
from ptxasm.sim.tensor.products import SOURCE_BITS, unpadded
from ptxasm.sim.tensor.registers import elements_of, layouts_of, places, registers_of
from ptxasm.sim.tensor.tiles import Tile, read_tiles
from ptxasm.sim.timeline import Track
from ptxasm.types import type_named

# Triton has none of these, so they are taken as given.
ignores(tcgen05.FenceBeforeThreadSync, tcgen05.FenceAfterThreadSync)


def _cells(run: Run, op: Any, taddr: Array, half_split_offset: Any = None) -> tuple[Fragment, Area]:
    """Check the access. Gives the block, lane and column of each element of each thread."""
    layout = layouts_of(op, None if half_split_offset is None else int(half_split_offset[0]))["r"]
    leaders, starts = run[::WARP], run.agreed("taddr", taddr).astype(int)
    rows, columns = places(layout)
    is_store = isinstance(op, tcgen05.St)
    track, verb = (Track.TMEM_STORE, "writes") if is_store else (Track.TMEM_LOAD, "reads")
    own = leaders.threads % run.machine.shape.width % LANES
    # An address may leave out the warp's quarter of the lanes, as DeepGEMM's and CuTe's can.
    starts = np.where(starts >> 16 < WARP, starts + (own << 16), starts)
    lane = starts >> 16
    for at in first((lane < own) | (lane + layout.rows > own + WARP)):
        what = f"{verb} lanes {lane[at]} to {lane[at] + layout.rows - 1} of tensor memory, but "
        what += f"its warp reaches only {own[at]} to {own[at] + WARP - 1}"
        leaders[at].fail("out-of-bounds", what, "put 32 * (warp % 4) in bits 16 up of taddr")
    used = area(leaders.blocks, starts, np.arange(layout.rows), np.unique(columns))
    run.state(TensorMemory).use(leaders, track, used, verb)
    return layout, Area(used.blocks, used.lanes[:, :1] + rows, used.columns[..., :1] + columns)


@executes(tcgen05.Ld, tcgen05.LdRed, together=WARP)
def load(run: Run, op: Any, taddr: Array, **offset: Array) -> Any:
    layout, at = _cells(run, op, taddr, **offset)
    run.state(Loads).issue(run)
    cells = run.state(TensorMemory).cells[at].astype(unsigned(layout.bits), copy=False)
    registers = registers_of(cells, layout.bits, len(taddr))
    if isinstance(op, tcgen05.Ld):
        return registers
    values = cells.reshape(len(taddr), -1).view(dtype_of(type_named(op.type)))
    values = np.abs(values) if op.abs else values
    if op.type != "f32":
        return registers, getattr(values, op.op)(1)
    best = reduce(partial(chosen, least=op.op == "min", nan=op.nan), values.T)
    return registers, np.where(np.isnan(best), np.uint32(0x7FFFFFFF), best.view(np.uint32))


@executes(tcgen05.St, together=WARP)
def store(run: Run, op: tcgen05.St, taddr: Array, r: list[Array], **offset: Array) -> None:
    layout, at = _cells(run, op, taddr, **offset)
    run.state(TensorMemory).cells[at] = elements_of(r, layout.bits).reshape(at.lanes.shape)


@executes(tcgen05.WaitLd, together=WARP)
def wait_ld(run: Run, op: tcgen05.WaitLd) -> None:
    warps = run.threads[::WARP] // WARP
    run.state(Loads).finish(warps, np.full(len(warps), run.timeline.now))


@executes(tcgen05.WaitSt, together=WARP)
def wait_st(run: Run, op: tcgen05.WaitSt) -> None:
    run.clocks.learn(run.threads, Track.TMEM_STORE, run.timeline.now, WARP)


@executes(tcgen05.Commit)
def commit(run: Run, op: tcgen05.Commit, mbar: Array, cta_mask: Array | None = None) -> None:
    refuse(".sync_restrict", op.sync_restrict)
    whose, mbar = multicast(run, cta_mask, mbar)
    for barrier, part, _ in barriers_at(run[whose], op.space, mbar):
        barrier.arrive(part, len(part), done=Track.MMA)


@executes(tcgen05.Cp)
def copy(run: Run, op: tcgen05.Cp, taddr: Array, s_desc: Array) -> None:
    rows, bits = map(int, op.shape.removesuffix("b").split("x"))
    refuse(f"the shape .{op.shape}", rows < WARP)
    blocks, lanes = blocks_of(run, op.cta_group), np.arange(LANES)
    run, tile = run.over(blocks), Tile(SharedDescriptor, rows, bits // 8, 8)
    data = read_tiles(run, tile, s_desc.repeat(op.cta_group), blocks)
    if op.src_fmt:
        data = unpadded(data, SOURCE_BITS[op.src_fmt]) << 6 - SOURCE_BITS[op.src_fmt]
    where = area(blocks, taddr.repeat(op.cta_group), lanes, np.arange(bits // 32))
    run.state(TensorMemory).use(run, Track.MMA, where, "writes")
    sources = lanes // 64 * WARP + lanes % WARP if op.multicast == "warpx2::01_23" else lanes % rows
    run.state(TensorMemory).cells[where] = data.view(np.uint32)[:, sources]
