"""The registers that `wgmma` and `tcgen05.ld` have in flight."""

from collections.abc import Set

import numpy as np

from ptxasm.model.operands import Ref
from ptxasm.ops import floating, mov, wgmma
from ptxasm.sim.commits import committed
from ptxasm.sim.grouping import distinct, first
from ptxasm.sim.operation import Operation
from ptxasm.sim.run import Run
from ptxasm.sim.semantics import Array
from ptxasm.sim.shape import WARP
from ptxasm.sim.timeline import Track

_PRODUCTS = wgmma.MmaAsync, wgmma.MmaAsyncSparse
#: Compilers put these anywhere, and ptxas removes them.
_MOVES = mov.Mov, mov.Vector, mov.Pack, mov.Unpack, type(None)
_FENCE = "put wgmma.fence after the last use of its registers, and before the product"
#: A register's role, as a bit: A, which may be read; sums; and sums that a move has put into two
#: registers, of which either may be dropped.
_FACTOR, _SUMS, _COPIED = 1, 2, 4
_ROLE_BITS = 3


def _fragments(run: Run, product: Operation) -> tuple[set[int], set[int]]:
    """The registers of the sums, and those of A."""
    factors = product.atoms["a"] if product.op.a_in_registers else ()
    return product.registers["read-write"], {a.first for a in factors if isinstance(a, Ref)}


def _by(registers: Set[int], warps: Array) -> tuple[Array, Array]:
    return np.fromiter(registers, int)[:, None], warps


