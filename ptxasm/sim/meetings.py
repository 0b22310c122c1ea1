"""The threads at a collective sleep until all that it waits for are there."""

import numpy as np

from ptxasm.model.effects import Effect
from ptxasm.sim.grouping import first, grouped, runs
from ptxasm.sim.hazards import Hazard
from ptxasm.sim.operation import Operation
from ptxasm.sim.run import HELD, Run
from ptxasm.sim.semantics import Array
from ptxasm.sim.shape import WARP

_BARRIER = Effect.ACQUIRES | Effect.RELEASES | Effect.MEETS_WARPS
_ALL_LANES = np.full(1, 0xFFFFFFFF, np.uint32)


def lane_bits(flags: Array) -> Array:
    """A flag for each thread as a mask for each warp."""
    return np.packbits(flags, bitorder="little").view(np.uint32)


def _are_tiles(masks: Array, threads: Array) -> bool:
    """The common case of several masks in a warp: each run of equal ones names just its lanes."""
    starts = runs(threads // WARP << 32 | masks)
    return not first(np.add.reduceat(1 << threads % WARP, starts) != masks[starts])


def are_all_there(run: Run) -> bool:
    """If not, the threads sleep, and the collective is run for them when the last has come."""
    return run.state(_meeting_at, run.operation).arrive(run)


def _meeting_at(run: Run, operation: Operation) -> "Collective":
    own = Collective(run)
    is_in_one_place = own.needs_every_lane or Effect.ALIGNED in operation.effects
    if is_in_one_place and not operation.meaning.is_scattered:
        return own
    opcode = operation.statement.form.opcode.replace(".cta", "")  # A barrier may leave it out.
    return run.state(Collective, opcode, *operation.readers)


class Collective:
    """Of one operation, or of all that are `alike`: any copy will do unless it is aligned."""

    def __init__(self, run: Run, *alike: object) -> None:
        self._machine, self._meaning = run.machine, run.operation.meaning
        self._size = self._meaning.together or WARP
        slots = run.operation.statement.form.slots
        self._mask = next((slot.name for slot in slots if slot.members), None)
        # A barrier, or a collective with a mask, does not wait for lanes that have exited.
        is_loose = self._mask or _BARRIER & run.operation.effects
        self.needs_every_lane = bool(self._meaning.together or not is_loose)
        self._masks = np.empty(run.machine.count, np.uint32)

    def arrive(self, run: Run) -> bool:
        machine, threads = self._machine, run.threads
        masks = _ALL_LANES
        if self._mask:
            masks = run.operation.readers[self._mask](machine.registers, threads)
        is_ready = self not in machine.scheduler.sleepers and self._are_whole(threads)
        if is_ready and not (self._mask and first(masks != _ALL_LANES)):
            return True
        for at in first(~masks >> run.lanes & 1):
            what = f"is not in its own mask, {masks[at % len(masks)]:#010x}"
            run[at].fail("collective", what, "name each lane that runs it")
        self._masks[threads] = masks
        if is_ready and (_are_tiles(self._masks[threads], threads) or self.is_over(threads).all()):
            return True
        machine.scheduler.sleep(run, self)
        return False

    def is_over(self, threads: Array) -> Array:
        return self._missing(threads) == 0

    def wake(self, threads: Array) -> None:
        machine = self._machine
        if (returned := machine.execute(machine.scheduler.runs_of(threads))) is not HELD:
            machine.resume(threads, returned)

    def fault(self, run: Run) -> Hazard:
        lanes = f"lanes {self._missing(run.threads)[0]:#010x} of its warp"
        whom = lanes if self._size == WARP else f"all {self._size} threads of its warpgroup"
        cure = "let all of them reach it: take it out of the branch or guard, or narrow its mask"
        how = " with the same mask" if self._mask else ""
        return run.error("collective", f"waits for {whom}, which never come{how}", cure)

    def _are_whole(self, threads: Array) -> bool:
        size, width = self._size, self._machine.shape.width
        if len(threads) % size:
            return False
        if len(threads) == self._machine.count and width % size == 0:
            return True
        starts, lasts = threads[::size], threads[size - 1 :: size]
        return not first((lasts - starts != size - 1) | (lasts % width + 1) % size)

    def _missing(self, threads: Array) -> Array:
        """For each of all the sleepers, the lanes that it still waits for."""
        machine, each = self._machine, self._size // WARP
        is_absent = machine.is_live | self.needs_every_lane
        is_absent[threads] = False
        warps = lane_bits(is_absent).reshape(machine.blocks, -1)
        if each > 1:
            # Warpgroups count from the start of their block, which may end in part of one.
            count = warps.shape[1]
            groups = np.bitwise_or.reduceat(warps, range(0, count, each), 1)
            warps = groups.repeat(each, 1)[:, :count]
            if not self._meaning.is_scattered:  # CUTLASS gives `setmaxnreg` to such a part.
                warps[:, count - count % each :] = _ALL_LANES
        missing, masks = warps.ravel()[own := threads // WARP], self._masks[threads]
        if first(masks != _ALL_LANES):  # A lane with another mask is at another meeting.
            groups = grouped(own << 32 | masks)[1]
            alike = np.bincount(groups, 1 << threads % WARP).astype(np.uint32)
            missing |= ~alike[groups] & lane_bits(machine.is_live)[own]
        return missing & masks
