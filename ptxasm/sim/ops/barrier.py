"""The barriers of a warp, a block and a cluster. None waits for threads that have exited."""

from typing import Any

import numpy as np

from ptxasm.ops import barrier
from ptxasm.sim.clocks import merged, widened
from ptxasm.sim.grouping import distinct, each, first, grouped, runs
from ptxasm.sim.hazards import Hazard
from ptxasm.sim.meetings import lane_bits
from ptxasm.sim.run import HELD, Run
from ptxasm.sim.semantics import Array, executes
from ptxasm.sim.shape import WARP
from ptxasm.sim.timeline import Track

_NAMED, _CLUSTER = 16, -1


class Barrier:
    """One barrier in each block or cluster. It counts whole warps."""

    def __init__(self, run: Run, number: int) -> None:
        self._machine = machine = run.machine
        self._name = "the cluster's barrier" if number == _CLUSTER else f"barrier {number}"
        self._size = run.clocks.size if number == _CLUSTER else machine.shape.width
        count = machine.count // self._size
        #: The warps that have come, and how many are due. 0 stands for all that have not exited.
        self._arrived, self._due, self._rounds = np.zeros((3, count), int)
        #: What those who have come know, and what all knew when the last round ended.
        self._clocks = self._last_clocks = np.zeros((count, 1), np.int32)
        #: How many of the threads that have come gave a false predicate, and a true one.
        self._votes, self._last_votes = np.zeros((2, count, 2), np.uint32)
        #: The round in which each thread arrived, or -1 once it has passed.
        self.round_of, self._has_come = np.full(machine.count, -1), np.zeros(machine.count, bool)
        #: When the last arrival came, and the one that ended the last round. Its waiters learn that
        #: in a column of their clocks.
        self._times, self._ends = np.zeros((2, count), np.int32)
        ranks = run.clocks.size // self._size
        self._columns = run.clocks.new_columns(ranks) + np.arange(count) % ranks

    def check_round(self, run: Run) -> None:
        """What comes before the last round is known to have ended could have counted in it."""
        self._settle()
        owners = run.threads // self._size
        ends = self._ends[owners]
        if not first(is_early := run.clocks.in_column(run.threads, self._columns[owners]) < ends):
            return
        is_used = np.any((self._has_come & self._machine.may_live).reshape(-1, self._size), axis=1)
        for at in first(is_early & is_used[owners]):
            what = f"comes to {self._name}, but does not know that its last round has ended"
            cure = "give each group of warps its own number, and wait for an answer to bar.arrive"
            run[at].report("race", f"{what}, so this could count in either", cure, ends[at])

    def arrive(self, run: Run, due: Any = 0, votes: Any = None, *, relaxed: bool = False) -> None:
        self.check_round(run)
        present, groups = grouped(owners := run.threads // self._size)
        rows = run.clocks.joined(run.threads, groups, relaxed=relaxed)
        self._clocks = widened(self._clocks, rows.shape[1])
        self._clocks[present] = merged(self._clocks[present], rows)
        before = np.where(self._arrived[owners], self._due[owners], 0)
        for at in first((before != due) & (before > 0) & (due > 0)):
            what = f"counts {due[at] * WARP} threads at {self._name}, and others count "
            run[at].fail("arrival-count", f"{what}{before[at] * WARP}", "give one count in all")
        self._due[owners], self._times[present] = due, run.tick()
        self.round_of[run.threads], self._has_come[run.threads] = self._rounds[owners], True
        self._arrived += np.bincount(owners[runs(run.threads // WARP)], minlength=len(self._due))
        if votes is not None:
            np.add.at(self._votes, (owners, votes.astype(int)), 1)
        for at in first(((self._arrived > self._due) & (self._due > 0))[owners]):
            arrived, due = self._arrived[owners[at]] * WARP, self._due[owners[at]] * WARP
            what = f"is one of {arrived} threads at a barrier for {due}"
            run[at].fail("arrival-count", what, "count every thread that meets there")

    def is_over(self, threads: Array) -> Array:
        self._settle()
        return self._rounds[threads // self._size] > self.round_of[threads]

    def wake(self, threads: Array) -> None:
        machine = self._machine
        present, groups = grouped(threads // self._size)
        machine.clocks.acquire(threads, self._last_clocks[present], groups)
        self.round_of[threads] = -1
        machine.learn_exits(distinct(machine.block_of[threads[self._due[present][groups] == 0]]))
        for run in machine.scheduler.runs_of(threads):
            noes, ayes = self._last_votes[run.threads // self._size].T
            results = {"popc": ayes, "and": noes == 0, "or": ayes > 0}
            machine.resume(run.threads, results.get(getattr(run.operation.op, "op", "")))

    def fault(self, run: Run) -> Hazard:
        owner = run.threads[0] // self._size
        arrived, due = self._arrived[owner] * WARP, self._wanted()[owner] * WARP
        what = f"waits at {self._name}, which {arrived} of {due} threads have reached"
        cure = "let every thread that it counts reach the barrier, or correct its count"
        return run.error("deadlock", what, cure)

    def _wanted(self) -> Array:
        """A warp that has come and then exited counts once."""
        is_awaited = self._machine.is_live & (self.round_of != self._rounds.repeat(self._size))
        awaited = np.count_nonzero(lane_bits(is_awaited).reshape(len(self._due), -1), axis=1)
        return np.where(self._due, self._due, self._arrived + awaited)

    def _settle(self) -> None:
        """End the rounds that are complete."""
        if first(self._arrived) and first(ended := self._arrived >= self._wanted().clip(1)):
            self._last_clocks = merged(self._last_clocks, np.where(ended[:, None], self._clocks, 0))
            self._last_votes[ended], self._ends[ended] = self._votes[ended], self._times[ended]
            self._last_clocks[ended, self._columns[ended]] = self._ends[ended]
            self._votes[ended] = self._arrived[ended] = 0
            self._rounds[ended] += 1


@executes(barrier.BarSync, barrier.Sync, barrier.BarRed, barrier.Red)
@executes(barrier.BarArrive, barrier.Arrive)
def named(run: Run, op: Any, a: Array, b: Array | None = None, c: Array | None = None) -> object:
    machine, numbers = run.machine, each(a)
    if numbers[-1][0] >= _NAMED or (b is not None and first(b % WARP)):
        what = f"names barrier {a.max()}" + ("" if b is None else f" for {b.max()} threads")
        run.fail("arrival-count", what, "barriers run from 0 to 15, and count whole warps")
    if len(run) == machine.live and b is None and c is None and len(numbers) == 1:
        # The common case: all threads are here. What one that has exited did stays unknown.
        if (own := machine.states.get((Barrier, (numbers[0][0],)))) is not None:
            own.check_round(run)
        settles = len(run) == machine.started and machine.shape.cluster_size == 1
        blocks, groups = grouped(run.blocks)
        run.clocks.meet(run.threads, groups, settles=settles)
        machine.learn_exits(blocks)
        return None
    waits = not isinstance(op, barrier.BarArrive | barrier.Arrive)
    for number, at in numbers:
        own = run.state(Barrier, number)
        own.arrive(run[at], 0 if b is None else b[at] // WARP, None if c is None else c[at])
        if waits:
            machine.scheduler.sleep(run[at], own)
    return HELD if waits else None


@executes(barrier.WarpSync)
def warp_sync(run: Run, op: barrier.WarpSync, membermask: Array) -> None:
    if not run.machine.spaces.is_empty:  # In `evaluate`, clocks would be as wide as the arrays.
        run.clocks.meet(run.threads, grouped(run.threads // WARP << 32 | membermask)[1])


@executes(barrier.ClusterArrive)
def cluster_arrive(run: Run, op: barrier.ClusterArrive) -> None:
    own = run.state(Barrier, _CLUSTER)
    for at in first(own.round_of[run.threads] >= 0):
        what = "arrives at the cluster's barrier twice"
        run[at].fail("arrival-count", what, "wait after each arrival")
    # With no cluster, ptxas runs a block's barrier in its place. CUB's scan relies on that.
    own.arrive(run, relaxed=op.sem == "relaxed" and run.machine.shape.cluster_size > 1)


@executes(barrier.ClusterWait)
def cluster_wait(run: Run, op: barrier.ClusterWait) -> object:
    own = run.state(Barrier, _CLUSTER)
    for at in first(own.round_of[run.threads] < 0):
        what = "waits at the cluster's barrier, where it has not arrived"
        run[at].fail("deadlock", what, "put barrier.cluster.arrive before it")
    run.clocks.note(run.threads, Track.STARTED, 1)
    run.machine.scheduler.sleep(run, own)
    return HELD
