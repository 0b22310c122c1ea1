"""Runs a program in many threads at once: a register is an array with an element for each."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Collection, Sequence
from itertools import islice
from math import prod
from typing import Any

import attrs
import numpy as np

from ptxasm.errors import LimitError
from ptxasm.model.effects import Effect
from ptxasm.model.operands import Special, Symbol
from ptxasm.sim.clocks import Clocks
from ptxasm.sim.grouping import ALL, Index, each, first
from ptxasm.sim.hazards import Hazard, together
from ptxasm.sim.layout import RANK_SHIFT
from ptxasm.sim.meetings import are_all_there
from ptxasm.sim.memory import Region
from ptxasm.sim.operation import Operation
from ptxasm.sim.program import Program
from ptxasm.sim.run import HELD, Run
from ptxasm.sim.scheduler import Scheduler
from ptxasm.sim.semantics import Array, NotModelledError
from ptxasm.sim.shape import Shape
from ptxasm.sim.spaces import UNWRITTEN, Spaces
from ptxasm.sim.timeline import Timeline

#: How many instructions one machine may run, unless the launch says otherwise.
STEPS = 1_000_000
#: A machine takes whole clusters, up to this many threads and bytes of registers and memory.
_THREADS, _BYTES = 1 << 15, 1 << 27
_LOCAL_BYTES = 1 << 32
#: About how many of its threads' collectives a machine remembers.
_COLLECTIVES = 1 << 23
# Registers that nothing has written hold no zeros, which could look right.
_UNSET = {bits: np.frombuffer(b"\xcd" * (bits // 8), f"u{bits // 8}") for bits in (8, 16, 32, 64)}
_UNSET |= {1: np.zeros(1, bool), 128: _UNSET[64].repeat(2)[None]}
_CLOCKS = ("%clock", "%clock64", "%globaltimer", "%globaltimer_lo")


@attrs.define
class Grid:
    """What all machines of a launch share."""

    program: Program
    shape: Shape
    #: All memory but that of a block or a thread.
    regions: Sequence[Region] = ()
    ignored: Collection[str] = ()
    #: Each byte that PTX leaves open, such as those of shared memory at the start.
    garbage: int = UNWRITTEN
    shared_bytes: int = 0
    seed: int = 0
    steps: int = STEPS
    strict: bool = False
    #: A fault for the first instructions that read such bytes.
    garbage_reads: dict[Operation, Hazard] = attrs.Factory(dict)
    timeline: Timeline = attrs.Factory(lambda own: Timeline(own.shape.threads), takes_self=True)

    @property
    def is_rerun(self) -> bool:
        """Whether it only tries other garbage, so that `printf` has had its say."""
        return self.garbage != UNWRITTEN

    def run(self, *prepared: Machine) -> None:
        """Runs the clusters in large batches, as time follows steps more than threads.

        Another batch starts when one has ended. If all that have started wait for something, as
        many again start, so that a barrier of the grid takes linear time.
        `prepared` machines stand in for the batches, and can be looked at afterwards.
        """
        shape, sizes = self.shape, self.program.layout.sizes
        threads, total = shape.cluster_size * shape.width, prod(shape.clusters)
        size = threads * (4 * len(self.program.types) + sizes["local"])
        # With its shadow, a byte of shared memory takes about six.
        size += 6 * shape.cluster_size * (sizes["shared"] + self.shared_bytes)
        if sizes["local"] * threads > _LOCAL_BYTES:
            raise LimitError(
                f"a simulated cluster has at most {_LOCAL_BYTES} bytes of local memory"
            )
        batch = max(min(_THREADS // threads, _BYTES // size), 1)
        batches = (Machine(self, at, min(batch, total - at)) for at in range(0, total, batch))
        waiting = iter(prepared or batches)
        running: list[Machine] = []
        while True:
            progress = self.timeline.progress
            for machine in [machine for machine in running if machine.run()]:
                running.remove(machine)
                if not prepared:  # Its parts refer to one another, so its memory would linger.
                    vars(machine).clear()
            if running and self.timeline.progress != progress:
                continue
            if following := list(islice(waiting, len(running) or 1)):
                running += following
            elif not running:
                return
            elif all(machine.scheduler.is_hopeless() for machine in running):
                raise together(running[0].scheduler.faults())


class _Registers(dict[Any, Array]):
    """Arrays that never change. One that is the same in all threads may have length 1."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine

    def __missing__(self, key: int | Special | Symbol) -> Array:
        machine = self._machine
        shape, layout = machine.shape, machine.program.layout
        if isinstance(key, int):
            return _UNSET[machine.program.types[key].bits]
        value: Any
        if isinstance(key, Symbol):
            value = (layout.addresses.get(key.name, 0) + key.offset) % 2**64
            if layout.spaces.get(key.name) == "shared" and shape.cluster_size > 1:
                value += machine.block_of % shape.cluster_size << RANK_SHIFT
        elif key.name in _CLOCKS:
            return np.array([32 * machine.steps], np.uint64)
        elif (value := machine.specials.get(key.name)) is None:
            first_block = machine.clocks.first // shape.width
            value = shape.special(key.name, first_block + machine.block_of, machine.ids)
        return self.setdefault(key, np.array(value, np.uint64, ndmin=1))


