"""Between the registers of fragments and whole matrices, of each element's bits."""

from functools import lru_cache

import numpy as np

from ptxasm.fragments import Fragment, fragments_of
from ptxasm.sim.formats import join, split, unsigned
from ptxasm.sim.semantics import Array

layouts_of = lru_cache(maxsize=1024)(fragments_of)


@lru_cache(maxsize=1024)
def places(fragment: Fragment) -> Array:
    """The row, and the column, of each element of each thread."""
    numbers = np.arange(fragment.threads)[:, None] + np.arange(fragment.elements) * fragment.threads
    steps = np.array(fragment.thread_steps + fragment.element_steps)
    return np.moveaxis((numbers[..., None] >> np.arange(len(steps)) & 1) @ steps, 2, 0)


@lru_cache(maxsize=1024)
def _orders(fragment: Fragment) -> tuple[Array, Array]:
    """Each element's index in the matrix, and for each place the index of each holder's element."""
    rows, columns = places(fragment)
    indices = (rows * fragment.columns + columns).ravel()
    holders = np.argsort(indices, kind="stable").reshape(fragment.rows, fragment.columns, -1)
    return indices, np.moveaxis(holders, 2, 0).copy()


def elements_of(registers: list[Array], bits: int) -> Array:
    return split(np.array(registers).T, bits).reshape(len(registers[0]), -1)


def registers_of(elements: Array, bits: int, threads: int) -> list[Array]:
    if bits < 8:
        elements = join(elements.reshape(-1, 8 // bits), bits)
    words = elements.reshape(threads, -1).view(unsigned(max(bits, 32)))
    return list(np.ascontiguousarray(words.T))


def gathered(fragment: Fragment, registers: list[Array], holder: Array | None = None) -> Array:
    """A matrix for each warp or warpgroup, whose `holder` picks among those of a place."""
    indices, holders = _orders(fragment)
    elements = elements_of(registers, fragment.bits).reshape(-1, len(indices))
    if holder is None:
        return elements.take(holders[0], 1)
    return np.asarray(elements[np.arange(len(elements))[:, None, None], holders[holder]])


def scattered(fragment: Fragment, matrices: Array) -> list[Array]:
    elements = matrices.reshape(len(matrices), -1).take(_orders(fragment)[0], 1)
    return registers_of(elements, fragment.bits, len(matrices) * fragment.threads)
