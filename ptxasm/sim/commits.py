"""The commit groups of asynchronous copies and products."""

import numpy as np

from ptxasm.sim.run import Run
from ptxasm.sim.semantics import Array
from ptxasm.sim.timeline import Track

_GROUPS_KEPT = 64


def _commits(run: Run, track: Track) -> tuple[Array, Array]:
    """The times of each thread's last commits, in a ring, and how many it has made."""
    count = run.machine.count
    return np.zeros((_GROUPS_KEPT, count), np.int32), np.zeros(count, np.intp)


def commit(run: Run, track: Track) -> None:
    """Close each thread's group of the work on a track."""
    times, counts = run.state(_commits, track)
    times[counts[run.threads] % _GROUPS_KEPT, run.threads] = run.timeline.now
    counts[run.threads] += 1


def committed(run: Run, track: Track, pending: int) -> Array:
    """The time of each thread's last commit but `pending`, or 0."""
    times, counts = run.state(_commits, track)
    groups = counts[run.threads] - 1 - min(pending, _GROUPS_KEPT - 1)
    return times[groups % _GROUPS_KEPT, run.threads]
