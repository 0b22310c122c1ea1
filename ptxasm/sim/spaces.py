"""The state spaces as the threads of one machine see them."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, NoReturn

import numpy as np

from ptxasm.sim.clocks import Track
from ptxasm.sim.grouping import distinct, grouped
from ptxasm.sim.memory import LOCAL_MARK, RANK_SHIFT, WINDOW_BITS, WINDOWS, Region
from ptxasm.sim.semantics import Array

if TYPE_CHECKING:
    from ptxasm.sim.machine import Machine
    from ptxasm.sim.run import Run

#: A memory, the offsets into it, and which of the addresses they are: None for all.
Part = tuple[Region, Array, Array | None]

_IN_WINDOW = (1 << WINDOW_BITS) - 1
_SPACE_OF = {window: space for space, window in WINDOWS.items()}


class Spaces:
    """Turns addresses into offsets, and refuses those that lead nowhere."""

    def __init__(self, machine: Machine) -> None:
        self._machine, self._variables = machine, machine.kernel.variables
        #: The bytes from one block's shared memory to the next, and one thread's local memory.
        self.shared_stride = -(-self._variables.shared.size // 1024) * 1024
        self._local_stride = -(-self._variables.local.size // 32) * 32
        self._size = machine.shape.cluster_size
        if self._size > 1:
            machine.clocks.columns(Track.EXECUTED)
            shape = machine.blocks, machine.clocks.size
            #: For each block, when each thread of the cluster last reached into its shared memory,
            #: and what its own threads had learned of that when they exited.
            self._visits, self._seen = np.zeros(shape, np.int32), np.zeros(shape, np.int32)
            machine.on_exit.append(self._check_visits)

    @cached_property
    def shared(self) -> Region:
        def describe(offset: int) -> str:
            return self._variables.shared.describe(offset % self.shared_stride)

        region = Region(self._machine.blocks * self.shared_stride, describe, is_shared=True)
        region.data[:] = self._machine.kernel.garbage
        return region

    @cached_property
    def _local(self) -> Region:
        return Region(self._machine.count * self._local_stride, str, is_shared=False)

    def locate(
        self, run: Run, space: str | None, addresses: Array, threads: Array, size: int
    ) -> Iterator[Part]:
        """`space` is spelled as in an opcode, and None is generic."""
        addresses = addresses.view(np.int64) if addresses.itemsize == 8 else addresses.astype(int)
        low, high = int(addresses.min()), int(addresses.max())
        check_alignment(run, addresses, threads, size)
        if space in (None, "global"):
            if low >> WINDOW_BITS == high >> WINDOW_BITS:
                yield *self._in_window(run, space, addresses, threads, size, low, high), None
                return
            windows = addresses >> WINDOW_BITS
            for window in distinct(windows):
                at = np.flatnonzero(windows == window)
                for region, offsets, _ in self.locate(run, space, addresses[at], threads[at], size):
                    yield region, offsets, at
        else:
            yield *self._in_space(run, space, addresses, threads, size, low, high), None

    def _in_window(
        self,
        run: Run,
        space: str | None,
        addresses: Array,
        threads: Array,
        size: int,
        low: int,
        high: int,
    ) -> tuple[Region, Array]:
        window, allocations = low >> WINDOW_BITS, self._machine.kernel.memory.allocations
        if space is None and (own := _SPACE_OF.get(window)):
            own = "shared::cluster" if own == "shared" else own
            return self._in_space(
                run, own, addresses & _IN_WINDOW, threads, size, low & _IN_WINDOW, high & _IN_WINDOW
            )
        if not 0 < window <= len(allocations):
            where = f"{_SPACE_OF[window]} memory" if window in _SPACE_OF else "no array"
            what = f"accesses the {space or 'generic'} address {low % (1 << 64):#x}, in {where}"
            run.fail(
                "out-of-bounds",
                threads[addresses.argmin()],
                what,
                "check the pointer and its space",
            )
        array = allocations[window - 1]
        offsets = addresses - array.address
        if low - array.address < array.low or high - array.address + size > array.high:
            outside = (offsets < array.low) | (offsets + size > array.high)
        elif (
            array.belongs is None
            or not (outside := ~(array.belongs[offsets] & array.belongs[offsets + size - 1])).any()
        ):
            return array, offsets
        at = int(outside.argmax())
        is_within = array.low <= offsets[at] <= array.high - size
        where = "between its elements" if is_within else f"past its {array.high - array.low} bytes"
        what = f"{array.describe(int(offsets[at]))}, {where}"
        _out_of_bounds(run, threads[at], size, what)

    def _in_space(
        self, run: Run, space: str, addresses: Array, threads: Array, size: int, low: int, high: int
    ) -> tuple[Region, Array]:
        name = space.partition(":")[0]
        if name == "shared":
            return self.shared, self._in_shared(run, space, addresses, threads, size, low, high)
        if name == "local" or (name == "param" and low >= LOCAL_MARK):
            name, addresses, low, high = (
                "local",
                addresses - LOCAL_MARK,
                low - LOCAL_MARK,
                high - LOCAL_MARK,
            )
        own = getattr(self._variables, name)
        if low < 0 or high + size > own.size:
            at = int(addresses.argmin() if low < 0 else addresses.argmax())
            what = f"{name} memory at {addresses[at]:#x}, outside its {own.size} bytes"
            _out_of_bounds(run, threads[at], size, what)
        if name == "local":
            return self._local, threads * self._local_stride + addresses
        return self._variables.regions[name], addresses

    def _in_shared(
        self, run: Run, space: str, addresses: Array, threads: Array, size: int, low: int, high: int
    ) -> Array:
        machine, shared, belongs = (
            self._machine,
            self._variables.shared,
            self._variables.shared_belongs,
        )
        blocks, offsets = machine.block_of[threads], addresses
        if self._size > 1:
            own, ranks = blocks % self._size, addresses >> RANK_SHIFT
            if space != "shared::cluster":
                ranks = np.where(ranks == 0, own, np.where(ranks == own, own, -1))
            # An address of no block keeps its rank, and so lies past the end.
            offsets = np.where(
                (ranks >= 0) & (ranks < self._size), addresses & (1 << RANK_SHIFT) - 1, addresses
            )
            low, high, blocks = int(offsets.min()), int(offsets.max()), blocks - own + ranks
        if low < shared.start or high + size > shared.size:
            outside = (offsets < shared.start) | (offsets + size > shared.size)
        elif (
            belongs is None
            or not (outside := ~(belongs[offsets] & belongs[offsets + size - 1])).any()
        ):
            if self._size > 1 and (remote := ranks != own).any():
                self._visit(run, blocks[remote], threads[remote])
            return blocks * self.shared_stride + offsets
        at = int(outside.argmax())
        spans = ", ".join(f"{n} from {s.start:#x} to {s.stop:#x}" for n, s in shared.spans.items())
        what = f"{space} memory at {addresses[at]:#x}, outside its variables ({spans or 'none'})"
        _out_of_bounds(run, threads[at], size, what, ", and the launch's shared_bytes")

    def _visit(self, run: Run, blocks: Array, threads: Array) -> None:
        machine = self._machine
        self._visits[blocks, machine.clocks.local[threads]] = run.timeline.tick(run.operation)
        gone = ~machine.is_live.reshape(machine.blocks, -1)[distinct(blocks)].any(1)
        if gone.any():
            run.report(
                "pending-exit",
                threads[0],
                "accesses the shared memory of a block that has exited",
                _STAY,
            )

    def _check_visits(self, run: Run) -> None:
        machine, clocks = self._machine, self._machine.clocks
        blocks, groups = grouped(machine.block_of[run.threads])
        seen = clocks.joined(run.threads, groups)[:, clocks.columns(Track.EXECUTED)]
        self._seen[blocks] = np.maximum(self._seen[blocks], seen)
        ended = blocks[~machine.is_live.reshape(machine.blocks, -1)[blocks].any(1)]
        for index, local in np.argwhere(self._visits[ended] > self._seen[ended])[:1]:
            block = ended[index]
            other = machine.shape.name(clocks.first + block // self._size * clocks.size + local)
            what = f"ends its block, whose shared memory {other} may still access"
            earlier = run.timeline.events[self._visits[block, local]][0]
            run.report("pending-exit", block * machine.shape.width, what, _STAY, earlier)


_STAY = "let all blocks meet at barrier.cluster before any of them exits"


def check_alignment(run: Run, addresses: Array, threads: Array, size: int) -> None:
    if int(np.bitwise_or.reduce(addresses)) & size - 1:
        at = int((addresses & size - 1).argmax())
        what = f"accesses {size} bytes at {addresses[at]:#x}, which is no multiple of {size}"
        run.fail("misaligned", threads[at], what, "align the address, or access less at once")


def _out_of_bounds(run: Run, thread: int, size: int, what: str, also: str = "") -> NoReturn:
    run.fail(
        "out-of-bounds",
        thread,
        f"accesses {size} bytes at {what}",
        f"check the index and its guard{also}",
    )
