"""Moving data into and out of tensor memory, and learning that it has moved."""

from __future__ import annotations

import numpy as np

from ptxasm.descriptors import SharedDescriptor
from ptxasm.fragments import Fragment
from ptxasm.ops import tcgen05
from ptxasm.sim.clocks import Track
from ptxasm.sim.formats import unsigned
from ptxasm.sim.ops.mbarrier import Mbarriers, in_ranks
from ptxasm.sim.run import Run
from ptxasm.sim.semantics import Array, NotModelledError, dtype_of, executes
from ptxasm.sim.shape import WARP
from ptxasm.sim.tensor.cells import LANES, TensorMemory, blocks_of, rectangles, split_address
from ptxasm.sim.tensor.loads import PendingLoads
from ptxasm.sim.tensor.products import SOURCE_BITS, unpadded
from ptxasm.sim.tensor.registers import agreed, elements_of, layouts_of, places, registers_of
from ptxasm.sim.tensor.tiles import Tile, read_tiles
from ptxasm.types import type_named

_Transfer = tcgen05.Ld | tcgen05.LdRed | tcgen05.St


def _cells(
    run: Run, op: _Transfer, taddr: Array, offset: Array | None
) -> tuple[Fragment, tuple[Array, Array, Array]]:
    """Check the access. Gives the block, lane and column of each element of each thread."""
    layout = layouts_of(op, None if offset is None else int(offset[0]))["r"]
    threads, verb = run.threads[::WARP], "writes" if isinstance(op, tcgen05.St) else "reads"
    lane, column = split_address(agreed(run, "taddr", taddr, WARP))
    own = threads % run.machine.shape.width % LANES
    if (outside := (lane < own) | (lane + layout.rows > own + WARP)).any():
        at = outside.argmax()
        what = f"{verb} lanes {lane[at]} to {lane[at] + layout.rows - 1} of tensor memory, but "
        what += f"its warp reaches only {own[at]} to {own[at] + WARP - 1}"
        run.fail("out-of-bounds", threads[at], what, "put 32 * (warp % 4) in bits 16 up of taddr")
    (rows, columns), blocks = places(layout), run.machine.block_of[threads]
    track = Track.TMEM_STORE if isinstance(op, tcgen05.St) else Track.TMEM_LOAD
    used = lane[:, None] + np.arange(layout.rows), column[:, None] + np.unique(columns)
    run.state(TensorMemory).use(run, track, threads, blocks, *used, verb)
    return layout, (
        blocks[:, None, None],
        lane[:, None, None] + rows,
        column[:, None, None] + columns,
    )


@executes(tcgen05.Ld, tcgen05.LdRed, together=WARP)
def load(
    run: Run, op: tcgen05.Ld | tcgen05.LdRed, taddr: Array, half_split_offset: Array | None = None
) -> list[Array] | tuple[list[Array], Array]:
    layout, at = _cells(run, op, taddr, half_split_offset)
    run.state(PendingLoads).issue(run)
    cells = run.state(TensorMemory).cells[at].astype(unsigned(layout.bits), copy=False)
    registers = registers_of(cells, layout.bits, len(taddr))
    if isinstance(op, tcgen05.Ld):
        return registers
    values = cells.reshape(len(taddr), -1).view(dtype_of(type_named(op.type)))
    values = np.abs(values) if op.abs else values
    return registers, _extreme(values, op) if op.type == "f32" else getattr(values, op.op)(1)


def _extreme(values: Array, op: tcgen05.LdRed) -> Array:
    """Of each row, with -0 below 0."""
    sign, is_nan = -1 if op.op == "max" else 1, np.isnan(values)
    order = np.lexsort((-sign * np.signbit(values), sign * values))
    best = np.take_along_axis(values, order[:, :1], 1)[:, 0].view(np.uint32)
    return np.where(is_nan.any(1) if op.nan else is_nan.all(1), np.uint32(0x7FFFFFFF), best)


@executes(tcgen05.St, together=WARP)
def store(
    run: Run, op: tcgen05.St, taddr: Array, r: list[Array], half_split_offset: Array | None = None
) -> None:
    layout, at = _cells(run, op, taddr, half_split_offset)
    run.state(TensorMemory).cells[at] = elements_of(r, layout.bits).reshape(at[1].shape)


@executes(tcgen05.WaitLd, together=WARP)
def wait_ld(run: Run, op: tcgen05.WaitLd) -> None:
    run.state(PendingLoads).finish(run.threads, run.timeline.now)


@executes(tcgen05.WaitSt, together=WARP)
def wait_st(run: Run, op: tcgen05.WaitSt) -> None:
    now = np.full(len(run.threads), run.timeline.now)
    run.clocks.learn(run.threads, Track.TMEM_STORE, run.threads - run.lanes, now)


@executes(tcgen05.FenceBeforeThreadSync, tcgen05.FenceAfterThreadSync)
def fence(run: Run, op: object) -> None:
    """Triton has none, so they are taken as given."""


@executes(tcgen05.Commit)
def commit(run: Run, op: tcgen05.Commit, mbar: Array, cta_mask: Array | None = None) -> None:
    if op.sync_restrict:
        raise NotModelledError("the simulator lacks .sync_restrict")
    barriers = run.state(Mbarriers)
    for at, thread in enumerate(run.threads):
        for address in [mbar[at]] if cta_mask is None else in_ranks(mbar[at], cta_mask[at]):
            barrier = barriers.at(run, op.space, address, thread)
            barrier.arrive(run, run.threads[[at]], 1, finishing=Track.MMA)


@executes(tcgen05.Cp)
def copy(run: Run, op: tcgen05.Cp, taddr: Array, s_desc: Array) -> None:
    rows, bits = map(int, op.shape.removesuffix("b").split("x"))
    if rows < WARP:
        raise NotModelledError(f"the simulator lacks the shape .{op.shape}")
    blocks = blocks_of(run, run.threads, op.cta_group)
    threads, taddr, s_desc = (part.repeat(op.cta_group) for part in (run.threads, taddr, s_desc))
    data = read_tiles(run, Tile(SharedDescriptor, rows, bits // 8, 8), s_desc, threads, blocks)
    if op.src_fmt:
        data = unpadded(data, SOURCE_BITS[op.src_fmt]) << 6 - SOURCE_BITS[op.src_fmt]
    (lane, column), all_lanes = split_address(taddr), np.arange(LANES)
    where = blocks, lane[:, None] + all_lanes, column[:, None] + np.arange(bits // 32)
    memory = run.state(TensorMemory)
    memory.use(run, Track.MMA, threads, *where, "writes")
    is_doubled = op.multicast == "warpx2::01_23"
    sources = all_lanes // 64 * WARP + all_lanes % WARP if is_doubled else all_lanes % rows
    memory.cells[rectangles(*where)] = data.view(np.uint32)[:, sources]
