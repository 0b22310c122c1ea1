"""One instruction in some threads: what the meaning of an op with effects works with."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, TypeVar

import numpy as np

from ptxasm.sim.clocks import PLAIN, Manner, Track
from ptxasm.sim.grouping import distinct
from ptxasm.sim.hazards import Hazard, Kind, hazard
from ptxasm.sim.memory import Region
from ptxasm.sim.operation import Operation
from ptxasm.sim.semantics import Array
from ptxasm.sim.shadow import Touch
from ptxasm.sim.shape import WARP

if TYPE_CHECKING:
    from ptxasm.sim.machine import Machine

T = TypeVar("T")


class Wait(NamedTuple):
    """What a meaning returns, in place of its results, to block its threads."""

    #: Tells which of some threads may go on.
    is_over: Callable[[Array], Array]
    #: Gives the results of those that do.
    then: Callable[[Array], Any]
    #: Says what one thread waits for, for a deadlock.
    describe: Callable[[int], str]


class Run:
    """`threads` are in ascending order, and count from the first of the machine.

    Where a method takes `threads`, they are those who make each access: by default, these.
    """

    __slots__ = ("clocks", "machine", "operation", "threads", "timeline")

    def __init__(self, machine: Machine, operation: Operation, threads: Array) -> None:
        self.machine, self.operation, self.threads = machine, operation, threads
        self.clocks, self.timeline = machine.clocks, machine.kernel.timeline

    @property
    def lanes(self) -> Array:
        return self.threads % WARP

    def state(self, kind: Callable[[Machine], T]) -> T:
        """What a family keeps for this machine, made on first use."""
        states = self.machine.states
        return states[kind] if kind in states else states.setdefault(kind, kind(self.machine))

    def error(self, kind: Kind, thread: int, what: str, cure: str, *earlier: Operation) -> Hazard:
        who = self.machine.shape.name(self.clocks.first + int(thread))
        return hazard(kind, f"{who} {what}", cure, self.operation, *earlier)

    def fail(self, kind: Kind, thread: int, what: str, cure: str, *earlier: Operation) -> NoReturn:
        """`what` follows the thread's name, as in "reads ..."."""
        raise self.error(kind, thread, what, cure, *earlier)

    def report(self, kind: Kind, thread: int, what: str, cure: str, *earlier: Operation) -> None:
        """As `fail`, unless the launch ignores this kind."""
        if kind not in self.machine.kernel.ignored:
            self.fail(kind, thread, what, cure, *earlier)

    def load(
        self,
        space: str | None,
        addresses: Array,
        size: int,
        manner: Manner = PLAIN,
        threads: Array | int | None = None,
    ) -> Array:
        """A row of `size` bytes, a power of two up to 32, from each address, which that divides.

        `space` is spelled as in an opcode, and None is generic.
        """
        threads = self.each(threads, addresses)
        loaded = np.empty((len(addresses), size), np.uint8)
        for region, offsets, at in self.locate(space, addresses, size, threads):
            if at is None:
                return self.read(region, offsets, size, manner, threads)
            loaded[at] = self.read(region, offsets, size, manner, threads[at])
        return loaded

    def store(
        self,
        space: str | None,
        addresses: Array,
        data: Array,
        manner: Manner = PLAIN,
        threads: Array | int | None = None,
    ) -> None:
        """As `load`, of a row of bytes to each address."""
        threads = self.each(threads, addresses)
        for region, offsets, at in self.locate(space, addresses, data.shape[1], threads):
            chosen = slice(None) if at is None else at
            self.write(region, offsets, data[chosen], manner, threads[chosen])

    def locate(
        self, space: str | None, addresses: Array, size: int, threads: Array | int | None = None
    ) -> list[tuple[Region, Array, Array | None]]:
        """Each memory that is named, the offsets into it, and which addresses: None for all."""
        threads = self.each(threads, addresses)
        return (
            [*self.machine.spaces.locate(self, space, addresses, threads, size)]
            if len(threads)
            else []
        )

    def read(
        self, region: Region, offsets: Array, size: int, manner: Manner, threads: Array
    ) -> Array:
        """As `load`, of offsets that are known to be good."""
        if region.shadow:
            region.shadow.read(self, self.touch(offsets, size, manner, threads))
        if manner.is_strong:
            self.acquire(region, offsets, threads)
        units = region.units(size)[offsets >> size.bit_length() - 1]
        return units.view(np.uint8).reshape(-1, size)

    def write(
        self, region: Region, offsets: Array, data: Array, manner: Manner, threads: Array
    ) -> None:
        """As `store`, of offsets that are known to be good."""
        size = data.shape[1]
        if not region.is_writable:
            what = f"writes {region.describe(int(offsets[0]))}, which is read-only"
            self.fail("out-of-bounds", threads[0], what, "give a writable array in global memory")
        units, at = region.units(size), offsets >> size.bit_length() - 1
        values = np.ascontiguousarray(data).view(units.dtype).ravel()
        changed = _differ(units[at], values)
        units[at] = values
        self.timeline.progress += bool(changed.any())
        touch = self.touch(offsets, size, manner, threads)._replace(is_write=True)
        if region.shadow and region.shadow.write(self, touch, changed) and not manner.is_strong:
            for loser in np.flatnonzero(_differ(units[at], values))[:1]:
                winner = threads[np.flatnonzero(at == at[loser])[-1]]
                other = self.machine.shape.name(self.clocks.first + winner)
                place = region.describe(int(offsets[loser]))
                what = f"writes {place}, and {other} writes another value there"
                kind: Kind = "global-race" if region.is_global else "race"
                self.report(
                    kind,
                    threads[loser],
                    what,
                    "let one thread write it, or use an atomic",
                    self.operation,
                )

    def touch(self, offsets: Array, size: int, manner: Manner, threads: Array) -> Touch:
        time = self.timeline.tick(self.operation, manner)
        return Touch(time, manner, threads, self.clocks.first, offsets, size)

    def release(self, region: Region, offsets: Array, threads: Array, *, now: bool) -> None:
        """For a strong write: leave the time of this release, or else of the last fence."""
        clocks = self.clocks
        if now:
            clocks.publish(distinct(threads))
        times = self.timeline.now if now else clocks.known(threads, Track.RELEASED).astype(int)
        if np.any(times):
            if region.releases is None:
                region.releases = np.zeros(len(region.data) // 4, np.int64)
            clusters = (threads + clocks.first) // clocks.size
            np.maximum.at(region.releases, offsets >> 2, times << 32 | clusters)

    def acquire(self, region: Region, offsets: Array, threads: Array) -> None:
        """For a strong read, which may be part of a spin: learn of the last release there."""
        clocks = self.clocks
        self.machine.scheduler.note_poll(threads)
        if region.releases is not None:
            times, clusters = np.divmod(region.releases[offsets >> 2], 1 << 32)
            clocks.note(threads, Track.FAR, times)
            clocks.note(
                threads, Track.NEAR, times * (clusters == (threads + clocks.first) // clocks.size)
            )

    def each(self, threads: Array | int | None, addresses: Array) -> Array:
        if threads is None:
            return self.threads
        return threads if isinstance(threads, np.ndarray) else np.full(len(addresses), threads)


def _differ(one: Array, other: Array) -> Array:
    if one.itemsize <= 8:
        return one != other
    words = (one.view(np.uint64) != other.view(np.uint64)).view(f"u{one.itemsize // 8}")
    return words != 0


def to_bytes(values: Array | list[Array]) -> Array:
    """A register, or a vector of them, as a row of bytes for each thread."""
    joined = np.stack(values, 1) if isinstance(values, list) else np.ascontiguousarray(values)
    return joined.view(np.uint8).reshape(len(joined), -1)


def from_bytes(data: Array, dtype: np.dtype[Any], count: int | None) -> Array | list[Array]:
    """The reverse of `to_bytes`, for `count` registers or a single one."""
    values = data.view(dtype).reshape(len(data), count or 1, -1)
    parts = [part[:, 0] if part.shape[1] == 1 else part for part in values.swapaxes(0, 1)]
    return parts if count else parts[0]
