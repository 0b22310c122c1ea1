"""Allocating and freeing tensor memory."""

from typing import Any

import numpy as np

from ptxasm.ops import tcgen05
from ptxasm.sim.hazards import Hazard
from ptxasm.sim.run import HELD, Run, to_bytes
from ptxasm.sim.semantics import Array, executes, refuse
from ptxasm.sim.shape import WARP
from ptxasm.sim.spaces import shared_space
from ptxasm.sim.tensor.cells import LANES, TensorMemory, area, blocks_of
from ptxasm.sim.timeline import SETTING_UP, Track


class _Turn:
    """One warp allocates or frees, once its peer has come too and there is room."""

    def __init__(self, run: Run, op: Any, address: Array, count: int) -> None:
        if count not in (32, 64, 128, 256, 512):
            run.fail("operand", f"names {count} columns", "give 32, 64, 128, 256 or 512")
        self._run, self._address, self._count = run, address, count
        self._memory, self._block = run.state(TensorMemory), run.blocks[0]
        self._memory.calls[self._block] += 1
        self._turn, self._pair = self._memory.calls[self._block], blocks_of(run[0], op.cta_group)
        self._frees = isinstance(op, tcgen05.Dealloc)
        if self._frees and op.cta_group == 2:
            time, peer = divmod(self._memory.allocations[self._block ^ 1], 1 << 32)
            if run.clocks.known(run.threads[:1], Track.EXECUTED, np.array([peer])) < time:
                what = "frees tensor memory, which its peer block may not have allocated yet"
                run.report("race", what, "first let the pair meet, as at barrier.cluster", time)

    def is_over(self, threads: Array) -> Array:
        return np.full(WARP, not self._lacks())

    def fault(self, run: Run) -> Hazard:
        return run.error("deadlock", self._lacks(), "let one warp of each block allocate, and free")

    def wake(self, threads: Array) -> None:
        run, memory, block = self._run, self._memory, self._block
        if self._frees:
            lanes, columns = np.arange(LANES), np.arange(self._count)
            where = area(run.blocks[:1], self._address[:1], lanes, columns)
            memory.use(run[0], Track.GENERIC, where, "frees")
            memory.allocated[block, where.columns] = 0
            run.timeline.progress += 1
        elif time := memory.relinquished[block]:
            what, cure = "allocates after its block gave that up", "relinquish the permit later"
            run.fail("operand", what, cure, time)
        else:
            start = self._room()[0] * self._count
            memory.allocate(run, slice(start, start + self._count))
            data = to_bytes(np.full(WARP, start, np.uint32))
            space = shared_space(run.operation.op.space, self._address)
            run.store(space, self._address, data, SETTING_UP)
        run.machine.resume(threads)

    def _room(self) -> Array:
        return np.flatnonzero(~self._memory.allocated[self._block].reshape(-1, self._count).any(1))

    def _lacks(self) -> str:
        if self._memory.calls[self._pair].min() < self._turn:
            return "waits for a warp of its peer block to do the same"
        free = np.count_nonzero(self._memory.allocated[self._block] == 0)
        what = f"waits for {self._count} columns of tensor memory, of which {free} are free"
        return "" if self._frees or len(self._room()) else what


@executes(tcgen05.Alloc, tcgen05.Dealloc, together=WARP)
def take_turn(run: Run, op: Any, n_cols: Array, **given: Array) -> object:
    refuse(".exclusive", op.exclusive)
    ((name, addresses),) = given.items()
    run.agreed(name, addresses)
    for warp, count in enumerate(run.agreed("n_cols", n_cols).tolist()):
        at = slice(warp * WARP, (warp + 1) * WARP)
        run.machine.scheduler.sleep(run[at], _Turn(run[at], op, addresses[at], count))
    run.machine.scheduler.wake(*run.machine.scheduler.sleepers)  # A pair allocates at one time.
    return HELD


@executes(tcgen05.RelinquishAllocPermit, together=WARP)
def relinquish(run: Run, op: tcgen05.RelinquishAllocPermit) -> None:
    run.state(TensorMemory).relinquished[run.blocks] = run.tick()
