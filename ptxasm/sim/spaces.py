"""The state spaces as the threads of one machine see them."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from ptxasm.sim.grouping import ALL, Index, each, extremes, first, grouped
from ptxasm.sim.layout import BASES, DYNAMIC, RANK_BITS, RANK_SHIFT, STARTS, WINDOW
from ptxasm.sim.memory import Access, Region, out_of_bounds
from ptxasm.sim.run import Run
from ptxasm.sim.semantics import Array
from ptxasm.sim.timeline import Track

if TYPE_CHECKING:
    from ptxasm.sim.machine import Machine

#: What memory holds before it is written: a NaN in every float format.
UNWRITTEN = 0xFF
_WITHIN = {"param": "global"}
_STAY = "let all blocks meet at barrier.cluster before any of them exits"


def in_ranks(addresses: Array, ranks: Array) -> Array:
    """Shared or generic addresses, moved to other blocks of the cluster."""
    return addresses - (addresses & RANK_BITS) + (ranks.astype(addresses.dtype) << RANK_SHIFT)


def shared_space(space: str | None, addresses: Array) -> str | None:
    """For what can only be shared. With no space, ptxas also takes an address in 32 bits."""
    return space or ("shared::cluster" if int(addresses.max()) < 1 << 32 else None)


class Spaces:
    """Finds the region that each address names."""

    def __init__(self, machine: Machine) -> None:
        launch, layout = machine.launch, machine.program.layout
        regions, end = list(launch.regions), layout.sizes["shared"]
        shared = layout.spans["shared"] | {DYNAMIC: range(end, end + launch.shared_bytes)}
        if shared := {name: span for name, span in shared.items() if span}:
            regions.append(SharedMemory(machine, shared))
        if local := layout.spans["local"]:
            regions.append(Region("local", BASES["local"] + STARTS["local"], local, machine.count))
            regions[-1].data[:] = UNWRITTEN
        self._regions = sorted(regions, key=lambda region: (region.window, region.stride))
        self._windows = [region.window for region in self._regions]
        self.is_empty = not regions

    def locate(self, run: Run, space: str | None, addresses: Array, size: int) -> list[Access]:
        if not len(addresses):
            return []
        run.check_alignment(addresses, size)
        name = space and space.partition(":")[0]
        if name == "param" and addresses[0] >= STARTS["local"]:
            name = "local"
        addresses, base = addresses.view(np.int64), BASES[name or "global"]
        low, high = extremes(addresses)
        parts: list[tuple[int, Index]] = [(bisect_right(self._windows, low + base), ALL)]
        if parts[0][0] != bisect_right(self._windows, high + base):
            parts = each(np.searchsorted(self._windows, addresses + base, "right"))
        accesses = []
        for index, at in parts:
            own, address = run[at], int(addresses[at][0])
            region = self._regions[index - 1] if index else None
            if region and address + base - region.window >= WINDOW:
                region = None
            if not region or name not in (None, region.space, _WITHIN.get(region.space)):
                where = f"{region.space} memory" if region else "no array or variable"
                place = f"{space or 'generic'} memory at {address % 2**64:#x}"
                out_of_bounds(own, size, f"{place}, which is in {where}")
            offsets = region.placed(own, space, addresses[at] - (region.address - base), size)
            accesses.append(Access(own, region, offsets, size, at))
        return accesses


class SharedMemory(Region):
    """That of each block. A block must not end while another may still reach into it."""

    def __init__(self, machine: Machine, spans: Mapping[str, range]) -> None:
        super().__init__("shared", BASES["shared"] + STARTS["shared"], spans, machine.blocks)
        self.data[:] = machine.launch.garbage
        self._size = machine.shape.cluster_size
        if self._size > 1:
            machine.clocks.columns(Track.EXECUTED)
            #: For each block, when each thread of the cluster last reached into it, and what its
            #: own threads had learned of that when they exited.
            self._visits, self._seen = np.zeros((2, machine.blocks, machine.clocks.size), np.int32)
            machine.on_exit.append(self._check_visits)

    def placed(self, run: Run, space: str | None, offsets: Array, size: int) -> Array:
        if self._size == 1:
            self.check(run, offsets, size)
            return run.blocks * self.stride + offsets
        own, ranks = run.blocks % self._size, offsets >> RANK_SHIFT
        may_be_remote = space in (None, "shared::cluster")
        is_valid = (ranks >= 0) & (ranks < self._size) if may_be_remote else ranks == own
        # An address of any other block keeps its rank, and so lies past the end.
        offsets = np.where(is_valid, offsets - (ranks << RANK_SHIFT), offsets)
        self.check(run, offsets, size)
        blocks = run.blocks - own + ranks if may_be_remote else run.blocks
        if may_be_remote and first(remote := ranks != own):
            if run.is_strict:  # Triton does not wait for that.
                _check_started(run[remote])
            self._visits[blocks[remote], run.clocks.local[run.threads[remote]]] = run.tick()
            for at in first(run.machine.ended_blocks()[blocks]):
                what = "accesses the shared memory of a block that has exited"
                run[at].report("pending-exit", what, _STAY)
        return blocks * self.stride + offsets

    def _check_visits(self, run: Run, ended: Array) -> None:
        shape, clocks = run.machine.shape, run.clocks
        blocks, groups = grouped(run.blocks)
        seen = clocks.joined(run.threads, groups)[:, clocks.columns(Track.EXECUTED)]
        self._seen[blocks] = np.maximum(self._seen[blocks], seen)
        blocks = blocks[ended[blocks]]
        for at in first(self._visits[blocks] > self._seen[blocks]):
            block, local = blocks[at // clocks.size], at % clocks.size
            other = run.name_of(block // self._size * clocks.size + local)
            what = f"ends its block, whose shared memory {other} may still access"
            time = self._visits[block, local]
            run.by(block * shape.width).report("pending-exit", what, _STAY, time)


def _check_started(run: Run) -> None:
    started, acquired = (run.clocks.known(run.threads, t) for t in (Track.STARTED, Track.ACQUIRED))
    for at in first(started + acquired == 0):
        what = "reaches into another block of its cluster, which may not have started"
        run[at].report("race", what, "first let all blocks meet at barrier.cluster")