class Products:
    """The registers that `wgmma` has, and those written since its last fence."""

    def __init__(self, run: Run) -> None:
        self._machine, warps = run.machine, run.machine.count // WARP
        run.machine.watch = self._watch
        #: For each register and warp, the time of the last product with it, above its role.
        self._uses = np.zeros((len(run.machine.program.types), warps), np.int64)
        self._done, self._is_fenced = np.zeros(warps, np.int32), np.zeros(warps, bool)
        products = (o for o in run.machine.program.operations if isinstance(o.op, _PRODUCTS))
        #: Those of any product, and those that some warp may have in flight.
        self._operands = {n for o in products for part in run.state(_fragments, o) for n in part}
        self._flying: set[int] = set()
        #: Threads, with what they have run since their last fence that writes any of `_operands`.
        self._writers: list[tuple[Array, list[Operation]]] = []

    def fence(self, threads: Array) -> None:
        self._is_fenced[threads[::WARP] // WARP] = True
        others = (entry for entry in self._writers if entry[0] is not threads)
        rest = ((own[~np.isin(own, threads)], ran) for own, ran in others)
        self._writers = [entry for entry in rest if len(entry[0])]

    def issue(self, run: Run) -> None:
        """The product has just read its tiles."""
        sums, factors = run.state(_fragments, run.operation)
        warps = run.threads[::WARP] // WARP
        for at in first(~self._is_fenced[warps]):
            what = "starts its first product with no wgmma.fence before it"
            run[at * WARP].report("wgmma-fence", what, _FENCE)
        for threads, ran in self._writers:
            earlier = next((o for o in ran if (sums | factors) & o.registers["write"]), None)
            if earlier and len(both := np.intersect1d(threads, run.threads)):
                what = "starts a product on a register that it wrote after its last wgmma.fence"
                run.by(both).report("wgmma-fence", what, _FENCE, earlier)
        self._check(run.operation, warps, factors, "reads", _SUMS | _COPIED)
        for registers, role in (factors, _FACTOR), (sums, _SUMS):
            self._uses[_by(registers, warps)] = run.timeline.now << _ROLE_BITS | role
        self._flying |= sums | factors

    def finish(self, threads: Array, times: Array) -> None:
        np.maximum.at(self._done, threads[::WARP] // WARP, times[::WARP])
        flying = np.fromiter(self._flying, int)
        self._flying = set(flying[(self._uses[flying] >> _ROLE_BITS > self._done).any(1)].tolist())

    def _watch(self, operation: Operation, threads: Array) -> None:
        registers, is_move = operation.registers, isinstance(operation.op, _MOVES)
        if isinstance(operation.op, _PRODUCTS):
            return
        if not (self._operands.isdisjoint(written := registers["write"]) or is_move):
            if not self._writers or self._writers[-1][0] is not threads:
                self._writers.append((threads, []))
            self._writers[-1][1].append(operation)
        if self._flying.isdisjoint(registers["any"]):
            return
        warps, read = distinct(threads // WARP), registers["read"] | registers["read-write"]
        passed: Array | int = 0
        if is_move:
            uses = self._uses[_by(read, warps)]
            copies = np.where(uses & (_SUMS | _COPIED), uses & ~_SUMS | _COPIED, 0)
            passed = copies.max(0, initial=0)
            idle = warps[passed >> _ROLE_BITS <= self._done[warps]]
            self._check(operation, idle, written, "writes", _SUMS)
            self._uses[_by(read, warps)] = np.where(copies, copies, uses)
            self._flying |= written
        else:
            self._check(operation, warps, read, "reads", _SUMS | _COPIED)
            self._check(operation, warps, written, "writes", _SUMS | _FACTOR)
        self._uses[_by(written, warps)] = passed

    def _check(
        self, operation: Operation, warps: Array, registers: Set[int], verb: str, roles: int
    ) -> None:
        if self._flying.isdisjoint(registers):
            return
        uses = self._uses[_by(registers, warps)]
        for at in first((uses >> _ROLE_BITS > self._done[warps]) & (uses & roles > 0)):
            run = Run(self._machine, operation, warps[[at % len(warps)]] * WARP)
            time, is_sums = int(uses.flat[at]) >> _ROLE_BITS, not uses.flat[at] & _FACTOR
            # With `max_num_imprecise_acc`, Triton adds up FP8 sums before it commits them.
            is_partial = is_sums and isinstance(operation.op, floating.Add)
            is_partial &= run.timeline.operations[time].op.atype in ("e4m3", "e5m2")
            if not (is_partial and time > committed(run, Track.MMA, 0)[0]):
                held = "an accumulator" if is_sums else "a register of A"
                what = f"{verb} {held} of a product in flight"
                cure = "first commit the product, and wait for it with wgmma.wait_group"
                run.report("in-flight", what, cure, time)


class Loads:
    """To use a result of `tcgen05.ld` is to wait for it, unless the launch is strict.

    The manual says that it is not, but CUTLASS's kernels have no other wait.
    """

    def __init__(self, run: Run) -> None:
        self._clocks = run.clocks
        if not run.is_strict:
            run.machine.watch = self._watch
        #: For each load, the registers with its results, and its time in each warp that awaits it.
        self._pending: dict[Operation, tuple[set[int], Array]] = {}

    def issue(self, run: Run) -> None:
        blank = set[int](), np.zeros(run.machine.count // WARP, int)
        registers, times = self._pending.setdefault(run.operation, blank)
        registers |= run.operation.registers["write"]
        times[run.threads // WARP] = run.timeline.now

    def finish(self, warps: Array, until: Array) -> None:
        threads = (warps[:, None] * WARP + np.arange(WARP)).ravel()
        self._clocks.learn(threads, Track.TMEM_LOAD, until.repeat(WARP), WARP)
        for _, times in self._pending.values():
            times[warps[times[warps] <= until]] = 0
        self._pending = {load: entry for load, entry in self._pending.items() if entry[1].any()}

    def _watch(self, operation: Operation, threads: Array) -> None:
        for registers, times in self._pending.values():
            if registers.isdisjoint(operation.registers["read"]):
                continue
            if isinstance(operation.op, _MOVES):
                registers |= operation.registers["write"]
            elif len(warps := np.intersect1d(threads // WARP, np.flatnonzero(times))):
                self.finish(warps, times[warps])
