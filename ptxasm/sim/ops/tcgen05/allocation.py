"""Allocating and freeing tensor memory."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ptxasm.ops import tcgen05
from ptxasm.sim.clocks import Manner, Track
from ptxasm.sim.run import Run, Wait, to_bytes
from ptxasm.sim.semantics import Array, NotModelledError, executes
from ptxasm.sim.shape import WARP
from ptxasm.sim.tensor.cells import COLUMNS, LANES, TensorMemory, blocks_of
from ptxasm.sim.tensor.registers import agreed

_COUNTS = (32, 64, 128, 256, 512)
# Triton reads the address, and then lets a copy overwrite it with no proxy fence.
_LENIENT = Manner(is_lenient=True)


def _counts(run: Run, op: tcgen05.Alloc | tcgen05.Dealloc, n_cols: Array) -> list[int]:
    if op.exclusive:
        raise NotModelledError("the simulator lacks .exclusive")
    counts: list[int] = agreed(run, "n_cols", n_cols, WARP).tolist()
    for thread, count in zip(run.threads[::WARP], counts, strict=True):
        if count not in _COUNTS:
            run.fail("operand", thread, f"names {count} columns", "give 32, 64, 128, 256 or 512")
    return counts


def _by_warp(
    run: Run, cta_group: int, act: Callable[[int, int], None], lacks: Callable[[int, int], str]
) -> Wait:
    """`act` for each warp and its block, once it `lacks` nothing and its peer has come too."""
    memory, leaders = run.state(TensorMemory), run.threads[::WARP]
    blocks = run.machine.block_of[leaders]
    groups = blocks_of(run, leaders, cta_group).reshape(-1, cta_group)
    np.add.at(memory.calls, blocks, 1)
    turns = memory.calls[blocks]

    def waits_for(thread: int) -> str:
        warp = int(np.searchsorted(leaders, thread))
        if memory.calls[groups[warp]].min() < turns[warp]:
            return "waits for a warp of its peer block to do the same"
        return lacks(warp, blocks[warp])

    def is_over(threads: Array) -> Array:
        return np.repeat([not waits_for(thread) for thread in threads[::WARP]], WARP)

    def then(threads: Array) -> None:
        for warp in np.searchsorted(leaders, threads[::WARP]).tolist():
            if what := waits_for(leaders[warp]):
                run.fail("deadlock", leaders[warp], what, "let only one warp allocate")
            act(warp, blocks[warp])

    return Wait(is_over, then, waits_for)


@executes(tcgen05.Alloc, together=WARP)
def alloc(run: Run, op: tcgen05.Alloc, dst: Array, n_cols: Array) -> Wait:
    memory, counts = run.state(TensorMemory), _counts(run, op, n_cols)
    agreed(run, "dst", dst, WARP)

    def room(warp: int, block: int) -> Array:
        return np.flatnonzero(~memory.allocated[block].reshape(-1, counts[warp]).any(1))

    def lacks(warp: int, block: int) -> str:
        free = COLUMNS - np.count_nonzero(memory.allocated[block])
        what = f"waits for {counts[warp]} columns of tensor memory, of which {free} are free"
        return "" if len(room(warp, block)) else what

    def act(warp: int, block: int) -> None:
        start, own = room(warp, block)[0] * counts[warp], slice(warp * WARP, (warp + 1) * WARP)
        if time := memory.relinquished[block]:
            what, cure = "allocates after its block gave that up", "relinquish the permit later"
            run.fail("operand", run.threads[own][0], what, cure, run.timeline.events[time][0])
        memory.allocate(block, slice(start, start + counts[warp]), run.timeline.tick(run.operation))
        address = to_bytes(np.full(WARP, start, np.uint32))
        run.store(op.space, dst[own], address, _LENIENT, run.threads[own])

    return _by_warp(run, op.cta_group, act, lacks)


@executes(tcgen05.Dealloc, together=WARP)
def dealloc(run: Run, op: tcgen05.Dealloc, taddr: Array, n_cols: Array) -> Wait:
    memory, counts = run.state(TensorMemory), _counts(run, op, n_cols)
    starts = agreed(run, "taddr", taddr, WARP).tolist()

    def act(warp: int, block: int) -> None:
        thread, columns = run.threads[[warp * WARP]], starts[warp] + np.arange(counts[warp])
        lanes = np.arange(LANES)[None]
        memory.use(run, Track.GENERIC, thread, np.array([block]), lanes, columns[None], "frees")
        memory.allocated[block, columns] = 0
        run.timeline.progress += 1

    return _by_warp(run, op.cta_group, act, lambda warp, block: "")


@executes(tcgen05.RelinquishAllocPermit, together=WARP)
def relinquish(run: Run, op: tcgen05.RelinquishAllocPermit) -> None:
    blocks = run.machine.block_of[run.threads]
    run.state(TensorMemory).relinquished[blocks] = run.timeline.tick(run.operation)
