"""Timing that holds up on a busy machine: the rivals take turns, and the best round counts."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

Work = Callable[[], object]


class Prepared(NamedTuple):
    """Work with a step before each call that is not timed."""

    prepare: Work
    work: Work


def microseconds(rivals: Mapping[str, Work | Prepared], rounds: int = 25) -> dict[str, float]:
    """The time of one call of each."""
    repeats = {
        name: max(1, int(0.004 / min(_once(work), _once(work)))) for name, work in rivals.items()
    }
    best = dict.fromkeys(rivals, float("inf"))
    for _ in range(rounds):
        for name, work in rivals.items():
            best[name] = min(best[name], _once(work, repeats[name]) / repeats[name])
    return {name: seconds * 1e6 for name, seconds in best.items()}


def _once(work: Work | Prepared, repeats: int = 1) -> float:
    if isinstance(work, Prepared):
        return sum((work.prepare(), _once(work.work))[1] for _ in range(repeats))
    start = time.perf_counter()
    for _ in range(repeats):
        work()
    return time.perf_counter() - start
