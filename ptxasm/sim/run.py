"""One instruction in some threads: what the meaning of an op with effects works with."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NoReturn, Protocol, TypeVar

import numpy as np

from ptxasm.model.operands import sink
from ptxasm.sim.grouping import ALL, Index, first
from ptxasm.sim.hazards import MOST_SIDES, Hazard, Kind, hazard
from ptxasm.sim.operation import Operation
from ptxasm.sim.semantics import Array
from ptxasm.sim.shape import WARP
from ptxasm.sim.timeline import PLAIN, Manner

if TYPE_CHECKING:
    from ptxasm.sim.machine import Machine
    from ptxasm.sim.memory import Access

T = TypeVar("T")
#: As it is spelled in an opcode. None is generic.
Space = str | None
#: What a meaning returns, in place of its results, if its threads have exited or gone to sleep.
HELD: Any = object()


class Wait(Protocol):
    """Something for which threads sleep."""

    def is_over(self, threads: Array) -> Array:
        """Which of its sleepers may go on."""

    def wake(self, threads: Array) -> None:
        """End their instruction, with `Machine.resume`."""

    def fault(self, run: Run) -> Hazard:
        """Say what the first of the sleepers waits for in vain."""


class Run:
    """`threads` are in ascending order, and count from the first of the machine."""

    __slots__ = ("clocks", "machine", "operation", "threads", "timeline")

    def __init__(self, machine: Machine, operation: Operation, threads: Array) -> None:
        self.machine, self.operation, self.threads = machine, operation, threads
        self.clocks, self.timeline = machine.clocks, machine.clocks.timeline

    def __len__(self) -> int:
        return len(self.threads)

    def __getitem__(self, at: Index | int) -> Run:
        return self if at is ALL else self.by(self.threads[at])

    def by(self, threads: Array | int) -> Run:
        """The same instruction in other threads."""
        return Run(self.machine, self.operation, np.asarray(threads).ravel())

    def over(self, items: Array) -> Run:
        """With a thread for each item. Each thread has an equal share of them, in their order."""
        count = len(items) // max(len(self), 1)
        return self if count == 1 else self.by(self.threads.repeat(count))

    @property
    def lanes(self) -> Array:
        return self.threads % WARP

    @property
    def blocks(self) -> Array:
        return self.machine.block_of[self.threads]

    @property
    def is_strict(self) -> bool:
        """Whether to refuse some liberties that compilers take."""
        return self.machine.launch.strict

    @property
    def is_heeded(self) -> bool:
        """Whether its results can lead to any guard or effect."""
        writes = self.operation.statement.writes
        return bool(writes and writes & self.machine.program.steering)

    def state(self, kind: Callable[..., T], *key: Hashable) -> T:
        """What a family keeps for this machine. `kind(run, *key)` makes it on first use."""
        if (kind, key) not in (states := self.machine.states):
            states[kind, key] = kind(self, *key)
        return states[kind, key]

    @contextmanager
    def as_warps(self) -> Iterator[Run]:
        """For an access that is a whole warp's: they meet, the first lanes act, they meet again."""
        warps = np.arange(len(self)) // WARP
        self.clocks.meet(self.threads, warps)
        yield self[::WARP]
        self.clocks.meet(self.threads, warps)

    def tick(self, manner: Manner = PLAIN) -> int:
        return self.timeline.tick(self.operation, manner)

    def name_of(self, thread: int) -> str:
        return self.machine.shape.name(self.clocks.first + thread)

    def error(self, kind: Kind, what: str, cure: str, *earlier: Any) -> Hazard:
        """`what` follows the first thread's name. `earlier` is an operation, or its time."""
        others = (e if isinstance(e, Operation) else self.timeline.operations[e] for e in earlier)
        return hazard(
            kind, f"{self.name_of(self.threads[0])} {what}", cure, self.operation, *others
        )

    def fail(self, kind: Kind, what: str, cure: str, *earlier: Any) -> NoReturn:
        raise self.error(kind, what, cure, *earlier)

    def report(self, kind: Kind, what: str, cure: str, *earlier: Any) -> None:
        """As `fail`, unless the launch ignores this kind."""
        if kind not in self.machine.launch.ignored:
            self.fail(kind, what, cure, *earlier)

    def suspect(self, what: str, cure: str) -> None:
        """It gets `Grid.garbage`, which counts only if it changes the results: CUB reads ahead."""
        suspects = self.machine.launch.garbage_reads
        if self.operation not in suspects and len(suspects) < MOST_SIDES:
            suspects[self.operation] = self.error("uninitialized", what, cure)

    def agreed(self, name: str, values: Array, size: int = WARP) -> Array:
        """An operand that each `size` threads must give alike, once for each of those groups."""
        groups = values.reshape(-1, size)
        for at in first(groups != groups[:, :1]):
            what = f"gives {name} {values[at]:#x}, and thread 0 of its {size} gives "
            what += f"{groups[at // size, 0]:#x}"
            self[at].fail("collective", what, f"give one {name} in all of them")
        return groups[:, 0]

    def check_alignment(self, addresses: Array, size: int) -> None:
        if int(np.bitwise_or.reduce(addresses)) % size:
            at = int((addresses % size).argmax())
            what = f"accesses {size} bytes at {addresses[at]:#x}, which is no multiple of {size}"
            self[at].fail("misaligned", what, "align the address, or access less at once")

    def pieces(self, name: str, addresses: Array, whole: int) -> list[tuple[Array, slice]]:
        """If not the `whole` size of an operand is accessed: each piece's addresses and bytes."""
        atoms, mask = self.operation.atoms[name], self.operation.used_bytes
        if mask < 0 and sink not in atoms:
            return []
        self.check_alignment(addresses, whole)
        size = whole // len(atoms)
        used = [atoms[n // size] is not sink and mask >> n & 1 for n in range(whole)]
        step = size if all(used[n] == used[n - n % size] for n in range(whole)) else 1
        return [(addresses + n, slice(n, n + step)) for n in range(0, whole, step) if used[n]]

    def locate(self, space: Space, addresses: Array, size: int) -> list[Access]:
        """The accesses of `size` bytes, a power of two up to 32, in each memory that is named.

        Each thread makes an equal share of them.
        """
        return self.machine.spaces.locate(self.over(addresses), space, addresses, size)

    def load(self, space: Space, addresses: Array, size: int, manner: Manner = PLAIN) -> Array:
        """A row of bytes from each address."""
        if len(parts := self.locate(space, addresses, size)) == 1:
            return parts[0].read(manner)
        loaded = np.empty((len(addresses), size), np.uint8)
        for part in parts:
            loaded[part.at] = part.read(manner)
        return loaded

    def store(self, space: Space, addresses: Array, data: Array, manner: Manner = PLAIN) -> None:
        for part in self.locate(space, addresses, data.shape[1]):
            part.write(data[part.at], manner)


def to_bytes(values: Array | list[Array]) -> Array:
    """A register, or a vector of them, as a row of bytes for each thread."""
    joined = np.array(values).swapaxes(0, 1) if isinstance(values, list) else values
    return np.ascontiguousarray(joined).view(np.uint8).reshape(len(joined), -1)


def from_bytes(data: Array, dtype: np.dtype[Any], count: int | None) -> Array | list[Array]:
    """The reverse of `to_bytes`, for `count` registers or a single one."""
    values = data.view(dtype).reshape(len(data), count or 1, -1).swapaxes(0, 1)
    parts = list(values[..., 0] if values.shape[2] == 1 else values)
    return parts if count else parts[0]
