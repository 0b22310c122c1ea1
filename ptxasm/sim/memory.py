"""A region of memory, and one instruction's accesses to it."""

from bisect import bisect_right
from collections.abc import Mapping
from typing import NamedTuple, NoReturn

import numpy as np

from ptxasm.model.effects import Effect
from ptxasm.sim.grouping import Index, distinct, extremes, first
from ptxasm.sim.layout import BASES, WINDOW
from ptxasm.sim.module import untagged
from ptxasm.sim.reads import Touch
from ptxasm.sim.run import Run
from ptxasm.sim.semantics import Array
from ptxasm.sim.shadow import Shadow
from ptxasm.sim.timeline import Manner, Track

_STRONG = Effect.FRESH | Effect.ONCE


class Region:
    """`copies` of the bytes from a generic `address` on. Only their `spans` may be touched."""

    def __init__(self, space: str, address: int, spans: Mapping[str, range], copies: int = 1):
        self.space, self.address, self.spans = space, address, spans
        #: The lowest address that is taken for one of this region.
        self.window = address - address % WINDOW
        self._starts, self._stops = zip(*((s.start, s.stop) for s in spans.values()), strict=True)
        self.stride = self._stops[-1] + -self._stops[-1] % 32
        self.data = np.zeros(copies * self.stride, np.uint8)
        self.is_writable = space not in ("const", "param")
        #: Which bytes belong to an array, where not all of a span do.
        self.belongs: Array | None = None
        #: It is the copy of an array whose elements are smaller than a word.
        self.is_narrow = False
        self.shadow: Shadow | None = None
        if space in ("global", "shared"):
            self.shadow = Shadow(len(self.data), self.describe, is_global=space == "global")
        #: For each word, the time of its last release.
        self.releases: Array | None = None

    def fill(self, name: str, data: bytes) -> None:
        start = self.spans[name].start
        self.data.data[start : start + len(data)] = data

    def describe(self, offset: int, *, is_outside: bool = False) -> str:
        """`offset` is into `data`, unless it was found to be outside a thread's own copy."""
        offset = offset if is_outside else offset % self.stride
        name, span = list(self.spans.items())[max(bisect_right(self._starts, offset) - 1, 0)]
        address = self.address + offset - BASES[self.space]
        size = f", which has {len(span)}" if is_outside else ""
        within = f"byte {offset - span.start} of {untagged(name)}{size}"
        return f"{self.space} memory at {address:#x} ({within})"

    def placed(self, run: Run, space: str | None, offsets: Array, size: int) -> Array:
        """From offsets into a thread's own copy, which are checked, to those into `data`."""
        # Compilers update a narrow element through its whole word, of which one byte will do.
        is_word = self.is_narrow and size == 4 and run.operation.effects & _STRONG
        if is_word:
            self.check(run, np.clip(self._starts[0], offsets, offsets + 3), 1)
        else:
            self.check(run, offsets, size)
        if self.belongs is not None:
            flags = self.belongs.reshape(-1, size)[offsets // size]
            for at in first(~flags.any(1) if is_word else ~flags.all(1)):
                out_of_bounds(run[at], size, f"{self.describe(offsets[at])}, between its elements")
        return offsets + run.threads * self.stride if self.space == "local" else offsets

    def check(self, run: Run, offsets: Array, size: int) -> None:
        low, high = extremes(offsets)
        if not (span := bisect_right(self._starts, low)) or high + size > self._stops[span - 1]:
            spans = np.searchsorted(self._starts, offsets, "right")
            for at in first((spans == 0) | (offsets > np.take(self._stops, spans - 1) - size)):
                out_of_bounds(run[at], size, self.describe(int(offsets[at]), is_outside=True))


def out_of_bounds(run: Run, size: int, place: str) -> NoReturn:
    cure = "check the index and its guard"
    if place.startswith("shared"):
        cure += ", and the launch's shared_bytes and cluster"
    run.fail("out-of-bounds", f"accesses {size} bytes of {place}", cure)


class Access(NamedTuple):
    """Each thread of `run` touches `size` bytes, at an offset that is known to be good."""

    run: Run
    region: Region
    offsets: Array
    size: int
    #: Which of the instruction's addresses these are.
    at: Index

    def touch(self, manner: Manner, *, is_write: bool = False) -> Touch:
        run, shift = self.run, self.size.bit_length() - 1
        threads = run.threads + run.clocks.first if run.clocks.first else run.threads
        return Touch(run.tick(manner), manner, threads, self.offsets >> shift, shift, is_write)

    @property
    def units(self) -> Array:
        """All of the region, in elements of `size`."""
        return self.region.data.view(f"u{self.size}" if self.size <= 8 else f"V{self.size}")

    def read(self, manner: Manner) -> Array:
        """A row of bytes for each thread."""
        touch = self.touch(manner)
        if self.region.shadow:
            self.region.shadow.read(self.run, touch)
        if manner.is_strong:
            self.acquire()
        return self.units.take(touch.cells).view(np.uint8).reshape(-1, self.size)

    def write(self, data: Array, manner: Manner) -> None:
        run, region, units = self.run, self.region, self.units
        touch = self.touch(manner, is_write=True)
        if not region.is_writable:
            what = f"writes {region.describe(self.offsets[0])}, which is read-only"
            run.fail("out-of-bounds", what, "give a writable array in global memory")
        values = np.ascontiguousarray(data).view(units.dtype).ravel()
        old = units.take(touch.cells)
        units[touch.cells] = values
        if region.space == "shared" and not run.is_strict:
            # In Triton all lanes store the sum that they share, each rounded in its own way.
            spread = run.machine.program.butterflies.get(run.operation)
            if spread and first(_differ(units.take(touch.cells), values)):
                values = values[_last_alike((run.threads | spread) << 32 | touch.cells)]
        changed = _differ(old, values)
        run.timeline.progress += int(np.count_nonzero(changed))
        may_clash = region.shadow and region.shadow.write(run, touch, changed)
        if region.shadow and may_clash and not manner.is_strong:
            for loser in first(_differ(units.take(touch.cells), values)):
                other = run.name_of(run.threads[touch.cells == touch.cells[loser]][-1])
                place = region.describe(self.offsets[loser])
                what = f"writes {place}, and {other} writes another value there"
                cure = "let one thread write it, or use an atomic"
                run[loser].report(region.shadow.race, what, cure, touch.time)

    def release(self, *, relaxed: bool) -> None:
        """For a strong write. A relaxed one releases only after a fence, and only up to it."""
        run, region = self.run, self.region
        has_fenced = run.clocks.known(run.threads, Track.RELEASED) > 0
        if first(releases := has_fenced | (not relaxed)):
            threads, scope = distinct(run.threads[releases]), run.operation.op.scope
            run.clocks.publish(threads, relaxed=relaxed, scope=scope)
            if region.releases is None:
                region.releases = np.zeros(len(region.data) // 4, np.int32)
            region.releases[self._words[:, releases]] = run.timeline.now

    def acquire(self) -> None:
        """For a strong read, which may be part of a spin: learn of the last release there."""
        self.run.machine.scheduler.note_poll(self.run)
        if (releases := self.region.releases) is not None:
            self.run.clocks.acquire_published(self.run.threads, releases[self._words].max(0))

    @property
    def _words(self) -> Array:
        return (self.offsets >> 2) + np.arange(self.size // 4 or 1)[:, None]


def _last_alike(keys: Array) -> Array:
    """For each key, the index of the last that equals it."""
    order = keys.argsort(kind="stable")
    return order[keys[order].searchsorted(keys, "right") - 1]


def _differ(one: Array, other: Array) -> Array:
    if one.itemsize <= 8:
        return one != other
    return (one.view(np.uint64) != other.view(np.uint64)).view(f"u{one.itemsize // 8}") != 0
