"""The barriers of a warp, a block and a cluster. None waits for threads that have exited."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ptxasm.ops import barrier
from ptxasm.sim.clocks import merged
from ptxasm.sim.grouping import distinct, grouped, runs
from ptxasm.sim.meetings import lane_bits
from ptxasm.sim.run import Run, Wait
from ptxasm.sim.semantics import Array, executes
from ptxasm.sim.shape import WARP

if TYPE_CHECKING:
    from ptxasm.sim.machine import Machine

_NAMED = 16


class Barrier:
    """One barrier in each block or cluster, of `size` threads each. It counts whole warps."""

    def __init__(self, machine: Machine, size: int) -> None:
        self.machine, self.size = machine, size
        count = machine.count // size
        #: The warps that have come, and how many are due. 0 stands for all that have not exited.
        self.arrived, self.due = np.zeros(count, int), np.zeros(count, int)
        self.rounds = np.zeros(count, int)
        #: What those who have come know, and what all knew when the last round ended.
        self.clocks = self.last_clocks = np.zeros((count, 1), np.int32)
        #: How many of the threads that have come gave a true predicate, and how many gave any.
        self.votes, self.last_votes = np.zeros((count, 2), int), np.zeros((count, 2), int)

    def arrive(self, run: Run, threads: Array, due: Array | int, *, relaxed: bool = False) -> Array:
        """Returns the round in which each thread arrives."""
        self.settle()
        owners = threads // self.size
        present, groups = grouped(owners)
        rows = run.clocks.joined(threads, groups, relaxed=relaxed)
        self.clocks = merged(np.zeros((len(self.clocks), rows.shape[1]), np.int32), self.clocks)
        self.clocks[present] = merged(self.clocks[present], rows)
        self.due[owners] = due
        self.arrived += np.bincount(owners[runs(threads // WARP)], minlength=len(self.due))
        excess = (self.arrived > self.due) & (self.due > 0)
        if (wrong := excess[owners]).any():
            owner = owners[wrong.argmax()]
            arrived, wanted = self.arrived[owner] * WARP, self.due[owner] * WARP
            what = f"is one of {arrived} threads at a barrier for {wanted}"
            run.fail(
                "arrival-count",
                threads[wrong.argmax()],
                what,
                "count every thread that meets there",
            )
        return self.rounds[owners]

    def wanted(self) -> Array:
        live = (lane_bits(self.machine.is_live) != 0).reshape(len(self.due), -1).sum(1)
        return np.where(self.due, self.due, live)

    def settle(self) -> None:
        """End the rounds that are complete."""
        if (
            self.arrived.any()
            and (ended := (self.arrived > 0) & (self.arrived >= self.wanted())).any()
        ):
            self.last_clocks = merged(self.last_clocks, self.clocks * ended[:, None])
            self.last_votes[ended], self.votes[ended] = self.votes[ended], 0
            self.rounds[ended] += 1
            self.arrived[ended] = 0

    def wait(self, run: Run, rounds: Array, name: str, results: Any = lambda votes: None) -> Wait:
        """`rounds` has, for each of the machine's threads, the round that it waits for."""

        def is_over(threads: Array) -> Array:
            self.settle()
            return self.rounds[threads // self.size] > rounds[threads]

        def then(threads: Array) -> Any:
            present, groups = grouped(threads // self.size)
            run.clocks.acquire(threads, self.last_clocks[present], groups)
            return results(self.last_votes[threads // self.size])

        def describe(thread: int) -> str:
            arrived, wanted = (WARP * n[thread // self.size] for n in (self.arrived, self.wanted()))
            return f"waits at {name}, which {arrived} of {wanted} threads have reached"

        return Wait(is_over, then, describe)


class Barriers:
    def __init__(self, machine: Machine) -> None:
        width = machine.shape.width
        self.named = [Barrier(machine, width) for _ in range(_NAMED)]
        self.cluster = Barrier(machine, width * machine.shape.cluster_size)
        #: The round of each thread's last arrival at a named barrier, and at the cluster's or -1.
        self.rounds, self.cluster_rounds = np.zeros(machine.count, int), np.full(machine.count, -1)
        #: The number of the named barrier at which each thread arrived last.
        self.numbers = np.zeros(machine.count, int)


@executes(
    barrier.BarSync, barrier.Sync, barrier.BarArrive, barrier.Arrive, barrier.BarRed, barrier.Red
)
def named(
    run: Run, op: Any, a: Array, b: Array | None = None, c: Array | None = None
) -> Wait | None:
    machine, threads, state = run.machine, run.threads, run.state(Barriers)
    waits = not isinstance(op, barrier.BarArrive | barrier.Arrive)
    if a.max() >= _NAMED or (b is not None and (b % WARP).any()):
        what = f"names barrier {a.max()}" + ("" if b is None else f" for {b.max()} threads")
        run.fail(
            "arrival-count", threads[0], what, "barriers run from 0 to 15, and count whole warps"
        )
    is_one = a.min() == a.max()
    if waits and is_one and b is None and c is None and len(threads) == machine.live:
        # The common case: all threads are here.
        groups = grouped(machine.block_of[threads])[1]
        rows = run.clocks.joined(threads, groups)
        run.clocks.adopt(threads, rows, groups)
        machine.settled = run.timeline.now * (machine.shape.cluster_size == 1)
        return None
    state.numbers[threads], each = a, {}
    for number in [int(a[0])] if is_one else distinct(a).tolist():
        own, at = state.named[number], a == number
        state.rounds[threads[at]] = own.arrive(run, threads[at], 0 if b is None else b[at] // WARP)
        if c is not None:
            np.add.at(own.votes, threads[at] // own.size, np.stack([c[at], np.ones_like(c[at])], 1))
        results = (lambda votes: None) if c is None else _VOTED[op.op]
        each[number] = own.wait(run, state.rounds, f"barrier {number}", results)
    return _any_of(each, state.numbers) if waits else None


_VOTED = {
    "popc": lambda votes: votes[:, 0].astype(np.uint32),
    "and": lambda votes: votes[:, 0] == votes[:, 1],
    "or": lambda votes: votes[:, 0] > 0,
}


def _any_of(waits: dict[int, Wait], numbers: Array) -> Wait:
    """One wait for threads that name several barriers."""
    if len(waits) == 1:
        return next(iter(waits.values()))

    def apart(method: str, threads: Array) -> Any:
        whole = None
        for number, wait in waits.items():
            if (at := numbers[threads] == number).any() and (
                part := getattr(wait, method)(threads[at])
            ) is not None:
                whole = np.empty(len(threads), part.dtype) if whole is None else whole
                whole[at] = part
        return whole

    return Wait(
        lambda threads: apart("is_over", threads),
        lambda threads: apart("then", threads),
        lambda thread: waits[numbers[thread]].describe(thread),
    )


@executes(barrier.WarpSync)
def warp_sync(run: Run, op: barrier.WarpSync, membermask: Array) -> None:
    groups = grouped(run.threads // WARP << 32 | membermask)[1]
    run.clocks.adopt(run.threads, run.clocks.joined(run.threads, groups), groups)


@executes(barrier.ClusterArrive)
def cluster_arrive(run: Run, op: barrier.ClusterArrive) -> None:
    state, threads = run.state(Barriers), run.threads
    if (again := state.cluster_rounds[threads] >= 0).any():
        what = "arrives at the cluster's barrier twice"
        run.fail("arrival-count", threads[again.argmax()], what, "wait after each arrival")
    state.cluster_rounds[threads] = state.cluster.arrive(
        run, threads, 0, relaxed=op.sem == "relaxed"
    )


@executes(barrier.ClusterWait)
def cluster_wait(run: Run, op: barrier.ClusterWait) -> Wait:
    state, threads = run.state(Barriers), run.threads
    if (early := state.cluster_rounds[threads] < 0).any():
        what = "waits at the cluster's barrier, where it has not arrived"
        run.fail("deadlock", threads[early.argmax()], what, "put barrier.cluster.arrive before it")
    rounds = state.cluster_rounds.copy()
    state.cluster_rounds[threads] = -1
    return state.cluster.wait(run, rounds, "the cluster's barrier")
