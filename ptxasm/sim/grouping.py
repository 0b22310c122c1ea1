"""Finding equal keys. Neighbouring threads mostly have the same, so this beats `np.unique`."""

from typing import Any

import numpy as np

from ptxasm.sim.semantics import Array

#: Some elements of an array.
Index = Array | slice
ALL = slice(None)


def first(flags: Array) -> list[int]:
    """The index of the first that is set, or none: `for at in first(is_wrong): ...`."""
    return [int(flags.argmax())] if np.count_nonzero(flags) else []


def extremes(numbers: Array) -> tuple[int, int]:
    return numbers.item(numbers.argmin()), numbers.item(numbers.argmax())


def runs(keys: Array) -> Array:
    """The index at which each run of equal keys starts."""
    starts = np.empty(len(keys), bool)
    starts[:1], starts[1:] = True, keys[1:] != keys[:-1]
    return starts.nonzero()[0]


def distinct(keys: Array) -> Array:
    """In ascending order."""
    if len(firsts := keys[runs(keys)]) < 2:
        return firsts
    firsts.sort(kind="stable")
    return firsts[runs(firsts)]


def grouped(keys: Array) -> tuple[Array, Array]:
    """The distinct keys, and the index of each key among them."""
    found = distinct(keys)
    return found, found.searchsorted(keys)


def each(keys: Array) -> list[tuple[Any, Index]]:
    """Each distinct key in ascending order, with the elements that have it."""
    if not np.count_nonzero(keys != keys[:1]):
        return [(key, ALL) for key in keys[:1].tolist()]
    order = keys.argsort(kind="stable")
    starts = runs(keys[order])
    return list(zip(keys[order[starts]].tolist(), np.split(order, starts[1:]), strict=True))
