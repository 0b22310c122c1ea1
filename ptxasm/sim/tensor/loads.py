"""The loads from tensor memory that are not yet known to be done."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ptxasm.sim.clocks import Track
from ptxasm.sim.operation import Operation
from ptxasm.sim.run import Run
from ptxasm.sim.semantics import Array
from ptxasm.sim.shape import WARP
from ptxasm.sim.tensor.flight import MOVES, registers_in

if TYPE_CHECKING:
    from ptxasm.sim.machine import Machine


class PendingLoads:
    """To use a result is to wait for its load, and CUTLASS's kernels have no other wait."""

    def __init__(self, machine: Machine) -> None:
        self._machine, machine.watch = machine, self._watch
        #: For each load, the registers with its results, and its time in each warp that awaits it.
        self._pending: dict[Operation, tuple[set[int], Array]] = {}

    def issue(self, run: Run) -> None:
        blank = set[int](), np.zeros(self._machine.count // WARP, int)
        registers, times = self._pending.setdefault(run.operation, blank)
        registers.update(registers_in(run.operation, "write"))
        times[run.threads // WARP] = run.timeline.now

    def finish(self, threads: Array, time: Array | int) -> None:
        """A warp's accesses count as those of its first lane."""
        warps, until = threads // WARP, np.broadcast_to(time, len(threads))
        self._machine.clocks.learn(threads, Track.TMEM_LOAD, warps * WARP, until)
        for _, times in self._pending.values():
            times[warps[times[warps] <= until]] = 0
        self._pending = {load: entry for load, entry in self._pending.items() if entry[1].any()}

    def _watch(self, operation: Operation, threads: Array) -> None:
        for registers, times in self._pending.values():
            if registers.isdisjoint(operation.registers):
                continue
            if registers.isdisjoint(registers_in(operation, "read")):
                continue
            if isinstance(operation.op, MOVES):
                registers.update(registers_in(operation, "write"))
            elif len(warps := np.intersect1d(threads // WARP, np.flatnonzero(times))):
                lanes = (warps[:, None] * WARP + np.arange(WARP)).ravel()
                self.finish(lanes, times[warps].repeat(WARP))
