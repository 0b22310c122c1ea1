"""Finding equal keys. Neighbouring threads mostly have the same, so this beats `np.unique`."""

import numpy as np

from ptxasm.sim.semantics import Array


def runs(keys: Array) -> Array:
    """The index at which each run of equal keys starts."""
    starts = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=starts[1:])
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
    return found, np.searchsorted(found, keys)
