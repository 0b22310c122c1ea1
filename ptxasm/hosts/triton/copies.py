"""Telling apart the threads that hold the same element.

A tensor gets a new first axis, with a row for each copy, in a layout that itself has no copies. A
guard on the row number then picks threads, and a sum over the rows gives a result to all of them.
For a scalar the rows are the threads.
"""

from __future__ import annotations

from math import prod
from typing import Any

import triton.language as tl
from triton.experimental.gluon import language as gl

from ptxasm.hosts.triton.hooks import Site
from ptxasm.hosts.triton.threads import Sharing, Threads
from ptxasm.hosts.triton.values import shape_of

_WARP = 32


def pinned(site: Site, tensor: Any) -> Any:
    """The tensor in Triton's default layout, which has no copies if each thread has an element.

    Otherwise the asm takes the layout of its neighbours, and Triton 3.6 even runs it again for each
    layout that it needs. No pass carries a layout through a gather with this mark.
    """
    semantic = site.semantic
    row = semantic.expand_dims(tensor, 0)
    zeros = semantic.full(shape_of(row), 0, tl.int32)
    gathered = semantic.gather(row, zeros, 0)
    site.keep_layout(gathered, "tt.gather")
    return semantic.reshape(gathered, shape_of(tensor), False)


class Copies:
    """The copies of tensors like `sample`, or of scalars if that is None."""

    def __init__(self, site: Site, sample: Any) -> None:
        self.site, self.semantic, self.sample = site, site.semantic, sample
        self.shape = shape_of(sample)
        self.rows = self.count_rows()

    def count_rows(self) -> int:
        """0 if there are no copies, so that no axis is added."""
        rows = _WARP * self.site.warps // prod(self.shape)
        return rows if rows > 1 else 0

    def sharing(self) -> Sharing:
        """The default layout deals out the lanes from the last axis, so the rows get them last."""
        warps = self.rows > 0 and self.site.warps > 1
        return Sharing(prod(self.shape) < _WARP, warps, self.site.blocks > 1)

    def spread(self, value: Any) -> Any:
        if self.rows and value.type.is_block():
            value = self.semantic.expand_dims(value, 0)
        if self.rows:
            value = self.semantic.broadcast_impl_shape(value, [self.rows, *self.shape])
        return value

    def row_numbers(self) -> Any:
        return self.along_rows(self.semantic.arange(0, self.rows))

    def along_rows(self, numbers: Any) -> Any:
        for axis in range(len(self.shape)):
            numbers = self.semantic.expand_dims(numbers, axis + 1)
        return self.semantic.broadcast_impl_shape(numbers, [self.rows, *self.shape])

    def chosen(self, threads: Threads) -> Any:
        """Where the asm runs."""
        semantic, row = self.semantic, self.row_numbers()
        if threads == "one_warp":
            return semantic.less_than(row, semantic.to_tensor(_WARP))
        if threads == "one_per_warp":
            row = semantic.and_(row, semantic.to_tensor(_WARP - 1))
        return semantic.equal(row, semantic.to_tensor(0))

    def guard(self, threads: Threads) -> Any:
        """Pinned at no cost: a reshape reorders nothing that comes from a range alone."""
        guard = self.site.reordering_reshape(self.chosen(threads))
        self.site.keep_layout(guard, "tt.reshape")
        return guard

    def shared(self, result: Any) -> Any:
        """An unsigned result of the first row, in all threads that hold its element."""
        return self.sum_of_rows(tl.sum, self.first_row(result))

    def first_row(self, result: Any) -> Any:
        zero = self.semantic.scalar_constant(0, result.dtype)
        return self.semantic.where(self.chosen("one"), result, zero)

    def sum_of_rows(self, sum: Any, rows: Any) -> Any:
        return self.site.call(sum, rows, axis=tl.constexpr(0))


class GluonCopies(Copies):
    """In Gluon the layout tells the copies, and no element has to move."""

    def count_rows(self) -> int:
        registers, *threads = self.bases()
        distinct = all(any(basis) for bases in (registers, *threads) for basis in bases)
        if distinct and not self.is_open:
            return 0
        # Each bit of a thread's number that selects no element selects a row instead.
        rows, extended = 1, [[[0, *basis] for basis in registers if any(basis)]]
        for bases in threads:
            extended.append([[0, *basis] for basis in bases])
            for basis in (basis for basis in extended[-1] if not any(basis)):
                basis[0], rows = rows, 2 * rows
        self.layout = gl.DistributedLinearLayout(*extended, [rows, *self.shape])
        return rows

    def sharing(self) -> Sharing:
        _, *threads = self.bases()
        return Sharing(*(not all(map(any, bases)) for bases in threads))

    def bases(self) -> list[list[list[int]]]:
        """The step in the tensor for each bit of a register, lane, warp and block number."""
        if self.sample is not None and not self.is_open:
            linear = self.semantic.to_linear_layout(self.sample.type.layout, self.shape).value
            return [linear.reg_bases, linear.lane_bases, linear.warp_bases, linear.block_bases]
        rank = len(self.shape)
        steps = [
            [(1 << bit) * (other == axis) for other in range(rank)]
            for axis in range(rank)
            for bit in reversed(range(self.shape[axis].bit_length() - 1))
        ]
        threads = [
            [steps.pop() if steps else [0] * rank for _ in range(count.bit_length() - 1)]
            for count in (_WARP, self.site.warps, self.site.blocks)
        ]
        return [steps[::-1], *threads]

    @property
    def is_open(self) -> bool:
        """Whether Gluon has yet to choose the tensor's layout."""
        return isinstance(self.sample.type.layout, (gl.AutoLayout, gl.CoalescedLayout))

    def spread(self, value: Any) -> Any:
        semantic = self.semantic
        if not self.rows:
            return value
        if self.sample is None:
            return semantic.splat(value, [self.rows], self.layout)
        row = semantic.expand_dims(
            semantic.convert_layout(value, gl.SliceLayout(0, self.layout)), 0
        )
        return semantic.broadcast_impl_shape(row, [self.rows, *self.shape])

    def row_numbers(self) -> Any:
        layout = self.layout
        for axis in range(len(self.shape), 0, -1):
            layout = gl.SliceLayout(axis, layout)
        return self.along_rows(self.semantic.arange(0, self.rows, layout))

    def guard(self, threads: Threads) -> Any:
        return self.chosen(threads)

    def shared(self, result: Any) -> Any:
        semantic, rows = self.semantic, self.first_row(result)
        if self.sample is None:
            return self.sum_of_rows(gl.sum, rows)
        # Triton 3.6 sums the wrong lanes unless the bits that select a row are adjacent.
        first = self.sum_of_rows(gl.sum, semantic.convert_layout(rows, self.row_major()))
        return semantic.convert_layout(first, self.sample.type.layout)

    def row_major(self) -> Any:
        """A plain layout of the rows, with lanes and then warps dealt out from the last axis."""
        left = [self.rows, *self.shape]
        rank, dealt = len(left), []
        for count in (_WARP, self.site.warps):
            shares = [1] * rank
            for axis in reversed(range(rank)):
                shares[axis] = min(count, left[axis]) if axis else count
                count, left[axis] = count // shares[axis], max(1, left[axis] // shares[axis])
            dealt.append(shares)
        return gl.BlockedLayout([1] * rank, *dealt, list(reversed(range(rank))))
