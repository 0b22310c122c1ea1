"""Runs a program in many threads at once: a register is an array with an element for each."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from math import prod
from typing import Any

import attrs
import numpy as np

from ptxasm.errors import LimitError
from ptxasm.model.effects import Effect
from ptxasm.model.operands import Special, Symbol
from ptxasm.sim.clocks import Clocks, Timeline
from ptxasm.sim.grouping import distinct
from ptxasm.sim.hazards import Hazard, together
from ptxasm.sim.layout import Variables
from ptxasm.sim.meetings import Meetings, Party
from ptxasm.sim.memory import RANK_SHIFT, UNWRITTEN, GlobalMemory
from ptxasm.sim.operation import Operation, Selection, reader
from ptxasm.sim.program import Program
from ptxasm.sim.run import Run, Wait
from ptxasm.sim.scheduler import Scheduler
from ptxasm.sim.semantics import Array, NotModelledError
from ptxasm.sim.shape import Shape
from ptxasm.sim.spaces import Spaces
from ptxasm.types import u32

#: How many instructions one machine may run, unless the launch says otherwise.
STEPS = 1_000_000
#: A machine takes whole clusters, up to this many threads and bytes of registers and memory.
_THREADS, _BYTES = 1 << 15, 1 << 27
#: How often a spin on an mbarrier may fail while nothing else happens.
_ROUNDS = 200
# Registers that nothing has written hold no zeros, which could look right.
_UNSET = {bits: np.frombuffer(b"\xcd" * (bits // 8), f"u{bits // 8}") for bits in (8, 16, 32, 64)}
_UNSET |= {1: np.zeros(1, bool), 128: _UNSET[64].repeat(2)[None]}
_MEETS = Effect.MEETS_WARP | Effect.ALIGNED
_CLOCKS = ("%clock", "%clock64", "%globaltimer", "%globaltimer_lo")
_FIXED = {
    "%smid": 0,
    "%nsmid": 1,
    "%nwarpid": 64,
    "%gridid": 1,
    "%clock_hi": 0,
    "%globaltimer_hi": 0,
}


@attrs.define
class Kernel:
    """What all machines of a launch share."""

    program: Program
    shape: Shape
    memory: GlobalMemory
    variables: Variables
    seed: int = 0
    ignored: Collection[str] = ()
    steps: int = STEPS
    #: Whether registers are read after the run, so that those of exited threads must be kept.
    keeps_registers: bool = False
    #: The values of special registers that the launch gives.
    specials: dict[str, int] = attrs.Factory(dict)
    #: Each byte of shared memory at the start, and a fault for each instruction that read one.
    garbage: int = UNWRITTEN
    unwritten_reads: dict[Operation, Hazard] = attrs.Factory(dict)
    timeline: Timeline = attrs.field(init=False)

    def __attrs_post_init__(self) -> None:
        self.timeline = Timeline(prod(self.shape.grid) * self.shape.width)

    def machines(self) -> Iterator[Machine]:
        """The clusters, in batches. Time follows steps more than threads, so these are large."""
        shape, variables = self.shape, self.variables
        threads = shape.cluster_size * shape.width
        each = threads * (4 * len(self.program.types) + variables.local.size)
        each += 6 * shape.cluster_size * variables.shared.size
        batch, total = max(min(_THREADS // threads, _BYTES // each), 1), prod(shape.clusters)
        for first in range(0, total, batch):
            yield Machine(self, first, min(batch, total - first))

    def run(self, *prepared: Machine) -> None:
        """Another batch starts when one has ended, or all that have started wait for something."""
        waiting = iter(prepared or self.machines())
        running: list[Machine] = []
        while True:
            progress = self.timeline.progress
            running = [machine for machine in running if not machine.run()]
            if running and self.timeline.progress != progress:
                continue
            if machine := next(waiting, None):
                running.append(machine)
            elif not running:
                return
            elif all(machine.scheduler.is_hopeless(_ROUNDS) for machine in running):
                raise together(list(running[0].scheduler.stuck()))


class Machine:
    """The threads of `clusters` clusters, from the launch's cluster `first` on."""

    def __init__(self, kernel: Kernel, first: int, clusters: int) -> None:
        self.kernel, self.program, self.shape = kernel, kernel.program, kernel.shape
        size, width = self.shape.cluster_size * self.shape.width, self.shape.width
        self.count, self.blocks = clusters * size, clusters * self.shape.cluster_size
        self.block_of = np.arange(self.blocks).repeat(width)
        self.is_live = np.tile(np.arange(width) < prod(self.shape.block), self.blocks)
        self.live = self.blocks * prod(self.shape.block)
        #: Arrays that never change. One that is the same in all threads may have length 1.
        self.registers = [_UNSET[type.bits] for type in self.program.types]
        self.clocks = Clocks(kernel.timeline, first * size, self.count, size)
        #: The time of the last barrier that all threads passed together.
        self.settled = self.steps = 0
        #: See `Run.state`.
        self.states: dict[object, Any] = {}
        #: Called with the threads that exit, once they are no longer live.
        self.on_exit: list[Callable[[Run], None]] = []
        #: If set, it is shown each operation and its threads first, for registers in flight.
        self.watch: Callable[[Operation, Array], None] | None = None
        self._values: dict[Special | Symbol, Array] = {}
        self.spaces, self.meetings = Spaces(self), Meetings(self)
        self.scheduler = Scheduler(self, kernel.seed)
        self.scheduler.add(0, np.flatnonzero(self.is_live))

    def run(self) -> bool:
        """Run until all threads have exited, which gives True, or until they wait in vain."""
        with np.errstate(all="ignore"):
            while self.live:
                while chosen := self.scheduler.next():
                    self._run_group(*chosen)
                if self.live and not self.scheduler.spin():
                    return False
        return True

    def exit(self, run: Run) -> None:
        self.is_live[run.threads] = False
        self.live -= len(run.threads)
        self.kernel.timeline.progress += 1
        for check in self.on_exit:
            check(run)

    def value_of(self, atom: Special | Symbol) -> Array:
        if atom not in self._values or (isinstance(atom, Special) and atom.name in _CLOCKS):
            value = self._special(atom.name) if isinstance(atom, Special) else self._address(atom)
            self._values[atom] = np.atleast_1d(value).astype(np.uint64)
        return self._values[atom]

    def deliver(self, pc: int, threads: Selection, returned: Any) -> None:
        """Write what the meaning of an operation returned."""
        threads = None if threads is None or len(threads) == self.count else threads
        for number, value in self.program.operations[pc].results(returned):
            if threads is None:
                self.registers[number] = value
            else:
                merged = np.empty((self.count, *value.shape[1:]), value.dtype)
                merged[:] = self.registers[number].view(value.dtype)
                merged[threads] = value
                self.registers[number] = merged

    def finish_meetings(self) -> None:
        for party in self.meetings.complete():
            for pc, threads in self._execute(party).items():
                self.scheduler.add(pc + 1, threads)

    def _run_group(self, pc: int, threads: Array) -> None:
        """Run to the end of a basic block."""
        operations, starts, ranks = self.program.operations, self.program.starts, self.program.ranks
        while pc < len(operations):
            operation = operations[pc]
            self.steps += 1
            try:
                if operation.labels:
                    return self._jump(pc, threads)
                if operation.meaning.is_pure:
                    self._compute(pc, threads)
                elif not len(threads := self._act(pc, threads)):
                    return
            except NotModelledError as error:
                raise NotModelledError(f"{error.cause} ({operation})", error.correction) from None
            pc += 1
            # A loop can also close by falling into its head.
            if pc in starts and (self.scheduler or ranks[pc] < ranks[pc - 1]):
                return self.scheduler.jump(pc - 1, pc, threads)
        self.exit(Run(self, operations[-1] if operations else None, threads))  # type: ignore[arg-type]

    def _guarded(self, operation: Operation, threads: Array) -> tuple[Array, Array]:
        """The threads whose guard holds, and the others."""
        if operation.condition is None:
            return threads, threads[:0]
        holds = operation.condition(self, None if len(threads) == self.count else threads)
        if (count := np.count_nonzero(holds)) in (0, len(holds)):
            return (threads, threads[:0]) if count else (threads[:0], threads)
        return threads[holds], threads[~holds]

    def _compute(self, pc: int, threads: Array) -> None:
        operation = self.program.operations[pc]
        if operation.guard is not None and not len(threads := self._guarded(operation, threads)[0]):
            return
        if self.watch:
            self.watch(operation, threads)
        # What exited threads hold no longer matters, and whole arrays are quicker than parts.
        is_all = (
            len(threads) == self.live
            and 4 * self.live > self.count
            and not self.kernel.keeps_registers
        )
        chosen = None if is_all or len(threads) == self.count else threads
        self.deliver(
            pc, chosen, operation.meaning.function(operation.op, **operation.read(self, chosen))
        )

    def _act(self, pc: int, threads: Array) -> Array:
        """Run an operation with effects, and return the threads that go on."""
        operation = self.program.operations[pc]
        active, skipping = self._guarded(operation, threads)
        if not len(active):
            return threads
        party = self.meetings.arrive(pc, active) if _MEETS & operation.effects else {pc: active}
        going = self._execute(party) if party else {}
        through = going.pop(pc, threads[:0])
        for other, others in going.items():
            self.scheduler.add(other + 1, others)
        if through is active:
            return threads
        return (
            np.sort(np.concatenate([through, skipping]), kind="stable")
            if len(skipping)
            else through
        )

    def _execute(self, party: Party) -> Party:
        """One instruction for threads that may be at several places. Returns those that go on."""
        operations = self.program.operations
        parts = []
        for pc, threads in party.items():
            if self.watch:
                self.watch(operations[pc], threads)
            operands = operations[pc].read(self, None if len(threads) == self.count else threads)
            parts.append({name: _spread(value, len(threads)) for name, value in operands.items()})
        if len(party) > 1:
            joined = np.concatenate(list(party.values()))
            threads, order = np.sort(joined), np.argsort(joined)
            parts = [{name: np.concatenate([p[name] for p in parts])[order] for name in parts[0]}]
        operation = operations[pc]
        returned = operation.meaning.function(
            Run(self, operation, threads), operation.op, **parts[0]
        )
        if Effect.STOPS in operation.effects:
            return {}
        going = {}
        for pc, own in party.items():
            if isinstance(returned, Wait):
                own = self.scheduler.sleep(pc, own, returned)
            elif returned is not None:
                at = slice(None) if own is threads else np.searchsorted(threads, own)
                self.deliver(pc, own, returned if own is threads else _taken(returned, at))
            going.update({pc: own} if len(own) else {})
        return going

    def _jump(self, pc: int, threads: Array) -> None:
        operation, targets = self.program.operations[pc], self.program.targets[pc]
        if self.steps > self.kernel.steps:
            who = self.shape.name(self.clocks.first + threads[0])
            raise LimitError(
                f"{who} is still in a loop after {self.kernel.steps} steps ({operation})",
                "if the loop does end, give more `steps`",
            )
        taken, rest = self._guarded(operation, threads)
        ways = [(targets[0], taken)]
        if operation.index and len(taken):
            indices = _spread(reader(operation.index, u32)(self, taken), len(taken))
            if indices.max() >= len(targets):
                what = f"takes branch {indices.max()} of {len(targets)}"
                Run(self, operation, taken).fail(
                    "out-of-bounds", taken[indices.argmax()], what, "check the index"
                )
            ways = [(targets[index], taken[indices == index]) for index in distinct(indices)]
        for target, own in ways:
            if len(own) and self.program.exits_at(target):
                self.exit(Run(self, operation, own))
            elif len(own):
                self.scheduler.jump(pc, target, own)
        if len(rest):
            self.scheduler.jump(pc, pc + 1, rest)

    def _address(self, symbol: Symbol) -> Array | int:
        variables = self.kernel.variables
        address = variables.addresses.get(symbol.name, 0) + symbol.offset
        if variables.spaces.get(symbol.name) == "shared" and self.shape.cluster_size > 1:
            return (self.block_of % self.shape.cluster_size << RANK_SHIFT) + address
        return address % (1 << 64)

    def _special(self, name: str) -> Array | int:
        variables = self.kernel.variables
        known = _FIXED | self.kernel.specials | dict.fromkeys(_CLOCKS, 32 * self.steps)
        known["%dynamic_smem_size"] = variables.dynamic_bytes
        known["%total_smem_size"] = sum(map(len, variables.shared.spans.values()))
        threads = self.clocks.first + np.arange(self.count)
        if (value := known[name] if name in known else self.shape.special(name, threads)) is None:
            raise NotModelledError(f"the simulator lacks the special register {name}")
        return value


def _spread(value: Any, count: int) -> Any:
    """An operand with an element for each thread."""
    if isinstance(value, list):
        return [_spread(part, count) for part in value]
    return value if len(value) == count else value.repeat(count, 0)


def _taken(returned: Any, at: Any) -> Any:
    if isinstance(returned, tuple | list):
        return type(returned)(_taken(part, at) for part in returned)
    return returned if returned is None or len(returned) == 1 else returned[at]
