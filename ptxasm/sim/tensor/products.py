"""The arithmetic of every product. It is done in float64, and rounded once."""

from typing import Any

import numpy as np

from ptxasm.ops._fragments import BITS
from ptxasm.sim import exact
from ptxasm.sim.formats import FORMATS, decode, encode, split
from ptxasm.sim.grouping import first
from ptxasm.sim.run import Run
from ptxasm.sim.semantics import Array

#: The bits of an element in each format that a load or a copy widens to bytes.
SOURCE_BITS = {"b6x16_p32": 6, "b4x16_p64": 4}


def numbers(codes: Array, type: str, *, in_bytes: bool = False) -> Array:
    """The value of each element's bits. `in_bytes`, e2m1 lies in the middle of its byte."""
    if type in FORMATS:
        return decode(codes >> 2 if in_bytes and type == "e2m1" else codes, type)
    values = codes.astype(np.float64)
    if type in ("s4", "s8", "s32"):
        values -= (codes >> BITS[type] - 1) * 2.0 ** BITS[type]
    return values


def unpadded(data: Array, bits: int) -> Array:
    """Each 16 bytes start with 16 elements of `bits`. This gives each element a byte."""
    lowest = split(data.reshape(-1, 16)[:, : 2 * bits], 1).reshape(-1, bits)
    return np.packbits(lowest, 1, bitorder="little").reshape(data.shape)


def scaled(values: Array, scales: Array, type: str) -> Array:
    """Each row's blocks times the row's scales."""
    return values * decode(scales, type).repeat(values.shape[-1] // scales.shape[-1], -1)


def kept(run: Run, a: Array, metadata: Array, bits: int, *, rising: bool = False) -> Array:
    """The column of each element that a sparse A stores, from four bits for each chunk of a row."""
    low, high = metadata & 3, metadata >> 2
    is_bad = low >= high if rising else low == high
    cure = f"give each chunk two {'rising' if rising else 'different'} places, the first one lowest"
    if bits == 32:
        is_bad, cure = (metadata != 0b0100) & (metadata != 0b1110), "give 0b0100 or 0b1110"
    # CUTLASS's compressor leaves 0 for a chunk of zeros, whose places do not matter.
    for at in first(is_bad & a.reshape(*metadata.shape, -1).any(-1)):
        what = f"has the sparsity metadata {metadata.flat[at]:#06b}"
        run[at * len(run) // is_bad.size].fail("operand", what, cure)
    columns = np.stack([low, high], -1) + 4 * np.arange(metadata.shape[-1])[:, None]
    if bits == 32:
        columns = columns[..., 0] // 2
    elif bits == 4:
        columns = 2 * columns[..., None] + np.arange(2)
    return np.asarray(columns.reshape(*metadata.shape[:-1], -1))


def multiplied(
    a: Array, b: Array, columns: Array | None = None, bit_op: str | None = None
) -> Array:
    """A is M by K, and B is N by K. A sparse A has only its `columns`."""
    b = b.swapaxes(-1, -2)
    if columns is not None:
        # The other rows of B take no part, even if they hold infinities.
        rows = np.take_along_axis(b[..., None, :, :], columns[..., None], -2)
        return np.asarray((a[..., None, :] @ rows)[..., 0, :])
    return np.asarray(a @ (1 - b) + (1 - a) @ b if bit_op == "xor" else a @ b)


def accumulated(op: Any, a: Array, b: Array, sums: Array, columns: Array | None = None) -> Array:
    """The bits of D, for a product of one warp."""
    if op.dtype == "f64":  # This is a chain of fused multiply-adds.
        for k in range(a.shape[-1]):
            x, y = np.broadcast_arrays(a[:, :, None, k], b[:, None, :, k])
            sums = exact.fused(x, y, sums, op.rnd or "rn", "f64")
    else:
        sums = sums + multiplied(a, b, columns, getattr(op, "bit_op", None))
    return rounded(sums, op.dtype, getattr(op, "satfinite", False))


def rounded(sums: Array, type: str, satfinite: bool = False) -> Array:
    if type != "s32":
        return encode(sums, type)
    return (sums.clip(-(2**31), 2**31 - 1) if satfinite else sums).astype(int).astype(np.uint32)
