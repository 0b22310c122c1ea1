"""The few patterns that all instructions share. Most give each row to four lanes, a quad."""

from __future__ import annotations

from ptxasm.fragments.fragment import STAY, Fragment, Place

Steps = tuple[Place, ...]


def across(first: int, end: int) -> Steps:
    """Steps to the right that double, from `first` columns to below `end`."""
    return tuple((0, first << bit) for bit in range(end.bit_length()) if first << bit < end)


def down(first: int, end: int) -> Steps:
    return tuple((step, 0) for _, step in across(first, end))


def stepping(rows: int, columns: int, bits: int, threads: Steps, elements: Steps) -> Fragment:
    holders = 1 << (threads + elements).count(STAY)
    return Fragment(
        rows=rows,
        columns=columns,
        bits=bits,
        elements=rows * columns * holders >> len(threads),
        thread_steps=threads,
        element_steps=elements,
    )


def in_quads(rows: int, columns: int, bits: int, run: int, is_warpgroup: bool = False) -> Fragment:
    """Each lane of a quad has `run` neighbours in a row. Further ones lie below, then beside."""
    # The steps from warp to warp, and those that are left to take within a thread.
    warps, below = (down(16, rows), down(8, 16)) if is_warpgroup else ((), down(8, rows))
    threads = across(run, 4 * run) + down(1, 8) + warps
    return stepping(rows, columns, bits, threads, across(1, run) + below + across(4 * run, columns))


def factor(rows: int, depth: int, bits: int, is_warpgroup: bool = False) -> Fragment:
    """A, or the transpose of B."""
    return in_quads(rows, depth, bits, max(32 // bits, 1), is_warpgroup)


def accumulator(rows: int, columns: int, bits: int, is_warpgroup: bool = False) -> Fragment:
    return in_quads(rows, columns, bits, 2, is_warpgroup)


def metadata(rows: int, depth: int, bits: int) -> Fragment:
    """Four bits for each chunk of a row of a sparse A, which stores `depth` elements of `bits`."""
    chunks = depth * bits // (32 if bits >= 16 else 16)
    if bits >= 16:
        quad, elements = across(4, chunks), across(1, 4) + down(8, 16)
    else:
        quad, elements = down(8, 16) + across(8, chunks), across(1, 8)
    threads = (*quad, STAY, STAY)[:2] + down(1, 8) + down(16, rows)
    return stepping(rows, chunks, 4, threads, elements)


def scales(rows: int, count: int) -> Fragment:
    """`count` bytes for each row of A, or for each column of B."""
    quad, elements = down(8, rows), across(1, count)
    return stepping(
        rows, count, 8, (*quad, STAY, STAY)[:2] + down(1, 8), (*elements, STAY, STAY)[:2]
    )


def in_eights(columns: int, bits: int, quad: Steps, elements: Steps) -> Fragment:
    """The four matrices of `mma.m8n8k4` of f16, 8 rows each, one below the other."""
    return stepping(32, columns, bits, quad + down(8, 32) + down(4, 8), elements)
