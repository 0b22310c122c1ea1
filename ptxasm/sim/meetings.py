"""Parking the threads at a collective until all that it waits for are there."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from ptxasm.model.effects import Effect
from ptxasm.sim.hazards import Hazard
from ptxasm.sim.operation import Operation
from ptxasm.sim.run import Run
from ptxasm.sim.semantics import Array
from ptxasm.sim.shape import WARP

if TYPE_CHECKING:
    from ptxasm.sim.machine import Machine

#: Threads at each of the program's operations.
Party = dict[int, Array]

_BARRIER = Effect.ACQUIRES | Effect.RELEASES | Effect.MEETS_WARPS
_ALL_LANES = np.uint32(0xFFFFFFFF)


def lane_bits(flags: Array) -> Array:
    """A flag for each thread as a mask for each warp."""
    return np.packbits(flags, bitorder="little").view(np.uint32)


def _mask_of(operation: Operation) -> str | None:
    return next((slot.name for slot in operation.statement.form.slots if slot.members), None)


def _needs_every_lane(operation: Operation) -> bool:
    """A barrier, or a collective with a mask, does not wait for lanes that have exited."""
    is_loose = _mask_of(operation) or _BARRIER & operation.effects
    return bool(operation.meaning.together) or not is_loose


class Meetings:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._parked: dict[Hashable, Party] = {}

    def __bool__(self) -> bool:
        return bool(self._parked)

    def arrive(self, pc: int, threads: Array) -> Party:
        """The threads that can now run the collective, perhaps from several places."""
        operation = self._machine.program.operations[pc]
        in_one_place = _needs_every_lane(operation) and not operation.meaning.is_scattered
        key = pc if in_one_place else operation.op
        size = operation.meaning.together or WARP
        if key not in self._parked and len(threads) % size == 0:
            first, last = threads[::size], threads[size - 1 :: size]
            ends = last % self._machine.shape.width + 1
            if not (ends % size).any() and (last - first == size - 1).all():
                self._check_masks(operation, threads)
                return {pc: threads}
        self._check_masks(operation, threads)
        party = self._parked.setdefault(key, {})
        party[pc] = np.union1d(party[pc], threads) if pc in party else threads
        return self._release(key)

    def complete(self) -> Iterator[Party]:
        """Those for whom nobody is missing any more, since others have exited."""
        return filter(None, map(self._release, list(self._parked)))

    def stuck(self) -> Iterator[Hazard]:
        machine = self._machine
        for party in self._parked.values():
            pc, threads = next(iter(party.items()))
            operation, missing = machine.program.operations[pc], self._missing(party)[pc]
            thread, lanes = threads[0], int(missing[0])
            size = operation.meaning.together
            whom = (
                f"lanes {lanes:#010x} of its warp"
                if size <= WARP
                else f"all {size} threads of its warpgroup"
            )
            cure = (
                "let all of them reach it: take it out of the branch or guard, or narrow its mask"
            )
            yield Run(machine, operation, threads).error(
                "collective", thread, f"waits for {whom}, which never come", cure
            )

    def _check_masks(self, operation: Operation, threads: Array) -> None:
        if name := _mask_of(operation):
            masks = operation.readers[name](self._machine, threads)
            if (masks != _ALL_LANES).any() and not (inside := masks >> threads % WARP & 1).all():
                run, at = Run(self._machine, operation, threads), inside.argmin()
                what = f"is not in its own mask, {masks[at % len(masks)]:#010x}"
                run.fail("collective", threads[at], what, "name each lane that runs it")

    def _missing(self, party: Party) -> Party:
        """For each thread, the lanes that it still waits for."""
        machine = self._machine
        flags = np.zeros(machine.count, bool)
        flags[np.concatenate(list(party.values()))] = True
        operations, missing = machine.program.operations, {}
        for pc, threads in party.items():
            absent = ~lane_bits(flags)
            if not _needs_every_lane(operations[pc]):
                absent &= lane_bits(machine.is_live)
            if (size := operations[pc].meaning.together) > WARP:
                # Warpgroups count from the start of their block, which may end in part of one.
                warps, each = absent.reshape(machine.blocks, -1), size // WARP
                padding = (0, 0), (0, -warps.shape[1] % each)
                # CUTLASS gives `setmaxnreg` to a last warpgroup of one warp.
                beyond = 0 if operations[pc].meaning.is_scattered else _ALL_LANES
                groups = np.pad(warps, padding, constant_values=beyond)
                groups = np.bitwise_or.reduce(groups.reshape(machine.blocks, -1, each), 2)
                absent = groups.repeat(each, 1)[:, : warps.shape[1]].ravel()
            name = _mask_of(operations[pc])
            masks = operations[pc].readers[name](machine, threads) if name else _ALL_LANES
            missing[pc] = absent[threads // WARP] & masks
        return missing

    def _release(self, key: Hashable) -> Party:
        party = self._parked.pop(key)
        missing = self._missing(party)
        if left := {pc: party[pc][lanes != 0] for pc, lanes in missing.items() if lanes.any()}:
            self._parked[key] = left
        return {pc: party[pc][lanes == 0] for pc, lanes in missing.items() if not lanes.all()}