class Machine:
    """The threads of `clusters` clusters, from the launch's cluster `start` on."""

    def __init__(self, launch: Grid, start: int, clusters: int) -> None:
        self.launch, self.program, self.shape = launch, launch.program, launch.shape
        size, width = self.shape.cluster_size * self.shape.width, self.shape.width
        self.count, self.blocks = clusters * size, clusters * self.shape.cluster_size
        #: Each thread's block, and its number there.
        self.block_of, self.ids = np.indices((self.blocks, width)).reshape(2, -1)
        self.is_live = self.ids < prod(self.shape.block)
        #: As `is_live` was at the last barrier of a whole block. The others are known to be gone.
        self.may_live = self.is_live.copy()
        self.live = self.started = self.blocks * prod(self.shape.block)
        self.registers = _Registers(self)
        self.specials = self.program.layout.specials(launch.shared_bytes)
        #: Whether registers are read after the run, so that those of exited threads must be kept.
        self.keeps_registers = False
        self.steps = 0
        self.clocks = Clocks(launch.timeline, start * size, self.count, size)
        #: The time and the threads of the last shuffles, votes and the like.
        self.collectives = deque[tuple[int, Array]](maxlen=_COLLECTIVES // self.count + 1)
        #: See `Run.state`.
        self.states: dict[object, Any] = {}
        #: Called with the threads that exit, and for each block whether it has ended.
        self.on_exit: list[Callable[[Run, Array], None]] = []
        #: If set, it is shown each operation and its threads first, for registers in flight.
        self.watch: Callable[[Operation, Array], None] | None = None
        self.spaces, self.scheduler = Spaces(self), Scheduler(self)
        self.scheduler.add(0, self.is_live.nonzero()[0])

    def run(self) -> bool:
        """Run until all threads have exited, which gives True, or until they wait in vain."""
        try:
            with np.errstate(all="ignore"):
                while self.live:
                    while chosen := self.scheduler.next():
                        self._run_block(*chosen)
                    if self.live and not self.scheduler.spin():
                        return False
        except NotModelledError as error:
            raise NotModelledError(f"{error.cause} ({self._last})", error.correction) from None
        return True

    def exit(self, run: Run) -> None:
        self.is_live[run.threads] = False
        self.live -= len(run)
        run.timeline.progress += 1
        for check in self.on_exit:
            check(run, self.ended_blocks())

    def learn_exits(self, blocks: Array) -> None:
        if self.live < self.started:
            shape = self.blocks, -1
            self.may_live.reshape(shape)[blocks] = self.is_live.reshape(shape)[blocks]

    def ended_blocks(self) -> Array:
        return np.logical_not(self.is_live.reshape(self.blocks, -1).any(1))

    def execute(self, parts: Sequence[Run]) -> Any:
        """One instruction with effects, for threads that may be at several places."""
        run, given = parts[0], []
        for part in parts:
            self._last = part.operation
            read = self._operands(part.operation, part.threads, self._some(part.threads))
            given.append({name: _spread(value, len(part)) for name, value in read.items()})
        if len(parts) > 1:
            threads = np.concatenate([part.threads for part in parts])
            run, order = run.by(np.sort(threads)), threads.argsort()
            given = [{name: np.concatenate([g[name] for g in given])[order] for name in given[0]}]
        if run.operation.is_collective and Effect.RELEASES not in run.operation.effects:
            self.collectives.append((run.tick(), run.threads))
        return run.operation.meaning.function(run, run.operation.op, **given[0])

    def resume(self, threads: Array, returned: Any = None) -> None:
        """Give sleepers the results of their instruction, and let them go on."""
        for pc, at in self.scheduler.take_places(threads):
            self._write(self.program.operations[pc], self._some(threads[at]), returned, at)
            self.scheduler.add(pc + 1, threads[at])

    def _run_block(self, pc: int, threads: Array) -> None:
        operations, starts, ranks = self.program.operations, self.program.starts, self.program.ranks
        ran = self.scheduler.round.ran
        while True:
            self._last = operation = operations[pc]
            self.steps += 1
            ran[operation] = None
            active, rest = self._guarded(operation, threads) if operation.guard else (threads, None)
            if operation.labels:
                return self._jump(Run(self, operation, active), rest)
            if len(active) and operation.meaning.is_pure:
                # What exited threads hold no longer matters, and whole arrays are quicker.
                is_all = len(active) == self.live > self.count // 4 and not self.keeps_registers
                chosen = None if is_all else self._some(active)
                operands = self._operands(operation, active, chosen)
                self._write(operation, chosen, operation.meaning.function(operation.op, **operands))
            elif len(active) and not self._act(Run(self, operation, active)):
                return self.scheduler.add(pc + 1, rest)
            pc += 1
            # A loop can also close by falling into its head.
            if pc in starts and (self.scheduler or ranks[pc] < ranks[pc - 1]):
                return self.scheduler.jump(pc - 1, pc, threads)

    def _act(self, run: Run) -> bool:
        """Returns whether the threads go straight on."""
        if run.operation.is_collective and not are_all_there(run):
            return False
        if (returned := self.execute([run])) is not HELD:
            self._write(run.operation, self._some(run.threads), returned)
        return returned is not HELD

    def _some(self, threads: Array) -> Array | None:
        return None if len(threads) == self.count else threads

    def _guarded(self, operation: Operation, threads: Array) -> tuple[Array, Array | None]:
        """The threads whose guard holds, and any others."""
        holds = operation.guard(self.registers, self._some(threads))  # type: ignore[misc]
        if (count := np.count_nonzero(holds)) in (0, len(holds)):
            return (threads, None) if count else (threads[:0], threads)
        return threads[holds], threads[~holds]

    def _operands(self, operation: Operation, threads: Array, chosen: Array | None) -> Any:
        if self.watch:
            self.watch(operation, threads)
        return {name: read(self.registers, chosen) for name, read in operation.readers.items()}

    def _write(
        self, operation: Operation, chosen: Array | None, returned: Any, at: Index = ALL
    ) -> None:
        if chosen is None:
            return self.registers.update(operation.results(returned))
        for number, value in operation.results(returned).items():
            merged = np.empty((self.count, *value.shape[1:]), value.dtype)
            merged[:] = self.registers[number].view(value.dtype)
            merged[chosen] = value[at] if len(value) > 1 else value
            self.registers[number] = merged

    def _jump(self, run: Run, rest: Array | None) -> None:
        """The threads of `run` take the branch, and the `rest` do not."""
        operation, targets = run.operation, self.program.targets[run.operation.pc]
        if self.steps > self.launch.steps * self.scheduler.groups:
            who = run.name_of((run.threads if rest is None else rest)[0])
            cause = f"{who} is still in a loop after {self.launch.steps} steps ({operation})"
            raise LimitError(cause, "if the loop does end, give more `steps`")
        if len(run) and operation.index:
            indices = operation.index(self.registers, run.threads)
            for at in first(indices >= len(targets)):
                what = f"takes branch {indices[at]} of {len(targets)}"
                run[at].fail("out-of-bounds", what, "check the index")
            for index, own in each(indices):
                self.scheduler.jump(operation.pc, targets[index], run.threads[own])
        elif len(run):
            self.scheduler.jump(operation.pc, targets[0], run.threads)
        if rest is not None:
            self.scheduler.jump(operation.pc, operation.pc + 1, rest)


def _spread(value: Any, count: int) -> Any:
    """An operand with an element for each thread."""
    if isinstance(value, list):
        return [part if len(part) == count else part.repeat(count, 0) for part in value]
    return value if len(value) == count else value.repeat(count, 0)
