"""The registers that `wgmma` has in flight, and those written since its last fence."""

from __future__ import annotations

from enum import IntEnum
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from ptxasm.model.operands import Ref
from ptxasm.ops import floating, mov, wgmma
from ptxasm.sim.clocks import Groups
from ptxasm.sim.operation import Operation
from ptxasm.sim.run import Run
from ptxasm.sim.semantics import Array
from ptxasm.sim.shape import WARP

if TYPE_CHECKING:
    from ptxasm.sim.machine import Machine

_PRODUCTS = wgmma.MmaAsync, wgmma.MmaAsyncSparse
#: Compilers put these anywhere, and ptxas removes them.
MOVES = mov.Mov, mov.Vector, mov.Pack, mov.Unpack, type(None)
_FP8 = "e4m3", "e5m2"
_FENCE = "put wgmma.fence after the last use of its registers, and before the product"


class _Role(IntEnum):
    #: A, which may be read.
    FACTOR = 0
    SUMS = 1
    #: Sums that a move has put into two registers, of which either may be dropped.
    COPIED = 2


def registers_in(operation: Operation, *directions: str) -> list[int]:
    slots = (slot for slot in operation.statement.form.slots if slot.direction in directions)
    atoms = (atom for slot in slots for atom in operation.atoms.get(slot.name, ()))
    return [atom.first for atom in atoms if isinstance(atom, Ref)]


def _fragments(product: Operation) -> tuple[list[int], list[int]]:
    factors = product.atoms["a"] if product.op.a_in_registers else ()
    return registers_in(product, "read-write"), [a.first for a in factors if isinstance(a, Ref)]


def _by(registers: list[int], warps: Array) -> tuple[Array, Array]:
    return np.array(registers, int)[:, None], warps


class Flight:
    def __init__(self, machine: Machine) -> None:
        self._machine, machine.watch = machine, self._watch
        self.groups = Groups(machine.count)
        warps = machine.count // WARP
        #: For each register and warp, the time of the last product with it, above its role.
        self._uses = np.zeros((len(machine.registers), warps), np.int32)
        self._done, self._is_fenced = np.zeros(warps, np.int32), np.zeros(warps, bool)
        #: Those that some warp may have in flight.
        self._flying: set[int] = set()
        self._of, self._fragments = cache(registers_in), cache(_fragments)
        products = (o for o in machine.program.operations if isinstance(o.op, _PRODUCTS))
        self._operands = {n for o in products for part in self._fragments(o) for n in part}
        #: Threads, with what they have run since their last fence that writes any of `_operands`.
        self._writers: list[tuple[Array, list[Operation]]] = []

    def fence(self, threads: Array) -> None:
        self._is_fenced[threads // WARP] = True
        rest = ((own[~np.isin(own, threads)], writers) for own, writers in self._writers)
        self._writers = [entry for entry in rest if len(entry[0])]

    def issue(self, run: Run) -> None:
        """The product has just read its tiles."""
        sums, factors = self._fragments(run.operation)
        warps = run.threads[::WARP] // WARP
        if not (is_fenced := self._is_fenced[warps]).all():
            what = "starts its first product with no wgmma.fence before it"
            run.report("wgmma-fence", warps[is_fenced.argmin()] * WARP, what, _FENCE)
        own = {*sums, *factors}
        for threads, writers in self._writers:
            earlier = next((o for o in writers if own.intersection(self._of(o, "write"))), None)
            if earlier and len(both := np.intersect1d(threads, run.threads)):
                what = "starts a product on a register that it wrote after its last wgmma.fence"
                run.report("wgmma-fence", both[0], what, _FENCE, earlier)
        self._check(run.operation, warps, factors, "reads", _Role.SUMS, _Role.COPIED)
        for registers, role in (factors, _Role.FACTOR), (sums, _Role.SUMS):
            self._uses[_by(registers, warps)] = run.timeline.now << 2 | role
        self._flying |= own

    def finish(self, threads: Array, times: Array) -> None:
        np.maximum.at(self._done, threads[::WARP] // WARP, times[::WARP])
        flying = np.fromiter(self._flying, int)
        self._flying = set(flying[(self._uses[flying] >> 2 > self._done).any(1)].tolist())

    def _watch(self, operation: Operation, threads: Array) -> None:
        is_flying = not self._flying.isdisjoint(operation.registers)
        if not is_flying and self._operands.isdisjoint(operation.registers):
            return
        if isinstance(operation.op, _PRODUCTS):
            return
        is_move, written = isinstance(operation.op, MOVES), self._of(operation, "write")
        if not (is_move or self._operands.isdisjoint(written)):
            if not self._writers or self._writers[-1][0] is not threads:
                self._writers.append((threads, []))
            self._writers[-1][1].append(operation)
        if not is_flying:
            return
        warps, read = np.unique(threads // WARP), self._of(operation, "read", "read-write")
        if not is_move:
            self._check(operation, warps, read, "reads", _Role.SUMS, _Role.COPIED)
            self._check(operation, warps, written, "writes", _Role.SUMS, _Role.FACTOR)
        uses = self._uses[_by(read, warps)]
        uses = np.where(uses & 3 == _Role.FACTOR, 0, uses & ~3 | _Role.COPIED)
        passed = uses.max(0, initial=0) * is_move
        if is_move:
            self._check(
                operation, warps[passed >> 2 <= self._done[warps]], written, "writes", _Role.SUMS
            )
            self._uses[_by(read, warps)] = np.where(uses, uses, self._uses[_by(read, warps)])
            self._flying.update(written)
        self._uses[_by(written, warps)] = passed

    def _check(
        self, operation: Operation, warps: Array, registers: list[int], verb: str, *roles: _Role
    ) -> None:
        if self._flying.isdisjoint(registers):
            return
        uses = self._uses[_by(registers, warps)]
        late = (uses >> 2 > self._done[warps]) & ((uses & 3 == roles[0]) | (uses & 3 == roles[-1]))
        if late.any():
            run = Run(self._machine, operation, warps[np.argwhere(late)[0, 1:]] * WARP)
            time, role = divmod(int(uses[late][0]), 4)
            product = run.timeline.events[time][0]
            # With `max_num_imprecise_acc`, Triton adds up partial sums before it commits them.
            is_partial = isinstance(operation.op, floating.Add) and product.op.atype in _FP8
            if role and is_partial and time > self.groups.done(run.threads, 0)[0]:
                return
            held = "an accumulator" if role else "a register of A"
            what = f"{verb} {held} of a product in flight"
            cure = "first commit the product, and wait for it with wgmma.wait_group"
            run.report("in-flight", run.threads[0], what, cure, product)
