"""The fragment of each register operand, by op class."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import attrs

from ptxasm.errors import PtxError, listed, shown
from ptxasm.fragments.fragment import Fragment
from ptxasm.fragments.layouts import (
    accumulator,
    across,
    down,
    factor,
    in_eights,
    in_quads,
    metadata,
    scales,
    stepping,
)
from ptxasm.model.op import Op
from ptxasm.ops import matrix, mma, tcgen05, wgmma
from ptxasm.ops._fragments import BITS, dimensions

Fragments = dict[str, Fragment]
_Dense = mma.Mma | mma.MmaBlockScale
_Sparse = mma.MmaSparse | mma.MmaSparseBlockScale
_Scaled = mma.MmaBlockScale | mma.MmaSparseBlockScale
_Transfer = tcgen05.Ld | tcgen05.LdRed | tcgen05.St


def fragments_of(op: Op, half_split_offset: int | None = None) -> Mapping[str, Fragment]:
    """The layout of each operand of `op` that holds a matrix, by the operand's name.

    A is M by K, B is K by N, and a sparse A is the M by K / 2 that is stored. For `ldmatrix` and
    `stmatrix`, row i is the 16 bytes that lane i points at. For `tcgen05`, rows are lanes of tensor
    memory, and both they and the columns count from `taddr`. Its shape `16x32bx2` also needs the
    instruction's `half_split_offset`.
    """
    if (layouts := _LAYOUTS.get(type(op))) is None:
        classes = [f"{cls.declaration.family}.{cls.__name__}" for cls in _LAYOUTS]
        raise PtxError(f"{shown(op)} has no fragments with a fixed layout; give {listed(classes)}")
    found = layouts(op)
    if not (isinstance(op, _Transfer) and op.shape == "16x32bx2"):
        if half_split_offset is not None:
            raise PtxError("half_split_offset is for the shape 16x32bx2 of tcgen05; leave it out")
        return found
    if type(half_split_offset) is not int or half_split_offset < 0:
        raise PtxError(
            "the shape 16x32bx2 needs half_split_offset, the columns from its first half to its "
            f"second, not {shown(half_split_offset)}"
        )
    half = found["r"]
    steps = (*half.thread_steps, (0, half_split_offset))
    return {"r": attrs.evolve(half, columns=half.columns + half_split_offset, thread_steps=steps)}


def _warp_product(op: _Dense | _Sparse) -> Fragments:
    if isinstance(op, mma.Mma) and (op.shape, op.atype) == ("m8n8k4", "f16"):
        return _four_products(op)
    m, n, k = dimensions(op.shape)
    stored = k // 2 if isinstance(op, _Sparse) else k
    found = {
        "d": accumulator(m, n, BITS[op.dtype]),
        "a": factor(m, stored, op._bits),
        "b": factor(n, k, op._bits).transposed(),
        "c": accumulator(m, n, BITS[op.ctype]),
    }
    if isinstance(op, _Sparse):
        found["e"] = metadata(m, stored, op._bits)
    if isinstance(op, _Scaled):
        count = int(op.scale_vec[0]) if op.scale_vec else 2 if op.kind == "mxf4" else 1
        found |= {"scale_a_data": scales(m, count), "scale_b_data": scales(n, count).transposed()}
    return found


def _four_products(op: mma.Mma) -> Fragments:
    """The matrices of A, C and D lie below one another, and those of B side by side."""
    along = in_eights(4, 16, down(1, 4), across(1, 4))
    athwart = in_eights(4, 16, across(1, 4), down(1, 4))
    sums = {
        "f16": in_eights(8, 16, down(1, 4), across(1, 8)),
        "f32": in_eights(8, 32, ((1, 0), (0, 2)), ((0, 1), (2, 0), (0, 4))),
    }
    return {
        "d": sums[op.dtype],
        "a": along if op.alayout == "row" else athwart,
        "b": (along if op.blayout == "col" else athwart).transposed(),
        "c": sums[op.ctype],
    }


def _warpgroup_product(op: wgmma.MmaAsync | wgmma.MmaAsyncSparse) -> Fragments:
    bits = BITS[op.atype]
    found = {"d": accumulator(64, op.n, BITS[op.dtype], is_warpgroup=True)}
    if op.a_in_registers:
        found["a"] = factor(64, 256 // bits, bits, is_warpgroup=True)
    if isinstance(op, wgmma.MmaAsyncSparse):
        found["sp_meta"] = metadata(64, 256 // bits, bits)
    return found


def _rows(op: matrix.Ldmatrix | matrix.Stmatrix) -> Fragments:
    bits = 16 if op.shape == "m8n8" else 8
    height, width = 16 if op.shape == "m16n16" else 8, 128 // bits
    one = in_quads(width, height, bits, height // 4).transposed()
    one = one if op.trans else factor(height, width, bits)
    steps = one.element_steps + down(height, height * op.num)
    return {"r": stepping(height * op.num, width, bits, one.thread_steps, steps)}


def _transposition(op: matrix.Movmatrix) -> Fragments:
    """Both in the rows and columns of `a`."""
    return {"d": factor(8, 8, 16).transposed(), "a": factor(8, 8, 16)}


def _cells(op: _Transfer) -> Fragments:
    # A packed register has the low halves of two columns.
    is_packed = op.unpack if isinstance(op, tcgen05.St) else isinstance(op, tcgen05.Ld) and op.pack
    cell, bits = (2, 16) if is_packed else (1, 32)
    width = cell * op.num
    if op.shape in ("16x128b", "16x256b"):
        run = 1 if op.shape == "16x128b" else 2
        return {"r": in_quads(16, 4 * run * width, bits, run * cell)}
    if op.shape == "16x64b":
        threads = ((8, 0), (0, cell), *down(1, 8))
        elements = across(1, cell) + across(2 * cell, 2 * width)
        return {"r": stepping(16, 2 * width, bits, threads, elements)}
    rows = 32 if op.shape == "32x32b" else 16
    return {"r": stepping(rows, width, bits, down(1, rows), across(1, width))}


_LAYOUTS: dict[type[Op], Callable[[Any], Fragments]] = {
    mma.Mma: _warp_product,
    mma.MmaSparse: _warp_product,
    mma.MmaBlockScale: _warp_product,
    mma.MmaSparseBlockScale: _warp_product,
    wgmma.MmaAsync: _warpgroup_product,
    wgmma.MmaAsyncSparse: _warpgroup_product,
    matrix.Ldmatrix: _rows,
    matrix.Stmatrix: _rows,
    matrix.Movmatrix: _transposition,
    tcgen05.Ld: _cells,
    tcgen05.LdRed: _cells,
    tcgen05.St: _cells,
}
